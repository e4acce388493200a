"""A table on a worksheet, as a paper would print it."""

from typing import TYPE_CHECKING, Any

from gee.report.layout import LEAST_WIDTH
from gee.report.sheet import SIDES, Sheet, one_line, plain
from gee.report.typography import count_lines, text_width

if TYPE_CHECKING:
    from xlsxwriter.workbook import Workbook
    from xlsxwriter.worksheet import Worksheet

CHARACTERS_IN_EM = 2.0  # Columns are measured in characters.
PADDING = 1.5  # In ems, as are the widths.
WIDEST_COLUMN = 60.0
LINE_POINTS = 15
TALLEST_ROW = 409  # Excel's limit, in points.
BOLD = 1.1


def draw_table(book: "Workbook", worksheet: "Worksheet", sheet: Sheet) -> None:
    widths = _widths(sheet)
    for column, width in enumerate(widths):
        worksheet.set_column(column, column, width * CHARACTERS_IN_EM)

    def write(row: int, columns: range, text: str, **style: Any) -> None:
        look = book.add_format(style)
        if len(columns) > 1:
            worksheet.merge_range(row, columns[0], row, columns[-1], "", look)
        if text:
            worksheet.write_string(row, columns[0], plain(one_line(text)), look)
        else:
            worksheet.write_blank(row, columns[0], None, look)

    def paragraph(row: int, text: str, **style: Any) -> None:
        write(row, range(len(widths)), text, text_wrap=True, valign="top", **style)
        lines = count_lines(one_line(text), sum(widths) / BOLD)
        worksheet.set_row(row, min(LINE_POINTS * lines, TALLEST_ROW))  # Merged cells do not grow.

    def cells(row: int, texts: Any, depth: int = 0, **style: Any) -> None:
        for column, (text, side) in enumerate(zip(texts, sheet.align, strict=True)):
            indent = 0 if column else depth
            write(row, range(column, column + 1), text, align=SIDES[side], indent=indent, **style)

    row = 0
    if sheet.title:
        paragraph(row, sheet.title, bold=True)
        row += 1
    top = row
    if sheet.spanners:
        cells(row, [""] * len(widths), top=1)
        for heading, columns in sheet.spanners:
            write(row, columns, heading, bold=True, align="center", top=1, bottom=1)
        row += 1
    headings = sheet.heading_rows()
    body = row + len(headings)
    for at, texts in enumerate(headings, row):
        cells(at, texts, bold=True, top=int(at == top), bottom=int(at == body - 1))
    end = body + len(sheet.lines)
    for at, line in enumerate(sheet.lines, body):
        cells(at, line.cells, line.depth, top=int(line.ruled), bottom=int(at == end - 1))
    for at, note in enumerate(sheet.notes, end):
        paragraph(at, note)
    worksheet.freeze_panes(body, 0)
    worksheet.hide_gridlines(2)
    worksheet.fit_to_pages(1, 0)
    worksheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})


def _widths(sheet: Sheet) -> list[float]:
    """Room for each cell and spanner, and enough in all that the notes make no tall column."""
    columns = zip(*sheet.heading_rows(), *sheet.indented(), strict=True)
    widths = [BOLD * max(map(text_width, column)) + PADDING for column in columns]
    for heading, spanned in [*sheet.spanners, ("", range(len(widths)))]:
        needed = BOLD * text_width(heading) + PADDING if heading else LEAST_WIDTH
        lacking = max(needed - sum(widths[at] for at in spanned), 0)
        for at in spanned:
            widths[at] += lacking / len(spanned)
    return [min(width, WIDEST_COLUMN) for width in widths]
