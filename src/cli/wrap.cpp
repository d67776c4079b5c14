#include "wrap.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "places.hpp"
#include "subprocess.hpp"

namespace compart::cli {

void become_drafter(std::vector<std::string> words) {
  const std::string path = helper_file("compart-wrap");
  words.insert(words.begin(), path);
  execv(path.c_str(), c_strings(words).data());
  if (errno != ENOENT)
    throw std::runtime_error{fmt::format("cannot start {:?}: {}", path, std::strerror(errno))};
  throw std::runtime_error{fmt::format(
      "compart wrap is not installed: there is no {:?}. It is built only where libclang is found, so install "
      "that (libclang-16-dev on Debian) and build compart again.",
      path)};
}

}  // namespace compart::cli
