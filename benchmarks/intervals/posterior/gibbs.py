"""A Gibbs sampler for the corrected posteriors of linear models, on many data sets at once.

Given the scales, the coefficients c are normal. NUTS takes many times longer on these studies.
"""

from typing import NamedTuple

import numpy as np

WARMUP = 100
DRAWS = 700


class Linear(NamedTuple):
    """μ = `x` c. The priors are N(0, 1), but for the `scaled` coefficients.

    Their sd is half-normal with the scale `overall`, times a half-Cauchy for each if `local`.
    """

    x: np.ndarray
    scaled: np.ndarray
    overall: float
    local: bool
    shown: dict[str, np.ndarray]  # As combinations of c.


class Density(NamedTuple):
    """−`rows` log σ − vᵀ(`squares`/σ² + `top_up`)v/2, with v = (c, 1, log σ)."""

    squares: np.ndarray
    top_up: np.ndarray
    rows: float

    @classmethod
    def of(cls, linear, y, adjustment):
        columns = np.vstack([linear.x.T, -y, 0 * y])
        distance = np.zeros((len(adjustment.offset), len(columns)))
        distance[:, -2] = adjustment.offset
        for each in adjustment.readings:
            if each.scale.has_units:  # The mean, as σ is on a log scale.
                distance[:, :-2] = each.matrix @ linear.x[each.elements]
                distance[:, -2] -= each.matrix @ each.origin
            else:
                distance[:, -1] = each.matrix.sum(axis=1)
                distance[:, -2] -= each.matrix @ np.log(each.origin)
        for working in adjustment.working:
            columns = working.whitened(columns, working.held_at)
        rows = 0 if adjustment.working else adjustment.power * len(y)
        return cls(adjustment.power * columns @ columns.T, distance.T @ distance, rows)


def gibbs(linear, densities, rng):
    """Each data set's draws of what is shown. A quasi-likelihood has no σ, so it stays at 1."""
    squares, top_up, rows = map(np.array, zip(*densities, strict=True))
    count = len(rows)
    size = linear.x.shape[1]
    ones = np.ones((count, 1))

    def metropolis(log_density, value, step):
        trial = value + step * rng.normal(size=value.shape)
        gain = log_density(trial) - log_density(value)
        return np.where(np.log(rng.random(value.shape)) < gain, trial, value)

    def of_sigma(log_sigma):
        v = np.hstack([c, ones, log_sigma[:, None]])
        forms = [(v[:, None] @ each @ v[..., None]).ravel() for each in (squares, top_up)]
        variance = np.exp(2 * log_sigma)
        return (1 - rows) * log_sigma - variance / 8 - (forms[0] / variance + forms[1]) / 2

    def of_local(log_local):
        z = c[:, linear.scaled] / np.exp(log_overall[:, None] + log_local)
        return -(z**2) / 2 - np.logaddexp(0, 2 * log_local)

    def given_overall(log_overall):
        """Its log density with c integrated out, and a draw of c."""
        sd = np.ones((count, size))
        sd[:, linear.scaled] = np.exp(log_overall[:, None] + log_local)
        precision = sd[:, :, None] * total[:, :size, :size] * sd[:, None] + np.eye(size)
        pull = -sd * (total[:, :size, -2] + total[:, :size, -1] * log_sigma[:, None])
        root = np.linalg.cholesky(precision)
        noise = root @ rng.normal(size=(count, size, 1))
        solved = np.linalg.solve(precision, np.concatenate([pull[..., None], noise], axis=2))
        evidence = (pull * solved[..., 0]).sum(axis=1) / 2
        evidence -= np.log(np.diagonal(root, axis1=1, axis2=2)).sum(axis=1)
        prior = log_overall - np.exp(2 * log_overall) / linear.overall**2 / 2
        return evidence + prior, sd * solved.sum(axis=2)

    log_sigma = np.zeros(count)
    log_overall = np.full(count, np.log(linear.overall))
    log_local = np.zeros((count, np.count_nonzero(linear.scaled)))
    draws = []
    for _ in range(WARMUP + DRAWS):
        total = squares / np.exp(2 * log_sigma)[:, None, None] + top_up
        trial = log_overall + rng.normal(size=count)
        here, c = given_overall(log_overall)
        there, other = given_overall(trial)
        moved = np.log(rng.random(count)) < there - here
        log_overall = np.where(moved, trial, log_overall)
        c = np.where(moved[:, None], other, c)
        for _ in range(3 if linear.local else 0):
            log_local = metropolis(of_local, log_local, 1.5)
        if rows.any():
            log_sigma = metropolis(of_sigma, log_sigma, 0.15)
        draws.append(c)
    by_run = np.stack(draws[WARMUP:], axis=1)
    return [{name: own @ each.T for name, each in linear.shown.items()} for own in by_run]
