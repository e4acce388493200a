"""Fisher scoring: first under independence, then with the correlation estimated alongside."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy.linalg import lapack

from gee.base.arrays import EPSILON, Array, inverse_root
from gee.base.errors import ConvergenceError, GEEError, exact_fit
from gee.base.progress import track
from gee.marginal.acceleration import Anderson
from gee.marginal.adjusted import Adjusted
from gee.marginal.equation import Equation
from gee.marginal.state import Point, Sums
from gee.sandwich.clustering import Clustering

NEAR = 0.5  # The step, in residual standard deviations, from which α is worth estimating.
MAX_STALENESS = 0.03  # Below this, a pass computes only the score, at a fraction of the cost.
PATIENCE = 25  # The steps after which scoring gives way to Newton's method.
MAX_NEWTON_STEP = 0.5
MAX_HALVINGS = 60
MAX_BOUNDARY_CROSSINGS = 4
MAX_RUNAWAY_STEPS = 80
PROVES_FINITE = 0.9  # The share of an extreme residual that a step may remove.
SEEMS_SEPARATED = 1e-6  # The largest move against an outcome, over the largest towards one.
SEPARATED = 1e-11
OVERSHOOT = 0.8  # The share of its old size with which the score may come back reversed.
BLOWN_UP = 10  # The factor by which a step may raise the squared residuals.
SMALL_VARIANCE_PARAMETER = 1e-9


@dataclass(frozen=True)
class Control:
    """`separated` makes the error for a direction in which the estimate runs to infinity."""

    tol: float
    max_iter: int
    separated: Callable[[Array], GEEError]
    progress: bool | None = False


@dataclass(frozen=True, eq=False)
class Converged:
    """A root. `sums` are from a step nearby. `infeasible_alpha` is one that was replaced."""

    equation: Equation
    point: Point
    sums: Sums
    iterations: int
    infeasible_alpha: Array | None


def solve(
    equation: Equation, control: Control, start: Array | None = None, span: Array | None = None
) -> Converged:
    """Solve the equation, moving only within the columns of `span` if it is given."""
    fallback = equation.covariance.fallback()
    try:
        converged = _solve(equation, control, start, span)
        if fallback is None or converged.infeasible_alpha is None:
            return converged
    except ConvergenceError:
        if fallback is None:
            raise
    return _solve(replace(equation, covariance=fallback).on(equation.blocks), control, start, span)


def _solve(
    equation: Equation, control: Control, start: Array | None, span: Array | None
) -> Converged:
    while True:
        try:
            with np.errstate(all="ignore"):
                return _Scoring(equation, control, start, span).run()
        except np.linalg.LinAlgError as error:
            weaker = equation.covariance.weakened()
            if weaker is None:
                raise ConvergenceError(
                    f"The working correlation {equation.covariance.structure.name!r} is not "
                    "positive definite for these data. Use a simpler structure."
                ) from error
            equation = replace(equation, covariance=weaker)


class _Scoring:
    def __init__(
        self, equation: Equation, control: Control, start: Array | None, span: Array | None
    ) -> None:
        self.equation = equation
        self.covariance = equation.covariance
        self.control = control
        # In these coordinates a step's length is its root mean square effect on the predictor.
        self.space = _unit_axes(equation.metric, span)
        self.coordinates = self.space.T @ equation.metric
        self.free = self.space.shape[1]
        self.estimated = self.free + equation.n_profiled
        self.held = self.covariance.held_alpha()
        self.infeasible_alpha: Array | None = None
        self.suspect: Array | None = None  # A direction that seems to separate the outcomes.
        self.crossings = 0
        self.staleness = 0.0  # Roughly, the relative error of the information in `sums`.
        self.anderson = Anderson()
        self.point, self.sums = self._begin(start)

    def run(self) -> Converged:
        control = self.control
        finite = False
        unit = 0.0  # The residual spread when the correlation entered.
        previous = np.inf
        for iteration in track(count(1), "Fitting", control.progress):
            point = self.point
            correlated = point.alpha is not None
            move, spread = self._scoring_step()
            finite = finite or self._proves_finite(self.space @ move, iteration)
            if iteration > PATIENCE:
                move = self._by_observed_information(move)
            step = self.space @ move
            size = np.sqrt(move @ move) / spread
            unit = unit if correlated else spread
            alpha = self._next_alpha() if correlated or (finite and size < NEAR) else None
            # Far from the root, the residuals measure the misfit rather than the variance.
            near = alpha is not None or size < NEAR
            variance = self._next_variance() if near else point.variance
            target = Point(point.theta + step, variance, alpha)
            self.staleness += size if correlated else np.inf
            if point.alpha is not None and alpha is not None:
                here = self.coordinates @ point.theta
                position = np.concatenate([here / unit, point.alpha, point.variance])
                change = np.concatenate(
                    [move / unit, alpha - point.alpha, variance - point.variance]
                )
                rounding = 10 * EPSILON * np.sqrt(here @ here) / spread
                distance = np.abs(change[self.free :]).max(initial=size)
                if distance < max(control.tol, rounding):
                    return self._finish(target, iteration)
                slow = distance > previous / 4
                previous = distance
                self.staleness += np.inf if slow else self._shift_in_weights(point, target)
                extra = self.anderson.improve(position, change) - change
                target = self._adjust(target, extra, unit)
            if iteration >= control.max_iter:
                break
            self._advance(target)
        raise self._failure(f"did not converge in {control.max_iter} iterations")

    def _begin(self, start: Array | None) -> tuple[Point, Sums]:
        for theta in self.equation.starts(self.space) if start is None else [start]:
            point = Point(theta, self.covariance.start_variance())
            sums = self.equation.sums(point)
            if _usable(sums):
                return point, sums
        raise ConvergenceError(
            "The starting values give means outside the family's range. Pass `start` with "
            "coefficients that keep every mean inside it, or use the family's usual link."
        )

    def _scoring_step(self) -> tuple[Array, float]:
        """The scoring step, and the residual spread in the same units."""
        if not self.free:
            return np.empty(0), 1.0
        information = self.space.T @ (self.sums.information + self.sums.curvature) @ self.space
        _, move, failed = lapack.dposv(information, self.space.T @ self.sums.score)
        if failed or not np.isfinite(move).all():
            raise self._failure("broke down, as its information matrix became singular")
        spread = np.sqrt(self.sums.moments.squares * self.free / information.trace())
        if spread <= 20 * EPSILON * np.linalg.norm(self.coordinates @ self.point.theta):
            raise exact_fit()
        return move, spread

    def _by_observed_information(self, scoring: Array) -> Array:
        """Newton's step in place of the scoring step, wherever it points the same way.

        An outlying covariate with an outcome far from its mean puts the expected information far
        from the observed, and scoring then creeps or cycles.
        """
        # Near a bound that the link does not enforce, only scoring's steps slide along it.
        mean = self.equation.mean
        if not (self.equation.has_exact_jacobian and mean.link.keeps_within(*mean.bounds)):
            return scoring
        score, jacobian = self.equation.score_and_jacobian(self.point)
        information = -self.space.T @ jacobian @ self.space
        if not np.isfinite(information).all() or lapack.dpotrf(information + information.T)[1]:
            return scoring
        move = np.linalg.solve(information, self.space.T @ score)
        longest = max(MAX_NEWTON_STEP, float(np.linalg.norm(scoring)))
        return move * min(1, longest / np.linalg.norm(move))

    def _proves_finite(self, step: Array, iteration: int) -> bool:
        """Under independence, a step that leaves every residual its sign rules out separation.

        It is settled first, as a correlation can give a finite root where no data support one.
        """
        drift = self.equation.drift(self.point, step)
        if drift.closed < PROVES_FINITE:
            self.suspect = None
            return True
        # One extreme covariate value also looks like this for a while, so the test is strict.
        if drift.against <= SEEMS_SEPARATED * drift.towards:
            self.suspect = step
        runaway = iteration >= MAX_RUNAWAY_STEPS and not self.equation.at_boundary(self.point)
        if drift.against <= SEPARATED * drift.towards or runaway:
            raise self.control.separated(step if self.suspect is None else self.suspect)
        return False

    def _next_alpha(self) -> Array:
        if self.held is not None:
            return self.held
        estimate = self._estimate_alpha()
        alpha = self.covariance.feasible_alpha(estimate)
        replaced = not np.array_equal(alpha, estimate)
        if self.point.alpha is not None and replaced != (self.infeasible_alpha is not None):
            self.crossings += 1
            self.anderson.forget()
        self.infeasible_alpha = estimate if replaced else None
        if replaced and self.crossings >= MAX_BOUNDARY_CROSSINGS:
            self.held = alpha
        return alpha

    def _estimate_alpha(self) -> Array:
        moments = self.sums.moments
        if not self.covariance.corrects_leverage:
            return self.covariance.next_alpha(moments, self.estimated)
        axes = _unit_axes(self.sums.information, self.space)
        return Adjusted(self.equation, self.point, moments, Clustering(), axes).alpha

    def _next_variance(self) -> Array:
        return self.covariance.next_variance(self.point, self.sums.moments, self.estimated)

    def _shift_in_weights(self, point: Point, target: Point) -> float:
        """About how much the change in the working covariance alters the rows' weights."""
        assert point.alpha is not None and target.alpha is not None
        room = alpha_room(point.alpha, self.covariance.structure.outline.largest)
        through_alpha = np.abs(target.alpha - point.alpha) / room
        scale = np.abs(point.variance) + SMALL_VARIANCE_PARAMETER
        through_variance = np.abs(target.variance - point.variance) / scale
        return through_alpha.max(initial=0) + through_variance.sum()

    def _adjust(self, target: Point, extra: Array, unit: float) -> Point:
        """`target`, moved by what the acceleration adds to the plain step, if α stays valid."""
        if not extra.any():
            return target
        alpha = target.alpha
        assert alpha is not None
        end_of_alpha = self.free + len(alpha)
        if self.held is None and self.infeasible_alpha is None:
            alpha = alpha + extra[self.free : end_of_alpha]
            if not np.array_equal(self.covariance.feasible_alpha(alpha), alpha):
                return target
        theta = target.theta + self.space @ extra[: self.free] * unit
        variance = self.covariance.feasible_variance(target.variance + extra[end_of_alpha:])
        return Point(theta, variance, alpha)

    def _advance(self, target: Point) -> None:
        """Move towards `target`, halving while the means leave their range or overshoot."""
        start = self.point
        before = self.sums
        step = target.theta - start.theta
        trial = target
        outside = False
        known = before.information if self.staleness < MAX_STALENESS else None
        for _ in range(MAX_HALVINGS):
            sums = self.equation.sums(trial, known)
            # The first point back in range may lie at its very edge, so that one is halved too.
            was_outside = outside
            outside = not _usable(sums)
            overshot = trial.alpha is None and step @ sums.score < -OVERSHOOT * step @ before.score
            blown_up = sums.moments.squares > BLOWN_UP * before.moments.squares
            if not (outside or was_outside or overshot or blown_up):
                self.point = trial
                self.sums = sums
                if sums.information is not known:
                    self.staleness = 0.0
                return
            step = step / 2
            known = None
            trial = Point(start.theta + step, (start.variance + trial.variance) / 2, target.alpha)
        raise self._failure("found no step that keeps the means in range")

    def _finish(self, point: Point, iterations: int) -> Converged:
        if self.equation.at_boundary(point):
            raise self._failure("stopped")
        return Converged(self.equation, point, self.sums, iterations, self.infeasible_alpha)

    def _failure(self, what: str) -> GEEError:
        if self.suspect is not None:
            return self.control.separated(self.suspect)
        if self.equation.at_boundary(self.point):
            return ConvergenceError(
                f"The fit {what}: under the {self.equation.mean.link.name} link, fitted means run "
                "into the boundary of their range, where there is no valid solution. "
                f"{self.equation.mean.boundary_remedy}"
            )
        independent = self.covariance.structure.name == "independence"
        simpler = "" if independent else ", a simpler correlation"
        return ConvergenceError(
            f"The fit {what}. Try fewer terms{simpler}, other `start` values or a larger "
            "`max_iter`."
        )


def alpha_room(alpha: Array, largest: int) -> Array:
    """About the change in α that would double or halve a row's weight in the largest cluster."""
    size = np.abs(alpha)
    return np.minimum(size + 1 / largest, 1 - size)


def _unit_axes(metric: Array, span: Array | None) -> Array:
    """Columns that are orthonormal in `metric`, and fill `span` or else the whole space."""
    if span is None:
        return inverse_root(metric).T
    return span @ inverse_root(span.T @ metric @ span).T if span.size else span


def _usable(sums: Sums) -> bool:
    return bool(np.isfinite(sums.information.trace() + sums.score.sum() + sums.moments.squares))
