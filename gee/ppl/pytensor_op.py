"""A numpy function with its gradient, as a PyTensor operation. This module imports PyTensor."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op

from gee.ppl.density import ValueAndGradient


class DensityOp(Op):
    """Its outputs are the value and the gradient, so one call serves both."""

    def __init__(self, function: ValueAndGradient) -> None:
        self.function = function

    def make_node(self, *inputs: Any) -> Any:
        vector: Any = pt.cast(inputs[0], "float64")
        return Apply(self, [vector], [pt.dscalar(), vector.type()])

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        value, gradient = self.function(inputs[0])
        output_storage[0][0] = np.asarray(value)
        output_storage[1][0] = gradient

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        if not isinstance(cotangents[1].type, DisconnectedType):
            return [grad_not_implemented(self, 0, inputs[0], "Use kind='gaussian' for a Hessian.")]
        return [cotangents[0] * outputs[1]]

    if not hasattr(Op, "pullback"):  # PyTensor 2 has this name for it; 3 warns if it is defined.
        L_op: Any = pullback
