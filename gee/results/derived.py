"""What is worked out from any result's estimates: linear tests, and functions of them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.inference.delta import delta_method
from gee.inference.scales import without_null
from gee.inference.wald import JointTest, on_interval_scale, wald_test
from gee.results.arguments import Hypothesis, restrictions
from gee.results.footnotes import method_notes
from gee.results.record import Record

_DELTA = "Estimates are functions of those from a model, with intervals by the delta method."


def linear_test(record: Record, hypothesis: Hypothesis, value: ArrayLike | None) -> JointTest:
    quantities = record.quantities
    matrix, target = restrictions(hypothesis, value, record)
    if target is not None:
        return wald_test(*on_interval_scale(quantities, matrix, target))
    untested = matrix.any(axis=0) & without_null(quantities.scale, len(record.names))
    if untested.any():
        name = record.names[untested.argmax()]
        raise DataError(f"{name!r} cannot be zero. Give a value to test, as in '{name} = 1'.")
    return wald_test(quantities.linear(), matrix, np.zeros(len(matrix)))


def transformed(
    record: Record, names: tuple[str, ...], function: Callable[[Array], Array]
) -> Record:
    return Record(
        names=names,
        quantities=delta_method(record.quantities, function),
        title="Delta-method estimates",
        origin=(_DELTA, *method_notes(record)),
        warnings=record.all_warnings,
        groups=record.groups,
    )
