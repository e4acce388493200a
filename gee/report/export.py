"""Tables written in the format of a path's suffix."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

import pandas as pd

from gee.base.errors import DataError, listing
from gee.report.data_files import as_csv, as_parquet, as_xlsx
from gee.report.files import replace_file
from gee.report.latex import as_latex
from gee.report.markup import as_html, as_markdown
from gee.report.sheet import Sheet
from gee.report.word import as_word

_WRITERS: dict[str, Callable[[pd.DataFrame, Sheet], bytes]] = {
    ".csv": lambda data, _: as_csv(data),
    ".xlsx": as_xlsx,
    ".parquet": lambda data, _: as_parquet(data),
    ".md": lambda _, sheet: as_markdown(sheet).encode(),
    ".html": lambda _, sheet: as_html(sheet).encode(),
    ".tex": lambda _, sheet: as_latex(sheet).encode(),
    ".docx": lambda _, sheet: as_word(sheet),
}


def export_table(data: pd.DataFrame, sheet: Sheet, path: str | PathLike[str]) -> None:
    """Write `data` to a data format, or `sheet` to a document format."""
    if not isinstance(path, str | PathLike):
        raise DataError(f"export() needs a file name such as 'table.docx', not {path!r}.")
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if suffix not in _WRITERS:
        raise DataError(
            f"The format of {file.name!r} is not known. End the name in one of {listing(_WRITERS)}."
        )
    if not file.parent.is_dir():
        raise DataError(f"There is no folder {str(file.parent)!r}. Create it first.")
    content = _WRITERS[suffix](data, sheet)
    replace_file(file, content)
