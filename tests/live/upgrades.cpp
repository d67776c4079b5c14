#include <compart/minizip.hpp>
#include <compart/png.hpp>
#include <compart/zstd.hpp>
#include <thread>

#include "../../examples/patches/tally.hpp"
#include "support/patches.hpp"
#include "support/sample_text.hpp"

namespace {

repair_order second_tally(const std::string& name = "new") {
  return upgrade_of("tally", built("examples/patches/2/libtally.so"), name);
}
repair_order another(const std::string& library, const char* soname, const std::string& name = "new") {
  return upgrade_of(library, file_of(soname), name);
}

repair_order with_deadline(repair_order order, compart::detail::os::nanoseconds deadline) {
  order.deadline = deadline;
  return order;
}

// The first version wraps round at 65,536.
bool is_on_second(tally* counted) { return tally_add(counted, 65'536) >= 65'536; }

}  // namespace

TEST_CASE("an upgrade changes a private layout: open handles finish on their own copy, with its patches",
          "[any]") {
  check_passed(in_child([] {
    tally* old = tally_open();
    apply_as("doubled", "doubled");
    EXPECT(tally_add(old, 1) == 2);
    EXPECT(outcome_of(second_tally()) ==
           "moved tally from version 1 to 2; \"doubled\" is not for that version");
    tally* fresh = tally_open();
    EXPECT(tally_add(fresh, 100'000) == 100'000 && tally_add(old, 1) == 4 &&
           !repairs().is_in_force("doubled"));
    const char* version = tally_version();

    repairs().revert("new");
    tally* last = tally_open();
    EXPECT(tally_add(last, 1) == 2 && tally_add(fresh, 1) == 100'001 && repairs().is_in_force("doubled"));
    EXPECT(unload_waits_for() == "1 open handle to be closed" && is_mapped("new"));
    for (tally* each : {old, fresh, last}) tally_close(each);
    EXPECT(compart::backend_name() == "none" ? holds(unload_waits_for(), "no back end")
                                             : unload_waits_for().empty() && !is_mapped("new"));
    EXPECT(std::string_view{version} == "2" && std::string_view{tally_version()} == "1");
  }));
}

TEST_CASE("a patch that names no version follows an upgrade, and upgrades stack") {
  check_passed(in_child([] {
    apply_as("plus", "plus_one");
    repairs().apply(another("zlib", "libz.so.1", "first"));
    EXPECT(compressBound(0) == 14);
    repairs().apply(another("zlib", "libz.so.1", "second"));
    EXPECT(compressBound(0) == 14 && !is_mapped("first") && !repairs().is_in_force("first"));
    repairs().revert("second");
    EXPECT(is_mapped("first") && !is_mapped("second") && repairs().is_in_force("first"));
    repairs().revert("plus");
    repairs().revert("first");
    EXPECT(compressBound(0) == 13 && !is_mapped());
  }));
}

TEST_CASE("handles that are left at the deadline are poisoned, and can still be closed", "[any]") {
  check_passed(in_child([] {
    tally* oldest = tally_open();
    repairs().apply(with_deadline(second_tally("first"), 3'600 * compart::detail::os::second));
    tally* older = tally_open();
    EXPECT(tally_add(oldest, 1) == 1 && is_on_second(older));
    repairs().apply(with_deadline(second_tally("second"), 0));
    tally* fresh = tally_open();
    EXPECT(compart::is_poisoned(older) && !compart::is_poisoned(fresh));
    EXPECT(tally_add(oldest, 1) == -1 && tally_add(older, 1) == -1 && is_on_second(fresh) &&
           compart::is_poisoned(oldest));
    EXPECT(unload_waits_for() == "1 poisoned handle to be closed");
    tally_close(older);

    // Going back does not make them sound again.
    repairs().revert("first");
    repairs().revert("second");
    tally* again = tally_open();
    EXPECT(tally_add(oldest, 1) == -1 && tally_add(again, 1) == 1 && !is_on_second(again));
    for (tally* each : {oldest, fresh, again}) tally_close(each);
  }));
}

TEST_CASE("a libpng handle past its deadline leaves by longjmp") {
  check_passed(in_child([] {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    if (setjmp(png_jmpbuf(png)) == 0) {
      repairs().apply(with_deadline(another("png", "libpng16.so.16"), 0));
      png_read_info(png, info);
      EXPECT(false);
    }
    png_destroy_read_struct(&png, &info, nullptr);
    EXPECT(png == nullptr && compart::stats().violations == 0);
  }));
}

TEST_CASE("a struct that is used again keeps nothing of a copy that has been unloaded") {
  check_passed(in_child([] {
    repairs().apply(another("zlib", "libz.so.1"));
    z_stream stream{}, twin{};
    Bytef garbage[] = "garbage", room[8];
    EXPECT(inflateInit(&stream) == Z_OK);
    repairs().revert("new");
    EXPECT(inflateCopy(&twin, &stream) == Z_OK && unload_waits_for() == "2 open handles to be closed");
    stream.next_in = garbage, stream.avail_in = sizeof garbage, stream.next_out = room,
    stream.avail_out = sizeof room;
    EXPECT(inflate(&stream, Z_FINISH) == Z_DATA_ERROR && inflateEnd(&stream) == Z_OK &&
           inflateEnd(&twin) == Z_OK);
    EXPECT(unload_waits_for().empty() && !is_mapped());
    EXPECT(std::string_view{stream.msg} == "incorrect header check");
    EXPECT(inflateInit(&stream) == Z_OK && inflateEnd(&stream) == Z_OK);
  }));
}

TEST_CASE("a dictionary that meets a context from another copy is made again there", "[any]") {
  check_passed(in_child([] {
    const bytes text = sample_text(20'000);
    auto words = std::make_unique<compart::safe_vector<unsigned char>>(text.begin(), text.begin() + 10'000);
    ZSTD_CDict* packing = ZSTD_createCDict(words->data(), words->size(), 3);
    ZSTD_DDict* unpacking = ZSTD_createDDict(words->data(), words->size());
    ZSTD_CCtx_params* parameters = ZSTD_createCCtxParams();
    words.reset();
    const auto pack = [&](ZSTD_CCtx* context) {
      bytes packed(text.size());
      EXPECT(ZSTD_CCtx_refCDict(context, packing) == 0);
      packed.resize(ZSTD_compress2(context, packed.data(), packed.size(), text.data(), text.size()));
      ZSTD_freeCCtx(context);
      return packed;
    };
    ZSTD_CCtx* old = ZSTD_createCCtx();
    repairs().apply(another("zstd", "libzstd.so.1"));
    const bytes packed = pack(ZSTD_createCCtx());
    EXPECT(packed == pack(old) && packed == pack(ZSTD_createCCtx()));
    ZSTD_DCtx* context = ZSTD_createDCtx();
    bytes back(text.size());
    EXPECT(ZSTD_decompress_usingDDict(context, back.data(), back.size(), packed.data(), packed.size(),
                                      unpacking) == text.size() &&
           back == text);
    ZSTD_freeDCtx(context);

    // Parameters change after they are made, so they cannot follow.
    ZSTD_CCtx* fresh = ZSTD_createCCtx();
    EXPECT(ZSTD_isError(ZSTD_CCtx_setParametersUsingCCtxParams(fresh, parameters)));
    ZSTD_freeCCtx(fresh);
    ZSTD_freeCCtxParams(parameters);

    repairs().revert("new");
    EXPECT(unload_waits_for() == "2 open handles to be closed");
    ZSTD_freeCDict(packing);
    ZSTD_freeDDict(unpacking);
    EXPECT(compart::backend_name() == "none" || unload_waits_for().empty());
  }));
}

TEST_CASE("a library and the one that it calls are upgraded in the middle of its work") {
  check_passed(in_child([] {
    const temporary_folder folder;
    const bytes text = sample_text(100'000);
    const auto half = static_cast<unsigned>(text.size() / 2);
    zlib_filefunc_def files;
    fill_fopen_filefunc(&files);
    zipFile zip = zipOpen((folder / "a.zip").c_str(), APPEND_STATUS_CREATE);
    EXPECT(zipOpenNewFileInZip(zip, "a", nullptr, nullptr, 0, nullptr, 0, nullptr, Z_DEFLATED, 6) == ZIP_OK &&
           zipWriteInFileInZip(zip, text.data(), half) == ZIP_OK);
    repairs().apply(another("zlib", "libz.so.1", "z"));
    repairs().apply(another("minizip", "libminizip.so.1", "zip"));
    EXPECT(zipWriteInFileInZip(zip, text.data() + half, half) == ZIP_OK && zipClose(zip, nullptr) == ZIP_OK);
    unzFile unzip = unzOpen2((folder / "a.zip").c_str(), &files);
    bytes back(text.size());
    const auto calls = compart::stats("zlib").calls;
    EXPECT(unzOpenCurrentFile(unzip) == UNZ_OK &&
           unzReadCurrentFile(unzip, back.data(), 2 * half) == 100'000 && back == text);
    // In a helper, minizip has its own zlib.
    EXPECT(unzClose(unzip) == UNZ_OK && (compart::stats("zlib").calls > calls) == !is_isolated());
  }));
}

TEST_CASE("an upgraded library is still in the compartment") {
  const auto pass_safe_as_handle = [] {
    repairs().apply(second_tally());
    const compart::safe_vector<long long> numbers{0, 42};
    EXPECT(tally_add(reinterpret_cast<tally*>(const_cast<long long*>(numbers.data()) + 1), 0) == 42);
  };
  if (is_isolated())
    return check_aborted(in_child(pass_safe_as_handle), "it is not a handle from its helper");
  check_stopped(pass_safe_as_handle, "tally:tally_add", "SAFE");
}

TEST_CASE("single functions are spliced in from a build with UBSan", "[once][tools]") {
  const ending end = in_child([] {
    tally* counted = tally_open();
    EXPECT(tally_add(counted, 1) == 1 && tally_add(counted, INT_MAX) == 0 && tally_add(counted, 1) == 1);
    repair_order order = upgrade_of("tally", patch_path("libtally"), "checked"), other = second_tally();
    order.only = other.only = {"tally_add"};
    EXPECT(holds(outcome_of(other), "the same version, but it is 2 and this process has 1") &&
           outcome_of(order) == "applied");
    fmt::print("spliced\n");
    tally_add(counted, INT_MAX);
    repairs().revert("checked");
    tally_close(counted);
  });
  check_passed(end);
  CHECK(end.output.starts_with("spliced\n"));
  CHECK(end.says("signed integer overflow"));
}

TEST_CASE("a file that is not a build of the library is refused", "[once]") {
  check_passed(in_child([] {
    EXPECT(holds(outcome_of(another("zlib", "libzstd.so.1")),
                 "not a build of zlib: its soname is \"libzstd.so.1\""));
    EXPECT(holds(outcome_of(another("gzip", "libz.so.1")), "\"gzip\", which this process does not wrap"));
    EXPECT(holds(outcome_of(upgrade_of("zlib", patch_path("tenfold"))), "it is a patch"));
    repair_order order = second_tally();
    order.bytes = with_replaced(order.bytes, "tally_close", "tally_clone");
    EXPECT(holds(outcome_of(order), "it lacks tally_close"));
    order.bytes.resize(order.bytes.size() / 2);
    EXPECT(holds(outcome_of(order), "truncated") && !is_mapped());
  }));
}

TEST_CASE("threads stream through upgrades and reverts, and every copy is unloaded") {
  check_passed(in_child([] {
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers) {
      caller = std::jthread{[](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          tally* counted = tally_open();
          for (int sum = 1; sum < 20; ++sum) EXPECT(tally_add(counted, 1) == sum);
          tally_close(counted);
        }
      }};
    }
    for (int round = 0; round < 200; ++round) {
      repairs().apply(second_tally());
      repairs().revert("new");
    }
    callers.clear();
    EXPECT(!repairs().collect() && !is_mapped());
  }));
}
