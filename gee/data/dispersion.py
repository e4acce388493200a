"""The design of a model for the dispersion, in the same blocks as that of the mean."""

from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.data.conditioning import condition
from gee.data.sample import Sample
from gee.data.shared_state import learn_across
from gee.data.user_code import try_user_code
from gee.formula.coding import outline
from gee.formula.design import Design, learn_design
from gee.formula.parsing import Formula
from gee.formula.values import Table, Values

SPANNED = 1e-8  # The share of a constant that the columns may leave unexplained.


@dataclass(frozen=True, eq=False)
class DispersionDesign:
    """Users' coefficients are `basis` times those of the blocks' z.

    Attributes:
        metric: The mean of zzᵀ.
        constant: The coefficients of z that give one in every row.
    """

    design: Design
    basis: Array
    metric: Array
    constant: Array


def learn_dispersion(samples: Parts[Sample], formula: Formula, templates: Table) -> Design:
    learned = learn_across(samples, formula)

    def describe(sample: Sample) -> dict[str, Values]:
        return {
            text: outline(factor.evaluate(sample.table, sample.size, learned, learn=True))
            for text, factor in formula.factors.items()
        }

    outlines = samples.collect(describe)
    try_user_code(samples, formula, learned)
    return learn_design(formula, learned, outlines, templates)


def condition_dispersion(
    blocks: Parts[Block], design: Design
) -> tuple[Parts[Block], DispersionDesign]:
    """Blocks whose z is checked and well-conditioned, as their x is."""
    swapped, basis, metric = condition(blocks.map(_swapped), design)
    sums, count = swapped.total(lambda block: (block.x @ block.observed(), block.observed().sum()))
    centre = sums / count
    constant = np.linalg.solve(metric, centre)
    if constant @ centre < 1 - SPANNED:
        raise DataError(
            f"dispersion={design.formula.text!r} has no intercept, so the fit would depend on the "
            "outcome's units. Keep the intercept."
        )
    return swapped.map(_swapped).keep(), DispersionDesign(design, basis, metric, constant)


def _swapped(block: Block) -> Block:
    assert block.z is not None
    return replace(block, x=block.z, z=block.x)
