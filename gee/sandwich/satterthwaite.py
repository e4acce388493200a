"""Degrees of freedom for the Kauermann-Carroll sandwich, with no matrix between clusters.

For a contrast c of unit variance, Bell and McCaffrey's Ω has cᵀHᵢc on its diagonal and −tᵢᵀtⱼ off
it, with tᵢ = Hᵢ(I − Hᵢ)^−½ c. So tr Ω = 1, and tr Ω² is a sum over single clusters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array, gram, quadratic_forms, spans
from gee.base.errors import UntestableError
from gee.sandwich.df import JointDF
from gee.sandwich.influence import times_root
from gee.sandwich.leverage import Clusters, Leverage

MAX_JOINT_SIZE = 5_000  # Parameters times restrictions; its square is held in memory.
MAX_QUARTIC_SIZE = 70  # The fourth power of this many parameters is held in memory.
MAX_EXACT_WORK = 3e8  # Clusters times parameters cubed: the cost of every coefficient's exact df.
MAX_HEAVY = 40  # Past that, pairs of clusters count exactly if each has this part of the variance.
HELD_VALUES = 100_000_000


@dataclass(frozen=True, eq=False)
class Satterthwaite:
    leverage: Leverage

    label = "Satterthwaite df"

    def each(self, contrasts: Array) -> Array:
        unit = self._in_working(contrasts)
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        count, size = unit.shape
        n_groups = self.leverage.n_groups
        if size <= MAX_QUARTIC_SIZE and (count + n_groups) * size**2 < count * n_groups:
            traces = self._by_quartic_form(unit)
        elif size > MAX_QUARTIC_SIZE and n_groups * size**3 > MAX_EXACT_WORK:
            parts = spans(count, min(HELD_VALUES // (MAX_HEAVY * size), 5_000))
            traces = np.concatenate([self._by_heavy_pairs(unit[part].T.copy()) for part in parts])
        else:
            parts = spans(count, min(4_000_000 // size**2, 20_000))
            traces = np.concatenate([self._directly(unit[part].T.copy()) for part in parts])
        # Observed derivatives can give a cluster a negative share, and so a df out of range.
        with np.errstate(divide="ignore"):
            return np.clip(1 / traces, 1, n_groups - 1)

    def joint(self, contrasts: Array) -> JointDF:
        """The approximate Hotelling test of Pustejovsky and Tipton (2018)."""
        count, size = contrasts.shape
        if count * size > MAX_JOINT_SIZE:
            raise UntestableError(
                f"A small-sample test of {count} restrictions on {size} coefficients is past the "
                f"limit of {MAX_JOINT_SIZE:,} for their product. Use with_cov('kc', df='clusters')."
            )
        unit = np.linalg.qr(self._in_working(contrasts).T)[0]

        def chunk(clusters: Clusters) -> tuple[float, Array]:
            couplings = clusters.couplings(unit)
            own = wishart_spread(clusters.counted(clusters.cross_shares(unit)))
            own -= wishart_spread(clusters.counted(couplings.mT @ couplings))
            return own, _outer_products(clusters.counted(couplings))

        # Each chunk makes a matrix of the full size, so large ones take all clusters of a block.
        own, outer = self._total(chunk, count * size if count * size < 300 else 40)
        outer = outer.reshape(size, count, size, count)
        spread = own + np.vdot(outer, outer) + np.einsum("asbt,atbs->", outer, outer)
        return JointDF(count * (count + 1) / spread, hotelling=True)

    def _in_working(self, contrasts: Array) -> Array:
        in_z = contrasts @ self.leverage.axes
        root = self.leverage.working_root
        return in_z if root is None else in_z @ root()

    def _total(self, function: Callable[[Clusters], Any], values_per_cluster: int) -> Any:
        return self.leverage.clusters.total(lambda some: some.total(function, values_per_cluster))

    def _directly(self, unit: Array) -> Array:
        def chunk(clusters: Clusters) -> tuple[Array, Array]:
            couplings = np.ascontiguousarray(clusters.couplings(unit).T)
            lengths = np.einsum("qpk,qpk->qk", couplings, couplings).T
            own = np.square(clusters.counted(clusters.shares(unit))).sum(axis=0)
            own -= np.square(clusters.counted(lengths)).sum(axis=0)
            couplings = clusters.counted(couplings.T).T
            return own, couplings @ couplings.mT

        own, outer = self._total(chunk, min(unit.size, 4_000))
        return own + np.einsum("qij,qij->q", outer, outer)

    def _by_heavy_pairs(self, unit: Array) -> Array:
        """The same sum at the cost of one pass, for a wide design.

        A cluster with a small share sᵢ has Σⱼ(tᵢᵀtⱼ)² = sᵢ|tᵢ|², as in any balanced design.
        """
        floor = 1 / MAX_HEAVY if self.leverage.n_groups > MAX_HEAVY else -1.0

        def chunk(clusters: Clusters) -> tuple[Array, list[Array], list[Array]]:
            shares, lengths, couplings = clusters.chosen_couplings(unit, floor)
            heavy = shares > floor
            across = np.where(heavy, -np.square(lengths), shares * np.minimum(lengths, 1 - shares))
            own = clusters.counted(clusters.counted(np.square(shares) + across)).sum(axis=0)
            cluster, contrast = np.nonzero(heavy)
            return own, [contrast], [times_root(couplings, clusters.copies_of(cluster))]

        traces, contrasts, couplings = self._total(chunk, 1_000)
        contrast = np.concatenate(contrasts)
        rows = np.vstack(couplings)
        ends = np.cumsum(np.bincount(contrast, minlength=len(traces)))
        for number, own in enumerate(np.split(np.argsort(contrast), ends[:-1])):
            traces[number] += np.square(gram(rows[own])).sum()
        return traces

    def _by_quartic_form(self, unit: Array) -> Array:
        """The same sum as a form in c ⊗ c, so that many contrasts share one pass."""
        size = unit.shape[1]
        identity = np.eye(size)

        def chunk(clusters: Clusters) -> tuple[Array, Array]:
            couplings = clusters.couplings(identity)
            own = _outer_products(clusters.counted(clusters.cross_shares(identity)))
            own -= _outer_products(clusters.counted(couplings.mT @ couplings))
            return own, _outer_products(clusters.counted(couplings))

        own, outer = self._total(chunk, min(size**2, 200))
        outer = outer.reshape((size,) * 4).swapaxes(1, 2).reshape(size**2, -1)
        form = own + outer.T @ outer
        traces = np.empty(len(unit))
        for part in spans(len(unit), 1_000_000 // size**2):
            squares = unit[part, :, None] * unit[part, None]
            traces[part] = quadratic_forms(squares.reshape(len(squares), -1), form)
        return traces


def _outer_products(matrices: Array) -> Array:
    """Σᵢ vec(Oᵢ) vec(Oᵢ)ᵀ."""
    return gram(matrices.reshape(len(matrices), -1).T)


def wishart_spread(matrices: Array) -> float:
    """Σᵢ [tr(Oᵢ²) + (tr Oᵢ)²]."""
    return np.vdot(matrices, matrices) + np.square(np.einsum("kss->k", matrices)).sum()
