// All that the application reads from a helper that has been taken over. An input's first line chooses the
// calls that the application makes, and the rest is a script for the helper.

#include <sanitizer/asan_interface.h>

#include <compart/compart.hpp>

#include "helper_replies/expat_caller.hpp"
#include "helper_replies/jpeg_caller.hpp"
#include "helper_replies/minizip_caller.hpp"
#include "helper_replies/png_caller.hpp"
#include "helper_replies/stb_image_caller.hpp"
#include "helper_replies/zlib_caller.hpp"

// The limit is low so that inputs reach it quickly.
COMPART_SETTINGS(.backend = "process", .on_violation = "fail", .memory_limit = "1");

using namespace application;

namespace {

// No caller uses a function that cannot fail, so no abort is a promised one.
struct caller {
  std::string_view name;
  void (*run)();
  void (*any_call)();  // to the same library
};

constexpr caller callers[] = {
    {"expat_entities", expat::entities, expat::any_call},
    {"expat_events", expat::events, expat::any_call},
    {"expat_memory", expat::memory, expat::any_call},
    {"jpeg_rows", jpeg::rows, jpeg::any_call},
    {"minizip_unzip", minizip::unzip, minizip::any_call},
    {"minizip_zip", minizip::zip, minizip::any_call},
    {"png_chunks", png::with_reader<png::chunks>, png::any_call},
    {"png_progressive", png::with_reader<png::progressive>, png::any_call},
    {"png_rows", png::with_reader<png::rows>, png::any_call},
    {"png_simplified", png::simplified, png::any_call},
    {"stb_image_pixels", stb_image::pixels, stb_image::any_call},
    {"stb_image_stream", stb_image::from_stream, stb_image::any_call},
    {"zlib_backwards", zlib::backwards, zlib::any_call},
    {"zlib_descriptor", zlib::by_descriptor, zlib::any_call},
    {"zlib_path", zlib::by_path, zlib::any_call},
    {"zlib_stream", zlib::stream, zlib::any_call},
    {"zlib_whole", zlib::whole, zlib::any_call},
};

// So that the next input gets a new one, and a finding needs only its own input.
void end_helper(const caller& chosen) {
  hostile::play(
      "on XML_ParserCreate\ndie\non unzOpen64\ndie\non png_sig_cmp\ndie\n"
      "on stbi_is_hdr_from_memory\ndie\non gzdopen\ndie\non jpeg_CreateDecompress\ndie");
  if (!hostile::is_helper_reaped()) chosen.any_call();
  require(hostile::is_helper_reaped(), "a helper that has died is ended");
}

void run(const caller& chosen, std::string_view script) {
  // The helper knows their addresses, and is lent neither.
  unchanging<safe_bytes> in_safe{64};
  output on_heap(64);
  __asan_poison_memory_region(on_heap.data(), on_heap.size());
  hostile::play(script, {{"safe", reinterpret_cast<hostile::word>(in_safe.data())},
                         {"heap", reinterpret_cast<hostile::word>(on_heap.data())}});
  const auto earlier = compart::stats().violations;
  chosen.run();
  const bool has_violated = compart::stats().violations != earlier;
  end_helper(chosen);
  hook_heap::release_all();
  if (has_violated) accepts([] { throw std::runtime_error{"the script caused a violation"}; });
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  compart::on_violation([](const compart::violation& found) {
    read_bytes(found.description.data(), found.description.size());
  });
  return 0;
}

void fuzz(std::string_view input) {
  const std::string_view name = input.substr(0, input.find('\n'));
  for (const caller& each : callers) {
    if (each.name == name) return run(each, input);
  }
  accepts([] { throw std::runtime_error{"no caller has that name"}; });
}
