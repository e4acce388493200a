"""The absorbed effects in predictions and means."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gee.base.arrays import Array, gram, matrix_power
from gee.base.errors import DataError, show, warn
from gee.base.parts import Parts
from gee.data.sample import Sample
from gee.formula.expressions import Expression
from gee.formula.parsing import columns_of
from gee.formula.values import State, Table
from gee.inference.quantities import Quantities
from gee.inference.regression import Averaging, Regression, means_of
from gee.sandwich.averages import Averages
from gee.sandwich.covariance import BlindDirections, Covariance
from gee.sandwich.df import ConstantDF
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.stack import Stacked, stack
from gee.wide.df import RowDF
from gee.wide.factors import Factor, Perfect
from gee.wide.solution import AbsorbedSolution

MAX_AVERAGED = 100_000_000  # Means times rows.
MAX_AVERAGES = 1_000
ROUNDING = 1e-12
CANCELLED = 1e-4  # The terms of a slope can cancel, and leave only their rounding error.
AS_TERM = "Write the factor as a term, such as C(site), in place of absorbing it."
NO_ERROR = (
    "This mean has no standard error: it depends on the effect of a level that occurs in only one "
    "cluster, whose error no sandwich can measure. A mean over several of the fit's own clusters "
    "has one, with covariates='random'."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Effects(Expression):
    """Each row's sum of effects, as an offset: infinite in a level that fits perfectly."""

    factors: Sequence[Factor]
    perfect: Perfect
    solution: AbsorbedSolution = field(repr=False)

    @classmethod
    def of(
        cls, factors: Sequence[Factor], perfect: Perfect, solution: AbsorbedSolution
    ) -> "Effects":
        columns = columns_of([each for factor in factors for each in factor.expressions])
        return cls(
            "the absorbed effects",
            tuple(columns),
            factors=factors,
            perfect=perfect,
            solution=solution,
        )

    def numbers(self, table: Table, size: int, state: State, learn: bool = False) -> Array:
        root = self.solution.root
        dummies = root.system.dummies
        codes = [factor.codes_of(table, size) for factor in self.factors]
        levels = np.array(codes) + np.array(dummies.starts)[:, None]
        limits = np.zeros(size) if self.perfect.used is None else self.perfect.limit_of(codes)
        linked = dummies.in_use[levels].all(axis=0)
        for (one, other), groups in dummies.components.items():
            linked &= groups[levels[one]] == groups[levels[other]]
        if (unknown := ~linked & (limits == 0)).any():
            row = unknown.argmax()
            pairs = zip(self.factors, codes, strict=True)
            where = " and ".join(f"{f.name} = {show(f.level(own[row]))}" for f, own in pairs)
            raise DataError(
                f"The fit's data do not connect {where}, directly or through other levels, so the "
                "sum of their effects cannot be estimated. Leave out such rows."
            )
        return root.effects[levels].sum(axis=0) + limits


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedRegression(Regression):
    """Its `coefficients` are those that were fitted with the `effects`, before any correction.

    The biases of the two nearly cancel in a mean on the outcome's scale.
    """

    effects: Effects

    def on(self, scale: str) -> Regression:
        solution = self.effects.solution
        if scale == "link" and solution.basis is not solution.root.basis:
            raise DataError(
                "On the link scale, small absorbed levels bias predictions as they do the slopes, "
                "and only the slopes are corrected. Use the coefficients, or scale='response'."
            )
        return super().on(scale)

    def require_coefficients(self, purpose: str) -> None:
        raise DataError(f"{purpose} is not defined with absorbed factors. {AS_TERM}")

    def require_settable(self, names: Collection[str]) -> None:
        formula = self.response.design.formula
        for term in (*formula.absorbed, *formula.hidden):
            used = formula.columns_in(term)
            for name in set(used) & set(names):
                raise DataError(
                    f"The effect of {name} is absorbed, so it cannot be set on everyone. To split "
                    f"the rows by it, use over={name!r}. To compare its levels, write every "
                    "factor that holds it as a term, in place of absorbing it."
                )

    def predict(self, sample: Sample) -> Quantities:
        warn(f"With absorbed factors, predictions for single rows have no intervals. {AS_TERM}")
        values = means_of(self.response, sample, self.coefficients.values[None]).ravel()
        one = np.ones((1, 1))
        method = self.coefficients.covariance.method
        unknown = Covariance(method, one, ConstantDF(np.inf), blind=BlindDirections(one, 0 * one))
        return Quantities(values, np.ones((len(values), 1)), unknown)

    def averaged(
        self, averages: Averages, slopes: Array, rows: Averaging, spread: Array
    ) -> Quantities:
        """The effects move with θ, and each average has a further error from their own noise."""
        solution = self.effects.solution
        count = len(slopes)
        if count > MAX_AVERAGES or count * solution.n_obs > MAX_AVERAGED:
            raise DataError(
                f"With absorbed factors, a call takes up to {MAX_AVERAGES:,} means, and "
                f"{MAX_AVERAGED:,} means times rows. Ask for fewer than {count:,} at a time."
            )
        if not np.isfinite(averages.values).all():
            raise DataError(
                "Some levels fit perfectly, so a mean on the link scale is infinite. Use "
                "scale='response'."
            )
        in_levels, sizes = self._in_levels(rows, count) / averages.divisor[:, None]
        gradient = slopes @ self.coefficients.gradient - in_levels @ solution.root.means.T
        covariance = self._with_noise(in_levels, sizes, spread)
        return Quantities(averages.values, np.hstack([gradient, np.eye(count)]), covariance)

    def _in_levels(self, rows: Averaging, count: int) -> Array:
        """The derivative of each sum in each effect, and the sum of the sizes of its terms."""
        factors = self.effects.factors
        dummies = self.effects.solution.root.system.dummies
        known: dict[Sample, list[Array]] = {}
        slopes = np.zeros((2, count, dummies.size))
        for output, sample, some, values in rows.row_slopes():
            if sample not in known:
                known[sample] = [each.codes_of(sample.table, sample.size) for each in factors]
            for codes, start in zip(known[sample], dummies.starts, strict=True):
                np.add.at(slopes[0, output], codes[some] + start, values)
                np.add.at(slopes[1, output], codes[some] + start, np.abs(values))
        return slopes * dummies.in_use

    def _with_noise(self, in_levels: Array, sizes: Array, spread: Array) -> Covariance:
        """The joint covariance of θ and of those errors."""
        solution = self.effects.solution
        hat = solution.hat
        system = solution.root.system
        of_theta = self.coefficients.covariance
        method = of_theta.method
        size = len(of_theta.matrix)
        squares = (np.square(in_levels) + np.square(CANCELLED * sizes)) @ system.variances
        weights = system.solve(in_levels, squares)

        def batch(number: int) -> Batch:
            block = hat.blocks[number]
            on_rows = hat.whitened_effects(number, weights)
            errors = block.products(on_rows, block.corrected(method.power))[:, :, 0]
            return Batch(block.block.labels, block.block.clusters, errors)

        def on_rows(number: int, contrasts: Array) -> Array:
            rows = hat.effects_on_rows(number, contrasts[:, size:] @ weights)
            return rows + solution.on_rows(number, contrasts[:, :size])

        assert of_theta.influence is not None
        own = Influence(Parts(map(batch, range(len(hat.blocks)))))
        influence = stack([of_theta.influence, own])
        matrix = influence.squares()
        exact = RowDF(hat, on_rows, solution.leverage.of_levels)
        dof = of_theta.dof if method.fixed_df else exact
        noise = Covariance(method, matrix[size:, size:], dof)
        # The error in a level of one cluster shows only in the spread of several clusters.
        unseen = (in_levels * np.sqrt(system.variances))[:, hat.alone] * ~spread[:, None]
        if unseen.any():
            blind = BlindDirections(matrix_power(gram(unseen), 0.5), ROUNDING * np.diag(squares))
            noise = replace(noise, blind=blind, warnings=(NO_ERROR,))
        return Stacked.of([of_theta, noise], dof, influence, matrix)
