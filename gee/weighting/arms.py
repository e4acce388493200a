"""The levels of a treatment."""

from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.guesses.spellings import refuse_stray_labels
from gee.columns.labels import Labels, as_labels, observed_levels
from gee.data.events import event_of_labels
from gee.data.sample import Sample
from gee.families.scalar import Binomial
from gee.formula.values import Numbers
from gee.weighting.propensity import Treatment

MAX_ARMS = 20


@dataclass(frozen=True, eq=False)
class Arms:
    """`codes` give each decision's place in `levels`. `treated` is that of the estimand "att"."""

    name: str
    levels: pd.Index
    codes: Array
    treated: int | None = None

    def label(self, code: int) -> str:
        return f"{self.name} = {show(self.levels[code])}"

    def code_of(self, level: object, argument: str) -> int:
        matches = [code for code, each in enumerate(self.levels) if each == level]
        if not matches:
            raise DataError(
                f"{argument}={level!r} is not a level of {self.name}. Choose from "
                f"{listing(self.levels, MAX_ARMS)}."
            )
        return matches[0]


def read_arms(treatment: Treatment, sample: Sample) -> Arms:
    name = treatment.name
    values = treatment.formulas[0].outcome[0].evaluate(sample.table, sample.size, {}, learn=True)
    if isinstance(values, Numbers) and len(values.columns) > 1:
        raise DataError(f"The treatment {name} must be one column.")
    labels = as_labels(values.columns[0]) if isinstance(values, Numbers) else values
    refuse_stray_labels(name, labels)
    levels = observed_levels([labels.census()])
    if len(levels) < 2:
        raise DataError(
            f"The treatment {name} is {show(levels[0])} in every row used, so there are no arms to "
            "compare."
        )
    if len(levels) > MAX_ARMS:
        raise DataError(
            f"gee.Propensity takes a treatment of up to {MAX_ARMS} levels, but {name} has "
            f"{len(levels):,}: {listing(levels, 3)}. Group a dose into bands, with pd.cut."
        )
    arms = Arms(name, levels, labels.recode(levels))
    if treatment.options.estimand != "att":
        return arms
    return replace(arms, treated=_treated(arms, labels, treatment.options.treated))


def _treated(arms: Arms, labels: Labels, stated: object) -> int:
    if stated is not None:
        return arms.code_of(stated, "treated")
    if len(arms.levels) == 2:
        with suppress(DataError):
            is_treated, _ = event_of_labels(arms.name, arms.levels, labels, Binomial())
            return int(is_treated.argmax())
    raise DataError(
        f"estimand='att' is the effect in the treated, but it is not clear which of "
        f"{listing(arms.levels)} marks them. Name that level of {arms.name}, as in "
        f"gee.Propensity(..., treated={show(arms.levels[-1])})."
    )
