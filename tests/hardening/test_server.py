from rig.build import compart, status
from rig.example import PACKED_TEXT, TEXT, ExampleServer, build_heartbeat_variants
from rig.load import Load
from support.driving import BACKEND, Case

TOO_LONG = b"2:" + b"x" * 30


class HardenedServer(Case):
    def test_it_is_hardened_and_reverted_under_load(self):
        build_heartbeat_variants(self.folder / "checked")
        server = self.enterContext(ExampleServer())
        server.start(["env", f"COMPART_BACKEND={BACKEND}"])
        loads = [
            Load(server, "/heartbeat", [b"hello"], 600, b"5:hello", connections=8),
            Load(server, "/inflate", [TEXT], 600, PACKED_TEXT, connections=8),
        ]
        for each in loads:
            self.enterContext(each)
        self.assertEqual((server.ask("/heartbeat", TOO_LONG)[0], status(server.pid)["violations"]), (200, 0))

        compart("harden", server.pid, "heartbeat", self.folder / "checked")
        for _ in range(10):
            loads[-1].wait_for_answers()
            self.assertEqual(server.ask("/heartbeat", TOO_LONG)[0], 400)
        self.assertRegex(server.log, 'violation in heartbeat:heartbeat_reply: variant ".*heap-buffer-overflow')

        compart("revert", server.pid, "checked")
        self.assertEqual(server.ask("/heartbeat", TOO_LONG)[0], 200)
        for outcome in [each.stop() for each in loads]:
            self.assertEqual(outcome.failed, 0)
            self.assertGreater(outcome.requests, 100)
