"""Satterthwaite's df for many contrasts of a wide factor's own effects, among few clusters.

A contrast puts the weights Fᵢa + Zᵢb on a cluster's rows, where F is the design of the other terms
and Z that of the levels. The correction keeps that form, so no contrast takes a pass over the rows.
The notation is that of `gee.wide.hat` and `gee.wide.df`.
"""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, spans
from gee.sandwich.leverage import CHUNK_VALUES
from gee.sandwich.symmetric import UNIT
from gee.wide.hat import Hat

NO_LEVERAGE = 1e-12


@dataclass(frozen=True, eq=False)
class FewClustersDF:
    """The first axis of each array is the cluster.

    Attributes:
        own: FᵢᵀFᵢ.
        mixed: FᵢᵀZᵢ.
        shares: The diagonal of ZᵢᵀZᵢ, as one row.
        stretch: What T adds along a level, for each unit of Zᵢᵀ times the weights.
        middle: The M for which (I − GGᵀ)^−½ = I + GMGᵀ.
    """

    own: Array
    mixed: Array
    shares: Array
    stretch: Array
    middle: Array

    @classmethod
    def of(cls, hat: Hat) -> "FewClustersDF":
        own = np.vstack([block.products(block.design, block.design) for block in hat.blocks])
        mixed = np.stack([each.toarray() for each in hat.in_levels(hat.designs)], axis=1)
        shares = hat.by_cell([each.open_shares for each in hat.cells[0]]).toarray()[:, None]
        values, vectors = np.linalg.eigh(own + mixed / (1 - shares) @ mixed.mT)
        values = values.clip(min=NO_LEVERAGE)
        is_blind = values > 1 - UNIT
        factors = np.where(is_blind, -1, _root_slope(np.where(is_blind, 0, values)))
        middle = vectors * factors[:, None] @ vectors.mT
        return cls(own, mixed, shares, _root_slope(shares), middle)

    def each(self, contrasts: Array) -> Array:
        parts = spans(len(contrasts), max(CHUNK_VALUES // self.shares.size, 1))
        df = np.concatenate([self._df(contrasts[part]) for part in parts])
        return np.nan_to_num(df, nan=np.inf).clip(1, len(self.own) - 1)

    def _df(self, contrasts: Array) -> Array:
        others, levels = np.split(contrasts, [self.own.shape[1]], axis=1)
        pulled = self._along_others(others, self._inflate(others, levels)) @ self.middle
        others = others + pulled
        levels = self._inflate(others, levels + pulled @ self.mixed * self.stretch)
        couplings = np.concatenate(
            [self._along_others(others, levels), self._along_levels(others, levels)], axis=2
        )
        lengths = np.einsum("kcp,kcp->ck", np.concatenate([others, levels], axis=2), couplings)
        couplings = couplings.swapaxes(0, 1)
        omega = lengths[:, None] * np.eye(len(self.own)) - couplings @ couplings.mT
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.einsum("ckk->c", omega) ** 2 / np.square(omega).sum(axis=(1, 2))

    def _inflate(self, others: Array, levels: Array) -> Array:
        """The levels' part of T times the weights. The others' part stays."""
        return levels + self._along_levels(others, levels) * self.stretch

    def _along_others(self, others: Array, levels: Array) -> Array:
        return others @ self.own + levels @ self.mixed.mT

    def _along_levels(self, others: Array, levels: Array) -> Array:
        return others @ self.mixed + levels * self.shares


def _root_slope(leverages: Array) -> Array:
    """((1 − h)^−½ − 1)/h, in a form that holds at zero."""
    root = np.sqrt(1 - leverages)
    return 1 / (root * (1 + root))
