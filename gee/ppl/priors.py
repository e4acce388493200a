"""The priors that `sample` takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.ppl.libraries import comes_from
from gee.ppl.scipy_priors import ScipyPrior, read_scipy
from gee.ppl.terms import rows_of
from gee.results.estimates import Estimates


@dataclass(frozen=True, eq=False)
class Priors:
    """The priors that were given, each under its term's place in β.

    Attributes:
        normal: Means and standard deviations.
        native: Distributions of `library`.
    """

    normal: dict[int, tuple[float, float]] = field(default_factory=dict)
    scipy: dict[int, ScipyPrior] = field(default_factory=dict)
    native: dict[int, Any] = field(default_factory=dict)

    @property
    def library(self) -> str | None:
        return next(map(_library_of, self.native.values()), None)

    @property
    def direct(self) -> list[int]:
        """The terms whose priors are not normal, and may limit their range."""
        return [*self.native, *self.scipy]

    def shares(self, se: Array) -> Array:
        """The share of each term's precision that comes from its prior."""
        shares = np.zeros(len(se))
        spreads = {place: sd for place, (_, sd) in self.normal.items()}
        spreads |= {place: prior.spread for place, prior in self.scipy.items()}
        for place, sd in spreads.items():
            shares[place] = se[place] ** 2 / (se[place] ** 2 + sd**2)
        shares[list(self.native)] = 1  # Their spread is not known, so they may be as tight as any.
        return shares


def read_priors(priors: Mapping[str, Any] | None, result: Estimates, rows: Array) -> Priors:
    """The user's priors for the terms at `rows`."""
    if not isinstance(priors, Mapping | None):
        raise DataError("`priors` must be a dict by term, such as {'treat[T.active]': (0, 0.5)}.")
    names = result.record.names
    given: dict[int, Any] = {}
    # A term's own prior comes last, and so replaces that of its factor.
    for name in sorted(priors or (), key=lambda each: each in names):
        assert priors is not None
        given |= dict.fromkeys(rows_of(result, name), priors[name])
    found = Priors()
    for row, prior in given.items():
        if row not in rows:
            raise DataError(f"{show(names[row])} has a prior, but is not in `terms`. Add it there.")
        _add(found, list(rows).index(row), names[row], prior)
    if len(set(map(_library_of, found.native.values()))) > 1:
        mixed = [names[rows[place]] for place in found.native]
        raise DataError(f"The priors of {listing(mixed)} mix PyMC and NumPyro. Use one of them.")
    return found


def _add(priors: Priors, place: int, term: str, prior: Any) -> None:
    if library := _library_of(prior):
        _require_continuous_scalar(term, prior, library)
        priors.native[place] = prior
    elif not comes_from("scipy", prior):
        priors.normal[place] = _normal(term, prior)
    elif (read := read_scipy(term, prior)).is_normal:
        priors.normal[place] = (read.median, read.spread)
    else:
        priors.scipy[place] = read


def _library_of(prior: Any) -> str | None:
    if comes_from("pytensor", prior) and hasattr(getattr(prior.owner, "op", None), "ndim_supp"):
        return "pymc"
    if comes_from("numpyro", prior) and hasattr(prior, "log_prob"):
        return "numpyro"
    return None


def _require_continuous_scalar(term: str, prior: Any, library: str) -> None:
    if library == "pymc":
        fits = prior.ndim == 0 and prior.dtype.startswith("float")
    else:
        fits = prior.shape() == () and not prior.is_discrete
    if not fits:
        raise DataError(f"The prior of {show(term)} must be for one continuous number.")


def _normal(term: str, prior: object) -> tuple[float, float]:
    if isinstance(prior, tuple | list | np.ndarray):
        try:
            mean, sd = map(float, prior)
        except (TypeError, ValueError):
            mean = sd = np.nan
        if np.isfinite(mean) and 0 < sd < np.inf:
            return mean, sd
    raise DataError(
        f"The prior of {show(term)} is {prior!r}. Give a normal prior as (mean, sd) with sd above "
        "zero, or a distribution such as scipy.stats.t(3), pymc.StudentT.dist(3) or "
        "numpyro.distributions.StudentT(3)."
    )
