"""All that is assumed of scipy's distributions: their parameters, ranges and starting values."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show

# scipy.stats is slow to import, and has no annotations.
Family: TypeAlias = Any  # Such as stats.gamma.
Frozen: TypeAlias = Any  # Such as stats.gamma(2).

GUESS_VALUES = 300  # The quantiles of the sample on which starts are compared.
MANY_SHAPES = 4  # From here on, only the first three values of the grid are tried.
RUNAWAY = 1e4  # A shape on its way to a limiting distribution, which is a poor place to start.
ENDS = (-1.0, 0.0, 1.0, 2.0)  # Where the ranges of shapes end.
JUST_PAST = 1e-9


def is_family(model: object) -> bool:
    """Whether this is a scipy distribution whose parameters are still open."""
    return hasattr(model, "rvs") and hasattr(model, "shapes")


def is_new_style(model: object) -> bool:
    """Whether this is a class such as `stats.Normal`, or an instance of one."""
    return hasattr(model, "icdf") and hasattr(model, "logpdf")


def is_discrete(distribution: Family | Frozen) -> bool:
    return hasattr(getattr(distribution, "dist", distribution), "logpmf")


def log_density(distribution: Family | Frozen) -> Callable[..., Array]:
    return distribution.logpmf if is_discrete(distribution) else distribution.logpdf


def shape_names(family: Family) -> list[str]:
    return (family.shapes or "").replace(",", " ").split()


def parameter_names(family: Family) -> list[str]:
    shapes = shape_names(family)
    return [*shapes, "loc"] if is_discrete(family) else [*shapes, "loc", "scale"]


def held_by_default(family: Family, fixed: Mapping[str, Any]) -> dict[str, float]:
    """The parameters that would move a boundary of the support."""
    shapes = shape_names(family)
    if set(shapes) <= set(fixed):
        support = family.support(*(fixed[name] for name in shapes))
    else:
        support = (family.a, family.b)
    ends = [end for end in support if np.isfinite(end)]
    if is_discrete(family):
        return {"loc": 0.0}
    held = {"loc": 0.0} if ends else {}
    # The scale of a circular distribution is its period.
    if any(ends) or family.name == "vonmises":
        held["scale"] = 1.0
    return held


def parameter_range(family: Family, values: Array, index: int) -> tuple[float, float]:
    """The range of one parameter. scipy shows it only by having no support outside it."""
    name = parameter_names(family)[index]
    if name in ("loc", "scale"):
        return (0.0 if name == "scale" else -np.inf), np.inf
    ends = np.array(ENDS)
    trials = list(values)
    trials[index] = np.array([ends - JUST_PAST, ends + JUST_PAST])
    with np.errstate(all="ignore"):
        support_start, _ = family.support(*trials)
    valid_below, valid_above = ~np.isnan(support_start)
    lows = ends[valid_above & ~valid_below & (ends < values[index])]
    highs = ends[valid_below & ~valid_above & (ends > values[index])]
    return float(lows.max(initial=-np.inf)), float(highs.min(initial=np.inf))


def guess_start(family: Family, sample: Array, given: dict[str, Any]) -> dict[str, float]:
    """The likeliest of a grid of values, with scipy's own fit where it has one."""
    names = parameter_names(family)
    ranks = np.linspace(0, len(sample) - 1, min(len(sample), GUESS_VALUES)).round().astype(int)
    few = np.sort(sample)[ranks]
    centre = given.get("loc", np.median(few))
    unit = given.get("scale", np.abs(few - centre).mean() or 1.0)
    shapes = [name for name in shape_names(family) if name not in given]
    grid = [0.45, 1.5, 0.05, 0.95, 5.5, unit + 0.013, 1 / (1.5 + unit), -0.1, 30.5]
    if len(shapes) >= MANY_SHAPES:
        grid = grid[:3]
    base = {"loc": centre, "scale": unit} | given
    candidates = [
        base | dict(zip(shapes, point, strict=True)) for point in product(grid, repeat=len(shapes))
    ]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Only a start is needed, so scipy's doubts do not matter.
        if shapes and not is_discrete(family):
            candidates += _scipys_fit(family, few, centre, unit, given)
        table = np.array([[each[name] for name in names] for each in candidates])
        logs = log_density(family)(few, *table.T[:, :, None])
    totals = logs.sum(axis=1)
    if not np.isfinite(totals).any():
        raise _no_start(family, few, logs, shapes, given)
    return candidates[np.where(np.isfinite(totals), totals, -np.inf).argmax()]


def _scipys_fit(
    family: Family, sample: Array, centre: float, unit: float, given: dict[str, Any]
) -> list[dict[str, float]]:
    """It is fitted to standardized values, on which it is more reliable."""
    standard = {"loc": 0, "scale": 1}
    held = {f"f{name}": standard.get(name, value) for name, value in given.items()}
    with suppress(RuntimeError, ValueError, ArithmeticError):
        *shapes, loc, scale = family.fit((sample - centre) / unit, **held)
        if np.abs(shapes).max() < RUNAWAY:
            values = [*shapes, centre + unit * loc, unit * scale]
            return [dict(zip(parameter_names(family), values, strict=True)) | given]
    return []


def _no_start(
    family: Family, sample: Array, logs: Array, shapes: list[str], given: dict[str, Any]
) -> DataError:
    if np.isnan(logs).all():
        return DataError(
            f"No start was found for {listing(shapes) or family.name} with {given}. A parameter "
            "that is a whole number or bounds the support has no sandwich: set it in `fixed`. "
            "Otherwise check the values in `fixed`, or pass `start`."
        )
    worst = sample[np.isfinite(logs).sum(axis=0).argmin()]
    held = ", ".join(f"{name} = {value:g}" for name, value in given.items())
    return DataError(
        f"The value {show(float(worst))} is outside the support of {family.name} ({held}). "
        "Correct it, choose another model, or move the support with `fixed`."
    )
