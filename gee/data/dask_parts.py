"""Parts that live in a Dask graph, with the interface of those in memory."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain, compress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from gee.base.cores import borrow_cores
from gee.base.options import import_extra
from gee.base.parts import Parts, add
from gee.columns.frames import get_column, is_dask
from gee.data.recipe import Recipe

T = TypeVar("T")
U = TypeVar("U")
Step = Callable[[Any], list[Any]]
_KEY = "(shuffle key)"


class DaskParts(Parts[T]):
    """`items` are delayed lists, one a partition, and `steps` are still to be applied to them.

    Steps run inside the task that uses their result, so nothing between is held in memory, and
    only what a function returns comes back to the client.
    """

    distributed = True

    def __init__(self, items: Iterable[Any], steps: tuple[Step, ...] = ()) -> None:
        super().__init__(items)
        self.steps = steps

    def collect(self, function: Callable[[T], U]) -> list[U]:
        return [each for results in _compute(self.map(function)._tasks(list)) for each in results]

    def total(self, function: Callable[[T], Any]) -> Any:
        delayed, sums = import_extra("dask", "dask").delayed, self.map(function)._tasks(_sum)
        while len(sums) > 1:  # A fixed tree, so that the result does not depend on the workers.
            sums = [delayed(_merge)(*sums[at : at + 8]) for at in range(0, len(sums), 8)]
        return _compute(sums)[0][0]

    tally = total

    def map(self, function: Callable[[T], U]) -> "DaskParts[U]":
        return self.flat_map(lambda item: [function(item)])

    def flat_map(self, function: Callable[[T], list[U]]) -> "DaskParts[U]":
        return DaskParts(self.items, (*self.steps, function))

    def keep(self) -> "DaskParts[T]":
        return DaskParts(import_extra("dask", "dask").persist(*self._tasks(list)))

    def stack(self, function: Callable[[T], Any]) -> Any:
        dask, frames = import_extra("dask", "dask"), import_extra("dask.dataframe", "dask")
        lengths = _compute([dask.delayed(len)(items) for items in self.items])
        tasks = compress(self.map(function)._tasks(pd.concat), lengths)
        with dask.config.set({"dataframe.convert-string": False}):
            return frames.from_delayed(list(tasks), verify_meta=False)

    def _tasks(self, finish: Callable[[Iterable[Any]], Any]) -> list[Any]:
        task = import_extra("dask", "dask").delayed(partial(_run, self.steps, finish))
        return [task(items) for items in self.items]


def _compute(tasks: Sequence[Any]) -> Any:
    return import_extra("dask", "dask").compute(*tasks)


def _run(
    steps: Sequence[Step], finish: Callable[[Iterable[Any]], Any], items: Iterable[Any]
) -> Any:
    with borrow_cores(), np.errstate(all="ignore"):
        for step in steps:
            items = chain.from_iterable(map(step, items))
        return finish(items)


def _sum(results: Iterable[Any]) -> list[Any]:
    """The sum in a list, which is empty for an empty partition."""
    summed: list[Any] = []
    for result in results:
        summed = [add(summed[0], result) if summed else result]
    return summed


def _merge(*sums: list[Any]) -> list[Any]:
    return _sum(chain(*sums))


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
        if isinstance(ids.dtype, pd.CategoricalDtype):
            return pd.Series(plain(pd.Series(ids.cat.categories))).reindex(ids.cat.codes).array
        if ids.dtype.kind in "biuf":
            return ids.to_numpy(float, na_value=0.0)
        text = ids.astype("str").str.strip().str.lower()
        return text.str.removesuffix(".0").str.lstrip("0").array

    keys = pd.DataFrame({name: plain(get_column(frame, name)) for name in groups})
    return frame.assign(**{_KEY: pd.util.hash_pandas_object(keys, index=False).to_numpy()})
