"""How often `gee.ppl.calibrate`'s 95% intervals hold a truth that is drawn from the prior.

    python benchmarks/bayesian_coverage.py [runs] [part of a study's name ...]

Each data set is corrected by `calibrate`'s own code, and sampled by NumPyro's NUTS. To compile
only once, the outcome and the adjustment are arguments of the model here. Its density is checked
against that of the model that `calibrate` would sample. The two large studies use a Gibbs sampler.
"""

import sys
import warnings
from copy import copy
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from bayesian_gibbs import Density, gibbs
from bayesian_studies import STUDIES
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

numpyro.enable_x64()
WARMUP = 150
DRAWS = 500
MOST_DIRECTIONS = 5
ROUTES = ("uncorrected", "own likelihood", "quasi-likelihood")


class Route:
    """One way to analyse a study, compiled on the outcomes `y` and used for any others."""

    def __init__(self, study, name, y):
        self.study = study
        self.corrected = name != "uncorrected"
        self.quasi = name == "quasi-likelihood"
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
        if not self.corrected:
            return program, None
        groups = Unstated() if self.quasi else study.groups
        return program, correction_of(program, groups, Request()).adjustment

    def draws(self, outcomes):
        """For each data set, the draws of the study's sites."""
        if linear := self.study.linear:
            densities = [Density.of(linear, y, self.corrected_for(y)[1]) for y in outcomes]
            return gibbs(linear, densities, np.random.default_rng(0))
        return [self.nuts(y, len(outcomes) + seed) for seed, y in enumerate(outcomes)]

    def nuts(self, y, seed):
        program, adjustment = self.corrected_for(y)
        if adjustment is None:
            return self.chain(seed, program.start, (y, 1.0, {}, np.zeros(1), None, None))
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


def data_sets(study, runs):
    @jax.jit
    def from_prior(seed):
        with handlers.trace() as trace, handlers.seed(rng_seed=jax.random.key(seed)):
            mu = study.mean()
        return {name: trace[name]["value"] for name in study.shown}, mu

    for seed in range(runs):
        truth, mu = jax.tree.map(np.asarray, from_prior(seed))
        yield truth, study.outcomes(mu, np.random.default_rng(seed))


def measure(study, name, data):
    """For each shown site, the share of intervals that cover, and their median width."""
    truths, outcomes = zip(*data, strict=True)
    found = {site: [] for site in study.shown}
    for truth, draws in zip(truths, Route(study, name, outcomes[0]).draws(outcomes), strict=True):
        for site, rows in found.items():
            low, high = np.quantile(draws[site], [0.025, 0.975], axis=0)
            rows.append([np.mean((low < truth[site]) & (truth[site] < high)), np.mean(high - low)])
    cells = [(np.mean(rows, axis=0)[0], np.median(rows, axis=0)[1]) for rows in found.values()]
    return [f"{covered:.1%} ({width:.3g})" for covered, width in cells]


def main(runs, chosen):
    warnings.simplefilter("ignore", gee.GEEWarning)
    print("| Study | Term |", " | ".join(ROUTES), "|\n|---|---|--:|--:|--:|")
    for title, build in STUDIES.items():
        if chosen and not any(part.lower() in title.lower() for part in chosen):
            continue
        study = build()
        data = list(data_sets(study, runs))
        # A quarter of the runs is enough to show the fault.
        columns = [measure(study, ROUTES[0], data[: runs // 4])]
        columns += [measure(study, name, data) for name in ROUTES[1:]]
        for term, *cells in zip(study.shown.values(), *columns, strict=True):
            print(f"| {title} | {term} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:])
