"""A user's model, as the calibration sees it in either library."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import EPSILON, Array
from gee.base.errors import DataError, listing, show
from gee.base.options import suggestion
from gee.ppl.calibration.adjustment import Adjustment
from gee.ppl.libraries import Run
from gee.ppl.quasi.outcome import Outcome

Inputs = dict[str, list[Array]]


class Observed(NamedTuple):
    """An observed variable.

    Attributes:
        shape: That of its rows' log-likelihoods.
        labels: The index of the user's rows, where the model still has them.
    """

    name: str
    shape: tuple[int, ...]
    discrete: bool
    labels: pd.Index | None


class LogPosterior(NamedTuple):
    """The two parts, and the gradient of their weighted sum."""

    prior: float
    likelihood: float
    gradient: Array


class Program(ABC):
    """θ is all free variables end to end, on the sampler's unconstrained scales.

    The "inputs" of an observed variable are the parameters of its distribution, such as a mean for
    each row and a shared sd. That of a quasi-likelihood is the mean of each row that it uses.

    Attributes:
        sizes: The length of each free variable in θ.
        epsilon: The rounding error of the model's own arithmetic.
    """

    epsilon = EPSILON
    sizes: dict[str, int]
    start: Array
    observed: list[Observed]
    outcomes: list[Outcome]

    @abstractmethod
    def log_posterior(
        self, theta: Array, weights: tuple[float, float], slopes: list[Array]
    ) -> LogPosterior:
        """`weights` are the prior's and the observed variables'.

        The gradient also takes in the quasi-likelihoods, from their `slopes` in their means.
        """

    @abstractmethod
    def inputs(self, theta: Array, direction: Array) -> tuple[Inputs, Inputs]:
        """The inputs by name, and their derivatives along a direction in θ."""

    @abstractmethod
    def rows(self, name: str, inputs: list[Array], tangents: list[Array]) -> tuple[Array, Array]:
        """Each row's log-likelihood at any inputs, and its derivative along their tangents."""

    @abstractmethod
    def variables(self, theta: Array) -> dict[str, Array]:
        """The free variables and the deterministics, as the posterior reports them."""

    @abstractmethod
    def columns(self) -> Mapping[str, Any]:
        """The model's named data, among which `groups` can name one."""

    @abstractmethod
    def sample(self, adjustment: Adjustment, run: Run, options: dict[str, Any]) -> Any:
        """The library's ArviZ object."""

    def owners(self) -> Array:
        """The name of the variable that each element of θ belongs to."""
        return np.repeat(list(self.sizes), list(self.sizes.values()))


def refuse_discrete(names: Collection[str]) -> None:
    if names:
        raise DataError(
            f"{listing(names)} is discrete, so the likelihood has no score in it and no sandwich. "
            "If it is the outcome, give it its data. Otherwise sum it out, as a mixture does."
        )


def no_rows(name: str) -> DataError:
    return DataError(
        f"{show(name)} does not have a log-likelihood for each row, so its clusters cannot be told "
        "apart. Remove any sum, or `to_event`, over the rows. If it is one number from elsewhere, "
        "name it in `as_prior`."
    )


def refuse_imputation(names: Iterable[str]) -> None:
    """Both libraries make a free variable with this suffix of an outcome's missing values."""
    for name in names:
        if name.endswith("_unobserved"):
            raise DataError(
                f"{show(name.removesuffix('_unobserved'))} has missing values, which the model "
                "would impute as a latent variable for each row. Drop those rows from the data."
            )


def check_terms(
    as_prior: Collection[str], observed: Collection[str], added: Collection[str]
) -> None:
    """Refuse the `added` terms (potentials or factors) that may hide a likelihood."""
    for name in as_prior:
        if name not in (known := [*observed, *added]):
            raise DataError(
                f"`as_prior` names {show(name)}, which is not an observed variable or an added "
                f"term.{suggestion(name, known)} The model has {listing(known)}."
            )
    if unclear := [name for name in added if name not in as_prior]:
        raise DataError(
            f"The model adds {listing(unclear)} to its log density, which could be a prior or a "
            f"likelihood. To leave it as it is, pass as_prior={unclear}. To have it corrected, "
            "write it as an observed variable with a distribution of your own."
        )
