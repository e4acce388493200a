"""`gee.coverage`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, warn
from gee.base.options import confidence_level, suggestion
from gee.columns.user_data import Parameters, snapshot
from gee.results.estimates import Estimates
from gee.simulation.runs import attempt, root_seed, share_error, streams

Estimator = Callable[[Any], Estimates]
_MEASURES = ["bias", "empirical_se", "average_se", "coverage"]


def coverage(
    generate: Callable[[np.random.Generator], Any],
    estimators: Estimator | Mapping[str, Estimator],
    truth: Mapping[str, float],
    runs: int = 1000,
    level: float = 0.95,
    *,
    seed: Any = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The bias, standard errors and coverage of estimators on simulated data.

    Args:
        generate: `generate(rng)` gives one data set.
        estimators: A function from data to a result, or a dict of them. All get the same data.
        truth: The true value of each term to report.
        runs: The number of data sets.
        level: The intervals' confidence level.
        seed: Anything that `numpy.random.default_rng` takes.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.

    Returns:
        A row for each estimator and term: `bias`, `empirical_se`, `average_se` and `coverage`,
        each with its Monte Carlo error (`_mcse`), over the `runs` that gave an interval. `failed`
        counts the others: those that raised a `GEEError`, or had no standard error.
    """
    named = dict(estimators) if isinstance(estimators, Mapping) else {"estimator": estimators}
    if not (named and callable(generate) and all(map(callable, named.values()))):
        raise DataError("`generate` must be a function of rng, and `estimators` functions of data.")
    level, true = confidence_level(level), Parameters.read(truth, "truth")
    found: dict[str, list[Array]] = {name: [] for name in named}
    errors: dict[str, Exception] = {}
    checked: set[str] = set()
    for rng in streams(root_seed(seed), runs, "Coverage", progress):
        data = generate(rng)
        for name, estimator in named.items():
            result = attempt(estimator, snapshot(data))
            if isinstance(result, Exception):
                errors.setdefault(name, result)
                found[name].append(np.full((len(true.names), 4), np.nan))
            else:
                found[name].append(_record(result, true.names, level, name in checked))
                checked.add(name)
    rows = []
    for name, records in found.items():
        for term, value, each in zip(true.names, true.values, np.stack(records, 1), strict=True):
            rows.append({"estimator": name, "term": term, "truth": value} | _measures(each, value))
        if name in errors and np.isnan(records).all():
            warn(f"Every fit of {name!r} failed. The first error: {errors[name]}")
    return pd.DataFrame(rows)


def _record(result: Estimates, terms: tuple[str, ...], level: float, lenient: bool) -> Array:
    """Each term's estimate, standard error and limits. A sample may lack a factor's level."""
    names, quantities = result.record.names, result.record.quantities
    unknown = [term for term in terms if term not in names]
    if unknown and not lenient:
        raise DataError(
            f"`truth` has {unknown[0]!r}, which is not a term.{suggestion(unknown[0], names)} "
            f"The terms are {listing(names, 20)}."
        )
    table = np.column_stack([quantities.values, quantities.se, *quantities.interval(level)])
    return np.array([table[names.index(t)] if t in names else np.full(4, np.nan) for t in terms])


def _measures(records: Array, truth: float) -> dict[str, Any]:
    estimates, se, low, high = records[~np.isnan(records).any(axis=1)].T
    count, values = len(estimates), [(np.nan, np.nan)] * len(_MEASURES)
    if count > 1:
        spread, covered = estimates.std(ddof=1), np.mean((low <= truth) & (truth <= high))
        squares = np.square(estimates - estimates.mean())  # Estimates need not be normal.
        values = [
            (estimates.mean() - truth, spread / count**0.5),
            (spread, squares.std(ddof=1) / count**0.5 / (2 * spread) if spread else 0.0),
            (se.mean(), se.std(ddof=1) / count**0.5),
            (covered, share_error(covered, count)),
        ]
    columns = [f"{measure}{suffix}" for measure in _MEASURES for suffix in ("", "_mcse")]
    counts = {"runs": count, "failed": len(records) - count}
    return dict(zip(columns, np.ravel(values), strict=True)) | counts
