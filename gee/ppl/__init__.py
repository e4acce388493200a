"""Bayesian models on a GEE's footing: your own model corrected, or a fit as a term in one.

PyMC and NumPyro are imported only when a function needs them.
"""

from gee.ppl.calibration.calibrate import calibrate
from gee.ppl.density import log_density
from gee.ppl.posterior import sample
from gee.ppl.quasi.term import quasi_likelihood
from gee.ppl.with_numpyro import numpyro_factor
from gee.ppl.with_pymc import pymc_potential

__all__ = [
    "calibrate",
    "log_density",
    "numpyro_factor",
    "pymc_potential",
    "quasi_likelihood",
    "sample",
]
