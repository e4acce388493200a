"""The whole call, from a DataFrame to tidy(), beside statsmodels and R's geepack and gee.

    python benchmarks/speed.py shapes     # logistic fits on four shapes of data
    python benchmarks/speed.py features   # each structure and outcome at 100,000 rows

It needs R with geepack and gee (Debian: r-cran-geepack, r-cran-gee).
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
from peers import in_r, in_statsmodels
from studies import best_time, duration, header, panel, row
from threadpoolctl import threadpool_limits

import gee

SHAPES = {
    "200,000 clusters of 5, 10 columns": (np.full(200_000, 5), 10),
    "5,000 clusters of 5, 60 columns": (np.full(5_000, 5), 60),
    "200 clusters of 1 to 5,000, 10 columns": (
        np.random.default_rng(0).integers(1, 5_001, 200),
        10,
    ),
    "500 clusters of 4, 4 columns": (np.full(500, 4), 4),
}
PEERS = {
    "statsmodels": in_statsmodels,
    "geepack": partial(in_r, "geepack"),
    "R gee": partial(in_r, "gee"),
}
FEATURES = [
    ("y", "binomial", "unstructured", PEERS),
    ("y", "binomial", "toeplitz", ["statsmodels", "R gee"]),
    ("y", "binomial", "car1", ["statsmodels"]),
    ("y", "binomial", "nested", ["statsmodels"]),
    ("count", "negative_binomial", "exchangeable", ["statsmodels"]),
    ("grade", "ordinal", "independence", ["statsmodels", "geepack"]),
    ("grade", "ordinal", "exchangeable", ["statsmodels", "geepack"]),
    ("grade", "nominal", "independence", ["statsmodels"]),
    ("grade", "nominal", "exchangeable", ["statsmodels"]),
]


def race(formula, data, family, corr, peers, limit):
    """Our result and time, and the cells that set it beside the peers'."""
    structure = {"toeplitz": gee.Toeplitz(lags=2), "nested": gee.Nested("room")}.get(corr, corr)
    fit = partial(gee.fit, formula, data, groups="id", time="t", family=family, corr=structure)
    result, seconds, runs = fit(), best_time(lambda: fit().tidy()), {}
    for name in peers:
        runs[name] = PEERS[name](formula, data, family, corr, limit)
        if runs[name].params is not None:
            check_agreement(result, runs[name], family, name)
    fastest = min(runs.values(), key=lambda run: run.seconds)
    ratio = f"{'> ' if fastest.params is None else ''}{fastest.seconds / seconds:,.1f}×"
    cells = [duration(seconds), *(runs.get(name, "") for name in PEERS)]
    return fit, result, seconds, [*cells, "" if np.isinf(fastest.seconds) else ratio]


def check_agreement(result, run, family, peer):
    """Peers estimate α in their own ways, so agreement is measured in standard errors."""
    params, se = result.params.values, result.with_cov("robust").se.values
    theirs, their_se = run.params, run.se
    if family == "nominal":
        return  # statsmodels takes another baseline; the tests compare with R's nnet.
    allowed = 0.5
    if family == "ordinal":  # The peers weight the cut points otherwise: another estimator.
        allowed = 2
        params, se, theirs, their_se = params[2:], se[2:], theirs[2:], their_se[2:]
        theirs = theirs * np.sign(theirs @ params)
    if not (np.abs(theirs - params) < allowed * se).all() or not np.allclose(
        their_se, se, rtol=0.15
    ):
        sys.exit(f"{peer} disagrees: {theirs} ± {their_se} against {params} ± {se}")


def floor(rows, columns):
    """One XᵀX and one exp over the rows, on one core."""
    x = np.random.default_rng(0).normal(size=(columns, rows))
    with threadpool_limits(1):
        return best_time(lambda: (x @ x.T, np.exp(x[0])), 0.3)


def peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def shapes():
    header("Shape", "Correlation", "Ours", *PEERS, "Speed-up", "Times the floor", "Peak memory")
    for name, (sizes, columns) in SHAPES.items():
        data, terms = panel(sizes, columns)
        data = data.drop(columns=["latent", "count", "amount", "grade"])
        limit = 50 if len(sizes) > 100_000 else 10
        for corr in ("exchangeable", "ar1"):
            fit, result, seconds, cells = race(f"y ~ {terms}", data, "binomial", corr, PEERS, limit)
            # The passes are the iterations, the starting values and the sandwich.
            least = floor(len(data), columns) * (result.glance().loc[0, "iterations"] + 2)
            memory = peak_memory(lambda fit=fit: fit().tidy()) / (8 * len(data) * columns)
            large = [f"{seconds / least:.1f}", f"{memory:.1f}×"] if len(data) > 10_000 else ["", ""]
            row(name, corr, *cells, *large)


def features():
    header("Visits", "Family", "Correlation", "Ours", *PEERS, "Speed-up")
    for label, visits, skipped in [("5", 5, 0), ("12, 20% skipped", 12, 0.2)]:
        data, terms = panel(np.full(round(100_000 / visits / (1 - skipped)), visits), 5)
        data = data[np.random.default_rng(0).random(len(data)) >= skipped].eval("room = t // 3")
        for outcome, family, corr, peers in FEATURES:
            # gee goes by row position, so with skipped visits it fits another model.
            peers = [name for name in peers if name != "R gee" or not skipped]
            row(
                label, family, corr, *race(f"{outcome} ~ {terms}", data, family, corr, peers, 10)[3]
            )


if __name__ == "__main__":
    {"shapes": shapes, "features": features}[sys.argv[1]]()
