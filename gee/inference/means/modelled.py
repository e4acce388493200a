"""Subgroups that the model knows nothing of.

A model gives the mean at each value of its own variables. Its average over some rows is their mean
only if those variables say which rows they are, as age does for an age band.
"""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.columns.frames import Frame, column_names
from gee.columns.guesses.numbers import quoted
from gee.columns.labels import Kind, Labels, as_labels
from gee.data.sample import Sample
from gee.inference.means.columns import CHOSEN, Condition
from gee.inference.means.overlap import Values, are_disjoint, merged_values, values_within
from gee.inference.means.population import Population
from gee.inference.means.times import is_time
from gee.inference.means.variables import MAX_NUMERIC_LEVELS, is_factor
from gee.inference.regression import Regression

Grouping = Callable[[Sample], Labels]


def require_modelled(
    model: Regression, rows: Population, changed: Collection[str], split: Collection[str]
) -> None:
    """Refuse subgroups, or a condition, that the model's variables do not pick out."""
    covariates = model.response.design.formula.covariates
    # Weights make the arms alike, so the model no longer says how those who got each differ.
    treatments = [name for name in changed if not is_time(model, name)] if _omitted(model) else []
    known = [name for name in covariates if name not in treatments]

    def is_known(name: str) -> bool:
        return name in known or _follows(model, rows, known, partial(_column, rows, name))

    for name in split:
        if not is_known(name):
            raise _unknown(f"the subgroups of {name}", name, changed, treatments)
    condition = rows.condition
    if condition is None or all(name in known for name in condition.names):
        return
    if _follows(model, rows, known, partial(_meeting, rows, condition)):
        return
    for name in condition.names:
        if is_known(name):
            continue
        if name == CHOSEN:
            raise DataError(
                "No one variable of the model picks out the rows in `population`, so the means "
                "would not be theirs. Write the condition as text, as in population='age > 50', "
                "with its variables in the model."
            )
        raise _unknown(f"the rows where {condition.text}", name, changed, treatments)


def require_standardisable(model: Regression, table: Frame, changed: Collection[str]) -> None:
    """Refuse another population that could change nothing, as only the weights see its columns."""
    ignored = [name for name in _omitted(model) if name in column_names(table)]
    if ignored and set(model.response.design.formula.covariates) <= set(changed):
        raise DataError(
            f"`population` has {listing(ignored)}, but only the treatment model uses that, so "
            "the means would still be those of the study. Add what you standardise on to the "
            f"outcome's formula, as in 'y ~ treat * {quoted(ignored[0])}'."
        )


def _omitted(model: Regression) -> list[str]:
    """The columns that a model for the weights has, and the outcome's lacks."""
    recipe = model.selection.recipe
    return [name for name in recipe.also_read if name not in recipe.formula.covariates]


def _column(rows: Population, name: str, sample: Sample) -> Labels:
    return rows.columns.labels(sample, name)


def _meeting(rows: Population, condition: Condition, sample: Sample) -> Labels:
    met = rows.columns.meeting(sample, condition)
    return Labels(met.astype(np.intp), pd.Index([False, True]), Kind.FACTOR)


def _follows(model: Regression, rows: Population, known: list[str], grouping: Grouping) -> bool:
    """Whether the groups are one, or are bands or sets of levels of one `known` variable."""
    factors = {name for name in known if is_factor(model, name)}

    def within(sample: Sample) -> tuple[set[object], list[Values]]:
        groups = grouping(sample)
        used = groups.codes >= 0
        for tilt in rows.weighting.tilts:
            used &= tilt.weights > 0
        groups = groups[used]
        columns = {name: sample.table[name][used] for name in known}
        columns |= {name: as_labels(columns[name]) for name in factors}
        levels = set(groups.levels[np.unique(groups.codes)].tolist())
        return levels, [values_within(groups, column) for column in columns.values()]

    levels, values = zip(*rows.samples.collect(within), strict=True)
    count = len(set().union(*levels))
    # Among many small groups, any measurement lies apart.
    return count < 2 or any(
        are_disjoint(list(merged_values(partitions).values()), name in factors, rounded=False)
        for name, partitions in zip(known, zip(*values, strict=True), strict=True)
        if name in factors or count <= MAX_NUMERIC_LEVELS
    )


def _unknown(
    whom: str, name: str, changed: Collection[str], treatments: Collection[str]
) -> DataError:
    if name in treatments:
        return DataError(
            f"The weights make the arms alike, so the model cannot describe {whom}. For the "
            "effect in the treated, fit with gee.Propensity(..., estimand='att')."
        )
    term = " * ".join(map(quoted, [*list(changed)[:1], name]))
    return DataError(
        f"The model does not have {name}, so it cannot describe {whom}: it would give them the "
        f"outcome of everyone who is alike in its own variables. Fit it with + {term}. If you only "
        "want to standardise to the covariates of some rows, pass those rows as `population`."
    )
