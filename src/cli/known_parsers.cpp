#include "known_parsers.hpp"

#include <fnmatch.h>

#include <compart/runtime/sonames.hpp>

namespace compart::cli {
namespace {

// A message must end where a C string does. Here none does, so the command is no copy of them all.
constexpr known_parser known_parsers[] = {
    {"zlib", "deflate streams", "z", "incorrect header check|invalid distance too far back|"},
    {"zlib", "deflate streams", "", " Jean-loup Gailly and Mark Adler |"},
    {"gzip's inflate", "gzip files", "", "invalid compressed data--format violated|"},
    {"zstd", "zstd frames", "zstd", "Unknown frame descriptor|Frame requires too much memory for decoding|"},
    {"minizip", "zip files", "minizip", "Gilles Vollant - http://www.winimage.com/zLibDll|"},
    {"bzip2", "bzip2 streams", "bz2", "DATA_ERROR_MAGIC|OUTBUFF_FULL|"},
    {"brotli", "brotli streams", "brotlidec", "EXUBERANT_NIBBLE|SIMPLE_HUFFMAN_ALPHABET|"},
    {"lz4", "LZ4 frames", "lz4", "ERROR_frameType_unknown|ERROR_headerChecksum_invalid|"},
    {"liblzma", "xz streams", "lzma"},
    {"libdeflate", "deflate streams", "deflate"},
    {"snappy", "snappy streams", "snappy"},
    {"libarchive", "archives", "archive"},
    {"libzip", "zip files", "zip"},

    {"libpng", "PNG images", "png1[0-9]", "Not a PNG file|PNG file corrupted by ASCII conversion|"},
    {"stb_image", "images", "stb", "bad png sig|unknown image type|"},
    {"libjpeg", "JPEG images", "jpeg", "Bogus Huffman table definition|starts with 0x%02x 0x%02x|"},
    {"libjpeg", "JPEG images", "turbojpeg"},
    {"libtiff", "TIFF images", "tiff", "Cannot read TIFF header|Can not read TIFF directory count|"},
    {"libwebp", "WebP images", "webp", "cannot parse segment header|Frame not displayable.|"},
    {"libwebp", "WebP images", "webp*mux"},
    {"libwebp", "WebP images", "webpdecoder"},
    {"giflib", "GIF images", "gif"},
    {"OpenJPEG", "JPEG 2000 images", "openjp2"},
    {"libjxl", "JPEG XL images", "jxl"},
    {"libheif", "HEIF images", "heif"},
    {"libavif", "AVIF images", "avif"},
    {"JBIG-KIT", "JBIG images", "jbig"},
    {"jbig2dec", "JBIG2 images", "jbig2dec"},
    {"OpenEXR", "EXR images", "OpenEXR*"},
    {"LibRaw", "camera images", "raw"},
    {"librsvg", "SVG images", "rsvg-2"},
    {"libwmf", "WMF images", "wmflite-*"},
    {"GD", "images", "gd"},
    {"gdk-pixbuf", "images", "gdk_pixbuf-*"},
    {"GraphicsMagick", "images", "GraphicsMagick-*"},
    {"ImageMagick", "images", "MagickCore-*"},
    {"libexif", "Exif data", "exif"},
    {"Little CMS", "colour profiles", "lcms2"},

    {"FreeType", "fonts", "freetype"},
    {"HarfBuzz", "fonts", "harfbuzz"},
    {"poppler", "PDF files", "poppler"},
    {"Ghostscript", "PostScript and PDF files", "gs"},

    {"libavcodec", "audio and video streams", "avcodec"},
    {"libavformat", "audio and video files", "avformat"},
    {"libvpx", "VP8 and VP9 video", "vpx"},
    {"libaom", "AV1 video", "aom"},
    {"dav1d", "AV1 video", "dav1d"},
    {"libde265", "HEVC video", "de265"},
    {"Theora", "Theora video", "theoradec"},
    {"libsndfile", "audio files", "sndfile"},
    {"FLAC", "FLAC audio", "FLAC"},
    {"Vorbis", "Vorbis audio", "vorbis"},
    {"Opus", "Opus audio", "opus"},
    {"mpg123", "MP3 audio", "mpg123"},
    {"libopenmpt", "tracker music", "openmpt"},
    {"libass", "subtitles", "ass"},

    {"expat", "XML", "expat", "not well-formed (invalid token)|xml=http://www.w3.org/XML/1998/namespace|"},
    {"expat", "XML", "expatw"},
    {"libxml2", "XML and HTML", "xml2",
     "Extra content at the end of the document|Sequence ']]>' not allowed in content|"},
    {"libxslt", "XSLT", "xslt"},
    {"libyaml", "YAML", "yaml-0"},
    {"json-c", "JSON", "json-c"},
    {"Jansson", "JSON", "jansson"},
    {"cJSON", "JSON", "cjson"},
    {"SQLite", "SQL and databases", "sqlite3",
     "database disk image is malformed|malformed database schema (%s)|"},
    {"PCRE2", "regular expressions", "pcre2-*",
     "unmatched closing parenthesis|quantifier does not follow a repeatable item|"},
    {"libmagic", "any file", "magic"},
    {"nghttp2", "HTTP/2", "nghttp2",
     "Received bad client magic byte string|Header compression/decompression error|"},
    {"llhttp", "HTTP", "llhttp", "Invalid method encountered|HPE_INVALID_CHUNK_SIZE|"},
    {"c-ares", "DNS replies", "cares", "Misformatted DNS reply|"},
};

// The constants are a small part of most files.
std::string_view constants_of(const module_file& module) {
  const Elf64_Shdr section = module.elf().section_named(".rodata");
  return section.sh_size != 0 ? module.elf().loaded_from(section.sh_addr).substr(0, section.sh_size)
                              : module.bytes();
}

bool holds_all(std::string_view constants, std::string_view messages) {
  for (std::size_t end = 0; (end = messages.find('|')) != std::string_view::npos;
       messages.remove_prefix(end + 1)) {
    const std::string message{messages.substr(0, end)};
    if (memmem(constants.data(), constants.size(), message.c_str(), end + 1) == nullptr) return false;
  }
  return true;
}

}  // namespace

const known_parser* parser_with_soname(std::string_view soname) {
  std::string name{detail::name_for_soname(soname)};
  while (true) {
    for (const known_parser& each : known_parsers) {
      if (!name.empty() && fnmatch(each.pattern, name.c_str(), 0) == 0) return &each;
    }
    const std::size_t dash = name.rfind('-');
    if (dash == std::string::npos || !detail::is_copy_in_wheel(soname, "lib" + name.erase(dash)))
      return nullptr;
  }
}

std::vector<const known_parser*> parsers_built_into(const module_file& module) {
  const known_parser* itself = module.elf().is_library() ? parser_with_soname(module.soname()) : nullptr;
  const std::string_view constants = constants_of(module);
  std::vector<const known_parser*> found;
  for (const known_parser& each : known_parsers) {
    if (!each.messages.empty() && (itself == nullptr || itself->name != each.name) &&
        holds_all(constants, each.messages))
      found.push_back(&each);
  }
  return found;
}

}  // namespace compart::cli
