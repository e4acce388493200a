"""The functions that a formula can call."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gee.base.errors import listing
from gee.columns.column import read_column
from gee.columns.labels import Kind, Labels, as_labels
from gee.formula import adapter

T = TypeVar("T")


def factor(data: Any, contrasts: Any = None, *, levels: Sequence[object] | None = None) -> Labels:
    """`C(x)`: the values as labels, with contrasts."""
    labels = _labels_of(data)
    if levels is not None:
        labels = _in_order(labels, pd.Index(levels))
    coding = adapter.Contrasts.of(contrasts)
    if coding is None and contrasts is not None:
        raise ValueError(
            "the second argument gives contrasts, such as Treatment('reference') or Sum. "
            "For an order, use levels=[...]"
        )
    return replace(labels, kind=max(labels.kind, Kind.FACTOR), contrasts=coding)


def _labels_of(data: Any) -> Labels:
    if isinstance(data, Labels):
        return data
    if isinstance(data, np.ndarray) and data.dtype.kind in "biu":  # None can be missing.
        return as_labels(data)
    return as_labels(*read_column(pd.Series(data, copy=False)))


def _in_order(labels: Labels, levels: pd.Index) -> Labels:
    codes = labels.recode(levels.unique())
    if levels.has_duplicates or (codes < 0).any():
        found = listing(labels.levels[labels.census().codes], 20)
        raise ValueError(f"`levels` must name each of the values {found} once")
    return Labels(codes, levels, Kind.LISTED)


def identity(data: T) -> T:
    """`I(x)`."""
    return data


def exp10(x: pd.Series) -> pd.Series:
    return np.power(10.0, x)


def _misplaced(*_: object, **__: object) -> None:
    raise ValueError("offset(x) must be a term of its own, and cbind(a, b) the whole left side")


# The caller's own variables cannot hide these.
RESERVED = {"C": factor, "factor": factor, "I": identity, "offset": _misplaced, "cbind": _misplaced}
_SMOOTH = (np.log, np.log1p, np.log2, np.log10, np.exp, np.exp2, exp10, np.sqrt)
FUNCTIONS = {
    **adapter.FUNCTIONS,
    **{function.__name__: function for function in _SMOOTH},
    "np": np,
    "pd": pd,
    **RESERVED,
}


def is_smooth(function: object) -> bool:
    """Whether a rounding error in its argument can only make a rounding error in its result."""
    if isinstance(function, adapter.Transform):
        return True
    return any(function is each for each in (identity, *_SMOOTH))
