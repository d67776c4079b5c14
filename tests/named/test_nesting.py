"""A library that is gated by name calls wrapped ones."""

from rig.build import BUILD, protected
from support.driving import BACKEND, Case, run


def nested(task, backend=BACKEND):
    return run(*protected(backend, "--gate", "libnesting.so"), BUILD / "tests/named/nesting_user", task)


class Nesting(Case):
    def test_libpngs_errors_jump_back_to_it_with_safe_still_locked(self):
        self.assertEqual(nested("decode", "none").stdout, "11 " * 4)
        ended = nested("decode")
        self.assertEqual(ended.stdout, "01 " * 4, ended.stderr)

    def test_a_format_is_applied_with_its_own_rights(self):
        self.assertEqual(nested("print").stdout, "text at 100%\n")
        self.assertEqual(nested("print_key", "none").stdout, "/ at 100%\n")
        ended = nested("print_key")
        self.assertEqual(ended.stdout, "")
        self.assertIn("violation in nesting:nesting_print: read of SAFE", ended.stderr)
