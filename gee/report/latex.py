"""LaTeX tables that stay on the page. Widths are in ems, and heights in lines."""

from collections.abc import Sequence
from functools import partial

from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.report.latex_text import escape, font_advice
from gee.report.layout import INDENT_EMS, Page, TablePanel, fit_to_page, spread
from gee.report.sheet import Sheet, one_line
from gee.report.typography import count_lines, pieces, text_width, typeset

# The least room for \footnotesize in the standard classes at 10, 11 and 12 pt.
PAGE = Page(width=38.5, column_gap=0.95)
PAGE_LINES = 42
CAPTION_WIDTH = 24.0
CAPTION_LINE = 1.25  # A caption is in larger type.
RULE_LINES = 0.5
ROUNDING = 0.01  # So that a cell that just fills its column stays on one line.
NOTES_SHARE = 0.9  # Of the measured width, which is rounded up.

_RAGGED = {"l": r"\raggedright", "c": r"\centering", "r": r"\raggedleft"}
_UNNUMBERED = r"\addtocounter{table}{-1}"  # longtable counts itself even with no caption.


def as_latex(sheet: Sheet) -> str:
    """A float if the table fits one page, and a longtable if not."""
    import_extra("pylatexenc.latexencode", "tables")
    panels = fit_to_page(typeset(sheet), PAGE)
    title = one_line(sheet.title)
    notes = one_line(" ".join(sheet.notes))
    caption_lines = CAPTION_LINE * (1 + count_lines(title, CAPTION_WIDTH))
    caption = [rf"\caption{{{_breakable(title, CAPTION_WIDTH)}}}"] if title else []

    notes_width = NOTES_SHARE * max(_width(panel, spread(panels, PAGE)) for panel in panels)
    table_lines = sum(_heading_height(panel) + sum(_row_heights(panel)) for panel in panels)
    if caption_lines + table_lines + count_lines(notes, notes_width) <= PAGE_LINES:
        lines = _floating(panels, caption, _breakable(notes, notes_width))
    else:
        _check_rows_fit(panels, caption_lines)
        lines = _long(panels, caption, _breakable(notes, NOTES_SHARE * PAGE.width))
    return "\n".join([*font_advice("".join(lines)), *lines]) + "\n"


def _floating(panels: Sequence[TablePanel], caption: list[str], notes: str) -> list[str]:
    tabulars: list[str] = []
    for panel in panels:
        if tabulars:
            tabulars.append(r"\medskip")
        tabulars.append(rf"\hbox{{\begin{{tabular}}{{{_column_letters(panel)}}}")
        tabulars += [*_head(panel), *_body(panel), r"\end{tabular}}"]
    return [
        r"% Needs \usepackage{booktabs}, and graphicx to shrink into a narrow column",
        r"\begin{table}[htbp]",
        r"\centering",
        *caption,
        rf"{_type(panels)}\medskip",
        r"\sbox0{\vbox{",
        *tabulars,
        "}}",
        r"\sbox0{\begin{minipage}{\wd0}",
        r"\usebox0\par\smallskip",
        rf"\scriptsize\raggedright {notes}",
        r"\end{minipage}}",
        r"\ifdim\wd0>\linewidth\sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi",
        r"\ifdim\dimexpr\ht0+\dp0>.93\textheight\sbox0{\resizebox*{!}{.9\textheight}{\usebox0}}\fi",
        r"\usebox0",
        r"\end{table}",
    ]


def _long(panels: Sequence[TablePanel], caption: list[str], notes: str) -> list[str]:
    lines = [r"% Needs \usepackage{booktabs,longtable}", "{" + _type(panels)]
    for panel in panels:
        captioned = caption and panel is panels[0]
        lines.append(rf"\begin{{longtable}}{{{_column_letters(panel)}}}")
        if captioned:
            lines.append(rf"{caption[0]} \\")
        lines += [*_head(panel), r"\endfirsthead", *_head(panel), r"\endhead"]
        lines += [*_body(panel), r"\end{longtable}"]
        if not captioned:
            lines.append(_UNNUMBERED)
    return [*lines, rf"\scriptsize\raggedright {notes}\par}}"]


def _check_rows_fit(panels: Sequence[TablePanel], caption_lines: float) -> None:
    """A longtable breaks between rows, and never inside one."""
    for panel in panels:
        if caption_lines + _heading_height(panel) + max(_row_heights(panel)) > PAGE_LINES:
            raise DataError(
                "The title, the headings and one row of this table are taller than a page. "
                "Shorten the `title` or the longest `labels`."
            )


def _type(panels: Sequence[TablePanel]) -> str:
    """Each column has 4pt on either side, and half of any spread."""
    extra = spread(panels, PAGE) / 2
    padding = rf"\dimexpr4pt+{extra:.2f}em\relax" if extra else "4pt"
    return rf"\linespread{{1}}\footnotesize\setlength{{\tabcolsep}}{{{padding}}}"


def _column_letters(panel: TablePanel) -> str:
    return "@{}" + panel.sheet.align + "@{}"


def _head(panel: TablePanel) -> list[str]:
    # Boxes give spanned columns their widths at once. longtable would need several runs to.
    boxed = bool(panel.sheet.spanners)
    rows = [_row(panel, cells, boxed=boxed) for cells in panel.sheet.heading_rows()]
    return [r"\toprule", *_spanners(panel), *rows, r"\midrule"]


def _spanners(panel: TablePanel) -> list[str]:
    sheet = panel.sheet
    if not sheet.spanners:
        return []
    cells = [""] * sheet.align.count("l")
    for heading, columns in sheet.groups:
        code = _cell(heading, PAGE.span(panel.widths[columns]) + ROUNDING, "c")
        edge = "@{}" if columns.stop == len(sheet.align) else ""
        cells.append(rf"\multicolumn{{{len(columns)}}}{{c{edge}}}{{{code}}}")
    rules = [rf"\cmidrule(lr){{{own.start + 1}-{own.stop}}}" for _, own in sheet.spanners]
    return [" & ".join(cells) + r" \\", "".join(rules)]


def _body(panel: TablePanel) -> list[str]:
    rows = []
    for line in panel.sheet.lines:
        if line.ruled:
            rows.append(r"\midrule")
        rows.append(_row(panel, line.cells, line.depth))
    return [*rows, r"\bottomrule"]


def _row(panel: TablePanel, cells: Sequence[str], depth: int = 0, boxed: bool = False) -> str:
    codes = map(partial(_cell, boxed=boxed), cells, _cell_widths(panel, depth), panel.sheet.align)
    return r"\quad " * depth + " & ".join(codes) + r" \\"


def _cell(text: str, width: float, side: str, boxed: bool = False) -> str:
    if text_width(text) <= width and not boxed:
        return escape(text)
    content = rf"{_RAGGED[side]}\strut {_breakable(text, width)}\strut"
    return rf"\parbox[t]{{{width:.2f}em}}{{{content}}}"


def _breakable(text: str, width: float) -> str:
    """The text's code, with places to break in any word that is wider than a line."""
    words = [r"\allowbreak{}".join(map(escape, pieces(word, width))) for word in text.split(" ")]
    return " ".join(words)


def _cell_widths(panel: TablePanel, depth: int) -> list[float]:
    widths = (panel.widths + ROUNDING).tolist()
    widths[0] -= INDENT_EMS * depth
    return widths


def _width(panel: TablePanel, extra_gap: float) -> float:
    return PAGE.span(panel.widths) + extra_gap * (len(panel.widths) - 1)


def _height(panel: TablePanel, cells: Sequence[str], depth: int = 0) -> int:
    return max(map(count_lines, cells, _cell_widths(panel, depth)))


def _heading_height(panel: TablePanel) -> float:
    """With the table's three rules, and the space to the next panel."""
    spanners = [
        count_lines(heading, PAGE.span(panel.widths[columns]) + ROUNDING) + RULE_LINES
        for heading, columns in panel.sheet.spanners
    ]
    lines = sum(_height(panel, cells) for cells in panel.sheet.heading_rows())
    return max(spanners, default=0) + lines + 4 * RULE_LINES


def _row_heights(panel: TablePanel) -> list[float]:
    return [
        _height(panel, line.cells, line.depth) + RULE_LINES * line.ruled
        for line in panel.sheet.lines
    ]
