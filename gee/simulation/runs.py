"""What the simulation studies share: a random stream for each run, and fits that may fail."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from gee.base.arrays import Array, Seed
from gee.base.errors import DataError, GEEError, GEEWarning, UntestableError
from gee.base.options import whole_number
from gee.base.progress import track
from gee.results.estimates import Estimates

Data = TypeVar("Data")
Reading = TypeVar("Reading")

MIN_IDENTICAL_RUNS = 10  # Fewer runs on small, discrete data could agree by chance.


def root_seed(seed: Seed) -> int:
    return int(np.random.default_rng(seed).integers(2**63))


def streams(
    root: int, runs: int, label: str, progress: bool | None
) -> Iterator[np.random.Generator]:
    """A generator for each run, so that a run's data do not depend on the runs before it."""
    for run in track(range(whole_number("runs", runs, least=2)), label, progress, runs):
        yield np.random.default_rng([root, run])


def attempt(
    estimator: Callable[[Data], Estimates], data: Data, read: Callable[[Estimates], Reading]
) -> Reading | Exception:
    """What `read` takes from the estimator's result, or the reason that these data give none."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GEEWarning)
        try:
            result = estimator(data)
        except (GEEError, np.linalg.LinAlgError) as error:
            return error
        if not isinstance(result, Estimates):
            kind = type(result).__name__
            raise DataError(f"An estimator must return a result, as gee.fit does, not a {kind}.")
        try:
            return read(result)
        except (UntestableError, np.linalg.LinAlgError) as error:  # Any other is the caller's.
            return error


def refuse_identical_runs(results: Array) -> None:
    """Refuse a study of one data set, which has no Monte Carlo error to warn of it.

    `results` has a row for each run, and NaN where a fit failed.
    """
    if len(results) < MIN_IDENTICAL_RUNS or np.isnan(results).all():
        return
    if np.array_equal(results[1:], results[:-1], equal_nan=True):
        raise DataError(
            "Every run gave exactly the same result, so `generate` seems to return the same data "
            "each time. Draw from its `rng`, as in gee.simulate(..., seed=rng)."
        )


def share_error(share: float, count: int) -> float:
    """The Monte Carlo standard error of a proportion."""
    return math.sqrt(share * (1 - share) / count)
