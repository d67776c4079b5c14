#pragma once

#include "draft.hpp"

namespace compart::wrap {

// Which parameters or fields say how long a buffer is.
struct buffer_length {
  std::size_t index;
  std::optional<std::size_t> factor{};

  // For a parameter.
  [[nodiscard]] std::string text() const {
    return factor ? fmt::format("product({}, {})", index, *factor) : fmt::format("length_at({})", index);
  }
  [[nodiscard]] std::string label(const c_variables& all) const {
    return label_of(all, index) + (factor ? " times " + label_of(all, *factor) : "");
  }
};

// An integer, or a pointer to one, that is named as lengths are.
bool looks_like_length(const c_variable& variable);

// The one that is named after the pointer or, failing that, follows it. Throws a question if two might be.
std::optional<buffer_length> length_of(const c_variables& all, std::size_t pointer);

}  // namespace compart::wrap
