#include <compart/zlib.hpp>

// Without it, mprotect would have nothing to lock.
// NOLINTNEXTLINE(cert-err58-cpp)
const compart::safe_vector<char> secrets(std::size_t{1} << 20, 1);
