"""What the simulation studies share: a random stream for each run, and fits that may fail."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gee.base.errors import DataError, GEEError, GEEWarning
from gee.base.options import whole_number
from gee.base.progress import track
from gee.results.estimates import Estimates


def root_seed(seed: Any) -> int:
    return int(np.random.default_rng(seed).integers(2**63))


def streams(
    root: int, runs: int, label: str, progress: bool | None
) -> Iterator[np.random.Generator]:
    """A generator for each run, so that a run's data do not depend on the runs before it."""
    for run in track(range(whole_number("runs", runs, least=2)), label, progress, runs):
        yield np.random.default_rng([root, run])


def attempt(estimator: Callable[[Any], Any], data: Any) -> Estimates | Exception:
    """The estimator's result, or the reason that these data have none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GEEWarning)
        try:
            result = estimator(data)
        except (GEEError, np.linalg.LinAlgError) as error:
            return error
    if not isinstance(result, Estimates):
        raise DataError(
            f"An estimator must return a result, as gee.fit does, not a {type(result).__name__}."
        )
    return result


def share_error(share: Any, count: Any) -> Any:
    """The Monte Carlo standard error of a proportion."""
    return np.sqrt(share * (1 - share) / count)
