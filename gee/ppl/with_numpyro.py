"""The density in a NumPyro model."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.ppl.binding import SOURCES, Library, new_sources, term_of
from gee.ppl.density import ValueAndGradient
from gee.ppl.libraries import ACCEPTANCE, Run, Tensor
from gee.ppl.target import Chains, Target, Variable
from gee.results.estimates import Estimates

AUTOMATIC_NAME = re.compile(r"gee_\d+$")  # A scope may have put a prefix on it.
_PRECISION = "call numpyro.enable_x64() first"


def numpyro_factor(
    result: Estimates,
    beta: Tensor,
    kind: str = "gaussian",
    *,
    weight: float = 1.0,
    name: str | None = None,
) -> None:
    """Add the fit's `log_density` to the NumPyro model that calls this.

    The arguments and errors are those of `pymc_potential`.
    """
    numpyro = import_extra("numpyro", "numpyro")
    jnp = import_extra("jax.numpy", "numpyro")
    term = term_of(result, beta, kind, weight, Library(jnp, _call_back, _PRECISION))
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
    _add_factor(name or f"gee_{number}", term, {SOURCES: sources})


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
        target.direct.check_precision(jax.numpy.zeros(()).dtype, _PRECISION)
    variables = target.variables()
    sites = {name: _distribution(each) for name, each in variables.items()}
    starts = {
        name: jax.numpy.asarray(each.start)
        for name, each in variables.items()
        if np.all(sites[name].support(each.start))
    }

    def model() -> None:
        vector = jax.numpy.hstack([numpyro.sample(*site) for site in sites.items()])
        numpyro.factor("target", _call_back(target, vector))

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
    return Chains.of([samples[name] for name in sites], mcmc.get_extra_fields()["diverging"])


def in_turn(chain: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Chains one after another in one program; "sequential" would compile once a chain."""
    jax = import_extra("jax", "numpyro")
    return lambda arguments: jax.lax.map(chain, arguments)


def _distribution(variable: Variable) -> Any:
    if variable.prior is not None:
        return variable.prior
    distributions = import_extra("numpyro.distributions", "numpyro")
    support = _range(variable.low, variable.high)
    return distributions.ImproperUniform(support, (), np.shape(variable.start))


def _range(low: float, high: float) -> Any:
    constraints = import_extra("numpyro.distributions.constraints", "numpyro")
    if np.isinf(low):
        return constraints.real if np.isinf(high) else constraints.less_than(high)
    if np.isinf(high):
        return constraints.greater_than(low)
    return constraints.interval(low, high)


def _call_back(function: ValueAndGradient, vector: Tensor) -> Tensor:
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
