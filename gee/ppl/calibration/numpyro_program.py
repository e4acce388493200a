"""A NumPyro model, for the calibration. This module imports NumPyro."""

import inspect
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import MCMC, NUTS, init_to_value

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.base.options import suggestion
from gee.ppl.binding import SOURCES
from gee.ppl.calibration.adjustment import ADJUSTMENT, Adjustment
from gee.ppl.calibration.numpyro_sites import (
    FromPandas,
    Site,
    Tempered,
    centre,
    copied,
    log_prob,
    parameters,
    read_observed,
    refuse_handlers,
    refuse_moving_data,
    rows_at,
    samples,
    transform_of,
)
from gee.ppl.calibration.program import Inputs, LogPosterior, Program, check_terms
from gee.ppl.libraries import ACCEPTANCE, Algebra, Run, Tensor
from gee.ppl.quasi.numpyro_site import QUASI
from gee.ppl.with_numpyro import in_turn

JAX = Algebra(jnp, jax.ops.segment_sum)
NUDGE = 0.1  # A move in θ that shows what depends on it.


class NumpyroProgram(Program):
    """The model runs in the precision that the user chose, as JAX cannot use one array in two.

    The rows' log-likelihoods need double precision, and so work on copies.
    """

    def __init__(
        self,
        model: Callable[..., object],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        as_prior: Collection[str],
    ) -> None:
        self._arguments = _by_name(model, args, kwargs)
        self._model = FromPandas(partial(model, *args, **kwargs))
        started = handlers.substitute(self._model, substitute_fn=centre)
        sites = samples(handlers.trace(started).get_trace())
        free = {name: site for name, site in sites.items() if not site["is_observed"]}
        values = {name: transform_of(site).inv(site["value"]) for name, site in free.items()}
        start, self._unravel = ravel_pytree(list(values.values()))
        self.start = np.asarray(start, float)
        self.epsilon = float(jnp.finfo(start.dtype).eps)
        self.sizes = {name: jnp.size(value) for name, value in values.items()}
        self._read_terms({name: sites[name] for name in sites if name not in free}, as_prior)
        self._check_data(sites)
        self._gradient = _compiled(jax.grad(self._weighted, has_aux=True))
        self._inputs = _compiled(lambda at, along: jax.jvp(self._inputs_at, (at,), (along,)))
        self._variables = _compiled(self._variables_at)

    def log_posterior(
        self, theta: Array, weights: tuple[float, float], slopes: list[Array]
    ) -> LogPosterior:
        gradient, parts = self._gradient(theta, np.array(weights), slopes)
        # A sum in single precision would hide the last steps towards the mode.
        prior, likelihood = (sum(np.sum(each) for each in part) for part in parts)
        return LogPosterior(float(prior), float(likelihood), gradient)

    def inputs(self, theta: Array, direction: Array) -> tuple[Inputs, Inputs]:
        return self._inputs(theta, direction)

    def rows(self, name: str, inputs: list[Array], tangents: list[Array]) -> tuple[Array, Array]:
        with jax.enable_x64(True):
            return self._rows[name](inputs, tangents)

    def variables(self, theta: Array) -> dict[str, Array]:
        return self._variables(theta)

    def columns(self) -> Mapping[str, Any]:
        tables = [
            each for each in self._arguments.values() if isinstance(each, pd.DataFrame | Mapping)
        ]
        counts = Counter(name for table in tables for name in table)
        # A name in two tables could mean either.
        inside = {name: table[name] for table in tables for name in table if counts[name] == 1}
        return inside | self._arguments

    def adjusted(self, adjustment: Adjustment) -> Callable[[], None]:
        """The model that is sampled."""

        def model() -> None:
            hidden = handlers.block(hide=self._quasi_names)  # The adjustment has them.
            with hidden, handlers.trace() as trace, Tempered(self._rows, adjustment.power):
                self._model()
            numpyro.factor(ADJUSTMENT, adjustment.added(JAX, self._inputs_in(trace)))

        return model

    def sample(self, adjustment: Adjustment, run: Run, options: dict[str, Any]) -> Any:
        start = init_to_value(
            values={name: jnp.asarray(adjustment.start[name]) for name in self.sizes}
        )
        return _run_nuts(self.adjusted(adjustment), run, {"init_strategy": start, **options})

    def _read_terms(self, sites: dict[str, Site], as_prior: Collection[str]) -> None:
        self.outcomes = []
        observed = {}
        factors = []
        for name, site in sites.items():
            if QUASI in site["infer"]:
                refuse_handlers(site)
                mu, read = site["infer"][QUASI]
                self.outcomes.append(read())
                self.outcomes[-1].check_mean(jnp.shape(mu))
            elif not site["infer"].get("is_auxiliary"):
                observed[name] = site
            elif SOURCES not in site["infer"]:
                factors.append(name)
        self._quasi_names = [name for name, site in sites.items() if QUASI in site["infer"]]
        check_terms(as_prior, observed, factors)
        corrected = {name: site for name, site in observed.items() if name not in as_prior}
        self.observed = [read_observed(site) for site in corrected.values()]
        self._rows = {
            name: _compiled(partial(rows_at, copied(site))) for name, site in corrected.items()
        }

    def _check_data(self, trace: Mapping[str, Site]) -> None:
        """The data are read once, so a variable that acts through them would go uncorrected."""
        nudge = NUDGE * np.random.default_rng(0).uniform(-1, 1, len(self.start))
        with numpyro.validation_enabled(False):
            moved, _ = self._run(jnp.asarray(self.start + nudge))
        for name in [*self._rows, *self._quasi_names]:
            refuse_moving_data(trace[name], moved[name])

    def _run(self, theta: Tensor) -> tuple[dict[str, Site], list[Tensor]]:
        """The model's trace at θ, and the log Jacobians of its constraints."""
        values = dict(zip(self.sizes, self._unravel(theta), strict=True))
        jacobians = []

        def constrained(site: Site) -> Tensor:
            if site["type"] != "sample" or site["name"] not in values:
                return None
            transform = transform_of(site)
            value = transform(values[site["name"]])
            jacobians.append(transform.log_abs_det_jacobian(values[site["name"]], value))
            return value

        model = handlers.substitute(self._model, substitute_fn=constrained)
        return handlers.trace(model).get_trace(), jacobians

    def _weighted(self, theta: Tensor, weights: Tensor, slopes: list[Tensor]) -> Tensor:
        trace, prior = self._run(theta)
        likelihood = []
        for name, site in samples(trace).items():
            if name in self._rows:
                likelihood.append(log_prob(site))
            elif QUASI not in site["infer"]:
                prior.append(log_prob(site))
        inputs = self._inputs_in(trace)
        total = weights[0] * sum(map(jnp.sum, prior)) + weights[1] * sum(map(jnp.sum, likelihood))
        for outcome, slope in zip(self.outcomes, slopes, strict=True):
            total += slope @ inputs[outcome.name][0]
        return total, (prior, likelihood)

    def _inputs_at(self, theta: Tensor) -> dict[str, list[Tensor]]:
        return self._inputs_in(self._run(theta)[0])

    def _inputs_in(self, trace: Mapping[str, Site]) -> dict[str, list[Tensor]]:
        inputs = {name: parameters(trace[name]["fn"]) for name in self._rows}
        for name, outcome in zip(self._quasi_names, self.outcomes, strict=True):
            inputs[outcome.name] = [outcome.used(jnp, trace[name]["infer"][QUASI][0])]
        return inputs

    def _variables_at(self, theta: Tensor) -> dict[str, Tensor]:
        trace, _ = self._run(theta)
        return {
            name: site["value"]
            for name, site in trace.items()
            if name in self.sizes or site["type"] == "deterministic"
        }


def _by_name(
    model: Callable[..., object], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    try:
        return {**inspect.signature(model).bind(*args, **kwargs).arguments, **kwargs}
    except TypeError as error:
        raise DataError(
            f"The model cannot be called: {error}. Pass its arguments in `args` and `kwargs`, as "
            "in args=(x,), kwargs={'y': y}."
        ) from error


def _run_nuts(model: Callable[[], None], run: Run, options: dict[str, Any]) -> Any:
    """Each option goes to whichever of NUTS, MCMC and ArviZ knows it."""
    of_nuts: dict[str, Any] = {"target_accept_prob": ACCEPTANCE}
    of_mcmc = {"num_warmup": run.warmup, "num_samples": run.draws, "num_chains": run.chains}
    labels: dict[str, Any] = {}
    takers = dict.fromkeys(inspect.signature(NUTS).parameters, of_nuts)
    takers |= dict.fromkeys(inspect.signature(MCMC).parameters, of_mcmc)
    takers |= dict.fromkeys(["coords", "dims"], labels)
    for name, value in {"chain_method": in_turn, **options}.items():
        if name not in takers:
            raise DataError(
                f"Neither calibrate nor NumPyro's NUTS or MCMC takes {show(name)}."
                f"{suggestion(name, takers)} The model's own arguments go in `args` and `kwargs`."
            )
        takers[name][name] = value
    of_mcmc.setdefault("progress_bar", run.progress and not callable(of_mcmc["chain_method"]))
    mcmc = MCMC(NUTS(model, **of_nuts), **of_mcmc)
    fields = ("potential_energy", "energy", "num_steps", "accept_prob", "adapt_state.step_size")
    mcmc.run(jax.random.key(run.seed), extra_fields=fields)
    trace = az.from_numpyro(mcmc, log_likelihood=False, **labels)
    del trace["observed_data"][ADJUSTMENT]  # To NumPyro, a factor is an observed variable.
    return trace


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with its results as numpy's doubles."""
    jitted = jax.jit(function)
    return lambda *arguments: jax.tree.map(partial(np.asarray, dtype=float), jitted(*arguments))
