"""The balance of the confounders, as a table for a paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from gee.report.digits import chosen_decimals
from gee.report.export import export_table
from gee.report.sheet import MINUS, Line, Sheet, Span
from gee.results.wording import Labels, Wording
from gee.weighting.diagnostics import MEANS, arm_pairs, covariate_labels, indicators
from gee.weighting.treatment import TreatmentWeights


@dataclass(frozen=True)
class _Words:
    """`pairs` has the two arms of each contrast, and `shares` the terms that are 0 or 1."""

    treatment: str
    by: tuple[str, str] | None  # The variable, and its column in the table.
    terms: Mapping[str, str]
    pairs: Mapping[str, tuple[Any, Any]]
    shares: frozenset[str]
    notes: Sequence[str]


class Balance(pd.DataFrame):
    """The confounders' balance: a DataFrame that also exports as a result does.

    A frame that is derived from it, as by `round`, is a plain one.
    """

    _metadata: ClassVar[list[str]] = ["_whole", "_words"]
    _whole: pd.DataFrame
    _words: _Words

    def tidy(self) -> pd.DataFrame:
        """A plain DataFrame, which also has the confounders' means before and after weighting.

        For the contrast "b - a", `mean_before` is that in b, and `reference_before` that in a.
        """
        return self._whole.copy()

    def export(
        self,
        path: str | PathLike[str],
        *,
        labels: Labels = None,
        digits: int | None = None,
        title: str | None = None,
    ) -> None:
        """Write the table in the format of the path's suffix, as `Estimates.export` does."""
        decimals = chosen_decimals(digits)
        title = "Confounders before and after weighting" if title is None else title
        export_table(
            self.tidy(), _sheet(self._whole, self._words, Wording.of(labels), decimals, title), path
        )


def exportable(table: pd.DataFrame, weights: TreatmentWeights, by: str | None) -> Balance:
    arms = weights.arms
    spread = "in the treated" if arms.treated is not None else "pooled over the arms"
    notes = [
        "Values are means or percentages. SMD, standardised mean difference: the difference over "
        f"the standard deviation before weighting, {spread}."
    ]
    if weights.options.numerator is not None:
        notes.append("The weights are taken without their numerator.")
    balance = Balance(table.drop(columns=MEANS))
    balance._whole = table
    balance._words = _Words(
        arms.name,
        None if by is None else (by, table.columns[0]),
        covariate_labels(weights),
        {name: (arms.levels[a], arms.levels[b]) for name, (a, b) in arm_pairs(weights).items()},
        indicators(weights),
        notes,
    )
    return balance


def _sheet(
    table: pd.DataFrame, words: _Words, wording: Wording, decimals: int, title: str
) -> Sheet:
    def arms(contrast: str) -> list[str]:
        return [wording.clear_level(words.treatment, arm) for arm in words.pairs[contrast]]

    def number(value: float, places: int) -> str:
        return "NA" if np.isnan(value) else f"{value:z,.{places}f}".replace("-", MINUS)

    def mean(term: str, value: float) -> str:
        if term in words.shares and not np.isnan(value):
            return f"{number(100 * value, max(decimals - 1, 0))}%"
        return number(value, decimals)

    def section(row: dict[str, Any]) -> str:
        names = [wording.named_level(words.by[0], row[words.by[1]])] if words.by else []
        if len(words.pairs) > 1:
            first, second = arms(row["contrast"])
            names.append(f"{second} against {first}")
        return ", ".join(names)

    sections: dict[str, list[dict[str, Any]]] = {}
    for row in table.to_dict("records"):
        sections.setdefault(section(row), []).append(row)
    lines = []
    for heading, rows in sections.items():
        if heading:
            lines.append(Line([heading, *[""] * 6]))
        for row in rows:
            term = row["term"]
            cells = [wording.given.get(term, wording.say(words.terms[term]))]
            for when in ("before", "after"):
                cells += [mean(term, row[f"{arm}_{when}"]) for arm in ("reference", "mean")]
                cells.append(number(row[when], decimals))
            lines.append(Line(cells, depth=int(bool(heading))))
    compared = ["Reference", "Compared"] if len(words.pairs) > 1 else arms(next(iter(words.pairs)))
    headings = [[heading] for heading in ["Confounder", *[*compared, "SMD"] * 2]]
    spans = [Span(3, "Before weighting"), Span(3, "After weighting")]
    return Sheet(title, headings, lines, "l" + "r" * 6, words.notes, spans)
