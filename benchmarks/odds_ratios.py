"""gee.OddsRatios: `python benchmarks/odds_ratios.py speed` or `large`."""

import signal
import subprocess
import sys
import time
import timeit
import warnings
from functools import partial

from studies import duration, header, panel, row

import gee

LIMIT = 6  # Seconds, for statsmodels.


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
    {"speed": speed, "large": large}[sys.argv[1]]()
