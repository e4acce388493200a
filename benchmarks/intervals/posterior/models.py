"""Models to calibrate: a design, a NumPyro prior for its mean, and its outcomes.

The outcomes have the right mean, and are joined within clusters by a normal copula.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special, stats

from .gibbs import Linear


@dataclass(frozen=True)
class Model:
    """`mean` samples the priors and returns each row's mean. `shown` labels some of its sites."""

    groups: np.ndarray
    mean: Callable[[], jax.Array]
    shown: dict[str, str]
    correlation: Callable[[np.ndarray], np.ndarray]  # Of rows so far apart.
    family: str = "gaussian"
    linear: Linear | None = None  # The same mean and priors, for the Gibbs sampler.
    corr = "exchangeable"
    positive = ("sigma", "ed50")

    def outcomes(self, mu, rng):
        noise = []
        for size in np.bincount(self.groups):
            lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
            matrix = np.where(lags == 0, 1, self.correlation(lags))
            noise.append(np.linalg.cholesky(matrix) @ rng.normal(size=size))
        noise = np.concatenate(noise)
        if self.family == "binomial":
            return 1 * (special.ndtr(noise) < mu)
        if self.family == "poisson":  # The variance is μ + μ²/2.
            return stats.nbinom.ppf(special.ndtr(noise), 2, 2 / (2 + mu)).astype(int)
        return mu + noise

    def likelihood(self, mu, y, power=1.0):
        """The one that a user would write for independent rows."""
        if self.family == "gaussian":
            distribution = dist.Normal(mu, numpyro.sample("sigma", dist.HalfNormal(2)))
        else:
            distribution = dist.Bernoulli(mu) if self.family == "binomial" else dist.Poisson(mu)
        with numpyro.handlers.scale(scale=power):
            numpyro.sample("y", distribution, obs=y)


def normal(name, sd, mean=0.0, shape=()):
    return numpyro.sample(name, dist.Normal(mean, sd).expand(shape))


def emax(subjects):
    subject, visit = np.divmod(np.arange(subjects * 4), 4)
    dose = np.array([0, 5, 15, 50, 100])[subject % 5]

    def mean():
        ed50 = numpyro.sample("ed50", dist.LogNormal(np.log(20), 1))
        curve = normal("emax", 0.75, mean=1.5) * dose / (ed50 + dose)
        return normal("e0", 1) + curve + normal("slope", 0.2) * (visit - 1.5)

    shown = {"emax": "Emax", "ed50": "ED50", "slope": "A slope within subjects"}
    return Model(subject, mean, shown, lambda lag: 0.6)


def two_arms(subjects, centre, inverse_link, family):
    subject, visit = np.divmod(np.arange(subjects * 4), 4)

    def mean():
        between = normal("intercept", 0.7, centre) + normal("treat", 0.7) * (subject % 2)
        return inverse_link(between + normal("slope", 0.2) * (visit - 1.5))

    shown = {"treat": "The effect", "slope": "A slope within subjects"}
    return Model(subject, mean, shown, lambda lag: 0.6, family)


def logistic(subjects):
    return two_arms(subjects, -0.5, jax.nn.sigmoid, "binomial")


def counts(subjects):
    return two_arms(subjects, 1.5, jnp.exp, "poisson")


def unequal_clusters(clusters):
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(np.log(25), 0.5, clusters)).astype(int)
    site = np.repeat(np.arange(clusters), sizes)
    age = rng.normal(size=len(site))

    def mean():
        return normal("intercept", 1) + normal("treat", 1) * (site % 2) + normal("age", 0.5) * age

    return Model(site, mean, {"treat": "The effect", "age": "A row's covariate"}, lambda lag: 0.15)


def horseshoe(subjects):
    rng = np.random.default_rng(0)
    subject = np.arange(subjects).repeat(5)
    x = np.hstack([rng.normal(size=(subjects, 15))[subject], rng.normal(size=(len(subject), 15))])

    def mean():
        overall = numpyro.sample("overall", dist.HalfNormal(0.05))
        local = numpyro.sample("local", dist.HalfCauchy(1).expand([30]))
        adjusters = numpyro.deterministic("adjusters", overall * local * normal("z", 1, shape=[30]))
        return normal("intercept", 1) + normal("treat", 1) * (subject % 2) + x @ adjusters

    shown = {"treat": "The effect", "adjusters": "The adjusters"}
    design = np.column_stack([np.ones(len(subject)), subject % 2, x])
    picks = {"treat": np.eye(32)[1], "adjusters": np.eye(32)[2:]}
    linear = Linear(design, np.arange(32) > 1, overall=0.05, local=True, shown=picks)
    return Model(subject, mean, shown, lambda lag: 0.5, linear=linear)


def random_walk(subjects):
    subject, visit = np.divmod(np.arange(subjects * 10), 10)

    def mean():
        steps = numpyro.sample("step", dist.HalfNormal(0.1)) * normal("z", 1, shape=[2, 9])
        control, effect = jnp.hstack([normal("first", 1, shape=[2, 1]), steps]).cumsum(axis=1)
        numpyro.deterministic("effect", effect)
        return control[visit] + effect[visit] * (subject % 2)

    sums = np.tri(10)
    design = np.hstack([sums[visit], sums[visit] * (subject % 2)[:, None]])
    picks = {"effect": np.hstack([0 * sums, sums])}
    linear = Linear(design, np.arange(20) % 10 > 0, overall=0.1, local=False, shown=picks)
    shown = {"effect": "The effect at each visit"}
    return Model(subject, mean, shown, lambda lag: 0.7**lag, linear=linear)
