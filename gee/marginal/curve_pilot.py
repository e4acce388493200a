"""From rough starting values to a curve's estimate under independence, or to what is wrong."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError, DataError, GEEError, listing
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.data.study import Study
from gee.families.links import IDENTITY
from gee.families.scalar import Family
from gee.formula.curve import Curve
from gee.marginal.curve_descent import Ends, Rows, Sums, descend, sums_of
from gee.marginal.curve_mean import CurveMean, is_possible

STEPS = 200
SAMPLE_ROWS = 2_000
ROUGH = 3  # The factor between a start and its estimate from which other starts are tried.
# The search narrows by stages: so many starts take so many steps on so many rows.
STAGES = ((240, 12, 150), (16, 60, 600))
FINALISTS = 3
CLEARLY = 2.0  # A fall in the loss, over φ, that a test at 5% would find.
SAME_FIT = 1e-3
SAME_CURVE = 1e-9
MAX_RELABELLED = 10  # Parameters.
TWIN_ROWS = 100
MAX_TWINS = 8
NUDGE = 1e-5  # As a share of each parameter,
JUMP = 1e-2  # which changes a smooth curve's gradient by far less than this share.
INVOLVED = 1e-3
RUNNING = 0.1
UNSEEN = (
    "If the data miss the part of the curve that a parameter governs, such as its plateau, write "
    "a number in its place or use a simpler curve."
)


def curve_mean(study: Study, curve: Curve, family: Family) -> CurveMean:
    """The mean, with the estimate from which scoring can safely go on."""
    _require_numbers(study)
    blocks = study.blocks
    n_rows = int(blocks.total(lambda block: np.count_nonzero(block.observed())))
    if n_rows <= len(curve.start):
        raise DataError(
            f"The curve has {len(curve.start)} parameters for {n_rows} rows, so nothing is left "
            "to estimate their variance. Use a simpler curve."
        )
    with np.errstate(all="ignore"):
        ends, best = _Search(curve, family, blocks, n_rows).run()
        pilot = ends.betas[best]
        if not np.isfinite(ends.loss[best]):
            raise _impossible(study, curve, family)
        metric = ends.information[best] / n_rows
        error = np.sqrt(ends.dispersion[best] / n_rows)
        mean = CurveMean(IDENTITY, family, study.outcome.text, curve, pilot, metric, error)
        _require_solution(study, mean, ends, best)
    return mean


class _Search:
    def __init__(self, curve: Curve, family: Family, blocks: Parts[Block], n_rows: int) -> None:
        self.curve = curve
        self.sums = partial(sums_of, curve, family)
        self.start = np.array(list(curve.start.values()))
        self.blocks = blocks
        self.n_rows = n_rows
        pieces = blocks.collect(partial(_some_rows, SAMPLE_ROWS / n_rows))
        self.sample = Rows(*(np.concatenate(each, axis=-1) for each in zip(*pieces, strict=True)))

    def run(self) -> tuple[Ends, int]:
        """The ends of some descents on all rows, and which of them to take."""
        betas = self.start[None]
        if self.n_rows > SAMPLE_ROWS:
            first = self._on_sample(betas, STEPS, SAMPLE_ROWS)
            betas = first.betas if first.solved[0] else betas
        own = self._on_all(betas)
        ratios = own.betas[0, self.start != 0] / self.start[self.start != 0]
        if own.solved[0] and len(ratios) and ((ratios > 1 / ROUGH) & (ratios < ROUGH)).all():
            return own, 0
        betas = self._scattered(STAGES[0][0])
        for count, steps, rows in STAGES:
            found = self._on_sample(betas[:count], steps, rows)
            betas = found.betas[self._ranked(found)]
        ends = self._on_all(np.vstack([own.betas, betas[:FINALISTS]]))
        best = self._choose(ends)
        if not ends.solved[best] or len(self.start) > MAX_RELABELLED:
            return ends, best
        ends = self._on_all(self._twins(ends.betas[best]))
        return ends, self._ranked(ends)[0]

    def _twins(self, beta: Array) -> Array:
        """`beta`, and what gives the same curve, as when two phases of a decay change places."""
        size = len(beta)
        swaps = list(combinations(range(size), 2))
        twice = [each for each in combinations(swaps, 2) if len({*each[0], *each[1]}) == 4]
        orders = []
        for chosen in [(), *zip(swaps), *twice]:
            order = np.arange(size)
            for pair in chosen:
                order[list(pair)] = pair[::-1]
            orders.append(order)
        signs = 1 - 2 * np.eye(size + 1, size, -1)
        betas = (beta[np.array(orders)][:, None] * signs).reshape(-1, size)
        means, _ = self.curve.evaluate(self._rows(TWIN_ROWS).x, betas)
        return betas[np.isclose(means, means[0], rtol=SAME_CURVE, atol=0).all(axis=1)][:MAX_TWINS]

    def _choose(self, ends: Ends) -> int:
        """The user's own start is first, and stands unless another is clearly better."""
        best = int(ends.loss.argmin())
        close = ends.loss <= ends.loss[best] + CLEARLY * ends.dispersion[best]
        if ends.solved[0] and close[0]:
            return 0
        order = [each for each in self._ranked(ends) if close[each]]
        solved = [each for each in order if ends.solved[each]]
        failed = [each for each in sorted(order) if not ends.solved[each]]
        # A parameter that runs to infinity can come back with the other sign, and fit no better.
        if solved and not (failed and self._flips(ends)[solved[0]]):
            return solved[0]
        return failed[0] if failed else 0

    def _ranked(self, ends: Ends) -> Array:
        """By loss. Of those that fit as well as the best, the nearest to the start come first."""
        best = ends.loss.argmin()
        loss = np.maximum(ends.loss, ends.loss[best] + SAME_FIT * ends.dispersion[best])
        given = self.start != 0
        distance = np.abs(np.log(np.abs(ends.betas[:, given] / self.start[given]))).sum(axis=1)
        return np.lexsort([distance, self._flips(ends), loss])

    def _flips(self, ends: Ends) -> Array:
        return np.count_nonzero(ends.betas * self.start < 0, axis=1)

    def _scattered(self, count: int) -> Array:
        """Starts of the size of the user's, or of the outcome, a column or its reciprocal."""
        rng = np.random.default_rng(0)
        shape = count, len(self.start)
        x, y, _ = self.sample
        sizes = np.abs(np.vstack([y, np.ones(len(y)), x, 1 / x]))
        of_data = sizes[rng.integers(len(sizes), size=shape), rng.integers(len(y), size=shape)]
        of_data = np.where(np.isfinite(of_data), of_data, 1) * np.where(self.start < 0, -1, 1)
        scatter = 10 ** (rng.normal(size=shape) * rng.uniform(0, 1.5, (count, 1)))
        betas = np.where(rng.random(shape) < rng.random((count, 1)), of_data, self.start * scatter)
        return betas * np.where(rng.random(shape) < 0.15, -1, 1)

    def _rows(self, size: int) -> Rows:
        chosen = np.random.default_rng(0).permutation(len(self.sample.y))[:size]
        return Rows(*(each[..., chosen] for each in self.sample))

    def _on_sample(self, betas: Array, steps: int, size: int) -> Ends:
        rows = self._rows(size)
        return descend(partial(self.sums, rows=rows), betas, self.start, len(rows.y), steps)

    def _on_all(self, betas: Array) -> Ends:
        if self.n_rows <= SAMPLE_ROWS:
            return descend(
                partial(self.sums, rows=self.sample), betas, self.start, self.n_rows, STEPS
            )
        return descend(
            partial(_total, self.blocks, self.sums), betas, self.start, self.n_rows, STEPS
        )


def _total(blocks: Parts[Block], sums: Callable[[Array, Rows], Sums], betas: Array) -> Sums:
    return Sums(*blocks.total(lambda block: sums(betas, _rows(block))))


def _rows(block: Block) -> Rows:
    """Those that count."""
    root = block.root_total_weight()
    if root is None:
        return Rows(block.x, block.y, np.ones(len(block.y)))
    counted = root > 0
    return Rows(block.x[:, counted], block.y[counted], root[counted] ** 2)


def _some_rows(share: float, block: Block) -> Rows:
    rows = _rows(block)
    if share >= 1:
        return rows
    size = len(rows.y)
    chosen = np.random.default_rng(0).choice(size, int(np.ceil(share * size)), replace=False)
    return Rows(*(each[..., chosen] for each in rows))


def _require_numbers(study: Study) -> None:
    for text, coding in study.design.codings.items():
        if coding.levels is not None:
            raise DataError(
                f"{text} holds labels, and a curve takes numbers. To let a parameter differ "
                f"between them, write (a + a_other * ({text} == {coding.levels.tolist()[1]!r}))."
            )
        if coding.size > 1:
            raise DataError(f"{text} gives {coding.size} columns, where a curve takes one.")


def _impossible(study: Study, curve: Curve, family: Family) -> GEEError:
    """Where no start gives every row a mean, with a row that the user's does not."""
    start = np.array(list(curve.start.values()))

    def faulty(block: Block) -> list[str]:
        x, y, _ = _rows(block)
        mu, gradient = curve.evaluate(x, start)
        inside = is_possible(mu, y, family)
        names = study.design.names
        return [
            f" Where {', '.join(f'{n} = {v:g}' for n, v in zip(names, x[:, row], strict=True))} "
            f"and the outcome is {y[row]:g}, `start` gives {mu[row]:g}"
            f"{' with no finite slope' * bool(inside[row])}."
            for row in np.flatnonzero(~inside | ~np.isfinite(gradient).all(axis=0))[:1]
        ]

    return ConvergenceError(
        f"No starting values were found at which the curve is a {family.name} mean in every row."
        f"{''.join(study.blocks.total(faulty)[:1])} Change the curve or `start`, or leave out "
        "such rows."
    )


def _require_solution(study: Study, mean: CurveMean, ends: Ends, best: int) -> None:
    names = np.array(list(mean.curve.start))
    values = ", ".join(
        f"{name} = {value:.4g}" for name, value in zip(names, mean.pilot, strict=True)
    )
    with suppress(np.linalg.LinAlgError):  # Then some parameter is hidden.
        if mean.at_boundary(study.blocks, mean.pilot):
            raise ConvergenceError(
                f"At {values}, fitted means run into the boundary of their range, as when a dose "
                "or a group has no events, and there is no valid solution. "
                f"{mean.boundary_remedy}"
            )
    hidden = ends.hidden[best] > INVOLVED
    if hidden.any():
        message = (
            f"The data do not determine {listing(names[hidden])}: the fit reached {values}, and "
            f"other values fit as well. {UNSEEN} Do the same if parameters stand in for each other."
        )
        raise DataError(message)
    if not ends.settled[best]:
        if (corners := _corners(study.blocks, mean.curve, mean.pilot)).any():
            raise ConvergenceError(
                f"The best fit, {values}, lies at a corner of the curve in "
                f"{listing(names[corners])}, as when a change point falls on an observed time. It "
                "has no standard error there. Write that number in its place, or round the corner "
                "with np.logaddexp."
            )
        running = ends.moving[best] > RUNNING * ends.moving[best].max()
        raise ConvergenceError(
            f"The data do not seem to determine {listing(names[running])}: the fit reached "
            f"{values}, and had not settled. {UNSEEN} If not, measure covariates such as the year "
            "from a value nearby."
        )


def _corners(blocks: Parts[Block], curve: Curve, beta: Array) -> Array:
    """The parameters in which the curve's slope jumps."""
    nudge = NUDGE * beta * np.linspace(0.5, 1, len(beta))

    def squares(block: Block) -> tuple[Array, Array]:
        _, (above, below) = curve.evaluate(_rows(block).x, np.array([beta + nudge, beta - nudge]))
        return np.square(above - below).sum(axis=1), np.square(above).sum(axis=1)

    change, size = blocks.total(squares)
    return change > JUMP**2 * size
