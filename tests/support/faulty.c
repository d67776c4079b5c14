#include "faulty.h"

#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

int faulty_peek(faulty_address address) { return *(volatile unsigned char*)address; }

int faulty_poke(faulty_address address, int value) {
  *(volatile unsigned char*)address = (unsigned char)value;
  return 0;
}

long faulty_send(int descriptor, faulty_address address, size_t size) {
  const long sent = write(descriptor, (const void*)address, size);
  return sent < 0 ? -errno : sent;
}

long faulty_send_with(faulty_visitor visit, int descriptor, faulty_address address) {
  if (faulty_send(descriptor, address, 1) == 1) return 1;
  visit(NULL, NULL, 0);
  return faulty_send(descriptor, address, 1);
}

void faulty_fill_at(faulty_address address, int value, size_t size) { memset((void*)address, value, size); }

static int in_thread(void* (*run)(void*), void* argument) {
  pthread_t thread;
  void* result = NULL;
  if (pthread_create(&thread, NULL, run, argument) != 0) return -1;
  pthread_join(thread, &result);
  return (int)(long)result;
}

static void* peek(void* address) { return (void*)(long)faulty_peek((faulty_address)address); }
int faulty_peek_in_thread(faulty_address address) { return in_thread(peek, (void*)address); }

static struct {
  faulty_address address;
  int wake, answer;
} spy_orders;

static void* spy(void* unused) {
  char byte = 0;
  if (read(spy_orders.wake, &byte, 1) != 1) return unused;
  byte = (char)faulty_peek(spy_orders.address);
  return write(spy_orders.answer, &byte, 1) == 1 ? NULL : unused;
}

int faulty_start_spy(faulty_address address, int wake_descriptor, int answer_descriptor) {
  pthread_t thread;
  spy_orders.address = address;
  spy_orders.wake = wake_descriptor;
  spy_orders.answer = answer_descriptor;
  return pthread_create(&thread, NULL, spy, NULL) != 0 ? -1 : pthread_detach(thread);
}

int faulty_over_read(const char* data, size_t size, size_t index) {
  (void)size;
  return faulty_peek((faulty_address)data + index);
}

int faulty_overflow(char* data, size_t size, size_t written) {
  (void)size;
  for (size_t index = 0; index < written; ++index) faulty_poke((faulty_address)data + index, 'X');
  return 0;
}

static int recurse(const volatile int* depth) {
  const volatile int deeper[64] = {*depth + 1};
  return *depth < 0 ? 0 : recurse(deeper) + deeper[1];
}

static int recurse_allocating(const volatile int* depth) {
  const volatile int deeper[16] = {*depth + 1};
  faulty_release(faulty_allocate(1));
  return *depth < 0 ? 0 : recurse_allocating(deeper) + deeper[1];
}

/* Overwrites its return address, and the frames above. */
__attribute__((noinline)) static int smash(void) {
  return faulty_overflow(__builtin_frame_address(0), 0, 128) + 1;
}

int faulty_wait_then_peek(int ready_descriptor, int wake_descriptor, faulty_address address) {
  faulty_wait(ready_descriptor, wake_descriptor);
  return faulty_peek(address);
}

int faulty_crash(int how) {
  const volatile int zero = 0;
  switch (how) {
    case faulty_null: return faulty_peek((faulty_address)zero);
    case faulty_wild: return faulty_peek(0xDEADBEEFDEADBEEF);
    case faulty_trap: __builtin_trap();
    case faulty_divide: return how / zero;
    case faulty_abort: abort();
    case faulty_assert: __assert_fail("sane", __FILE__, __LINE__, __func__);
    case faulty_rounding_down: return fesetround(FE_DOWNWARD) + faulty_peek((faulty_address)zero);
    case faulty_smash: return smash();
    case faulty_recurse_allocating: return recurse_allocating(&zero);
    default: return recurse(&zero);
  }
}

/* What an overflow does to the registers that a function has saved on its stack. */
__asm__(
    ".pushsection .text\n.globl faulty_spoil_registers\n.type faulty_spoil_registers,@function\n"
    "faulty_spoil_registers:\n mov %edi,%eax\n"
    ".irp register,rbx,rbp,r12,r13,r14,r15\n mov $0x41414141,%\\register\n.endr\n ret\n.popsection");

int faulty_peek_unfailing(faulty_address address) { return faulty_peek(address); }

/* Reads in two places: a loop of its own, and memcpy. */
int faulty_sum_twice(faulty_address address, size_t size) {
  unsigned char* copy = memcpy(malloc(size), (const void*)address, size);
  int sum = 0;
#pragma GCC unroll 1
  for (size_t index = 0; index < size; ++index)
    sum += copy[index] + ((const volatile unsigned char*)address)[index];
  free(copy);
  return sum;
}

int faulty_print_at(FILE* file, faulty_address address) {
  return (int)fwrite((const void*)address, 1, 4, file);
}

faulty_reader* faulty_reader_at(faulty_address address) { return (faulty_reader*)address; }

faulty_address faulty_stack_address(void) { return (faulty_address)__builtin_frame_address(0); }

faulty_address faulty_address_of(const char* data, size_t size) {
  (void)size;
  return (faulty_address)data;
}

int faulty_swap_errno(int value) {
  const int found = errno;
  errno = value;
  return found;
}

int faulty_wait(int ready_descriptor, int wake_descriptor) {
  char byte = 0;
  if (write(ready_descriptor, &byte, 1) != 1) return -1;
  while (read(wake_descriptor, &byte, 1) != 1) {
    if (errno != EINTR) return -1;
  }
  return byte;
}

const char* faulty_text_at(faulty_address address) { return (const char*)address; }

const char* faulty_bytes_at(faulty_address address, size_t size) {
  (void)size;
  return (const char*)address;
}

long faulty_claim(char* data, size_t size, long claimed) {
  memset(data, 'c', size);
  return claimed;
}

char* faulty_unterminated(char* text, size_t size) { return memset(text, 'u', size); }

int faulty_visit(faulty_visitor visit, void* user, const char* data, size_t size) {
  return visit(user, data, size) + 1;
}

int faulty_visit_first(faulty_visitor visit, const char* data, size_t size, const char* other,
                       size_t other_size) {
  return visit(NULL, data, size) + other[other_size - 1];
}

int faulty_visit_at(faulty_visitor visit, void* user, faulty_address user_instead, faulty_address data) {
  return visit(user_instead != 0 ? (void*)user_instead : user, data != 0 ? (const char*)data : "x", 1);
}

int faulty_visit_then_peek(faulty_visitor visit, void* user, faulty_address address) {
  visit(user, "x", 1);
  return faulty_peek(address);
}

int faulty_use_hooks(faulty_allocator allocate, faulty_releaser release, void* user, int count,
                     faulty_address peeked) {
  void* blocks[32];
  for (int round = 0; round < 2; ++round) {
    for (int index = 0; index < count; ++index) blocks[index] = allocate(user, (size_t)index + 1);
    for (int index = 0; index < count; ++index) release(user, blocks[index]);
  }
  return peeked != 0 ? faulty_peek(peeked) : 0;
}

static faulty_visitor remembered;

int faulty_remember(faulty_visitor visit) {
  remembered = visit;
  return 0;
}

int faulty_visit_remembered(void) { return faulty_visit(remembered, NULL, "x", 1); }

struct visit_orders {
  faulty_visitor visit;
  void* user;
};

static void* visit_as_ordered(void* pointer) {
  const struct visit_orders* orders = pointer;
  return (void*)(long)orders->visit(orders->user, "x", 1);
}

int faulty_visit_in_thread(faulty_visitor visit, void* user) {
  struct visit_orders orders = {visit, user};
  return in_thread(visit_as_ordered, &orders);
}

int faulty_tamper(faulty_stream* stream, int how, faulty_address address) {
  switch (how) {
    case faulty_move_output: stream->next_out = (char*)address; break;
    case faulty_raise_room: stream->room += 1000; break;
    case faulty_move_message: stream->message = (const char*)address; break;
    default: stream->hook = (faulty_visitor)address;
  }
  return 0;
}

faulty_reader* faulty_open_reader(void) {
  static faulty_reader reader = {"plain"};
  return &reader;
}

int faulty_aim_reader(faulty_reader* reader, faulty_address address) {
  reader->next = (const char*)address;
  return 0;
}

unsigned long faulty_checksum(faulty_address address, unsigned size) {
  return crc32(0, (const Bytef*)address, size);
}

int faulty_peek_after_checksum(faulty_address address) {
  const unsigned long sum = crc32(0, (const Bytef*)"text", 4);
  return sum != 0 ? faulty_peek(address) : -1;
}

static void* peeking_alloc(void* address, unsigned count, unsigned size) {
  if (address != NULL) faulty_peek(*(faulty_address*)address);
  return calloc(count, size);
}

static void plain_free(void* unused, void* block) {
  (void)unused;
  free(block);
}

int faulty_deflate_with_hooks(faulty_address peeked_by_hook) {
  z_stream stream = {
      .zalloc = peeking_alloc, .zfree = plain_free, .opaque = peeked_by_hook ? &peeked_by_hook : NULL};
  const int status = deflateInit(&stream, 1);
  return status != Z_OK ? status : deflateEnd(&stream);
}

size_t faulty_join(const char** words, char* joined, size_t capacity) {
  size_t size = 0;
  for (; *words != NULL && size + strlen(*words) <= capacity; ++words) {
    memcpy(joined + size, *words, strlen(*words));
    size += strlen(*words);
  }
  return size;
}

void faulty_fill_rows(char** rows, int count, size_t width) {
  for (int row = 0; row < count; ++row) memset(rows[row], 'a' + row, width);
}

void faulty_list(faulty_lister list, faulty_address second) {
  const char* words[] = {"first", second != 0 ? (const char*)second : "second", NULL};
  list(words);
}

char* faulty_duplicate(const char* text) { return strdup(text); }
const char* faulty_find(const char* text, int character) { return strchr(text, character); }
int faulty_print(FILE* file, const char* text) { return fputs(text, file); }

double faulty_mix(faulty_mixer mix, float a, int b, double c, long d, short e, long f, long g, long h,
                  signed char i) {
  return 2 * mix(a, b, c, d, e, f, g, h, i);
}

struct faulty_box {
  const char* text;
  void* user;
};

int faulty_make_box(faulty_box** made) {
  *made = calloc(1, sizeof(faulty_box));
  return *made != NULL ? 0 : -1;
}

void faulty_free_box(faulty_box** box) {
  free(*box);
  *box = NULL;
}

void faulty_box_keep(faulty_box* box, const char* text, void* user) { *box = (faulty_box){text, user}; }
int faulty_box_show(faulty_box* box, faulty_visitor visit) {
  return visit(box->user, box->text, strlen(box->text));
}

int faulty_bail_out(faulty_bail bail, int code) {
  bail(code);
  return -1;
}
