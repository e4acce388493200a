"""Predictions averaged over a population, with each cluster's part in the average."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.parts import Parts
from gee.data.blocks import block_cells
from gee.data.frequencies import cluster_copies
from gee.data.panel import sort_rows
from gee.data.sample import Sample
from gee.inference.means.cells import Cells
from gee.inference.means.population import Members, Population
from gee.inference.means.settings import EVERY_ROW, Counterfactual, Evaluated, Rows, Settings
from gee.inference.regression import Regression
from gee.sandwich.averages import Averages, Totals

RUN_VALUES = 3_000_000  # Clusters times means in one task. Each task fills every mean's design.
DRAWN_VALUES = 1_000_000  # Rows times draws at once.
KEPT_VALUES = 5_000_000  # Up to here, the clusters' totals are kept rather than worked out again.


class _Piece(NamedTuple):
    """Rows that are predicted together, their clusters, and each subgroup's span of them."""

    rows: Array
    cluster: Array
    subgroups: list[tuple[int, slice]]


@dataclass(frozen=True, eq=False)
class _Run:
    """Some whole clusters of a sample: their `codes`, and their rows with the cluster of each."""

    sample: Sample
    unchanged: Evaluated
    members: Members
    codes: Array
    rows: Array
    cluster: Array
    copies: Array | None

    def pieces(self, length: int) -> Iterator[_Piece]:
        """Up to `length` rows at a time, without those that are in no subgroup."""
        if self.members.subgroup is None:
            for part in spans(len(self.rows), length):
                yield _Piece(self.rows[part], self.cluster[part], [(0, EVERY_ROW)])
            return
        subgroup = self.members.subgroup[self.rows]
        order = sort_rows(subgroup + 1)[np.count_nonzero(subgroup < 0) :]
        for part in spans(len(order), length):
            places = order[part]
            numbers = subgroup[places]
            cuts = [0, *(np.flatnonzero(np.diff(numbers)) + 1), len(places)]
            subgroups = [(numbers[start], slice(start, stop)) for start, stop in pairwise(cuts)]
            yield _Piece(self.rows[places], self.cluster[places], subgroups)


@dataclass(frozen=True, eq=False)
class Standardization:
    """Outputs run over the cells, with any categories varying fastest."""

    model: Regression
    population: Population
    cells: Cells
    settings: Settings

    def averages(self, by_cluster: bool) -> tuple[Averages, Array]:
        """The averages with β held, and their gradient in β. `by_cluster` gives an influence."""
        passes = self._runs(by_cluster).lazy_map(self._totals)
        if by_cluster and self.model.n_groups * self._size <= KEPT_VALUES:
            passes = passes.keep()
        summed, gradient = passes.total(lambda each: (each[0].summed(), each[1]))
        averages = Averages(passes.lazy_map(lambda each: each[0]), *summed)
        return averages, gradient / averages.divisor[:, None]

    def sensitivity(self, averages: Averages, log_slopes: Array) -> Array:
        """The averages' derivative in whatever moves the rows' log weights by (parameter, row)."""
        response = self.model.response
        beta = self.model.coefficients.values

        def sums(run: _Run) -> tuple[Array, Array]:
            of_sums = np.zeros((len(self.cells.keys), self._categories, len(log_slopes)))
            for cell, rows, _, weight, each in self._counterfactuals(run):
                means, _ = response.values(each.x, each.offset, beta)
                of_sums[cell] += means * weight @ log_slopes[:, rows].T
            of_weights = np.zeros((self.cells.n_subgroups, len(log_slopes)))
            assert run.members.weight is not None
            for piece in run.pieces(self._length):
                for subgroup, span in piece.subgroups:
                    own = piece.rows[span]
                    of_weights[subgroup] += log_slopes[:, own] @ run.members.weight[own]
            return of_sums.reshape(-1, len(log_slopes)), of_weights

        of_sums, of_weights = self._runs(by_cluster=False).total(sums)
        of_weights = of_weights[self.cells.subgroup.repeat(self._categories)]
        return (of_sums - averages.values[:, None] * of_weights) / averages.divisor[:, None]

    def row_slopes(self) -> Iterator[tuple[int, Sample, Rows, Array]]:
        """An output, some rows of a sample, and the derivative of its sum in their predictors."""
        response = self.model.response
        for run in self._runs(by_cluster=False).items:
            for cell, rows, _, weight, each in self._counterfactuals(run):
                _, slopes = response.values(each.x, each.offset, self.model.coefficients.values)
                yield cell, run.sample, rows, slopes.ravel() * weight

    def at_draws(self, betas: Array) -> Array:
        """The weighted sums of the predictions, as (draw, output)."""
        response = self.model.response

        def sums(run: _Run) -> Array:
            total = np.zeros((len(betas), len(self.cells.keys), self._categories))
            for cell, _, _, weight, each in self._counterfactuals(run):
                for part in spans(len(betas), DRAWN_VALUES // len(weight)):
                    total[part, cell] += response.drawn(each.x, each.offset, betas[part]) @ weight
            return total.reshape(len(betas), -1)

        return self._runs(by_cluster=False).total(sums)

    @property
    def _categories(self) -> int:
        return len(self.model.response.categories) or 1

    @property
    def _size(self) -> int:
        return len(self.cells.keys) * self._categories

    @property
    def _length(self) -> int:
        return block_cells(len(self.model.response.design.names))

    def _runs(self, by_cluster: bool) -> Parts[_Run]:
        return self.population.samples.flat_map(partial(self._split, by_cluster))

    def _split(self, by_cluster: bool, sample: Sample) -> list[_Run]:
        if not sample.size:
            return []
        unchanged = self.settings.unchanged(sample.table, sample.size)
        members = self.population.members(sample)
        recipe = self.model.selection.recipe
        copies = cluster_copies(sample, recipe) if self.population.sampled else None
        ids = sample.take(sample.panel.ids.codes)
        if not by_cluster:  # Each run of rows then stands in for one cluster.
            ids = np.arange(sample.size) // self._length
        order = sort_rows(ids)
        sizes = np.bincount(ids)
        codes = np.flatnonzero(sizes)
        sizes = sizes[codes]
        starts = np.append(0, np.cumsum(sizes))
        most = max(RUN_VALUES // self._size, 1)
        filled = np.searchsorted(starts, np.arange(0, sample.size, self._length))
        cuts = np.unique([*filled, *range(0, len(codes), most), len(codes)])

        def run(first: int, stop: int) -> _Run:
            cluster = np.repeat(np.arange(stop - first), sizes[first:stop])
            rows = order[starts[first] : starts[stop]]
            own = codes[first:stop]
            counts = None if copies is None else copies[own]
            return _Run(sample, unchanged, members, own, rows, cluster, counts)

        return [run(first, stop) for first, stop in pairwise(cuts)]

    def _counterfactuals(
        self, run: _Run
    ) -> Iterator[tuple[int, Rows, Array, Array, Counterfactual]]:
        """A cell, and some of its rows with their clusters, weights and design."""
        cell = np.empty((self.cells.n_subgroups, self.settings.count), int)
        cell[self.cells.subgroup, self.cells.setting] = np.arange(len(self.cells.keys))
        weights = run.members.weight
        for piece in run.pieces(self._length):
            rows = _as_slice(piece.rows)
            weight = np.ones(len(piece.rows)) if weights is None else weights[rows]
            for each in self.settings.each(run.sample.table, run.unchanged, rows):
                whole = weight if each.factor is None else weight * each.factor
                for subgroup, span in piece.subgroups:
                    number = cell[subgroup, each.setting]
                    yield number, piece.rows[span], piece.cluster[span], whole[span], each.at(span)

    def _totals(self, run: _Run) -> tuple[Totals, Array]:
        response = self.model.response
        beta = self.model.coefficients.values
        count = len(run.codes)
        sums = np.zeros((len(self.cells.keys), self._categories, count))
        gradient = np.zeros((*sums.shape[:2], len(beta)))
        for cell, _, cluster, weight, each in self._counterfactuals(run):
            means, slopes = response.values(each.x, each.offset, beta)
            sums[cell] += [np.bincount(cluster, values, count) for values in means * weight]
            gradient[cell] += response.summed_gradient(each.x, slopes * weight)
        weights = self._cluster_weights(run)[self.cells.subgroup.repeat(self._categories)]
        labels = run.sample.panel.ids.levels
        totals = Totals(labels, run.codes, sums.reshape(-1, count).T, weights.T, run.copies)
        return totals, gradient.reshape(-1, len(beta))

    def _cluster_weights(self, run: _Run) -> Array:
        """(subgroup, cluster)."""
        subgroup, weight = run.members
        count = len(run.codes)
        slot = run.cluster + count * (1 if subgroup is None else subgroup[run.rows] + 1)
        weight = None if weight is None else weight[run.rows]
        totals = np.bincount(slot, weight, (self.cells.n_subgroups + 1) * count)
        return totals.reshape(-1, count)[1:].astype(float, copy=False)


def _as_slice(rows: Array) -> Rows:
    """Consecutive rows need no copying."""
    consecutive = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
    return slice(rows[0], rows[-1] + 1) if consecutive else rows
