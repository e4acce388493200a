"""Rubin's rules for multiply imputed data."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from gee.base.arrays import Array, quadratic_forms
from gee.base.options import confidence_level
from gee.families.links import IDENTITY, Link
from gee.inference.quantities import Quantities
from gee.inference.scales import links_of
from gee.sandwich.covariance import BlindDirections, Covariance, Method
from gee.sandwich.df import JointDF

ROUNDING = 1e-12


def barnard_rubin(share: Array, imputations: int, complete: Array) -> Array:
    """The df, where `share` of the variance is due to missing data (Barnard and Rubin 1999)."""
    observed = (1 - 2 / (complete + 3)) * complete * (1 - share)
    with np.errstate(divide="ignore"):
        return 1 / (share**2 / (imputations - 1) + 1 / observed)


@dataclass(frozen=True)
class Rubin:
    """The rules, with `spare` as the df of complete data wherever a fit uses normal quantiles."""

    spare: float
    most: float = sys.float_info.max  # Any df above this count as normal quantiles.
    forced: bool = False  # Whether `spare` replaces the fits' own df too.

    @classmethod
    def for_model(cls, quantities: Quantities, n_groups: int, n_params: int, most: int) -> "Rubin":
        """The rules for these estimates of a model, and for all that is derived from them."""
        spare = n_groups - n_params if n_groups > n_params else max(n_groups - 1, 1)
        first_parameter = np.eye(1, quantities.gradient.shape[1])
        if np.isinf(quantities.covariance.dof.each(first_parameter)).all():
            return cls(spare, most)
        return cls(spare)

    def complete(self, df: Sequence[Array] | Array) -> Array:
        df = np.asarray(df)
        # Welch's rule gives huge df where a model with normal quantiles has most of the variance.
        return np.where(self.forced | (df > self.most), self.spare, df).mean(axis=0)

    def pool(self, parts: Sequence[Quantities]) -> Quantities:
        """Pool on the scale of the intervals, and carry the result back."""
        scale, linear = _on_common_scale(parts)
        values = np.array([part.values for part in linear])
        within = np.mean([part.cov for part in linear], axis=0)
        between = (1 + 1 / len(parts)) * np.atleast_2d(np.cov(values.T))
        identity = np.eye(len(within))
        undefined = np.isnan(np.diag(within))
        dof = PooledDF(self, linear, np.nan_to_num(within), between)
        blind = (
            BlindDirections(identity[:, undefined], ROUNDING * identity)
            if undefined.any()
            else None
        )
        method = parts[0].covariance.method
        working = parts[0].covariance.working
        gradient = linear[0].gradient
        covariance = _PooledCovariance(
            Method(method.name, description=method.description),
            dof.within + between,
            dof,
            blind=blind,
            remote=parts[0].covariance.remote,
            working=None if working is None else gradient @ working @ gradient.T,
        )
        return Quantities(values.mean(axis=0), identity, covariance).through(scale)

    def pool_coefficients(self, parts: Sequence[Quantities]) -> Quantities:
        """Pool in the first fit's well-conditioned coordinates, which keeps their digits."""
        basis = parts[0].gradient
        if any(np.isnan(part.se).any() or part.scale is not IDENTITY for part in parts):
            return self.pool(parts)  # Those coordinates would spread the NaN.
        inverse = np.linalg.inv(basis)
        pooled = self.pool([part.derive(inverse @ part.values, inverse) for part in parts])
        return pooled.derive(np.mean([part.values for part in parts], axis=0), basis)

    def pool_each(self, parts: Sequence[Quantities], level: float) -> Array:
        """Estimates, errors and limits, with no matrix between them, so there can be any number."""
        scale, linear = _on_common_scale(parts)
        centre, se, df = self.pool_numbers(
            np.array([part.values for part in linear]),
            np.array([part.se for part in linear]),
            np.array([part.df for part in parts]),
        )
        values = scale.inverse(centre)
        slope = scale.derivative(centre, values)
        half_width = special.stdtrit(df, (1 + confidence_level(level)) / 2) * se * np.sign(slope)
        limits = scale.inverse(centre - half_width), scale.inverse(centre + half_width)
        return np.array([values, se * np.abs(slope), *limits])

    def pool_numbers(self, values: Array, se: Array, df: Array) -> tuple[Array, Array, Array]:
        """The same three arrays, pooled over their first axis."""
        between = (1 + 1 / len(values)) * values.var(axis=0, ddof=1)
        total = np.mean(se**2, axis=0) + between
        pooled_df = barnard_rubin(between / total, len(values), self.complete(df))
        return values.mean(axis=0), np.sqrt(total), pooled_df


def _on_common_scale(parts: Sequence[Quantities]) -> tuple[Link, list[Quantities]]:
    kinds = {tuple(map(type, links_of(part.scale, 1))) for part in parts}
    scale = parts[0].scale if len(kinds) == 1 else IDENTITY
    return scale, [replace(part, scale=scale).linear() for part in parts]


@dataclass(frozen=True, eq=False)
class PooledDF:
    rules: Rubin
    parts: Sequence[Quantities]
    within: Array
    between: Array  # With the factor 1 + 1/m.
    label = "Barnard-Rubin df"

    def shares(self, contrasts: Array) -> Array:
        between = quadratic_forms(contrasts, self.between)
        return between / (between + quadratic_forms(contrasts, self.within))

    def each(self, contrasts: Array) -> Array:
        own = [part.covariance.dof.each(contrasts @ part.gradient) for part in self.parts]
        return barnard_rubin(self.shares(contrasts), len(self.parts), self.rules.complete(own))

    def increase(self, contrasts: Array) -> float:
        """The average relative increase in variance."""
        within, between = (contrasts @ each @ contrasts.T for each in (self.within, self.between))
        return np.trace(np.linalg.lstsq(within, between)[0]) / len(contrasts)

    def joint(self, contrasts: Array) -> JointDF:
        return JointDF(self.f_test(contrasts)[1])

    def f_test(self, contrasts: Array) -> tuple[float, float]:
        """D1 (Li, Raghunathan and Rubin 1991), with the small-sample df of Reiter (2007)."""
        own = np.array([part.covariance.f_test(contrasts @ part.gradient) for part in self.parts])
        factor = 1.0 if self.rules.forced else own[:, 0].mean()
        complete = self.rules.complete(own[:, 1])
        r = self.increase(contrasts)
        t = len(contrasts) * (len(self.parts) - 1)
        if len(contrasts) > 1 and t > 4:
            a = r * t / (t - 2)
            if np.isinf(complete):
                return factor, 4 + (t - 4) * (1 + 1 / a) ** 2 if a else np.inf
            adjusted = (complete + 1) / (complete + 3) * complete
            c1 = adjusted - 2 * (1 + a)
            c2 = adjusted - 4 * (1 + a)
            if c2 > 0:
                series = c1 / (1 + a) ** 2 + (8 * c1 / c2 + 4) / (1 + a) + 4 / c1
                series += 16 * c1 / c2**2 + 8 / c2
                return factor, 4 + c2 / (1 + a**2 * series / (t - 4))
        # Reiter's series does not hold for one restriction, few imputations or few clusters.
        return factor, float(barnard_rubin(np.asarray(r / (1 + r)), t + 1, complete))


class _PooledCovariance(Covariance):
    dof: PooledDF

    def for_joint_test(self, contrasts: Array) -> Array:
        """A few imputations cannot estimate a whole matrix between them, so D1 takes a multiple."""
        return (1 + self.dof.increase(contrasts)) * contrasts @ self.dof.within @ contrasts.T

    def f_test(self, contrasts: Array) -> tuple[float, float]:
        return self.dof.f_test(contrasts)
