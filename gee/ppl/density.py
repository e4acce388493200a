"""The log density that stands in for a likelihood, with its gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.options import choose
from gee.ppl.terms import positions, widened_root
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel

ValueAndGradient = Callable[[Array], tuple[float, Array]]
MAX_ROUNDING = 0.05  # How far rounding β may move it, in standard deviations.


class LogDensity(ABC):
    """A function from β to the log density and its gradient.

    Attributes:
        terms: The order of β.
        estimate: The mode, where a sampler should start.
        root: The Cholesky factor of Σ.
    """

    def __init__(self, result: Estimates, rows: Array) -> None:
        self.terms = tuple(result.record.names[row] for row in rows)
        self.estimate: Array = result.record.quantities.values[rows]
        self.root = widened_root(result, rows)
        self.whitener: Array = solve_triangular(self.root, np.eye(len(rows)), lower=True)

    @property
    def cov(self) -> Array:
        """Σ: the result's covariance, widened for few clusters."""
        return self.root @ self.root.T

    def __call__(self, beta: Any) -> tuple[float, Array]:
        try:
            beta = np.asarray(beta, dtype=float)
        except (TypeError, ValueError) as error:
            raise DataError(
                f"beta must be a vector of numbers, for {listing(self.terms)}."
            ) from error
        self.check_shape(beta.shape)
        with np.errstate(all="ignore"):
            if np.isfinite(beta).all():
                value, gradient = self._evaluate(beta)
                if np.isfinite(value) and np.isfinite(gradient).all():
                    return float(value), gradient
        return -np.inf, np.zeros(len(beta))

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
        rounding = np.finfo(dtype).eps / 2 * (np.abs(self.estimate) + np.hypot.reduce(self.root, 1))
        if np.linalg.norm(self.whitener * rounding) > MAX_ROUNDING:
            raise DataError(
                f"{np.dtype(dtype)} has too few digits for these coefficients, as with year and "
                f"year². Centre the covariates and the outcome, or {remedy}."
            )


class GaussianDensity(LogDensity):
    """β̂ ~ N(β, Σ). It holds no data."""

    def __init__(self, result: Estimates, rows: Array) -> None:
        super().__init__(result, rows)
        self._peak = -float(np.log(np.sqrt(2 * np.pi) * np.diag(self.root)).sum())

    def expression(self, beta: Any) -> Any:
        """The value, in operators that numpy, PyTensor and JAX share."""
        return self._peak - (self._standardize(beta) ** 2).sum() / 2

    def _standardize(self, beta: Any) -> Any:
        return (beta - self.estimate) @ self.whitener.T

    def _evaluate(self, beta: Array) -> tuple[float, Array]:
        return self.expression(beta), -self._standardize(beta) @ self.whitener


class MomentDensity(LogDensity):
    """−½ UᵀB⁻¹U with B = AΣAᵀ: the squared length of the scoring step A⁻¹U, measured in Σ."""

    def __init__(self, result: FittedModel, rows: Array) -> None:
        super().__init__(result, rows)
        self._result = result  # Unlike its equation, it pickles even if it holds lambdas.
        basis = result.record.solution.basis
        self._to_solver = np.linalg.inv(basis)[:, rows]
        self._step_whitener = solve_triangular(self.root, basis[rows], lower=True)

    def _evaluate(self, beta: Array) -> tuple[float, Array]:
        solution = self._result.record.solution
        theta = solution.estimate + self._to_solver @ (beta - self.estimate)
        try:
            step, jacobian = solution.step(theta)
        except np.linalg.LinAlgError:  # The working covariance of categories is not valid here.
            return np.nan, beta
        step = self._step_whitener @ step
        return -step @ step / 2, -step @ self._step_whitener @ jacobian @ self._to_solver


def log_density(
    result: Estimates, kind: str = "gaussian", *, terms: Iterable[str] | None = None
) -> LogDensity:
    """A function from β to (log density, gradient), to stand in for a likelihood in any sampler.

    Its spread is Σ: `result.cov` with each row and column times t₀.₉₇₅(df)/z₀.₉₇₅. Where β is
    impossible, as with a probability above one, it returns −inf and a zero gradient.

    Args:
        result: A fit or, for the Gaussian kind, also pooled fits, means or contrasts.
        kind: `"gaussian"` is β̂ ~ N(β, Σ), and holds no data. `"moment"` is −½ U(β)ᵀ B⁻¹ U(β),
            with U the estimating function, A the bread and B = AΣAᵀ. It can level off in the
            tails, so give it proper priors and start at the estimate.
        terms: The terms in β, in order; all by default. A subset needs the Gaussian kind.

    Returns:
        A function that pickles, with the attributes `terms`, `estimate` and `cov` (Σ).

    Raises:
        DataError: Σ is singular or holds NaN, or the moment kind does not apply.
    """
    rows = positions(result, terms)
    if choose("kind", kind, ["gaussian", "moment"]) == "gaussian":
        return GaussianDensity(result, rows)
    if not isinstance(result, FittedModel):
        raise DataError(
            "kind='moment' evaluates one fit's estimating equation, and pooled fits, means and "
            "contrasts have none. Use kind='gaussian'."
        )
    if missing := [name for row, name in enumerate(result.record.names) if row not in rows]:
        raise DataError(
            f"kind='moment' needs every term, but {listing(missing)} is missing. "
            "Add it, or use kind='gaussian' for a subset."
        )
    return MomentDensity(result, rows)


def bind(result: Estimates, beta: Any, kind: str, vector: Callable[[Any], Any]) -> tuple[Any, Any]:
    """The density that a model's β refers to, and β as the library's own `vector`."""
    if not isinstance(beta, Mapping):
        density, values = log_density(result, kind), vector(beta)
        density.check_shape(_shape(values))
        return density, values
    density = log_density(result, kind, terms=beta)
    for name, value in beta.items():
        if shape := _shape(vector(value)):
            raise DataError(
                f"beta[{show(name)}] must be one number, but its shape is {shape}. With several "
                "fits, make one call for each, with its own element."
            )
    return density, vector(list(beta.values()))


def _shape(values: Any) -> tuple[int | None, ...]:
    return getattr(values, "type", values).shape  # PyTensor keeps the known lengths on the type.
