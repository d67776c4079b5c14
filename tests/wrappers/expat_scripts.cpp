#include <climits>
#include <compart/expat.hpp>
#include <map>
#include <numeric>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libexpat.so.1", name)

namespace expat_scripts {

// What the handlers of the running script share.
struct session {
  std::vector<XML_Parser> parsers;  // the last is the one that is parsing
  std::vector<const void*> user_data;
  std::vector<XML_Content*> models;
  std::map<void*, std::size_t> blocks;
  int allocations_left = INT_MAX;
  bool has_own_encoding = false;
};

session state;

void* new_user_data(script& s) {
  void* data = s.one_in(6) ? nullptr : s.raw(1);
  state.user_data.push_back(data);
  return data;
}

// Addresses differ between the runs.
std::string identify(const void* pointer) {
  if (const auto found = std::ranges::find(state.parsers, pointer); found != state.parsers.end())
    return fmt::format("parser {}", found - state.parsers.begin());
  if (pointer == nullptr) return "null";
  const auto found = std::ranges::find(state.user_data, pointer);
  return found != state.user_data.end() ? fmt::format("data {}", found - state.user_data.begin()) : "unknown";
}

std::string content(script& s, int depth) {
  std::string text;
  for (int piece = s.between(0, 6); piece != 0; --piece) {
    if (depth < 3 && s.one_in(3)) {
      const char* name = s.one_of({"item", "p:item", "other"});
      const char* attributes =
          s.one_of({"", " id='first'", " p:k='&short;' kind='b'", " xmlns='urn:inner' e=''"});
      text += fmt::format("<{0}{1}>{2}</{0}>", name, attributes, content(s, depth + 1));
    } else if (s.one_in(12)) {
      // Longer than the buffer that expat converts into.
      text.append(1'000 + s.below(2'000), 'w');
    } else {
      text += s.one_of({"plain\r\nwords", "&short;&#x20AC;", "&marked;", "&outer;", "<![CDATA[a]]b]]>",
                        "<![CDATA[]]>", "<!--aside-->", "<?target?>", "<?target data?>", "<item/>", "~"});
    }
  }
  return text;
}

std::string declarations(script& s) {
  std::string text =
      "<!ENTITY short 's'><!ENTITY marked '<item>&short;</item>'><!ENTITY outer SYSTEM 'part'>";
  for (int piece = s.between(0, 5); piece != 0; --piece) {
    text += s.one_of({"<!ELEMENT item (#PCDATA|other)*>", "<!ELEMENT other EMPTY>",
                      "<!ELEMENT top ((a,b?)+|(c|(d,e))*)>", "<!ATTLIST item id ID #IMPLIED kind (a|b) 'a'>",
                      "<!ATTLIST other e CDATA #REQUIRED>", "<!NOTATION n PUBLIC 'public'>",
                      "<!ENTITY raw SYSTEM 'file' NDATA n>", "<!ENTITY empty ''>",
                      "<!ENTITY % more PUBLIC 'id' 'more'>%more;", "%undeclared;"});
  }
  return text;
}

// Each ~ becomes a character beyond ASCII.
bytes encode(std::string_view text, std::string_view encoding) {
  bytes encoded;
  for (const char each : text) {
    std::string_view form{&each, 1};
    if (each == '~')
      form = encoding == "UTF-8" ? "\xC3\xA9" : encoding == "own" ? "\x82z\x84xyz\x83yz" : "\xE9";
    encoded.insert(encoded.end(), form.begin(), form.end());
    if (encoding == "UTF-16") encoded.push_back(0);
  }
  return encoded;
}

bytes document(script& s) {
  const char* encoding =
      state.has_own_encoding ? "own" : s.one_of({"UTF-8", "UTF-8", "ISO-8859-1", "UTF-16"});
  std::string text =
      fmt::format("<?xml version='1.0' encoding='{}'{}?>", encoding, s.one_of({"", " standalone='no'"}));
  const char* subset = s.one_of({"", " SYSTEM 'subset'"});
  if (!s.one_in(8)) text += fmt::format("<!DOCTYPE top{} [{}]>", subset, declarations(s));
  text += fmt::format("<top xmlns:p='urn:p'>~{}</top>\n", content(s, 0));
  bytes encoded = encode(text, encoding);
  if (s.one_in(2)) s.maybe_corrupt(encoded);
  return encoded;
}

void note_position(script& s, XML_Parser parser) {
  auto* status = s.unset<XML_ParsingStatus>();
  CALL(XML_GetParsingStatus)(parser, status);
  s.note("at", CALL(XML_GetCurrentLineNumber)(parser), CALL(XML_GetCurrentColumnNumber)(parser),
         CALL(XML_GetCurrentByteIndex)(parser), CALL(XML_GetCurrentByteCount)(parser),
         static_cast<int>(status->parsing), status->finalBuffer, identify(XML_GetUserData(parser)));
#ifdef COMPART_DETAIL_EXPAT_2_9
  s.note("wide", CALL(XML_GetCurrentLineNumber64)(parser), CALL(XML_GetCurrentColumnNumber64)(parser),
         CALL(XML_GetCurrentByteIndex64)(parser), CALL(XML_GetCurrentByteCount64)(parser));
#endif
}

template <class Offset, class Size>
void note_context_from(script& s, XML_Parser parser, auto get_context) {
  auto* offset = s.unset_or_null<Offset>();
  auto* size = s.unset_or_null<Size>();
  const char* input = get_context(parser, offset, size);
  s.note_memory("offset", offset);
  s.note_memory("size", size);
  // Without the size, what comes before the event is still there.
  if (input == nullptr || (size == nullptr && offset == nullptr)) return s.note_memory("context", input, 0);
  s.note_memory("context", input,
                size != nullptr ? static_cast<std::size_t>(*size) : static_cast<std::size_t>(*offset));
}

void note_context(script& s, XML_Parser parser) {
  note_context_from<int, int>(s, parser, CALL(XML_GetInputContext));
#ifdef COMPART_DETAIL_EXPAT_2_9
  note_context_from<std::int64_t, std::uint64_t>(s, parser, CALL(XML_GetInputContext64));
#endif
}

template <int Twin>
void on_text(void* user, const char* text, int size);

// What a handler may do to its parser.
void meddle(script& s) {
  XML_Parser parser = state.parsers.back();
  switch (s.below(30)) {
    case 0: return note_position(s, parser);
    case 1: return note_context(s, parser);
    case 2:
      return s.note("suspend",
                    static_cast<int>(CALL(XML_StopParser)(parser, s.one_in(8) ? XML_FALSE : XML_TRUE)));
    case 3: return CALL(XML_SetUserData)(parser, new_user_data(s));
    case 4:
      return CALL(XML_SetCharacterDataHandler)(parser,
                                               s.one_of<XML_CharacterDataHandler>({on_text<0>, on_text<1>}));
    case 5: return s.note("base", or_null(CALL(XML_GetBase)(parser)));
    case 6: return CALL(XML_DefaultCurrent)(parser);
    default: return;
  }
}

const char* shown(const char* text) { return or_null(text); }
int shown(int number) { return number; }

// For the handlers that get only strings and numbers.
template <int Kind, class... Values>
void on_event(void* user, Values... values) {
  current_script->note("event", Kind, identify(user), shown(values)...);
}

template <int Twin>
void on_text(void* user, const char* text, int size) {
  current_script->note("text", Twin, identify(user), std::string_view{text, static_cast<std::size_t>(size)});
  meddle(*current_script);
}

void on_default(void* user, const char* text, int size) {
  current_script->note("default", identify(user), std::string_view{text, static_cast<std::size_t>(size)});
}

void on_start(void* user, const char* name, const char** attributes) {
  script& s = *current_script;
  s.note("start", identify(user), name, CALL(XML_GetSpecifiedAttributeCount)(state.parsers.back()),
         CALL(XML_GetIdAttributeIndex)(state.parsers.back()));
  meddle(s);
  // They outlast the calls in between.
  for (; *attributes != nullptr; ++attributes) s.note("attribute", *attributes);
}

void on_end(void* user, const char* name) {
  current_script->note("end", identify(user), name);
  meddle(*current_script);
}

void on_entity(void* user, const char* name, int is_parameter, const char* value, int size, const char* base,
               const char* system, const char* identifier, const char* notation) {
  on_event<0>(user, name, is_parameter, size, base, system, identifier, notation);
  current_script->note_memory("value", value, static_cast<std::size_t>(size));
}

void note_model(script& s, const XML_Content& model) {
  s.note("model", static_cast<int>(model.type), static_cast<int>(model.quant), or_null(model.name),
         model.numchildren);
  for (const XML_Content& child : std::span{model.children, model.numchildren}) note_model(s, child);
}

void free_models(script& s) {
  for (XML_Content* model : std::exchange(state.models, {})) {
    note_model(s, *model);
    CALL(XML_FreeContentModel)(state.parsers.back(), model);
  }
}

// A model is the application's until it frees it, which may be long after.
void on_model(void* user, const char* name, XML_Content* model) {
  on_event<1>(user, name);
  state.models.push_back(model);
  if (current_script->one_in(2)) free_models(*current_script);
}

int on_not_standalone(void* user) {
  on_event<2>(user);
  return current_script->one_in(12) ? XML_STATUS_ERROR : XML_STATUS_OK;
}

// The low bits of a first byte give the length. What is not set keeps the value that expat gave it.
int on_encoding(void* user, const char* name, XML_Encoding* encoding) {
  script& s = *current_script;
  on_event<3>(user, name);
  if (!state.has_own_encoding || s.one_in(12)) return XML_STATUS_ERROR;
  std::iota(encoding->map, encoding->map + 0x80, 0);
  for (int length = 2; length <= 4; ++length) encoding->map[0x80 + length] = -length;
  if (!s.one_in(4)) encoding->data = new_user_data(s);
  if (!s.one_in(4)) encoding->release = on_event<4>;
  encoding->convert = [](void* data, const char* sequence) {
    const std::string_view rest{sequence + 1, static_cast<std::size_t>(sequence[0] & 7) - 1};
    current_script->note("convert", identify(data), rest);
    return 0x4E00 + static_cast<unsigned char>(rest.back());
  };
  return XML_STATUS_OK;
}

XML_Status give(script& s, XML_Parser parser, std::span<const unsigned char> piece, bool is_last) {
  const int size = static_cast<int>(piece.size()), last = is_last ? 1 : 0;
  if (s.one_in(2) || size == 0)
    return CALL(XML_Parse)(parser, size == 0 ? nullptr : reinterpret_cast<const char*>(s.copy(piece)), size,
                           last);
  if (s.one_in(6)) s.note("unused buffer", CALL(XML_GetBuffer)(parser, s.between(1, 5'000)) != nullptr);
  auto* buffer = static_cast<unsigned char*>(CALL(XML_GetBuffer)(parser, size + s.between(0, 40)));
  if (buffer == nullptr) return XML_STATUS_ERROR;
  std::ranges::copy(piece, buffer);
  if (s.one_in(6)) s.note("in between", static_cast<int>(CALL(XML_GetErrorCode)(parser)));
  return CALL(XML_ParseBuffer)(parser, size, last);
}

bool parse(script& s, XML_Parser parser, std::span<const unsigned char> rest) {
  XML_Status status = XML_STATUS_OK;
  // The plain expat 2.9 crashes if an external entity's first piece is empty.
  std::size_t least = state.parsers.size() > 1 ? 1 : 0;
  for (bool is_last = false; !is_last && status == XML_STATUS_OK; least = 0) {
    const auto piece =
        rest.first(std::min(rest.size(), s.one_in(3) ? rest.size() : std::max(s.size_up_to(10), least)));
    rest = rest.subspan(piece.size());
    is_last = rest.empty() && s.one_in(2);
    for (status = give(s, parser, piece, is_last); status == XML_STATUS_SUSPENDED;
         status = CALL(XML_ResumeParser)(parser)) {
      note_position(s, parser);
      if (s.one_in(4)) s.note("while suspended", CALL(XML_GetBuffer)(parser, 10) != nullptr);
    }
    s.note("parsed", static_cast<int>(status));
  }
  const XML_Error error = CALL(XML_GetErrorCode)(parser);
  s.note("error", static_cast<int>(error), or_null(CALL(XML_ErrorString)(error)));
  if (error != XML_ERROR_NO_MEMORY) note_position(s, parser);
  free_models(s);
  return status == XML_STATUS_OK;
}

int on_external(XML_Parser user, const char* context, const char* base, const char* system,
                const char* identifier) {
  script& s = *current_script;
  // The order of the names in a context depends on the hash's random salt.
  on_event<5>(user, context != nullptr ? static_cast<int>(std::strlen(context)) : -1, base, system,
              identifier);
  if (state.parsers.size() > 2 || s.one_in(5)) return s.one_in(6) ? XML_STATUS_ERROR : XML_STATUS_OK;
  free_models(s);
  XML_Parser inner = CALL(XML_ExternalEntityParserCreate)(state.parsers.back(), context,
                                                          s.one_in(2) ? s.text("UTF-8") : nullptr);
  if (inner == nullptr) return XML_STATUS_ERROR;
  state.parsers.push_back(inner);
  const bool succeeded =
      parse(s, inner, encode(context != nullptr ? content(s, 2) : declarations(s), "UTF-8"));
  CALL(XML_ParserFree)(inner);
  state.parsers.pop_back();
  return succeeded || s.one_in(2) ? XML_STATUS_OK : XML_STATUS_ERROR;
}

void set_handlers(script& s, XML_Parser parser) {
  const auto maybe = [&]<class... Handlers>(void (*set)(XML_Parser, Handlers...),
                                            std::type_identity_t<Handlers>... handlers) {
    if (!s.one_in(5)) set(parser, (s.one_in(8) ? nullptr : handlers)...);
  };
  maybe(CALL(XML_SetElementHandler), on_start, on_end);
  maybe(CALL(XML_SetCharacterDataHandler), on_text<0>);
  maybe(CALL(XML_SetElementDeclHandler), on_model);
  maybe(CALL(XML_SetEntityDeclHandler), on_entity);
  maybe(CALL(XML_SetNotStandaloneHandler), on_not_standalone);
  maybe(CALL(XML_SetExternalEntityRefHandler), on_external);
  maybe(CALL(XML_SetCommentHandler), on_event<6>);
  maybe(CALL(XML_SetProcessingInstructionHandler), on_event<7>);
  maybe(CALL(XML_SetCdataSectionHandler), on_event<8>, on_event<9>);
  maybe(CALL(XML_SetNamespaceDeclHandler), on_event<10>, on_event<11>);
  maybe(CALL(XML_SetDoctypeDeclHandler), on_event<12>, on_event<13>);
  maybe(CALL(XML_SetXmlDeclHandler), on_event<14>);
  maybe(CALL(XML_SetAttlistDeclHandler), on_event<15>);
  maybe(CALL(XML_SetUnparsedEntityDeclHandler), on_event<16>);
  maybe(CALL(XML_SetNotationDeclHandler), on_event<17>);
  maybe(CALL(XML_SetSkippedEntityHandler), on_event<18>);
  if (s.one_in(2))
    maybe(s.one_in(3) ? CALL(XML_SetDefaultHandler) : CALL(XML_SetDefaultHandlerExpand), on_default);
  // Each of these replaces one half of a pair.
  if (s.one_in(4)) maybe(CALL(XML_SetStartElementHandler), on_start);
  if (s.one_in(4)) maybe(CALL(XML_SetEndElementHandler), on_event<19>);
  if (s.one_in(4)) maybe(CALL(XML_SetStartCdataSectionHandler), on_event<20>);
  if (s.one_in(4)) maybe(CALL(XML_SetEndNamespaceDeclHandler), on_event<21>);
  if (s.one_in(4)) maybe(CALL(XML_SetEndDoctypeDeclHandler), on_event<22>);
  CALL(XML_SetUnknownEncodingHandler)(parser, on_encoding, new_user_data(s));
}

void set_options(script& s, XML_Parser parser) {
  if (!s.one_in(4)) CALL(XML_SetUserData)(parser, new_user_data(s));
  if (s.one_in(4)) CALL(XML_UseParserAsHandlerArg)(parser);
  if (s.one_in(4)) CALL(XML_SetExternalEntityRefHandlerArg)(parser, new_user_data(s));
  if (s.one_in(3)) CALL(XML_SetReturnNSTriplet)(parser, 1);
  if (s.one_in(2))
    s.note("base", static_cast<int>(CALL(XML_SetBase)(parser, s.one_in(4) ? nullptr : s.text("here"))));
  if (s.one_in(10))
    s.note("encoding",
           static_cast<int>(CALL(XML_SetEncoding)(parser, s.one_in(2) ? nullptr : s.text("US-ASCII"))));
  if (s.one_in(6)) s.note("foreign", static_cast<int>(CALL(XML_UseForeignDTD)(parser, XML_TRUE)));
  if (s.one_in(4)) s.note("salt", CALL(XML_SetHashSalt)(parser, 1 + s.below(1'000)));
  if (s.one_in(2))
    s.note("entities", CALL(XML_SetParamEntityParsing)(parser, XML_PARAM_ENTITY_PARSING_ALWAYS));
#ifdef COMPART_DETAIL_EXPAT_2_9
  // Each key has one of the three types, and the other two are refused.
  const auto key = static_cast<XML_Parser_Property>(1 + s.below(5));
  const auto note_property = [&]<class Value>(auto set, auto get, Value value) {
    s.note("set", static_cast<int>(set(parser, key, value)));
    auto* got = s.unset_or_null<Value>();
    s.note("get", static_cast<int>(get(parser, key, got)));
    s.note_memory("property", got);
  };
  note_property(CALL(XML_SetPropertyBool), CALL(XML_GetPropertyBool), XML_FALSE);
  note_property(CALL(XML_SetPropertyDouble), CALL(XML_GetPropertyDouble), 123.5);
  note_property(CALL(XML_SetPropertyUInt64), CALL(XML_GetPropertyUInt64), std::uint64_t{1} << 40);
#endif
}

void use_parsers_memory(script& s, XML_Parser parser) {
  const std::size_t size = 1 + s.size_up_to(8), larger = size + s.size_up_to(14);
  auto* block = static_cast<unsigned char*>(CALL(XML_MemMalloc)(parser, size));
  if (block == nullptr) return s.note("no block");
  std::iota(block, block + size, 1);
  auto* moved = static_cast<unsigned char*>(CALL(XML_MemRealloc)(parser, block, larger));
  s.note_memory("moved", moved, size);
  CALL(XML_MemFree)(parser, moved != nullptr ? moved : block);
}

void use_parser(script& s, XML_Parser parser) {
  s.note("created", parser != nullptr);
  if (parser == nullptr) return;
  state.parsers = {parser};
  for (bool again = true; again;) {
    set_handlers(s, parser);
    set_options(s, parser);
    parse(s, parser, document(s));
    if (s.one_in(4)) use_parsers_memory(s, parser);
    if (s.one_in(4)) {
      s.note("too late", static_cast<int>(CALL(XML_ResumeParser)(parser)));
      s.note("too late", static_cast<int>(CALL(XML_UseForeignDTD)(parser, XML_FALSE)));
      s.note("negative", CALL(XML_GetBuffer)(parser, -1) != nullptr);
    }
    again = s.one_in(3) && state.allocations_left > 0 && CALL(XML_ParserReset)(parser, nullptr) == XML_TRUE;
  }
  CALL(XML_ParserFree)(parser);
}

void free_hook(void* block) {
  if (block != nullptr && state.blocks.erase(block) == 0)
    current_script->note("freed a block that was not given");
}

void* realloc_hook(void* old, std::size_t size) {
  if (state.allocations_left-- <= 0) return nullptr;
  void* block = current_script->raw(size);
  if (state.blocks.contains(old)) std::memcpy(block, old, std::min(size, state.blocks[old]));
  free_hook(old);
  state.blocks[block] = size;
  return block;
}

void use_documents(script& s) {
  state = {};
  use_parser(s, s.one_in(2) ? CALL(XML_ParserCreate)(nullptr)
                            : CALL(XML_ParserCreateNS)(nullptr, s.one_of({'|', '\0'})));
}

void use_own_encoding(script& s) {
  state = {};
  state.has_own_encoding = true;
  use_parser(s, CALL(XML_ParserCreate)(s.one_in(2) ? s.text("own") : nullptr));
}

void use_own_allocator(script& s) {
  state = {};
  if (s.one_in(2)) state.allocations_left = s.between(0, 60);
  const XML_Memory_Handling_Suite hooks{[](std::size_t size) { return realloc_hook(nullptr, size); },
                                        realloc_hook, free_hook};
  use_parser(s, CALL(XML_ParserCreate_MM)(nullptr, s.place(hooks), s.one_in(2) ? s.place('|') : nullptr));
  s.note("blocks left", state.blocks.size());
}

TEST_CASE("expat answers handlers that meddle with their parser as the plain library does",
          "[any][property]") {
  check_script(use_documents, 200);
}

TEST_CASE("expat decodes an application's encoding as the plain library does", "[any][property]") {
  check_script(use_own_encoding, 40);
}

TEST_CASE("expat uses an allocator that runs out as the plain library does", "[any][property]") {
  check_script(use_own_allocator, 80);
}

}  // namespace expat_scripts

#undef CALL
