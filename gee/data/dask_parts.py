"""Parts that live in a Dask graph, with the interface of those in memory."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import pandas as pd

from gee.base.options import import_extra
from gee.base.parts import Parts, add, borrow_cores, quietly
from gee.data.frames import get_column, is_dask
from gee.data.recipe import Recipe

T = TypeVar("T")
U = TypeVar("U")
_KEY = "(shuffle key)"


class DaskParts(Parts[T]):
    """`items` are delayed lists, one a partition. Only what a function returns comes back."""

    distributed = True

    def collect(self, function: Callable[[T], U]) -> list[U]:
        return [each for results in _compute(self._tasks(function)) for each in results]

    def total(self, function: Callable[[T], Any]) -> Any:
        dask = import_extra("dask", "dask")
        sums = [dask.delayed(partial(_sum, function))(items) for items in self.items]
        while len(sums) > 1:  # A fixed tree, so that the result does not depend on the workers.
            sums = [dask.delayed(_merge)(*sums[at : at + 8]) for at in range(0, len(sums), 8)]
        return _compute(sums)[0][0]

    tally = total

    def map(self, function: Callable[[T], U]) -> "DaskParts[U]":
        return DaskParts(self._tasks(function))

    def flat_map(self, function: Callable[[T], list[U]]) -> "DaskParts[U]":
        dask = import_extra("dask", "dask")
        return DaskParts(dask.delayed(partial(_flatten, function))(items) for items in self.items)

    def keep(self) -> "DaskParts[T]":
        return DaskParts(import_extra("dask", "dask").persist(*self.items))

    def stack(self, function: Callable[[T], Any]) -> Any:
        dask, frames = import_extra("dask", "dask"), import_extra("dask.dataframe", "dask")
        lengths = _compute([dask.delayed(len)(items) for items in self.items])
        filled = [task for task, n in zip(self._tasks(function), lengths, strict=True) if n]
        with dask.config.set({"dataframe.convert-string": False}):
            return frames.from_delayed(
                list(map(dask.delayed(pd.concat), filled)), verify_meta=False
            )

    def _tasks(self, function: Callable[[T], U]) -> list[Any]:
        return self.flat_map(lambda item: [function(item)]).items


def _compute(tasks: Sequence[Any]) -> Any:
    return import_extra("dask", "dask").compute(*tasks)


def _flatten(function: Callable[[T], list[U]], items: list[T]) -> list[U]:
    with borrow_cores():
        return [each for item in items for each in quietly(function, item)]


def _sum(function: Callable[[T], Any], items: list[T]) -> list[Any]:
    with borrow_cores():
        return [reduce(add, (quietly(function, item) for item in items))] if items else []


def _merge(*sums: list[Any]) -> list[Any]:
    return _sum(lambda each: each, [each for some in sums for each in some])


def partitions(frame: Any, recipe: Recipe) -> Parts[pd.DataFrame]:
    """A frame as parts that each hold whole clusters."""
    if not is_dask(frame):
        return Parts([frame])
    frame = frame[[name for name in frame.columns if str(name) in recipe.sources]]
    if recipe.groups and frame.npartitions > 1:
        frame = frame.map_partitions(partial(_with_key, groups=recipe.groups)).shuffle(_KEY)
    dask = import_extra("dask", "dask")
    return DaskParts(dask.delayed(_listed)(part) for part in frame.to_delayed()).keep()


def _listed(frame: pd.DataFrame) -> list[pd.DataFrame]:
    return [frame.drop(columns=_KEY, errors="ignore")] if len(frame) else []


def _with_key(frame: pd.DataFrame, groups: Sequence[str]) -> pd.DataFrame:
    """A hash that is equal for 1 and 1.0, and for ids that the fit warns are nearly equal."""

    def plain(ids: pd.Series) -> Any:
        ids = (
            ids.astype(ids.cat.categories.dtype)
            if ids.dtype == "category" and not ids.hasnans
            else ids
        )
        if ids.dtype.kind in "biuf":
            return ids.to_numpy(float, na_value=0.0)
        return ids.astype("str").str.strip().str.lower().array

    keys = pd.DataFrame({name: plain(get_column(frame, name)) for name in groups})
    return frame.assign(**{_KEY: pd.util.hash_pandas_object(keys, index=False).to_numpy()})
