"""The two-way sandwich: each side's, less that of the cells which both have counted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from gee.base.arrays import NEGLIGIBLE_EIGENVALUE, Array, diagonal_scale, quadratic_forms
from gee.sandwich.df import DegreesOfFreedom, JointDF
from gee.sandwich.influence import Influence

INDEFINITE = 1e-9  # As a share of the three sandwiches together.
SIGNS = np.array([1, 1, -1])
# How far the square of the 95% quantile lies above the normal's, against 1/df.
RECIPROCALS = np.linspace(0, 1, 101)
EXCESS = np.append(0, special.stdtrit(1 / RECIPROCALS[1:], 0.975) ** 2 - special.ndtri(0.975) ** 2)


class Sandwiches(NamedTuple):
    first: Array
    second: Array
    cells: Array


@dataclass(frozen=True, eq=False)
class TwoWayInfluence(Influence):
    """The batches are the cells', and `sides` hold that of each side's whole clusters.

    Each of the three is `corrected` for its own leverage, or none is.
    """

    sides: tuple[Influence, ...]
    corrected: bool = False

    @cached_property
    def sandwiches(self) -> Sandwiches:
        first, second = self.sides
        return Sandwiches(first.squares(), second.squares(), super().squares())

    def squares(self) -> Array:
        """At least each side's if corrected, or else the smaller's where it is no covariance."""
        first, second, cells = self.sandwiches
        matrix = first + second - cells
        whiten, colour = _roots(first + second + cells)
        if not self.corrected and np.all(_eigenvalues(matrix, whiten) > -INDEFINITE):
            return matrix
        least = _smaller(first, second)
        if self.corrected and not self._is_nested():
            # A fit takes one side's effects out of the other side's sums, but leaves them in the
            # cells'. With few clusters, too much is then subtracted.
            least = first + second - least
        values, vectors = np.linalg.eigh(whiten @ (least - matrix) @ whiten.T)
        directions = colour @ vectors
        return matrix + directions * values.clip(min=0) @ directions.T

    def _is_nested(self) -> bool:
        return super().n_groups == max(side.n_groups for side in self.sides)

    @property
    def n_groups(self) -> int:
        return min(side.n_groups for side in self.sides)

    def through(self, jacobian: Array) -> Self:
        sides = tuple(side.through(jacobian) for side in self.sides)
        return replace(super().through(jacobian), sides=sides)

    def after(self, earlier: Influence) -> Self:
        assert isinstance(earlier, TwoWayInfluence)
        sides = tuple(own.after(each) for own, each in zip(self.sides, earlier.sides, strict=True))
        return replace(super().after(earlier), sides=sides, corrected=earlier.corrected)

    def gathered(self) -> Self:
        return replace(super().gathered(), sides=tuple(side.gathered() for side in self.sides))

    def matched(self, others: Sequence[Influence]) -> Self:
        joint = super().matched(others)
        theirs = [other.sides for other in others if isinstance(other, TwoWayInfluence)]
        sides = tuple(own.matched(rest) for own, *rest in zip(self.sides, *theirs, strict=True))
        return replace(joint, sides=sides)


@dataclass(frozen=True, eq=False)
class TwoWayDF:
    """The three sandwiches' own df, each by its share of a variance, kept between the sides'."""

    sandwiches: Sandwiches
    matrix: Array
    own: Sequence[DegreesOfFreedom]

    label = "two-way Satterthwaite df"

    def each(self, contrasts: Array) -> Array:
        parts = np.array([quadratic_forms(contrasts, each) for each in self.sandwiches])
        df = np.array([each.each(contrasts) for each in self.own])
        return _combined(parts, quadratic_forms(contrasts, self.matrix), df)

    def joint(self, contrasts: Array) -> JointDF:
        whiten, _ = _roots(contrasts @ self.matrix @ contrasts.T)
        unit = whiten @ contrasts
        parts = np.array([quadratic_forms(unit, each).mean() for each in self.sandwiches])
        df = np.array([each.joint(contrasts).df for each in self.own])
        return JointDF(float(_combined(parts, np.ones(()), df)), hotelling=True)


def _combined(parts: Array, whole: Array, df: Array) -> Array:
    """The df whose squared 95% quantile is the parts' mean, as in Banerjee (1961).

    Averaging 1/df gives too many whenever a side of very few clusters happens to look small.
    """
    excess = SIGNS @ (parts * np.interp(1 / df, RECIPROCALS, EXCESS))
    with np.errstate(divide="ignore", invalid="ignore"):
        pooled = np.where(excess > 0, 1 / np.interp(excess / whole, EXCESS, RECIPROCALS), np.inf)
    return np.clip(pooled, df[:2].min(axis=0), df[:2].max(axis=0))


def _roots(matrix: Array) -> tuple[Array, Array]:
    """W and C with W M Wᵀ = I and C Cᵀ = M, in as many directions as M has."""
    scale = diagonal_scale(matrix)
    values, vectors = np.linalg.eigh(matrix / np.outer(scale, scale))
    kept = values > NEGLIGIBLE_EIGENVALUE * values[-1]
    roots = np.sqrt(values[kept])
    return (vectors[:, kept] / roots).T / scale, scale[:, None] * vectors[:, kept] * roots


def _eigenvalues(matrix: Array, whiten: Array) -> Array:
    return np.linalg.eigvalsh(whiten @ matrix @ whiten.T)


def _smaller(first: Array, second: Array) -> Array:
    """The lesser of the two along each of the axes that make both diagonal."""
    whiten, colour = _roots(first + second)
    shares, vectors = np.linalg.eigh(whiten @ first @ whiten.T)
    directions = colour @ vectors
    return directions * np.minimum(shares, 1 - shares).clip(min=0) @ directions.T
