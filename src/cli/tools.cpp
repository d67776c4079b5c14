#include "tools.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>

#include "places.hpp"
#include "subprocess.hpp"

namespace compart::cli {

void become(const tool& wanted, std::vector<std::string> words) {
  const std::string path = helper_file(fmt::format("compart-{}", wanted.command).c_str());
  words.insert(words.begin(), path);
  execv(path.c_str(), c_strings(words).data());
  if (errno != ENOENT)
    throw std::runtime_error{fmt::format("cannot start {:?}: {}", path, std::strerror(errno))};
  throw std::runtime_error{fmt::format(
      "compart {} is not installed: there is no {:?}. It is built only where {} is found, so install "
      "that ({} on Debian) and build compart again.",
      wanted.command, path, wanted.library, wanted.package)};
}

}  // namespace compart::cli
