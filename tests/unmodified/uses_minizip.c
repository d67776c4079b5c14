// Uses of minizip that mix its file hooks with the program's, or give it more room than it fills.

#include "cases.h"
// After the C library's headers, since ioapi.h redefines their feature macros.
#include <minizip/unzip.h>
#include <minizip/zip.h>

static const char content[] = "what the archive holds, and holds, and holds";

static void write_archive(zipFile archive) {
  MUST(archive != NULL);
  MUST(zipOpenNewFileInZip(archive, "entry", NULL, "LL\1\0l", 5, "GG\2\0gg", 6, "remark", Z_DEFLATED, 6) ==
       ZIP_OK);
  MUST(zipWriteInFileInZip(archive, content, sizeof content) == ZIP_OK);
  MUST(zipClose(archive, "summary") == ZIP_OK);
}

static void read_archive(unzFile archive) {
  char text[sizeof content] = "";
  MUST(archive != NULL && unzOpenCurrentFile(archive) == UNZ_OK);
  printf("%d ", unzReadCurrentFile(archive, text, sizeof text));
  printf("%s %d ", text, unzCloseCurrentFile(archive));
  printf("%d\n", unzClose(archive));
}

// These keep a FILE as minizip's own do, so any mix of the two works.
enum { opens = 1, reads = 2, writes = 4, tells = 8, seeks = 16, closes = 32, checks = 64, all_hooks = 127 };

static FILE* counted(void* calls, void* file) {
  ++*(int*)calls;
  return file;
}

static void* open64_hook(void* calls, const void* name, int mode) {
  return counted(calls, fopen(name, (mode & ZLIB_FILEFUNC_MODE_CREATE) != 0 ? "wb" : "rb"));
}

static uLong read_hook(void* calls, void* file, void* data, uLong size) {
  return fread(data, 1, size, counted(calls, file));
}

static uLong write_hook(void* calls, void* file, const void* data, uLong size) {
  return fwrite(data, 1, size, counted(calls, file));
}

static long seek_hook(void* calls, void* file, uLong offset, int origin) {
  return fseek(counted(calls, file), (long)offset, origin);
}

static long seek64_hook(void* calls, void* file, ZPOS64_T offset, int origin) {
  return seek_hook(calls, file, offset, origin);
}

static void* open_hook(void* calls, const char* name, int mode) { return open64_hook(calls, name, mode); }
static long tell_hook(void* calls, void* file) { return ftell(counted(calls, file)); }
static ZPOS64_T tell64_hook(void* calls, void* file) { return (ZPOS64_T)tell_hook(calls, file); }
static int close_hook(void* calls, void* file) { return fclose(counted(calls, file)); }
static int error_hook(void* calls, void* file) { return ferror(counted(calls, file)); }

static void replace(int mix) {
  int calls = 0;
  zlib_filefunc_def hooks;
  fill_fopen_filefunc(&hooks);
  hooks.opaque = &calls;
  if (mix & opens) hooks.zopen_file = open_hook;
  if (mix & reads) hooks.zread_file = read_hook;
  if (mix & writes) hooks.zwrite_file = write_hook;
  if (mix & tells) hooks.ztell_file = tell_hook;
  if (mix & seeks) hooks.zseek_file = seek_hook;
  if (mix & closes) hooks.zclose_file = close_hook;
  if (mix & checks) hooks.zerror_file = error_hook;
  write_archive(zipOpen2("archive", APPEND_STATUS_CREATE, NULL, &hooks));
  read_archive(unzOpen2("archive", &hooks));
  printf("%d %d\n", mix, calls);
}

static void replace64(int mix) {
  int calls = 0;
  zlib_filefunc64_def hooks;
  fill_fopen64_filefunc(&hooks);
  hooks.opaque = &calls;
  if (mix & opens) hooks.zopen64_file = open64_hook;
  if (mix & reads) hooks.zread_file = read_hook;
  if (mix & writes) hooks.zwrite_file = write_hook;
  if (mix & tells) hooks.ztell64_file = tell64_hook;
  if (mix & seeks) hooks.zseek64_file = seek64_hook;
  if (mix & closes) hooks.zclose_file = close_hook;
  if (mix & checks) hooks.zerror_file = error_hook;
  write_archive(zipOpen2_64("archive", APPEND_STATUS_CREATE, NULL, &hooks));
  read_archive(unzOpen2_64("archive", &hooks));
  printf("%d %d\n", mix, calls);
}

static void no_hook_or_every_hook_is_replaced(void) {
  replace(0), replace64(0), replace(all_hooks), replace64(all_hooks);
}

static void each_mix_with_the_programs_file(void) {
  for (int mix = opens; mix <= all_hooks; mix += 2) replace(mix), replace64(mix);
}

static void each_mix_with_minizips_file(void) {
  for (int mix = 0; mix <= all_hooks; mix += 2) replace(mix), replace64(mix);
}

static void own_hooks_are_called_directly(void) {
  zlib_filefunc_def hooks;
  fill_fopen_filefunc(&hooks);
  printf("%d ", hooks.zopen_file(hooks.opaque, "missing", ZLIB_FILEFUNC_MODE_READ) == NULL);
  void* file = hooks.zopen_file(hooks.opaque, "plain", ZLIB_FILEFUNC_MODE_WRITE | ZLIB_FILEFUNC_MODE_CREATE);
  printf("%lu ", hooks.zwrite_file(hooks.opaque, file, content, sizeof content));
  printf("%d ", hooks.zclose_file(hooks.opaque, file));

  char text[20];
  memset(text, untouched, sizeof text);
  file = hooks.zopen_file(hooks.opaque, "plain", ZLIB_FILEFUNC_MODE_READ);
  printf("%ld ", hooks.zseek_file(hooks.opaque, file, sizeof content - 10, ZLIB_FILEFUNC_SEEK_SET));
  printf("%lu ", hooks.zread_file(hooks.opaque, file, text, sizeof text));
  printf("%ld %d ", hooks.ztell_file(hooks.opaque, file), hooks.zerror_file(hooks.opaque, file));
  printf("%d ", hooks.zclose_file(hooks.opaque, file));
  print_bytes(text, sizeof text);
}

static uLong count_and_forward(void* own, void* file, void* data, uLong size) {
  const uLong got = ((zlib_filefunc64_def*)own)->zread_file(NULL, file, data, size);
  printf("%lu ", got);
  return got;
}

static void hook_forwards_to_minizips_own(void) {
  zlib_filefunc64_def own;
  fill_fopen64_filefunc(&own);
  zlib_filefunc64_def hooks = own;
  hooks.opaque = &own;
  hooks.zread_file = count_and_forward;
  write_archive(zipOpen64("archive", APPEND_STATUS_CREATE));
  read_archive(unzOpen2_64("archive", &hooks));
}

struct location {
  long zero;
  const char* path;
};

static void* open_location(void* calls, const void* name, int mode) {
  return open64_hook(calls, ((const struct location*)name)->path, mode);
}

static void name_is_not_text(void) {
  int calls = 0;
  zlib_filefunc64_def hooks = {open_location, read_hook,  write_hook, tell64_hook,
                               seek64_hook,   close_hook, error_hook, &calls};
  const struct location location = {0, "archive"};
  write_archive(zipOpen2_64(&location, APPEND_STATUS_CREATE, NULL, &hooks));
  read_archive(unzOpen2_64(&location, &hooks));
}

static unzFile sample_archive(void) {
  write_archive(zipOpen("archive", APPEND_STATUS_CREATE));
  return unzOpen("archive");
}

static void names_and_comments_in_buffers_of_each_size(void) {
  unzFile archive = sample_archive();
  MUST(unzOpenCurrentFile(archive) == UNZ_OK);
  unz_file_info entry;
  char out[8][12];
  for (unsigned size = 0; size <= sizeof *out; ++size) {
    memset(out, untouched, sizeof out);
    printf("%d ", unzGetCurrentFileInfo(archive, &entry, out[0], size, out[1], size, out[2], size));
    printf("%d ", unzGetCurrentFileInfo64(archive, NULL, out[3], size, out[4], size, out[5], size));
    printf("%d ", unzGetGlobalComment(archive, out[6], size));
    printf("%d ", unzGetLocalExtrafield(archive, out[7], size));
    print_bytes(out, sizeof out);
  }
}

static void failure_leaves_outputs_alone(void) {
  unzFile archive = sample_archive();
  struct {
    unz_global_info64 totals;
    unz_file_info entry;
    char text[16];
  } out;
  memset(&out, untouched, sizeof out);
  printf("%d ", unzGoToNextFile(archive));
  printf("%d ", unzReadCurrentFile(archive, out.text, sizeof out.text));
  printf("%d ", unzGetGlobalInfo64(NULL, &out.totals));
  printf("%d ", unzGetCurrentFileInfo(NULL, &out.entry, out.text, sizeof out.text, NULL, 0, NULL, 0));
  print_bytes(&out, sizeof out);
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct named_case cases[] = {
      NAMED(no_hook_or_every_hook_is_replaced),
      NAMED(each_mix_with_the_programs_file),
      NAMED(each_mix_with_minizips_file),
      NAMED(own_hooks_are_called_directly),
      NAMED(hook_forwards_to_minizips_own),
      NAMED(name_is_not_text),
      NAMED(names_and_comments_in_buffers_of_each_size),
      NAMED(failure_leaves_outputs_alone),
  };
  return run_case(argv[1], cases, sizeof cases);
}
