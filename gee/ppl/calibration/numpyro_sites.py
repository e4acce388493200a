"""The sites of a NumPyro model's trace: reading and checking them. This imports NumPyro."""

import math
import re
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro.distributions import ExpandedDistribution, MaskedDistribution, biject_to
from numpyro.primitives import Messenger

from gee.base.errors import DataError
from gee.ppl.calibration.program import Observed, refuse_discrete, refuse_imputation
from gee.ppl.libraries import Tensor
from gee.ppl.quasi.numpyro_site import QUASI

Site = dict[str, Any]
INDEX = "gee_index"  # Where a site keeps the index of an outcome that came from pandas.


class FromPandas(Messenger):
    """Makes an array of an outcome that is a Series or a frame, which JAX does not take."""

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and isinstance(value := msg["value"], pd.Series | pd.DataFrame):
            msg[INDEX] = value.index
            msg["value"] = _numbers(msg["name"], value)


@contextmanager
def naming_pandas() -> Iterator[None]:
    """JAX has many errors for a Series. They name pandas, pass through it, or print its dtype."""
    try:
        yield
    except (TypeError, IndexError) as error:
        text = "".join(traceback.format_exception(error))
        if not re.search(r"\bpandas[./\\]|\bdtype: ", text):
            raise
        raise DataError(
            "The model computes with a pandas Series or frame, which JAX does not take. Make "
            "arrays of the covariates, as in data['age'].to_numpy()."
        ) from error


class Tempered(Messenger):
    """Raises these sites' likelihoods to a power."""

    def __init__(self, names: Collection[str], power: float) -> None:
        super().__init__()
        self.names = names
        self.power = power

    def process_message(self, msg: Site) -> None:
        if msg["type"] == "sample" and msg["name"] in self.names:
            msg["scale"] = self.power * (1 if msg["scale"] is None else msg["scale"])


def read_observed(site: Site) -> Observed:
    """An observed variable, if its rows can be followed."""
    _refuse_crossed_rows(site)
    _refuse_hidden_parameters(site)
    _refuse_missing(site)
    shape = jax.eval_shape(partial(log_prob, site)).shape
    return Observed(site["name"], shape, site["fn"].is_discrete, site.get(INDEX))


def refuse_handlers(site: Site) -> None:
    """A quasi-likelihood is one term for all its rows, so they would be lost on it."""
    distribution = site["fn"]
    while isinstance(distribution, ExpandedDistribution):  # As a plate leaves it.
        distribution = distribution.base_dist
    if site["scale"] is not None or isinstance(distribution, MaskedDistribution):
        raise DataError(
            f"The quasi-likelihood {site['name']!r} cannot be masked, scaled or subsampled. To "
            "leave rows out, set their outcome to NaN. To weight them, pass `weights`."
        )


def _refuse_crossed_rows(site: Site) -> None:
    """A column of means beside a vector of outcomes would pair each with every other."""
    shapes = site["fn"].shape(), np.shape(site["value"])
    if math.prod(np.broadcast_shapes(*shapes)) > max(map(math.prod, shapes)):
        raise DataError(
            f"The distribution of {site['name']!r} has the shape {shapes[0]}, but its outcome has "
            f"{shapes[1]}, so each row would count many times. Give them the same shape."
        )


def _refuse_hidden_parameters(site: Site) -> None:
    """A copy of a distribution has only the attributes that its class declares."""
    try:
        jax.eval_shape(partial(log_prob, copied(site)))
    except AttributeError as error:
        raise DataError(
            f"The distribution of {site['name']!r} does not declare {error.name!r}, so calibrate "
            "cannot follow it. Name it in the class's `arg_constraints` or `pytree_data_fields`."
        ) from error


def _refuse_missing(site: Site) -> None:
    missing = np.isnan(site["value"])
    if missing.any() and not np.isfinite(log_prob(site)).all():  # A mask may leave them out.
        raise DataError(
            f"{site['name']!r} is missing in {missing.sum():,} row(s). Drop those rows from the "
            "data."
        )


def refuse_moving_data(site: Site, moved: Site) -> None:
    """`moved` is the same site at other values of the model's variables."""
    for before, after in zip(_data(site), _data(moved), strict=True):
        if isinstance(after, jax.Array) and not np.array_equal(before, after, equal_nan=True):
            raise DataError(
                f"The outcome of {site['name']!r}, or its weights, depend on the model's "
                "variables, as with obs=y - mu. Pass the data as they are, and move those "
                "variables to the mean."
            )


def _data(site: Site) -> list[Any]:
    """What a term takes as given."""
    if QUASI in site["infer"]:
        return list(site["infer"][QUASI][1].args)
    return [site["value"], site["scale"]]


def _numbers(name: str, outcome: pd.Series | pd.DataFrame) -> np.ndarray:
    values = outcome.to_numpy()
    if values.dtype.kind in "biuf":
        return values
    try:
        return outcome.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"The outcome of {name!r} holds labels, and NumPyro needs numbers. Code it first, as "
            "in data['y'].map({'yes': 1, 'no': 0})."
        ) from error


def copied(site: Site) -> Site:
    """What a site's log-likelihood needs, in arrays of its own."""
    return jax.tree.map(np.array, {key: site[key] for key in ("fn", "value", "scale")})


def samples(trace: Mapping[str, Site]) -> dict[str, Site]:
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def centre(site: Site) -> Tensor:
    """A free variable's prior mean, or else the middle of its range."""
    if site["type"] != "sample" or site["is_observed"]:
        return None
    prior = site["fn"]
    refuse_imputation([site["name"]])
    refuse_discrete([site["name"]] if prior.is_discrete else [])
    shape = site["kwargs"]["sample_shape"] + prior.shape()
    with suppress(NotImplementedError):
        if np.isfinite(mean := prior.mean).all():
            return jnp.broadcast_to(jnp.asarray(mean, float), shape)
    transform = transform_of(site)
    return transform(jnp.zeros(transform.inverse_shape(shape)))


def transform_of(site: Site) -> Any:
    return biject_to(site["fn"].support)


def log_prob(site: Site) -> Tensor:
    rows = site["fn"].log_prob(site["value"])
    return rows if site["scale"] is None else site["scale"] * rows


def _is_float(leaf: object) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def parameters(distribution: Any) -> list[Tensor]:
    """A distribution is a tree of its parameters, and of those of any that it wraps."""
    return [jnp.asarray(leaf, float) for leaf in jax.tree.leaves(distribution) if _is_float(leaf)]


def rows_at(site: Site, inputs: list[Tensor], tangents: list[Tensor]) -> tuple[Tensor, Tensor]:
    def at(given_inputs: list[Tensor]) -> Tensor:
        given = iter(given_inputs)
        changed = jax.tree.map(lambda leaf: next(given) if _is_float(leaf) else leaf, site["fn"])
        return log_prob({**site, "fn": changed})

    return jax.jvp(at, (inputs,), (tangents,))
