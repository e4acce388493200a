"""A printed table fitted to a page's width. All lengths are in ems."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.report.sheet import Sheet
from gee.report.typography import text_width, word_width

INDENT_EMS = 1.0
WIDEST_COLUMN = 22.0
WIDEST_WORD = 12.0  # A longer word in a label or a heading may break. A number never does.
READABLE_LABEL = 11.0
NARROW_LABEL = 8.0  # The table splits into panels before its labels get narrower.
NARROWEST_LABEL = 3.0
SHRINK_STEP = 0.1
LEAST_WIDTH = 30.0  # A narrower table is spread out, as its notes would make a tall column.
MOST_SPREAD = 3.0  # For each gap between columns.


@dataclass(frozen=True)
class Page:
    """The room for a table. The stretches say how much wider than measured its text may be."""

    width: float
    column_gap: float
    stretch: float = 1.0
    heading_stretch: float = 1.0

    def room(self, columns: int) -> float:
        """The width that so many columns share."""
        return self.width - self.column_gap * (columns - 1)

    def span(self, widths: Array) -> float:
        """The width of these columns side by side."""
        return widths.sum() + self.column_gap * (len(widths) - 1)


@dataclass(frozen=True, eq=False)
class TablePanel:
    """The labels and some of the columns of numbers, with each column's width."""

    sheet: Sheet
    widths: Array


class _Widths(NamedTuple):
    """Each column's width, with more wrapped at each step."""

    stretched: Array
    natural: Array
    long_labels_wrap: Array
    numbers_wrap: Array
    labels_wrap: Array
    whole_words: Array
    words_break: Array


def spread(panels: Sequence[TablePanel], page: Page) -> float:
    """What to add to each gap between columns."""
    widest = max(page.span(panel.widths) for panel in panels)
    gaps = max(len(panel.widths) for panel in panels) - 1
    return float(np.clip((LEAST_WIDTH - widest) / gaps, 0, MOST_SPREAD))


def count_panels(sheet: Sheet, page: Page) -> float:
    """The panels that a typeset sheet needs; infinite if its labels would be squeezed even so."""
    widths = _widths(sheet, page).labels_wrap
    panels = _split_columns(sheet, widths, page)
    return len(panels) if _all_fit(panels, widths, page) else np.inf


def fit_to_page(sheet: Sheet, page: Page) -> list[TablePanel]:
    """A typeset sheet in the fewest panels that fit the page, each of which repeats the labels."""
    steps = _widths(sheet, page)
    panels = []
    for columns in _split_columns(sheet, steps.labels_wrap, page):
        room = page.room(len(columns))
        widths = steps.stretched[columns]
        for floor in steps:
            widths = _shrink(widths, floor[columns], room)
        if widths.sum() > room:
            raise DataError(
                "The table's labels and one column of its numbers are wider than a page. Use "
                "fewer `digits` or fewer variables, or export it as .html or .xlsx."
            )
        panels.append(TablePanel(sheet.select(columns), widths))
    return panels


def _widths(sheet: Sheet, page: Page) -> _Widths:
    wanted, least = _measure(sheet, page)
    natural = np.maximum(wanted, least)
    is_label = np.array([side == "l" for side in sheet.align])
    readable = np.clip(READABLE_LABEL, least, natural)
    narrow = np.clip(NARROW_LABEL, least, natural)
    deepest_indent = INDENT_EMS * max((line.depth for line in sheet.lines), default=0)
    narrowest = np.minimum(least, NARROWEST_LABEL + deepest_indent)
    return _Widths(
        stretched=np.maximum(page.stretch * wanted, least),
        natural=natural,
        long_labels_wrap=np.where(is_label, readable, natural),
        numbers_wrap=np.where(is_label, readable, least),
        labels_wrap=np.where(is_label, narrow, least),
        whole_words=least,
        words_break=np.where(is_label, narrowest, least),
    )


def _measure(sheet: Sheet, page: Page) -> tuple[Array, Array]:
    """The width that each column wants, and the least at which no word breaks."""
    wanted = np.zeros(len(sheet.align))
    least = np.zeros(len(sheet.align))
    for column, (heading, side) in enumerate(zip(sheet.headings, sheet.align, strict=True)):
        texts = [text_width(text) for text in heading]
        words = [page.heading_stretch * min(word_width(text), WIDEST_WORD) for text in heading]
        unbroken = WIDEST_WORD if side == "l" else np.inf
        for line in sheet.lines:
            indent = INDENT_EMS * line.depth if column == 0 else 0
            cell = line.cells[column]
            texts.append(indent + text_width(cell))
            words.append(indent + page.stretch * min(word_width(cell), unbroken))
        wanted[column] = min(max(texts), WIDEST_COLUMN)
        least[column] = max(words)
    for heading, columns in sheet.spanners:
        word = page.heading_stretch * min(word_width(heading), WIDEST_WORD)
        for widths, needed in ((wanted, min(text_width(heading), WIDEST_COLUMN)), (least, word)):
            shortfall = needed - page.span(widths[columns])
            widths[columns] += max(shortfall, 0) / len(columns)
    return wanted, least


def _split_columns(sheet: Sheet, widths: Array, page: Page) -> list[list[int]]:
    """Each panel's columns, with the groups shared out evenly."""
    labels = list(range(sheet.align.count("l")))
    groups = [columns for _, columns in sheet.groups]
    for count in range(1, len(groups) + 1):
        shares = np.array_split(np.arange(len(groups)), count)
        panels = [labels + [at for group in share for at in groups[group]] for share in shares]
        if _all_fit(panels, widths, page):
            break
    return panels


def _all_fit(panels: list[list[int]], widths: Array, page: Page) -> bool:
    return all(widths[columns].sum() <= page.room(len(columns)) for columns in panels)


def _shrink(widths: Array, floor: Array, room: float) -> Array:
    """Take from the widest column that is above its floor, until all fit or none is."""
    widths = widths.copy()
    while widths.sum() > room and (widths > floor).any():
        widest = np.where(widths > floor, widths, 0).argmax()
        widths[widest] = max(widths[widest] - SHRINK_STEP, floor[widest])
    return widths
