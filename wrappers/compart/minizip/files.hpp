#pragma once

// What minizip's descriptions need beyond its arguments. It is included after minizip's own headers.

#include <compart/wrap.hpp>
#include <cstdio>

#pragma GCC visibility push(hidden)
namespace compart::words::library_minizip {

// minizip's own hooks, for an application that calls them or mixes them with its own while minizip is in a
// helper.
namespace stdio {

inline std::FILE* file(voidpf stream) { return static_cast<std::FILE*>(stream); }

template <class Name>
voidpf open(voidpf /*unused*/, Name name, int mode) {
  const bool only_reads = (mode & ZLIB_FILEFUNC_MODE_READWRITEFILTER) == ZLIB_FILEFUNC_MODE_READ;
  if (name == nullptr ||
      (!only_reads && (mode & (ZLIB_FILEFUNC_MODE_EXISTING | ZLIB_FILEFUNC_MODE_CREATE)) == 0))
    return nullptr;
  return std::fopen(static_cast<const char*>(name), only_reads                                  ? "rb"
                                                    : (mode & ZLIB_FILEFUNC_MODE_EXISTING) != 0 ? "r+b"
                                                                                                : "wb");
}

inline uLong read(voidpf /*unused*/, voidpf stream, void* bytes, uLong size) {
  return std::fread(bytes, 1, size, file(stream));
}
inline uLong write(voidpf /*unused*/, voidpf stream, const void* bytes, uLong size) {
  return std::fwrite(bytes, 1, size, file(stream));
}

template <class Position>
Position tell(voidpf /*unused*/, voidpf stream) {
  return static_cast<Position>(std::ftell(file(stream)));
}

template <class Position>
long seek(voidpf /*unused*/, voidpf stream, Position offset, int origin) {
  if (origin != ZLIB_FILEFUNC_SEEK_SET && origin != ZLIB_FILEFUNC_SEEK_CUR &&
      origin != ZLIB_FILEFUNC_SEEK_END)
    return -1;
  const int whence = origin == ZLIB_FILEFUNC_SEEK_SET   ? SEEK_SET
                     : origin == ZLIB_FILEFUNC_SEEK_CUR ? SEEK_CUR
                                                        : SEEK_END;
  return std::fseek(file(stream), static_cast<long>(offset), whence) == 0 ? 0 : -1;
}

inline int close(voidpf /*unused*/, voidpf stream) { return std::fclose(file(stream)); }
inline int error(voidpf /*unused*/, voidpf stream) { return std::ferror(file(stream)); }

}  // namespace stdio

// zlib_filefunc64_32_def, without its nesting.
struct hooks_of_either_size {
  open64_file_func zopen64_file;
  read_file_func zread_file;
  write_file_func zwrite_file;
  tell64_file_func ztell64_file;
  seek64_file_func zseek64_file;
  close_file_func zclose_file;
  testerror_file_func zerror_file;
  voidpf opaque;
  open_file_func zopen32_file;
  tell_file_func ztell32_file;
  seek_file_func zseek32_file;
};

// minizip looks at a narrow hook only for want of the wide one, so it may be garbage.
inline bool lacks_open64(const arguments& hooks) {
  return hooks.get<hooks_of_either_size>(0).zopen64_file == nullptr;
}
inline bool lacks_seek64(const arguments& hooks) {
  return hooks.get<hooks_of_either_size>(0).zseek64_file == nullptr;
}

// Of an entry's name, extra field or comment. A text gets a zero if there is room.
template <class Entry, uLong Entry::*Size, std::size_t Capacity, std::size_t Zero>
std::size_t stored(const arguments& call) {
  return call.result<int>() == UNZ_OK ? std::min(call.get<Entry*>(1)->*Size + Zero, call.get<uLong>(Capacity))
                                      : 0;
}

inline std::size_t comment_stored(const arguments& call) {
  return call.result<int>() >= 0 ? std::min(static_cast<uLong>(call.result<int>()) + 1, call.get<uLong>(2))
                                 : 0;
}

}  // namespace compart::words::library_minizip
#pragma GCC visibility pop
