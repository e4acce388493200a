"""The equation, weights, sandwich and means of any call, written densely from the methods pages."""

import numpy as np
import pandas as pd
from scipy import special, stats

from composition.calls import CATEGORIES, LEAVING, VISITS

NAMES = ["Intercept", "arm[T.drug]", "old", "t", "x", "leaflet", "arm[T.drug]:old"]


def columns(data, dummies=False):
    drug = data["arm"] == "drug"
    own = [data["t"] > 0, drug, data["old"], data["t"], data["x"], data["leaflet"]]
    own.append(drug * data["old"])
    levels = [data["site"] == "b", data["site"] == "c", data["year"] == 1, data["year"] == 2]
    return np.column_stack(own + levels * dummies).astype(float)


def mean_and_slope(call, data, beta):
    eta = columns(data, len(beta) > len(NAMES)) @ beta
    eta += call.has("offset") * data["o"].values + call.has("exposure") * np.log(data["days"].values)
    if call.has("probit"):
        return special.ndtr(eta), stats.norm.pdf(eta)
    if call.has("binomial", "cbind"):
        return special.expit(eta), special.expit(eta) * special.expit(-eta)
    if call.has("inverse_gaussian"):
        return eta**-0.5, -0.5 * eta**-1.5
    if call.has("poisson", "gamma", "negative_binomial"):
        return np.exp(eta), np.exp(eta)
    return eta, np.ones(len(eta))


def variance(call, result, mu):
    if call.has("binomial", "probit", "cbind"):
        return mu * (1 - mu)
    if call.has("negative_binomial"):
        return mu + result.family.k * mu**2
    return mu ** (call.has("poisson") + 2 * call.has("gamma") + 3 * call.has("inverse_gaussian"))


def correlation(call, alpha, rows, mu):
    t = rows["t"].to_numpy()
    lag = np.abs(t[:, None] - t)

    def same(name):
        return rows[name].to_numpy()[:, None] == rows[name].to_numpy()

    if call.has("unstructured", "odds ratios"):
        full = np.ones((VISITS, VISITS))
        full[np.triu_indices(VISITS, 1)] = alpha
        matrix = full[np.minimum.outer(t, t) - 1, np.maximum.outer(t, t) - 1]
        matrix = plackett(matrix, mu) if call.has("odds ratios") else matrix
    elif call.has("ar1", "car1"):
        matrix = alpha[0] ** lag
    elif call.has("toeplitz"):
        matrix = alpha[lag - 1]
    elif call.has("nested"):
        matrix = np.where(same("room"), alpha[0], np.where(same("wing"), alpha[1], alpha[2]))
    elif call.has("periods"):
        matrix = np.where(same("person"), alpha[2], np.where(lag == 0, alpha[0], alpha[1]))
    else:
        matrix = np.full(lag.shape, alpha[0] if call.has("exchangeable") else 0.3 * call.has("fixed"))
    np.fill_diagonal(matrix, 1)
    return matrix


def plackett(ratio, mu):
    s = 1 + np.add.outer(mu, mu) * (ratio - 1)
    product = np.outer(mu, mu)
    both = 2 * ratio * product / (s + np.sqrt(s**2 - 4 * ratio * (ratio - 1) * product))
    return (both - product) / np.sqrt(product * np.outer(1 - mu, 1 - mu))


def logistic(y, covariates, weights):
    """The fitted chances that y is true."""
    x = np.column_stack([np.ones(len(y)), *covariates]).astype(float)
    y, weights = np.asarray(y, float), np.asarray(weights, float)
    p = np.full(len(y), 0.5)
    beta = np.zeros(x.shape[1])
    for _ in range(12):
        beta += np.linalg.solve(x.T * (weights * p * (1 - p)) @ x, x.T @ (weights * (y - p)))
        p = special.expit(x @ beta)
    return p


def chance_of_drug(call):
    first = call.data.drop_duplicates("id").set_index("id")
    weights = first["u"] ** call.has("att")
    chance = pd.Series(logistic(first["arm"] == "drug", [first["z"]], weights), first.index)
    return call.data["id"].map(chance)


def given_weights(call):
    data = call.data
    sampled = call.has("unstated", "probability", "att")
    return data["u"] ** sampled * data["copies"] ** call.has("frequency")


def treatment_weights(call):
    data = call.data
    if call.has("propensity", "att"):
        p = chance_of_drug(call)
        return p ** call.has("att") / p.where(data["arm"] == "drug", 1 - p)
    if not call.has("history"):
        return 1.0
    rows = data.dropna(subset="y")
    before = rows.groupby("id")["dose"].shift(fill_value=0)
    p = logistic(rows["dose"], [rows["z"], before, rows["t"] == 1], np.ones(len(rows)))
    share = rows["dose"].mean()
    ratio = pd.Series(np.where(rows["dose"], share / p, (1 - share) / (1 - p)), rows.index)
    return ratio.groupby(rows["id"]).cumprod().reindex(data.index)


def dropout_weights(call):
    data = call.data
    if not call.has(*LEAVING):
        return 1.0
    before = data.groupby("person")["signal"].shift().dropna()
    stays = data["y"].notna()[before.index]
    copies = (data["copies"] ** call.has("frequency"))[before.index]
    p = logistic(stays, [before], copies)
    chance = pd.Series(np.where(stays, p, 1 - p), before.index).reindex(data.index, fill_value=1)
    chance = chance.groupby(data["person"])
    return 1 / (chance.cumprod() if call.has("dropout") else chance.transform("prod"))


def clusters_of(call, data):
    if call.has("no groups"):
        return data.groupby(data.index)
    return data.groupby(["id", "doctor"] if call.has("crossed") else "id")


def scores_and_bread(call, result, beta):
    """Each cluster's term of the equation, and the sum of their expected derivatives."""
    data = call.data.assign(
        weight=given_weights(call) * treatment_weights(call) * dropout_weights(call)
    )
    # Weights for each observation act on the residuals, over all the scheduled visits.
    data = data if call.has("dropout") and not call.has("history") else data.dropna(subset="y")
    mu, slope = mean_and_slope(call, data, beta)
    trials = data["trials"] ** call.has("cbind")
    spread = variance(call, result, mu) / trials / data["w"] ** call.has("precision")
    if call.has("modelled"):
        spread *= np.exp(result.dispersion_estimates().params.values[1] * data["t"])
    root = np.sqrt(spread.to_numpy())
    d = columns(data, len(beta) > len(NAMES)) * (slope / root)[:, None]
    residual = ((data["y"] / trials - mu) / root * data["weight"]).fillna(0).to_numpy()
    weight = data["weight"].fillna(0).to_numpy()
    alpha = np.ravel(result.alpha)
    scores, bread = {}, 0
    for label, at in clusters_of(call, data).indices.items():
        left = np.linalg.solve(correlation(call, alpha, data.iloc[at], mu[at]), d[at]).T
        scores[label] = left @ residual[at]
        bread = bread + left * weight[at] @ d[at]
    return pd.DataFrame(scores).T, bread


def squares(call, shifts):
    """The covariance from each cluster's influence, under the way that clusters were drawn."""
    data = call.data

    def gram(values):
        return values.to_numpy().T @ values.to_numpy()

    def of_cluster(name):
        return (data if call.has("no groups") else data.groupby("id").first())[name][shifts.index]

    if call.has("crossed"):
        sides = (gram(shifts.groupby(level=side).sum()) for side in (0, 1))
        return sum(sides) - gram(shifts)
    if call.has("strata"):
        strata = shifts.groupby(of_cluster("stratum"))
        return sum(len(own) / (len(own) - 1) * gram(own - own.mean()) for _, own in strata)
    return gram(shifts.div(np.sqrt(of_cluster("copies") ** call.has("frequency")), axis=0))


def population(call):
    """The rows that a mean is over, with their weights."""
    data = call.data
    weights = given_weights(call) * data["trials"] ** call.has("cbind")
    if call.has("att"):
        weights = weights * (data["arm"] == "drug")
    if call.has("history") and call.has(*LEAVING):
        weights = (weights * dropout_weights(call)).where(data["y"].notna(), 0)
    return data, weights
