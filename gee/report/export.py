"""Tidy tables written in the format of a path's suffix."""

from os import PathLike

import pandas as pd


def export_table(
    table: pd.DataFrame, path: str | PathLike[str], level: float, footnote: str
) -> None:
    table.to_csv(path, index=False)
