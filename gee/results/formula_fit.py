"""The record of a fit that came from a formula."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gee.base.arrays import Array
from gee.data.sample import Sample
from gee.data.study import Study
from gee.inference.criteria import Maximum
from gee.inference.regression import Regression, Tilt
from gee.inference.residuals import RowValues
from gee.inference.response import CurveResponse, Response
from gee.marginal.mean import Mean
from gee.marginal.solution import MarginalSolution
from gee.results.groups import Groups
from gee.results.record import Fit
from gee.results.rows import RowOutputs
from gee.results.specification import Specification
from gee.results.working.correlation import WorkingCorrelation


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaFit(Fit):
    """`variance` gives that of each row from its mean, and `rows_text` names the study's rows.

    `dispersion` gives that of a sample's rows over φ, where it varies.
    """

    study: Study
    response: Response
    variance: Callable[[Array], Array]
    dispersion: Callable[[Sample], Array | float] | None = None
    rows_text: str = "the observations analysed"
    tilts: tuple[Tilt, ...] = ()

    def regressions(self) -> Sequence[Regression]:
        regression = Regression(
            self.study.selection,
            self.response,
            self.quantities,
            self.solution.n_groups,
            self.specification.weight_kind,
            self.rows_text,
            self.solution.clustering,
            self.tilts,
        )
        return [regression]

    @property
    def rows(self) -> RowOutputs:
        selection = self.study.selection
        recipe = replace(selection.recipe, arrays={})
        beta = self.quantities.values
        values = RowValues(recipe, self.response, beta, self.variance, self.dispersion)
        return RowOutputs(selection, values)


@dataclass(frozen=True, eq=False, kw_only=True)
class MarginalFit(FormulaFit):
    """`facts` add to the summary's, or replace them. `maximum` is that of any likelihood."""

    solution: MarginalSolution
    working: WorkingCorrelation
    maximum: Maximum | None = None
    facts: Mapping[str, str] = field(default_factory=dict)


def formula_members(study: Study, mean: Mean) -> dict[str, Any]:
    """The members of a `FormulaFit` that follow from its data and its mean."""
    design = study.design
    width = len(design.names)
    names = tuple(mean.names(design.names))
    terms = {term: mean.positions(at, width) for term, at in design.term_columns.items()}
    return {
        "names": names,
        "terms": terms if mean.linear else {name: [at] for at, name in enumerate(names)},
        "study": study,
        "groups": Groups.of(study.selection),
        "response": (Response if mean.linear else CurveResponse)(design, study.outcome, mean),
    }


def specify(estimator: str, study: Study, **choices: Any) -> Specification:
    """A specification with what the formula and the columns say."""
    recipe = study.selection.recipe
    return Specification(
        estimator=estimator,
        outcome=tuple(each.text for each in recipe.formula.outcome),
        event=study.outcome.event,
        offsets=tuple(sorted(each.text for each in recipe.formula.offsets)),
        family=study.outcome.family,
        groups=recipe.groups,
        time=recipe.time,
        crossed=recipe.crossed,
        strata=recipe.strata,
        weights=recipe.weights,
        offset=recipe.offset,
        exposure=recipe.exposure,
        **choices,
    )
