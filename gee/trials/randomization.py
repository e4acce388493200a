"""A test that permutes the treatments as the trial was randomised, and its interval."""

import math
from dataclasses import dataclass, field
from functools import cache
from numbers import Real
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array, Seed
from gee.base.cores import borrow_cores
from gee.base.errors import ConvergenceError, DataError, SeparationError, listing
from gee.base.options import choose, confidence_level, whole_number
from gee.data.blocks import Block
from gee.data.study import Study
from gee.inference.nulls import GREATER, LESS, TWO_SIDED
from gee.marginal.solution import MarginalSolution
from gee.report.summary import Summarized, Summary, summarize
from gee.trials.allocations import allocate
from gee.trials.sequences import by_cluster, find_sequences
from gee.trials.statistic import Statistic

TIED = 1e-9  # Statistics that differ by less than this share are equal.
PRECISION = 1e-4  # Of a limit, in standard errors.
FARTHEST = 200  # In standard errors. A limit beyond it is infinite.
FIRST_REACH = 2.5
EDGE = 1e-2  # In standard errors: how near the search goes to effects that cannot be fitted.


@dataclass(frozen=True, eq=False, repr=False)
class RandomizationTest(Summarized):
    """The test of one treatment over the allocations that the trial could have drawn.

    Attributes:
        term: The coefficient's name.
        estimate: Its estimate in the fit.
        null: The effect that was tested.
        alternative: `"two-sided"`, `"greater"` or `"less"`.
        p_value: The share of the allocations that are at least as extreme as the trial's own.
        exact: Whether every allocation was used.
    """

    term: str
    estimate: float
    null: float
    alternative: str
    p_value: float
    exact: bool
    _statistic: Statistic
    _allocations: Array
    _scheme: str
    _limits: dict[float, tuple[float, float]] = field(default_factory=dict)

    @property
    def n_allocations(self) -> int:
        """The number used, with the trial's own."""
        return len(self._allocations)

    def conf_int(self, level: float = 0.95) -> xr.DataArray:
        """The effects that the two-sided test keeps, over `bound` ("low", "high").

        The limits are infinite where the allocations are too few to reject any.
        """
        level = confidence_level(level)
        if level not in self._limits:
            with borrow_cores():
                self._limits[level] = self._limit(level, -1), self._limit(level, 1)
        bounds = {"bound": ["low", "high"]}
        return xr.DataArray(list(self._limits[level]), bounds, ["bound"], "conf_int")

    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """The estimate, the p-value and the interval as one row."""
        values = np.append(self.estimate, self.conf_int(level))
        estimate, low, high = np.exp(values) if exponentiate else values
        row = {"estimate": estimate, "p_value": self.p_value, "conf_low": low, "conf_high": high}
        return pd.DataFrame([{"term": self.term, **row}])

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """The same as text, with how the allocations were made."""
        table = self.tidy(level, exponentiate)
        heading = "exp(estimate)" if exponentiate else "estimate"
        limits = [f"{100 * level:g}% {side}" for side in ("low", "high")]
        count = f"{self.n_allocations - (not self.exact):,}"
        facts = {
            "Permuted": self._scheme,
            "Allocations": f"all {count}" if self.exact else f"{count} drawn at random",
        }
        if self.null or self.alternative != TWO_SIDED:
            null = math.exp(self.null) if exponentiate else self.null
            facts["Test"] = f"{self.alternative}, against {null:.6g}. The interval is two-sided."
        notes = []
        if np.isinf(self.conf_int(level)).any():
            notes = [
                "A limit is infinite if the allocations are too few, or the link's range ends."
            ]
        if self._statistic.sequences.skips_periods:
            notes.append("The sequences skip different periods, so the test is approximate.")
        table = table.set_axis(["", heading, "p", *limits], axis=1)
        return summarize("Randomization test", facts, table, notes)

    def __getstate__(self) -> bytes:
        return cloudpickle.dumps(vars(self))  # The fit may hold the user's functions.

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))

    def _limit(self, level: float, side: int) -> float:
        from scipy.optimize import brentq  # Slow to import.

        statistic = self._statistic
        row = statistic.solution.basis[statistic.coefficient]
        se = math.sqrt(row @ statistic.solution.inverse_information @ row)
        se = max(se * statistic.solution.dispersion**0.5, _sandwich_se(statistic.solution, row))
        allowed = math.floor((1 - level) * self.n_allocations + TIED)

        @cache
        def excess(reach: float) -> float:
            """Positive if the test rejects the effect so many standard errors away."""
            sizes = np.abs(statistic.under(self.estimate + side * reach * se, self._allocations))
            return sizes[0] * (1 - TIED) - np.partition(sizes, -allowed - 1)[-allowed - 1]

        kept = 0.0
        reach = FIRST_REACH
        unfit = np.inf  # From here on, the means leave their range.
        while reach < FARTHEST and unfit - kept > EDGE:
            try:
                if excess(reach) > 0:
                    return self.estimate + side * se * brentq(excess, kept, reach, xtol=PRECISION)
                kept = reach
            except (ConvergenceError, SeparationError):
                unfit = reach
            reach = min(2 * reach, (kept + unfit) / 2)
        return side * np.inf


def _sandwich_se(solution: MarginalSolution, row: Array) -> float:
    return math.sqrt(max(row @ solution.sandwich @ row, 0))


def randomization_test(
    study: Study,
    solution: MarginalSolution,
    term: str,
    *,
    strata: Any,
    time: Any,
    sequence: Any,
    null: float,
    alternative: str,
    permutations: int,
    seed: Seed,
) -> RandomizationTest:
    alternative = choose("alternative", alternative, [TWO_SIDED, GREATER, LESS])
    if not isinstance(null, Real) or not math.isfinite(null):
        raise DataError(f"null must be one finite number, not {null!r}.")
    permutations = whole_number("permutations", permutations)
    study.selection.samples.in_memory("randomization_test")
    variable, column = _treatment(study, term)
    mean = solution.equation.mean
    coefficient, *more = mean.positions([column], len(study.design.names))
    if more:
        raise DataError(
            f"The test is for one coefficient, and {variable} has one for each category."
        )

    sequences = find_sequences(study.selection, variable, time, sequence)
    within = np.zeros(len(sequences.observed), int)
    if strata is not None:
        within = by_cluster(study.selection, "strata", strata, sequences.cluster)
    allocations, exact = allocate(sequences.observed, within, permutations, seed)
    doses = sequences.doses(_doses(study, column, sequences.treatment))
    statistic = Statistic(solution, sequences, coefficient, study.basis[column], doses)
    values = statistic.under(null, allocations)
    evidence = {TWO_SIDED: np.abs(values), GREATER: values, LESS: -values}[alternative]

    count, periods = sequences.treatments.shape
    scheme = f"{count} {'arms' if periods == 1 else 'sequences'} over {len(within):,} clusters"
    if within.any():
        scheme += f", within {within.max() + 1:,} strata"
    return RandomizationTest(
        term=mean.names(study.design.names)[coefficient],
        estimate=float(solution.basis[coefficient] @ solution.estimate),
        null=float(null),
        alternative=alternative,
        p_value=float(np.mean(evidence >= evidence[0] - TIED * (1 + abs(evidence[0])))),
        exact=exact,
        _statistic=statistic,
        _allocations=allocations,
        _scheme=scheme,
    )


def _treatment(study: Study, term: str) -> tuple[str, int]:
    """The data's column that was randomised, and the one column of the design that it makes."""
    design = study.design
    formula = design.formula
    sources = [
        formula.sources(name for text in each for name in formula.factors[text].columns)
        for each in design.column_terms
    ]
    named = design.term_columns | {name: [at] for at, name in enumerate(design.names)}
    if not isinstance(term, str) or not (term in named or any(term in each for each in sources)):
        raise DataError(f"The model has no term {term!r}. It has {listing(design.term_columns)}.")
    variables = sources[named[term][0]] if term in named else [term]
    columns = [at for at, each in enumerate(sources) if set(each) & set(variables)]
    dispersion = study.selection.recipe.dispersion
    elsewhere = [name for each in formula.offsets for name in each.columns]
    elsewhere += [*formula.lags, *(dispersion.covariates if dispersion else [])]
    is_alone = len(columns) == 1 and len(sources[columns[0]]) == 1
    if is_alone and variables[0] not in formula.sources(elsewhere):
        return variables[0], columns[0]
    raise DataError(
        f"The test needs a treatment that makes one coefficient, which {term!r} does not. Leave it "
        "out of interactions, lags, offsets and the dispersion, and fit two arms at a time, "
        "without the rows of any transition period."
    )


def _doses(study: Study, column: int, treatment: Array) -> Array:
    """The design's column for each code of the treatment."""
    to_user = np.linalg.inv(study.basis)[:, column]
    doses = np.zeros(treatment.max() + 1)

    def read(block: Block) -> tuple[Array, Array]:
        return treatment[block.rows], to_user @ block.x

    for codes, values in study.blocks.collect(read):
        doses[codes] = values
    return doses
