#include "support/test.hpp"

namespace {
const std::string cli = built("bin/compart");
}

TEST_CASE("compart doctor says which back ends work, why not the others, and what each costs", "[once]") {
  const bool has_keys = file_content("/proc/cpuinfo").find(" ospke") != std::string::npos;
  const ending end = run({cli, "doctor"});
  check_passed(end);
  INFO(end.output);
  CHECK(end.says(has_keys ? "pkey      works, and stopped a stray read: "
                          : "pkey      does not work: this CPU or kernel has no protection keys"));
  CHECK(end.says("mprotect  works, and stopped a stray read: "));
  CHECK(end.says("process   works, and stopped a stray read: "));
  CHECK(end.says("none      protects nothing: "));
  const bool can_seal = in_child([] { EXPECT(is_sealed()); }, {"COMPART_BACKEND=sealed"}).exit_code == 0;
  CHECK(
      end.says(can_seal ? "sealed    works, and stopped a stray read: " : "sealed    does not work: this "));
  CHECK(count_of(end.output, " ns more for each call\n") == (can_seal ? 5 : has_keys ? 4 : 3));
  CHECK(end.says(has_keys ? "a program uses pkey." : "a program uses mprotect."));
}

TEST_CASE("compart doctor fails if the environment would stop a program or leave it unprotected", "[once]") {
  const auto [variable, message] = GENERATE(table<std::string, std::string>(
      {{"COMPART_ZLIB_BACKEND=typo",
        "would not start with this environment: compart: COMPART_ZLIB_BACKEND has the unknown value"},
       {"COMPART_BACKEND=none", "uses none and is not protected"}}));
  const ending end = run({cli, "doctor"}, {variable});
  INFO(end.output);
  CHECK(end.exit_code == 1);
  CHECK(end.says(message));
  CHECK(end.says("mprotect  works"));
}

TEST_CASE("the command exits with 2 on wrong usage, and with 1 if its helper is missing", "[once]") {
  CHECK(run({cli}).exit_code == 2);
  CHECK(run({cli, "doctor", "--what"}).exit_code == 2);
  CHECK(run({cli, "docter"}).says("\"docter\" is not a command"));
  CHECK(run({cli, "--help"}).says("doctor"));
  const temporary_folder folder;
  std::filesystem::copy_file(cli, folder / "compart");
  check_refused(run({folder / "compart", "doctor"}), "compart-probe: No such file");
}
