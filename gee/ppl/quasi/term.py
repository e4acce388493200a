"""`gee.ppl.quasi_likelihood`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.correlation.structure import Correlation
from gee.families.scalar import Family
from gee.ppl.libraries import Tensor, comes_from
from gee.ppl.quasi.outcome import Outcome, read_outcome
from gee.ppl.with_pymc import current_model


def quasi_likelihood(
    name: str,
    mu: Tensor,
    observed: Any,
    *,
    groups: Any,
    time: Any = None,
    family: str | Family = "gaussian",
    corr: str | Correlation = "independence",
    weights: Any = None,
) -> None:
    """Stand where a likelihood would, in a PyMC or NumPyro model that `calibrate` then samples.

    It assumes only the mean. Under independence the term is the family's quasi-likelihood. With a
    correlation it is −½ (y − μ)ᵀV⁻¹(y − μ), with V held at a pilot fit, so its score is the GEE.
    Any sampler but `calibrate` raises an error.

    Args:
        name: The term's name in the model.
        mu: Each row's mean, on the scale of the outcome: any expression in the model's variables.
        observed: The outcome. Rows where it is missing are left out.
        groups: Each row's cluster, or a list of arrays whose combination it is. `None`
            says that rows are independent.
        time: Each row's time, for the structures that use one. By default, the order of the rows.
        family: As for `gee.fit`, other than `"ordinal"` and `"nominal"`. Only its variance
            function is used, as `mu` holds any link.
        corr: As for `gee.fit`. `gee.Nested` takes an array.
        weights: Inverse variances: for a binomial proportion, its trials.
    """
    read = partial(read_outcome, name, observed, groups, time, family, corr, weights)
    if comes_from("pytensor", mu):
        _add_to_pymc(name, mu, read)
    elif comes_from("jax", mu) or comes_from("jaxlib", mu):
        from gee.ppl.quasi.numpyro_site import add_site

        add_site(name, mu, read)  # The model runs many times, and the data are read only once.
    else:
        raise DataError(
            f"`mu` of {name!r} must be an expression in the variables of a PyMC or NumPyro model, "
            f"not {type(mu).__name__}."
        )


def _add_to_pymc(name: str, mu: Tensor, read: Callable[[], Outcome]) -> None:
    from gee.ppl.quasi.pytensor_op import Uncalibrated

    current_model("quasi_likelihood")
    import_extra("pymc", "pymc").Potential(name, Uncalibrated(name, read)(mu))
