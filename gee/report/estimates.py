"""Estimates with the words that a reader needs, and the digits that a paper prints."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from gee.base.options import whole_number
from gee.report.sheet import Line, Sheet

Trail = tuple[str, ...]  # A row's labels, outermost first.
Record = Mapping[str, float]  # A row of a tidy table.
USUAL_DECIMALS = 2
MAX_DECIMALS = 6  # Past this, and from LARGEST_PLAIN, a number has an exponent.
LARGEST_PLAIN = 1e9
SMALLEST_P = 0.001


@dataclass(frozen=True)
class Row:
    """A row's labels, and its place in the tidy table: None for a reference."""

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
    event: str = ""  # Where the outcome is two labels, the one that is modelled.

    @property
    def interval(self) -> str:
        return f"{100 * self.level:g}% CI"

    @property
    def contrast_position(self) -> int | None:
        """Which of the `factors` names a contrast, if any. They follow `term` in the tidy table."""
        keys = list(self.tidy.columns[1:])
        return keys.index("contrast") if "contrast" in keys else None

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
        printed = {}
        for row in self.rows:
            if row.position is None:
                printed[row.trail] = {"estimate": f"{self.measure.null:g}", "interval": "reference"}
            else:
                record = records[row.position]
                printed[row.trail] = _printed(record, decimals[row.position], digits is None)
        return printed


def estimates_sheet(shown: Presented, title: str, note: str, digits: int | None) -> Sheet:
    """One result as a table for a paper."""
    columns = {"estimate": shown.measure.name, "interval": shown.interval}
    if not shown.measure.is_ratio:
        columns["se"] = "SE"
    if shown.tested:
        columns["p"] = "p"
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
        texts = branch.get(trail, [""] * width)
        yield Line([trail[-1], *texts], depth=len(head))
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


def _printed(record: Record, decimals: int, automatic: bool) -> dict[str, str]:
    too_small = automatic and decimals > MAX_DECIMALS

    def number(column: str) -> str:
        value = record[column]
        if np.isnan(value):
            return "NA"
        if too_small or abs(value) >= LARGEST_PLAIN:
            return f"{value:z.{_significant_digits(record)}g}"
        return f"{value:z.{decimals}f}"

    interval = f"{number('conf_low')} to {number('conf_high')}"
    return {
        "estimate": number("estimate"),
        "interval": "NA" if np.isnan(record["conf_low"]) else interval,
        "se": number("std_error"),
        "p": _p_text(record["p_value"]),
    }


def _p_text(p: float) -> str:
    if np.isnan(p):
        return "NA"
    return f"<{SMALLEST_P}" if p < SMALLEST_P else f"{p:.3f}"


def _significant_digits(record: Record) -> int:
    """Three, and one more for each factor of ten by which the estimate exceeds its interval."""
    width = record["conf_high"] - record["conf_low"]
    ratio = abs(record["estimate"]) / width if width > 0 else 0
    return 3 + int(math.log10(ratio)) if 1 < ratio < np.inf else 3


def _decimals(record: Record, measure: Measure) -> int:
    """Two as a rule: fewer for a wide interval, and more if limits would blur with the null."""
    low = record["conf_low"]
    high = record["conf_high"]
    # The smallest step that must show: about one standard error.
    step = (high - low) / 4 if high > low else abs(record["estimate"])
    if measure.is_ratio:
        step = min(step, low)
    if not 0 < step < np.inf:
        return USUAL_DECIMALS
    needed = -math.floor(math.log10(step))
    useful = needed + 2
    decimals = max(needed, min(USUAL_DECIMALS, useful), 0)
    rounds_to_null = measure.null in (round(low, decimals), round(high, decimals))
    return decimals + 1 if rounds_to_null else decimals
