"""Seeded panels with unequal clusters, skipped visits and shuffled rows."""

import numpy as np
import pandas as pd
from scipy import special, stats


def panel(seed=0, clusters=40, visits=5, skipped=0.2, family="gaussian", shared=0.4):
    """Columns id, t, room, arm, site, x, w, o and y."""
    rng = np.random.default_rng(seed)
    ids, t = np.divmod(np.arange(clusters * visits), visits)
    data = pd.DataFrame(
        {
            "id": ids,
            "t": t + 1,
            "room": t // 2,
            "arm": np.array(["control", "drug"])[ids % 2],
            "site": np.array(["a", "b", "c"])[ids // 2 % 3],
            "x": rng.normal(size=len(t)),
            "w": rng.uniform(0.5, 2, len(t)),
            "o": rng.uniform(-0.05, 0.05, len(t)),
        }
    )
    noise = np.sqrt(shared) * rng.normal(size=clusters)[ids]
    noise += np.sqrt(1 - shared) * rng.normal(size=len(t))
    eta, u = 0.25 * data["x"] + 0.3 * (ids % 2), special.ndtr(noise)
    if family in ("ordinal", "nominal"):
        data["y"] = np.digitize(eta + special.logit(u), [-0.7, 0.8]) + 1
    else:
        data["y"] = {
            "gaussian": lambda: 8 + eta + noise,
            "binomial": lambda: 1 * (u < special.expit(eta - 0.8)),
            "poisson": lambda: stats.poisson.ppf(u, np.exp(1.5 + eta)),
            "negative_binomial": lambda: stats.nbinom.ppf(u, 2, 2 / (2 + np.exp(1.5 + eta))),
        }.get(family, lambda: stats.gamma.ppf(u, 9) * np.exp(eta / 2) / 9)()
    kept = rng.permutation(np.flatnonzero(rng.random(len(t)) >= skipped))
    return data.iloc[kept].reset_index(drop=True)
