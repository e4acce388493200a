"""Comparisons between means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import reduce
from itertools import combinations, pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import choose
from gee.families.links import IDENTITY, LOG, LOGIT
from gee.inference.quantities import Quantities

METHODS = ["pairwise", "reference", "consecutive"]
EFFECTS = {"difference": IDENTITY, "ratio": LOG, "odds_ratio": LOGIT}
MAX_CONTRASTS = 5_000
CANCELLED = 1e-12
CANCELLED_VARIANCE = 1e-13


Cell = tuple[Any, ...]  # A value of each variable that is compared.


@dataclass(frozen=True)
class Comparison:
    """The cell `first` of the variables `over` against the cell `second`; or weights, by `name`."""

    over: tuple[str, ...]
    first: Cell = ()
    second: Cell = ()
    is_ratio: bool = False
    name: str = ""

    def __str__(self) -> str:
        sign = "/" if self.is_ratio else "-"
        return self.name or f"{cell_text(self.first)} {sign} {cell_text(self.second)}"


@dataclass(frozen=True)
class Contrast:
    """A comparison of means, then any comparisons of those comparisons."""

    steps: tuple[Comparison, ...]

    def __str__(self) -> str:
        return chained([str(step) for step in self.steps])

    @property
    def numbers(self) -> dict[str, float]:
        """Each numeric variable that is compared alone, with its value on the first side."""
        return {
            step.over[0]: step.first[0]
            for step in self.steps
            if len(step.first) == 1 and _is_number(step.first[0])
        }


def chained(steps: Sequence[str]) -> str:
    """Such as "(a - b) by (2 - 1)"."""
    return reduce(lambda earlier, later: f"({earlier}) by ({later})", steps)


def contrast_weights(
    method: Any, over: tuple[str, ...], cells: Sequence[Cell], reference: Any, is_ratio: bool
) -> tuple[list[Comparison], Array]:
    """The comparisons, and their weights as (comparison, cell)."""
    levels = [cell_text(cell) for cell in cells]
    if pd.api.types.is_list_like(method):
        names, weights = _custom(method, levels)
        return [Comparison(over, name=name) for name in names], weights
    method = choose("method", method, METHODS)
    count = len(levels)
    if count < 2:
        raise DataError("A contrast needs at least two means. Name a factor in means().")
    if reference is not None and method != "reference":
        raise DataError("`reference` goes with contrast('reference').")
    if method == "reference":
        base = 0 if reference is None else _position(reference, levels)
        pairs = [(other, base) for other in range(count) if other != base]
    elif method == "consecutive":
        pairs = [(later, earlier) for earlier, later in pairwise(range(count))]
    else:
        check_count(count * (count - 1) // 2)
        pairs = list(combinations(range(count), 2))
    first, second = np.transpose(pairs)
    comparisons = [Comparison(over, cells[a], cells[b], is_ratio) for a, b in pairs]
    return comparisons, np.eye(count)[first] - np.eye(count)[second]


def has_positional_weights(method: Any) -> bool:
    """Whether any weights are a list over the levels, and not a dict by level."""
    if isinstance(method, Mapping):
        return any(np.ndim(row) > 0 for row in method.values())
    if isinstance(method, list | tuple):
        return not all(isinstance(row, Mapping) for row in method)
    return bool(pd.api.types.is_list_like(method))


def check_count(count: int) -> None:
    if count > MAX_CONTRASTS:
        raise DataError(
            f"That makes {count:,} contrasts, and the limit is {MAX_CONTRASTS:,}. "
            "Use contrast('reference'), or choose levels with `at`."
        )


def compare(means: Quantities, weights: Array, effect: str) -> Quantities:
    """Weighted sums of the means, of their logs or of their logits."""
    scale = EFFECTS[effect]
    if not ((means.values > scale.limits[0]) & (means.values < scale.limits[1])).all():
        raise DataError(
            f"effect={effect!r} needs positive estimates, but one is {show(means.values.min())}. "
            "Use effect='difference'."
        )
    linear = replace(means, scale=scale).linear()
    combined = weighted_sums(linear, weights)
    return combined if effect == "difference" else combined.through(LOG)


def weighted_sums(means: Quantities, weights: Array) -> Quantities:
    """What cancels exactly in the model is zero, so that its rounding error is never tested."""
    covariance = means.covariance
    largest = np.square(np.abs(weights) @ np.nan_to_num(means.se))
    gradient = covariance.without_negligible(weights @ means.gradient, CANCELLED_VARIANCE * largest)
    size = (np.abs(weights) @ np.abs(means.gradient[:, : covariance.n_own])).max(axis=1)
    cancelled = np.abs(gradient[:, : covariance.n_own]).max(axis=1) <= CANCELLED * size
    cancelled &= ~gradient[:, covariance.n_own :].any(axis=1)
    gradient[cancelled] = 0
    return Quantities(np.where(cancelled, 0, weights @ means.values), gradient, covariance)


def _position(level: Any, levels: Sequence[str]) -> int:
    text = cell_text(level if isinstance(level, tuple) else (level,))
    if text not in levels:
        raise DataError(f"There is no level {level!r}. The levels are {listing(levels, 20)}.")
    return levels.index(text)


def _is_number(level: Any) -> bool:
    return isinstance(level, Real) and not isinstance(level, bool)


def cell_text(cell: Cell) -> str:
    return ", ".join(map(level_text, cell))


def level_text(level: Any) -> str:
    if isinstance(level, date | pd.Period):
        moment = level.to_timestamp() if isinstance(level, pd.Period) else pd.Timestamp(level)
        return str(moment).removesuffix(" 00:00:00")
    return level if isinstance(level, str) else show(level)


def _custom(weights: Any, levels: Sequence[str]) -> tuple[list[str], Array]:
    def row(given: Any) -> Array:
        if isinstance(given, Mapping):
            by_position = {_position(level, levels): weight for level, weight in given.items()}
            given = [by_position.get(position, 0) for position in range(len(levels))]
        vector = pd.to_numeric(np.ravel(given), errors="coerce").astype(float)
        if vector.shape != (len(levels),) or not np.isfinite(vector).all():
            raise DataError(
                f"A contrast needs {len(levels)} weights, one for each of {listing(levels, 20)}, "
                f"not {given!r}."
            )
        return vector

    entries = list(weights.values()) if isinstance(weights, Mapping) else list(weights)
    if all(np.isscalar(entry) for entry in entries):
        weights = [weights]
    if not isinstance(weights, Mapping):
        weights = {f"contrast {number}": each for number, each in enumerate(weights, 1)}
    return [str(name) for name in weights], np.array([row(each) for each in weights.values()])
