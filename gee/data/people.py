"""Binomial counts as the people whom they count.

A row becomes two cells, its events and the rest, each with its number of people in
`Layout.counts`. Every sum over people is then a sum over cells.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array
from gee.correlation.layout import Layout
from gee.data.blocks import Block
from gee.data.sample import Sample
from gee.data.study import Study
from gee.data.weights import TRIALS

CELLS_IN_A_ROW = 2


def has_counts(study: Study, weight_kind: str | None) -> bool:
    """Whether the outcome is a cbind(), or a proportion whose weights are taken to be trials."""
    recipe = study.selection.recipe
    return recipe.formula.has_trials or (weight_kind == TRIALS and not recipe.weight_kind)


def as_people(study: Study) -> Study:
    recipe = study.selection.recipe
    beside_trials = recipe.precision if recipe.formula.has_trials else None
    if not beside_trials:
        return replace(study, blocks=study.blocks.map(lambda block: _split(block, 1.0)).keep())

    def column(samples: Iterable[Sample]) -> Array:
        (sample,) = samples
        return sample.table[beside_trials].astype(float) if sample.size else np.empty(0)

    pairs = study.blocks.beside(study.selection.samples.merged(column))
    blocks = pairs.map(lambda pair: _split(pair[0], pair[1][pair[0].rows]))
    return replace(study, blocks=blocks.keep())


def count_counted_rows(block: Block) -> float:
    """The user's rows behind a block of people; zero for any other block."""
    if block.layout.counts is None:
        return 0.0
    return block.layout.fold(block.observed()).sum(axis=0) @ block.copies() / CELLS_IN_A_ROW


def of_whole_rows(block: Block, residuals: Array) -> Array:
    """In each cell, the standardised residual of the row of counts that it is a part of."""
    layout = block.layout
    assert layout.counts is not None
    sums = _over_row(block, layout.unfold(layout.weigh(layout.fold(residuals))))
    return sums / np.sqrt(_over_row(block, layout.unfold(layout.counts)))


def as_rows(block: Block, scale: Array) -> tuple[Array, Array, Array]:
    """In each cell, its row's proportion and `scale`; and which cells are a real row's first."""
    weight = _over_row(block, scale**2)
    first = block.observed() & _is_event(block.layout)
    return _over_row(block, scale**2 * block.y) / weight, np.sqrt(weight), first


def _over_row(block: Block, values: Array) -> Array:
    _, row = np.unique(block.rows, return_inverse=True)
    return np.bincount(row, values)[row]


def _is_event(layout: Layout) -> Array:
    return layout.unfold(np.indices(layout.present.shape)[0] % CELLS_IN_A_ROW == 0)


def _split(block: Block, precision: Array | float) -> Block:
    """`precision` is the part of each cell's weight that is not its trials."""
    assert block.root_weight is not None
    old = block.layout
    layout = Layout(CELLS_IN_A_ROW * old.sizes, CELLS_IN_A_ROW * old.height)
    source = layout.unfold(old.fold(np.arange(len(block.y))).repeat(CELLS_IN_A_ROW, axis=0))
    is_event = _is_event(layout)
    y = block.y[source]
    # Where all have one outcome, each cell takes half of them, so that no cell is empty.
    mixed = (y > 0) & (y < 1)
    share = np.where(mixed, np.where(is_event, y, 1 - y), 1 / CELLS_IN_A_ROW)
    trials = block.root_weight**2 / precision

    def spread(folded: Array) -> Array:
        return layout.fold(old.unfold(folded)[..., source]) if folded.size else folded

    def take(values: Array | None) -> Array | None:
        return None if values is None else values.take(source, axis=-1)

    return replace(
        block,
        layout=replace(
            layout,
            positions=spread(old.positions),
            inner=spread(old.inner),
            counts=layout.fold(trials[source] * share),
        ),
        x=block.x.take(source, axis=1),
        y=np.where(mixed, is_event, y),
        offset=take(block.offset),
        root_weight=block.root_weight[source] * np.sqrt(share),
        rows=block.rows[source],
        residual_weight=take(block.residual_weight),
        z=take(block.z),
    )
