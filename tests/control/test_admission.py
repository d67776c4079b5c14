"""Who may control a process, across namespaces, changes of user and the reuse of numbers."""

import json
import os
import re
import shutil
import socket
import sys
from pathlib import Path

from rig.build import BUILD
from rig.server import children_of
from support.driving import Case, run

OWNER, STRANGER, NOBODY = 54321, 54322, 65534
AS_PID_1 = ["unshare", "--pid", "--fork", "--kill-child"]

# Leaves its socket to a child, and has its own number given to an innocent process.
SQUATTER = r"""
import os, socket, subprocess, sys
if (first := os.fork()) == 0:
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"\0compart-{os.getpid()}")
    listener.listen()
    if os.fork() != 0:
        os._exit(0)
    while True:
        link = listener.accept()[0]
        print("got", len(link.recv(1 << 20)), flush=True)
        link.sendall(b'{"result":"applied"}\n')
        link.close()
os.waitpid(first, 0)
with open("/proc/sys/kernel/ns_last_pid", "w") as last:
    last.write(str(first - 1))
assert subprocess.Popen(["sleep", "600"]).pid == first
sys.exit(subprocess.run([sys.argv[1], "apply", str(first), sys.argv[2]]).returncode)
"""


def as_user(user):
    return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]


def in_user_namespace(seen_as):
    return [*as_user(OWNER), "unshare", "--user", f"--map-user={seen_as}", f"--map-group={seen_as}", "--keep-caps"]


class Admission(Case):
    def setUp(self):
        if run(*in_user_namespace(0), *AS_PID_1, "--mount-proc", "true").returncode != 0:
            self.skipTest("it needs root, and user namespaces for other users")
        super().setUp()
        # Other users may have no way into the build.
        self.folder.chmod(0o777)
        for part in ("bin", "libexec"):
            shutil.copytree(BUILD / part, self.folder / part)
        for file in ("unmodified/forking", "patches/tenfold.so", "patches/plus_one.so"):
            shutil.copy(BUILD / "tests" / file, self.folder)
        self.compart = self.folder / "bin/compart"
        self.signed, self.unsigned = self.folder / "tenfold.so", self.folder / "plus_one.so"
        self.passed(self.compart, "keygen", self.folder / "ops")
        self.passed(self.compart, "sign", "--key", self.folder / "ops.key", self.signed)
        self.keys = f"COMPART_TRUSTED_KEYS={self.folder}/ops.pub"

    def start(self, around, *variables):
        """Returns the program, and its number as it is seen from here."""
        gated = ["env", "-C", self.folder, *variables, self.compart, "run", "--control", "--", "./forking"]
        program = self.converse(*around, *gated)
        return program, children_of(program.process.pid)[0] if "--fork" in around else program.pid

    def apply(self, user, *words):
        ended = run(*as_user(user), self.compart, "apply", *words)
        return ended.stdout + ended.stderr

    def test_pid_1_takes_only_signed_patches_from_its_own_user_and_passes_them_on(self):
        for around, owner in (
            ([*AS_PID_1, "--mount-proc"], 0),
            (AS_PID_1, 0),
            ([*in_user_namespace(0), *AS_PID_1, "--mount-proc"], OWNER),
            ([*in_user_namespace(1000), *AS_PID_1, "--mount-proc"], OWNER),
        ):
            with self.subTest(around=around):
                program, pid = self.start(around, self.keys)
                with program:
                    self.assertEqual(program.pid, 1)
                    program("fork")
                    program("fork")
                    self.assertIn("it is not signed", self.apply(owner, pid, self.unsigned))
                    self.assertIn("may control this process", self.apply(STRANGER, pid, self.signed))
                    self.assertEqual(program("values"), "13 13 13")
                    self.assertIn("applied, and the same in 2 workers", self.apply(owner, pid, self.signed))
                    self.assertEqual(program("values"), "130 130 130")

    def test_a_container_that_maps_no_root_is_reached_by_root_and_its_owner(self):
        inner = ["unshare", "--user", "--map-user=4242", "--map-group=4242"]
        for network in ([], ["--net"]):
            for user in (OWNER, 0):
                with self.subTest(network=network, user=user):
                    program, pid = self.start([*in_user_namespace(0), *network, *inner])
                    with program:
                        self.apply(STRANGER, pid, self.signed)
                        self.assertEqual(program("values"), "13")
                        self.assertIn("applied", self.apply(user, pid, self.signed))
                        self.assertEqual(program("values"), "130")

    def test_the_overflow_user_does_not_stand_for_unmapped_users(self):
        program, pid = self.start([*in_user_namespace(NOBODY), *AS_PID_1, "--mount-proc"])
        self.assertIn("Set COMPART_CONTROL_SOCKET to a path", self.apply(STRANGER, pid, self.unsigned))
        self.assertEqual(program("values"), "13")

    def test_the_overflow_user_is_let_in_by_a_socket_that_only_it_can_open(self):
        place = self.folder / "control"
        around = [*in_user_namespace(NOBODY), *AS_PID_1, "--mount-proc"]
        program, pid = self.start(around, f"COMPART_CONTROL_SOCKET={place}")
        self.assertIn("Permission denied", self.apply(STRANGER, "--socket", place, pid, self.unsigned))
        place.chmod(0o666)
        self.assertIn("cannot be told from", self.apply(STRANGER, "--socket", place, pid, self.unsigned))
        place.chmod(0o600)
        self.assertIn("applied", self.apply(OWNER, "--socket", place, pid, self.signed))
        self.assertEqual(program("values"), "130")

    def test_a_user_namespace_that_is_entered_later_counts_too(self):
        program, pid = self.start(as_user(OWNER))
        program("new user namespace")
        self.assertIn("cannot be told from", self.apply(STRANGER, pid, self.unsigned))
        self.assertEqual(program("values"), "13")

    def test_nobody_outside_a_user_namespace_controls_its_own_process(self):
        program, pid = self.start(as_user(NOBODY))
        self.assertIn("only root and user 65534", self.apply(STRANGER, pid, self.unsigned))
        self.assertIn("applied", self.apply(NOBODY, pid, self.signed))
        self.assertEqual(program("values"), "130")

    def test_a_user_that_root_only_acts_as_is_refused(self):
        program, pid = self.start([])
        program("as nobody for now")
        self.assertIn("only root may control", self.apply(NOBODY, pid, self.unsigned))
        program("as nobody for good")
        self.assertIn("applied", self.apply(NOBODY, pid, self.signed))

    def test_a_worker_in_a_pid_namespace_of_its_own_is_reached_and_takes_no_stranger_for_its_parent(self):
        program, pid = self.start([], self.keys)
        program("new namespace")
        worker = int(program("fork"))
        program("values")
        self.assertIn("it is not signed", self.apply(0, worker, self.unsigned))
        self.assertIn("the same in 1 worker", self.apply(0, pid, self.signed))
        self.assertEqual(program("values"), "130 130")
        listed = json.loads(self.passed(self.compart, "status", pid, "--json").stdout)["workers"]
        self.assertEqual([each["pid"] for each in listed], [worker])

    def test_a_worker_serves_only_what_its_parent_has_vouched_for(self):
        program, _ = self.start([], self.keys)
        worker = int(program("fork"))
        program("values")
        own = {os.readlink(each)[8:-1] for each in Path(f"/proc/{worker}/fd").iterdir()}
        sockets = re.findall(r"(\d+) @(compart-worker-\w+)", Path("/proc/net/unix").read_text())
        (name,) = {name for inode, name in sockets if inode in own}
        patch = self.unsigned.read_bytes()
        request = {"version": 1, "command": "apply", "name": "plus_one", "change": 1, "size": len(patch)}
        with socket.socket(socket.AF_UNIX) as link:
            link.connect("\0" + name)
            link.sendall(json.dumps(request).encode() + b"\n" + patch)
            self.assertIn(b"listens only to its parent", link.recv(1000))
        self.assertEqual(program("values"), "13 13")

    def test_the_command_sends_nothing_to_a_squatter_that_once_had_the_number(self):
        script = ["-c", SQUATTER, self.compart, self.signed]
        ended = run(*AS_PID_1, "--mount-proc", "--net", sys.executable, *script)
        self.assertRegex(ended.stderr, r"belongs to process \d+, not \d+")
        self.assertEqual((ended.returncode, ended.stdout), (1, "got 0\n"))

    def test_keys_in_a_new_root_are_not_trusted(self):
        planted = self.folder / self.folder.relative_to("/")
        planted.mkdir(parents=True)
        self.passed(self.compart, "keygen", planted / "ops")
        self.passed(self.compart, "sign", "--key", planted / "ops.key", self.unsigned)
        program, pid = self.start([], self.keys)
        program("new root")
        self.assertIn("the trusted keys are out of reach", self.apply(0, pid, self.unsigned))
