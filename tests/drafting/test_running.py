"""A draft runs as it is, also where every argument is copied."""

from drafting.common import Drafting
from rig.build import protected
from support.driving import BACKEND

HEADER = """
#include <stddef.h>
typedef struct pad pad;
typedef struct { const char* name; const void* data; size_t size; } pad_note;
typedef struct { int sums[100]; } pad_tally;
typedef union { int number; char letters[4]; } pad_either;
typedef enum { PAD_OK, PAD_FULL, PAD_DATA_ERROR } pad_status;
pad* pad_new(unsigned char* output, size_t size);
pad_status pad_open(pad** made, int is_full);
void pad_free(pad*);
void pad_step(pad*);
void pad_bind(pad*, int index, const void* data, size_t size);
void pad_set_notes(pad*, const pad_note* notes, int count);
const void* pad_take(pad*, size_t* size);
void pad_get_block(const pad*, const void** data, size_t* size);
void* pad_malloc(pad*, size_t size);
void pad_free_block(pad*, void* block);
void pad_move(size_t* avail_in, const char** next_in, size_t* avail_out, char** next_out);
char* pad_line(char* buf, int len);
void pad_add(pad_tally*, pad_either*);
void pad_put_be16(unsigned char* at, unsigned number);
"""

LIBRARY = """
#include <stdlib.h>
#include <string.h>
#include "pad.h"
struct pad { unsigned char* output; const char* slots[2]; const pad_note* notes; };
pad* pad_new(unsigned char* output, size_t size) { pad* p = calloc(1, sizeof *p); p->output = output; return p; }
pad_status pad_open(pad** made, int is_full) { if (is_full) return PAD_FULL; *made = pad_new(0, 0); return PAD_OK; }
void pad_free(pad* p) { free(p); }
void pad_step(pad* p) {
  char found[] = {*p->slots[0], *p->slots[1], *p->notes[1].name, *(const char*)p->notes[1].data};
  memcpy(p->output, found, sizeof found);
}
void pad_bind(pad* p, int index, const void* data, size_t size) { p->slots[index] = data; }
void pad_set_notes(pad* p, const pad_note* notes, int count) { p->notes = notes; }
const void* pad_take(pad* p, size_t* size) { *size = 5; return "taken"; }
void pad_get_block(const pad* p, const void** data, size_t* size) { *data = "block"; *size = 5; }
void* pad_malloc(pad* p, size_t size) { return malloc(size); }
void pad_free_block(pad* p, void* block) { free(block); }
void pad_move(size_t* avail_in, const char** next_in, size_t* avail_out, char** next_out) {
  for (; *avail_in && *avail_out; --*avail_in, --*avail_out) *(*next_out)++ = *(*next_in)++;
}
char* pad_line(char* buf, int len) { return strcpy(buf, "line"); }
void pad_add(pad_tally* tally, pad_either* either) { tally->sums[99] += either->number++; }
void pad_put_be16(unsigned char* at, unsigned number) { at[0] = number >> 8; at[1] = number; }
"""

PROGRAM = r"""
#include <stdio.h>
#include <string.h>
#include "pad.h"
int main(void) {
  unsigned char output[5] = "", pair[3] = "";
  pad *p = pad_new(output, 4), *other = 0;
  const pad_note notes[] = {{0, 0, 0}, {"c", "d", 1}};
  pad_bind(p, 0, "a", 1);
  pad_bind(p, 1, "b", 1);
  pad_set_notes(p, notes, 2);
  pad_step(p);
  printf("%s ", output);
  size_t size = 0;
  const void* data = pad_take(p, &size);
  printf("%.*s ", (int)size, (const char*)data);
  pad_get_block(p, &data, &size);
  printf("%.*s ", (int)size, (const char*)data);
  pad_free_block(p, strcpy(pad_malloc(p, 8), "mine"));
  pad_free(p);
  printf("%d ", pad_open(&other, 1));
  printf("%d ", pad_open(&other, 0));
  pad_free(other);

  char moved[8] = "", line[8], *next_out = moved;
  const char* next_in = "forward";
  size_t avail_in = 7, avail_out = 3;
  pad_move(&avail_in, &next_in, &avail_out, &next_out);
  printf("%s %s %zu %d ", moved, next_in, avail_in, (int)(next_out - moved));
  printf("%d %s ", pad_line(line, sizeof line) == line, line);
  pad_tally tally = {{0}};
  pad_either either = {20};
  pad_add(&tally, &either);
  pad_add(&tally, &either);
  pad_put_be16(pair, 0x6f6b);
  printf("%d %s\n", tally.sums[99], pair);
}
"""


class Running(Drafting):
    def test_each_shape_gives_the_same_output_as_plain(self):
        header, library, program, draft, preload = (
            self.folder / each for each in ("pad.h", "libpad.so.1", "program", "pad.hpp", "pad.so")
        )
        header.write_text(HEADER)
        compiler = ("cc", f"-I{self.folder}", "-xc", "-", "-xnone")
        self.passed(*compiler, "-shared", "-fPIC", f"-Wl,-soname,{library.name}", "-o", library, input=LIBRARY)
        self.passed(*compiler, library, f"-Wl,-rpath,{self.folder}", "-o", program, input=PROGRAM)
        self.assertIn(" 0 left open", self.wrap(draft, library, header).stdout)
        self.build_preload(draft, preload)
        plain = self.passed(program).stdout
        self.assertEqual(plain, "abcd taken block 1 0 for ward 4 3 1 line 41 ok\n")
        for backend in (BACKEND, "process"):
            with self.subTest(backend):
                before = protected(backend, "--preload", preload, "--stats", self.folder / "stats")
                self.assertEqual(self.passed(*before, program).stdout, plain)
                self.assertEqual(self.counts("pad")[-1]["backend"], backend)
