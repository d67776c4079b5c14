#if CATCH_MAJOR_VERSION >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
#endif

#include "child.hpp"

int main(int argc, char** argv) {
  support::serve_as_child(argc, argv);
  return Catch::Session{}.run(argc, argv);
}
