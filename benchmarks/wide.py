"""The speed of wide factors, in CPU seconds on one thread and in alternation with the peers.

OMP_NUM_THREADS=1 python benchmarks/wide.py [absorbed|plain|levels]

`absorbed` needs Rscript with fixest on the path, and times pyfixest too if it is installed.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from studies import duration, header, row

import gee

TERMS = "x1 + x2 + treat"


def records(rows, sites, visits=5):
    """Counts for patients in sites of unequal size. Half of the patients are treated."""
    rng = np.random.default_rng(0)
    patients = rows // visits
    ids = np.repeat(np.arange(patients), visits)
    sizes = rng.uniform(0.5, 1.5, sites)
    site = rng.choice(sites, patients, p=sizes / sizes.sum())[ids]
    data = pd.DataFrame({"id": ids, "site": site, "year": rng.integers(10, size=rows)})
    data["x1"] = rng.normal(size=rows) + 0.5 * rng.normal(size=sites)[site]
    data["x2"] = rng.normal(size=rows)
    data["treat"] = rng.integers(2, size=patients)[ids]
    eta = 0.2 * data["x1"] - 0.1 * data["x2"] + 0.3 * data["treat"] + 0.03 * data["year"]
    eta += 0.5 * rng.normal(size=sites)[site] + 0.3 * rng.normal(size=patients)[ids]
    return data.assign(y=rng.poisson(np.exp(0.5 + eta)))


def timed(function, *args, **options):
    started = time.process_time()
    result = function(*args, **options)
    return time.process_time() - started, result


@contextmanager
def fixest(data):
    """A function that fits once in R, and gives its time, estimates and standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.bin"
        data.to_numpy(float).T.tofile(path)
        script = Path(__file__).with_name("fixest_peer.R")
        command = ["Rscript", script, path, str(len(data)), *data.columns]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(command, text=True, **pipes) as process:

            def fit(formula, groups):
                print(f"{formula};{groups}", file=process.stdin, flush=True)
                numbers = np.array(process.stdout.readline().split(), float)
                return numbers[0], *numbers[1:].reshape(2, -1)

            yield fit


def ours(formula, data, groups):
    result = gee.fit(formula, data, groups=groups, family="poisson")
    result.tidy()
    return result


def pyfixest(formula, data, groups):
    import pyfixest

    return pyfixest.fepois(formula, data, vcov={"CRV1": groups}).tidy()


def absorbed():
    header("Rows", "Sites", "Absorbed", "Clusters", "cov", "Ours", "fixest", "pyfixest", "Speed-up")
    for rows, sites, rounds in [(100_000, 1_000, 15), (1_000_000, 2_000, 3)]:
        data = records(rows, sites)
        with fixest(data) as in_r:
            for factors, groups in [("site", "site"), ("site", "id"), ("site + year", "site")]:
                formula = f"y ~ {TERMS} | {factors}"
                times = []
                for _ in range(rounds):
                    own, result = timed(ours, formula, data, groups)
                    peer, estimates, errors = in_r(formula, groups)
                    times.append((own, peer))
                np.testing.assert_allclose(result.params, estimates, rtol=1e-5)
                np.testing.assert_allclose(result.with_cov("robust").se, errors, rtol=1e-4)
                own, peer = np.min(times, axis=0)
                other = ""
                if find_spec("pyfixest"):
                    runs = range(2 if rows < 1_000_000 else 1)
                    other = duration(min(timed(pyfixest, formula, data, groups)[0] for _ in runs))
                shape = (
                    f"{rows:,}",
                    f"{sites:,}",
                    factors,
                    "patients" if groups == "id" else "sites",
                )
                row(
                    *shape,
                    result.cov_type,
                    duration(own),
                    duration(peer),
                    other,
                    f"{peer / own:.1f}×",
                )


def plain():
    header("Rows", "Sites", "Model", "Fit", "tidy() and summary", "Ratio")
    cases = [
        (100_000, 1_000, "independence", {}),
        (100_000, 1_000, "exchangeable", {"corr": "exchangeable"}),
        (100_000, 1_000, "clustered by site", {"groups": "site"}),
        (500_000, 3_000, "independence", {}),
        (25_000, 500, "sampling weights, so dense", {"weights": "w", "weight_kind": "probability"}),
    ]
    for rows, sites, label, options in cases:
        data = records(rows, sites).assign(w=lambda d: 1 + d["id"] % 3)
        options = {"groups": "id", "family": "poisson", **options}
        fit, result = timed(gee.fit, f"y ~ {TERMS} + C(site)", data, **options)
        shown = timed(result.tidy)[0] + timed(repr, result)[0]
        row(f"{rows:,}", f"{sites:,}", label, duration(fit), duration(shown), f"{shown / fit:.1f}")


def levels():
    header("Rows", "Levels", "Fit and tidy()", "Peak memory for each row")
    for patients in (100_000, 1_000_000):
        data = records(3 * patients, 100, visits=3)
        arguments = "y ~ x1 + x2 | id + year", data, "id"
        seconds, _ = timed(ours, *arguments)
        tracemalloc.start()
        ours(*arguments)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        row(f"{len(data):,}", f"{patients:,}", duration(seconds), f"{peak / len(data):.0f} bytes")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in sys.argv[1:] or ["absorbed", "plain", "levels"]:
        {"absorbed": absorbed, "plain": plain, "levels": levels}[part]()
        print()
