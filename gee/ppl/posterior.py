"""The quasi-posterior in one call."""

from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray as xr

from gee.base.arrays import Array, Seed
from gee.base.errors import DataError, MissingExtraError, listing, warn
from gee.base.options import choose
from gee.inference.sampling import independence
from gee.ppl import with_numpyro, with_pymc
from gee.ppl.density import GaussianDensity, LogDensity, density_of, discount
from gee.ppl.libraries import Run
from gee.ppl.priors import Priors, read_priors
from gee.ppl.shrinkage import informed_directions
from gee.ppl.target import Chains, Target
from gee.ppl.terms import positions, standard_errors
from gee.results.estimates import Estimates
from gee.results.traces import label_draws

SAMPLERS = {"pymc": with_pymc.nuts, "numpyro": with_numpyro.nuts}
MAX_R_HAT = 1.05
NARROWEST_RIDGE = 0.01  # In standard deviations: what NUTS can follow in 1,024 steps.


def sample(
    result: Estimates,
    priors: Mapping[str, Any] | None = None,
    seed: Seed = None,
    *,
    kind: str = "gaussian",
    terms: Iterable[str] | None = None,
    weight: float = 1.0,
    n: int = 1000,
    chains: int = 4,
    warmup: int = 500,
    library: str | None = None,
) -> xr.Dataset:
    """Draw from the quasi-posterior: the fit's `log_density` times the priors.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        priors: From a term, or a factor for each of its terms, to `(mean, sd)` for a normal prior,
            or to a scalar distribution of scipy (`stats.t(3)`), PyMC (`pm.StudentT.dist(3)`) or
            NumPyro. Any other term has a normal prior at its estimate, 100 times as wide as Σ.
        seed: Anything that `numpy.random.default_rng` takes.
        kind: `"gaussian"` or `"moment"`, as for `log_density`.
        terms: The terms or factors to draw; all by default. A subset needs the Gaussian kind.
        weight: The share of the fit's information that counts, as in a power prior.
        n: The number of draws in each chain.
        chains: The number of chains.
        warmup: The iterations of each chain that tune NUTS and are left out.
        library: `"pymc"` or `"numpyro"`, to run that library's NUTS. By default, the Gaussian
            kind with normal priors is drawn exactly and needs neither. Otherwise it is the
            library of the priors, or else the first of the two that is installed.

    Returns:
        A Dataset like that of `result.draws`, with `params` over `chain`, `draw` and `term`, and
        the attributes `kind`, `sampler` and `divergences`.
    """
    rows = positions(result, terms)
    weight = discount(weight)
    chosen = read_priors(priors, result, rows)
    shares = chosen.shares(standard_errors(result, rows) / np.sqrt(weight))
    density = density_of(result, kind, rows, weight, informed_directions(shares))
    rng = np.random.default_rng(seed)
    run = Run.of(n, warmup, chains, rng)
    sampler = _sampler(library, chosen, density)
    direct = _sampled_directly(result, rows[chosen.direct], weight) if chosen.direct else None
    target = Target(density, chosen, direct)
    if sampler == "exact":
        found = Chains(rng.standard_normal((chains, n, len(rows))), 0)
    else:
        found = SAMPLERS[sampler](target, run)
    values = target.beta(found.positions)
    if sampler != "exact":
        warn(*sampler_warnings(density.terms, values, found.divergences))
    attrs = {"kind": kind.lower(), "sampler": sampler, "divergences": found.divergences}
    return label_draws(values, density.terms).assign_attrs(attrs)


def _sampled_directly(result: Estimates, rows: Array, weight: float) -> LogDensity:
    density = density_of(result, "gaussian", rows, weight, informed=0)
    if independence(density.root) < NARROWEST_RIDGE:
        raise DataError(
            f"The estimates of {listing(density.terms)} are too closely correlated for NUTS under "
            "these priors. Give them as (mean, sd), or centre the covariates."
        )
    return density


def _sampler(library: str | None, priors: Priors, density: LogDensity) -> str:
    if library is not None:
        library = choose("library", library, SAMPLERS)
        if priors.library not in (None, library):
            raise DataError(
                f"library={library!r} cannot use priors of {priors.library}. Leave it out."
            )
    if named := library or priors.library:
        return named
    if isinstance(density, GaussianDensity) and not priors.scipy:
        return "exact"
    if installed := next((name for name in SAMPLERS if find_spec(name)), None):
        return installed
    raise MissingExtraError(
        "kind='moment', and any prior that is not normal, needs a sampler, from the 'pymc' or the "
        "'numpyro' extra: pip install 'gee-stats[pymc]'"
    )


def sampler_warnings(terms: Iterable[str], values: Array, divergences: int) -> list[str]:
    """What is amiss with (chain, draw, term)."""
    warnings = []
    if divergences:
        warnings.append(
            f"NUTS had {divergences} divergent transitions, so the draws may miss part of the "
            "quasi-posterior. Give narrower priors or a longer warmup, or use kind='gaussian'."
        )
    r_hats = zip(terms, _split_r_hat(values), strict=True)
    if unmixed := [term for term, r_hat in r_hats if not r_hat <= MAX_R_HAT]:
        warnings.append(
            f"The chains disagree on {listing(unmixed)} (R-hat above {MAX_R_HAT}). "
            "Raise `n` and `warmup`."
        )
    return warnings


def _split_r_hat(values: Array) -> Array:
    half = values.shape[1] // 2
    if half < 2:
        return np.full(values.shape[2], np.nan)
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    with np.errstate(all="ignore"):
        return np.sqrt((half - 1) / half + between / within)
