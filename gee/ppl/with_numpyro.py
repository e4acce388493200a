"""The density in a NumPyro model."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.ppl.binding import SOURCES, bind, new_sources
from gee.ppl.density import GaussianDensity, ValueAndGradient
from gee.ppl.libraries import ACCEPTANCE, Run, Tensor
from gee.ppl.scipy_priors import ScipyPrior
from gee.ppl.target import Chains, Target
from gee.results.estimates import Estimates

AUTOMATIC_NAME = re.compile(r"gee_\d+$")  # A scope may have put a prefix on it.
_REMEDY = "call numpyro.enable_x64() first"


def numpyro_factor(
    result: Estimates,
    beta: Tensor,
    kind: str = "gaussian",
    *,
    weight: float = 1.0,
    name: str | None = None,
) -> None:
    """Add the fit's `log_density` to the NumPyro model that calls this.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        beta: A vector in the order of `term`, or a dict from a term to a scalar or from a factor
            to a vector. With the Gaussian kind, the dict may hold a subset of the terms.
        kind: `"gaussian"` or `"moment"`, as for `log_density`.
        weight: The share of the fit's information that counts, as in a power prior.
        name: The factor's name. By default `gee_1`, `gee_2` and so on.

    Raises:
        DataError: As for `log_density`, or the model holds this fit already.
    """
    numpyro = import_extra("numpyro", "numpyro")
    jnp = import_extra("jax.numpy", "numpyro")
    density, vector = bind(result, beta, kind, weight, jnp)
    density.check_precision(vector.dtype, _REMEDY)
    # A model is run many times, so only its handlers know what this run has added.
    handlers = numpyro.primitives._PYRO_STACK
    if any(isinstance(each, numpyro.plate) and each.size > 1 for each in handlers):
        raise DataError(
            "Inside a plate, the fit would count once for each element. "
            "Call numpyro_factor outside it."
        )
    traces = [each.trace for each in handlers if isinstance(each, numpyro.handlers.trace)]
    sites = traces[-1].values() if traces else ()
    notes = {site["name"]: site.get("infer", {}) for site in sites}
    earlier = {site: note[SOURCES] for site, note in notes.items() if SOURCES in note}
    sources = new_sources(result, earlier)
    number = 1 + sum(bool(AUTOMATIC_NAME.search(site)) for site in earlier)
    _add_factor(name or f"gee_{number}", _traced(density, vector), {SOURCES: sources})


def _add_factor(name: str, value: Tensor, notes: dict[str, object]) -> None:
    """`numpyro.factor`, with notes that handlers find under the site's "infer"."""
    numpyro = import_extra("numpyro", "numpyro")
    unit = numpyro.distributions.Unit(value)
    numpyro.sample(name, unit, obs=unit.sample(None), infer={"is_auxiliary": True, **notes})


def nuts(target: Target, run: Run) -> Chains:
    """Sample the target, with NumPyro's own priors on its first coordinates."""
    numpyro = import_extra("numpyro", "numpyro")
    jax = import_extra("jax", "numpyro")
    if target.direct is not None:
        target.direct.check_precision(jax.numpy.zeros(()).dtype, _REMEDY)
    sites, starts = _sites(target)

    def model() -> None:
        vector = jax.numpy.hstack([numpyro.sample(*site) for site in sites.items()])
        numpyro.factor("target", _traced(target, vector))

    kernel = numpyro.infer.NUTS(
        model,
        target_accept_prob=ACCEPTANCE,
        init_strategy=numpyro.infer.init_to_value(values=starts),
        regularize_mass_matrix=False,  # It pulls variances towards 0.001, whatever their units.
    )
    mcmc = numpyro.infer.MCMC(
        kernel,
        num_warmup=run.warmup,
        num_samples=run.draws,
        num_chains=run.chains,
        chain_method=in_turn,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(run.seed))
    samples = mcmc.get_samples(group_by_chain=True)
    columns = [np.atleast_3d(np.asarray(samples[name], dtype=float)) for name in sites]
    return Chains(np.concatenate(columns, axis=2), int(mcmc.get_extra_fields()["diverging"].sum()))


def in_turn(chain: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Chains one after another in one program; "sequential" would compile once a chain."""
    jax = import_extra("jax", "numpyro")
    return lambda arguments: jax.lax.map(chain, arguments)


def _sites(target: Target) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The distribution of each of the target's coordinates, and where it starts."""
    distributions = import_extra("numpyro.distributions", "numpyro")
    jnp = import_extra("jax.numpy", "numpyro")
    sites: dict[str, Any] = {}
    starts = {}
    for prior in target.priors.native.values():
        name = f"x{len(sites)}"
        if prior.support(start := target.start[len(sites)]):
            starts[name] = jnp.asarray(start)
        sites[name] = prior
    for bounded in target.priors.scipy.values():
        name = f"x{len(sites)}"
        starts[name] = jnp.asarray(bounded.start_near(target.start[len(sites)]))
        sites[name] = distributions.ImproperUniform(_range(bounded), (), ())
    if free := len(target.start) - len(sites):
        starts["free"] = jnp.zeros(free)
        sites["free"] = distributions.ImproperUniform(distributions.constraints.real, (), (free,))
    return sites, starts


def _range(prior: ScipyPrior) -> Any:
    constraints = import_extra("numpyro.distributions.constraints", "numpyro")
    if np.isinf(prior.low):
        return constraints.real if np.isinf(prior.high) else constraints.less_than(prior.high)
    if np.isinf(prior.high):
        return constraints.greater_than(prior.low)
    return constraints.interval(prior.low, prior.high)


def _traced(function: ValueAndGradient, vector: Tensor) -> Tensor:
    if isinstance(function, GaussianDensity):
        return function.expression(vector)
    jax = import_extra("jax", "numpyro")
    dtype = vector.dtype
    shapes = (jax.ShapeDtypeStruct((), dtype), jax.ShapeDtypeStruct(vector.shape, dtype))

    def on_host(at: Array) -> tuple[Array, Array]:
        value, gradient = function(np.asarray(at, dtype=float))
        with np.errstate(over="ignore"):
            return np.asarray(value, dtype), np.nan_to_num(gradient.astype(dtype))

    def both(at: Tensor) -> tuple[Tensor, Tensor]:
        return jax.pure_callback(on_host, shapes, at, vmap_method="sequential")

    value = jax.custom_vjp(lambda at: both(at)[0])
    value.defvjp(both, lambda gradient, cotangent: (cotangent * gradient,))
    return value(vector)
