"""The density in a PyMC model."""

import warnings
from itertools import count
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.ppl.binding import SOURCES, bind, new_sources
from gee.ppl.density import GaussianDensity, ValueAndGradient
from gee.ppl.libraries import ACCEPTANCE, Run, Tensor
from gee.ppl.scipy_priors import ScipyPrior
from gee.ppl.target import Chains, Target
from gee.results.estimates import Estimates

_REMEDY = "use float64 for beta and for pytensor.config.floatX"


def pymc_potential(
    result: Estimates,
    beta: Tensor,
    kind: str = "gaussian",
    *,
    weight: float = 1.0,
    name: str | None = None,
) -> Tensor:
    """Add the fit's `log_density` to the PyMC model in whose `with` block this is called.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        beta: A vector in the order of `term`, or a dict from a term to a scalar or from a factor
            to a vector. With the Gaussian kind, the dict may hold a subset of the terms.
        kind: `"gaussian"` or `"moment"`, as for `log_density`.
        weight: The share of the fit's information that counts, as in a power prior.
        name: The potential's name. By default `gee_1`, `gee_2` and so on.

    Returns:
        The `pymc.Potential`.

    Raises:
        DataError: As for `log_density`, or the model holds this fit already.
    """
    pm = import_extra("pymc", "pymc")
    pt = import_extra("pytensor.tensor", "pymc")
    model = current_model("pymc_potential")
    density, vector = bind(result, beta, kind, weight, pt)
    density.check_precision(vector.dtype, _REMEDY)
    earlier = {each.name: getattr(each.tag, SOURCES, ()) for each in model.root.potentials}
    sources = new_sources(result, earlier)
    if name is None:
        names = (f"gee_{number}" for number in count(1))
        name = next(each for each in names if model.name_for(each) not in model.named_vars)
    vector = pt.specify_shape(vector, len(density.terms))
    potential = pm.Potential(name, _symbolic(density, vector))
    setattr(potential.tag, SOURCES, sources)
    return potential


def current_model(caller: str) -> Any:
    """The model whose `with` block is open."""
    model = import_extra("pymc", "pymc").Model.get_context(error_if_none=False)
    if model is None:
        raise DataError(f"{caller} adds to a model. Call it inside `with pymc.Model():`.")
    return model


def nuts(target: Target, run: Run) -> Chains:
    """Sample the target, with PyMC's own priors on its first coordinates."""
    pm = import_extra("pymc", "pymc")
    pt = import_extra("pytensor.tensor", "pymc")
    with pm.Model(model=None) as model, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        parts: list[Tensor] = []
        for prior in target.priors.native.values():
            parts.append(_native(model, f"x{len(parts)}", prior, target.start[len(parts)]))
        for bounded in target.priors.scipy.values():
            parts.append(_in_range(f"x{len(parts)}", bounded, target.start[len(parts)]))
        if free := len(target.start) - len(parts):
            parts.append(pm.Flat("free", shape=free))
        position = pt.concatenate([pt.atleast_1d(part) for part in parts])
        pm.Potential("target", _symbolic(target, position))
        trace = pm.sample(
            run.draws,
            tune=run.warmup,
            chains=run.chains,
            cores=1,
            nuts_sampler="pymc",
            init="adapt_diag",  # The default adds jitter, which can leave the range of the means.
            target_accept=ACCEPTANCE,
            random_seed=run.seed,
            progressbar=run.progress,
            compute_convergence_checks=False,
        )
    columns = [np.atleast_3d(trace["posterior"][part.name].to_numpy()) for part in parts]
    return Chains(np.concatenate(columns, axis=2), int(trace["sample_stats"]["diverging"].sum()))


def _native(model: Any, name: str, prior: Tensor, start: float) -> Tensor:
    pm = import_extra("pymc", "pymc")
    # Registering changes a variable, and the user's may serve several terms or runs.
    own = pm.distributions.shape_utils.change_dist_size(prior, ())
    inside = np.isfinite(pm.logp(own, start).eval(mode="FAST_COMPILE"))
    return model.register_rv(own, name, initval=start if inside else None)


def _in_range(name: str, prior: ScipyPrior, start: float) -> Tensor:
    """A variable that is flat over the prior's range. The target has its density."""
    pm = import_extra("pymc", "pymc")
    limits = [None if np.isinf(limit) else limit for limit in (prior.low, prior.high)]
    transform = None if limits == [None, None] else pm.distributions.transforms.Interval(*limits)
    return pm.Flat(name, default_transform=transform, initval=prior.start_near(start))


def _symbolic(function: ValueAndGradient, vector: Tensor) -> Tensor:
    if isinstance(function, GaussianDensity):
        return function.expression(vector)
    from gee.ppl.pytensor_op import DensityOp

    outputs: Any = DensityOp(function)(vector)
    return outputs[0]
