"""Coefficients that mean the same in every imputation.

A transform such as center(x) or a spline learns from the imputed values, so its columns differ
between the fits. The coefficients are pooled as those of the first fit's columns.
"""

from collections.abc import Mapping

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import DataError
from gee.data.sample import Sample
from gee.formula.design import Design
from gee.inference.means.variables import Range, numeric_range
from gee.results.formula_fit import FormulaFit
from gee.results.record import Fit


def to_first(first: Fit, other: Fit) -> Array:
    """The matrix that takes `other`'s coefficients to those that give `first` its predictions."""
    identity = np.eye(len(first.names))
    if not isinstance(first, FormulaFit) or not isinstance(other, FormulaFit):
        return identity
    if other is first or not first.study.design.state:
        return identity
    designs = first.study.design, other.study.design
    model = other.regressions()[0]
    templates = first.study.design.templates
    covariates = first.study.design.formula.covariates
    numeric = [name for name in covariates if isinstance(templates[name], np.ndarray)]
    ranges = {name: numeric_range(model, name) for name in numeric}
    basis = first.study.basis

    def products(sample: Sample) -> tuple[Array, Array]:
        ours, theirs = basis.T @ _columns(designs, ranges, sample)
        return gram(ours), ours @ (theirs - ours).T

    squares, gaps = first.study.selection.samples.total(products)
    if first.study.design.formula.curve and gaps.any():
        raise DataError(
            "A part of the curve, such as a mean, learns from the imputed values, so the "
            "parameters differ in meaning between the fits. Write a number in its place."
        )
    shift = np.linalg.lstsq(squares, gaps)[0]
    change = np.eye(len(basis)) + basis @ shift @ np.linalg.inv(basis)
    return first.response.mean.coordinates(change, np.eye(len(change)))[0]


def _columns(designs: tuple[Design, Design], ranges: Mapping[str, Range], sample: Sample) -> Array:
    """Both designs as (design, column, row), on rows in the range where a spline is defined."""
    inside = np.ones(sample.size, bool)
    for name, (low, high, *_) in ranges.items():
        inside &= (sample.table[name] >= low) & (sample.table[name] <= high)
    rows = np.flatnonzero(inside)
    table = {name: column[rows] for name, column in sample.table.items()}
    columns = np.empty((2, len(designs[0].names), len(rows)))
    if len(rows):
        for design, out in zip(designs, columns, strict=True):
            design.fill(design.evaluate(design.formula.factors, table, len(rows)), slice(None), out)
    return columns
