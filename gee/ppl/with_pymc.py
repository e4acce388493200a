"""The density in a PyMC model."""

import warnings
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.ppl.density import GaussianDensity, ValueAndGradient, bind
from gee.ppl.target import Chains, Run, Target
from gee.results.estimates import Estimates

_REMEDY = "use float64 for beta and for pytensor.config.floatX"


def pymc_potential(
    result: Estimates, beta: Any, kind: str = "gaussian", *, name: str | None = None
) -> Any:
    """Add the fit's `log_density` to the PyMC model in whose `with` block this is called.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        beta: A vector in the order of `term`, or a dict from term to scalar. With the Gaussian
            kind, the dict may hold a subset of the terms.
        kind: `"gaussian"` or `"moment"`, as for `log_density`.
        name: The potential's name. By default `gee_1`, `gee_2` and so on.

    Returns:
        The `pymc.Potential`.
    """
    pm, pt = import_extra("pymc", "pymc"), import_extra("pytensor.tensor", "pymc")
    model = pm.Model.get_context(error_if_none=False)
    if model is None:
        raise DataError("pymc_potential adds to a model. Call it inside `with pymc.Model():`.")
    density, vector = bind(result, beta, kind, pt.as_tensor_variable)
    density.check_precision("float32" if vector.dtype == "float32" else "float64", _REMEDY)
    vector = pt.specify_shape(vector, len(density.terms))
    if name is None:
        names = (f"gee_{number}" for number in count(1))
        name = next(each for each in names if model.name_for(each) not in model.named_vars)
    return pm.Potential(name, _symbolic(density, vector))


def nuts(target: Target, priors: Sequence[Any], run: Run) -> Chains:
    """Sample the target, with `priors` on its first coordinates."""
    pm, pt = import_extra("pymc", "pymc"), import_extra("pytensor.tensor", "pymc")
    with pm.Model(model=None) as model, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Numba will use object mode")
        parts = []
        for index, (prior, start) in enumerate(zip(priors, target.start, strict=False)):
            # Registering changes a variable, and the user's may serve several terms or runs.
            own = pm.distributions.shape_utils.change_dist_size(prior, ())
            inside = np.isfinite(pm.logp(own, start).eval(mode="FAST_COMPILE"))
            parts.append(model.register_rv(own, f"x{index}", initval=start if inside else None))
        if free := len(target.start) - len(priors):
            parts.append(pm.Flat("free", shape=free))
        pm.Potential("target", _symbolic(target, pt.concatenate(list(map(pt.atleast_1d, parts)))))
        trace = pm.sample(
            run.draws,
            tune=run.warmup,
            chains=run.chains,
            cores=1,
            nuts_sampler="pymc",
            init="adapt_diag",  # The default adds jitter, which can leave the mode.
            target_accept=run.acceptance,
            random_seed=run.seed,
            progressbar=run.progress,
            compute_convergence_checks=False,
        )
    columns = [np.atleast_3d(trace["posterior"][part.name].to_numpy()) for part in parts]
    return Chains(np.concatenate(columns, axis=2), int(trace["sample_stats"]["diverging"].sum()))


def _symbolic(function: ValueAndGradient, vector: Any) -> Any:
    if isinstance(function, GaussianDensity):
        return function.expression(vector)
    from gee.ppl.pytensor_op import DensityOp

    outputs: Any = DensityOp(function)(vector)
    return outputs[0]
