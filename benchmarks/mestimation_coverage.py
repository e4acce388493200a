"""Coverage of 95% intervals from `mestimate`, `mle` and `huber` with few, unequal clusters.

    python benchmarks/mestimation_coverage.py [runs]

Cluster sizes are lognormal (median 15, log SD 0.7), a quarter of the clusters are treated, and
the intracluster correlation is 0.1.
"""

import sys
from functools import partial

import numpy as np
from scipy import special, stats

import gee

CLUSTERS = (8, 12, 20, 50)


def trial(clusters, rng):
    sizes = np.ceil(rng.lognormal(np.log(15), 0.7, clusters)).astype(int)
    site = np.repeat(np.arange(clusters), sizes)
    treat = 1.0 * (site < clusters // 4)
    noise = 0.1**0.5 * rng.normal(size=clusters)[site] + 0.9**0.5 * rng.normal(size=len(site))
    rank = special.ndtr(noise)
    return {
        "site": site,
        "treat": treat,
        "normal": 0.5 * treat + noise,
        "heavy": 0.5 * treat + special.stdtrit(3, rank),
        "binary": 1.0 * (rank < special.expit(-0.5 + 0.5 * treat)),
        "skewed": special.gammaincinv(2, rank) * (1 + 0.5 * treat),
        "gamma": special.gammaincinv(2, rank),
    }


def logistic(theta, data):
    residual = data["binary"] - special.expit(theta["a"] + theta["treat"] * data["treat"])
    return np.column_stack([residual, residual * data["treat"]])


def ratio(theta, data):
    treat, y = data["treat"], data["skewed"]
    defined = np.full(len(y), np.log(theta["m1"] / theta["m0"]) - theta["treat"])
    return np.column_stack([(1 - treat) * (y - theta["m0"]), treat * (y - theta["m1"]), defined])


def normal(theta, data):
    residual = data["normal"] - theta["a"] - theta["treat"] * data["treat"]
    return -np.log(theta["sd"]) - (residual / theta["sd"]) ** 2 / 2


MODELS = {
    "`mestimate`, logistic": (
        lambda d: gee.mestimate(logistic, d, {"a": 0, "treat": 0}, "site"),
        {"treat": 0.5},
    ),
    "`mestimate`, stacked log ratio of means": (
        lambda d: gee.mestimate(ratio, d, {"m0": 2, "m1": 2, "treat": 0}, "site"),
        {"treat": np.log(1.5)},
    ),
    "`mle`, normal regression": (
        lambda d: gee.mle(normal, d, {"a": 0, "treat": 0, "sd": 1}, "site"),
        {"treat": 0.5},
    ),
    "`mle`, gamma shape": (
        lambda d: gee.mle(stats.gamma, d["gamma"], {"a": 2, "scale": 1}, d["site"]),
        {"a": 2.0},
    ),
    "`huber`, t₃ errors": (lambda d: gee.huber("heavy ~ treat", d, "site"), {"treat": 0.5}),
}


def default_and_classic(fit):
    """Two estimators that share one fit to each data set."""
    fits = []

    def default(data):
        fits.clear()
        fits.append(fit(data))
        return fits[0]

    return {"auto": default, "robust": lambda d: (fits[0] if fits else fit(d)).with_cov("robust")}


def main(runs):
    print("| Default (classic) |", " | ".join(f"{k} clusters" for k in CLUSTERS), "| Failed |")
    print("|---" + "|--:" * (len(CLUSTERS) + 1) + "|")
    for name, (fit, truth) in MODELS.items():
        tables = [
            gee.coverage(partial(trial, k), default_and_classic(fit), truth, runs, seed=k)
            for k in CLUSTERS
        ]
        cells = ["{:.1%} ({:.1%})".format(*table["coverage"]) for table in tables]
        failed = sum(table["failed"][0] for table in tables)
        print(f"| {name} | {' | '.join(cells)} | {failed} |", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
