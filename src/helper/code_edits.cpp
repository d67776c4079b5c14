// Changes the code of an isolated library.

#include <list>

#include "program.hpp"
#include "redirect/code_writing.hpp"

namespace compart::detail::remote {
namespace {

class helper_space final : public code_space {
 public:
  helper_space(loading& talk, word library, bool has_had_calls)
      : talk_{talk}, library_{library}, has_had_calls_{has_had_calls} {}

  [[nodiscard]] word base() const override { return talk_.peer->library_base; }

  word find_room(address_range module, std::size_t size) override {
    return talk_.ask_for(wire::service::find_room,
                         talk_.copy_of(bytes_in(&module, sizeof module)).address.bits, size);
  }

  loaded_file load(const std::string& name, std::string_view bytes) override {
    const word handle = talk_.load_bytes(name, bytes);
    return {handle, talk_.ask_for(wire::service::base_of, handle)};
  }

  void unload(word handle) override { talk_.ask_for(wire::service::unload, handle); }

  word entry_of(word handle, const std::string& symbol) override {
    talk_.ask_for(wire::service::connect_patch, handle, library_);
    const word place = talk_.find(handle, symbol);
    if (place == 0) refuse("it does not export {}", symbol);
    return talk_.read_word(place);
  }

  void count_calls(word handle, call_counts& counts) override { talk_.count_calls(handle, counts); }
  word place_for(call_counts& counts) override { return talk_.peer->counted.place_for(talk_, counts); }

  bool map_code(word place, std::string_view code) override {
    const block copy = talk_.copy_of(code);
    const address_range source{copy.address.bits, code.size()};
    return talk_.ask_for(wire::service::map_code, place,
                         talk_.copy_of(bytes_in(&source, sizeof source)).address.bits) != 0;
  }

  wire::edit_result edit(const wire::edit_order& order) override {
    if (talk_.peer->nearby == nullptr) return edit_in_process(order);
    // A compartment's threads are the application's, and only it may signal those. A read opens its key.
    talk_.read_word(order.edits.front().address);
    return has_had_calls_ ? stop_and_write_edits<listed_threads>(order) : write_edits(order);
  }

 private:
  template <class Entry>
  std::span<const Entry> copy_there(std::span<const Entry> entries, std::list<block>& copies) {
    const block& copy = copies.emplace_back(talk_.take_room(entries.size_bytes() + 1, placement::packed));
    std::ranges::copy(std::as_bytes(entries), copy.bytes);
    return {reinterpret_cast<const Entry*>(copy.address.bits), entries.size()};
  }

  wire::edit_result edit_in_process(const wire::edit_order& order) {
    std::list<block> copies;
    const wire::edit_order there{copy_there(order.edits, copies), copy_there(order.pages, copies),
                                 copy_there(order.unsafe, copies)};
    wire::edit_result result;
    const block answer = talk_.allocate(sizeof result);
    talk_.ask_for(wire::service::edit_code, address_of(copy_there(std::span{&there, 1}, copies).data()),
                  answer.address.bits);
    std::memcpy(&result, answer.bytes, sizeof result);
    return result;
  }

  loading& talk_;
  word library_;
  bool has_had_calls_;
};

std::string file_is_replaced(std::string_view library) {
  return fmt::format("the file of {} has been replaced, and its isolated copy runs that build", library);
}

}  // namespace

// A helper loads the library's file anew, and a package update may have replaced that.
bool program::has_own_build(loading& talk) const {
  const os::elf_module own = os::module_containing(own_code.data());
  const std::span<const std::byte> id = own.find_note("GNU", NT_GNU_BUILD_ID).content;
  if (!runs_own_file || id.empty()) return true;
  std::vector<std::byte> there(id.size());
  talk.read(there.data(), talk.peer->library_base + (address_of(id.data()) - own.base()), there.size());
  return std::ranges::equal(id, there);
}

os::nanoseconds program::edit_library(loading& talk, const patch_list& wanted, bool has_had_calls) {
  helper_space space{talk, library_->in(talk).module, has_had_calls};
  if (wanted.empty() || has_own_build(talk)) return talk.peer->edited.set(space, wanted);
  if (has_had_calls && wanted.size() >= code_patches_.size() && talk.peer == current())
    refuse("{}", file_is_replaced(library_name));
  os::say("{}, without {:?}.", file_is_replaced(library_name), wanted.front()->name);
  return 0;
}

bool program::set(code_patch* const* patches, std::size_t count, os::line& problem) try {
  const os::locked lock{mutex_};
  const patch_list wanted = list_of(patches, count);
  patch_list arriving = wanted;
  std::erase_if(arriving, [&](const prepared_patch* each) {
    return std::ranges::find(code_patches_, each) != code_patches_.end();
  });
  os::nanoseconds longest_stop = 0;
  change_helpers(!arriving.empty(), [&](loading& talk) {
    longest_stop = std::max(longest_stop, edit_library(talk, wanted, true));
  });
  for (const prepared_patch* each : arriving) each->stopped_for = longest_stop;
  code_patches_ = wanted;
  return true;
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return false;
}

bool program::can_set(code_patch* const* patches, std::size_t count, os::line& problem) try {
  const os::locked lock{mutex_};
  check_apart(list_of(patches, count), code_patches_);
  check_code_can_change();
  use_helper(true, [&](loading& talk) {
    if (!has_own_build(talk)) refuse("{}", file_is_replaced(library_name));
  });
  return true;
} catch (const std::runtime_error& error) {
  problem.add("{}", error.what());
  return false;
}

// The stacks there cannot be followed from here.
void program::settle(const code_patch& applied, os::line& remarks) {
  const auto& patch = static_cast<const prepared_patch&>(applied);
  for (const plan::function& each : patch.functions) {
    if (each.may_never_return && each.matters_if_running &&
        (&each == patch.functions.data() || (&each)[-1].number != each.number))
      remarks.add("; warning: {} may never return, and a call of it that is running keeps its old code",
                  patch.name_of(each));
  }
}

}  // namespace compart::detail::remote
