"""The user's table with a row for every subject at every visit that an MMRM has modelled."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.column import read_column, read_labels
from gee.columns.copies import positions_of
from gee.columns.frames import get_column, index_names
from gee.columns.labels import as_labels
from gee.data.attendance import Attendance, attendance
from gee.data.filling import source_rows, take_or_missing, visit_rows
from gee.data.new_rows import read_new_rows
from gee.data.recipe import Recipe
from gee.data.study import total_offset
from gee.repeated.result import MMRMFit


@dataclass(frozen=True, eq=False)
class Trial:
    """The subjects whose outcomes can be imputed. Arrays are (subject, visit).

    Attributes:
        frame: All of the user's rows and those that were absent, by subject and visit.
        owners: The place among `subjects` of each of its rows, or −1.
        rows: Positions in `frame`.
        y: The outcome, with NaN where it was not seen.
        left_out: The other subjects.
    """

    fit: MMRMFit
    frame: pd.DataFrame
    outcome: str
    subjects: pd.Index
    owners: Array
    rows: Array
    y: Array
    left_out: pd.Index

    @property
    def visits(self) -> pd.Index:
        return self.fit.solution.matrices.visits

    @property
    def after_last(self) -> Array:
        """The visits after each subject's last one seen."""
        return np.logical_and.accumulate(np.isnan(self.y[:, ::-1]), axis=1)[:, ::-1]

    def per_subject(self, name: str) -> tuple[Array, pd.Index]:
        """Each subject's value of a column, as a code into its levels, or −1 if it has none."""
        self.fit.study.selection.column(name)  # Its error says if a pickle has lost the column.
        labels = read_labels(name, get_column(self.frame, name))
        known = (labels.codes >= 0) & (self.owners >= 0)
        owners = self.owners[known]
        own = np.full(len(self.subjects), -1)
        own[owners] = labels.codes[known]
        if len(changing := owners[own[owners] != labels.codes[known]]):
            raise DataError(
                f"{name} changes within subjects, such as {show(self.subjects[changing[0]])}, but "
                "imputation needs one value for each. Make it constant."
            )
        present = np.unique(own[own >= 0])
        return np.where(own < 0, -1, np.searchsorted(present, own)), labels.levels[present]

    def predictors(self, name: str | None = None, donors: Array | None = None) -> Array:
        """The design along θ and then the offset, as (subject, visit, column).

        Each subject takes the value of the column `name` from the one at its place in `donors`.
        """
        study = self.fit.study
        design = study.design
        cells = self.frame.iloc[self.rows.ravel()].reset_index(drop=True)
        if name is not None:
            (position,) = positions_of(cells, [name])
            cells.isetitem(position, self.frame.iloc[:, position].array[self.rows[donors].ravel()])
        sample = read_new_rows(cells, study.selection, design)
        encoded = design.evaluate(design.formula.factors, sample.table, sample.size)
        x = design.fill(encoded, slice(None), np.empty((len(design.names), sample.size)))
        offset = total_offset(design.formula, sample.table, sample.size, design.state)
        columns = [x.T @ study.basis, np.zeros(sample.size) if offset is None else offset]
        return np.column_stack(columns).reshape(*self.rows.shape, -1)

    def completed(self, y: Array) -> pd.DataFrame:
        """The frame with these outcomes."""
        (position,) = positions_of(self.frame, [self.outcome])
        column = self.frame.iloc[:, position].to_numpy(copy=True)
        column[self.rows] = y
        frame = self.frame.copy()
        frame.isetitem(position, column)
        return frame


def read_trial(fit: MMRMFit) -> Trial:
    selection = fit.study.selection
    recipe = selection.recipe
    outcome = _outcome_column(fit)
    fit.regressions()[0].require_rowwise("at missed visits")
    given = selection.given
    levels = [name for name in index_names(given) if not positions_of(given, [name])]
    given = given.reset_index(levels or None, drop=not levels)
    values, missing = read_column(get_column(given, outcome))
    y = np.where(False if missing is None else missing, np.nan, np.asarray(values, float))
    used = fit.solution.matrices.used
    visits = _everyone(attendance(fit.rows.sample.panel, ~np.isnan(y), "impute()"), y, used[0])
    sources = [_sources(series, visits, recipe) for _, series in given.items()]
    covariates = {name: sources[positions_of(given, [name])[0]] for name in recipe.predictors}
    imputable = _with_covariates(given, covariates, visits, used)

    kept = visits.row >= 0
    kept[np.ix_(imputable, used)] = True
    unplaced = np.setdiff1d(np.arange(len(given)), visits.row)
    columns = [
        take_or_missing(series, np.append(source[kept], unplaced))
        for (_, series), source in zip(given.items(), sources, strict=True)
    ]
    y = np.append(np.where(visits.seen, y[visits.row], np.nan)[kept], y[unplaced])
    columns[positions_of(given, [outcome])[0]] = y
    frame = pd.DataFrame(dict(enumerate(columns))).set_axis(given.columns, axis=1)
    rows = (np.cumsum(kept).reshape(kept.shape) - 1)[np.ix_(imputable, used)]
    ids = visits.panel.ids
    codes = np.append(visits.subjects[np.nonzero(kept)[0]], ids.codes[unplaced])
    owners = pd.Index(visits.subjects[imputable]).get_indexer(codes)
    labels = ids.levels[visits.subjects].to_flat_index()
    return Trial(fit, frame, outcome, labels[imputable], owners, rows, y[rows], labels[~imputable])


def _outcome_column(fit: MMRMFit) -> str:
    """The column to fill in, or an error for a fit that says too little of missed visits."""
    selection = fit.study.selection
    recipe = selection.recipe
    outcome = recipe.formula.outcome[0]
    selection.samples.in_memory("Imputation")
    if recipe.arrays:
        raise DataError(
            f"Imputation adds rows, so {next(iter(recipe.arrays))} must be a column of the data "
            "and not an array beside them. Make it one, and fit again."
        )
    if recipe.weights or recipe.formula.lags:
        what = "`weights`" if recipe.weights else "lag()"
        raise DataError(f"Imputation is not defined with {what}. Fit the MMRM without it.")
    if outcome.source or fit.study.outcome.levels is not None:
        raise DataError(
            f"Imputation fills in a column of numbers, but the outcome is {outcome.text}. Make "
            "that such a column, and fit again."
        )
    return outcome.columns[0]


def _everyone(visits: Attendance, y: Array, first: int) -> Attendance:
    """All subjects, sorted. One who never came may have a row with no time, and it comes first."""
    ids = visits.panel.ids
    row = np.full((len(ids.levels), visits.row.shape[1]), -1)
    blank = np.flatnonzero((ids.codes >= 0) & np.isnan(y))
    row[ids.codes[blank], first] = blank
    row[visits.subjects] = visits.row
    subjects = np.unique(ids.codes[ids.codes >= 0])
    subjects = subjects[ids.levels[subjects].argsort()]
    row = row[subjects]
    return replace(visits, subjects=subjects, row=row, seen=(row >= 0) & ~np.isnan(y[row]))


def _sources(series: pd.Series, visits: Attendance, recipe: Recipe) -> Array:
    """The row from which each (subject, visit) takes this column's value, or −1."""
    name = str(series.name)
    if name in recipe.groups:
        return np.broadcast_to(visits.row.max(axis=1, keepdims=True), visits.row.shape)
    if name == recipe.time:
        return np.broadcast_to(visit_rows(visits), visits.row.shape)
    if name in recipe.predictors:
        codes = as_labels(*read_column(series)).codes
        missing = codes < 0
    else:
        # It may hold anything, such as lists. What only some visits record is not for copying.
        codes, _ = pd.factorize(series.map(repr) if series.dtype == object else series)
        missing = series.isna().to_numpy(copy=True)
        missing[visits.row[visits.seen]] = False
    source = source_rows(visits, codes, missing)
    return np.where(source < 0, visits.row, source)


def _with_covariates(
    given: pd.DataFrame, sources: dict[str, Array], visits: Attendance, used: Array
) -> Array:
    """The subjects who have every covariate. One who has it at only some visits is an error."""
    imputable = np.asarray((visits.row >= 0).any(axis=1))
    known = {}
    for name, source in sources.items():
        _, missing = read_column(get_column(given, name))
        known[name] = (source >= 0) if missing is None else (source >= 0) & ~missing[source]
        imputable &= known[name].any(axis=1)
    panel = visits.panel
    for name, cells in known.items():
        for subject, visit in np.argwhere(~cells[:, used] & imputable[:, None]):
            raise DataError(
                f"Imputation needs the column {name!r} at every visit, but it is unknown for "
                f"subject {show(panel.ids.levels[visits.subjects[subject]])} at "
                f"{panel.time_name} = {show(panel.visits[used[visit]])}. Only a column that is "
                "constant in the subject or fixed by the visit can be completed. Add its values, "
                "in rows with a NaN outcome for missed visits."
            )
    return imputable


def left_out_warnings(trial: Trial) -> list[str]:
    if not len(trial.left_out):
        return []
    return [
        f"{len(trial.left_out):,} subject(s) ({listing(trial.left_out, 3)}) have no value of some "
        "covariate, or no visit, so their outcomes are not imputed."
    ]
