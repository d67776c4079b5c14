#pragma once

#include <compart/arch/cpu.hpp>
#include COMPART_DETAIL_CALLBACK_STUBS
#include <compart/args/accept.hpp>
#include <compart/args/callback_registry.hpp>
#include <compart/args/lend.hpp>
#include <compart/gate/crossing.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// One call of a library to a function of the application's.
class callback_call {
 public:
  callback_call(const callback_registry::entry& entry, ledger& book)
      : type_{*entry.type}, function_{entry.function}, book_{book} {}

  word run(const arch::incoming_arguments& incoming) {
    arch::argument_reader reader{incoming};
    for (std::size_t index = 0; index < type_.parameters.count; ++index) {
      const type_facts type = type_.parameters.items[index].type;
      values_[index] = extended(reader.next(type.is == type_facts::category::floating), type);
    }
    accept_arguments();
    const word result = type_.invoke(bytes_at(function_), values_).first;
    if (!type_.returns) os::die("the callback {} returned, but its library expects it not to.", type_.name);
    const os::errno_keeper keeper;
    return lend_results(result);
  }

 private:
  void accept_arguments() {
    const os::errno_keeper keeper;
    const siblings around = parameters_of(type_, values_);
    // A length behind a pointer is read only once that pointer has passed.
    for (const bool is_measured : {false, true}) {
      type_.parameters.for_each_pointer([&](const field& item) {
        if ((item.means.length.is_set() || item.means.behind != indirection::none) != is_measured) return;
        values_[item.index] = accept(book_, item, values_[item.index], around, true);
      });
    }
  }

  word lend_results(word result) {
    const siblings around = parameters_of(type_, values_, result);
    type_.parameters.for_each_pointer([&](const field& item) {
      if (item.means.behind != indirection::yields || values_[item.index] == 0) return;
      std::byte* slot = bytes_at(values_[item.index]);
      store_word(slot, lend_answer(item, load_word(slot), around));
    });
    if (type_.result.type.is != type_facts::category::pointer) return result;
    if (type_.result.means.is == kind::allocation) return lend_allocation(result, around);
    return lend_answer(type_.result, result, around);
  }

  // An answer lasts until the same callback gives the next, so a long call does not pile up copies.
  word lend_answer(const field& what, word pointer, const siblings& around) {
    const shape& means = what.means;
    const std::size_t size = means.is == kind::buffer ? around.size(what, means.length) : 1;
    if (pointer == 0 || size == 0) return pointer;
    book_.recycle(book_.take([&](const loan& each) { return each.from_callback && each.argument == &what; }));
    const loan* earlier = book_.first;
    const word lent = lender{book_, what}.lend_element(what, pointer, around);
    for (loan* each = book_.first; each != earlier; each = each->next) each->from_callback = true;
    return lent;
  }

  // The library could not use a block in SAFE, so it gets a SHARED one until it frees that.
  [[nodiscard]] word lend_allocation(word block, const siblings& around) const {
    if (!in_safe(block)) return block;
    const std::size_t size = std::max<std::size_t>(around.count(type_.result.means.length), 1);
    const word stand_in = make_shadow(size);
    handle_record& known = add_handle_record(stand_in, nullptr);
    known.stand_in_for = block;
    known.shadow = {stand_in, size};
    return stand_in;
  }

  const signature& type_;
  word function_;
  ledger& book_;
  word values_[most_parameters] = {};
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
  ledger& book = ledger_of(innermost_level());
  book.numbered_stub = arch::callback_stub;
  request.result = callback_call{registry.entries[request.stub], book}.run(*request.incoming);
}

extern "C" [[gnu::used]] inline word compart_dispatch_callback(std::size_t stub,
                                                               const arch::incoming_arguments* incoming) {
  callback_request request{stub, incoming, 0};
  if (inside_library()) {
    run_outside(serve_callback, &request);
  } else {
    // The application itself may call what it finds in a struct during a callback.
    open_key();
    serve_callback(&request);
  }
  return request.result;
}

}  // namespace compart::detail
#pragma GCC visibility pop
