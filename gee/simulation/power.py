"""`gee.power`."""

from collections.abc import Callable, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError, warn
from gee.base.options import whole_number
from gee.results.arguments import Hypothesis, restrictions
from gee.results.estimates import Estimates
from gee.simulation.runs import attempt, root_seed, share_error, streams


def power(
    generate: Callable[[np.random.Generator, int], Any],
    estimator: Callable[[Any], Estimates],
    hypothesis: Hypothesis,
    clusters: int | Sequence[int] = 20,
    *,
    target: float | None = None,
    significance: float = 0.05,
    runs: int = 1000,
    multiple: int = 2,
    max_clusters: int = 5_000,
    seed: Any = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The power of a Wald test, or the clusters that it needs, by simulation.

    Args:
        generate: `generate(rng, clusters)` gives one data set with so many clusters.
        estimator: A function from data to a result.
        hypothesis: The null hypothesis, as for `wald_test`: a term's name, or `"treat = 0.5"`.
        clusters: One number of clusters or several. With a `target`, where the search begins.
        target: The power to reach. The result is then one row, for the fewest clusters that do.
        significance: The test's level.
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
    for name, value in {
        "significance": significance,
        "target": 0.5 if target is None else target,
    }.items():
        if not (isinstance(value, Real) and 0 < float(value) < 1):
            raise DataError(f"{name} must lie between 0 and 1, not {value!r}.")
    counts = [whole_number("clusters", each, least=2) for each in np.ravel(clusters).tolist()]
    if not counts:
        raise DataError("`clusters` is empty. Give at least one number of clusters.")
    root = root_seed(seed)

    @cache
    def at(count: int) -> dict[str, Any]:
        rounds = streams(root, runs, f"Power with {count} clusters", progress)
        tests = [_p_value(attempt(estimator, generate(rng, count)), hypothesis) for rng in rounds]
        errors = [each for each in tests if isinstance(each, Exception)]
        if len(errors) == runs and (target is None or count >= counts[0]):
            if target is not None and count >= 4 * counts[0]:
                raise DataError(f"Every fit failed, even with {count} clusters: {errors[0]}")
            warn(f"Every fit with {count} clusters failed. The first error: {errors[0]}")
        share = sum(isinstance(p, float) and p < significance for p in tests) / runs
        rates = {"power": share, "power_mcse": share_error(share, runs)}
        return {"clusters": count, **rates, "runs": runs, "failed": len(errors)}

    if target is not None:
        limits = whole_number("multiple", multiple), whole_number("max_clusters", max_clusters, 2)
        counts = [_fewest(lambda count: at(count)["power"], target, counts[0], *limits)]
    return pd.DataFrame([at(count) for count in counts])


def _p_value(result: Estimates | Exception, hypothesis: Hypothesis) -> float | Exception:
    if isinstance(result, Exception):
        return result
    # A hypothesis that cannot be read is the caller's mistake, and no failed fit.
    restrictions(hypothesis, None, result.record.names, result.record.terms)
    try:
        p_value = result.wald_test(hypothesis).p_value
    except DataError as error:
        return error
    return DataError("The term has no standard error.") if np.isnan(p_value) else p_value


def _fewest(
    power_at: Callable[[int], float], target: float, first: int, multiple: int, limit: int
) -> int:
    """Double until the target is reached, then bisect, to within 2%. It counts in multiples."""
    last = max(limit // multiple, 1)
    low, high = 1 // multiple, min(-(-first // multiple), last)
    while (reached := power_at(high * multiple)) < target:
        if high == last:
            raise DataError(
                f"The power is only {reached:.3f} with {high * multiple:,} clusters. Check that "
                "`generate` has an effect and uses `clusters`, or raise `max_clusters`."
            )
        low, high = high, min(2 * high, last)
    while high - low > max(1, high // 50):
        middle = (low + high) // 2
        low, high = (low, middle) if power_at(middle * multiple) >= target else (middle, high)
    return high * multiple
