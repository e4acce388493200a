"""How the dispersion varies between rows: φ exp(zγ), where z is centred."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg import null_space

from gee.base.arrays import Array, inverse_root
from gee.base.errors import ConvergenceError
from gee.base.parts import Extremes, Parts
from gee.data.blocks import Block, columns_over
from gee.data.dispersion import DispersionDesign
from gee.data.sample import Sample
from gee.marginal.conventions import Convention
from gee.marginal.state import Moments
from gee.marginal.variance import NO_PARAMETERS

MAX_RATIO = 1e12  # Of the largest dispersion to the smallest.


class Terms(NamedTuple):
    """The cells' parts in the equation Σ z (squares/level − weights) = 0, where z starts with 1.

    `emphasis` is the factor that the convention has put on both.
    """

    z: Array
    squares: Array
    weights: Array
    emphasis: Array | float


@dataclass(frozen=True, eq=False)
class Dispersion:
    """One φ for all rows, so γ is empty."""

    convention: Convention

    @property
    def size(self) -> int:
        """The length of γ."""
        return 0

    @property
    def names(self) -> list[str]:
        return ["Intercept"]

    @property
    def term_columns(self) -> dict[str, list[int]]:
        return {"Intercept": [0]}

    @property
    def to_user(self) -> Array:
        """From log φ and γ to the coefficients of the formula's terms."""
        return np.eye(1)

    def prepared(self, blocks: Parts[Block]) -> Self:
        """A copy that is centred under the blocks' present weights."""
        return self

    def relative(self, block: Block, gamma: Array) -> Array | float:
        """Each cell's dispersion over φ."""
        return 1.0

    def over_rows(self, gamma: Array, sample: Sample) -> Array | float:
        """The same for a sample's kept rows."""
        return 1.0

    def terms(self, residuals: Array, block: Block, gamma: Array) -> Terms:
        """From Pearson residuals that are zero where there is no outcome."""
        weights = block.root_copies()
        if (root := self.convention.pair_weight(block)) is not None:
            weights = weights * root
        power = self.convention.dispersion_power
        emphasis = self.relative(block, gamma) ** power if power else 1.0
        return Terms(
            self._columns(block),
            emphasis * residuals**2,
            emphasis * block.layout.unfold(weights) ** 2,
            emphasis,
        )

    def moments(self, residuals: Array, block: Block, gamma: Array) -> tuple[Any, ...]:
        """The sums over a block that `update` and `totals` need."""
        return ()

    def update(self, gamma: Array, moments: Moments) -> Array:
        """A better γ, from a pass at this one."""
        return NO_PARAMETERS

    def totals(self, moments: Moments, weight: float) -> tuple[float, float]:
        """The sums of the terms' squares and weights. `weight` is that of all rows."""
        return moments.squares, weight

    def _columns(self, block: Block) -> Array:
        return np.ones((1, len(block.y)))


@dataclass(frozen=True, eq=False)
class LogLinearDispersion(Dispersion):
    """A regression of the squared Pearson residuals, with a log link (Yan and Fine 2004).

    `centre` is the mean of z over the rows, each as often as it counts.
    """

    columns: DispersionDesign
    centre: Array = field(default_factory=lambda: np.empty(0))

    @property
    def size(self) -> int:
        return len(self.columns.constant) - 1

    @property
    def names(self) -> list[str]:
        return self.columns.design.names

    @property
    def term_columns(self) -> dict[str, list[int]]:
        return self.columns.design.term_columns

    @property
    def to_user(self) -> Array:
        return self.columns.basis @ self._axes

    def prepared(self, blocks: Parts[Block]) -> Self:
        def sums(block: Block) -> tuple[Array, float]:
            counts = block.layout.unfold(block.root_copies()) ** 2
            return block.z @ counts, counts.sum()

        total, count = blocks.total(sums)
        return replace(self, centre=total / count)

    def relative(self, block: Block, gamma: Array) -> Array:
        return np.exp(self._axes[:, 1:] @ gamma @ block.z)

    def over_rows(self, gamma: Array, sample: Sample) -> Array:
        return np.exp(self.to_user[:, 1:] @ gamma @ columns_over(self.columns.design, sample))

    def moments(self, residuals: Array, block: Block, gamma: Array) -> tuple[Any, ...]:
        z, squares, weights, _ = self.terms(residuals, block, gamma)
        logs = (gamma @ z[1:])[weights > 0]
        return np.dot(z * squares, z.T), np.dot(z * weights, z.T), Extremes.of(logs)

    def update(self, gamma: Array, moments: Moments) -> Array:
        observed, expected, extremes = moments.dispersion
        if extremes.high - extremes.low > np.log(MAX_RATIO):
            raise ConvergenceError(
                f"dispersion={self.columns.design.formula.text!r} gives some rows no variance, as "
                "the mean fits them exactly. That happens where a level has a single row, or at a "
                "baseline visit whose change is always zero. Drop those rows, or merge levels."
            )
        observed = observed * expected[0, 0] / observed[0, 0]
        # Either information alone can overshoot by far. Their mean keeps a level's step under 2.
        step = np.linalg.lstsq((observed + expected) / 2, observed[0] - expected[0])[0]
        return gamma + step[1:]

    def totals(self, moments: Moments, weight: float) -> tuple[float, float]:
        observed, expected, _ = moments.dispersion
        return observed[0, 0], expected[0, 0]

    def _columns(self, block: Block) -> Array:
        return self._axes.T @ block.z

    @cached_property
    def _axes(self) -> Array:
        """The coefficients of z that give a constant, and then uncorrelated, centred columns."""
        constant = self.columns.constant
        metric = self.columns.metric
        scale = np.sqrt(np.diag(metric))
        centred = null_space((metric @ constant / scale)[None]) / scale[:, None]
        if self.size:
            centred = centred @ inverse_root(centred.T @ metric @ centred).T
        # Only a shift follows the weights, so that γ keeps its meaning in a refit.
        return np.column_stack([constant, centred - np.outer(constant, self.centre @ centred)])
