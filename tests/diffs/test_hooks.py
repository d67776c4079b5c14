"""COMPART_PATCH_AT, in programs that have no symbols."""

import re

from rig.build import compart, status

from .common import DiffCase

# It changes all that a function may.
COUNTING = """
#include <cstdio>
static void count(compart::registers& cpu) {
  char text[32];
  snprintf(text, sizeof text, "%f", static_cast<double>(cpu.rip) / 3);
  errno = EINVAL;
  __atomic_add_fetch(cpu.address_of<long>(HITS), 1, __ATOMIC_RELAXED);
}
"""


class Hooks(DiffCase):
    def instructions(self, build, function):
        """Their addresses and texts."""
        listing = self.passed("objdump", "--no-show-raw-insn", f"--disassemble={function}", build).stdout
        found = re.findall(r"^ +([0-9a-f]+):\t(.*)", listing, re.M)
        return [(int(address, 16), text) for address, text in found if not re.search(r"nop|xchg +%ax", text)]

    def address_of(self, build, function, text):
        return next(address for address, each in self.instructions(build, function) if re.search(text, each))

    def hook(self, name, build, address, body):
        return self.write_patch(
            name, f"COMPART_PATCH_AT({address:#x}, [](compart::registers& cpu) {{ {body}; }});", build
        )

    def counting(self, name, build, addresses):
        hits = re.search(r"^(\w+) \w hits$", self.passed("nm", build).stdout, re.M)[1]
        hooks = "".join(f"COMPART_PATCH_AT({each}, count);\n" for each in addresses)
        return self.write_patch(name, COUNTING.replace("HITS", f"0x{hits}") + hooks, build)

    def test_it_bounds_a_length_in_the_middle_of_a_function(self):
        build = self.build("old", ["hooked.c"], "-fno-builtin")
        program = self.start(build)
        self.assertEqual(program("echo"), "hello!!!the-secret")
        address = self.address_of(build, "echo", "call.*memcpy")
        bound = self.hook("bound", build, address, "cpu.rdx = std::min<std::uint64_t>(cpu.rdx, 8)")
        self.assertEqual(compart("apply", program.pid, bound), '"bound" applied\n')
        self.assertEqual(program("echo"), "hello!!!")
        self.assertEqual(status(program.pid)["patches"][0]["functions"], [f"{address:#x}"])
        self.refused('and so does "bound"', "apply", program.pid, self.renamed(bound, "again"))
        compart("revert", program.pid, "bound")
        self.assertEqual(program("echo"), "hello!!!the-secret")

    def test_it_may_stand_before_every_instruction_under_load(self):
        for flags, how in (([], {"is_library": True}), (["-Os", "-fno-pie", "-no-pie"], {"compiler": "clang"})):
            with self.subTest(flags=flags, **how):
                build = self.build("old", ["hooked.c"], *flags, **how)
                addresses = [each for each, _ in self.instructions(build, "busy")]
                patches = [self.counting("hooks", build, each).read_bytes() for each in (addresses, addresses[1::3])]
                with self.start(build) as program:
                    right = program("busy")
                    program(f"*busy {right} ")
                    # Each takes the other's place, with threads in its hooks.
                    for content in patches * 10:
                        (self.folder / "hooks.so").write_bytes(content)
                        compart("apply", program.pid, self.folder / "hooks.so")
                        before = int(program("hits"))
                        self.assertEqual(program("busy"), right)
                        self.assertGreater(int(program("hits")), before + 30)
                    self.assertEqual(program("counts").split()[1], "0")

    def test_it_returns_from_the_function_with_the_callers_registers(self):
        for flags in ([], ["-O0"]):
            build = self.build("old", ["hooked.c"], *flags)
            with self.subTest(flags=flags), self.start(build) as program:
                self.assertEqual(program("guarded"), str(2003 + 11 * 21 * 31))
                address = self.address_of(build, "guarded", "call.*getppid")
                compart("apply", program.pid, self.hook("early", build, address, "cpu.return_from_function(42)"))
                self.assertEqual(program("guarded"), str(42 + 11 * 21 * 31))

    def test_with_no_unwind_data_it_runs_but_cannot_return(self):
        build = self.build("old", ["hooked.c"], "-fno-asynchronous-unwind-tables")
        program = self.start(build)
        address = self.address_of(build, "guarded", "call.*getppid")
        said = compart("apply", program.pid, self.hook("early", build, address, "cpu.return_from_function(42)"))
        self.assertIn("no unwind data lets the hook", said)
        self.assertRaisesRegex(EOFError, "cannot return from its function", program, "guarded")

    def test_refusals_name_the_cause(self):
        build = self.build("old", ["hooked.c"])
        program = self.start(build)
        inside = self.address_of(build, "guarded", "call") + 1
        patch = self.hook("wrong", build, inside, "++cpu.rax")
        self.refused("no instruction starts there", "apply", program.pid, patch)
        self.refused("the file has no code there", "apply", program.pid, self.hook("far", build, 1 << 40, "++cpu.rax"))
        patch.write_bytes(patch.read_bytes().replace(self.build_id(build).encode(), b"f" * 40))
        self.refused("which is neither this program nor a library", "apply", program.pid, patch)
        self.assertEqual(status(program.pid)["patches"], [])
