"""The plain facts behind a result. The classes that users hold only label them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pandas as pd

from gee.base.errors import DataError, listing
from gee.data.selection import Selection
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression
from gee.inference.response import Response
from gee.report.estimates import Measure
from gee.results.specification import Specification
from gee.sandwich.solution import Solution


class Pooling(Protocol):
    """Rules that make one answer of those from several data sets."""

    def pool(self, parts: Sequence[Quantities]) -> Quantities: ...

    def pool_each(self, parts: Sequence[Quantities]) -> Quantities:
        """As `pool`, but with no matrix between the quantities, so there can be any number."""


@dataclass(frozen=True, eq=False)
class Groups:
    """What the clusters' labels are: the values of `columns`, or else positions in `rows`."""

    columns: tuple[str, ...] = ()
    rows: pd.Index | None = None

    @classmethod
    def of(cls, selection: Selection) -> "Groups":
        recipe = selection.recipe
        if recipe.groups or not isinstance(selection.given, pd.DataFrame):
            return cls(tuple(name for name in recipe.groups if name not in recipe.arrays))
        return cls(rows=selection.given.index)

    def mismatch(self, other: "Groups") -> str:
        """Why a label may not mean the same cluster in both; empty if it does."""
        if (self.rows is None) != (other.rows is None):
            return "one has `groups`, and the other takes each row for a cluster"
        if self.rows is not None and not self.rows.equals(other.rows):
            return "they have no `groups`, and their tables have other rows"
        if self.columns and other.columns and self.columns != other.columns:
            return f"one has groups {listing(self.columns)}, and the other {listing(other.columns)}"
        return ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """What every result holds.

    Attributes:
        model: The model as a footnote names it, if not by the `title`.
        about: Facts for the summary that the footnote repeats.
        keys: Further columns that label the rows.
        terms: The positions that each term of a formula takes.
        statistics: The columns of `glance`.
        response: The design and the outcome, where there was a formula.
        measure: What the estimates are, if they are not coefficients.
        exponentiable: Whether exponentiating them could mean anything.
    """

    names: tuple[str, ...]
    quantities: Quantities
    title: str
    model: str = ""
    about: Mapping[str, str] = field(default_factory=dict)
    keys: Mapping[str, Any] = field(default_factory=dict)
    terms: Mapping[str, Sequence[int]] = field(default_factory=dict)
    statistics: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    response: Response | None = None
    measure: Measure | None = None
    exponentiable: bool = True
    pooling: Pooling | None = None
    groups: Groups = field(default_factory=Groups)

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of rows, clusters and imputations, as far as they are known."""
        names = ("n_groups", "n_obs", "n_imputations")
        known = self.glance()
        return {name: known[name] for name in names if name in known}

    def glance(self) -> dict[str, Any]:
        return dict(self.statistics)

    def regressions(self) -> Sequence[Regression]:
        """The model behind predictions and means: one for each imputed data set."""
        raise DataError("These fits have no formula, so no predictions or means.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Fit(Record):
    """The record of one solved equation."""

    solution: Solution
    specification: Specification
    n_dropped: int = 0

    @property
    def n_groups(self) -> int:
        return self.solution.clustering.count(self.solution.n_groups)

    def glance(self) -> dict[str, Any]:
        leading = {
            n: self.statistics[n] for n in ("family", "link", "corr") if n in self.statistics
        }
        return leading | {
            "n_obs": self.solution.n_obs,
            "n_groups": self.n_groups,
            "n_dropped": self.n_dropped,
            "n_params": len(self.names),
            "cov_type": self.quantities.covariance.method.name,
            **self.statistics,
        }
