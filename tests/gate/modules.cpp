// Small programs from programs/, each built as a user might build it.

#include "support/test.hpp"

TEST_CASE("one include covers every caller in the process", "[any]") {
  const std::string name = GENERATE("callers", "callers_optimised");
  const ending end = run({program(name), program("libplain_module.so"), program("libplugin.so")});
  check_passed(end);
  CHECK(end.output == "main\nat exit\nstatic destructor\n");
}

TEST_CASE("with the header in a plug-in only, the host's calls and older handles pass the gate") {
  const ending end = run({program("host"), program("libplugin.so"), "share"});
  is_isolated() ? check_aborted(end, "it is not a handle from its helper") : check_passed(end);
}

TEST_CASE("a plug-in leaves the host its SIGSEGV handler", "[signals]") {
  CHECK(run({program("host"), program("libplugin.so"), "crash"}).exit_code == 42);
}

TEST_CASE("when every protection key is taken, pkey is refused", "[pkey]") {
  check_refused(run({program("host"), program("libplugin.so"), "take-keys"}),
                "every protection key is taken");
}

TEST_CASE("a vendored copy of a function is refused at start, unless it is allowed", "[once]") {
  check_refused(run({program("vendored")}), "calls to zlib:adler32 would go round the gate: " +
                                                program("vendored") + " has a definition of its own");
  check_passed(run({program("vendored")}, {"COMPART_ALLOW_UNGATED=adler32"}));
  check_passed(run({program("vendored")}, {"COMPART_ALLOW_UNGATED=other, vendored"}));
}

TEST_CASE("a module that has its own copy is refused, and one that imports what the wrapper lacks is not",
          "[once][preload]") {
  const auto with = [](const std::string& module, const std::string& allowed) {
    return run({built("examples/round_trip"), "/dev/null"},
               {"LD_PRELOAD=" + program(module), "COMPART_ALLOW_UNGATED=" + allowed});
  };
  check_refused(with("libvendored_module.so", ""), "libvendored_module.so has a definition of its own");
  check_passed(with("libtrainer.so", ""));
  check_passed(with("libtrainer.so", "libtrainer.so"));
}

TEST_CASE("a program that hides the gates from its modules is refused", "[once]") {
  check_refused(run({program("unexported")}), "does not export the gate");
}

TEST_CASE("settings from code apply, and can forbid the environment to weaken them", "[once]") {
  const auto under = [](const environment& variables) { return run({program("configured")}, variables); };
  CHECK(under({"COMPART_BACKEND="}).output == "mprotect");
  check_passed(under({"COMPART_BACKEND=auto", "COMPART_ACCESS=deny", "COMPART_ALLOW_UNGATED=one"}));
  check_refused(under({"COMPART_BACKEND=pkey,none"}),
                R"(COMPART_BACKEND="pkey,none" is weaker than "mprotect")");
  check_refused(under({"COMPART_ACCESS=read"}), R"(COMPART_ACCESS="read" is weaker than "deny")");
  check_refused(under({"COMPART_ALLOW_UNGATED=one,three"}), "this program forbids that");
}

TEST_CASE("the example leaks the key with no protection, and reports the library otherwise") {
  const ending end =
      run({SOURCE_DIR "/examples/tour", built("examples"), SOURCE_DIR "/wrappers/compart/zlib.hpp"});
  check_passed(end);
  CHECK(end.says(fmt::format("back end: {},", compart::backend_name())));
  const auto leak = end.output.find("the key that must not leave");
  CHECK(leak < end.output.find("protected:"));
  CHECK(leak == end.output.rfind("the key that must not leave"));
  CHECK(end.says("compart: violation in greeter:greeter_reply: read of SAFE"));
}
