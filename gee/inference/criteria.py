"""QIC, QICu and CIC (Pan 2001; Hin and Wang 2009)."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.marginal.multinomial import MultinomialEquation
from gee.marginal.scalar import ScalarEquation
from gee.marginal.solution import SolvedGEE


def criteria(solved: SolvedGEE, dispersion: float, k: float) -> dict[str, float]:
    """The criteria at a given φ and, for the negative binomial, a given k."""
    point, light = replace(solved.point, alpha=None, k=k), solved.equation.detached()

    def one_block(block: Block) -> float:
        if isinstance(light, MultinomialEquation):
            chances = light.probabilities(block, point.theta)[0]
            terms = np.log(chances[block.y, np.arange(len(block.y))])
        else:
            assert isinstance(light, ScalarEquation)
            terms = light.family_at(point).quasi_likelihood(
                block.y, light.mean(block, point.theta)[1]
            )
        return terms.sum() if block.root_weight is None else terms @ block.root_weight**2

    fit = solved.equation.blocks.total(one_block) / dispersion
    robust = solved.inverse_bread @ solved.meat @ solved.inverse_bread
    cic = np.vdot(solved.equation.sums(point).information, robust) / dispersion
    return {
        "quasi_likelihood": fit,
        "qic": 2 * (cic - fit),
        "qicu": 2 * (len(robust) - fit),
        "cic": cic,
    }


def fingerprint(solved: SolvedGEE) -> int:
    """A hash of each cluster's outcomes and weights, whatever the order of the rows."""

    def one_block(block: Block) -> int:
        def mix(hashed: Array, values: Array) -> Array:
            return pd.util.hash_array(hashed ^ pd.util.hash_array(values.astype(float)))

        labels = block.labels[block.clusters].to_frame()
        hashed = pd.util.hash_pandas_object(labels, index=False).to_numpy()
        weight = np.ones(len(block.y)) if block.root_weight is None else block.root_weight
        hashed = block.layout.unfold(np.broadcast_to(hashed, block.layout.present.shape))
        return int(mix(mix(hashed, block.y), weight)[block.observed()].sum())

    return solved.equation.blocks.total(one_block) % 2**64
