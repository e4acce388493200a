"""Small, untidy cluster trials, and their correlation matrices written out in full."""

import numpy as np

import gee

FORMULA = "y ~ C(period) + treat"
STRUCTURES = {
    "exchangeable": gee.Exchangeable(0.15),
    "nested": gee.Nested(["room", "person"], alpha=(0.5, 0.25, 0.1)),
    "periods": gee.Periods("period", alpha=(0.2, 0.1)),
    "decay": gee.Periods("period", decay=True, alpha=(0.2, 0.6)),
    "cohort": gee.Periods("period", "person", alpha=(0.2, 0.1, 0.45)),
    "decaying cohort": gee.Periods("period", "person", True, alpha=(0.2, 0.6, 0.4)),
}


def estimated(name):
    return STRUCTURES[name].replace(alpha=None)


def wedge(seed=0, clusters=9, family="gaussian", corr=STRUCTURES["cohort"], lost=0.2):
    """A cohort of unequal clusters, with rows lost and shuffled."""
    rng = np.random.default_rng(seed)
    data = gee.trial_layout("stepped_wedge", clusters, rng.integers(4, 9, clusters), 4, cohort=True)
    data["room"] = data["person"] % 3
    data["x"] = rng.normal(size=len(data))
    data["y"] = gee.simulate(
        0.35 + 0.2 * data["treat"], data["cluster"], family, corr, data=data, seed=rng
    )
    return data.sample(frac=1 - lost, random_state=seed)


def fit(data, corr, formula=FORMULA, **options):
    return gee.fit(formula, data, groups="cluster", corr=corr, **options)


def classes(name, rows):
    """For each parameter, the pairs of one cluster's rows whose mean product estimates it."""

    def same(column):
        return rows[column].to_numpy()[:, None] == rows[column].to_numpy()

    other = ~np.eye(len(rows), dtype=bool)
    apart = abs(rows["period"].to_numpy()[:, None] - rows["period"].to_numpy())
    person, room = same("person"), same("room")
    later = apart == 1 if "decay" in name else apart > 0
    if name == "exchangeable":
        return [other]
    if name == "nested":
        return [other & person, room & ~person, ~room]
    if "cohort" in name:
        return [other & (apart == 0), later & ~person, later & person]
    return [other & (apart == 0), later]


def matrix(name, rows, alpha):
    identity = np.eye(len(rows))
    if "decay" not in name:
        return identity + np.tensordot(np.ravel(alpha), classes(name, rows), 1)
    apart = abs(rows["period"].to_numpy()[:, None] - rows["period"].to_numpy())
    own = identity
    if "cohort" in name:
        own = (rows["person"].to_numpy()[:, None] == rows["person"].to_numpy()) * alpha[2] ** apart
    return alpha[0] * alpha[1] ** apart + (1 - alpha[0]) * own


def from_means(name, means):
    if "decay" not in name:
        return means
    return [means[0], means[1] / means[0], *(means[2:] - means[1]) / (1 - means[0])]


def columns(rows):
    """The design of `FORMULA`."""
    periods = [rows["period"] == period for period in (2, 3, 4)]
    return np.column_stack([np.ones(len(rows)), *periods, rows["treat"]])
