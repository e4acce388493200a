"""`gee.tipping_point`."""

import math
from numbers import Real
from typing import Any

from gee.base.arrays import Seed
from gee.base.cores import borrow_cores
from gee.base.errors import DataError, warn
from gee.base.options import confidence_level, whole_number
from gee.base.progress import track
from gee.imputation.assumptions import STRATEGIES, Arms
from gee.imputation.impute import prepare
from gee.imputation.imputer import Imputer
from gee.imputation.shifted import Analysis, Grid, by_ancova, by_function
from gee.imputation.tipping_result import Pooled, TippingPoint, Words
from gee.imputation.trial import left_out_warnings
from gee.repeated.result import MMRMResult
from gee.results.wording import phrase


def tipping_point(
    fit: MMRMResult,
    m: int,
    *,
    arm: str,
    reference: Any,
    deltas: Any,
    strategy: Any = "mar",
    visit: Any = None,
    analysis: Analysis | None = None,
    null: float | None = None,
    level: float = 0.95,
    seed: Seed = None,
    progress: bool | None = None,
) -> TippingPoint:
    """The pooled effect when the outcomes after dropout are shifted by each of several deltas.

    All deltas share one set of imputations, which are those of `gee.impute` with the same `seed`.

    Args:
        fit: A result of `gee.mmrm`.
        m: The number of imputations.
        arm: The column of the arms.
        reference: The control arm.
        deltas: The shifts in the other arm. A dict by arm can name that arm, and give a list for
            the control arm too: `{"drug": range(9), "placebo": [-2, 0, 2]}`.
        strategy: As for `gee.impute`.
        visit: The visit of the effect; by default the last. The effect is the difference between
            the arms in an ANCOVA of that visit on the fit's terms.
        analysis: Instead, a function from a completed frame to a result with one estimate. It is
            called `m` times for each delta.
        null: The value that the interval must exclude, such as a margin. By default no effect.
        level: The confidence level.
        seed: Anything that `numpy.random.default_rng` takes.
        progress: Whether a slow `analysis` shows a bar.
    """
    level = confidence_level(level)
    if null is not None and not (isinstance(null, Real) and math.isfinite(null)):
        raise DataError(f"null must be a number, not {null!r}.")
    if analysis is not None and (visit is not None or not callable(analysis)):
        raise DataError("`analysis` must be a function of a frame, and then chooses its own visit.")
    trial, rng = prepare(fit, whole_number("m", m, least=2), seed)
    arms = Arms.of(trial, arm)
    grid = Grid.of(arms, reference, deltas)
    with borrow_cores():
        imputer = Imputer(trial, arm, strategy, reference)
        warn(*left_out_warnings(trial))
        outcomes = imputer.outcomes(m, rng)
        if analysis is None:
            found = by_ancova(trial, grid, visit, outcomes)
        else:
            found = by_function(trial, grid, analysis, track(outcomes, "Imputations", progress, m))
    words = Words(
        outcome=trial.outcome,
        arm=arms.name,
        compared=(arms.levels[grid.treated], arms.levels[grid.control]),
        time=str(fit.record.specification.time),
        visit=found.visit,
        notes=(*found.notes, _imputation_text(imputer, m)),
        warnings=(*fit.warnings, *left_out_warnings(trial), *found.warnings),
    )
    pooled = Pooled(*found.rules.pool_numbers(*found.numbers), found.scale)
    return TippingPoint.of(grid.points, pooled, found.measure, null, level, words)


def _imputation_text(imputer: Imputer, m: int) -> str:
    trial = imputer.trial
    strategies = [text for name, text in STRATEGIES.items() if name in imputer.strategies]
    return phrase(
        f"Missing outcomes were imputed {m:,} times ({'; '.join(strategies)}) from ",
        trial.fit.model,
        ". The delta was added to each imputed outcome after a subject's last visit seen, and the "
        "results were pooled by Rubin's rules.",
    )
