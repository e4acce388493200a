"""The point about which the likelihood is corrected.

It is the posterior mode, which exists where the likelihood has no maximum. Where the prior holds
that mode far from the data, the residuals there would not measure the noise, so it is weakened.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, exact_fit, show
from gee.ppl.calibration.climbing import climb
from gee.ppl.calibration.program import Program
from gee.ppl.quasi.working import Working, must_be_held

PRIOR_WEIGHTS = (1.0, 0.1, 0.01, 1e-4)
# A jitter leaves saddles, as where a product starts at zero. Large units call for a short one.
JITTERS = (1e-2, 1e-4, 1e-6, 1e-8, 0)
SLIGHT_FALL = 0.1
ROUNDS = 8  # Of estimating V and then the mean. Any V gives a valid equation, so this is no test.
SETTLED = 1e-4


@dataclass(frozen=True, eq=False)
class Pilot:
    """`free` marks the elements of θ that the likelihood sees.

    The others, such as the sd of a prior, stay at their start: their mode is often at zero.
    """

    program: Program
    theta: Array
    free: Array
    working: list[Working]
    prior_weight: float = 1.0

    def means(self, theta: Array) -> list[Array]:
        """Those of each quasi-likelihood."""
        if not self.working:
            return []
        inputs, _ = self.program.inputs(theta, np.zeros_like(theta))
        return [inputs[each.outcome.name][0] for each in self.working]

    def evaluate(self, theta: Array, prior_weight: float) -> tuple[float, Array]:
        """The log-likelihood plus the weighted log prior, and its gradient."""
        pairs = zip(self.working, self.means(theta), strict=True)
        quasi = [working.value_and_slopes(mu) for working, mu in pairs]
        found = self.program.log_posterior(theta, (prior_weight, 1.0), [each[1] for each in quasi])
        likelihood = found.likelihood + sum(each[0] for each in quasi)
        value = likelihood + prior_weight * found.prior
        if np.isfinite(value) and np.isfinite(found.gradient).all():
            return value, found.gradient
        return -np.inf, np.zeros(len(theta))

    def climbed(self) -> Self:
        """At the nearest maximum, or as far towards it as can be told from rounding."""
        theta = self.theta.copy()

        def of_free(values: Array) -> tuple[float, Array]:
            theta[self.free] = values
            value, gradient = self.evaluate(theta, self.prior_weight)
            return value, gradient[self.free]

        theta[self.free] = climb(of_free, self.theta[self.free], self.program.epsilon)
        return replace(self, theta=theta)

    def updated(self, n_parameters: int, hold: bool) -> Self:
        """With the working covariances estimated here; with `hold`, their correlations too."""
        working = [
            each.updated(mu, n_parameters, hold and must_be_held(each.outcome))
            for each, mu in zip(self.working, self.means(self.theta), strict=True)
        ]
        if not all(each.dispersion > 0 for each in working):
            raise exact_fit("varies, and that `mu` is not computed from it")
        return replace(self, working=working)

    def settled(self, n_parameters: int) -> Self:
        """With the working covariances and the mean estimated in turn, as a GEE's are."""
        pilot = self
        for _ in range(ROUNDS if self.working else 0):
            before = pilot.updated(n_parameters, hold=True)
            pilot = before.climbed()
            gain = pilot.height() - before.height()
            if gain < SETTLED:
                break
        return pilot.updated(n_parameters, hold=True)

    def height(self) -> float:
        return self.evaluate(self.theta, self.prior_weight)[0]


def starting_pilot(program: Program) -> Pilot:
    """Near the centre of the priors, or zero if that is better, with independent rows."""
    size = len(program.start)
    working = [Working.start(outcome) for outcome in program.outcomes]
    origins = [program.start, np.zeros(size)]
    centre = max(
        (Pilot(program, at, np.ones(size, bool), working) for at in origins), key=Pilot.height
    )
    height = centre.height()
    if np.isinf(height):
        raise _not_finite(centre)
    jitter = np.random.default_rng(0).uniform(-1, 1, size)
    for length in JITTERS:
        pilot = replace(centre, theta=centre.theta + length * jitter)
        if pilot.height() > height - SLIGHT_FALL * (1 + abs(height)):
            break
    return replace(pilot, free=pilot.evaluate(pilot.theta, 0.0)[1] != 0)


def _not_finite(centre: Pilot) -> DataError:
    """The likeliest reason for a model with no density at its start."""
    program = centre.program
    inputs, _ = program.inputs(centre.theta, np.zeros_like(centre.theta))
    for name, values in inputs.items():
        if count := max((np.isnan(each).sum() for each in values), default=0):
            return DataError(
                f"The model gives {show(name)} a mean or parameter of NaN in {count:,} row(s), as "
                "a missing covariate does. Drop those rows from the data."
            )
    message = "The model's log density, or its gradient, is not finite at the centre of the priors."
    for working, mu in zip(centre.working, centre.means(centre.theta), strict=True):
        low, high = working.family.bounds
        if not low <= mu.min() <= mu.max() <= high:
            return DataError(
                f"{message} There `mu` of {show(working.outcome.name)} runs from {mu.min():.3g} to "
                f"{mu.max():.3g}, but the {working.family.name} family's mean is between {low:g} "
                f"and {high:g}. Apply the inverse link to it."
            )
    if any(outcome.kept is not None for outcome in program.outcomes):
        return DataError(
            f"{message} A missing covariate does that even in a row whose outcome is missing. Drop "
            "such rows, or fill the covariate there with any number."
        )
    return DataError(
        f"{message} Check that the outcomes and means are in range, and that none is missing."
    )


def find_pilot(start: Pilot) -> Pilot:
    """The mode under the strongest prior that leaves the likelihood near its highest."""
    pilot = start.climbed().updated(0, hold=False) if start.working else start
    path = []
    for weight in PRIOR_WEIGHTS:
        pilot = replace(pilot, prior_weight=weight).climbed().updated(0, hold=False)
        path.append(pilot)
    likelihoods = np.array([pilot.evaluate(each.theta, 0.0)[0] for each in path])
    # The true parameters themselves lie about this far below the maximum.
    near = likelihoods >= likelihoods.max() - np.count_nonzero(start.free) / 2
    return path[near.argmax()]
