"""The work on PyTensor's graphs that a calibration needs. This module imports PyMC."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.mode import get_mode
from pytensor.graph.replace import clone_replace, graph_replace
from pytensor.graph.traversal import ancestors

from gee.base.arrays import Array
from gee.ppl.libraries import Tensor

MANY_ROWS = 5_000  # From here on, compiling takes less time than it saves.


def without_compiling() -> AbstractContextManager[Any]:
    """PyTensor runs graphs in numpy, and spares the seconds that C or Numba would take."""
    return pytensor.config.change_flags(mode="FAST_COMPILE", cxx="")


class Compiler:
    """Makes functions of one vector θ, which holds all the model's free values."""

    def __init__(self, model: pm.Model, point: dict[str, Array], n_rows: int) -> None:
        self._model = model
        self._small = n_rows < MANY_ROWS
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        starts = [point[value.name] for value in values]
        self.start = np.concatenate([np.ravel(each) for each in starts])
        self.theta = pt.vector("theta", shape=self.start.shape)
        ends = np.cumsum([each.size for each in starts])
        self._parts = {
            value: self.theta[end - start.size : end].reshape(start.shape)
            for value, start, end in zip(values, starts, ends, strict=True)
        }

    def in_theta(self, graphs: Sequence[Tensor]) -> list[Tensor]:
        """Graphs in the model's variables or their values, as graphs in θ."""
        in_values = self._model.replace_rvs_by_values(graphs)
        return clone_replace(in_values, self._parts, rebuild_strict=False)

    def compile(self, inputs: list[Tensor], outputs: list[Tensor]) -> Callable[..., Any]:
        """A function of θ and then `inputs`."""
        mode = get_mode("FAST_COMPILE").including("stabilize") if self._small else None
        with without_compiling() if self._small else nullcontext():
            return pm.compile([self.theta, *inputs], outputs, mode=mode, on_unused_input="ignore")


def parameters_of(rv: Tensor, model: pm.Model) -> list[Tensor]:
    """The parameters of a distribution, and of any that it wraps, that depend on free variables."""
    found: list[Tensor] = []
    for each in rv.owner.inputs:
        if not isinstance(each, pt.TensorVariable):
            continue
        if each.owner and isinstance(each.owner.op, MeasurableOp) and each not in model.basic_RVs:
            found += parameters_of(each, model)
        elif each.dtype.startswith("float") and _is_random(each, model):
            found.append(each)
    return list(dict.fromkeys(found))


def _is_random(variable: Tensor, model: pm.Model) -> bool:
    return not set(ancestors([variable], blockers=model.basic_RVs)).isdisjoint(model.free_RVs)


def along(outputs: list[Tensor], inputs: list[Tensor], tangents: list[Tensor]) -> list[Tensor]:
    """The outputs' derivatives along the inputs' tangents, as the transpose of their gradient."""
    grad: Any = partial(pytensor.grad, disconnected_inputs="ignore")
    cotangents = [each.type() for each in outputs]
    pairing = pt.sum([(u * each).sum() for u, each in zip(cotangents, outputs, strict=True)])
    gradients = grad(pairing, inputs)
    change = pt.sum([(v * each).sum() for v, each in zip(tangents, gradients, strict=True)])
    slopes = grad(change, cotangents)
    # The gradient is linear in the cotangents, so only their shapes are left.
    ones = {u: pt.ones_like(each) for u, each in zip(cotangents, outputs, strict=True)}
    return graph_replace(slopes, ones, strict=False)
