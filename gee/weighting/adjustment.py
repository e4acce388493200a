"""What the outcome model must adjust for, and must not, beside treatment weights."""

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.labels import Labels
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.formula.parsing import columns_of
from gee.weighting.arms import Arms
from gee.weighting.confounders import comparable, varies
from gee.weighting.decisions import Decisions
from gee.weighting.history import History
from gee.weighting.propensity import Treatment


def check_adjustment(
    treatment: Treatment, decisions: Decisions, arms: Arms, outcome: Selection
) -> None:
    """Refuse a numerator that brings back confounding, and a term that blocks the effect.

    The weights do not balance what the numerator holds, so the outcome model must adjust for it.
    """
    adjusted = columns_of(outcome.recipe.formula.factors.values())
    above = [name for each in treatment.formulas[1:] for name in each.covariates]
    history = decisions.history
    if history is None:
        _refuse_unadjusted(above, adjusted)
        return

    sample = decisions.sample
    subjects = sample.take(sample.panel.ids.codes)

    def differing(names: list[str], among: Array) -> list[str]:
        others = (name for name in names if name != outcome.recipe.time)
        return [name for name in others if varies(comparable(sample.table[name]), among).any()]

    # A column that the earlier treatments determine is a part of the history, and no confounder.
    patterns = history.patterns(arms.codes)
    confounders = differing(above, patterns)
    if changing := differing(confounders, subjects):
        raise DataError(
            f"The numerator has {listing(changing)}, which changes over time, so the weights would "
            "not remove its confounding, and adjusting would block a part of the effect. Keep the "
            "numerator to the time, earlier treatments and values at baseline."
        )
    _refuse_unadjusted(confounders, adjusted)

    shared = [name for name in treatment.formulas[0].covariates if name in adjusted]
    changing = differing(differing(shared, patterns), subjects)
    if mediators := [name for name in changing if not _follows_the_clock(sample, name)]:
        raise DataError(
            f"The outcome model adjusts for {listing(mediators)}, which changes over time. If "
            "earlier treatment moves it, that blocks a part of the effect. The weights allow for "
            "it already, so leave it out, or use its value at baseline."
        )
    earlier = differing([name for name in above if name not in confounders], history.rank)
    if earlier and not _may_hold_history(treatment, outcome, adjusted):
        raise DataError(
            f"The numerator has {listing(earlier)}, but the outcome model has no earlier "
            f"treatment, so any effect of that is ascribed to the present {arms.name}. Add a term "
            f"for the history, such as lag({arms.name}) or the doses so far, or use "
            "numerator='~ 1'."
        )


def _refuse_unadjusted(confounders: list[str], adjusted: list[str]) -> None:
    if lacking := [name for name in confounders if name not in adjusted]:
        raise DataError(
            f"The numerator has {listing(lacking)}, so the weights do not balance that, and the "
            "outcome model does not adjust for it either. Add it to the outcome's formula, or "
            "leave it out of the numerator."
        )


def _follows_the_clock(sample: Sample, name: str) -> bool:
    """Whether a number moves alike for everyone from visit to visit, as age does."""
    column = sample.table[name]
    if isinstance(column, Labels) or column.dtype.kind not in "iuf":
        return False
    history = History.within(sample)
    visits = sample.take(sample.panel.times.codes)
    later = history.rank > 0
    steps = (column.astype(float) - history.previous(column))[later]
    pairs = pd.factorize((history.previous(visits) * (visits.max() + 1) + visits)[later])[0]
    usual = np.bincount(pairs, steps) / np.bincount(pairs)
    return np.allclose(steps, usual[pairs])


def _may_hold_history(treatment: Treatment, outcome: Selection, adjusted: list[str]) -> bool:
    """Whether the outcome model lacks the treatment, or has more that differs by history."""
    if not set(treatment.columns) <= set(adjusted):
        return True
    (sample,) = outcome.samples.items
    panel = sample.panel
    groupings = sample.take(panel.ids.codes), sample.take(panel.times.codes)
    others = (name for name in adjusted if name not in treatment.columns)
    columns = (comparable(sample.table[name]) for name in others)
    return any(all(varies(each, among).any() for among in groupings) for each in columns)
