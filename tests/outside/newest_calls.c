// Prints what comes of the functions that are newer than Debian 12's headers.

#define ZSTD_STATIC_LINKING_ONLY
#include <expat.h>
#include <png.h>
#include <stdio.h>
#include <zlib.h>
#include <zstd.h>

static unsigned char text[1000], packed[2000], unpacked[1000];

static void show(const char* what, long result, const unsigned char* bytes, size_t size) {
  printf("%s %ld ", what, result);
  for (size_t index = 0; index < size; ++index) printf("%02x", bytes[index]);
  printf("\n");
}

static int use_zlib(void) {
  z_size_t size = compressBound_z(sizeof text), room = sizeof unpacked;
  int result = compress_z(packed, &size, text, sizeof text);
  show("compress_z", result, packed, size);
  result |= uncompress_z(unpacked, &room, packed, size);
  show("uncompress_z", result, unpacked, room);

  size = sizeof packed;
  result |= compress2_z(packed, &size, text, 300, 1);
  show("compress2_z", result, packed, size);
  size += 9;
  result |= uncompress2_z(unpacked, &room, packed, &size);
  show("uncompress2_z", (long)size, unpacked, room);

  z_stream stream = {.next_in = text, .avail_in = sizeof text, .next_out = packed};
  result |= deflateInit(&stream, 6);
  stream.avail_out = (uInt)deflateBound_z(&stream, sizeof text);
  int bits = -1;
  result |= deflate(&stream, Z_FINISH) != Z_STREAM_END || deflateUsed(&stream, &bits) != Z_OK;
  printf("deflateUsed %d, with %u left\n", bits, stream.avail_out);
  return result | deflateEnd(&stream);
}

// The text repeats every ten bytes.
static size_t produce(void* calls, ZSTD_Sequence* sequences, size_t capacity, const void* source, size_t size,
                      const void* dictionary, size_t dictionary_size, int level, size_t window) {
  printf("produce %zu %d %zu %d %zu\n", capacity, dictionary != NULL, dictionary_size, level, window);
  show("source", ++*(int*)calls, source, size);
  sequences[0] = (ZSTD_Sequence){10, 10, (unsigned)size - 10, 0};
  sequences[1] = (ZSTD_Sequence){0, 0, 0, 0};
  return 2;
}

static int use_zstd(void) {
  ZSTD_CCtx* context = ZSTD_createCCtx();
  const ZSTD_Sequence sequences[] = {{10, 10, sizeof text - 10, 0}, {0, 0, 0, 0}};
  ZSTD_CCtx_setParameter(context, ZSTD_c_blockDelimiters, ZSTD_sf_explicitBlockDelimiters);
  size_t size = ZSTD_compressSequencesAndLiterals(context, packed, sizeof packed, sequences, 2, text, 10, 18,
                                                  sizeof text);
  if (ZSTD_isError(size)) return 1;
  show("from literals", (long)size, packed, size);

  int calls = 0;
  ZSTD_CCtx_params* parameters = ZSTD_createCCtxParams();
  ZSTD_CCtxParams_registerSequenceProducer(parameters, &calls, produce);
  ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
  ZSTD_CCtx_setParametersUsingCCtxParams(context, parameters);
  ZSTD_freeCCtxParams(parameters);
  size = ZSTD_compress2(context, packed, sizeof packed, text, sizeof text);
  if (ZSTD_isError(size)) return 1;
  show("produced", (long)size, packed, size);
  ZSTD_freeCCtx(context);
  return calls != 1;
}

static int use_expat(void) {
  XML_Parser parser = XML_ParserCreate(NULL);
  const int works = XML_SetHashSalt16Bytes(parser, text) && !XML_SetHashSalt16Bytes(parser, NULL) &&
                    XML_Parse(parser, "<a b='c'/>", 10, 1) == XML_STATUS_OK;
  XML_ParserFree(parser);
  return !works;
}

static int show_chunks(png_structp png, png_infop info) {
  png_byte codes[4] = {0};
  double real[12] = {0};
  png_fixed_point fixed[8] = {0};
  png_uint_32 light[4] = {0};
  const int has_all = png_get_cICP(png, info, codes, codes + 1, codes + 2, codes + 3) &&
                      png_get_cLLI(png, info, real + 10, real + 11) &&
                      png_get_cLLI_fixed(png, info, light + 2, light + 3) &&
                      png_get_mDCV(png, info, real, real + 1, real + 2, real + 3, real + 4, real + 5,
                                   real + 6, real + 7, real + 8, real + 9) &&
                      png_get_mDCV_fixed(png, info, fixed, fixed + 1, fixed + 2, fixed + 3, fixed + 4,
                                         fixed + 5, fixed + 6, fixed + 7, light, light + 1);
  show("codes", has_all, codes, sizeof codes);
  show("real", has_all, (unsigned char*)real, sizeof real);
  show("fixed", has_all, (unsigned char*)fixed, sizeof fixed);
  show("light", has_all, (unsigned char*)light, sizeof light);
  return !has_all;
}

static int use_png(void) {
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
  png_infop info = png_create_info_struct(png);
  png_set_cICP(png, info, 9, 16, 0, 1);
  png_set_cLLI(png, info, 1000, 250.5);
  png_set_mDCV(png, info, 0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046, 1000, 0.01);
  int result = show_chunks(png, info);
  png_set_cLLI_fixed(png, info, 4000000, 1000000);
  png_set_mDCV_fixed(png, info, 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000, 800000, 50);
  result |= show_chunks(png, info);
  png_destroy_write_struct(&png, &info);
  return result;
}

int main(void) {
  for (size_t index = 0; index < sizeof text; ++index) text[index] = (unsigned char)('0' + index % 10);
  printf("zlib %s, zstd %s, %s, libpng %s\n", zlibVersion(), ZSTD_versionString(), XML_ExpatVersion(),
         png_get_libpng_ver(NULL));
  return (use_zlib() != 0) | use_zstd() << 1 | use_expat() << 2 | use_png() << 3;
}
