#include "support/test.hpp"

TEST_CASE("with safe_new.hpp all of operator new is SAFE, but for what is shared and a library's own",
          "[any][in_process]") {
  check_passed(run({program("all_safe"), "use"}));
}

TEST_CASE("with safe_new.hpp a library cannot read a plain std::string") {
  check_passed(run({program("all_safe"), "peek"}, unprotected));
  check_reported(run({program("all_safe"), "peek"}), "cpp:cpp_library_peek", "read of SAFE");
}

TEST_CASE("with safe_new.hpp threads work under pkey, and are refused under mprotect", "[in_process]") {
  const ending end = run({program("all_safe"), "thread"});
  if (compart::backend_name() == "pkey") return check_passed(end);
  check_aborted(end, "with all of operator new in SAFE, the mprotect back end serves one application thread");
}

TEST_CASE("safe_new.hpp in a plug-in is refused, since it would not take effect", "[once]") {
  check_refused(in_child([] { dlopen(program("liball_safe_module.so").c_str(), RTLD_NOW); }),
                "another operator new comes first");
}
