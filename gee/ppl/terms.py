"""From the user's choice of terms to their estimates and a root of Σ, or to the reason why not."""

from collections.abc import Iterable

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import suggestion
from gee.inference.sampling import INDEPENDENT, Spread, independence, triangular
from gee.ppl.shrinkage import shrunk_root
from gee.results.estimates import Estimates
from gee.results.means import Means
from gee.sandwich.estimators import ESTIMATORS

DERIVED_INDEPENDENT = 1e-7  # Means and transforms carry more rounding error than coefficients.
ROOM_IN_RANGE = 3  # Standard deviations between an estimate and the edge of its range.
_SUBSET = "with kind='gaussian', as a dict for beta or with `terms`"


def positions(result: Estimates, terms: Iterable[str] | None) -> Array:
    """Where the named terms, or those of the named factors, stand; all of them for None."""
    if not isinstance(result, Estimates):
        raise DataError(
            f"`result` must be a fit, or means or contrasts of one, not {type(result).__name__}."
        )
    known = result.record.names
    if terms is None:
        return np.arange(len(known))
    names = [terms] if isinstance(terms, str) else terms
    rows = [row for name in names for row in rows_of(result, name)]
    if not rows or len(set(rows)) < len(rows):
        raise DataError(f"Name at least one term, and each only once, from {listing(known, 20)}.")
    return np.array(rows)


def rows_of(result: Estimates, name: str) -> list[int]:
    """The position of a term, or those of a factor's terms."""
    names = result.record.names
    factors = result.record.terms
    if name in names:
        return [names.index(name)]
    if name in factors:
        return list(factors[name])
    if f"C({name})" in factors:
        return list(factors[f"C({name})"])
    raise DataError(
        f"There is no term {show(name)}.{suggestion(name, [*names, *factors])} "
        f"The terms are {listing(names, 20)}."
    )


def standard_errors(result: Estimates, rows: Array) -> Array:
    """Those of these terms, which must all have one."""
    names = np.array(result.record.names)[rows]
    se = result.record.quantities.se[rows]
    if np.isnan(se).any():
        raise DataError(
            f"One cluster alone determines {listing(names[np.isnan(se)])}, so there is no standard "
            f"error and no density. Change the model, or name the other terms only, {_SUBSET}."
        )
    if not (se > 0).all():
        raise DataError(
            f"The standard error of {listing(names[se == 0])} is zero, so there is no density. "
            f"Name the other terms only, {_SUBSET}."
        )
    return se


def widened_root(result: Estimates, rows: Array, informed: float) -> Array:
    """The Cholesky factor of these terms' Σ, for priors that inform so many directions."""
    standard_errors(result, rows)
    quantities = result.record.quantities
    plain = Spread.of(quantities, rows).widened()
    _refuse_singular(result, plain)
    _refuse_near_edge(result, rows, np.linalg.norm(plain, axis=1))
    shrunk = shrunk_root(quantities, rows, informed, result.record.counts.get("n_groups"))
    return triangular(Spread.of(quantities, rows, shrunk).widened())


def _refuse_singular(result: Estimates, root: Array) -> None:
    least = DERIVED_INDEPENDENT
    record = result.record
    if record.measure is None and (n_groups := record.counts.get("n_groups")):
        least = INDEPENDENT
        estimator = ESTIMATORS.get(result.cov_type)
        # A model-based part has full rank with any number of clusters.
        if n_groups <= len(root) and not (estimator and estimator.model_based):
            raise DataError(
                f"The covariance of {len(root)} terms from {n_groups} clusters is singular, "
                f"or nearly so. Fit a smaller model, or name fewer terms than clusters, {_SUBSET}."
            )
    if independence(root) < least:
        raise DataError(
            "The covariance of these terms is singular: some follow from the others, as all "
            "pairwise contrasts do, or rest on too few clusters. "
            f"Name fewer terms, {_SUBSET}."
        )


def _refuse_near_edge(result: Estimates, rows: Array, sd: Array) -> None:
    if isinstance(result, Means) and result.record.kind in ("ratio", "odds_ratio"):
        raise DataError(
            "A prior centred on zero would pull a ratio away from no effect, which is 1. "
            "Work on the log scale: use .transform(numpy.log)."
        )
    chosen = result.record.quantities.take(rows)
    values = chosen.values
    low, high, _ = np.broadcast_arrays(*chosen.scale.limits, values)
    near = np.minimum(values - low, high - values) < ROOM_IN_RANGE * sd
    if near.any():
        names = np.array(result.record.names)[rows][near]
        raise DataError(
            f"A normal density for {listing(names)} would spill out of the range from "
            f"{low[near][0]:g} to {high[near][0]:g}. Work on an unbounded scale: use "
            "means(..., scale='link'), or transform()."
        )
