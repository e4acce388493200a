"""Any solved equation with numerical derivatives, as the covariances see it."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.mestimation.equations.derivatives import Columns, Derivatives, Gathered
from gee.sandwich.general import GeneralClusters, SlightClusters
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Solution

PRECISION = 1e-10  # Of a variance, under numerical derivatives.
RANK_TOLERANCE = 1e-10
SYMMETRIC = 1e-6
TRACE = 1e-6  # The weight that is left to a cluster which alone determines a parameter.
SAME = 1e-9


class NumericalSolution(Solution):
    """The solver's parameters are the directions along which the differences were taken.

    Args:
        rows: The equations at the root, as (row, equation).
        directions: Those directions in the function's own parameters.
        slope: The derivative of the summed rows along each.
        sizes: The size of each equation.

    Attributes:
        theta: The root in the function's own parameters.
        moves: The steps of the differences, which are `lengths` times the directions.
        to_estimate: The identity, unless the user gives another A.
    """

    theta: Array

    def __init__(
        self, rows: Array, derivatives: Derivatives, directions: Array, slope: Array, sizes: Array
    ) -> None:
        self.rows = rows
        self.derivatives = derivatives
        self.grouping = derivatives.grouping
        self.directions = directions
        self.slope = slope
        self.n_obs = len(rows)
        self.n_groups = len(self.grouping.labels)
        self.inverse_slope = np.linalg.inv(slope / sizes[:, None]) / sizes
        self.to_estimate = np.eye(len(slope))
        self.moves = np.array(derivatives.moves).T
        self.lengths = np.linalg.norm(self.moves, axis=0) / np.linalg.norm(directions, axis=0)
        self._steps = -self.grouping.sums(rows) @ self.inverse_slope.T
        self.sandwich = gram(self._steps.T)

    @abstractmethod
    def _changes(self) -> Iterable[Array]:
        """The change in the rows for each of the moves, worked out again."""

    @abstractmethod
    def _solve(self, weights: Array) -> Array:
        """The root under these row weights."""

    @abstractmethod
    def _unchanged(self) -> bool:
        """Whether the user's function still gives what it gave in the fit."""

    @property
    def scores(self) -> Influence:
        return Influence.of(self.grouping.labels, self._steps).through(self.to_estimate)

    @cached_property
    def leverage(self) -> Leverage:
        bound = self.derivatives.bias_bound(self.inverse_slope, self.lengths)
        return self._leverage(lambda: self._observed, bound)

    @cached_property
    def expected_leverage(self) -> Leverage:
        """Leverages without their regression on ψ, where that is most of them.

        That part comes from how the parameters are written, as with σ for log σ, and says nothing
        of the design. Left in, it gives 50 independent gamma values a single df.
        """
        observed = self._leverage(lambda: self._observed)
        if observed.blind:
            return observed
        self.require_unchanged()
        influence = self.rows @ self.inverse_slope.T
        regression = np.linalg.pinv(gram(influence.T), rcond=RANK_TOLERANCE)
        sums = self.grouping.sums(influence)

        def columns() -> Iterator[Array]:
            for change in self._changes():
                coefficients = regression @ (influence.T @ change)
                yield self.grouping.sums(change) - sums @ coefficients

        gathered = self._gather(columns)
        steady = self._leverage(lambda: gathered)
        return steady if steady.bias < observed.bias / 2 else observed

    def refit(self, weights: Array) -> Array:
        self.require_unchanged()
        if self.leverage.blind:
            # A trace of these clusters holds the parameters that only they determine.
            heavy = self._clusters(self._observed)[0]
            lone = heavy.codes[list(heavy.blind)]
            weights = weights.copy()
            weights[lone] = np.maximum(weights[lone], TRACE)
        return self._solve(self.grouping.spread(weights))

    def facts(self) -> dict[str, str]:
        """What the summary says of how A was found."""
        return {}

    def require_unchanged(self) -> None:
        if not self._unchanged():
            raise DataError(
                "The function no longer gives the values that it gave in the fit: it is random, "
                "or reads something that has changed since. Pass all that it needs in `data`."
            )

    def _leverage(self, gathered: Callable[[], Gathered], bias_bound: float = np.inf) -> Leverage:
        """`gathered` is called only when the bound does not settle a question."""
        n_kinds = 1 if self.n_groups <= self.derivatives.most_kept else 2
        return Leverage(
            Parts(range(n_kinds)).lazy_map(lambda number: self._clusters(gathered())[number]),
            np.eye(len(self.slope)),
            self.to_estimate,
            self.n_groups,
            lambda: self._working_root,
            bias_bound,
            PRECISION,
        )

    def _clusters(self, gathered: Gathered) -> list[GeneralClusters]:
        labels = self.grouping.labels
        kept, matrices = gathered
        heavy = GeneralClusters(labels, kept, self._steps[kept], matrices, self._working_root)
        if len(kept) == self.n_groups:
            return [heavy]
        rest = np.delete(np.arange(self.n_groups), kept)
        zero = np.zeros_like(matrices[:1])
        return [heavy, SlightClusters(labels, rest, self._steps[rest], zero, self._working_root)]

    @cached_property
    def _working_root(self) -> Array:
        """A root of the covariance that independent rows would give, up to a factor."""
        signed = self.directions.T @ self.slope
        signed = signed * np.sign(np.trace(signed))
        scale = np.sqrt(np.abs(np.diag(signed)))
        units = np.outer(scale, scale)
        matrices = self._observed.matrices
        # Only if every cluster's derivative is symmetric will an irregular mix of them be.
        mixed = signed @ np.einsum("k,kij->ij", irregular(len(matrices)), matrices)
        if (np.abs(mixed - mixed.T) <= SYMMETRIC * units).all() and units.all():
            values, vectors = np.linalg.eigh(signed / units)
            if values[0] > 0:  # The equation is a gradient, so A is its information.
                return vectors / np.sqrt(values) / scale[:, None]
        values, vectors = np.linalg.eigh(gram(self.inverse_slope @ self.rows.T))
        least = RANK_TOLERANCE * (values[-1] or 1)
        return vectors * np.sqrt(np.maximum(values, least))

    @cached_property
    def _observed(self) -> Gathered:
        if self.derivatives.whole:
            return self._gather(lambda: self.derivatives.columns)
        self.require_unchanged()
        return self._gather(lambda: map(self.grouping.sums, self._changes()))

    def _gather(self, columns: Columns) -> Gathered:
        return self.derivatives.gather(columns, self.inverse_slope, self.lengths)


def irregular(count: int) -> Array:
    """Numbers from 1 to 3, with no pattern that a design could share."""
    return 2 + np.sin(np.arange(count))


def same_values(now: Array, then: Array) -> bool:
    if now.shape != then.shape:
        return False
    return bool(np.abs(now - then).max() <= SAME * np.abs(then).max())
