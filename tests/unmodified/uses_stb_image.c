// Uses of stb_image that depend on its settings, on the calling thread, or on an output that it leaves alone.

#include <fenv.h>
#include <pthread.h>
#include <stb/stb_image.h>
#include <sys/wait.h>

#include "cases.h"

static const stbi_uc picture[] = "P5 2 3 255\n\x0B\x25\x47\x65\x9D\xD3", junk[] = "no picture at all";
enum { picture_size = sizeof picture - 1, pixel_count = 6 };

static void print_pixels(void* pixels, size_t size) {
  MUST(pixels != NULL);
  print_bytes(pixels, size);
  stbi_image_free(pixels);
}

static void show(void) {
  int width = 0, height = 0, channels = 0;
  print_pixels(stbi_load_from_memory(picture, picture_size, &width, &height, &channels, 0), pixel_count);
}

static void show_linear(void) {
  int width = 0, height = 0, channels = 0;
  print_pixels(stbi_loadf_from_memory(picture, picture_size, &width, &height, &channels, 0),
               pixel_count * sizeof(float));
}

static void in_child(void (*body)(void)) {
  const pid_t child = fork();
  if (child == 0) body(), _exit(0);
  int status = -1;
  MUST(waitpid(child, &status, 0) == child && status == 0);
}

static void* call(void* body) {
  (*(void (**)(void))body)();
  return NULL;
}

static void in_thread(void (*body)(void)) {
  pthread_t thread = 0;
  MUST(pthread_create(&thread, NULL, call, (void*)&body) == 0 && pthread_join(thread, NULL) == 0);
}

static void flip_all(void) { stbi_set_flip_vertically_on_load(1), show(); }
static void flip_here(void) { stbi_set_flip_vertically_on_load_thread(1), show(); }
static void show_in_child(void) { in_child(show); }
static void show_in_thread(void) { in_thread(show); }
static void flip_here_and_fork(void) { flip_here(), in_child(show); }

static void child_inherits_a_setting(void) { flip_all(), in_child(show), show(); }
static void grandchild_inherits_a_setting(void) { flip_all(), in_child(show_in_child); }
static void child_inherits_its_threads_setting(void) {
  flip_here(), in_child(show), in_child(show_in_thread);
}
static void child_of_a_thread_inherits_its_setting(void) { in_thread(flip_here_and_fork), in_child(show); }
static void childs_setting_stays_there(void) { show(), in_child(flip_all), show(); }
static void setting_reaches_other_threads(void) { in_thread(flip_all), show(), in_thread(show); }
static void threads_setting_ends_with_it(void) { in_thread(flip_here), show(), in_thread(show); }

static void child_inherits_the_last_of_each_setting(void) {
  stbi_ldr_to_hdr_gamma(3);
  stbi_set_flip_vertically_on_load(1);
  stbi_ldr_to_hdr_scale(5);
  stbi_ldr_to_hdr_gamma(1.5F);
  stbi_set_flip_vertically_on_load(0);
  in_child(show_linear);
}

static void threads_setting_overrides_the_global_one(void) {
  stbi_set_flip_vertically_on_load_thread(0);
  flip_all(), in_thread(show), in_child(show);
}

static pthread_barrier_t turn;

static void* flip_and_stay(void* unused) {
  flip_here();
  pthread_barrier_wait(&turn), pthread_barrier_wait(&turn);
  show();
  return unused;
}

static void living_threads_setting_stays_there(void) {
  pthread_t thread = 0;
  MUST(pthread_barrier_init(&turn, NULL, 2) == 0 && pthread_create(&thread, NULL, flip_and_stay, NULL) == 0);
  pthread_barrier_wait(&turn);
  show(), in_child(show);
  pthread_barrier_wait(&turn);
  MUST(pthread_join(thread, NULL) == 0);
}

static void print_reason(void) {
  const char* reason = stbi_failure_reason();
  puts(reason != NULL ? reason : "no reason");
}

static void fail_to_open(void) {
  MUST(!stbi_info("missing", NULL, NULL, NULL));
  print_reason();
}

static void each_thread_has_its_failure_reason(void) {
  MUST(!stbi_info_from_memory(junk, sizeof junk, NULL, NULL, NULL));
  in_thread(fail_to_open), in_thread(print_reason), print_reason();
}

// For a chunk that it does not know, the reason is one static buffer with the chunk's name in it.
static void failure_reasons_never_run_out(void) {
  stbi_uc file[] =
      "\x89PNG\r\n\x1A\n"
      "\0\0\0\15IHDR\0\0\0\2\0\0\0\2\10\2\0\0\0sum."
      "\0\0\0\0NAME";
  stbi_uc* name = file + sizeof file - sizeof "NAME";
  int named = 0;
  for (int round = 0; round < 70000; ++round) {
    for (int i = 0; i < 4; ++i) name[i] = (stbi_uc)('@' + ((round >> (5 * i)) & 31));
    int width = 0, height = 0;
    MUST(stbi_load_from_memory(file, sizeof file - 1, &width, &height, NULL, 1) == NULL);
    named += memcmp(stbi_failure_reason(), name, 4) == 0;
  }
  printf("%d\n", named);
  fail_to_open();
}

static void failure_reason_outlives_later_ones(void) {
  MUST(!stbi_info_from_memory(junk, sizeof junk, NULL, NULL, NULL));
  const char* first = stbi_failure_reason();
  fail_to_open();
  puts(first);
}

static void failure_leaves_outputs_alone(void) {
  int out[4];
  int* delays = out;
  memset(out, untouched, sizeof out);
  MUST(stbi_load_from_memory(junk, sizeof junk, out, out + 1, out + 2, 0) == NULL);
  MUST(stbi_load_16_from_memory(junk, sizeof junk, out, out + 1, out + 2, 1) == NULL);
  MUST(stbi_loadf("missing", out, out + 1, out + 2, 2) == NULL);
  MUST(stbi_load_gif_from_memory(junk, sizeof junk, &delays, out, out + 1, out + 2, out + 3, 0) == NULL);
  MUST(stbi_zlib_decode_malloc((const char*)junk, sizeof junk, out) == NULL);
  MUST(!stbi_info("missing", out, out + 1, out + 2));
  printf("%d ", delays == out);
  print_bytes(out, sizeof out);
}

static void channel_count_is_not_asked_for(void) {
  FILE* file = fopen("picture", "wb");
  MUST(file != NULL && fwrite(picture, picture_size, 1, file) == 1 && fclose(file) == 0);
  for (int wanted = 4; wanted >= 0; --wanted) {
    const size_t samples = pixel_count * (size_t)(wanted != 0 ? wanted : 1);
    int width = 0, height = 0;
    print_pixels(stbi_load("picture", &width, &height, NULL, wanted), samples);
    // To widen the samples, stb_image itself needs one count or the other.
    if (wanted == 0) break;
    print_pixels(stbi_load_16_from_memory(picture, picture_size, &width, &height, NULL, wanted), 2 * samples);
  }
}

static void inflated_length_is_not_asked_for(void) {
  static const char stored[] = "\1\5\0\xFA\xFFwords\0\0\0";
  print_pixels(stbi_zlib_decode_noheader_malloc(stored, sizeof stored, NULL), strlen("words"));
}

static void rounding_mode_is_the_callers(void) {
  static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TONEAREST, FE_TOWARDZERO};
  for (size_t i = 0; i < sizeof modes / sizeof *modes; ++i) {
    MUST(fesetround(modes[i]) == 0);
    show_linear();
    printf("%d\n", fegetround());
  }
}

static int read_and_round_down(void* file, char* data, int size) {
  printf("%d\n", fegetround());
  MUST(fesetround(FE_DOWNWARD) == 0);
  return (int)fread(data, 1, (size_t)size, file);
}

static void skip(void* file, int count) { MUST(fseek(file, count, SEEK_CUR) == 0); }
static int has_ended(void* file) { return feof(file); }

static void callback_sets_the_rounding_mode(void) {
  const stbi_io_callbacks hooks = {read_and_round_down, skip, has_ended};
  FILE* file = fmemopen((void*)picture, picture_size, "rb");
  int width = 0, height = 0;
  MUST(file != NULL && fesetround(FE_UPWARD) == 0);
  print_pixels(stbi_loadf_from_callbacks(&hooks, file, &width, &height, NULL, 1),
               pixel_count * sizeof(float));
  printf("%d\n", fegetround());
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct named_case cases[] = {
      NAMED(child_inherits_a_setting),
      NAMED(grandchild_inherits_a_setting),
      NAMED(child_inherits_its_threads_setting),
      NAMED(child_of_a_thread_inherits_its_setting),
      NAMED(childs_setting_stays_there),
      NAMED(setting_reaches_other_threads),
      NAMED(threads_setting_ends_with_it),
      NAMED(child_inherits_the_last_of_each_setting),
      NAMED(threads_setting_overrides_the_global_one),
      NAMED(living_threads_setting_stays_there),
      NAMED(each_thread_has_its_failure_reason),
      NAMED(failure_reasons_never_run_out),
      NAMED(failure_reason_outlives_later_ones),
      NAMED(failure_leaves_outputs_alone),
      NAMED(channel_count_is_not_asked_for),
      NAMED(inflated_length_is_not_asked_for),
      NAMED(rounding_mode_is_the_callers),
      NAMED(callback_sets_the_rounding_mode),
  };
  return run_case(argv[1], cases, sizeof cases);
}
