#include "sanitizers.hpp"

#include <filesystem>

namespace compart::detail::remote {
namespace {

constexpr std::size_t largest_report = std::size_t{32} << 10;

// The line that says what was found, without the process's number and the registers.
std::string headline_of(std::string_view text) {
  std::size_t start = std::min(text.find("Sanitizer: "), text.find("runtime error: "));
  if (start == std::string_view::npos) start = 0;
  const bool has_place = text.substr(start).starts_with("runtime");
  std::string_view line =
      text.substr(text.find_last_of(has_place ? "/\n" : " \n", start - (start != 0 ? 1 : 0)) + 1);
  line = line.substr(0, std::min(line.find('\n'), line.find(" at pc ")));
  return printable(line.substr(0, 200));
}

}  // namespace

static_assert(wire::descriptors::runtime == 7 && wire::descriptors::host_code == 8);
const char* const sanitizer_runtime::path = "/proc/self/fd/7";

// A helper can start no symbolizer, and has its own handlers.
#define COMPART_COMMON_OPTIONS                                                                               \
  "symbolize=0 color=never handle_segv=0 handle_sigbus=0 handle_sigfpe=0 use_sigaltstack=0 halt_on_error=1 " \
  "allocator_may_return_null=1 allocator_release_to_os_interval_ms=-1 detect_leaks=0 malloc_context_size=8 " \
  "stack_trace_format='    #%n %m+%o'"
const char* const sanitizer_runtime::variables[] = {
    "LD_PRELOAD=/proc/self/fd/8", "ASAN_OPTIONS=" COMPART_COMMON_OPTIONS,
    "MSAN_OPTIONS=" COMPART_COMMON_OPTIONS, "UBSAN_OPTIONS=print_stacktrace=1 " COMPART_COMMON_OPTIONS,
    nullptr};

sanitizer_runtime::sanitizer_runtime(const variant_order& variant, const std::string& host_path)
    : program{sealed_copy({reinterpret_cast<const char*>(variant.runtime.data()), variant.runtime.size},
                          "runtime")} {
  const std::string code = std::filesystem::path{host_path}.replace_filename("compart-hosted.so");
  host_code = owned_descriptor{open(code.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!host_code.is_open()) refuse("cannot read {:?}: {}", code, last_error());
}

// They map their own memory at fixed places, and glibc asks for the affinity when it is asked for a thread's
// stack.
std::string with_calls_of_sanitizers(const std::string& calls) {
  return "mmap, munmap, sched_getaffinity" + (calls.empty() ? "" : ", " + calls);
}

kept_descriptor make_report_file() {
  kept_descriptor file{memory_file("compart-report", largest_report).release()};
  if (!file.is_open() || fcntl(file.get(), F_ADD_SEALS, F_SEAL_GROW) != 0)
    refuse("a file for the sanitizer's reports cannot be made: {}", why_no_memory_file());
  return file;
}

void add_finding(breach& found, const kept_descriptor& report, bool is_finding) {
  std::string text(largest_report, '\0');
  if (pread(report.get(), text.data(), text.size(), 0) < 0) return;
  text.resize(strnlen(text.data(), text.size()));
  text.erase(0, text.starts_with("=====") ? text.find('\n') + 1 : 0);
  text.resize(std::min(text.find("Shadow bytes around"), text.size()));
  if (is_finding) found.kind = violation_kind::sanitizer;
  if (!text.empty()) found.what = (is_finding ? "" : found.what + ": ") + headline_of(text);
  found.finding = std::move(text);
}

owned_descriptor open_profile() {
  const char* path = secure_getenv(wire::profile_variable);
  return owned_descriptor{path != nullptr ? open(path, O_RDWR | O_CLOEXEC) : -1};
}

}  // namespace compart::detail::remote
