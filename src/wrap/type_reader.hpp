#pragma once

#include "c_declarations.hpp"
#include "clang_unit.hpp"

namespace compart::wrap {

// Turns libclang's types into ours. It adds the structs that they lead to to `records`.
class type_reader {
 public:
  type_reader(const std::vector<CXCursor>& declarations, std::map<std::string, c_record>& records);

  // Only `declaration` has the names of the parameters.
  c_function read_signature(CXType type, CXCursor declaration);

 private:
  c_type read(CXType type, CXCursor declaration);
  c_type read_parameter(CXType type, CXCursor declaration);
  const c_record* read_record(CXType type);
  void read_fields(CXType type, c_record& record);

  std::map<std::string, std::string> first_typedefs_;  // by the struct's USR
  std::map<std::string, c_record>& records_;
};

}  // namespace compart::wrap
