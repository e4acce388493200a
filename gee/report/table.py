"""Several models side by side."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike

import pandas as pd

from gee.report.estimates import Presented, Trail, abbreviations, outline, with_intervals
from gee.report.export import export_table
from gee.report.sheet import Line, Sheet, Span, plain
from gee.report.summary import display


@dataclass(frozen=True, eq=False)
class ModelColumn:
    """One model's part of a table."""

    name: str
    shown: Presented
    counts: Mapping[str, int]


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """The result of `gee.table`. It shows as text at a prompt, and as HTML in a notebook."""

    _sheet: Sheet
    _frame: pd.DataFrame
    _tidy: pd.DataFrame

    @property
    def footnote(self) -> str:
        """The abbreviations, and the sentences on each model and its inference."""
        return plain(" ".join(self._sheet.notes))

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
    models: Sequence[ModelColumn],
    title: str,
    notes: Sequence[str],
    p_values: bool,
    digits: int | None,
) -> Table:
    ratios = [model.shown for model in models if model.shown.measure.is_ratio]
    fewest = max((shown.shared_decimals() for shown in ratios), default=0)
    columns = [column for model in models for column in _columns(model, p_values, digits, fewest)]
    cells = _intercepts_first(_across([column.cells for column in columns]), models)
    counts = _across([column.counts for column in columns])

    lines = outline(cells, len(columns))
    for position, (trail, texts) in enumerate(counts.items()):
        lines.append(Line([*trail, *texts], ruled=position == 0))
    headings = [["Term"], *(column.heading for column in columns)]
    model_align = "cr" if p_values else "c"
    align = "l" + model_align * len(models)
    notes = [*abbreviations([model.shown for model in models]), *notes]
    sheet = Sheet(title, headings, lines, align, notes, [Span(len(model_align))] * len(models))

    labels = pd.Index([plain(": ".join(trail)) for trail in (*cells, *counts)], name="Term")
    names = [column.name for column in columns]
    frame = pd.DataFrame([*cells.values(), *counts.values()], labels, names)
    tidy = pd.concat(map(_numbers, models), ignore_index=True)
    return Table(sheet, frame, tidy)


def _columns(
    model: ModelColumn, p_values: bool, digits: int | None, fewest: int
) -> Iterator[_Column]:
    """Ratios have no units, so all models give theirs the `fewest` decimals or more."""
    printed = model.shown.printed(digits, fewest if model.shown.measure.is_ratio else 0)
    measure = f"{model.shown.measure.name} ({model.shown.interval})"
    heading = [model.name, measure] if model.name else [measure]
    cells = with_intervals(printed)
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


def _numbers(model: ModelColumn) -> pd.DataFrame:
    labels = {row.position: row.label for row in model.shown.rows if row.position is not None}
    table = model.shown.tidy.iloc[list(labels)]
    table.insert(0, "model", model.name or "Model 1")
    table.insert(2, "label", list(labels.values()))
    table.insert(3, "measure", model.shown.measure.name)
    return table
