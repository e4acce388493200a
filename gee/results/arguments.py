"""Users' hypotheses and functions, turned into arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import suggestion
from gee.inference.hypotheses import parse_hypothesis
from gee.results.record import Record

Hypothesis = str | Sequence[str] | Sequence[float] | Sequence[Sequence[float]] | Array


def restrictions(hypothesis: Any, value: Any, record: Record) -> tuple[Array, Array | None]:
    """The L and b of Lβ = b, where b is None for "these terms have no effect"."""
    names = record.names
    positions = record.positions
    if isinstance(hypothesis, pd.Series | pd.DataFrame):
        hypothesis = _by_label(hypothesis, names)
    items = np.atleast_1d(np.asarray(hypothesis, dtype=object))
    if not items.size:
        raise DataError("The hypothesis is empty. Name at least one term.")
    if not all(isinstance(item, str) for item in items):
        return _matrix(items, 0 if value is None else value, len(names))
    if value is not None:
        raise DataError("`value` goes with a matrix. In text, write the value in: 'x = 1'.")
    known = {frozenset(name.split(":")): columns for name, columns in positions.items()}
    named = [positions.get(item, known.get(frozenset(item.split(":")))) for item in items]
    parts = [
        (np.eye(len(names))[list(columns)], np.zeros(len(columns)))
        if columns
        else parse_hypothesis(item, names)
        for item, columns in zip(items, named, strict=True)
    ]
    matrix, target = (np.concatenate(each) for each in zip(*parts, strict=True))
    return matrix, None if all(named) else target


def positions_of(chosen: Any, record: Record) -> Array:
    """Where these coefficients, or all those of these terms, stand."""
    known = record.positions
    chosen = [chosen] if isinstance(chosen, str) else list(chosen)
    for name in chosen or [""]:
        if name not in known:
            raise _unknown_term(name, known, record.names)
    return np.array(list(dict.fromkeys(at for name in chosen for at in known[name])))


def _unknown_term(name: str, known: Collection[str], names: Sequence[str]) -> DataError:
    return DataError(
        f"There is no term {name!r}.{suggestion(name, known)} The terms are {listing(names, 20)}."
    )


def _by_label(weights: Any, names: Sequence[str]) -> Array:
    frame = weights.to_frame().T if isinstance(weights, pd.Series) else weights
    if frame.columns.isin(names).all() and frame.size:
        return frame.reindex(columns=names, fill_value=0).to_numpy()
    if frame.columns.dtype.kind == "i":
        return weights.to_numpy()
    raise DataError(f"The hypothesis has labels that are not among the terms {listing(names, 20)}.")


def _matrix(items: Array, value: Any, size: int) -> tuple[Array, Array]:
    try:
        matrix = np.atleast_2d(items.astype(float))
        target = np.broadcast_to(np.asarray(value, dtype=float), len(matrix))
        if matrix.shape[1:] == (size,) and np.isfinite(matrix).all() and np.isfinite(target).all():
            return matrix, target
    except (TypeError, ValueError):
        pass
    raise DataError(
        f"A hypothesis matrix needs {size} columns of numbers, one a term, and `value` one number "
        f"a row. This one has the shape {items.shape}."
    )


class _Parameters(xr.DataArray):
    """A DataArray that also takes a term's name in brackets."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str) or key in self.coords:
            return super().__getitem__(key)
        names = self.indexes["term"]
        if key not in names:
            raise _unknown_term(key, names, names)
        return self.values[names.get_loc(key)]

    def __matmul__(self, other: Any) -> Any:
        return super().__matmul__(other) if isinstance(other, xr.DataArray) else self.values @ other

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul:
            return np.matmul(*map(np.asarray, inputs))
        return super().__array_ufunc__(ufunc, method, *inputs, **options)


def labelled_function(
    function: Callable[[Any], Any], params: xr.DataArray
) -> tuple[tuple[str, ...], Callable[[Array], Array]]:
    """The names of a user's results, and the function as one from array to array."""
    template = _Parameters(params)

    def call(values: Array) -> Any:
        with np.errstate(all="ignore"):
            result = function(template.copy(data=values))
        if isinstance(result, xr.DataArray) and result.ndim == 1:
            result = result.to_series()
        return dict(result) if isinstance(result, Mapping | pd.Series) else result

    def on_values(values: Array) -> Array:
        result = call(values)
        result = list(result.values()) if isinstance(result, dict) else result
        return np.asarray(result, dtype=float).ravel()

    if isinstance(first := call(params.values), dict):
        if any(np.ndim(value) for value in first.values()):
            raise DataError("Each entry that the function returns must be a single number.")
        return tuple(map(str, first)), on_values
    size = len(on_values(params.values))
    return ("f",) if size == 1 else tuple(f"f[{index}]" for index in range(size)), on_values
