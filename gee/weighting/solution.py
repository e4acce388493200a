"""A GEE whose weights for dropout were themselves estimated."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import SeparationError
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.marginal.scalar import ScalarEquation
from gee.marginal.scoring import Root
from gee.marginal.solution import MAX_BIAS, SolvedGEE, cluster_scores
from gee.sandwich.covariance import BlindDirections, DegreesOfFreedom
from gee.sandwich.solution import Choice

MAX_AUTO_JACKKNIFE = 1_000


@dataclass(frozen=True, eq=False)
class Weighting:
    """From the stay model's parameters to weighted blocks.

    `stay_cells` and `cells` give each sample row's place in the flattened `seen` grid.
    """

    stay: SolvedGEE
    seen: Array  # (subject, visit)
    stay_cells: Array
    cells: Array
    by_subject: bool
    cap: float
    blocks: Parts[Block]  # Before any weighting.

    def weights(self, gamma: Array) -> Array:
        """Each (subject, visit)'s inverse-probability weight; zero where unseen."""
        equation = self.stay.equation
        assert isinstance(equation, ScalarEquation)
        chance = np.ones(self.seen.size)  # Of what happened at each visit, given the one before.
        for block in equation.blocks.items:
            staying = equation.mean(block, gamma)[1]
            chance[self.stay_cells[block.rows]] = np.where(block.y > 0, staying, 1 - staying)
        path = np.cumprod(chance.reshape(self.seen.shape), axis=1)
        return self.seen * np.minimum(1 / (path[:, -1:] if self.by_subject else path), self.cap)

    def weighted(self, gamma: Array) -> Parts[Block]:
        by_row = self.weights(gamma).ravel()[self.cells]

        def weigh(block: Block) -> Block:
            if not self.by_subject:
                return replace(block, dropout_weight=by_row[block.rows])
            own = 1 if block.root_weight is None else block.root_weight
            return replace(block, root_weight=own * np.sqrt(by_row[block.rows]))

        return Parts(map(weigh, self.blocks.items))


class SolvedDropout(SolvedGEE):
    """Its scores are freed of the part that estimating the weights removes."""

    def __init__(self, weighting: Weighting, *args: Any) -> None:
        super().__init__(*args)
        self.weighting, stay = weighting, weighting.stay
        scores, stay_scores = _by_code(self), _by_code(stay)
        if np.isinf(weighting.cap):
            explained = np.linalg.lstsq(gram(stay_scores), stay_scores @ scores.T)[0].T
            self._adjusted = scores - explained @ stay_scores
        else:
            # Capped weights do not average one. That breaks both the projection and a bread
            # without W, so the scores are put through the true derivatives instead.
            stacked = scores + self._slope_in_gamma() @ stay.inverse_bread @ stay_scores
            self._adjusted = self.bread @ np.linalg.solve(-self.score(self.estimate)[1], stacked)
        self.meat = gram(self._adjusted)

    @cached_property
    def _as_seen(self) -> SolvedGEE:
        """Leverage among the rows that were seen: the bread over all scheduled rows hides it."""
        if self.weighting.by_subject:
            return SolvedGEE.at(self, self.root, len(self.estimate))
        independent = replace(self.root, point=replace(self.point, alpha=None))
        return SolvedGEE.at(self, independent, len(self.estimate))

    @property
    def bias(self) -> float:
        return self._as_seen.bias

    @cached_property
    def blind(self) -> BlindDirections | None:
        return self._as_seen.blind

    def satterthwaite(self) -> DegreesOfFreedom:
        return self._as_seen.satterthwaite()

    @property
    def unavailable(self) -> Mapping[str, str]:
        reason = "it does not allow for estimated dropout weights"
        names = ["naive", "kc", "fg", "mbn", "floored"]
        return dict.fromkeys(names if np.isinf(self.weighting.cap) else [*names, "md"], reason)

    def at(self, root: Root, free: int) -> SolvedGEE:
        arguments = root, self.control, self.basis, self.fixed_dispersion, free
        return SolvedDropout(self.weighting, *arguments)

    def scores(self) -> Array:
        labels = self.equation.blocks.items[0].labels.to_flat_index()
        return self._adjusted.T[labels.get_indexer(self.clusters)]

    def auto(self) -> Choice:
        if self.bias <= MAX_BIAS:
            return Choice("robust", "The sandwich allows for the estimated dropout weights.")
        one_step = Choice(
            "md",
            "Some terms rest on few clusters, and the full jackknife is too slow or not defined, "
            "so the default is its one-step form. That takes the weights as known, which errs on "
            "the wide side.",
            "satterthwaite",
        )
        if "md" in self.unavailable:
            one_step = Choice("robust", "Some terms rest on few clusters.", "satterthwaite")
        if not len(self.estimate) < self.n_groups <= MAX_AUTO_JACKKNIFE:
            return one_step
        return Choice(
            "jackknife",
            f"With these clusters the sandwich's variances can be {min(self.bias, 1):.1%} too "
            "small, so the default is the jackknife, which refits the dropout model too. "
            "cov='robust' gives the sandwich.",
            otherwise=one_step,
        )

    def refit(self, weights: Array) -> Array:
        stay = self.weighting.stay
        gamma = stay.estimate
        with suppress(SeparationError):  # A resample may lose the only dropout in a stratum.
            gamma = stay.refit(weights)
        return self.solve_with(self.weighting.weighted(gamma), weights)

    def _slope_in_gamma(self) -> Array:
        def score(gamma: Array) -> Array:
            weighted = replace(self.equation, blocks=self.weighting.weighted(gamma))
            return weighted.sums(self.point).score / self.dispersion

        stay = self.weighting.stay
        steps = 1e-4 * np.sqrt(np.diag(stay.inverse_bread))
        slopes = [score(stay.estimate + h) - score(stay.estimate - h) for h in np.diag(steps)]
        return np.column_stack(slopes) / (2 * steps)


def _by_code(solved: SolvedGEE) -> Array:
    """The scores as (parameter, id code), which the two models share."""
    blocks = solved.equation.blocks
    scores = np.zeros((len(solved.estimate), len(blocks.items[0].labels)))
    for block, part in zip(
        blocks.items, blocks.collect(solved.over_blocks(cluster_scores)), strict=True
    ):
        scores[:, block.clusters] = part
    return scores / solved.dispersion
