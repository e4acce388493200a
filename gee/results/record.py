"""The plain facts behind a result. The classes that users hold only label them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.inference.nulls import Null
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression
from gee.inference.response import Response
from gee.report.estimates import Measure, Presented, Row
from gee.results.groups import Groups
from gee.results.labels import coefficient_rows, keyed_rows, moved, ratio_measure, shared_ratio
from gee.results.specification import Specification
from gee.results.wording import Wording
from gee.sandwich.solution import Solution


class Pooling(Protocol):
    """Rules that make one answer of those from several data sets."""

    def pool(self, parts: Sequence[Quantities]) -> Quantities: ...

    def pool_each(self, parts: Sequence[Quantities], level: float) -> Array:
        """Estimates, errors and limits, with no matrix between them, so there can be any number."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Record:
    """What every result holds.

    Attributes:
        subject: What follows "Differences in" or "Odds ratios for" in a caption.
        model: What follows "was modelled by" in a footnote, such as "a logistic GEE". A feature
            adds its clause with `phrase(model, ", weighted by ", name_of(column))`.
        about: Facts for the summary, which the footnote repeats as "Name: fact."
        origin: The footnote's sentences, for estimates that come from other results.
        layout: The rows' labels, where neither the keys nor the formula give them.
        keys: Further columns that label the rows.
        columns: Further numbers for each row.
        nulls: What each row is tested against, if `test` chose that.
        terms: The positions that each term of a formula takes.
        statistics: The columns of `glance`.
        response: The design and the outcome, where there was a formula.
        measure: What the estimates are, if they are not coefficients.
        measures: What each is, where they come from several results.
        ratio: What they are once exponentiated, where no formula says.
        exponentiable: Whether exponentiating them could mean anything.
    """

    names: tuple[str, ...]
    quantities: Quantities
    title: str
    subject: str = ""
    model: str = ""
    about: Mapping[str, str] = field(default_factory=dict)
    origin: tuple[str, ...] = ()
    layout: Sequence[Row] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, Array] = field(default_factory=dict)
    nulls: tuple[Null | None, ...] = ()
    terms: Mapping[str, Sequence[int]] = field(default_factory=dict)
    statistics: Mapping[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    response: Response | None = None
    measure: Measure | None = None
    measures: tuple[Measure | None, ...] = ()
    ratio: Measure | None = None
    exponentiable: bool = True
    pooling: Pooling | None = None
    groups: Groups = field(default_factory=Groups)

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of rows, clusters and imputations, as far as they are known."""
        names = ("n_groups", "n_obs", "n_imputations")
        known = self.glance()
        return {name: known[name] for name in names if name in known}

    @property
    def has_no_effect_value(self) -> bool:
        """False for means: no one asks if one is zero."""
        return self.measure is None or self.measure.null is not None

    @property
    def all_warnings(self) -> tuple[str, ...]:
        """Those of the data, the model and the covariance, which all that is derived repeats."""
        return tuple(dict.fromkeys(self.warnings + self.quantities.covariance.warnings))

    @property
    def positions(self) -> dict[str, Sequence[int]]:
        """Where each estimate stands, and all those of each term."""
        return {**self.terms, **{name: [at] for at, name in enumerate(self.names)}}

    def glance(self) -> dict[str, Any]:
        return dict(self.statistics)

    def statement(self) -> str:
        """A sentence on what the estimates are, where their heading does not say enough."""
        return ""

    def labelled_rows(self, named: bool = True) -> Sequence[Row]:
        """The rows of its table, as phrases. `named` is False where each key has a heading."""
        if self.layout:
            return self.layout
        if self.measure is not None:
            return keyed_rows(self.keys, named)
        return coefficient_rows(self.names, self.response)

    @property
    def ratio_measure(self) -> Measure | None:
        """What exponentiated coefficients are, if they are ratios of anything."""
        if self.measure is not None:
            return None
        return ratio_measure(self.response) if self.response else self.ratio

    def take(self, rows: Array) -> "Record":
        """The record of some of the rows."""
        measures = tuple(self.measures[row] for row in rows if self.measures)
        return Record(
            **self.members_at(rows),
            layout=self.layout_at(rows),
            title=self.title,
            model=self.model,
            about=self.about,
            origin=self.origin,
            response=self.response,
            ratio=self.ratio,
            statistics=self.counts,
            warnings=self.all_warnings,
            measure=shared_ratio(measures) if measures else self.measure,
            measures=measures,
            exponentiable=self.exponentiable,
            groups=self.groups,
        )

    def members_at(self, rows: Array) -> dict[str, Any]:
        """The members that run over the rows, at some of them."""
        return {
            "names": tuple(self.names[row] for row in rows),
            "quantities": self.quantities.take(rows),
            "keys": {name: values[rows] for name, values in self.keys.items()},
            "columns": {name: values[rows] for name, values in self.columns.items()},
            "nulls": tuple(self.nulls[row] for row in rows if self.nulls),
        }

    def layout_at(self, rows: Array) -> list[Row]:
        return moved(self.labelled_rows(), {row: at for at, row in enumerate(rows.tolist())})

    def arranged(self, shown: Presented, wording: Wording) -> Presented:
        """The usual table, or this kind of result's own."""
        return shown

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

    @property
    def all_warnings(self) -> tuple[str, ...]:
        quantities = self.quantities
        names = np.array(self.names)
        undefined = np.isnan(quantities.se)
        blind = quantities.covariance.blind
        alone = undefined & (blind.loaded(quantities.gradient) if blind else False)
        warnings = super().all_warnings
        if blind and alone.any() and 2 * blind.directions.shape[1] > self.n_groups:
            warnings += (
                f"One cluster alone determines each of {listing(names[alone])}, so their standard "
                "errors are NaN. With an effect for each cluster that is expected, and does no "
                "harm to the other terms, or to means over the clusters.",
            )
        elif alone.any():
            warnings += (
                f"One cluster alone determines {listing(names[alone])}, as when a single site has "
                "a treatment, so no sandwich can measure the uncertainty and the standard error is "
                "NaN. Drop the term, or merge its level with another.",
            )
        if (unanimous := undefined & ~alone).any():
            warnings += (
                f"Every cluster gives exactly the same estimate of {listing(names[unanimous])}, so "
                "the sandwich is zero and the standard error is NaN. cov='naive' still has one.",
            )
        return warnings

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
