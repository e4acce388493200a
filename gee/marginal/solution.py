"""A solved GEE, as the covariances see it."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from gee.base.arrays import Array, flatten, gram, inverse_root, rotate
from gee.base.errors import ConvergenceError, DataError
from gee.base.parts import Largest, Parts
from gee.data.blocks import Block
from gee.marginal.equation import Equation, Moments
from gee.marginal.scoring import Control, Root, solve
from gee.sandwich.covariance import BlindDirections, DegreesOfFreedom
from gee.sandwich.satterthwaite import Satterthwaite
from gee.sandwich.solution import Choice, SolvedEquation
from gee.sandwich.symmetric import UNIT, Clusters

MAX_BIAS = 0.025  # The classic sandwich is the default up to this downward bias in variance.


def cluster_scores(columns: Array) -> Array:
    """Uᵢ as (parameter, cluster), from whitened (column, row, cluster)."""
    return np.einsum("pmk,mk->pk", columns[:-1], columns[-1])


def _information_and_leverage(design: Array, root: Array) -> tuple[Array, Any, Largest]:
    """ΣGᵢ, with ΣGᵢ² if the clusters are large, and otherwise with their largest trace."""
    size, height, _ = design.shape
    if height > max(size, 64) and design.strides[1] < design.strides[2]:
        each = design.transpose(2, 0, 1) @ design.T
        leverages = (root @ each @ root.T).reshape(-1, size)
        return each.sum(axis=0), gram(leverages.T), Largest(0.0)
    rotated = rotate(root, design)
    return gram(flatten(design)), 0.0, Largest(np.einsum("pmk,pmk->k", rotated, rotated).max())


class SolvedGEE(SolvedEquation):
    """`information` and the whitened columns leave out φ; `bread` and `meat` include it."""

    def __init__(
        self, root: Root, control: Control, basis: Array, dispersion: float | None, free: int = -1
    ) -> None:
        self.root, self.control, self.basis = root, replace(control, progress=False), basis
        self.equation, self.point, self.estimate = root.equation, root.point, root.point.theta
        light, point = self.equation.detached(), root.point
        free = len(self.estimate) if free < 0 else free
        rough = self.equation.dispersion(root.sums.moments, free)  # Keeps squares in range.
        nearly = inverse_root(root.sums.information)

        def one_block(block: Block) -> tuple[Any, ...]:
            columns, moments = light.whitened(block, point)
            meat = gram(cluster_scores(columns) / rough)
            return *_information_and_leverage(columns[:-1], nearly), meat, moments, columns.shape[2]

        sums = self.equation.blocks.total(one_block)
        self.information, squared, largest, meat, moments, self.n_groups = sums
        if not np.isfinite(meat).all():
            raise ConvergenceError(
                "The fit ended where the variance is not defined. Try fewer terms, the family's "
                "usual link, or corr='independence'."
            )
        self.moments = Moments(*moments)
        # The leverages used the information of a point nearby; this makes them a bound.
        stretch = np.linalg.eigvalsh(nearly @ self.information @ nearly.T)[0]
        of_large = np.linalg.eigvalsh(squared)[-1] if np.ndim(squared) else 0
        self._bias_bound = float(largest.value / stretch + of_large / stretch**2)
        self.estimated_dispersion = self.equation.dispersion(self.moments, free)
        self.fixed_dispersion = dispersion
        self.dispersion = float(dispersion or self.estimated_dispersion)
        self.bread = self.information / self.dispersion
        self.meat = meat * (rough / self.dispersion) ** 2
        self.n_obs = round(self.equation.counts.rows)
        self.normalizer = inverse_root(self.information)

    @cached_property
    def inverse_bread(self) -> Array:
        return self.dispersion * self.normalizer.T @ self.normalizer

    def rounding(self) -> Array:
        return 1e-12 * self.estimated_dispersion / self.dispersion * self.inverse_bread

    def at(self, root: Root, free: int) -> "SolvedGEE":
        """The bread and meat at a root that was found with only `free` parameters."""
        return SolvedGEE(root, self.control, self.basis, self.fixed_dispersion, free)

    def over_blocks(self, function: Callable[[Array], Any]) -> Callable[[Block], Any]:
        """`function` of a block's whitened columns, as a task that carries no data."""
        light, point = self.equation.detached(), self.point
        return lambda block: function(light.whitened(block, point)[0])

    def over_clusters(self, function: Callable[[Clusters], Any]) -> Any:
        root = self.normalizer
        task = self.over_blocks(lambda columns: function(Clusters.of(columns, root)))
        return self.equation.blocks.total(task)

    def by_cluster(self, function: Callable[[Array], Array]) -> Any:
        """A frame with a row for each cluster, sorted by label, or lazy if the data are."""
        task, blocks = self.over_blocks(function), self.equation.blocks
        frame = blocks.stack(lambda block: pd.DataFrame(task(block), _labels(block)))
        return frame if blocks.distributed else frame.sort_index()

    @cached_property
    def clusters(self) -> pd.Index:
        first, *rest = self.equation.blocks.collect(_labels)
        return first.append(rest).sort_values()

    def scores(self) -> Array:
        return (
            self.by_cluster(lambda columns: cluster_scores(columns).T).to_numpy() / self.dispersion
        )

    def score(self, theta: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            score, jacobian = self.equation.score_and_jacobian(replace(self.point, theta=theta))
        return score / self.dispersion, jacobian / self.dispersion

    def corrected_meat(self, name: str) -> Array:
        if name == "fg":
            return self._fay_graubard() / self.dispersion**2
        power, size = -0.5 if name == "kc" else -1, len(self.estimate)
        meat = self.over_clusters(
            lambda all_: all_.total(lambda some: gram(some.scores(power).T), min(size**2, 4_000))
        )
        restore = self.information @ self.normalizer.T
        return restore @ meat @ restore.T / self.dispersion**2

    def satterthwaite(self) -> DegreesOfFreedom:
        return Satterthwaite(self.over_clusters, self.normalizer, self.n_groups)

    @property
    def bias(self) -> float:
        """The classic sandwich's worst downward bias in variance, or a bound under the limit."""
        return self._screen[0]

    def auto(self) -> Choice:
        bias = self.bias
        if bias <= MAX_BIAS:
            return Choice(
                "robust",
                f"The classic sandwich is the default here, as its variances are at most "
                f"{max(bias, 0.001):.1%} too small.",
            )
        return Choice(
            "kc",
            f"With these clusters the classic sandwich's variances can be {min(bias, 1):.1%} too "
            "small, so the default corrects them. cov='robust' gives the classic one.",
        )

    @cached_property
    def blind(self) -> BlindDirections | None:
        if self._bias_bound < 0.99 or not len(directions := self._screen[1]):
            return None
        inverse = self.normalizer.T @ self.normalizer
        return BlindDirections(self.normalizer.T @ directions.T, inverse)

    def refit(self, weights: Array) -> Array:
        return self.solve_with(self.equation.blocks, weights)

    def solve_with(self, blocks: Parts[Block], weights: Array) -> Array:
        """The root on these blocks under cluster weights, found from this one."""
        labels = self.clusters
        if not labels.is_unique:
            raise DataError("Resampling a Dask frame needs `groups`. Name a column of row ids.")
        if blocks.distributed:
            blocks = blocks.map(
                lambda b: replace(b, frequency=weights[labels.get_indexer(_labels(b))])
            )
        else:
            blocks = Parts(
                replace(b, frequency=weights[r])
                for b, r in zip(blocks.items, self._ranks, strict=True)
            )
        equation = replace(self.equation, blocks=blocks).prepared(self.equation.corr.survey.visits)
        span = None if weights.all() else self._estimable(equation)
        return solve(equation, self.control, self.estimate, span).point.theta

    @cached_property
    def _ranks(self) -> list[Array]:
        """Where each block's clusters stand among the sorted labels."""
        return [self.clusters.get_indexer(_labels(block)) for block in self.equation.blocks.items]

    def _estimable(self, equation: Equation) -> Array | None:
        """The directions that the remaining clusters inform; None if they inform all."""
        information = equation.sums(replace(self.point, alpha=None)).information
        values, vectors = np.linalg.eigh(self.normalizer @ information @ self.normalizer.T)
        lost = vectors[:, values < UNIT * values[-1]]
        if not lost.size:
            return None
        blind = (
            np.linalg.solve(self.normalizer.T, self.blind.directions) if self.blind else 0 * lost
        )
        if np.linalg.norm(lost - blind @ np.linalg.lstsq(blind, lost)[0]) > 1e-4:
            raise ConvergenceError("The remaining clusters do not determine every coefficient.")
        return self.normalizer.T @ null_space(lost.T)

    @cached_property
    def _screen(self) -> tuple[float, Array]:
        """The largest eigenvalue of ΣGᵢ², and the blind directions."""
        size = len(self.estimate)
        if self._bias_bound <= MAX_BIAS:
            return self._bias_bound, np.empty((0, size))

        def survey(floor: float) -> tuple[float, Array]:
            def heavy(clusters: Clusters) -> tuple[Array, list[Array]]:
                clusters = clusters[clusters.traces > floor] if floor else clusters
                return clusters.squared(), [clusters.blind_directions()]

            squared, directions = self.over_clusters(heavy)
            return np.linalg.eigvalsh(squared)[-1], np.vstack(directions)

        # All the clusters below a floor add no more than that floor.
        floor = 5e-4 if self.n_groups > 1_000 else 0.0
        bias, directions = survey(floor)
        if bias <= MAX_BIAS < bias + floor:
            return survey(0.0)
        return bias + (floor if bias <= MAX_BIAS else 0), directions

    def _fay_graubard(self) -> Array:
        basis, to_user = self.basis, np.linalg.inv(self.basis).T
        through_bread = self.basis @ self.normalizer.T @ self.normalizer

        def one_block(columns: Array) -> Array:
            left, right = (rotate(each, columns[:-1]) for each in (to_user, through_bread))
            leverage = np.einsum("pmk,pmk->pk", left, right)
            scores = to_user @ cluster_scores(columns) / np.sqrt(1 - np.minimum(leverage, 0.75))
            return gram(basis.T @ scores)

        return self.equation.blocks.total(self.over_blocks(one_block))


class SolvedFirth(SolvedGEE):
    """A separated term's residuals are all alike, so its sandwich needs a floor."""

    def auto(self) -> Choice:
        return Choice(
            "floored",
            "A sandwich is too small for a separated or sparse term, so the default with Firth's "
            "penalty keeps each variance at least the model-based one.",
        )

    def floor(self) -> Array:
        return self.naive() * (1 if self.fixed_dispersion else max(1, 1 / self.dispersion))


def _labels(block: Block) -> pd.Index:
    return block.labels[block.clusters].to_flat_index()
