"""The summary, as text and as HTML."""

import textwrap
from collections.abc import Mapping, Sequence
from html import escape

import numpy as np
import pandas as pd

WIDTH = 96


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
    cells = {name: _format(name, column) for name, column in table.items()}
    summary = Summary(_text(title, facts, cells, notes))
    summary.html = _html(title, facts, cells, notes)
    return summary


def _format(name: str, column: pd.Series) -> list[str]:
    if column.dtype.kind != "f":
        return [str(value) for value in column]
    if name == "p":
        return ["<0.0001" if value < 1e-4 else f"{value:.4f}" for value in column]
    if name in ("df", "t", "z"):
        return [f"{value:.{1 if name == 'df' else 2}f}" for value in column]
    return [_number(value) for value in column]


def _number(value: float) -> str:
    size = abs(value)
    if size == 0 or 1e-3 <= size < 1e3 or not np.isfinite(size):
        return f"{value:.4f}" if size >= 1e-2 or size == 0 else f"{value:.5f}"
    return f"{value:.1f}" if 1e3 <= size < 1e7 else f"{value:.3e}"


def _text(
    title: str, facts: Mapping[str, str], cells: Mapping[str, list[str]], notes: Sequence[str]
) -> str:
    indent = max(map(len, facts), default=0) + 2
    lines = [title, ""]
    for name, fact in facts.items():
        lines += textwrap.wrap(
            fact, WIDTH, initial_indent=name.ljust(indent), subsequent_indent=" " * indent
        )
    columns = []
    for position, (name, column) in enumerate(cells.items()):
        width = max(map(len, [name, *column]))
        align = str.rjust if position else str.ljust
        columns.append([align(cell, width) for cell in [name, *column]])
    header, *rows = ("  ".join(row) for row in zip(*columns, strict=True))
    lines += ["", header, "-" * len(header), *rows]
    if notes:
        lines += ["", *(textwrap.fill(note, WIDTH, break_on_hyphens=False) for note in notes)]
    return "\n".join(lines)


def _html(
    title: str, facts: Mapping[str, str], cells: Mapping[str, list[str]], notes: Sequence[str]
) -> str:
    def cell(tag: str, text: str, align: str) -> str:
        return f'<{tag} style="text-align:{align};padding:0.15em 0.6em">{escape(text)}</{tag}>'

    def row(tag: str, texts: Sequence[str]) -> str:
        rest = "".join(cell(tag, text, "right") for text in texts[1:])
        return f"<tr>{cell(tag, texts[0], 'left')}{rest}</tr>"

    described = "".join(
        f"<tr>{cell('th', name, 'left')}{cell('td', fact, 'left')}</tr>"
        for name, fact in facts.items()
    )
    body = "".join(row("td", texts) for texts in zip(*cells.values(), strict=True))
    remarks = "".join(f'<p style="max-width:48em"><small>{escape(n)}</small></p>' for n in notes)
    return (
        f"<div><p><strong>{escape(title)}</strong></p><table>{described}</table>"
        '<table style="margin-top:0.8em;font-variant-numeric:tabular-nums">'
        f"<thead>{row('th', list(cells))}</thead><tbody>{body}</tbody></table>{remarks}</div>"
    )
