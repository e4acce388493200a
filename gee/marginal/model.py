"""A marginal model as the user chose it, assembled from its parts and solved on a study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, SeparationError, listing
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.independence import Independence
from gee.correlation.odds_ratios import LocalOddsRatios, OddsRatios
from gee.correlation.structure import Association, Correlation
from gee.correlation.unstructured import StandardizedUnstructured, can_standardize
from gee.data.people import as_people, has_counts
from gee.data.recipe import Recipe
from gee.data.study import Study
from gee.families.links import Link
from gee.families.multinomial import Multinomial, Ordinal
from gee.families.names import AnyFamily
from gee.families.scalar import Binomial, Family
from gee.marginal.binary_covariance import BinaryCovariance, not_binary
from gee.marginal.categorical_covariance import MultinomialCovariance, OddsRatioCovariance
from gee.marginal.categorical_mean import CategoricalMean
from gee.marginal.conventions import Convention
from gee.marginal.covariance import WorkingCovariance
from gee.marginal.curve_pilot import curve_mean
from gee.marginal.dispersion import Dispersion, LogLinearDispersion
from gee.marginal.equation import Equation
from gee.marginal.mean import Mean
from gee.marginal.penalty import PENALTIES, Penalty
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.scoring import Control, solve
from gee.marginal.solution import MarginalSolution
from gee.marginal.variance import Variance, variance_of

RUNNING = 1e-4  # The share of the largest move from which a term is named as separated.


@dataclass(frozen=True)
class Model:
    """`remedies` are the penalties that an error for separation may suggest."""

    family: AnyFamily
    link: Link
    structure: Association
    dispersion: float | None = None
    convention: Convention = field(default_factory=Convention)
    penalty: Penalty = field(default_factory=Penalty)
    remedies: tuple[str, ...] = tuple(PENALTIES)
    start: Any = None
    tol: float = 1e-8
    max_iter: int = 200
    progress: bool | None = None

    def checked(self, has_groups: bool, has_time: bool) -> "Model":
        """The model to solve, or an error for a pair of options that is not defined."""
        family = self.family
        corr = self.structure
        if not has_groups and not isinstance(corr, Independence):
            raise DataError(
                f"groups=None says that rows are independent, so corr={corr.name!r} has nothing "
                "to correlate. Name the cluster column in `groups`."
            )
        if not self.penalty.applies_to(family):
            raise DataError(
                f"penalty={self.penalty.name.lower()!r} is for binary and count outcomes, not the "
                f"{family.name} family."
            )
        if isinstance(family, Multinomial) and not isinstance(corr, Independence):
            if self.convention.corrects_leverage:
                raise DataError(
                    f"convention={self.convention.name!r} corrects correlations, and is not "
                    f"defined for the odds ratios of {family.name} categories. Leave it out."
                )
            return replace(self, structure=_local_odds_ratios(family, corr, has_time))
        if isinstance(corr, OddsRatios):
            self._require_binary(corr)
        return self

    def _require_binary(self, corr: OddsRatios) -> None:
        if not isinstance(self.family, Binomial):
            raise DataError(
                "gee.OddsRatios is for family='binomial', 'ordinal' or 'nominal', and not "
                f"{self.family.name!r}. Use corr={corr.structure!r}."
            )
        given = {
            "`scores`": corr.scores is not None,
            "`penalty`": self.penalty.active,
            "`convention`": self.convention != Convention(),
        }
        for name, is_given in given.items():
            if is_given:
                raise DataError(
                    f"{name} is not defined for a binary outcome under gee.OddsRatios. "
                    "Leave it out."
                )

    def reading(self, recipe: Recipe) -> "Model":
        """The model whose structure has the recipe's names for its columns."""
        return replace(self, structure=self.structure.on_columns(recipe.subgroups, recipe.time))

    @property
    def fits_people(self) -> bool:
        """Whether the working α is between the people in binomial counts, and not their rows."""
        asked = self.structure.period is not None or self.convention.corrects_leverage
        return self.structure.takes_counts and asked

    def has_people(self, study: Study, weight_kind: str | None) -> bool:
        """Whether an ICC is to be had from binomial counts, although their rows are fitted."""
        takes_counts = self.structure.takes_counts and self.convention.takes_counts
        return takes_counts and not self.fits_people and has_counts(study, weight_kind)

    def with_people(self, study: Study, weight_kind: str | None) -> Study:
        """The study, with any binomial counts as people if the model `fits_people`."""
        if not (self.fits_people and has_counts(study, weight_kind)):
            return study
        if self.convention.takes_counts:
            return as_people(study)
        raise DataError(
            f"convention={self.convention.name!r} correlates rows of counts, and gee.Periods the "
            "people in them. Leave out `convention`."
        )

    def solve(
        self, study: Study, kind: Callable[..., MarginalSolution] = MarginalSolution
    ) -> MarginalSolution:
        equation, control, basis, start = self.pose(study)
        return kind(solve(equation, control, start), control, basis)

    def pose(self, study: Study) -> tuple[Equation, Control, Array, Array | None]:
        """The equation, how to solve it, the basis of its parameters, and any start."""
        mean, covariance = self._parts(study)
        basis, metric = mean.coordinates(study.basis, study.metric)
        names = mean.names(study.design.names)
        covariance = covariance.prepared(study.blocks, study.selection.visits)
        equation = Equation(study.blocks, metric, mean, covariance, self.penalty)
        control = self.control(basis, metric, names)
        start = None if self.start is None else np.linalg.solve(basis, _start(self.start, names))
        return equation, control, basis, start

    def control(self, basis: Array, metric: Array, names: list[str]) -> Control:
        """How to solve for the parameters of this `basis`."""
        remedies = [name for name in self.remedies if PENALTIES[name].applies_to(self.family)]
        separated = partial(_separation, basis, metric, names, remedies)
        return Control(self.tol, self.max_iter, separated, self.progress)

    def _parts(self, study: Study) -> tuple[Mean, WorkingCovariance]:
        family = study.outcome.family
        structure = self.structure
        if not isinstance(family, Multinomial):
            covariance = self._scalar_covariance(study, family, structure)
            if curve := study.design.formula.curve:
                return curve_mean(study, curve, family), covariance
            return ScalarMean(self.link, family, study.outcome.text), covariance
        design = study.design
        if study.dispersion:
            raise DataError(
                f"A formula for the dispersion has no meaning for {family.name} categories, whose "
                "probabilities fix their variance. Leave it out."
            )
        if design.formula.offsets and not family.takes_offset:
            raise DataError(f"An offset has no meaning for {family.name} categories. Remove it.")
        mapping = family.coefficient_map(len(design.names))
        mean = CategoricalMean(self.link, family, mapping, design.has_intercept)
        variance = Variance(family)
        fixed = self.dispersion or 1.0
        if isinstance(structure, LocalOddsRatios):
            return mean, OddsRatioCovariance(
                variance=variance, structure=structure, fixed_dispersion=fixed
            )
        return mean, MultinomialCovariance(
            variance=variance, structure=structure, fixed_dispersion=fixed
        )

    def _scalar_covariance(
        self, study: Study, family: Family, structure: Association
    ) -> WorkingCovariance:
        if isinstance(structure, OddsRatios):
            return self._binary_covariance(study, family, structure)
        assert isinstance(structure, Correlation)
        dispersion = Dispersion(self.convention)
        if study.dispersion:
            dispersion = LogLinearDispersion(self.convention, study.dispersion)
        if dispersion.size and self.convention.standardizes and can_standardize(structure):
            structure = StandardizedUnstructured()
        return ScalarCovariance(
            variance=variance_of(family),
            structure=self.convention.adapt(structure),
            fixed_dispersion=self.dispersion,
            convention=self.convention,
            dispersion_model=dispersion,
        )

    def _binary_covariance(
        self, study: Study, family: Family, structure: OddsRatios
    ) -> BinaryCovariance:
        if study.design.formula.has_trials:
            raise not_binary()
        if study.dispersion:
            raise DataError(
                "A formula for the dispersion is not defined under gee.OddsRatios, where a row's "
                "probability fixes its variance. Leave it out."
            )
        fixed = self.dispersion or 1.0
        return BinaryCovariance(
            variance=Variance(family), structure=structure, fixed_dispersion=fixed
        )


def _local_odds_ratios(family: Multinomial, corr: Association, has_time: bool) -> LocalOddsRatios:
    if not isinstance(corr, Exchangeable | OddsRatios) or corr.alpha is not None:
        given = repr(corr.name) if corr.alpha is None else "a given `alpha`"
        raise DataError(
            f"The {family.name} family takes corr='independence', 'exchangeable' or "
            f"gee.OddsRatios('unstructured'), whose odds ratios it estimates; {given} is not "
            "defined for it."
        )
    pairs = corr if isinstance(corr, OddsRatios) else OddsRatios()
    ordinal = isinstance(family, Ordinal)
    if pairs.scores == "even" and not ordinal:
        raise DataError("scores='even' needs categories in order. Use family='ordinal'.")
    return LocalOddsRatios(pairs, ordinal, has_time)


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


def _separation(
    basis: Array, metric: Array, names: list[str], penalties: list[str], step: Array
) -> SeparationError:
    to_solver = np.linalg.inv(basis)
    spread = np.sqrt(np.einsum("ij,ik,kj->j", to_solver, metric, to_solver, optimize=True))
    moved = np.abs(basis @ step) * spread
    running = [names[index] for index in np.flatnonzero(moved > RUNNING * moved.max())]
    terms = [name for name in running if not name.endswith("Intercept")] or running
    remedy = f"Use penalty={penalties[0]!r}, merge" if penalties else "Merge"
    return SeparationError(
        f"The estimate of {listing(terms)} is infinite (separation): it predicts some outcomes "
        f"perfectly, as when a level has no events or only zero counts. {remedy} sparse levels, "
        "or drop the term."
    )
