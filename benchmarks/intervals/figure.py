"""The coverage of a cluster-level treatment's default interval, beside the classic one.

    python -m benchmarks.intervals.figure [runs]

Clusters have 20 rows, or lognormal sizes of mean 20 (coefficient of variation 1.3) that are drawn
again in each run. Outcomes share a Gaussian copula with correlation 0.15, so exchangeable is the
right working correlation and independence a wrong one. It writes docs/img/coverage.png.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import special, stats
from threadpoolctl import threadpool_limits

import gee

from . import outcomes

EFFECT = 0.4
FACTORS = {
    "family": ["gaussian", "binomial", "poisson"],
    "clusters": [8, 12, 30, 80, 200],
    "sizes": ["equal", "unequal"],
    "treated": ["half", "3"],
}


def simulate(rng, family, clusters, sizes, treated):
    counts = np.full(clusters, 20) if sizes == "equal" else outcomes.lognormal_sizes(rng, clusters)
    x = rng.normal(size=counts.sum())
    ids, noise = outcomes.clustered(rng, counts, 0.15)
    treat = 1.0 * (ids < (3 if treated == "3" else clusters // 2))
    eta = EFFECT * treat + 0.2 * x
    if family == "gaussian":
        y = outcomes.normal(eta, noise)
    elif family == "binomial":
        y = outcomes.binary(special.expit(eta - 0.6), noise)
    else:
        y = outcomes.geometric(np.exp(eta + 1), -noise)
    return pd.DataFrame({"id": ids, "treat": treat, "x": x, "y": y})


def study(task):
    seed, runs, design = task
    rng, records = np.random.default_rng(seed), []
    warnings.simplefilter("ignore", gee.GEEWarning)
    with threadpool_limits(1):
        for _ in range(runs):
            data = simulate(rng, **design)
            for corr in ("exchangeable", "independence"):
                record = {**design, "corr": corr, "failed": True}
                try:
                    result = gee.fit(
                        "y ~ treat + x", data, groups="id", family=design["family"], corr=corr
                    )
                except gee.GEEError:
                    records.append(record)
                    continue
                table, classic = result.tidy().iloc[1], result.with_cov("robust").se.values[1]
                error = abs(table["estimate"] - EFFECT)
                record["default"] = 100.0 * (table["conf_low"] <= EFFECT <= table["conf_high"])
                record["classic"] = 100.0 * (error <= stats.norm.ppf(0.975) * classic)
                records.append(record | {"df": table["df"], "failed": False})
    summary = {"default": "mean", "classic": "mean", "df": "median", "failed": "sum"}
    return pd.DataFrame(records).groupby([*FACTORS, "corr"], as_index=False).agg(summary)


def report(table, runs):
    def span(values):
        return f"{values.min():.1f} to {values.max():.1f}"

    enough = table[table["df"] >= 4]
    print(f"{len(table)} designs of {runs:,} runs, with {table['failed'].sum()} failed fits.")
    for name in ("default", "classic"):
        print(f"{name}: {span(table[name])}, median {table[name].median():.1f}")
    print(f"default where the median df is 4 or more: {span(enough['default'])}")
    print(table.nsmallest(8, "default").to_string())


def plot(table):
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.4), sharey=True, layout="constrained")
    jitter = np.random.default_rng(0).uniform(0.97, 1.03, len(table))
    for ax, (treated, part) in zip(axes, table.groupby("treated", sort=False), strict=True):
        ax.axhline(95, color="0.6", linewidth=0.8)
        for name, label, shift, style in [
            ("default", "default", 0.93, {"marker": "o", "color": "#0072B2"}),
            ("classic", "classic sandwich", 1.07, {"marker": "x", "color": "#D55E00"}),
        ]:
            ax.scatter(
                part["clusters"] * shift * jitter[part.index], part[name], 12, label=label, **style
            )
        ax.set(
            xscale="log", xlabel="Clusters", title=f"{treated.capitalize()} of the clusters treated"
        )
        ax.set_xticks(FACTORS["clusters"], FACTORS["clusters"])
        ax.minorticks_off()
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("Coverage of the 95% interval, %")
    axes[0].legend(frameon=False, loc="lower right")
    figure.savefig(Path(__file__).parents[2] / "docs" / "img" / "coverage.png", dpi=130)


def main():
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    designs = [dict(zip(FACTORS, each, strict=True)) for each in product(*FACTORS.values())]
    with ProcessPoolExecutor() as pool:
        parts = pool.map(study, [(seed, runs, each) for seed, each in enumerate(designs)])
        table = pd.concat(parts).sort_values(
            ["treated", "clusters"], ascending=[False, True], ignore_index=True
        )
    report(table, runs)
    plot(table)


if __name__ == "__main__":
    main()
