"""A fit as a term of a model: which β it refers to, and whether the model has it already."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakKeyDictionary

from gee.base.errors import DataError, listing, show
from gee.ppl.density import GaussianDensity, LogDensity, ValueAndGradient, log_density
from gee.ppl.libraries import Namespace, Tensor
from gee.ppl.terms import rows_of
from gee.results.estimates import Estimates
from gee.results.record import Fit
from gee.sandwich.covariance import Covariance
from gee.sandwich.stack import Stacked

SOURCES = "gee_sources"  # The key under which a model's term notes the fits that it holds.

# A model keeps tokens, as it must not keep the data. An `id` could be reused for a later fit.
_TOKENS: WeakKeyDictionary[object, str] = WeakKeyDictionary()


class Library(NamedTuple):
    """What it takes to write a density in PyMC or NumPyro.

    Attributes:
        call_back: Makes a tensor of a Python function's value at a vector.
        precision: What a user does to get double precision.
    """

    xp: Namespace
    call_back: Callable[[ValueAndGradient, Tensor], Tensor]
    precision: str


def term_of(result: Estimates, beta: Tensor, kind: str, weight: float, library: Library) -> Tensor:
    """The fit's log density at a model's β."""
    density, vector = _bind(result, beta, kind, weight, library.xp)
    density.check_precision(vector.dtype, library.precision)
    vector = vector.reshape((len(density.terms),))  # A length that is not known yet must fit too.
    if isinstance(density, GaussianDensity):
        return density.expression(vector)
    return library.call_back(density, vector)


def _bind(
    result: Estimates, beta: Tensor, kind: str, weight: float, xp: Namespace
) -> tuple[LogDensity, Tensor]:
    """The density that a model's β refers to, and β as one vector of the library."""
    if not isinstance(beta, Mapping):
        density = log_density(result, kind, weight=weight)
        vector = _tensor(beta, xp)
        density.check_shape(_shape(vector))
        return density, vector
    density = log_density(result, kind, terms=beta, weight=weight)
    parts = {name: _tensor(value, xp) for name, value in beta.items()}
    for name, part in parts.items():
        _check_part(result, name, _shape(part))
    return density, xp.concatenate([xp.atleast_1d(part) for part in parts.values()])


def _tensor(values: Tensor, xp: Namespace) -> Tensor:
    if isinstance(values, list | tuple):
        return xp.stack([_tensor(each, xp) for each in values])
    if hasattr(values, "to_numpy"):
        values = values.to_numpy()
    return xp.add(values, 0.0)  # Both libraries make a tensor of floats of this.


def _shape(values: Tensor) -> tuple[int | None, ...]:
    holder: Any = getattr(values, "type", values)  # PyTensor keeps known lengths on the type.
    return holder.shape


def _check_part(result: Estimates, name: str, shape: tuple[int | None, ...]) -> None:
    names = result.record.names
    terms = [names[row] for row in rows_of(result, name)]
    if len(terms) == 1 and shape not in [(), (1,)]:
        raise DataError(
            f"beta[{show(name)}] must be one number, but its shape is {shape}. With several "
            "fits, make one call for each, with its own element."
        )
    if len(terms) > 1 and shape not in [(len(terms),), (None,)]:
        raise DataError(
            f"beta[{show(name)}] must be a vector with one value for each of the {len(terms)} "
            f"terms {listing(terms, 20)}, but its shape is {shape}."
        )


def new_sources(result: Estimates, earlier: Mapping[str, Iterable[str]]) -> frozenset[str]:
    """Tokens for the fits behind a result, which none of a model's `earlier` terms may have."""
    record = result.record
    origins: list[object] = [*_covariances(record.quantities.covariance)]
    if isinstance(record, Fit):
        origins.append(record.solution)  # It stays the same under `with_cov`.
    tokens = frozenset(_TOKENS.setdefault(origin, uuid4().hex) for origin in origins)
    for name, theirs in earlier.items():
        if tokens.intersection(theirs):
            raise DataError(
                f"This fit is already in the model, as {show(name)}, so its data would count "
                "twice. Add it once, with all the terms that you need in one dict."
            )
    return tokens


def _covariances(covariance: Covariance) -> list[Covariance]:
    """Those of the fits that means, contrasts and combined results rest on."""
    if isinstance(covariance, Stacked):
        return [each for part in covariance.parts for each in _covariances(part)]
    return [covariance]
