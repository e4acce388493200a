"""The equation for θ, with the levels' effects solved for at each θ."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np

from gee.base.arrays import EPSILON, Array, gram
from gee.base.errors import ConvergenceError, exact_fit
from gee.base.parts import Parts, add
from gee.correlation.independence import Independence
from gee.data.blocks import Block
from gee.families.links import LOG, LOGIT
from gee.marginal.derivatives import standardized
from gee.marginal.equation import Equation
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.state import Drift, Moments, Point, Sums
from gee.wide.dummies import Dummies
from gee.wide.system import LevelSystem

LONGEST_STEP = 1.5  # Of an effect, under a link whose predictor has no units.
FAR = 0.5  # From such a step, the effects take another before θ does.
NO_MATTER = 0.01  # A step of so many standard errors is never far.
MAX_PASSES = 200
MAX_CORRELATED_PASSES = 15  # Those start from the root under independence.
AT_REST = 1e-6  # A step in θ, as an effect on the linear predictor.
CANONICAL = {("gaussian", "identity"), ("binomial", "logit"), ("poisson", "log")}
NO_VERDICT = Drift(closed=1, against=1)


@dataclass(frozen=True, eq=False)
class Profile:
    """The levels' effects near a θ, from one pass.

    Attributes:
        step: What the effects still lack.
        means: The levels' fit to each column of the design, as (column, level). The effects fall
            by that much for each unit of θ.
        sums: Those of the pass, unless it reused the `system` and the `means` of an earlier one.
    """

    theta: Array
    effects: Array
    step: Array
    means: Array
    system: LevelSystem | None = None
    sums: Sums | None = None

    def at(self, theta: Array) -> Array:
        return self.effects + self.step - (theta - self.theta) @ self.means


@dataclass(eq=False)
class Memory:
    """The last profile, from which the next pass starts, and the share of a step to take."""

    profile: Profile
    pace: Array | float = 1.0


@dataclass(frozen=True, eq=False)
class Profiled(Equation):
    """The blocks hold the other terms. Passes give their information and score beyond Z."""

    mean: ScalarMean
    dummies: Dummies
    memory: Memory = field(repr=False)

    @property
    def n_profiled(self) -> int:
        return sum(self.dummies.ranks)

    @property
    def has_exact_jacobian(self) -> bool:
        return False

    def on(self, blocks: Parts[Block]) -> Self:
        return replace(super().on(blocks), memory=Memory(self.memory.profile))

    def starts(self, space: Array) -> list[Array]:
        return [np.zeros(len(space))]

    def sums(self, point: Point, information: Array | None = None) -> Sums:
        for _ in range(MAX_CORRELATED_PASSES if self.is_correlated(point) else MAX_PASSES):
            sums, profile = self.one_pass(point, information)
            if profile is None:  # A mean is out of range. The solver halves its own step too.
                last = self.memory.profile
                self.memory.profile = replace(last, step=last.step / 2)
                return sums
            self.memory.profile = self._damped(profile)
            _require_residuals(profile, sums)
            if not self._is_far(profile, sums):
                return sums
            information = None
        raise self._unsolved(point)

    def settle(self, point: Point, tol: float) -> Profile:
        """A whole pass at this θ, in which no effect lacks `tol` of its standard error."""
        for _ in range(MAX_PASSES):
            profile = self.memory.profile
            if profile.sums is not None:
                lacking = np.abs(profile.at(point.theta) - profile.effects)
                moved = point.theta - profile.theta
                errors = self._errors(profile, profile.sums)
                rounding = 100 * np.spacing(np.abs(profile.effects))
                near = moved @ profile.sums.information @ moved <= (
                    tol**2 * profile.sums.moments.squares
                )
                if near and (lacking <= tol * errors + rounding).all():
                    return profile
            _, following = self.one_pass(point)
            if following is None:
                break
            self.memory.profile = self._damped(following)
        raise self._unsolved(point)

    def one_pass(
        self, point: Point, information: Array | None = None
    ) -> tuple[Sums, Profile | None]:
        """With the `information` of a point nearby, a correlated pass reuses its system too."""
        last = self.memory.profile
        system = last.system if information is not None and self.is_correlated(point) else None
        effects = last.at(point.theta)
        products, by_level, moments, slopes, weights = self._totals(point, effects, not system)
        if not np.isfinite(products).all():
            return Sums(np.full(self.metric.shape, np.nan), products[-1, :-1], moments), None
        squares = np.diag(products[:, -len(products) :])
        if system and information is not None:
            (step,) = system.solve(by_level, squares)
            score = products[0, :-1] - last.means @ by_level[0]
            profile = Profile(point.theta, effects, step, last.means, system)
            return Sums(information, score, moments), profile
        system = self.system(self.dummies, point, slopes, weights)
        self.memory.pace = self._pace(point, effects, slopes)
        solved = system.solve(by_level, squares, np.vstack([last.means, 0 * effects]))
        products -= by_level @ solved.T
        beyond = (products[:-1, :-1] + products[:-1, :-1].T) / 2
        sums = Sums(beyond, products[:-1, -1], moments)
        return sums, Profile(point.theta, effects, solved[-1], solved[:-1], system, sums)

    def system(
        self, dummies: Dummies, point: Point, slopes: Sequence[Array], weights: Sequence[Array]
    ) -> LevelSystem:
        if not self.is_correlated(point) or all(dummies.whole):
            return LevelSystem(dummies, slopes, weights)
        return LevelSystem(dummies, slopes, weights, partial(self.decorrelate, point))

    def with_effects(self, effects: Array) -> list[Block]:
        """The blocks, with these effects in their offsets."""
        return [self._shifted(number, effects) for number in range(len(self.blocks.items))]

    @property
    def is_canonical(self) -> bool:
        """Whether a row's observed information is its expected one."""
        return (self.mean.family.name, self.mean.link.name) in CANONICAL

    def observed_weights(self, block: Block, point: Point) -> Array:
        """Each row's observed information in η, under independence, and at least zero."""
        rows = standardized(self.mean, self.covariance, block, point)
        return (-rows.scale_slope * rows.residuals - rows.scale * rows.residual_slope).clip(min=0)

    def drift(self, point: Point, step: Array) -> Drift:
        """That of a model whose one column is what the step does to each row."""
        if not point.theta.any():  # The first step is too long to prove anything.
            return NO_VERDICT
        # Some levels together, or one in a resample, may run to their limit and leave θ alone.
        if step @ self.metric @ step < AT_REST**2:
            return Drift()
        profile = self.memory.profile
        of_effects = profile.step - step @ profile.means
        pairs = zip(self.blocks.items, self.dummies.blocks, strict=True)
        moves = [dummies.add_effects(of_effects, step @ block.x) for block, dummies in pairs]
        longest = max(np.abs(each).max() for each in moves)
        if self.mean.link in (LOG, LOGIT) and longest < FAR:
            return Drift(longest)  # These links close no more of a residual than that.

        def along_step(number: int) -> Block:
            block = self._shifted(number, profile.effects)
            eta = self.mean.predictor(block.x, block.offset, profile.theta)
            return replace(block, x=moves[number][None], offset=eta)

        blocks = Parts(range(len(moves))).lazy_map(along_step)
        return self.mean.drift(blocks, np.zeros(1), np.ones(1))

    def at_boundary(self, point: Point) -> bool:
        if self.mean.link.keeps_within(*self.mean.bounds):
            return False
        blocks = self.with_effects(self.memory.profile.at(point.theta))
        return self.mean.at_boundary(Parts(blocks), point.theta)

    def _totals(
        self, point: Point, effects: Array, with_design: bool
    ) -> tuple[Array, Array, Moments, list[Array], list[Array]]:
        """Products with [D, y − μ] of the same and of Z, or else of only the residuals."""
        correlated = self.is_correlated(point)
        width = len(point.theta) + 1 if with_design else 1
        by_level = np.zeros((width, len(effects)))
        totals = None
        all_slopes = []
        all_weights = []
        for number, dummies in enumerate(self.dummies.blocks):
            block = self._shifted(number, effects)
            fitted, slopes, residuals, moments = self.standardized(block, point)
            if with_design:
                columns = self.mean.columns(fitted, slopes, residuals)
                solved = columns
                own = slopes
                if correlated:
                    both = self.decorrelate(point, number, np.vstack([columns, slopes]))
                    solved = both[:-1]
                    own = both[-1]
                products = np.dot(columns, solved.T) if correlated else gram(columns)
                solved *= slopes
                all_slopes.append(slopes)
                all_weights.append(slopes * own)
            else:
                solved = self.decorrelate(point, number, residuals[None].copy())
                square = np.dot(residuals, solved[0])
                solved *= slopes
                products = np.append(np.dot(fitted.x, solved[0]), square)[None]
            dummies.add_sums(solved, by_level)
            totals = (products, moments) if totals is None else add(totals, (products, moments))
        assert totals is not None
        return totals[0], by_level, Moments(*totals[1]), all_slopes, all_weights

    def _unsolved(self, point: Point) -> ConvergenceError:
        if self.is_correlated(point):
            return ConvergenceError(
                "The effects of some levels have no solution: a working correlation can give a "
                "negative weight to the few events of a small level. Use corr='independence', "
                "whose standard errors still allow for the clusters."
            )
        return ConvergenceError(
            "The effects of some levels did not converge. Use the family's usual link, or merge "
            "sparse levels."
        )

    def _shifted(self, number: int, effects: Array) -> Block:
        block = self.blocks.items[number]
        offset = np.zeros(len(block.y)) if block.offset is None else block.offset.copy()
        return replace(block, offset=self.dummies.blocks[number].add_effects(effects, offset))

    def is_correlated(self, point: Point) -> bool:
        return point.alpha is not None and not isinstance(self.covariance.structure, Independence)

    def decorrelate(self, point: Point, number: int, columns: Array) -> Array:
        return self.covariance.solve(columns, self.blocks.items[number], point)

    @property
    def _has_no_units(self) -> bool:
        link = self.mean.link
        return bool(np.isfinite(link.limits[0])) and link.name not in ("inverse", "inverse_squared")

    def _errors(self, profile: Profile, sums: Sums) -> Array:
        """About each effect's standard error; infinite where it has no weight."""
        assert profile.system is not None
        dispersion = sums.moments.squares / self.covariance.counts.rows
        return np.sqrt(dispersion / profile.system.diagonal)

    def _is_far(self, profile: Profile, sums: Sums) -> bool:
        lengths = np.abs(profile.step)
        if not self._has_no_units or lengths.max() <= FAR:
            return False
        return bool((lengths > np.maximum(FAR, NO_MATTER * self._errors(profile, sums))).any())

    def _pace(self, point: Point, effects: Array, slopes: Sequence[Array]) -> Array | float:
        """Scoring never settles in a level whose observed information is twice the expected."""
        if self.is_canonical:
            return 1.0
        totals = np.zeros((2, len(effects)))
        for number, dummies in enumerate(self.dummies.blocks):
            observed = self.observed_weights(self._shifted(number, effects), point)
            dummies.add_sums(np.array([np.square(slopes[number]), observed]), totals)
        expected, observed = totals
        return np.where(observed > expected, expected / observed, 1)

    def _damped(self, profile: Profile) -> Profile:
        profile = replace(profile, step=profile.step * self.memory.pace)
        longest = np.abs(profile.step).max()
        if not self._has_no_units or longest <= LONGEST_STEP:
            return profile
        if len(self.dummies.starts) == 1:
            return replace(profile, step=profile.step.clip(-LONGEST_STEP, LONGEST_STEP))
        return replace(profile, step=profile.step * (LONGEST_STEP / longest))


def _require_residuals(profile: Profile, sums: Sums) -> None:
    """The solver's own test sees only θ."""
    assert profile.system is not None
    fitted = profile.system.diagonal @ np.square(profile.effects)
    if sums.moments.squares <= (20 * EPSILON) ** 2 * fitted:
        raise exact_fit("varies within the levels of each factor")
