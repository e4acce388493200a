"""The caller's variables and functions that code uses, copied as they were at the fit."""

import dis
import io
import pickle
import site
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from gee.columns.arrow import is_arrow
from gee.columns.copies import with_own_columns
from gee.formula.adapter import Transform

ARRAY_PACKAGES = {"gee", "formulaic", "numpy", "pandas", "builtins"}
_KNOWN_PACKAGES = ARRAY_PACKAGES | sys.stdlib_module_names
_INSTALLED = (
    "<frozen",
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    sysconfig.get_path("platlib"),
    site.getusersitepackages(),
)
_READ_BY_NAME = {"eval", "exec", "globals", "query"}
_IDENTITY = ("__name__", "__package__", "__spec__")
_UNCHANGING = (int, float, str, type(None), np.ufunc, Transform)


class TableColumn(NamedTuple):
    """One column of one of `Captured.tables`, by their positions."""

    table: int
    column: int


class Captured:
    """Copies of `variables`, and of all that the user's own functions among them refer to.

    Attributes:
        tables: The data frames and the like that the copies reach.
        needed: The columns of those that a pickle keeps; None for all.
        has_user_code: Whether they reach code whose results may depend on more than is copied.
    """

    def __init__(
        self, variables: Mapping[str, Any], copy_table: Callable[[Any], Any] | None = None
    ) -> None:
        copier = _Copier(copy_table or _copy_table)
        self.variables = {name: copier.copy_if_able(value) for name, value in variables.items()}
        self.tables = copier.tables
        self.has_user_code = copier.has_user_code
        self.needed: Collection[TableColumn] | None = None

    @property
    def table_columns(self) -> list[TableColumn]:
        return [
            TableColumn(number, position)
            for number, table in enumerate(self.tables)
            for position in range(len(_labels(table)))
        ]

    def keeping(self, columns: Collection[TableColumn]) -> "Captured":
        """A copy whose tables have only these columns."""
        numbers = {id(table): number for number, table in enumerate(self.tables)}

        def narrow(table: Any) -> Any:
            if id(table) not in numbers:  # It could not be copied, so it is still the user's.
                return table
            kept = [each.column for each in columns if each.table == numbers[id(table)]]
            return _select(table, sorted(kept))

        return Captured(self.variables, narrow)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self if self.needed is None else self.keeping(self.needed))


def package_of(value: object) -> str:
    """The top-level package that a module, class, function or object comes from."""
    if isinstance(value, ModuleType):
        module = value.__name__
    elif isinstance(value, FunctionType):
        module = value.__module__ or "__main__"
    else:
        module = getattr(value, "__module__", None) or type(value).__module__
    return module.partition(".")[0]


class _Copier:
    """Like `deepcopy`, but it copies the user's functions too, and notes the tables."""

    def __init__(self, copy_table: Callable[[Any], Any]) -> None:
        self.tables: list[Any] = []
        self.has_user_code = False
        self._copy_table = copy_table
        self._copies: dict[int, tuple[object, object]] = {}  # Each original must stay alive.

    def copy_if_able(self, value: Any) -> Any:
        try:
            return self._copy(value)
        except Exception:  # It reaches a lock, a connection or the like.
            self._copies.clear()
            self.has_user_code = True
            return value

    def _copy(self, value: Any) -> Any:
        if id(value) in self._copies:
            return self._copies[id(value)][1]
        if isinstance(value, _UNCHANGING):
            return value
        if _is_code(value):
            return self._copy_code(value)
        if _is_table(value):
            copied = self._copy_table(value)
            self.tables.append(copied)
        else:
            copied = self._copy_object(value)
        self._copies[id(value)] = (value, copied)
        return copied

    def _copy_code(self, code: Any) -> Any:
        if package_of(code) in ARRAY_PACKAGES:
            return code
        if isinstance(code, FunctionType) and not code.__code__.co_filename.startswith(_INSTALLED):
            self.has_user_code = True
            return self._copy_function(code)
        if package_of(code) not in _KNOWN_PACKAGES:
            self.has_user_code = True
        return code

    def _copy_function(self, function: FunctionType) -> FunctionType:
        cells = function.__closure__ or ()
        own_cells = tuple(CellType() for _ in cells)
        own_globals = _shared_globals(function)
        copied = FunctionType(function.__code__, own_globals, function.__name__, None, own_cells)
        self._copies[id(function)] = (function, copied)  # It may call itself.
        copied.__defaults__ = self._copy(function.__defaults__)
        copied.__kwdefaults__ = self._copy(function.__kwdefaults__)
        vars(copied).update({name: self._copy(each) for name, each in vars(function).items()})
        for name in _global_names(function.__code__):
            if name in function.__globals__:
                own_globals[name] = self._copy(function.__globals__[name])
        for cell, own in zip(cells, own_cells, strict=True):
            with suppress(ValueError):  # The variable has no value yet.
                own.cell_contents = self._copy(cell.cell_contents)
        return copied

    def _copy_object(self, value: object) -> object:
        """Pickling walks any object. The code and the tables inside it come back here."""
        inside: list[object] = []

        class Writer(pickle.Pickler):
            def reducer_override(self, each: object) -> Any:
                if each is _placeholder or not (_is_code(each) or _is_table(each)):
                    return NotImplemented
                inside.append(each)
                return _placeholder, (len(inside) - 1,)

        def restore(number: int) -> object:
            return self._copy(inside[number])

        class Reader(pickle.Unpickler):
            def find_class(self, module: str, name: str) -> Any:
                found = super().find_class(module, name)
                return restore if found is _placeholder else found

        file = io.BytesIO()
        Writer(file, pickle.HIGHEST_PROTOCOL).dump(value)
        file.seek(0)
        return Reader(file).load()


def _placeholder(number: int) -> None:
    """Marks, in a pickle that never leaves `_copy_object`, where something was taken out."""


def _shared_globals(function: FunctionType) -> dict[str, Any]:
    """What a copy needs beside the globals that its code names. More would keep them all alive."""
    if _READ_BY_NAME.intersection(function.__code__.co_names):
        return dict(function.__globals__)
    return {name: value for name, value in function.__globals__.items() if name in _IDENTITY}


def _global_names(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _is_code(value: object) -> bool:
    if isinstance(value, BuiltinFunctionType):  # Not a method, such as a dict's `get`.
        return isinstance(value.__self__, ModuleType)
    return isinstance(value, FunctionType | ModuleType | type)


def _is_table(value: object) -> bool:
    if type(value) is dict:
        return bool(value) and all(getattr(each, "ndim", 0) == 1 for each in value.values())
    if isinstance(value, pd.DataFrame | xr.Dataset):
        return True
    return is_arrow(value) and hasattr(value, "select")


def _labels(table: Any) -> list[Any]:
    if isinstance(table, pd.DataFrame | xr.Dataset | dict):
        return list(table)
    return table.column_names if hasattr(table, "column_names") else table.columns


def _copy_table(table: Any) -> Any:
    if isinstance(table, pd.DataFrame):
        return with_own_columns(table, [str(label) for label in table.columns])
    return pickle.loads(pickle.dumps(table))  # A copy would share Arrow's memory.


def _select(table: Any, positions: list[int]) -> Any:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, positions]
    labels = _labels(table)
    kept = [labels[position] for position in positions]
    if isinstance(table, dict):
        return {label: table[label] for label in kept}
    return table[kept] if isinstance(table, xr.Dataset) else table.select(kept)
