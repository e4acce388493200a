"""Generalized estimating equations: fast, labelled, and honest with few clusters."""

from gee import datasets, ppl
from gee.base.errors import (
    ConvergenceError,
    DataError,
    GEEError,
    GEEWarning,
    MissingExtraError,
    SeparationError,
)
from gee.correlation.ar1 import AR1
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.fixed import Fixed
from gee.correlation.independence import Independence
from gee.correlation.layout import Layout
from gee.correlation.nested import Nested
from gee.correlation.structure import Correlation
from gee.correlation.toeplitz import Toeplitz
from gee.correlation.unstructured import Unstructured
from gee.estimators.compare import compare
from gee.estimators.dropout import Dropout
from gee.estimators.fit import fit
from gee.estimators.huber import huber
from gee.estimators.kl import kl_divergence, kl_projection
from gee.estimators.mestimate import mestimate
from gee.estimators.missingness import missingness
from gee.estimators.mle import mle
from gee.estimators.pool import pool
from gee.estimators.table import table
from gee.families.links import Link
from gee.families.multinomial import Nominal, Ordinal
from gee.families.scalar import Family, NegativeBinomial, Tweedie
from gee.inference.wald import JointTest
from gee.report.table import Table
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.results.gee import DropoutResult, GEEResult
from gee.results.huber import HuberResult
from gee.results.likelihood import LikelihoodResult, Projection
from gee.results.means import Means
from gee.results.missingness import Missingness
from gee.results.pooled import PooledResult
from gee.simulation.coverage import coverage
from gee.simulation.outcomes import simulate
from gee.simulation.power import power

__version__ = "0.1.0"

__all__ = [
    "AR1",
    "CAR1",
    "ConvergenceError",
    "Correlation",
    "DataError",
    "Dropout",
    "DropoutResult",
    "Estimates",
    "Exchangeable",
    "Family",
    "FittedModel",
    "Fixed",
    "GEEError",
    "GEEResult",
    "GEEWarning",
    "HuberResult",
    "Independence",
    "JointTest",
    "Layout",
    "LikelihoodResult",
    "Link",
    "Means",
    "MissingExtraError",
    "Missingness",
    "NegativeBinomial",
    "Nested",
    "Nominal",
    "Ordinal",
    "PooledResult",
    "Projection",
    "SeparationError",
    "Table",
    "Toeplitz",
    "Tweedie",
    "Unstructured",
    "compare",
    "coverage",
    "datasets",
    "fit",
    "huber",
    "kl_divergence",
    "kl_projection",
    "mestimate",
    "missingness",
    "mle",
    "pool",
    "power",
    "ppl",
    "simulate",
    "table",
]
