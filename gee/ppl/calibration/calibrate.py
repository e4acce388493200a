"""`gee.ppl.calibrate`."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from gee.base.arrays import Seed
from gee.base.errors import DataError, listing
from gee.base.options import import_extra
from gee.ppl.calibration.clusters import Unstated, read_clusters
from gee.ppl.calibration.correction import Correction, correct
from gee.ppl.calibration.program import Program
from gee.ppl.libraries import Run, comes_from
from gee.sandwich.estimators import Request

_UNSTATED = Unstated()
# A sampler may pass over arguments that it does not know, and these would seem to have worked.
_OF_A_GEE = {"corr", "dropout", "family", "link", "priors", "strata", "time", "weights"}


def calibrate(
    model: Any = None,
    groups: Any = _UNSTATED,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    as_prior: str | Iterable[str] = (),
    cov: str = "auto",
    df: str | float | None = None,
    n: int = 1000,
    chains: int = 4,
    warmup: int = 1000,
    seed: Seed = None,
    **options: Any,
) -> Any:
    """Sample your own model, with its likelihood corrected for clusters and a wrong variance.

    The likelihood gets the spread of its sandwich, with the small-sample correction of `gee.fit`.
    The priors stay as they are, and the model is not changed.

    Args:
        model: A PyMC or Bambi model, or a NumPyro model function. Its likelihood treats rows as
            independent, or is a `quasi_likelihood`. By default, the PyMC model whose `with` block
            is open.
        groups: Each row's cluster: an array, or the name of one of the model's data, or a list of
            those whose combination is the cluster. For observed variables with different rows, a
            dict by variable. `None` says that rows are independent, also of other variables' rows,
            and corrects only the variance. A quasi-likelihood has its own.
        args: The positional arguments of a NumPyro model.
        kwargs: Its keyword arguments.
        as_prior: The observed variables, potentials or factors to leave as they are.
        cov: The sandwich, as for `gee.fit`.
        df: Its degrees of freedom, as for `gee.fit`.
        n: The number of draws in each chain.
        chains: The number of chains.
        warmup: The iterations of each chain that tune the sampler and are left out.
        seed: Anything that `numpy.random.default_rng` takes.
        **options: For `pymc.sample` (`nuts_sampler="nutpie"`), Bambi's `fit`, or NumPyro's `NUTS`
            and `MCMC`. A NumPyro model also takes `coords` and `dims`, for ArviZ.

    Returns:
        The library's usual ArviZ object. Its further group `design_effect` has each variable's
        sandwich variance over the one that the uncorrected likelihood gives it.

    Raises:
        DataError: The model has a discrete variable or one for each cluster, or `groups` does not
            fit its rows.
    """
    run = Run.of(n, warmup, chains, np.random.default_rng(seed))
    request = Request(cov, df)
    _check_options(options)
    if model is None:
        model = _open_model()
    names = [as_prior] if isinstance(as_prior, str) else list(as_prior)
    program = program_of(model, args, kwargs or {}, names)
    correction = correction_of(program, groups, request)
    trace = program.sample(correction.adjustment, run, options)
    _add_design_effects(trace, correction)
    return trace


def _check_options(options: Mapping[str, Any]) -> None:
    if misplaced := sorted(_OF_A_GEE.intersection(options)):
        raise DataError(
            f"calibrate does not take {listing(misplaced)}, as the model has its own likelihood "
            "and priors. For a working correlation or weights, write gee.ppl.quasi_likelihood in "
            "place of the likelihood. A NumPyro model's arguments go in `args` and `kwargs`."
        )
    if (options.get("idata_kwargs") or {}).get("log_likelihood"):
        raise DataError(
            "The rows' log-likelihoods do not add up to the corrected one, so LOO and WAIC would "
            "be wrong. Leave `log_likelihood` out."
        )


def _open_model() -> Any:
    pymc = sys.modules.get("pymc")
    model = pymc and pymc.Model.get_context(error_if_none=False)
    if model is None:
        raise DataError("Pass calibrate a model, or call it inside `with pymc.Model():`.")
    return model


def program_of(
    model: Any, args: Sequence[Any], kwargs: Mapping[str, Any], as_prior: list[str]
) -> Program:
    """The user's model, in whichever library it is written."""
    if comes_from("pymc", model) or comes_from("bambi", model):
        from gee.ppl.calibration.pymc_program import BambiProgram, PymcProgram

        if args or kwargs:
            raise DataError("`args` and `kwargs` are for a NumPyro model. This one has its data.")
        return (BambiProgram if comes_from("bambi", model) else PymcProgram)(model, as_prior)
    if not callable(model):
        raise DataError(
            "`model` must be a PyMC or Bambi model, or a NumPyro model function, not "
            f"{type(model).__name__}. For a fit of gee.fit, use gee.ppl.sample."
        )
    import_extra("numpyro", "numpyro")
    import_extra("arviz", "numpyro")
    from gee.ppl.calibration.numpyro_program import NumpyroProgram
    from gee.ppl.calibration.numpyro_sites import naming_pandas

    if not isinstance(args, tuple | list):
        raise DataError("`args` must be a tuple of the model's arguments, as in args=(x, y).")
    with naming_pandas():
        return NumpyroProgram(model, args, kwargs, as_prior)


def correction_of(program: Program, groups: Any, request: Request) -> Correction:
    clusters = read_clusters(program, groups)
    # Trial steps overflow, and what comes back is checked.
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return correct(program, clusters, request)


def _add_design_effects(trace: Any, correction: Correction) -> None:
    posterior = trace["posterior"]
    effects = {
        name: posterior[name].isel(chain=0, draw=0, drop=True).copy(data=values)
        for name, values in correction.design_effects.items()
        if name in posterior
    }
    attrs = {"cov_type": correction.covariance.method.name, "power": correction.adjustment.power}
    trace["design_effect"] = xr.Dataset(effects, attrs=attrs)
