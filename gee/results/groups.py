"""What a result's clusters are, and what a table calls them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import listing
from gee.base.parts import Parts
from gee.data.panel import Panel
from gee.data.selection import Selection
from gee.results.wording import Wording

_PLACE = re.compile(  # With one total a period, nothing but its name tells it from a patient.
    r"(cluster|site|cent(er|re)|hospital|ward|icu|clinic|practice|facility|school|class(room)?"
    r"|village|community|city|county|district|region|state|country|herd|farm)s?"
    r"[ _.]?(id|no|number|code|name)?",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Groups:
    """What the clusters' labels are: the values of `columns`, or else positions in `rows`.

    `panels` have the rows' clusters and times, where the clusters may be subjects. `covariates`
    show whether the `rows` of two tables are the same people.
    """

    columns: tuple[str, ...] = ()
    rows: pd.Index | None = None
    panels: Parts[Panel] | None = None
    covariates: Mapping[str, pd.Series] = field(default_factory=dict)
    crossed: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"covariates": {}}

    @classmethod
    def of(cls, selection: Selection) -> "Groups":
        recipe = selection.recipe
        samples = selection.samples
        if not recipe.groups and isinstance(selection.given, pd.DataFrame):
            names = [name for name in recipe.formula.covariates if name in selection.given]
            covariates = {name: selection.given[name] for name in names}
            return cls(rows=selection.given.index, covariates=covariates)
        columns = tuple(name for name in recipe.groups if name not in recipe.arrays)
        if recipe.crossed:
            return cls(columns, crossed=True)
        if not (recipe.groups and recipe.time and len(recipe.formula.outcome) == 1):
            return cls(columns)
        if len(columns) == len(recipe.groups) and all(map(_PLACE.fullmatch, map(str, columns))):
            return cls(columns)
        return cls(columns, panels=samples.map(attrgetter("panel")))

    @cached_property
    def are_subjects(self) -> bool:
        """Whether a cluster has one row at a time, as a patient has and a school has not."""
        return self.panels is not None and not self.panels.total(_repeated_times)

    def count_names(self, wording: Wording) -> dict[str, str]:
        """What a table calls `n_groups` and `n_obs`."""
        clusters = "Subjects" if self.are_subjects else "Clusters"
        names = {
            "n_groups": wording.given.get("Subjects", wording.name(clusters)),
            "n_obs": wording.given.get("Rows", wording.name("Observations")),
        }
        return names if self.rows is None and not self.crossed else {"n_obs": names["n_obs"]}

    def mismatch(self, other: "Groups") -> str:
        """Why a label may not mean the same cluster in both; empty if it does."""
        if (self.rows is None) != (other.rows is None):
            return "one has `groups`, and the other takes each row for a cluster"
        if self.rows is not None and other.rows is not None:
            shared = [name for name in self.covariates if name in other.covariates]
            can_align = shared and self.rows.is_unique and other.rows.is_unique
            if not (self.rows.equals(other.rows) or can_align):
                return "they have no `groups`, and their tables have other rows"
            for name in shared:
                if _differ(self.covariates[name], other.covariates[name]):
                    return f"they have no `groups`, and rows with the same index differ in {name}"
        if self.columns and other.columns and self.columns != other.columns:
            return f"one has groups {listing(self.columns)}, and the other {listing(other.columns)}"
        return ""


def _repeated_times(panel: Panel) -> int:
    return int(np.count_nonzero(panel.steps.repeating))


def _differ(ours: pd.Series, theirs: pd.Series) -> bool:
    ours, theirs = ours.align(theirs, join="inner")
    known = ours.notna().to_numpy() & theirs.notna().to_numpy()
    return bool((ours.to_numpy(object)[known] != theirs.to_numpy(object)[known]).any())
