"""Trials with repeated visits: MMRM's speed beside R's, and the coverage of 95% intervals.

python benchmarks/longitudinal.py speed|unstructured|dispersion|dropout|imputation [runs]

`speed` needs Rscript on the PATH, with the package mmrm.
"""

import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special
from studies import duration, header, row

import gee

BY_VISIT = {"groups": "id", "time": "visit"}


def trial(rng, subjects, visits, growth=0.0, leaving=0.0, selective=False):
    """Two arms with no effect. The correlation falls from 0.6 towards 0.3 with the lag.

    The standard deviation is 1 + `growth` a visit. About the share `leaving` drop out after each
    visit; if `selective`, those with high outcomes in one arm, and low ones in the other.
    """
    visit = np.arange(visits)
    lag = np.abs(visit[:, None] - visit)
    correlation = np.where(lag == 0, 1, 0.3 + 0.5 * 0.6**lag)
    noise = rng.normal(size=(subjects, visits)) @ np.linalg.cholesky(correlation).T
    arm = np.arange(subjects) % 2
    baseline = rng.normal(size=subjects)
    odds = special.logit(leaving) + selective * (2 * arm[:, None] - 1) * noise[:, :-1]
    stays = rng.random((subjects, visits - 1)) >= special.expit(odds)
    seen = np.cumprod(np.c_[np.ones(subjects), stays], axis=1) > 0
    columns = {
        "id": np.repeat(np.arange(subjects), visits),
        "visit": np.tile(visit, subjects),
        "arm": np.repeat(arm, visits),
        "baseline": np.repeat(baseline, visits),
        "noise": noise.ravel(),
        "y": (0.5 * baseline[:, None] + noise * (1 + growth * visit)).ravel(),
    }
    return pd.DataFrame(columns)[seen.ravel()]


def speed(runs):
    """The CPU time of a fit with the df of all its coefficients. 5% leave after each visit."""
    header("Subjects × visits", "df", "gee", "R's mmrm", "Ratio", "Largest gap in SE", "in df")
    for subjects, visits in [(300, 6), (2_000, 8)]:
        data = trial(np.random.default_rng(0), subjects, visits, growth=0.2, leaving=0.05)
        for cov, method in [("naive", "Satterthwaite"), ("kr", "Kenward-Roger")]:

            def fit(data=data, cov=cov):
                return gee.mmrm("y ~ baseline + arm * C(visit)", data, cov=cov, **BY_VISIT).tidy()

            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "data.csv"
                data.to_csv(path, index=False)
                command = ["Rscript", Path(__file__).with_name("mmrm_peer.R"), path, method]
                printed = subprocess.run(command, capture_output=True, check=True).stdout
            theirs, *table = np.array(printed.split(), float)
            ours = min(timeit.repeat(fit, timer=time.process_time, number=1, repeat=runs))
            ratios = fit()[["std_error", "df"]].to_numpy().T / np.reshape(table, (3, -1))[1:]
            gaps = [f"{gap:.0e}" for gap in np.abs(ratios - 1).max(axis=1)]
            times = duration(ours), duration(theirs), f"{theirs / ours:.1f}×"
            row(f"{subjects:,} × {visits}", method, *times, *gaps)


def tally(runs, seed, simulate, estimators):
    """Each estimator's bias and coverage for its last estimate, whose truth is zero, as text."""
    rng = np.random.default_rng(seed)
    rows = []
    for _ in range(runs):
        try:
            results = estimators(simulate(rng))
        except gee.ConvergenceError:
            continue
        limits = [each.tidy()[["estimate", "conf_low", "conf_high"]].iloc[-1] for each in results]
        rows.append([(estimate, low <= 0 <= high) for estimate, low, high in limits])
    bias, coverage = np.mean(rows, axis=0).T
    return [f"{each:z.3f}" for each in bias], [f"{100 * c:.1f}" for c in coverage], runs - len(rows)


def unstructured(runs):
    """The difference in slopes of 30 subjects over 6 visits, with and without the allowance."""
    header("Outcome", "`kc`, %", "Default, %", "Failed")
    fanning = {"growth": 0.2, "leaving": 0.07}
    cases = [
        ("Gaussian", {}, {}),
        ("Growing variance, dropout", fanning, {}),
        ("The same, with `dispersion`", fanning, {"dispersion": "~ C(visit)"}),
        ("Binary", {}, {"family": "binomial"}),
    ]
    for seed, (name, design, options) in enumerate(cases):

        def estimators(data, options=options):
            formula = f"{'I(noise > 0)' if 'family' in options else 'y'} ~ baseline + arm * visit"
            result = gee.fit(formula, data, corr="unstructured", **BY_VISIT, **options)
            return [result.with_cov("kc"), result]

        simulate = partial(trial, subjects=30, visits=6, **design)
        _, coverage, failed = tally(runs, seed, simulate, estimators)
        row(name, *coverage, failed)


def dispersion(runs):
    """Log variances over 4 visits, of which the last is 2.56 times the first."""
    header("Subjects", "Formula: last visit, %", "Formula: arm, %", "MMRM: last visit, %")
    truth = 2 * np.log(1.6)
    for subjects in [30, 200]:

        def estimators(data):
            formula = "y ~ baseline + arm * C(visit)"
            options = {"corr": "ar1", "dispersion": "~ arm + C(visit)", "cov": "robust"}
            logs = gee.fit(formula, data, **BY_VISIT, **options).dispersion_estimates()
            by_reml = gee.mmrm(formula, data, **BY_VISIT).dispersion_estimates()
            last = [each.transform(lambda b: b[-1] - truth) for each in (logs, by_reml)]
            return [last[0], logs.select("arm"), last[1]]

        simulate = partial(trial, subjects=subjects, visits=4, growth=0.2, leaving=0.07)
        row(subjects, *tally(runs, subjects, simulate, estimators)[1])


def dropout(runs):
    """The difference at the last of 4 visits, where the previous outcome decides who leaves."""
    names = ["`fit`, unstructured", "with `dispersion`", "`mmrm`"]
    header("Subjects", *(f"{name}: {what}" for name in names for what in ("bias", "%")), "Failed")
    for subjects in [30, 200]:

        def estimators(data):
            formula = "y ~ baseline + C(visit) + C(visit):arm"
            fit = partial(gee.fit, formula, data, corr="unstructured", **BY_VISIT)
            return [fit(), fit(dispersion="~ C(visit)"), gee.mmrm(formula, data, **BY_VISIT)]

        design = {"visits": 4, "growth": 0.3, "leaving": 0.12, "selective": True}
        simulate = partial(trial, subjects=subjects, **design)
        bias, coverage, failed = tally(runs, subjects, simulate, estimators)
        row(subjects, *(cell for pair in zip(bias, coverage, strict=True) for cell in pair), failed)


def imputation(runs):
    """The same trials with 20 imputations, and an ANCOVA of the last visit."""
    header("Subjects", "Imputed from", "Bias", "Coverage, %", "Failed")
    cases = [(30, {}), (100, {}), (100, {"by": "arm"})]
    for seed, (subjects, options) in enumerate(cases):
        seeds = np.random.default_rng(seed + len(cases))

        def estimators(data, options=options, seeds=seeds):
            model = gee.mmrm("y ~ (baseline + arm) * C(visit)", data, **BY_VISIT, **options)
            # It is gee.impute, an ANCOVA of each frame and gee.pool, in a fraction of the time.
            found = gee.tipping_point(model, 20, arm="arm", reference=0, deltas=[0], seed=seeds)
            return [found]

        design = {"visits": 4, "growth": 0.3, "leaving": 0.12, "selective": True}
        simulate = partial(trial, subjects=subjects, **design)
        bias, coverage, failed = tally(runs, seed, simulate, estimators)
        chosen = ", ".join(f'`{name}="{value}"`' for name, value in options.items())
        row(subjects, chosen or "unstructured", *bias, *coverage, failed)


if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    studies = {speed: 20, unstructured: 2000, dispersion: 1000, dropout: 1000, imputation: 1500}
    study = {each.__name__: each for each in studies}[sys.argv[1]]
    study(int(sys.argv[2]) if sys.argv[2:] else studies[study])
