"""Parts that live in a Dask graph, with the interface of those in memory."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gee.base.arrays import spans
from gee.base.cores import borrow_cores
from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.base.parts import Parts, add
from gee.data.dask_storage import OnDisk, unmapped

T = TypeVar("T")
U = TypeVar("U")
Step = Callable[[Iterable[Any]], Iterable[Any]]  # From a partition's items to others.
BRANCHES = 8


class DaskParts(Parts[T]):
    """`items` are delayed lists, one a partition, and `steps` are still to be applied to them.

    Steps run inside the task that uses their result, so nothing between is held in memory, and
    only what a function returns comes back to the client.
    """

    distributed = True

    def __init__(self, items: Iterable[Any], steps: tuple[Step, ...] = ()) -> None:
        super().__init__(items)
        self.steps = steps

    def __reduce__(self) -> tuple[Any, ...]:
        # The data stay with the workers, so a task or a result that holds these parts is light.
        return DaskParts, ([],)

    def collect(self, function: Callable[[T], U]) -> list[U]:
        partitions = _compute(self.map(function).tasks(list))
        return list(chain.from_iterable(partitions))

    def total(self, function: Callable[[T], Any]) -> Any:
        merge = _dask().delayed(_merge)
        sums = self.map(function).tasks(_sum)
        while len(sums) > 1:  # A fixed tree, so that the result does not depend on the workers.
            sums = [merge(*sums[branch]) for branch in spans(len(sums), BRANCHES)]
        return _compute(sums)[0][0]

    tally = total

    def map(self, function: Callable[[T], U]) -> "DaskParts[U]":
        return self._then(partial(map, function))

    lazy_map = map

    def flat_map(self, function: Callable[[T], list[U]]) -> "DaskParts[U]":
        return self._then(lambda items: chain.from_iterable(map(function, items)))

    def keep(self) -> "DaskParts[T]":
        return DaskParts(_dask().persist(*self._tasks(OnDisk)))

    def merged(self, function: Callable[[Iterable[T]], U]) -> "DaskParts[U]":
        def merge(items: Iterable[T]) -> list[U]:
            listed = list(items)
            return [function(listed)] if listed else []

        return self._then(merge).keep()

    def beside(self, merged: Parts[U]) -> "DaskParts[tuple[T, U]]":
        steps = self.steps

        def pair(both: Iterable[Any]) -> Iterable[tuple[T, U]]:
            items, stored = both
            shared = list(stored)
            return ((item, *shared) for item in _apply(steps, items))

        both = _dask().delayed(lambda items, shared: [items, shared])
        return DaskParts(map(both, self.items, merged.items), (pair,))

    def concat(self, function: Callable[[T], Any], sort: bool = False) -> Any:
        dask = _dask()
        lengths = _compute([dask.delayed(len)(items) for items in self.items])
        tasks = compress(self.map(function).tasks(pd.concat), lengths)
        frames = import_extra("dask.dataframe", "dask")
        with dask.config.set({"dataframe.convert-string": False}):
            return frames.from_delayed(list(tasks), verify_meta=False)

    def in_memory(self, purpose: str) -> list[T]:
        raise DataError(
            f"{purpose} needs data in memory. Call .compute() on the Dask frame, or on a sample "
            "of its clusters, and fit that."
        )

    def tasks(self, finish: Callable[[Iterable[Any]], Any]) -> list[Any]:
        """For each partition, the delayed `finish` of its items."""
        return self._tasks(lambda items: unmapped(finish(items)))

    def _tasks(self, finish: Callable[[Iterable[Any]], Any]) -> list[Any]:
        task = _dask().delayed(partial(_run, self.steps, finish))
        return [task(items) for items in self.items]

    def _then(self, step: Step) -> "DaskParts[Any]":
        return DaskParts(self.items, (*self.steps, step))


def _dask() -> Any:
    return import_extra("dask", "dask")


def _compute(tasks: Sequence[Any]) -> Any:
    if not tasks:
        raise DataError(
            "This passes over the data, and a pickle of a Dask fit does not hold them. Fit again."
        )
    try:
        return _dask().compute(*tasks)
    except Exception as error:
        if any(map(_is_lost, import_extra("distributed", "dask").futures_of(tasks))):
            raise DataError(
                "This passes over the data, which went when the fit's Dask client was closed or "
                "restarted. Fit again, and ask for this while the client is open."
            ) from error
        raise


def _is_lost(future: Any) -> bool:
    return future.client.status == "closed" or future.cancelled()


def _apply(steps: Sequence[Step], items: Iterable[Any]) -> Iterable[Any]:
    for step in steps:
        items = step(items)
    return items


def _run(
    steps: Sequence[Step], finish: Callable[[Iterable[Any]], Any], items: Iterable[Any]
) -> Any:
    with borrow_cores(), np.errstate(all="ignore"):
        return finish(_apply(steps, items))


def _sum(results: Iterable[Any]) -> list[Any]:
    """The sum in a list, which is empty for an empty partition."""
    summed: list[Any] = []
    for result in results:
        summed = [add(summed[0], result) if summed else result]
    return summed


def _merge(*sums: list[Any]) -> list[Any]:
    return _sum(chain(*sums))
