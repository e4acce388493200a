"""A table laid out as text, which each format only has to draw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

MINUS = chr(0x2212)  # For print. `plain` takes it back to a hyphen.
INDENT = 2  # Characters a level.
SIDES = {"l": "left", "c": "center", "r": "right"}


@dataclass(frozen=True)
class Line:
    """One row. `depth` indents its first cell, and `ruled` draws a line above it."""

    cells: Sequence[str]
    depth: int = 0
    ruled: bool = False


@dataclass(frozen=True)
class Span:
    """Columns of numbers that belong together, as an estimate and its p do, and their heading."""

    size: int
    heading: str = ""


@dataclass(frozen=True)
class Sheet:
    """A table as text.

    Attributes:
        headings: The lines of each column's heading.
        align: A letter for each column: l for the labels, which come first, then c or r.
        spans: They cover the columns of numbers in order. Without any, each stands alone.
    """

    title: str
    headings: Sequence[Sequence[str]]
    lines: Sequence[Line]
    align: str
    notes: Sequence[str] = field(default_factory=list)
    spans: Sequence[Span] = ()

    @property
    def groups(self) -> list[tuple[str, range]]:
        """Each span's heading and columns."""
        start = self.align.count("l")
        groups = []
        for span in self.spans or [Span(1)] * (len(self.align) - start):
            groups.append((one_line(span.heading), range(start, start + span.size)))
            start += span.size
        return groups

    @property
    def spanners(self) -> list[tuple[str, range]]:
        """The groups that have a heading."""
        return [(heading, columns) for heading, columns in self.groups if heading]

    def flat_headings(self) -> list[str]:
        """A line for each column that includes any heading above it."""
        above = {at: f"{heading}: " for heading, columns in self.spanners for at in columns}
        return [plain(above.get(at, "") + " ".join(own)) for at, own in enumerate(self.headings)]

    def indented(self, space: str = " ") -> list[list[str]]:
        """The rows as plain text, indented with `space`."""
        rows = []
        for line in self.lines:
            label, *rest = (plain(one_line(cell)) for cell in line.cells)
            indent = space * INDENT * line.depth
            rows.append([indent + label, *rest])
        return rows

    def heading_rows(self) -> list[tuple[str, ...]]:
        """The headings as rows, with the shorter ones at the bottom."""
        height = max(map(len, self.headings))
        columns = []
        for heading in self.headings:
            blanks = [""] * (height - len(heading))
            columns.append([*blanks, *map(one_line, heading)])
        return list(zip(*columns, strict=True))

    def select(self, columns: Sequence[int]) -> Self:
        """The same table with only these columns, which hold whole spans."""
        return replace(
            self,
            headings=[self.headings[at] for at in columns],
            lines=[replace(line, cells=[line.cells[at] for at in columns]) for line in self.lines],
            align="".join(self.align[at] for at in columns),
            spans=[Span(len(own), heading) for heading, own in self.groups if own[0] in columns],
        )


def plain(text: str) -> str:
    """The text for a terminal or a file of plain text."""
    return str(text).replace(MINUS, "-")


def one_line(text: str) -> str:
    """The text without line breaks or other control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)
