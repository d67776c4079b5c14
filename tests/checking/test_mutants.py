"""A small sample of what mutants/run measures."""

import tempfile
import unittest
from pathlib import Path

from checking.mutants.trial import Trial


class Mutants(unittest.TestCase):
    def test_those_of_zlib_are_named_and_the_original_raises_no_alarm(self):
        trial = Trial(Path(self.enterContext(tempfile.TemporaryDirectory(prefix="compart-"))), ["zlib"])
        self.assertEqual(trial.false_alarms, {})
        verdicts = list(trial.verdicts(count=14, seed=1))
        self.assertTrue(any(each.changes_behaviour for each in verdicts))
        self.assertTrue(any(not each.compiles for each in verdicts))
        # Not those that the compiler refuses: where a length is mutated, it names the buffer that needs it.
        missed = [str(each.mutant) for each in verdicts if each.changes_behaviour and not each.is_named]
        self.assertEqual(missed, [])
