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


def time_text(seconds: float) -> str:
    unit, size = next((each for each in (("ms", 1e-3), ("µs", 1e-6)) if seconds >= each[1]), ("ns", 1e-9))
    return f"{seconds / size:.3g} {unit}"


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
    """The plot has the first Ratio of each row, labelled by the cells before it. A wide one has all, on a log scale."""

    columns: list[str]
    axis: str = ""
    is_wide: bool = False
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
        rows = [row for row in self.rows if any(isinstance(cell, Ratio) for cell in row)]
        places = [place for place, cell in enumerate(rows[0]) if isinstance(cell, Ratio)]
        labels = [", ".join(map(str, row[: places[0]])) for row in rows]
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "compart", "font.size": 9})
        figure = Figure(figsize=(7, 0.8 + 0.22 * len(labels)), layout="constrained")
        axes = figure.subplots()
        for number, place in enumerate(places if self.is_wide else places[:1]):
            ratios = [cell for row in rows if isinstance(cell := row[place], Ratio)]
            spread = [[each.median - each.low for each in ratios], [each.high - each.median for each in ratios]]
            medians, style = [each.median for each in ratios], "ox"[number]
            axes.errorbar(medians, range(len(ratios)), xerr=spread, fmt=style, capsize=3, label=self.columns[place])
        if self.is_wide:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
            axes.legend()
        axes.axvline(1, color="grey", linewidth=1)
        axes.set_yticks(range(len(labels)), labels)
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.set_xlabel(f"{self.axis}: median and quartiles")
        axes.grid(alpha=0.3)
        figure.savefig(file, metadata={"Date": None, "Creator": None})
