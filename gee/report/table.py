"""Several models side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

import pandas as pd

from gee.report.estimates import Presented, Trail, abbreviations, outline
from gee.report.export import export_table
from gee.report.sheet import Line, Sheet
from gee.report.summary import display


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """One model's part of a table."""

    name: str
    shown: Presented
    counts: Mapping[str, int]
    method: str


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The result of `gee.table`. It shows as text at a prompt, and as HTML in a notebook."""

    _sheet: Sheet
    _frame: pd.DataFrame
    _tidy: pd.DataFrame

    @property
    def footnote(self) -> str:
        """The abbreviations, and each model's correlation, covariance and df."""
        return " ".join(self._sheet.notes)

    def to_frame(self) -> pd.DataFrame:
        """The cells as text, with a row for each label and a column for each model."""
        return self._frame.copy()

    def tidy(self) -> pd.DataFrame:
        """The numbers at full precision, with a row for each `model` and `term`."""
        return self._tidy.copy()

    def export(self, path: str | PathLike[str]) -> None:
        """Write the table as .md, .html, .tex or .docx, or `tidy()` as .csv, .xlsx or .parquet."""
        export_table(self._tidy, self._sheet, path)

    def __repr__(self) -> str:
        return str(display("", {}, [self._sheet]))

    def _repr_html_(self) -> str:
        return display("", {}, [self._sheet]).html


@dataclass(frozen=True)
class _Column:
    heading: list[str]
    name: str  # In `to_frame()`.
    cells: Mapping[Trail, str]
    counts: Mapping[Trail, str]


def side_by_side(
    models: Sequence[ModelColumn], title: str, p_values: bool, digits: int | None
) -> Table:
    columns = [column for model in models for column in _columns(model, p_values, digits)]
    cells = _intercepts_first(_across([column.cells for column in columns]), models)
    counts = _across([column.counts for column in columns])

    lines = list(outline(cells, len(columns)))
    for position, (trail, texts) in enumerate(counts.items()):
        lines.append(Line([*trail, *texts], ruled=position == 0))
    headings = [["Term"], *(column.heading for column in columns)]
    model_align = "cr" if p_values else "c"
    align = "l" + model_align * len(models)
    notes = [*abbreviations([model.shown for model in models]), *_methods(models)]
    sheet = Sheet(title, headings, lines, align, notes, group_size=len(model_align))

    labels = pd.Index([": ".join(trail) for trail in (*cells, *counts)], name="Term")
    names = [column.name for column in columns]
    frame = pd.DataFrame([*cells.values(), *counts.values()], labels, names)
    tidy = pd.concat(map(_numbers, models), ignore_index=True)
    return Table(sheet, frame, tidy)


def _columns(model: ModelColumn, p_values: bool, digits: int | None) -> Iterator[_Column]:
    printed = model.shown.printed(digits)
    measure = f"{model.shown.measure.name} ({model.shown.interval})"
    heading = [model.name, measure] if model.name else [measure]
    cells = {trail: f"{cell['estimate']} ({cell['interval']})" for trail, cell in printed.items()}
    counts: dict[Trail, str] = {(name,): f"{count:,}" for name, count in model.counts.items()}
    yield _Column(heading, " ".join(heading), cells, counts)
    if p_values:
        cells = {trail: cell.get("p", "") for trail, cell in printed.items()}
        yield _Column(["p"], f"{model.name} p".strip(), cells, {})


def _across(columns: Sequence[Mapping[Trail, str]]) -> dict[Trail, list[str]]:
    """The rows that any column has, with blanks in the others."""
    trails = dict.fromkeys(trail for column in columns for trail in column)
    return {trail: [column.get(trail, "") for column in columns] for trail in trails}


def _intercepts_first(
    cells: dict[Trail, list[str]], models: Sequence[ModelColumn]
) -> dict[Trail, list[str]]:
    rows = [row for model in models for row in model.shown.rows]
    intercepts = {row.trail for row in rows if row.baseline and len(row.trail) == 1}
    order = sorted(cells, key=lambda trail: trail not in intercepts)
    return {trail: cells[trail] for trail in order}


def _methods(models: Sequence[ModelColumn]) -> list[str]:
    names_by_method: dict[str, list[str]] = {}
    for model in models:
        names_by_method.setdefault(model.method, []).append(model.name)
    if len(names_by_method) == 1:
        return list(names_by_method)
    return [f"{', '.join(names)}: {method}" for method, names in names_by_method.items()]


def _numbers(model: ModelColumn) -> pd.DataFrame:
    labels = {row.position: row.label for row in model.shown.rows if row.position is not None}
    table = model.shown.tidy.iloc[list(labels)]
    table.insert(0, "model", model.name or "Model 1")
    table.insert(2, "label", list(labels.values()))
    table.insert(3, "measure", model.shown.measure.name)
    return table
