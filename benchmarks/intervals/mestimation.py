"""`mestimate`, `mle` and `huber`, on unequal clusters and on independent rows."""

from functools import cache, partial

import numpy as np
from scipy import special, stats

import gee

from . import outcomes
from .outcomes import clustered
from .runner import Study, limits

TITLE = "M-estimation"


def trial(rng, clusters):
    """Lognormal sizes with a median of 15, and a quarter of the clusters treated."""
    sizes = np.ceil(rng.lognormal(np.log(15), 0.7, clusters)).astype(int)
    site, noise = clustered(rng, sizes, 0.1)
    return {"site": site, "treat": 1.0 * (site < clusters // 4), "noise": noise}


def stacked_ratio(rng, clusters):
    def psi(theta, data):
        treat, y = data["treat"], data["y"]
        defined = np.full(len(y), np.log(theta["m1"] / theta["m0"]) - theta["ratio"])
        return np.column_stack(
            [(1 - treat) * (y - theta["m0"]), treat * (y - theta["m1"]), defined]
        )

    data = trial(rng, clusters)
    data["y"] = outcomes.gamma(2 + data["treat"], data["noise"])
    result = gee.mestimate(psi, data, {"m0": 2, "m1": 2, "ratio": 0}, "site")
    return {"Two means and their log ratio": limits(result, [2, 3, np.log(1.5)])}


def moments(rng, rows):
    def psi(theta, y):
        mean, variance = theta
        return np.column_stack([y - mean, (y - mean) ** 2 - variance])

    result = gee.mestimate(psi, rng.normal(size=rows), {"mean": 0, "variance": 1})
    return {"Mean": limits(result, 0, 0), "Variance": limits(result, 1, 1)}


def quantiles(rng, rows):
    y = rng.lognormal(0, 0.5, rows)

    def quantile(level):
        result = gee.mestimate(lambda t, y: level - (y <= t[0]), y, {"quantile": 0})
        return limits(result, np.exp(0.5 * special.ndtri(level)))

    return {"Median": quantile(0.5), "90th percentile": quantile(0.9)}


def median_regression(rng, clusters):
    def psi(theta, data):
        return data["x"] * ((data["y"] < data["x"] @ theta) - 0.5)[:, None]

    site, noise = clustered(rng, np.full(clusters, 10), 0.3)
    x = np.column_stack([np.ones(len(site)), rng.uniform(-1, 1, len(site)), site % 2])
    data = {"site": site, "x": x, "y": x[:, 2] + (1 + 0.4 * x[:, 1]) * noise}
    return {"Coefficients": limits(gee.mestimate(psi, data, {"b": np.zeros(3)}, "site"), [0, 0, 1])}


def distribution(rng, rows, law, truth):
    result = gee.mle(law.dist, law.rvs(rows, random_state=rng))
    return {"Parameters": limits(result, truth)}


def normal_regression(rng, clusters):
    def logpdf(theta, data):
        residual = data["noise"] - theta["a"] - theta["treat"] * data["treat"]
        return -theta["log_sd"] - (residual / np.exp(theta["log_sd"])) ** 2 / 2

    result = gee.mle(logpdf, trial(rng, clusters), {"a": 0, "treat": 0, "log_sd": 0}, "site")
    return {"Coefficients": limits(result, 0, slice(2)), "Log SD": limits(result, 0, 2)}


def broken_stick(rng, rows):
    def logpdf(theta, data):
        mean = theta["a"] + theta["b"] * np.maximum(data["x"] - theta["knot"], 0)
        return -((data["y"] - mean) ** 2) / 2

    x = rng.uniform(-1, 1, rows)
    data = {"x": x, "y": rng.normal(6 * np.maximum(x, 0))}
    return {"Parameters": limits(gee.mle(logpdf, data, {"a": 0, "b": 1, "knot": 0.2}), [0, 6, 0])}


@cache
def _lognormal_location():
    """The value that Huber's estimate tends to, from a fine grid of quantiles."""
    grid = np.exp(special.ndtri(np.arange(0.5, 200_000) / 200_000))
    return gee.huber("y ~ 1", {"y": grid}).params.item()


def skewed_huber(rng, rows):
    result = gee.huber("y ~ 1", {"y": rng.lognormal(size=rows)})
    return {"Location": limits(result, _lognormal_location())}


def huber(rng, clusters):
    data = trial(rng, clusters)
    data["y"] = 0.5 * data["treat"] + special.stdtrit(3, special.ndtr(data["noise"]))
    return {"Coefficients": limits(gee.huber("y ~ treat", data, "site"), [0, 0.5])}


def fitted(name, design, law, truth, runs=2000):
    return Study(name, design, partial(distribution, law=law, truth=truth), (20, 200), runs)


STUDIES = [
    Study("mestimate", "stacked, a quarter treated", stacked_ratio, (12, 100), 1000),
    Study("moments", "normal rows", moments, (20, 200)),
    Study("quantiles", "lognormal rows", quantiles, (50, 1000), 1000),
    Study("median-regression", "clusters of 10", median_regression, (12, 100), 1000),
    fitted("mle-gamma", "shape 2", stats.gamma(2), [2, 1]),
    fitted("mle-normal", "mean and SD", stats.norm(), [0, 1]),
    fitted("mle-bernoulli", "a risk of 0.2", stats.bernoulli(0.2), 0.2, 1000),
    Study("mle-knot", "a broken stick", broken_stick, (50, 500), 1000),
    Study("mle-regression", "normal, a quarter treated", normal_regression, (12, 100), 1000),
    Study("huber", "t₃ errors, a quarter treated", huber, (12, 100), 1000),
    Study("huber-skewed", "lognormal rows", skewed_huber, (30, 200)),
]
