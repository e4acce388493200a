"""Equations joined through their clusters' influence."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, pairwise

import numpy as np

from gee.base.arrays import Array, quadratic_forms, stretch_between
from gee.sandwich.covariance import Covariance
from gee.sandwich.df import DegreesOfFreedom, JointDF
from gee.sandwich.influence import Influence
from gee.sandwich.solution import Input

RANK_TOLERANCE = 1e-10
SAME_VARIANCE = 1e-8
Rule = Callable[[Array, Array], Array]  # From variances and their df to those of the sum.


def stack(influences: Sequence[Influence]) -> Influence:
    """The influence on several equations' estimates, side by side.

    The last has every cluster, and is never held whole, so it may be wide.
    """
    return reduce(lambda later, earlier: later.after(earlier), reversed(influences))


def with_inputs(own: Influence, inputs: Sequence[Input]) -> Influence:
    """The whole influence on θ: that through its own equation, and that through each input."""
    if not inputs:
        return own
    identity = np.eye(len(inputs[0].sensitivity))
    loops = [each.sensitivity @ each.feedback for each in inputs if each.feedback is not None]
    direct = np.hstack([*(each.sensitivity for each in inputs), identity])
    joint = stack([*(each.influence for each in inputs), own])
    return joint.through(np.linalg.solve(identity - sum(loops), direct))


@dataclass(frozen=True, eq=False)
class Stacked(Covariance):
    """The joint covariance of several equations' parameters, end to end."""

    parts: Sequence[Covariance] = ()

    @classmethod
    def of(
        cls,
        parts: Sequence[Covariance],
        dof: DegreesOfFreedom,
        influence: Influence,
        squares: Array,
    ) -> "Stacked":
        """Each part keeps its own matrix, and the `squares` of their influence give the rest."""
        matrix = squares.copy()
        for part, place in zip(parts, places(parts), strict=True):
            own = squares[place, place]
            zero = 0 if part.rounding is None else np.diag(part.rounding)
            if not np.allclose(np.diag(own), np.diag(part.matrix), SAME_VARIANCE, zero):
                # Squares that were made positive semi-definite as a whole stay so only this way.
                stretch = stretch_between(own, part.matrix)
                matrix[place] = stretch @ matrix[place]
                matrix[:, place] = matrix[:, place] @ stretch.T
            matrix[place, place] = part.matrix
        return cls(
            parts[0].method,
            matrix,
            dof,
            influence,
            warnings=tuple(dict.fromkeys(each for part in parts for each in part.warnings)),
            remote=any(part.remote for part in parts),
            parts=parts,
        )

    @property
    def n_own(self) -> int:
        return len(self.parts[0].matrix)

    def undefined(self, contrasts: Array) -> Array:
        pairs = zip(self.parts, places(self.parts), strict=True)
        return np.any([part.undefined(contrasts[:, place]) for part, place in pairs], axis=0)

    def without_negligible(self, contrasts: Array, variances: Array) -> Array:
        contrasts = contrasts.copy()
        for part, place in zip(self.parts[1:], places(self.parts)[1:], strict=True):
            negligible = quadratic_forms(contrasts[:, place], part.matrix) <= variances
            contrasts[negligible, place] = 0
        return contrasts


@dataclass(frozen=True, eq=False)
class StackedDF:
    """Each part's own df for its share of a contrast, combined by a `rule`."""

    parts: Sequence[Covariance]
    rule: Rule
    label: str

    def each(self, contrasts: Array) -> Array:
        variances = np.zeros((len(contrasts), len(self.parts)))
        df = np.full(variances.shape, np.inf)
        for index, (part, place) in enumerate(zip(self.parts, places(self.parts), strict=True)):
            own = contrasts[:, place]
            variances[:, index] = quadratic_forms(own, part.matrix).clip(min=0)
            if (involved := variances[:, index] > 0).any():
                df[involved, index] = part.dof.each(own[involved])
        return self.rule(variances, df)

    def joint(self, contrasts: Array) -> JointDF:
        own = [contrasts[:, place] for place in places(self.parts)]
        matrices = [c @ part.matrix @ c.T for c, part in zip(own, self.parts, strict=True)]
        total = np.sum(matrices, axis=0)
        shares = []
        found = []
        for part, rows, matrix in zip(self.parts, own, matrices, strict=True):
            values, combinations = _relative_eigen(matrix, total)
            if len(values):
                shares.append(values.sum())
                found.append(part.dof.joint(combinations.T @ rows))
        df = self.rule(np.array(shares), np.array([each.df for each in found]))
        factor = np.average([each.factor for each in found], weights=shares)
        return JointDF(float(df), any(each.hotelling for each in found), float(factor))


def places(parts: Sequence[Covariance]) -> list[slice]:
    ends = accumulate((len(part.matrix) for part in parts), initial=0)
    return [slice(start, stop) for start, stop in pairwise(ends)]


def _relative_eigen(matrix: Array, total: Array) -> tuple[Array, Array]:
    """The shares of `total` that `matrix` has, where they are not zero, and their directions."""
    scale = np.sqrt(np.diag(total))
    sizes, axes = np.linalg.eigh(total / np.outer(scale, scale))
    kept = sizes > RANK_TOLERANCE * sizes[-1]
    whiten = axes[:, kept] / np.sqrt(sizes[kept]) / scale[:, None]
    values, vectors = np.linalg.eigh(whiten.T @ matrix @ whiten)
    present = values > RANK_TOLERANCE
    return values[present], whiten @ vectors[:, present]
