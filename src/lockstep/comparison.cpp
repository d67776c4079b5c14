// Whether a follower's answers are the leader's. Addresses and padding may differ, and a report quotes no
// data.

#include "follower_call.hpp"
#include "helper/incoming.hpp"

namespace compart::detail::remote {

void follower_call::disagree(const std::string& how) const {
  throw breach{violation_kind::disagreement,
               fmt::format("it disagrees with variant {:?}: {}", group_.leader_name, how)};
}

bool follower_call::is_mirrored(word address) const { return address - peer->arena_address < peer->mirrored; }

word follower_call::scope_for(const field& what) const {
  const shape& means = what.means;
  const bool is_passed_back = means.is == kind::opaque || means.is == kind::callback;
  if (is_asking_ && means.lasts == lifetime::call && means.is != kind::handle && !is_passed_back)
    return planned_.call_scope;
  if (planned_.handle_scope != 0 && means.is != kind::callback && means.lasts != lifetime::callers)
    return planned_.handle_scope;
  return is_passed_back ? translation::for_good : planned_.call_scope;
}

void follower_call::compare(const field& what, word leaders, word own) {
  if (what.type.is != type_facts::category::pointer) {
    if (extended(leaders, what.type) != extended(own, what.type) && !planned_.may_differ)
      disagree(fmt::format("{} differs", label(what).c_str()));
    return;
  }
  const bool is_users = what.means.is == kind::user_data;
  const bool is_fixed = leaders == 0 || own == 0 || is_mirrored(leaders) || is_mirrored(own);
  if (own != leaders && (is_fixed || (is_users && own != translated(leaders))))
    disagree(fmt::format("{} points elsewhere", label(what).c_str()));
  if (!is_fixed && !is_users) who_.pointers.add(leaders, own, scope_for(what));
}

void follower_call::compare_fields(const record& type, const char* leaders, const char* own) {
  // Numbers first, since a length that differs says more than the cursor that went with it.
  const siblings around{type.fields, reinterpret_cast<const std::byte*>(leaders)};
  for (const field& item : type.fields) {
    if (item.type.is != type_facts::category::pointer && !around.is_overlaid(item) && !planned_.may_differ &&
        std::memcmp(leaders + item.offset, own + item.offset, item.type.size) != 0)
      disagree(fmt::format("{} differs", label(item).c_str()));
  }
  for (const field& item : type.fields) {
    if (item.type.is == type_facts::category::pointer && !around.is_overlaid(item))
      compare(item, load_word(leaders + item.offset), load_word(own + item.offset));
  }
}

void follower_call::expect_result(result_words leaders) {
  hear({wire::verb::returned, 0, 0, 0, 0, {}});
  const field& result = planned_.type.result;
  if (result.type.is == type_facts::category::aggregate) {
    compare_fields(*result.means.layout, reinterpret_cast<const char*>(&leaders),
                   reinterpret_cast<const char*>(heard_.values));
  } else if (result.type.is != type_facts::category::nothing) {
    compare(result, leaders.first, heard_.values[0]);
  }
}

void follower_call::expect_callback(const signature& type, const wire::message& leaders) {
  hear(leaders);
  word expected[most_parameters] = {}, own[most_parameters] = {};
  read_arguments(type, leaders, expected);
  read_arguments(type, heard_, own);
  for (const field& item : type.parameters) compare(item, expected[item.index], own[item.index]);
}

void follower_call::expect_system_call(const wire::message& leaders, std::string_view path) {
  hear(leaders, path);
  const bool has_buffer = leaders.subject == SYS_read || leaders.subject == SYS_write;
  const bool is_same = leaders.subject == SYS_unlink || leaders.subject == wire::flush_stream ||
                       leaders.subject == wire::test_stream ||
                       (static_cast<unsigned>(heard_.values[2]) == static_cast<unsigned>(leaders.values[2]) &&
                        (leaders.subject != SYS_lseek || heard_.values[1] == leaders.values[1]));
  if (!is_same) disagree(fmt::format("it {} with other arguments", action_in(heard_)));
  if (has_buffer) who_.pointers.add(leaders.values[1], heard_.values[1], planned_.call_scope);
}

void follower_call::fetch(void* to, word start, std::size_t offset, std::size_t size) {
  const word address = translated(start) + offset;
  if (!is_mirrored(address) || !is_mirrored(address + size)) return read(to, address, size);
  std::memcpy(to, process_of(*peer).arena.reach(address - peer->arena_address, size), size);
}

void follower_call::expect_bytes(const field& what, word start, std::size_t offset,
                                 std::string_view leaders) {
  if (planned_.may_differ || leaders.empty()) return;
  const word address = translated(start) + offset;
  const auto check = [&](const std::byte* own, std::size_t done, std::size_t size) {
    if (std::memcmp(own, &leaders[done], size) == 0) return;
    const auto* first =
        std::mismatch(&leaders[done], &leaders[done] + size, reinterpret_cast<const char*>(own)).first;
    disagree(fmt::format("{} differs at byte {}", label(what).c_str(), first - leaders.data()));
  };
  if (is_mirrored(address) && is_mirrored(address + leaders.size()))
    return check(process_of(*peer).arena.reach(address - peer->arena_address, leaders.size()), 0,
                 leaders.size());
  if (what.means.lasts == lifetime::callers) inspect(address, leaders.size());
  read_in_pieces(address, leaders.size(), check);
}

void follower_call::expect_structs(const record& type, word start, std::size_t offset,
                                   std::string_view leaders) {
  std::string own(leaders.size(), '\0');
  fetch(own.data(), start, offset, own.size());
  for (std::size_t place = 0; place + type.size <= own.size(); place += type.size)
    compare_fields(type, &leaders[place], &own[place]);
}

void follower_call::expect_pointer(const field& what, word start, std::size_t offset, word leaders) {
  word own = 0;
  fetch(&own, start, offset, sizeof own);
  compare(what, leaders, own);
}

void follower_call::expect_text(const field& what, word start, std::string_view leaders) {
  if (planned_.may_differ) return;
  if (read_text(translated(start), std::max<std::size_t>(2 * leaders.size(), 1 << 20)) != leaders)
    disagree(fmt::format("the text of {} differs", label(what).c_str()));
}

}  // namespace compart::detail::remote
