"""One-step deletion diagnostics for clusters (Preisser and Qaqish 1996)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.marginal.solution import MarginalSolution
from gee.sandwich.influence import Batch
from gee.sandwich.leverage import Clusters

NEARLY_ALL = 0.99


def deletion_diagnostics(solution: MarginalSolution, names: Sequence[str]) -> Any:
    """A frame over clusters: `leverage`, `cooks_distance`, then β̂ − β̂₍ᵢ₎ for each term."""
    leverage = solution.leverage
    size = len(solution.estimate)
    to_user = (solution.basis @ leverage.to_estimate).T
    scale = size * solution.dispersion
    any_blind = leverage.blind is not None
    rounding = leverage.precision * np.square(to_user).sum(axis=0)
    identity = np.eye(size)

    def some(clusters: Clusters) -> Array:
        shifts = clusters.influence(-1)
        traces = clusters.own_shares(identity, identity).sum(axis=1)
        dfbeta = shifts @ to_user
        # Without the cluster that determines a term, the term has no estimate.
        if any_blind:
            for cluster in np.flatnonzero(traces > NEARLY_ALL):
                lost = np.square(clusters[[cluster]].blind_directions() @ to_user).sum(axis=0)
                dfbeta[cluster, lost > rounding] = np.nan
        return np.column_stack([traces, np.square(shifts).sum(axis=1) / scale, dfbeta])

    def frame(clusters: Clusters) -> pd.DataFrame:
        values = np.vstack([some(chunk) for chunk in clusters.chunks(size**2)])
        batch = Batch(clusters.labels, clusters.codes, values)
        return batch.frame(["leverage", "cooks_distance", *names])

    return leverage.clusters.concat(frame, sort=True)
