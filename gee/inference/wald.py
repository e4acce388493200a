"""Joint tests."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, UntestableError
from gee.families.links import IDENTITY, Identity
from gee.inference.multiplicity import f_tail
from gee.inference.quantities import Quantities
from gee.inference.scales import Range, links_of

LEAST_P = 1e-300
SINGULAR = 1e-11
REDUNDANT = 1e-12
CONTRADICTION = 1e-6


@dataclass(frozen=True)
class JointTest:
    """The result of a Wald or score test.

    Attributes:
        statistic: The F statistic, with any small-sample factor.
        chi2: The uncorrected quadratic form.
        df_num: The number of independent restrictions.
        df_den: The denominator df; infinite for a χ² test.
        p_value: The upper tail of that F distribution.
    """

    statistic: float
    chi2: float
    df_num: int
    df_den: float
    p_value: float

    @classmethod
    def of(
        cls, chi2: float, df_num: int, factor: float = 1.0, df_den: float = np.inf
    ) -> "JointTest":
        statistic = float(factor * chi2 / df_num)
        p_value = float(f_tail(statistic, df_num, df_den))
        return cls(statistic, float(chi2), df_num, float(df_den), p_value)

    def tidy(self) -> pd.DataFrame:
        """The test as a table of one row."""
        return pd.DataFrame([asdict(self)])

    def __repr__(self) -> str:
        p = f"p < {LEAST_P:g}" if self.p_value < LEAST_P else f"p = {self.p_value:.3g}"
        if np.isinf(self.df_den):
            return f"chi2({self.df_num}) = {self.chi2:.4g}, {p}"
        return f"F({self.df_num}, {self.df_den:.4g}) = {self.statistic:.4g}, {p}"


def wald_test(quantities: Quantities, matrix: Array, target: Array) -> JointTest:
    """Test `matrix @ values = target`. Rows that repeat others count once."""
    if not matrix.any(axis=1).all():
        raise DataError("A row of the hypothesis involves no term. Remove it.")
    contrasts, gaps = _independent(
        matrix @ quantities.gradient, matrix @ quantities.values - target
    )
    covariance = quantities.covariance
    if covariance.undefined(contrasts).any():
        return JointTest.of(np.nan, len(gaps), df_den=np.nan)
    chi2 = quadratic_statistic(gaps, covariance.for_joint_test(contrasts))
    return JointTest.of(chi2, len(gaps), *covariance.f_test(contrasts))


def on_interval_scale(
    quantities: Quantities, matrix: Array, target: Array
) -> tuple[Quantities, Array, Array]:
    """Restrictions such as "a = 1" and "a = b", restated on the scale of the intervals.

    They mean the same there, and the test then agrees with the interval. Others stay as they are.
    """
    terms = np.count_nonzero(matrix, axis=1)
    sums = matrix.sum(axis=1)
    single = terms == 1
    equality = (terms == 2) & (sums == 0) & (target == 0)
    links = links_of(quantities.scale, matrix.shape[1])
    scale, *others = {links[column] for column in np.flatnonzero(matrix.any(axis=0))} or {IDENTITY}
    if others or isinstance(scale, Identity) or not (single | equality).all():
        return quantities, matrix, target
    with np.errstate(all="ignore"):
        restated = np.where(single, sums * scale.link(target / sums), 0)
    if not np.isfinite(restated).all():
        value = (target / np.where(single, sums, 1))[~np.isfinite(restated)][0]
        advice = (
            "" if isinstance(scale, Range) else " To test for no effect, give only their names."
        )
        raise DataError(f"These estimates cannot equal {value:zg}.{advice}")
    return quantities.linear(), matrix, restated


def quadratic_statistic(gaps: Array, cov: Array) -> float:
    """gᵀ V⁻¹ g, refused where too few clusters leave V singular."""
    se = np.sqrt(np.diag(cov))
    values, vectors = np.linalg.eigh(cov / np.outer(se, se))
    rank = np.count_nonzero(values > SINGULAR * values[-1])
    if rank < len(gaps):
        raise UntestableError(
            f"Cannot test {len(gaps)} restrictions at once: their covariance has rank {rank}, as "
            "there are too few clusters. Test fewer at a time."
        )
    return float(np.sum((gaps / se @ vectors) ** 2 / values))


def _independent(contrasts: Array, gaps: Array) -> tuple[Array, Array]:
    """An equivalent hypothesis with orthogonal rows, and none redundant."""
    lengths = np.linalg.norm(contrasts, axis=1)
    lengths[lengths == 0] = 1
    contrasts = contrasts / lengths[:, None]
    gaps = gaps / lengths
    units = np.abs(contrasts).max(axis=0)
    left, singular, _ = np.linalg.svd(
        contrasts / np.where(units > 0, units, 1), full_matrices=False
    )
    left = left[:, singular > REDUNDANT * singular[0]]
    if (
        np.linalg.norm(gaps - left @ (left.T @ gaps))
        > CONTRADICTION * np.linalg.norm(gaps) + REDUNDANT
    ):
        raise DataError("The rows of the hypothesis contradict each other. Remove the extra ones.")
    if not left.size:
        raise DataError("The model makes this hypothesis true by construction: nothing to test.")
    if left.shape[1] < len(gaps):
        contrasts = left.T @ contrasts
        gaps = left.T @ gaps
    orthogonal, triangle = np.linalg.qr(contrasts.T)
    return orthogonal.T, np.linalg.solve(triangle.T, gaps)
