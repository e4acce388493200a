"""Whom a mean is over and what is set on them: as a summary's facts, and as a sentence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gee.base.errors import show
from gee.data.recipe import array_name
from gee.formula.outcome_scale import outcome_scale
from gee.inference.means.answer import Answer
from gee.inference.means.columns import WEIGHTS
from gee.inference.means.population import Weighting
from gee.inference.means.question import Plan, Question
from gee.inference.regression import Regression
from gee.inference.response import Response
from gee.results.labels import outcome_name
from gee.results.wording import level_of, listed, name_of, phrase


@dataclass(frozen=True, eq=False)
class Estimand:
    """What a mean is of.

    Attributes:
        noun: "means", "probabilities" or "slopes".
        rows: The fit's rows in words, or None for another table's or for a grid.
        weighting: None for a grid.
        condition: The words that narrow the rows.
        is_random: Whether the intervals allow for the sampling of the rows.
        over_visits: Whether every visit is set on the rows, and all count alike.
    """

    noun: str
    response: Response
    rows: str | None
    weighting: Weighting | None
    condition: str
    is_random: bool
    splits: tuple[str, ...]
    fixed: Mapping[str, Any]
    over_visits: bool = False

    @classmethod
    def of(
        cls, question: Question, plan: Plan, model: Regression, found: Answer, pooled: bool
    ) -> "Estimand":
        population = found.population
        rows = "the rows of each imputed data set" if pooled else model.rows_text
        condition = ""
        if population and population.condition:
            condition = " that were chosen"
            if isinstance(question.population, str):
                code = name_of(question.population, population.condition.names)
                condition = phrase(" where ", code)
        if population:
            for selected in population.weighting.selected:
                condition = phrase(condition, " and " if condition else " ", "where ", selected)
        noun = "probabilities" if model.response.is_probability else "means"
        return cls(
            "slopes" if question.slope else noun,
            model.response,
            rows if population and population.sampled else None,
            population.weighting if population else None,
            condition,
            found.random,
            tuple(plan.splits),
            plan.fixed,
            over_visits=found.at_each_visit is not None,
        )

    def facts(self) -> dict[str, str]:
        response = self.response
        facts = {"Model": response.design.formula.text}
        if self.weighting is None:
            facts["Averaged over"] = "an equal-weight grid, on the link scale"
        else:
            rows = (self.rows or "the rows of another table") + self.condition
            facts["Averaged over"] = rows if self.is_random else f"{rows}, taken as fixed"
            if weights := self.weighting.describe():
                facts["Weighted by"] = weights
        if self.over_visits:
            facts["Visits"] = "weighted equally, each with all subjects"
        if self.splits:
            names = " and ".join(self.splits)
            facts["Subgroups"] = f"{names}, each over its own rows, and not adjusted for each other"
        facts["Scale"] = response.scale
        if self._is_transformed:
            facts["Scale"] += f", which is that of {response.outcome.text}"
        if self.fixed:
            facts["At"] = ", ".join(f"{name} = {show(at)}" for name, at in self.fixed.items())
        return facts

    def text(self, are_subjects: bool) -> str:
        """What follows "The means are"."""
        clauses = [self._average(are_subjects)]
        if self.over_visits:
            clauses.append(", and equally over the visits")
        if self.splits:
            names = listed([name_of(name) for name in self.splits])
            unadjusted = " that are not adjusted for each other"
            clauses.append(phrase(", within subgroups of ", names, unadjusted))
        if self.fixed:
            settings = [phrase(name_of(n), " = ", level_of(n, at)) for n, at in self.fixed.items()]
            clauses.append(phrase(", at ", listed(settings)))
        link = self.response.link.name
        if self.response.scale == "link" and link != "identity" and self.weighting:
            clauses.append(f", on the {link} scale")
        elif self._is_transformed:
            clauses.append(phrase(", on the scale of ", outcome_name(self.response)))
        return phrase(*clauses)

    @property
    def _is_transformed(self) -> bool:
        response = self.response
        return outcome_scale(response.design.formula).transformed and not response.categories

    def _average(self, are_subjects: bool) -> str:
        weighting = self.weighting
        if weighting is None:
            link = self.response.link.name
            scale = "" if link == "identity" else f" on the {link} scale"
            return f"averaged{scale} over an equal-weight grid of the covariates"
        rows = self.rows or "another population"
        shares = ""
        if weighting.per_visit and are_subjects and self.rows and not self.condition:
            rows = "all subjects analysed"
        elif weighting.per_visit:
            shares = ", with one weight shared by a cluster's visits"
        weights = _weights(weighting)
        weighted = phrase(", weighted by ", listed(weights)) if weights else ""
        fixed = "" if self.is_random else " (taken as fixed)"
        return phrase("averaged over ", rows, self.condition, fixed, weighted, shares)


def _weights(weighting: Weighting) -> list[str]:
    weights: list[str] = []
    if weighting.column:
        is_array = weighting.column in (WEIGHTS, array_name("weights"))
        weights.append("the weights given" if is_array else name_of(weighting.column))
    if weighting.trials or weighting.trial_column not in (None, weighting.column):
        weights.append("the number of trials")
    if weighting.person_time:
        weights.append("exposure")
    return weights + [tilt.text for tilt in weighting.tilts if not tilt.selects]
