// libxml2 prints an error with its place and context only if it finds that the handler is its own.

#include <libxml/parser.h>

int main(void) {
  xmlParserCtxtPtr parser = xmlNewParserCtxt();
  parser->sax->error = xmlParserError;
  parser->sax->warning = xmlParserWarning;
  xmlDocPtr document = xmlCtxtReadDoc(parser, BAD_CAST "<a>\n<b x=1></a>", "bad.xml", NULL, 0);
  const int is_the_default = xmlDefaultSAXHandler.error == xmlParserError;
  printf("%d\n", is_the_default);
  xmlFreeParserCtxt(parser);
  return document == NULL ? 0 : 1;
}
