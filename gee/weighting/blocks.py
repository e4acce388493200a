"""Blocks under probability weights, which say whom a row stands for and not how precise it is."""

from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.data.blocks import Block


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedBlock(Block):
    """A block with one or more kinds of probability weight.

    Attributes:
        plain: One copy of the block, with none of them.
        probability_weight: Their product.
        people: How many of the population each cell stands for, in the moments too.
    """

    plain: Block
    probability_weight: Array
    people: Array | None = None

    def scale(self) -> Array | None:
        scale = super().scale()
        if self.people is None:
            return scale
        return np.sqrt(self.people) * (1 if scale is None else scale)

    def root_copies(self) -> Array:
        unit = super().root_copies()
        return unit if self.people is None else unit * self.layout.fold(np.sqrt(self.people))

    def times_weight(self) -> Block:
        """The plain block, with its design and residuals each multiplied by the whole weight."""
        return replace(
            self.plain, root_weight=_times(self.plain.root_weight, self.probability_weight)
        )


def weigh_people(block: Block, weight: Array) -> WeightedBlock:
    """For weights that a correlation cannot carry to other rows: V⁻¹W is then W^½V⁻¹W^½."""
    weighted = _with_weight(block, weight)
    return replace(weighted, people=_times(weighted.people, weight))


def weigh_rows(block: Block, weight: Array) -> WeightedBlock:
    """The same, but φ and α take the weights for precisions."""
    root_weight = _times(block.root_weight, np.sqrt(weight))
    return replace(_with_weight(block, weight), root_weight=root_weight)


def weigh_residuals(block: Block, weight: Array) -> WeightedBlock:
    """For DᵀV⁻¹W(y − μ), where rows with no outcome have the weight zero."""
    return replace(_with_weight(block, weight), residual_weight=weight)


def reinterpret(block: Block, weight: Array) -> WeightedBlock:
    """The same equation, where this part of the block's precision is a probability weight."""
    assert block.root_weight is not None
    plain = replace(block, root_weight=block.root_weight / np.sqrt(weight), residual_weight=None)
    return WeightedBlock(**vars(block), plain=plain, probability_weight=weight)


def averaging_one(blocks: Parts[Block]) -> Parts[Block]:
    """Blocks whose rows stand for as many people as there are rows, so no scale matters."""

    def counts(block: Block) -> tuple[float, float]:
        assert isinstance(block, WeightedBlock)
        rows = block.layout.unfold(Block.root_copies(block) ** 2)
        return rows.sum(), rows.sum() if block.people is None else float(rows @ block.people)

    rows, people = blocks.total(counts)
    if rows == people:
        return blocks
    return blocks.map(lambda block: weigh_people(block, np.full(len(block.y), rows / people)))


def _with_weight(block: Block, weight: Array) -> WeightedBlock:
    if isinstance(block, WeightedBlock):
        return replace(block, probability_weight=block.probability_weight * weight)
    plain = replace(block, residual_weight=None, frequency=None)
    return WeightedBlock(**vars(block), plain=plain, probability_weight=weight)


def _times(values: Array | None, factor: Array) -> Array:
    return factor if values is None else values * factor
