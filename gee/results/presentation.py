"""How any result becomes a file or a plot."""

from collections.abc import Callable
from inspect import signature
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.inference.response import Response
from gee.report.estimates import Presented, estimates_sheet
from gee.report.export import export_table
from gee.results.labels import (
    ESTIMATE,
    EXPONENTIATED,
    Labels,
    Wording,
    coefficient_rows,
    ratio_measure,
)
from gee.results.maketables import MaketablesHooks
from gee.results.plots import Look, plot_forest


class Presentation(MaketablesHooks):
    """The part of `Estimates` that faces a reader."""

    if TYPE_CHECKING:
        _names: tuple[str, ...]
        _title: str

        def tidy(self, level: float, exponentiate: bool) -> pd.DataFrame: ...
        def _method(self) -> str: ...

    def export(
        self,
        path: str | PathLike[str],
        level: float = 0.95,
        exponentiate: bool = False,
        *,
        labels: Labels = None,
        digits: int | None = None,
        title: str | None = None,
    ) -> None:
        """Write the estimates in the format of the path's suffix.

        Args:
            path: `.csv`, `.xlsx` and `.parquet` hold `tidy()` at full precision. `.md`, `.html`,
                `.tex` and `.docx` hold a table for a paper, which the last three arguments shape.
            level: The confidence level.
            exponentiate: Whether the estimate and its limits become ratios. `std_error` stays on
                the log scale.
            labels: Text to show for a variable, a level, a (variable, level) pair or a term.
            digits: The decimals. By default two, or what a row's interval calls for.
            title: The caption, or `""` for none.
        """
        shown = self._presented(level, exponentiate, Wording.of(labels))
        sheet = estimates_sheet(
            shown, self._title if title is None else title, self._footnote(), digits
        )
        export_table(shown.tidy, sheet, path)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: Any = None,
        level: float = 0.95,
        exponentiate: bool = False,
        labels: Labels = None,
        **options: Any,
    ) -> Any:
        """Draw a plot, and return its matplotlib axes.

        Args:
            kind: `"forest"`, the default except for means over time, which draw
                `"trajectories"`. A GEE fit also has `"trajectories"` (of subjects),
                `"residuals"`, `"correlation"` and `"influence"`.
            ax: The axes to draw on. By default, those of a new figure.
            level: The confidence level.
            exponentiate: Whether to show ratios, which a forest plot puts on a log axis.
            labels: As for `export`.
            **options: For a forest plot, `terms` (those to show) and `intercept=True`. For
                trajectories of means, `x` (the variable to draw along). For those of subjects,
                `by` (a column to colour by) and `subjects` (how many to draw; 100).
        """
        plots = self._plots()
        kind = next(iter(plots)) if kind is None else choose("kind", kind, plots)
        accepted = list(signature(plots[kind]).parameters)[2:]
        if unknown := [name for name in options if name not in accepted]:
            raise DataError(
                f"plot({kind!r}) does not take {listing(unknown)}. "
                f"Its options are: {listing(accepted) or 'none'}."
            )
        return plots[kind](self, Look(ax, level, exponentiate, Wording.of(labels)), **options)

    @property
    def _response(self) -> Response | None:
        """The design, family and link, if the estimates are a regression's coefficients."""
        return None

    @property
    def _outcome_name(self) -> str:
        if self._response is None:
            return self._title
        first, *failures = (each.text for each in self._response.design.formula.outcome)
        return f"Proportion of {first}" if failures else first

    def _presented(self, level: float, exponentiate: bool, wording: Wording) -> Presented:
        response, measure = self._response, ESTIMATE
        if exponentiate:
            measure = (response and ratio_measure(response)) or EXPONENTIATED
        rows = coefficient_rows(self._names, response, wording)
        return Presented(self.tidy(level, exponentiate), rows, measure, level)

    def _plots(self) -> dict[str, Callable[..., Any]]:
        """Each kind of plot, with the default first."""
        return {"forest": plot_forest}

    def _glance(self) -> dict[str, Any]:
        return {}

    def _model_text(self) -> str:
        return self._title

    def _footnote(self) -> str:
        facts = self._glance()
        counts = f" {facts['n_obs']:,} rows in {facts['n_groups']:,} clusters." if facts else ""
        return self._method() + counts
