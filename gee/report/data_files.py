"""CSV, Excel and Parquet: numbers at full precision, and labels that stay text."""

import re
from io import BytesIO
from typing import TYPE_CHECKING

import pandas as pd

from gee.base.options import import_extra
from gee.report.sheet import Sheet
from gee.report.worksheet import draw_table

if TYPE_CHECKING:
    from xlsxwriter.format import Format
    from xlsxwriter.worksheet import Worksheet

_FORMULA = re.compile(r"\s*(=|[-+@].)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_csv(data: pd.DataFrame) -> bytes:
    table = _portable(data)
    for name in table.select_dtypes(exclude=["number", "bool", "datetime"]):
        table[name] = table[name].map(_inert, na_action="ignore")
    text = table.rename(columns=_inert).to_csv(index=False)
    # Excel reads UTF-8 only after a byte-order mark, which some other readers keep as text.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def as_parquet(data: pd.DataFrame) -> bytes:
    import_extra("pyarrow", "tables")
    return _portable(data).to_parquet(index=False)


def as_xlsx(data: pd.DataFrame, sheet: Sheet) -> bytes:
    """One worksheet with the numbers, and one with the table as a paper would print it."""
    import_extra("xlsxwriter", "tables")
    content = BytesIO()
    no_temporary_files = {"options": {"in_memory": True}}
    with pd.ExcelWriter(content, engine="xlsxwriter", engine_kwargs=no_temporary_files) as writer:
        numbers = writer.book.add_worksheet("data")
        numbers.add_write_handler(str, _write_text)
        table = _portable(data)
        table.to_excel(writer, sheet_name="data", index=False)
        for position, (name, column) in enumerate(table.items()):
            side = "right" if column.dtype.kind in "iuf" else "left"
            style = writer.book.add_format({"bold": True, "align": side})
            numbers.write_string(0, position, str(name), style)
        numbers.freeze_panes(1, 0)
        numbers.autofit()
        draw_table(writer.book, writer.book.add_worksheet("table"), sheet)
    return content.getvalue()


def _write_text(worksheet: "Worksheet", row: int, column: int, text: str, *style: "Format") -> int:
    """xlsxwriter's own options still let "{=1+1}" through as a formula."""
    return worksheet.write_string(row, column, text, *style) if text else 0


def _inert(text: str) -> str:
    """An apostrophe before text that a spreadsheet would run. Quotes do not stop it."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _portable(data: pd.DataFrame) -> pd.DataFrame:
    """Labels as numbers, plain dates or text, which every format can hold."""
    table = data.copy()
    for name, column in data.items():
        values = column.astype(object).infer_objects()
        plain = values.dtype.kind in "biuf" or pd.api.types.is_datetime64_dtype(values)
        table[name] = values if plain else values.astype(str).where(values.notna())
    return table
