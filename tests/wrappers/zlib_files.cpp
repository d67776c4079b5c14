#include <fcntl.h>

#include <compart/zlib.hpp>
#include <cstdarg>

#include "script.hpp"

#define Z(name) ZLIB(s.wrapped, name)

namespace {

int print_list(decltype(gzvprintf)* print, gzFile file, const char* format, ...) {
  va_list values;
  va_start(values, format);
  const int result = print(file, format, values);
  va_end(values);
  return result;
}

gzFile open_randomly(script& s, const std::string& path, const std::string& mode) {
  if (s.one_in(2)) return (s.one_in(2) ? Z(gzopen) : Z(gzopen64))(s.text(path), s.text(mode));
  return Z(gzdopen)(open(path.c_str(), mode[0] == 'r' ? O_RDONLY : O_WRONLY | O_CREAT | O_TRUNC, 0600),
                    s.text(mode));
}

void write_step(script& s, gzFile file) {
  const bytes data = s.data(15);
  const int number = s.between(-1'000, 1'000);
  switch (s.below(10)) {
    case 0: return s.note("write", Z(gzwrite)(file, s.copy(data), static_cast<unsigned>(data.size())));
    case 1: return s.note("fwrite", Z(gzfwrite)(s.copy(data), 3, data.size() / 3, file));
    case 2: return s.note("puts", Z(gzputs)(file, s.text("a line\n")), Z(gzputc)(file, number));
    case 3:
      return s.note("printf",
                    Z(gzprintf)(file, s.text("%s %d%% %.2f%c.\n"), s.text("100%s"), number, 1.5, 0));
    case 4:
      return s.note("vprintf",
                    print_list(Z(gzvprintf), file, s.text("%*s|%c\n"), number * 10, s.text("wide"), 0));
    case 5: return s.note("flush", Z(gzflush)(file, s.between(0, 5)));
    // zlib 1.2.13 itself crashes if the file is transparent.
    case 6:
      return s.note("params",
                    Z(gzdirect)(file) != 0 ? 1 : Z(gzsetparams)(file, s.between(0, 9), Z_DEFAULT_STRATEGY));
    // It also writes uninitialised memory after a seek in an empty file.
    case 7: return s.note("seek", Z(gzputc)(file, 0) < 0 ? -2 : Z(gzseek)(file, number, SEEK_CUR));
    case 8: return s.note("overflowing", Z(gzfwrite)(s.buffer(4), SIZE_MAX / 2, number < 900 ? 0 : 3, file));
    default: return s.note("wrong way", Z(gzread)(file, s.buffer(4), 4), Z(gzclose_r)(file));
  }
}

void read_step(script& s, gzFile file) {
  const std::size_t size = s.size_up_to(15);
  unsigned char* buffer = s.buffer(size);
  switch (s.below(10)) {
    case 0:
    case 1: {
      const int got = Z(gzread)(file, buffer, static_cast<unsigned>(size));
      return s.note("read", got, digest(buffer, static_cast<std::size_t>(std::max(got, 0))));
    }
    case 2: {
      const std::size_t items = Z(gzfread)(buffer, 3, size / 3, file);
      return s.note("fread", items, digest(buffer, items * 3));
    }
    case 3: {
      const z_off_t before = Z(gztell)(file);
      const char* line = Z(gzgets)(file, reinterpret_cast<char*>(buffer), static_cast<int>(size));
      s.note("gets", line == reinterpret_cast<char*>(buffer), line == nullptr);
      if (line != nullptr)
        s.note("line", std::strlen(line), digest(line, std::strlen(line)), Z(gztell)(file) - before);
      return;
    }
    case 4: return s.note("getc", s.wrapped ? gzgetc(file) : PLAIN_ZLIB(gzgetc)(file));
    case 5: return s.note("ungetc", Z(gzgetc_)(file) >= 0 ? Z(gzungetc)('u', file) : -2);
    case 6: return s.note("seek", Z(gzseek64)(file, static_cast<z_off64_t>(size), SEEK_SET));
    case 7: return s.note("rewind", Z(gzrewind)(file));
    case 8: return Z(gzclearerr)(file);
    default: return s.note("state", Z(gzeof)(file), Z(gzdirect)(file), Z(gztell64)(file), Z(gzoffset)(file));
  }
}

void note_error(script& s, gzFile file) {
  int* code = s.place(0);
  const std::string message = Z(gzerror)(file, code);
  s.note("error", *code, message.substr(message.rfind(':') + 1));
}

}  // namespace

TEST_CASE("gzip files behave as the plain library's", "[any][property]") {
  check_script([](script& s) {
    const temporary_folder folder;
    const std::string path = folder / "a file.gz";
    errno = 0;
    s.note("missing", Z(gzopen)(s.text(path), s.text("rb")) == nullptr);
    s.note("errno", errno);

    gzFile file = open_randomly(s, path, s.one_in(8) ? "wT" : "wb6");
    if (s.one_in(2)) s.note("buffer", Z(gzbuffer)(file, 64 + static_cast<unsigned>(s.size_up_to(14))));
    for (int steps = s.between(0, 15); steps != 0; --steps) write_step(s, file);
    note_error(s, file);
    s.note("close", s.one_in(2) ? Z(gzclose)(file) : Z(gzclose_w)(file));

    const std::string written = file_content(path);
    s.note("file", written.size(), digest(written.data(), written.size()));
    bytes stored{written.begin(), written.end()};
    s.maybe_corrupt(stored);
    std::ofstream{path, std::ios::binary} << std::string{stored.begin(), stored.end()};

    file = open_randomly(s, path, "rb");
    for (int steps = s.between(0, 25); steps != 0; --steps) read_step(s, file);
    note_error(s, file);
    s.note("close", s.one_in(2) ? Z(gzclose)(file) : Z(gzclose_r)(file));
  });
}

#undef Z
