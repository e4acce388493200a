"""The quasi-posterior in one call."""

import sys
from collections.abc import Iterable, Mapping
from importlib.util import find_spec
from typing import Any

import numpy as np
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, MissingExtraError, listing, warn
from gee.base.options import choose, whole_number
from gee.inference.sampling import independence
from gee.ppl import with_numpyro, with_pymc
from gee.ppl.density import GaussianDensity, LogDensity, log_density
from gee.ppl.priors import read_priors
from gee.ppl.target import Chains, Run, Target
from gee.ppl.terms import positions
from gee.results.estimates import Estimates, label_draws

SAMPLERS = {"pymc": with_pymc.nuts, "numpyro": with_numpyro.nuts}
MAX_R_HAT = 1.05
NARROWEST_RIDGE = 0.01  # In standard deviations: what NUTS can follow in 1,024 steps.


def sample(
    result: Estimates,
    priors: Mapping[str, Any] | None = None,
    seed: Any = None,
    *,
    kind: str = "gaussian",
    terms: Iterable[str] | None = None,
    n: int = 1000,
    chains: int = 4,
    warmup: int = 500,
    library: str | None = None,
) -> xr.Dataset:
    """Draw from the quasi-posterior: the fit's `log_density` times the priors.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        priors: From term to `(mean, sd)` for a normal prior, or to a scalar distribution of PyMC
            (`pm.StudentT.dist(3)`) or NumPyro. Any other term has a normal prior at its estimate,
            100 times as wide as Σ.
        seed: Anything that `numpy.random.default_rng` takes.
        kind: `"gaussian"` or `"moment"`, as for `log_density`.
        terms: The terms to draw; all by default. A subset needs the Gaussian kind.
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
    density = log_density(result, kind, terms=terms)
    if not isinstance(priors, Mapping | None):
        raise DataError("`priors` must be a dict by term, such as {'treat[T.active]': (0, 0.5)}.")
    if priors:
        positions(result, priors)
    chosen, rng = read_priors(priors or {}, density), np.random.default_rng(seed)
    run = Run(
        whole_number("n", n),
        whole_number("warmup", warmup),
        whole_number("chains", chains),
        seed=int(rng.integers(2**31)),
        progress=sys.stderr.isatty() or "ipykernel" in sys.modules,
    )
    sampler = _sampler(library, chosen.library, density)
    direct = _sampled_directly(result, chosen.objects) if chosen.objects else None
    target = Target(density, chosen.mean, chosen.sd, direct)
    if sampler == "exact":
        found = Chains(rng.standard_normal((chains, n, len(density.terms))), 0)
    else:
        found = SAMPLERS[sampler](target, list(chosen.objects.values()), run)
    values = target.beta(found.positions)
    if sampler != "exact":
        warn(*sampler_warnings(density, values, found.divergences))
    attrs = {"kind": kind.lower(), "sampler": sampler, "divergences": found.divergences}
    return label_draws(values, density.terms).assign_attrs(attrs)


def _sampled_directly(result: Estimates, terms: Iterable[str]) -> LogDensity:
    density = log_density(result, terms=terms)
    if independence(density.root) < NARROWEST_RIDGE:
        raise DataError(
            f"The estimates of {listing(density.terms)} are too closely correlated for NUTS under "
            "these priors. Give them as (mean, sd), or centre the covariates."
        )
    return density


def _sampler(library: str | None, of_priors: str | None, density: LogDensity) -> str:
    if library is not None:
        library = choose("library", library, SAMPLERS)
        if of_priors not in (None, library):
            raise DataError(f"library={library!r} cannot use priors of {of_priors}. Leave it out.")
    if named := library or of_priors:
        return named
    if isinstance(density, GaussianDensity):
        return "exact"
    if installed := next((name for name in SAMPLERS if find_spec(name)), None):
        return installed
    raise MissingExtraError(
        "kind='moment' needs a sampler, from the 'pymc' or the 'numpyro' extra: "
        "pip install 'gee-stats[pymc]'"
    )


def sampler_warnings(density: LogDensity, values: Array, divergences: int) -> list[str]:
    """What is amiss with (chain, draw, term)."""
    terms, warnings = np.array(density.terms), []
    if not isinstance(density, GaussianDensity) and _in_flat_tail(density, values):
        warnings.append(
            "The draws reached the tails, where the moment density levels off and only the prior "
            "counts. Give narrower priors, or use kind='gaussian'."
        )
    if divergences:
        warnings.append(
            f"NUTS had {divergences} divergent transitions, so the draws may miss part of the "
            "quasi-posterior. Give narrower priors or a longer warmup, or use kind='gaussian'."
        )
    if (unmixed := ~(_split_r_hat(values) <= MAX_R_HAT)).any():
        warnings.append(
            f"The chains disagree on {listing(terms[unmixed])} (R-hat above {MAX_R_HAT}). "
            "Raise `n` and `warmup`."
        )
    return warnings


def _in_flat_tail(density: LogDensity, values: Array) -> bool:
    """Whether the draws lie where a normal density would have fallen much further."""
    betas = values.reshape(-1, values.shape[2])
    betas = betas[:: max(len(betas) // 200, 1)]
    fallen = np.square((betas - density.estimate) @ density.whitener.T).sum(axis=1) / 2
    excess = fallen + [density(beta)[0] for beta in betas]
    return excess.mean() > 3 + len(density.terms)  # Skew alone adds a fraction for each term.


def _split_r_hat(values: Array) -> Array:
    half = values.shape[1] // 2
    if half < 2:
        return np.full(values.shape[2], np.nan)
    halves = np.concatenate([values[:, :half], values[:, -half:]])
    within, between = halves.var(axis=1, ddof=1).mean(0), halves.mean(axis=1).var(0, ddof=1)
    with np.errstate(all="ignore"):
        return np.sqrt((half - 1) / half + between / within)
