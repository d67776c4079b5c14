// From the helper to the application: a pointer becomes one to what the application passed, or to a copy.

#include <compart/table/routes.hpp>

#include "call.hpp"
#include "program.hpp"

namespace compart::detail::remote {

word remote_call::accept(const field& what, word pointer, const siblings& around, bool is_for_callback) {
  if (pointer == 0) return 0;
  switch (what.means.is) {
    case kind::opaque: return pointer;
    case kind::handle: return accept_handle(what, pointer);
    case kind::user_data: return accept_user_data(what, pointer);
    case kind::callback: return accept_function(what, pointer);
    case kind::jump_buffer:
      if (subject() == nullptr || !subject()->is_listed) bad_result("it jumps in a call that has no handle");
      return find_handle(subject()->own_address)->jump_buffer();
    case kind::file: {
      const grant* given = find_grant([&](const grant& each) { return each.stream == pointer; });
      if (given == nullptr) bad_result("{} is a FILE that the application did not pass", label(what).c_str());
      return given->value;
    }
    default: return accept_memory(what, pointer, around, is_for_callback);
  }
}

word remote_call::accept_handle(const field& what, word pointer) {
  const auto is_of_type = [&](const remote_handle& handle) {
    return std::strcmp(handle.layout.name, what.means.layout->name) == 0;
  };
  for (const used_handle& each : handles_) {
    if (&what != created_.what && each.state->address == pointer && is_of_type(*each.state))
      return each.state->own_address;
  }
  if (created_.state == nullptr || !is_of_type(*created_.state))
    bad_result("{} is a handle that the call was not given", label(what).c_str());
  remote_handle& made = *created_.state;
  if (!made.layout.library_owned) return made.own_address;
  made.address = pointer;
  // A callback may get it before the call returns, and pass it to the library.
  const bool is_early = &what != created_.what && !made.is_listed;
  remote_handle::list(created_.state);
  if (is_early)
    std::ranges::copy_if(grants_, std::back_inserter(made.grants),
                         [](const grant& each) { return each.stream == 0; });
  for (const destination& each : call_.route.destinations) {
    if (!is_early || each.copy->compartment.remote != &program_) continue;
    early_route_ = &make_route(*call_.function.bound->owner, made.own_address, *each.copy);
    process().routes->insert(*early_route_);
  }
  for (const used_handle& origin : handles_) {
    if (origin.what->index == created_.what->means.origin)
      std::memcpy(bytes_at(made.own_address), bytes_at(origin.state->own_address), made.layout.size);
  }
  if (!is_early && created_.what->means.origin == no_sibling) refresh_visible_fields(made);
  return made.own_address;
}

// A library may also pass the handle itself, as expat does.
word remote_call::accept_user_data(const field& what, word pointer) {
  if (find_grant([&](const grant& each) {
        return each.what->means.is == kind::user_data && each.value == pointer;
      }) != nullptr)
    return pointer;
  for (const used_handle& each : handles_) {
    if (each.state->address == pointer && each.state->layout.library_owned) return each.state->own_address;
  }
  if (in_safe(pointer)) refuse_pointer_into_safe(what, pointer);
  bad_result("{} is user data that the application did not pass", label(what).c_str());
}

word remote_call::accept_function(const field& what, word pointer) {
  if (const word offset = pointer - peer->stubs;
      offset < arch::callback_stub_size * arch::callback_stub_count) {
    const callback_registry::entry& entry = granted_callback(offset / arch::callback_stub_size);
    if (std::strcmp(entry.type->name, what.means.called->name) != 0)
      bad_result("{} is a function of another type", label(what).c_str());
    return entry.function;
  }
  const word token = token_for_function(pointer - peer->library_base);
  if (token == 0) bad_result("it has given too many different functions");
  return token;
}

// The same place in the original, or zero if the pointer is into no copy. `publish` brings what the library
// has written so far back there, for a callback to read.
word remote_call::within_loan(const field& what, word pointer, std::size_t size, bool publish) {
  const auto find_in = [&](const loan_list& loans) -> const lent_memory* {
    const auto found = std::ranges::find_if(loans, [&](const lent_memory& each) {
      return each.of == lent_memory::type::bytes && each.shows(pointer);
    });
    return found != loans.end() ? &*found : nullptr;
  };
  const lent_memory* source = find_in(loans_);
  for (const used_handle& each : handles_) {
    for (const auto& [argument, loans] : each.state->kept)
      source = source != nullptr ? source : find_in(*loans);
  }
  // A string that the library has written is copied, since the original may never get it.
  if (source == nullptr || (publish && source->is_written && is_text(what.means.is))) return 0;
  const std::size_t offset = pointer - source->view, room = source->size - offset;
  const word original = source->original + offset;
  if (is_text(what.means.is)) size = strnlen(from_word<const char*>(original), room) + 1;
  if (size > room)
    bad_result("{} runs {} bytes past the end of the buffer that it points into", label(what).c_str(),
               size - room);
  if (publish && source->is_written && source->bytes != nullptr) {
    followers.expect_bytes(what, pointer, 0, bytes_in(source->bytes + offset, size));
    copy_counted(bytes_at(original), source->bytes + offset, size);
  }
  return original;
}

word remote_call::accept_memory(const field& what, word pointer, const siblings& around,
                                bool is_for_callback) {
  const shape& means = what.means;
  const bool is_flat_input =
      (is_text(means.is) || (means.is == kind::buffer && means.way == flow::in && !means.has_record)) &&
      means.behind != indirection::array;
  if (is_flat_input && means.lasts != lifetime::callers) {
    const word original =
        within_loan(what, pointer, is_text(means.is) ? 0 : around.size(what, means.length), is_for_callback);
    if (original != 0) return original;
  }
  if (means.lasts == lifetime::callers) return puller::pull_owned(*this, what, pointer, around);
  if (is_for_callback && means.lasts == lifetime::call)
    return puller{*this, for_callback_, memory_limit()}.pull(what, pointer, around);
  if (means.lasts == lifetime::forever || subject() == nullptr)
    return puller::pull_constant(*this, what, pointer, around);

  // It belongs to the last handle, as a png_info's chunks do. A buffer to be filled lasts until the next.
  std::list<mirror_group>& groups =
      (created_.state != nullptr ? created_ : handles_.back()).state->shared->mirrors;
  if (means.is == kind::buffer && means.way == flow::out)
    groups.remove_if([&](const mirror_group& each) { return each.what == &what; });
  std::size_t held = 0;
  mirror_group* group = nullptr;
  for (mirror_group& each : groups) {
    held += each.bytes_held;
    if (each.what == &what && each.root_source == pointer && !is_for_callback && means.is != kind::allocation)
      group = &each;
  }
  if (group == nullptr) group = &groups.emplace_front();
  group->what = &what;
  group->root_source = pointer;
  group->root =
      puller{*this, *group, memory_limit() - std::min(held, memory_limit())}.pull(what, pointer, around);
  // A block that is resized keeps what it held.
  for (const mirror_group& old : groups) {
    if (means.is != kind::allocation || freed_.empty() || old.root != freed_.front()) continue;
    std::memcpy(bytes_at(group->root), bytes_at(old.root),
                std::min(old.holding(old.root)->size, group->holding(group->root)->size));
  }
  return group->root;
}

}  // namespace compart::detail::remote
