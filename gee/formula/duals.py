"""Numbers that carry their derivatives through numpy's elementwise functions."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

STEP = 6e-6
LEAST_SIZE = 1e-2
Partial = Callable[..., Any]  # From a function's result and then its arguments.

_PARTIALS: dict[Any, tuple[Partial, ...]] = {
    np.add: (lambda f, x, y: 1, lambda f, x, y: 1),
    np.subtract: (lambda f, x, y: 1, lambda f, x, y: -1),
    np.multiply: (lambda f, x, y: y, lambda f, x, y: x),
    np.divide: (lambda f, x, y: 1 / y, lambda f, x, y: -f / y),
    np.power: (lambda f, x, y: _times(y, x ** (y - 1)), lambda f, x, y: _times(f, np.log(x))),
    np.maximum: (lambda f, x, y: 1.0 * (x > y), lambda f, x, y: 1.0 * (x <= y)),
    np.minimum: (lambda f, x, y: 1.0 * (x < y), lambda f, x, y: 1.0 * (x >= y)),
    np.logaddexp: (lambda f, x, y: np.exp(x - f), lambda f, x, y: np.exp(y - f)),
    np.negative: (lambda f, x: -1,),
    np.positive: (lambda f, x: 1,),
    np.absolute: (lambda f, x: np.sign(x),),
    np.square: (lambda f, x: 2 * x,),
    np.sqrt: (lambda f, x: 0.5 / f,),
    np.exp: (lambda f, x: f,),
    np.expm1: (lambda f, x: np.exp(x),),
    np.log: (lambda f, x: 1 / x,),
    np.log1p: (lambda f, x: 1 / (1 + x),),
    np.log2: (lambda f, x: 1 / (x * np.log(2)),),
    np.log10: (lambda f, x: 1 / (x * np.log(10)),),
    np.sin: (lambda f, x: np.cos(x),),
    np.cos: (lambda f, x: -np.sin(x),),
    np.tanh: (lambda f, x: 1 / np.cosh(x) ** 2,),
    special.expit: (lambda f, x: f * special.expit(-x),),
    special.ndtr: (lambda f, x: np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi),),
}
_LOGICAL = {np.bitwise_and: np.logical_and, np.bitwise_or: np.logical_or, np.invert: np.logical_not}


@dataclass(eq=False)
class Dual(NDArrayOperatorsMixin):
    """`slopes` are by the number of the parameter, and those that are left out are zero.

    Whatever would mix the rows, such as a mean or an index, raises a `TypeError`.
    """

    value: Any
    slopes: Mapping[int, Any] = field(default_factory=dict)

    def __array_ufunc__(self, function: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # From x += y, where Python then rebinds the name.
        if method != "__call__" or options or function.signature:
            return NotImplemented
        arguments = [as_dual(each) for each in inputs]
        values = [each.value for each in arguments]
        result = _LOGICAL.get(function, function)(*values)
        if result.dtype == bool:
            return Dual(1.0 * result)
        slopes: dict[int, Any] = {}
        for place, argument in enumerate(arguments):
            if not argument.slopes:
                continue
            known = _PARTIALS.get(function)
            outer = known[place](result, *values) if known else _secant(function, values, place)
            for parameter, inner in argument.slopes.items():
                term = _times(outer, inner)
                slopes[parameter] = slopes[parameter] + term if parameter in slopes else term
        return Dual(result, slopes)

    def __array_function__(self, function: Any, _: Any, inputs: Any, options: Any) -> Any:
        if function not in (np.where, np.clip) or len(inputs) != 3 or options:
            return NotImplemented
        if function is np.clip:
            value, low, high = inputs
            value = value if low is None else np.maximum(value, low)
            return value if high is None else np.minimum(value, high)
        test, yes, no = map(as_dual, inputs)
        slopes = {
            parameter: np.where(
                test.value, yes.slopes.get(parameter, 0), no.slopes.get(parameter, 0)
            )
            for parameter in {*yes.slopes, *no.slopes}
        }
        return Dual(np.where(test.value, yes.value, no.value), slopes)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("it makes an array of its arguments")

    def __bool__(self) -> NoReturn:
        raise TypeError("it asks whether a whole column is true")


def as_dual(value: Any) -> Dual:
    if isinstance(value, Dual):
        return value
    if np.ndim(value):
        raise TypeError("it reads an array that is not one of its arguments")
    return Dual(np.float64(value))


def _times(left: Any, right: Any) -> Any:
    """The product, in which zero outweighs infinity, as at a dose of zero on the log scale."""
    if isinstance(left, int):
        return right if left == 1 else left * right
    product = left * right
    if isinstance(right, int) or not np.isnan(product.sum()):
        return product
    return np.where((left == 0) | (right == 0), 0.0, product)


def _secant(function: Any, values: list[Any], place: int) -> Any:
    """The slope in one argument of a function that has no entry in the table."""
    value = values[place]
    step = STEP * np.where(np.isinf(value), 1, np.abs(value) + LEAST_SIZE)
    above, below = (
        function(*values[:place], value + shift, *values[place + 1 :]) for shift in (step, -step)
    )
    return (above - below) / (2 * step)
