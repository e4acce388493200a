"""The names in a formula's code, bound to columns, lags and the caller's arrays."""

import ast
import re
import unicodedata
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from gee.base.errors import DataError
from gee.columns.guesses.files import unknown_column
from gee.formula.expressions import Expression
from gee.formula.rewriting import Rewriter

_STRING_OR_QUOTED = re.compile(r"""("(?:\\.|[^"])*"|'(?:\\.|[^'])*')|`([^`]*)`""")


class Lag(NamedTuple):
    inner: Expression
    steps: int


class Binder:
    """Turns pieces of a formula into expressions, and notes the columns that they add.

    `vectors` are arrays from the caller's scope. They and the `lags` become columns before any
    row is dropped. `size` is the number of rows, where that is known.
    """

    def __init__(self, columns: Sequence[str], scope: Mapping[str, Any], size: int | None) -> None:
        self.columns = columns
        self.scope = scope
        self.size = size
        self.vectors: dict[str, Any] = {}
        self.lags: dict[str, Lag] = {}
        self._quoted: dict[str, str] = {}

    def lookup(self, name: str) -> Expression:
        """A term that is only a name."""
        if column := self.column(name):
            return Expression(name, (column,))
        value = self.scope.get(name)
        is_list = isinstance(value, list | tuple) and len(value) == self.size
        if is_list or getattr(value, "ndim", 0) == 1:
            self.vectors[name] = value
            return Expression.column(name)
        is_matrix = getattr(value, "shape", ())[:1] == (self.size,)
        if not is_matrix:
            raise unknown_column(name, self.columns)
        return self.bind(ast.Name(name))

    def parse(self, code: str) -> ast.expr:
        """The syntax tree, with an identifier standing in for each name in backticks."""

        def stand_in(match: re.Match[str]) -> str:
            string, quoted = match.groups()
            if string:
                return string
            name = f"_quoted_{len(self._quoted)}_"
            self._quoted[name] = quoted
            return name

        return ast.parse(_STRING_OR_QUOTED.sub(stand_in, code).strip(), mode="eval").body

    def text(self, node: ast.expr) -> str:
        """Code as the user wrote it."""
        return re.sub(r"_quoted_\d+_", lambda name: f"`{self._quoted[name[0]]}`", ast.unparse(node))

    def bind(self, node: ast.expr, text: str = "") -> Expression:
        text = text or self.text(node)
        if column := self.column_of(node):
            return Expression(text, (column,))
        return Rewriter(self).expression(node, text)

    def column(self, name: str) -> str | None:
        if name in self.columns:
            return name
        # Python normalises identifiers, and files may store an accent as a letter of its own.
        normal = unicodedata.normalize("NFKC", name)
        return next((c for c in self.columns if unicodedata.normalize("NFKC", c) == normal), None)

    def column_of(self, node: ast.AST) -> str | None:
        """The column that this code names, if that is all that it does."""
        match node:
            case ast.Name(id=name) if name in self._quoted:
                return self.lookup(self._quoted[name]).columns[0]
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return self.lookup(name).columns[0]
            case ast.Call(func=ast.Name(id="lag")):
                return self._lag(node)
            case ast.Name(id=name):
                return self.column(name)
            case ast.Attribute():
                return self.column(ast.unparse(node))
        return None

    def _lag(self, call: ast.Call) -> str:
        name = self.text(call)
        options = [*call.args[1:], *(keyword.value for keyword in call.keywords)]
        match options:
            case [] if call.args:
                steps = 1
            case [ast.Constant(value=int(given))] if call.args and given > 0:
                steps = given
            case _:
                raise DataError(f"Cannot read {name}. Write lag(x), or lag(x, 2) for two visits.")
        if name not in self.lags:
            # Binding rewrites the tree, which is read again if this lag is part of other code.
            self.lags[name] = Lag(self.bind(deepcopy(call.args[0])), steps)
        return name
