import base64
import gzip
import re
import shutil
from contextlib import suppress
from pathlib import Path

from rig.build import BUILD, compart, protected, status, system_zlib
from rig.load import Load
from rig.server import children_of, family_of, wait_until
from rig.web import Nginx
from support.driving import BACKEND, Case, run, without_notice_on_openssl

PIECE = 16
PAGE = 4_096
SCANNING = ["env", f"LD_LIBRARY_PATH={BUILD}/tests/unmodified/scanning"]


def pieces_of_key(path):
    """Of the secret numbers in both byte orders, and of the part of the file that spells them."""
    text = run("openssl", "rsa", "-in", path, "-text", "-noout").stdout
    found = re.findall(r"^(?:privateExponent|prime\d|exponent\d|coefficient):\n((?: .*\n)+)", text, re.M)
    numbers = [bytes.fromhex(re.sub(r"[:\s]", "", each)) for each in found]
    assert len(numbers) == 6
    lines = path.read_bytes().splitlines()[1:-1]
    assert numbers[0][-PIECE:] in base64.b64decode(b"".join(lines[7:]))
    forms = numbers + [each[::-1] for each in numbers] + lines[7:]
    return {each[start : start + PIECE] for each in forms for start in range(0, len(each) - PIECE + 1, 8)}


def count_pieces(pieces, memory):
    # Most pages are empty or repeat. Each is taken with the start of the next, for a piece that lies across both.
    distinct = b"".join({memory[start : start + PAGE + PIECE] for start in range(0, len(memory), PAGE)})
    return sum(each in distinct for each in pieces)


def without_date(answer):
    code, headers, body = answer
    return code, {**headers, "Date": ""}, body


class StockNginx(Case):
    def started(self, prefix, level=6):
        server = self.enterContext(Nginx(level))
        server.start(prefix)
        return server

    def protected_server(self):
        return self.started(protected(BACKEND, "--control", "--safe", "openssl"))

    def test_responses_are_the_same(self):
        plain, server = self.started([]), self.protected_server()
        for path in ("/1.txt", "/8.txt", "/64.txt", "/1024.txt", "/missing"):
            self.assertEqual(without_date(server.ask(path)), without_date(plain.ask(path)))
        self.assertEqual(gzip.decompress(server.ask("/64.txt")[2]), (server.folder / "www/64.txt").read_bytes())
        outcome = Load(server, "/8.txt", [plain.ask("/8.txt")[2]], 2).finish()
        self.assertEqual(outcome.failed, 0)
        workers = status(server.pid)["workers"]
        self.assertEqual([each["libraries"][0]["backend"] for each in workers], [BACKEND] * 2)
        self.assertGreater(sum(each["calls"] for each in workers), 3 * outcome.requests)
        self.assertNotIn("compart: ", without_notice_on_openssl(server.log))

    def pieces_found(self, prefix, by_password=False):
        server = self.started(SCANNING + prefix)
        loot = server.folder / "loot"
        loot.touch()
        loot.chmod(0o666)
        (server.folder / "www/order.txt").write_text(f"scan to {loot}\0" + "and so on " * 20)
        server.ask("/8.txt")
        # Each comes just after a handshake.
        for _ in range(4):
            if by_password:
                login = ["--user", f"user:scan to {loot}", "--cacert", server.folder / "cert.pem", "--noproxy", "*"]
                self.passed("curl", "--fail", *login, f"https://127.0.0.1:{server.port}/private/1.txt")
            else:
                server.ask("/order.txt")
        memory = loot.read_bytes()
        self.assertIn(str(server.folder).encode() + b"/nginx.conf", memory, "the scan missed the heap")
        return count_pieces(pieces_of_key(server.folder / "key.pem"), memory)

    def test_a_scanning_zlib_finds_no_piece_of_the_key(self):
        if BACKEND == "process":
            return self.check_helpers_hold_no_piece()
        self.assertGreater(self.pieces_found([]), 50)
        if BACKEND == "sealed":
            return self.check_scan_is_stopped()
        self.assertGreater(self.pieces_found(protected(BACKEND)), 50)
        self.assertEqual(self.pieces_found(protected(BACKEND, "--safe", "openssl")), 0)

    def test_a_scanning_library_with_no_wrapper_finds_no_piece_of_the_key(self):
        backends = f"{BACKEND},mprotect"
        self.assertGreater(self.pieces_found(protected(backends, "--safe", "openssl"), True), 50)
        self.assertEqual(
            self.pieces_found(protected(backends, "--safe", "openssl", "--gate", "libcrypt.so.1"), True), 0
        )

    def check_scan_is_stopped(self):
        server = self.started([*SCANNING, "COMPART_ON_VIOLATION=fail", *protected(BACKEND)])
        (server.folder / "www/order.txt").write_text(f"scan to {self.folder}/loot\0" + "and so on " * 20)
        with self.assertRaises(ConnectionError):
            server.ask("/order.txt")
        self.assertRegex(server.log, "violation in zlib:deflate: forbidden system call openat of .*/loot")
        self.assertEqual(server.ask("/8.txt")[0], 200)

    def check_helpers_hold_no_piece(self):
        """A helper may not open a file, so the test reads the memory for it."""
        server = self.protected_server()
        Load(server, "/8.txt", [], 1).finish()
        pieces, workers = pieces_of_key(server.folder / "key.pem"), children_of(server.pid)
        helpers = set(family_of(server.pid)) - {server.pid, *workers}
        self.assertTrue(helpers)
        for pid, has_key in [(workers[0], True), *((each, False) for each in helpers)]:
            self.assertEqual(count_pieces(pieces, memory_of(pid)) > 0, has_key)

    def test_repairs_under_load(self):
        server = self.protected_server()
        usual = server.ask("/8.txt")
        fast = self.started([], level=1).ask("/8.txt")[2]
        shutil.copy(system_zlib(), self.folder / "newer.so.1")
        load = self.enterContext(Load(server, "/8.txt", [usual[2], fast], 600))

        def while_in_force(name, check, *command):
            self.assertIn("and the same in 2 workers", compart(command[0], server.pid, *command[1:]))
            for _ in range(6):
                check(server.ask("/8.txt"))
            load.wait_for_answers()
            compart("revert", server.pid, name)
            for _ in range(6):
                self.assertEqual(without_date(server.ask("/8.txt")), without_date(usual))

        def is_upgraded(_):
            for worker in status(server.pid)["workers"]:
                [zlib] = (each for each in worker["libraries"] if each["name"] == "zlib")
                serving = [each for each in zlib["copies"] if each["takes_new_handles"]]
                self.assertEqual(serving[0]["upgrade"], "newer")

        self.assertNotEqual(usual[2], fast)
        while_in_force(
            "best_speed", lambda got: self.assertEqual(got[2], fast), "apply", BUILD / "examples/best_speed.so"
        )
        while_in_force("newer", is_upgraded, "upgrade", "zlib", self.folder / "newer.so.1")
        while_in_force(
            "no_dates",
            lambda got: self.assertEqual(got[1]["Last-Modified"], "Thu, 01 Jan 1970 00:00:00 GMT"),
            "apply",
            BUILD / "examples/no_dates.so",
        )
        outcome = load.stop()
        self.assertEqual(outcome.failed, 0, server.log)
        self.assertGreater(outcome.requests, 50)

    def test_reload_keeps_the_patches(self):
        server = self.protected_server()
        compart("apply", server.pid, BUILD / "examples/no_dates.so")
        old = set(children_of(server.pid))
        self.passed(*server.command, "-s", "reload")
        wait_until(lambda: len(now := set(children_of(server.pid))) == 2 and not now & old)
        self.assertIn("1970", server.ask("/8.txt")[1]["Last-Modified"])
        self.assertIn("2 workers", compart("revert", server.pid, "no_dates"))
        self.assertIn("2001", server.ask("/8.txt")[1]["Last-Modified"])


def memory_of(pid):
    parts = []
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        for first, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M):
            memory.seek(int(first, 16))
            # Shared memory is mapped past the end of its file.
            with suppress(OSError):
                parts.append(memory.read(min(int(end, 16) - int(first, 16), 16 << 20)))
    return b"".join(parts)
