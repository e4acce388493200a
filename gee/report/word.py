"""Word tables with a journal's three rules."""

from pathlib import Path
from typing import Any

from gee.base.options import import_extra
from gee.report.sheet import INDENT, Sheet, one_line

MARGIN_POINTS = 72
TEXT_POINTS = 612 - 2 * MARGIN_POINTS
CHARACTER_POINTS = 4.7  # In 10 pt Times.
NARROWEST = 7  # Characters: a short word in bold or capitals is wider than the average.
CELL_MARGINS = 3  # Characters.


def write_word(sheet: Sheet, path: Path) -> None:
    docx = import_extra("docx", "tables")
    points, document = docx.shared.Pt, docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page, normal = document.sections[0], document.styles["Normal"]
    page.left_margin = page.right_margin = points(MARGIN_POINTS)
    normal.font.name, normal.font.size = "Times New Roman", points(10)
    spacing = normal.paragraph_format
    spacing.space_before, spacing.space_after, spacing.line_spacing = points(2), points(2), 1
    margins = CELL_MARGINS * len(sheet.align)
    available = int(TEXT_POINTS / CHARACTER_POINTS) - margins
    widths = CHARACTER_POINTS * (sheet.widths(available).clip(NARROWEST) + CELL_MARGINS)
    if widths.sum() > 1.1 * TEXT_POINTS:
        page.orientation = docx.enum.section.WD_ORIENT.LANDSCAPE
        fitting = points(widths.sum() + 2 * MARGIN_POINTS)  # Word cuts off what passes the edge.
        page.page_width, page.page_height = max(page.page_height, fitting), page.page_width
    if sheet.title:
        title = document.add_paragraph()
        title.add_run(one_line(sheet.title)).bold = True
        title.paragraph_format.keep_with_next = True
    table = document.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = points(width)
    sides = docx.enum.text.WD_ALIGN_PARAGRAPH
    alignment = {"l": sides.LEFT, "c": sides.CENTER, "r": sides.RIGHT}

    def add_row(
        texts: list[str], rules: dict[str, int], depth: int = 0, head: bool = False
    ) -> None:
        row = table.add_row()
        for flag in ["cantSplit", *["tblHeader"] * head]:
            row._tr.get_or_add_trPr().append(_element(docx, flag))
        for at, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            _draw_rules(docx, cell, rules)
            paragraph = cell.paragraphs[0]
            paragraph.add_run(text).bold = head or None
            paragraph.alignment = alignment[sheet.align[at]]
            if depth and not at:
                paragraph.paragraph_format.left_indent = points(depth * INDENT * CHARACTER_POINTS)
            if head:
                cell.vertical_alignment = docx.enum.table.WD_CELL_VERTICAL_ALIGNMENT.BOTTOM

    headings = ["\n".join(map(one_line, heading)) for heading in sheet.headings]
    add_row(headings, {"top": 8, "bottom": 4}, head=True)
    for line, texts in zip(sheet.lines, sheet.typeset(), strict=True):
        rules = {"top": 4 * line.ruled, "bottom": 8 * (line is sheet.lines[-1])}
        add_row(texts, {edge: size for edge, size in rules.items() if size}, line.depth)
    notes = document.add_paragraph()
    notes.add_run(one_line(" ".join(sheet.notes))).font.size = points(8.5)
    notes.paragraph_format.right_indent = points(max(TEXT_POINTS - widths.sum(), 0))
    document.save(str(path))


def _draw_rules(docx: Any, cell: Any, eighths: dict[str, int]) -> None:
    """python-docx has no interface to borders."""
    if eighths:
        borders = _element(docx, "tcBorders")
        borders.extend(_element(docx, edge, val="single", sz=n) for edge, n in eighths.items())
        cell._tc.get_or_add_tcPr().append(borders)


def _element(docx: Any, tag: str, **attributes: object) -> Any:
    named = {docx.oxml.ns.qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    return docx.oxml.OxmlElement(f"w:{tag}", named)
