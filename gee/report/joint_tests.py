"""Joint tests as a table for a paper."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gee.report.digits import chosen_decimals, p_text
from gee.report.sheet import Line, Sheet


def tests_sheet(
    tests: pd.DataFrame, terms: Sequence[str], title: str, notes: Sequence[str], digits: int | None
) -> Sheet:
    """F tests with both their df, or χ² tests if none has a finite denominator df."""
    decimals = chosen_decimals(digits)

    def numbers(column: str, decimals: int) -> list[str]:
        return ["NA" if np.isnan(value) else f"{value:.{decimals}f}" for value in tests[column]]

    if np.isfinite(tests["df_den"].to_numpy(float)).any():
        columns = {
            "F": numbers("statistic", decimals),
            "Numerator df": numbers("df_num", 0),
            "Denominator df": numbers("df_den", 1),
        }
    else:
        columns = {"Chi-square": numbers("chi2", decimals), "df": numbers("df_num", 0)}
    columns["p"] = [p_text(p) for p in tests["p_value"]]
    lines = [Line(cells) for cells in zip(terms, *columns.values(), strict=True)]
    headings = [[heading] for heading in ("Term", *columns)]
    return Sheet(title, headings, lines, "l" + "r" * len(columns), notes)
