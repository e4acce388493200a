"""`gee.power`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Seed
from gee.base.errors import DataError, UntestableError, listing, warn
from gee.base.options import whole_number
from gee.base.search import check_probability, fewest_clusters
from gee.inference.nulls import tests_against
from gee.results.arguments import Hypothesis, restrictions
from gee.results.estimates import Estimates
from gee.results.nulls import NullValue
from gee.simulation.runs import (
    Data,
    attempt,
    refuse_identical_runs,
    root_seed,
    share_error,
    streams,
)

SEARCH_PRECISION = 0.02  # Of the number of clusters.
HOPELESS_GROWTH = 4  # A search gives up if every fit fails with so many times its first clusters.
_NO_POWER = "Check that `generate` has an effect and uses `clusters`, or raise `max_clusters`."


class _Test(NamedTuple):
    statistic: float
    p_value: float


def power(
    generate: Callable[[np.random.Generator, int], Data],
    estimator: Callable[[Data], Estimates],
    hypothesis: Hypothesis,
    clusters: int | Sequence[int] = 20,
    *,
    null: NullValue = None,
    alternative: str = "two-sided",
    target: float | None = None,
    significance: float = 0.05,
    runs: int = 1000,
    multiple: int = 2,
    max_clusters: int = 5_000,
    seed: Seed = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The power of a Wald test, or the clusters that it needs, by simulation.

    Args:
        generate: `generate(rng, clusters)` gives one data set with so many clusters.
        estimator: A function from data to a result.
        hypothesis: The null hypothesis, as for `wald_test`: a term's name, or `"treat = 0.5"`.
        clusters: One number of clusters or several. With a `target`, where the search begins.
        null: As for a result's `test`, with one term's name as the `hypothesis`: a margin of
            non-inferiority, or a pair for equivalence. An `estimator` may also call `test` itself.
        alternative: `"two-sided"`, `"greater"` or `"less"`.
        target: The power to reach. The result is then one row, for the fewest clusters that do.
        significance: The test's level. For a one-sided test it is all in one tail, so 0.025
            matches a 95% interval.
        runs: The data sets for each number of clusters.
        multiple: The search tries multiples of this, such as the number of arms.
        max_clusters: The search gives up past this.
        seed: Anything that `numpy.random.default_rng` takes.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.

    Returns:
        `clusters`, `power`, its Monte Carlo error `power_mcse`, `runs` and `failed`. A failed
        fit counts as a test that did not reject.
    """
    if not (callable(generate) and callable(estimator)):
        raise DataError(
            "`generate` must be a function of (rng, clusters), and `estimator` of data."
        )
    check_probability("significance", significance)
    if target is not None:
        check_probability("target", target)
    counts = [whole_number("clusters", each, least=2) for each in np.ravel(clusters).tolist()]
    if not counts:
        raise DataError("`clusters` is empty. Give at least one number of clusters.")
    first = counts[0]
    root = root_seed(seed)

    def test(result: Estimates) -> _Test:
        if null is not None or alternative != "two-sided":
            result = result.test(null, alternative)
        found = _test(result, hypothesis)
        if np.isnan(found.p_value):
            raise UntestableError("The term has no standard error.")
        return found

    def report_total_failure(count: int, error: Exception) -> None:
        if target is not None and count >= HOPELESS_GROWTH * first:
            raise DataError(f"Every fit failed, even with {count} clusters: {error}")
        if target is None or count >= first:  # A search may try counts that nobody would plan.
            warn(f"Every fit with {count} clusters failed. The first error: {error}")

    @cache
    def study(count: int) -> dict[str, float]:
        rounds = streams(root, runs, f"Power with {count} clusters", progress)
        attempts = [attempt(estimator, generate(rng, count), test) for rng in rounds]
        errors = [each for each in attempts if isinstance(each, Exception)]
        tests = [each for each in attempts if not isinstance(each, Exception)]
        if not tests:
            report_total_failure(count, errors[0])
        if not errors:
            refuse_identical_runs(np.array([each.statistic for each in tests]))
        share = sum(each.p_value < significance for each in tests) / runs
        return {
            "clusters": count,
            "power": share,
            "power_mcse": share_error(share, runs),
            "runs": runs,
            "failed": len(errors),
        }

    if target is not None:
        multiple = whole_number("multiple", multiple)
        limit = whole_number("max_clusters", max_clusters, least=2)
        fewest = fewest_clusters(
            lambda count: study(count)["power"],
            target,
            first=first,
            multiple=multiple,
            limit=limit,
            advice=_NO_POWER,
            precision=SEARCH_PRECISION,
        )
        counts = [fewest]
    return pd.DataFrame([study(count) for count in counts])


def _test(result: Estimates, hypothesis: Hypothesis) -> _Test:
    """The test that `test` chose for the term, or else the Wald test."""
    record = result.record
    if record.nulls:
        matrix, target = restrictions(hypothesis, None, record)
        rows = np.flatnonzero(matrix.any(axis=0))
        if any(record.nulls[row] for row in rows):
            if target is not None or len(rows) > 1:
                raise DataError(
                    "With `null` or `alternative`, the hypothesis must be the name of one term: "
                    f"one of {listing(record.names)}. For a combination of terms, let `estimator` "
                    "return a contrast or a transform."
                )
            statistics, p_values = tests_against(record.quantities, record.nulls)
            return _Test(statistics[rows[0]], p_values[rows[0]])
    joint = result.wald_test(hypothesis)
    return _Test(joint.statistic, joint.p_value)
