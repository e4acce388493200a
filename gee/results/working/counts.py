"""The ICC of the people in binomial counts whose rows were fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gee.base.errors import DataError, GEEError
from gee.marginal.solution import MarginalSolution
from gee.results.estimates import Estimates
from gee.results.working.correlation import MANY_CLUSTERS, WorkingCorrelation


@dataclass(frozen=True, eq=False)
class WorkingOfCounts(WorkingCorrelation):
    """A working α between rows of binomial counts, beside the ICC of the people in them.

    Without `solve_for_people`, there is no ICC.
    """

    solve_for_people: Callable[[], MarginalSolution] | None = None

    @cached_property
    def _of_people(self) -> WorkingCorrelation:
        if self.solve_for_people is None:
            raise DataError(
                "This fit correlates rows of counts, so its alpha is not an ICC. For that of the "
                "people in them, fit with convention='maee'."
            )
        return WorkingCorrelation(self.solve_for_people(), self.selection)

    @cached_property
    def estimates(self) -> Estimates:
        is_held = self._covariance.structure.alpha is not None
        return super().estimates if is_held else self._of_people.estimates

    def corrected_facts(self) -> dict[str, str]:
        if self._covariance.structure.alpha is not None:
            return {}
        if self.solve_for_people is None:
            return {"ICC": "not estimated from rows of counts; convention='maee' gives it"}
        if self.solution.n_groups > MANY_CLUSTERS:
            return {"ICC": "see alpha_estimates(), as alpha is between rows of counts"}
        try:
            facts = self._of_people.corrected_facts()
        except GEEError:  # alpha_estimates() gives the cause.
            return {}
        return {name: f"{fact}; between people, not rows" for name, fact in facts.items()}
