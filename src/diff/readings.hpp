#pragma once

#include "builds.hpp"

// An address need not lie in what it is for: it may be the end of an array, or lie before one that is indexed
// from 1. That matters where the neighbours have not moved together.

namespace compart::diff {

struct reading {
  const item* owner = nullptr;  // null for what is only a number
  word offset = 0;              // which may have wrapped round
};

// Of those that take an address.
std::size_t count_references(const item& user, const std::function<bool(word)>& is_wanted);

// The items next to the address that the reference may be for.
std::vector<reading> other_readings(const studied_build& in, const item& user, const reference& made);

}  // namespace compart::diff
