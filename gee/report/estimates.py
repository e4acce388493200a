"""Estimates with the words that a reader needs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from gee.base.options import whole_number
from gee.report.digits import decimals_for, printed_row
from gee.report.sheet import Line, Sheet, plain

Trail = tuple[str, ...]  # A row's labels, outermost first.
MOST_SHARED = 4  # A row that needs more decimals has them alone,
SHARED_SPREAD = 2  # unless every row needs within so many of them.


@dataclass(frozen=True)
class Row:
    """A row's labels, and its place in the tidy table: None for a reference."""

    trail: Trail
    position: int | None
    baseline: bool = False  # An intercept or a threshold.

    @property
    def label(self) -> str:
        return plain(": ".join(self.trail))


@dataclass(frozen=True)
class Measure:
    """What the estimates are: a short heading, what it stands for, and their value of no effect."""

    name: str
    meaning: str = ""
    null: float | None = 0.0
    title: str = "Estimates for "  # The outcome follows.

    @property
    def is_ratio(self) -> bool:
        return self.null == 1

    @property
    def subject(self) -> str:
        """One of them in a sentence: "the difference", or "the OR"."""
        return f"the {self.name if self.name.isupper() else self.name.lower()}"


@dataclass(frozen=True)
class Column:
    """A further column of text. A cell may also belong to the heading that some rows share."""

    heading: str
    cells: Mapping[Trail, str]


@dataclass(frozen=True, eq=False)
class Presented:
    """A tidy table, labelled.

    Attributes:
        factors: If any, each row's trail has a label for each. Otherwise the trails are an
            outline, under the heading `stub`.
        event: Where the outcome is two labels, the one that is modelled.
        same_units: Whether all rows measure the same thing.
        margins: The null values that the user chose.
        before: Columns that stand before the estimates, and `after` after them.
    """

    tidy: pd.DataFrame
    rows: Sequence[Row]
    measure: Measure
    level: float
    factors: Trail = ()
    tested: bool = True
    stub: str = "Term"
    event: str = ""
    exponentiated: bool = False
    same_units: bool = False
    margins: Sequence[float] = ()
    before: Sequence[Column] = ()
    after: Sequence[Column] = ()

    @property
    def interval(self) -> str:
        return f"{100 * self.level:g}% CI"

    @property
    def outlined(self) -> bool:
        """Whether the outline's headings have cells, so that a plot needs a row for them too."""
        return bool(self.after)

    def without_baseline(self) -> Self:
        """The same without intercepts and thresholds, unless there is nothing else."""
        return replace(self, rows=[row for row in self.rows if not row.baseline] or self.rows)

    def shared_decimals(self) -> int:
        """The most that any row needs, but for rows that are far smaller than the others."""
        needed = self._needed_decimals().values()
        limit = max(MOST_SHARED, min(needed, default=0) + SHARED_SPREAD)
        return max((each for each in needed if self.same_units or each <= limit), default=0)

    def _needed_decimals(self) -> dict[int, int]:
        records = self.tidy.to_dict("records")
        nulls = {self.measure.null, *self.margins}
        positions = [row.position for row in self.rows if row.position is not None]
        return {at: decimals_for(records[at], self.measure.is_ratio, nulls) for at in positions}

    def printed(self, digits: int | None, fewest: int = 0) -> dict[Trail, dict[str, str]]:
        """Each row's `estimate`, `interval`, `se` and `p` as text."""
        records = self.tidy.to_dict("records")
        needed = self._needed_decimals()
        if digits is not None:
            decimals = dict.fromkeys(needed, whole_number("digits", digits, 0))
        else:
            shared = max(self.shared_decimals(), fewest)
            decimals = {at: max(own, shared) for at, own in needed.items()}
        printed = {}
        for row in self.rows:
            if row.position is None:
                printed[row.trail] = {"estimate": f"{self.measure.null:g}", "interval": "reference"}
            else:
                record = records[row.position]
                printed[row.trail] = printed_row(record, decimals[row.position], digits is None)
        return printed


def estimates_sheet(
    shown: Presented, title: str, notes: Sequence[str], digits: int | None
) -> Sheet:
    """One result as a table for a paper."""
    headings = {"estimate": shown.measure.name, "interval": shown.interval}
    if not shown.measure.is_ratio and not shown.outlined:
        headings["se"] = "SE"
    if shown.tested:
        headings["p"] = "p"
    printed = shown.printed(digits)
    own = [
        Column(heading, {trail: texts.get(name, "") for trail, texts in printed.items()})
        for name, heading in headings.items()
    ]
    columns = [*shown.before, *own, *shown.after]
    trails = printed if shown.factors else branches(printed)
    cells = {trail: [column.cells.get(trail, "") for column in columns] for trail in trails}
    if shown.factors:
        lines = [Line([*trail, *texts]) for trail, texts in cells.items()]
    else:
        lines = outline(cells, len(columns))
    stub = shown.factors or (shown.stub,)
    names = [[name] for name in (*stub, *(column.heading for column in columns))]
    meanings = ["SE, standard error"] if "se" in headings else []
    align = "l" * len(stub) + "r" * len(columns)
    return Sheet(title, names, lines, align, [*abbreviations([shown], meanings), *notes])


def branches(trails: Iterable[Trail], head: Trail = ()) -> Iterator[Trail]:
    """The trails, with those that start alike together and after the start that they share."""
    below: dict[Trail, list[Trail]] = {}
    for trail in trails:
        if trail != head:
            below.setdefault(trail[: len(head) + 1], []).append(trail)
    for start, own in below.items():
        yield start
        yield from branches(own, start)


def outline(cells: Mapping[Trail, Sequence[str]], width: int) -> list[Line]:
    """Rows indented under the labels that their trails share."""
    return [
        Line([trail[-1], *cells.get(trail, [""] * width)], depth=len(trail) - 1)
        for trail in branches(cells)
    ]


def abbreviations(results: Sequence[Presented], others: Sequence[str] = ()) -> list[str]:
    """The notes that say how to read the headings."""
    # Where models share an abbreviation, the longer meaning covers the other.
    measures = sorted((each.measure for each in results), key=lambda each: len(each.meaning))
    meanings = {each.name: f"{each.name}, {each.meaning}" for each in measures if each.meaning}
    notes = ["; ".join([*meanings.values(), "CI, confidence interval", *others]) + "."]
    if any(each.measure.is_ratio and row.baseline for each in results for row in each.rows):
        notes.append("An exponentiated intercept or threshold is a baseline, not a ratio.")
    return notes


def with_intervals(printed: dict[Trail, dict[str, str]]) -> dict[Trail, str]:
    """Each row as one cell: its estimate, and its interval in brackets."""
    return {trail: f"{cell['estimate']} ({cell['interval']})" for trail, cell in printed.items()}


def model_names(count: int) -> list[str]:
    """For models that the user has not named. One alone needs no name."""
    return [""] if count == 1 else [f"Model {number + 1}" for number in range(count)]
