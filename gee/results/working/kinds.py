"""Which labelled association a marginal model has."""

from gee.data.selection import Selection
from gee.marginal.binary_covariance import BinaryCovariance
from gee.marginal.solution import MarginalSolution
from gee.results.working.correlation import WorkingCorrelation
from gee.results.working.counts import WorkingOfCounts
from gee.results.working.odds_ratios import WorkingOddsRatios


def working_of(
    solution: MarginalSolution, selection: Selection, has_people: bool
) -> WorkingCorrelation:
    if has_people:
        return WorkingOfCounts(solution, selection)
    if isinstance(solution.equation.covariance, BinaryCovariance):
        return WorkingOddsRatios(solution, selection)
    return WorkingCorrelation(solution, selection)
