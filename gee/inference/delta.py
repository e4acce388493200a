"""The delta method for a user's function."""

from collections.abc import Callable

import numpy as np

from gee.base.arrays import EPSILON, Array
from gee.base.errors import DataError, outside_domain
from gee.inference.quantities import Quantities

FIRST_STEP = 0.03  # In standard errors.
MAX_STEPS = 12
LEAST_STEP = 1e-6  # As a share of the values.
AGREED = 1e-9  # The relative error at which to stop,
GOOD_ENOUGH = 1e-4  # or the one that will do once shorter steps make it worse.


def delta_method(quantities: Quantities, function: Callable[[Array], Array]) -> Quantities:
    """`function` of the values, differentiated along the solver's parameters.

    The values move together. One at a time, the coefficients of year and year² would each move a
    prediction by thousands of its standard errors, and the derivatives would not cancel.
    """
    at = quantities.values
    gradient = quantities.gradient
    with np.errstate(all="ignore"):
        values = function(at)

        def moved(move: Array) -> Array:
            try:
                return function(at + move)
            except Exception as error:
                if not outside_domain(error):
                    raise
                return np.full(len(values), np.nan)

        # A step must also stand clear of the last digits of the values.
        sizes = np.where(at == 0, np.inf, np.abs(at))[:, None]
        least = np.nan_to_num(LEAST_STEP / np.abs(gradient / sizes).max(axis=0), posinf=0)
        steps = np.fmax(FIRST_STEP * np.sqrt(np.diag(quantities.covariance.matrix)), least)
        steps[steps == 0] = LEAST_STEP
        columns = [_derivative(moved, move, values) for move in (gradient * steps).T]
    derived = np.column_stack(columns) / steps
    if not (np.isfinite(values).all() and np.isfinite(derived).all()):
        raise DataError(
            "The function is not finite and smooth at the estimate, so the delta method does not "
            "apply. Check for a division by zero or the log of a negative number."
        )
    return Quantities(values, derived, quantities.covariance)


def _derivative(moved: Callable[[Array], Array], move: Array, values: Array) -> Array:
    """Extrapolated central differences, shortened for each output until rounding takes over."""

    def slope(share: float) -> Array:
        return (moved(share * move) - moved(-share * move)) / (2 * share)

    coarse = slope(1)
    previous = coarse
    best = np.full(len(coarse), np.nan)
    least = np.full(len(coarse), np.inf)
    done = np.zeros(len(coarse), bool)
    for share in 0.25 ** np.arange(1, MAX_STEPS):
        fine = slope(share)
        estimate = (16 * fine - coarse) / 15
        rounding = EPSILON * np.abs(values) / share
        error = np.abs(estimate - previous) + rounding
        better = ~done & (error < least)
        best[better] = estimate[better]
        least[better] = error[better]
        done |= least <= np.fmax(np.where(better, AGREED, GOOD_ENOUGH) * np.abs(best), 4 * rounding)
        if done.all():
            break
        coarse = fine
        previous = estimate
    return best
