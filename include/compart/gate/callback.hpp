#pragma once

#include <compart/arch/cpu.hpp>
#include COMPART_DETAIL_CALLBACK_STUBS
#include <compart/gate/crossing.hpp>
#include <compart/marshal/accept.hpp>
#include <compart/marshal/callback_registry.hpp>
#include <compart/marshal/lend.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// One call of a library to a function of the application's.
class callback_call {
 public:
  callback_call(const callback_registry::entry& entry, level& frame)
      : type_{*entry.type}, function_{entry.function}, frame_{frame}, ledger_{ledger_of(frame)} {}

  word run(const arch::incoming_arguments& incoming) {
    arch::argument_reader reader{incoming};
    for (std::size_t index = 0; index < type_.parameters.count; ++index) {
      const type_facts type = type_.parameters.items[index].type;
      values_[index] = extended(reader.next(type.is == type_facts::category::floating), type);
    }
    accept_arguments();
    if (type_.handles_errors) publish_partial_outputs(ledger_);
    const word result = type_.invoke(bytes_at(function_), values_).first;
    resume_call(frame_);
    if (!type_.returns) os::die("the callback {} returned, but its library expects it not to.", type_.name);
    const os::errno_keeper keeper;
    // Its own calls may have made the handle's record, or ended it.
    if (ledger_.subject.what != nullptr && !ledger_.subject.detached)
      ledger_.subject.record = find_handle(ledger_.subject.address);
    return lend_results(result);
  }

 private:
  void accept_arguments() {
    const os::errno_keeper keeper;
    const suspecting library{frame_, &frame_};
    const siblings around = parameters_of(type_, values_);
    // A length behind a pointer is read only once that pointer has passed.
    for (const bool is_measured : {false, true}) {
      type_.parameters.for_each_pointer([&](const field& item) {
        if ((item.means.length.is_set() || item.means.behind != indirection::none) != is_measured) return;
        word& value = values_[item.index];
        value = accept(ledger_, item, value, around, true);
        if (item.means.is == kind::user_data) user_data_ = value;
        if (item.means.is != kind::deallocation) return;
        // An application may set only the free hook, and count on the library having used malloc.
        freed_ = find_hook_block(value);
        value = freed_ != nullptr ? freed_->original : move_to_malloc(value);
      });
    }
    // Once the hook has freed a block, another thread may be given its address.
    if (freed_ != nullptr && type_.result.means.is != kind::allocation)
      destroy_hook_block(*std::exchange(freed_, nullptr));
  }

  word lend_results(word result) {
    const siblings around = parameters_of(type_, values_, result);
    type_.parameters.for_each_pointer([&](const field& item) {
      std::byte* place = bytes_at(values_[item.index]);
      if (place == nullptr) return;
      if (item.means.behind == indirection::yields)
        store_word(place, lend_answer(item, load_word(place), around));
      if (item.means.is == kind::record && flows_out(item.means.way)) {
        answering(item, [&](lender answer) { answer.lend_in_place(*item.means.layout, place); });
      }
    });
    if (type_.result.type.is != type_facts::category::pointer) return result;
    if (type_.result.means.is != kind::allocation) return lend_answer(type_.result, result, around);
    const std::size_t size = around.count(type_.result.means.length);
    const word lent = lend_allocation(ledger_, result, size, user_data_, freed_);
    if (freed_ != nullptr && (result != 0 || size == 0)) destroy_hook_block(*freed_);
    return lent;
  }

  // An answer lasts until the same callback gives the next, so a long call does not pile up copies.
  template <class Lend>
  void answering(const field& what, Lend lend) {
    ledger_.recycle(
        ledger_.take([&](const loan& each) { return each.from_callback && each.argument == &what; }));
    const loan* earlier = ledger_.first;
    lend(lender{ledger_, what});
    for (loan* each = ledger_.first; each != earlier; each = each->next) each->from_callback = true;
  }

  word lend_answer(const field& what, word pointer, const siblings& around) {
    const std::size_t size = what.means.is == kind::buffer ? around.size(what, what.means.length) : 1;
    if (pointer != 0 && size != 0)
      answering(what, [&](lender answer) { pointer = answer.lend_element(what, pointer, around); });
    return pointer;
  }

  const signature& type_;
  word function_;
  level& frame_;
  ledger& ledger_;
  word values_[most_parameters] = {};
  word user_data_ = 0;
  hook_block* freed_ = nullptr;
};

struct callback_request {
  std::size_t stub;
  const arch::incoming_arguments* incoming;
  word result;
};

inline void serve_callback(void* pointer) {
  auto& request = *static_cast<callback_request*>(pointer);
  const callback_registry& registry = *process().callbacks;
  if (request.stub >= registry.count) failed_check("it called a callback that it was never given");
  level& frame = innermost_level();
  ledger& ledger = ledger_of(frame);
  // A call that took a short cut, or a library's thread, has opened no ledger.
  if (ledger.function == nullptr) {
    const call_site site = site_of(&frame);
    ledger.library_code = site.home != nullptr ? site.compartment().code : address_range{};
    ledger.made_by = caller::application;
    ledger.numbered_stub = arch::callback_stub;
  }
  request.result = callback_call{registry.entries[request.stub], frame}.run(*request.incoming);
}

extern "C" [[gnu::used]] inline word compart_dispatch_callback(std::size_t stub,
                                                               const arch::incoming_arguments* incoming) {
  callback_request request{stub, incoming, 0};
  if (inside_library()) {
    run_outside(serve_callback, &request);
  } else {
    // The application itself may call what it finds in a struct during a callback.
    open_key();
    // A failed check must not jump over the application's frames.
    level& frame = innermost_level();
    recovery_point* const recovery = std::exchange(frame.recovery, nullptr);
    serve_callback(&request);
    frame.recovery = recovery;
  }
  return request.result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
