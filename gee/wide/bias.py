"""The bias that noisy effects give to the slopes (the incidental-parameter problem).

An effect with the variance v raises a row's expected mean by ½μ″v. The slopes lose what the design
would fit of that (Fernández-Val 2009). Under the identity and log links the effects take all of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.marginal.state import Point
from gee.wide.equation import Memory
from gee.wide.hat import Hat

UNBIASED_LINKS = ("identity", "log")
FEW_EFFECTS = 0.005  # Up to this many for each row, a correction leaves the variance as it is.
STEP = 1e-3  # In θ, as an effect on the linear predictor.
SETTLED = 1e-5


@dataclass(frozen=True, eq=False)
class Bias:
    """`noise` is each level's variance, times its information."""

    hat: Hat
    noise: Array

    @classmethod
    def of(cls, hat: Hat, dispersion: float) -> "Bias | None":
        """The noise is the working model's, or what clusters that share a level show of it."""
        root = hat.root
        if root.profiled.mean.link.name in UNBIASED_LINKS:
            return None
        binary = all(map(_is_binary, root.profiled.blocks.items))
        scale = 1.0 if binary else dispersion  # Pearson's φ overshoots in small binary levels.
        noise = np.zeros(root.system.dummies.size)
        for factor, each in hat.cells.items():
            seen = 0.0
            expected = 0.0
            for cells, residuals in zip(each, hat.residuals, strict=True):
                shares = cells.open_shares
                seen += np.square(cells.along(residuals)[:, 0]) @ shares
                expected += dispersion * shares @ (1 - shares)
            noise[root.system.dummies.span(factor)] = scale * (seen / expected if expected else 1)
            for cells in each:
                noise[cells.level[cells.alone]] = scale
        return cls(hat, noise)

    def value(self) -> Array:
        """That of θ, at the root."""
        return self._at(self.hat.root.converged.point, self.hat.root.system.variances, None)

    def slopes(self, value: Array) -> Array:
        """Its derivative in θ, by which a correction shrinks the variance."""
        profiled = self.hat.root.profiled
        point = self.hat.root.converged.point
        if profiled.n_profiled <= FEW_EFFECTS * profiled.covariance.counts.rows:
            return np.zeros((len(value), len(value)))
        columns = []
        steps = STEP / np.sqrt(np.diag(profiled.metric))
        for shift in np.diag(steps):
            moved = replace(point, theta=point.theta + shift)
            memory = Memory(profiled.memory.profile)
            profile = replace(profiled, memory=memory).settle(moved, SETTLED)
            assert profile.system is not None
            columns.append(self._at(moved, profile.system.variances, memory) - value)
        return np.column_stack(columns) / steps

    def _at(self, point: Point, variances: Array, memory: Memory | None) -> Array:
        profiled = self.hat.root.profiled
        memory = memory or profiled.memory
        shifted = profiled.with_effects(memory.profile.at(point.theta))
        blocks = []
        for number, block in enumerate(profiled.blocks.items):
            fitted = profiled.mean.in_block(shifted[number], point.theta)
            variance = np.zeros(len(block.y))
            profiled.dummies.blocks[number].add_effects(self.noise * variances, variance)
            raised = fitted.mu + profiled.mean.curvature(fitted) * variance / 2
            blocks.append(replace(block, y=raised))
        sums, _ = replace(profiled, blocks=Parts(blocks), memory=memory).one_pass(point)
        return -np.linalg.solve(sums.information, sums.score)


def _is_binary(block: Block) -> bool:
    weights = block.observed() if block.root_weight is None else block.root_weight
    return bool(np.isin(block.y, (0, 1)).all() and np.isin(weights, (0, 1)).all())
