#include "workshop.hpp"

#include <fmt/ranges.h>

#include <compart/live/variant_folder.hpp>
#include <fstream>
#include <future>
#include <nlohmann/json.hpp>

#include "cli/subprocess.hpp"
#include "preload/obstacles.hpp"
#include "wire/wire.hpp"

namespace compart::cli {
namespace {

namespace fs = std::filesystem;
using detail::refuse;
using detail::wire::profile;

constexpr std::size_t largest_file = std::size_t{1} << 30;

constexpr char runtime_source[] = R"(
#include <dlfcn.h>
int main(void) {
  int (*serve)(void) = (int (*)(void))dlsym(RTLD_DEFAULT, "compart_host_main");
  return serve ? serve() : 2;
})";

void write_file(const fs::path& path, std::string_view text) {
  if (!(std::ofstream{path, std::ios::binary} << text << std::flush))
    refuse("cannot write {:?}: {}", path.string(), detail::last_error());
}

std::string find_clang(const std::string& named) {
  if (!named.empty()) return named;
  if (detail::find_program("clang").size() != 0) return "clang";
  for (int version = 16; version < 40; ++version) {
    std::string name = fmt::format("clang-{}", version);
    if (detail::find_program(name.c_str()).size() != 0) return name;
  }
  refuse(
      "there is no clang on the PATH. Install it and its runtimes (clang-16 libclang-rt-16-dev), or use "
      "--clang");
}

void require_free(const std::string& folder) {
  std::error_code error;
  if (fs::exists(folder, error) && !(fs::is_directory(folder, error) && fs::is_empty(folder, error)))
    refuse("{:?} exists. Remove it, or name another folder", folder);
}

words joined(words first, const words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// MSan's helper has the runtime's thread-local data from the start.
words usual_flags() {
  return {"-O2",
          "-fPIC",
          "-gline-tables-only",
          "-fno-omit-frame-pointer",
          "-ftls-model=initial-exec",
          "-fno-sanitize-recover=all"};
}

}  // namespace

void run_jobs(const std::string& what, const std::vector<std::function<void()>>& jobs) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers;
  for (unsigned core = 0; core < std::max(std::thread::hardware_concurrency(), 1U); ++core) {
    workers.push_back(std::async(std::launch::async, [&] {
      for (std::size_t index = 0; (index = next++) < jobs.size(); jobs[index]())
        fmt::print(stderr, "{} ({} of {})\n", what, index + 1, jobs.size());
    }));
  }
  for (std::future<void>& each : workers) each.get();
}

workshop::workshop(const variants_options& wanted) : options{wanted}, clang_{find_clang(wanted.clang)} {
  require_free(options.output);
  if (!options.kept.empty()) require_free(options.kept);
  std::string folder = fs::absolute(fs::temp_directory_path() / "compart-XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) refuse("cannot make {:?}: {}", folder, detail::last_error());
  scratch_ = folder;
}

workshop::~workshop() {
  std::error_code ignored;
  fs::remove_all(scratch_, ignored);
}

fs::path workshop::new_file(const std::string& suffix) const {
  static std::atomic<unsigned> count;
  return scratch_ / (std::to_string(++count) + suffix);
}

std::string workshop::compile(words arguments) const {
  arguments.insert(arguments.begin(), {clang_, "-Qunused-arguments"});
  const ending end = run_to_end(arguments, own_environment());
  if (end.exit_code != 0) refuse("{} failed:\n{}", clang_, end.output);
  return end.output;
}

words workshop::bitcode(const words& flags) const {
  words modules;
  for (const std::string& source : options.sources) {
    const fs::path file = new_file(".bc");
    (void)compile(joined(joined(joined(usual_flags(), options.flags), flags),
                         {"-c", "-emit-llvm", "-o", file, source}));
    modules.push_back(detail::read_file(file, largest_file));
  }
  return modules;
}

void workshop::link(const std::string& name, const std::string& runtime, words inputs) const {
  const fs::path folder = scratch_ / name;
  fs::create_directory(folder);
  const bool is_c =
      std::ranges::all_of(options.sources, [](const std::string& each) { return each.ends_with(".c"); });
  const words language = is_c ? words{} : words{"-lstdc++", "-fsanitize-link-c++-runtime"};
  inputs = joined(joined(usual_flags(), inputs), joined(options.flags, language));
  // Its calls to itself stay inside, whatever else the helper has loaded.
  (void)compile(joined(inputs, {"-shared", "-Wl,-Bsymbolic", "-o", folder / (name + ".so")}));
  write_file(folder / detail::variant_manifest,
             nlohmann::json{{"format", 1}, {"library", options.library}}.dump(2) + "\n");
  if (runtime.empty()) return;
  const fs::path source = new_file(".c");
  write_file(source, runtime_source);
  const fs::path program = folder / (std::string{detail::runtime_prefix} + runtime);
  (void)compile(joined(
      {source, "-D_GNU_SOURCE", "-fsanitize=" + runtime, "-fPIE", "-pie", "-s", "-o", program}, language));
}

void workshop::build(const std::string& name, const std::string& runtime, const words& flags) const {
  link(name, runtime, joined(flags, options.sources));
}

void workshop::build_from(const std::string& name, const std::string& runtime, const words& modules) const {
  words files{"-Wno-override-module"};
  for (const std::string& each : modules) write_file(files.emplace_back(new_file(".bc")), each);
  link(name, runtime, files);
}

std::string workshop::profile(const std::string& name) const {
  const fs::path file = new_file(".profile");
  write_file(file, "");
  fs::resize_file(file, sizeof(cli::profile));
  std::string variable = fmt::format("COMPART_{}_HARDEN=", options.library);
  std::ranges::transform(variable, variable.begin(),
                         [](unsigned char each) { return static_cast<char>(std::toupper(each)); });
  words variables{variable + (scratch_ / name).string(),
                  fmt::format("{}={}", detail::wire::profile_variable, file.string()),
                  "COMPART_ON_VIOLATION=abort"};
  for (const std::string& each : own_environment()) {
    if (!each.starts_with(variable) && !each.starts_with("COMPART_TRUSTED_KEYS=") &&
        !each.starts_with("COMPART_ON_VIOLATION="))
      variables.push_back(each);
  }
  const ending end = run_to_end({"sh", "-c", options.workload}, variables);
  if (end.exit_code != 0)
    refuse("the workload failed on the build {:?}:\n{}", name,
           end.output.substr(end.output.size() - std::min<std::size_t>(end.output.size(), 20'000)));
  std::string counted = detail::read_file(file, largest_file);
  fs::remove(file);
  if (reinterpret_cast<const cli::profile*>(counted.data())->calls == 0)
    refuse("the workload made no call to {:?} through compart. Include its wrapper, or use compart run",
           options.library);
  return counted;
}

std::vector<double> workshop::time(const words& names) const {
  std::vector<double> least(names.size(), HUGE_VAL);
  // In turns, so that a change in the machine's speed meets all alike.
  for (std::size_t run = 1; run <= options.runs; ++run) {
    fmt::print(stderr, "timing {} (run {} of {})\n", fmt::join(names, ", "), run, options.runs);
    for (std::size_t index = 0; index < names.size(); ++index) {
      const std::uint64_t taken =
          reinterpret_cast<const cli::profile*>(profile(names[index]).data())->nanoseconds;
      least[index] = std::min(least[index], static_cast<double>(taken) / 1e9);
    }
  }
  return least;
}

std::vector<double> workshop::count_checks(const std::string& name, std::size_t count) const {
  fmt::print(stderr, "counting how often each of {} checks runs\n", count);
  const std::string counted = profile(name);
  const std::uint64_t* first = reinterpret_cast<const cli::profile*>(counted.data())->checks_passed;
  return {first, first + count};
}

void workshop::deliver(const words& names) const {
  // Whole or not at all, since a process may be watching.
  const fs::path output = (fs::absolute(options.output) / "").lexically_normal().parent_path();
  const fs::path draft = output.parent_path() / fmt::format(".{}.{}", output.filename().string(), getpid());
  fs::create_directories(draft);
  for (std::size_t rank = 1; const std::string& name : names) {
    fs::copy(scratch_ / name, draft, fs::copy_options::recursive | fs::copy_options::skip_existing);
    fs::rename(draft / (name + ".so"), draft / fmt::format("{}-{}.so", rank++, name));
  }
  fs::rename(draft, output);
  if (options.kept.empty()) return;
  fs::create_directories(options.kept);
  for (const fs::directory_entry& each : fs::directory_iterator{scratch_}) {
    if (each.is_directory()) fs::copy(each, options.kept / each.path().filename());
  }
}

}  // namespace compart::cli
