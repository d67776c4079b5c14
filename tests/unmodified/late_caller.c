#include <unistd.h>

int calls_import(void) { return (int)getpgrp(); }
