#pragma once

// A library that allocates with operator new, as it loads and in its calls.
extern "C" {
int cpp_library_work();
void* cpp_library_allocate();
int cpp_library_peek(unsigned long address);
}
