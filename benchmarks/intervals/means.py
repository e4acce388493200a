"""What comes after a fit: means, contrasts, slopes, subgroups, transforms and combined results."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import gee

from . import outcomes
from .outcomes import NODE_WEIGHTS, NODES, clustered
from .runner import Limits, Study, kept, limits

TITLE = "After the fit"


def standardized(rng, clusters, family):
    """A baseline value that is prognostic and modifies the effect, in clusters of 2 to 8 rows."""
    is_binary = family == "binomial"

    def mean(arm, base):
        eta = base + arm * (1 + base) / 2
        return special.expit(0.6 * eta) if is_binary else 2 * eta

    sizes = rng.integers(2, 9, clusters)
    ids, noise = clustered(rng, sizes, 0.3)
    _, base = clustered(rng, sizes, 0.7)
    y = (outcomes.binary if is_binary else outcomes.normal)(mean(ids % 2, base), noise)
    data = pd.DataFrame({"id": ids, "arm": ids % 2, "base": base, "y": y})
    result = gee.fit("y ~ arm * base", data, groups="id", family=family)

    truth = np.array([NODE_WEIGHTS @ mean(arm, NODES) for arm in (0, 1)])
    slope = NODE_WEIGHTS @ (NODES * mean(1, NODES))  # By Stein's lemma.
    above = mean(0, special.ndtri(np.linspace(special.ndtr(0.5), 1, 20_001)[1::2])).mean()
    arms = result.means("arm")
    found = {
        "Means": limits(arms, truth),
        "Their difference": limits(arms.contrast(), np.diff(truth)),
    }
    if is_binary:
        found["Risk ratio"] = limits(arms.contrast(effect="ratio"), truth[1] / truth[0])
        odds_ratio = np.exp(np.diff(special.logit(truth)))
        found["Odds ratio"] = limits(arms.contrast(effect="odds_ratio"), odds_ratio)
    return found | {
        "A slope": limits(result.slopes("base", at={"arm": 1}), slope),
        "A subgroup's mean": limits(result.means("arm", population="base > 0.5"), above, 0),
    }


def by_visit(rng, subjects):
    """Three visits of a trial whose effect is 0.5 in one sex, and 1 in the other."""
    ids, noise = clustered(rng, np.full(subjects, 3), 0.5)
    arm = ids % 2
    sex = ids // 2 % 2
    y = 5 + sex + arm * (1 + sex) / 2 + noise
    visit = np.tile([1, 2, 3], subjects)
    data = pd.DataFrame({"id": ids, "visit": visit, "arm": arm, "sex": sex, "y": y})
    result = gee.fit("y ~ arm * (C(visit) + sex)", data, groups="id", time="visit", corr="ar1")
    effects = result.means("arm", by="visit").contrast(adjust="max-t")
    relative = result.transform(lambda b: b["arm"] / b["Intercept"])
    return {
        "All visits at once, by max-t": limits(effects, 0.75, together=np.all),
        "`subgroups`": limits(result.subgroups("arm", by="sex"), [0.5, 1], slice(1, None)),
        "`transform`, a ratio": limits(relative, 0.1),
    }


def combined(rng, clusters):
    """Two outcomes and a cost, in a trial of clusters of 5 to 30 rows with no effect."""
    sizes = rng.integers(5, 31, clusters)
    ids, pain = clustered(rng, sizes, 0.2)
    sleep = 0.7 * pain + 0.7 * clustered(rng, sizes, 0.2)[1]
    cost = (pain > -0.5) * np.exp(sleep / 2)
    data = pd.DataFrame({"id": ids, "arm": ids % 2, "pain": pain, "sleep": sleep, "cost": cost})
    fit = partial(gee.fit, groups="id")
    both = gee.combine(
        {name: fit(f"{name} ~ arm", data, corr="exchangeable") for name in ("pain", "sleep")}
    )
    parts = {
        "any": fit("I(cost > 0) ~ arm", data, family="binomial"),
        "size": fit("cost ~ arm", data[cost > 0], family="gamma"),
    }
    costs = gee.combine({name: each.means("arm") for name, each in parts.items()})
    gap = costs.transform(lambda b: np.diff(b.values[:2] * b.values[2:]))
    return {
        "Both effects, by max-t": limits(both.select("arm", "max-t"), 0, together=np.all),
        "Their joint region": kept(both.wald_test("arm")),
        "A difference in two-part costs": limits(gap, 0),
    }


def resampled(rng, clusters):
    """The middle 95% of 400 draws, for a binary outcome in clusters of 5 to 30 rows."""
    ids, noise = clustered(rng, rng.integers(5, 31, clusters), 0.15)
    y = outcomes.binary(special.expit(0.4 * (ids % 2) - 0.6), noise)
    data = pd.DataFrame({"id": ids, "arm": ids % 2, "y": y})
    result = gee.fit("y ~ arm", data, groups="id", family="binomial")
    draws = result.draws(400, 1, seed=rng)["params"].to_numpy()[0]
    return {"`draws`": Limits(*np.quantile(draws, [0.025, 0.975], axis=0), np.array([-0.6, 0.4]))}


STUDIES = [
    Study(
        "means-gaussian",
        "a covariate modifies the effect",
        partial(standardized, family="gaussian"),
        (12, 200),
        2000,
    ),
    Study("means-binary", "the same", partial(standardized, family="binomial"), (12, 200), 2000),
    Study("by-visit", "three visits", by_visit, (24, 200), 1000),
    Study("combine", "several models of one trial", combined, (12, 100), 1000),
    Study("draws", "a binary outcome", resampled, (12, 100), 1000),
]
