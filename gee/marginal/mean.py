"""The mean of a marginal model: μ and D = ∂μ/∂θ, for fitting and predicting alike."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.families.links import Link
from gee.marginal.state import Drift, Fitted


@dataclass(frozen=True, eq=False)
class Mean(ABC):
    """A function of one or more linear predictors. Arrays end in the axis of the rows.

    Attributes:
        direction: The sign with which a coefficient, or an offset, enters the predictors.
        linear: False if the parameters enter in any other way, so that D has no fixed design.
        bias_allowance: The share of the usual bias up to which the classic sandwich is the default.
    """

    link: Link
    direction = 1
    linear = True
    bias_allowance = 1.0
    boundary_remedy = (
        "Use the family's usual link and read ratios or differences from result.means(); for risk "
        "ratios, family='poisson' also works on a binary outcome."
    )

    def predictor(self, x: Array, offset: Array | None, theta: Array) -> Array:
        eta = self.coefficients(theta) @ x
        if offset is not None:
            eta += offset if self.direction > 0 else -offset
        return eta

    def at(self, x: Array, offset: Array | None, theta: Array) -> Fitted:
        eta = self.predictor(x, offset, theta)
        return Fitted(x, eta, *self.response(eta))

    def in_block(self, block: Block, theta: Array) -> Fitted:
        """`at`, with NaN if a mean that counts is out of range."""
        return self.at(block.x, block.offset, theta)

    @abstractmethod
    def coefficients(self, theta: Array) -> Array:
        """Those of the design's columns in each predictor."""

    @abstractmethod
    def response(self, eta: Array) -> tuple[Array, Array]:
        """μ and ∂μ/∂η."""

    @abstractmethod
    def columns(self, fitted: Fitted, slopes: Array, residuals: Array) -> Array:
        """[D, y − μ] as (column, ..., row), where D follows from these slopes in η."""

    @abstractmethod
    def in_parameters(self, derivatives: Array) -> Array:
        """From derivatives in `coefficients`, as (..., predictor, column), to those in θ."""

    @abstractmethod
    def observed(self, y: Array) -> Array:
        """The outcome as μ estimates it."""

    @abstractmethod
    def starts(self, blocks: Parts[Block], space: Array, penalized: bool) -> list[Array]:
        """Starting values in the span of `space`, the best first and the safest last."""

    @abstractmethod
    def drift(self, blocks: Parts[Block], theta: Array, step: Array) -> Drift:
        """What `step` does to the rows, for the test of separation."""

    def signs(self, blocks: Parts[Block], theta: Array) -> Array | None:
        """1 or −1 for each parameter that cannot change its sign, and 0 for the others."""
        return None

    def at_boundary(self, blocks: Parts[Block], theta: Array) -> bool:
        """Whether a fitted mean lies at the edge of a range that the link does not enforce."""
        return False

    @property
    @abstractmethod
    def bounds(self) -> tuple[float, float]:
        """The open interval in which μ lies."""

    @property
    def interval_link(self) -> Link:
        """The scale on which to form an interval for μ, where it keeps μ within its bounds."""
        return self.link

    @property
    def categories(self) -> list[Any]:
        """What labels the first axis of μ, if it has one."""
        return []

    @property
    def predictor_names(self) -> list[str]:
        """The same for η."""
        return []

    def names(self, columns: Sequence[str]) -> list[str]:
        """The parameters, given the design's columns."""
        return list(columns)

    def coordinates(self, basis: Array, metric: Array) -> tuple[Array, Array]:
        """The parameters' basis and metric, from those of the design's columns."""
        return basis, metric

    def restrictions(self, rows: Array) -> Array:
        """The L that sets these combinations of the design's columns to zero in each predictor."""
        return rows

    def positions(self, columns: Sequence[int], width: int) -> list[int]:
        """The parameters that go with these of the design's columns."""
        return np.flatnonzero(self.restrictions(np.eye(width)[columns]).any(axis=0)).tolist()
