"""The density in a PyMC model."""

import warnings
from itertools import count
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.ppl.binding import SOURCES, Library, new_sources, term_of
from gee.ppl.density import ValueAndGradient
from gee.ppl.libraries import ACCEPTANCE, Run, Tensor
from gee.ppl.target import Chains, Target, Variable
from gee.results.estimates import Estimates

_PRECISION = "use float64 for beta and for pytensor.config.floatX"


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
    term = term_of(result, beta, kind, weight, Library(pt, _call_back, _PRECISION))
    earlier = {each.name: getattr(each.tag, SOURCES, ()) for each in model.root.potentials}
    sources = new_sources(result, earlier)
    if name is None:
        names = (f"gee_{number}" for number in count(1))
        name = next(each for each in names if model.name_for(each) not in model.named_vars)
    potential = pm.Potential(name, term)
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
        parts = [_declare(model, name, each) for name, each in target.variables().items()]
        position = pt.concatenate([pt.atleast_1d(part) for part in parts])
        pm.Potential("target", _call_back(target, position))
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
    draws = [trace["posterior"][part.name] for part in parts]
    return Chains.of(draws, trace["sample_stats"]["diverging"])


def _declare(model: Any, name: str, variable: Variable) -> Tensor:
    pm = import_extra("pymc", "pymc")
    start = variable.start
    if variable.prior is None:
        limits = [None if np.isinf(limit) else limit for limit in (variable.low, variable.high)]
        bounds = None if limits == [None, None] else pm.distributions.transforms.Interval(*limits)
        return pm.Flat(name, shape=np.shape(start), default_transform=bounds, initval=start)
    # Registering changes a variable, and the user's may serve several terms or runs.
    own = pm.distributions.shape_utils.change_dist_size(variable.prior, ())
    inside = np.isfinite(pm.logp(own, start).eval(mode="FAST_COMPILE"))
    return model.register_rv(own, name, initval=start if inside else None)


def _call_back(function: ValueAndGradient, vector: Tensor) -> Tensor:
    from gee.ppl.pytensor_op import DensityOp

    outputs: Any = DensityOp(function)(vector)
    return outputs[0]
