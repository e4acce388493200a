"""The functions that a formula can call."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from gee.base.errors import DataError
from gee.data.columns import Kind, Labels, as_labels, known_codes, read_column


def factor(data: Any, contrasts: Any = None, *, levels: Any = None) -> Labels:
    """`C(x)`: the values as labels, with formulaic's contrasts."""
    if not isinstance(data, Labels):
        plain = isinstance(data, np.ndarray) and data.dtype.kind in "biu"
        data = as_labels(data) if plain else as_labels(*read_column(pd.Series(data, copy=False)))
    if levels is not None:
        order = pd.Index(levels)
        try:
            data = Labels(known_codes("", data, order), order, Kind.ARRANGED)
        except DataError:
            raise ValueError("`levels` leaves out values that are in the data") from None
    return replace(data, kind=max(data.kind, Kind.FACTOR), contrasts=contrasts)


def _misplaced(*_: Any, **__: Any) -> None:
    raise ValueError("offset() must be a term of its own, and cbind() the whole left side")


# The caller's own variables cannot hide these.
RESERVED = {
    "C": factor,
    "factor": factor,
    "I": TRANSFORMS["I"],
    "offset": _misplaced,
    "cbind": _misplaced,
}
FUNCTIONS = {
    **{name: value for name, value in TRANSFORMS.items() if name not in ("lag", "hashed", "Q")},
    "pd": pd,
    "exp10": lambda x: np.power(10.0, x),
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    **RESERVED,
}
