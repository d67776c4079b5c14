#include <compart/expat.hpp>

#include "wrappers/script.hpp"

#define EXPAT(name) PLAIN_OR_WRAPPED(play.wrapped, "libexpat.so.1", name)

namespace {

struct listener {
  script* play;
  XML_Parser parser;
};

script& play_of(void* user) { return *static_cast<listener*>(user)->play; }

std::string document(script& play) {
  std::string text = fmt::format(R"(<?xml version="1.0" encoding="{}"?>
<!DOCTYPE a [<!ELEMENT a (b|(c,d+)*)><!ATTLIST a k CDATA "v"><!ENTITY in "side"><!ENTITY out SYSTEM "out.xml">]>
<a xmlns:n="space">)",
                                 play.one_in(3) ? "own" : "UTF-8");
  for (int piece = play.between(0, 40); piece != 0; --piece) {
    const char* const pieces[] = {"<n:b x='1' y='two'/>",
                                  "words &in; &#233;",
                                  "<![CDATA[<raw>]]>",
                                  "<!-- note -->",
                                  "<?do it?>",
                                  "&out;",
                                  "<pause/>",
                                  "<switch/>"};
    text += pieces[play.below(std::size(pieces))];
  }
  return text + "</a>";
}

void note_model(script& play, const XML_Content& model) {
  play.note("model", static_cast<int>(model.type), or_null(model.name));
  for (const XML_Content& child : std::span{model.children, model.numchildren}) note_model(play, child);
}

void on_element(void* user, const char* name, const char** attributes) {
  script& play = play_of(user);
  XML_Parser parser = static_cast<listener*>(user)->parser;
  play.note("element", name, EXPAT(XML_GetCurrentByteIndex)(parser), XML_GetUserData(parser) == user);
  for (; *attributes != nullptr; ++attributes) play.note("attribute", *attributes);
  if (std::string_view{name} == "pause")
    play.note("stop", static_cast<int>(EXPAT(XML_StopParser)(parser, XML_TRUE)));
  if (std::string_view{name} == "switch") EXPAT(XML_SetUserData)(parser, play.place(listener{&play, parser}));
}

int on_entity(XML_Parser parser, const char* context, const char* /*base*/, const char* system,
              const char* /*public_name*/) {
  script& play = play_of(XML_GetUserData(parser));
  XML_Parser inner = EXPAT(XML_ExternalEntityParserCreate)(parser, play.text(context), nullptr);
  play.note("entity", system, static_cast<int>(EXPAT(XML_Parse)(inner, play.text("far away"), 8, 1)));
  EXPAT(XML_ParserFree)(inner);
  return XML_STATUS_OK;
}

int on_encoding(void* user, const char* name, XML_Encoding* info) {
  play_of(user).note("encoding", name);
  for (int byte = 0; byte < 256; ++byte) info->map[byte] = byte < 128 ? byte : -2;
  info->data = play_of(user).place(*static_cast<listener*>(user));
  info->convert = [](void*, const char* text) { return 0x100 + (text[1] & 0x7F); };
  info->release = [](void* own) { play_of(own).note("released"); };
  return XML_STATUS_OK;
}

XML_Parser make_parser(script& play) {
  // With the gate, these hooks give SAFE memory.
  static constexpr XML_Memory_Handling_Suite in_safe{
      compart::safe_alloc,
      [](void* old, std::size_t size) {
        void* block = compart::safe_alloc(size);
        if (old != nullptr) std::memcpy(block, old, compart::detail::within_block(number_of(old), size));
        compart::safe_free(old);
        return block;
      },
      compart::safe_free};
  const XML_Memory_Handling_Suite hooks =
      play.one_in(2) && play.wrapped ? in_safe
                                     : XML_Memory_Handling_Suite{std::malloc, std::realloc, std::free};
  XML_Parser parser = play.one_in(2) ? EXPAT(XML_ParserCreateNS)(nullptr, '|')
                                     : EXPAT(XML_ParserCreate_MM)(nullptr, play.place(hooks), play.text("|"));
  EXPAT(XML_SetUserData)(parser, play.place(listener{&play, parser}));
  EXPAT(XML_SetElementHandler)
  (parser, on_element, [](void* user, const char* name) { play_of(user).note("end", name); });
  EXPAT(XML_SetCharacterDataHandler)
  (parser, [](void* user, const char* text, int size) {
    play_of(user).note("text", std::string(text, static_cast<std::size_t>(size)));
  });
  EXPAT(XML_SetProcessingInstructionHandler)
  (parser, [](void* user, const char* a, const char* b) { play_of(user).note("instruction", a, b); });
  EXPAT(XML_SetEntityDeclHandler)
  (parser, [](void* user, const char* name, int, const char* value, int size, const char*, const char* system,
              const char*, const char*) {
    play_of(user).note("declared", name, digest(value, static_cast<std::size_t>(size)), or_null(system));
  });
  EXPAT(XML_SetElementDeclHandler)
  (parser, [](void* user, const char*, XML_Content* model) {
    note_model(play_of(user), *model);
    PLAIN_OR_WRAPPED(play_of(user).wrapped, "libexpat.so.1", XML_FreeContentModel)
    (static_cast<listener*>(user)->parser, model);
  });
  EXPAT(XML_SetExternalEntityRefHandler)(parser, on_entity);
  EXPAT(XML_SetUnknownEncodingHandler)(parser, on_encoding, play.place(listener{&play, parser}));
  return parser;
}

}  // namespace

TEST_CASE("expat behaves as the plain library's", "[any][property]") {
  check_script([](script& play) {
    const std::string text = document(play);
    bytes content{text.begin(), text.end()};
    play.maybe_corrupt(content);
    XML_Parser parser = make_parser(play);
    XML_Status status = XML_STATUS_OK;
    for (std::span<const unsigned char> left = content; status == XML_STATUS_OK && !left.empty();) {
      const auto piece = left.first(std::min(1 + play.size_up_to(9), left.size()));
      const int size = static_cast<int>(piece.size()), last = piece.size() == left.size() ? 1 : 0;
      left = left.subspan(piece.size());
      if (play.one_in(2)) {
        status = EXPAT(XML_Parse)(parser, reinterpret_cast<char*>(play.copy(piece)), size, last);
      } else {
        std::memcpy(EXPAT(XML_GetBuffer)(parser, size), piece.data(), piece.size());
        status = EXPAT(XML_ParseBuffer)(parser, size, last);
      }
      while (status == XML_STATUS_SUSPENDED) status = EXPAT(XML_ResumeParser)(parser);
    }
    auto* state = play.place(XML_ParsingStatus{});
    EXPAT(XML_GetParsingStatus)(parser, state);
    play.note("ended", static_cast<int>(state->parsing),
              or_null(EXPAT(XML_ErrorString)(EXPAT(XML_GetErrorCode)(parser))),
              EXPAT(XML_GetCurrentLineNumber)(parser));
    EXPAT(XML_ParserFree)(parser);
    play.note("version", EXPAT(XML_ExpatVersionInfo)().minor, EXPAT(XML_GetFeatureList)()->name);
  });
}

TEST_CASE("the XML_GetUserData macro cannot be led into SAFE", "[in_process]") {
  check_stopped(
      [] {
        XML_Parser parser = XML_ParserCreate(nullptr);
        *reinterpret_cast<void**>(parser) = secret_in_safe();
        XML_Parse(parser, "<a/>", 4, 1);
        XML_ParserFree(parser);
      },
      "expat:XML_Parse", "points into SAFE");
}

TEST_CASE("a content model as deep as the input likes is checked without recursion") {
  const std::string text =
      "<!DOCTYPE a [<!ELEMENT a " + std::string(300'000, '(') + "b" + std::string(300'000, ')') + ">]><a/>";
  XML_Parser parser = XML_ParserCreate(nullptr);
  XML_UseParserAsHandlerArg(parser);
  XML_SetElementDeclHandler(parser, [](void* own, const char*, XML_Content* model) {
    XML_FreeContentModel(static_cast<XML_Parser>(own), model);
  });
  CHECK(XML_Parse(parser, text.data(), static_cast<int>(text.size()), 1) == XML_STATUS_OK);
  XML_ParserFree(parser);
}

TEST_CASE("content models that an allocator hook puts side by side are each freed", "[any]") {
  static XML_Content neighbours[16];
  static std::size_t given;
  static std::vector<XML_Content*> models, freed;
  static const auto is_neighbour = [](void* block) {
    return number_of(block) - number_of(neighbours) < sizeof neighbours;
  };
  const XML_Memory_Handling_Suite hooks{
      [](std::size_t size) {
        // Downwards, so that each ends where the one before it starts.
        const bool is_model = size == sizeof(XML_Content) && given < std::size(neighbours);
        return is_model ? &neighbours[std::size(neighbours) - ++given] : std::malloc(size);
      },
      [](void* block, std::size_t size) { return is_neighbour(block) ? nullptr : std::realloc(block, size); },
      [](void* block) {
        is_neighbour(block) ? freed.push_back(static_cast<XML_Content*>(block)) : std::free(block);
      }};
  const std::string_view text = "<!DOCTYPE a [<!ELEMENT a EMPTY><!ELEMENT b EMPTY><!ELEMENT c EMPTY>]><a/>";
  XML_Parser parser = XML_ParserCreate_MM(nullptr, &hooks, nullptr);
  XML_SetElementDeclHandler(parser, [](void*, const char*, XML_Content* model) { models.push_back(model); });
  CHECK(XML_Parse(parser, text.data(), static_cast<int>(text.size()), 1) == XML_STATUS_OK);
  REQUIRE(models.size() == 3);
  freed.clear();
  for (XML_Content* model : models) XML_FreeContentModel(parser, model);
  CHECK(freed == models);
  XML_ParserFree(parser);
}

TEST_CASE("a poisoned parser answers its error getters, and poisons the parent whose memory it shares") {
  check_passed(in_child(
      [] {
        XML_Parser parent = XML_ParserCreate(nullptr);
        XML_SetUserData(parent, secret_in_safe());
        XML_Parser child = XML_ExternalEntityParserCreate(parent, "", nullptr);
        EXPECT(XML_Parse(child, reinterpret_cast<char*>(unreadable()), 10, 0) == XML_STATUS_ERROR);
        EXPECT(XML_ErrorString(XML_GetErrorCode(child)) != nullptr && XML_GetCurrentLineNumber(child) == 0);
        EXPECT(XML_GetUserData(child) == secret_in_safe());
        XML_ParserFree(child);
        EXPECT(compart::is_poisoned(parent) && XML_GetUserData(parent) == secret_in_safe() &&
               XML_Parse(parent, "<a/>", 4, 1) == XML_STATUS_ERROR);
        XML_ParserFree(parent);
        EXPECT(!compart::is_poisoned(parent) && compart::stats().violations == 1);
      },
      failing));
}
