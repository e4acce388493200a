"""`gee.kl_divergence` and `gee.kl_projection`."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from gee.base.arrays import EPSILON, Array, gram
from gee.base.errors import ConvergenceError, DataError
from gee.base.options import positive
from gee.inference.quantities import Quantities
from gee.mestimation.densities import Density, is_discrete, is_family, log_density, read_density
from gee.mestimation.expectation import Expectation, as_frozen
from gee.mestimation.likelihood import Likelihood, maximize
from gee.mestimation.results import FittedDensity, Projection, ProjectionRecord
from gee.mestimation.roots import Search
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF

LEAST_LOG = -745  # The log of the smallest float.
_INFINITE = (
    "The divergence from `g` to this model is infinite: it misses part of the support, or has "
    "tails too light. Choose another model, `start` or `fixed`."
)


def kl_divergence(g: Any, f: Any) -> float:
    """E log(g/f) under g, in nats, for two frozen scipy.stats distributions.

    It is infinite where `f` misses part of the support of `g`, or has tails too light for it.

    Raises:
        DataError: One is not a frozen distribution, only one is discrete, or scipy's density of
            `f` underflows where `g` has mass.
    """
    g, f = as_frozen("g", g), as_frozen("f", f)
    if is_discrete(g) != is_discrete(f):
        raise DataError(
            "One distribution is discrete and the other continuous, so their densities have no "
            "ratio. Pass two of one kind."
        )
    return _divergence(Expectation.under(g), f)


def kl_projection(
    g: Any,
    model: Any,
    start: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    n: float = 1,
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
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
    g, n = as_frozen("g", g), positive("n", n)
    under = Expectation.under(g)
    typical = under.points[np.searchsorted(under.weights.cumsum(), np.arange(0.5, 300) / 300)]
    with np.errstate(all="ignore"):
        density = read_density(model, typical, start, fixed, bounds)
        values = density.at_start(under.points)
        bulk = under.only(under.weights > 1e-14)  # The far tails can make the first steps wild.
        under = under.where_finite(values)
        if under.diverges(density.at_start(under.points)):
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
    inverse, basis = np.linalg.inv(local.information) / n, local.basis
    sandwich = n * inverse @ gram(local.scores.T * np.sqrt(under.weights)) @ inverse
    divergence = float(under.weights @ (under.logs - local.values))
    if is_family(model):
        comparable = is_discrete(g) == is_discrete(model)
        divergence = _divergence(under, density.frozen(local.theta)) if comparable else np.inf
        if comparable and np.isinf(divergence):
            raise DataError(_INFINITE)
    covariance = Covariance(Method("robust"), sandwich, ConstantDF(np.inf))
    record = ProjectionRecord(
        names=density.names,
        quantities=Quantities(local.theta, basis, covariance),
        title=f"Kullback-Leibler projection of {g.dist.name}, with standard errors for n = {n:g}",
        model=f"the Kullback-Leibler projection of {g.dist.name} onto {density.label}",
        fitted=FittedDensity(density, basis @ inverse @ basis.T),
        divergence=divergence,
    )
    return Projection(record)


def _likelihood(density: Density, under: Expectation) -> Likelihood:
    return Likelihood(partial(density.logpdf, under.points, len(under.points)), under.weights)


def _divergence(under: Expectation, f: Any) -> float:
    (low, high), (f_low, f_high) = under.g.support(), f.support()
    if is_discrete(f):  # Its stated support may end in values that have no mass.
        low = low if np.isinf(low) else under.points[0]
        high = high if np.isinf(high) or under.g.pmf(high) > 0 else under.points[-1]
    rounding = 4 * EPSILON * np.abs(np.nan_to_num([low, high], posinf=0, neginf=0)).max()
    if f_low > low + rounding or f_high < high - rounding:  # An end is a sum, as 0.1 + 0.2.
        return np.inf
    with np.errstate(all="ignore"):
        under = under.where_finite(_log_density(f, under.points))
        logs = _log_density(f, under.points)
        _refuse_underflow(f, under.points, logs)
        ratios = under.logs - logs
    return np.inf if under.diverges(ratios) else max(float(under.weights @ ratios), 0.0)


def _log_density(f: Any, points: Array) -> Array:
    if f.dist.name == "laplace":  # scipy takes the log of the density, which underflows.
        scale = f.std() / np.sqrt(2)
        return -np.abs(points - f.mean()) / scale - np.log(2 * scale)
    return log_density(f)(points)


def _refuse_underflow(f: Any, points: Array, logs: Array) -> None:
    """A density that rounds to zero in an endless tail says nothing of the divergence."""
    lost = np.isneginf(logs)
    if is_discrete(f) or not lost.any() or (logs[~lost] < 2 * LEAST_LOG).any():
        return
    if np.isinf(np.where(points[lost] < f.median(), *f.support())).all():
        raise DataError(
            f"scipy's density of {f.dist.name} rounds to zero where `g` still has mass, so the "
            "divergence cannot be computed. Choose distributions that overlap more."
        )
