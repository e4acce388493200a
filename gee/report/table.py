"""Several models side by side."""

from collections.abc import Mapping, Sequence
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


def side_by_side(
    models: Sequence[ModelColumn], title: str, p_values: bool, digits: int | None
) -> Table:
    headings, names, columns = [["Term"]], [], []
    totals: list[dict[Trail, str]] = []
    for model in models:
        printed = model.shown.printed(digits)
        heading = f"{model.shown.measure.name} ({model.shown.interval})"
        headings.append([model.name, heading] if model.name else [heading])
        names.append(" ".join(headings[-1]))
        columns.append(
            {t: f"{cell['estimate']} ({cell['interval']})" for t, cell in printed.items()}
        )
        totals.append({(name,): f"{count:,}" for name, count in model.counts.items()})
        if p_values:
            headings.append(["p"])
            names.append(f"{model.name} p".strip())
            columns.append({trail: cell.get("p", "") for trail, cell in printed.items()})
            totals.append({})
    intercepts = {r.trail for m in models for r in m.shown.rows if r.baseline and not r.trail[1:]}
    cells, counts = _across(columns), _across(totals)
    cells = {trail: cells[trail] for trail in sorted(cells, key=lambda t: t not in intercepts)}
    lines = list(outline(cells, len(columns)))
    lines += [Line([*name, *row], ruled=not at) for at, (name, row) in enumerate(counts.items())]
    notes = [*abbreviations([model.shown for model in models]), *_methods(models)]
    labels = pd.Index([": ".join(trail) for trail in (*cells, *counts)], name="Term")
    return Table(
        Sheet(title, headings, lines, "l" + ("cr" if p_values else "c") * len(models), notes),
        pd.DataFrame([*cells.values(), *counts.values()], labels, names),
        pd.concat(map(_numbers, models), ignore_index=True),
    )


def _across(columns: Sequence[Mapping[Trail, str]]) -> dict[Trail, list[str]]:
    trails = dict.fromkeys(trail for column in columns for trail in column)
    return {trail: [column.get(trail, "") for column in columns] for trail in trails}


def _methods(models: Sequence[ModelColumn]) -> list[str]:
    users: dict[str, list[str]] = {}
    for model in models:
        users.setdefault(model.method, []).append(model.name)
    if len(users) == 1:
        return list(users)
    return [f"{', '.join(names)}: {method}" for method, names in users.items()]


def _numbers(model: ModelColumn) -> pd.DataFrame:
    labels = {row.position: row.label for row in model.shown.rows if row.position is not None}
    table = model.shown.tidy.iloc[list(labels)]
    table.insert(0, "model", model.name or "Model 1")
    table.insert(2, "label", list(labels.values()))
    table.insert(3, "measure", model.shown.measure.name)
    return table
