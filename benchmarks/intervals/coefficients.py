"""Coefficients and predictions for each kind of outcome."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import gee

from . import outcomes
from .outcomes import clustered, lognormal_sizes
from .runner import Limits, Study, limits

TITLE = "Each kind of outcome"
SLOPES = [0.4, 0.2]
NEW_ROW = pd.DataFrame({"treat": [1], "x": [1.0]})


def trial(rng, clusters, draw, inverse, intercept, **options):
    """Half of some very unequal clusters are treated, and each row has a covariate."""
    ids, noise = clustered(rng, lognormal_sizes(rng, clusters), 0.15)
    treat = ids % 2
    x = rng.uniform(-1.7, 1.7, len(ids))
    y = draw(inverse(intercept + SLOPES[0] * treat + SLOPES[1] * x), noise)
    data = pd.DataFrame({"id": ids, "treat": treat, "x": x, "y": y})
    result = gee.fit("y ~ treat + x", data, groups="id", corr="exchangeable", **options)
    return {
        "Coefficients": limits(result, [intercept, *SLOPES]),
        "A prediction": limits(result.predict(NEW_ROW), inverse(intercept + sum(SLOPES))),
    }


def trial_of(name, design, draw, inverse, intercept, runs=2000, **options):
    run = partial(trial, draw=draw, inverse=inverse, intercept=intercept, **options)
    return Study(name, design, run, (12, 100), runs)


def categories(rng, subjects, family, corr="exchangeable"):
    """Three categories at four visits."""
    ids, noise = clustered(rng, np.full(subjects, 4), 0.5)
    t = np.tile(np.arange(4), subjects)

    def cumulative(arm, t):
        eta = 0.5 * arm - 0.2 * t
        if family == "ordinal":
            return special.expit(np.array([-0.8, 0.6]) - eta[:, None])
        return special.softmax(np.outer(eta, [0, 0.5, 1]), axis=1).cumsum(axis=1)[:, :2]

    y = (special.ndtr(noise)[:, None] > cumulative(ids % 2, t)).sum(axis=1)
    data = pd.DataFrame({"id": ids, "arm": ids % 2, "t": t, "y": y})
    result = gee.fit("y ~ arm + t", data, groups="id", time="t", family=family, corr=corr)
    truth = [-0.8, 0.6, 0.5, -0.2] if family == "ordinal" else [0, 0.25, -0.1, 0, 0.5, -0.2]
    chances = np.diff(cumulative(1, np.array([3]))[0], prepend=0, append=1)
    predicted = result.predict(pd.DataFrame({"arm": [1], "t": [3]}))
    return {"Coefficients": limits(result, truth), "Predicted chances": limits(predicted, chances)}


def rare_events(rng, clusters, family):
    """Clusters of five, in which the treated arm often has no events."""
    ids, noise = clustered(rng, np.full(clusters, 5), 0.3)
    if family == "binomial":
        y = outcomes.binary(special.expit(-1.4 - 2 * (ids % 2)), noise)
    else:
        y = outcomes.poisson(np.exp(-1.4 - 2 * (ids % 2)), noise)
    data = pd.DataFrame({"id": ids, "treat": ids % 2, "y": y})
    options = {"groups": "id", "family": family, "corr": "exchangeable", "penalty": "firth"}
    return {"Coefficients": limits(gee.fit("y ~ treat", data, **options), [-1.4, -2])}


def many_outcomes(rng, subjects):
    """Four outcomes at four visits, with a tenth of the values missing."""
    ids = np.repeat(np.arange(subjects), 4)
    values = rng.normal(size=(subjects, 4))[ids] + rng.normal(size=(len(ids), 4))
    values[rng.random(values.shape) < 0.1] = np.nan
    data = pd.DataFrame({"id": ids, "treat": ids % 2})
    result = gee.fit_many("~ treat", data, outcomes=values, groups="id", corr="exchangeable")
    return {"Each outcome's effect": limits(result.tidy(), 0, slice(1, None, 2), np.mean)}


def discoveries(rng, subjects, count=100):
    """A tenth of some correlated outcomes have an effect of about four standard errors."""
    ids = np.repeat(np.arange(subjects), 4)
    truth = (np.arange(count) < count / 10) * 4 * np.sqrt(6 / subjects)
    own = rng.normal(size=(subjects, count)) + 0.5 * rng.normal(size=(subjects, 1))
    values = rng.normal(own[ids] + np.outer(ids % 2, truth))
    data = pd.DataFrame({"id": ids, "treat": ids % 2})
    table = gee.fit_many("~ treat", data, outcomes=values, groups="id").tidy(adjust="fdr")[1::2]
    found = table["p_value"].to_numpy() <= 0.05

    def share(hits):
        return hits.mean() if len(hits) else 1.0

    zeros = np.zeros(found.sum())
    return {
        "The discoveries' intervals": limits(table, truth[found], found, share),
        "Discoveries that are true": Limits(zeros, zeros + np.inf, truth[found], share),
    }


STUDIES = [
    trial_of("gaussian", "very unequal clusters", outcomes.normal, np.positive, 0),
    trial_of("binary", "the same", outcomes.binary, special.expit, -0.6, family="binomial"),
    trial_of(
        "risk-ratio",
        "the same, with a log link",
        outcomes.binary,
        np.exp,
        -1.4,
        1000,
        family="binomial",
        link="log",
    ),
    trial_of("poisson", "overdispersed counts", outcomes.geometric, np.exp, 1, family="poisson"),
    trial_of(
        "negative-binomial",
        "the same counts",
        outcomes.geometric,
        np.exp,
        1,
        2000,
        family="negative_binomial",
    ),
    trial_of("gamma", "skewed amounts", outcomes.gamma, np.exp, 1, 1000, family="gamma"),
    trial_of("tweedie", "costs, 30% zero", outcomes.costs, np.exp, 1, family=gee.Tweedie(1.5)),
    Study("ordinal", "four visits", partial(categories, family="ordinal"), (30, 200), 1000),
    Study(
        "ordinal-ratios",
        "unstructured odds ratios",
        partial(categories, family="ordinal", corr=gee.OddsRatios("unstructured")),
        (20, 200),
        1000,
    ),
    Study("nominal", "four visits", partial(categories, family="nominal"), (30, 200), 1000),
    Study(
        "nominal-ratios",
        "unstructured odds ratios",
        partial(categories, family="nominal", corr=gee.OddsRatios("unstructured")),
        (30, 200),
        1000,
    ),
    Study("firth-binary", "rare events", partial(rare_events, family="binomial"), (10, 100), 1000),
    Study("firth-counts", "rare events", partial(rare_events, family="poisson"), (10, 100), 1000),
    Study("fit-many", "missing values", many_outcomes, (12, 100), 1000),
    Study("fdr", "100 outcomes", discoveries, (12, 60), 1000),
]
