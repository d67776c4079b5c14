#pragma once

#include <compart/platform/check.hpp>

#ifdef COMPART_DETAIL_PROTECTS
#include <system_error>
#include <type_traits>
#include <utility>

#include <compart/describe/c_types.hpp>
#include <compart/start/entry.hpp>
#include <compart/table/replacements.hpp>

namespace compart {

/// A replacement in force. Destroying it reverts it.
class [[nodiscard, gnu::visibility("default")]] patch {
 public:
  patch() = default;
  patch(patch&& other) noexcept : owner_{other.owner_}, applied_{std::exchange(other.applied_, nullptr)} {}
  patch& operator=(patch&& other) noexcept {
    if (this != &other) {
      revert();
      owner_ = other.owner_;
      applied_ = std::exchange(other.applied_, nullptr);
    }
    return *this;
  }
  ~patch() { revert(); }

  /// Takes the replacement out, wherever it is in the stack, and waits for the calls that are in it. From
  /// inside a replacement or a callback it does not wait.
  void revert() noexcept {
    if (applied_ != nullptr) detail::remove_replacement(*owner_, *std::exchange(applied_, nullptr));
  }

  [[nodiscard]] bool active() const noexcept { return applied_ != nullptr; }

 private:
  template <auto Function, class Replacement>
  friend patch replace(Replacement&&);

  patch(const detail::wrapped_function& function, const detail::replacement& wanted)
      : owner_{&detail::library_of(function)},
        applied_{detail::add_replacement(*owner_, function.bound->index, wanted)} {
    if (applied_ != nullptr) return;
    const int error = errno;
    wanted.destroy(wanted.closure);
    throw std::system_error{error, std::generic_category(),
                            "compart::replace needs the membarrier system call"};
  }

  detail::library* owner_ = nullptr;
  detail::replacement* applied_ = nullptr;
};

}  // namespace compart

#pragma GCC visibility push(hidden)
namespace compart::detail {

template <class Function>
struct typed_replacement;

template <class Result, class... Parameters>
struct typed_replacement<Result(Parameters...)> {
  // Valid until the replacement returns, on its thread.
  struct next {
    const continuation* rest;

    Result operator()(Parameters... values) const {
      const word arguments[sizeof...(values) + 1] = {to_word(values)...};
      return from_result<Result>(continue_call(*rest, arguments));
    }
  };

  template <class Closure>
  static constexpr bool accepts = std::is_invocable_r_v<Result, Closure&, next, Parameters...>;

  template <class Closure>
  static result_words run(void* closure, const continuation& rest, const word* arguments) {
    return [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      return to_result<Result>([&] {
        return (*static_cast<Closure*>(closure))(next{&rest}, from_word<Parameters>(arguments[Index])...);
      });
    }(std::index_sequence_for<Parameters...>{});
  }
};

}  // namespace compart::detail
#pragma GCC visibility pop

namespace compart {

/// Runs `replacement(next, arguments...)` for every call of a wrapped function, in any thread, with SAFE
/// open. `next` leads to earlier replacements and then to the library. Throws std::system_error.
template <auto Function, class Replacement>
patch replace(Replacement&& replacement) {
  static_assert(
      requires { detail::wrapper_of<Function>::function; },
      "compart: this function is not wrapped. Include its wrapper, or add a COMPART_WRAP line");
  using closure = std::decay_t<Replacement>;
  using typed =
      detail::typed_replacement<typename detail::c_function<std::remove_pointer_t<decltype(Function)>>::type>;
  static_assert(
      typed::template accepts<closure>,
      "compart: a replacement takes (auto next, the function's parameters...) and returns its result");
  return {*detail::wrapper_of<Function>::function,
          {new closure(std::forward<Replacement>(replacement)), typed::template run<closure>,
           [](void* pointer) { delete static_cast<closure*>(pointer); }, nullptr, 0}};
}

}  // namespace compart

#elif defined(COMPART_DETAIL_STANDS_IN)
#include <compart/pass_through/refusal.hpp>

namespace compart {

struct [[maybe_unused]] patch {
  void revert() noexcept {}
  // NOLINTNEXTLINE(readability-convert-member-functions-to-static): as in the real one
  [[nodiscard]] bool active() const noexcept { return false; }
};

template <auto Function, class Replacement>
patch replace(Replacement&& /*replacement*/) {
  detail::refuse_in_pass_through("replace");
}

}  // namespace compart
#endif
