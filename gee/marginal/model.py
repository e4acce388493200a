"""A checked GEE specification, and its solution on a study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, SeparationError, listing
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.independence import Independence
from gee.correlation.odds_ratios import LocalOddsRatios
from gee.correlation.structure import Correlation
from gee.data.study import Study
from gee.families.links import Link
from gee.families.multinomial import Multinomial, Ordinal
from gee.families.names import AnyFamily
from gee.families.scalar import Family
from gee.marginal.equation import Equation
from gee.marginal.multinomial import MultinomialEquation
from gee.marginal.scalar import ScalarEquation
from gee.marginal.scoring import Control, solve
from gee.marginal.solution import SolvedFirth, SolvedGEE
from gee.results.gee import GEEResult
from gee.sandwich.estimators import Request


@dataclass(frozen=True)
class Model:
    family: AnyFamily
    link: Link
    corr: Correlation
    dispersion: float | None = None
    geepack: bool = False
    firth: bool = False
    offers_firth: bool = True  # Whether an error may suggest it.
    start: Any = None
    tol: float = 1e-8
    max_iter: int = 200
    progress: bool | None = None

    def checked(self, has_groups: bool, has_time: bool) -> "Model":
        """The model to solve, or an error for a pair of options that is not defined."""
        family, corr = self.family, self.corr
        if not has_groups and not isinstance(corr, Independence):
            raise DataError(
                f"groups=None says that rows are independent, so corr={corr.name!r} has nothing "
                "to correlate. Name the cluster column in `groups`."
            )
        if self.firth and not _takes_firth(family):
            raise DataError(
                f"penalty='firth' is for binary and count outcomes, not the {family.name} family."
            )
        if not isinstance(family, Multinomial) or isinstance(corr, Independence):
            return self
        if not isinstance(corr, Exchangeable) or corr.alpha is not None:
            raise DataError(
                f"The {family.name} family takes corr='independence' or 'exchangeable', whose "
                f"odds ratios it estimates; {corr.name!r} is not defined for it."
            )
        return replace(self, corr=LocalOddsRatios(isinstance(family, Ordinal), has_time))

    def solve(
        self, study: Study, kind: Callable[..., SolvedGEE] = SolvedGEE
    ) -> tuple[SolvedGEE, tuple[str, ...], list[str]]:
        """The solution, the parameters' names, and any warnings."""
        equation, basis, names = self._equation(study)
        equation = equation.prepared(study.selection.visits)
        _check_held(equation)
        separated = partial(
            _separation,
            basis,
            equation.metric,
            names,
            self.offers_firth and _takes_firth(self.family),
        )
        control = Control(self.tol, self.max_iter, separated, self.progress)
        start = None if self.start is None else np.linalg.solve(basis, _start(self.start, names))
        root = solve(equation, control, start)
        solved = (SolvedFirth if self.firth else kind)(root, control, basis, self.dispersion)
        return solved, tuple(names), [*study.warnings, *_correlation_warnings(solved)]

    def _equation(self, study: Study) -> tuple[Equation, Array, list[str]]:
        family, names = study.outcome.family, study.design.names
        shared: dict[str, Any] = {"blocks": study.blocks, "link": self.link, "corr": self.corr}
        if not isinstance(family, Multinomial):
            firth = (self.dispersion or 1.0) if self.firth else 0.0
            equation = ScalarEquation(
                **shared,
                outcome=study.outcome.text,
                metric=study.metric,
                geepack=self.geepack,
                family=family,
                firth=firth,
            )
            return equation, study.basis, names
        if study.design.formula.offsets and not family.offset_sign:
            raise DataError("An offset has no meaning for nominal categories. Remove it.")
        mapping = family.coefficient_map(len(names))
        flat = mapping.reshape(-1, mapping.shape[2])
        basis = (
            flat.T
            @ (study.basis @ mapping).reshape(flat.shape)
            / np.square(flat).sum(axis=0)[:, None]
        )
        metric = flat.T @ (study.metric @ mapping).reshape(flat.shape)
        multinomial = MultinomialEquation(
            **shared,
            metric=metric,
            family=family,
            mapping=mapping,
            has_intercept=study.design.has_intercept,
        )
        return multinomial, basis, family.parameter_names(names)


def result_of(model: Model, study: Study, request: Request) -> GEEResult:
    solved, names, warnings = model.solve(study)
    clustered = bool(study.selection.recipe.groups)
    return GEEResult._from(
        solved,
        request,
        _names=names,
        _title="Generalized estimating equations" if clustered else "Quasi-likelihood GLM",
        _warnings=tuple(warnings),
        _dropped=study.selection.n_rows - solved.n_obs,
        _study=study,
    )


def _takes_firth(family: AnyFamily) -> bool:
    return isinstance(family, Family) and family.closed and np.isfinite(family.bounds[0])


def _start(start: Any, names: list[str]) -> Array:
    start = start.to_series() if isinstance(start, xr.DataArray) else start
    if isinstance(start, Mapping | pd.Series) and set(start.keys()) <= set(names):
        start = [start.get(name, 0.0) for name in names]
    try:
        values = np.asarray(start, dtype=float)
        if values.shape == (len(names),) and np.isfinite(values).all():
            return values
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"`start` needs {len(names)} finite numbers, or a dict by name, for {listing(names, 20)}."
    )


def _check_held(equation: Equation) -> None:
    corr, expected = equation.corr, len(equation.counts.pairs)
    if corr.alpha is None:
        return
    held = corr.held() if np.asarray(corr.alpha).dtype.kind in "iuf" else None
    if held is None or len(held) != expected or not np.isfinite(held).all():
        raise DataError(f"corr={corr.name!r} needs {expected} number(s) as `alpha` on these data.")
    if not corr.smallest_eigenvalue(held) > 1e-10:
        raise DataError(
            f"alpha={corr.alpha} does not give a valid {corr.name} correlation for clusters of up "
            f"to {corr.survey.largest:,} rows. Choose a value nearer zero."
        )


def _separation(
    basis: Array, metric: Array, names: list[str], takes_firth: bool, step: Array
) -> SeparationError:
    to_solver = np.linalg.inv(basis)
    spread = np.sqrt(np.einsum("ij,ik,kj->j", to_solver, metric, to_solver, optimize=True))
    moved = np.abs(basis @ step) * spread
    running = [name for name, each in zip(names, moved, strict=True) if each > 1e-4 * moved.max()]
    terms = [name for name in running if not name.endswith("Intercept")] or running
    remedy = "Use penalty='firth', merge" if takes_firth else "Merge"
    return SeparationError(
        f"The estimate of {listing(terms)} is infinite (separation): it predicts some outcomes "
        f"perfectly, as when a level has no events or only zero counts. {remedy} sparse levels, "
        "or drop the term."
    )


def _correlation_warnings(solved: SolvedGEE) -> list[str]:
    corr, alpha, unmended = solved.equation.corr, solved.point.alpha, solved.root.unmended
    assert alpha is not None
    warnings = []
    shown = None if unmended is None else (corr.to_user(unmended), corr.to_user(alpha))
    if isinstance(corr, LocalOddsRatios) and corr.estimate_before_mending is not None:
        shown = (
            corr.local_odds_ratios(corr.estimate_before_mending),
            corr.local_odds_ratios(corr.log_odds),
        )
    if shown:
        estimated, used = (listing([float(f"{value:.4g}") for value in each], 6) for each in shown)
        warnings.append(
            f"The estimate of the {corr.name} correlation, alpha = {estimated}, would make the "
            f"working correlation invalid (not positive definite) or nearly singular, so the fit "
            f"uses {used}. The estimates and their sandwich remain valid."
        )
    pairs, needed = solved.equation.counts.pairs, len(solved.estimate)
    if corr.alpha is None and not solved.equation.geepack and corr.survey.largest > 1:
        scarce = [
            name
            for name, n in zip(corr.labels(len(pairs)), pairs, strict=True)
            if n <= needed and (n or len(pairs) < 3)
        ]
        if scarce:
            warnings.append(
                f"Too few pairs of rows estimate the {corr.name} parameter {listing(scarce)} (it "
                f"takes more than the {needed} coefficients), so it is set to zero."
            )
    return warnings
