"""`gee.combine`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, combinations

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from gee.base.cores import borrow_cores
from gee.base.errors import DataError, listing, show
from gee.base.parts import Parts
from gee.inference.quantities import Quantities
from gee.inference.scales import links_of, scale_of
from gee.report.estimates import Measure, Row
from gee.results.estimates import Estimates
from gee.results.footnotes import attributed, method_notes
from gee.results.groups import Groups
from gee.results.labels import moved, shared_ratio
from gee.results.record import Record
from gee.results.wording import name_of
from gee.sandwich.covariance import Method
from gee.sandwich.df import harmonic
from gee.sandwich.influence import Influence
from gee.sandwich.stack import Stacked, StackedDF


def combine(results: Mapping[str, Estimates]) -> Estimates:
    """Results on the same or overlapping clusters as one, with their joint covariance.

    Each keeps its own standard errors and df. Clusters are matched by their labels, so the same
    label must mean the same subject or site in all. Without `groups`, the labels are the index.

    Args:
        results: Fits, means, contrasts or transforms, by name. The term `treat` of the result
            `"pain"` becomes `pain:treat`, and `treat` alone stands for that term in all. `pain`
            alone stands for all of that result.
    """
    named = isinstance(results, Mapping) and len(results) > 1
    if not named or not all(isinstance(result, Estimates) for result in results.values()):
        raise DataError(
            "combine() needs a dict of two or more results, as in {'pain': a, 'sleep': b}."
        )
    records = {str(name): result.record for name, result in results.items()}
    names = tuple(f"{name}:{term}" for name, each in records.items() for term in each.names)
    if len(set(names)) < len(names):
        raise DataError("Two terms would have one name. Name the results without colons.")
    with borrow_cores():
        influences = {name: _influence(name, each.quantities) for name, each in records.items()}
        labels = {name: each.whole.labels for name, each in influences.items()}
        _require_same_clusters(records, labels)
        groups, influences = _on_common_rows(records, influences)
        influence = _matched(influences)
        parts = [record.quantities for record in records.values()]
        quantities = _joined(parts, influence, "each result's own df")
    nulls = [each.nulls or [None] * len(each.names) for each in records.values()]
    measures = tuple(chain(*map(_measures, records.values())))
    ratios = {record.ratio_measure for record in records.values()}
    return Estimates(
        Record(
            names=names,
            quantities=quantities,
            title="Combined estimates",
            about={name: each.model or each.title for name, each in records.items()},
            origin=_origin(records, influence.n_groups),
            layout=_layout(records),
            measure=shared_ratio(measures),
            measures=measures,
            ratio=ratios.pop() if len(ratios) == 1 else None,
            nulls=tuple(chain(*nulls)) if any(chain(*nulls)) else (),
            terms=_terms(records),
            warnings=tuple(f"{n}: {w}" for n, each in records.items() for w in each.all_warnings),
            exponentiable=all(record.exponentiable for record in records.values()),
            groups=groups,
        )
    )


def joint_quantities(name: str, parts: Sequence[Quantities]) -> Quantities:
    """Estimates from one fit as one set, although each stacks other equations on it."""
    first, *others = (_influence(name, part) for part in parts)
    return _joined(parts, first.matched(others), parts[0].covariance.dof.label)


def _influence(name: str, quantities: Quantities) -> Influence:
    influence = quantities.covariance.influence
    if influence is None:
        raise DataError(
            f"{name!r} has no clusters of its own, as it is pooled or not from data, so it has no "
            "covariance with the others. Combine the results in each imputed data set, and pool "
            "those."
        )
    influence = influence.gathered()
    if not influence.whole.labels.is_unique:
        raise DataError(f"{name!r} has no `groups` that tell its rows apart. Name a column of ids.")
    return influence


def _on_common_rows(
    records: Mapping[str, Record], influences: dict[str, Influence]
) -> tuple[Groups, dict[str, Influence]]:
    """Without `groups`, clusters are positions in a table, and one table may be part of another."""
    groups = next(iter(records.values())).groups
    rows = {name: own for name, each in records.items() if (own := each.groups.rows) is not None}
    if all(own.equals(groups.rows) for own in rows.values()):
        return groups, influences
    every = reduce(lambda a, b: a.union(b, sort=False), rows.values())
    placed = {}
    for name, influence in influences.items():
        positions = every.get_indexer(rows[name][influence.whole.labels])
        whole = replace(influence.whole, labels=pd.Index(positions))
        placed[name] = replace(influence, batches=Parts([whole]))
    return Groups(rows=every), placed


def _matched(influences: Mapping[str, Influence]) -> Influence:
    first, *others = influences.values()
    try:
        return first.matched(others)
    except DataError as error:
        raise DataError(
            f"The clusters of {listing(influences)} cannot be matched: {error}. Fit all to one "
            "table and design, with a missing outcome in the rows that a fit is to leave out."
        ) from error


def _require_same_clusters(records: Mapping[str, Record], labels: Mapping[str, pd.Index]) -> None:
    for first, second in combinations(records, 2):
        if problem := records[first].groups.mismatch(records[second].groups):
            raise DataError(
                f"The clusters of {first!r} and {second!r} cannot be matched: {problem}. Fit both "
                "with one column of ids as `groups`."
            )
        ours = labels[first]
        theirs = labels[second]
        if ours.inferred_type == theirs.inferred_type or ours.isin(theirs).any():
            continue
        if (alike := _as_text(ours).isin(_as_text(theirs))).any():
            raise DataError(
                f"The cluster {show(ours[alike][0])} of {first!r} has another type in {second!r}, "
                f"whose ids are {listing(theirs, 3)}. Give both the same type."
            )


def _as_text(labels: pd.Index) -> pd.Index:
    return labels.astype(str).str.strip().str.removesuffix(".0").str.lstrip("0")


def _joined(parts: Sequence[Quantities], influence: Influence, df_label: str) -> Quantities:
    covariances = [part.covariance for part in parts]
    dof = StackedDF(covariances, harmonic, df_label)
    joint = Stacked.of(covariances, dof, influence, influence.squares())
    methods = {each.method.name: each.method.description for each in covariances}
    name = " and ".join(methods)
    method = Method(name, description=methods.get(name, ""))
    links = [link for part in parts for link in links_of(part.scale, len(part.values))]
    return Quantities(
        np.concatenate([part.values for part in parts]),
        block_diag(*(part.gradient for part in parts)),
        replace(joint, method=method, warnings=()),  # The record has the parts' warnings.
        scale_of(links),
    )


def _measures(record: Record) -> Sequence[Measure | None]:
    return record.measures or [record.measure] * len(record.names)


def _origin(records: Mapping[str, Record], n_clusters: int) -> tuple[str, ...]:
    notes: dict[str, list[str]] = {
        name_of(name): method_notes(record) for name, record in records.items()
    }
    joint = f"The results are estimated jointly, from {n_clusters:,} clusters."
    return (joint, *attributed(notes))


def _layout(records: Mapping[str, Record]) -> list[Row]:
    """Each result's rows, under its name."""
    rows = []
    start = 0
    for name, record in records.items():
        positions = {at: start + at for at in range(len(record.names))}
        rows += moved(record.labelled_rows(), positions, name_of(name))
        start += len(record.names)
    return rows


def _terms(records: Mapping[str, Record]) -> dict[str, list[int]]:
    """The positions of each result's terms, and of each term in all the results that have it."""
    terms: dict[str, list[int]] = {}
    wholes = {}
    start = 0
    for name, record in records.items():
        for term, positions in record.positions.items():
            shifted = [start + at for at in positions]
            terms[f"{name}:{term}"] = shifted
            terms[term] = terms.get(term, []) + shifted
        wholes[name] = list(range(start, start + len(record.names)))
        start += len(record.names)
    return wholes | terms
