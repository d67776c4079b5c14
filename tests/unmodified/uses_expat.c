// Uses of expat that a copy of an argument, or a stand-in for a handler, could get wrong.

#include <expat.h>

#include "cases.h"

static void print_text(void* user, const char* text, int size) {
  (void)user;
  print_bytes(text, (size_t)size);
}

static void print_element(void* user, const char* name, const char** attributes) {
  print_text(user, name, (int)strlen(name));
  for (; *attributes != NULL; ++attributes) print_text(user, *attributes, (int)strlen(*attributes));
}

static XML_Parser printing_parser(const char* encoding) {
  XML_Parser parser = XML_ParserCreate(encoding);
  XML_SetStartElementHandler(parser, print_element);
  XML_SetCharacterDataHandler(parser, print_text);
  return parser;
}

static void feed(XML_Parser parser, const char* text, size_t step) {
  for (size_t rest = strlen(text); rest != 0; text += step, rest -= step) {
    step = step < rest ? step : rest;
    if (XML_Parse(parser, text, (int)step, 0) != XML_STATUS_OK) break;
  }
}

static void finish(XML_Parser parser) {
  const int status = (int)XML_Parse(parser, NULL, 0, 1);
  printf("%d %d\n", status, (int)XML_GetErrorCode(parser));
  XML_ParserFree(parser);
}

// An encoding's name has the length of a sequence for each first byte from 0x80 up.
static int convert(void* lengths, const char* sequence) {
  const int length = ((const char*)lengths)[(unsigned char)sequence[0] - 0x80] - '0';
  int sum = 0;
  for (int i = 1; i < length; ++i) sum = sum * 7 + (unsigned char)sequence[i];
  return 0x4E00 + sum % 0x5000;
}

static void release(void* lengths) {
  printf("released %s\n", (char*)lengths);
  free(lengths);
}

// The rest of the map keeps the -1 that expat put there.
static int describe(void* user, const char* name, XML_Encoding* encoding) {
  (void)user;
  const char* lengths = name + strlen("x-");
  for (int i = 0; i < 0x80; ++i) encoding->map[i] = i;
  for (int i = 0; lengths[i] != '\0'; ++i) encoding->map[0x80 + i] = '0' - lengths[i];
  encoding->data = strdup(lengths);
  encoding->convert = convert;
  encoding->release = release;
  return XML_STATUS_OK;
}

static XML_Parser parser_for(const char* encoding) {
  XML_Parser parser = printing_parser(encoding);
  XML_SetUnknownEncodingHandler(parser, describe, NULL);
  return parser;
}

static void decode(const char* encoding, const char* text) {
  for (size_t step = 1; step < 100; step *= 3) {
    XML_Parser parser = parser_for(encoding);
    feed(parser, text, step);
    finish(parser);
  }
}

static void two_byte_encoding(void) { decode("x-2", "<\200p k='\200q'>\200r\200s</\200p>"); }
static void three_byte_encoding(void) { decode("x-3", "<\200pq k='\200rs'>\200tu\200tv</\200pq>"); }
static void four_byte_encoding(void) { decode("x-4", "<\200pqr k='\200stu'>\200vwx\200vwy</\200pqr>"); }
static void encoding_of_mixed_lengths(void) { decode("x-423", "<r>\201p\200qrs-\202tu\201v</r>"); }
static void byte_that_the_map_leaves_out(void) { decode("x-2", "<r>text\377</r>"); }

static void two_encodings_share_a_converter(void) {
  XML_Parser narrow = parser_for("x-2"), wide = parser_for("x-4");
  feed(narrow, "<r>\200p", 100);
  feed(wide, "<r>\200pqr", 100);
  feed(narrow, "\200s</r>", 100);
  feed(wide, "\200stu</r>", 100);
  finish(narrow);
  finish(wide);
}

static int read_entity(XML_Parser parser, const char* context, const char* base, const char* system,
                       const char* public) {
  (void)base, (void)public;
  XML_Parser inner = XML_ExternalEntityParserCreate(parser, context, system);
  feed(inner, "\200pqr", 100);
  finish(inner);
  return XML_STATUS_OK;
}

static void entity_in_another_encoding(void) {
  XML_Parser parser = parser_for("x-2");
  XML_SetExternalEntityRefHandler(parser, read_entity);
  feed(parser, "<!DOCTYPE r [<!ENTITY e SYSTEM 'x-4'>]><r>\200s&e;\200t</r>", 100);
  finish(parser);
}

static void encoding_changes_with_a_reset(void) {
  XML_Parser parser = parser_for("x-4");
  feed(parser, "<r>\200pqr", 100);
  MUST(XML_ParserReset(parser, "x-3"));
  XML_SetUnknownEncodingHandler(parser, describe, NULL);
  XML_SetCharacterDataHandler(parser, print_text);
  feed(parser, "<r>\200st</r>", 100);
  finish(parser);
}

static void second_handler(void* parser, const char* text, int size) {
  (void)parser;
  printf("second %c %d\n", text[0], size);
}

static void (*install)(XML_Parser, XML_CharacterDataHandler);
static XML_CharacterDataHandler successor;

static void first_handler(void* parser, const char* text, int size) {
  printf("first %c %d\n", text[0], size);
  install(parser, successor);
}

// expat converts a long text in pieces, and goes on with the handler that it had at the first.
static void replace_in_long_text(const char* before, const char* after) {
  char text[5000];
  MUST(snprintf(text, sizeof text, "%s%04000d%s", before, 1, after) < (int)sizeof text);
  XML_Parser parser = XML_ParserCreate("ISO-8859-1");
  XML_UseParserAsHandlerArg(parser);
  install(parser, first_handler);
  feed(parser, text, sizeof text);
  finish(parser);
}

static void handler_is_replaced_in_text(void) {
  install = XML_SetCharacterDataHandler, successor = second_handler;
  replace_in_long_text("<r>", "<e/>more</r>");
}

static void handler_is_replaced_in_cdata(void) {
  install = XML_SetCharacterDataHandler, successor = second_handler;
  replace_in_long_text("<r><![CDATA[", "]]>more</r>");
}

static void handler_is_removed_in_text(void) {
  install = XML_SetCharacterDataHandler, successor = NULL;
  replace_in_long_text("<r>", "<e/>more</r>");
}

static void default_handler_is_replaced(void) {
  install = XML_SetDefaultHandler, successor = second_handler;
  replace_in_long_text("<!--", "--><r/>");
}

struct link {
  XML_Parser parser;
  struct link* next;
  int number;
};

static void pass_on(void* user, const char* name, const char** attributes) {
  const struct link* link = user;
  printf("%s %d %d\n", name, link->number, *attributes != NULL);
  XML_SetUserData(link->parser, link->next);
}

static void print_end(void* user, const char* name) {
  printf("/%s %d\n", name, ((struct link*)user)->number);
}

static void user_data_is_replaced_in_a_handler(void) {
  XML_Parser parser = XML_ParserCreate(NULL);
  struct link links[] = {{parser, links + 1, 0}, {parser, links + 2, 1}, {parser, links, 2}};
  XML_SetUserData(parser, links);
  XML_SetElementHandler(parser, pass_on, print_end);
  feed(parser, "<r><s/><t k=''/><u/></r>", 100);
  printf("%d\n", ((struct link*)XML_GetUserData(parser))->number);
  finish(parser);
}

// expat gives the whole tree as one array, and its own tests index it so.
static void print_model(void* parser, const char* name, XML_Content* model) {
  printf("%s\n", name);
  for (size_t i = 0, count = 1; i < count; count += model[i++].numchildren) {
    printf("%d %d %s ", (int)model[i].type, (int)model[i].quant, model[i].name != NULL ? model[i].name : "-");
    printf("%td\n", model[i].children != NULL ? model[i].children - model : 0);
  }
  XML_FreeContentModel(parser, model);
}

static void content_model_is_one_array(void) {
  XML_Parser parser = XML_ParserCreate(NULL);
  XML_UseParserAsHandlerArg(parser);
  XML_SetElementDeclHandler(parser, print_model);
  feed(parser, "<!DOCTYPE r [<!ELEMENT r (s?,(t|(u,v)+)*,(w,x))>]><r/>", 100);
  finish(parser);
}

static void print_and_free_model(void* parser, const XML_Char* name, XML_Content* model) {
  printf("%s %u %s\n", name, model->numchildren, model->children[1].name);
  *name == 'a' ? free(model) : XML_FreeContentModel(parser, model);
}

static void content_model_goes_to_the_free_hook_directly(void) {
  const XML_Memory_Handling_Suite hooks = {malloc, realloc, free};
  const char text[] = "<!DOCTYPE a [<!ELEMENT a (b,c)><!ELEMENT b (d,e)><!ELEMENT aa (f,g)>]><a/>";
  XML_Parser parser = XML_ParserCreate_MM(NULL, &hooks, NULL);
  XML_UseParserAsHandlerArg(parser);
  XML_SetElementDeclHandler(parser, print_and_free_model);
  printf("%d\n", XML_Parse(parser, text, sizeof text - 1, 1));
  XML_ParserFree(parser);
}

static int second_byte_as_ideograph(void* data, const char* bytes) {
  return data == NULL ? 0x4E00 + bytes[1] : -1;
}

static int describe_pairs(void* data, const XML_Char* name, XML_Encoding* encoding) {
  for (int first = 0; first < 256; ++first) encoding->map[first] = first < 128 ? first : -2;
  encoding->convert = second_byte_as_ideograph;
  return data == NULL && name != NULL;
}

static void print_as_bytes(void* parser, const XML_Char* text, int size) {
  printf("%d %.*s\n", parser != NULL, size, text);
}

static void pass_to_default(void* parser, const XML_Char* text, int size) {
  print_as_bytes(parser, text, size);
  XML_DefaultCurrent(parser);
}

static void converter_is_needed_by_a_call_from_a_handler(void) {
  const char text[] = "<?xml version='1.0' encoding='pairs'?><a>\x81G</a>";
  XML_Parser parser = XML_ParserCreate(NULL);
  XML_UseParserAsHandlerArg(parser);
  XML_SetUnknownEncodingHandler(parser, describe_pairs, NULL);
  XML_SetDefaultHandler(parser, print_as_bytes);
  XML_SetCharacterDataHandler(parser, pass_to_default);
  printf("%d\n", XML_Parse(parser, text, sizeof text - 1, 1));
  XML_ParserFree(parser);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct named_case cases[] = {
      NAMED(two_byte_encoding),
      NAMED(three_byte_encoding),
      NAMED(four_byte_encoding),
      NAMED(encoding_of_mixed_lengths),
      NAMED(byte_that_the_map_leaves_out),
      NAMED(two_encodings_share_a_converter),
      NAMED(entity_in_another_encoding),
      NAMED(encoding_changes_with_a_reset),
      NAMED(handler_is_replaced_in_text),
      NAMED(handler_is_replaced_in_cdata),
      NAMED(handler_is_removed_in_text),
      NAMED(default_handler_is_replaced),
      NAMED(user_data_is_replaced_in_a_handler),
      NAMED(content_model_is_one_array),
      NAMED(content_model_goes_to_the_free_hook_directly),
      NAMED(converter_is_needed_by_a_call_from_a_handler),
  };
  return run_case(argv[1], cases, sizeof cases);
}
