"""Estimates with the words that a reader needs, and the digits that a paper prints."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gee.base.options import whole_number
from gee.report.sheet import Line, Sheet

Trail = tuple[str, ...]
MAX_DECIMALS = 6


@dataclass(frozen=True)
class Row:
    """A row's labels, outermost first, and its place in the tidy table: None for a reference."""

    trail: Trail
    position: int | None
    baseline: bool = False  # An intercept or a threshold.

    @property
    def label(self) -> str:
        return ": ".join(self.trail)


@dataclass(frozen=True)
class Measure:
    """What the estimates are: a short heading, what it stands for, and their value of no effect."""

    name: str
    meaning: str = ""
    null: float | None = 0.0

    @property
    def is_ratio(self) -> bool:
        return self.null == 1


@dataclass(frozen=True, eq=False)
class Presented:
    """A tidy table, labelled. With `factors`, each row's trail has a label for each of them."""

    tidy: pd.DataFrame
    rows: Sequence[Row]
    measure: Measure
    level: float
    factors: Trail = ()
    tested: bool = True

    @property
    def interval(self) -> str:
        return f"{100 * self.level:g}% CI"

    def without_baseline(self) -> Self:
        """The same without intercepts and thresholds, unless there is nothing else."""
        return replace(self, rows=[row for row in self.rows if not row.baseline] or self.rows)

    def printed(self, digits: int | None) -> dict[Trail, dict[str, str]]:
        """Each row's `estimate`, `interval`, `se` and `p` as text."""
        records = self.tidy.to_dict("records")
        if digits is not None:
            decimals = [whole_number("digits", digits, 0)] * len(records)
        else:
            decimals = [_decimals(record, self.measure) for record in records]
            if self.factors:  # The rows share their units.
                decimals = [max(decimals)] * len(records)
        return {
            row.trail: {"estimate": f"{self.measure.null:g}", "interval": "reference"}
            if row.position is None
            else _printed(records[row.position], decimals[row.position], digits is None)
            for row in self.rows
        }


def estimates_sheet(shown: Presented, title: str, note: str, digits: int | None) -> Sheet:
    """One result as a table for a paper."""
    columns = {"estimate": shown.measure.name, "interval": shown.interval}
    columns |= {} if shown.measure.is_ratio else {"se": "SE"}
    columns |= {"p": "p"} if shown.tested else {}
    cells = {
        trail: [texts.get(name, "") for name in columns]
        for trail, texts in shown.printed(digits).items()
    }
    if shown.factors:
        lines = [Line([*trail, *texts]) for trail, texts in cells.items()]
    else:
        lines = list(outline(cells, len(columns)))
    stub = shown.factors or ("Term",)
    headings = [[heading] for heading in (*stub, *columns.values())]
    notes = [*abbreviations([shown]), note]
    return Sheet(title, headings, lines, "l" * len(stub) + "r" * len(columns), notes)


def outline(cells: Mapping[Trail, Sequence[str]], width: int, head: Trail = ()) -> Iterator[Line]:
    """Rows indented under the labels that their trails share."""
    branches: dict[Trail, dict[Trail, Sequence[str]]] = {}
    for trail, texts in cells.items():
        if trail != head:
            branches.setdefault(trail[: len(head) + 1], {})[trail] = texts
    for trail, branch in branches.items():
        yield Line([trail[-1], *branch.get(trail, [""] * width)], len(head))
        yield from outline(branch, width, trail)


def abbreviations(results: Sequence[Presented]) -> list[str]:
    """The notes that say how to read the headings."""
    # Where models share an abbreviation, the longer meaning covers the other.
    measures = sorted((each.measure for each in results), key=lambda each: len(each.meaning))
    meanings = {each.name: f"{each.name}, {each.meaning}" for each in measures if each.meaning}
    notes = ["; ".join([*meanings.values(), "CI, confidence interval."])]
    if any(each.measure.is_ratio and row.baseline for each in results for row in each.rows):
        notes.append("An exponentiated intercept or threshold is a baseline, not a ratio.")
    return notes


def _printed(record: Mapping[Any, float], decimals: int, automatic: bool) -> dict[str, str]:
    low, high, p = record["conf_low"], record["conf_high"], record["p_value"]
    sharpness = abs(record["estimate"]) / (high - low) if high > low else 0
    significant = 3 + int(math.log10(sharpness)) if 1 < sharpness < np.inf else 3

    def text(value: float) -> str:
        if not np.isfinite(value):
            return "NA" if np.isnan(value) else f"{value}".replace("inf", "∞")
        if abs(value) >= 1e9 or (automatic and decimals > MAX_DECIMALS):
            return f"{value:z.{significant}g}"
        return f"{value:z.{decimals}f}"

    return {
        "estimate": text(record["estimate"]),
        "interval": "NA" if np.isnan(low) else f"{text(low)} to {text(high)}",
        "se": text(record["std_error"]),
        "p": "NA" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}",
    }


def _decimals(record: Mapping[Any, float], measure: Measure) -> int:
    """Two as a rule: fewer for a wide interval, and more if limits would blur with the null."""
    estimate, low, high = record["estimate"], record["conf_low"], record["conf_high"]
    step = (high - low) / 4 if high > low else abs(estimate)
    step = min(step, low) if measure.is_ratio else step
    if not 0 < step < np.inf:
        return 2
    needed = -math.floor(math.log10(step))
    decimals = max(needed, min(2, needed + 2), 0)
    hides_side = measure.null in (round(low, decimals), round(high, decimals))
    return decimals + hides_side
