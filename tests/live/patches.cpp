#include <malloc.h>

#include "support/patches.hpp"

#include <compart/zlib.hpp>
#include <random>
#include <thread>

#include "support/faulty.hpp"
#include "support/pipe.hpp"

namespace {

std::string refusal_of(const std::string& bytes) { return outcome_of({.name = "bad", .bytes = bytes}); }

uLong patched_three() { return adler32(3, reinterpret_cast<const Bytef*>(""), 0); }

}  // namespace

TEST_CASE("patch files stack, update and revert in any order, under any replacement", "[any]") {
  check_passed(in_child([] {
    const auto outermost =
        compart::replace<compressBound>([](auto next, uLong size) { return next(size) + 1'000; });
    EXPECT(apply_as("a", "plus_one") == "applied" && apply_as("b", "tenfold") == "applied" &&
           patched_three() == 40);
    EXPECT(compressBound(0) == 1'140 && apply_as("b", "tenfold") == "was in force already");
    EXPECT(apply_as("a", "tenfold") == "updated" && patched_three() == 300);
    EXPECT(apply_as("a", "plus_one") == "updated" && patched_three() == 40);
    repairs().revert("a");
    EXPECT(patched_three() == 30 && apply_as("a", "plus_one") == "applied" && patched_three() == 31);
    repairs().revert("b");
    EXPECT(patched_three() == 4 && repairs().is_in_force("a") && !repairs().is_in_force("b") && is_mapped());
    repairs().revert("a");
    EXPECT(patched_three() == 3 && unload_waits_for().empty() && !is_mapped());
  }));
}

TEST_CASE("a patch may add state, imports, functions, calls and strings, and its string outlives it") {
  check_passed(in_child([] {
    apply_as("more", "additions");
    const auto process =
        static_cast<uLong>(compart::backend_name() == "process" ? helpers_of("zlib").at(0) : getpid());
    EXPECT(zlibCompileFlags() == process + 1 && zlibCompileFlags() == process + 2);
    EXPECT(crc32(0, reinterpret_cast<Bytef*>(secret_in_safe()), 9) == 7);
    const char* text = zError(Z_OK);
    repairs().revert("more");
    EXPECT(std::string_view{text} == "all is well" && !is_mapped());
  }));
}

TEST_CASE("a patch runs inside the compartment") {
  check_stopped(
      [] {
        apply_as("stray", "stray");
        EXPECT(faulty_poke(number_of(secret_in_safe()), 0) == secret[0]);
      },
      "faulty:faulty_poke", "read of SAFE");
}

TEST_CASE("a reverted patch stays loaded while a call is in it, or the library points to it",
          "[in_process]") {
  check_passed(in_child([] {
    apply_as("stray", "stray");
    const faulty_address block = faulty_allocate(100);
    blocked_call call;
    repairs().revert("stray");
    EXPECT(unload_waits_for() == "a call that began while it was in force");
    call.finish();
    EXPECT(unload_waits_for() == "the library to drop a pointer into it" && is_mapped());
    faulty_release(block);
    EXPECT(unload_waits_for().empty() && !is_mapped());
  }));
}

TEST_CASE("a bad patch file is refused with its cause before any of its code runs", "[once]") {
  const ending end = in_child([] {
    const std::string good = file_content(patch_path("additions"));
    const auto says = [](const std::string& bytes, const char* cause) {
      return holds(refusal_of(bytes), cause);
    };
    EXPECT(says("", "not a shared object") && says("#!/bin/sh\n", "not a shared object"));
    EXPECT(says(good.substr(0, 30), "truncated") && says(good.substr(0, good.size() / 2), "truncated") &&
           says(good.substr(0, good.size() - 1), "truncated"));
    EXPECT(says(std::string{good}.replace(offsetof(Elf64_Ehdr, e_machine), 1, "\xB7"), "another CPU"));
    EXPECT(says(file_content(built("examples/libgreeter.so")), "it has no COMPART_PATCH"));
    EXPECT(says(with_replaced(good, "u8(u8,p,u4)", "u8(u8,p,u8)"),
                "built for crc32 as u8(u8,p,u8), but here that is u8(u8,p,u4)"));
    EXPECT(says(with_replaced(good, "zError", "zErrox"),
                "replaces \"zErrox\", which this process's zlib does not have"));
    EXPECT(says(with_replaced(good, {"zlib\0\0\0\0", 8}, {"zlix\0\0\0\0", 8}),
                "for \"zlix\", which this process does not wrap"));
    EXPECT(says(with_replaced(good, {"getpid\0", 7}, {"getpix\0", 7}), "undefined symbol: getpix"));
    const std::string version = ZLIB_VERSION, others = "0.1," + std::string(version.size(), '9');
    EXPECT(refusal_of(with_replaced(file_content(patch_path("tenfold")), "0.1," + version, others)) ==
           "skipped: it is for zlib " + others + ", and this process has " + version +
               ". It is kept, but is not in force");
    EXPECT(unload_waits_for().empty() && !is_mapped() && patched_three() == 3);
    fmt::print("then the good one: ");
    apply_as("good", "additions");
  });
  check_passed(end);
  CHECK(end.output == "then the good one: constructor of additions\n");
}

TEST_CASE("the reader of patch files survives random damage", "[once]") {
  const std::string good = file_content(patch_path("tenfold"));
  std::mt19937 random{1};
  std::string damaged = good;
  int refused = 0;
  for (int round = 0; round < 20'000; ++round) {
    // The headers and the notes come first.
    constexpr std::size_t front = 2'500;
    for (auto flips = 1 + random() % 8; flips != 0; --flips)
      damaged[random() % front] = static_cast<char>(random());
    try {
      const compart::detail::elf_file file{damaged};
      const compart::detail::patch_manifest manifest{file};
      (void)file.soname();
    } catch (const std::runtime_error&) {
      ++refused;
    }
    damaged.replace(0, front, good, 0, front);
  }
  CHECK(refused > 1'000);
  CHECK(refused < 19'000);
}

TEST_CASE("a patch's copy is sealed though the kernel holds one of its pages for a while", "[once]") {
  const compart::detail::owned_descriptor copy{memfd_create("copy", MFD_ALLOW_SEALING)};
  REQUIRE(write(copy.get(), "x", 1) == 1);
  // A pipe holds the page that was spliced into it, until it is read.
  const pipe_ends holder;
  loff_t start = 0;
  REQUIRE(splice(copy.get(), &start, holder.writing(), nullptr, 1, 0) == 1);
  REQUIRE((fcntl(copy.get(), F_ADD_SEALS, F_SEAL_WRITE) == -1 && errno == EBUSY));

  const std::jthread releasing{[&] {
    std::this_thread::sleep_for(std::chrono::milliseconds{500});
    holder.take();
  }};
  CHECK(compart::detail::seal(copy.get()));
  CHECK((write(copy.get(), "x", 1) == -1 && errno == EPERM));
}

TEST_CASE("10,000 cycles of apply and revert under calling threads give no wrong result, and leak nothing",
          "[memory][slow]") {
  const auto cycle_under_threads = [] {
    // Odd while a patch is being applied or reverted.
    static std::atomic<unsigned> changes;
    std::vector<std::jthread> callers(2);
    for (std::jthread& caller : callers) {
      caller = std::jthread{[](const std::stop_token& stop) {
        for (unsigned round = 1; !stop.stop_requested(); ++round) {
          const unsigned before = changes;
          const uLong first = patched_three(), second = compressBound(0), third = patched_three();
          EXPECT((first == 3 || first == 30) && (second == 13 || second == 130));
          // With one change at most, a function cannot differ from the other both before and after.
          if (changes - before <= 1 && first == third) EXPECT((first == 30) == (second == 130));
          // In bursts, since a thread switch for each round would take most of an emulated CPU.
          if (round % 20 == 0) std::this_thread::sleep_for(std::chrono::milliseconds{1});
        }
      }};
    }
    const std::string bytes = file_content(patch_path("tenfold"));
    const auto cycle = [&](int rounds) {
      for (int round = 0; round < rounds; ++round) {
        note_progress();
        ++changes;
        repairs().apply({.name = "a", .bytes = bytes});
        ++changes;
        EXPECT(patched_three() == 30);
        ++changes;
        repairs().revert("a");
        ++changes;
        EXPECT(patched_three() == 3);
      }
      while (repairs().collect()) std::this_thread::yield();
      // Each round frees its copies of the file, which malloc keeps whenever a small block lies above them.
      malloc_trim(0);
    };
    cycle(200);
    const long resident = process_status("VmRSS"), mappings = mapping_count(),
               descriptors = descriptor_count();
    cycle(10'000);

    fmt::print("{} KiB, {} mappings and {} descriptors more\n", process_status("VmRSS") - resident,
               mapping_count() - mappings, descriptor_count() - descriptors);
    EXPECT(process_status("VmRSS") - resident < 1'024 && mapping_count() - mappings < 16 &&
           descriptor_count() == descriptors);
  };
  check_passed(in_child(cycle_under_threads));
}

TEST_CASE("a patch under another is updated with no call that has both versions or neither") {
  check_passed(in_child([] {
    apply_as("under", "plus_one");
    apply_as("over", "tenfold");
    const std::jthread caller{[](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        const uLong result = patched_three();
        EXPECT(result == 40 || result == 300);
      }
    }};
    for (int round = 0; round < 200; ++round) apply_as("under", round % 2 == 0 ? "tenfold" : "plus_one");
  }));
}
