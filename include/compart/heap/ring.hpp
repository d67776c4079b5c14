#pragma once

#pragma GCC visibility push(hidden)
namespace compart::detail {

// A member of a circular list, or the list's head. Alone, it links to itself.
struct ring {
  ring* previous = this;
  ring* next = this;

  ring() = default;
  ring(const ring&) = delete;
  ring& operator=(const ring&) = delete;
  ~ring() = default;

  [[nodiscard]] bool empty() const { return next == this; }

  void add(ring& member) {
    member.previous = this;
    member.next = next;
    next->previous = &member;
    next = &member;
  }

  void leave() {
    previous->next = next;
    next->previous = previous;
    previous = next = this;
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop
