"""Estimates of any functions of a model's parameters, with their intervals and p-values."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.base.options import confidence_level
from gee.families.links import IDENTITY, Link
from gee.inference.multiplicity import adjusted_p_values, critical_values
from gee.inference.scales import links_of, scale_of, without_null
from gee.sandwich.covariance import Covariance
from gee.sandwich.df import ConstantDF


@dataclass(frozen=True, eq=False)
class Quantities:
    """Values, their gradient in the solver's parameters, and those parameters' covariance.

    Intervals and tests are formed on `scale` and carried back, which keeps probabilities, rates
    and ratios in range. The null hypothesis is zero on that scale.
    """

    values: Array
    gradient: Array
    covariance: Covariance
    scale: Link = IDENTITY
    adjust: str | None = None

    @cached_property
    def se(self) -> Array:
        return np.sqrt(self.covariance.variances(self.gradient))

    @cached_property
    def df(self) -> Array:
        # A known constant, such as a reference level's zero, has no sampling distribution.
        varies = self.se > 0
        df = np.where(np.isnan(self.se), np.nan, np.inf)
        if varies.any():
            df[varies] = self.covariance.dof.each(
                self.gradient[slice(None) if varies.all() else varies]
            )
        return df

    @property
    def cov(self) -> Array:
        return self.covariance.between(self.gradient)

    @cached_property
    def _on_scale(self) -> tuple[Array, Array]:
        centre = self.scale.link(self.values)
        return centre, self.scale.derivative(centre, self.values)

    def linear(self) -> "Quantities":
        """The same quantities, expressed on `scale`."""
        centre, slope = self._on_scale
        return replace(self, values=centre, gradient=self.gradient / slope[:, None], scale=IDENTITY)

    def through(self, link: Link) -> "Quantities":
        """The inverse link of these quantities, with intervals still formed on their scale."""
        values = link.inverse(self.values)
        slope = link.derivative(self.values, values)
        return replace(self, values=values, gradient=self.gradient * slope[:, None], scale=link)

    def derive(self, values: Array, jacobian: Array) -> "Quantities":
        """Functions of these quantities, by the delta method."""
        return Quantities(values, jacobian @ self.gradient, self.covariance)

    @property
    def df_label(self) -> str:
        """The rule for the df, unless it gives none of these any."""
        is_normal = np.isposinf(self.df).any() and not np.isfinite(self.df).any()
        return (ConstantDF(np.inf) if is_normal else self.covariance.dof).label

    def adjusted(self, adjust: str) -> "Quantities":
        """The same, with tests and intervals that hold over all of them."""
        changed = copy(self)  # It keeps the df, which may have taken a pass over the data.
        object.__setattr__(changed, "adjust", adjust)
        return changed

    def take(self, rows: Array) -> "Quantities":
        """Some of these quantities."""
        links = links_of(self.scale, len(self.values))
        scale = scale_of([links[row] for row in rows])
        return Quantities(self.values[rows], self.gradient[rows], self.covariance, scale)

    def shifted(self, multiples: Array) -> Array:
        """The values at so many standard errors from the estimate, along `scale`."""
        centre, slope = self._on_scale
        return self.scale.inverse(centre + multiples * self.se / slope)

    @property
    def statistic(self) -> Array:
        centre, slope = self._on_scale
        tested = (self.se > 0) & ~without_null(self.scale, len(self.values))
        return centre * np.abs(slope) / np.where(tested, self.se, np.nan)

    def distance_from(self, values: Array) -> Array:
        """How many standard errors each estimate lies above these values, along `scale`."""
        centre, slope = self._on_scale
        return (centre - self.scale.link(values)) * slope / np.where(self.se > 0, self.se, np.nan)

    @property
    def p_values(self) -> Array:
        raw = self._raw_p_values()
        if self.adjust is None:
            return raw
        statistic = np.abs(self.statistic)
        return adjusted_p_values(self.adjust, raw, statistic, self.df, lambda: self.cov)

    def _raw_p_values(self) -> Array:
        return 2 * special.stdtr(self.df, -np.abs(self.statistic))

    def interval(self, level: float) -> tuple[Array, Array]:
        """The confidence limits; simultaneous ones if `adjust` is set."""
        tail = 1 - confidence_level(level)
        critical = critical_values(self.adjust, tail, self.df, lambda: self.cov, self._raw_p_values)
        return self.shifted(-critical), self.shifted(critical)
