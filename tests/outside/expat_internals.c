// What expat's tests call and its shared library hides. The few tests that need one fail, with or without
// compart.

void _fail_unless(int condition, const char* file, int line, const char* message);

#define HIDDEN(name) \
  void name(void) { _fail_unless(0, __FILE__, __LINE__, "the shared library hides " #name); }

HIDDEN(_INTERNAL_trim_to_complete_utf8_characters)
HIDDEN(testingAccountingGetCountBytesDirect)
HIDDEN(testingAccountingGetCountBytesIndirect)
HIDDEN(unsignedCharToPrintable)
