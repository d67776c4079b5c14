#pragma once

#include <compart/live/refusal.hpp>
#include <compart/os/memory.hpp>
#include <vector>

// The encodings of .eh_frame, and the table that says where a function's exceptions land.

#pragma GCC visibility push(hidden)
namespace compart::detail {

class unwind_reader {
 public:
  static constexpr unsigned omitted = 0xFF;

  struct pointer {
    word place = 0, value = 0;
    std::size_t size = 0;  // zero if that depends on the value
    bool is_relative = false;
  };

  // The bytes are those that lie at `start`.
  unwind_reader(std::string_view bytes, word start) : bytes_{bytes}, start_{start}, place{start} {}

  unsigned byte() {
    if (place - start_ >= bytes_.size()) refuse("its unwind data is damaged");
    return static_cast<unsigned char>(bytes_[place++ - start_]);
  }

  word number(bool is_signed = false) {
    word value = 0;
    unsigned shift = 0, last = 0;
    do {
      value |= word{(last = byte()) & 0x7F} << std::min(shift, 63U);
      shift += 7;
    } while ((last & 0x80) != 0);
    return is_signed && (last & 0x40) != 0 && shift < 64 ? value | ~word{0} << shift : value;
  }

  static std::size_t size_of(unsigned encoding) {
    constexpr std::size_t sizes[] = {8, 0, 2, 4, 8, 0, 0, 0};
    return sizes[encoding & 7];
  }

  pointer encoded(unsigned encoding) {
    pointer read{place, 0, size_of(encoding), (encoding & 0x70) == 0x10};
    const bool is_signed = (encoding & 8) != 0;
    if (read.size == 0) read.value = number(is_signed);
    for (std::size_t index = 0; index < read.size; ++index) read.value |= word{byte()} << 8 * index;
    if (is_signed && read.size % 8 != 0 && read.value >> (8 * read.size - 1) != 0)
      read.value |= ~word{0} << 8 * read.size;
    if (read.is_relative && read.value != 0) read.value += read.place;
    return read;
  }

 private:
  std::string_view bytes_;
  word start_;

 public:
  word place;
};

struct exception_table {
  struct call_site {
    address_range calls;
    word landing_pad, action;  // each may be zero
  };

  exception_table(unwind_reader reader, word function) {
    const unsigned start_encoding = reader.byte();
    const word pads =
        start_encoding != unwind_reader::omitted ? reader.encoded(start_encoding).value : function;
    type_encoding = reader.byte();
    if (type_encoding != unwind_reader::omitted) {
      types = reader.number();
      types += reader.place;
    }
    const unsigned encoding = reader.byte();
    word actions = reader.number();
    for (actions += reader.place; reader.place < actions;) {
      const word start = reader.encoded(encoding).value, size = reader.encoded(encoding).value;
      const word pad = reader.encoded(encoding).value, action = reader.number();
      sites.push_back(
          {{function + start, size}, pad != 0 ? pads + pad : 0, action != 0 ? actions + action - 1 : 0});
    }
  }

  std::vector<call_site> sites;
  unsigned type_encoding = 0;
  word types = 0;  // those that are caught lie before this, and exception specifications after it
};

}  // namespace compart::detail
#pragma GCC visibility pop
