"""Plots of a fit's rows and clusters."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import whole_number
from gee.columns.column import read_labels
from gee.columns.guesses.labels import lacks_order, no_order
from gee.families.multinomial import Nominal
from gee.inference.deletion import deletion_diagnostics
from gee.inference.means.question import Question
from gee.report.diagnostics import correlation_plot, influence_plot, residual_plot
from gee.report.trajectories import Histories, subject_trajectories
from gee.results.formula_fit import MarginalFit
from gee.results.labels import outcome_label
from gee.results.plots import Look, axis_values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NO_TIME = "Row in the cluster"


def plot_subjects(
    fit: MarginalFit, look: Look, by: str | None = None, subjects: int = 100
) -> "Axes":
    selection = fit.study.selection
    wording = look.wording
    if not selection.recipe.groups or isinstance(fit.study.outcome.family, Nominal):
        raise DataError(
            "Trajectories need subjects (`groups`) and an outcome with an order. "
            "Plot result.means(...) instead."
        )
    observed = fit.rows.in_memory("observed")
    fitted = fit.rows.in_memory("fitted")
    outcome = wording.say(outcome_label(fit.response))
    if fit.response.categories:
        ranks = np.arange(1.0, len(observed) + 1)[None]
        observed = ranks @ observed
        fitted = ranks @ fitted
        outcome = f"Rank of {outcome}"
    panel = fit.rows.sample.panel
    if lacks_order(panel.time, panel.visits):
        raise no_order("A trajectory", str(panel.time_name), panel.visits)
    rows = panel.chronological[~np.isnan(observed[0, panel.chronological])]
    arm = np.zeros(len(rows), int)
    arms = [""]
    if by is not None:
        groups = read_labels(by, selection.column(by))
        arms = [*(wording.level(by, level) for level in groups.levels.tolist()), "(missing)"]
        arm = groups.codes[rows] % len(arms)
    time = panel.time_name or NO_TIME
    histories = Histories(
        panel.ids.codes[rows],
        panel.visit[rows],
        arm,
        observed[0, rows],
        fitted[0, rows],
        _weights(fit)[rows],
        axis_values(panel.visits, time, wording),
        arms,
    )
    names = outcome, wording.name(time), wording.name(by) if by else ""
    return subject_trajectories(histories, *names, whole_number("subjects", subjects), look.ax)


def _weights(fit: MarginalFit) -> Array:
    """How much each row counts in a mean."""
    sample = fit.rows.sample
    model = replace(fit.regressions()[0], tilts=())
    weight = Question().rows(model, {}, []).members(sample).weight
    return sample.spread(np.ones(sample.size) if weight is None else weight)


def plot_residuals(fit: MarginalFit, look: Look) -> "Axes":
    residuals = fit.rows.in_memory("pearson")
    used = np.isfinite(residuals)
    return residual_plot(fit.rows.in_memory("fitted")[used], residuals[used], look.ax)


def plot_correlation(fit: MarginalFit, look: Look) -> "Axes":
    both = fit.working.beside_observed(fit.rows)
    time = fit.specification.time or NO_TIME
    visits = [look.wording.level(time, visit) for visit in both.indexes["visit"]]
    matrices = both["observed"].to_numpy(), both["working"].to_numpy()
    return correlation_plot(*matrices, visits, look.wording.name(time), look.ax)


def plot_influence(fit: MarginalFit, look: Look) -> "Axes":
    distances = deletion_diagnostics(fit.solution, fit.names).iloc[:, [1]]
    if not isinstance(distances, pd.DataFrame):
        distances = distances.compute()
    groups = ", ".join(map(look.wording.name, fit.specification.groups)) or "Row"
    return influence_plot(distances.to_numpy()[:, 0], distances.index, groups, look.ax)
