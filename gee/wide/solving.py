"""From a study's blocks to a root, at which the design is orthogonal to the wide factors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.linalg import eigh

from gee.base.arrays import Array, gram
from gee.base.errors import DataError, listing
from gee.base.parts import Parts, add
from gee.data.blocks import Block
from gee.data.conditioning import WELL_CONDITIONED
from gee.data.study import Study
from gee.marginal.equation import Equation
from gee.marginal.model import Model
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.scoring import Control, Converged, solve
from gee.wide.dummies import Dummies
from gee.wide.equation import Memory, Profile, Profiled
from gee.wide.factors import Factor
from gee.wide.system import LevelSystem

ABSORBED = 1e-13  # The share of a column's sum of squares that the factors must leave.
INVOLVED = 1e-3
PRIOR_ROWS = 0.5  # A level starts as if it had this many more rows, at the mean of all.
SETTLED = 100  # Times `tol`: the last step of an effect, in its standard errors.


@dataclass(frozen=True, eq=False)
class Root:
    """A solved model. β = basis · θ.

    Attributes:
        converged: That of an ordinary equation, whose offsets hold the effects.
        profiled: The equation in which they are free.
        effects: Those that go with the design as the formula gives it.
        means: The levels' fit to that design, as (θ, level).
    """

    converged: Converged
    profiled: Profiled
    control: Control
    basis: Array
    system: LevelSystem
    effects: Array
    means: Array


def solve_absorbing(model: Model, study: Study, factors: Sequence[Factor]) -> Root:
    """It changes the study's blocks, whose columns become deviations from their levels."""
    blocks = study.blocks.items
    dummies = Dummies.of(factors, blocks)
    means, rotation, metric = _within_levels(study, dummies, factors)
    ordinary, control, basis, start = model.pose(
        replace(study, basis=study.basis @ rotation, metric=metric)
    )
    _check_rows(ordinary, dummies, factors)
    assert isinstance(ordinary.mean, ScalarMean)
    effects = _starting_effects(ordinary.mean, blocks, dummies)
    first = Profile(np.zeros(len(means)), effects, 0 * effects, 0 * means)
    profiled = Profiled(**vars(ordinary), dummies=dummies, memory=Memory(first))
    converged = solve(profiled, control, start)
    assert isinstance(converged.equation, Profiled)
    profiled = converged.equation
    point = converged.point
    with np.errstate(all="ignore"):
        profile = profiled.settle(point, SETTLED * control.tol)
    assert profile.system is not None and profile.sums is not None

    _subtract(blocks, dummies, profile.means)
    means += profile.means
    effects = profile.at(point.theta) + point.theta @ profile.means
    profiled.memory.profile = Profile(point.theta, effects, 0 * effects, 0 * means)
    held = Parts(profiled.with_effects(effects))
    equation = Equation(held, metric, profiled.mean, profiled.covariance, profiled.penalty)
    converged = replace(converged, equation=equation, sums=profile.sums)
    raw = effects - point.theta @ means
    return Root(converged, profiled, control, basis, profile.system, raw, means)


def _within_levels(
    study: Study, dummies: Dummies, factors: Sequence[Factor]
) -> tuple[Array, Array, Array]:
    """Take the levels' plain means from the columns, and rotate what is left if it needs that.

    Returns those means, the rotation, and the columns' mean products.
    """
    blocks = study.blocks.items
    real = [1.0 * block.observed() for block in blocks]
    count = sum(each.sum() for each in real)

    def columns() -> Iterator[Array]:
        for block, own in zip(blocks, real, strict=True):
            yield block.x * own if block.layout.padded else block.x

    sums = np.zeros((len(study.basis), dummies.size))
    for own, x in zip(dummies.blocks, columns(), strict=True):
        own.add_sums(x, sums)
    means = LevelSystem(dummies, real, real).solve(sums, count * np.diag(study.metric))
    _subtract(blocks, dummies, means)
    metric = reduce(add, map(gram, columns())) / count
    shares, directions = eigh(metric, study.metric)
    if shares[0] < ABSORBED:
        raise _absorbed(study, directions[:, shares < ABSORBED], factors)
    if shares[0] > WELL_CONDITIONED:
        return means, np.eye(len(metric)), metric
    rotation = directions / np.sqrt(shares)
    for block in blocks:
        block.x[...] = rotation.T @ block.x
    return rotation.T @ means, rotation, reduce(add, map(gram, columns())) / count


def _subtract(blocks: Sequence[Block], dummies: Dummies, means: Array) -> None:
    negated = -means
    for block, own in zip(blocks, dummies.blocks, strict=True):
        own.add_effects(negated, block.x)


def _absorbed(study: Study, directions: Array, factors: Sequence[Factor]) -> DataError:
    to_solver = np.linalg.inv(study.basis)
    lengths = np.sqrt(np.einsum("ij,ik,kj->j", to_solver, study.metric, to_solver))
    parts = np.linalg.norm(study.basis @ directions, axis=1) * lengths
    names = np.array(study.design.names)[parts > INVOLVED * parts.max()]
    which = listing(names) if len(names) == directions.shape[1] else f"a sum of {listing(names)}"
    wide = " and ".join(each.name for each in factors)
    return DataError(
        f"In the rows used, the effects of {wide} already account for {which} (collinearity). "
        "That happens to a term that never changes within a level, or to age beside effects of "
        f"the person and the year. Remove the term; or to estimate it, leave out {wide}."
    )


def _check_rows(equation: Equation, dummies: Dummies, factors: Sequence[Factor]) -> None:
    rows = round(equation.covariance.counts.rows)
    count = len(equation.metric) + sum(dummies.ranks)
    if rows <= count:
        raise DataError(
            f"With the effects of {' and '.join(each.name for each in factors)}, the model has "
            f"{count:,} coefficients for {rows:,} rows, so nothing is left to estimate their "
            "variance. Use fewer terms."
        )


def _starting_effects(mean: ScalarMean, blocks: Sequence[Block], dummies: Dummies) -> Array:
    """The finest factor fits its levels' mean outcomes, and the others are zero."""
    finest = dummies.only([int(np.argmax(dummies.ranks))])
    sums = np.zeros((3, dummies.size))
    for block, own in zip(blocks, finest.blocks, strict=True):
        offset = np.zeros(len(block.y)) if block.offset is None else block.offset
        columns = np.array([np.ones(len(block.y)), block.y, offset])
        own.add_sums(columns if block.root_weight is None else columns * block.root_weight**2, sums)
    used = sums[0] > 0
    weight, total, offset = sums[:, used]
    average = total.sum() / weight.sum()
    prior = PRIOR_ROWS * weight.sum() / sum(block.layout.sizes.sum() for block in blocks)
    means = (total + prior * average) / (weight + prior)
    low, high = np.clip(mean.bounds, *mean.link.limits)
    effects = np.zeros(dummies.size)
    with np.errstate(all="ignore"):
        inside = np.where((means > low) & (means < high), means, average)
        effects[used] = mean.link.link(inside) - offset / weight
    return effects
