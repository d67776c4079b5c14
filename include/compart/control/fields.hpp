#pragma once

#include <cmath>
#include <nlohmann/json.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// For a JSON object whose numbers are all integers. The library would cast 1e99 to one, which is undefined,
// so such a number becomes null, and reading it throws like any other value of the wrong type.
inline nlohmann::json parse_fields(std::string_view text) {
  nlohmann::json fields = nlohmann::json::parse(text);
  for (nlohmann::json& each : fields) {
    if (!each.is_number_float()) continue;
    const auto number = each.get<double>();
    const bool is_integer = std::abs(number) < 0x1p53 && number == std::trunc(number);
    each = is_integer ? nlohmann::json(static_cast<std::int64_t>(number)) : nlohmann::json();
  }
  return fields;
}

}  // namespace compart::detail
#pragma GCC visibility pop
