#include "guest_thread.hpp"

#include <bit>
#include <compart/marshal/memory.hpp>

#include "boot.hpp"

namespace compart::detail::remote::sealed {

guest_thread::guest_thread(std::shared_ptr<enclosure> place, std::shared_ptr<switchboard> board,
                           bool is_librarys)
    : place_{std::move(place)},
      board_{std::move(board)},
      is_librarys_{is_librarys},
      scratch_{place_->memory.take_stack(scratch_size)} {
  place_->list(*this);
}

guest_thread::~guest_thread() {
  place_->unlist(*this);
  if (is_librarys_) place_->memory.give_back_stack(scratch_);
}

task guest_thread::boot(address_range stack) {
  is_first_ = true;
  id_ = ++place_->last_thread_id;
  // Until the loader sets one, any address will do that tells the thread from others.
  pointer_ = stack.begin;
  return {stack, prepare_boot(place_->memory, stack), compart_sealed_resume};
}

void guest_thread::start_from(guest_thread& maker, wire::worker_kind kind) {
  wire::message heard;
  task making =
      maker.begin_service(maker.spare_stack(), wire::service::start_worker, static_cast<word>(kind));
  maker.next_child_ = this;
  const bool is_made = maker.run_alone(making, heard) == outcome::returned && making.result.integers[0] == 0;
  if (std::exchange(maker.next_child_, nullptr) != nullptr || !is_made)
    throw breach{violation_kind::crash,
                 "it cannot start another thread. COMPART_MEMORY_LIMIT or RLIMIT_AS may be too low"};
  if (run_alone(life_, heard) != outcome::asked) bad_result("it spoke out of turn");
  note_greeting(life_, heard);
}

void guest_thread::note_greeting(const task& life, const wire::message& greeting) {
  error_number_ = greeting.values[offsetof(wire::guest_greeting, error_number) / sizeof(word)];
  if (greeting.says != wire::verb::returned || !place_->memory.holds({error_number_, sizeof(int)}))
    bad_result("it spoke out of turn");
  life_ = life;
}

// The first thread's end would be the program's.
void guest_thread::end_life() {
  wire::message heard{};
  if (is_alive() && is_first_) {
    task ending = begin_service(spare_stack(), wire::service::destroy_thread_data);
    run_alone(ending, heard);
    release_robust_mutexes();
  } else if (is_alive()) {
    answer(life_, heard);
    if (run_alone(life_, heard) != outcome::exited) bad_result("it spoke out of turn");
  }
  vanish();
}

task guest_thread::begin_call(address_range stack, const wire::message& request) {
  const auto form = std::bit_cast<wire::call_form>(request.detail);
  const word list = stack.end() - sizeof(list_of_zero);
  // What it has no value for is as the library left it.
  auto& frame = start_frame::on(stack.end());
  frame.target = request.subject;
  frame.caller = place_->caller;
  word *integer = frame.integers, *floating = frame.floats, *spilled = reinterpret_cast<word*>(&frame + 1);
  for (std::size_t index = 0; index < request.count; ++index) {
    word value = request.values[index];
    if (form.ends_in == wire::call_form::tail::list && index + 1 == request.count)
      value = address_of(new (bytes_at(list)) list_of_zero{list});
    const bool is_integer = form.of(index) == wire::call_form::passing::integer;
    word*& next = is_integer ? (integer != std::end(frame.integers) ? integer : spilled)
                             : (floating != std::end(frame.floats) ? floating : spilled);
    *next++ = value;
  }
  return {stack, address_of(&frame), compart_sealed_start};
}

task guest_thread::begin_service(address_range stack, wire::service asked, word a, word b) {
  open_sealing_key(place_->memory.key);
  start_frame& frame =
      start_frame::on(stack.end()) = {{static_cast<word>(asked), a, b}, {}, place_->serve, place_->caller};
  return {stack, address_of(&frame), compart_sealed_start};
}

stop guest_thread::enter(word stack_pointer, void (*code)(), bool allows_handlers) const {
  armed_thread();
  stop stopped;
  std::optional<handlers_allowed> meanwhile;
  if (allows_handlers) meanwhile.emplace();
  cross(stack_pointer, code, stopped);
  return stopped;
}

outcome guest_thread::run(task& work, wire::message& message) {
  for (;;) {
    if (work.is == task::state::ready) {
      const stop stopped = enter(work.stack_pointer, work.code, work.allows_handlers);
      if (stopped.reason == stop_reason::returned) return work.result = stopped.registers, outcome::returned;
      work.note(stopped);
    }
    if (work.is == task::state::faulted) fail(work);
    if (!place_->memory.holds({work.stack_pointer, sizeof(resume_frame)})) bad_result("it left its stack");
    if (work.is == task::state::asking)
      return place_->memory.read(&message, work.question, sizeof message), outcome::asked;
    if (const std::optional<outcome> stops = serve_system_call(work, message)) return *stops;
  }
}

std::optional<outcome> guest_thread::serve_system_call(task& work, wire::message& message) {
  if (place_->lifetime->is_over) throw place_->cause_of_end();
  if (has_question_to_pass_on(work)) return outcome::deferred;
  system_call call{};
  place_->memory.read(&call, work.question, sizeof call);
  const verdict given = judge(work, call);
  if (given.stops == outcome::deferred) return given.stops;
  work.is = task::state::in_system_call;
  message = {wire::verb::system_call, std::size(call.arguments), 0, call.number, 0, {}};
  std::ranges::copy(call.arguments, message.values);
  if (given.stops) return given.stops;
  place_->memory.write(work.question, bytes_in(&given.result, sizeof given.result));
  work.is = task::state::ready;
  return std::nullopt;
}

void guest_thread::answer(task& work, const wire::message& message) {
  if (std::exchange(work.is, task::state::ready) == task::state::asking) {
    // The rest of it is the application's stack.
    return place_->memory.write(
        work.question, bytes_in(&message, offsetof(wire::message, values) + message.count * sizeof(word)));
  }
  const word given = message.values[0];
  const long result = given >> 32 == wire::own_attempt >> 32 ? make_own_attempt(work, given & 0xFFFF'FFFF)
                                                             : static_cast<long>(given);
  place_->memory.write(work.question, bytes_in(&result, sizeof result));
}

outcome guest_thread::run_alone(task& work, wire::message& message) {
  for (;;) {
    const outcome stopped = run(work, message);
    if (stopped != outcome::asked || message.says != wire::verb::system_call) return stopped;
    message.values[0] = static_cast<word>(-ENOENT);
    answer(work, message);
  }
}

void guest_thread::fail(const task& work) {
  work.callers_mode.restore();
  // It faults then, if it does not ask first.
  if (place_->lifetime->is_over) throw place_->cause_of_end();
  place_->lifetime->is_retired = true;
  const noted_fault fault = own_crossing->fault;
  breach found = fault.signal == SIGSEGV && fault.code != SI_KERNEL
                     ? place_->memory.breach_at(fault.access, fault.address)
                     : breach_by_signal(fault.signal);
  const word stack_pointer = fault.registers.values[1];
  const address_range stack =
      work.stack.size != 0 ? work.stack : address_range{stack_pointer, arch::page_size};
  if (found.address != 0 && overflows(stack, found.address))
    found = breach_by_access(fault.access, fault.address, true, "");
  throw with_backtrace(found, fault.registers);
}

// Only the compartment's own loader knows its modules. If that fails too, what it has written will do.
breach guest_thread::with_backtrace(breach found, const wire::stopped_registers& registers) {
  const address_range stack{spare_stack().begin, spare_stack().size / 2};
  if (place_->serve == 0 || std::exchange(is_failing_, true)) return found;
  auto& request = *new (bytes_at(stack.end())) wire::backtrace_request{registers, {}};
  try {
    wire::message heard;
    task describing = begin_service(stack, wire::service::backtrace, address_of(&request));
    run_alone(describing, heard);
  } catch (const breach&) {  // NOLINT(bugprone-empty-catch)
  }
  is_failing_ = false;
  found.backtrace.assign(request.text, strnlen(request.text, sizeof request.text));
  return found;
}

}  // namespace compart::detail::remote::sealed
