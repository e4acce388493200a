"""`gee.coverage`."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from gee.base.arrays import Array, Seed
from gee.base.errors import DataError, listing, warn
from gee.base.options import confidence_level, suggestion
from gee.columns.user_data import Parameters, snapshot
from gee.results.estimates import Estimates
from gee.simulation.runs import (
    Data,
    attempt,
    refuse_identical_runs,
    root_seed,
    share_error,
    streams,
)

Estimator = Callable[[Data], Estimates]
_RECORDED = ["estimate", "std_error", "conf_low", "conf_high"]
_MEASURES = ["bias", "empirical_se", "average_se", "coverage"]


def coverage(
    generate: Callable[[np.random.Generator], Data],
    estimators: Estimator[Data] | Mapping[str, Estimator[Data]],
    truth: Mapping[str, float],
    runs: int = 1000,
    level: float = 0.95,
    *,
    seed: Seed = 0,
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
    level = confidence_level(level)
    true = Parameters.read(truth, "truth")
    records: dict[str, list[Array]] = {name: [] for name in named}
    first_errors: dict[str, Exception] = {}
    has_fitted: set[str] = set()
    failure = np.full((len(true.names), len(_RECORDED)), np.nan)
    for rng in streams(root_seed(seed), runs, "Coverage", progress):
        data = generate(rng)
        for name, estimator in named.items():
            read = partial(_record, terms=true.names, level=level, check=name not in has_fitted)
            record = attempt(estimator, snapshot(data), read)
            if isinstance(record, Exception):
                first_errors.setdefault(name, record)
                records[name].append(failure)
            else:
                has_fitted.add(name)
                records[name].append(record)

    # One estimator may be constant, but not all of them.
    refuse_identical_runs(np.hstack(list(records.values())))
    rows = []
    for name in named:
        by_term = np.stack(records[name], axis=1)
        for term, value, own in zip(true.names, true.values, by_term, strict=True):
            rows.append({"estimator": name, "term": term, "truth": value, **_measures(own, value)})
        if name in first_errors and np.isnan(by_term).all():
            warn(f"Every fit of {name!r} failed. The first error: {first_errors[name]}")
    return pd.DataFrame(rows)


def _record(result: Estimates, terms: tuple[str, ...], level: float, check: bool) -> Array:
    """Each term's estimate, standard error and limits; NaN where a sample lacks its level."""
    table = result.tidy(level)
    columns = dict(zip(table, table.to_numpy().T, strict=True))  # Quicker than one at a time.
    names = list(columns["term"])
    unknown = [term for term in terms if term not in names]
    if unknown and check:
        raise DataError(
            f"`truth` has {unknown[0]!r}, which is not a term.{suggestion(unknown[0], names)} "
            f"The terms are {listing(names, 20)}."
        )
    numbers = np.array([columns[name] for name in _RECORDED], float).T
    absent = np.full(len(_RECORDED), np.nan)
    return np.array([numbers[names.index(term)] if term in names else absent for term in terms])


def _measures(records: Array, truth: float) -> dict[str, float]:
    """Each measure and its Monte Carlo error, over the runs that gave an interval."""
    complete = records[~np.isnan(records).any(axis=1)]
    count = len(complete)
    found = _estimate_measures(complete, truth) if count > 1 else {}
    columns = {}
    for measure in _MEASURES:
        value, error = found.get(measure, (np.nan, np.nan))
        columns[measure] = value
        columns[f"{measure}_mcse"] = error
    return {**columns, "runs": count, "failed": len(records) - count}


def _estimate_measures(records: Array, truth: float) -> dict[str, tuple[float, float]]:
    estimates, se, low, high = records.T
    spread = estimates.std(ddof=1)
    # The delta method on the variance, as the estimates need not be normal.
    variance_error = _error_of_mean(np.square(estimates - estimates.mean()))
    spread_error = variance_error / (2 * spread) if spread else 0.0
    covered = np.mean((low <= truth) & (truth <= high))
    return {
        "bias": (estimates.mean() - truth, _error_of_mean(estimates)),
        "empirical_se": (spread, spread_error),
        "average_se": (se.mean(), _error_of_mean(se)),
        "coverage": (covered, share_error(covered, len(records))),
    }


def _error_of_mean(values: Array) -> float:
    return values.std(ddof=1) / len(values) ** 0.5
