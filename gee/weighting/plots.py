"""Plots of the balance of covariates, and of the arms' overlap."""

from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.report.axes import COLOURS, GREY, legend, prepare, reference_line, text
from gee.results.plots import Look
from gee.weighting.diagnostics import balance_table, covariate_labels
from gee.weighting.treatment import TreatmentWeights

MAX_TERMS = 100
BALANCED = 0.1  # The usual bound on a standardised difference.
LINE_INCHES = 0.25
BINS = 30


def balance_plot(weights: TreatmentWeights, look: Look) -> Any:
    """Each term's largest standardised difference between two arms, before and after."""
    table = balance_table(weights).set_index("term")[["before", "after"]]
    largest = table.abs().groupby("term", sort=False).max()
    if not 0 < len(largest) <= MAX_TERMS:
        raise DataError(
            f"A balance plot holds 1 to {MAX_TERMS} terms, and the treatment model has "
            f"{len(largest):,}. See result.balance()."
        )
    ax = prepare(look.ax, height=1.2 + LINE_INCHES * len(largest))
    y = np.arange(len(largest))
    ax.hlines(y, largest["before"], largest["after"], color=GREY, linewidth=0.5)
    before = ax.plot(largest["before"], y, "o", color=COLOURS[1], markerfacecolor="white")
    after = ax.plot(largest["after"], y, "s", color=COLOURS[0], clip_on=False)
    reference_line(ax, BALANCED, vertical=True)
    labels = covariate_labels(weights)
    names = [look.wording.given.get(term, look.wording.say(labels[term])) for term in largest.index]
    ax.set_yticks(y, [text(name, 38) for name in names])
    ax.set_ylim(len(largest) - 0.5, -0.5)
    ax.set_xlim(left=0)
    pairs = ", largest of the pairs" if len(weights.arms.levels) > 2 else ""
    ax.set_xlabel(f"Absolute standardised difference{pairs}")
    legend(ax, [*before, *after], ["Before", "After"], "Weighting")
    return ax


def overlap_plot(weights: TreatmentWeights, look: Look, arm: Any = None) -> Any:
    """In each arm, the distribution of the chance of one: by default the treated or the last."""
    arms = weights.arms
    shown = len(arms.levels) - 1 if arms.treated is None else arms.treated
    if arm is not None:
        shown = arms.code_of(arm, "arm")
    chances = weights.chances[shown]
    ax = prepare(look.ax)
    edges = np.linspace(0, 1, BINS + 1)
    steps = []
    for code in range(len(arms.levels)):
        counts, _ = np.histogram(chances[arms.codes == code], edges)
        colour = COLOURS[code % len(COLOURS)]
        steps.append(ax.stairs(100 * counts / counts.sum(), edges, color=colour, linewidth=1.5))
    name = look.wording.name(arms.name)
    levels = [look.wording.level(arms.name, level) for level in arms.levels.tolist()]
    ax.set(xlim=(0, 1), xlabel=text(f"Chance of {name} = {levels[shown]}"), ylabel="% of the arm")
    legend(ax, steps, levels, name)
    return ax
