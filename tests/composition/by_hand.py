"""The equation, sandwich and means of any call, written densely from the methods pages."""

import numpy as np
import pandas as pd
from scipy import special, stats

from composition.calls import BY_VISIT, CATEGORIES, ESTIMATED, LEAVING, VISITS
from composition.weights_by_hand import cluster_numbers, fit_weights, given_weights, mean_weights

NAMES = ["Intercept", "arm[T.drug]", "old", "t", "x", "leaflet", "arm[T.drug]:old"]
NOT_DENSE = {"firth", "absorbed", *CATEGORIES}
PLACES = ["id", "doctor", "stratum", "copies"]


def columns(data):
    drug = data["arm"] == "drug"
    own = [np.ones(len(data)), drug, data["old"], data["t"], data["x"], data["leaflet"]]
    return np.column_stack([*own, drug * data["old"]]).astype(float)


def mean_and_slope(call, data, beta):
    """Each row's μ, and its derivative in β."""
    x = columns(data)
    offset = call.has("offset") * data["o"] + call.has("exposure") * np.log(data["days"])
    mu, slope = inverse_link(call, x @ beta + offset.to_numpy())
    return mu, x * slope[:, None]


def inverse_link(call, eta):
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


def correlation(call, alpha, places, mu):
    t, wing, room, person = places.T
    lag = np.abs(t[:, None] - t)

    def same(labels):
        return labels[:, None] == labels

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
        matrix = np.where(same(room), alpha[0], np.where(same(wing), alpha[1], alpha[2]))
    elif call.has("decay"):
        matrix = alpha[0] * alpha[1] ** lag
    elif call.has("periods"):
        matrix = np.where(same(person), alpha[2], np.where(lag == 0, alpha[0], alpha[1]))
    else:
        common = alpha[0] if call.has("exchangeable") else 0.3 * call.has("fixed")
        matrix = np.full(lag.shape, common)
    np.fill_diagonal(matrix, 1)
    return matrix


def plackett(ratio, mu):
    s = 1 + np.add.outer(mu, mu) * (ratio - 1)
    product = np.outer(mu, mu)
    both = 2 * ratio * product / (s + np.sqrt(s**2 - 4 * ratio * (ratio - 1) * product))
    return (both - product) / np.sqrt(product * np.outer(1 - mu, 1 - mu))


def fits_people(call):
    return call.has("decay") or (call.has("maee") and call.has("exchangeable", "nested"))


def as_people(data):
    """A row for each of the people whom a row of counts stands for."""
    people = data.loc[data.index.repeat(data["trials"])]
    events = people.groupby(level=0).cumcount() < people["y"]
    return people.assign(y=events.astype(float), trials=1)


class Dense:
    """A call's equation at the result's own β, α and variance function.

    Attributes:
        breads: Each cluster's expected derivative.
        step: What Fisher scoring would still add to β.
        shifts: Each cluster's influence on β, also through any estimated weights.
    """

    def __init__(self, call, result, beta):
        self.call = call
        self.beta = beta
        self._clusters = call.data.groupby(cluster_numbers(call))[PLACES].first()
        self._copies = self._clusters["copies"].to_numpy() ** call.has("frequency")
        weights = fit_weights(call)
        data = call.data.assign(weight=weights.values, cluster=cluster_numbers(call))
        data["row"] = np.arange(len(data))
        # Weights for each observation act on the residuals, over all the scheduled visits.
        if not call.has("lost", *BY_VISIT) or call.has("history"):
            data = data.dropna(subset="y")
        if call.has("cbind") and fits_people(call):
            data = as_people(data)
        # The classic sandwich for dropout alone has expected derivatives, and so no W in its bread.
        expected = call.has("lost", *LEAVING) and not call.has("capped", "strata", *ESTIMATED)
        in_bread = data["weight"].where(data["y"].notna(), 0)
        if expected and call.has("lost", *BY_VISIT):
            in_bread = given_weights(call).values
        terms, self.breads = self._terms(result, data.assign(in_bread=in_bread))
        self.inverse = np.linalg.inv(self.breads.sum(axis=0))
        scores = pd.DataFrame(terms).groupby(data["cluster"].to_numpy()).sum().to_numpy(copy=True)
        self.step = self.inverse @ scores.sum(axis=0)
        if expected:
            root = np.sqrt(self._copies)[:, None]
            of_weights = weights.slopes.T
            scores -= of_weights @ np.linalg.lstsq(of_weights / root, scores / root, 1e-9)[0]
        else:
            scores += weights.slopes[data["row"]].T @ terms
        self.shifts = scores @ self.inverse.T

    def _terms(self, result, data):
        call = self.call
        mu, slope = mean_and_slope(call, data, self.beta)
        trials = data["trials"].to_numpy() ** call.has("cbind")
        spread = variance(call, result, mu) / trials / data["w"].to_numpy() ** call.has("precision")
        if call.has("modelled"):
            level, trend = result.dispersion_estimates().params.values
            spread *= np.exp(level + trend * data["t"].to_numpy())
        else:
            spread *= result.dispersion
        d = slope / np.sqrt(spread)[:, None]
        weight = data["weight"].where(data["y"].notna(), 0).to_numpy()
        in_bread = data["in_bread"].to_numpy()
        residual = np.nan_to_num((data["y"].to_numpy() / trials - mu) / np.sqrt(spread))
        alpha = np.ravel(result.alpha)
        places = data[["t", "wing", "room", "person"]].to_numpy()
        terms = np.empty(d.shape)
        breads = []
        for at in data.groupby("cluster").indices.values():
            matrix = correlation(call, alpha, places[at], mu[at])
            left = np.linalg.solve(matrix, d[at])
            terms[at] = left * (weight * residual)[at, None]
            breads.append(left.T * in_bread[at] @ d[at])
        return terms, np.array(breads)

    def covariance(self, shifts):
        """That of estimates with these influences, under the way that the clusters were drawn."""
        call = self.call
        clusters = self._clusters
        shifts = pd.DataFrame(shifts)
        if call.has("crossed"):
            sides = [gram(shifts.groupby(clusters[side]).sum()) for side in ("id", "doctor")]
            return sum(sides) - gram(shifts)
        if call.has("strata"):
            strata = shifts.groupby(clusters["stratum"])
            return sum(len(own) / (len(own) - 1) * gram(own - own.mean()) for _, own in strata)
        return gram(shifts.div(np.sqrt(self._copies), axis=0))

    def corrected(self):
        """The covariance that the call names, for clusters that were drawn independently."""
        if self.call.has("naive"):
            return self.inverse
        if self.call.has("cov=df"):
            count = self._copies.sum()
            return self.covariance(self.shifts) * count / (count - len(self.beta))
        total = self.breads.sum(axis=0)
        without = total - self.breads / self._copies[:, None, None]
        return self.covariance(np.linalg.solve(without, (self.shifts @ total.T)[..., None])[..., 0])

    def mean(self, inside=True, weights=None, **settings):
        """The mean over the rows `inside`, at these settings, and each cluster's influence."""
        call = self.call
        mu, slope = mean_and_slope(call, call.data.assign(**settings), self.beta)
        weights = mean_weights(call, weights)
        share = np.where(inside, weights.values, 0)
        share /= share.sum()
        value = share @ mu
        terms = share * (mu - value)
        of_rows = np.bincount(cluster_numbers(call), terms) + terms @ weights.slopes
        return value, self.shifts @ (share @ slope) + of_rows


def gram(table):
    return table.to_numpy().T @ table.to_numpy()
