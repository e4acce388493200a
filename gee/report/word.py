"""Word tables with a journal's three rules."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from io import BytesIO
from types import ModuleType
from typing import TYPE_CHECKING

from gee.base.options import import_extra
from gee.report.layout import INDENT_EMS, Page, TablePanel, count_panels, fit_to_page, spread
from gee.report.sheet import SIDES, Sheet, one_line
from gee.report.typography import typeset

if TYPE_CHECKING:
    from docx.document import Document
    from docx.oxml.xmlchemy import BaseOxmlElement
    from docx.shared import Length
    from docx.table import Table, _Row

# In points, on US Letter.
SHORT_SIDE = 612
LONG_SIDE = 792
MARGIN = 72
FONT_SIZE = 10
NOTE_SIZE = 8.5
CELL_MARGINS = 11  # Word's default, left and right together.
PARAGRAPH_SPACE = 2
# In eighths of a point.
HEAVY_RULE = 8
LIGHT_RULE = 4
# Word breaks a number that passes its cell, so numbers get the room that they take in DejaVu
# Serif: the widest font that commonly stands in for Times.
FALLBACK_STRETCH = 1.3
BOLD_FALLBACK_STRETCH = 1.45


def as_word(sheet: Sheet) -> bytes:
    """The table on an upright page, or on a landscape one if that takes fewer panels."""
    document = _new_document()
    sheet = typeset(sheet)
    page_width = SHORT_SIDE
    upright_panels = count_panels(sheet, _page(SHORT_SIDE))
    if upright_panels == math.inf or upright_panels > count_panels(sheet, _page(LONG_SIDE)):
        page_width = LONG_SIDE
        _turn_page(document)
    panels = fit_to_page(sheet, _page(page_width))
    extra = spread(panels, _page(page_width))
    panels = [replace(each, widths=each.widths + extra) for each in panels]
    if sheet.title:
        title = document.add_paragraph()
        title.add_run(one_line(sheet.title)).bold = True
        title.paragraph_format.keep_with_next = True
    for panel in panels:
        if panel is not panels[0]:
            document.add_paragraph()  # Word joins tables that touch.
        _add_table(document, panel)

    notes = document.add_paragraph()
    notes.add_run(one_line(" ".join(sheet.notes))).font.size = _points(NOTE_SIZE)
    table_width = max(sum(_column_widths(panel)) for panel in panels)
    notes.paragraph_format.right_indent = _points(max(page_width - 2 * MARGIN - table_width, 0))
    content = BytesIO()
    document.save(content)
    return content.getvalue()


def _docx() -> ModuleType:
    return import_extra("docx", "tables")


def _points(length: float) -> "Length":
    return _docx().shared.Pt(length)


def _page(paper_width: int) -> Page:
    # The outer cells' margins lie inside the text's width too.
    width = paper_width - 2 * MARGIN - CELL_MARGINS
    return Page(
        width / FONT_SIZE, CELL_MARGINS / FONT_SIZE, FALLBACK_STRETCH, BOLD_FALLBACK_STRETCH
    )


def _new_document() -> "Document":
    document = _docx().Document()
    document.core_properties.author = ""
    document.core_properties.comments = ""
    section = document.sections[0]
    section.left_margin = _points(MARGIN)
    section.right_margin = _points(MARGIN)
    normal = document.styles["Normal"]
    normal.font.name = "Times New Roman"
    normal.font.size = _points(FONT_SIZE)
    normal.paragraph_format.space_before = _points(PARAGRAPH_SPACE)
    normal.paragraph_format.space_after = _points(PARAGRAPH_SPACE)
    normal.paragraph_format.line_spacing = 1
    return document


def _turn_page(document: "Document") -> None:
    section = document.sections[0]
    section.orientation = _docx().enum.section.WD_ORIENT.LANDSCAPE
    section.page_width = _points(LONG_SIDE)
    section.page_height = _points(SHORT_SIDE)


def _column_widths(panel: TablePanel) -> list[float]:
    return (FONT_SIZE * panel.widths + CELL_MARGINS).tolist()


def _add_table(document: "Document", panel: TablePanel) -> None:
    sheet = panel.sheet
    table = document.add_table(0, len(sheet.align))
    table.autofit = False
    for column, width in zip(table.columns, _column_widths(panel), strict=True):
        column.width = _points(width)

    headings = ["\n".join(heading) for heading in sheet.headings]
    rules = {"top": HEAVY_RULE, "bottom": LIGHT_RULE}
    if sheet.spanners:
        _add_spanners(table, sheet)
        del rules["top"]
    _style_heading(_add_row(table, headings, sheet.align, rules))

    for line in sheet.lines:
        rules = {"top": LIGHT_RULE} if line.ruled else {}
        if line is sheet.lines[-1]:
            rules["bottom"] = HEAVY_RULE
        row = _add_row(table, line.cells, sheet.align, rules)
        if line.depth:
            label = row.cells[0].paragraphs[0]
            label.paragraph_format.left_indent = _points(line.depth * INDENT_EMS * FONT_SIZE)


def _add_spanners(table: "Table", sheet: Sheet) -> None:
    above = {columns[0]: heading for heading, columns in sheet.spanners}
    texts = [above.get(at, "") for at in range(len(sheet.align))]
    row = _add_row(table, texts, "c" * len(texts), {})
    cells = row.cells
    for _, columns in sheet.spanners:
        merged = cells[columns[0]].merge(cells[columns[-1]])
        del merged._tc[2:]  # Merging keeps a paragraph for each of the empty cells.
        # The paragraph's rule stops short of its neighbour's, which a cell's would not.
        borders = _element("pBdr")
        borders.append(_element("bottom", val="single", sz=LIGHT_RULE, space=PARAGRAPH_SPACE))
        merged.paragraphs[0]._p.get_or_add_pPr().insert(0, borders)
    _draw_rules(row, {"top": HEAVY_RULE})
    _style_heading(row)


def _style_heading(row: "_Row") -> None:
    _set_row_flag(row, "tblHeader")  # It repeats on each page.
    for cell in row.cells:
        cell.vertical_alignment = _docx().enum.table.WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
        cell.paragraphs[0].runs[0].bold = True
        cell.paragraphs[0].paragraph_format.keep_with_next = True


def _add_row(table: "Table", texts: Sequence[str], align: str, rules: Mapping[str, int]) -> "_Row":
    row = table.add_row()
    _set_row_flag(row, "cantSplit")
    for cell, text, side in zip(row.cells, texts, align, strict=True):
        paragraph = cell.paragraphs[0]
        paragraph.add_run(text)
        paragraph.alignment = _docx().enum.text.WD_ALIGN_PARAGRAPH[SIDES[side].upper()]
    if rules:
        _draw_rules(row, rules)
    return row


# python-docx has no interface to row flags or borders, so these reach the XML under a row.


def _set_row_flag(row: "_Row", flag: str) -> None:
    row._tr.get_or_add_trPr().append(_element(flag))


def _draw_rules(row: "_Row", sizes: Mapping[str, int]) -> None:
    for cell in row._tr.tc_lst:
        borders = _element("tcBorders")
        for edge, size in sizes.items():
            borders.append(_element(edge, val="single", sz=size))
        cell.get_or_add_tcPr().append(borders)


def _element(tag: str, **attributes: object) -> "BaseOxmlElement":
    oxml = _docx().oxml
    named = {oxml.ns.qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    return oxml.OxmlElement(f"w:{tag}", named)
