"""Standard errors and df for a batch of fits, whose members run along each array's last axis.

These are the sums of `symmetric.py` and `satterthwaite.py`, with a member's clusters side by side.
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from gee.base.arrays import Array
from gee.base.batches import inverse_roots, member_gram
from gee.base.parts import add
from gee.sandwich.corrections import POWERS
from gee.sandwich.estimators import ESTIMATORS, Request
from gee.sandwich.leverage import MAX_BIAS

COVARIANCES = ("auto", "robust", "naive", "kc", "md")
NEARLY_BLIND = 0.98  # A cluster that alone determines a direction makes the bias at least 1.
NEARLY_ZERO = 1e-9  # A sandwich's share of the model-based variance.
LIGHT = 0.25  # Up to this leverage, a power of I − H is a polynomial, to about 1e-10.
DEGREE = 8


class Errors(NamedTuple):
    """`se` and `df` are (contrast, member). `se` is NaN where it takes the single fit to tell."""

    se: Array
    df: Array
    cov_type: Array


class _Clusters:
    """A whitened design F whose information is I, as (parameter, row, cluster, member)."""

    def __init__(self, columns: Array, roots: Array) -> None:
        self.design = design = np.einsum("zpb,pmkb->zmkb", roots, columns[:-1])
        self.residuals = columns[-1]
        self.by_rows = design.shape[1] < len(design)
        # The smaller of FᵢFᵢᵀ and FᵢᵀFᵢ.
        factor = design.swapaxes(0, 1) if self.by_rows else design
        small = member_gram(factor.reshape(*factor.shape[:2], -1))
        self.small = small.reshape(len(factor), len(factor), *design.shape[2:])

    def squared(self) -> Array:
        """ΣHᵢ²."""
        if not self.by_rows:
            return member_gram(self.small)
        return np.einsum("pmkb,qmkb->pqb", self.design, _times(self.design, self.small))

    def corrected(self, contrasts: Array, power: float, with_df: bool) -> tuple[Array, ...]:
        """Each contrast's variance and, `with_df`, the two parts of Satterthwaite's tr Ω²."""
        correction = _power(self.small, power) if power else None

        def correct(values: Array) -> Array:
            return values if correction is None else _times(correction, values)

        if self.by_rows:
            plain = np.einsum("pmkb,pqb->mqkb", self.design, contrasts)
            corrected = correct(plain)
            influence = np.einsum("mqkb,mkb->qkb", corrected, self.residuals)
        else:
            scores = np.einsum("pmkb,mkb->pkb", self.design, self.residuals)[:, None]
            influence = np.einsum("pkb,pqb->qkb", correct(scores)[:, 0], contrasts)
        variances = np.einsum("qkb,qkb->qb", influence, influence)
        if not with_df:
            return (variances,)
        if self.by_rows:
            shares = np.einsum("mqkb,mqkb->qkb", plain, plain)
            couplings = _times(self.design, corrected)
        else:
            plain = np.einsum("pzkb,zqb->pqkb", self.small, contrasts)
            shares = np.einsum("pqkb,pqb->qkb", plain, contrasts)
            couplings = correct(plain)
        lengths = np.einsum("pqkb,pqkb->qkb", couplings, couplings)
        own = (np.square(shares) - np.square(lengths)).sum(axis=1)
        return variances, own, np.array([member_gram(each) for each in couplings.swapaxes(0, 1)])


def member_errors(
    blocks: list[Array],
    contrasts: Array,
    request: Request,
    n_groups: Array,
    dispersion: Array,
    fixed_dispersion: float | None,
) -> Errors:
    """For contrasts as rows, from whitened [D, y − μ] as (column, row, cluster, member)."""
    roots = inverse_roots(reduce(add, (member_gram(columns[:-1]) for columns in blocks)))
    clusters = [_Clusters(columns, roots) for columns in blocks]
    squared = reduce(add, (each.squared() for each in clusters))
    bias = np.linalg.eigvalsh(np.nan_to_num(squared).T)[:, -1]
    in_z = np.einsum("zpb,qp->zqb", roots, contrasts)
    lengths = np.linalg.norm(in_z, axis=0)
    unit = in_z / lengths

    names = np.full(len(bias), request.cov, object)
    if request.cov == "auto":
        names[:] = np.where(bias <= MAX_BIAS, "robust", "kc")
    kinds = {name: request.df or ESTIMATORS[name].df for name in set(names)}

    @cache
    def sums(power: float) -> tuple[Array, ...]:
        with_df = power == POWERS["kc"] and "satterthwaite" in kinds.values()
        return reduce(add, (each.corrected(unit, power, with_df) for each in clusters))

    def df_of(kind: str | float) -> Array | float:
        if kind == "satterthwaite":
            _, own, outer = sums(POWERS["kc"])
            return np.clip(1 / (own + np.einsum("qijb,qijb->qb", outer, outer)), 1, n_groups - 1)
        if kind == "clusters":
            return n_groups - len(roots)
        return np.inf if kind == "normal" else float(kind)

    variances = np.empty(lengths.shape)
    df = np.empty(lengths.shape)
    for name, kind in kinds.items():
        own = (fixed_dispersion or dispersion) if name == "naive" else sums(POWERS[name])[0]
        np.copyto(variances, own, where=names == name)
        np.copyto(df, df_of(kind), where=names == name)
    ordinary = (bias < NEARLY_BLIND) & (variances > NEARLY_ZERO * dispersion) & (df > 0)
    return Errors(np.where(ordinary, lengths * np.sqrt(variances), np.nan), df, names)


def _times(left: Array, right: Array) -> Array:
    return np.einsum("ijkb,jlkb->ilkb", left, right)


def _power(small: Array, power: float) -> Array:
    """(I − S)^power for each cluster of each member."""
    size = len(small)
    squares = _times(small, small)
    diagonal = np.arange(size)
    # Horner's rule in S² takes half as many products.
    *lower, highest = _polynomial(power)
    result = highest * squares
    for degree in range(DEGREE - 2, -1, -2):
        result += lower[degree + 1] * small
        result[diagonal, diagonal] += lower[degree]
        if degree:
            result = _times(squares, result)
    heavy = np.einsum("ijkb,ijkb->kb", squares, squares) > LIGHT**4
    values, vectors = np.linalg.eigh(small[:, :, heavy].T)
    result[:, :, heavy] = (vectors * (1 - values[:, None]) ** power @ vectors.mT).T
    return result


@cache
def _polynomial(power: float) -> Array:
    nearest = Chebyshev.interpolate(lambda share: (1 - share) ** power, DEGREE, (0, LIGHT))
    return nearest.convert(kind=Polynomial).coef
