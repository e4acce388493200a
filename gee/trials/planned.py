"""A planned study's equation, at the coefficients and the correlation that it assumes."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import suggestion
from gee.base.parts import Parts
from gee.columns.frames import Frame
from gee.columns.labels import as_labels
from gee.correlation.unstructured import Unstructured
from gee.data.blocks import Block
from gee.data.recipe import Recipe, array_name
from gee.data.sample import Sample
from gee.data.selection import select_rows
from gee.data.study import Study, build_study
from gee.families.links import Identity
from gee.families.scalar import Gaussian
from gee.formula.expressions import Expression
from gee.inference.quantities import Quantities
from gee.marginal.equation import Equation
from gee.marginal.model import Model
from gee.marginal.scoring import Control, Converged
from gee.marginal.solution import MarginalSolution
from gee.marginal.state import Point
from gee.sandwich.estimators import Request, estimate_covariance
from gee.trials.attrition import with_dropout

ANY_OUTCOME = 0.5  # In every family's range. It gives way to the planned means.


class PlannedSolution(MarginalSolution):
    """Its outcomes are their means. The analysis will estimate the α that is held here."""

    @property
    def working_noise(self) -> float:
        working = self.equation.covariance
        many = isinstance(working.structure, Unstructured)
        return 2 * many * int(np.count_nonzero(working.counts.pairs)) / working.counts.rows

    def working_inputs(self, power: float) -> tuple[()]:
        return ()


@dataclass(frozen=True, eq=False)
class Plan:
    """`sample` has the layout's rows, before any dropout."""

    study: Study
    sample: Sample
    equation: Equation
    control: Control
    point: Point
    request: Request
    clusters: int
    loses_clusters: bool  # Whether dropout takes them whole.

    def coefficients(self, clusters: int) -> Quantities:
        """With the model's covariance and the analysis's df, if the layout grew to that size."""
        growth = clusters / self.clusters
        blocks = self.equation.blocks.map(lambda b: replace(b, frequency=growth * b.copies()))
        equation = self.equation.on(blocks)
        converged = Converged(equation, self.point, equation.sums(self.point), 0, None)
        solution = PlannedSolution(converged, self.control, self.study.basis)
        solution.n_groups = clusters
        analysis = estimate_covariance(solution, self.request)
        assert solution.model_based is not None
        matrix = solution.model_based * (1 + solution.working_noise)
        covariance = replace(analysis, matrix=matrix, influence=None, rounding=None)
        return Quantities(solution.basis @ solution.estimate, solution.basis, covariance)

    def balanced_step(self, contrast: Array) -> int:
        """The fewest clusters that keep the layout's ratio of the arms or sequences compared.

        It is 1 if that ratio is no simple one, as with 11 clusters against 10.
        """
        design = self.study.design
        terms = design.column_terms
        texts = [text for at in np.flatnonzero(contrast) for text in terms[at]]
        variables = design.formula.columns_in(texts)
        if not variables:
            return 1
        sample = self.sample
        names = design.formula.covariates
        table = pd.DataFrame({name: as_labels(sample.table[name]).codes for name in names})
        clusters = sample.take(sample.panel.ids.codes)
        varies = table.groupby(clusters).nunique().max() > 1
        arms = [name for name in variables if not varies[name]]
        if arms:
            table = table[arms]
        elif self.study.selection.recipe.time:
            table = table[variables].assign(_visit=sample.take(sample.panel.visit))
        else:  # A sequence is told by what changes within the clusters.
            table = table.loc[:, varies]
        rows = table.assign(_cluster=clusters).drop_duplicates()
        counts = Counter(rows.groupby("_cluster").apply(_as_set, include_groups=False))
        step = self.clusters // math.gcd(*counts.values())
        is_simple = step < self.clusters or step <= 2 * len(counts) + 1
        return step if is_simple else 1


def _as_set(rows: pd.DataFrame) -> frozenset[tuple[int, ...]]:
    return frozenset(rows.itertuples(index=False, name=None))


def plan(
    model: Model,
    recipe: Recipe,
    frame: Frame,
    coefficients: Any,
    dropout: Any,
    dropout_unit: str | None,
    request: Request,
) -> Plan:
    if not isinstance(frame, pd.DataFrame):
        raise DataError("design() needs a layout in memory. Call .compute() on the frame.")
    name = array_name("outcome")
    formula = replace(recipe.formula, outcome=(Expression.column(name),))
    arrays = {**recipe.arrays, name: pd.Series(ANY_OUTCOME, frame.index)}
    recipe = replace(recipe, formula=formula, arrays=arrays)
    selection = select_rows(frame, recipe, model.structure, "raise")
    (sample,) = selection.samples.items
    shares = None
    loses_clusters = False
    if dropout is not None:
        frame, recipe, shares, loses_clusters = with_dropout(sample, recipe, dropout, dropout_unit)
        selection = select_rows(frame, recipe, model.structure)
    study = build_study(selection, model.family, model.structure)
    equation, control, *_ = model.pose(study)
    alpha = equation.covariance.held_alpha()
    if alpha is None and len(equation.covariance.counts.pairs):
        raise DataError(
            f"design() needs the value of the {model.structure.name} correlation, as in "
            "corr=gee.Exchangeable(0.05) or gee.Periods('period', alpha=(0.05, 0.03))."
        )
    theta = np.linalg.solve(study.basis, _read_coefficients(coefficients, study, model))
    point = Point(theta, np.empty(0), np.empty(0) if alpha is None else alpha)
    equation = replace(equation, blocks=_at_means(equation, theta, shares))
    clusters = len(np.unique(sample.take(sample.panel.ids.codes)))
    return Plan(study, sample, equation, control, point, request, clusters, loses_clusters)


def _at_means(equation: Equation, theta: Array, shares: Array | None) -> Parts[Block]:
    mean = equation.mean
    low, high = mean.bounds

    def at_mean(block: Block) -> Block:
        mu = mean.at(block.x, block.offset, theta).mu
        if not (inside := (mu > low) & (mu < high)).all():
            raise DataError(
                f"The coefficients give the mean {mu[inside.argmin()]:.4g}, but it must lie "
                f"between {low:g} and {high:g}. They are on the scale of the {mean.link.name} link."
            )
        if shares is None:
            return replace(block, y=mu)
        copy = block.labels[block.clusters].to_numpy() % len(shares)
        return replace(block, y=mu, frequency=shares[copy])

    return equation.blocks.map(at_mean)


def _read_coefficients(given: Any, study: Study, model: Model) -> Array:
    names = study.design.names
    given = given.to_series() if isinstance(given, xr.DataArray) else given
    if isinstance(given, Mapping | pd.Series):
        for name in dict(given):
            if name not in names:
                raise DataError(
                    f"The model has no coefficient {name!r}.{suggestion(name, names)} It has "
                    f"{listing(names, 20)}."
                )
        is_linear = isinstance(model.family, Gaussian) and isinstance(model.link, Identity)
        if study.design.has_intercept and "Intercept" not in given and not is_linear:
            raise DataError(
                "The power depends on the outcome's level, so `coefficients` needs the "
                f"'Intercept', on the scale of the {model.link.name} link."
            )
        given = [given.get(name, 0.0) for name in names]
    values = np.asarray(given)
    if values.shape == (len(names),) and values.dtype.kind in "iuf" and np.isfinite(values).all():
        return values
    raise DataError(
        f"`coefficients` needs {len(names)} finite numbers, or a dict by name, for "
        f"{listing(names, 20)}."
    )
