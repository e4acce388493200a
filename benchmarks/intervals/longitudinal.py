"""Repeated visits: correlations, variances, odds ratios, the MMRM and imputation."""

from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import special

import gee

from .runner import Study, limits

TITLE = "Repeated visits"
BY_VISIT = {"groups": "id", "time": "visit"}
ODDS_RATIO = 4.0


def correlation(visits):
    """It falls from 0.6 towards 0.3 with the lag."""
    lag = np.abs(np.subtract.outer(np.arange(visits), np.arange(visits)))
    return np.where(lag == 0, 1, 0.3 + 0.5 * 0.6**lag)


def trial(rng, subjects, visits, growth=0.0, leaving=0.0, selective=False):
    """Two arms with no effect.

    The standard deviation is 1 + `growth` a visit. About the share `leaving` drop out after each
    visit; if `selective`, those with high outcomes in one arm, and low ones in the other.
    """
    visit = np.arange(visits)
    noise = rng.normal(size=(subjects, visits)) @ np.linalg.cholesky(correlation(visits)).T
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


selective_trial = partial(trial, visits=4, growth=0.3, leaving=0.12, selective=True)


def unstructured(rng, subjects):
    data = trial(rng, subjects, 6, leaving=0.07)
    result = gee.fit("y ~ baseline + arm * visit", data, corr="unstructured", **BY_VISIT)
    return {
        "Coefficients": limits(result, [0, 0.5, 0, 0, 0]),
        "The first visit's correlations": limits(
            result.alpha_estimates(), correlation(6)[0, 1:], slice(5)
        ),
    }


def autoregressive(rng, subjects):
    """Fitted in continuous time, as each subject has five visits at times of their own."""
    times = rng.uniform(0.3, 1.7, (subjects, 5)).cumsum(axis=1)
    matrices = 0.6 ** np.abs(times[:, :, None] - times[:, None])
    y = np.linalg.cholesky(matrices) @ rng.normal(size=(subjects, 5, 1))
    ids = np.repeat(np.arange(subjects), 5)
    data = pd.DataFrame({"id": ids, "arm": ids % 2, "t": times.ravel(), "y": y.ravel()})
    result = gee.fit("y ~ arm * t", data, groups="id", time="t", corr="car1")
    return {
        "Coefficients": limits(result, 0),
        "α": limits(result.alpha_estimates(), 0.6),
        "φ": limits(result.dispersion_estimates(), 0),
    }


def dispersion(rng, subjects):
    data = trial(rng, subjects, 4, growth=0.2, leaving=0.07)
    options = {"corr": "ar1", "dispersion": "~ arm + C(visit)"}
    result = gee.fit("y ~ baseline + arm * C(visit)", data, **options, **BY_VISIT)
    logs = result.dispersion_estimates()
    return {
        "The last coefficient": limits(result, 0, -1),
        "The arms' variance ratio": limits(logs, 0, 1),
        "The visits' variance ratios": limits(logs, 2 * np.log([1.2, 1.4, 1.6]), slice(2, None)),
    }


@cache
def _joint(mu):
    """The patterns of binary outcomes, and their chances, scaled in turn to each pair's table."""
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


def odds_ratios(rng, subjects, structure):
    """Any two of four binary visits have the same odds ratio."""
    y = np.empty((subjects, 4), int)
    for arm in (0, 1):
        patterns, chances = _joint(tuple(special.expit(0.5 * arm - 0.2 * np.arange(4))))
        y[arm::2] = rng.choice(patterns, subjects // 2, p=chances)
    ids, visit = np.divmod(np.arange(y.size), 4)
    data = pd.DataFrame({"id": ids, "arm": ids % 2, "visit": visit, "y": y.ravel()})
    options = {"family": "binomial", "corr": gee.OddsRatios(structure)}
    result = gee.fit("y ~ arm + visit", data, **options, **BY_VISIT)
    return {
        "Coefficients": limits(result, [0, 0.5, -0.2]),
        "Odds ratios": limits(result.alpha_estimates(), ODDS_RATIO),
    }


def mmrm(rng, subjects):
    result = gee.mmrm("y ~ baseline + arm * C(visit)", selective_trial(rng, subjects), **BY_VISIT)
    last = result.means("arm", at={"visit": 3})
    return {
        "Means at the last visit": limits(last, 0),
        "Their difference": limits(last.contrast(), 0),
        "Variances": limits(result.dispersion_estimates(), 2 * np.log(1 + 0.3 * np.arange(4))),
        "The first visit's correlations": limits(
            result.alpha_estimates(), correlation(4)[0, 1:], slice(3)
        ),
    }


def imputed(rng, subjects):
    """`tipping_point` is `impute`, an ANCOVA of each frame and `pool`, in much less time."""
    model = gee.mmrm("y ~ (baseline + arm) * C(visit)", selective_trial(rng, subjects), **BY_VISIT)
    found = gee.tipping_point(model, 20, arm="arm", reference=0, deltas=[0], seed=rng)
    return {"The pooled difference": limits(found.tidy(), 0)}


def pooled(rng, subjects):
    """The second visit is often missing after a high first one, and is imputed five times."""
    arm = np.arange(subjects) % 2
    first = rng.normal(size=subjects)
    second = 0.5 * arm + 0.6 * first + 0.8 * rng.normal(size=subjects)
    seen = rng.random(subjects) < special.expit(1 - first)
    x = np.column_stack([np.ones(subjects), arm, first])
    beta, (squares,), *_ = np.linalg.lstsq(x[seen], second[seen])
    spread = np.linalg.cholesky(np.linalg.inv(x[seen].T @ x[seen]))
    ids, visit = np.divmod(np.arange(2 * subjects), 2)
    fits = []
    for _ in range(5):
        sd = np.sqrt(squares / rng.chisquare(seen.sum() - 3))
        drawn = rng.normal(x @ (beta + sd * spread @ rng.normal(size=3)), sd)
        y = np.column_stack([first, np.where(seen, second, drawn)]).ravel()
        data = pd.DataFrame({"id": ids, "visit": visit, "arm": arm[ids], "y": y})
        fits.append(gee.fit("y ~ arm * visit", data, **BY_VISIT))
    result = gee.pool(fits)
    return {
        "Coefficients": limits(result, [0, 0, 0, 0.5]),
        "Means": limits(result.means("arm", at={"visit": 1}), [0, 0.5]),
    }


STUDIES = [
    Study("unstructured", "six visits, with dropout", unstructured, (30, 200), 1000),
    Study("car1", "irregular times", autoregressive, (20, 200), 1000),
    Study("dispersion", "a variance that grows", dispersion, (30, 200)),
    Study(
        "odds-ratio",
        "binary, exchangeable",
        partial(odds_ratios, structure="exchangeable"),
        (20, 200),
        1000,
    ),
    Study(
        "odds-ratios",
        "binary, unstructured",
        partial(odds_ratios, structure="unstructured"),
        (20, 200),
        2000,
    ),
    Study("mmrm", "38% leave, as their outcomes decide", mmrm, (30, 200)),
    Study("impute", "the same trial, 20 imputations", imputed, (30, 100), 1000),
    Study("pool", "30% missing, 5 imputations", pooled, (30, 200), 1000),
]
