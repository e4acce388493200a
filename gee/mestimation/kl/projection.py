"""`gee.kl_projection`."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gee.base.arrays import gram
from gee.base.errors import ConvergenceError, DataError
from gee.base.options import positive
from gee.columns.user_data import Function
from gee.inference.quantities import Quantities
from gee.mestimation.equations.search import Search
from gee.mestimation.kl.divergence import divergence
from gee.mestimation.kl.expectation import Expectation, as_frozen
from gee.mestimation.likelihood.arguments import Bounds, read_density
from gee.mestimation.likelihood.densities import Density, ScipyDensity
from gee.mestimation.likelihood.derivatives import Likelihood, Local
from gee.mestimation.likelihood.families import GUESS_VALUES, Family, Frozen, is_discrete
from gee.mestimation.likelihood.maximum import maximize
from gee.mestimation.likelihood.members import (
    RATIO_NOTE,
    DensityMembers,
    DensityRecord,
    FittedDensity,
)
from gee.results.estimates import Estimates
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF

BULK = 1e-14  # The least weight in the first search. The far tails can make its steps wild.
_INFINITE = (
    "The divergence from `g` to this model is infinite: it misses part of the support, or has "
    "tails too light. Choose another model, `start` or `fixed`."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ProjectionRecord(DensityRecord):
    divergence: float


class Projection(Estimates, DensityMembers):
    """The parameters θ* of the model that is closest to a distribution g."""

    record: ProjectionRecord

    @property
    def divergence(self) -> float:
        """The Kullback-Leibler divergence from g to the model at θ*."""
        return self.record.divergence

    def _facts(self) -> dict[str, str]:
        divergence = {"Divergence": f"{self.divergence:.4g}"}
        return self.record.fitted.facts() | super()._facts() | divergence

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        return self.record.fitted.beside_naive(table, self.record.quantities.se, is_naive=False)

    def _notes(self) -> list[str]:
        return [RATIO_NOTE, *super()._notes()]


def kl_projection(
    g: Frozen,
    model: Family | Function,
    start: Mapping[str, ArrayLike] | None = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    n: float = 1,
    *,
    bounds: Bounds | None = None,
) -> Projection:
    """The θ* to which `mle(model, data)` converges when the data come from `g`.

    Args:
        g: A frozen scipy.stats distribution.
        model: A scipy.stats distribution, or `logpdf(theta, x)` for a vector of values.
        start: As for `mle`.
        fixed: As for `mle`.
        n: The sample size that the covariance A⁻¹ B A⁻¹ / n is for. By default it is that of
            √n (θ̂ − θ*).
        bounds: As for `mle`.

    Raises:
        DataError: The model misses part of the support of `g`, or the sandwich is infinite.
        ConvergenceError: No θ inside the parameter space is closest.
    """
    g = as_frozen("g", g)
    n = positive("n", n)
    under = Expectation.under(g)
    with np.errstate(all="ignore"):
        density = read_density(model, under.typical(GUESS_VALUES), start, fixed, bounds)
        local, under = _closest(density, under)
    basis = local.basis
    inverse = np.linalg.inv(local.information) / n
    sandwich = n * inverse @ gram(local.scores.T * np.sqrt(under.weights)) @ inverse
    covariance = Covariance(Method("robust"), sandwich, ConstantDF(np.inf))
    record = ProjectionRecord(
        names=density.names,
        quantities=Quantities(local.theta, basis, covariance, density.interval_scale(local.theta)),
        title=f"Kullback-Leibler projection of {g.dist.name}, with standard errors for n = {n:g}",
        model=f"the Kullback-Leibler projection of {g.dist.name} onto {density.label}",
        fitted=FittedDensity(density, basis @ inverse @ basis.T),
        divergence=_divergence_at(density, local, under),
    )
    return Projection(record)


def _closest(density: Density, under: Expectation) -> tuple[Local, Expectation]:
    """The maximum of the expected log density, and the points that it rests on."""
    bulk = under.only(under.weights > BULK)
    under = under.where_finite(density.on(under.points).at_start())
    if under.diverges(density.on(under.points).at_start()):
        raise DataError(_INFINITE)
    search = Search(density.names)
    local = maximize(_likelihood(density, bulk), density.start, search)
    under = under.where_finite(_likelihood(density, under).at(local.theta))
    try:
        local = maximize(_likelihood(density, under), local.theta, search, local.basis)
    except ConvergenceError:
        under = bulk  # Tails that defeat the search fail the check below.
    if under.diverges(np.square(local.scores).sum(axis=1)):
        raise DataError(
            "The model's score has no finite variance under `g`, so there is no sandwich and "
            "the estimate is not asymptotically normal. Choose a model with heavier tails."
        )
    return local, under


def _likelihood(density: Density, under: Expectation) -> Likelihood:
    logpdf = partial(density.on(under.points).logpdf, len(under.points))
    return Likelihood(logpdf, under.weights)


def _divergence_at(density: Density, local: Local, under: Expectation) -> float:
    if not isinstance(density, ScipyDensity):
        return float(under.weights @ (under.logs - local.values))
    if is_discrete(under.g) != is_discrete(density.family):
        return np.inf
    found = divergence(under, density.frozen(local.theta))
    if np.isinf(found):
        raise DataError(_INFINITE)
    return found
