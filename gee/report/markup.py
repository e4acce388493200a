"""Markdown and HTML tables."""

import re
from collections.abc import Sequence
from html import escape

import pandas as pd

from gee.base.options import import_extra
from gee.report.layout import LEAST_WIDTH
from gee.report.sheet import SIDES, Sheet, one_line, plain
from gee.report.typography import typeset

PADDING_EMS = 0.7

# An underscore inside a word, < before a number, or ~ between spaces means nothing to Markdown.
_MARKDOWN = re.compile(r"[\\`*\[\]|]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = re.compile(r"&(?! )|<(?![\d ])|\$|(?<! )~|~(?! )")
_NAMED = {"&": "&amp;", "<": "&lt;", "$": "&#36;", "~": "&#126;"}
_BLOCK_MARK = re.compile(r"^(\d*)((?<=\d)[.)]|[-+#>])")


def as_markdown(sheet: Sheet) -> str:
    table = import_extra("tabulate", "tables").tabulate(
        [[_markdown(cell) for cell in row] for row in sheet.indented("\N{EN SPACE}")],
        [_markdown(heading) for heading in sheet.flat_headings()],
        tablefmt="pipe",
        colalign=[SIDES[side] for side in sheet.align],
        disable_numparse=True,
    )
    title = [f"**{_markdown(sheet.title).strip()}**"] if sheet.title else []
    notes = [_paragraph(note) for note in sheet.notes]
    return "\n\n".join([*title, table, *notes]) + "\n"


def _markdown(text: str) -> str:
    text = _ENTITIES.sub(lambda found: _NAMED[found[0]], plain(one_line(text)))
    text = _MARKDOWN.sub(r"\\\g<0>", text)
    return text.replace("\N{EN SPACE}", "&ensp;")


def _paragraph(text: str) -> str:
    """Text whose start cannot open a list, a heading or a quotation."""
    return _BLOCK_MARK.sub(r"\1\\\2", _markdown(text).strip())


def as_html(sheet: Sheet) -> str:
    gt = import_extra("great_tables", "tables")
    names = [f"column_{position}" for position in range(len(sheet.align))]
    sheet = typeset(sheet)
    rows = [line.cells for line in sheet.lines]
    headings = {
        name: gt.html(_html_heading(heading))
        for name, heading in zip(names, sheet.headings, strict=True)
    }
    table = (
        gt.GT(pd.DataFrame(rows, columns=names), id="gee")
        .cols_label(headings)
        .tab_source_note(" ".join(sheet.notes))
        .tab_options(**_JOURNAL_STYLE)
        .opt_css("#gee .gt_table { max-width: 60em; font-variant-numeric: tabular-nums; }")
        .opt_css(f"#gee .gt_table {{ min-width: {LEAST_WIDTH:g}em; }}")
        .opt_css("#gee .gt_sourcenote { max-width: 0; }")  # Notes wrap to the table's width.
    )
    if sheet.title:
        table = table.tab_header(sheet.title)
    else:  # A hidden border would also hide the rule above the headings.
        table = table.tab_options(table_border_top_style="none")
    for heading, columns in sheet.spanners:
        spanned = [names[at] for at in columns]
        table = table.tab_spanner(gt.html(_html_heading([heading])), spanned, id=spanned[0] + "s")
    for name, side in zip(names, sheet.align, strict=True):
        table = table.cols_align(SIDES[side], name)
    rows_by_depth: dict[int, list[int]] = {}
    for row, line in enumerate(sheet.lines):
        if line.depth:
            rows_by_depth.setdefault(line.depth, []).append(row)
        if line.ruled:
            table = table.tab_style(gt.style.borders("top", "black"), gt.loc.body(rows=row))
    for depth, indented in rows_by_depth.items():
        indent = gt.style.css(f"padding-left: {depth + PADDING_EMS:g}em;")
        table = table.tab_style(indent, gt.loc.body(names[0], indented))
    return table.as_raw_html(make_page=True)


def _html_heading(lines: Sequence[str]) -> str:
    html = "<br>".join(map(escape, lines))
    return html.replace("{", "&#123;")  # great-tables reads braces as its notation for units.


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
    "column_labels_padding_horizontal": f"{PADDING_EMS}em",
    "table_body_border_top_style": "none",
    "table_body_border_bottom_color": "black",
    "table_body_hlines_style": "none",
    "data_row_padding": "3px",
    "data_row_padding_horizontal": f"{PADDING_EMS}em",
    "source_notes_font_size": "80%",
}
