"""Signs of a file that was misread, or of a spreadsheet that was laid out for the eye."""

import re
from collections.abc import Collection

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import suggestion
from gee.columns.labels import Labels

_TOTALS = {"total", "totals", "grand total", "sum", "mean", "average"}
FOOTER_ROWS = 5


def unknown_column(name: str, names: Collection[str]) -> DataError:
    """The error, with what a wrong separator or header row would look like."""
    columns = listing(names, 30) or "none"
    message = f"There is no column {name!r}.{suggestion(name, names)} The columns are {columns}."
    return DataError(f"{message} {_advice(name, names)}".strip())


def _advice(name: str, names: Collection[str]) -> str:
    if separator := _separator(name, names):
        return f"The file seems to be separated by {separator!r}: read it with that `sep=`."
    if any(each.strip() == name for each in names):
        return "Remove the spaces around the names with data.columns = data.columns.str.strip()."
    if _is_no_header(names):
        return "The names may be in another row of the file: read it with that `header=`."
    if len(names) == 1:
        return "With one column only, check the `sep=` and `header=` used to read the file."
    if any(not each.isidentifier() and name in each for each in names):
        return "In a formula, put a name with spaces or signs in `backticks`."
    return ""


def _separator(name: str, names: Collection[str]) -> str | None:
    """The character that would split one of `names` into parts, of which `name` is one."""
    for separator in ";,\t|":
        fields = [part for each in names if separator in each for part in each.split(separator)]
        if any(field.strip(' "') == name for field in fields):
            return separator
    return None


def _is_no_header(names: Collection[str]) -> bool:
    if any(re.fullmatch(r"Unnamed: [1-9]\d*", each) for each in names):
        return True
    numeric = [each for each in names if re.fullmatch(r"-?[\d.,]+", each)]
    return 2 * len(numeric) > len(names)


def refuse_total_row(name: str, ids: Labels) -> None:
    """Refuse a spreadsheet's last line, which would be fitted as a cluster with huge values."""
    for code in set(ids.codes[-FOOTER_ROWS:].tolist()) - {-1}:
        label = ids.levels[code]
        if str(label).strip(" :").lower() in _TOTALS and np.count_nonzero(ids.codes == code) == 1:
            raise DataError(
                f"A row at the end has {name} = {show(label)}, so it seems to sum up the others. "
                "Drop it, or rename it if it is a real cluster."
            )


def refuse_merged_cells(name: str, ids: Labels, has_outcome: Array) -> None:
    """Refuse ids written once for each cluster, which would leave out all its other rows."""
    named = ids.codes >= 0
    clusters = len(ids.levels)
    if not 0 < np.count_nonzero(named) <= clusters:
        return
    orphans = np.count_nonzero(has_outcome & ~named)
    if orphans > clusters / 2:
        raise DataError(
            f"{name} is missing in {orphans:,} rows that have an outcome, "
            "and no id occurs twice. If it is written in the first row of each cluster only, as "
            "in merged cells, fill it down with .ffill(). Otherwise drop those rows."
        )
