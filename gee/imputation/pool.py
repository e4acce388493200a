"""`gee.pool`."""

from collections import Counter
from collections.abc import Iterable
from typing import overload

import numpy as np

from gee.base.errors import DataError, listing, show
from gee.base.options import positive
from gee.data.sample import Sample
from gee.imputation.common_terms import to_first
from gee.imputation.derived import pool_derived, shared_warnings
from gee.imputation.pooled import PooledRecord, PooledResult, pool_coefficients
from gee.imputation.rubin import Rubin
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.results.formula_fit import FormulaFit
from gee.results.record import Fit
from gee.results.wording import phrase
from gee.sandwich.covariance import Covariance
from gee.sandwich.df import ConstantDF

_REMEDY = "Fit one model to the same rows of each imputed data set."


@overload
def pool(fits: Iterable[FittedModel], df: float | None = None) -> PooledResult: ...
@overload
def pool(fits: Iterable[Estimates], df: float | None = None) -> Estimates: ...
def pool(fits: Iterable[Estimates], df: float | None = None) -> Estimates:
    """Combine fits of one model to imputed data sets by Rubin's rules.

    Args:
        fits: One fit for each imputed data set. They may differ only in their imputed values.
            Results of `gee.combine`, `transform` or `alpha_estimates` are pooled too.
        df: The degrees of freedom that complete data would have. By default they are each fit's
            own, or the clusters less the coefficients where a fit uses normal quantiles.
    """
    results = tuple([fits] if isinstance(fits, Estimates) else fits)
    models = tuple(each for each in results if isinstance(each, FittedModel))
    if len(results) == len(models) > 1:
        return _pool_fits(models, df)
    if len(results) > 1 and all(type(each) is Estimates for each in results):
        return pool_derived(results, _given_rules(df) or _rules_for_derived(results[0]))
    raise DataError(
        "pool() needs a list of at least two fits, one for each imputed data set. For means "
        "and contrasts, pool the fits first."
    )


def _pool_fits(fits: tuple[FittedModel, ...], df: float | None) -> PooledResult:
    first = fits[0].record
    for number, fit in enumerate(fits[1:], 2):
        _require_same_model(first, fit.record, number)
    fits = _with_one_covariance(fits)
    rules = _given_rules(df) or _rules_for_fits(fits[0])
    changes = [to_first(first, fit.record) for fit in fits]
    pooled = f", pooled over {len(fits)} imputations by Rubin's rules"
    record = PooledRecord(
        names=first.names,
        quantities=pool_coefficients(rules, fits, changes),
        title=f"{first.title}, pooled over imputations",
        model=phrase(first.model or first.title, pooled),
        about=first.about,
        nulls=first.nulls,
        terms=first.terms,
        warnings=shared_warnings(fits),
        response=first.response,
        pooling=rules,
        groups=first.groups,
        fits=fits,
        to_first=changes,
    )
    return PooledResult(record)


def _require_same_model(first: Fit, other: Fit, number: int) -> None:
    if other.names != first.names:
        differing = sorted(set(other.names) ^ set(first.names)) or other.names
        raise DataError(
            f"Fit {number} has other terms than the first: {listing(differing)}. "
            "Fit one model, with the same factor levels, to each imputed data set."
        )
    counts = [(name, count, first.counts[name]) for name, count in other.counts.items()]
    chosen = other.specification.first_difference(first.specification)
    for name, theirs, ours in [chosen] if chosen else reversed(counts):
        if theirs != ours:
            raise DataError(
                f"Fit {number} has {name} = {theirs!r}, but the first has {ours!r}. {_REMEDY}"
            )
    ours = first.solution.labels
    theirs = other.solution.labels
    if not (known := theirs.isin(ours)).all():
        raise DataError(
            f"Fit {number} has the cluster {show(theirs[~known][0])}, and the first does not. "
            f"{_REMEDY}"
        )
    if _rows_by_time(other) != _rows_by_time(first):
        raise DataError(f"Fit {number} has rows at other times than the first. {_REMEDY}")


def _rows_by_time(fit: Fit) -> Counter[object]:
    def count(sample: Sample) -> Counter[object]:
        times = sample.panel.times
        counts = np.bincount(sample.take(times.codes)).tolist()
        return +Counter(dict(zip(times.levels.tolist(), counts, strict=False)))

    if not isinstance(fit, FormulaFit) or not fit.specification.time:
        return Counter()
    return fit.study.selection.samples.total(count)


def _with_one_covariance(fits: tuple[FittedModel, ...]) -> tuple[FittedModel, ...]:
    covariances = [fit.record.quantities.covariance for fit in fits]
    if len(set(map(_choices, covariances))) == 1:
        return fits
    corrected = [each.method.name for each in covariances if each.method.name != "robust"]
    if not corrected or not all(each.method.reason for each in covariances):
        raise DataError("The fits use different covariances. Give them one with with_cov().")
    # `auto` fell on both sides of its rule, so all take the corrected side.
    return tuple(fit.with_cov(corrected[0]) for fit in fits)


def _choices(covariance: Covariance) -> tuple[str, object]:
    """The estimator, and its one df or the kind of rule for them."""
    dof = covariance.dof
    return covariance.method.name, dof.value if isinstance(dof, ConstantDF) else type(dof)


def _given_rules(df: float | None) -> Rubin | None:
    return None if df is None else Rubin(df if df == np.inf else positive("df", df), forced=True)


def _rules_for_fits(first: FittedModel) -> Rubin:
    record = first.record
    most = record.solution.n_groups
    return Rubin.for_model(record.quantities, first.n_groups, len(record.names), most)


def _rules_for_derived(first: Estimates) -> Rubin:
    quantities = first.record.quantities
    covariance = quantities.covariance
    if covariance.influence is None:
        raise DataError(
            "These results have no clusters of their own, as they are pooled already or not from "
            "data. Pool the fits, or give the df of complete data as `df`."
        )
    n_groups = covariance.influence.n_groups
    return Rubin.for_model(quantities, n_groups, covariance.n_own, most=n_groups)
