"""The weights of any call, and how each cluster moves those that are estimated."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from composition.calls import BY_VISIT, HISTORY, LEAVING


@dataclass(frozen=True)
class Weights:
    """Each row's weight, and the slope of its log in each cluster's multiplicity."""

    values: np.ndarray
    slopes: np.ndarray

    def __mul__(self, other):
        return Weights(self.values * other.values, self.slopes + other.slopes)

    def __invert__(self):
        return Weights(1 / self.values, -self.slopes)

    def capped(self, cap):
        return Weights(np.minimum(self.values, cap), self.slopes * (self.values <= cap)[:, None])

    def products(self, factors):
        """For each row, the product over the rows that `factors` marks."""
        return Weights(np.exp(factors @ np.log(self.values)), factors @ self.slopes)


def cluster_numbers(call):
    data = call.data
    if call.has("no groups"):
        return np.arange(len(data))
    return data.groupby(["id", "doctor"] if call.has("crossed") else "id").ngroup().to_numpy()


def known(call, values):
    values = np.ones(len(call.data)) * np.asarray(values)
    return Weights(values, np.zeros((len(values), cluster_numbers(call).max() + 1)))


def chances(call, event, covariates, weights, of=None):
    """Each row's chance of its own outcome, or of `of`, from a weighted logistic regression."""
    x = np.nan_to_num(np.column_stack([np.ones(len(event)), *covariates]).astype(float))
    y = np.asarray(event, float)
    weights = np.asarray(weights, float)
    beta = np.zeros(x.shape[1])
    for _ in range(10):
        p = special.expit(x @ beta)
        inverse = np.linalg.inv(x.T * (weights * p * (1 - p)) @ x)
        scores = x * (weights * (y - p))[:, None]
        beta += inverse @ scores.sum(axis=0)
    shifts = pd.DataFrame(scores).groupby(cluster_numbers(call)).sum().to_numpy() @ inverse
    y = y if of is None else np.full(len(y), of)
    return Weights(np.where(y, p, 1 - p), (y - p)[:, None] * (x @ shifts.T))


def same_person(data, until_now):
    same = np.equal.outer(*[data["person"].to_numpy()] * 2)
    return same & np.greater_equal.outer(*[data["t"].to_numpy()] * 2) if until_now else same


def given_weights(call):
    data = call.data
    sampled = call.has("unstated", "probability", "att")
    return known(call, data["u"] ** sampled * data["copies"] ** call.has("frequency"))


def chance_of_arm(call, of=None):
    data = call.data
    decides = call.has("crossed", "no groups") | ~data["id"].duplicated()
    weights = decides * data["u"] ** call.has("att")
    return chances(call, data["arm"] == "drug", [data["z"]], weights, of)


def overlap(call):
    return chance_of_arm(call, of=0) * chance_of_arm(call, of=1)


def treatment_weights(call):
    data = call.data
    if call.has("propensity"):
        return ~chance_of_arm(call)
    if call.has("att"):
        return ~chance_of_arm(call) * chance_of_arm(call, of=1)
    if call.has("overlap"):
        return ~chance_of_arm(call) * overlap(call)
    if not call.has("history"):
        return known(call, 1)
    seen = data["y"].notna()
    before = data.groupby("id")["dose"].shift(fill_value=0)
    confounded = chances(call, data["dose"], [data["z"], before, data["t"] == 1], seen)
    ratio = chances(call, data["dose"], [], seen) * ~confounded
    return ratio.products(same_person(data, until_now=True)).capped(HISTORY.truncate)


def dropout_weights(call):
    data = call.data
    copies = data["copies"] ** call.has("frequency")
    if call.has("lost"):
        return ~chances(call, data["y"].notna(), [data["z"]], copies)
    if not call.has(*LEAVING):
        return known(call, 1)
    before = data.groupby("person")["signal"].shift()
    at_risk = before.notna().to_numpy()
    each = chances(call, data["y"].notna(), [before], at_risk * copies)
    weights = ~each.products(same_person(data, until_now=call.has(*BY_VISIT)) & at_risk)
    return weights.capped(call.options["dropout"].truncate) if call.has("capped") else weights


def fit_weights(call):
    return given_weights(call) * treatment_weights(call) * dropout_weights(call)


def mean_weights(call, column=None):
    """What each row counts for in a mean. `column` replaces the fit's `weights`."""
    data = call.data
    seen = data["y"].notna()
    weights = given_weights(call)
    if column:
        weights = known(call, data[column] * data["copies"] ** call.has("frequency"))
    if call.has("cbind"):
        trials = data["trials"].where(seen)
        weights *= known(call, trials.fillna(trials.groupby(data["id"]).transform("mean")))
    if call.has("att") and not column:
        weights *= known(call, data["arm"] == "drug")
    if call.has("overlap") and not column:
        weights *= overlap(call)
    if call.has("history") and call.has(*LEAVING):
        weights *= dropout_weights(call) * known(call, seen)
    return weights
