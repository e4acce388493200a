"""A table laid out as text, which each format only has to draw."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

INDENT = 2  # Characters a level.
SIDES = {"l": "left", "c": "center", "r": "right"}


@dataclass(frozen=True)
class Line:
    """One row. `depth` indents its first cell, and `ruled` draws a line above it."""

    cells: Sequence[str]
    depth: int = 0
    ruled: bool = False


@dataclass(frozen=True)
class Sheet:
    """A table as text.

    Attributes:
        headings: The lines of each column's heading.
        align: A letter for each column: l for the labels, which come first, then c or r.
        group_size: How many columns of numbers belong together, as an estimate and its p do.
    """

    title: str
    headings: Sequence[Sequence[str]]
    lines: Sequence[Line]
    align: str
    notes: Sequence[str] = field(default_factory=list)
    group_size: int = 1

    def plain(self, space: str = " ") -> list[list[str]]:
        """The rows, indented with `space`."""
        rows = []
        for line in self.lines:
            label, *rest = map(one_line, line.cells)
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
        """The same table with only these columns."""
        return replace(
            self,
            headings=[self.headings[at] for at in columns],
            lines=[replace(line, cells=[line.cells[at] for at in columns]) for line in self.lines],
            align="".join(self.align[at] for at in columns),
        )


def one_line(text: str) -> str:
    """The text without line breaks or other control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]+", " ", text)
