"""`gee.fit_many`."""

import warnings
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import spans
from gee.base.errors import DataError, GEEError, GEEWarning, listing, show, warn
from gee.base.progress import track
from gee.fitting import fit
from gee.formula.design import Design
from gee.many.batches import Batches
from gee.many.outcomes import Outcomes, read_outcomes
from gee.many.result import Fits, ManyResult
from gee.results.facts import specification_facts
from gee.results.formula_fit import MarginalFit
from gee.sandwich.estimators import Request

# The options that choose rows and build columns, whatever the outcome is.
OF_DESIGN = ("groups", "time", "offset", "exposure", "weights", "weight_kind", "strata", "missing")


def fit_many(
    formula: str,
    data: Any,
    *,
    outcomes: Any,
    groups: Any,
    progress: bool | None = None,
    **options: Any,
) -> ManyResult:
    """Fit one model to each of many outcomes.

    Each has its own α, φ, missing values, covariance and df, and equals its `gee.fit`. One that
    fails has NaN estimates and an `error` that says why, and does not stop the rest.

    Args:
        formula: The right side alone, such as `"~ treat * C(visit)"`.
        data: Any table in memory that `gee.fit` takes.
        outcomes: The names of its columns, or a matrix or table with a row for each of its rows
            and a column for each outcome.
        groups: The clusters, as for `gee.fit`.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.
        **options: Any other arguments of `gee.fit`, which apply to every outcome.

    Raises:
        DataError: The design or an argument cannot be used, whatever the outcome.
    """
    if not isinstance(formula, str) or not formula.lstrip().startswith("~"):
        raise DataError(
            f"fit_many takes a formula with no left side, such as '~ treat * visit', not "
            f"{formula!r}. Name the left sides in `outcomes`."
        )
    options = {"groups": groups, **options}
    found = read_outcomes(outcomes, data, [formula, *options.values()])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", GEEWarning)
        study = _Study(formula, found, options)
        fits = study.fit_all(progress)
    notes = (*study.template.study.warnings, *_tallies(found.labels, fits))
    about = {} if study.refusal else specification_facts(study.template.specification)
    about.pop("Event", None)
    warn(*notes)
    return ManyResult(formula, notes, found.labels, fits, about)


class _Study:
    """The design, learned once from a fit to a stand-in outcome.

    Attributes:
        refusal: Why the whole model could not be fitted to it, if `template` has the design only.
    """

    def __init__(self, formula: str, outcomes: Outcomes, options: dict[str, Any]) -> None:
        self.formula = formula
        self.outcomes = outcomes
        self.options = options
        self.refusal: GEEError | None = None
        self.drops_missing = str(options.get("missing")).lower() != "raise"
        chosen = {name: options[name] for name in ("cov", "df") if name in options}
        self.request = Request(**chosen)

        # Every built-in family takes these values, and no term can separate them.
        values = np.random.default_rng(0).uniform(0.3, 0.7, len(outcomes.covariates))
        if self.drops_missing:
            values[~outcomes.rows_with_any()] = np.nan
        stand_in = outcomes.with_column("outcome", values)
        resampled = self.request.cov in ("jackknife", "bootstrap")
        try:
            self.template = self._fit(
                *stand_in, options | {"cov": "robust"} if resampled else options
            )
        except GEEError as error:
            self.refusal = error
            of_design = {name: options[name] for name in OF_DESIGN if name in options}
            self.template = self._fit(*stand_in, of_design)

    def fit_all(self, progress: bool | None) -> Fits:
        outcomes = self.outcomes
        fits = Fits(len(outcomes.labels))
        batches = Batches(self.template, self.request, self.drops_missing)
        size = 0 if self.refusal else batches.size
        if not self.refusal:
            fits.places(self.template.names)
        parts = spans(len(outcomes.labels), size)
        for part in track(parts, "Outcomes", progress, len(parts)):
            left = np.arange(part.start, part.stop)
            if size:
                together = left[outcomes.numeric[part] & ~outcomes.in_model[part]]
                left = np.setdiff1d(left, batches.fit(outcomes.numbers(together), together, fits))
            for number in left:
                self._fit_alone(number, fits)
        if self.refusal and (fits.facts["error"] == str(self.refusal)).all():
            raise self.refusal
        if not fits.terms:
            fits.places(self.template.names)
        return fits

    def _fit(self, name: str, frame: pd.DataFrame, options: dict[str, Any]) -> MarginalFit:
        left = name if name.isidentifier() and not iskeyword(name) else f"`{name}`"
        return fit(f"{left} {self.formula}", frame, progress=False, **options).record

    def _fit_alone(self, number: int, fits: Fits) -> None:
        try:
            record = self._fit(*self.outcomes.beside_covariates(number), self.options)
            lost = _lost_terms(record.study.design, self.template.study.design)
            quantities = record.quantities
            estimates = quantities.values, quantities.se, quantities.df
        except (GEEError, np.linalg.LinAlgError) as error:
            fits.facts["error"][number] = str(error)
            return
        terms = number, fits.places(record.names)
        fits.params[terms], fits.se[terms], fits.df[terms] = estimates
        shared = self.template.study.warnings
        own = [warning for warning in record.all_warnings if warning not in shared]
        if lost:
            own.append(f"No row with this outcome informs {listing(lost)}.")
        facts = record.glance() | {"warning": " ".join(own) or None}
        for name in fits.facts.keys() & facts.keys():
            fits.facts[name][number] = facts[name]


def _lost_terms(own: Design, shared: Design) -> list[str]:
    """The terms of levels with no outcome. Raises if the others then mean something else."""
    lost = [name for name in shared.names if name not in own.names]
    if not lost:
        return []
    absent = {}
    for text, coding in shared.codings.items():
        if coding.levels is not None and (kept := own.codings[text].levels) is not None:
            absent[text] = [level for level in coding.levels.tolist() if level not in kept]
    parts = [f"{text}[{t}{level}]" for text in absent for level in absent[text] for t in ("", "T.")]
    if all(any(part in name for part in parts) for name in lost):
        return lost
    where = "; ".join(f"{text} is {listing(levels)}" for text, levels in absent.items() if levels)
    raise DataError(
        f"The outcome is missing wherever {where or 'a term varies'}, so its coefficients would "
        "not mean what those of the other outcomes do. Fit it alone, or choose another reference."
    )


def _tallies(labels: pd.Index, fits: Fits) -> list[str]:
    notes = []
    for column, what in (("error", "could not be fitted"), ("warning", "had a warning")):
        messages = fits.facts[column]
        if len(found := np.flatnonzero(pd.notna(messages))):
            notes.append(
                f"{len(found):,} of {len(labels):,} outcomes {what}: see {column!r} in glance(). "
                f"For {show(labels[found[0]])}: {messages[found[0]]}"
            )
    return notes
