"""The maximum of a smooth log-likelihood, by Newton's method.

Steps are measured in one row's standard errors.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.base.progress import track
from gee.mestimation.equations.calibration import null_direction, own_sizes
from gee.mestimation.equations.search import Search
from gee.mestimation.likelihood.derivatives import Likelihood, Local

SINGULAR = 1e-9
COLLINEAR = 1e-3  # An eigenvalue of the information, with units taken out.
LEAST_CURVATURE = 1e-8
AT_ROUNDING = 1e-5  # A step that rounding may keep from getting shorter.
GAIN_HIDDEN = 1e-4  # A step whose gain rounding may hide.
SHORTEST = 1e-10
WORTH_DOUBLING = 0.3
MOST_DOUBLED = 1e6


class Spectrum(NamedTuple):
    """The eigenvalues and eigenvectors of the information, once it is divided by `units`."""

    units: Array
    values: Array
    vectors: Array

    @classmethod
    def of(cls, local: Local) -> "Spectrum":
        units = np.sqrt(np.abs(np.diag(local.information)))
        units[units == 0] = 1
        return cls(units, *np.linalg.eigh(local.information / np.outer(units, units)))


def maximize(
    likelihood: Likelihood, start: Array, search: Search, basis: Array | None = None
) -> Local:
    """The log-likelihood about a maximum inside the parameter space."""
    local, converged = climb(likelihood, start, search, basis)
    if not converged:
        raise no_maximum(local, search)
    return local


def climb(
    likelihood: Likelihood, start: Array, search: Search, basis: Array | None = None
) -> tuple[Local, bool]:
    """Where the search ends, and whether that is a smooth maximum."""
    if basis is None:
        basis = np.diag(own_sizes(start))
    with np.errstate(all="ignore"):
        theta = start
        values = likelihood.at(start)
        previous = np.inf
        for _ in track(range(search.max_iter), "Maximizing", search.progress):
            local = _expand_well(likelihood, theta, values, basis)
            basis = local.basis
            step = _ascent(local, likelihood.weights @ local.scores)
            length = float(np.linalg.norm(step))
            if length <= search.tol or previous / 2 < length < AT_ROUNDING:
                if not _is_smooth_maximum(local):
                    break
                # The last step is too short to change the derivatives.
                theta = local.theta + basis @ step
                return replace(local, theta=theta, values=likelihood.at(theta)), True
            higher = _higher_point(likelihood, local, basis @ step, length)
            if higher is None:
                break
            theta, values = higher
            previous = length
    return local, False


def no_maximum(local: Local, search: Search) -> ConvergenceError:
    where = search.describe(local.theta)
    with np.errstate(all="ignore"):
        flat = _flat_direction(local)
    if flat is not None:
        return ConvergenceError(
            f"The information A is singular at {where}: the likelihood has no single maximum in "
            f"{search.involved(flat)}. A parameter may be redundant, infinite, on the boundary "
            "of its range, or a threshold at which the density jumps. Hold it with `fixed`, or "
            "try another `start`."
        )
    return ConvergenceError(
        f"No regular maximum was found inside the parameter space; the search ended at {where}. "
        "The estimate may be infinite, on a boundary, or at a jump or a spike of the density, "
        "and has no sandwich there. Hold that parameter with `fixed`, or try another `start`."
    )


def _expand_well(likelihood: Likelihood, theta: Array, values: Array, basis: Array) -> Local:
    """Nearly collinear parameters are differenced along their principal directions."""
    local = likelihood.expand(theta, values, basis)
    units, sizes, vectors = Spectrum.of(local)
    if np.abs(sizes).min() > COLLINEAR or not np.diag(local.information).all():
        return local
    principal = vectors / units[:, None] * units.min()
    return likelihood.expand(theta, values, local.basis @ principal)


def _ascent(local: Local, gradient: Array) -> Array:
    """Newton's step, turned uphill where the surface is not concave."""
    units, sizes, vectors = Spectrum.of(local)
    along_axes = vectors.T @ (gradient / units) / np.maximum(np.abs(sizes), LEAST_CURVATURE)
    return vectors @ along_axes / units


def _higher_point(
    likelihood: Likelihood, local: Local, move: Array, length: float
) -> tuple[Array, Array] | None:
    """θ and the rows along the move: shortened until it gains, or doubled while it does."""

    def trial(share: float) -> tuple[float, Array]:
        values = likelihood.at(local.theta + share * move)
        gain = likelihood.weights @ (values - local.values)
        return (gain if np.isfinite(gain) else -np.inf), values

    share = 1.0
    gain, values = trial(share)
    if length < GAIN_HIDDEN and gain > -np.inf:
        return local.theta + move, values
    while gain <= 0:
        share /= 2 if share > 0.1 else 8
        if share * length < SHORTEST:
            return None
        gain, values = trial(share)
    while length > WORTH_DOUBLING and 1 <= share < MOST_DOUBLED:
        further_gain, further_values = trial(2 * share)
        if further_gain <= gain:
            break
        share *= 2
        gain = further_gain
        values = further_values
    return local.theta + share * move, values


def _is_smooth_maximum(local: Local) -> bool:
    if local.rough.any() or _flat_direction(local) is not None:
        return False
    return bool(Spectrum.of(local).values[0] > 0)


def _flat_direction(local: Local) -> Array | None:
    units, sizes, vectors = Spectrum.of(local)
    root_in_basis = (vectors * np.sqrt(np.abs(sizes))).T * units
    root = root_in_basis @ np.linalg.inv(local.basis)
    return null_direction(root, 1.0 if np.abs(sizes).min() < SINGULAR else SINGULAR)
