"""Pooling what was worked out from each fit: its correlation, a transform, or several outcomes."""

from collections.abc import Sequence
from dataclasses import replace

from gee.base.errors import DataError, listing
from gee.imputation.rubin import Rubin
from gee.results.estimates import Estimates
from gee.results.footnotes import method_notes
from gee.results.presentation import adjusted
from gee.results.record import Record

SHOWN_WARNINGS = 5


def pool_derived(results: Sequence[Estimates], rules: Rubin) -> Estimates:
    first, *others = records = [result.record for result in results]
    for number, other in enumerate(others, 2):
        _require_same_estimates(first, other, number)
    pooled = rules.pool([record.quantities for record in records])
    note = (
        f"Estimates from {len(records)} imputations were pooled by Rubin's rules, with "
        "Barnard-Rubin df."
    )
    return Estimates(
        replace(
            first,
            quantities=adjusted(pooled, first.quantities.adjust),
            title=f"{first.title}, pooled over imputations",
            origin=(*method_notes(first), note),
            statistics=first.counts | {"n_imputations": len(records)},
            warnings=shared_warnings(results),
        )
    )


def shared_warnings(results: Sequence[Estimates]) -> tuple[str, ...]:
    warnings = dict.fromkeys(warning for result in results for warning in result.warnings)
    return tuple(warnings)[:SHOWN_WARNINGS]


def _require_same_estimates(first: Record, other: Record, number: int) -> None:
    def traits(record: Record) -> dict[str, object]:
        influence = record.quantities.covariance.influence
        return {
            "terms": record.names,
            "model": (record.title, record.model, record.about.keys()),
            "kind of estimate": (record.measure, record.measures),
            "size": (record.counts, influence and influence.n_groups),
            "tests": (record.nulls, record.quantities.adjust),
            "covariance": record.quantities.covariance.method.name,
        }

    theirs = traits(other)
    if differing := [name for name, ours in traits(first).items() if ours != theirs[name]]:
        raise DataError(
            f"Result {number} differs from the first in its {listing(differing)}. Run one analysis "
            "on the same rows of each imputed data set, and name its covariance with cov=."
        )
