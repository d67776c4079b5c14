// The three ways of sharing out a sanitizer's work.

#include "variants.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "checks.hpp"
#include "workshop.hpp"

namespace compart::cli {
namespace {

using jobs = std::vector<std::function<void()>>;

struct share {
  std::string name, checks;
  double part = 0;  // of what all the checks cost
};

// The set for each item: the heaviest goes first, to the set that is lightest so far.
std::vector<std::size_t> partition(const std::vector<double>& weights, std::size_t count) {
  std::vector<std::size_t> order(weights.size()), sets(weights.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t item) { return weights[item]; });
  std::vector<double> loads(count);
  for (const std::size_t item : order) {
    sets[item] = static_cast<std::size_t>(std::ranges::min_element(loads) - loads.begin());
    loads[sets[item]] += weights[item];
  }
  return sets;
}

// A function stays whole unless it is heavy. One function may carry most of the cost, and a call waits for
// the slowest variant, so each hot path has to be split evenly by itself.
std::vector<std::size_t> partition_checks(const check_list& checks, const std::vector<double>& counts,
                                          std::size_t count) {
  std::map<std::size_t, std::vector<std::size_t>> functions;
  for (std::size_t index = 0; index < checks.size(); ++index)
    functions[checks.function_of(index)].push_back(index);
  const double heavy = std::reduce(counts.begin(), counts.end()) / 200;
  std::vector<std::size_t> sets(checks.size());
  std::vector<const std::vector<std::size_t>*> whole;
  std::vector<double> whole_weights;
  std::vector<double> loads(count);
  for (const auto& [function, members] : functions) {
    std::vector<double> weights;
    for (const std::size_t each : members) weights.push_back(counts[each]);
    if (const double weight = std::reduce(weights.begin(), weights.end()); weight <= heavy) {
      whole.push_back(&members);
      whole_weights.push_back(weight);
      continue;
    }
    // Its first set is its heaviest.
    const auto lightest = static_cast<std::size_t>(std::ranges::min_element(loads) - loads.begin());
    for (std::size_t index = 0; const std::size_t set : partition(weights, count)) {
      loads[sets[members[index]] = (set + lightest) % count] += weights[index];
      ++index;
    }
  }
  for (std::size_t index = 0; const std::size_t set : partition(whole_weights, count)) {
    for (const std::size_t each : *whole[index++]) sets[each] = set;
  }
  return sets;
}

std::vector<share> distribute(const workshop& shop, const sanitizer& kind) {
  fmt::print(stderr, "compiling with {}\n", kind.title);
  // Past a threshold, ASan would make its checks as calls.
  const words flags{"-fsanitize=" + kind.name, "-mllvm", "-asan-instrumentation-with-call-threshold=-1"};
  const check_list checks{shop.clang(), shop.bitcode(flags), kind};
  if (checks.size() == 0)
    fmt::print(stderr,
               "{} put no check into this code, so the variants differ in nothing. Each has its runtime\n",
               kind.title);
  const auto building = [&](const std::string& name, words bitcode) {
    return [&, name, bitcode = std::move(bitcode)] { shop.build_from(name, kind.name, bitcode); };
  };
  run_jobs("building", {building("full", checks.keeping([](std::size_t) { return true; })),
                        building("unchecked", checks.keeping([](std::size_t) { return false; })),
                        building("counting", checks.counting()), [&] { shop.build("plain", "", {}); }});
  std::vector<double> counts = shop.count_checks("counting", checks.size());
  // So that those which the workload never reached are shared out too.
  for (double& each : counts) ++each;
  const std::vector<std::size_t> sets = partition_checks(checks, counts, shop.options.count);
  std::vector<share> shares;
  jobs builds;
  for (std::size_t set = 0; set < shop.options.count; ++set) {
    share& own = shares.emplace_back(
        share{fmt::format("{}-{}", kind.name, static_cast<char>('a' + set)),
              fmt::format("{} of {}'s {}", std::ranges::count(sets, set), kind.title, sets.size())});
    for (std::size_t index = 0; index < sets.size(); ++index)
      own.part += sets[index] == set ? counts[index] : 0;
    own.part /= std::max(std::reduce(counts.begin(), counts.end()), 1.0);
    builds.emplace_back(
        building(own.name, checks.keeping([&](std::size_t index) { return sets[index] == set; })));
  }
  run_jobs("building the variants", builds);
  return shares;
}

std::vector<share> combine(const workshop& shop) {
  std::vector<share> shares{
      {"address", "all of ASan's"}, {"memory", "all of MSan's"}, {"undefined", "all of UBSan's"}};
  jobs builds{[&] { shop.build("plain", "", {}); }};
  for (const share& each : shares)
    builds.emplace_back([&, name = each.name] { shop.build(name, name, {"-fsanitize=" + name}); });
  run_jobs("building", builds);
  return shares;
}

}  // namespace

void build_variants(const variants_options& options) {
  const workshop shop{options};
  const bool is_split = options.method != "combination";
  const sanitizer address{"address", "ASan", "__asan_report_", true},
      undefined{"undefined", "UBSan", "__ubsan_handle_", false};
  std::vector<share> shares =
      is_split ? distribute(shop, options.method == "checks" ? address : undefined) : combine(shop);
  words names = is_split ? words{"plain", "unchecked", "full"} : words{"plain"};
  for (const share& each : shares) names.push_back(each.name);
  std::map<std::string, double> cost;
  const std::vector<double> times = shop.time(names);
  for (std::size_t index = 0; index < names.size(); ++index) cost[names[index]] = times[index] / times[0];

  // The fastest leads, since a selective call waits only for that one.
  std::ranges::stable_sort(shares, {}, [&](const share& each) { return cost[each.name]; });
  names.clear();
  for (const share& each : shares) names.push_back(each.name);
  shop.deliver(names);

  fmt::print("CPU time in the library, over the plain build's {:.1f} ms:\n{:<16} {:>9} {:>9}  checks\n",
             times[0] * 1e3, "build", "predicted", "measured");
  const auto print_row = [&](const std::string& build, const std::string& predicted, double measured,
                             const std::string& checks) {
    fmt::print("{:<16} {:>9} {:>9.2f}  {}\n", build, predicted, measured, checks);
  };
  if (is_split) print_row("unchecked", "", cost["unchecked"], "none, but the sanitizer's runtime");
  if (is_split) print_row("full", "", cost["full"], "all");
  for (std::size_t rank = 1; const share& each : shares) {
    const double predicted = cost["unchecked"] + each.part * (cost["full"] - cost["unchecked"]);
    print_row(fmt::format("{}-{}", rank++, each.name), is_split ? fmt::format("{:.2f}", predicted) : "-",
              cost[each.name], each.checks);
  }
  fmt::print("wrote {:?}\n", options.output);
}

}  // namespace compart::cli
