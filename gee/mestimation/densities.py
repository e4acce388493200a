"""A scipy distribution or a user's function, as a log density of its free parameters."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.errors import DataError, listing, outside_domain, show
from gee.base.options import suggestion
from gee.columns.user_data import Parameters, as_numbers
from gee.mestimation.user_model import count_rows

BATCH_VALUES = 100_000  # Below this, scipy's overhead for a call outweighs its arithmetic.


@dataclass(frozen=True, eq=False)
class Density:
    """A model with all its `parameters`, of which those at `free` are estimated."""

    model: Any
    parameters: Parameters
    free: Array
    bounds: Array  # (2, parameter), both exclusive

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.parameters.names[index] for index in self.free)

    @property
    def start(self) -> Array:
        return self.parameters.values[self.free]

    @property
    def fixed(self) -> dict[str, float]:
        pairs = zip(self.parameters.names, self.parameters.values.tolist(), strict=True)
        return {name: value for name, value in pairs if name not in self.names}

    @property
    def label(self) -> str:
        if is_family(self.model):
            return f"scipy.stats.{self.model.name}"
        return getattr(self.model, "__name__", "a function")

    def complete(self, points: Array) -> Array:
        """(point, free parameter) as (point, parameter)."""
        full = np.tile(self.parameters.values, (len(points), 1))
        full[:, self.free] = points
        return full

    def frozen(self, theta: Array) -> Any:
        """The scipy distribution at θ."""
        return self.model(*self.complete(theta[None])[0])

    def logpdf(self, data: Any, size: int, points: Array) -> Array:
        """(point, row), with NaN for a point outside the parameter space."""
        full, values = self.complete(points), np.full((len(points), size), np.nan)
        inside = np.flatnonzero(((full > self.bounds[0]) & (full < self.bounds[1])).all(axis=1))
        if is_family(self.model):
            for part in spans(len(inside), BATCH_VALUES // size):
                columns = full[inside[part]].T[:, :, None]
                values[inside[part]] = log_density(self.model)(data, *columns)
            return values
        for index in inside:
            try:
                values[index] = self.call(data, size, full[index])
            except Exception as error:
                if not outside_domain(error):
                    raise
        return values

    def call(self, data: Any, size: int | None, full: Array) -> Array:
        """A user's function at one point, checked."""
        values = as_numbers(self.model(self.parameters.labelled(full), data), "What logpdf returns")
        if values.ndim != 1 or size not in (None, len(values)):
            raise DataError(
                f"logpdf returned the shape {values.shape}, but must return ({size or 'n'},): one "
                "value for each row. Do not sum over the rows."
            )
        return values

    def at_start(self, data: Any) -> Array:
        if is_family(self.model):
            return self.logpdf(data, len(data), self.start[None])[0]
        return self.call(data, count_rows(data), self.parameters.values)


def is_family(model: Any) -> bool:
    """Whether this is a scipy distribution whose parameters are still open."""
    return hasattr(model, "rvs") and hasattr(model, "shapes")


def is_discrete(distribution: Any) -> bool:
    return hasattr(getattr(distribution, "dist", distribution), "logpmf")


def log_density(distribution: Any) -> Callable[..., Array]:
    return distribution.logpmf if is_discrete(distribution) else distribution.logpdf


def read_density(model: Any, sample: Any, start: Any, fixed: Any, bounds: Any) -> Density:
    """The model, with starting values from the `sample` where a scipy distribution needs them."""
    held = _as_dict("fixed", fixed)
    if is_family(model):
        values = _family_values(model, sample, _as_dict("start", start), held)
    elif callable(model) and not hasattr(model, "rvs"):
        Parameters.read(start)
        values = _as_dict("start", start) | held
    else:
        raise DataError(
            "`model` must be a univariate scipy.stats distribution that is not frozen, such as "
            "stats.gamma, or a function logpdf(theta, data). Hold parameters with `fixed`."
        )
    parameters = Parameters.read(values)
    free, limits = np.ones(len(parameters.names), bool), np.full((2, len(parameters.names)), np.inf)
    for name in held:
        free[parameters.places[name]] = False
    limits[0] = -np.inf
    for name, pair in _as_dict("bounds", bounds, numbers=False).items():
        _require_known("bounds", name, parameters.places)
        if np.shape(pair) != (2,) or not all(isinstance(each, Real | None) for each in pair):
            raise DataError(f"bounds[{name!r}] must be (low, high), with None for no limit.")
        for side, limit in enumerate(pair):
            if limit is not None:
                limits[side, parameters.places[name]] = limit
    limits[:, ~free] = [[-np.inf], [np.inf]]  # A held value may lie on its bound.
    outside = (parameters.values <= limits[0]) | (parameters.values >= limits[1])
    if outside.any():
        raise DataError(
            f"{listing(np.array(parameters.names)[outside])} must start strictly inside `bounds`. "
            "Set it in `start`."
        )
    if not free.any():
        raise DataError("Every parameter is fixed, so there is nothing to estimate. Free one.")
    density = Density(model, parameters, np.flatnonzero(free), limits)
    if not is_family(model):
        _require_used(density, sample, list(_as_dict("start", start)))
    return density


def _require_used(density: Density, data: Any, started: list[str]) -> None:
    """A name that is only in `fixed` and changes nothing is a misspelling."""
    values, places = density.parameters.values, density.parameters.places
    for name in (each for each in places if each not in started):
        other, before = values.copy(), density.at_start(data)
        other[places[name]] += 1 + np.abs(other[places[name]])
        with suppress(ArithmeticError, ValueError, IndexError):
            if np.array_equal(density.call(data, None, other), before):
                break
    else:
        return
    _require_known("fixed", name, started)


def _as_dict(argument: str, given: Any, numbers: bool = True) -> dict[str, Any]:
    if given is None or (isinstance(given, Mapping) and not given):
        return {}
    if numbers:
        read = Parameters.read(given, argument)
        return {name: read.values[place] for name, place in read.places.items()}
    if not isinstance(given, Mapping):
        raise DataError(f"`{argument}` must be a dict by the parameters' names, not {given!r}.")
    return dict(given)


def _require_known(argument: str, name: str, known: Any) -> None:
    if name not in known:
        raise DataError(
            f"`{argument}` has {name!r}, which is not a parameter.{suggestion(name, known)} "
            f"The parameters are {listing(known, 20)}."
        )


def _family_values(
    family: Any, sample: Array, start: dict[str, Any], held: dict[str, Any]
) -> dict[str, float]:
    """Every parameter in scipy's order. Adds to `held` those that would move the support."""
    shapes = (family.shapes or "").replace(",", " ").split()
    names = [*shapes, "loc"] if is_discrete(family) else [*shapes, "loc", "scale"]
    for argument, given in (("start", start), ("fixed", held)):
        for name, value in given.items():
            _require_known(argument, name, names)
            if np.ndim(value):
                raise DataError(f"{argument}[{name!r}] must be one number.")
    known = set(shapes) <= set(held)
    support = family.support(*(held[name] for name in shapes)) if known else (family.a, family.b)
    ends = [end for end in support if np.isfinite(end)]
    if ends or is_discrete(family):
        held.setdefault("loc", 0.0)
    # The scale of a circular distribution is its period.
    if (any(ends) and not is_discrete(family)) or family.name == "vonmises":
        held.setdefault("scale", 1.0)
    if len(held) == len(names):
        raise DataError(
            f"{family.name} has nothing to estimate: each parameter is fixed, or sets a boundary "
            "of the support, which has no sandwich. Choose another model."
        )
    chosen = start | held
    if len(chosen) < len(names):
        chosen = _guess(family, names, sample, chosen) | chosen
    return {name: chosen[name] for name in names}


def _guess(family: Any, names: list[str], sample: Array, given: dict[str, Any]) -> dict[str, float]:
    """The likeliest of a grid of values, with scipy's own fit where it has one."""
    ordered = np.sort(sample)
    few = ordered[np.linspace(0, len(ordered) - 1, min(len(ordered), 300)).round().astype(int)]
    centre = given.get("loc", np.median(few))
    unit = given.get("scale", np.abs(few - centre).mean() or 1.0)
    shapes = [name for name in names if name not in (*given, "loc", "scale")]
    grid = [0.45, 1.5, 0.05, 0.95, 5.5, unit + 0.013, 1 / (1.5 + unit), -0.1, 30.5]
    base = {"loc": centre, "scale": unit} | given
    points = product(grid[: 9 if len(shapes) < 4 else 3], repeat=len(shapes))
    candidates = [base | dict(zip(shapes, point, strict=True)) for point in points]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Only a start is needed, so scipy's doubts do not matter.
        if shapes and not is_discrete(family):
            options = {f"f{n}": {"loc": 0, "scale": 1}.get(n, v) for n, v in given.items()}
            with suppress(RuntimeError, ValueError, ArithmeticError):
                *found, loc, scale = family.fit((few - centre) / unit, **options)
                values = [*found, centre + unit * loc, unit * scale]
                # A fit that ran off towards a limiting distribution is a poor place to start.
                if np.abs(found).max() < 1e4:
                    candidates.append(dict(zip(names, values, strict=True)) | given)
        table = np.array([[each[name] for name in names] for each in candidates])
        logs = log_density(family)(few, *table.T[:, :, None])
    totals = logs.sum(axis=1)
    if np.isfinite(totals).any():
        return candidates[np.where(np.isfinite(totals), totals, -np.inf).argmax()]
    if np.isnan(logs).all():
        raise DataError(
            f"No start was found for {listing(shapes) or family.name} with {given}. A parameter "
            "that is a whole number or bounds the support has no sandwich: set it in `fixed`. "
            "Otherwise check the values in `fixed`, or pass `start`."
        )
    worst = few[np.isfinite(logs).sum(axis=0).argmin()]
    held = ", ".join(f"{name} = {value:g}" for name, value in given.items())
    raise DataError(
        f"The value {show(float(worst))} is outside the support of {family.name} ({held}). "
        "Correct it, choose another model, or move the support with `fixed`."
    )
