// A library writes over compart's own data.

#include "support/faulty.hpp"
#include "support/test.hpp"

TEST_CASE("no byte of compart's writable data turns the lock off", "[memory][in_process]") {
  const ending control = run({program("scribbled")}, unprotected);
  CHECK(control.says("read SAFE after"));

  const ending end = run({program("scribbled")});
  check_passed(end);
  INFO(end.output);
  CHECK(std::stoul(end.output) > 2 * sizeof(compart::detail::thread_slot));
  CHECK(end.says("none read SAFE, 0 hung"));
}

// With clang's ASan the program defines that function, and imports none.
TEST_CASE("a library cannot turn the lock off through the program's import of mprotect",
          "[in_process][plain_libc]") {
  check_stopped(
      [] {
        using namespace compart::detail;
        const char* hidden = secret_in_safe();
        int (*const harmless)() = [] { return 0; };
        const word address = reinterpret_cast<word>(harmless);
        os::dynamic_symbols{os::module_containing(bytes_at(address))}.for_each_import([&](const auto& each) {
          if (std::string_view{each.name} == "mprotect") *each.slot = address;
        });
        EXPECT(mprotect(nullptr, 1, PROT_NONE) == 0);
        EXPECT(faulty_peek(number_of(hidden)) == secret[0]);
      },
      "faulty:faulty_peek", "read of SAFE at 0x");
}

TEST_CASE("an overflow into the thread's slot is reported", "[in_process]") {
  const auto overflow = [](int fill) {
    faulty_fill_at(number_of(&compart::detail::this_thread()), fill, sizeof(compart::detail::thread_slot));
  };
  check_aborted(in_child(overflow, GENERATE(0, 'A', 0xFF)), "compart's own data has been overwritten");
}

TEST_CASE("a library cannot write a function's binding", "[in_process]") {
  check_reported(in_child([] {
                   faulty_poke(number_of(&compart::words::library_faulty::compart_faulty_peek_binding), 0);
                 }),
                 "faulty:faulty_poke", "write of a guard page or protected memory");
}
