// Answers each line: "decode" has liblzma make an index in a later call than the one that asks for it, and
// "end" prints the size that it records, and ends it.

#include <lzma.h>

#include "samples.h"

static lzma_index* decoded_index(void) {
  uint8_t file[200];
  size_t size = 0;
  MUST(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, sample(50), 50, file, &size, sizeof file) ==
       LZMA_OK);
  lzma_index* made = NULL;
  lzma_stream stream = LZMA_STREAM_INIT;
  MUST(lzma_file_info_decoder(&stream, &made, UINT64_MAX, size) == LZMA_OK);
  stream.next_in = file;
  stream.avail_in = size;
  MUST(lzma_code(&stream, LZMA_RUN) == LZMA_STREAM_END);
  lzma_end(&stream);
  return made;
}

int main(void) {
  MUST(setvbuf(stdout, NULL, _IONBF, 0) == 0);
  lzma_index* index = NULL;
  for (char line[20]; fgets(line, sizeof line, stdin) != NULL;) {
    if (strcmp(line, "decode\n") == 0) {
      index = decoded_index();
      puts("done");
    } else if (strcmp(line, "end\n") == 0) {
      const unsigned long long size = lzma_index_uncompressed_size(index);
      lzma_index_end(index, NULL);
      printf("%llu\n", size);
    } else {
      printf("%d\n", getpid());
    }
  }
}
