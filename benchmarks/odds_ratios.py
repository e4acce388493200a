"""gee.OddsRatios: `python benchmarks/odds_ratios.py coverage`, `speed` or `large`."""

import signal
import subprocess
import sys
import time
import timeit
import warnings
from collections import Counter
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special
from studies import duration, header, panel, row

import gee

FORMULA = "y ~ arm + t"
SLOPES = {"arm": 0.5, "t": -0.2}
ODDS_RATIO = 4.0
LIMIT = 6  # Seconds, for statsmodels.


def simulate(family, clusters, visits, rng):
    """A trial whose margins follow the model. Any two binary rows have the same odds ratio.

    Categories are cut from a latent logistic variable with a correlation of 0.5.
    """
    arm = np.arange(clusters) % 2
    eta = SLOPES["arm"] * arm[:, None] + SLOPES["t"] * np.arange(visits)
    if family == "binomial":
        y = np.empty((clusters, visits), int)
        for level in (0, 1):
            patterns, chances = _joint(tuple(special.expit(eta[level])))
            y[arm == level] = rng.choice(patterns, (arm == level).sum(), p=chances)
    else:
        z = (rng.normal(size=(clusters, 1)) + rng.normal(size=eta.shape)) / np.sqrt(2)
        y = np.digitize(eta + special.logit(special.ndtr(z)), [-0.8, 0.6])
    ids, t = np.divmod(np.arange(y.size), visits)
    return pd.DataFrame({"id": ids, "arm": arm[ids], "t": t, "y": y.ravel()})


@cache
def _joint(mu):
    """The patterns of outcomes, and their chances, scaled in turn to each pair's table."""
    patterns = np.indices((2,) * len(mu)).reshape(len(mu), -1).T
    chances = np.full(len(patterns), 1 / len(patterns))
    for _ in range(40):
        for j, k in zip(*np.triu_indices(len(mu), 1), strict=True):
            b = 1 + (mu[j] + mu[k]) * (ODDS_RATIO - 1)
            root = np.sqrt(b**2 - 4 * ODDS_RATIO * (ODDS_RATIO - 1) * mu[j] * mu[k])
            both = (b - root) / (2 * (ODDS_RATIO - 1))
            table = np.array([1 - mu[j] - mu[k] + both, mu[k] - both, mu[j] - both, both])
            cell = 2 * patterns[:, j] + patterns[:, k]
            chances *= (table / np.bincount(cell, chances))[cell]
    return patterns, chances


def coverage(runs=1000):
    """That of the default intervals for the slopes, and for the first odds ratio."""
    header("Outcome", "Structure", "Clusters", "arm", "t", "Odds ratio", "Warned", "Refused")
    for family, structure, clusters in [
        *[("binomial", s, k) for s in ("exchangeable", "unstructured") for k in (20, 50, 200)],
        ("ordinal", "unstructured", 30),
    ]:
        rng = np.random.default_rng(clusters)
        options = {"groups": "id", "time": "t", "family": family, "corr": gee.OddsRatios(structure)}
        covered = []
        counts = Counter()
        for _ in range(runs):
            try:
                result = gee.fit(FORMULA, simulate(family, clusters, 4, rng), **options)
                limits = result.conf_int().sel(term=list(SLOPES)).to_numpy()
                of_ratio = [np.nan, np.nan]
                if family == "binomial":
                    of_ratio = result.alpha_estimates().conf_int()[0]
            except gee.GEEError:
                counts["refused"] += 1
                continue
            counts["warned"] += bool(result.warnings)
            low, high = np.vstack([limits, of_ratio]).T
            truth = [*SLOPES.values(), ODDS_RATIO]
            covered.append(np.where(np.isnan(low), np.nan, (low < truth) & (truth < high)))
        shares = [f"{each:.1%}".replace("nan%", "") for each in pd.DataFrame(covered).mean()]
        row(family, structure, clusters, *shares, counts["warned"], counts["refused"])


def speed():
    """Processor time. The peers take a binary outcome as two grades, and have no nominal ordgee."""
    header("Outcome", "Structure", "Rows", "gee", "Independence fits", "statsmodels", "geepack")
    for family, outcome in (("binomial", "y"), ("ordinal", "grade"), ("nominal", "grade")):
        for rows in (500, 100_000):
            data, terms = panel([4] * (rows // 4), 4)
            data["grade"] = data[outcome]
            formula = f"grade ~ {terms}"
            fit = partial(gee.fit, formula, data, groups="id", time="t", family=family)
            plain = _seconds(fit, "independence")
            in_python = _global_odds_ratio(data, terms, family)
            for structure in ("exchangeable", "unstructured"):
                own = _seconds(fit, gee.OddsRatios(structure))
                in_r = "" if family == "nominal" else _ordgee(data, formula, structure)
                ratio = f"{own / plain:.1f}"
                row(family, structure, f"{rows:,}", duration(own), ratio, in_python, in_r)


def _seconds(fit, corr):
    return min(timeit.repeat(lambda: fit(corr=corr).tidy(), timer=time.process_time, number=1))


def _global_odds_ratio(data, terms, family):
    import statsmodels.api as sm

    warnings.simplefilter("ignore")  # Its import turns them on.

    def stop(*_):
        raise TimeoutError

    x = data[terms.split(" + ")]
    kind = "nominal" if family == "nominal" else "ordinal"
    model, x = (sm.NominalGEE, sm.add_constant(x)) if family == "nominal" else (sm.OrdinalGEE, x)
    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, LIMIT)
    started = time.process_time()
    try:
        model(data["grade"], x, data["id"], cov_struct=sm.cov_struct.GlobalOddsRatio(kind)).fit()
    except TimeoutError:
        return f"> {LIMIT} s"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return duration(time.process_time() - started)


def _ordgee(data, formula, structure):
    code = f"""
        d <- read.csv(file("stdin")); d$grade <- ordered(d$grade); library(geepack)
        fit <- function() ordgee({formula}, id = id, data = d, corstr = "{structure}")
        runs <- if (nrow(d) < 1000) 10 else 1
        if (runs > 1) invisible(fit())
        cat(sum(system.time(for (run in 1:runs) fit())[1:2]) / runs)
    """
    table = data.to_csv(index=False)
    done = subprocess.run(["Rscript", "-e", code], input=table, capture_output=True, text=True)
    return "fails" if done.returncode else duration(float(done.stdout))


def large():
    """Six clusters of 1,500."""
    data, terms = panel([1500] * 6, 4)
    for family, outcome in (("binomial", "y"), ("ordinal", "grade"), ("nominal", "grade")):
        started = time.process_time()
        options = {"groups": "id", "family": family, "corr": gee.OddsRatios()}
        gee.fit(f"{outcome} ~ {terms}", data, **options).tidy()
        print(family, duration(time.process_time() - started))


if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    {"coverage": coverage, "speed": speed, "large": large}[sys.argv[1]]()
