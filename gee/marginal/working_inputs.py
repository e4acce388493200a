"""The equation that each kind of working covariance stacks beside that for θ."""

from collections.abc import Sequence

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.marginal.binary_covariance import BinaryCovariance
from gee.marginal.binary_nuisance import LogOddsRatios
from gee.marginal.nuisance import Nuisance
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.sandwich.solution import Input


def as_inputs(
    nuisance: Nuisance, power: float, inverse_slope: Array, infeasible_alpha: Array | None
) -> Sequence[Input]:
    """The covariance's estimated parameters, as what the equation for θ was solved at."""
    working = nuisance.equation.covariance
    if isinstance(working, ScalarCovariance):
        is_estimated = working.estimates_alpha or working.dispersion_model.size
        return [nuisance.as_input(power, inverse_slope, infeasible_alpha)] if is_estimated else ()
    if isinstance(working, BinaryCovariance):
        ratios = LogOddsRatios(nuisance.equation, nuisance.point, nuisance.clustering)
        return [ratios.as_input(power, inverse_slope)] if working.estimates_alpha else ()
    raise DataError(
        "cov='kcw' is not defined for categories without unstructured odds ratios. Use 'kc'."
    )
