"""Comparisons between means."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import choose
from gee.families.links import IDENTITY, LOG, LOGIT
from gee.inference.quantities import Quantities

EFFECTS = {"difference": IDENTITY, "ratio": LOG, "odds_ratio": LOGIT}
MAX_CONTRASTS = 5_000
CANCELLED = 1e-12
CANCELLED_VARIANCE = 1e-13


def contrast_weights(
    method: Any, levels: Sequence[str], reference: Any, sign: str
) -> tuple[list[str], Array]:
    """Each contrast's name, and its weights as (contrast, level)."""
    if pd.api.types.is_list_like(method):
        return _custom(method, levels)
    method = choose("method", method, ["pairwise", "reference", "consecutive"])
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
    names = [f"{levels[a]} {sign} {levels[b]}" for a, b in pairs]
    return names, np.eye(count)[first] - np.eye(count)[second]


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
    parts = level if isinstance(level, tuple) else (level,)
    text = ", ".join(map(level_text, parts))
    if text not in levels:
        raise DataError(f"There is no level {level!r}. The levels are {listing(levels, 20)}.")
    return levels.index(text)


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
