"""Markdown and HTML tables."""

import re
from html import escape
from pathlib import Path

import pandas as pd

from gee.base.options import import_extra
from gee.report.sheet import Sheet, one_line
from gee.report.summary import SIDES

# An underscore inside a word, or < before a number, means nothing to Markdown.
_MARKDOWN = re.compile(r"[\\`*\[\]|]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = re.compile(r"&(?! )|<(?![\d ])|[$~]")
_NAMED = {"&": "&amp;", "<": "&lt;", "$": "&#36;", "~": "&#126;"}
_BLOCK_MARK = re.compile(r"^(\d*)((?<=\d)[.)]|[-+#>])")


def write_markdown(sheet: Sheet, path: Path) -> None:
    table = import_extra("tabulate", "tables").tabulate(
        [[_markdown(cell) for cell in row] for row in sheet.plain("\N{EN SPACE}")],
        [_markdown(" ".join(heading)) for heading in sheet.headings],
        tablefmt="pipe",
        colalign=[SIDES[side] for side in sheet.align],
        disable_numparse=True,
    )
    title = [f"**{_markdown(sheet.title).strip()}**"] if sheet.title else []
    notes = [_BLOCK_MARK.sub(r"\1\\\2", _markdown(note).strip()) for note in sheet.notes]
    path.write_text("\n\n".join([*title, table, *notes]) + "\n", encoding="utf-8")


def _markdown(text: str) -> str:
    text = _ENTITIES.sub(lambda found: _NAMED[found[0]], one_line(text).replace(" ~ ", "\0"))
    text = _MARKDOWN.sub(r"\\\g<0>", text)
    return text.replace("\0", " ~ ").replace("\N{EN SPACE}", "&ensp;")


def write_html(sheet: Sheet, path: Path) -> None:
    gt = import_extra("great_tables", "tables")
    names = [f"column_{position}" for position in range(len(sheet.align))]
    # great-tables reads braces in a heading as its notation for units.
    headings = ["<br>".join(map(escape, each)).replace("{", "&#123;") for each in sheet.headings]
    table = (
        gt.GT(pd.DataFrame(sheet.typeset(), columns=names), id="gee")
        .cols_label(dict(zip(names, map(gt.html, headings), strict=True)))
        .tab_source_note(" ".join(sheet.notes))
        .tab_options(**_JOURNAL_STYLE)
        .opt_css("#gee .gt_table { max-width: 60em; font-variant-numeric: tabular-nums; }")
        .opt_css("#gee .gt_sourcenote { max-width: 0; }")  # Notes wrap to the table's width.
    )
    if sheet.title:
        table = table.tab_header(sheet.title)
    for name, side in zip(names, sheet.align, strict=True):
        table = table.cols_align(SIDES[side], name)
    styles: dict[str, list[int]] = {}
    for row, line in enumerate(sheet.lines):
        if line.depth:
            styles.setdefault(f"padding-left: {line.depth + 0.7:g}em;", []).append(row)
        if line.ruled:
            table = table.tab_style(gt.style.borders("top", "black"), gt.loc.body(rows=row))
    for style, rows in styles.items():
        table = table.tab_style(gt.style.css(style), gt.loc.body(names[0], rows))
    path.write_text(table.as_raw_html(make_page=True), encoding="utf-8")


_JOURNAL_STYLE = {
    "table_font_size": "15px",
    "table_font_color": "black",
    "table_border_top_style": "hidden",
    "table_border_bottom_style": "hidden",
    "heading_align": "left",
    "heading_title_font_size": "100%",
    "heading_title_font_weight": "bold",
    "heading_border_bottom_color": "black",
    "column_labels_border_top_color": "black",
    "column_labels_border_bottom_color": "black",
    "column_labels_border_bottom_width": "1px",
    "column_labels_padding_horizontal": "0.7em",
    "table_body_border_top_style": "none",
    "table_body_border_bottom_color": "black",
    "table_body_hlines_style": "none",
    "data_row_padding": "3px",
    "data_row_padding_horizontal": "0.7em",
    "source_notes_font_size": "80%",
}
