#pragma once

// The sizes of libjpeg's rows and tables, and when each of its pointers means something.

#include <compart/jpeg/dimensions.hpp>
#include <map>
#include <mutex>

#pragma GCC visibility push(hidden)
namespace compart::detail::jpeg {

inline int state_of(const arguments& fields) {
  return fields.at<int>(offsetof(jpeg_common_struct, global_state));
}
inline bool is_alive(const arguments& fields) { return state_of(fields) != destroyed; }
// What belongs to an image dangles before and after it.
inline bool is_in_header(const arguments& fields) { return state_of(fields) == in_header; }
inline bool has_image(const arguments& fields) { return state_of(fields) > decompressor_at_start; }
inline bool has_header(const arguments& fields) { return state_of(fields) > in_header; }

template <class Codec, int Index>
bool is_in_scan(const arguments& fields) {
  const int first_state = std::is_same_v<Codec, jpeg_compress_struct> ? compressor_at_start : in_header;
  return state_of(fields) > first_state && Index < fields.at<int>(offsetof(Codec, comps_in_scan));
}

// Until it starts, the library has not counted the components. A map from the application has three.
inline std::size_t colormap_rows(const arguments& fields) {
  const int count = fields.at<int>(offsetof(jpeg_decompress_struct, out_color_components));
  return state_of(fields) <= ready ? 3 : static_cast<std::size_t>(std::max(count, 0));
}

inline bool is_for_image(const arguments& call) { return call.get<int>(1) == JPOOL_IMAGE; }

inline bool has_written_header(const arguments& call) {
  return call.get<j_compress_ptr>(0)->next_scanline != 0;
}
inline bool reads_no_tables(const arguments& call) {
  return call.get<j_decompress_ptr>(0)->buffered_image == FALSE;
}

// One call gives at most a few rows, however many it is offered.
inline std::size_t rows_to_read(const arguments& call) {
  constexpr JDIMENSION most = 32;
  const jpeg_decompress_struct& codec = *call.get<j_decompress_ptr>(0);
  return std::min({call.get<JDIMENSION>(2), most,
                   codec.output_height - std::min(codec.output_scanline, codec.output_height)});
}
inline std::size_t output_row(const arguments& call) {
  const jpeg_decompress_struct& codec = *call.get<j_decompress_ptr>(0);
  return codec.output_width *
         static_cast<std::size_t>(codec.out_color_space == JCS_RGB565 ? 2 : codec.output_components);
}
inline std::size_t rows_to_write(const arguments& call) {
  const jpeg_compress_struct& codec = *call.get<j_compress_ptr>(0);
  return std::min(call.get<JDIMENSION>(2),
                  codec.image_height - std::min(codec.next_scanline, codec.image_height));
}
inline std::size_t input_row(const arguments& call) {
  const jpeg_compress_struct& codec = *call.get<j_compress_ptr>(0);
  return codec.image_width * static_cast<std::size_t>(codec.input_components);
}

// Raw data has an array of rows for each component. A field's length cannot see the call, so that leaves a
// note.
struct plane {
  JSAMPARRAY rows;
};
struct planes_in_call {
  JSAMPIMAGE planes;
  const jpeg_component_info* components;
  std::size_t count, image_width, largest_block;
  JDIMENSION row_of_blocks;
  bool is_decoding;
};
inline thread_local planes_in_call raw_data;

inline std::size_t planes_to_write(const arguments& call) {
  const jpeg_compress_struct& codec = *call.get<j_compress_ptr>(0);
  const auto count = static_cast<std::size_t>(codec.comp_info != nullptr ? codec.num_components : 0);
  const auto lines = static_cast<JDIMENSION>(std::max(codec.max_v_samp_factor, 1) * DCTSIZE);
  raw_data = {call.get<JSAMPIMAGE>(1),
              codec.comp_info,
              count,
              codec.image_width,
              DCTSIZE,
              codec.next_scanline / lines,
              false};
  return count;
}
inline std::size_t planes_to_read(const arguments& call) {
  const jpeg_decompress_struct& codec = decompressor_in(call);
  const handle_notes notes = notes_in(call);
  const std::size_t count =
      codec.comp_info != nullptr
          ? std::min(notes.values[component_count], static_cast<std::size_t>(codec.num_components))
          : 0;
  raw_data = {call.get<JSAMPIMAGE>(1),
              codec.comp_info,
              count,
              notes.values[image_width],
              std::max<std::size_t>(notes.values[eighths], DCTSIZE),
              codec.output_iMCU_row,
              true};
  return count;
}
inline const jpeg_component_info& component_of(const arguments& fields) {
  return raw_data.components[std::find(raw_data.planes, raw_data.planes + raw_data.count - 1,
                                       fields.get<JSAMPARRAY>(0)) -
                             raw_data.planes];
}
inline std::size_t block_size(const jpeg_component_info& component) {
  return raw_data.is_decoding ? std::min(static_cast<std::size_t>(component.COMPART_DETAIL_JPEG_BLOCK_SIZE),
                                         raw_data.largest_block)
                              : DCTSIZE;
}
// The same as width_in_blocks, but from numbers that the library cannot change.
inline std::size_t plane_row(const arguments& fields) {
  int widest = 1;
  for (const jpeg_component_info& each : std::span{raw_data.components, raw_data.count})
    widest = std::max(widest, each.h_samp_factor);
  const jpeg_component_info& component = component_of(fields);
  return divided_up(raw_data.image_width * static_cast<std::size_t>(std::max(component.h_samp_factor, 0)),
                    static_cast<std::size_t>(widest) * DCTSIZE) *
         block_size(component);
}
// The blocks below the image are not touched.
inline std::size_t plane_rows(const arguments& fields) {
  const jpeg_component_info& component = component_of(fields);
  const auto high = static_cast<JDIMENSION>(component.v_samp_factor);
  const JDIMENSION done = std::min(raw_data.row_of_blocks * high, component.height_in_blocks);
  return std::min(high, component.height_in_blocks - done) * block_size(component);
}

// A virtual array is opaque, so its width and its handle are noted as it is made.
class virtual_arrays {
 public:
  struct facts {
    const void* owner = nullptr;
    std::size_t width = words::unknown_length;
  };

  static void add(const void* array, facts known) {
    const std::lock_guard lock{mutex_};
    if (std::has_single_bit(all().size()))
      std::erase_if(all(),
                    [](const auto& each) { return find_handle(address_of(each.second.owner)) == nullptr; });
    all()[array] = known;
  }

  static facts find(const void* array) {
    const std::lock_guard lock{mutex_};
    const auto found = all().find(array);
    return found != all().end() ? found->second : facts{};
  }

 private:
  static std::map<const void*, facts>& all() {
    static auto& arrays = *new std::map<const void*, facts>;
    return arrays;
  }
  static inline std::mutex mutex_;
};

inline void note_request(const arguments& call, handle_notes& /*notes*/) {
  virtual_arrays::add(call.result<const void*>(), {call.get<const void*>(0), call.get<JDIMENSION>(3)});
}
inline void note_coefficients(const arguments& call, handle_notes& notes) {
  notes.values[stage] = started;
  const jpeg_decompress_struct& codec = *call.get<j_decompress_ptr>(0);
  const auto* arrays = call.result<const jvirt_barray_ptr*>();
  for (int index = 0; arrays != nullptr && index < codec.num_components; ++index) {
    const jpeg_component_info& component = codec.comp_info[index];
    const auto unit = static_cast<std::size_t>(std::max(component.h_samp_factor, 1));
    virtual_arrays::add(arrays[index], {&codec, divided_up(component.width_in_blocks, unit) * unit});
  }
}
inline std::size_t array_width(const arguments& call) {
  return virtual_arrays::find(call.get<const void*>(1)).width;
}
template <class Codec>
std::size_t components(const arguments& call) {
  return static_cast<std::size_t>(std::max(call.get<Codec*>(0)->num_components, 0));
}

// The encoder reads the arrays of another handle, and only as it finishes.
inline void note_source(const arguments& call, handle_notes& notes) {
  notes.values[coefficient_source] =
      address_of(virtual_arrays::find(*call.get<const jvirt_barray_ptr*>(1)).owner);
}
inline const void* source_of_coefficients(const arguments& call) {
  return bytes_at(notes_in(call).values[coefficient_source]);
}

}  // namespace compart::detail::jpeg
#pragma GCC visibility pop
