"""The maximum of a log-likelihood, by Newton's method on numerical derivatives."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError
from gee.base.progress import track
from gee.mestimation.differences import calibrate, null_direction
from gee.mestimation.roots import Search

STEP = 3e-3  # Long steps, extrapolated, stand the rounding inside special functions.
ROUGH = 0.05  # How far the curvature may differ between one step and two.
SINGULAR = 1e-9
_MULTIPLES = STEP * np.array([[1.0], [-1.0], [2.0], [-2.0]])


@dataclass(frozen=True, eq=False)
class Local:
    """A log-likelihood about θ. Derivatives are along the columns of `basis`.

    Along each, a typical row's log density has a curvature of about one.
    """

    theta: Array
    values: Array
    basis: Array
    scores: Array  # (row, direction)
    information: Array
    rough: Array  # The directions in which the differences disagree.


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Σ wᵢℓᵢ(θ). `logpdf` maps (point, parameter) to (point, row), with NaN outside the space."""

    logpdf: Callable[[Array], Array]
    weights: Array

    def at(self, theta: Array) -> Array:
        return self.logpdf(theta[None])[0]

    def along(self, theta: Array, values: Array, direction: Array) -> tuple[Array, Array, Array]:
        """Each row's first and second derivative, and the correction that the second needed."""
        up, down, far_up, far_down = self.logpdf(theta + _MULTIPLES * direction) - values
        second = (up + down) / STEP**2
        correction = (second - (far_up + far_down) / (2 * STEP) ** 2) / 3
        return (8 * (up - down) - far_up + far_down) / (12 * STEP), second + correction, correction

    def row_derivatives(self, theta: Array, basis: Array) -> tuple[Array, Iterator[Array]]:
        """The scores, and each column of the rows' Hessians in turn, all as (row, direction)."""
        along = partial(self.along, theta, self.at(theta))
        first, second, _ = zip(*map(along, basis.T), strict=True)

        def columns() -> Iterator[Array]:
            waiting: dict[tuple[int, int], Array] = {}
            for j in range(len(theta)):
                column = [waiting.pop((k, j)) for k in range(j)] + [second[j]]
                for k in range(j + 1, len(theta)):
                    both = along(basis[:, j] + basis[:, k])[1]
                    column.append(waiting.setdefault((j, k), (both - second[j] - second[k]) / 2))
                yield np.array(column).T

        return np.array(first).T, columns()

    def expand(self, theta: Array, values: Array, basis: Array) -> Local:
        """The derivatives at θ, with each direction of `basis` brought to a fitting length."""
        weights, size = self.weights, len(theta)
        # A large log density has large rounding errors, which a step must stand clear of.
        target = np.sqrt(1 + weights @ np.abs(values) / weights.sum() / 100)

        def measure(direction: Array, length: float) -> tuple[float, tuple[Array, Array, Array]]:
            made = self.along(theta, values, length * direction)
            total = weights @ np.abs(made[1])
            # Weighting rows by their own curvature leaves out those that θ does not touch.
            return np.sqrt(weights @ made[1] ** 2 / total / target) if total else 0.0, made

        basis, scores = basis.copy(), np.zeros((size, len(values)))
        curvature, rough = np.zeros((size, size)), np.ones(size, bool)
        for j in range(size):
            length, made, fits = calibrate(partial(measure, basis[:, j]), 1.0, 2)
            if made is not None and (made[0].any() or made[1].any()):
                basis[:, j] *= length
                scores[j], curvature[j, j] = made[0], weights @ made[1]
                rough[j] = not fits or weights @ np.abs(made[2]) > ROUGH * weights @ np.abs(made[1])
            for k in range(j):
                both = weights @ self.along(theta, values, basis[:, j] + basis[:, k])[1]
                if not np.isfinite(both):
                    rough[j], both = True, curvature[j, j] + curvature[k, k]
                curvature[j, k] = curvature[k, j] = (both - curvature[j, j] - curvature[k, k]) / 2
        return Local(theta, values, basis, scores.T, -curvature, rough)


def maximize(
    likelihood: Likelihood, start: Array, search: Search, basis: Array | None = None
) -> Local:
    """The log-likelihood about a maximum inside the parameter space."""
    basis = np.diag(np.where(start == 0, 1, np.abs(start))) if basis is None else basis
    with np.errstate(all="ignore"):
        theta, values, previous = start, likelihood.at(start), np.inf
        for _ in track(range(search.max_iter), "Maximizing", search.progress):
            local = _expand_well(likelihood, theta, values, basis)
            step, basis = _ascent(local, likelihood.weights @ local.scores), local.basis
            length = float(np.linalg.norm(step))
            # Close to the top, rounding hides the gain, and then sets a floor under the steps.
            if length <= search.tol or previous / 2 < length < 1e-5:
                return _checked(local, local.basis @ step, likelihood, search)
            moved = _climb(likelihood, local, basis @ step, length)
            if moved is None:
                break
            (theta, values), previous = moved, length
        raise _no_maximum(local, search)


def _expand_well(likelihood: Likelihood, theta: Array, values: Array, basis: Array) -> Local:
    """Nearly collinear parameters are differenced along their principal directions."""
    local = likelihood.expand(theta, values, basis)
    units, sizes, vectors = _spectrum(local)
    if np.abs(sizes).min() > 1e-3 or not np.diag(local.information).all():
        return local
    return likelihood.expand(theta, values, local.basis @ (vectors / units[:, None] * units.min()))


def _spectrum(local: Local) -> tuple[Array, Array, Array]:
    units = np.sqrt(np.abs(np.diag(local.information)))
    units[units == 0] = 1
    return units, *np.linalg.eigh(local.information / np.outer(units, units))


def _ascent(local: Local, gradient: Array) -> Array:
    """Newton's step, turned uphill where the surface is not concave."""
    units, sizes, vectors = _spectrum(local)
    return vectors @ (vectors.T @ (gradient / units) / np.maximum(np.abs(sizes), 1e-8)) / units


def _climb(
    likelihood: Likelihood, local: Local, move: Array, length: float
) -> tuple[Array, Array] | None:
    """A higher point along the move: shortened until it gains, or doubled while it does."""

    def trial(share: float) -> tuple[float, Array]:
        values = likelihood.at(local.theta + share * move)
        gain = likelihood.weights @ (values - local.values)
        return gain if np.isfinite(gain) else -np.inf, values

    share, (gain, values) = 1.0, trial(1.0)
    if length < 1e-4 and gain > -np.inf:
        return local.theta + move, values
    while gain <= 0:
        share /= 2 if share > 0.1 else 8
        if share * length < 1e-10:
            return None
        gain, values = trial(share)
    while length > 0.3 and 1 <= share < 1e6 and (further := trial(2 * share))[0] > gain:
        share, (gain, values) = 2 * share, further
    return local.theta + share * move, values


def _checked(local: Local, move: Array, likelihood: Likelihood, search: Search) -> Local:
    if local.rough.any() or _flat_direction(local) is not None or _spectrum(local)[1][0] <= 0:
        raise _no_maximum(local, search)
    # The last step is too short to change the derivatives.
    theta, scores, basis = local.theta + move, local.scores, local.basis
    return Local(theta, likelihood.at(theta), basis, scores, local.information, local.rough)


def _flat_direction(local: Local) -> Array | None:
    units, sizes, vectors = _spectrum(local)
    root = (vectors * np.sqrt(np.abs(sizes))).T * units @ np.linalg.inv(local.basis)
    return null_direction(root, 1.0 if np.abs(sizes).min() < SINGULAR else SINGULAR)


def _no_maximum(local: Local, search: Search) -> ConvergenceError:
    values = ", ".join(
        f"{n} = {v:.4g}" for n, v in zip(search.names[:8], local.theta, strict=False)
    )
    if (flat := _flat_direction(local)) is not None:
        return ConvergenceError(
            f"The information A is singular at {values}: the likelihood has no single maximum in "
            f"{search.involved(flat)}. A parameter may be redundant, infinite or on the boundary "
            "of its range. Hold it with `fixed`, or try another `start`."
        )
    return ConvergenceError(
        f"No smooth maximum was found inside the parameter space; the search ended at {values}. "
        "The estimate may be infinite, on a boundary, or at a kink such as a Laplace location, "
        "and has no sandwich there. Hold that parameter with `fixed`, or try another `start`."
    )
