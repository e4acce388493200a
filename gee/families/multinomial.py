"""Families whose outcome is one of J categories, with J − 1 linear predictors a row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from gee.base.arrays import Array
from gee.families.links import Link


@dataclass(frozen=True)
class Multinomial(ABC):
    """`categories` gives their order; by default it is that of the numbers or the Categorical."""

    categories: Sequence[Any] | None = None
    name = ""
    default_link = "logit"
    links: ClassVar[tuple[str, ...]] = ("logit",)
    direction = 1  # The sign with which a coefficient enters the predictors.
    takes_offset = False

    @property
    def label(self) -> str:
        return self.name

    @property
    def levels(self) -> list[Any]:
        return list(self.categories or ())

    @property
    def n_predictors(self) -> int:
        return len(self.levels) - 1

    @abstractmethod
    def coefficient_map(self, width: int) -> Array:
        """E, as (predictor, design column, parameter), so that the predictors are (Eθ)x."""

    @abstractmethod
    def derivatives(self, slopes: Array, x: Array, out: Array) -> None:
        """From derivatives in each predictor to those in each parameter, without E's many zeros.

        `slopes` is (predictor, value, row), `x` (design column, row), and `out` (parameter, value,
        row).
        """

    @abstractmethod
    def parameter_names(self, columns: Sequence[str]) -> list[str]:
        """A name for each parameter."""

    @abstractmethod
    def probabilities(self, eta: Array, link: Link) -> tuple[Array, Array]:
        """π as (category, row), and ∂π/∂η as (category, predictor, row)."""

    @abstractmethod
    def predictors(self, probabilities: Array, link: Link) -> Array:
        """The η that gives one vector of probabilities."""

    @property
    @abstractmethod
    def predictor_names(self) -> list[str]:
        """A name for each linear predictor."""


class Ordinal(Multinomial):
    """Ordered categories: g(P(Y ≤ j)) = θⱼ − xᵀβ, so a positive β means higher categories.

    `gee.Ordinal(["mild", "moderate", "severe"])` states the order of text categories.
    """

    name = "ordinal"
    links = ("logit", "probit", "cloglog")
    direction = -1
    takes_offset = True

    @property
    def predictor_names(self) -> list[str]:
        return [f"{low}|{high}" for low, high in zip(self.levels, self.levels[1:], strict=False)]

    def coefficient_map(self, width: int) -> Array:
        cuts = len(self.levels) - 1
        mapping = np.zeros((cuts, width, cuts + width - 1))
        mapping[:, 0, :cuts] = np.eye(cuts)
        mapping[:, 1:, cuts:] = -np.eye(width - 1)
        return mapping

    def derivatives(self, slopes: Array, x: Array, out: Array) -> None:
        cuts = len(slopes)
        np.multiply(slopes, x[0], out=out[:cuts])
        np.multiply(-slopes.sum(axis=0), x[1:, None], out=out[cuts:])

    def parameter_names(self, columns: Sequence[str]) -> list[str]:
        return [f"Threshold[{cut}]" for cut in self.predictor_names] + list(columns[1:])

    def probabilities(self, eta: Array, link: Link) -> tuple[Array, Array]:
        below = link.inverse(eta)
        density = link.derivative(eta, below)
        cuts = np.arange(len(eta))
        slopes = np.zeros((len(eta) + 1, *eta.shape))
        slopes[cuts, cuts] = density
        slopes[cuts + 1, cuts] = -density
        chances = np.diff(below, axis=0, prepend=0, append=1)
        # Two cuts far in one tail round to one value; only cuts out of order are invalid.
        ordered = np.diff(eta, axis=0, prepend=-np.inf, append=np.inf) > 0
        return np.where(ordered, np.where(chances > 0, chances, 1e-15), np.nan), slopes

    def predictors(self, probabilities: Array, link: Link) -> Array:
        return link.link(np.cumsum(probabilities)[:-1])


class UnequalSlopes(Ordinal):
    """The alternative to proportional odds, in which each cut point has its own coefficients."""

    def coefficient_map(self, width: int) -> Array:
        return Nominal(self.categories).coefficient_map(width)

    def derivatives(self, slopes: Array, x: Array, out: Array) -> None:
        _for_each_predictor(slopes, x, out)


class Nominal(Multinomial):
    """Unordered categories: log(πⱼ/π₁) = xᵀβⱼ. The first of `categories` is the baseline."""

    name = "nominal"

    @property
    def predictor_names(self) -> list[str]:
        return [str(level) for level in self.levels[1:]]

    def coefficient_map(self, width: int) -> Array:
        count = (len(self.levels) - 1) * width
        return np.eye(count).reshape(-1, width, count)

    def derivatives(self, slopes: Array, x: Array, out: Array) -> None:
        _for_each_predictor(slopes, x, out)

    def parameter_names(self, columns: Sequence[str]) -> list[str]:
        return [f"{level}:{column}" for level in self.predictor_names for column in columns]

    def probabilities(self, eta: Array, link: Link) -> tuple[Array, Array]:
        logits = np.vstack([np.zeros(eta.shape[1]), eta])
        chances = np.exp(np.maximum(logits - logits.max(axis=0), -100))
        chances /= chances.sum(axis=0)
        return chances, chances[:, None] * (np.eye(len(chances))[:, 1:, None] - chances[1:])

    def predictors(self, probabilities: Array, link: Link) -> Array:
        return np.log(probabilities[1:] / probabilities[0])


def _for_each_predictor(slopes: Array, x: Array, out: Array) -> None:
    """The derivatives, where each predictor has a coefficient for each column."""
    by_predictor = out.reshape(len(slopes), len(x), *out.shape[1:])
    np.multiply(slopes[:, None], x[:, None], out=by_predictor)
