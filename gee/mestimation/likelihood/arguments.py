"""From `model`, `start`, `fixed` and `bounds` to a density."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import suggestion
from gee.columns.user_data import Function, Parameters
from gee.mestimation.likelihood.densities import Density, FunctionDensity, ScipyDensity
from gee.mestimation.likelihood.families import (
    Family,
    guess_start,
    held_by_default,
    is_family,
    is_new_style,
    parameter_names,
)
from gee.mestimation.user.function import UserFunction
from gee.mestimation.user.rows import count_rows

Bounds = Mapping[str, tuple[float | None, float | None]]
Values = dict[str, Any]  # A number or a vector for each name.


def read_density(
    model: Family | Function, data: Any, start: object, fixed: object, bounds: Bounds | None
) -> Density:
    """The model on the data, which also give a scipy distribution its starting values."""
    held = _values("fixed", fixed)
    if is_family(model):
        return _scipy_density(model, data, _values("start", start), held, bounds)
    if is_new_style(model):
        raise DataError(
            "`model` is one of scipy's new-style distributions, such as stats.Normal, which do not "
            "list their parameters. Pass the classic one, such as stats.norm, or a function with "
            "a `start`: lambda theta, x: stats.Normal(mu=theta[0], sigma=theta[1]).logpdf(x)."
        )
    if not callable(model) or hasattr(model, "rvs"):
        raise DataError(
            "`model` must be a univariate scipy.stats distribution that is not frozen, such as "
            "stats.gamma, or a function logpdf(theta, data). Hold parameters with `fixed`."
        )
    Parameters.read(start)  # A function has no default start.
    started = _values("start", start)
    parameters = Parameters.read(started | held)
    density = FunctionDensity(
        parameters,
        *_free_and_limits(parameters, held, bounds),
        UserFunction(model, parameters, data),
        getattr(model, "__name__", "a function"),
        count_rows(data),
    )
    for name in held:
        if name not in started and not _is_used(density, name):
            _require_known("fixed", name, started)
    return density


def _scipy_density(
    family: Family, sample: Array, start: Values, fixed: Values, bounds: Bounds | None
) -> ScipyDensity:
    names = parameter_names(family)
    for argument, given in (("start", start), ("fixed", fixed)):
        for name, value in given.items():
            _require_known(argument, name, names)
            if np.ndim(value):
                raise DataError(f"{argument}[{name!r}] must be one number.")
    held = held_by_default(family, fixed) | fixed
    if len(held) == len(names):
        raise DataError(
            f"{family.name} has nothing to estimate: each parameter is fixed, or sets a boundary "
            "of the support, which has no sandwich. Choose another model."
        )
    for name, value in start.items():
        if name not in fixed and held.get(name, value) != value:
            raise DataError(
                f"`start` has {name} = {value:g}, but {name} sets a boundary or the period of "
                f"{family.name}, so it is not estimated. Give its value in `fixed`."
            )
    chosen = start | held
    if len(chosen) < len(names):
        chosen = guess_start(family, sample, chosen) | chosen
    parameters = Parameters.read({name: chosen[name] for name in names})
    return ScipyDensity(parameters, *_free_and_limits(parameters, held, bounds), family, sample)


def _free_and_limits(
    parameters: Parameters, held: Values, bounds: Bounds | None
) -> tuple[Array, Array]:
    """The positions of the free parameters, and the limits of all as (2, parameter)."""
    free = np.ones(len(parameters.names), bool)
    for name in held:
        free[parameters.places[name]] = False
    limits = np.where(free, _limits(parameters, bounds), [[-np.inf], [np.inf]])
    low, high = limits
    outside = (parameters.values <= low) | (parameters.values >= high)
    if outside.any():
        raise DataError(
            f"{listing(np.array(parameters.names)[outside])} must start strictly inside `bounds`. "
            "Set it in `start`."
        )
    if not free.any():
        raise DataError("Every parameter is fixed, so there is nothing to estimate. Free one.")
    return np.flatnonzero(free), limits


def _limits(parameters: Parameters, bounds: Bounds | None) -> Array:
    if not isinstance(bounds, Mapping | None):
        raise DataError(f"`bounds` must be a dict by the parameters' names, not {bounds!r}.")
    limits = np.tile([[-np.inf], [np.inf]], len(parameters.names))
    for name, pair in (bounds or {}).items():
        _require_known("bounds", name, parameters.places)
        is_pair = np.asarray(pair, object).shape == (2,)
        if not is_pair or not all(isinstance(each, Real | None) for each in pair):
            raise DataError(f"bounds[{name!r}] must be (low, high), with None for no limit.")
        for side, limit in enumerate(pair):
            if limit is not None:
                limits[side, parameters.places[name]] = limit
    return limits


def _is_used(density: FunctionDensity, name: str) -> bool:
    """A name that is only in `fixed` and changes nothing is a misspelling."""
    before = density.at_start().copy()
    place = density.parameters.places[name]
    other = density.parameters.values.copy()
    other[place] += 1 + np.abs(other[place])
    with suppress(ArithmeticError, ValueError, IndexError):
        return not np.array_equal(density.checked(other, None), before)
    return True


def _values(argument: str, given: object) -> Values:
    if given is None or (isinstance(given, Mapping) and not given):
        return {}
    read = Parameters.read(given, argument)
    return {name: read.values[place] for name, place in read.places.items()}


def _require_known(argument: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise DataError(
            f"`{argument}` has {name!r}, which is not a parameter.{suggestion(name, known)} "
            f"The parameters are {listing(known, 20)}."
        )
