// Changes the code of a module that runs in the application.

#include <compart/live/image.hpp>
#include <compart/start/coverage.hpp>
#include <compart/table/named.hpp>
#include <list>

#include "claims.hpp"
#include "code_writing.hpp"
#include "edited_module.hpp"
#include "sites.hpp"
#include "unwinder.hpp"

namespace compart::detail {
namespace {

// The functions of the patch that some other thread is in, by their numbers.
std::map<std::uint32_t, const plan::function*> running_functions(const prepared_patch& patch, word base,
                                                                 os::nanoseconds& longest_stop) {
  std::map<std::uint32_t, const plan::function*> found;
  for (const word address : places_of_other_threads(longest_stop)) {
    for (const plan::function& each : patch.functions) {
      // One that has only just entered will take the jump.
      constexpr word entry = 5;
      if (each.matters_if_running && address - base - each.address < each.size &&
          address - base - each.address >= entry)
        found[each.number] = &each;
    }
  }
  return found;
}

class local_editor final : public code_editor, private code_space {
 public:
  local_editor(const os::elf_module& module, const library* owner, const compartment& rules)
      : module_{module}, owner_{owner}, compartment_{rules} {}
  local_editor(const local_editor&) = delete;
  local_editor& operator=(const local_editor&) = delete;
  ~local_editor() override { code_claims::by_owner().erase(this); }

  bool set(code_patch* const* patches, std::size_t count, os::line& problem) override try {
    const patch_list wanted = list_of(patches, count);
    std::vector<code_claims> claims;
    for (const prepared_patch* each : wanted) claims.push_back(claims_of(*each));
    const patch_list before = edited_.in_force();
    const os::nanoseconds stopped_for = edited_.set(*this, wanted);
    for (const prepared_patch* each : wanted) {
      if (std::ranges::find(before, each) == before.end()) each->stopped_for = stopped_for;
    }
    code_claims::by_owner().erase(this);
    for (code_claims& each : claims) code_claims::by_owner().emplace(this, std::move(each));
    return true;
  } catch (const std::runtime_error& error) {
    problem.add("{}", error.what());
    return false;
  }

  bool can_set(code_patch* const* patches, std::size_t count, os::line& problem) override try {
    const patch_list wanted = list_of(patches, count);
    check_apart(wanted, edited_.in_force());
    for (const prepared_patch* each : wanted) {
      for (const auto& [address, expected] : claims_of(*each).first_bytes) {
        if (code_claims::first_bytes_of({address, expected.size()}) != expected)
          edit_list::checked({.unexpected = address}, base());
      }
    }
    check_code_can_change();
    return true;
  } catch (const std::runtime_error& error) {
    problem.add("{}", error.what());
    return false;
  }

  void settle(const code_patch& applied, os::line& remarks) override try {
    const auto& patch = static_cast<const prepared_patch&>(applied);
    if (std::ranges::find(edited_.in_force(), &patch) == edited_.in_force().end() || !patch.hooks.empty())
      return;
    auto running = running_functions(patch, base(), patch.stopped_for);
    const auto may_return = [](const auto& each) { return !each.second->may_never_return; };
    for (int wait = 1; wait <= 256 && std::ranges::any_of(running, may_return); wait *= 4) {
      os::sleep_for(wait * os::millisecond);
      running = running_functions(patch, base(), patch.stopped_for);
    }
    std::set<std::uint32_t> numbers;
    for (const auto& [number, each] : running) {
      numbers.insert(number);
      remarks.add("; warning: {} is running and may never return, and that call keeps its old code{}",
                  patch.name_of(*each), each->keeps_old_callees ? " and some old callees" : "");
    }
    patch.stopped_for = std::max(patch.stopped_for, edited_.release(*this, patch, numbers));
  } catch (const std::runtime_error& error) {
    remarks.add("; warning: running calls may keep the old code: {}", error.what());
  }

 private:
  [[nodiscard]] code_claims claims_of(const prepared_patch& patch) const {
    code_claims made{fmt::format("{:?}", patch.name), {}, {}};
    for (const plan::function& each : patch.functions) {
      const std::string holder = code_claims::holder_of(
          made.ranges.emplace_back(address_range{base() + each.address, each.size}), this);
      if (!holder.empty())
        refuse("it changes {}, and so does {}. Revert that first", patch.name_of(each), holder);
    }
    for (const plan::edit& each : patch.edits)
      made.first_bytes[base() + each.address] = {reinterpret_cast<const char*>(each.before), each.size};
    return made;
  }

  [[nodiscard]] word base() const override { return module_.base(); }
  word find_room(address_range module, std::size_t size) override { return find_room_near(module, size); }
  bool map_code(word place, std::string_view code) override { return detail::map_code(place, code); }
  wire::edit_result edit(const wire::edit_order& order) override {
    return stop_and_write_edits<listed_threads>(order);
  }

  loaded_file load(const std::string& name, std::string_view bytes) override {
    image& loaded = images_.emplace_back(bytes, name, compartment_);
    // The loader has found the first copy's variables, and this is a later one.
    if (const os::dynamic_symbols symbols{loaded.module()}; is_loaded_by_compart(module_)) {
      symbols.for_each_import([&](const os::dynamic_symbols::import& each) {
        if (each.own_object != 0) symbols.rebind(each, each.own_object);
      });
    }
    return {address_of(&loaded), loaded.module().base()};
  }

  void unload(word handle) override {
    images_.remove_if([&](const image& each) { return address_of(&each) == handle; });
  }

  word entry_of(word handle, const std::string& symbol) override {
    image& file = *reinterpret_cast<image*>(handle);
    file.connect(image::find_gate, nullptr);
    const auto* entry = static_cast<const word*>(file.own_symbol(symbol));
    if (entry == nullptr) refuse("it does not export {}", symbol);
    return *entry;
  }

  void count_calls(word handle, call_counts& counts) override {
    reinterpret_cast<image*>(handle)->count_calls_in(counts);
  }
  word place_for(call_counts& counts) override { return address_of(&counts); }

  [[nodiscard]] word pointer_to(word function) const override {
    const named_exports* named = owner_ != nullptr ? owner_->named : nullptr;
    for (const named_function& each : named != nullptr ? named->functions : std::span<named_function>{}) {
      if (each.is_address_shared && each.target == function)
        return address_of(&named->stubs[static_cast<std::size_t>(&each - named->functions.data())]);
    }
    return function;
  }

  const os::elf_module module_;
  const library* owner_;
  const compartment compartment_;
  edited_module edited_;
  std::list<image> images_;
};

}  // namespace

std::unique_ptr<code_editor> make_local_editor(const os::elf_module& module, const library* owner,
                                               const compartment& rules) {
  return std::make_unique<local_editor>(module, owner, rules);
}

}  // namespace compart::detail
