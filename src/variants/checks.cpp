#include "checks.hpp"

#include <compart/live/refusal.hpp>
#include <memory>

#include "wire/wire.hpp"

namespace compart::cli {
namespace {

struct check_site {
  llvm::value function;
  llvm::value branch;  // its last
  bool reports_if;     // which way that goes to the report
};

// One source, parsed to be edited.
class checked_source {
 public:
  checked_source(const llvm& api, const std::string& bitcode, const sanitizer& made_by)
      : api_{api}, made_by_{made_by}, context_{api.ContextCreate(), api.ContextDispose} {
    const std::unique_ptr<opaque_buffer, void (*)(llvm::buffer)> input{
        api.CreateMemoryBufferWithMemoryRange(bitcode.data(), bitcode.size(), "", 0),
        api.DisposeMemoryBuffer};
    if (api.ParseBitcodeInContext2(context_.get(), input.get(), &module_) != 0)
      detail::refuse("LLVM cannot read what clang wrote");
    for (llvm::value each = api.GetFirstFunction(module_); each != nullptr; each = api.GetNextFunction(each))
      find_checks(each);
  }

  // The optimiser then removes all that only led there.
  void cut(const check_site& which) const {
    api_.SetCondition(which.branch, number(1, which.reports_if ? 0 : 1));
  }

  void count_at(const check_site& which, std::size_t address) const {
    llvm::value place = which.branch;
    if (made_by_.has_slow_paths) {
      place = api_.GetFirstInstruction(api_.GetSuccessor(which.branch, which.reports_if ? 1 : 0));
      while (api_.IsAPHINode(place) != nullptr) place = api_.GetNextInstruction(place);
    }
    llvm::builder builder = api_.CreateBuilderInContext(context_.get());
    api_.PositionBuilderBefore(builder, place);
    llvm::value counter =
        api_.ConstIntToPtr(number(64, address), api_.PointerTypeInContext(context_.get(), 0));
    llvm::value old = api_.BuildLoad2(builder, api_.IntTypeInContext(context_.get(), 64), counter, "");
    api_.SetVolatile(old, 1);
    api_.SetVolatile(api_.BuildStore(builder, api_.BuildAdd(builder, old, number(64, 1), ""), counter), 1);
    api_.DisposeBuilder(builder);
  }

  [[nodiscard]] std::string bitcode() const {
    const std::unique_ptr<opaque_buffer, void (*)(llvm::buffer)> output{
        api_.WriteBitcodeToMemoryBuffer(module_), api_.DisposeMemoryBuffer};
    return {api_.GetBufferStart(output.get()), api_.GetBufferSize(output.get())};
  }

  std::vector<check_site> checks;
  bool has_reports = false;

 private:
  [[nodiscard]] llvm::value number(unsigned bits, std::size_t value) const {
    return api_.ConstInt(api_.IntTypeInContext(context_.get(), bits), value, 0);
  }

  [[nodiscard]] bool is_report(llvm::value instruction) const {
    if (api_.IsACallInst(instruction) == nullptr) return false;
    std::size_t size = 0;
    const char* name = api_.GetValueName2(api_.GetCalledValue(instruction), &size);
    return std::string_view{name, size}.starts_with(made_by_.report);
  }

  // A block with another effect first has to stay. UBSan checks after a longjmp that it did not return.
  [[nodiscard]] bool only_reports(llvm::block block) const {
    llvm::value each = api_.GetFirstInstruction(block);
    while (each != nullptr && api_.IsACallInst(each) == nullptr && api_.IsAStoreInst(each) == nullptr)
      each = api_.GetNextInstruction(each);
    return each != nullptr && is_report(each) &&
           api_.IsAUnreachableInst(api_.GetNextInstruction(each)) != nullptr;
  }

  // A report that is reached in another way, as by a switch, stays in every variant.
  void find_checks(llvm::value function) {
    for (llvm::block block = api_.GetFirstBasicBlock(function); block != nullptr;
         block = api_.GetNextBasicBlock(block)) {
      for (llvm::value each = api_.GetFirstInstruction(block); each != nullptr && !has_reports;
           each = api_.GetNextInstruction(each))
        has_reports = is_report(each);
      llvm::value last = api_.GetBasicBlockTerminator(block);
      if (api_.IsABranchInst(last) == nullptr || api_.GetNumSuccessors(last) != 2) continue;
      const bool reports_if = only_reports(api_.GetSuccessor(last, 0));
      if (reports_if != only_reports(api_.GetSuccessor(last, 1)))
        checks.push_back({function, last, reports_if});
    }
  }

  const llvm& api_;
  const sanitizer& made_by_;
  std::unique_ptr<opaque_context, void (*)(llvm::context)> context_;  // which owns the module
  llvm::module module_ = nullptr;
};

// The checks are numbered through all the sources.
check_list::bitcode edited(
    const llvm& api, const check_list::bitcode& sources, const sanitizer& made_by,
    const std::function<void(const checked_source&, const check_site&, std::size_t)>& edit) {
  check_list::bitcode result;
  for (std::size_t index = 0; const std::string& bitcode : sources) {
    const checked_source source{api, bitcode, made_by};
    for (const check_site& each : source.checks) edit(source, each, index++);
    result.push_back(source.bitcode());
  }
  return result;
}

}  // namespace

check_list::check_list(const std::string& clang, bitcode sources, sanitizer made_by)
    : api_{clang}, sources_{std::move(sources)}, made_by_{std::move(made_by)} {
  bool has_reports = false;
  std::size_t functions = 0;
  for (const std::string& each : sources_) {
    const checked_source source{api_, each, made_by_};
    has_reports = has_reports || source.has_reports;
    for (llvm::value last = nullptr; const check_site& found : source.checks) {
      if (std::exchange(last, found.function) != found.function) ++functions;
      functions_.push_back(functions);
    }
  }
  if (size() == 0 && has_reports)
    detail::refuse("this clang writes {}'s checks in an unknown form", made_by_.title);
  if (size() > std::extent_v<decltype(detail::wire::profile::checks_passed)>)
    detail::refuse("the library has {} checks, which is more than can be counted", size());
}

check_list::bitcode check_list::keeping(const std::function<bool(std::size_t)>& is_kept) const {
  return edited(api_, sources_, made_by_,
                [&](const checked_source& source, const check_site& each, std::size_t index) {
                  if (!is_kept(index)) source.cut(each);
                });
}

check_list::bitcode check_list::counting() const {
  namespace wire = detail::wire;
  return edited(
      api_, sources_, made_by_, [](const checked_source& source, const check_site& each, std::size_t index) {
        source.cut(each);
        source.count_at(each, wire::profile_in_variant + offsetof(wire::profile, checks_passed) + 8 * index);
      });
}

}  // namespace compart::cli
