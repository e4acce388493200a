"""`gee.ppl.calibrate` on many data sets.

Each data set is corrected by `calibrate`'s own code, and sampled by NumPyro's NUTS. To compile
only once, the outcome and the adjustment are arguments of the model here. Its density is checked
against that of the model that `calibrate` would sample. The two large studies use a Gibbs sampler.
"""

from copy import copy
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy

import gee
from gee.ppl.calibration import numpyro_program, numpyro_sites
from gee.ppl.calibration.calibrate import correction_of
from gee.ppl.calibration.clusters import Unstated
from gee.ppl.libraries import ACCEPTANCE
from gee.ppl.quasi.outcome import read_outcome
from gee.sandwich.estimators import Request

from ..runner import Limits
from . import models
from .gibbs import Density, gibbs

numpyro.enable_x64()
WARMUP = 150
DRAWS = 500
MOST_DIRECTIONS = 5


class Route:
    """One way to analyse a study, compiled on the outcomes `y` and used for any others."""

    def __init__(self, study, quasi, y):
        self.study = study
        self.quasi = quasi
        self.program = numpyro_program.NumpyroProgram(self.users_model, (y,), {}, [])
        self.gradient = numpyro_program._compiled(self._gradient)
        if not self.quasi:
            site = handlers.trace(handlers.seed(self.users_model, 0)).get_trace(y)["y"]
            self.rows = numpyro_program._compiled(partial(_rows, numpyro_sites.copied(site)))
        self.scales = None
        self.chain = jax.jit(self._chain)

    def users_model(self, y):
        study = self.study
        if self.quasi:
            about = {"groups": study.groups, "family": study.family, "corr": study.corr}
            gee.ppl.quasi_likelihood("y", study.mean(), y, **about)
        else:
            study.likelihood(study.mean(), y)

    def sampled_model(self, y, power, readings, offset, factor, alpha):
        study = self.study
        inputs = [mu := study.mean()]
        if self.quasi:
            residuals = (y - mu) * factor
            sizes = np.bincount(study.groups)
            sums = jax.ops.segment_sum(residuals, study.groups, len(sizes))
            squares = residuals @ residuals - sums**2 @ (alpha / (1 + (sizes - 1) * alpha))
            numpyro.factor("y", -power * squares / (1 - alpha) / 2)
        else:
            with handlers.trace() as trace:
                study.likelihood(mu, y, power)
            inputs = numpyro_sites.parameters(trace["y"]["fn"])
        for place, (matrix, origin) in readings.items():
            ratio = self.scales[place].distance(jnp, inputs[place].ravel(), origin)
            offset += matrix @ ratio
        numpyro.factor("adjustment", -offset @ offset / 2)

    def corrected_for(self, y):
        """The model on these outcomes, and its adjustment."""
        study = self.study
        program = copy(self.program)
        program._model = partial(self.users_model, y)
        if self.quasi:
            about = study.groups, None, study.family, study.corr, None
            program.outcomes = [read_outcome("y", y, *about)]
        else:
            program._gradient = partial(self.gradient, y)
            program._rows = {"y": partial(self.rows, y)}
        groups = Unstated() if self.quasi else study.groups
        return program, correction_of(program, groups, Request()).adjustment

    def draws(self, outcomes, rng):
        """For each data set, the draws of the study's sites."""
        if linear := self.study.linear:
            densities = [Density.of(linear, y, self.corrected_for(y)[1]) for y in outcomes]
            return gibbs(linear, densities, rng)
        return [self.nuts(y, rng.integers(2**31)) for y in outcomes]

    def nuts(self, y, seed):
        program, adjustment = self.corrected_for(y)
        first = self.scales is None
        arguments = (y, *self._arguments(adjustment, program))
        start = np.concatenate([self._free(adjustment, name) for name in program.sizes])
        if first:
            self._check(program.adjusted(adjustment), arguments, start)
        return self.chain(seed, start, arguments)

    def _arguments(self, adjustment, program):
        """The adjustment in arrays whose shapes do not depend on the outcomes."""
        inputs = program.inputs(program.start, program.start)[0]["y"]
        self.scales = {each.place: each.scale for each in adjustment.readings}
        size = MOST_DIRECTIONS
        offset = np.pad(adjustment.offset, (0, size - len(adjustment.offset)))
        readings = {}
        for each in adjustment.readings:
            matrix = np.zeros((size, inputs[each.place].size))
            matrix[: len(each.matrix), each.elements] = each.matrix
            origin = np.full(inputs[each.place].size, 0.5)
            origin[each.elements] = each.origin
            readings[each.place] = (matrix, origin)
        if not self.quasi:
            return adjustment.power, readings, offset, None, None
        (working,) = adjustment.working
        return adjustment.power, readings, offset, working._held_factor, working.point.alpha[0]

    def _free(self, adjustment, name):
        value = np.ravel(adjustment.start[name])
        return np.log(value) if name in self.study.positive else value

    def _check(self, adjusted, arguments, start):
        points = [self._named(start + step) for step in (0, 0.05)]
        theirs = [potential_energy(adjusted, (), {}, at) for at in points]
        ours = [potential_energy(self.sampled_model, arguments, {}, at) for at in points]
        np.testing.assert_allclose(np.diff(ours), np.diff(theirs), rtol=1e-6)

    def _named(self, theta):
        return dict(zip(self.program.sizes, self.program._unravel(theta), strict=True))

    def _gradient(self, y, *arguments):
        program = copy(self.program)
        program._model = partial(self.users_model, y)
        return jax.grad(program._weighted, has_aux=True)(*arguments)

    def _chain(self, seed, start, arguments):
        def potential(theta):
            return potential_energy(self.sampled_model, arguments, {}, self._named(theta))

        def step(state, _):
            state = sample(state)
            return state, state.z

        def shown(theta):
            return constrain_fn(self.study.mean, (), {}, self._named(theta), True)

        init, sample = hmc(potential, algo="NUTS")
        tuning = {"target_accept_prob": ACCEPTANCE, "max_tree_depth": 7}
        state = init(start, WARMUP, rng_key=jax.random.key(seed), **tuning)
        _, thetas = jax.lax.scan(step, state, length=WARMUP + DRAWS)
        return jax.vmap(shown)(thetas[WARMUP:])


def _rows(site, y, inputs, tangents):
    return numpyro_sites.rows_at({**site, "value": y}, inputs, tangents)


def calibrated(rngs, clusters, model, quasi):
    """The limits of each run, for a truth that is drawn from the prior."""
    study = getattr(models, model)(clusters)

    @jax.jit
    def from_prior(seed):
        with handlers.trace() as trace, handlers.seed(rng_seed=jax.random.key(seed)):
            mu = study.mean()
        return {name: trace[name]["value"] for name in study.shown}, mu

    drawn = [jax.tree.map(np.asarray, from_prior(rng.integers(2**31))) for rng in rngs]
    truths, means = zip(*drawn, strict=True)
    outcomes = list(map(study.outcomes, means, rngs))
    posteriors = Route(study, quasi, outcomes[0]).draws(outcomes, rngs[0])
    return [
        {
            label: Limits(*np.quantile(draws[site], [0.025, 0.975], axis=0), truth[site], np.mean)
            for site, label in study.shown.items()
        }
        for truth, draws in zip(truths, posteriors, strict=True)
    ]
