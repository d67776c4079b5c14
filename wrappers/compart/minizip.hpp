#pragma once

// minizip's <zip.h>, <unzip.h> and <ioapi.h> behind the gate, and zlib with them.

#include <compart/zlib.hpp>

// After the C library's headers, since ioapi.h redefines their feature macros.
#include <minizip/unzip.h>
#include <minizip/zip.h>

#ifdef COMPART_DETAIL_PLAIN
// Calls go straight to the library.
#elif defined(_zip64_H) || defined(MZ_COMPAT_H)
#error "compart needs zlib's own minizip, not minizip-ng"
#else
#include <compart/added.hpp>
#include <compart/minizip/files.hpp>

// minizip 1.1 exports this and does not declare it.
extern "C" zipFile zipOpen3(const void*, int, zipcharpc*, zlib_filefunc64_32_def*);

// clang-format off
COMPART_LIBRARY(minizip, "libminizip.so.1", separates_user_data, keeps_own_heap);

COMPART_DETAIL_ADDS_TYPES(minizip);
COMPART_HANDLE(minizip, writer, std::remove_pointer_t<zipFile>);
COMPART_HANDLE(minizip, reader, std::remove_pointer_t<unzFile>);

// A file's name may be any pointer if the application opens the file itself. It gets back what it passed.
COMPART_CALLBACK(minizip, open_hook,   open_file_func,   (user_data)(path.as_passed())(value),             returns(user_data.kept()));
COMPART_CALLBACK(minizip, open64_hook, open64_file_func, (user_data)(path.as_passed())(value),             returns(user_data.kept()));
COMPART_CALLBACK(minizip, read_hook,   read_file_func,   (user_data)(user_data)(out(length_at(3)))(value), cannot_fail);
COMPART_CALLBACK(minizip, write_hook,  write_file_func,  (user_data)(user_data)(in(length_at(3)))(value),  cannot_fail);
COMPART_CALLBACK(minizip, tell_hook,   tell_file_func,   (user_data)(user_data),                           cannot_fail);
COMPART_CALLBACK(minizip, tell64_hook, tell64_file_func, (user_data)(user_data),                           cannot_fail);
COMPART_CALLBACK(minizip, seek_hook,   seek_file_func,   (user_data)(user_data)(value)(value),             cannot_fail);
COMPART_CALLBACK(minizip, seek64_hook, seek64_file_func, (user_data)(user_data)(value)(value),             cannot_fail);
COMPART_CALLBACK(minizip, status_hook, close_file_func,  (user_data)(user_data),                           cannot_fail);

#define COMPART_DETAIL_HOOKS(open_field, tell_field, seek_field, size, Name, Told, Offset) \
  (open_field, callback(open##size##_hook).like<stdio::open<Name>>()) \
  (zread_file, callback(read_hook).like<stdio::read>()) (zwrite_file, callback(write_hook).like<stdio::write>()) \
  (tell_field, callback(tell##size##_hook).like<stdio::tell<Told>>()) (seek_field, callback(seek##size##_hook).like<stdio::seek<Offset>>()) \
  (zclose_file, callback(status_hook).like<stdio::close>()) (zerror_file, callback(status_hook).like<stdio::error>()) (opaque, user_data)
COMPART_STRUCT(minizip, hooks,   zlib_filefunc_def,   COMPART_DETAIL_HOOKS(zopen_file, ztell_file, zseek_file, , const char*, long, uLong));
COMPART_STRUCT(minizip, hooks64, zlib_filefunc64_def, COMPART_DETAIL_HOOKS(zopen64_file, ztell64_file, zseek64_file, 64, const void*, ZPOS64_T, ZPOS64_T));
COMPART_STRUCT(minizip_added, all_hooks, hooks_of_either_size,
  COMPART_DETAIL_HOOKS(zopen64_file, ztell64_file, zseek64_file, 64, const void*, ZPOS64_T, ZPOS64_T)
  (zopen32_file, callback(open_hook).like<stdio::open<const char*>>().only_if(lacks_open64))
  (ztell32_file, callback(tell_hook).like<stdio::tell<long>>().only_if(lacks_seek64))
  (zseek32_file, callback(seek_hook).like<stdio::seek<uLong>>().only_if(lacks_seek64)));

COMPART_STRUCT(minizip, new_entry,  zip_fileinfo,      (tmz_date, value) (dosDate, value) (internal_fa, value) (external_fa, value));
COMPART_STRUCT(minizip, totals,     unz_global_info,   (number_entry, value) (size_comment, value));
COMPART_STRUCT(minizip, totals64,   unz_global_info64, (number_entry, value) (size_comment, value));
COMPART_STRUCT(minizip, position,   unz_file_pos,      (pos_in_zip_directory, value) (num_of_file, value));
COMPART_STRUCT(minizip, position64, unz64_file_pos,    (pos_in_zip_directory, value) (num_of_file, value));

#define COMPART_DETAIL_ENTRY_FIELDS \
  (version, value) (version_needed, value) (flag, value) (compression_method, value) (dosDate, value) (crc, value) \
  (compressed_size, value) (uncompressed_size, value) (size_filename, value) (size_file_extra, value) \
  (size_file_comment, value) (disk_num_start, value) (internal_fa, value) (external_fa, value) (tmu_date, value)
COMPART_STRUCT(minizip, entry,   unz_file_info,   COMPART_DETAIL_ENTRY_FIELDS);
COMPART_STRUCT(minizip, entry64, unz_file_info64, COMPART_DETAIL_ENTRY_FIELDS);

COMPART_WRAP(minizip, fill_fopen_filefunc,   (out(hooks)),   cannot_fail);
COMPART_WRAP(minizip, fill_fopen64_filefunc, (out(hooks64)), cannot_fail);
COMPART_WRAP(minizip, fill_zlib_filefunc64_32_def_from_filefunc32, (out(all_hooks))(in(hooks)), cannot_fail);

// Writing
COMPART_WRAP(minizip, zipOpen,     (path)(value), returns(creates(writer)).fails_with(nullptr));
COMPART_WRAP(minizip, zipOpen64,   (path)(value), returns(creates(writer)).fails_with(nullptr));
COMPART_WRAP(minizip, zipOpen2,    (path)(value)(yields(borrowed(c_string)))(in(hooks).kept()), returns(creates(writer)).fails_with(nullptr));
COMPART_WRAP(minizip, zipOpen2_64, (path)(value)(yields(borrowed(c_string)))(in(hooks64).kept()), returns(creates(writer)).fails_with(nullptr));
COMPART_WRAP(minizip, zipOpen3,    (path)(value)(yields(borrowed(c_string)))(in(all_hooks).kept()), returns(creates(writer)).fails_with(nullptr));

// The name, the attributes, two extra fields, the comment, the method and the level. Then what each version adds.
#define COMPART_DETAIL_NEW_FILE \
  (uses(writer))(c_string)(in(new_entry))(in(length_at(4)))(value)(in(length_at(6)))(value)(c_string)(value)(value)
#define COMPART_DETAIL_NEW_FILE3 COMPART_DETAIL_NEW_FILE(value)(value)(value)(value)(c_string)(value)
COMPART_WRAP(minizip, zipOpenNewFileInZip,     COMPART_DETAIL_NEW_FILE,                       fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip64,   COMPART_DETAIL_NEW_FILE(value),                fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip2,    COMPART_DETAIL_NEW_FILE(value),                fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip2_64, COMPART_DETAIL_NEW_FILE(value)(value),         fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip3,    COMPART_DETAIL_NEW_FILE3,                      fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip3_64, COMPART_DETAIL_NEW_FILE3(value),               fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip4,    COMPART_DETAIL_NEW_FILE3(value)(value),        fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipOpenNewFileInZip4_64, COMPART_DETAIL_NEW_FILE3(value)(value)(value), fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipWriteInFileInZip,     (uses(writer))(in(length_at(2)))(value),       fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipCloseFileInZip,       (uses(writer)),                                fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipCloseFileInZipRaw,    (uses(writer))(value)(value),                  fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipCloseFileInZipRaw64,  (uses(writer))(value)(value),                  fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipClose,                (destroys(writer))(c_string),                  fails_with(ZIP_INTERNALERROR));
COMPART_WRAP(minizip, zipRemoveExtraInfoBlock, (inout(length_at(1)))(inout)(value),           fails_with(ZIP_INTERNALERROR));

// Opening an archive and moving about in it
COMPART_WRAP(minizip, unzOpen,                  (path.for_reading()),                      returns(creates(reader)).fails_with(nullptr));
COMPART_WRAP(minizip, unzOpen64,                (path.for_reading()),                      returns(creates(reader)).fails_with(nullptr));
COMPART_WRAP(minizip, unzOpen2,                 (path.for_reading())(in(hooks).kept()),    returns(creates(reader)).fails_with(nullptr));
COMPART_WRAP(minizip, unzOpen2_64,              (path.for_reading())(in(hooks64).kept()),  returns(creates(reader)).fails_with(nullptr));
COMPART_WRAP(minizip, unzClose,                 (destroys(reader)),                       fails_with(UNZ_OK));
COMPART_WRAP(minizip, unzGetGlobalInfo,         (uses(reader))(out(totals)),              fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetGlobalInfo64,       (uses(reader))(out(totals64)),            fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetGlobalComment,      (uses(reader))(out(length_at(2)).used(computed(comment_stored)))(value), fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGoToFirstFile,         (uses(reader)),                           fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGoToNextFile,          (uses(reader)),                           fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzLocateFile,            (uses(reader))(c_string)(value),          fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzStringFileNameCompare, (c_string)(c_string)(value),              cannot_fail);
COMPART_WRAP(minizip, unzGetFilePos,            (uses(reader))(out(position)),            fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetFilePos64,          (uses(reader))(out(position64)),          fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGoToFilePos,           (uses(reader))(in(position)),             fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGoToFilePos64,         (uses(reader))(in(position64)),           fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetOffset,             (uses(reader)),                           fails_with(0));
COMPART_WRAP(minizip, unzGetOffset64,           (uses(reader)),                           fails_with(0));
COMPART_WRAP(minizip, unzSetOffset,             (uses(reader))(value),                    fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzSetOffset64,           (uses(reader))(value),                    fails_with(UNZ_BADZIPFILE));

// Reading a file
#define COMPART_DETAIL_STORED(type, size, capacity, zero) (out(length_at(capacity)).used(computed(stored<type, &type::size, capacity, zero>)))(value)
#define COMPART_DETAIL_ENTRY(name, type) (uses(reader))(out(name).even_if_null()) COMPART_DETAIL_STORED(type, size_filename, 3, 1) \
  COMPART_DETAIL_STORED(type, size_file_extra, 5, 0) COMPART_DETAIL_STORED(type, size_file_comment, 7, 1)
COMPART_WRAP(minizip, unzGetCurrentFileInfo,         COMPART_DETAIL_ENTRY(entry, unz_file_info),     fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetCurrentFileInfo64,       COMPART_DETAIL_ENTRY(entry64, unz_file_info64), fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzOpenCurrentFile,            (uses(reader)),                                fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzOpenCurrentFilePassword,    (uses(reader))(c_string),                      fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzOpenCurrentFile2,           (uses(reader))(inout)(inout)(value),           fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzOpenCurrentFile3,           (uses(reader))(inout)(inout)(value)(c_string), fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzReadCurrentFile,            (uses(reader))(out(length_at(2)).used(result))(value), fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetLocalExtrafield,         (uses(reader))(out(length_at(2)).used(result))(value), fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzGetCurrentFileZStreamPos64, (uses(reader)),                                fails_with(0));
COMPART_WRAP(minizip, unztell,                       (uses(reader)),                                fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unztell64,                     (uses(reader)),                                fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzeof,                        (uses(reader)),                                fails_with(UNZ_BADZIPFILE));
COMPART_WRAP(minizip, unzCloseCurrentFile,           (uses(reader)),                                fails_with(UNZ_BADZIPFILE));
// clang-format on

#define COMPART_DETAIL_HAS_MINIZIP
#endif
