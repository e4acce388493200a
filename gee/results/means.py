"""Marginal means, slopes and contrasts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.columns.guesses.labels import no_order
from gee.columns.order import names_times
from gee.families.links import IDENTITY, LOG
from gee.families.multinomial import Ordinal
from gee.formula.outcome_scale import outcome_scale
from gee.inference.means.contrasts import (
    EFFECTS,
    METHODS,
    compare,
    has_positional_weights,
    weighted_sums,
)
from gee.results.comparisons import comparisons
from gee.results.estimates import Estimates
from gee.results.labels import (
    CATEGORY,
    CONTRAST,
    GEOMETRIC,
    ODDS_RATIO,
    by_text,
    label_for,
    ratio_measure,
)
from gee.results.means_plots import is_course, plot_course
from gee.results.means_record import MEASURES, MeansRecord, estimate_members
from gee.results.plots import Plots
from gee.results.wording import name_of, phrase


class Means(Estimates):
    """Marginal means, slopes, or contrasts of them. `tidy()` has a column for each factor."""

    record: MeansRecord

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.record.quantities.covariance.remote:
            _ = self.record.numbers_seen  # Counted while the data are still there.

    def contrast(
        self,
        method: Any = "reference",
        effect: str | None = None,
        adjust: str | None = None,
        *,
        reference: Any = None,
        over: str | Sequence[str] | None = None,
    ) -> "Means":
        """Compare the factor's levels within each `by` cell.

        Called on contrasts, it compares them across the `by` variable, as for a difference
        between arms in the change from baseline. A numeric variable that is compared stays a
        column of `tidy()`, and contrasts of a dose with one reference plot as a curve.

        Args:
            method: `"reference"` (each level less the reference), `"pairwise"` (each less each
                later one), `"consecutive"` (each less the one before), or weights: a list with one
                for each level, a dict from level to weight, or a dict of those by name.
            effect: `"difference"`, `"ratio"` or `"odds_ratio"`. By default a difference, except
                that ratios are compared by their ratio. For a logged outcome, a ratio is of
                geometric means. For an ordinal outcome's means with `scale="link"`, an odds ratio
                is that of a higher category.
            adjust: `"holm"`, `"bonferroni"`, `"max-t"` or `"fdr"`, over all rows of the table.
            reference: The reference level; by default the first.
            over: The variable or variables to compare, if not the factor.
        """
        record = self.record
        effect = self._effect(effect)
        if isinstance(method, str) and method in record.factors and method not in METHODS:
            raise DataError(f"To compare the levels of {method}, write contrast(over={method!r}).")
        over = self._over(over)
        keys = pd.DataFrame(record.keys, range(len(record.names)))
        method = "reference" if method is None else method
        if isinstance(method, str) and method.lower() == "consecutive":
            self._require_order(over)
        elif has_positional_weights(method):
            self._require_order_of_times(over)
        is_ratio = effect != "difference"
        labels, weights = comparisons(keys, record.levels, over, method, reference, is_ratio)
        log_base = self._log_base() if effect == "ratio" else None
        of_log_odds = effect == "odds_ratio" and record.kind == "link"
        if of_log_odds:
            labels, weights = self._one_for_all_thresholds(labels, weights, over)
            parts = [weighted_sums(part, weights).through(LOG) for part in record.parts]
        elif log_base:
            parts = [weighted_sums(part, log_base * weights).through(LOG) for part in record.parts]
        else:
            parts = [compare(part, weights, effect) for part in record.parts]
        members = estimate_members(labels, parts, record.pooling, adjust)
        compared = (*record.compared, ", ".join(over))
        geometric = log_base or (effect == "ratio" and record.measure == GEOMETRIC)
        measure = GEOMETRIC if geometric else MEASURES[effect]
        if of_log_odds:
            measure = ratio_measure(record.response) or ODDS_RATIO
        outcome = label_for(measure, record.response)
        if record.slope:
            outcome = phrase("the slope of ", outcome, " in ", name_of(record.slope))
        variables = [name for step in labels[CONTRAST][0].steps for name in step.over]
        subject = phrase(outcome, by_text([*variables, *labels]))
        of_outcome = [CONTRAST, CATEGORY] if record.response.categories else [CONTRAST]
        return Means(
            replace(
                record,
                **members,
                title=phrase(measure.title, subject),
                subject=subject,
                measure=measure,
                kind=effect,
                factors=tuple(name for name in labels if name not in of_outcome),
                compared=compared,
                nulls=(),
                seen=None,
            )
        )

    def _over(self, over: str | Sequence[str] | None) -> list[str]:
        record = self.record
        over = [over] if isinstance(over, str) else over
        names = record.factors if over is None else over
        if not names or not set(names) <= set(record.keys):
            raise DataError(
                f"There is nothing to compare over {listing(names) or 'a factor'}. These estimates "
                f"vary over {listing(record.keys) or 'nothing'}: name a factor in means(), or "
                "`over`."
            )
        for name in set(names) & set(record.unadjusted):
            remedy = f"means({name!r}, by={record.time or 'visit'!r})"
            if record.slope:
                remedy = f"slopes({record.slope!r}, at={{{name!r}: [...]}})"
            elif not record.time:
                remedy += " of a fit with `time`"
            raise DataError(
                f"by={name!r} split the rows into subgroups, so comparing them would lose the "
                f"adjustment for the other variables. Use {remedy}, which sets {name} on everyone, "
                f"or ask for the subgroups with over={name!r}."
            )
        return list(names)

    def _require_order(self, over: Sequence[str]) -> None:
        for name in filter(self.record.lacks_order, over):
            levels = self.record.levels[name]
            if len(levels) > 2 or name == self.record.time:  # Two arms are always neighbours.
                raise no_order("contrast('consecutive')", name, levels)

    def _require_order_of_times(self, over: Sequence[str]) -> None:
        """Whoever lists weights for visits has them in their true order."""
        for name in filter(self.record.lacks_order, over):
            levels = self.record.levels[name]
            if name == self.record.time or names_times(levels):
                raise no_order("A list of weights, unlike a dict by label,", name, levels)

    def _effect(self, effect: str | None) -> str:
        kind = self.record.kind
        if effect is None:
            return "ratio" if kind in ("ratio", "odds_ratio") else "difference"
        effect = choose("effect", str(effect).replace(" ", "_"), EFFECTS)
        are_log_odds = kind == "link" and self.record.response.link.name == "logit"
        if effect == "odds_ratio" and kind != "probability" and not are_log_odds:
            raise DataError(
                "An odds ratio compares the probabilities or the logits of a binomial, ordinal or "
                "nominal outcome. Use effect='ratio' or 'difference'."
            )
        if effect == "ratio" and kind == "link":
            raise DataError("A ratio compares means on the response scale. Use scale='response'.")
        return effect

    def _one_for_all_thresholds(
        self, labels: pd.DataFrame, weights: Array, over: Sequence[str]
    ) -> tuple[pd.DataFrame, Array]:
        """Proportional odds have one odds ratio, as the thresholds cancel in a comparison."""
        is_ordinal = isinstance(self.record.response.outcome.family, Ordinal)
        if not is_ordinal or CATEGORY in over or not np.allclose(weights.sum(axis=1), 0):
            return labels, weights
        first = (labels[CATEGORY] == labels[CATEGORY][0]).to_numpy()
        return labels[first].drop(columns=CATEGORY).reset_index(drop=True), weights[first]

    def _log_base(self) -> float | None:
        """For a ratio of a logged outcome, the log of the base. Other transforms have no ratio."""
        record = self.record
        response = record.response
        scale = outcome_scale(response.design.formula)
        if not scale.transformed or record.kind not in ("mean", "difference"):
            return None
        if scale.log_base and response.link is IDENTITY:
            return scale.log_base
        raise DataError(
            f"The outcome is {response.outcome.text}, and a ratio of its means says nothing of the "
            "amount itself. Use effect='difference'; or, for a ratio, fit the amount with a log "
            "link, or its log()."
        )

    def _facts(self) -> dict[str, str]:
        record = self.record
        event = record.response.outcome.event
        facts = record.estimand.facts() | ({"Event": event} if event else {})
        if record.compared and record.measure:
            facts["Compares"] = " by ".join(record.compared)
            facts["Effect"] = record.measure.meaning or record.measure.name.lower()
        return facts | super()._facts()

    def _notes(self) -> list[str]:
        notes = [*self.record.notes, *super()._notes()]
        if np.isnan(self.record.quantities.se).any():
            notes.append(
                "A standard error is NaN where the clusters show no variation in the estimate."
            )
        return notes

    def _plots(self) -> Plots:
        trajectories = {"trajectories": plot_course}
        if is_course(self.record):
            return trajectories | super()._plots()
        return super()._plots() | trajectories
