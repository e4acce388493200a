"""Degrees of freedom for the Kauermann-Carroll sandwich, with no matrix between clusters.

For a contrast c of unit variance, Bell and McCaffrey's Ω has cᵀGᵢc on its diagonal and −tᵢᵀtⱼ off
it, with tᵢ = Gᵢ(I − Gᵢ)^−½ c. So tr Ω = 1, and tr Ω² is a sum over single clusters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array, gram, quadratic_forms, spans
from gee.base.errors import UntestableError
from gee.sandwich.symmetric import Clusters

MAX_JOINT_SIZE = 5_000  # Parameters times restrictions; its square is held in memory.
Total = Callable[[Callable[[Clusters], Any]], Any]


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    total: Total  # Sums a function over all clusters.
    root: Array  # The bread's inverse root.
    n_groups: int
    label = "Satterthwaite df"

    def each(self, contrasts: Array) -> Array:
        unit = contrasts @ self.root.T
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        count, size = unit.shape
        if size <= 70 and (count + self.n_groups) * size**2 < count * self.n_groups:
            return 1 / self._by_quartic_form(unit)
        parts = spans(count, min(4_000_000 // size**2, 20_000))
        return 1 / np.concatenate([self._directly(unit[part].T.copy()) for part in parts])

    def joint(self, contrasts: Array) -> tuple[float, float]:
        """The approximate Hotelling test of Pustejovsky and Tipton (2018)."""
        count, size = contrasts.shape
        if count * size > MAX_JOINT_SIZE:
            raise UntestableError(
                f"A small-sample test of {count} restrictions on {size} coefficients is past the "
                f"limit of {MAX_JOINT_SIZE:,} for their product. Use with_cov('kc', df='clusters')."
            )
        unit = np.linalg.qr(self.root @ contrasts.T)[0]

        def chunk(clusters: Clusters) -> tuple[float, Array]:
            spill = clusters.spill(unit)
            own = _wishart_spread(clusters.cross_shares(unit)) - _wishart_spread(spill.mT @ spill)
            return own, gram(spill.reshape(len(spill), -1).T)

        # Each chunk makes a matrix of the full size, so large ones take all clusters of a block.
        per_cluster = max(count * size, 1) if count * size < 300 else 40
        own, outer = self.total(lambda clusters: clusters.total(chunk, per_cluster))
        outer = outer.reshape(size, count, size, count)
        spread = own + np.vdot(outer, outer) + np.einsum("asbt,atbs->", outer, outer)
        eta = count * (count + 1) / spread
        if eta - count + 1 <= 1e-8:
            raise UntestableError(
                f"Cannot test {count} restrictions at once: they rest on too few clusters "
                f"({eta:.1f} effective df). Test fewer at a time."
            )
        return (eta - count + 1) / eta, eta - count + 1

    def _directly(self, unit: Array) -> Array:
        def chunk(clusters: Clusters) -> tuple[Array, Array]:
            spill = np.ascontiguousarray(clusters.spill(unit).transpose(2, 1, 0))
            own = np.square(clusters.shares(unit)).sum(axis=0)
            own -= np.square(np.einsum("qpk,qpk->qk", spill, spill)).sum(axis=1)
            return own, spill @ spill.mT

        per_cluster = min(unit.size, 4_000)
        own, outer = self.total(lambda clusters: clusters.total(chunk, per_cluster))
        return own + np.einsum("qij,qij->q", outer, outer)

    def _by_quartic_form(self, unit: Array) -> Array:
        """The same sum as a form in c ⊗ c, so that many contrasts share one pass."""
        size = unit.shape[1]
        identity = np.eye(size)

        def chunk(clusters: Clusters) -> tuple[Array, Array]:
            spill = clusters.spill(identity)
            shares, lengths, spills = (
                gram(each.reshape(len(each), -1).T)
                for each in (clusters.cross_shares(identity), spill.mT @ spill, spill)
            )
            return shares - lengths, spills

        own, outer = self.total(lambda clusters: clusters.total(chunk, min(size**2, 200)))
        outer = outer.reshape((size,) * 4).swapaxes(1, 2).reshape(size**2, -1)
        form = own + outer.T @ outer
        parts = (unit[part] for part in spans(len(unit), 1_000_000 // size**2))
        squares = ((each[:, :, None] * each[:, None]).reshape(len(each), -1) for each in parts)
        return np.concatenate([quadratic_forms(each, form) for each in squares])


def _wishart_spread(matrices: Array) -> float:
    """Σᵢ [tr(Oᵢ²) + (tr Oᵢ)²]."""
    return np.vdot(matrices, matrices) + np.square(np.einsum("kss->k", matrices)).sum()
