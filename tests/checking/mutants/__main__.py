"""Measures how many wrong descriptions the compiler and compart check catch."""

import argparse
import resource
import sys
import tempfile
from pathlib import Path

from checking.mutants.mutations import MISTAKES
from checking.mutants.trial import Trial
from checking.mutants.workloads import LINKED

COLUMNS = {
    "mutants": lambda each: True,
    "do not compile": lambda each: not each.compiles,
    "change behaviour": lambda each: each.changes_behaviour,
    "of those, caught": lambda each: each.changes_behaviour and each.is_caught,
    "and named": lambda each: each.changes_behaviour and each.is_named,
    "caught with no change": lambda each: each.compiles and not each.changes_behaviour and each.is_caught,
}


def print_table(verdicts):
    print("\n| mistake |", " | ".join(COLUMNS), "|\n| --- |" + " --: |" * len(COLUMNS))
    rows = {mistake: [each for each in verdicts if each.mutant.mistake == mistake] for mistake in MISTAKES}
    for name, row in {**rows, "all": verdicts}.items():
        print(f"| {name} |", " | ".join(str(sum(map(counts, row))) for counts in COLUMNS.values()), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=280)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--libraries", nargs="+", choices=LINKED, default=list(LINKED))
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    verdicts = []
    with tempfile.TemporaryDirectory(prefix="compart-mutants-") as folder:
        trial = Trial(Path(folder), options.libraries)
        print(f"The unchanged wrappers raise an alarm in {len(trial.false_alarms)} of {len(trial.plain)} workloads.")
        for workload, report in trial.false_alarms.items():
            print(f"{workload}:\n{report}")
        for each in trial.verdicts(options.count, options.seed):
            effect = "refused" if not each.compiles else "changes" if each.changes_behaviour else "same"
            finding = "named" if each.is_named else "caught" if each.is_caught else "unseen"
            print(f"{effect:7} {finding:6} {each.mutant}" + f"\n{'':15}{each.message}" * each.is_caught, flush=True)
            verdicts.append(each)
    print_table(verdicts)
    harmful = [each for each in verdicts if each.changes_behaviour or not each.compiles]
    named = sum(each.is_named for each in harmful)
    print(f"\nOf {len(harmful)} that do not compile or change behaviour, {named} are caught and named.")
    return 0 if harmful and not trial.false_alarms and named >= 0.95 * len(harmful) else 1


sys.exit(main())
