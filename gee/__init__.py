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
from gee.clustering.crossed import Crossed
from gee.correlation.ar1 import AR1
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.fixed import Fixed
from gee.correlation.independence import Independence
from gee.correlation.layout import Layout
from gee.correlation.nested import Nested
from gee.correlation.odds_ratios import OddsRatios
from gee.correlation.periods import Periods
from gee.correlation.structure import Correlation
from gee.correlation.toeplitz import Toeplitz
from gee.correlation.unstructured import Unstructured
from gee.curves import nonlinear
from gee.families.links import Link
from gee.families.multinomial import Nominal, Ordinal
from gee.families.scalar import Family, NegativeBinomial, Tweedie
from gee.fitting import fit
from gee.imputation.impute import impute
from gee.imputation.pool import pool
from gee.imputation.pooled import PooledResult
from gee.imputation.tipping import tipping_point
from gee.imputation.tipping_result import TippingPoint
from gee.inference.wald import JointTest
from gee.many.fitting import fit_many
from gee.many.result import ManyResult
from gee.mestimation.huber.fitting import huber
from gee.mestimation.huber.result import HuberResult
from gee.mestimation.kl.divergence import kl_divergence
from gee.mestimation.kl.projection import Projection, kl_projection
from gee.mestimation.likelihood.fitting import mle
from gee.mestimation.likelihood.result import LikelihoodResult
from gee.mestimation.psi.fitting import mestimate
from gee.missing.missingness import missingness
from gee.missing.result import Missingness
from gee.repeated.fitting import mmrm
from gee.repeated.result import MMRMResult
from gee.report.table import Table
from gee.results.anova import Anova
from gee.results.combined import combine
from gee.results.compare import compare
from gee.results.design import Design
from gee.results.estimates import Estimates
from gee.results.fitted import FittedModel
from gee.results.gee import GEEResult
from gee.results.means import Means
from gee.results.planning import design
from gee.results.subgroups import Subgroups
from gee.results.table import table
from gee.simulation.coverage import coverage
from gee.simulation.outcomes import simulate
from gee.simulation.power import power
from gee.trials.layouts import trial_layout
from gee.trials.randomization import RandomizationTest
from gee.weighting.dropout import Dropout
from gee.weighting.propensity import Propensity
from gee.weighting.result import DropoutResult, PropensityResult
from gee.wide.result import AbsorbedResult

__version__ = "0.2.0"

__all__ = [
    "AR1",
    "CAR1",
    "AbsorbedResult",
    "Anova",
    "ConvergenceError",
    "Correlation",
    "Crossed",
    "DataError",
    "Design",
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
    "MMRMResult",
    "ManyResult",
    "Means",
    "MissingExtraError",
    "Missingness",
    "NegativeBinomial",
    "Nested",
    "Nominal",
    "OddsRatios",
    "Ordinal",
    "Periods",
    "PooledResult",
    "Projection",
    "Propensity",
    "PropensityResult",
    "RandomizationTest",
    "SeparationError",
    "Subgroups",
    "Table",
    "TippingPoint",
    "Toeplitz",
    "Tweedie",
    "Unstructured",
    "combine",
    "compare",
    "coverage",
    "datasets",
    "design",
    "fit",
    "fit_many",
    "huber",
    "impute",
    "kl_divergence",
    "kl_projection",
    "mestimate",
    "missingness",
    "mle",
    "mmrm",
    "nonlinear",
    "pool",
    "power",
    "ppl",
    "simulate",
    "table",
    "tipping_point",
    "trial_layout",
]
