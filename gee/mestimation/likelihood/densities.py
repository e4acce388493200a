"""A scipy distribution or a user's function, as a log density of its free parameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.errors import DataError, outside_domain
from gee.columns.user_data import Parameters, as_numbers
from gee.families.links import Link
from gee.inference.ranges import scale_within
from gee.inference.scales import scale_of
from gee.mestimation.likelihood.families import Family, Frozen, log_density, parameter_range
from gee.mestimation.user.function import UserFunction

BATCH_VALUES = 100_000  # Below this, scipy's overhead for a call outweighs its arithmetic.


@dataclass(frozen=True, eq=False)
class Density(ABC):
    """A model with all its `parameters`, of which those at `free` are estimated."""

    parameters: Parameters
    free: Array
    bounds: Array  # (2, parameter), both exclusive

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.parameters.names[index] for index in self.free)

    @property
    def start(self) -> Array:
        return self.parameters.values[self.free]

    @property
    def fixed(self) -> dict[str, float]:
        pairs = zip(self.parameters.names, self.parameters.values.tolist(), strict=True)
        return {name: value for name, value in pairs if name not in self.names}

    @property
    @abstractmethod
    def label(self) -> str:
        """The model, as a summary names it."""

    @property
    @abstractmethod
    def data(self) -> Any:
        """What the density is evaluated on."""

    @abstractmethod
    def on(self, data: Any) -> Self:
        """The same model on other data."""

    @abstractmethod
    def at_start(self) -> Array:
        """Each row's log density. An error in the model is not hidden here."""

    def logpdf(self, n_rows: int, points: Array) -> Array:
        """(point, row), with NaN for a point outside the parameter space."""
        full = self.complete(points)
        low, high = self.bounds
        inside = np.flatnonzero(((full > low) & (full < high)).all(axis=1))
        values = np.full((len(points), n_rows), np.nan)
        self._fill(values, full, inside)
        return values

    def complete(self, points: Array) -> Array:
        """(point, free parameter) as (point, parameter)."""
        full = np.tile(self.parameters.values, (len(points), 1))
        full[:, self.free] = points
        return full

    def all_values(self, theta: Array) -> Array:
        return self.complete(theta[None])[0]

    def interval_scale(self, theta: Array) -> Link:
        """The scale that keeps each free parameter's interval in its range."""
        return scale_of([scale_within(*self._range(theta, index)) for index in self.free])

    def spreads(self, theta: Array) -> Array:
        """Which free parameters are bounded on one side only, as scales and shapes are."""
        ranges = [self._range(theta, index) for index in self.free]
        return np.isfinite(ranges).sum(axis=1) == 1

    def _range(self, theta: Array, index: int) -> tuple[float, float]:
        low, high = self.bounds[:, index].tolist()
        return low, high

    @abstractmethod
    def _fill(self, values: Array, full: Array, inside: Array) -> None:
        """Write the log densities for the points at `inside`."""


@dataclass(frozen=True, eq=False)
class ScipyDensity(Density):
    family: Family
    sample: Array

    @property
    def label(self) -> str:
        return f"scipy.stats.{self.family.name}"

    @property
    def data(self) -> Array:
        return self.sample

    def on(self, data: Any) -> Self:
        return replace(self, sample=data)

    def at_start(self) -> Array:
        return self.logpdf(len(self.sample), self.start[None])[0]

    def frozen(self, theta: Array) -> Frozen:
        return self.family(*self.all_values(theta))

    def _range(self, theta: Array, index: int) -> tuple[float, float]:
        low, high = super()._range(theta, index)
        least, most = parameter_range(self.family, self.all_values(theta), index)
        return max(low, least), min(high, most)

    def _fill(self, values: Array, full: Array, inside: Array) -> None:
        for part in spans(len(inside), BATCH_VALUES // len(self.sample)):
            columns = full[inside[part]].T[:, :, None]
            values[inside[part]] = log_density(self.family)(self.sample, *columns)


@dataclass(frozen=True, eq=False)
class FunctionDensity(Density):
    function: UserFunction
    name: str
    n_rows: int | None  # Where the data's type settles it.

    @property
    def label(self) -> str:
        return self.name

    @property
    def data(self) -> Any:
        return self.function.data

    def on(self, data: Any) -> Self:
        return replace(self, function=self.function.on(data), n_rows=None)

    def at_start(self) -> Array:
        return self.checked(self.parameters.values, self.n_rows)

    def checked(self, full: Array, n_rows: int | None) -> Array:
        """The function at one point."""
        values = as_numbers(self.function(full), "What logpdf returns")
        if values.ndim != 1 or n_rows not in (None, len(values)):
            raise DataError(
                f"logpdf returned the shape {values.shape}, but must return ({n_rows or 'n'},): "
                "one value for each row. Do not sum over the rows."
            )
        return values

    def _fill(self, values: Array, full: Array, inside: Array) -> None:
        for index in inside:
            try:
                values[index] = self.checked(full[index], values.shape[1])
            except Exception as error:
                if not outside_domain(error):
                    raise
