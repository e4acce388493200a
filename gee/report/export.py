"""Tables written in the format of a path's suffix."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import pandas as pd

from gee.base.errors import DataError, listing
from gee.report.data_files import write_csv, write_parquet, write_xlsx
from gee.report.latex import write_latex
from gee.report.markup import write_html, write_markdown
from gee.report.sheet import Sheet
from gee.report.word import write_word

_WRITERS: dict[str, Callable[[pd.DataFrame, Sheet, Path], None]] = {
    ".csv": lambda data, _, path: write_csv(data, path),
    ".xlsx": write_xlsx,
    ".parquet": lambda data, _, path: write_parquet(data, path),
    ".md": lambda _, sheet, path: write_markdown(sheet, path),
    ".html": lambda _, sheet, path: write_html(sheet, path),
    ".tex": lambda _, sheet, path: write_latex(sheet, path),
    ".docx": lambda _, sheet, path: write_word(sheet, path),
}


def export_table(data: pd.DataFrame, sheet: Sheet, path: str | PathLike[str]) -> None:
    """Write `data` to a data format, or `sheet` to a document format."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"export() needs a file name such as 'table.docx', not {path!r}.")
    file = Path(path).expanduser()
    if file.suffix.lower() not in _WRITERS:
        raise DataError(
            f"The format of {file.name!r} is not known. End the name in one of {listing(_WRITERS)}."
        )
    if not file.parent.is_dir():
        raise DataError(f"There is no folder {str(file.parent)!r}. Create it first.")
    _WRITERS[file.suffix.lower()](data, sheet, file)
