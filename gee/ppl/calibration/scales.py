"""The scale on which to measure a change in a distribution's parameter.

It is the log of a rate or an sd, and the logit of a probability. On those scales the usual models
are linear, and the curvature of a row's log-likelihood is its Fisher information.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.ppl.libraries import Namespace, Tensor
from gee.ppl.quasi.working import inside

SUMS_TO_ONE = 1e-4
BEYOND = 1e-3  # How far past a bound a parameter is tried.
# A log levels off smoothly at this share of its origin. Nearer a bound, rounding would make steps
# of it, on which a chain that starts there would stick.
LEVELS_OFF = 1e-8


class Scale:
    """The values as they are. `whole_rows` says that the last axis must be kept together."""

    whole_rows = False
    has_units = True

    def distance(self, xp: Namespace, values: Tensor, origin: Array) -> Tensor:
        """From `origin` to the values on this scale, in a library's own operations."""
        return values - origin

    def to_link(self, values: Array, changes: Array) -> Array:
        """Small changes in the values, as changes on this scale."""
        return changes

    def from_link(self, values: Array, changes: Array) -> Array:
        return changes

    def moved(self, values: Array, changes: Array) -> Array:
        """The values after changes on this scale, of any size."""
        return values + changes

    def weights(self, values: Array) -> Array:
        """Low where a value is so near a bound that it says little, and rounding blurs it."""
        return np.ones(values.shape)


class Log(Scale):
    has_units = False

    def distance(self, xp: Namespace, values: Tensor, origin: Array) -> Tensor:
        return xp.log(_ratio(values, origin))

    def to_link(self, values: Array, changes: Array) -> Array:
        return changes / inside(values, (0, np.inf))

    def from_link(self, values: Array, changes: Array) -> Array:
        return changes * values

    def moved(self, values: Array, changes: Array) -> Array:
        return values * np.exp(changes)


class Logit(Scale):
    has_units = False

    def distance(self, xp: Namespace, values: Tensor, origin: Array) -> Tensor:
        return xp.log(_ratio(values, origin) / _ratio(1 - values, 1 - origin))

    def to_link(self, values: Array, changes: Array) -> Array:
        return changes / self.weights(inside(values, (0, 1)))

    def from_link(self, values: Array, changes: Array) -> Array:
        return changes * self.weights(values)

    def moved(self, values: Array, changes: Array) -> Array:
        return inside(special.expit(special.logit(values) + changes), (0, 1))

    def weights(self, values: Array) -> Array:
        return values * (1 - values)


class Simplex(Log):
    """Probabilities that sum to one, as logs up to a constant."""

    whole_rows = True

    def to_link(self, values: Array, changes: Array) -> Array:
        logs = super().to_link(values, changes)
        return logs - logs.mean(axis=-1, keepdims=True)

    def from_link(self, values: Array, changes: Array) -> Array:
        return values * (changes - (values * changes).sum(axis=-1, keepdims=True))

    def moved(self, values: Array, changes: Array) -> Array:
        raised = super().moved(values, changes)
        return raised / raised.sum(axis=-1, keepdims=True)

    def weights(self, values: Array) -> Array:
        return np.broadcast_to(values.min(axis=-1, keepdims=True), values.shape)


def _ratio(values: Tensor, origin: Array) -> Tensor:
    return values * (1 / inside(origin, (0, np.inf))) + LEVELS_OFF


def scale_within(bounds: tuple[float, float]) -> Scale:
    """For the mean of a family with these bounds."""
    if bounds == (0, 1):
        return Logit()
    return Log() if bounds == (0, np.inf) else Scale()


def probed_scale(values: Array, changes: Array, rows_at: Callable[[float], Array]) -> Scale:
    """For a parameter of any distribution, from the values that its log-likelihood accepts.

    `changes` are those that the model can make in it, and `rows_at` sets all its elements to one
    number. Out of range, a library gives no finite answer, or clips the parameter.
    """
    if not (values >= 0).all():
        return Scale()
    if values.ndim and values.shape[-1] > 1:
        drift = np.abs(changes.sum(axis=-1)).max() / np.abs(changes).max()
        if max(drift, np.abs(values.sum(axis=-1) - 1).max()) < SUMS_TO_ONE:
            return Simplex()
    usual = rows_at(0.5)
    if values.ndim > 1 and values.shape[-1] == values.shape[-2] > 1 and values.shape != usual.shape:
        return Scale()  # A covariance matrix or its root, which may be negative off its diagonal.

    def refuses(bound: float, side: float) -> bool:
        near, further = (rows_at(bound + side * steps * BEYOND) for steps in (1, 2))
        clipped = np.array_equal(near, further) and not np.array_equal(near, usual)
        return clipped or not np.isfinite(near).all()

    if not (np.isfinite(usual).all() and refuses(0, -1)):
        return Scale()
    return Logit() if (values <= 1).all() and refuses(1, 1) else Log()
