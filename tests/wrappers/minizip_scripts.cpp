#include <compart/minizip.hpp>

#include "script.hpp"

#define CALL(name) PLAIN_OR_WRAPPED(s.wrapped, "libminizip.so.1", name)

namespace minizip_scripts {

// The hooks keep their FILE here, and can be made to fail.
struct device {
  std::FILE* file = nullptr;
  bool is_broken = false;
};

device& device_of(void* stream) { return *static_cast<device*>(stream); }

template <class Name>
void* open_hook(void* user, Name name, int mode) {
  current_script->note("open hook", mode);
  const char* how = (mode & ZLIB_FILEFUNC_MODE_CREATE) != 0 ? "wb" : "r+b";
  device_of(user).file = std::fopen(static_cast<const char*>(name), how);
  return device_of(user).file != nullptr ? user : nullptr;
}

template <class Hooks, class Name, class Position, class Offset>
Hooks* hooks_for(script& s, device* own) {
  return s.place(Hooks{
      open_hook<Name>,
      [](void*, void* stream, void* data, uLong size) -> uLong {
        return std::fread(data, 1, device_of(stream).is_broken ? size / 2 : size, device_of(stream).file);
      },
      [](void*, void* stream, const void* data, uLong size) -> uLong {
        return size == 0 || device_of(stream).is_broken ? 0
                                                        : std::fwrite(data, 1, size, device_of(stream).file);
      },
      [](void*, void* stream) { return static_cast<Position>(std::ftell(device_of(stream).file)); },
      [](void*, void* stream, Offset offset, int origin) -> long {
        return std::fseek(device_of(stream).file, static_cast<long>(offset), origin);
      },
      [](void* user, void* stream) {
        current_script->note("close hook", user == stream);
        return std::fclose(device_of(stream).file);
      },
      [](void*, void* stream) { return device_of(stream).is_broken ? 1 : 0; }, own});
}

// The application's, minizip's own, or none.
zlib_filefunc_def* any_hooks(script& s, device* own) {
  if (s.one_in(2)) return hooks_for<zlib_filefunc_def, const char*, long, uLong>(s, own);
  auto* hooks = s.unset_or_null<zlib_filefunc_def>();
  if (hooks != nullptr) CALL(fill_fopen_filefunc)(hooks);
  return hooks;
}

zlib_filefunc64_def* any_hooks64(script& s, device* own) {
  if (s.one_in(2)) return hooks_for<zlib_filefunc64_def, const void*, ZPOS64_T, ZPOS64_T>(s, own);
  auto* hooks = s.unset_or_null<zlib_filefunc64_def>();
  if (hooks != nullptr) CALL(fill_fopen64_filefunc)(hooks);
  return hooks;
}

// Those of one size. The others are garbage, or null where minizip looks.
zlib_filefunc64_32_def* hooks_of_any_size(script& s, device* own) {
  auto* both = s.unset<zlib_filefunc64_32_def>();
  if (s.one_in(2)) {
    const zlib_filefunc64_def* wide = any_hooks64(s, own);
    if (wide != nullptr) both->zfile_func64 = *wide;
    return wide != nullptr ? both : nullptr;
  }
  const zlib_filefunc_def* narrow = any_hooks(s, own);
  if (narrow != nullptr) CALL(fill_zlib_filefunc64_32_def_from_filefunc32)(both, narrow);
  return narrow != nullptr ? both : nullptr;
}

const char* text_or_null(script& s, const std::string& text) { return s.one_in(4) ? nullptr : s.text(text); }
std::string any_name(script& s) { return fmt::format("{}/{}", s.one_of({"Folder", "folder"}), s.below(3)); }

// Two at most: when minizip removes one of three, it gives back uninitialised bytes.
bytes extra_blocks(script& s) {
  bytes blocks;
  for (int count = s.between(0, 2); count != 0; --count) {
    const auto size = static_cast<unsigned char>(2 * s.below(5));
    for (const int each : {count, 0x70, int{size}, 0}) blocks.push_back(static_cast<unsigned char>(each));
    blocks.insert(blocks.end(), size, 'x');
  }
  return blocks;
}

// Only one of the two dates is read.
const zip_fileinfo* any_attributes(script& s) {
  auto* attributes = s.unset_or_null<zip_fileinfo>();
  if (attributes == nullptr) return nullptr;
  attributes->dosDate = s.one_in(2) ? 0 : 0x5A21'6000;
  if (attributes->dosDate == 0) attributes->tmz_date = {10, 20, 3, 4, 5, 2021};
  attributes->internal_fa = s.below(2);
  attributes->external_fa = s.below(01000) << 16;
  return attributes;
}

int open_entry(script& s, zipFile archive, int raw) {
  const bytes local = extra_blocks(s), global = extra_blocks(s);
  const auto with = [&](auto open, auto... more) {
    constexpr int unknown_method = 3;
    return open(
        archive, text_or_null(s, any_name(s)), any_attributes(s), local.empty() ? nullptr : s.copy(local),
        static_cast<uInt>(local.size()), global.empty() ? nullptr : s.copy(global),
        static_cast<uInt>(global.size()), text_or_null(s, std::string(s.below(30), 'c')),
        s.one_in(12) ? unknown_method : s.one_of({0, Z_DEFLATED, Z_DEFLATED}), s.between(-1, 9), more...);
  };
  const int large = s.between(0, 1), bits = -s.between(9, 15), memory = s.between(1, 6);
  switch (s.between(raw != 0 ? 2 : 0, 7)) {
    case 0: return with(CALL(zipOpenNewFileInZip));
    case 1: return with(CALL(zipOpenNewFileInZip64), large);
    case 2: return with(CALL(zipOpenNewFileInZip2), raw);
    case 3: return with(CALL(zipOpenNewFileInZip2_64), raw, large);
    case 4: return with(CALL(zipOpenNewFileInZip3), raw, bits, memory, Z_RLE, nullptr, 0UL);
    case 5: return with(CALL(zipOpenNewFileInZip3_64), raw, bits, memory, Z_FIXED, nullptr, 0UL, large);
    case 6: return with(CALL(zipOpenNewFileInZip4), raw, bits, memory, 0, nullptr, 0UL, 0x300UL, 0x800UL);
    default: return with(CALL(zipOpenNewFileInZip4_64), raw, bits, memory, 0, nullptr, 0UL, 20UL, 0UL, large);
  }
}

void write_entry(script& s, zipFile archive, device& own) {
  const int raw = s.one_in(6) ? 1 : 0;
  s.note("new entry", open_entry(s, archive, raw));
  uLong total = 0;
  for (int piece = s.between(0, 3); piece != 0; --piece) {
    const bytes content = s.data(13);
    total += content.size();
    s.note("write",
           CALL(zipWriteInFileInZip)(archive, s.copy(content), static_cast<unsigned>(content.size())));
  }
  // Whatever comes next closes it.
  if (raw == 0 && s.one_in(4)) return;
  own.is_broken = s.one_in(12);
  if (raw == 0)
    s.note("close entry", CALL(zipCloseFileInZip)(archive));
  else if (s.one_in(2))
    s.note("close raw", CALL(zipCloseFileInZipRaw)(archive, total, 1));
  else
    s.note("close raw", CALL(zipCloseFileInZipRaw64)(archive, total, 2));
  own.is_broken = false;
  if (s.one_in(6)) s.note("closed twice", CALL(zipCloseFileInZip)(archive));
}

void write_archive(script& s, const std::string& path, int mode) {
  device* own = s.place(device{});
  zipcharpc* comment = s.one_in(4) ? nullptr : s.place<zipcharpc>("left alone");
  zipFile archive = nullptr;
  if (s.one_in(4))
    archive = s.one_in(2) ? CALL(zipOpen)(s.text(path), mode) : CALL(zipOpen64)(s.text(path), mode);
  else if (s.one_in(3))
    archive = CALL(zipOpen3)(s.text(path), mode, comment, hooks_of_any_size(s, own));
  else if (s.one_in(2))
    archive = CALL(zipOpen2)(s.text(path), mode, comment, any_hooks(s, own));
  else
    archive = CALL(zipOpen2_64)(s.text(path), mode, comment, any_hooks64(s, own));
  s.note("writer", archive != nullptr, comment != nullptr ? or_null(*comment) : "");
  if (s.one_in(6)) s.note("early write", CALL(zipWriteInFileInZip)(archive, s.buffer(3), 3));
  for (int entry = s.between(1, 3); entry != 0; --entry) write_entry(s, archive, *own);
  s.note("close", CALL(zipClose)(archive, text_or_null(s, std::string(s.below(40), 'g'))));
  const std::string content = file_content(path);
  s.note_memory("archive", content.data(), content.size());
}

// What a failure has half written is not compared.
template <class T>
void note_output(script& s, const char* what, int status, const T* output, std::size_t count = 1) {
  s.note(what, status);
  if (status >= 0 || status == UNZ_PARAMERROR || status == UNZ_END_OF_LIST_OF_FILE)
    s.note_memory(what, output, count);
}

template <class Entry>
void describe_entry(script& s, unzFile archive,
                    int (*get)(unzFile, Entry*, char*, uLong, void*, uLong, char*, uLong)) {
  auto* entry = s.unset<Entry>();
  const uLong name_size = s.below(16), extra_size = s.below(40), comment_size = s.below(40);
  char *name = s.unset_or_null<char>(name_size), *extra = s.unset_or_null<char>(extra_size);
  char* comment = s.unset_or_null<char>(comment_size);
  const int status = get(archive, entry, name, name_size, extra, extra_size, comment, comment_size);
  note_output(s, "entry", status, entry);
  note_output(s, "name", status, name, name_size);
  note_output(s, "extra", status, extra, extra_size);
  note_output(s, "comment", status, comment, comment_size);
}

void describe_archive(script& s, unzFile archive) {
  auto* totals = s.unset<unz_global_info>();
  auto* totals64 = s.unset<unz_global_info64>();
  const uLong size = s.below(48);
  char* comment = s.unset<char>(size);
  note_output(s, "totals", CALL(unzGetGlobalInfo)(archive, totals), totals);
  note_output(s, "totals64", CALL(unzGetGlobalInfo64)(archive, totals64), totals64);
  note_output(s, "global comment", CALL(unzGetGlobalComment)(archive, comment, size), comment, size);
}

template <class Position>
void leave_and_return(script& s, unzFile archive, int (*get)(unzFile, Position*), auto go) {
  auto* position = s.unset<Position>();
  const int status = get(archive, position);
  note_output(s, "position", status, position);
  s.note("away", CALL(unzGoToNextFile)(archive));
  if (status == UNZ_OK) s.note("back", go(archive, position));
}

void open_for_reading(script& s, unzFile archive) {
  int *method = s.unset_or_null<int>(), *level = s.unset_or_null<int>();
  switch (s.below(4)) {
    case 0: s.note("open", CALL(unzOpenCurrentFile)(archive)); break;
    case 1:
      s.note("open", CALL(unzOpenCurrentFilePassword)(archive, s.one_in(4) ? s.text("word") : nullptr));
      break;
    case 2: s.note("open", CALL(unzOpenCurrentFile2)(archive, method, level, s.between(0, 1))); break;
    default: s.note("open", CALL(unzOpenCurrentFile3)(archive, method, level, 0, nullptr));
  }
  s.note_memory("method", method);
  s.note_memory("level", level);
}

void read_some(script& s, unzFile archive) {
  for (int piece = s.between(1, 3); piece != 0; --piece) {
    const auto size = static_cast<unsigned>(s.size_up_to(15));
    char* data = s.unset<char>(size);
    note_output(s, "read", CALL(unzReadCurrentFile)(archive, data, size), data, size);
  }
  s.note("at", CALL(unztell)(archive), CALL(unztell64)(archive), CALL(unzeof)(archive),
         CALL(unzGetCurrentFileZStreamPos64)(archive));
}

void read_step(script& s, unzFile archive) {
  switch (s.below(16)) {
    case 0: return s.note("first", CALL(unzGoToFirstFile)(archive));
    case 1: return s.note("next", CALL(unzGoToNextFile)(archive));
    case 2: return s.note("locate", CALL(unzLocateFile)(archive, s.text(any_name(s)), s.between(0, 2)));
    case 3: return leave_and_return(s, archive, CALL(unzGetFilePos), CALL(unzGoToFilePos));
    case 4: return leave_and_return(s, archive, CALL(unzGetFilePos64), CALL(unzGoToFilePos64));
    case 5: return s.note("offset", CALL(unzSetOffset)(archive, CALL(unzGetOffset)(archive)));
    case 6: return s.note("offset", CALL(unzSetOffset64)(archive, CALL(unzGetOffset64)(archive)));
    case 7: return describe_entry(s, archive, CALL(unzGetCurrentFileInfo));
    case 8: return describe_entry(s, archive, CALL(unzGetCurrentFileInfo64));
    case 9: return describe_archive(s, archive);
    case 10: return s.note("close entry", CALL(unzCloseCurrentFile)(archive));
    case 11: {
      const auto size = static_cast<unsigned>(s.below(40));
      char* extra = s.unset_or_null<char>(size);
      // With no buffer, the result is the size that one would need.
      return note_output(s, "local extra", CALL(unzGetLocalExtrafield)(archive, extra, size), extra, size);
    }
    case 12: return read_some(s, archive);
    default: open_for_reading(s, archive), read_some(s, archive);
  }
}

void read_archive(script& s, const std::string& path) {
  device* own = s.place(device{});
  unzFile archive = nullptr;
  if (s.one_in(4))
    archive = s.one_in(2) ? CALL(unzOpen)(s.text(path)) : CALL(unzOpen64)(s.text(path));
  else if (s.one_in(2))
    archive = CALL(unzOpen2)(s.text(path), any_hooks(s, own));
  else
    archive = CALL(unzOpen2_64)(s.text(path), any_hooks64(s, own));
  // minizip checks for a null handle, so the steps go on without one.
  s.note("reader", archive != nullptr);
  for (int step = 0; step < 14; ++step) {
    own->is_broken = s.one_in(20);
    read_step(s, archive);
  }
  s.note("close", CALL(unzClose)(archive));
}

void use_archive(script& s) {
  const temporary_folder folder;
  const std::string path = folder / "archive";
  if (s.one_in(10)) write_archive(s, folder / "missing/archive", APPEND_STATUS_CREATE);
  const bool has_prefix = s.one_in(6);
  if (has_prefix) std::ofstream{path} << "a program that unpacks what follows";
  write_archive(s, path, has_prefix ? APPEND_STATUS_CREATEAFTER : APPEND_STATUS_CREATE);
  if (s.one_in(3)) write_archive(s, path, APPEND_STATUS_ADDINZIP);
  const std::string written = file_content(path);
  bytes content{written.begin(), written.end()};
  s.maybe_corrupt(content);
  std::ofstream{path, std::ios::binary} << std::string{content.begin(), content.end()};
  read_archive(s, s.one_in(20) ? folder / "missing" : path);
}

void use_without_archive(script& s) {
  const bytes blocks = extra_blocks(s);
  char* data = reinterpret_cast<char*>(s.copy(blocks));
  int* size = s.place(static_cast<int>(blocks.size()));
  s.note("remove", CALL(zipRemoveExtraInfoBlock)(data, size, static_cast<short>(0x7000 + s.between(0, 3))));
  s.note_memory("size", size);
  s.note_memory("blocks", data, blocks.size());
  const int order = CALL(unzStringFileNameCompare)(s.text(any_name(s)), s.text(any_name(s)), s.between(0, 2));
  s.note("order", order<0, order> 0);
}

TEST_CASE("minizip answers calls in any order as the plain library does", "[any][property]") {
  check_script(use_archive, 80);
}

TEST_CASE("minizip edits extra fields and compares names as the plain library does", "[any][property]") {
  check_script(use_without_archive, 30);
}

}  // namespace minizip_scripts

#undef CALL
