"""Each row's cluster."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import Column, is_date, read_column
from gee.columns.guesses.files import refuse_total_row
from gee.columns.guesses.labels import refuse_ids_with_decimals
from gee.columns.guesses.missing_codes import NO_ID
from gee.columns.guesses.spellings import refuse_stray_labels
from gee.columns.labels import Kind, Labels, as_levels


def read_ids(columns: Sequence[pd.Series], are_strata: bool = False) -> Labels:
    """From one column, or from the combination of several. A stratum may be called "unknown"."""
    parts = [_read_id(column, are_strata) for column in columns]
    return parts[0] if len(parts) == 1 else _combine(parts)


def is_rising(values: Array) -> bool:
    return bool((values[1:] >= values[:-1]).all())


def count_repeats(ids: Labels) -> int:
    """How many rows are not the first of their cluster."""
    return int(np.count_nonzero(ids.codes >= 0)) - len(ids.census())


def refuse_lone_rows(groups: Sequence[str], repeats: int) -> None:
    """Refuse a list of columns whose combination groups nothing."""
    if len(groups) > 1 and not repeats:
        first, second = groups[:2]
        raise DataError(
            f"A list in `groups` means the combination of its columns, and each combination of "
            f"{' and '.join(groups)} has one row, so all rows would count as independent. Name "
            f"the cluster alone, as in groups={first!r}, and any visit in `time`. For two-way "
            f"clustering, pass groups=gee.Crossed({first!r}, {second!r})."
        )


def _combine(parts: Sequence[Labels]) -> Labels:
    complete = np.flatnonzero(np.all([part.codes >= 0 for part in parts], axis=0))
    combined = np.zeros(len(complete), np.intp)
    for part in parts:
        combined, _ = pd.factorize(combined * len(part.levels) + part.codes[complete])
    codes = np.full(len(parts[0]), -1)
    codes[complete] = combined
    example = np.empty(combined.max(initial=-1) + 1, np.intp)  # A row of each cluster.
    example[combined] = complete
    levels = pd.MultiIndex([part.levels for part in parts], [part.codes[example] for part in parts])
    return Labels(codes, levels, Kind.FACTOR)


def _read_id(series: pd.Series, is_stratum: bool) -> Labels:
    name = str(series.name or "groups")
    values, missing = read_column(series, sort=False)
    if isinstance(values, Labels):
        refuse_total_row(name, values)
        refuse_ids_with_decimals(name, values)
        refuse_stray_labels(name, values, () if is_stratum else NO_ID)
        return values
    if missing is None:
        codes, levels = _factorize(values)
    else:
        codes = np.full(len(values), -1)
        codes[~missing], levels = _factorize(values[~missing])
    if levels.dtype.kind == "f" and not (np.spacing(np.abs(levels)) <= 1).all():
        raise DataError(
            f"The ids in {name!r}, such as {np.abs(levels).max()}, are too "
            f"large for {levels.dtype} to keep their last digits, so clusters may have merged. "
            "Read that column as text, with dtype=str."
        )
    return Labels(codes, as_levels(levels), Kind.FACTOR)


def _factorize(ids: Column) -> tuple[Array, Column]:
    if not len(ids) or is_date(ids) or not is_rising(ids):
        return pd.factorize(ids)
    is_first = np.ones(len(ids), bool)  # Sorted ids need no hashing.
    np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    codes = is_first.astype(np.intp)
    codes[0] = 0
    return codes.cumsum(out=codes), ids[starts]
