// Usage: scaling JOB SIZE PATCH_FILE
// Prints the seconds that the job took, and the KiB that were resident at its peak beyond those at its start.
// A job whose name starts with "beside" prints only the seconds that a call takes beside so many of those
// things.

#include <barrier>
#include <chrono>
#include <compart/live/repair_set.hpp>
#include <compart/zlib.hpp>
#include <fstream>
#include <thread>

#include "support/sample_text.hpp"

namespace {

using bytes = std::vector<unsigned char>;

long status_figure(const std::string& name) {
  std::ifstream status{"/proc/self/status"};
  for (std::string word; status >> word && word != name;) {
  }
  long value = 0;
  status >> value;
  return value;
}

// A large input in SAFE through a small output, which is where copying could be repeated.
void stream(const bytes& packed) {
  const compart::safe_vector<unsigned char> input{packed.begin(), packed.end()};
  bytes output(16 << 10);
  z_stream state{};
  state.next_in = const_cast<Bytef*>(input.data());
  state.avail_in = static_cast<uInt>(input.size());
  for (int result = inflateInit(&state); result == Z_OK; result = inflate(&state, Z_NO_FLUSH)) {
    state.next_out = output.data();
    state.avail_out = static_cast<uInt>(output.size());
  }
  if (state.avail_in != 0 || inflateEnd(&state) != Z_OK) std::abort();
}

void handles(std::size_t count) {
  std::vector<z_stream> streams(count);
  for (const auto step : {+[](z_stream* each) { return inflateInit(each); }, inflateReset, inflateEnd}) {
    for (z_stream& each : streams) {
      if (step(&each) != Z_OK) std::abort();
    }
  }
}

void blocks(std::size_t count) {
  std::vector<compart::safe_vector<char>> all;
  for (std::size_t index = 0; index < count; ++index)
    all.emplace_back(16 + index * 7'919 % (index % 500 == 0 ? 100'000 : 500));
}

void call(int times) {
  for (; times != 0; --times) compressBound(0);
}

void threads(std::size_t count) {
  std::barrier together{static_cast<std::ptrdiff_t>(count)};
  std::vector<std::jthread> all;
  while (all.size() < count) all.emplace_back([&] { call(100), together.arrive_and_wait(), call(100); });
}

compart::detail::repair_set& repairs() { return compart::detail::repair_set::of_process(); }

void apply_patches(std::size_t count, const std::string& file) {
  for (std::size_t index = 0; index < count; ++index)
    repairs().apply({.name = std::to_string(index), .bytes = compart::detail::read_file(file, SIZE_MAX)});
}

void patches(std::size_t count, const std::string& file) {
  apply_patches(count, file);
  adler32(0, nullptr, 0);
  for (std::size_t index = 0; index < count; ++index) repairs().revert(std::to_string(index));
}

// Over all threads, each of which has a stream.
double seconds_for_call(std::size_t thread_count, bool is_patched) {
  enum { warming_up, counting, ended };
  std::atomic<int> stage = warming_up;
  std::atomic<std::size_t> calls = 0;
  const auto keep_calling = [&] {
    z_stream own{};
    inflateInit(&own);
    std::size_t made = 0;
    for (int now = stage; now != ended; now = stage.load(std::memory_order_relaxed)) {
      is_patched ? (void)adler32(0, nullptr, 0) : (void)inflateReset(&own);
      made += now == counting ? 1 : 0;
    }
    calls += made;
    inflateEnd(&own);
  };
  std::vector<std::jthread> all;
  while (all.size() < thread_count) all.emplace_back(keep_calling);
  const std::chrono::milliseconds span{thread_count > 1 ? 400 : 50};
  std::this_thread::sleep_for(span);
  const auto start = std::chrono::steady_clock::now();
  stage = counting;
  std::this_thread::sleep_for(span);
  stage = ended;
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  all.clear();
  return taken.count() / static_cast<double>(calls);
}

double call_beside(const std::string& things, std::size_t count, const std::string& patch_file) {
  std::vector<z_stream> streams(things == "handles" ? count : 0);
  for (z_stream& each : streams) inflateInit(&each);
  if (things.ends_with("patches")) apply_patches(count, patch_file);
  return seconds_for_call(things == "threads" ? count : 1, things == "its patches");
}

bytes packed_text(std::size_t size) {
  const bytes text = support::sample_text(size);
  uLongf packed_size = compressBound(size);
  bytes packed(packed_size);
  compress2(packed.data(), &packed_size, text.data(), size, 1);
  packed.resize(packed_size);
  return packed;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) return 2;
  const std::string job = argv[1];
  const std::size_t size = std::stoul(argv[2]);
  if (constexpr std::string_view beside = "beside "; job.starts_with(beside))
    return fmt::print("{}\n", call_beside(job.substr(beside.size()), size, argv[3])), 0;
  const bytes packed = packed_text(job == "stream" ? size : 1);
  // This resets the peak.
  std::ofstream{"/proc/self/clear_refs"} << 5;
  const long before = status_figure("VmRSS:");
  const auto start = std::chrono::steady_clock::now();
  if (job == "stream") stream(packed);
  if (job == "handles") handles(size);
  if (job == "blocks") blocks(size);
  if (job == "threads") threads(size);
  if (job == "patches") patches(size, argv[3]);
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  fmt::print("{} {}\n", taken.count(), status_figure("VmHWM:") - before);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
