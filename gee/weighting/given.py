"""A fit under the weights that the user passed."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Extremes, Parts
from gee.data.blocks import Block
from gee.data.sample import Sample
from gee.data.study import Study
from gee.marginal.model import Model
from gee.marginal.solution import MarginalSolution
from gee.results.facts import specification_facts
from gee.results.formula_fit import MarginalFit
from gee.weighting.blocks import WeightedBlock, averaging_one, reinterpret, weigh_people
from gee.weighting.solution import UnstatedSolution, WeightedSolution


def solve_given(model: Model, study: Study, kind: str | None) -> MarginalSolution:
    """Precisions, trials and frequencies are in the study's blocks already."""
    if kind == "probability":
        if model.penalty.active:
            raise DataError(
                "`penalty` is not defined with probability weights. Use one or the other."
            )
        blocks = averaging_one(given_blocks(study, kind)).keep()
        return replace(model, remedies=()).solve(replace(study, blocks=blocks), WeightedSolution)
    if kind is None and study.selection.recipe.weights and not model.penalty.active:
        return model.solve(study, partial(UnstatedSolution, given_blocks(study, kind)))
    return model.solve(study)


def given_blocks(study: Study, kind: str | None) -> Parts[Block]:
    """The blocks, with any of the user's weights that may be probability weights marked as such."""
    name = study.selection.recipe.weights
    if not name or kind not in (None, "probability"):
        return study.blocks
    weigh: Callable[[Block, Array], Block] = weigh_people if kind else reinterpret

    def column(samples: Iterable[Sample]) -> Array:
        (sample,) = samples
        return _weights(sample, name)

    def weighted(pair: tuple[Block, Array]) -> Block:
        block, weights = pair
        return weigh(block, weights[block.rows])

    return study.blocks.beside(study.selection.samples.merged(column)).lazy_map(weighted)


def with_spread(record: MarginalFit) -> MarginalFit:
    """The record, whose summary says how unequal any probability weights are."""
    name = record.specification.weights
    if not name or record.specification.weight_kind != "probability":
        return record

    def sums(sample: Sample) -> tuple[int, float, float, Extremes]:
        weights = _weights(sample, name)
        weights = weights if sample.seen is None else weights[sample.seen]
        return len(weights), weights.sum(), float(weights @ weights), Extremes.of(weights)

    count, total, squares, extremes = record.study.selection.samples.total(sums)
    ends = extremes.low, extremes.high
    low, high = (f"{each:,.0f}" if each >= 1000 else f"{each:.4g}" for each in ends)
    fact = (
        f"{specification_facts(record.specification)['Weights']}, from {low} to {high}; "
        f"effective size {total**2 / squares:,.0f} of {count:,} rows"
    )
    return replace(record, facts={**record.facts, "Weights": fact})


def probability_weights(record: MarginalFit) -> Array | None:
    """Over the rows of a fit in memory: all that may be such weights, given or estimated."""
    blocks = record.solution.equation.blocks.items
    (sample,) = record.study.selection.samples.items
    if not isinstance(blocks[0], WeightedBlock):
        name = record.specification.weights
        return _weights(sample, name) if name and not record.specification.weight_kind else None
    weights = np.zeros(sample.size)
    for block in blocks:
        assert isinstance(block, WeightedBlock)
        real = block.observed()
        weights[block.rows[real]] = block.probability_weight[real]
    return weights


def _weights(sample: Sample, name: str) -> Array:
    return sample.table[name].astype(float, copy=False) if sample.size else np.empty(0)
