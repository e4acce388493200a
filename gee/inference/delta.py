"""The delta method for a user's function."""

from collections.abc import Callable

import numpy as np

from gee.base.arrays import Array, quadratic_forms
from gee.base.errors import DataError
from gee.inference.quantities import Quantities


def delta_method(quantities: Quantities, function: Callable[[Array], Array]) -> Quantities:
    """`function` of the values, differentiated by extrapolated central differences."""
    at = quantities.values
    # Steps follow each quantity's own size and spread, whatever its units.
    spread = np.sqrt(np.abs(quadratic_forms(quantities.gradient, quantities.covariance.matrix)))
    steps = 1e-3 * np.maximum(np.minimum(spread, np.abs(at) + 1e-3 * spread), 1e-6 * np.abs(at))

    def slope(index: int, step: float) -> Array:
        shift = step * np.eye(1, len(at), index)[0]
        return (function(at + shift) - function(at - shift)) / (2 * step)

    with np.errstate(all="ignore"):
        values = function(at)
        columns = [
            (4 * slope(index, step / 2) - slope(index, step)) / 3
            for index, step in enumerate(np.where(steps > 0, steps, 1e-6))
        ]
    jacobian = np.column_stack(columns)
    if not (np.isfinite(values).all() and np.isfinite(jacobian).all()):
        raise DataError(
            "The function is not finite and smooth at the estimate, so the delta method does not "
            "apply. Check for a division by zero or the log of a negative number."
        )
    return quantities.derive(values, jacobian)
