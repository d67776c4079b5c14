#include <compart/png.hpp>

#include "wrappers/script.hpp"

#define PNG(name) PLAIN_OR_WRAPPED(play.wrapped, "libpng16.so.16", name)

namespace {

struct picture_io {
  script* play;
  bytes* file;
  std::size_t position;
};

// A callback has to know which library it runs under before it can ask for its own data.
script* running = nullptr;

picture_io& io_of(png_structp png) {
  const script& play = *running;
  return *static_cast<picture_io*>(PNG(png_get_io_ptr)(png));
}

void note_message(png_structp png, const char* message) {
  const script& play = *running;
  static_cast<picture_io*>(PNG(png_get_error_ptr)(png))->play->note("message", message);
}

void note_and_jump(png_structp png, const char* message) {
  note_message(png, message);
  PLAIN_OR_WRAPPED(running->wrapped, "libpng16.so.16", png_longjmp)(png, 1);
}

png_bytep* make_rows(script& play, png_uint_32 height, std::size_t size) {
  auto* rows = static_cast<png_bytep*>(play.raw(height * sizeof(png_bytep)));
  for (png_bytep& row : std::span{rows, height}) row = play.buffer(size);
  return rows;
}

void write_picture(script& play, bytes& file) {
  constexpr struct {
    int type, depth, channels;
  } formats[] = {{PNG_COLOR_TYPE_GRAY, 2, 1},
                 {PNG_COLOR_TYPE_PALETTE, 4, 1},
                 {PNG_COLOR_TYPE_RGB, 8, 3},
                 {PNG_COLOR_TYPE_RGBA, 16, 4}};
  const auto [type, depth, channels] = formats[play.below(std::size(formats))];
  const auto width = static_cast<png_uint_32>(play.between(1, 40)),
             height = static_cast<png_uint_32>(play.between(1, 20));
  auto* io = play.place(picture_io{&play, &file, 0});
  png_structp png = PNG(png_create_write_struct)(PNG_LIBPNG_VER_STRING, io, note_message, note_message);
  png_infop info = PNG(png_create_info_struct)(png);
  PNG(png_set_write_fn)
  (
      png, io,
      [](png_structp own, png_bytep data, std::size_t size) {
        io_of(own).file->insert(io_of(own).file->end(), data, data + size);
      },
      [](png_structp) {});
  PNG(png_set_IHDR)(png, info, width, height, depth, type, play.between(0, 1), 0, 0);
  if (type == PNG_COLOR_TYPE_PALETTE)
    PNG(png_set_PLTE)(png, info, reinterpret_cast<png_colorp>(play.copy(sample_text(48, 1))), 16);
  const png_text note{
      PNG_TEXT_COMPRESSION_zTXt, play.text("Title"), play.text("a picture"), 0, 0, nullptr, nullptr};
  PNG(png_set_text)(png, info, play.place(note), 1);
  PNG(png_write_info)(png, info);

  std::size_t size = (width * static_cast<std::size_t>(depth * channels) + 7) / 8;
  if (const bool widened = play.one_in(2); widened && depth < 8) {
    PNG(png_set_packing)(png);
    size = width;
  } else if (widened && type == PNG_COLOR_TYPE_RGB) {
    PNG(png_set_filler)(png, 0, PNG_FILLER_AFTER);
    size += width;
  }
  png_bytep* rows = make_rows(play, height, size);
  for (png_bytep row : std::span{rows, height})
    std::generate_n(row, size, [&] { return static_cast<png_byte>(play.below(256)); });
  if (play.one_in(2)) {
    PNG(png_write_image)(png, rows);
  } else {
    for (int pass = PNG(png_set_interlace_handling)(png); pass != 0; --pass) {
      for (png_bytep row : std::span{rows, height}) PNG(png_write_row)(png, row);
    }
  }
  PNG(png_write_end)(png, info);
  PNG(png_destroy_write_struct)(&png, &info);
}

struct decoded {
  png_bytep* rows;
  png_uint_32 height;
  std::size_t size;
};

void read_rows(script& play, png_structp png, png_infop info, decoded& result) {
  if (play.one_in(4)) {
    PNG(png_read_png)(png, info, PNG_TRANSFORM_EXPAND, nullptr);
    result = {PNG(png_get_rows)(png, info), PNG(png_get_image_height)(png, info),
              PNG(png_get_rowbytes)(png, info)};
    return;
  }
  PNG(png_read_info)(png, info);
  auto *height = play.place<png_uint_32>(0), *width = play.place<png_uint_32>(0);
  PNG(png_get_IHDR)(png, info, width, height, nullptr, nullptr, nullptr, nullptr, nullptr);
  auto* texts = play.place<png_textp>(nullptr);
  if (PNG(png_get_text)(png, info, texts, nullptr) != 0) play.note("text", (*texts)->key, (*texts)->text);
  const int passes = PNG(png_set_interlace_handling)(png);
  if (play.one_in(2)) {
    PNG(png_set_expand)(png);
    PNG(png_set_strip_16)(png);
    PNG(png_set_add_alpha)(png, 0xFF, PNG_FILLER_AFTER);
    PNG(png_read_update_info)(png, info);
  }
  result = {make_rows(play, *height, PNG(png_get_rowbytes)(png, info)), *height,
            PNG(png_get_rowbytes)(png, info)};
  if (play.one_in(2)) {
    PNG(png_read_image)(png, result.rows);
  } else {
    for (png_uint_32 row = 0; row < *height * static_cast<png_uint_32>(passes); ++row)
      PNG(png_read_row)(png, result.rows[row % *height], nullptr);
  }
  PNG(png_read_end)(png, nullptr);
}

void feed_progressively(script& play, png_structp png, png_infop info, picture_io* io) {
  PNG(png_set_progressive_read_fn)
  (
      png, io,
      [](png_structp own, png_infop header) {
        PLAIN_OR_WRAPPED(running->wrapped, "libpng16.so.16", png_read_update_info)(own, header);
      },
      // NOLINTNEXTLINE(readability-non-const-parameter)
      [](png_structp, png_bytep row, png_uint_32 number, int pass) {
        running->note("row", row != nullptr ? row[0] >> 6 : -1, number, pass);
      },
      [](png_structp, png_infop) { running->note("end"); });
  for (std::span<const unsigned char> left = *io->file; !left.empty();) {
    const std::size_t size = std::min(1 + play.size_up_to(9), left.size());
    PNG(png_process_data)(png, info, play.copy(left.first(size)), size);
    left = left.subspan(size);
  }
}

void read_picture(script& play, bytes& file) {
  auto* const io = play.place(picture_io{&play, &file, 0});
  auto* const png = play.place(
      PNG(png_create_read_struct)(play.text(PNG_LIBPNG_VER_STRING), io, note_and_jump, note_message));
  auto* const info = play.place(PNG(png_create_info_struct)(*png));
  auto* const result = play.place(decoded{});
  PNG(png_set_read_fn)
  (*png, io, [](png_structp own, png_bytep data, std::size_t size) {
    auto& [script_of_io, content, position] = io_of(own);
    if (size > content->size() - position)
      PLAIN_OR_WRAPPED(running->wrapped, "libpng16.so.16", png_error)(own, "too short");
    std::copy_n(content->data() + std::exchange(position, position + size), size, data);
  });
  if (setjmp(*PNG(png_set_longjmp_fn)(*png, longjmp, sizeof(jmp_buf))) != 0) {
    play.note("jumped");
  } else if (play.one_in(4)) {
    feed_progressively(play, *png, *info, io);
  } else {
    read_rows(play, *png, *info, *result);
  }
  for (png_bytep row : std::span{result->rows, result->height}) play.note("row", digest(row, result->size));
  PNG(png_destroy_read_struct)(png, info, nullptr);
  play.note("destroyed", *png == nullptr, *info == nullptr);
}

void convert_simply(script& play, const bytes& file) {
  auto* image = play.place(png_image{});
  image->version = PNG_IMAGE_VERSION;
  if (PNG(png_image_begin_read_from_memory)(image, play.copy(file), file.size()) == 0)
    return play.note("refused", +image->message);
  image->format = play.one_in(2) ? PNG_FORMAT_RGBA : PNG_FORMAT_RGB;
  const std::size_t size = PNG_IMAGE_SIZE(*image);
  unsigned char* pixels = play.buffer(size);
  if (PNG(png_image_finish_read)(image, nullptr, pixels, 0, nullptr) == 0)
    return play.note("failed", +image->message);
  auto* capacity = play.place<png_alloc_size_t>(play.size_up_to(13));
  unsigned char* encoded = play.buffer(*capacity);
  const int written = PNG(png_image_write_to_memory)(image, encoded, capacity, 0, pixels, 0, nullptr);
  play.note("converted", digest(pixels, size), written, *capacity,
            digest(encoded, written != 0 ? *capacity : 0));
}

void write_and_read(script& play) {
  running = &play;
  bytes file;
  write_picture(play, file);
  play.note("file", digest(file.data(), file.size()));
  play.maybe_corrupt(file);
  read_picture(play, file);
  convert_simply(play, file);
}

png_structp start_writing(png_error_ptr on_error, png_infop* info = nullptr, png_uint_32 height = 1) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, secret_in_safe(), on_error, nullptr);
  png_set_write_fn(
      png, nullptr, [](png_structp, png_bytep, std::size_t) {}, [](png_structp) {});
  if (info == nullptr) return png;
  png_set_IHDR(png, *info = png_create_info_struct(png), 1, height, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
  png_write_info(png, *info);
  return png;
}

std::string unreadable_chunk_culprit() { return is_isolated() ? "png:png_write_chunk" : "zlib:crc32"; }

// libpng passes the data on to crc32, which cannot say that it failed.
void write_unreadable_chunk(png_structp png) {
  png_write_chunk(png, reinterpret_cast<png_const_bytep>("teSt"), unreadable(), 10);
}

}  // namespace

TEST_CASE("libpng behaves as the plain library's, errors by longjmp included", "[any][property]") {
  check_script(write_and_read);
}

TEST_CASE("libpng's errors and its own jumps work from a SAFE stack", "[property]") {
  check_script([](script& play) { compart::run_on_safe_stack([&] { write_and_read(play); }); });
}

TEST_CASE("a violation under libpng goes to the error handler and then to the setjmp", "[memory]") {
  const ending end = in_child(
      [] {
        static int told = 0;
        const auto violate = [] {
          static png_infop info;
          static png_structp png;
          png = start_writing(
              [](png_structp own, const char* message) {
                EXPECT(png_get_error_ptr(own) == secret_in_safe() &&
                       std::string_view{message}.starts_with("compart"));
                if (++told % 2 == 0) png_longjmp(own, 1);
              },
              &info);
          if (setjmp(png_jmpbuf(png)) == 0) write_unreadable_chunk(png), EXPECT(false);
          if (setjmp(png_jmpbuf(png)) == 0) png_write_end(png, info), EXPECT(false);
          EXPECT(compart::is_poisoned(png) && compart::is_poisoned(info) &&
                 png_get_image_width(png, info) == 0);
          png_destroy_write_struct(&png, &info);
          EXPECT(png == nullptr && info == nullptr);
        };
        for (int round = 0; round < 100; ++round) violate();
        // Each starts another helper.
        const int rounds = is_isolated() ? 300 : 3'000;
        const long before = process_status("VmRSS");
        for (int round = 0; round < rounds; ++round) violate();
        EXPECT(told == 2 * (100 + rounds) && process_status("VmRSS") - before < 1'024);
      },
      failing);
  check_passed(end);
  CHECK(end.output.starts_with("compart: violation in " + unreadable_chunk_culprit()));
}

TEST_CASE("libpng's error handler may throw, and with no handler a violation aborts") {
  check_passed(in_child(
      [] {
        png_structp png =
            start_writing([](png_structp, const char* message) { throw std::runtime_error{message}; });
        try {
          write_unreadable_chunk(png);
        } catch (const std::runtime_error&) {
          png_destroy_write_struct(&png, nullptr);
        }
        EXPECT(png == nullptr);
      },
      failing));
  check_reported(in_child([] { write_unreadable_chunk(start_writing(nullptr)); }, failing),
                 unreadable_chunk_culprit(), "no way to say that it failed");
}

TEST_CASE("an image with more rows than there can be mappings is copied in one piece") {
  constexpr png_uint_32 height = 100'000;
  compart::safe_vector<png_byte> pixels(height);
  std::vector<png_bytep> rows;
  for (png_byte& pixel : pixels) rows.push_back(&pixel);
  png_infop info = nullptr;
  png_structp png = start_writing(nullptr, &info, height);
  const auto before = compart::stats("png").bytes_copied;
  png_write_image(png, rows.data());
  CHECK(compart::stats("png").bytes_copied - before == height);
  png_destroy_write_struct(&png, &info);
}

TEST_CASE("a row in SAFE whose size is not known is refused") {
  check_aborted(in_child([] {
                  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
                  png_read_row(png, reinterpret_cast<png_bytep>(secret_in_safe()), nullptr);
                }),
                is_isolated() ? "argument 1 cannot be passed, since its length is not known"
                              : "png_read_row cannot take argument 1 from SAFE: its length is not known");
}
