"""A user's function with its data. No other part of a result holds either."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.user_data import Function, Parameters, Theta
from gee.mestimation.user.pickling import without_unused

WEIGHTS_IN_PSI = "Multiply each row's estimating function by its weight, in gee.mestimate"


@dataclass(eq=False)
class UserFunction:
    """`function(theta, data)` as a function of a plain vector.

    Attributes:
        groups: The columns that name the clusters, which a pickle keeps.
        estimate: Where a pickle tries which other columns are needed, besides at the start.
    """

    function: Function
    parameters: Parameters
    data: Any = field(repr=False)
    groups: Sequence[str] = ()
    estimate: Array | None = None

    def __call__(self, values: Array) -> Any:
        return self.function(self.parameters.labelled(values), self.data)

    def on(self, data: object) -> "UserFunction":
        return replace(self, data=data)

    def __getstate__(self) -> dict[str, Any]:
        points = [self.parameters.values]
        if self.estimate is not None:
            points.insert(0, self.estimate)
        thetas = [self.parameters.labelled(each) for each in points]
        kept = without_unused(self.function, self.data, thetas, self.groups)
        function, data = kept or (_left_out, None)
        return vars(self) | {"function": function, "data": data}


def code_of(function: object) -> str:
    """What tells two functions apart, but not two lambdas that one line made."""
    code = getattr(function, "__code__", None)
    if code is None:
        return getattr(function, "name", type(function).__name__)
    return f"{code.co_name} from line {code.co_firstlineno}"


def _left_out(theta: Theta, data: object) -> None:
    raise DataError(
        "This needs the fit's function, which was left out when the result was pickled: it was "
        "random, no longer ran, or held something that cannot be pickled. Fit again."
    )
