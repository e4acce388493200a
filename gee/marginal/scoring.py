"""Fisher scoring: first under independence, then with the correlation estimated alongside."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.linalg import lapack

from gee.base.arrays import EPSILON, Array, inverse_root
from gee.base.errors import ConvergenceError, DataError, GEEError
from gee.base.progress import track
from gee.marginal.acceleration import Anderson
from gee.marginal.equation import Equation, Point, Sums

NEAR = 0.5  # The step, in residual standard deviations, from which α is worth estimating.
MAX_STALENESS = 0.03  # Below this, a pass computes only the score, at a fraction of the cost.
MAX_HALVINGS = 60
MAX_MENDING_FLIPS = 4
MAX_RUNAWAY_STEPS = 80


@dataclass(frozen=True)
class Control:
    """`separated` makes the error for a direction in which the estimate runs to infinity."""

    tol: float
    max_iter: int
    separated: Callable[[Array], GEEError]
    progress: bool | None = False


@dataclass(frozen=True, eq=False)
class Root:
    """A solution. `sums` are from a step nearby, and `unmended` is an α that was not used."""

    equation: Equation
    point: Point
    sums: Sums
    iterations: int
    unmended: Array | None


def solve(
    equation: Equation, control: Control, start: Array | None = None, span: Array | None = None
) -> Root:
    """Solve the equation, moving only within the columns of `span` if it is given."""
    while True:
        try:
            with np.errstate(all="ignore"):
                return _Scoring(equation, control, start, span).run()
        except np.linalg.LinAlgError as error:
            weaker = equation.weakened()
            if weaker is None:
                raise ConvergenceError(
                    f"The working correlation {equation.corr.name!r} is not positive definite for "
                    "these data. Use a simpler structure."
                ) from error
            equation = weaker


class _Scoring:
    def __init__(
        self, equation: Equation, control: Control, start: Array | None, span: Array | None
    ) -> None:
        self.equation, self.control = equation, control
        # In these coordinates a step's length is its root mean square effect on the predictor.
        if span is None:
            self.space = inverse_root(equation.metric).T
        else:
            self.space = (
                span @ inverse_root(span.T @ equation.metric @ span).T if span.size else span
            )
        self.coordinates = self.space.T @ equation.metric
        self.free = self.space.shape[1]
        self.held = equation.corr.held()
        self.unmended: Array | None = None
        self.suspect: Array | None = None  # A direction that seems to separate the outcomes.
        self.flips = 0
        self.staleness = 0.0  # Roughly, the relative error of the information in `sums`.
        self.anderson = Anderson()
        self.point, self.sums = self._begin(start)

    def run(self) -> Root:
        equation, control = self.equation, self.control
        finite, unit, previous = False, 0.0, np.inf
        steps = track(count(1), "Fitting", control.progress)
        for iteration in steps:
            point, correlated = self.point, self.point.alpha is not None
            move, spread = self._newton()
            step, size = self.space @ move, np.sqrt(move @ move) / spread
            finite = finite or self._proves_finite(step, iteration)
            unit = unit if correlated else spread
            alpha = self._next_alpha() if correlated or (finite and size < NEAR) else None
            # Far from the root, the residuals measure the misfit rather than k.
            near = alpha is not None or size < NEAR
            k = equation.next_k(point, self.sums.moments, self.free) if near else point.k
            target = Point(point.theta + step, alpha, k)
            self.staleness += size if correlated else np.inf
            if point.alpha is not None and alpha is not None:
                here = self.coordinates @ point.theta
                change = np.concatenate([move / unit, alpha - point.alpha, [k - point.k]])
                rounding = 10 * EPSILON * np.sqrt(here @ here) / spread
                distance = max(size, np.abs(change[self.free :]).max())
                if distance < max(control.tol, rounding):
                    return self._finish(target, iteration)
                slow, previous = distance > previous / 4, distance
                self.staleness += np.inf if slow else self._shift_in_weights(point, target)
                position = np.concatenate([here / unit, point.alpha, [point.k]])
                move = self.anderson.improve(position, change)
                target = self._adjust(target, move - change, unit)
            if iteration >= control.max_iter:
                break
            self._advance(target)
        raise self._failure(f"did not converge in {control.max_iter} iterations")

    def _begin(self, start: Array | None) -> tuple[Point, Sums]:
        for theta in self.equation.starts(self.space) if start is None else [start]:
            sums = self.equation.sums(point := Point(theta))
            if _usable(sums):
                return point, sums
        raise ConvergenceError(
            "The starting values give means outside the family's range. Pass `start` with "
            "coefficients that keep every mean inside it, or use the family's usual link."
        )

    def _newton(self) -> tuple[Array, float]:
        """The scoring step, and the residual spread in the same units."""
        if not self.free:
            return np.empty(0), 1.0
        information = self.space.T @ self.sums.information @ self.space
        _, move, failed = lapack.dposv(information, self.space.T @ self.sums.score)
        if failed or not np.isfinite(move).all():
            raise self._failure("broke down, as its information matrix became singular")
        spread = np.sqrt(self.sums.moments.squares * self.free / information.trace())
        if spread <= 20 * EPSILON * np.linalg.norm(self.coordinates @ self.point.theta):
            raise DataError(
                "The model fits the outcome exactly, so there is no variance to estimate. Check "
                "that the outcome varies, and that no covariate is computed from it."
            )
        return move, spread

    def _proves_finite(self, step: Array, iteration: int) -> bool:
        """Under independence, a step that leaves every residual its sign rules out separation.

        It is settled first, as a correlation can give a finite root where no data support one.
        """
        drift = self.equation.drift(self.point, step)
        if drift.closed < 0.9:
            self.suspect = None
            return True
        # One extreme covariate value also looks like this for a while, so the test is strict.
        if drift.against <= 1e-6 * drift.towards:
            self.suspect = step
        runaway = iteration >= MAX_RUNAWAY_STEPS and not self.equation.at_boundary(self.point)
        if drift.against <= 1e-11 * drift.towards or runaway:
            raise self.control.separated(step if self.suspect is None else self.suspect)
        return False

    def _next_alpha(self) -> Array:
        equation = self.equation
        if self.held is not None:
            return self.held
        means = equation.mean_products(self.sums.moments, self.free)
        estimate = equation.corr.estimate(means, equation.counts.pairs)
        alpha = equation.corr.mend(estimate)
        mended = not np.array_equal(alpha, estimate)
        if self.point.alpha is not None and mended != (self.unmended is not None):
            self.flips += 1
            self.anderson.forget()
        self.unmended = estimate if mended else None
        if mended and self.flips >= MAX_MENDING_FLIPS:  # It keeps crossing the edge.
            self.held = alpha
        return alpha

    def _shift_in_weights(self, point: Point, target: Point) -> float:
        """About how much the change in α and k alters the rows' weights."""
        assert point.alpha is not None and target.alpha is not None
        size = np.abs(point.alpha)
        room = np.minimum(size + 1 / self.equation.corr.survey.largest, 1 - size)
        shift = (np.abs(target.alpha - point.alpha) / room).max(initial=0)
        return shift + abs(target.k - point.k) / (point.k + 1e-9)

    def _adjust(self, target: Point, extra: Array, unit: float) -> Point:
        """`target`, moved by what the acceleration adds to the plain step, if α stays valid."""
        if not extra.any():
            return target
        alpha = target.alpha
        assert alpha is not None
        if self.held is None and self.unmended is None:
            alpha = alpha + extra[self.free : -1]
            if not np.array_equal(self.equation.corr.mend(alpha), alpha):
                return target
        theta = target.theta + self.space @ extra[: self.free] * unit
        return Point(theta, alpha, max(target.k + extra[-1], 0.0))

    def _advance(self, target: Point) -> None:
        """Move towards `target`, halving while the means leave their range or overshoot."""
        start, before = self.point, self.sums
        step, trial, outside = target.theta - start.theta, target, False
        known = before.information if self.staleness < MAX_STALENESS else None
        for _ in range(MAX_HALVINGS):
            sums = self.equation.sums(trial, known)
            # The first point back in range may lie at its very edge, so that one is halved too.
            was_outside, outside = outside, not _usable(sums)
            reversed_ = trial.alpha is None and step @ sums.score < -0.8 * (step @ before.score)
            blown_up = sums.moments.squares > 10 * before.moments.squares
            if not (outside or was_outside or reversed_ or blown_up):
                self.point, self.sums = trial, sums
                self.staleness = self.staleness if sums.information is known else 0.0
                return
            step, known = step / 2, None
            trial = replace(target, theta=start.theta + step, k=(start.k + trial.k) / 2)
        raise self._failure("found no step that keeps the means in range")

    def _finish(self, point: Point, iterations: int) -> Root:
        if self.equation.at_boundary(point):
            raise self._failure("stopped")
        return Root(self.equation, point, self.sums, iterations, self.unmended)

    def _failure(self, what: str) -> GEEError:
        equation = self.equation
        if self.suspect is not None:
            return self.control.separated(self.suspect)
        if equation.at_boundary(self.point):
            return ConvergenceError(
                f"The fit {what}: under the {equation.link.name} link, fitted means run into the "
                "boundary of their range, where there is no valid solution. Use the family's usual "
                "link and read ratios or differences from result.means(); for risk ratios, "
                "family='poisson' also works on a binary outcome."
            )
        simpler = "" if equation.corr.name == "independence" else ", a simpler correlation"
        return ConvergenceError(
            f"The fit {what}. Try fewer terms{simpler}, other `start` values or a larger "
            "`max_iter`."
        )


def _usable(sums: Sums) -> bool:
    return bool(np.isfinite(sums.information.trace() + sums.score.sum() + sums.moments.squares))
