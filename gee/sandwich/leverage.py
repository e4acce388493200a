"""Each cluster's score and leverage Hᵢ = A⁻¹Aᵢ, which is all that a correction needs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array, spans
from gee.base.parts import Parts, add
from gee.sandwich.covariance import BlindDirections
from gee.sandwich.influence import Batch, Influence, times_root

MAX_BIAS = 0.025  # The classic sandwich is the default up to this downward bias in variance.
SERIES_LIMIT = 0.05  # Below this norm, a power of I − H is a short series.
CHUNK_VALUES = 200_000
MANY_CLUSTERS = 1_000
SLIGHT = 5e-4  # Among many clusters, a leverage that is left out of the first look at the bias.


class Chosen(NamedTuple):
    """`shares` and |tᵢ|² as (cluster, contrast), and a row tᵢ for each chosen entry in turn."""

    shares: Array
    lengths: Array
    couplings: Array


@dataclass(frozen=True, eq=False)
class Clusters(ABC):
    """Some clusters, at `codes` in a partition's `labels`.

    Contrasts are columns of unit variance under the working model. Where a cluster stands for
    several `copies`, its score and leverage are those of each one.
    """

    labels: pd.Index
    codes: Array
    copies: Array | None = field(default=None, kw_only=True)

    by_cluster: ClassVar[tuple[str, ...]]  # The other fields whose first axis is the cluster.

    def __getitem__(self, which: Any) -> Self:
        """Some of these clusters."""
        fields = {name: getattr(self, name) for name in ("codes", "copies", *self.by_cluster)}
        taken = {name: each[which] for name, each in fields.items() if each is not None}
        return replace(self, **taken)

    @abstractmethod
    def influence(self, power: float) -> Array:
        """(I − Hᵢ)^power A⁻¹Uᵢ, as (cluster, parameter), with zero in a blind direction."""

    @abstractmethod
    def own_shares(self, left: Array, right: Array) -> Array:
        """The diagonal of left · Hᵢ · right, as (cluster, parameter)."""

    @abstractmethod
    def squared(self) -> Array:
        """ΣHᵢ², over all copies."""

    @abstractmethod
    def leverages_and_variances(self) -> tuple[Array, Array]:
        """Hᵢ, and the working variance of A⁻¹Uᵢ, each as (cluster, parameter, parameter)."""

    @abstractmethod
    def bounds(self) -> Array:
        """A bound on each leverage's eigenvalues."""

    @abstractmethod
    def blind_directions(self) -> Array:
        """The eigenvectors with eigenvalue 1, as rows."""

    @abstractmethod
    def shares(self, contrasts: Array) -> Array:
        """cᵀHᵢc, a cluster's share of a contrast's variance, as (cluster, contrast)."""

    @abstractmethod
    def cross_shares(self, contrasts: Array) -> Array:
        """CᵀHᵢC, as (cluster, contrast, contrast)."""

    @abstractmethod
    def couplings(self, contrasts: Array) -> Array:
        """tᵢ = Hᵢ(I − Hᵢ)^−½ c, as (cluster, parameter, contrast).

        The corrected residuals of two clusters have the covariance −tᵢᵀtⱼ.
        """

    def chosen_couplings(self, contrasts: Array, floor: float) -> Chosen:
        """What `couplings` gives, but in full only where a share is above `floor`."""
        shares = self.shares(contrasts)
        couplings = self.couplings(contrasts)
        cluster, contrast = np.nonzero(shares > floor)
        lengths = np.einsum("kpq,kpq->kq", couplings, couplings)
        return Chosen(shares, lengths, couplings[cluster, :, contrast])

    def counted(self, values: Array) -> Array:
        """(cluster, ...) scaled so that a sum of squares or products counts every copy."""
        return times_root(values, self.copies)

    def copies_of(self, which: Any) -> Array | None:
        return None if self.copies is None else self.copies[which]

    def chunks(self, values_per_cluster: int) -> Iterator[Self]:
        """Parts small enough for arrays with that many values a cluster to stay in cache."""
        for part in spans(len(self.codes), CHUNK_VALUES // values_per_cluster):
            yield self[part]

    def total(self, function: Callable[[Self], Any], values_per_cluster: int) -> Any:
        return reduce(add, map(function, self.chunks(values_per_cluster)))


@dataclass(frozen=True, eq=False)
class Leverage:
    """All clusters, in coordinates z with no units, where the solver's θ = axes · z.

    Attributes:
        to_estimate: From a step in z to one in θ. It is `axes`, unless A is not ΣAᵢ.
        working_root: Gives a root of the working model's covariance of z, where that is not I.
        bias_bound: A bound on `bias` that was known without another pass.
        precision: The share of a contrast's variance that rounding can put in a blind direction.
        tolerated: The `bias` below which a bound will do.
    """

    clusters: Parts[Clusters]
    axes: Array
    to_estimate: Array
    n_groups: int
    working_root: Callable[[], Array] | None = None
    bias_bound: float = np.inf
    precision: float = 1e-12
    tolerated: float = MAX_BIAS

    def influence(self, corrected: Callable[[Clusters], Array]) -> Influence:
        """The influence on θ, from a function that gives it in z."""
        transposed = self.to_estimate.T
        per_cluster = min(self.axes.size, 4_000)

        def batch(clusters: Clusters) -> Batch:
            values = np.vstack([corrected(some) for some in clusters.chunks(per_cluster)])
            return Batch(clusters.labels, clusters.codes, values @ transposed, clusters.copies)

        return Influence(self.clusters.lazy_map(batch))

    def corrected(self, power: float) -> Influence:
        """The influence on θ, with each score corrected by (I − Hᵢ)^power."""
        return self.influence(lambda clusters: clusters.influence(power))

    @property
    def bias(self) -> float:
        """The classic sandwich's worst downward bias in variance, or a bound under the limit."""
        return self._screen[0]

    @cached_property
    def blind(self) -> BlindDirections | None:
        """The directions that a single cluster determines, if any."""
        if self.bias_bound < 0.99 or not len(directions := self._screen[1]):
            return None
        return BlindDirections(self.axes @ directions.T, self.precision * self.axes @ self.axes.T)

    @cached_property
    def _screen(self) -> tuple[float, Array]:
        if self.bias_bound <= self.tolerated:
            return self.bias_bound, np.empty((0, len(self.axes)))
        # All the clusters below a floor add no more than that floor.
        floor = negligible_leverage(self.n_groups)
        bias, directions = self._above(floor)
        if bias + floor <= self.tolerated:
            return bias + floor, directions
        return self._above(0.0) if bias <= self.tolerated else (bias, directions)

    def _above(self, floor: float) -> tuple[float, Array]:
        """The spectral radius of ΣHᵢ² over the clusters past `floor`, and the blind directions."""

        def heavy(clusters: Clusters) -> tuple[Array, list[Array]]:
            if floor:
                clusters = clusters[clusters.bounds() > floor]
            return clusters.squared(), [clusters.blind_directions()]

        squared, directions = self.clusters.total(heavy)
        return float(np.abs(np.linalg.eigvals(squared)).max()), np.vstack(directions)


def negligible_leverage(n_groups: int) -> float:
    return SLIGHT if n_groups > MANY_CLUSTERS else 0.0


def power_series(matrices: Array, right: Array, power: float, terms: int) -> Array:
    """(I − H)^power times `right`, by the first `terms` of the binomial series."""
    result = right
    term = right
    for order in range(1, terms + 1):
        term = matrices @ term * ((order - 1 - power) / order)
        result = result + term
    return result


def series_terms(norm: float, tolerance: float) -> int:
    return int(np.log(tolerance) / np.log(norm)) if norm else 0
