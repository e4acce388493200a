"""Data in parts, and functions mapped and summed over them on threads."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.cores import borrow_cores

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Largest:
    """A summand whose sum is the elementwise maximum."""

    value: Any

    def __add__(self, other: "Largest") -> "Largest":
        return Largest(np.maximum(self.value, other.value))


@dataclass(frozen=True)
class Extremes:
    """A summand whose sum has the least `low` and the greatest `high`."""

    low: Any
    high: Any

    @classmethod
    def of(cls, values: Array) -> "Extremes":
        return cls(values.min(initial=np.inf), values.max(initial=-np.inf))

    def __add__(self, other: "Extremes") -> "Extremes":
        return Extremes(np.minimum(self.low, other.low), np.maximum(self.high, other.high))


def add(left: Any, right: Any) -> Any:
    """Add two results: tuples member by member, anything else with `+`."""
    return tuple(map(add, left, right)) if isinstance(left, tuple) else left + right


def quietly(function: Callable[[T], U], item: T) -> U:
    """Call without numpy's warnings: trial steps overflow, and callers check what comes back."""
    with np.errstate(all="ignore"):
        return function(item)


class Parts(Generic[T]):
    """Items held in memory, as one partition.

    Sums run in a fixed order, so threads never change a result.
    """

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

    def lazy_map(self, function: Callable[[T], U]) -> "Parts[U]":
        """`map`, for results too large to hold: each is worked out whenever it is used."""
        return _Lazy(self.items, function)

    def flat_map(self, function: Callable[[T], list[U]]) -> "Parts[U]":
        """New parts from a function that makes several of each item."""
        return Parts(each for several in self._each(function) for each in several)

    def keep(self) -> "Parts[T]":
        """Parts that are computed once, however often they are used."""
        return self

    def merged(self, function: Callable[[Iterable[T]], U]) -> "Parts[U]":
        """One item for each partition, made from all of its items."""
        return Parts([function(self._each(lambda item: item))])

    def beside(self, merged: "Parts[U]") -> "Parts[tuple[T, U]]":
        """Each item with the one item that `merged` has for the same partition."""
        (shared,) = merged.items
        return self.lazy_map(lambda item: (item, shared))

    def concat(self, function: Callable[[T], Any], sort: bool = False) -> Any:
        """The items' frames or series, end to end. `sort` orders them where that is cheap."""
        pieces = self.collect(function)
        whole = pieces[0] if len(pieces) == 1 else pd.concat(pieces)
        return whole.sort_index() if sort else whole

    def in_memory(self, purpose: str) -> list[T]:
        """The items, or an error that names the `purpose` if they are on other machines."""
        return self.items


class _Lazy(Parts[T]):
    def __init__(self, items: Iterable[Any], step: Callable[[Any], T]) -> None:
        super().__init__(items)
        self.step = step

    def _each(self, function: Callable[[T], U]) -> Iterator[U]:
        return super()._each(lambda item: function(self.step(item)))

    def tally(self, function: Callable[[T], Any]) -> Any:
        return self.total(function)

    def lazy_map(self, function: Callable[[T], U]) -> Parts[U]:
        return _Lazy(self.items, lambda item: function(self.step(item)))

    def keep(self) -> Parts[T]:
        return self.map(lambda item: item)

    def in_memory(self, purpose: str) -> list[T]:
        return self.keep().items
