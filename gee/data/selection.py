"""From a frame and a recipe to the rows that are used. Each step maps over partitions."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.parts import Parts
from gee.columns.frames import Frame, as_frame, column_names, frame_to_pickle, require_row_order
from gee.columns.guesses.labels import refuse_ids_with_decimals
from gee.columns.guesses.missing_codes import NO_ID
from gee.columns.guesses.spellings import refuse_stray_labels, refuse_stray_levels
from gee.columns.labels import Labels, observed_levels
from gee.correlation.independence import Independence
from gee.correlation.structure import Association
from gee.data.dask_clusters import partitions
from gee.data.ids import count_repeats, refuse_lone_rows
from gee.data.panel import Panel
from gee.data.recipe import Recipe
from gee.data.sample import Sample, count_given, panel_of, read_sample
from gee.data.schedule import Schedule
from gee.formula.parsing import Formula

_NO_VISITS = pd.Index([])


@dataclass(frozen=True, eq=False)
class Selection:
    """The user's rows, and which of them are used.

    Attributes:
        given: The user's frame. Where `samples` hold a completed frame, these rows come first.
        n_rows: How many they are, with each counted as often as a frequency weight says.
        unpickled: Whether `given` has lost the columns that the model does not use.
    """

    recipe: Recipe
    given: Frame
    samples: Parts[Sample]
    visits: pd.Index
    lags_by_visit: bool
    n_rows: int
    dropped: Counter[str]
    warnings: tuple[str, ...]
    unpickled: bool = False

    def column(self, name: str) -> pd.Series:
        """Any column of the user's rows, or an array that was passed beside them."""
        given = as_frame(self.given)
        names = [*column_names(given), *self.recipe.arrays]
        if name not in names and name in self.recipe.sources:  # An array, in a completed frame.
            completed = self.samples.items[0].frame[name]
            return completed.iloc[: len(given)].set_axis(given.index)
        if name not in names and self.unpickled:
            raise DataError(
                f"This result has no column {name!r}. It was pickled, and a pickle keeps only the "
                f"columns that the model uses: {listing(names, 30)}. Fit again to use another."
            )
        return self.recipe.series(given, name).copy()

    def __getstate__(self) -> dict[str, Any]:
        given = frame_to_pickle(self.given, self.recipe.sources)
        return vars(self) | {"given": given, "unpickled": True}


class _Placed(NamedTuple):
    frame: pd.DataFrame
    panel: Panel


def select_rows(
    frame: Frame,
    recipe: Recipe,
    corr: Association,
    missing: str = "drop",
    seen: Array | None = None,
) -> Selection:
    """Find the clusters and visits, and drop the rows that cannot be used."""
    _refuse_lagged_outcome(recipe.formula, corr)
    placed = _place(frame, recipe, corr)
    visits = _NO_VISITS
    by_visit = True
    warnings: list[str] = []
    if corr.axis == "visit" or recipe.formula.lags:
        placed, schedule = _find_schedule(placed, recipe.time)
        visits = schedule.visits
        if corr.axis == "visit" and corr.distinct:
            warnings = schedule.check_for(corr)
        if recipe.formula.lags:
            by_visit = schedule.lags_by_visit()

    def read(part: _Placed) -> Sample:
        return read_sample(part.frame, recipe, part.panel, by_visit, missing, seen)

    def summarize(sample: Sample) -> tuple[int, int, Counter[str]]:
        _refuse_stray_subgroups(sample, recipe)
        return count_given(sample.frame, recipe), sample.size, sample.dropped

    samples = placed.map(read)
    n_rows, n_kept, dropped = samples.total(summarize)
    if not n_kept:
        causes = "; ".join(f"{cause} in {count:,}" for cause, count in dropped.most_common())
        raise DataError(
            f"No rows are left of the {n_rows:,} given: {causes}. "
            "Fill in those columns, or leave them out."
        )
    if len(recipe.groups) > 1 and not recipe.crossed:
        refuse_lone_rows(recipe.groups, placed.total(lambda part: count_repeats(part.panel.ids)))
    return Selection(recipe, frame, samples, visits, by_visit, n_rows, dropped, tuple(warnings))


def _refuse_lagged_outcome(formula: Formula, corr: Association) -> None:
    """Other structures pair a row's covariates with earlier residuals (Pepe and Anderson 1994)."""
    if formula.lags and not isinstance(corr, Independence) and formula.outcome_lags:
        raise DataError(
            f"{formula.outcome_lags[0]} holds an earlier outcome, and then corr={corr.name!r} "
            "biases the estimates. Use corr='independence', whose standard errors still allow "
            "for the clusters."
        )


def _place(frame: Frame, recipe: Recipe, corr: Association) -> Parts[_Placed]:
    """Each partition with its ids and times, which have an order wherever one is needed."""
    if not recipe.time and (corr.in_time or recipe.formula.lags):
        require_row_order(frame)
    frames = partitions(frame, recipe)
    if not any(frames.collect(len)):
        raise DataError("No rows are left to fit: the data are empty.")
    placed = frames.map(lambda part: _Placed(part, panel_of(part, recipe)))
    if corr.in_time and corr.ordered:
        _require_order(placed, f"corr={corr.name!r}")
    elif recipe.formula.lags:
        _require_order(placed, "lag()")
    return placed


def _require_order(placed: Parts[_Placed], user: str) -> None:
    """Text may have an order in each partition, and yet none over all."""

    def text_times(part: _Placed) -> list[Labels]:
        panel = part.panel
        panel.require_order(user)
        return [panel.census] if isinstance(panel.time, Labels) and not panel.declared else []

    if censuses := placed.total(text_times):
        visits = observed_levels(censuses)
        placed.collect(lambda part: part.panel.among(visits).require_order(user))


def _find_schedule(placed: Parts[_Placed], time: str | None) -> tuple[Parts[_Placed], Schedule]:
    """Partitions that number the visits alike, and those visits."""
    visits = observed_levels(placed.collect(lambda part: part.panel.census))
    refuse_stray_levels(str(time), visits)
    placed = placed.map(lambda part: _Placed(part.frame, part.panel.among(visits)))
    return placed, Schedule(time, visits, placed.map(lambda part: part.panel.by_subject))


def _refuse_stray_subgroups(sample: Sample, recipe: Recipe) -> None:
    for name in recipe.subgroups:
        if isinstance(subgroups := sample.table[name], Labels):
            refuse_ids_with_decimals(name, subgroups)
            refuse_stray_labels(name, subgroups, NO_ID)
