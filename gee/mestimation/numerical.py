"""Any solved equation with numerical derivatives, as the covariances see it."""

from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram
from gee.base.errors import DataError
from gee.marginal.solution import MAX_BIAS
from gee.mestimation.user_model import Grouping
from gee.sandwich.covariance import BlindDirections, DegreesOfFreedom
from gee.sandwich.general import Leverages
from gee.sandwich.solution import Choice, SolvedEquation

KEPT_VALUES = 2_000_000  # Up to here, each cluster's derivative is kept as it goes by.
MAX_VALUES = 20_000_000  # Past this, only the clusters of most leverage get a matrix.


class Derivatives:
    """What is remembered of the clusters' derivatives, given one direction at a time."""

    def __init__(self, grouping: Grouping, size: int) -> None:
        self.grouping, self.whole = grouping, len(grouping.labels) * size**2 <= KEPT_VALUES
        self.moves: deque[Array] = deque(maxlen=size)
        self.columns: deque[Array] = deque(maxlen=size)  # If not whole, only their Gram matrices.

    def add(self, move: Array, change: Array) -> None:
        sums = self.grouping.sums(change)
        self.moves.append(move)
        self.columns.append(sums if self.whole else gram(sums.T))


class SolvedGeneral(SolvedEquation):
    """`slope` is the derivative of the summed rows along the columns of `directions`.

    A subclass that reports in other coordinates than its function takes overrides `_mixed` and
    `_own_directions`.
    """

    def __init__(
        self, rows: Array, derivatives: Derivatives, directions: Array, slope: Array, sizes: Array
    ) -> None:
        self.rows, self.derivatives, self.grouping = rows, derivatives, derivatives.grouping
        self.directions, self.slope = directions, slope
        self.to_directions = np.linalg.inv(slope / sizes[:, None]) / sizes
        self.bread = -slope @ np.linalg.inv(directions)
        self.inverse_bread = -directions @ self.to_directions
        self.n_obs, self.n_groups = len(rows), len(self.grouping.labels)
        self._scores = self.grouping.sums(rows)
        self.meat = gram(self.scores().T)
        self._moves = np.array(derivatives.moves).T
        self._lengths = np.linalg.norm(self._moves, axis=0) / np.linalg.norm(directions, axis=0)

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
    def clusters(self) -> pd.Index:
        return self.grouping.labels

    def scores(self) -> Array:
        return self._mixed(self._scores)

    def _mixed(self, scores: Array) -> Array:
        return scores

    @property
    def _own_directions(self) -> Array:
        return self.directions

    @property
    def _function_basis(self) -> Array:
        """From the function's parameters to the user's."""
        return self.basis

    def refit(self, weights: Array) -> Array:
        self._require_unchanged()
        if self.blind:  # A trace of these clusters holds the parameters that only they determine.
            kept, leverages = self._leverages
            lone, weights = kept[list(leverages.blind)], weights.copy()
            weights[lone] = np.maximum(weights[lone], 1e-6)
        return self._solve(self.grouping.spread(weights))

    def auto(self) -> Choice:
        if self._bias <= MAX_BIAS:
            return Choice(
                "robust",
                "The classic sandwich is the default here, as no cluster has much leverage.",
            )
        return Choice(
            "kc",
            "A few clusters weigh enough to make the classic sandwich's variances too "
            "small, so the default corrects them. cov='robust' gives the classic one.",
        )

    def corrected_meat(self, name: str) -> Array:
        kept, leverages = self._steady_leverages if name == "kc" else self._leverages
        scores = self._scores.copy()
        if name == "fg":
            basis = self._function_basis
            to_user = np.linalg.inv(basis).T
            left, right = to_user @ self.slope, self.to_directions @ basis.T
            shares = np.einsum("kjb,bj->kj", left @ leverages.matrices, right)
            scores[kept] = scores[kept] @ to_user.T / np.sqrt(1 - shares.clip(max=0.75)) @ basis
        else:
            factors = leverages.inverse_roots if name == "kc" else leverages.power(-1)
            influence = np.einsum("kij,kj->ki", factors, scores[kept] @ self.to_directions.T)
            scores[kept] = influence @ self.slope.T
        return gram(self._mixed(scores).T)

    def satterthwaite(self) -> DegreesOfFreedom:
        return self._steady_leverages[1].satterthwaite(
            self._working_root(), self._own_directions, self.n_groups
        )

    @cached_property
    def blind(self) -> BlindDirections | None:
        if self._bias <= MAX_BIAS or not (found := self._leverages[1].blind):
            return None
        vectors = np.hstack([right for right, _ in found.values()])
        # The factor allows for the error of numerical derivatives.
        return BlindDirections(self._own_directions @ vectors, 1e2 * gram(self._own_directions))

    def _working_root(self) -> Array:
        """A root of the covariance that independent rows would give, up to a factor."""
        signed = self.directions.T @ self.slope
        signed = signed * np.sign(np.trace(signed))
        units, matrices = (
            np.sqrt(np.abs(np.outer(*[np.diag(signed)] * 2))),
            self._leverages[1].matrices,
        )
        # Only if every cluster's derivative is symmetric will an irregular mix of them be.
        mixed = signed @ np.einsum("k,kij->ij", 2 + np.sin(np.arange(len(matrices))), matrices)
        if (np.abs(mixed - mixed.T) <= 1e-6 * units).all() and units.all():
            values, vectors = np.linalg.eigh(signed / units)
            if values[0] > 0:  # The equation is a gradient, so A is its information.
                return vectors / np.sqrt(values) / np.sqrt(np.diag(units))[:, None]
        values, vectors = np.linalg.eigh(gram(self.to_directions @ self.rows.T))
        return vectors * np.sqrt(np.maximum(values, 1e-10 * (values[-1] or 1)))

    @cached_property
    def _bias(self) -> float:
        """The classic sandwich's worst relative bias in variance, or a bound under the limit."""
        if not self.derivatives.whole:
            products = np.tensordot(self._lengths**-2, np.array(self.derivatives.columns), 1)
            bound = float(np.vdot(self.to_directions @ products, self.to_directions))  # Σ‖Hᵢ‖²
            if 0 <= bound <= MAX_BIAS:
                return bound
        return self._leverages[1].bias

    @cached_property
    def _leverages(self) -> tuple[Array, Leverages]:
        """The clusters that have a leverage matrix, and those matrices."""
        return self._gather(self._observed_columns)

    @cached_property
    def _steady_leverages(self) -> tuple[Array, Leverages]:
        """Leverages without their regression on ψ, where that is most of them.

        That part comes from how the parameters are written, as with σ for log σ, and says nothing
        of the design. Left in, it gives 50 independent gamma values a single df.
        """
        observed = self._leverages
        if observed[1].blind:
            return observed
        influence = self.rows @ self.to_directions.T
        solver, sums = np.linalg.pinv(gram(influence.T), rcond=1e-10), self.grouping.sums(influence)

        def columns() -> Iterator[Array]:
            self._require_unchanged()
            for change in self._changes():
                yield self.grouping.sums(change) - sums @ (solver @ (influence.T @ change))

        steady = self._gather(columns)
        return steady if steady[1].bias < observed[1].bias / 2 else observed

    def _gather(self, columns: Callable[[], Iterable[Array]]) -> tuple[Array, Leverages]:
        def scaled() -> Iterator[Array]:
            for column, length in zip(columns(), self._lengths, strict=True):
                yield self.to_directions / length @ column.T

        size, kept = len(self.slope), np.arange(self.n_groups)
        if self.n_groups * size**2 > MAX_VALUES:
            norms = sum(np.einsum("pk,pk->k", each, each) for each in scaled())
            kept = np.sort(np.argsort(norms)[-(MAX_VALUES // size**2) :])
        matrices = np.empty((size, size, len(kept)))
        for index, column in enumerate(scaled()):
            matrices[index] = column if len(kept) == self.n_groups else column[:, kept]
        return kept, Leverages(matrices.T)

    def _observed_columns(self) -> Iterable[Array]:
        if self.derivatives.whole:
            return self.derivatives.columns
        self._require_unchanged()
        return map(self.grouping.sums, self._changes())

    def _require_unchanged(self) -> None:
        if not self._unchanged():
            raise DataError(
                "The function no longer gives the values that it gave in the fit: it is random, "
                "or reads something that has changed since. Pass all that it needs in `data`."
            )


def same_values(now: Array, then: Array) -> bool:
    if now.shape != then.shape:
        return False
    return bool(np.abs(now - then).max() <= 1e-9 * np.abs(then).max())
