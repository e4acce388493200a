"""Every call beside `gee.fit`, on a small, a large and a very large trial.

    python benchmarks/calls.py [text that a row's name must contain]

A call on a result is timed on a new one each time, so that nothing is cached. Each time is also
given in fits of the trial.
"""

import io
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats
from studies import duration, header, panel, row

import gee

SIZES = [1_000, 100_000, 1_000_000]
VISITS = {"groups": "id", "time": "t"}
IMPUTATIONS = 20
START = {"level": 0, "slope": 0, "sd": 1}


@cache
def trial(rows):
    """Two arms and five visits. `change` is lost to dropout, and `y` is complete."""
    data, _ = panel(np.full(rows // 5, 5), 4)
    rng = np.random.default_rng(1)
    stays = pd.Series((data["t"] == 1) | (rng.random(rows) < 0.92)).groupby(data["id"]).cummin()
    return data.assign(
        arm=pd.Categorical.from_codes(data["id"] % 2, ["control", "drug"]),
        sex=pd.Categorical.from_codes(data["id"] // 2 % 2, ["female", "male"]),
        change=data["latent"].where(stays),
    )


def logistic(data, formula="y ~ arm * C(t) + arm * sex + x1"):
    return gee.fit(formula, data, family="binomial", corr="ar1", **VISITS)


def mmrm(data):
    return gee.mmrm("change ~ arm * C(t) + sex", data, **VISITS)


def means(data):
    return logistic(data).means("arm", by="t")


def copies(data):
    return [logistic(data.assign(x1=data["x1"] + data["x2"] * step)) for step in (0, 0.1, 0.2)]


def combine(fits):
    return gee.combine(dict(zip("abc", fits, strict=True))).tidy()


def export(suffix, result):
    with tempfile.TemporaryDirectory() as folder:
        result.export(Path(folder, f"table.{suffix}"))


def plot(result, *kind):
    result.plot(*kind).figure.savefig(io.BytesIO(), dpi=90)
    plt.close("all")


def normal(theta, data):
    return stats.norm.logpdf(data["latent"], theta[0] + theta[1] * data["x1"], theta[2])


def plan(data):
    layout = gee.trial_layout("stepped_wedge", 20, len(data) // 100, periods=5)
    effects = {"Intercept": -1, "treat": 0.3}
    options = {"family": "binomial", "corr": gee.Periods("period", alpha=(0.05, 0.02))}
    return gee.design(
        "y ~ treat + C(period)", layout, groups="cluster", coefficients=effects, **options
    )


def given(data):
    return data


def simulate(family, corr, data):
    mean = 0.3 + 0.1 * np.tanh(data["x1"])
    return gee.simulate(mean, data["id"], family, corr, 0.3, time=data["t"])


ARMS = {"arm": "arm", "reference": "control"}
# What each call starts from, and the call.
CALLS = {
    "the fit": (given, lambda data: logistic(data).tidy()),
    "summary": (logistic, str),
    "`alpha_estimates`": (logistic, lambda fit: fit.alpha_estimates().tidy()),
    "means and contrasts": (logistic, lambda fit: fit.means("arm", by="t").contrast().tidy()),
    "means on a grid": (logistic, lambda fit: fit.means("arm", by="t", average="grid").tidy()),
    "max-t contrasts": (means, lambda means: means.contrast(adjust="max-t").tidy()),
    "`slopes`": (logistic, lambda fit: fit.slopes("x1", by="arm").tidy()),
    "`subgroups`": (logistic, lambda fit: fit.subgroups("arm", by="sex").tidy()),
    "`predict`": (logistic, lambda fit: fit.predict()),
    "`augment`": (logistic, lambda fit: fit.augment()),
    "`influence`": (logistic, lambda fit: fit.influence()),
    "`correlations`": (logistic, lambda fit: fit.correlations()),
    "`anova`": (logistic, lambda fit: fit.anova()),
    "`score_test`": (logistic, lambda fit: fit.score_test("x1")),
    "`draws`": (logistic, lambda fit: fit.draws(1000)),
    "`gee.compare` of three": (copies, gee.compare),
    "`gee.pool` of three": (copies, lambda fits: gee.pool(fits).tidy()),
    "`gee.combine` of three": (copies, combine),
    "`gee.table` of three": (copies, lambda fits: str(gee.table(fits))),
    **{
        f"export to {suffix}": (logistic, partial(export, suffix))
        for suffix in ("csv", "docx", "tex", "html", "xlsx")
    },
    "plot of the means": (means, plot),
    **{
        f"plot: {kind}": (logistic, lambda fit, kind=kind: plot(fit, kind))
        for kind in ("forest", "trajectories", "residuals", "correlation", "influence")
    },
    "`gee.missingness`": (given, lambda data: str(gee.missingness(data, "change", **VISITS))),
    "`gee.mmrm`": (given, lambda data: mmrm(data).tidy()),
    "`gee.impute`, 20 times": (mmrm, lambda fit: gee.impute(fit, IMPUTATIONS, seed=0)),
    "`gee.tipping_point`, 20 × 5": (
        mmrm,
        lambda fit: gee.tipping_point(fit, IMPUTATIONS, deltas=range(5), seed=0, **ARMS),
    ),
    "`gee.huber`": (given, lambda data: gee.huber("latent ~ arm + x1", data, groups="id").tidy()),
    "`gee.mle` of a gamma": (
        given,
        lambda data: gee.mle(stats.gamma, data["amount"], groups=data["id"]).tidy(),
    ),
    "`gee.mle` of a log density": (
        given,
        lambda data: gee.mle(normal, data, start=START, groups="id").tidy(),
    ),
    **{
        f"`gee.simulate`: {family}, {corr}": (given, partial(simulate, family, corr))
        for family, corr in [
            ("gaussian", "ar1"),
            ("binomial", "exchangeable"),
            ("poisson", "ar1"),
        ]
    },
    "`gee.design` of a wedge": (given, lambda data: plan(data).power("treat")),
}


def seconds(prepare, call, data, budget=1.0):
    """The best of the runs that fit in `budget` seconds, with their preparation."""
    times = []
    deadline = time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < deadline:
        argument = prepare(data)
        started = time.perf_counter()
        call(argument)
        times.append(time.perf_counter() - started)
    return min(times)


def main():
    warnings.simplefilter("ignore", gee.GEEWarning)
    header("Call", *(f"{rows:,} rows" for rows in SIZES))
    fits = None
    for name, (prepare, call) in CALLS.items():
        if fits and sys.argv[1:] and not any(text in name for text in sys.argv[1:]):
            continue
        times = [seconds(prepare, call, trial(rows), rows**0.5 / 1000) for rows in SIZES]
        fits = fits or times
        row(name, *(f"{duration(t)} ({t / fit:.1f})" for t, fit in zip(times, fits, strict=True)))


if __name__ == "__main__":
    main()
