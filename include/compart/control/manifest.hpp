#pragma once

#include <nlohmann/json.hpp>

#include <compart/control/fields.hpp>
#include <compart/live/repair.hpp>

#pragma GCC visibility push(hidden)
namespace compart::detail {

// Fills in from a folder's variants.json what the order leaves open. A folder without one is of format 1.
inline void add_manifest(repair_order& order, bool is_selective) try {
  order.is_selective = is_selective;
  const auto files = unpack_variants(order.bytes);
  const auto found = files.find(std::string{variant_manifest});
  if (found == files.end()) return;
  const auto fields = parse_fields(found->second);
  if (fields.at("format").get<std::int64_t>() != 1)
    refuse("its {} has a format that this process does not read. Use a newer compart", variant_manifest);
  for (const auto& [key, value] : fields.items()) {
    if (!list_contains("format, library, only, selective", key))
      refuse("its {} has the unknown key {:?}", variant_manifest, key.substr(0, 100));
  }
  const std::string library = fields.value("library", order.library);
  if (!order.library.empty() && !same_name(library, order.library))
    refuse("it was built for {:?}", library.substr(0, 100));
  order.library = library;
  if (order.only.empty()) order.only = fields.value("only", order.only);
  order.is_selective |= fields.value("selective", false);
} catch (const nlohmann::json::exception& error) {
  refuse("its {} cannot be read: {:?}", variant_manifest, std::string_view{error.what()}.substr(0, 200));
}

}  // namespace compart::detail
#pragma GCC visibility pop
