"""Summaries and tables on screen: as text, and as HTML for a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd

from gee.report.sheet import SIDES, Line, Sheet, plain

WIDTH = 96
SMALLEST_P = 1e-4
# Numbers between these sizes have no exponent.
SMALLEST_PLAIN = 1e-3
LARGEST_PLAIN = 1e7
_FIXED_DECIMALS = {"df": 1, "t": 2, "z": 2}
_ALIGNMENTS = {"l": "<", "c": "^", "r": ">"}
_GAP = "  "
_RULE = "1px solid #888"
# Numbers are padded to line up on the decimal point, which needs letters of one width.
_NUMBER_STYLE = "white-space:pre;font-family:ui-monospace,Menlo,Consolas,monospace"


class Summary(str):
    """A summary's text, which shows as itself at a prompt and as HTML in a notebook."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


class Summarized:
    """An object that shows as its `summary()`, at a prompt and in a notebook."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().html


def summarize(
    title: str, facts: Mapping[str, str], table: pd.DataFrame, notes: Sequence[str]
) -> Summary:
    """Lay out facts, a table whose first column is its labels, and notes.

    Columns named `p`, `df`, `t` and `z` have formats of their own.
    """
    headings = [[name] for name in table]
    columns = [_format(name, column) for name, column in table.items()]
    lines = [Line(cells) for cells in zip(*columns, strict=True)]
    align = "l" + "r" * (len(columns) - 1)
    return display(title, facts, [Sheet("", headings, lines, align, notes)])


def display(title: str, facts: Mapping[str, str], sheets: Sequence[Sheet]) -> Summary:
    """A title, facts and tables, any of which may be empty."""
    parts = [title, _facts_text(facts), *map(_sheet_text, sheets)]
    summary = Summary(plain("\n\n".join(filter(None, parts))))
    body = _title_html(title) + _facts_html(facts) + "".join(map(_sheet_html, sheets))
    # The classes keep a notebook from reading $ in a label as mathematics.
    summary.html = f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
    return summary


def _format(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    return _align_points([_number(name, value) for value in column])


def _align_points(numbers: list[str]) -> list[str]:
    """Pad on the right, so that the decimal points line up."""
    tails = [len(number.partition(".")[2]) for number in numbers]
    longest = max(tails, default=0)
    return [
        number + " " * (longest - tail) if tail else number
        for number, tail in zip(numbers, tails, strict=True)
    ]


def _number(name: str, value: float) -> str:
    size = abs(value)
    if np.isnan(size):
        return "NaN"
    if name == "p":
        return f"<{SMALLEST_P}" if value < SMALLEST_P else f"{value:.4f}"
    if size >= LARGEST_PLAIN:
        return f"{value:.3e}"
    if name in _FIXED_DECIMALS:
        return f"{value:z.{_FIXED_DECIMALS[name]}f}"
    if size >= 1_000:
        return f"{value:.1f}"
    if size >= 0.01 or size == 0:
        return f"{value:z.4f}"
    return f"{value:.5f}" if size >= SMALLEST_PLAIN else f"{value:.3e}"


def _facts_text(facts: Mapping[str, str]) -> str:
    indent = max(map(len, facts), default=0) + 2
    return "\n".join(
        _fill(fact, initial_indent=name.ljust(indent), subsequent_indent=" " * indent)
        for name, fact in facts.items()
    )


def _fill(text: str, initial_indent: str = "", subsequent_indent: str = "") -> str:
    wrapper = textwrap.TextWrapper(WIDTH, initial_indent, subsequent_indent, break_on_hyphens=False)
    return wrapper.fill(text)


def _sheet_text(sheet: Sheet) -> str:
    headings = sheet.heading_rows()
    rows = sheet.indented()
    widths = [max(map(len, column)) for column in zip(*headings, *rows, strict=True)]

    def span(columns: range) -> int:
        return sum(widths[at] + len(_GAP) for at in columns) - len(_GAP)

    for heading, columns in sheet.spanners:
        widths[columns[0]] += max(len(heading) - span(columns), 0)

    def padded(cells: Sequence[str]) -> str:
        columns = zip(cells, sheet.align, widths, strict=True)
        return _GAP.join(f"{cell:{_ALIGNMENTS[side]}{width}}" for cell, side, width in columns)

    lines = [sheet.title] if sheet.title else []
    if sheet.spanners:
        groups = [("", range(sheet.align.count("l"))), *sheet.groups]
        lines.append(_GAP.join(text.center(span(own)) for text, own in groups).rstrip())
        rules = [("-" if text else " ") * span(own) for text, own in groups]
        lines.append(_GAP.join(rules).rstrip())
    lines += [padded(cells).rstrip() for cells in headings]
    for position, (line, cells) in enumerate(zip(sheet.lines, rows, strict=True)):
        text = padded(cells)
        if line.ruled or position == 0:
            lines.append("-" * len(text))
        lines.append(text.rstrip())
    if sheet.notes:
        lines += ["", *map(_fill, sheet.notes)]
    return "\n".join(lines)


def _title_html(title: str) -> str:
    return f"<p><strong>{escape(title)}</strong></p>" if title else ""


def _cell(tag: str, html: str, side: str, style: str = "", columns: int = 1) -> str:
    span = f' colspan="{columns}"' if columns > 1 else ""
    style = f"text-align:{SIDES[side]};padding:0.15em 0.6em;{style}"
    return f'<{tag}{span} style="{style}">{html}</{tag}>'


def _spanners_html(sheet: Sheet) -> str:
    cells = [
        _cell("th", escape(text), "c", f"border-bottom:{_RULE}" if text else "", len(columns))
        for text, columns in [("", range(sheet.align.count("l"))), *sheet.groups]
    ]
    return f"<tr>{''.join(cells)}</tr>" if sheet.spanners else ""


def _table(content: str, style: str = "") -> str:
    return f'<table style="border-collapse:collapse;margin:0.8em 0;{style}">{content}</table>'


def _facts_html(facts: Mapping[str, str]) -> str:
    rows = [
        _cell("th", escape(name), "l", "vertical-align:top") + _cell("td", escape(fact), "l")
        for name, fact in facts.items()
    ]
    return _table("".join(f"<tr>{row}</tr>" for row in rows), "max-width:56em") if rows else ""


def _sheet_html(sheet: Sheet) -> str:
    head = "".join(
        _cell("th", "<br>".join(map(escape, heading)), side, "vertical-align:bottom")
        for heading, side in zip(sheet.headings, sheet.align, strict=True)
    )
    rows = []
    for position, (line, texts) in enumerate(zip(sheet.lines, sheet.indented("\xa0"), strict=True)):
        cells = "".join(
            _cell("td", escape(text), side, _NUMBER_STYLE if side == "r" else "")
            for text, side in zip(texts, sheet.align, strict=True)
        )
        rule = f' style="border-top:{_RULE}"' if line.ruled or position == 0 else ""
        rows.append(f"<tr{rule}>{cells}</tr>")
    table = _table(
        f"<thead>{_spanners_html(sheet)}<tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>",
        f"border-top:{_RULE};border-bottom:{_RULE}",
    )
    notes = [f'<p style="max-width:56em;font-size:0.85em">{escape(n)}</p>' for n in sheet.notes]
    return _title_html(sheet.title) + table + "".join(notes)
