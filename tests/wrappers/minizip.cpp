#include <compart/minizip.hpp>

#include "wrappers/script.hpp"

#define MINIZIP(name) PLAIN_OR_WRAPPED(play.wrapped, "libminizip.so.1", name)

namespace {

// An archive in memory, behind minizip's hooks.
struct memory_archive {
  bytes* content;
  std::size_t position;
};

zlib_filefunc64_def hooks_for(memory_archive* archive) {
  static constexpr auto of = [](void* stream) -> memory_archive& {
    return *static_cast<memory_archive*>(stream);
  };
  return {[](void* own, const void* name, int) {
            return std::strcmp(static_cast<const char*>(name), "name") == 0 ? own : nullptr;
          },
          [](void*, void* stream, void* data, uLong size) {
            auto& [content, position] = of(stream);
            size = std::min(size, content->size() - position);
            std::copy_n(content->data() + std::exchange(position, position + size), size,
                        static_cast<unsigned char*>(data));
            return size;
          },
          [](void*, void* stream, const void* data, uLong size) {
            auto& [content, position] = of(stream);
            content->resize(std::max(content->size(), position + size));
            std::copy_n(static_cast<const unsigned char*>(data), size,
                        content->data() + std::exchange(position, position + size));
            return size;
          },
          [](void*, void* stream) -> ZPOS64_T { return of(stream).position; },
          [](void*, void* stream, ZPOS64_T offset, int origin) {
            auto& [content, position] = of(stream);
            offset += origin == ZLIB_FILEFUNC_SEEK_CUR   ? position
                      : origin == ZLIB_FILEFUNC_SEEK_END ? content->size()
                                                         : 0;
            if (offset <= content->size()) position = offset;
            return offset <= content->size() ? 0L : -1L;
          },
          [](void*, void*) { return 0; },
          [](void*, void*) { return 0; },
          archive};
}

void write_entries(script& play, zipFile archive) {
  for (int entry = play.between(1, 4); entry != 0; --entry) {
    const bytes content = play.data(17), extra{1, 2, 2, 0, 7, 7};
    const zip_fileinfo attributes{{1, 2, 3, 4, 5, 2020}, 0, 0, 0644};
    play.note("open", MINIZIP(zipOpenNewFileInZip4_64)(archive, play.text(fmt::format("file {}", entry)),
                                                       play.place(attributes), play.copy(extra), 6,
                                                       play.copy(extra), 6, play.text("comment"),
                                                       play.one_in(4) ? 0 : Z_DEFLATED, 6, 0, -MAX_WBITS, 8,
                                                       Z_DEFAULT_STRATEGY, nullptr, 0, 3, 0, entry % 2));
    play.note("write", MINIZIP(zipWriteInFileInZip)(archive, play.copy(content),
                                                    static_cast<unsigned>(content.size())));
    play.note("close", MINIZIP(zipCloseFileInZip)(archive));
  }
  play.note("finish", MINIZIP(zipClose)(archive, play.text("the end")));
}

void read_entries(script& play, unzFile archive) {
  play.note("opened", archive != nullptr);
  if (archive == nullptr) return;
  char* name = play.text(std::string(100, ' '));
  const int length = MINIZIP(unzGetGlobalComment)(archive, name, 100);
  play.note("comment", length, digest(name, static_cast<std::size_t>(std::max(length, 0))));
  play.note("locate", MINIZIP(unzLocateFile)(archive, play.text("FILE 2"), 2));
  for (int status = MINIZIP(unzGoToFirstFile)(archive); status == UNZ_OK;
       status = MINIZIP(unzGoToNextFile)(archive)) {
    auto* found = play.place(unz_file_info64{});
    if (MINIZIP(unzGetCurrentFileInfo64)(archive, found, name, 100, nullptr, 0, nullptr, 0) != UNZ_OK) break;
    play.note("entry", digest(name, std::min(found->size_filename, 100UL)), found->crc,
              found->tmu_date.tm_year);
    int* method = play.place(-1);
    if (MINIZIP(unzOpenCurrentFile2)(archive, method, nullptr, 0) != UNZ_OK) continue;
    const auto capacity = static_cast<unsigned>(1'000 + play.size_up_to(15));
    unsigned char* chunk = play.buffer(capacity);
    for (int size = 1; size > 0;) {
      size = MINIZIP(unzReadCurrentFile)(archive, chunk, capacity);
      play.note("read", *method, size, digest(chunk, static_cast<std::size_t>(std::max(size, 0))),
                MINIZIP(unztell64)(archive));
    }
    play.note("checked", MINIZIP(unzCloseCurrentFile)(archive));
  }
  play.note("closed", MINIZIP(unzClose)(archive));
}

}  // namespace

TEST_CASE("minizip behaves as the plain library's, through the application's hooks", "[any][property]") {
  check_script([](script& play) {
    bytes content;
    const auto hooks = [&] { return play.place(hooks_for(play.place(memory_archive{&content, 0}))); };
    write_entries(play, MINIZIP(zipOpen2_64)(play.text("name"), APPEND_STATUS_CREATE, nullptr, hooks()));
    play.note("archive", digest(content.data(), content.size()));
    play.maybe_corrupt(content);
    read_entries(play, MINIZIP(unzOpen2_64)(play.text("name"), hooks()));
  });
}

TEST_CASE("minizip behaves as the plain library's, on files", "[any][property]") {
  check_script([](script& play) {
    const temporary_folder folder;
    auto* own_hooks = static_cast<zlib_filefunc_def*>(play.raw(sizeof(zlib_filefunc_def)));
    MINIZIP(fill_fopen_filefunc)(own_hooks);
    write_entries(play, MINIZIP(zipOpen64)(play.text(folder / "a.zip"), APPEND_STATUS_CREATE));
    auto* comment = play.place<zipcharpc>(nullptr);
    zipFile again =
        MINIZIP(zipOpen2)(play.text(folder / "a.zip"), APPEND_STATUS_ADDINZIP, comment, own_hooks);
    play.note("comment", or_null(*comment));
    write_entries(play, again);
    read_entries(play, MINIZIP(unzOpen)(play.text(folder / "a.zip")));
  });
}

TEST_CASE("a crash in zlib under minizip fails minizip's call, and closing frees the file") {
  const ending end = in_child(
      [] {
        const int next = dup(0);
        close(next);
        zipFile archive = zipOpen("/dev/null", APPEND_STATUS_CREATE);
        EXPECT(zipOpenNewFileInZip(archive, "a", nullptr, nullptr, 0, nullptr, 0, nullptr, Z_DEFLATED, 6) ==
               ZIP_OK);
        EXPECT(is_isolated() || (compart::stats("zlib").calls > 0 && fcntl(next, F_GETFD) != -1));
        EXPECT(zipWriteInFileInZip(archive, unreadable(), 10) == ZIP_INTERNALERROR &&
               compart::is_poisoned(archive));
        EXPECT(zipCloseFileInZip(archive) != ZIP_OK && zipClose(archive, nullptr) != ZIP_OK &&
               (is_isolated() || fcntl(next, F_GETFD) == -1));
      },
      failing);
  check_passed(end);
  CHECK(end.output.starts_with(is_isolated() ? "compart: violation in minizip:zipWriteInFileInZip: "
                                             : "compart: violation in zlib:crc32: "));
}
