"""The names in a formula's code, bound to columns, functions and the caller's variables."""

import ast
import builtins
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.base.options import suggestion
from gee.data.expressions import Expression
from gee.data.frames import unknown_column
from gee.data.transforms import FUNCTIONS, RESERVED

_QUOTED = re.compile(r"""("(?:\\.|[^"])*"|'(?:\\.|[^'])*')|`([^`]*)`""")


class Binder:
    """Turns pieces of a formula into expressions, and notes the columns that they add.

    `vectors` are arrays from the caller's scope, and `lags` are (expression, steps). Both become
    columns before any row is dropped.
    """

    def __init__(self, columns: Sequence[str], scope: Mapping[str, Any], size: int | None) -> None:
        self.columns, self.scope, self.size = columns, scope, size
        self.vectors: dict[str, Any] = {}
        self.lags: dict[str, tuple[Expression, int]] = {}
        self._quoted: dict[str, str] = {}

    def lookup(self, name: str) -> Expression:
        """A term that is only a name."""
        if column := self.column(name):
            return Expression(name, (column,))
        if isinstance(self.scope.get(name), list | tuple) and len(self.scope[name]) == self.size:
            self.vectors[name] = self.scope[name]
            return Expression.column(name)
        if getattr(self.scope.get(name), "ndim", 0) not in (1, 2) or not name.isidentifier():
            raise unknown_column(name, self.columns)
        return self.bind(ast.Name(name))

    def parse(self, code: str) -> ast.expr:
        def stand_in(match: re.Match[str]) -> str:
            if match[1]:
                return match[1]
            name = f"_quoted_{len(self._quoted)}_"
            self._quoted[name] = match[2]
            return name

        return ast.parse(_QUOTED.sub(stand_in, code).strip(), mode="eval").body

    def text(self, node: ast.expr) -> str:
        """Code as the user wrote it."""
        return re.sub(r"_quoted_\d+_", lambda m: f"`{self._quoted[m[0]]}`", ast.unparse(node))

    def bind(self, node: ast.expr, text: str = "") -> Expression:
        text = text or self.text(node)
        if column := self.column_of(node):
            return Expression(text, (column,))
        rewriter = _Rewriter(self)
        source = ast.unparse(rewriter.visit(node))
        return Expression(text, tuple(rewriter.columns), source, rewriter.scope, rewriter.labelled)

    def column(self, name: str) -> str | None:
        if name in self.columns:
            return name
        # Python normalises identifiers, and files may store an accent as a letter of its own.
        normal = unicodedata.normalize("NFKC", name)
        return next((c for c in self.columns if unicodedata.normalize("NFKC", c) == normal), None)

    def column_of(self, node: ast.expr) -> str | None:
        """The column that this code names, if that is all that it does."""
        match node:
            case ast.Name(id=name) if name in self._quoted:
                return self.lookup(self._quoted[name]).columns[0]
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return self.lookup(name).columns[0]
            case ast.Call(func=ast.Name(id="lag")):
                return self._lag(node)
            case ast.Name() | ast.Attribute():
                return self.column(ast.unparse(node))
        return None

    def _lag(self, call: ast.Call) -> str:
        name = self.text(call)
        match [*call.args[1:], *(keyword.value for keyword in call.keywords)]:
            case [] if call.args:
                steps = 1
            case [ast.Constant(value=int(steps))] if call.args and steps > 0:
                pass
            case _:
                raise DataError(f"Cannot read {name}. Write lag(x), or lag(x, 2) for two visits.")
        if name not in self.lags:
            self.lags[name] = self.bind(call.args[0]), steps
        return name


class _Rewriter(ast.NodeTransformer):
    """Routes columns and calls through `Expression.run`, and collects what the code uses."""

    def __init__(self, binder: Binder) -> None:
        self.binder = binder
        self.columns: dict[str, None] = {}
        self.scope: dict[str, Any] = {}
        self.labelled: tuple[str, ...] = ()
        self._mentions = 0
        self._local: set[str] = set()

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Name) and node.id in self._local:
            return node
        if column := self.binder.column_of(node):
            return self._read("_column", column)
        if isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            outer = self._local
            self._local = outer | {"_inner"} | _bound_names(node)
            node, self._local = self.generic_visit(node), outer
            return node
        return super().visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, binder = node.id, self.binder
        known = (binder.scope, FUNCTIONS, vars(builtins))
        value = next((scope[name] for scope in known if name in scope), self)
        if value is self or (value is vars(builtins).get(name) and not isinstance(value, type)):
            if name not in ("abs", "len", "max", "min", "round", "sum"):
                raise unknown_column(name, binder.columns)
        elif isinstance(value, np.ndarray | pd.Series) and value.shape[:1] == (binder.size,):
            if value.ndim == 1:
                binder.vectors[name] = value
                return self._read("_column", name)
            parts = {f"{name}[{index}]": part for index, part in enumerate(value.T)}
            binder.vectors |= parts
            return self._read("_matrix", *parts)
        self.scope[name] = value
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        key, mentions = self.binder.text(node), self._mentions
        if isinstance(node.func, ast.Name) and node.func.id not in self._local:
            function = self._function(node.func.id)
        elif isinstance(node.func, ast.Attribute):
            function = ast.Attribute(self.visit(node.func.value), node.func.attr)
        else:
            function = self.visit(node.func)
        args = [self.visit(arg) for arg in node.args]
        keywords = [self.visit(keyword) for keyword in node.keywords]
        match function, args:
            case (
                ast.Name(id="_function_C" | "_function_factor"),
                [ast.Call(func=ast.Name(id="_column") as reader, args=[ast.Constant(column)]), *_],
            ):
                reader.id, self.labelled = "_labels", (*self.labelled, str(column))
        if mentions == self._mentions or self._local:
            return ast.Call(function, args, keywords)
        return ast.Call(ast.Name("_call"), [ast.Constant(key), function, *args], keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            text = self.binder.text(node)
            raise DataError(
                f"In Python, ^ is not a power, so {text} would not mean what it does in R. "
                f"Write I({text.replace('^', '**')})."
            )
        sides = [self.visit(node.left), self.visit(node.right)]
        if isinstance(node.op, ast.Add | ast.Sub):
            sides = [ast.Call(ast.Name("_number"), [side], []) for side in sides]
        return ast.BinOp(sides[0], node.op, sides[1])

    def _function(self, name: str) -> ast.expr:
        """A called name is a function, even where a column has that name too."""
        scopes = (RESERVED, self.binder.scope, FUNCTIONS, vars(builtins))
        function = next((scope[name] for scope in scopes if callable(scope.get(name))), None)
        if function is None:
            raise DataError(
                f"The formula calls {name}(), which is not defined.{suggestion(name, FUNCTIONS)} "
                "Define or import it before the call."
            )
        self.scope[f"_function_{name}"] = function
        return ast.Name(f"_function_{name}")

    def _read(self, reader: str, *columns: str) -> ast.expr:
        self.columns |= dict.fromkeys(columns)
        self._mentions += 1
        return ast.Call(ast.Name(reader), [ast.Constant(column) for column in columns], [])


def _bound_names(node: ast.AST) -> set[str]:
    names = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return names | {each.id for each in stored}
