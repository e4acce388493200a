"""A quasi-likelihood in a PyMC model, until `calibrate` replaces it. This imports PyTensor."""

from collections.abc import Callable
from typing import Any

import pytensor.tensor as pt
from pytensor.graph import Apply, Op

from gee.ppl.quasi.outcome import Outcome, uncalibrated


class Uncalibrated(Op):
    """Holds the mean and the outcome's reader. With no value or gradient, nothing can sample it."""

    def __init__(self, name: str, read: Callable[[], Outcome]) -> None:
        self.name = name
        self.read = read

    def __str__(self) -> str:
        return "a quasi-likelihood that only gee.ppl.calibrate can sample"

    def make_node(self, *inputs: Any) -> Any:
        return Apply(self, list(inputs), [pt.dscalar()])

    def perform(self, node: Any, inputs: Any, output_storage: Any) -> None:
        raise uncalibrated(self.name)

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        raise uncalibrated(self.name)

    if not hasattr(Op, "pullback"):  # PyTensor 2 has this name for it; 3 warns if it is defined.
        L_op: Any = pullback
