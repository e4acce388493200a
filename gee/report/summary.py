"""Summaries and tables on screen: as text, and as HTML for a notebook."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd

from gee.report.sheet import Line, Sheet

WIDTH = 96
SIDES = {"l": "left", "c": "center", "r": "right"}
_RULE = "1px solid #888"


class Summary(str):
    """A summary's text, which shows as itself at a prompt and as HTML in a notebook."""

    html: str

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self.html


def summarize(
    title: str, facts: Mapping[str, str], table: pd.DataFrame, notes: Sequence[str]
) -> Summary:
    """Lay out facts, a table whose first column is its labels, and notes."""
    columns = [_format(name, column) for name, column in table.items()]
    lines = [Line(cells) for cells in zip(*columns, strict=True)]
    align = "l" + "r" * (len(columns) - 1)
    return display(title, facts, [Sheet("", [[name] for name in table], lines, align, notes)])


def display(title: str, facts: Mapping[str, str], sheets: Sequence[Sheet]) -> Summary:
    """A title, facts and tables, any of which may be empty."""
    parts = [title, _facts_text(facts), *map(_sheet_text, sheets)]
    summary = Summary("\n\n".join(filter(None, parts)))
    body = _title_html(title) + _facts_html(facts) + "".join(map(_sheet_html, sheets))
    # The classes keep a notebook from reading $ in a label as mathematics.
    summary.html = f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'
    return summary


def _format(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    texts = [_number(name, value) for value in column]
    tails = [len(text) - text.index(".") if "." in text else None for text in texts]
    longest = max(filter(None, tails), default=0)
    return [text + " " * (longest - (n or longest)) for text, n in zip(texts, tails, strict=True)]


def _number(name: str, value: float) -> str:
    size = abs(value)
    if np.isnan(size):
        return "NaN"
    if name == "p":
        return "<0.0001" if value < 1e-4 else f"{value:.4f}"
    if name in ("df", "t", "z") and size < 1e7:
        return f"{value:z.{1 if name == 'df' else 2}f}"
    if size == 0 or 1e-3 <= size < 1e3:
        return f"{value:z.4f}" if size >= 1e-2 or size == 0 else f"{value:.5f}"
    return f"{value:.1f}" if 1e3 <= size < 1e7 else f"{value:.3e}"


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
    heads = sheet.heading_rows()
    rows, height = [*heads, *sheet.plain()], len(heads)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    sides = [{"l": "<", "c": "^", "r": ">"}[side] for side in sheet.align]
    template = "  ".join(f"{{:{side}{width}}}" for side, width in zip(sides, widths, strict=True))
    ruled = {height, *(height + at for at, line in enumerate(sheet.lines) if line.ruled)}
    lines = [sheet.title] if sheet.title else []
    for position, row in enumerate(rows):
        text = template.format(*row)
        lines += ["-" * len(text)] * (position in ruled) + [text.rstrip()]
    return "\n".join([*lines, *[""] * bool(sheet.notes), *map(_fill, sheet.notes)])


def _title_html(title: str) -> str:
    return f"<p><strong>{escape(title)}</strong></p>" if title else ""


def _cell(tag: str, html: str, side: str, style: str = "") -> str:
    return f'<{tag} style="text-align:{SIDES[side]};padding:0.15em 0.6em;{style}">{html}</{tag}>'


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
    # Numbers are padded to line up on the decimal point, which needs letters of one width.
    numbers = "white-space:pre;font-family:ui-monospace,Menlo,Consolas,monospace"
    rows = []
    for position, (line, texts) in enumerate(zip(sheet.lines, sheet.plain("\xa0"), strict=True)):
        cells = "".join(
            _cell("td", escape(text), side, numbers if side == "r" else "")
            for text, side in zip(texts, sheet.align, strict=True)
        )
        rule = f' style="border-top:{_RULE}"' if line.ruled or not position else ""
        rows.append(f"<tr{rule}>{cells}</tr>")
    table = _table(
        f"<thead><tr>{head}</tr></thead><tbody>{''.join(rows)}</tbody>",
        f"border-top:{_RULE};border-bottom:{_RULE}",
    )
    notes = [f'<p style="max-width:56em;font-size:0.85em">{escape(n)}</p>' for n in sheet.notes]
    return _title_html(sheet.title) + table + "".join(notes)
