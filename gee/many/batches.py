"""The outcomes that can be fitted together, on the blocks of one study."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.formula.rowwise import require_rowwise
from gee.many.result import Fits
from gee.marginal.member_scoring import solve_members
from gee.marginal.members import Members, batch_size
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.solution import MarginalSolution
from gee.results.formula_fit import MarginalFit
from gee.sandwich.clustering import Clustering
from gee.sandwich.estimators import Request
from gee.sandwich.members import COVARIANCES, member_errors


@dataclass(frozen=True, eq=False)
class Batches:
    """`template` is the model's fit to a stand-in outcome, on every row that has any."""

    template: MarginalFit
    request: Request
    drops_missing: bool

    @cached_property
    def size(self) -> int:
        """How many outcomes to fit at once; zero if each needs its single fit."""
        solution = self.template.solution
        if type(solution) is not MarginalSolution or type(solution.clustering) is not Clustering:
            return 0
        if self.template.specification.weights or self.request.cov not in COVARIANCES:
            return 0
        return batch_size(solution.equation)

    def fit(self, values: Array, numbers: Array, fits: Fits) -> Array:
        """Fit outcomes as (row, outcome) into `fits` at `numbers`. Gives those that it could."""
        solution = self.template.solution
        equation = solution.equation
        (sample,) = self.template.study.selection.samples.items
        values = sample.take(values)
        usable = self._usable(values)
        values = np.ascontiguousarray(values[:, usable])
        numbers = numbers[usable]
        if not len(numbers):
            return numbers
        each = equation.blocks.collect(
            lambda block: (values[block.rows], np.ones((len(block.clusters), len(numbers))))
        )
        members = Members.of(equation, list(each))
        z, variance, alpha = solve_members(members, solution.control)
        working = members.covariance
        to_user = solution.basis @ members.axes
        n_groups = members.n_groups()
        with np.errstate(all="ignore"):
            rows = members.at(z, variance)
            dispersion = np.asarray(working.dispersion(members.moments(rows, variance), len(z)))
            whitened = members.whitened(rows, np.nan_to_num(alpha))
            fixed = working.fixed_dispersion
            errors = member_errors(whitened, to_user, self.request, n_groups, dispersion, fixed)

        solved = np.isfinite(errors.se.sum(axis=0))
        done = numbers[solved]
        terms = done[:, None], fits.places(self.template.names)
        fits.params[terms] = (to_user @ z).T[solved]
        fits.se[terms] = errors.se.T[solved]
        fits.df[terms] = errors.df.T[solved]
        n_obs = np.asarray(working.counts.rows)
        facts = {
            "n_obs": n_obs,
            "n_groups": n_groups,
            "n_dropped": self.template.study.selection.n_rows - n_obs,
            "cov_type": errors.cov_type,
            "dispersion": np.full(len(solved), fixed or dispersion),
            "alpha": alpha[0] if len(alpha) else np.full(len(solved), np.nan),
        }
        for name, fact in facts.items():
            fits.facts[name][done] = fact[solved]
        return done

    def _usable(self, values: Array) -> Array:
        """Which outcomes are in the family's range, and share the template's design."""
        mean = self.template.solution.equation.mean
        assert isinstance(mean, ScalarMean)
        low, high = mean.bounds
        extremes = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
        inside = (low < extremes) & (extremes < high)
        if mean.family.closed:
            inside |= np.isfinite(extremes) & np.isin(extremes, mean.bounds)
        usable = inside[0] & inside[1]
        return usable if self._allows_gaps else usable & ~np.isnan(values).any(axis=0)

    @cached_property
    def _allows_gaps(self) -> bool:
        """Not if a column learns from the rows used, as center(x) and a spline do."""
        design = self.template.study.design
        if not self.drops_missing or any(design.state.values()):
            return False
        (sample,) = self.template.study.selection.samples.items
        try:
            require_rowwise(design.formula.right_side, sample.table, sample.size, design.state, "")
        except DataError:
            return False
        return True
