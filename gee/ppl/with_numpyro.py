"""The density in a NumPyro model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.ppl.density import GaussianDensity, ValueAndGradient, bind
from gee.ppl.target import Chains, Run, Target
from gee.results.estimates import Estimates

_REMEDY = "call numpyro.enable_x64() first"


def numpyro_factor(
    result: Estimates, beta: Any, kind: str = "gaussian", *, name: str | None = None
) -> None:
    """Add the fit's `log_density` to the NumPyro model that calls this.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        beta: A vector in the order of `term`, or a dict from term to scalar. With the Gaussian
            kind, the dict may hold a subset of the terms.
        kind: `"gaussian"` or `"moment"`, as for `log_density`.
        name: The factor's name. By default `gee_1`, `gee_2` and so on.
    """
    numpyro, jnp = import_extra("numpyro", "numpyro"), import_extra("jax.numpy", "numpyro")
    density, vector = bind(result, beta, kind, lambda values: jnp.asarray(values) * 1.0)
    density.check_precision(vector.dtype, _REMEDY)
    # A model is run many times, so only its handlers know what this run has added.
    handlers = numpyro.primitives._PYRO_STACK
    if any(isinstance(each, numpyro.plate) and each.size > 1 for each in handlers):
        raise DataError(
            "Inside a plate, the fit would count once for each element. "
            "Call numpyro_factor outside it."
        )
    if name is None:
        traces = [each.trace for each in handlers if isinstance(each, numpyro.handlers.trace)]
        name = f"gee_{1 + sum('gee_' in site for site in (traces[-1] if traces else ()))}"
    numpyro.factor(name, _traced(density, vector))


def nuts(target: Target, priors: Sequence[Any], run: Run) -> Chains:
    """Sample the target, with `priors` on its first coordinates."""
    numpyro, jax = import_extra("numpyro", "numpyro"), import_extra("jax", "numpyro")
    distributions, infer, jnp = numpyro.distributions, numpyro.infer, jax.numpy
    if target.direct is not None:
        target.direct.check_precision(jnp.zeros(()).dtype, _REMEDY)
    sites, starts = {}, {}
    for index, (prior, start) in enumerate(zip(priors, target.start, strict=False)):
        sites[f"x{index}"] = prior
        if prior.support(start):
            starts[f"x{index}"] = jnp.asarray(start)
    if free := len(target.start) - len(priors):
        sites["free"] = distributions.ImproperUniform(distributions.constraints.real, (), (free,))
        starts["free"] = jnp.zeros(free)

    def model() -> None:
        vector = jnp.hstack([numpyro.sample(*site) for site in sites.items()])
        numpyro.factor("target", _traced(target, vector))

    kernel = infer.NUTS(
        model,
        target_accept_prob=run.acceptance,
        init_strategy=infer.init_to_value(values=starts),
        regularize_mass_matrix=False,  # It pulls variances towards 0.001, whatever their units.
    )
    mcmc = infer.MCMC(
        kernel,
        num_warmup=run.warmup,
        num_samples=run.draws,
        num_chains=run.chains,
        chain_method=_in_turn(jax),
        progress_bar=False,
    )
    mcmc.run(jax.random.key(run.seed))
    samples = mcmc.get_samples(group_by_chain=True)
    columns = [np.atleast_3d(np.asarray(samples[name], dtype=float)) for name in sites]
    return Chains(np.concatenate(columns, axis=2), int(mcmc.get_extra_fields()["diverging"].sum()))


def _in_turn(jax: Any) -> Any:
    """Chains one after another in one program; "sequential" would compile once a chain."""
    return lambda chain: lambda arguments: jax.lax.map(chain, arguments)


def _traced(function: ValueAndGradient, vector: Any) -> Any:
    if isinstance(function, GaussianDensity):
        return function.expression(vector)
    jax, dtype = import_extra("jax", "numpyro"), vector.dtype
    shapes = jax.ShapeDtypeStruct((), dtype), jax.ShapeDtypeStruct(vector.shape, dtype)

    def on_host(at: Array) -> tuple[Array, Array]:
        value, gradient = function(np.asarray(at, dtype=float))
        with np.errstate(over="ignore"):
            return np.asarray(value, dtype), np.nan_to_num(gradient.astype(dtype))

    def both(at: Any) -> Any:
        return jax.pure_callback(on_host, shapes, at, vmap_method="sequential")

    value = jax.custom_vjp(lambda at: both(at)[0])
    value.defvjp(both, lambda gradient, cotangent: (cotangent * gradient,))
    return value(vector)
