"""Satterthwaite's df beside wide factors.

A contrast puts the weights wᵢ on a cluster's residuals, and tᵢ is their part in the whole design:
dense for F, and sparse for the levels. Bell and McCaffrey's Ω is then diag(|wᵢ|²) − TTᵀ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement
from operator import mul
from typing import NamedTuple

import numpy as np
from scipy import sparse

from gee.base.arrays import Array, matrix_power
from gee.base.errors import UntestableError
from gee.sandwich.df import JointDF
from gee.sandwich.leverage import MANY_CLUSTERS
from gee.sandwich.satterthwaite import wishart_spread
from gee.wide.hat import Hat

MAX_RESTRICTIONS = 40
SLIGHT = 0.002  # With no larger share of a variance, the df are hundreds, and need no couplings.


class _Couplings(NamedTuple):
    """T for one contrast, as (cluster, column of F) and (cluster, level)."""

    dense: Array
    levels: sparse.csr_array


@dataclass(frozen=True, eq=False)
class RowDF:
    """`on_rows` gives a block's whitened (row, contrast) whose products with y are the errors.

    `of_levels` is the largest share that the levels take from the residuals along a term.
    """

    hat: Hat
    on_rows: Callable[[int, Array], Array]
    of_levels: float

    label = "Satterthwaite df"

    def each(self, contrasts: Array) -> Array:
        df = np.nan_to_num([self._one(contrast[None]) for contrast in contrasts], nan=np.inf)
        return df.clip(1, self.hat.n_groups - 1)

    def joint(self, contrasts: Array) -> JointDF:
        if len(contrasts) > MAX_RESTRICTIONS:
            raise UntestableError(
                f"Beside a wide factor, a small-sample test takes up to {MAX_RESTRICTIONS} "
                f"restrictions, and this has {len(contrasts)}. Use with_cov('kc', df='clusters')."
            )
        return JointDF(self._df(contrasts), hotelling=True)

    def _one(self, contrast: Array) -> float:
        shares = []
        for number, block in enumerate(self.hat.blocks):
            weights = self.on_rows(number, contrast)
            shares.append(block.products(weights, weights).ravel())
        each = np.concatenate(shares)
        if not each.max() < SLIGHT * each.sum():
            return self._df(contrast)
        return (1 - self.of_levels) * each.sum() ** 2 / (each @ each)

    def _df(self, contrasts: Array) -> float:
        hat = self.hat
        weights = [
            block.transposed(self.on_rows(number, contrasts))
            for number, block in enumerate(hat.blocks)
        ]
        pairs = list(zip(hat.blocks, weights, strict=True))
        own = np.vstack([block.products(w, w) for block, w in pairs])
        dense = np.vstack([block.products(block.design, w) for block, w in pairs])
        levels = hat.in_levels(weights)
        inner = dense.mT @ dense if len(contrasts) > 1 else np.square(dense).sum(1, keepdims=True)
        for one, other in np.ndindex(inner.shape[1:]):
            inner[:, one, other] += (levels[one] * levels[other]).sum(axis=1)
        total = (own - inner).sum(axis=0)
        if not (np.diag(total) > 0).all():
            return np.nan
        # The combinations of the contrasts that have the working covariance I.
        scale = 1 / np.sqrt(np.diag(total))
        unit = scale[:, None] * matrix_power(total * np.outer(scale, scale), -0.5)
        couplings = [
            _Couplings(np.tensordot(dense, column, 1), sum(map(mul, column, levels)))
            for column in unit.T
        ]
        own, inner = (
            np.einsum("kab,as,bt->kst", m, unit, unit, optimize=True) for m in (own, inner)
        )
        across = _by_clusters if hat.n_groups <= MANY_CLUSTERS else _by_columns
        spread = wishart_spread(own - inner) - wishart_spread(inner) + across(couplings)
        return len(unit) * (len(unit) + 1) / spread


def _by_clusters(couplings: list[_Couplings]) -> float:
    """Σ (tᵢₛ·tⱼₛ)(tᵢᵤ·tⱼᵤ) + (tᵢₛ·tⱼᵤ)(tᵢᵤ·tⱼₛ), over all pairs of clusters and of contrasts."""
    total = 0.0
    same = np.zeros(())
    for one, other in combinations_with_replacement(couplings, 2):
        products = one.dense @ other.dense.T + (one.levels @ other.levels.T).toarray()
        total += np.sum(products * products.T) * (1 if one is other else 2)
        if one is other:
            same = same + products
    return total + np.square(same).sum()


def _by_columns(couplings: list[_Couplings]) -> float:
    """The same from TₛᵀTᵤ, which is smaller among many clusters."""
    total = 0.0
    for one, other in combinations_with_replacement(couplings, 2):
        dense = one.dense.T @ other.dense
        levels = one.levels.T @ other.levels
        mixed = one.levels.T @ other.dense + other.levels.T @ one.dense
        both = np.square(dense + dense.T).sum() + np.square((levels + levels.T).data).sum()
        total += (both / 2 + np.square(mixed).sum()) * (1 if one is other else 2)
    return total
