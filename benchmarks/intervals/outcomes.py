"""Clustered outcomes with a known marginal mean, drawn by numpy and scipy alone."""

import numpy as np
from scipy import special, stats

# For expectations over a standard normal variable.
NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()


def clustered(rng, sizes, shared):
    """Each row's cluster, and standard normal noise with that correlation within clusters."""
    ids = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.sqrt(shared) * rng.normal(size=len(sizes))[ids]
    return ids, noise + np.sqrt(1 - shared) * rng.normal(size=len(ids))


def lognormal_sizes(rng, clusters):
    """With a mean of 20, and a coefficient of variation of 1.3."""
    return np.maximum(rng.lognormal(np.log(20) - 0.5, 1, clusters).round(), 2).astype(int)


def spread_sizes(rng, clusters, mean):
    """From 1 to 8 times the smallest, with a coefficient of variation near 0.6."""
    sizes = np.geomspace(1, 8, clusters)
    return rng.permutation((sizes * mean / sizes.mean()).round().astype(int))


def normal(mean, noise):
    return mean + noise


def binary(mean, noise):
    return 1 * (special.ndtr(noise) < mean)


def poisson(mean, noise):
    return stats.poisson.ppf(special.ndtr(noise), mean)


def geometric(mean, noise):
    """Counts with the variance μ + μ²."""
    return np.floor(special.log_ndtr(-noise) / np.log(mean / (1 + mean)))


def gamma(mean, noise, shape=2):
    return mean * special.gammaincinv(shape, special.ndtr(noise)) / shape


def costs(mean, noise):
    """Three in ten are zero, and the rest exponential."""
    return mean / 0.7 * (np.log(0.7) - special.log_ndtr(-noise)).clip(min=0)
