"""The fewest clusters that reach a power."""

import math
from collections.abc import Callable
from numbers import Real

from gee.base.errors import DataError


def fewest_clusters(
    power_at: Callable[[int], float],
    target: float,
    *,
    first: int,
    multiple: int,
    limit: int,
    advice: str,
    precision: float = 0.0,
) -> int:
    """Double until the target is reached, then bisect to that relative `precision`."""
    last = max(limit // multiple, 1)  # The bounds count in multiples.
    too_few = 1 if multiple == 1 else 0  # One cluster is never enough.
    enough = min(math.ceil(first / multiple), last)
    while (reached := power_at(enough * multiple)) < target:
        if enough == last:
            raise DataError(
                f"The power is only {reached:.3f} with {enough * multiple:,} clusters. {advice}"
            )
        too_few = enough
        enough = min(2 * enough, last)
    while enough - too_few > max(1, precision * enough):
        middle = (too_few + enough) // 2
        if power_at(middle * multiple) >= target:
            enough = middle
        else:
            too_few = middle
    return enough * multiple


def check_probability(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 < float(value) < 1):
        raise DataError(f"{name} must lie between 0 and 1, not {value!r}.")
