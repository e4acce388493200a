"""One result of each kind, and the designs that are hard on a covariance matrix."""

from functools import cache

import numpy as np
from panels import panel
from scipy import stats

import gee

FORMULA = "y ~ arm + x"


def fit(family="gaussian", clusters=30, formula=FORMULA, **options):
    data = panel(clusters=clusters, family=family)
    return gee.fit(formula, data, groups="id", time="t", family=family, **options)


def dated(clusters=30, family="gaussian", seed=0):
    """A panel with two covariates far from zero: `year`, and each subject's temperature."""
    data, rng = panel(seed, clusters, family=family), np.random.default_rng(seed + 1)
    temperature = rng.normal(37, 0.4, clusters)[data["id"]]
    return data.assign(year=2010.0 + 2 * data["t"], temperature=temperature)


def pooled(formula=FORMULA, **options):
    data, rng = dated(), np.random.default_rng(5)
    imputed = [data.assign(y=data["y"] + 0.4 * rng.normal(size=len(data))) for _ in range(4)]
    return gee.pool([gee.fit(formula, each, groups="id", **options) for each in imputed])


def one_cluster_alone():
    """A fit whose term `alone` has a NaN standard error. It warns."""
    data = panel(clusters=12)
    return gee.fit("y ~ x + alone", data.assign(alone=1.0 * (data["id"] == 0)), groups="id")


def widened(result):
    """Σ, by its definition."""
    factor = stats.t.ppf(0.975, result.df.values) / stats.norm.ppf(0.975)
    return result.cov.values * np.outer(factor, factor)


def assert_t_widths(widths, result, rows):
    """Each prediction has its own df, so its 95% width lies between the normal and the widest t."""
    multiples = widths / (2 * result.predict(rows)["std_error"].values)
    assert multiples.min() > stats.norm.ppf(0.975)
    assert multiples.max() < 1.1 * stats.t.ppf(0.975, result.df.values.min())


def _with_dropout():
    data = panel(clusters=80, visits=4, skipped=0)
    last = np.random.default_rng(1).choice([2, 3, 4], 80, p=[0.15, 0.15, 0.7])[data["id"]]
    data["y"] = data["y"].where(data["t"] <= last)
    options = {"groups": "id", "time": "t", "corr": "ar1", "cov": "robust"}
    return gee.fit("y ~ arm + t", data, dropout="~ lag(y)", **options)


def _ratio_of_means():
    """Its bread is not symmetric."""

    def psi(theta, data):
        return np.c_[data["w"] - theta["w"], data["y"] - theta["ratio"] * theta["w"]]

    return gee.mestimate(psi, panel(), {"w": 1.0, "ratio": 1.0}, groups="id")


def _gamma_law():
    return gee.mle(stats.gamma, panel(clusters=100, family="gamma")[["id", "y"]], groups="id")


REGRESSIONS = {
    "gaussian": lambda: fit(clusters=10, corr="exchangeable"),
    "logit": lambda: fit("binomial", 60, corr="ar1", cov="robust"),
    "probit": lambda: fit("binomial", 300, link="probit", corr="unstructured"),
    "poisson": lambda: fit(
        "poisson", corr="exchangeable", weights="w", weight_kind="precision", offset="o", cov="md"
    ),
    "negative binomial": lambda: fit("negative_binomial", corr="car1"),
    "gamma": lambda: fit("gamma", link="inverse"),
    "firth": lambda: fit("binomial", 60, penalty="firth", corr="exchangeable"),
    "ordinal": lambda: fit("ordinal", 60, corr="exchangeable"),
    "nominal": lambda: fit("nominal", 60),
    "dropout": _with_dropout,
}
FITS = REGRESSIONS | {"mestimate": _ratio_of_means, "mle": _gamma_law}
DERIVED = {
    "pooled": pooled,
    "means": lambda: specimen("logit").means("arm"),
    "contrast": lambda: specimen("gaussian").means("arm").contrast(),
    "ratio": lambda: specimen("poisson").means("arm").contrast(effect="ratio"),
    "slopes": lambda: specimen("poisson").slopes("x", by="arm"),
    "transform": lambda: specimen("poisson").transform(np.exp),
    "pooled means": lambda: specimen("pooled").means("arm"),
}
RESULTS = FITS | DERIVED


@cache
def specimen(name):
    return RESULTS[name]()
