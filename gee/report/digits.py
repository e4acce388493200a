"""The digits that a paper prints."""

import math
from collections.abc import Mapping

import numpy as np

from gee.base.options import whole_number

TidyRow = Mapping[str, float]
USUAL_DECIMALS = 2
MAX_DECIMALS = 6  # Past this, and from LARGEST_PLAIN, a number has an exponent.
LARGEST_PLAIN = 1e9
SMALLEST_P = 0.001


def chosen_decimals(digits: int | None) -> int:
    return USUAL_DECIMALS if digits is None else whole_number("digits", digits, 0)


def printed_row(row: TidyRow, decimals: int, automatic: bool) -> dict[str, str]:
    too_small = automatic and decimals > MAX_DECIMALS

    def number(column: str) -> str:
        value = row[column]
        if np.isnan(value):
            return "NA"
        if too_small or abs(value) >= LARGEST_PLAIN:
            return f"{value:z.{_significant_digits(row)}g}"
        return f"{value:z.{decimals}f}"

    interval = f"{number('conf_low')} to {number('conf_high')}"
    return {
        "estimate": number("estimate"),
        "interval": "NA" if np.isnan(row["conf_low"]) else interval,
        "se": number("std_error"),
        "p": p_text(row["p_value"]),
    }


def p_text(p: float) -> str:
    if np.isnan(p):
        return "NA"
    if p > 1 - SMALLEST_P:
        return f">{1 - SMALLEST_P}"
    return f"<{SMALLEST_P}" if p < SMALLEST_P else f"{p:.3f}"


def _significant_digits(row: TidyRow) -> int:
    """Three, and one more for each factor of ten by which the estimate exceeds its interval."""
    width = row["conf_high"] - row["conf_low"]
    ratio = abs(row["estimate"]) / width if width > 0 else 0
    return 3 + int(math.log10(ratio)) if 1 < ratio < np.inf else 3


def decimals_for(row: TidyRow, is_ratio: bool, nulls: set[float | None]) -> int:
    """Two as a rule: fewer for a wide interval, and more if limits would blur with a null."""
    low = row["conf_low"]
    high = row["conf_high"]
    # The smallest step that must show: about one standard error.
    step = (high - low) / 4 if high > low else abs(row["estimate"])
    if is_ratio:
        step = min(step, low)
    if not 0 < step < np.inf:
        return USUAL_DECIMALS
    needed = -math.floor(math.log10(step))
    useful = needed + 2
    decimals = max(needed, min(USUAL_DECIMALS, useful), 0)
    rounds_to_null = not nulls.isdisjoint([round(low, decimals), round(high, decimals)])
    return decimals + 1 if rounds_to_null else decimals
