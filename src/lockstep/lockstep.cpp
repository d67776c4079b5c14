#include "lockstep.hpp"

#include <compart/shared.hpp>
#include <compart/shims/library_threads.hpp>
#include <csignal>

#include "helper/reports.hpp"

namespace compart::detail::remote {
namespace {

// How far the leader may be ahead.
constexpr std::size_t most_queued_steps = 4'096, most_queued_bytes = std::size_t{32} << 20;

breach ended_meanwhile() { return {violation_kind::crash, "its helper ended", 0, {}, true}; }

}  // namespace

void lockstep::add_members_to(std::vector<std::shared_ptr<helper>>& all) const {
  for (const follower& each : members) all.push_back(each.process);
}

void lockstep::join(const std::vector<std::shared_ptr<helper>>& all, bool is_selective) {
  const auto made = std::make_shared<lockstep>(all.front(), is_selective);
  all.front()->group = made;
  lockstep& group = *made;
  for (const std::shared_ptr<helper>& each : std::span{all}.subspan(1)) group.members.emplace_back(each);
  for (follower& each : group.members) {
    if (is_selective) group.start_thread(each);
  }
}

void lockstep::start_thread(follower& who) {
  using order = std::pair<std::shared_ptr<lockstep>, follower*>;
  auto* ordered = new order{shared_from_this(), &who};
  // The application's signals are for its own threads.
  sigset_t all, before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  count_library_thread(1);
  pthread_t thread{};
  const int error = find_pthread_create()(
      &thread, nullptr,
      [](void* pointer) -> void* {
        const std::unique_ptr<order> own{static_cast<order*>(pointer)};
        this_thread().serves_control = true;
        pthread_setname_np(pthread_self(), "compart-follow");
        own->first->drive(*own->second);
        count_library_thread(-1);
        return nullptr;
      },
      ordered);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (error == 0) return (void)pthread_detach(thread);
  count_library_thread(-1);
  delete ordered;
  refuse("a thread for a follower cannot be started: {}", std::generic_category().message(error));
}

void lockstep::enqueue(queued_step added, bool may_wait) {
  const os::locked lock{mutex_};
  while (may_wait && !is_over_ && !queue_.empty() &&
         (queue_.size() >= most_queued_steps || queued_bytes_ + added.bytes.size() > most_queued_bytes))
    mutex_.wait(has_room_);
  if (is_over_) {
    explicit_bzero(added.bytes.data(), added.bytes.size());
    if (may_wait) throw ended_meanwhile();
    return;
  }
  queued_bytes_ += added.bytes.size();
  queue_.push_back(std::move(added));
  has_steps_.wake_all();
}

const lockstep::queued_step* lockstep::next_step(follower& who, bool has_done_one) {
  const os::locked lock{mutex_};
  who.steps_done += has_done_one ? 1 : 0;
  if (has_done_one &&
      std::ranges::all_of(members, [&](const follower& each) { return each.steps_done > steps_dropped_; })) {
    std::string& bytes = queue_.front().bytes;
    explicit_bzero(bytes.data(), bytes.size());
    queued_bytes_ -= bytes.size();
    queue_.pop_front();
    ++steps_dropped_;
    has_room_.wake_all();
  }
  while (!is_over_ && who.steps_done - steps_dropped_ >= queue_.size()) mutex_.wait(has_steps_);
  return is_over_ ? nullptr : &queue_[who.steps_done - steps_dropped_];
}

void lockstep::drive(follower& who) {
  const shared_scope sharing;
  for (const queued_step* step = next_step(who, false); step != nullptr; step = next_step(who, true)) {
    try {
      run_named(who, [&] { step->run(who, step->bytes); });
    } catch (const breach& found) {
      return fail(step->from, found);
    } catch (const unsupported& error) {
      return fail(step->from, {violation_kind::crash, error.why});
    }
  }
}

// The report comes first, so that in abort mode no call goes on past it.
void lockstep::fail(const origin& from, const breach& found) {
  const std::shared_ptr<helper> leader = leader_.lock();
  if (leader == nullptr || leader->is_over() || has_failed_.exchange(true)) return;
  report(innermost_level(), from.site, from.fails_calls, found, true);
  leader->end();
}

void lockstep::tidy(const std::function<void(follower&)>& step) {
  // After a fork, the mutexes may be held for good.
  if (members.front().process->is_over()) return;
  if (is_selective) return enqueue({{}, {}, [step](follower& who, std::string_view) { step(who); }}, false);
  std::ranges::for_each(members, step);
}

void lockstep::await() {
  const os::locked lock{mutex_};
  const std::uint64_t end = steps_dropped_ + queue_.size();
  while (!is_over_ && steps_dropped_ < end) mutex_.wait(has_room_);
  if (steps_dropped_ < end) throw ended_meanwhile();
}

void lockstep::end() {
  {
    const os::locked lock{mutex_};
    is_over_ = true;
  }
  has_steps_.wake_all();
  has_room_.wake_all();
  for (const follower& each : members) each.process->end();
}

lockstep::~lockstep() {
  for (queued_step& each : queue_) explicit_bzero(each.bytes.data(), each.bytes.size());
}

std::vector<region::piece> lockstep::opened_since(std::size_t count) const {
  const std::shared_ptr<helper> leader = leader_.lock();
  if (leader == nullptr) throw ended_meanwhile();
  return leader->rooms().pieces_since(count);
}

void lockstep::give_back(const room& lent) {
  const address_range taken = lent.piece, secret{lent.address.bits, lent.secret_bytes};
  const bool is_emptied = taken.size > region::most_idle;
  if (secret.size == 0 && !is_emptied) return;
  tidy([=](follower& each) {
    // What is not mapped here has never been given anything of ours.
    const address_range used = process_of(*each.process).arena.memory.mapped();
    const auto part = [&](std::size_t offset, std::size_t size) {
      return address_range{used.begin + offset, std::min(size, used.size - std::min(offset, used.size))};
    };
    const address_range wiped = part(secret.begin - wire::arena_in_variant, secret.size);
    explicit_bzero(wiped.data(), wiped.size);
    if (is_emptied) os::advise(part(taken.begin, taken.size), MADV_REMOVE);
  });
}

}  // namespace compart::detail::remote
