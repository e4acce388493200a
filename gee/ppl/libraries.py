"""What PyMC and NumPyro have in common here. Neither is imported until a function needs it."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gee.base.arrays import Array
from gee.base.options import whole_number

Tensor: TypeAlias = Any  # An array of numpy, PyTensor or JAX.
Namespace: TypeAlias = Any  # numpy, pytensor.tensor or jax.numpy, which name functions alike.

ACCEPTANCE = 0.9  # At the usual 0.8, a prior that cuts into the fit causes divergences.


class Algebra(NamedTuple):
    """What it takes to write a native expression. `sums` adds values by their index, of so many."""

    xp: Namespace
    sums: Callable[[Tensor, Array, int], Tensor]


@dataclass(frozen=True)
class Run:
    """A sampler's settings."""

    draws: int
    warmup: int
    chains: int
    seed: int
    progress: bool

    @classmethod
    def of(cls, n: int, warmup: int, chains: int, rng: np.random.Generator) -> "Run":
        return cls(
            whole_number("n", n),
            whole_number("warmup", warmup),
            whole_number("chains", chains),
            seed=int(rng.integers(2**31)),
            progress=sys.stderr.isatty() or "ipykernel" in sys.modules,
        )


def comes_from(package: str, value: object) -> bool:
    """Told from the value's classes, so that the package need not be imported."""
    return any(each.__module__.partition(".")[0] == package for each in type(value).__mro__)
