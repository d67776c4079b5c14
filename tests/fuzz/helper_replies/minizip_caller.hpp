#pragma once

#include <compart/minizip.hpp>

#include "application.hpp"

namespace application::minizip {

inline int open_file;

inline void check_hook(const void* data, const void* file) {
  for (const void* each : {data, file})
    if (each != &open_file) check_user_data(each);
}

inline zlib_filefunc64_def hooks() {
  zlib_filefunc64_def made{};
  made.opaque = &user_data;
  made.zopen64_file = [](void* data, const void* name, int) -> void* {
    check_hook(data, nullptr);
    read_text(static_cast<const char*>(name));
    return &open_file;
  };
  made.zread_file = [](void* data, void* file, void* bytes, uLong size) {
    check_hook(data, file);
    write_bytes(bytes, size);
    return size;
  };
  made.zwrite_file = [](void* data, void* file, const void* bytes, uLong size) {
    check_hook(data, file);
    read_bytes(bytes, size);
    return size;
  };
  made.zclose_file = [](void* data, void* file) { return check_hook(data, file), 0; };
  return made;
}

inline void unzip() {
  zlib_filefunc64_def own = hooks();
  unzFile archive = unzOpen2_64("archive", &own);
  if (archive == nullptr) return;
  unz_file_info64 entry{};
  std::vector<char> name(16), extra(8), comment(8);
  unzGetCurrentFileInfo64(archive, &entry, name.data(), 16, extra.data(), 8, comment.data(), 8);
  unzGetGlobalComment(archive, comment.data(), 8);
  output plain(64);
  if (const int size = unzReadCurrentFile(archive, plain.data(), 64); size > 0)
    read_bytes(plain.data(), static_cast<std::size_t>(size));
  unzClose(archive);
}

inline void zip() {
  zlib_filefunc64_def own = hooks();
  const char* comment = nullptr;
  zipFile archive = zipOpen2_64("archive", APPEND_STATUS_ADDINZIP, &comment, &own);
  if (archive == nullptr) return;
  read_text(comment);
  input plain{32};
  zipWriteInFileInZip(archive, plain.data(), plain.size());
  zipClose(archive, comment);
}

inline void any_call() { unzOpen64(nullptr); }

}  // namespace application::minizip
