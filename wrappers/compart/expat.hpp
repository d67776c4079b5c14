#pragma once

// All of <expat.h>, behind the gate.

#include <expat.h>

#include <compart/wrap.hpp>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif XML_MAJOR_VERSION * 100 + XML_MINOR_VERSION < 202 || defined(XML_UNICODE)
#error "compart needs expat 2.2 or later, without XML_UNICODE"
#else
#include <compart/added.hpp>

// Whether expat.h declares these depends on macros and on a distribution's patches. Other files may call
// them.
extern "C" {
XML_Bool XML_SetBillionLaughsAttackProtectionMaximumAmplification(XML_Parser, float);
XML_Bool XML_SetBillionLaughsAttackProtectionActivationThreshold(XML_Parser, unsigned long long);
XML_Bool XML_SetAllocTrackerMaximumAmplification(XML_Parser, float);
XML_Bool XML_SetAllocTrackerActivationThreshold(XML_Parser, unsigned long long);
XML_Bool XML_SetReparseDeferralEnabled(XML_Parser, XML_Bool);
XML_Bool XML_SetHashSalt16Bytes(XML_Parser, const std::uint8_t*);
}

#if XML_MAJOR_VERSION * 100 + XML_MINOR_VERSION >= 209
#define COMPART_DETAIL_EXPAT_2_9
#elif defined(COMPART_DETAIL_PRELOAD)
// A preload library meets newer versions than it was built with.
#define COMPART_DETAIL_EXPAT_2_9
enum XML_Prop_Error { XML_PROP_ERROR_PARSER_NULL = 4 };
extern "C" {
std::uint64_t XML_GetCurrentLineNumber64(XML_Parser);
std::uint64_t XML_GetCurrentColumnNumber64(XML_Parser);
std::uint64_t XML_GetCurrentByteCount64(XML_Parser);
std::int64_t XML_GetCurrentByteIndex64(XML_Parser);
const char* XML_GetInputContext64(XML_Parser, std::int64_t*, std::uint64_t*);
XML_Prop_Error XML_GetPropertyBool(XML_Parser, unsigned, XML_Bool*);
XML_Prop_Error XML_GetPropertyDouble(XML_Parser, unsigned, double*);
XML_Prop_Error XML_GetPropertyUInt64(XML_Parser, unsigned, std::uint64_t*);
XML_Prop_Error XML_SetPropertyBool(XML_Parser, unsigned, XML_Bool);
XML_Prop_Error XML_SetPropertyDouble(XML_Parser, unsigned, double);
XML_Prop_Error XML_SetPropertyUInt64(XML_Parser, unsigned, std::uint64_t);
}
#endif

namespace compart::words::library_expat {
// What the XML_GetUserData macro takes a parser to start with.
struct parser_start {
  void* application_data;
};

// An encoding's map says how long a character is that starts with each byte. Each takes two bits of the
// notes.
inline void note_sizes(const arguments& call, handle_notes& notes) {
  notes = {};
  for (std::size_t first = 0; first < 256; ++first) {
    const int entry = call.get<XML_Encoding*>(2)->map[first];
    if (entry <= -2 && entry >= -4)
      notes.values[first / 32] |= static_cast<std::size_t>(-entry - 1) << first % 32 * 2;
  }
}
inline std::size_t character_size(const arguments& call) {
  const auto first = call.first<unsigned char>();
  return (call.notes().values[first / 32] >> first % 32 * 2 & 3) + 1;
}

}  // namespace compart::words::library_expat

// clang-format off
COMPART_LIBRARY(expat, "libexpat.so.1", version_from("XML_ExpatVersion"), separates_user_data, keeps_own_heap);

COMPART_HANDLE_WITH_FIELDS(expat, parser, parser_start, (application_data, user_data));

COMPART_CALLBACK(expat, malloc_hook,  decltype(XML_Memory_Handling_Suite::malloc_fcn),  (value),               returns(allocation(length_at(0))).fails_with(nullptr));
COMPART_CALLBACK(expat, realloc_hook, decltype(XML_Memory_Handling_Suite::realloc_fcn), (deallocation)(value), returns(allocation(length_at(1))).fails_with(nullptr));
COMPART_CALLBACK(expat, free_hook,    decltype(XML_Memory_Handling_Suite::free_fcn),    (deallocation),        cannot_fail);
COMPART_CALLBACK(expat, converter,    decltype(XML_Encoding::convert),                  (user_data)(in(by_first(character_size))), cannot_fail);
COMPART_CALLBACK(expat, on_event,     XML_EndCdataSectionHandler,                       (user_data),           cannot_fail);

COMPART_STRUCT(expat, allocator, XML_Memory_Handling_Suite,
  (malloc_fcn, callback(malloc_hook)) (realloc_fcn, callback(realloc_hook)) (free_fcn, callback(free_hook)));
COMPART_STRUCT(expat, encoding, XML_Encoding, (map, value) (data, user_data) (convert, callback(converter)) (release, callback(on_event)));
COMPART_STRUCT(expat, content, XML_Content,
  (type, value) (quant, value) (name, c_string) (numchildren, value) (children, in(length_at(numchildren)).of_own_type()));
COMPART_STRUCT(expat, feature, XML_Feature,       (feature, compart::words::value) (name, c_string) (value, compart::words::value));
COMPART_STRUCT(expat, status,  XML_ParsingStatus, (parsing, value) (finalBuffer, value));
COMPART_STRUCT(expat, version, XML_Expat_Version, (major, value) (minor, value) (micro, value));

// Handlers of the same shape share a description.
COMPART_CALLBACK(expat, on_name,             XML_EndElementHandler,            (user_data)(c_string),                                     cannot_fail);
COMPART_CALLBACK(expat, on_pair,             XML_ProcessingInstructionHandler, (user_data)(c_string)(c_string),                           cannot_fail);
COMPART_CALLBACK(expat, on_text,             XML_CharacterDataHandler,         (user_data)(in(length_at(2)))(value),                      cannot_fail);
COMPART_CALLBACK(expat, on_element,          XML_StartElementHandler,          (user_data)(c_string)(array_of(c_string, null_ended)),     cannot_fail);
COMPART_CALLBACK(expat, on_xml,              XML_XmlDeclHandler,               (user_data)(c_string)(c_string)(value),                    cannot_fail);
COMPART_CALLBACK(expat, on_doctype,          XML_StartDoctypeDeclHandler,      (user_data)(c_string)(c_string)(c_string)(value),          cannot_fail);
COMPART_CALLBACK(expat, on_model,            XML_ElementDeclHandler,           (user_data)(c_string)(borrowed(in(content).given_away())), cannot_fail);
COMPART_CALLBACK(expat, on_attribute,        XML_AttlistDeclHandler,           (user_data)(c_string)(c_string)(c_string)(c_string)(value), cannot_fail);
COMPART_CALLBACK(expat, on_entity,           XML_EntityDeclHandler,            (user_data)(c_string)(value)(in(length_at(4)))(value)(c_string)(c_string)(c_string)(c_string), cannot_fail);
COMPART_CALLBACK(expat, on_unparsed_entity,  XML_UnparsedEntityDeclHandler,    (user_data)(c_string)(c_string)(c_string)(c_string)(c_string), cannot_fail);
COMPART_CALLBACK(expat, on_notation,         XML_NotationDeclHandler,          (user_data)(c_string)(c_string)(c_string)(c_string),       cannot_fail);
COMPART_CALLBACK(expat, on_external_entity,  XML_ExternalEntityRefHandler,     (user_data.or_handle())(c_string)(c_string)(c_string)(c_string), cannot_fail);
COMPART_CALLBACK(expat, on_skipped_entity,   XML_SkippedEntityHandler,         (user_data)(c_string)(value),                              cannot_fail);
COMPART_CALLBACK(expat, on_not_standalone,   XML_NotStandaloneHandler,         (user_data),                                               cannot_fail);
COMPART_CALLBACK(expat, on_unknown_encoding, XML_UnknownEncodingHandler,       (user_data)(c_string)(out(encoding).kept().noting(note_sizes)), cannot_fail);

// Information
COMPART_WRAP(expat, XML_ExpatVersion,     (),      returns(constant(c_string)));
COMPART_WRAP(expat, XML_ExpatVersionInfo, (),      returns(value.of(version)));
COMPART_WRAP(expat, XML_GetFeatureList,   (),      returns(constant(in(null_ended).of(feature))));
COMPART_WRAP(expat, XML_ErrorString,      (value), returns(constant(c_string)));

// Parsers. One for an external entity shares its parent's memory.
COMPART_WRAP(expat, XML_ParserCreate,               (c_string),                              returns(creates(parser)).fails_with(nullptr));
COMPART_WRAP(expat, XML_ParserCreateNS,             (c_string)(value),                       returns(creates(parser)).fails_with(nullptr));
COMPART_WRAP(expat, XML_ParserCreate_MM,            (c_string)(in(allocator))(in(fixed(1))), returns(creates(parser)).fails_with(nullptr));
COMPART_WRAP(expat, XML_ExternalEntityParserCreate, (uses(parser))(c_string)(c_string),      returns(creates(parser).copy_of(0).part_of(0)).fails_with(nullptr));
COMPART_WRAP(expat, XML_ParserReset,                (resets(parser))(c_string),              fails_with(XML_FALSE));
COMPART_WRAP(expat, XML_ParserFree,                 (destroys(parser)),                      fails_quietly);

// Parsing
COMPART_WRAP(expat, XML_Parse,          (uses(parser))(in(length_at(2)))(value)(value), fails_with(XML_STATUS_ERROR));
COMPART_WRAP(expat, XML_GetBuffer,      (uses(parser))(value),                          returns(borrowed(out(length_at(1)))).fails_with(nullptr));
COMPART_WRAP(expat, XML_ParseBuffer,    (uses(parser).streaming(in))(value)(value),     fails_with(XML_STATUS_ERROR));
COMPART_WRAP(expat, XML_StopParser,     (uses(parser))(value),                          fails_with(XML_STATUS_ERROR));
COMPART_WRAP(expat, XML_ResumeParser,   (uses(parser)),                                 fails_with(XML_STATUS_ERROR));
COMPART_WRAP(expat, XML_DefaultCurrent, (uses(parser)),                                 fails_quietly);

// Where the parser is
COMPART_WRAP(expat, XML_GetErrorCode,               (uses(parser)),               fails_with(XML_ERROR_ABORTED));
COMPART_WRAP(expat, XML_GetParsingStatus,           (uses(parser))(out(status)),  cannot_fail.even_if_poisoned());
COMPART_WRAP(expat, XML_GetCurrentLineNumber,       (uses(parser)),               fails_with(0));
COMPART_WRAP(expat, XML_GetCurrentColumnNumber,     (uses(parser)),               fails_with(0));
COMPART_WRAP(expat, XML_GetCurrentByteCount,        (uses(parser)),               fails_with(0));
COMPART_WRAP(expat, XML_GetCurrentByteIndex,        (uses(parser)),               fails_with(-1));
COMPART_WRAP(expat, XML_GetSpecifiedAttributeCount, (uses(parser)),               fails_with(-1));
COMPART_WRAP(expat, XML_GetIdAttributeIndex,        (uses(parser)),               fails_with(-1));
COMPART_WRAP(expat, XML_GetInputContext,            (uses(parser))(inout)(inout.even_if_null()), returns(borrowed(in(length_at(2)))).fails_with(nullptr));
COMPART_WRAP(expat, XML_GetBase,                    (uses(parser)),               returns(borrowed(c_string)).fails_with(nullptr));

// Options
COMPART_WRAP(expat, XML_SetUserData,                    (uses(parser))(user_data.kept()), fails_quietly);
COMPART_WRAP(expat, XML_SetExternalEntityRefHandlerArg, (uses(parser))(user_data.kept()), fails_quietly);
COMPART_WRAP(expat, XML_UseParserAsHandlerArg,          (uses(parser).becomes_user_data()), fails_quietly);
COMPART_WRAP(expat, XML_SetReturnNSTriplet,             (uses(parser))(value),            fails_quietly);
COMPART_WRAP(expat, XML_SetEncoding,                    (uses(parser))(c_string),         fails_with(XML_STATUS_ERROR));
COMPART_WRAP(expat, XML_SetBase,                        (uses(parser))(c_string),         fails_with(XML_STATUS_ERROR));
COMPART_WRAP(expat, XML_UseForeignDTD,                  (uses(parser))(value),            fails_with(XML_ERROR_ABORTED));
COMPART_WRAP(expat, XML_SetParamEntityParsing,          (uses(parser))(value),            fails_with(0));
COMPART_WRAP(expat, XML_SetHashSalt,                    (uses(parser))(value),            fails_with(0));
COMPART_WRAP(expat, XML_SetHashSalt16Bytes,             (uses(parser))(in(fixed(16))),    fails_with(XML_FALSE));
COMPART_WRAP(expat, XML_SetReparseDeferralEnabled,      (uses(parser))(value),            fails_with(0));

// Limits
COMPART_WRAP(expat, XML_SetBillionLaughsAttackProtectionMaximumAmplification, (uses(parser))(value), fails_with(XML_FALSE));
COMPART_WRAP(expat, XML_SetBillionLaughsAttackProtectionActivationThreshold,  (uses(parser))(value), fails_with(XML_FALSE));
COMPART_WRAP(expat, XML_SetAllocTrackerMaximumAmplification,                  (uses(parser))(value), fails_with(XML_FALSE));
COMPART_WRAP(expat, XML_SetAllocTrackerActivationThreshold,                   (uses(parser))(value), fails_with(XML_FALSE));

#ifdef COMPART_DETAIL_EXPAT_2_9
COMPART_WRAP(expat, XML_GetCurrentLineNumber64,   (uses(parser)),               fails_with(0));
COMPART_WRAP(expat, XML_GetCurrentColumnNumber64, (uses(parser)),               fails_with(0));
COMPART_WRAP(expat, XML_GetCurrentByteCount64,    (uses(parser)),               fails_with(0));
COMPART_WRAP(expat, XML_GetCurrentByteIndex64,    (uses(parser)),               fails_with(-1));
COMPART_WRAP(expat, XML_GetInputContext64,        (uses(parser))(inout)(inout.even_if_null()), returns(borrowed(in(length_at(2)))).fails_with(nullptr));
COMPART_WRAP(expat, XML_GetPropertyBool,          (uses(parser))(value)(inout(fixed(1))), fails_with(XML_PROP_ERROR_PARSER_NULL));
COMPART_WRAP(expat, XML_GetPropertyDouble,        (uses(parser))(value)(inout), fails_with(XML_PROP_ERROR_PARSER_NULL));
COMPART_WRAP(expat, XML_GetPropertyUInt64,        (uses(parser))(value)(inout), fails_with(XML_PROP_ERROR_PARSER_NULL));
COMPART_WRAP(expat, XML_SetPropertyBool,          (uses(parser))(value)(value), fails_with(XML_PROP_ERROR_PARSER_NULL));
COMPART_WRAP(expat, XML_SetPropertyDouble,        (uses(parser))(value)(value), fails_with(XML_PROP_ERROR_PARSER_NULL));
COMPART_WRAP(expat, XML_SetPropertyUInt64,        (uses(parser))(value)(value), fails_with(XML_PROP_ERROR_PARSER_NULL));
#endif

// Handlers
COMPART_WRAP(expat, XML_SetElementHandler,               (uses(parser))(callback(on_element))(callback(on_name)), fails_quietly);
COMPART_WRAP(expat, XML_SetStartElementHandler,          (uses(parser))(callback(on_element)),                 fails_quietly);
COMPART_WRAP(expat, XML_SetEndElementHandler,            (uses(parser))(callback(on_name)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetCommentHandler,               (uses(parser))(callback(on_name)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetEndNamespaceDeclHandler,      (uses(parser))(callback(on_name)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetCharacterDataHandler,         (uses(parser))(callback(on_text)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetDefaultHandler,               (uses(parser))(callback(on_text)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetDefaultHandlerExpand,         (uses(parser))(callback(on_text)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetProcessingInstructionHandler, (uses(parser))(callback(on_pair)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetStartNamespaceDeclHandler,    (uses(parser))(callback(on_pair)),                    fails_quietly);
COMPART_WRAP(expat, XML_SetNamespaceDeclHandler,         (uses(parser))(callback(on_pair))(callback(on_name)), fails_quietly);
COMPART_WRAP(expat, XML_SetCdataSectionHandler,          (uses(parser))(callback(on_event))(callback(on_event)), fails_quietly);
COMPART_WRAP(expat, XML_SetStartCdataSectionHandler,     (uses(parser))(callback(on_event)),                   fails_quietly);
COMPART_WRAP(expat, XML_SetEndCdataSectionHandler,       (uses(parser))(callback(on_event)),                   fails_quietly);
COMPART_WRAP(expat, XML_SetEndDoctypeDeclHandler,        (uses(parser))(callback(on_event)),                   fails_quietly);
COMPART_WRAP(expat, XML_SetDoctypeDeclHandler,           (uses(parser))(callback(on_doctype))(callback(on_event)), fails_quietly);
COMPART_WRAP(expat, XML_SetStartDoctypeDeclHandler,      (uses(parser))(callback(on_doctype)),                 fails_quietly);
COMPART_WRAP(expat, XML_SetXmlDeclHandler,               (uses(parser))(callback(on_xml)),                     fails_quietly);
COMPART_WRAP(expat, XML_SetElementDeclHandler,           (uses(parser))(callback(on_model)),                   fails_quietly);
COMPART_WRAP(expat, XML_SetAttlistDeclHandler,           (uses(parser))(callback(on_attribute)),               fails_quietly);
COMPART_WRAP(expat, XML_SetEntityDeclHandler,            (uses(parser))(callback(on_entity)),                  fails_quietly);
COMPART_WRAP(expat, XML_SetUnparsedEntityDeclHandler,    (uses(parser))(callback(on_unparsed_entity)),         fails_quietly);
COMPART_WRAP(expat, XML_SetNotationDeclHandler,          (uses(parser))(callback(on_notation)),                fails_quietly);
COMPART_WRAP(expat, XML_SetExternalEntityRefHandler,     (uses(parser))(callback(on_external_entity)),         fails_quietly);
COMPART_WRAP(expat, XML_SetSkippedEntityHandler,         (uses(parser))(callback(on_skipped_entity)),          fails_quietly);
COMPART_WRAP(expat, XML_SetNotStandaloneHandler,         (uses(parser))(callback(on_not_standalone)),          fails_quietly);
COMPART_WRAP(expat, XML_SetUnknownEncodingHandler,       (uses(parser))(callback(on_unknown_encoding))(user_data.kept()), fails_quietly);

// The parser's memory
COMPART_WRAP(expat, XML_MemMalloc,        (uses(parser))(value),               returns(allocation(length_at(1))).fails_with(nullptr));
COMPART_WRAP(expat, XML_MemRealloc,       (uses(parser))(deallocation)(value), returns(allocation(length_at(2))).fails_with(nullptr));
COMPART_WRAP(expat, XML_MemFree,          (uses(parser))(deallocation),        fails_quietly);
COMPART_WRAP(expat, XML_FreeContentModel, (uses(parser))(deallocation),        fails_quietly);
// clang-format on

#define COMPART_DETAIL_HAS_EXPAT
#endif
