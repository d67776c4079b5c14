// A second file may include the header too.
#include <compart/safe_new.hpp>
