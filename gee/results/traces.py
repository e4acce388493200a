"""A result's parameters, to and from draws as a sampler returns them."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing

# A Dataset or one of its variables, an ArviZ object, or NumPyro's MCMC or its samples.
Draws: TypeAlias = Any
SAMPLES = ("chain", "draw")
LEVEL = re.compile(r"\[(?:T\.)?(.*?)\]")


def draws_as_rows(draws: Draws, names: Sequence[str]) -> tuple[tuple[int, ...], Array]:
    """The numbers of chains and of draws, and the parameters as (draw, term)."""
    for variables in _readings(draws):
        values = _by_name(variables, names)
        if values is None:
            values = _by_position(variables, len(names))
        if values is not None:
            return values.shape[:2], values.reshape(-1, len(names)).astype(float, copy=False)
    raise DataError(
        "`draws` must hold a variable over chain, draw and term, as result.draws() does, or one "
        f"variable for each term, with the terms {listing(names)}. If a vector has labels of "
        "your own, replace each with its term, by assign_coords."
    )


def label_draws(values: Array, labels: Sequence[Any], dim: str = "term") -> xr.Dataset:
    """(chain, draw, term) as the Dataset that ArviZ takes."""
    chains, draws, _ = values.shape
    coords = {"chain": np.arange(chains), "draw": np.arange(draws), dim: list(labels)}
    return xr.Dataset({"params": (list(coords), values)}, coords)


def _readings(draws: Draws) -> list[list[xr.DataArray]]:
    """The variables, with chain and draw as their first axes, in each way that they can be read."""
    if hasattr(draws, "get_samples"):
        return [_labelled(draws.get_samples(group_by_chain=True), chains=True)]
    if isinstance(draws, dict):
        return [_labelled(draws, chains=False), _labelled(draws, chains=True)]
    if isinstance(draws, Mapping) and "posterior" in draws:
        draws = draws["posterior"]
    found = draws.data_vars.values() if hasattr(draws, "data_vars") else [draws]
    sampled = [each for each in found if set(SAMPLES) <= set(getattr(each, "dims", ()))]
    return [[each.transpose(*SAMPLES, ...) for each in sampled]]


def _labelled(samples: Mapping[str, Any], chains: bool) -> list[xr.DataArray]:
    arrays = {name: np.asarray(each if chains else [each]) for name, each in samples.items()}
    return [
        xr.DataArray(values, dims=[*SAMPLES, "element"][: values.ndim], name=name)
        for name, values in arrays.items()
        if values.ndim in (2, 3)
    ]


def _by_name(variables: Sequence[xr.DataArray], names: Sequence[str]) -> Array | None:
    """From variables that are named after terms or factors, or labelled with terms."""
    found = defaultdict(list)
    for variable in variables:
        name = str(variable.name)
        values = variable.to_numpy()
        if variable.ndim == 2:
            found[_key(name)].append((name, values))
        for place, label in enumerate(_labels(variable)):
            of_factor = (_key(name)[0], tuple(label.split(", ")))  # As Bambi has it.
            for key in (_key(label), of_factor):
                found[key].append((name, values[:, :, place]))
    matches = [found[_key(name)] for name in names]
    if not all(matches):
        return None
    _refuse_several([name for name, _ in max(matches, key=len)])
    return np.stack([each[0][1] for each in matches], axis=-1)


def _by_position(variables: Sequence[xr.DataArray], size: int) -> Array | None:
    """From the one unlabelled vector that has a value for each term."""
    fitting = [each for each in variables if each.shape[2:] == (size,) and not _labels(each)]
    _refuse_several([each.name for each in fitting])
    return fitting[0].to_numpy() if fitting else None


def _key(term: str) -> tuple[str, tuple[str, ...]]:
    """A term's variables, and its levels."""
    return LEVEL.sub("", term), tuple(LEVEL.findall(term))


def _labels(variable: xr.DataArray) -> list[str]:
    """Those of a vector, unless they are only the numbers that ArviZ gives it."""
    if variable.ndim != 3:
        return []
    labels = variable[variable.dims[2]].to_numpy()
    return [] if labels.dtype.kind in "iu" else [str(label) for label in labels]


def _refuse_several(candidates: Sequence[Hashable]) -> None:
    if len(candidates) > 1:
        raise DataError(
            f"The coefficients in `draws` could be any of {listing(candidates)}. Pass that "
            f"variable alone, as in trace['posterior'][{candidates[-1]!r}]."
        )
