"""Type III hypotheses, which do not depend on how factors are coded."""

from functools import reduce

import numpy as np

from gee.base.arrays import Array
from gee.formula.adapter import Product
from gee.formula.design import Design
from gee.marginal.mean import Mean


def type3_hypotheses(design: Design, mean: Mean) -> dict[str, Array]:
    """For each term, the L of Lβ = 0.

    A term's effect is averaged with equal weights over the levels of the factors that it
    interacts with, and taken at zero for the numeric ones.
    """
    terms = tuple(term for term in design.formula.terms if term)
    hidden = design.formula.hidden
    spans_intercept = () in hidden or any(
        all(design.codings[text].spans_intercept and not reduced for text, reduced in factors)
        for _, factors, _ in design.products
    )
    structure = design.structure_of(((), *terms) if spans_intercept else terms)
    hypotheses = {}
    for term in terms:
        rows = [
            np.hstack([_effect(design, tested, columns) for _, columns, _ in design.products])
            for tested in structure[term]
        ]
        if rows and term not in hidden:
            hypotheses[":".join(term)] = mean.restrictions(np.vstack(rows))
    return hypotheses


def _effect(design: Design, tested: Product, columns: Product) -> Array:
    """What one product's columns add to the tested effect: a Kronecker product over factors."""
    asked = dict(tested)
    present = dict(columns)
    operators = []
    row_axes = []
    column_axes: list[int] = []
    for axis, text in enumerate({**present, **asked}):
        coding = design.codings[text]
        # Values at each level; for numbers, at each basis vector.
        values = coding.matrix(present[text]).T if text in present else None
        if values is None:
            values = np.full((coding.size, 1), float(coding.spans_intercept))
        if text not in asked:
            operator = values.mean(axis=0, keepdims=True) * coding.spans_intercept
        else:
            operator = values[1:] - values[0] if asked[text] else values
        operators.append(operator)
        row_axes.append((text, 2 * axis))
        column_axes.insert(0, 2 * axis + 1)  # The first factor varies fastest.
    tensor = reduce(np.multiply.outer, operators, np.ones(()))
    rows = int(np.prod([len(operator) for operator in operators]))
    return tensor.transpose([axis for _, axis in sorted(row_axes)] + column_axes).reshape(rows, -1)
