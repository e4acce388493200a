"""From the selected rows to blocks. Each step maps over partitions; memory is one partition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.base.parts import Parts
from gee.columns.labels import as_labels
from gee.correlation.structure import Association
from gee.data.blocks import Block, Rows, build_blocks, columns_over
from gee.data.conditioning import condition
from gee.data.dispersion import DispersionDesign, condition_dispersion, learn_dispersion
from gee.data.frequencies import cluster_copies, learn_from
from gee.data.outcome import Observed, Outcome, outcome_reader
from gee.data.panel import sort_rows
from gee.data.recipe import Recipe
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.user_code import try_user_code
from gee.families.names import AnyFamily
from gee.formula.coding import outline
from gee.formula.design import Design, learn_design
from gee.formula.parsing import Formula, columns_of
from gee.formula.values import State, Table, Values, take_rows


@dataclass(frozen=True, eq=False)
class Study:
    """Checked data in blocks. β = basis · θ, and `metric` is the blocks' mean xxᵀ."""

    selection: Selection
    design: Design
    outcome: Outcome
    blocks: Parts[Block]
    basis: Array
    metric: Array
    warnings: tuple[str, ...]
    dispersion: DispersionDesign | None = None


@dataclass(frozen=True, eq=False)
class _Evaluated:
    sample: Sample
    factors: dict[str, Values]
    outcome: Values
    trials: Array | None
    offset: Array | None


class Arrangement(NamedTuple):
    """`positions` and `inner` are a `Layout`'s, over the sample's rows."""

    order: Array
    positions: Array | None
    inner: Array | None


class _Outlines(NamedTuple):
    """The little that has to be known of a partition to code all of them alike."""

    factors: dict[str, Values]
    outcome: Values
    templates: Table


def build_study(
    selection: Selection,
    family: AnyFamily,
    corr: Association,
    unseen_in_blocks: bool = False,
    only: Array | None = None,
) -> Study:
    """Learn the design, and gather the blocks. `only` marks their rows, for data in memory."""
    recipe = selection.recipe
    formula = recipe.formula
    reader = outcome_reader(formula, family)
    samples = selection.samples.flat_map(lambda sample: [sample] if sample.size else [])
    learned = learn_from(samples, recipe, formula)

    def evaluate(sample: Sample) -> _Evaluated:
        factors = {
            text: factor.evaluate(sample.table, sample.size, learned, learn=True)
            for text, factor in formula.factors.items()
        }
        offset = total_offset(formula, sample.table, sample.size, learned, learn=True)
        values, trials = sample_outcome(sample, formula, family, learned)
        return _Evaluated(sample, factors, values, trials, offset)

    def describe(each: _Evaluated) -> _Outlines:
        factors = {text: outline(values) for text, values in each.factors.items()}
        return _Outlines(factors, reader.outline(each.outcome), _templates(each.sample))

    evaluated = samples.map(evaluate)
    outlines = evaluated.collect(describe)
    try_user_code(samples, formula, learned)
    outcome = reader.learn([each.outcome for each in outlines])
    factors = [each.factors for each in outlines]
    design = learn_design(formula, learned, factors, outlines[0].templates)
    spread = None
    if recipe.dispersion:
        spread = learn_dispersion(samples, recipe.dispersion, design.templates)
    depth = outcome.family.n_predictors**2

    def gather(each: _Evaluated) -> list[Block]:
        sample = each.sample
        order, positions, inner = arrange(sample, corr, recipe.subgroups)
        seen = None if unseen_in_blocks else sample.seen
        if (wanted := seen if only is None else only) is not None:
            order = order[wanted[order]]
        rows = Rows(
            encoded=design.encode(each.factors),
            y=outcome.encode(each.outcome),
            offset=each.offset,
            weight=row_weights(sample, recipe, each.trials),
            clusters=sample.take(sample.panel.ids.codes),
            labels=sample.panel.ids.levels,
            order=order,
            positions=positions,
            inner=inner,
            copies=cluster_copies(sample, recipe),
        )
        blocks = build_blocks(rows, design, depth)
        if spread:
            z = columns_over(spread, sample)
            blocks = [replace(block, z=z[:, block.rows]) for block in blocks]
        if sample.seen is None or not unseen_in_blocks:
            return blocks
        return [replace(block, residual_weight=1.0 * sample.seen[block.rows]) for block in blocks]

    blocks = evaluated.flat_map(gather).keep()
    _check_counts(blocks, design, recipe)
    if formula.curve:  # It reads the columns as they are, and they may well be collinear.
        basis = metric = np.eye(len(design.names))
    else:
        blocks, basis, metric = condition(blocks, design)
    blocks, dispersion = condition_dispersion(blocks, spread) if spread else (blocks, None)
    return Study(selection, design, outcome, blocks, basis, metric, selection.warnings, dispersion)


def total_offset(
    formula: Formula, table: Table, size: int, state: State, learn: bool = False
) -> Array | None:
    offsets = [offset.numbers(table, size, state, learn) for offset in formula.offsets]
    return sum(offsets[1:], offsets[0]) if offsets else None


def row_weights(sample: Sample, recipe: Recipe, trials: Array | None) -> Array | None:
    """What divides each row's variance."""
    if not recipe.precision:
        return trials
    weights = sample.table[recipe.precision].astype(float, copy=False)
    return weights if trials is None else weights * trials


def sample_outcome(sample: Sample, formula: Formula, family: AnyFamily, state: State) -> Observed:
    """The outcome and any trials. Unseen rows borrow an outcome, which never gets any weight."""
    table, size = sample.with_outcome(columns_of(formula.outcome))
    values, trials = outcome_reader(formula, family).evaluate(table, size, state)
    if sample.seen is None:
        return values, trials
    rows = np.where(sample.seen, np.cumsum(sample.seen) - 1, 0)
    return values[rows], None if trials is None else trials[rows]


def arrange(sample: Sample, corr: Association, subgroups: Sequence[str]) -> Arrangement:
    """The order of the sample's rows in blocks, and where each stands in its cluster."""
    panel = sample.panel
    codes = [as_labels(sample.table[name]).codes for name in subgroups]
    positions = None
    if corr.period is not None and corr.ordered:
        positions = sample.take(panel.periods())
        order = panel.chronological
    elif corr.in_time:
        positions = sample.take(panel.visit if corr.axis == "visit" else panel.elapsed())
        order = panel.chronological
    elif corr.axis == "subgroup":
        positions = codes[0]
        order = panel.order_by(positions[sample.position])
    else:
        order = panel.order_by(None)
    if sample.kept is not None:
        order = order[sample.position[order] >= 0]
    if corr.in_time and corr.distinct:
        panel.require_distinct(order, f"corr={corr.name!r}", _repeated_times(panel.time_name))
    inner = codes if corr.in_time else codes[1:]
    if inner:
        for level in reversed(codes):
            order = order[sort_rows(panel.ids.codes[order], level[sample.position[order]])]
    if corr.person is not None:
        advice = "Check that `person` tells the people of a cluster apart."
        panel.by_subject.require_distinct(order, "one person", advice)
    if sample.kept is not None:
        order = sample.position[order]
    return Arrangement(order, positions, np.array(inner) if inner else None)


def _repeated_times(time: str | None) -> str:
    return (
        f"For several people at each time, use corr=gee.Periods({time!r}), with person= if the "
        "same ones come back, or corr='exchangeable'. Otherwise check the times, and that `groups` "
        "identifies a subject."
    )


def _templates(sample: Sample) -> Table:
    """Every column that code reads, with no rows."""
    columns = dict(sample.table)
    for inputs in sample.lagged_code:
        columns.update(inputs.table)
    return take_rows(columns, [])


def _check_counts(blocks: Parts[Block], design: Design, recipe: Recipe) -> None:
    def count(block: Block) -> tuple[int, int]:
        copies = block.copies()
        return int(copies.sum()), int(copies @ block.layout.sizes)

    n_clusters, n_rows = blocks.tally(count)
    if n_clusters < 2 and recipe.groups:
        (label,) = blocks.collect(lambda block: block.labels[block.clusters[0]])
        raise DataError(
            f"A GEE needs at least two clusters, but {' and '.join(recipe.groups)} is "
            f"{show(label)} in every row used. Check that `groups` names the subject or site."
        )
    if n_rows <= len(design.names):
        raise DataError(
            f"The model has {len(design.names):,} coefficients for {n_rows:,} rows, so nothing is "
            "left to estimate their variance. Use fewer terms."
        )
