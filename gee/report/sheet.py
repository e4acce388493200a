"""A table laid out as text, which each format only has to draw."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gee.base.arrays import Array

INDENT = 2  # Characters a level.
MAX_LABEL_WIDTH = 45


@dataclass(frozen=True)
class Line:
    """One row. `depth` indents its first cell, and `ruled` draws a line above it."""

    cells: Sequence[str]
    depth: int = 0
    ruled: bool = False


@dataclass(frozen=True)
class Sheet:
    """Each heading is its lines. `align` has a letter for each column: l for labels, c or r."""

    title: str
    headings: Sequence[Sequence[str]]
    lines: Sequence[Line]
    align: str
    notes: Sequence[str] = field(default_factory=list)

    def plain(self, space: str = " ") -> list[list[str]]:
        """The rows, indented with `space`."""
        return [
            [space * INDENT * line.depth + one_line(line.cells[0]), *map(one_line, line.cells[1:])]
            for line in self.lines
        ]

    def typeset(self) -> list[list[str]]:
        """The rows for print: numbers have true minus signs, and no line ends in an interval."""
        return [
            [
                one_line(cell) if side == "l" else _typeset_numbers(cell)
                for cell, side in zip(line.cells, self.align, strict=True)
            ]
            for line in self.lines
        ]

    def heading_rows(self) -> list[tuple[str, ...]]:
        """The headings as rows, with the shorter ones at the bottom."""
        height = max(map(len, self.headings))
        columns = ([""] * (height - len(each)) + [*map(one_line, each)] for each in self.headings)
        return list(zip(*columns, strict=True))

    def widths(self, available: int) -> Array:
        """Each column's width in characters. If they do not fit, labels wrap and then numbers."""
        columns = zip(self.headings, zip(*self.typeset(), strict=True), strict=True)
        texts = [[*heading, *cells] for heading, cells in columns]
        words = [[word for text in column for word in text.split(" ")] for column in texts]
        wanted, least = (np.array([_longest(each) for each in kind]) for kind in (texts, words))
        measures = [len(heading[-1]) * heading[-1].endswith("CI)") for heading in self.headings]
        least = np.maximum(least, measures)
        indent = INDENT * max(line.depth for line in self.lines)
        wanted[0], least[0] = wanted[0] + indent, least[0] + indent
        is_label = np.array([side == "l" for side in self.align])
        wanted = np.maximum(np.minimum(wanted, MAX_LABEL_WIDTH), least)
        readable = np.maximum(np.minimum(wanted, MAX_LABEL_WIDTH // 2), least)
        for floor in (
            np.where(is_label, readable, wanted),
            np.where(is_label, wanted, least),
            least,
        ):
            while wanted.sum() > available and (wanted > floor).any():
                wanted[np.where(wanted > floor, wanted, 0).argmax()] -= 1
        return wanted


def one_line(text: str) -> str:
    """The text without line breaks or other control characters."""
    return re.sub(r"[\x00-\x1f\x7f]+", " ", text)


def _longest(texts: Iterable[str]) -> int:
    return max(map(len, texts))


def _typeset_numbers(cell: str) -> str:
    return cell.replace("-", "\N{MINUS SIGN}").replace(" to ", "\xa0to\xa0")
