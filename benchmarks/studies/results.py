"""A study's table, and a plot of its ratios."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import matplotlib  # type: ignore[import-not-found]
from matplotlib.figure import Figure  # type: ignore[import-not-found]
from rig.build import has_protection_keys, why_not_sealed

BACKENDS = ["pkey"] * has_protection_keys() + ["mprotect"] + ["sealed"] * (not why_not_sealed()) + ["process"]

Result = TypeVar("Result")


def in_turns(runs: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    """Forwards and backwards by turns, so that a drift in the machine's speed cancels."""
    results: dict[str, list[Result]] = {name: [] for name in runs}
    for turn in range(rounds):
        for name in list(runs)[:: -1 if turn % 2 else 1]:
            results[name].append(runs[name]())
    return results


class Ratio:
    """The median and quartiles of pairs from the same turn."""

    def __init__(self, values: Sequence[float], baselines: Sequence[float]) -> None:
        ratios = [value / baseline for value, baseline in zip(values, baselines, strict=True)]
        self.low, self.median, self.high = statistics.quantiles(ratios, n=4, method="inclusive")

    def __str__(self) -> str:
        digits = 3 if abs(self.median - 1) < 0.03 else 2
        return f"{self.median:.{digits}f} ({self.low:.{digits}f}–{self.high:.{digits}f})"


@dataclass
class Table:
    """The plot has the first Ratio of each row, labelled by the cells before it."""

    columns: list[str]
    axis: str = ""
    rows: list[Sequence[object]] = field(default_factory=list)

    def __post_init__(self) -> None:
        print(self.heading(), flush=True)

    def heading(self) -> str:
        return self.line(self.columns) + "\n" + self.line(["---"] * len(self.columns))

    @staticmethod
    def line(cells: Sequence[object]) -> str:
        return "| " + " | ".join(map(str, cells)) + " |"

    def add(self, *cells: object) -> None:
        self.rows.append(cells)
        print(self.line(cells), flush=True)

    def write(self, stem: Path) -> None:
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".md").write_text("\n".join([self.heading(), *map(self.line, self.rows), ""]))
        if self.axis:
            self.plot(stem.with_suffix(".svg"))

    def plot(self, file: Path) -> None:
        labels, ratios = [], []
        for row in self.rows:
            for place, cell in enumerate(row):
                if isinstance(cell, Ratio):
                    labels.append(", ".join(map(str, row[:place])))
                    ratios.append(cell)
                    break
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "compart", "font.size": 9})
        figure = Figure(figsize=(7, 0.8 + 0.22 * len(labels)), layout="constrained")
        axes = figure.subplots()
        spread = [[each.median - each.low for each in ratios], [each.high - each.median for each in ratios]]
        axes.errorbar([each.median for each in ratios], range(len(labels)), xerr=spread, fmt="o", capsize=3)
        axes.axvline(1, color="grey", linewidth=1)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.set_xlabel(f"{self.axis}: median and quartiles")
        axes.grid(alpha=0.3)
        figure.savefig(file, metadata={"Date": None, "Creator": None})
