// The uses of libpng in which it goes on using what the application gave it.

#include <compart/png.hpp>

#include "support/test.hpp"

TEST_CASE("libpng writes the rows that it was given to a FILE, and rows that it read can be changed",
          "[any]") {
  const temporary_folder folder;
  const auto write = [&](png_infop info, png_bytep* rows) {
    std::FILE* file = std::fopen((folder / "a.png").c_str(), "wb");
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop own = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, own, 2, 2, 8, PNG_COLOR_TYPE_GRAY, 0, 0, 0);
    if (rows != nullptr) png_set_rows(png, own, rows);
    if (rows != nullptr) rows[1][1] = 4;
    png_write_png(png, rows != nullptr ? own : info, PNG_TRANSFORM_IDENTITY, nullptr);
    png_destroy_write_struct(&png, &own);
    CHECK(std::fputs("after", file) >= 0);
    CHECK(std::fclose(file) == 0);
  };
  png_byte pixels[] = {1, 2, 3, 0};
  png_bytep rows[] = {pixels, pixels + 2};
  write(nullptr, rows);

  std::FILE* file = std::fopen((folder / "a.png").c_str(), "rb");
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  png_init_io(png, file);
  png_read_png(png, info, PNG_TRANSFORM_IDENTITY, nullptr);
  CHECK(std::fgetc(file) == 'a');
  CHECK(std::fclose(file) == 0);
  png_get_rows(png, info)[0][0] = 9;
  png_free(png, png_malloc(png, 100));
  write(info, nullptr);
  png_destroy_read_struct(&png, &info, nullptr);

  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_file(&image, (folder / "a.png").c_str()) != 0);
  bytes back(4);
  CHECK(png_image_finish_read(&image, nullptr, back.data(), 0, nullptr) != 0);
  CHECK(back == bytes{9, 2, 3, 4});
}

TEST_CASE("a warning while a libpng handle is made can ask for its user data", "[any]") {
  static void* seen;
  seen = nullptr;
  CHECK(png_create_read_struct("0.1.2", secret_in_safe(), nullptr, [](png_structp png, const char*) {
          seen = png_get_error_ptr(png);
        }) == nullptr);
  CHECK(seen == secret_in_safe());
}
