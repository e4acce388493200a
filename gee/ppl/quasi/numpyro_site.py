"""A quasi-likelihood in a NumPyro model, until `calibrate` replaces it. This imports NumPyro."""

from collections.abc import Callable

import jax.numpy as jnp
import numpyro
from numpyro.distributions import Distribution, constraints

from gee.ppl.libraries import Tensor
from gee.ppl.quasi.outcome import Outcome, uncalibrated

QUASI = "gee_quasi_likelihood"  # Where the site's "infer" has the mean, and the outcome's reader.


class Uncalibrated(Distribution):
    """It has no density, so nothing can sample the model. `Predictive` can still run it."""

    support = constraints.real
    pytree_aux_fields = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name
        super().__init__(event_shape=(0,), validate_args=False)

    def log_prob(self, value: Tensor, intermediates: object = None) -> Tensor:
        raise uncalibrated(self.name)


def add_site(name: str, mu: Tensor, read: Callable[[], Outcome]) -> None:
    notes = {"is_auxiliary": True, QUASI: (mu, read)}
    numpyro.sample(name, Uncalibrated(name), obs=jnp.empty(0), infer=notes)
