"""Gathers what each kind of plot needs from a result."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import whole_number
from gee.columns.column import as_labels, read_column
from gee.columns.frames import get_column
from gee.families.multinomial import Multinomial, Nominal
from gee.report.diagnostics import correlation_plot, influence_plot, residual_plot
from gee.report.forest import forest
from gee.report.trajectories import Histories, mean_trajectories, subject_trajectories
from gee.results.arguments import restrictions
from gee.results.labels import Wording

if TYPE_CHECKING:
    from gee.results.estimates import Estimates
    from gee.results.gee import GEEResult
    from gee.results.means import Means


@dataclass(frozen=True)
class Look:
    """The arguments that every kind of plot takes."""

    ax: Any
    level: float
    exponentiate: bool
    wording: Wording


def plot_forest(result: "Estimates", look: Look, terms: Any = None, intercept: bool = False) -> Any:
    shown = result._presented(look.level, look.exponentiate, look.wording)
    if terms is None:
        return forest(shown if intercept else shown.without_baseline(), look.ax)
    matrix, _ = restrictions(terms, None, result._names, result._term_columns())
    chosen = set(np.flatnonzero(matrix.any(axis=0)))
    factors = {row.trail[:-1] for row in shown.rows if row.position in chosen}
    rows = [
        row
        for row in shown.rows
        if row.position in chosen or (row.position is None and row.trail[:-1] in factors)
    ]
    return forest(replace(shown, rows=rows), look.ax)


def plot_means(means: "Means", look: Look, x: str | None = None) -> Any:
    x, names = x or means._time_factor(), list(means._keys)
    if x not in names:
        raise DataError(
            f"Trajectories need `x`, the variable to draw along: one of {listing(names)}."
            if names
            else "Trajectories need means at several times, as from means(by='visit')."
        )
    shown = means._presented(look.level, look.exponentiate, look.wording)
    times = _axis_values(pd.Index(list(means._keys[x])), x, look.wording)
    outcome = look.wording.name(means._outcome_name)
    return mean_trajectories(shown, names.index(x), times, outcome, look.ax)


def plot_subjects(
    result: "GEEResult", look: Look, by: str | None = None, subjects: int = 100
) -> Any:
    selection, wording = result._study.selection, look.wording
    if not selection.recipe.groups or isinstance(result.family, Nominal):
        raise DataError(
            "Trajectories need subjects (`groups`) and an outcome with an order. "
            "Plot result.means(...) instead."
        )
    observed, fitted = result._rows.in_memory("observed"), result._rows.in_memory("fitted")
    outcome = wording.name(result._outcome_name)
    if isinstance(result.family, Multinomial):
        ranks = np.arange(1.0, len(observed) + 1)[None]
        observed, fitted, outcome = ranks @ observed, ranks @ fitted, f"Rank of {outcome}"
    panel = selection.samples.items[0].panel
    rows = panel.chronological[~np.isnan(observed[0, panel.chronological])]
    arm, arms = np.zeros(len(rows), int), [""]
    if by is not None:
        groups = as_labels(*read_column(get_column(selection.given, by)))
        arms = [*(wording.level(by, level) for level in groups.levels.tolist()), "(missing)"]
        arm = groups.codes[rows] % len(arms)
    time = panel.time_name or "Row in the cluster"
    histories = Histories(
        panel.ids.codes[rows],
        panel.visit[rows],
        arm,
        observed[0, rows],
        fitted[0, rows],
        _axis_values(panel.visits, time, wording),
        arms,
    )
    names = outcome, wording.name(time), wording.name(by) if by else ""
    return subject_trajectories(histories, *names, whole_number("subjects", subjects), look.ax)


def plot_residuals(result: "GEEResult", look: Look) -> Any:
    fitted, residuals = result._rows.in_memory("fitted"), result._rows.in_memory("pearson")
    used = np.isfinite(residuals)
    return residual_plot(fitted[used], residuals[used], look.ax)


def plot_correlation(result: "GEEResult", look: Look) -> Any:
    both, time = result.correlations(), result._study.selection.recipe.time or "Row in the cluster"
    visits = [look.wording.level(time, visit) for visit in both.indexes["visit"]]
    matrices = both["observed"].to_numpy(), both["working"].to_numpy()
    return correlation_plot(*matrices, visits, look.wording.name(time), look.ax)


def plot_influence(result: "GEEResult", look: Look) -> Any:
    distances = result.influence()["cooks_distance"]
    distances = distances.compute() if result._study.blocks.distributed else distances.to_series()
    groups = ", ".join(map(look.wording.name, result._study.selection.recipe.groups)) or "Row"
    return influence_plot(distances.to_numpy(), distances.index, groups, look.ax)


def _axis_values(times: pd.Index, name: str, wording: Wording) -> pd.Index:
    if times.dtype.kind in "iufM":
        return times
    if times.dtype.kind == "m":
        return times / pd.Timedelta(days=1)
    return pd.Index([wording.level(name, time) for time in times])
