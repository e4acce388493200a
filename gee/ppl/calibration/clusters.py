"""The cluster of each row of a model's observed variables and quasi-likelihoods."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import suggestion
from gee.columns.frames import as_series, is_reordered
from gee.data.ids import count_repeats, read_ids
from gee.ppl.calibration.program import Program, no_rows
from gee.ppl.quasi.outcome import Outcome
from gee.ppl.rows import by_row, is_several


class Unstated:
    """The default of `groups`, for which None has a meaning."""

    def __repr__(self) -> str:
        return "..."


@dataclass(frozen=True, eq=False)
class Clusters:
    """`members` marks the cluster of each of a term's rows, as (cluster, row)."""

    labels: pd.Index
    members: dict[str, csr_array]


def read_clusters(program: Program, groups: Any) -> Clusters:
    """Rows with the same id are one cluster, whichever term they belong to."""
    names = [each.name for each in program.observed] + [each.name for each in program.outcomes]
    if not names:
        raise DataError(
            "The model has no observed variable and no quasi-likelihood, so there is nothing to "
            "correct. Pass it the outcome, or sample it with its own library."
        )
    given = dict(groups) if isinstance(groups, Mapping) else dict.fromkeys(names, groups)
    for name in given:
        if name not in names:
            raise DataError(
                f"`groups` names {show(name)}, which is not an observed variable."
                f"{suggestion(name, names)} The model has {listing(names)}."
            )
    ids = {}
    for observed in program.observed:
        own = given.get(observed.name, Unstated())
        if isinstance(own, Unstated):
            raise DataError(
                f"Pass `groups`, with the cluster of each row of {show(observed.name)}. If it is "
                "independent of the other data, and needs no correction, name it in `as_prior`."
            )
        ids[observed.name] = _ids(program, observed.name, own, observed.shape, observed.labels)
    for outcome in program.outcomes:
        ids[outcome.name] = _outcome_ids(program, outcome, given.get(outcome.name, Unstated()))
        if not outcome.has_groups and isinstance(given.get(outcome.name, Unstated()), Unstated):
            given[outcome.name] = None
    lone = [name for name in names if name in given and given[name] is None]
    stated = groups if isinstance(groups, Mapping) else ()
    _refuse_possible_clusters(program, [name for name in lone if name not in stated])
    return _joined(ids, lone)


def _refuse_possible_clusters(program: Program, lone: Collection[str]) -> None:
    """With no ids, a table's rows may be subjects, and so may those of variables of one shape."""
    shapes = {each.name: each.shape for each in program.observed}
    shapes |= {each.name: each.shape for each in program.outcomes}
    for name in lone:
        if math.prod(shape := shapes[name]) > max(shape, default=1):
            raise DataError(
                f"{show(name)} has the shape {shape}, and groups=None does not say whether each "
                f"row is a subject. If it is, pass groups=range({shape[0]}). If all its values are "
                f"independent, pass groups={ {name: None} } to calibrate."
            )
        if len(alike := [other for other in lone if shapes[other] == shapes[name]]) > 1:
            raise DataError(
                f"{listing(alike)} have as many rows as each other, and groups=None does not say "
                "whether those are the same subjects. If they are, number the rows in `groups`. "
                f"If not, pass groups={dict.fromkeys(alike)} to calibrate."
            )


def _outcome_ids(program: Program, outcome: Outcome, groups: Any) -> pd.Index:
    """A quasi-likelihood's own clusters, or wider ones that hold them whole."""
    if isinstance(groups, Unstated):
        return outcome.labels[outcome.clusters]
    ids = _ids(program, outcome.name, groups, outcome.shape, kept=outcome.kept)
    spans = pd.Series(pd.factorize(ids)[0]).groupby(outcome.clusters).nunique()
    if spans.max() > 1:
        raise DataError(
            f"Cluster {show(outcome.labels[spans.idxmax()])} of {show(outcome.name)} is split by "
            "the `groups` of calibrate. Leave those out, or give clusters that hold it whole."
        )
    return ids


def _ids(
    program: Program,
    name: str,
    groups: Any,
    shape: tuple[int, ...],
    labels: pd.Index | None = None,
    kept: Any = None,
) -> pd.Index:
    """Each row's id, once the rows are flat."""
    index = pd.RangeIndex(math.prod(shape))
    if groups is None:
        return index if kept is None else index[kept]
    if not shape:
        raise no_rows(name)
    what = f"`groups` for {show(name)}"
    columns = []
    for column in _columns(program, groups, shape):
        if isinstance(column, pd.Series):
            if labels is not None and is_reordered(column.index, labels.to_flat_index()):
                raise DataError(
                    f"{what} has the outcome's index in another order. Take both from the same "
                    "table, or pass its .to_numpy() if the rows do match by position."
                )
            column = column.array
        columns.append(as_series(what, by_row(what, column, shape), index))
    ids = read_ids(columns if kept is None else [each.iloc[kept] for each in columns])
    if (missing := ids.codes < 0).any():
        raise DataError(
            f"{what} is missing in {missing.sum():,} row(s), first at position "
            f"{missing.argmax()}. Fill them in, or drop those rows from the model's data."
        )
    if len(columns) > 1 and not count_repeats(ids):
        raise DataError(
            f"{what} is a list, which means the combination of its columns. Each combination has "
            "one row, so all rows would count as independent. Give the cluster alone."
        )
    return ids.levels.to_flat_index()[ids.codes]


def _columns(program: Program, groups: Any, shape: tuple[int, ...]) -> list[Any]:
    """The arrays whose combination is the id. They are matched to the rows by position."""
    if isinstance(groups, pd.DataFrame):
        return [column for _, column in groups.items()]
    if is_several(groups, shape):
        return [column for each in groups for column in _columns(program, each, shape)]
    if not isinstance(groups, str):
        return [groups]
    known = program.columns()
    if groups not in known:
        raise DataError(
            f"The model has no data named {show(groups)}.{suggestion(groups, known)} "
            "Pass `groups` as an array, with the cluster of each row."
        )
    return _columns(program, known[groups], shape)


def _shared_codes(ids: list[pd.Index]) -> Array:
    """The clusters of these terms' rows, end to end."""
    if not ids:
        return np.empty(0, int)
    first, *others = ids
    if not others:
        return pd.factorize(first)[0]
    # Reading them together makes one cluster of 7 and "7".
    return pd.factorize(read_ids([pd.Series(first.append(others), name="groups")]).codes)[0]


def _joined(ids: Mapping[str, pd.Index], lone: Collection[str]) -> Clusters:
    """Each row of the `lone` terms is a cluster of its own, whatever its number."""
    grouped = [name for name in ids if name not in lone]
    names = [*grouped, *lone]
    ends = np.cumsum([len(ids[name]) for name in names])
    shared = _shared_codes([ids[name] for name in grouped])
    codes = np.append(shared, shared.max(initial=-1) + 1 + np.arange(ends[-1] - len(shared)))
    count = codes.max() + 1
    if count < 2:
        first = ids[names[0]]
        raise DataError(
            f"A sandwich needs at least two clusters, but `groups` is {show(first[0])} in every "
            "row. Check that it gives the subject or site."
        )
    members = {}
    for name, own in zip(names, np.split(codes, ends[:-1]), strict=True):
        rows = np.arange(len(own))
        members[name] = csr_array((np.ones(len(own)), (own, rows)), shape=(count, len(own)))
    return Clusters(pd.RangeIndex(count), members)
