#include <fmt/ranges.h>
#include <sys/wait.h>

#include <compart/control.hpp>
#include <compart/zlib.hpp>
#include <random>
#include <thread>

#include "support/patches.hpp"

namespace {

namespace fs = std::filesystem;

// Fails the child unless the command ends with that status and says that.
void expect_command(std::vector<std::string> words, int status, const std::string& message) {
  words.insert(words.begin(), built("bin/compart"));
  const ending end = run(words);
  const bool right = end.exit_code == status && end.says(message);
  if (!right)
    fmt::print("{} should say {:?}, but ended with {}: {}", fmt::join(words, " "), message, end.exit_code,
               end.output);
  EXPECT(right);
}

std::string own_pid() { return std::to_string(getpid()); }
uLong three_as_patched() { return adler32(3, reinterpret_cast<const Bytef*>(""), 0); }

void wait_for_result(uLong expected) {
  while (three_as_patched() != expected) std::this_thread::sleep_for(std::chrono::milliseconds{2});
}

compart::detail::owned_descriptor connect_to_self() {
  compart::detail::owned_descriptor link{socket(AF_UNIX, SOCK_STREAM, 0)};
  const compart::detail::socket_address address{"@compart-" + own_pid()};
  EXPECT(connect(link.get(), address.get(), address.size) == 0);
  return link;
}

std::string answer_on(const compart::detail::owned_descriptor& link) {
  char text[500] = {};
  EXPECT(recv(link.get(), text, sizeof text - 1, 0) > 0);
  return text;
}

std::string as_windows_saves(const std::string& path) {
  return "\xEF\xBB\xBF" + with_replaced(file_content(path), "\n", "\r\n") + "\r\n";
}

std::string failure_to_start(const compart::control_settings& settings) {
  try {
    const compart::control_server control{settings};
    return "";
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

}  // namespace

TEST_CASE("an operator applies a patch, sees it in the status, and takes it back", "[any]") {
  const ending end = in_child([] {
    const temporary_folder folder;
    fs::current_path(folder / "");
    fs::copy_file(patch_path("tenfold"), "my fix.v2.so");
    expect_command({"status", own_pid()}, 1, "has no control server");
    const compart::control_server control;
    expect_command({"apply", own_pid(), "my fix.v2.so"}, 0, "\"my fix\" applied");
    EXPECT(three_as_patched() == 30 && compart::is_patch_in_force("my fix"));
    expect_command({"status", own_pid()}, 0,
                   "sha256 " + run({"sha256sum", "my fix.v2.so"}).output.substr(0, 64));
    const auto status =
        nlohmann::json::parse(run({built("bin/compart"), "status", own_pid(), "--json"}).output);
    EXPECT(status["backend"] == compart::backend_name() && status["patches"][0]["functions"].size() == 2 &&
           status["calls"] == 1);
    expect_command({"revert", own_pid(), "my fix"}, 0, "reverted");
    expect_command({"revert", own_pid(), "my fix"}, 1, "has no patch, upgrade or hardening of that name");
    expect_command({"apply", own_pid(), "absent.so"}, 1, "No such file");
    expect_command({"apply", own_pid(), "/dev/zero"}, 1, "not a regular file");
    expect_command({"apply", "zero", "my fix.v2.so"}, 2, "PID");
    EXPECT(three_as_patched() == 3 && !compart::is_patch_in_force("my fix"));
  });
  check_passed(end);
  CHECK(end.says("compart: \"my fix\" applied"));
  CHECK(count_of(end.output, fmt::format(" (for user {}, process ", getuid())) == 3);
  CHECK(end.says("it does not reach the calls inside the isolated copy of") == is_isolated());
  CHECK(count_of(end.output, "; sha256 ") == 2);
}

TEST_CASE("with trusted keys only a file that is signed, unchanged, under its name and in time is loaded",
          "[once]") {
  const ending end = in_child([] {
    const temporary_folder folder;
    fs::current_path(folder / "");
    for (const char* name : {"one", "two", "stranger"}) expect_command({"keygen", name}, 0, "wrote");
    expect_command({"keygen", "one"}, 1, "File exists");
    EXPECT(fs::status("one.key").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    save("trusted", "# ours\n" + as_windows_saves("one.pub") + as_windows_saves("two.pub"));
    save("two.key", as_windows_saves("two.key"));
    const compart::control_server control{{.trusted_keys = "trusted"}};
    fs::current_path("/");

    const std::string file = folder / "fix.so", good = file_content(patch_path("additions"));
    const auto sign_with = [&](const std::string& key) {
      expect_command({"sign", "--key", folder / key, file}, 0, "wrote");
    };
    const auto refused = [&](const char* cause) { expect_command({"apply", own_pid(), file}, 1, cause); };
    save(file, good);
    refused("it is not signed");
    sign_with("stranger.key");
    refused("which is not trusted");
    sign_with("one.key");
    const std::string signature = file_content(file + ".sig");
    save(file, with_replaced(good, "all is well", "all is lost"));
    refused("has changed since it was signed");
    save(file + ".sig", with_replaced(signature, compart::detail::sha256_of(good),
                                      compart::detail::sha256_of(file_content(file))));
    refused("is not genuine");
    save(file, good);
    save(file + ".sig", signature.substr(0, 100));
    refused("signature file is damaged");
    const compart::detail::key_pair key{
        compart::detail::read_keys(folder / "one.key", "compart-secret-1")[0]};
    save(file + ".sig", make_signature_file({"other", compart::detail::sha256_of(good), 0}, key));
    refused("signed under the name \"other\"");
    save(file + ".sig", make_signature_file({"fix", compart::detail::sha256_of(good), 86'400}, key));
    refused("expired at 1970-01-02 00:00:00 UTC");
    expect_command({"sign", "--key", folder / "one.pub", file}, 1, "is a public key");
    expect_command({"sign", "--key", folder / "one.key", "--expires", "2099-02-30", file}, 1,
                   "is not a date");

    fmt::print("none ran so far\n");
    expect_command({"sign", "--key", folder / "two.key", "--expires", "2099-01-31", file}, 0, "wrote");
    save(file + ".sig", as_windows_saves(file + ".sig"));
    expect_command({"apply", own_pid(), file}, 0, "applied");
  });
  check_passed(end);
  CHECK(end.says("none ran so far\nconstructor of additions"));
  CHECK(count_of(end.output, "constructor of additions") == 1);
}

TEST_CASE("a watched folder is applied at the start, and follows additions, swaps and removals") {
  check_passed(in_child([] {
    const temporary_folder folder;
    fs::current_path(folder / "");
    expect_command({"keygen", "ops"}, 0, "wrote");
    const auto stage = [](const std::string& version, const char* patch, const char* file) {
      fs::create_directories(version);
      fs::copy_file(patch_path(patch), version + file);
      expect_command({"sign", "--key", "ops.key", version + file}, 0, "wrote");
    };
    // As Kubernetes lays it out.
    stage("patches/..1/", "tenfold", "fix.so");
    fs::create_directory_symlink("..1", "patches/..data");
    fs::create_symlink("..data/fix.so", "patches/fix.so");
    fs::create_symlink("..data/fix.so.sig", "patches/fix.so.sig");
    const compart::control_server control{
        {.socket = "off", .patch_dir = "patches", .trusted_keys = "ops.pub"}};
    EXPECT(three_as_patched() == 30 && compart::is_patch_in_force("fix"));
    expect_command({"status", own_pid()}, 1, "has no control server");

    stage("patches/..2/", "plus_one", "fix.so");
    fs::create_directory_symlink("..2", "patches/..next");
    fs::rename("patches/..next", "patches/..data");
    wait_for_result(4);

    // Half written, then whole, and its signature last.
    stage("staged/", "tenfold", "late.so");
    save("patches/late.so", file_content("staged/late.so").substr(0, 5'000));
    save("patches/late.so", file_content("staged/late.so"));
    fs::remove("patches/fix.so");
    wait_for_result(3);
    fs::copy_file("staged/late.so.sig", "patches/late.so.sig");
    wait_for_result(30);

    fs::rename("patches", "gone");
    stage("patches/", "plus_one", "anew.so");
    wait_for_result(4);
  }));
}

TEST_CASE("a file in the watched folder is tried again once its key is trusted", "[once]") {
  const ending end = in_child([] {
    const temporary_folder folder;
    fs::current_path(folder / "");
    for (const char* name : {"old", "new"}) expect_command({"keygen", name}, 0, "wrote");
    fs::create_directory("patches");
    fs::copy_file(patch_path("tenfold"), "patches/fix.so");
    expect_command({"sign", "--key", "new.key", "patches/fix.so"}, 0, "wrote");
    const compart::control_server control{{.patch_dir = "patches", .trusted_keys = "old.pub"}};
    EXPECT(three_as_patched() == 3);
    save("both.pub", file_content("old.pub") + file_content("new.pub"));
    fs::rename("both.pub", "old.pub");
    wait_for_result(30);
  });
  check_passed(end);
  CHECK(count_of(end.output, "which is not trusted") == 1);
}

TEST_CASE("upgrades and Python patches come by the command and by the folder", "[once][python]") {
  check_passed(in_child([] {
    const temporary_folder folder;
    fs::current_path(folder / "");
    expect_command({"keygen", "ops"}, 0, "wrote");
    fs::create_directory("patches");
    fs::copy_file(file_of("libz.so.1"), "patches/libz.so.1.9");
    save("patches/five.py", "import compart\n@compart.patch\ndef adler32(*_):\n    return 5\n");
    for (const char* file : {"patches/libz.so.1.9", "patches/five.py"})
      expect_command({"sign", "--key", "ops.key", file}, 0, "wrote");
    const compart::control_server control{{.patch_dir = "patches", .trusted_keys = "ops.pub"}};
    EXPECT(three_as_patched() == 5 && compart::is_patch_in_force("libz"));
    z_stream stream{};
    inflateInit(&stream);
    fs::rename("patches/libz.so.1.9", "libz.so.1.9");
    fs::rename("patches/five.py", "five.py");
    wait_for_result(3);
    expect_command({"status", own_pid()}, 0, "unloading \"libz\" waits for 1 open handle to be closed");

    expect_command({"upgrade", own_pid(), "zlib", "libz.so.1.9"}, 1, "it is not signed");
    for (const char* file : {"libz.so.1.9", "five.py"})
      expect_command({"sign", "--key", "ops.key", file}, 0, "wrote");
    expect_command({"upgrade", own_pid(), "zlib", "libz.so.1.9", "--only", "absent"}, 1, "does not have");
    expect_command({"upgrade", own_pid(), "zlib", "libz.so.1.9", "--deadline", "-1"}, 2, "--deadline");
    expect_command({"upgrade", own_pid(), "zlib", "libz.so.1.9", "--deadline", "0"}, 0,
                   "moved zlib from version");
    EXPECT(inflateReset(&stream) == Z_STREAM_ERROR && inflateEnd(&stream) == Z_OK);
    expect_command({"apply", own_pid(), "five.py"}, 0, "applied");
    EXPECT(three_as_patched() == 5);
  }));
}

// What users have stored must go on working, so these files and numbers never change.
TEST_CASE("keys, signatures and patches of format 1 are read", "[once][python]") {
  namespace detail = compart::detail;
  static_assert(sizeof(detail::patch_claim) == 384 && offsetof(detail::patch_claim, function) == 40 &&
                offsetof(detail::patch_claim, text) == 128 && sizeof(detail::patch_link<void*>) == 24 &&
                offsetof(detail::patch_services, retired) == 16);
  check_passed(in_child([] {
    const std::string stored = SOURCE_DIR "/tests/control/format1/";
    EXPECT(detail::key_pair{detail::read_keys(stored + "test.key", "compart-secret-1")[0]}.open ==
           detail::read_keys(stored + "test.pub", "compart-public-1")[0]);
    const compart::control_server control{{.patch_dir = stored, .trusted_keys = stored + "test.pub"}};
    EXPECT(three_as_patched() == 5);
  }));
}

TEST_CASE("garbage and stalled clients get an answer, and hold up nobody", "[once]") {
  check_passed(in_child([] {
    const compart::control_server control;
    const auto stalled = connect_to_self();
    compart::detail::send_all(stalled.get(), R"({"version":1,"command":"apply","name":"a","size":10})"
                                             "\nhalf");
    const std::pair<std::string, const char*> cases[] = {
        {"GET / HTTP/1.1\r\n\r\n", "not a request"},
        {std::string(8'000, '[') + std::string(8'000, ']') + "\n", "not a request"},
        {std::string(20'000, 'x'), "longer than 16 KiB"},
        {R"({"version":1,"command":"apply","size":-1})"
         "\n",
         "larger than the limit"},
        {R"({"version":1,"command":"status","deadline":1e99})"
         "\n",
         "not a request"},
        {R"({"version":4294967297,"command":"status"})"
         "\n",
         "cannot talk to each other"},
        {R"({"version":2})"
         "\n",
         "cannot talk to each other"},
        {R"({"version":1,"command":"revert","name":"a\nb"})"
         "\n",
         "cannot name a patch"},
        {R"({"version":1,"command":"dance"})"
         "\n",
         "no command"}};
    for (const auto& [garbage, cause] : cases) {
      const auto link = connect_to_self();
      compart::detail::send_all(link.get(), garbage);
      EXPECT(answer_on(link).find(cause) != std::string::npos);
    }
    expect_command({"status", own_pid()}, 0, "library zlib " ZLIB_VERSION);
    EXPECT(answer_on(stalled).find("more than 5 s") != std::string::npos);
  }));
}

TEST_CASE("another user is refused", "[once][fork]") {
  if (geteuid() != 0) {
    WARN("skipped: this needs root, to become another user");
    return;
  }
  check_passed(in_child([] {
    const compart::control_server control;
    const compart::detail::socket_address address{"@compart-" + own_pid()};
    if (int status = 0; fork() != 0) return EXPECT(wait(&status) > 0 && status == 0);
    const compart::detail::owned_descriptor link{socket(AF_UNIX, SOCK_STREAM, 0)};
    EXPECT(setuid(54'321) == 0 && connect(link.get(), address.get(), address.size) == 0);
    _exit(answer_on(link).find("only root may control this process") != std::string::npos ? 0 : 1);
  }));
}

TEST_CASE("the socket can be a file, and settings that cannot work are refused", "[once]") {
  check_passed(in_child([] {
    const temporary_folder folder;
    const std::string place = folder / "control socket";
    {
      const compart::control_server control{{.socket = place}};
      expect_command({"status", "--socket", place, own_pid()}, 0, "unsigned patches allowed");
      expect_command({"status", "--socket", place, "1"}, 1, "belongs to process " + own_pid());
      EXPECT(failure_to_start({.socket = place}).find("Address already in use") != std::string::npos);
    }
    EXPECT(!fs::exists(place));
    EXPECT(failure_to_start({.patch_dir = "/"}).find("needs trusted keys") != std::string::npos);
    EXPECT(failure_to_start({.trusted_keys = SOURCE_DIR "/CMakeLists.txt"}).find("line 1 of") !=
           std::string::npos);
    setenv("COMPART_TRUSTED_KEYS", "/other", 1);
    EXPECT(failure_to_start({.trusted_keys = "/ours", .forbid_weakening = true}).find("forbids that") !=
           std::string::npos);
  }));
}

TEST_CASE("the control server runs beside a SAFE stack under mprotect", "[mprotect]") {
  check_passed(in_child([] {
    compart::run_on_safe_stack([] {
      const compart::control_server control;
      expect_command({"apply", own_pid(), patch_path("tenfold")}, 0, "applied");
      EXPECT(three_as_patched() == 30);
    });
  }));
}

TEST_CASE("the readers of requests, keys and signatures survive random damage", "[once]") {
  namespace detail = compart::detail;
  const detail::key_pair key{{1, 2, 3}};
  const std::string hash = detail::sha256_of("");
  const std::pair<std::string, std::function<void(const std::string&)>> readers[] = {
      {R"({"version":1,"command":"apply","name":"a","signature":"b","size":4})"
       "\nfile",
       [](const std::string& text) { detail::request_reader{}.add(text); }},
      {"compart-public-1 " + detail::to_hex(key.open) + " a note\n",
       [](const std::string& text) { detail::parse_keys(text, "compart-public-1", ""); }},
      {make_signature_file({"a", hash, 0}, key),
       [&](const std::string& text) { detail::check_signature(text, "a", hash, {key.open}); }}};
  std::mt19937 random{1};
  for (const auto& [good, read] : readers) {
    read(good);
    int refused = 0;
    for (int round = 0; round < 3'000; ++round) {
      std::string damaged = good;
      damaged.replace(random() % good.size(), random() % 3, random() % 3, static_cast<char>(random()));
      try {
        read(damaged);
      } catch (const std::runtime_error&) {
        ++refused;
      }
    }
    CHECK(refused > 1'500);
  }
}
