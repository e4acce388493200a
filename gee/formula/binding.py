"""The names in a formula's code, bound to columns, functions and the caller's variables."""

import ast
import builtins
import copy
import re
import unicodedata
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any, cast

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.base.options import suggestion
from gee.columns.frames import unknown_column
from gee.formula.expressions import OPERANDS, Expression
from gee.formula.transforms import FUNCTIONS, R_FUNCTIONS, RESERVED

_QUOTED = re.compile(r"""("(?:\\.|[^"])*"|'(?:\\.|[^'])*')|`([^`]*)`""")
# Others, such as id, type and filter, are far more likely to be misspelt columns.
_BUILTINS = {
    each.__name__: each for each in (abs, bool, float, int, len, max, min, round, str, sum)
}
_CASTS: dict[type, str] = {
    **dict.fromkeys([ast.Add, ast.Sub, ast.USub], "_number"),
    **dict.fromkeys([ast.BitAnd, ast.BitOr, ast.Invert], "_logical"),
}
_ON_MISSING = re.compile(r"[bf]fill|fillna|(is|not)(na|nan|null)|nan_to_num")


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
        value = self.scope.get(name)
        is_list = isinstance(value, list | tuple) and len(value) == self.size
        if is_list or getattr(value, "ndim", 0) == 1:
            self.vectors[name] = value
            return Expression.column(name)
        if getattr(value, "shape", ())[:1] != (self.size,):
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
        code = rewriter.visit(node)
        used = {each.id for each in ast.walk(code) if isinstance(each, ast.Name)}
        return Expression(
            text,
            tuple(rewriter.columns),
            ast.unparse(code),
            {name: _frozen(value) for name, value in rewriter.scope.items() if name in used},
            rewriter.labelled,
            rewriter.compared,
        )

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
        self.compared: tuple[tuple[str, Any], ...] = ()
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
        if self._local or not isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            return super().visit(node)
        text, mentions = self.binder.text(node), self._mentions
        node = super().visit(node)
        if mentions < self._mentions:
            return node
        # Code without columns, such as other.age, runs once. It may give a value for each row.
        try:
            value = eval(ast.unparse(node), self.scope | OPERANDS)
        except Exception as error:
            raise DataError(f"Cannot evaluate {text}: {error}") from error
        return self._value(text, value)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        name, binder = node.id, self.binder
        for scope in (binder.scope, FUNCTIONS, _BUILTINS):
            if name in scope:
                return self._value(name, scope[name])
        raise unknown_column(name, binder.columns)

    def _value(self, text: str, value: Any) -> ast.expr:
        """An array with a value for each row becomes a column, and anything else a constant."""
        vectors = self.binder.vectors
        if getattr(value, "shape", None) == (self.binder.size,) and not isinstance(value, type):
            vectors[text] = value
            return self._read("_column", text)
        if isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == self.binder.size:
            parts = {f"{text}[{index}]": part for index, part in enumerate(value.T)}
            vectors |= parts
            return self._read("_matrix", *parts)
        name = f"_value_{len(self.scope)}"
        self.scope[name] = value
        return ast.Name(name)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        for column, other in permutations([node.left, *node.comparators], 2):
            self._note_comparison(column, other)
        return cast(ast.expr, self.generic_visit(node))

    def _note_comparison(self, column: ast.expr, other: ast.expr) -> None:
        if isinstance(other, ast.Constant) and (name := self.binder.column_of(column)):
            self.compared += ((name, other.value),)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return ast.UnaryOp(node.op, self._operand(node.op, node.operand))

    def visit_Call(self, node: ast.Call) -> ast.expr:
        key, mentions = self.binder.text(node), self._mentions
        match node:
            case ast.Call(ast.Attribute(subject, "isin"), [ast.List(items) | ast.Tuple(items)]):
                for item in items:
                    self._note_comparison(subject, item)
            case ast.Call(ast.Attribute(subject, method), given) if _ON_MISSING.fullmatch(method):
                if any(map(self.binder.column_of, [subject, *given[:1]])):
                    raise DataError(
                        f"{key} would never see a missing value, as those rows are left out "
                        "first. Make it a column of the data, and name that in the formula."
                    )
        if isinstance(node.func, ast.Name) and node.func.id not in self._local:
            function = self._function(node.func.id)
        elif isinstance(node.func, ast.Attribute):
            owner, method = node.func.value, node.func.attr
            # A column may be named pd, as for Parkinson's disease, and pd.cut() is still meant.
            if isinstance(owner, ast.Name) and owner.id in ("np", "pd"):
                function = ast.Attribute(self.visit_Name(owner), method)
            else:
                function = ast.Attribute(self.visit(owner), method)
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
        left, right = (self._operand(node.op, side) for side in (node.left, node.right))
        return ast.BinOp(left, node.op, right)

    def _operand(self, operator: ast.AST, node: ast.expr) -> ast.expr:
        cast_by = _CASTS.get(type(operator))
        return ast.Call(ast.Name(cast_by), [self.visit(node)], []) if cast_by else self.visit(node)

    def _function(self, name: str) -> ast.expr:
        """A called name is a function, even where a column has that name too."""
        scopes = (RESERVED, self.binder.scope, FUNCTIONS, vars(builtins))
        function = next((scope[name] for scope in scopes if callable(scope.get(name))), None)
        if function is None:
            advice = f"{suggestion(name, FUNCTIONS)} Define or import it before the call."
            if name in R_FUNCTIONS:
                advice = f" For R's {name}(), write {R_FUNCTIONS[name]}."
            raise DataError(f"The formula calls {name}(), which is not defined.{advice}")
        self.scope[f"_function_{name}"] = function
        return ast.Name(f"_function_{name}")

    def _read(self, reader: str, *columns: str) -> ast.expr:
        self.columns |= dict.fromkeys(columns)
        self._mentions += 1
        return ast.Call(ast.Name(reader), [ast.Constant(column) for column in columns], [])


def _frozen(value: Any) -> Any:
    """A copy of knots, a lookup table or the like, which the caller may change after the fit."""
    mutable = list | dict | set | np.ndarray | pd.Series | pd.DataFrame
    return copy.copy(value) if isinstance(value, mutable) else value


def _bound_names(node: ast.AST) -> set[str]:
    names = {each.arg for each in ast.walk(node) if isinstance(each, ast.arg)}
    stored = (n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return names | {each.id for each in stored}
