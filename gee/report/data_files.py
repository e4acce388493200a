"""CSV, Excel and Parquet: numbers at full precision, and labels that stay text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from gee.base.options import import_extra
from gee.report.sheet import Sheet

_FORMULA = re.compile(r"\s*(=|[-+@].)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def write_csv(data: pd.DataFrame, path: Path) -> None:
    table = _portable(data)
    for name in table.select_dtypes("str"):
        table[name] = table[name].map(_inert, na_action="ignore")
    text = table.rename(columns=_inert).to_csv(index=False)
    # Excel reads UTF-8 only after a byte-order mark, which some other readers keep as text.
    path.write_text(text, encoding="utf-8" if text.isascii() else "utf-8-sig", newline="")


def write_parquet(data: pd.DataFrame, path: Path) -> None:
    import_extra("pyarrow", "tables")
    _portable(data).to_parquet(path, index=False)


def write_xlsx(data: pd.DataFrame, sheet: Sheet, path: Path) -> None:
    """One worksheet with the numbers, and one with the table as a paper would print it."""
    import_extra("xlsxwriter", "tables")
    with pd.ExcelWriter(path, engine="xlsxwriter") as writer:
        numbers, printed = map(writer.book.add_worksheet, ["data", "table"])
        for worksheet in (numbers, printed):
            worksheet.add_write_handler(str, _write_text)
            worksheet.set_row(0, None, writer.book.add_format({"bold": True}))
            worksheet.freeze_panes(1, 0)
        _portable(data).to_excel(writer, sheet_name="data", index=False)
        for row, cells in enumerate([[" ".join(each) for each in sheet.headings], *sheet.plain()]):
            printed.write_row(row, 0, cells)
        numbers.autofit()
        printed.autofit()
        printed.write_column(len(sheet.lines) + 2, 0, sheet.notes)


def _write_text(worksheet: Any, row: int, column: int, text: str, *style: Any) -> int:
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
        table[name] = values if plain else values.astype("str")
    return table
