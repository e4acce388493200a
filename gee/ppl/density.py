"""The log density that stands in for a likelihood, with its gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.ppl.libraries import Tensor
from gee.ppl.tempering import temper
from gee.ppl.terms import positions, widened_root
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.sandwich.solution import Objective

ValueAndGradient = Callable[[Array], tuple[float, Array]]
MAX_ROUNDING = 0.05  # How far rounding β may move it, in standard deviations.


class LogDensity(ABC):
    """A function from β to the log density and its gradient.

    Attributes:
        terms: The order of β.
        estimate: The mode, where a sampler should start.
        root: The Cholesky factor of Σ.
    """

    def __init__(self, result: Estimates, rows: Array, root: Array) -> None:
        self.terms = tuple(result.record.names[row] for row in rows)
        self.estimate: Array = result.record.quantities.values[rows]
        self.root = root
        self.whitener: Array = solve_triangular(root, np.eye(len(rows)), lower=True)

    @property
    def cov(self) -> Array:
        """Σ: the result's covariance, widened for few clusters and for its own noise."""
        return self.root @ self.root.T

    def __call__(self, beta: ArrayLike) -> tuple[float, Array]:
        try:
            vector = np.asarray(beta, dtype=float)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"beta must be a vector of numbers, for {listing(self.terms)}."
            ) from error
        self.check_shape(vector.shape)
        with np.errstate(all="ignore"):
            if np.isfinite(vector).all():
                value, gradient = self._evaluate(vector)
                if np.isfinite(value) and np.isfinite(gradient).all():
                    return float(value), gradient
        return -np.inf, np.zeros(len(vector))

    @abstractmethod
    def _evaluate(self, beta: Array) -> tuple[float, Array]:
        """The value and gradient, which hold NaN where β is impossible."""

    def check_shape(self, shape: tuple[int | None, ...]) -> None:
        """Refuse a β of the wrong shape. None is a length that is not known yet."""
        if shape not in [(len(self.terms),), (None,)]:
            raise DataError(
                f"beta must be a vector with one value for each of the {len(self.terms)} terms, in "
                f"the order {listing(self.terms, 20)}, but its shape is {shape}."
            )

    def check_precision(self, dtype: Any, remedy: str) -> None:
        """Refuse floats too coarse to place β inside the density's narrowest direction."""
        sizes = np.abs(self.estimate) + np.linalg.norm(self.root, axis=1)
        rounding = np.finfo(np.dtype(dtype)).eps / 2 * sizes
        if np.linalg.norm(self.whitener * rounding) > MAX_ROUNDING:
            raise DataError(
                f"{np.dtype(dtype)} has too few digits for these coefficients, as with year and "
                f"year². Centre the covariates and the outcome, or {remedy}."
            )


class GaussianDensity(LogDensity):
    """β̂ ~ N(β, Σ). It holds no data."""

    def __init__(self, result: Estimates, rows: Array, root: Array) -> None:
        super().__init__(result, rows, root)
        self._peak = -float(np.log(np.sqrt(2 * np.pi) * np.diag(root)).sum())

    def expression(self, beta: Tensor) -> Tensor:
        """The value, in operators that numpy, PyTensor and JAX share."""
        return self._peak - (self._standardize(beta) ** 2).sum() / 2

    def _standardize(self, beta: Tensor) -> Tensor:
        return (beta - self.estimate) @ self.whitener.T

    def _evaluate(self, beta: Array) -> tuple[float, Array]:
        return self.expression(beta), -self._standardize(beta) @ self.whitener


class MomentDensity(LogDensity):
    """The fit's quasi-likelihood or likelihood, tempered so that its curvature is Σ⁻¹."""

    def __init__(self, result: FittedModel, rows: Array, root: Array, objective: Objective) -> None:
        super().__init__(result, rows, root)
        self._result = result
        self._objective = objective
        self._to_solver = np.linalg.inv(result.record.solution.basis)[:, rows]
        to_unit_curvature = np.linalg.cholesky(objective.curvature).T @ self._to_solver
        self._power, top_up = temper(to_unit_curvature @ root)
        self._top_up = top_up @ to_unit_curvature

    def __getstate__(self) -> dict[str, object]:
        # Unlike its equation, a result pickles even if it holds lambdas.
        return {name: value for name, value in vars(self).items() if name != "_objective"}

    @cached_property
    def _objective(self) -> Objective:
        objective = self._result.record.solution.objective()
        assert objective is not None
        return objective

    def _evaluate(self, beta: Array) -> tuple[float, Array]:
        distance = beta - self.estimate
        theta = self._result.record.solution.estimate + self._to_solver @ distance
        fall, slope = self._objective.fall(theta)
        standardized = self._top_up @ distance
        value = self._power * fall + standardized @ standardized / 2
        gradient = self._power * slope @ self._to_solver + standardized @ self._top_up
        return -value, -gradient


def log_density(
    result: Estimates,
    kind: str = "gaussian",
    *,
    terms: Iterable[str] | None = None,
    weight: float = 1.0,
) -> LogDensity:
    """A function from β to (log density, gradient), to stand in for a likelihood in any sampler.

    Its spread is Σ: `result.cov`, widened for few clusters. With several terms it is also shrunk
    and widened, so that priors on all of them do not take its noise for information. Where β is
    impossible, as with a probability above one, it returns −inf and a zero gradient.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        kind: `"gaussian"` is β̂ ~ N(β, Σ), and holds no data. `"moment"` is the quasi-likelihood,
            scaled to the curvature Σ⁻¹, which keeps the skew of sparse counts and proportions.
            For `mestimate`, `huber` and `mmrm` the two are the same.
        terms: The terms or factors in β, in order; all by default. A subset needs the Gaussian
            kind.
        weight: The share of the fit's information that counts, as in a power prior.

    Returns:
        A function that pickles, with the attributes `terms`, `estimate` and `cov` (Σ).

    Raises:
        DataError: Σ is singular or holds NaN, or the moment kind does not apply.
    """
    rows = positions(result, terms)
    return density_of(result, kind, rows, discount(weight), informed=len(rows) - 1)


def discount(weight: object) -> float:
    """The checked value of `weight`."""
    if isinstance(weight, Real) and 0 < float(weight) <= 1:
        return float(weight)
    raise DataError(
        f"weight must be a number above 0 and at most 1, not {weight!r}. It is the share of the "
        "fit's information that counts; for none of it, leave the fit out."
    )


def density_of(
    result: Estimates, kind: str, rows: Array, weight: float, informed: float
) -> LogDensity:
    """The density of these rows, for priors that inform so many directions."""
    objective = None
    if choose("kind", kind, ["gaussian", "moment"]) == "moment":
        objective = _whole_fit(result, rows).record.solution.objective()
    root = widened_root(result, rows, informed) / np.sqrt(weight)
    if objective is None:
        return GaussianDensity(result, rows, root)
    assert isinstance(result, FittedModel)
    return MomentDensity(result, rows, root, objective)


def _whole_fit(result: Estimates, rows: Array) -> FittedModel:
    if not isinstance(result, FittedModel):
        raise DataError(
            "kind='moment' evaluates one fit's quasi-likelihood, and pooled fits, means and "
            "contrasts have none. Use kind='gaussian'."
        )
    if missing := [name for row, name in enumerate(result.record.names) if row not in rows]:
        raise DataError(
            f"kind='moment' needs every term, but {listing(missing)} is missing. "
            "Add it, or use kind='gaussian' for a subset."
        )
    return result
