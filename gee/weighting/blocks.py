"""Blocks under probability weights, which say whom a row stands for and not how precise it is."""

from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.data.blocks import Block


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedBlock(Block):
    """`plain` is the block before each cell got its `probability_weight`."""

    plain: Block
    probability_weight: Array

    def times_weight(self) -> Block:
        """The block whose design and residuals are each multiplied by the whole weight."""
        return _scaled(self.plain, self.probability_weight)


def weigh_rows(block: Block, weight: Array) -> WeightedBlock:
    """For weights that a correlation cannot carry to other rows: V⁻¹W is then W^½V⁻¹W^½."""
    scaled = _scaled(block, np.sqrt(weight))
    return WeightedBlock(**vars(scaled), plain=block, probability_weight=weight)


def weigh_residuals(block: Block, weight: Array) -> WeightedBlock:
    """For DᵀV⁻¹W(y − μ), where rows with no outcome have the weight zero."""
    weighted = replace(block, residual_weight=weight)
    plain = replace(block, residual_weight=None)
    return WeightedBlock(**vars(weighted), plain=plain, probability_weight=weight)


def _scaled(block: Block, factor: Array) -> Block:
    own = 1 if block.root_weight is None else block.root_weight
    return replace(block, root_weight=own * factor)
