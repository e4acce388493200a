"""QIC, QICu and CIC (Pan 2001; Hin and Wang 2009), and AIC and BIC for a likelihood."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.data.people import as_rows
from gee.families.scalar import Binomial
from gee.marginal.solution import MarginalSolution
from gee.marginal.state import Point


@dataclass(frozen=True)
class Maximum:
    """That of a likelihood. A `restricted` one is of the residuals, so it depends on the terms."""

    log_likelihood: float
    n_params: int
    n_groups: int
    restricted: bool

    @property
    def aic(self) -> float:
        return 2 * (self.n_params - self.log_likelihood)

    @property
    def bic(self) -> float:
        return float(self.n_params * np.log(self.n_groups) - 2 * self.log_likelihood)


def criteria(solution: MarginalSolution, dispersion: float, variance: Array) -> dict[str, float]:
    """The criteria at a given φ, and at given parameters of the variance function."""
    equation = solution.equation
    point = Point(solution.estimate, variance)

    def one_block(block: Block) -> float:
        mu = equation.mean.in_block(block, point.theta).mu
        terms = equation.covariance.quasi_likelihood(equation.mean.observed(block.y), mu, point)
        scale = block.scale()
        return terms.sum() if scale is None else terms @ scale**2

    fit = equation.blocks.total(one_block) / dispersion
    robust = solution.sandwich
    cic = np.vdot(equation.sums(point).information, robust) / dispersion
    return {
        "quasi_likelihood": fit,
        "qic": 2 * (cic - fit),
        "qicu": 2 * (len(robust) - fit),
        "cic": cic,
    }


def fingerprint(solution: MarginalSolution) -> int:
    """A hash of each cluster's outcomes and weights, whatever the order of the rows."""

    def one_block(block: Block) -> int:
        def mix(hashed: Array, values: Array) -> Array:
            return pd.util.hash_array(hashed ^ pd.util.hash_array(values.astype(float)))

        labels = block.labels[block.clusters].to_frame()
        hashed = pd.util.hash_pandas_object(labels, index=False).to_numpy()
        scale = block.scale()
        weight = np.ones(len(block.y)) if scale is None else scale
        hashed = block.layout.unfold(np.broadcast_to(hashed, block.layout.present.shape))
        y = block.y
        real = block.observed()
        if block.layout.counts is not None:
            y, weight, real = as_rows(block, weight)
        if isinstance(solution.equation.covariance.variance.family, Binomial):
            # Counts that were taken as people come back with some rounding error.
            y = y.astype(np.float32)
            weight = weight.astype(np.float32)
        return int(mix(mix(hashed, y), weight)[real].sum())

    return solution.equation.blocks.total(one_block) % 2**64
