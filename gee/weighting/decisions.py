"""The rows at which a treatment was decided, and which of them weights each row of the outcome."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.parts import Parts
from gee.data.ids import is_rising
from gee.data.panel import Panel
from gee.data.reader import any_missing
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.formula.values import take_rows
from gee.weighting.confounders import Confounders, comparable, read_confounders
from gee.weighting.history import History
from gee.weighting.propensity import Treatment

EARLIER = "an earlier treatment or confounder"


@dataclass(frozen=True, eq=False)
class Decisions:
    """The rows of the treatment model.

    Attributes:
        sample: They, with the columns of all its formulas.
        once: Whether each stands for a whole cluster.
        history: Their order, if weights multiply over it.
        first_visits: For each length of lag, the rows that have nothing so early.
    """

    sample: Sample
    once: bool
    history: History | None
    first_visits: dict[int, Array]

    def behind(self, outcome: Sample) -> Array:
        """For each row of the outcome, the decision that holds its weight."""
        if not self.once:
            return outcome.take(self.sample.position)
        ids = self.sample.panel.ids
        of_cluster = np.empty(len(ids.levels), np.intp)
        of_cluster[self.sample.take(ids.codes)] = np.arange(self.sample.size)
        return of_cluster[outcome.take(ids.codes)]


def find_decisions(
    treatment: Treatment, selection: Selection, missing: str, at_risk: Array | None = None
) -> tuple[Decisions, Selection]:
    """The decisions, and the outcome's rows less those whose weight is not known.

    `at_risk` marks further rows of the frame at which the treatment was decided.
    """
    columns = read_confounders(treatment, selection)
    panel = selection.samples.items[0].panel
    gaps = columns.gaps
    known = ~any_missing(gaps, len(panel.ids))
    history = _history(panel, columns.visits) if treatment.options.cumulative else None
    if history and gaps:
        gaps = gaps | {EARLIER: known & history.since(~known)}
        known &= ~gaps[EARLIER]
    selection = _without_gaps(selection, gaps, missing)
    (outcome,) = selection.samples.items
    used = _with_outcome(outcome)

    chosen = used if at_risk is None else used | (at_risk & known)
    if history:
        chosen = history.until(chosen)
    once = _given_once(treatment, selection, columns, chosen)
    if once:
        chosen = _first_of_each(panel, used if selection.recipe.time else chosen)
    kept = None if chosen.all() else np.flatnonzero(chosen)
    cause = "not the first row used of a cluster" if once else "not used for the outcome"
    sample = Sample(
        outcome.frame,
        panel,
        columns.table if kept is None else take_rows(columns.table, kept),
        kept,
        +Counter({cause: int(np.count_nonzero(~chosen))}),
        sources=selection.recipe.sources,
        lagged_code=columns.lagged_code,
    )
    first_visits = {steps: sample.take(early) for steps, early in columns.first_visits.items()}
    return Decisions(sample, once, history and History.within(sample), first_visits), selection


def _history(panel: Panel, visits: Array) -> History:
    panel.require_order("cumulative=True")
    history = History.of(panel, visits)
    panel.require_distinct(history.order, "cumulative=True")
    return history


def _with_outcome(outcome: Sample) -> Array:
    """Over all rows of the frame."""
    used = outcome.position >= 0
    if outcome.seen is not None:
        used[used] = outcome.seen
    return used


def _without_gaps(selection: Selection, gaps: dict[str, Array], missing: str) -> Selection:
    (outcome,) = selection.samples.items
    gaps = {
        name: rows for name, gap in gaps.items() if (rows := gap & _with_outcome(outcome)).any()
    }
    if not gaps:
        return selection
    if missing == "raise" or outcome.seen is not None:
        name, gap = next(iter(gaps.items()))
        ids = outcome.panel.ids
        remedy = "pass missing='drop'" if outcome.seen is None else "impute them and use gee.pool"
        raise DataError(
            f"The treatment model needs {name}, which is missing in {gap.sum():,} row(s) with an "
            f"outcome, first in the cluster {show(ids.levels[ids.codes[gap.argmax()]])}. Fill them "
            f"in, or {remedy}."
        )
    outcome = outcome.without({f"{name} missing": gaps[name] for name in gaps}, selection.recipe)
    if not outcome.size:
        causes = "; ".join(f"{cause} in {count:,}" for cause, count in outcome.dropped.items())
        raise DataError(f"No rows are left: {causes}. Fill in those columns, or leave them out.")
    return replace(selection, samples=Parts([outcome]), dropped=outcome.dropped)


def _given_once(
    treatment: Treatment, selection: Selection, columns: Confounders, chosen: Array
) -> bool:
    """Whether the treatment and all that predicts it are the same throughout each cluster."""
    recipe = selection.recipe
    cumulative = treatment.options.cumulative
    if not recipe.groups or recipe.crossed:
        return False
    panel = selection.samples.items[0].panel
    order = panel.order_by(None)
    order = order[chosen[order]]
    rows = slice(None) if len(order) == len(chosen) and is_rising(order) else order
    clusters = panel.ids.codes[rows]
    within = clusters[1:] == clusters[:-1]

    def changes(name: str) -> Array:
        values = comparable(columns.table[name])[rows]
        return np.asarray(values[1:] != values[:-1]) & within

    changing = np.any([changes(name) for name in treatment.columns], axis=0)
    if not changing.any():
        if cumulative:
            raise DataError(
                f"{treatment.name} never changes within a cluster, so it was given once, and "
                "there is nothing to multiply. Leave out `cumulative`."
            )
        others = [name for name in columns.table if name not in treatment.columns]
        moving = [name for name in others if changes(name).any()]
        confounders = [name for name in moving if name in treatment.covariates]
        if confounders and recipe.time and cumulative is None:
            raise DataError(
                f"{treatment.name} was given once to each cluster, but its model has "
                f"{listing(confounders)}, which changes over {recipe.time}. Later values may be "
                "effects of the treatment, so use the value at baseline. If each row is another "
                "person, with confounders of their own, pass cumulative=False to gee.Propensity."
            )
        return not moving
    if recipe.time and cumulative is None:
        cluster = panel.ids.levels[clusters[changing.argmax()]]
        raise DataError(
            f"{treatment.name} changes over {recipe.time} within a cluster, such as "
            f"{show(cluster)}. For the effect of a history of treatment, pass cumulative=True to "
            "gee.Propensity, which multiplies the weights over time. If each row's treatment "
            "acts on that row alone, pass cumulative=False."
        )
    return False


def _first_of_each(panel: Panel, used: Array) -> Array:
    rows = np.flatnonzero(used)[::-1]
    first = np.full(len(panel.ids.levels), -1)
    first[panel.ids.codes[rows]] = rows
    chosen = np.zeros(len(used), bool)
    chosen[first[first >= 0]] = True
    return chosen
