"""The record of means, slopes and their contrasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from gee.base.arrays import Array
from gee.columns.guesses.labels import lacks_order
from gee.inference.means.cells import Levels
from gee.inference.means.contrasts import level_text
from gee.inference.means.seen import Seen
from gee.inference.quantities import Quantities
from gee.inference.response import Response
from gee.report.estimates import Measure
from gee.results.estimand import Estimand
from gee.results.labels import CONTRAST, DIFFERENCE, MEAN, ODDS_RATIO
from gee.results.presentation import adjusted
from gee.results.record import Pooling, Record
from gee.results.wording import Wording, in_sentence, phrase

MEASURES = {
    "probability": Measure("Probability", null=None),
    "mean": MEAN,
    "link": Measure("Linear predictor", null=None),
    "slope": Measure("Slope"),
    "difference": DIFFERENCE,
    "ratio": Measure("Ratio", null=1.0, title="Ratios for "),
    "odds_ratio": ODDS_RATIO,
}


@dataclass(frozen=True, eq=False, kw_only=True)
class MeansRecord(Record):
    """Means, or contrasts of them.

    Attributes:
        parts: The estimates from each imputed data set.
        kind: A key of `MEASURES`.
        factors: What `contrast` compares unless it is told otherwise.
        levels: Those of each variable in order, with the variable that varies fastest last.
        listed: The variables whose levels the user listed in `at`.
        source: The means and their standard errors, by which their contrasts are known.
        compared: What the contrasts so far were over.
        unadjusted: Subgroups that a comparison would wrongly take for adjusted ones.
        slope: The variable in which these are slopes.
        seen: Who was seen in each mean's cell.
    """

    response: Response
    estimand: Estimand
    parts: tuple[Quantities, ...]
    kind: str
    factors: tuple[str, ...]
    levels: Levels
    listed: tuple[str, ...]
    source: Array
    compared: tuple[str, ...] = ()
    unadjusted: tuple[str, ...] = ()
    slope: str | None = None
    time: str | None = None
    notes: tuple[str, ...] = ()
    seen: Seen | None = None

    def lacks_order(self, name: str) -> bool:
        """Whether only the alphabet put this variable's levels in their order."""
        design = self.response.design
        own = [text for text, each in design.formula.factors.items() if each.labelled == (name,)]
        if name in self.listed or any(design.codings[text].has_chosen_order for text in own):
            return False
        return name in self.levels and lacks_order(design.templates.get(name), self.levels[name])

    @property
    def numbers_seen(self) -> Array | None:
        """For each mean, the subjects; or the rows or trials, where clusters are not subjects."""
        counts = self.seen.counts if self.seen else None
        if counts is None:
            return None
        return counts.clusters if self.groups.are_subjects else counts.rows

    def seen_text(self, wording: Wording) -> str:
        """What `numbers_seen` counts, such as "subjects seen"."""
        unit = self.groups.count_names(wording)["n_groups" if self.groups.are_subjects else "n_obs"]
        if self.seen and self.seen.in_trials:
            unit = wording.name("Trials")
        return f"{in_sentence(unit)} seen{' or imputed' if self.pooling else ''}"

    def statement(self) -> str:
        noun = self.estimand.noun
        start = f"Contrasts are of {noun} " if self.compared else f"{noun.capitalize()} are "
        return phrase(start, self.estimand.text(self.groups.are_subjects), ".")

    def take(self, rows: Array) -> Self:
        return replace(
            self,
            **self.members_at(rows),
            parts=tuple(part.take(rows) for part in self.parts),
            seen=self.seen and self.seen.take(rows),
        )


def estimate_members(
    keys: pd.DataFrame, parts: Sequence[Quantities], pooling: Pooling | None, adjust: str | None
) -> dict[str, Any]:
    """The members of a `MeansRecord` that hold and label its numbers."""
    return {
        "names": cell_names(keys),
        "keys": {name: column.array for name, column in keys.items()},
        "quantities": adjusted(pooling.pool(parts) if pooling else parts[0], adjust),
        "parts": tuple(parts),
    }


def cell_names(keys: pd.DataFrame) -> tuple[str, ...]:
    """Labels such as "treat=active, visit=1" and "active - placebo | visit=1"."""
    names = []
    for row in keys.to_dict("records") or [{}]:
        contrast = str(row.pop(CONTRAST, ""))
        cell = ", ".join(f"{name}={level_text(value)}" for name, value in row.items())
        names.append(" | ".join(filter(None, [contrast, cell])) or "overall")
    return tuple(names)
