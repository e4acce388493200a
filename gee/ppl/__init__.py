"""A fit as a term in a probabilistic program, with the spread of its sandwich.

PyMC and NumPyro are imported only when a function needs them.
"""

from gee.ppl.density import log_density
from gee.ppl.posterior import sample
from gee.ppl.with_numpyro import numpyro_factor
from gee.ppl.with_pymc import pymc_potential

__all__ = ["log_density", "numpyro_factor", "pymc_potential", "sample"]
