#include <webp/decode.h>
#include <webp/encode.h>

#include "samples.h"

enum { width = 61, height = 37, size = 4 * width * height };

static uint8_t* encoded(int is_lossless, size_t* file_size) {
  uint8_t *pixels = sample(size), *bytes = NULL;
  *file_size = is_lossless ? WebPEncodeLosslessRGBA(pixels, width, height, 4 * width, &bytes)
                           : WebPEncodeRGBA(pixels, width, height, 4 * width, 80, &bytes);
  free(pixels);
  return bytes;
}

static void simple_functions(void) {
  size_t file_size = 0;
  uint8_t *bytes = encoded(0, &file_size), *u = NULL, *v = NULL, *into = blank(2 * size);
  int w = 0, h = 0, stride = 0, chroma_stride = 0;
  print_digest("file", bytes, file_size);
  printf("%d %d\n", WebPGetInfo(bytes, file_size, &w, NULL), WebPGetInfo(bytes, 5, &w, &h));
  uint8_t* pixels = WebPDecodeBGR(bytes, file_size, NULL, NULL);
  print_digest("pixels", pixels, (size_t)3 * width * height);
  WebPFree(pixels);
  pixels = WebPDecodeYUV(bytes, file_size, &w, &h, &u, &v, &stride, &chroma_stride);
  print_digest("v", v, (size_t)chroma_stride * (size_t)(h + 1) / 2);
  printf("%td %td\n", u - pixels, v - pixels);
  free(pixels);
  MUST(WebPDecodeARGBInto(bytes, file_size, into, 2 * size, 5 * width) == into);
  print_digest("with gaps", into, 2 * size);
  WebPFree(memset(WebPMalloc(100), 1, 100));
  WebPFree(bytes);
}

static void print_buffer(const WebPDecBuffer* buffer) {
  const WebPRGBABuffer* rgb = &buffer->u.RGBA;
  const WebPYUVABuffer* yuv = &buffer->u.YUVA;
  for (int y = 0; y < buffer->height; y += 9) {
    WebPIsRGBMode(buffer->colorspace)
        ? print_digest("row", rgb->rgba + (ptrdiff_t)y * rgb->stride, (size_t)3 * (size_t)buffer->width)
        : print_digest("row", yuv->v + (ptrdiff_t)y / 2 * yuv->v_stride, (size_t)buffer->width / 2);
  }
}

static void buffers_of_each_kind(void) {
  size_t file_size = 0;
  const uint8_t* bytes = encoded(0, &file_size);
  for (int turn = 0; turn < 12; ++turn) {
    WebPDecoderConfig job;
    MUST(WebPInitDecoderConfig(&job) && WebPGetFeatures(bytes, file_size, &job.input) == VP8_STATUS_OK);
    job.output.colorspace = turn % 3 == 0 ? MODE_YUVA : MODE_RGBA;
    job.options.flip = turn / 3 % 2;
    if (turn % 3 == 2) {
      job.output.is_external_memory = 1;
      job.output.u.RGBA = (WebPRGBABuffer){blank(size), 4 * width, size};
    }
    if (turn < 6) {
      MUST(WebPDecode(bytes, file_size, &job) == VP8_STATUS_OK);
    } else {
      WebPIDecoder* decoder = WebPIDecode(NULL, 0, &job);
      for (size_t end = 300;
           WebPIUpdate(decoder, bytes, end < file_size ? end : file_size) == VP8_STATUS_SUSPENDED;)
        end += 300;
      WebPIDelete(decoder);
    }
    WebPDecBuffer moved = job.output;
    print_buffer(&moved);
    WebPFreeDecBuffer(&moved);
    printf("%d\n", moved.private_memory == NULL);
  }
}

static void decode_in_pieces(const uint8_t* bytes, size_t file_size, uint8_t* own) {
  WebPIDecoder* decoder = WebPINewRGB(MODE_RGBA, own, own != NULL ? size : 0, own != NULL ? 4 * width : 0);
  const uint8_t* first = NULL;
  VP8StatusCode status = VP8_STATUS_SUSPENDED;
  for (size_t done = 0; done < file_size && status == VP8_STATUS_SUSPENDED; done += 400) {
    int last = -1, stride = 0;
    status = WebPIAppend(decoder, bytes + done, file_size - done < 400 ? file_size - done : 400);
    const uint8_t* pixels = WebPIDecGetRGB(decoder, &last, NULL, NULL, &stride);
    if (first == NULL) first = pixels;
    printf("%d %d %d ", status, last, pixels == own);
    if (pixels != NULL) print_digest("so far", first, (size_t)last * (size_t)stride);
  }
  WebPIDelete(decoder);
}

static void rows_come_bit_by_bit(void) {
  size_t file_size = 0;
  const uint8_t* bytes = encoded(1, &file_size);
  decode_in_pieces(bytes, file_size, NULL);
  decode_in_pieces(bytes, file_size, blank(size));

  bytes = encoded(0, &file_size);
  WebPIDecoder* decoder = WebPINewYUV(NULL, 0, 0, NULL, 0, 0, NULL, 0, 0);
  uint8_t *u = NULL, *v = NULL;
  int stride = 0;
  MUST(WebPIAppend(decoder, bytes, file_size) == VP8_STATUS_OK);
  print_digest("y", WebPIDecGetYUV(decoder, NULL, &u, &v, NULL, NULL, NULL, &stride), width);
  print_digest("u", u, (size_t)stride);
  print_buffer(WebPIDecodedArea(decoder, NULL, NULL, NULL, NULL));
  WebPIDelete(decoder);
}

static int add_progress(int percent, const WebPPicture* picture) {
  return *(int*)picture->user_data += percent, 1;
}

static void print_encoded(WebPPicture* picture, int is_lossless) {
  WebPConfig settings;
  WebPMemoryWriter writer;
  WebPAuxStats statistics;
  int progress = 0;
  MUST(WebPConfigInit(&settings) && (!is_lossless || WebPConfigLosslessPreset(&settings, 1)) &&
       WebPValidateConfig(&settings));
  WebPMemoryWriterInit(&writer);
  picture->writer = WebPMemoryWrite;
  picture->custom_ptr = &writer;
  picture->progress_hook = add_progress;
  picture->user_data = &progress;
  picture->stats = &statistics;
  MUST(WebPEncode(&settings, picture));
  printf("%d %d ", progress, statistics.coded_size);
  print_digest("file", writer.mem, writer.size);
  WebPMemoryWriterClear(&writer);
  printf("%d %zu\n", writer.mem == NULL, writer.size);
}

static void pictures_change_their_memory(void) {
  WebPPicture picture, copy, view;
  float distortion[5];
  MUST(WebPPictureInit(&picture));
  picture.width = width;
  picture.height = height;
  picture.use_argb = 1;
  MUST(WebPPictureImportRGBA(&picture, sample(size), 4 * width) && WebPPictureCopy(&picture, &copy));
  copy.argb[5] = 0xFF102030;
  WebPBlendAlpha(&copy, 0x808080);
  MUST(WebPPictureDistortion(&picture, &copy, 0, distortion) && WebPPictureView(&copy, 2, 4, 30, 20, &view));
  printf("%.2f %td %d %d\n", (double)distortion[4], view.argb - copy.argb, WebPPictureIsView(&view),
         WebPPictureHasTransparency(&picture));
  print_encoded(&view, 0);
  WebPPictureFree(&view);
  MUST(WebPPictureView(&copy, 6, 2, 40, 30, &copy) && !WebPPictureIsView(&copy) &&
       WebPPictureRescale(&copy, 25, 0));
  print_encoded(&copy, 1);
  WebPPictureFree(&copy);

  MUST(WebPPictureARGBToYUVA(&picture, WEBP_YUV420) && WebPPictureCrop(&picture, 1, 1, 33, 21));
  WebPPicture moved = picture;
  moved.u[3] = 200;
  WebPCleanupTransparentArea(&moved);
  print_encoded(&moved, 0);
  moved.width = 0;
  printf("%d ", WebPPictureAlloc(&moved));
  printf("%d %d\n", moved.error_code, moved.y == NULL);
  WebPPictureFree(&moved);
}

static void corrupt_input(void) {
  size_t sizes[2];
  const uint8_t* files[] = {encoded(0, &sizes[0]), encoded(1, &sizes[1])};
  for (int turn = 0; turn < 2 * corruptions; ++turn) {
    size_t cut = sizes[turn % 2];
    uint8_t* bad = corrupted(files[turn % 2], &cut);
    int w = 0, h = 0;
    if (WebPGetInfo(bad, cut, &w, &h) && w * h < 1 << 20) {
      uint8_t* pixels = WebPDecodeRGBA(bad, cut, &w, &h);
      print_digest("pixels", pixels, pixels != NULL ? (size_t)4 * (size_t)(w * h) : 0);
      WebPFree(pixels);
      decode_in_pieces(bad, cut, NULL);
    }
    free(bad);
  }
}

// As ImageMagick does between the frames of an animation.
static void a_writer_goes_on_in_the_programs_block(void) {
  WebPMemoryWriter writer = {.mem = (uint8_t*)strdup("sixteen letters."), .size = 16};
  WebPPicture picture;
  MUST(WebPPictureInit(&picture));
  picture.custom_ptr = &writer;
  MUST(WebPMemoryWrite(sample(9000), 9000, &picture));
  printf("%zu\n", writer.max_size);
  print_digest("block", writer.mem, writer.size);
}

int main(int argc, char** argv) {
  static const struct named_case cases[] = {NAMED(simple_functions),
                                            NAMED(buffers_of_each_kind),
                                            NAMED(rows_come_bit_by_bit),
                                            NAMED(pictures_change_their_memory),
                                            NAMED(a_writer_goes_on_in_the_programs_block),
                                            NAMED(corrupt_input)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, sizeof cases);
}
