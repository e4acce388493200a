"""`gee.pool`."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from gee.base.errors import DataError, listing, show
from gee.base.options import positive
from gee.data.sample import Sample
from gee.imputation.common_terms import to_first
from gee.imputation.pooled import PooledRecord, PooledResult, pool_coefficients
from gee.imputation.rubin import Rubin
from gee.results.fitted import FittedModel
from gee.results.formula_fit import FormulaFit
from gee.results.record import Fit
from gee.results.wording import phrase

SHOWN_WARNINGS = 5
_REMEDY = "Fit one model to the same rows of each imputed data set."


def pool(fits: Iterable[FittedModel], df: float | None = None) -> PooledResult:
    """Combine fits of one model to imputed data sets by Rubin's rules.

    Args:
        fits: One fit for each imputed data set. They may differ only in their imputed values.
        df: The degrees of freedom that complete data would have. By default they are each fit's
            own, or the clusters less the coefficients where a fit uses normal quantiles.
    """
    fits = tuple([fits] if isinstance(fits, FittedModel) else fits)
    if len(fits) < 2 or not all(isinstance(fit, FittedModel) for fit in fits):
        raise DataError(
            "pool() needs a list of at least two fits, one for each imputed data set. For means "
            "and contrasts, pool the fits first."
        )
    first = fits[0].record
    for number, fit in enumerate(fits[1:], 2):
        _require_same_model(first, fit.record, number)
    fits = _with_one_covariance(fits)
    rules = _rules(fits[0], df)
    changes = [to_first(first, fit.record) for fit in fits]
    warnings = tuple(dict.fromkeys(warning for fit in fits for warning in fit.warnings))
    pooled = f", pooled over {len(fits)} imputations by Rubin's rules"
    record = PooledRecord(
        names=first.names,
        quantities=pool_coefficients(rules, fits, changes),
        title=f"{first.title}, pooled over imputations",
        model=phrase(first.model or first.title, pooled),
        about=first.about,
        nulls=first.nulls,
        terms=first.terms,
        warnings=warnings[:SHOWN_WARNINGS],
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
    if len({(each.method.name, each.dof.label) for each in covariances}) == 1:
        return fits
    corrected = [each.method.name for each in covariances if each.method.name != "robust"]
    if not corrected or not all(each.method.reason for each in covariances):
        raise DataError("The fits use different covariances. Give them one with with_cov().")
    # `auto` fell on both sides of its rule, so all take the corrected side.
    return tuple(fit.with_cov(corrected[0]) for fit in fits)


def _rules(first: FittedModel, df: float | None) -> Rubin:
    if df is not None:
        return Rubin(df if df == np.inf else positive("df", df), forced=True)
    spare = first.n_groups - len(first.record.names)
    most = first.record.solution.n_groups
    return Rubin(spare if spare > 0 else first.n_groups - 1, most=most)
