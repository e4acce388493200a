"""`gee.fit` with every family, structure, covariance and kind of input, small and large.

    python benchmarks/corners.py [text that a row's name must contain]

Each time is also given as a multiple of the first row's at the same size.
"""

import compileall
import subprocess
import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from studies import best_time, duration, header, panel, row

import gee

SIZES = [1_000, 100_000, 1_000_000]


@cache
def even(rows):
    data, terms = panel(np.full(rows // 5, 5), 10)
    return data.assign(arm=data["id"] % 2, room=data["t"] // 3, w=np.exp(data["x1"] / 9)), terms


def fit(change=lambda data: data, outcome="y", extra="", **options):
    """A case that times a fit and its table."""
    defaults = {"groups": "id", "time": "t", "family": "binomial", "corr": "exchangeable"}

    def prepare(rows):
        data, terms = even(rows)
        data = change(data)
        return lambda: gee.fit(f"{outcome} ~ {terms}{extra}", data, **defaults | options).tidy()

    return prepare


def regroup(ids):
    return lambda data: data.assign(id=ids(np.arange(len(data))))


def at_random(data, share):
    return np.random.default_rng(0).random(len(data)) < share


def leaving(data):
    stays = pd.Series((data["t"] == 1) | at_random(data, 0.9)).groupby(data["id"]).cummin()
    return data.assign(y=data["y"].where(stays))


CASES = {
    "binomial, exchangeable": fit(),
    "gaussian": fit(outcome="latent", family="gaussian"),
    "binomial, probit": fit(link="probit"),
    "poisson": fit(outcome="count", family="poisson"),
    "negative binomial": fit(outcome="count", family="negative_binomial"),
    "gamma": fit(outcome="amount", family="gamma"),
    "inverse gaussian, log": fit(outcome="amount", family="inverse_gaussian", link="log"),
    "tweedie": fit(outcome="count", family=gee.Tweedie(1.5)),
    "ordinal, independence": fit(outcome="grade", family="ordinal", corr="independence"),
    "ordinal, exchangeable": fit(outcome="grade", family="ordinal"),
    "nominal, exchangeable": fit(outcome="grade", family="nominal"),
    "Firth": fit(penalty="firth"),
    "weights and offset": fit(weights="w", weight_kind="precision", offset="x2"),
    "dropout weights": fit(leaving, dropout="~ lag(y) + arm"),
    **{
        corr: fit(corr=corr) for corr in ("independence", "ar1", "car1", "toeplitz", "unstructured")
    },
    "nested": fit(corr=gee.Nested("room")),
    **{f"cov={cov}": fit(cov=cov) for cov in ("robust", "kc", "md", "fg", "mbn")},
    "a rare dummy": fit(extra=" + I(id < 9)"),
    "200 clusters, cov=robust": fit(regroup(lambda row: row * 200 // len(row)), cov="robust"),
    "200 clusters, cov=kc": fit(regroup(lambda row: row * 200 // len(row)), cov="kc"),
    "shuffled rows, ar1": fit(lambda data: data.sample(frac=1, random_state=0), corr="ar1"),
    "string ids": fit(lambda data: data.assign(id="p" + data["id"].astype(str))),
    "5% missing, ar1": fit(
        lambda data: data.assign(x1=data["x1"].mask(at_random(data, 0.05))), corr="ar1"
    ),
    "a 200-level factor": fit(
        lambda data: data.assign(site=data["id"] % 200), "latent", " + C(site)", family="gaussian"
    ),
    "splines": fit(extra=" + bs(w, df=6)"),
    "year and its square": fit(extra=" + I(t + 2015) + I((t + 2015)**2)"),
    "every size from 1 up": fit(regroup(lambda row: np.sqrt(2 * row).astype(int))),
    "singletons": fit(regroup(lambda row: row)),
    "half the rows in one cluster": fit(regroup(lambda row: np.minimum(row, len(row) // 2) // 5)),
    "polars": fit(pl.from_pandas),
    "Arrow": fit(pa.Table.from_pandas),
    "xarray": fit(lambda data: data.set_index(["id", "t"]).to_xarray()),
    "dict of arrays": fit(lambda data: {name: data[name].to_numpy() for name in data}),
}


def import_time():
    compileall.compile_dir(gee.__path__[0], quiet=1)  # As pip does on installing.
    code = (
        "import time, pandas, formulaic, xarray; started = time.perf_counter(); import gee; "
        "print(time.perf_counter() - started)"
    )
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(5))


def main():
    warnings.simplefilter("ignore", gee.GEEWarning)
    header("Case", *(f"{rows:,} rows" for rows in SIZES))
    first = None
    for name, prepare in CASES.items():
        if first and sys.argv[1:] and not any(text in name for text in sys.argv[1:]):
            continue
        times = [best_time(prepare(rows), 0.2 + 2 * rows / 1e6) for rows in SIZES]
        first = first or times
        row(
            name, *(f"{duration(t)} ({t / base:.1f})" for t, base in zip(times, first, strict=True))
        )
    print(f"\n`import gee` adds {duration(import_time())} to pandas, formulaic and xarray.")


if __name__ == "__main__":
    main()
