"""One-step deletion diagnostics for clusters (Preisser and Qaqish 1996)."""

from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.marginal.solution import SolvedGEE
from gee.sandwich.symmetric import UNIT, Clusters


def cluster_influence(solved: SolvedGEE) -> Any:
    """A frame over clusters: leverage, Cook's distance, then β̂ − β̂₍ᵢ₎ for each term."""
    root, size = solved.normalizer, len(solved.estimate)
    to_user, dispersion = root @ solved.basis.T, solved.dispersion
    blind = solved.blind.loaded(solved.basis) if solved.blind else np.zeros(size, bool)

    def some(clusters: Clusters) -> Array:
        shifts, leverage = clusters.scores(-1), clusters.traces
        cook = np.square(shifts).sum(axis=1) / (size * dispersion)
        dfbeta = shifts @ to_user
        if blind.any():  # Without the cluster that determines a term, the term has no estimate.
            for cluster in np.flatnonzero(leverage > 1 - UNIT):
                lost = np.square(clusters[[cluster]].blind_directions() @ to_user).sum(axis=0)
                dfbeta[cluster, lost > 1e-12 * np.square(to_user).sum(axis=0)] = np.nan
        return np.column_stack([leverage, cook, dfbeta])

    def one_block(columns: Array) -> Array:
        return np.vstack([some(each) for each in Clusters.of(columns, root).chunks(size**2)])

    return solved.by_cluster(one_block)
