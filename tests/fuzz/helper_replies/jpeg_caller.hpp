#pragma once

#include <compart/jpeg.hpp>
#include <csetjmp>

#include "application.hpp"

namespace application::jpeg {

inline std::jmp_buf way_out;

struct decoder {
  jpeg_decompress_struct codec{};
  input file{64};
  jpeg_error_mgr errors{};
  jpeg_source_mgr source{};
  output row;
};

[[noreturn]] inline void on_error(j_common_ptr codec) {
  if (codec != nullptr) check_user_data(codec->client_data);
  std::longjmp(way_out, 1);
}

inline void on_message(j_common_ptr /*codec*/, int /*level*/) {}

inline boolean refill(j_decompress_ptr codec) {
  static constexpr JOCTET end[] = {0xFF, JPEG_EOI};
  if (codec == nullptr) return FALSE;
  codec->src->next_input_byte = end;
  codec->src->bytes_in_buffer = sizeof end;
  return TRUE;
}

inline void read_header(const jpeg_decompress_struct& codec) {
  for (int index = 0; index < codec.num_components; ++index)
    read_bytes(codec.comp_info[index].quant_table, sizeof(JQUANT_TBL));
  for (const JQUANT_TBL* table : codec.quant_tbl_ptrs) read_bytes(table, sizeof *table);
  // A list may be a ring.
  int left = 100;
  for (const jpeg_marker_struct* each = codec.marker_list; each != nullptr && left-- > 0; each = each->next)
    read_bytes(each->data, each->data_length);
}

// As many programs do, it sizes its row by the header and never looks at output_width.
inline void decode(decoder& with) {
  jpeg_decompress_struct& codec = with.codec;
  jpeg_create_decompress(&codec);
  read_bytes(codec.mem, sizeof *codec.mem);
  with.source = {with.file.data(), with.file.size(), nullptr, refill, nullptr, nullptr, nullptr};
  codec.src = &with.source;
  if (jpeg_read_header(&codec, TRUE) != JPEG_HEADER_OK || codec.image_width > 1'000) return;
  read_header(codec);
  codec.out_color_space = JCS_RGB;
  codec.scale_num = codec.scale_denom = 1;
  with.row.resize(std::size_t{3} * codec.image_width);
  if (jpeg_start_decompress(&codec) == FALSE) return;
  JSAMPROW row = with.row.data();
  for (int turn = 0; turn < 2; ++turn) jpeg_read_scanlines(&codec, &row, 1);
  read_bytes(with.source.next_input_byte, with.source.bytes_in_buffer);
  jpeg_finish_decompress(&codec);
}

inline void attempt(decoder& with, void (*work)(decoder&)) {
  if (setjmp(way_out) == 0) work(with);
}

inline void rows() {
  decoder made;
  made.errors.error_exit = on_error;
  made.errors.emit_message = on_message;
  made.codec.err = &made.errors;
  made.codec.client_data = &user_data;
  attempt(made, decode);
  for (int tries = 0; tries < 2'000 &&
                      compart::detail::find_handle(reinterpret_cast<std::uintptr_t>(&made.codec)) != nullptr;
       ++tries)
    attempt(made, [](decoder& with) { jpeg_destroy_decompress(&with.codec); });
}

inline void any_call() {
  decoder made;
  made.errors.error_exit = on_error;
  made.codec.err = &made.errors;
  attempt(made, [](decoder& with) {
    jpeg_create_decompress(&with.codec);
    jpeg_destroy_decompress(&with.codec);
  });
}

}  // namespace application::jpeg
