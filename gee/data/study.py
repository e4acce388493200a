"""From a frame and a recipe to blocks. Each step maps over partitions; memory is one partition."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.base.parts import Parts
from gee.columns.column import Labels
from gee.columns.frames import is_dask
from gee.columns.guesses import near_duplicates
from gee.correlation.structure import Correlation
from gee.data.blocks import Block, Rows, build_blocks
from gee.data.conditioning import condition
from gee.data.dask_parts import partitions
from gee.data.outcome import Outcome, evaluate_outcome, learn_outcome
from gee.data.recipe import Recipe
from gee.data.sample import Sample, panel_of, read_sample
from gee.data.schedule import arrange, check_schedule, find_visits
from gee.data.shared_state import learn_across
from gee.families.multinomial import Ordinal
from gee.families.names import AnyFamily
from gee.formula.design import Design, learn_design, outline
from gee.formula.expressions import State, Table, Values
from gee.formula.parsing import Formula, columns_of
from gee.formula.rowwise import require_unaligned


@dataclass(frozen=True, eq=False)
class Selection:
    """The user's rows, and which of them are used."""

    recipe: Recipe
    given: Any  # The user's frame, whose rows come first in a completed one.
    samples: Parts[Sample]
    visits: pd.Index
    lags_by_visit: bool
    n_rows: int
    dropped: Counter[str]
    warnings: tuple[str, ...]

    def column(self, name: str) -> pd.Series:
        return self.recipe.series(self.given, name)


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


@dataclass(frozen=True, eq=False)
class _Evaluated:
    sample: Sample
    factors: dict[str, Values]
    outcome: Values
    trials: Array | None
    offset: Array | None


def select_rows(
    frame: Any,
    recipe: Recipe,
    corr: Correlation,
    missing: str = "drop",
    seen: Array | None = None,
) -> Selection:
    """Find the clusters and visits, and drop the rows that cannot be used."""
    if (
        is_dask(frame)
        and not recipe.time
        and (corr.axis in ("visit", "time") or recipe.formula.lags)
    ):
        raise DataError("A Dask frame has no order of rows to stand for the visits. Pass `time`.")
    frames = partitions(frame, recipe)
    if not any(frames.collect(len)):
        raise DataError("No rows are left to fit: the data are empty.")
    placed = frames.map(lambda part: (part, panel_of(part, recipe)))
    visits, shared, warnings = _NO_VISITS, True, []
    if corr.axis in ("visit", "time") and corr.ordered:
        placed.collect(lambda each: each[1].require_order(f"corr={corr.name!r}"))
    if corr.axis == "visit" or recipe.formula.lags:
        placed, visits, shared = find_visits(placed)
    if corr.axis == "visit" and corr.distinct:
        warnings = check_schedule(corr, recipe.time, visits, shared)
    samples = placed.map(lambda each: read_sample(each[0], recipe, each[1], shared, missing, seen))
    n_rows, n_kept, dropped, odd_ids = samples.total(
        lambda each: (len(each.frame), each.size, each.dropped, _odd_ids(each, recipe))
    )
    if not n_kept:
        causes = "; ".join(f"{cause} in {count:,}" for cause, count in dropped.most_common())
        raise DataError(
            f"No rows are left of the {n_rows:,} given: {causes}. "
            "Fill in those columns, or leave them out."
        )
    return Selection(
        recipe, frame, samples, visits, shared, n_rows, dropped, (*warnings, *odd_ids[:1])
    )


_NO_VISITS = pd.Index([])


def _odd_ids(sample: Sample, recipe: Recipe) -> list[str]:
    labels = sample.panel.ids.levels
    columns = dict(zip(recipe.groups, getattr(labels, "levels", [labels]), strict=False))
    if isinstance(subgroups := sample.table.get(recipe.subgroup or ""), Labels):
        columns[str(recipe.subgroup)] = subgroups.levels
    return [warning for name, ids in columns.items() for warning in near_duplicates(name, ids)]


def total_offset(
    formula: Formula, table: Table, size: int, state: State, learn: bool = False
) -> Array | None:
    offsets = [offset.numbers(table, size, state, learn) for offset in formula.offsets]
    return sum(offsets[1:], offsets[0]) if offsets else None


def build_study(
    selection: Selection,
    family: AnyFamily,
    corr: Correlation,
    unseen_in_blocks: bool = False,
) -> Study:
    """Learn the design, and gather the blocks."""
    recipe, formula = selection.recipe, selection.recipe.formula
    if not formula.outcome:
        raise DataError(f"The formula {formula.text!r} needs an outcome on the left of the ~.")
    learned: State = (
        learn_across(selection.samples, formula) if selection.samples.distributed else {}
    )

    def evaluate(sample: Sample) -> list[_Evaluated]:
        table, size = sample.table, sample.size
        if not size:
            return []
        factors = {t: e.evaluate(table, size, learned, True) for t, e in formula.factors.items()}
        offset = total_offset(formula, table, size, learned, True)
        outcome = sample_outcome(sample, formula, family, learned)
        if not sample.frame.index.equals(pd.RangeIndex(size)):
            coded = [*formula.factors.values(), *formula.offsets]
            coded += formula.outcome if sample.seen is None else ()
            require_unaligned(coded, table, size, learned)
        return [_Evaluated(sample, factors, *outcome, offset)]

    def describe(each: _Evaluated) -> tuple[Any, Any, Table]:
        templates = {name: column[[]] for name, column in each.sample.table.items()}
        return {t: outline(v) for t, v in each.factors.items()}, outline(each.outcome), templates

    evaluated = selection.samples.flat_map(evaluate)
    factors, outcomes, templates = zip(*evaluated.collect(describe), strict=True)
    outcome = learn_outcome(formula.outcome, family, outcomes)
    design, warnings = learn_design(formula, learned, factors, templates[0])
    if isinstance(family, Ordinal) and not design.has_intercept:
        raise DataError("An ordinal model has thresholds for its intercept. Remove the -1 or 0.")
    depth = outcome.family.n_predictors**2

    def gather(each: _Evaluated) -> list[Block]:
        sample = each.sample
        order, positions = arrange(sample, corr, None if unseen_in_blocks else sample.seen)
        rows = Rows(
            encoded=design.encode(each.factors),
            y=outcome.encode(each.outcome),
            offset=each.offset,
            weight=row_weights(sample, recipe, each.trials),
            clusters=sample.take(sample.panel.ids.codes),
            labels=sample.panel.ids.levels,
            order=order,
            positions=positions,
        )
        blocks = build_blocks(rows, design, depth)
        if sample.seen is None or not unseen_in_blocks:
            return blocks
        return [replace(block, residual_weight=1.0 * sample.seen[block.rows]) for block in blocks]

    blocks = evaluated.flat_map(gather).keep()
    _check_counts(blocks, design, recipe)
    warnings = [*selection.warnings, *outcome.warnings, *warnings]
    return Study(selection, design, outcome, *condition(blocks, design), tuple(warnings))


def row_weights(sample: Sample, recipe: Recipe, trials: Array | None) -> Array | None:
    if not recipe.weights:
        return trials
    weights = sample.table[recipe.weights].astype(float, copy=False)
    return weights if trials is None else weights * trials


def sample_outcome(
    sample: Sample, formula: Formula, family: AnyFamily, state: State
) -> tuple[Values, Array | None]:
    """The outcome and any trials. Unseen rows borrow an outcome, which never gets any weight."""
    table = sample.table
    if sample.seen is not None:
        rows = np.where(sample.seen, np.arange(sample.size), sample.seen.argmax())
        table = {name: table[name][rows] for name in columns_of(formula.outcome)}
    return evaluate_outcome(formula.outcome, family, table, sample.size, state)


def _check_counts(blocks: Parts[Block], design: Design, recipe: Recipe) -> None:
    clusters, rows, first = 0, 0, None
    for count, size, label in blocks.collect(
        lambda b: (len(b.clusters), b.layout.sizes.sum(), b.labels[b.clusters[0]])
    ):
        clusters, rows, first = clusters + count, rows + size, label
    if clusters < 2 and recipe.groups:
        raise DataError(
            f"A GEE needs at least two clusters, but {' and '.join(recipe.groups)} is "
            f"{show(first)} in every row used. Check that `groups` names the subject or site."
        )
    if rows <= len(design.names):
        raise DataError(
            f"The model has {len(design.names):,} coefficients for {rows:,} rows, so nothing is "
            "left to estimate their variance. Use fewer terms."
        )
