"""From a model to its adjustment: the pilot, the sandwich, and the tempering that gives it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, qr

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError, DataError, listing
from gee.inference.quantities import Quantities
from gee.inference.sampling import Spread, covariance_root
from gee.ppl.calibration.adjustment import Adjustment, readings_of
from gee.ppl.calibration.axes import Axes, find_axes
from gee.ppl.calibration.clusters import Clusters
from gee.ppl.calibration.directions import Directions, find_directions
from gee.ppl.calibration.pilot import Pilot, find_pilot, starting_pilot
from gee.ppl.calibration.program import Program
from gee.ppl.calibration.terms import LikelihoodTerm, QuasiTerm, Term
from gee.ppl.quasi.working import Working
from gee.ppl.shrinkage import informed_directions, shrunk_root
from gee.ppl.tempering import LIKELIHOOD_SHARE, temper
from gee.sandwich.covariance import Covariance
from gee.sandwich.estimators import Request, estimate_covariance

MAX_PARAMETERS = 1_000
MAX_CURVATURES = 100_000_000  # Clusters times the square of the directions.
# Least squares on a bounded mean levels off, and has three times the skew of a quasi-likelihood.
LEAST_SQUARES_SHARE = 1 / 3
FAR = 2  # As a multiple of the squared distance of the truth from the estimate.
STEP = 0.01  # For the slopes of reported variables: in standard errors, or in θ if that is less.


@dataclass(frozen=True, eq=False)
class Correction:
    """The adjustment, and the design effect of each of the model's variables."""

    adjustment: Adjustment
    design_effects: dict[str, Array]
    covariance: Covariance


def correct(program: Program, clusters: Clusters, request: Request) -> Correction:
    start = starting_pilot(program)
    _check_parameters(start)
    pilot = find_pilot(start)
    axes = find_axes(pilot)
    if pilot.working:
        pilot = pilot.settled(len(axes.elements))
        axes = find_axes(pilot)
    _check_curvatures(len(clusters.labels), len(axes.elements))

    terms: list[Term] = [
        *(LikelihoodTerm(program, o, axes, clusters.members[o.name]) for o in program.observed),
        *(QuasiTerm(each, axes, clusters.members[each.outcome.name]) for each in pilot.working),
    ]
    directions = find_directions(terms, clusters.labels, program.owners()[axes.elements])
    covariance = estimate_covariance(directions.solution, request)
    _require_mode(pilot, axes, directions, covariance)
    covariance = replace(covariance, blind=None)
    root = _spread(pilot, axes, directions, covariance)

    share = LEAST_SQUARES_SHARE if any(map(_levels_off, pilot.working)) else LIKELIHOOD_SHARE
    least_effect = 1.0 if directions.unmeasured.size else 0.0
    power, top_up = temper(root, share, least_effect)
    moving = [each for term in terms for each in term.moving]
    readings = readings_of(moving, top_up @ directions.coordinates)
    offset = -top_up @ directions.step
    effects = _design_effects(pilot, axes, directions, covariance, unmeasured=share / power)
    adjustment = Adjustment(power, readings, offset, pilot.working, program.variables(pilot.theta))
    return Correction(adjustment, effects, covariance)


def _require_mode(pilot: Pilot, axes: Axes, directions: Directions, covariance: Covariance) -> None:
    """Refuse a pilot that is far from the likelihood's maximum, and not held there by the prior."""
    _, gradient = pilot.evaluate(pilot.theta, pilot.prior_weight)
    slopes = gradient[axes.elements] @ directions.measured
    step = directions.step
    if min(slopes @ slopes, step @ step) > FAR * max(np.trace(covariance.matrix), len(step)):
        raise ConvergenceError(
            "The search for the posterior mode failed, so there are no residuals to measure the "
            "clustering. Centre and scale the covariates, or give narrower priors."
        )


def _levels_off(working: Working) -> bool:
    return working.held_at is not None and bool(np.isfinite(working.family.bounds).any())


def _spread(pilot: Pilot, axes: Axes, directions: Directions, covariance: Covariance) -> Array:
    """A root of Σ in the measured directions. The model's own variables keep their variances."""
    measured = directions.measured
    size = measured.shape[1]
    lengths = np.linalg.norm(np.hstack([measured, directions.unmeasured]), axis=1)
    lengths[lengths == 0] = 1
    margins = np.sort(qr((measured / lengths[:, None]).T, mode="r", pivoting=True)[1][:size])
    quantities = Quantities(np.zeros(size), measured[margins], covariance)
    rows = np.arange(size)

    informed = informed_directions(_prior_shares(pilot, axes, margins, quantities.se))
    n_groups = directions.solution.n_groups
    if covariance_root(quantities).shape[1] < size:  # Only shrinking gives it an inverse.
        informed = max(informed, 1)
    shrunk = shrunk_root(quantities, rows, informed, n_groups)
    return np.linalg.solve(measured[margins], Spread.of(quantities, rows, shrunk).widened())


def _prior_shares(pilot: Pilot, axes: Axes, margins: Array, se: Array) -> Array:
    """About how much of each axis's precision comes from the prior.

    It is told from the change in the log prior over a standard error. A prior whose own scale is
    estimated can be as tight as any.
    """
    no_slopes = [np.zeros(len(each.outcome.y)) for each in pilot.working]
    centre = pilot.program.log_posterior(pilot.theta, (1.0, 0.0), no_slopes)
    shares = np.ones(len(margins))
    for at in np.flatnonzero(~axes.shared[margins]):
        move = se[at] * (np.arange(len(pilot.theta)) == axes.elements[margins[at]])
        sides = [
            pilot.program.log_posterior(pilot.theta + each, (1.0, 0.0), no_slopes)
            for each in (move, -move)
        ]
        information = np.mean([(side.prior - centre.prior) ** 2 for side in sides])
        hierarchical = not np.allclose(sides[0].gradient[~pilot.free], centre.gradient[~pilot.free])
        if np.isfinite(information) and not hierarchical:
            shares[at] = information / (1 + information)
    return shares


def _design_effects(
    pilot: Pilot, axes: Axes, directions: Directions, covariance: Covariance, unmeasured: float
) -> dict[str, Array]:
    """Each variable's sandwich variance over its model-based one; NaN if the data do not see it."""
    moves = axes.to_theta @ np.hstack([directions.measured, directions.unmeasured])
    matrix = block_diag(covariance.matrix, unmeasured * np.eye(directions.unmeasured.shape[1]))
    effects, vectors = np.linalg.eigh(matrix)
    sandwich: dict[str, Array] = {}
    model_based: dict[str, Array] = {}
    for effect, move in zip(effects, (moves @ vectors).T, strict=True):
        step = STEP / max(1, np.abs(move / (1 + np.abs(pilot.theta))).max())
        ahead = pilot.program.variables(pilot.theta + step * move)
        behind = pilot.program.variables(pilot.theta - step * move)
        for name in ahead:
            variance = np.square(np.subtract(ahead[name], behind[name], dtype=float) / step)
            sandwich[name] = sandwich.get(name, 0) + effect * variance
            model_based[name] = model_based.get(name, 0) + variance
    return {name: sandwich[name] / model_based[name] for name in sandwich}


def _check_parameters(start: Pilot) -> None:
    if (count := np.count_nonzero(start.free)) > MAX_PARAMETERS:
        sizes = start.program.sizes
        longest = max(sizes, key=lambda name: sizes[name])
        raise DataError(
            f"The likelihood depends on {count:,} numbers, most of all in {listing([longest])}, "
            f"and the limit is {MAX_PARAMETERS:,}. Remove any latent variable for each cluster or "
            "row, such as a random effect: the correction allows for the clusters."
        )


def _check_curvatures(n_groups: int, size: int) -> None:
    if n_groups * size**2 > MAX_CURVATURES:
        raise DataError(
            f"The correction holds a matrix for each of {n_groups:,} clusters, and with {size:,} "
            f"parameters that is past the limit of {MAX_CURVATURES:,} numbers. Remove any latent "
            "variable for each cluster, or add a GEE fit to the model with gee.ppl.pymc_potential."
        )
