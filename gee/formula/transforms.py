"""The functions that a formula can call."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.transforms.contrasts import Contrasts, CustomContrasts

from gee.base.errors import listing
from gee.columns.column import Kind, Labels, as_labels, read_column


def factor(data: Any, contrasts: Any = None, *, levels: Any = None) -> Labels:
    """`C(x)`: the values as labels, with formulaic's contrasts."""
    if not isinstance(data, Labels):
        plain = isinstance(data, np.ndarray) and data.dtype.kind in "biu"
        data = as_labels(data) if plain else as_labels(*read_column(pd.Series(data, copy=False)))
    if levels is not None:
        order = pd.Index(levels)
        codes = data.recode(order.unique())
        if order.has_duplicates or (codes < 0).any():
            found = listing(data.levels[data.census().codes], 20)
            raise ValueError(f"`levels` must name each of the values {found} once")
        data = Labels(codes, order, Kind.ARRANGED)
    contrasts = contrasts() if isinstance(contrasts, type) else contrasts
    if contrasts is not None and not isinstance(contrasts, Contrasts):
        if not isinstance(contrasts, dict) and np.ndim(contrasts) != 2:
            raise ValueError(
                "the second argument gives contrasts, such as Treatment('reference') or Sum. "
                "For an order, use levels=[...]"
            )
        contrasts = CustomContrasts(contrasts)
    return replace(data, kind=max(data.kind, Kind.FACTOR), contrasts=contrasts)


def _misplaced(*_: Any, **__: Any) -> None:
    raise ValueError("offset(x) must be a term of its own, and cbind(a, b) the whole left side")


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
R_FUNCTIONS = {
    "as.factor": "C(x)",
    "as.numeric": "the column itself, after pd.to_numeric",
    "c": "a list, as in [1, 2]",
    "cut": "pd.cut(x, [0, 10, 20])",
    "ifelse": "np.where(test, a, b)",
    "ns": "cr(x, df=3)",
    "relevel": "C(x, Treatment('reference'))",
}
