"""The priors that `sample` takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.ppl.density import LogDensity

WIDE = 100  # The default prior's standard deviation, as a multiple of Σ's.


@dataclass(frozen=True, eq=False)
class Priors:
    """Normal priors for every term, with an infinite `sd` where `objects` has the prior."""

    mean: Array
    sd: Array
    objects: dict[str, Any]
    library: str | None  # The one that the objects come from.


def read_priors(priors: Mapping[str, Any], density: LogDensity) -> Priors:
    """The user's priors, and wide ones for the other terms."""
    mean, sd = density.estimate.copy(), WIDE * np.sqrt(np.diag(density.cov))
    objects, libraries = {}, set()
    for term, prior in priors.items():
        if term not in density.terms:
            raise DataError(f"{show(term)} has a prior, but is not in `terms`. Add it there.")
        index = density.terms.index(term)
        if library := _library_of(term, prior):
            objects[term], sd[index] = prior, np.inf
            libraries.add(library)
        else:
            mean[index], sd[index] = _normal(term, prior)
    if len(libraries) > 1:
        raise DataError(f"The priors of {listing(objects)} mix PyMC and NumPyro. Use one of them.")
    return Priors(mean, sd, objects, next(iter(libraries), None))


def _library_of(term: str, prior: Any) -> str | None:
    """Told from the prior's classes, so that neither library has to be imported."""
    packages = {each.__module__.partition(".")[0] for each in type(prior).__mro__}
    if "pytensor" in packages and hasattr(getattr(prior.owner, "op", None), "ndim_supp"):
        library, fits = "pymc", prior.ndim == 0 and prior.dtype.startswith("float")
    elif "numpyro" in packages and hasattr(prior, "log_prob"):
        library, fits = "numpyro", prior.shape() == () and not prior.is_discrete
    else:
        return None
    if not fits:
        raise DataError(f"The prior of {show(term)} must be for one continuous number.")
    return library


def _normal(term: str, prior: Any) -> tuple[float, float]:
    if isinstance(prior, tuple | list | np.ndarray):
        try:
            mean, sd = map(float, prior)
        except (TypeError, ValueError):
            mean = sd = np.nan
        if np.isfinite(mean) and 0 < sd < np.inf:
            return mean, sd
    raise DataError(
        f"The prior of {show(term)} is {prior!r}. Give a normal prior as (mean, sd) with sd above "
        "zero, or a distribution such as pymc.StudentT.dist(3) or "
        "numpyro.distributions.StudentT(3)."
    )
