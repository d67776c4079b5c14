#pragma once

#include <compart/expat.hpp>

#include "application.hpp"
#include "hook_heap.hpp"

namespace application::expat {

inline XML_Parser parser;

inline void on_element(void* data, const char* name, const char** attributes) {
  check_user_data(data);
  read_text(name);
  for (; attributes != nullptr && *attributes != nullptr; ++attributes) read_text(*attributes);
}

inline void on_end(void* data, const char* name) {
  check_user_data(data);
  // What a callback was handed has to outlast the calls that it makes.
  XML_GetCurrentLineNumber(parser);
  read_text(name);
}

inline void on_text(void* data, const char* text, int size) {
  check_user_data(data);
  read_bytes(text, static_cast<std::size_t>(size));
}

inline void on_entity(void* data, const char* name, int /*is_parameter*/, const char* value, int size,
                      const char* base, const char* system, const char* published, const char* notation) {
  on_text(data, value, size);
  for (const char* each : {name, base, system, published, notation}) read_text(each);
}

inline void on_model(void* data, const char* name, XML_Content* model) {
  check_user_data(data);
  read_text(name);
  if (model == nullptr) return;
  for (std::vector<const XML_Content*> unread{model}; !unread.empty();) {
    const XML_Content node = *unread.back();
    unread.pop_back();
    read_text(node.name);
    for (unsigned index = 0; index < node.numchildren; ++index) unread.push_back(&node.children[index]);
  }
  XML_FreeContentModel(parser, model);
}

inline int convert(void* data, const char* character) {
  check_user_data(data);
  if (character != nullptr) read_bytes(character, *character == '\x80' ? 3 : 1);
  return 'c';
}

inline int on_encoding(void* data, const char* name, XML_Encoding* encoding) {
  check_user_data(data);
  read_text(name);
  if (encoding == nullptr) return XML_STATUS_ERROR;
  *encoding = {{}, &user_data, convert, [](void* own) { check_user_data(own); }};
  encoding->map[0x80] = -3;
  return XML_STATUS_OK;
}

inline void parse() {
  input document{64};
  XML_Parse(parser, reinterpret_cast<const char*>(document.data()), 64, 0);
  check_user_data(XML_GetUserData(parser));
}

inline void events() {
  parser = XML_ParserCreate(nullptr);
  if (parser == nullptr) return;
  XML_SetUserData(parser, &user_data);
  XML_SetElementHandler(parser, on_element, on_end);
  XML_SetCharacterDataHandler(parser, on_text);
  XML_SetEntityDeclHandler(parser, on_entity);
  XML_SetElementDeclHandler(parser, on_model);
  XML_SetUnknownEncodingHandler(parser, on_encoding, &user_data);
  parse();
  XML_ParserFree(parser);
}

inline void memory() {
  const XML_Memory_Handling_Suite hooks{hook_heap::allocate, hook_heap::resize, hook_heap::release};
  parser = XML_ParserCreate_MM(nullptr, &hooks, nullptr);
  if (parser == nullptr) return;
  write_bytes(XML_GetBuffer(parser, 32), 32);
  XML_ParseBuffer(parser, 32, 0);
  int offset = 0, size = 0;
  const char* context = XML_GetInputContext(parser, &offset, &size);
  read_bytes(context, static_cast<std::size_t>(size));
  read_text(XML_GetBase(parser));
  void* block = XML_MemMalloc(parser, 16);
  write_bytes(block, 16);
  if (void* larger = XML_MemRealloc(parser, block, 48)) read_bytes(block = larger, 48);
  XML_MemFree(parser, block);
  if (XML_Parser child = XML_ExternalEntityParserCreate(parser, "context", nullptr)) XML_ParserFree(child);
  XML_ParserReset(parser, nullptr);
  parse();
  XML_ParserFree(parser);
}

inline XML_Parser entity_parser;

inline void check_parser(const void* given) {
  if (given != parser && given != entity_parser) check_user_data(given);
}

inline int on_external_entity(XML_Parser given, const char* context, const char* base, const char* system,
                              const char* published) {
  check_parser(given);
  for (const char* each : {base, system, published}) read_text(each);
  if (entity_parser != nullptr) return XML_STATUS_ERROR;
  entity_parser = XML_ExternalEntityParserCreate(parser, context, nullptr);
  if (entity_parser == nullptr) return XML_STATUS_ERROR;
  XML_UseParserAsHandlerArg(entity_parser);
  XML_SetCommentHandler(entity_parser, [](void* data, const char* text) {
    check_parser(data);
    read_text(text);
  });
  XML_Parse(entity_parser, "", 0, 1);
  XML_ParserFree(std::exchange(entity_parser, nullptr));
  return XML_STATUS_OK;
}

// Calls within a callback, and the two cases in which a parser comes in place of user data.
inline void entities() {
  parser = XML_ParserCreate(nullptr);
  if (parser == nullptr) return;
  XML_SetExternalEntityRefHandler(parser, on_external_entity);
  XML_Parse(parser, "", 0, 1);
  XML_ParserFree(parser);
}

inline void any_call() { XML_ParserCreate(nullptr); }

}  // namespace application::expat
