"""A NumPyro model, for the calibration. This module imports NumPyro."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import ExpandedDistribution, MaskedDistribution, biject_to
from numpyro.infer import MCMC, NUTS, init_to_value

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.ppl.binding import SOURCES
from gee.ppl.calibration.adjustment import Adjustment
from gee.ppl.calibration.program import (
    Inputs,
    LogPosterior,
    Observed,
    Program,
    check_terms,
    refuse_discrete,
    refuse_imputation,
)
from gee.ppl.libraries import ACCEPTANCE, Algebra, Run, Tensor
from gee.ppl.quasi.numpyro_site import QUASI
from gee.ppl.with_numpyro import in_turn

JAX = Algebra(jnp, jax.ops.segment_sum)
Site = dict[str, Any]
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
        self._model = partial(model, *args, **kwargs)
        started = handlers.substitute(self._model, substitute_fn=_centre)
        sites = _samples(handlers.trace(started).get_trace())
        free = {name: site for name, site in sites.items() if not site["is_observed"]}
        values = {name: _transform(site).inv(site["value"]) for name, site in free.items()}
        start, self._unravel = ravel_pytree(list(values.values()))
        self.start = np.asarray(start, float)
        self.epsilon = float(jnp.finfo(start.dtype).eps)
        self.sizes = {name: jnp.size(value) for name, value in values.items()}
        self._read_terms({name: sites[name] for name in sites if name not in free}, as_prior)
        self._refuse_moving_data(sites)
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
        model = self._model
        return {
            **inspect.signature(model.func).bind(*model.args, **model.keywords).arguments,
            **model.keywords,
        }

    def adjusted(self, adjustment: Adjustment) -> Callable[[], None]:
        """The model that is sampled."""

        def model() -> None:
            hidden = handlers.block(hide=self._quasi_names)  # The adjustment has them.
            with hidden, handlers.trace() as trace, _Tempered(self._rows, adjustment.power):
                self._model()
            numpyro.factor("gee_adjustment", adjustment.added(JAX, self._inputs_in(trace)))

        return model

    def sample(self, adjustment: Adjustment, run: Run, options: dict[str, Any]) -> Any:
        start = init_to_value(
            values={name: jnp.asarray(adjustment.start[name]) for name in self.sizes}
        )
        options = {"target_accept_prob": ACCEPTANCE, "init_strategy": start, **options}
        labels = {name: options.pop(name, None) for name in ("coords", "dims")}
        chain_method = options.pop("chain_method", in_turn)
        mcmc = MCMC(
            NUTS(self.adjusted(adjustment), **options),
            num_warmup=run.warmup,
            num_samples=run.draws,
            num_chains=run.chains,
            chain_method=chain_method,
            progress_bar=run.progress and not callable(chain_method),
        )
        fields = ("potential_energy", "energy", "num_steps", "accept_prob", "adapt_state.step_size")
        mcmc.run(jax.random.key(run.seed), extra_fields=fields)
        return az.from_numpyro(mcmc, log_likelihood=False, **labels)

    def _read_terms(self, sites: dict[str, Site], as_prior: Collection[str]) -> None:
        self.outcomes = []
        observed = {}
        factors = []
        for name, site in sites.items():
            if QUASI in site["infer"]:
                _refuse_handlers(site)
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
        for site in corrected.values():
            _refuse_crossed_rows(site)
            _refuse_hidden_parameters(site)
        self.observed = [
            Observed(name, jax.eval_shape(partial(_log_prob, site)).shape, site["fn"].is_discrete)
            for name, site in corrected.items()
        ]
        self._rows = {
            name: _compiled(partial(_rows, _copied(site))) for name, site in corrected.items()
        }

    def _refuse_moving_data(self, sites: Mapping[str, Site]) -> None:
        """The data are read once, so a variable that acts through them would go uncorrected."""
        nudge = NUDGE * np.random.default_rng(0).uniform(-1, 1, len(self.start))
        with numpyro.validation_enabled(False):
            moved, _ = self._run(jnp.asarray(self.start + nudge))
        for name in [*self._rows, *self._quasi_names]:
            for before, after in zip(_data(sites[name]), _data(moved[name]), strict=True):
                if not isinstance(after, jax.Array):
                    continue
                if not np.array_equal(before, after, equal_nan=True):
                    raise DataError(
                        f"The outcome of {name!r}, or its weights, depend on the model's "
                        "variables, as with obs=y - mu. Pass the data as they are, and move "
                        "those variables to the mean."
                    )

    def _run(self, theta: Tensor) -> tuple[dict[str, Site], list[Tensor]]:
        """The model's trace at θ, and the log Jacobians of its constraints."""
        values = dict(zip(self.sizes, self._unravel(theta), strict=True))
        jacobians = []

        def constrained(site: Site) -> Tensor:
            if site["type"] != "sample" or site["name"] not in values:
                return None
            transform = _transform(site)
            value = transform(values[site["name"]])
            jacobians.append(transform.log_abs_det_jacobian(values[site["name"]], value))
            return value

        model = handlers.substitute(self._model, substitute_fn=constrained)
        return handlers.trace(model).get_trace(), jacobians

    def _weighted(self, theta: Tensor, weights: Tensor, slopes: list[Tensor]) -> Tensor:
        trace, prior = self._run(theta)
        likelihood = []
        for name, site in _samples(trace).items():
            if name in self._rows:
                likelihood.append(_log_prob(site))
            elif QUASI not in site["infer"]:
                prior.append(_log_prob(site))
        inputs = self._inputs_in(trace)
        total = weights[0] * sum(map(jnp.sum, prior)) + weights[1] * sum(map(jnp.sum, likelihood))
        for outcome, slope in zip(self.outcomes, slopes, strict=True):
            total += slope @ inputs[outcome.name][0]
        return total, (prior, likelihood)

    def _inputs_at(self, theta: Tensor) -> dict[str, list[Tensor]]:
        return self._inputs_in(self._run(theta)[0])

    def _inputs_in(self, trace: Mapping[str, Site]) -> dict[str, list[Tensor]]:
        inputs = {name: _parameters(trace[name]["fn"]) for name in self._rows}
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


class _Tempered(numpyro.primitives.Messenger):
    """Raises these sites' likelihoods to a power."""

    def __init__(self, names: Collection[str], power: float) -> None:
        super().__init__()
        self.names = names
        self.power = power

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and msg["name"] in self.names:
            msg["scale"] = self.power * (1 if msg["scale"] is None else msg["scale"])


def _refuse_handlers(site: Site) -> None:
    """A quasi-likelihood is one term for all its rows, so they would be lost on it."""
    distribution = site["fn"]
    while isinstance(distribution, ExpandedDistribution):  # As a plate leaves it.
        distribution = distribution.base_dist
    if site["scale"] is not None or isinstance(distribution, MaskedDistribution):
        raise DataError(
            f"The quasi-likelihood {site['name']!r} cannot be masked, scaled or subsampled. To "
            "leave rows out, set their outcome to NaN. To weight them, pass `weights`."
        )


def _refuse_crossed_rows(site: Site) -> None:
    """A column of means beside a vector of outcomes would pair each with every other."""
    shapes = site["fn"].shape(), np.shape(site["value"])
    if math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes)):
        raise DataError(
            f"The distribution of {site['name']!r} has the shape {shapes[0]}, but its outcome has "
            f"{shapes[1]}, so each row would count many times. Give them the same shape."
        )


def _refuse_hidden_parameters(site: Site) -> None:
    """A copy of a distribution has only the attributes that its class declares."""
    try:
        jax.eval_shape(partial(_log_prob, _copied(site)))
    except AttributeError as error:
        raise DataError(
            f"The distribution of {site['name']!r} does not declare {error.name!r}, so calibrate "
            "cannot follow it. Name it in the class's `arg_constraints` or `pytree_data_fields`."
        ) from error


def _data(site: Site) -> list[Any]:
    """What a term takes as given."""
    if QUASI in site["infer"]:
        return list(site["infer"][QUASI][1].args)
    return [site["value"], site["scale"]]


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, with its results as numpy's doubles."""
    jitted = jax.jit(function)
    return lambda *arguments: jax.tree.map(partial(np.asarray, dtype=float), jitted(*arguments))


def _copied(site: Site) -> Site:
    """What a site's log-likelihood needs, in arrays of its own."""
    return jax.tree.map(np.array, {key: site[key] for key in ("fn", "value", "scale")})


def _samples(trace: Mapping[str, Site]) -> dict[str, Site]:
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def _centre(site: Site) -> Tensor:
    """A free variable's prior mean, or else the middle of its range."""
    if site["type"] != "sample" or site["is_observed"]:
        return None
    prior = site["fn"]
    refuse_imputation([site["name"]])
    refuse_discrete([site["name"]] if prior.is_discrete else [])
    shape = site["kwargs"]["sample_shape"] + prior.shape()
    with suppress(NotImplementedError):
        if np.isfinite(mean := prior.mean).all():
            return jnp.broadcast_to(jnp.asarray(mean, float), shape)
    transform = _transform(site)
    return transform(jnp.zeros(transform.inverse_shape(shape)))


def _transform(site: Site) -> Any:
    return biject_to(site["fn"].support)


def _log_prob(site: Site) -> Tensor:
    rows = site["fn"].log_prob(site["value"])
    return rows if site["scale"] is None else site["scale"] * rows


def _is_float(leaf: object) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _parameters(distribution: Any) -> list[Tensor]:
    """A distribution is a tree of its parameters, and of those of any that it wraps."""
    return [jnp.asarray(leaf, float) for leaf in jax.tree.leaves(distribution) if _is_float(leaf)]


def _rows(site: Site, inputs: list[Tensor], tangents: list[Tensor]) -> tuple[Tensor, Tensor]:
    def log_prob(parameters: list[Tensor]) -> Tensor:
        given = iter(parameters)
        changed = jax.tree.map(lambda leaf: next(given) if _is_float(leaf) else leaf, site["fn"])
        return _log_prob({**site, "fn": changed})

    return jax.jvp(log_prob, (inputs,), (tangents,))
