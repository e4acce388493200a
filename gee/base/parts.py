"""Data in parts, and functions mapped and summed over them on threads."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial, reduce
from threading import Lock
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")
MAX_THREADS = 8  # Beyond this, numpy calls on one block queue for the interpreter lock.


@dataclass(frozen=True)
class Largest:
    """A summand whose sum is the elementwise maximum."""

    value: Any

    def __add__(self, other: "Largest") -> "Largest":
        return Largest(np.maximum(self.value, other.value))


def add(left: Any, right: Any) -> Any:
    """Add two results: tuples member by member, anything else with `+`."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Cores:
    """Takes the cores from BLAS while any caller, on any thread, is at work.

    It has as many threads as BLAS was allowed, so `threadpoolctl` and OMP_NUM_THREADS limit both.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._callers = 0

    @contextmanager
    def __call__(self) -> Iterator[ThreadPoolExecutor]:
        with self._lock:
            if not self._callers:
                allowed = [library.num_threads for library in _blas().lib_controllers] or [2]
                self._pool = ThreadPoolExecutor(min(MAX_THREADS, *allowed))
                self._limit = _blas().limit(limits=1)
            self._callers += 1
        try:
            yield self._pool
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._pool.shutdown(cancel_futures=True)
                    self._limit.restore_original_limits()


borrow_cores = _Cores()


def quietly(function: Callable[[T], U], item: T) -> U:
    """Call without numpy's warnings: trial steps overflow, and callers check what comes back."""
    with np.errstate(all="ignore"):
        return function(item)


class Parts(Generic[T]):
    """Items held in memory. Sums run in a fixed order, so threads never change a result."""

    distributed = False

    def __init__(self, items: Iterable[T]) -> None:
        self.items = list(items)

    def _each(self, function: Callable[[T], U]) -> Iterator[U]:
        if len(self.items) == 1:
            yield quietly(function, self.items[0])
            return
        with borrow_cores() as pool:
            yield from pool.map(partial(quietly, function), self.items)

    def collect(self, function: Callable[[T], U]) -> list[U]:
        """Each item's result, in order."""
        return list(self._each(function))

    def total(self, function: Callable[[T], Any]) -> Any:
        """The sum of the items' results."""
        return reduce(add, self._each(function))

    def tally(self, function: Callable[[T], Any]) -> Any:
        """`total`, for a function too quick to gain from threads."""
        return reduce(add, map(function, self.items))

    def map(self, function: Callable[[T], U]) -> "Parts[U]":
        """The results as new parts."""
        return Parts(self._each(function))

    def flat_map(self, function: Callable[[T], list[U]]) -> "Parts[U]":
        """New parts from a function that makes several of each item."""
        return Parts(each for several in self._each(function) for each in several)

    def keep(self) -> "Parts[T]":
        """Parts that are computed once, however often they are used."""
        return self

    def stack(self, function: Callable[[T], Any]) -> Any:
        """The items' frames or series, end to end."""
        pieces = self.collect(function)
        return pieces[0] if len(pieces) == 1 else pd.concat(pieces)
