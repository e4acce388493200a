"""A formula's code, rewritten so that its columns and calls go through `gee.formula.calls`."""

import ast
import builtins
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import permutations
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from gee.base.errors import DataError
from gee.base.options import suggestion
from gee.columns.guesses.files import unknown_column
from gee.columns.guesses.spellings import labels_in
from gee.formula import adapter, r_habits
from gee.formula.calls import OPERANDS
from gee.formula.captured import Captured, package_of
from gee.formula.expressions import Expression
from gee.formula.precision import classify
from gee.formula.transforms import FUNCTIONS, RESERVED, factor

# Others, such as id, type and filter, are far more likely to be misspelt columns.
_BUILTINS = {
    each.__name__: each for each in (abs, bool, float, int, len, max, min, round, str, sum)
}
_CASTS: dict[type, str] = {
    **dict.fromkeys([ast.Add, ast.Sub, ast.USub], "_number"),
    **dict.fromkeys([ast.BitAnd, ast.BitOr, ast.Invert], "_logical"),
}
_ON_MISSING = re.compile(r"[bf]fill|fillna|(is|not)(na|nan|null)|nan_to_num")


class Names(Protocol):
    """What the rewriter needs of a `Binder`."""

    columns: Sequence[str]
    scope: Mapping[str, Any]
    size: int | None
    vectors: dict[str, Any]

    def text(self, node: ast.expr) -> str: ...

    def column_of(self, node: ast.AST) -> str | None: ...


class Rewriter(ast.NodeTransformer):
    """Rewrites one piece of code, and collects what it uses."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._columns: list[str] = []  # One for each mention.
        self._variables: dict[str, Any] = {}
        self._labelled: list[str] = []
        self._compared: list[tuple[str, object]] = []
        self._local: set[str] | None = None  # Inside a lambda or a comprehension, its own names.

    def expression(self, node: ast.expr, text: str) -> Expression:
        code = self.visit(node)
        nodes = list(ast.walk(code))
        used = {each.id for each in nodes if isinstance(each, ast.Name)}
        variables = {name: value for name, value in self._variables.items() if name in used}
        return Expression(
            text,
            columns=tuple(dict.fromkeys(self._columns)),
            source=ast.unparse(code),
            captured=Captured(variables),
            precision=classify(nodes, variables.values()),
            labelled=tuple(self._labelled),
            compared=tuple(self._compared),
        )

    def called(self, call: ast.Call) -> Any:
        """The function that this call names."""
        return eval(ast.unparse(self._function(call)), dict(self._variables))

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Name) and self._is_local(node.id):
            return node
        if column := self._names.column_of(node):
            return self._read("_column", column)
        if isinstance(node, ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp):
            return self._visit_inner(node)
        if self._local is None and isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            return self._visit_or_evaluate(node)
        return super().visit(node)

    def _is_local(self, name: str) -> bool:
        return self._local is not None and name in self._local

    def _visit_inner(self, node: ast.expr) -> ast.AST:
        outer = self._local
        self._local = (outer or set()) | _bound_names(node)
        rewritten = self.generic_visit(node)
        self._local = outer
        return rewritten

    def _visit_or_evaluate(self, node: ast.expr) -> ast.expr:
        """Code without columns, such as other.age, runs once. It may give a value for each row."""
        text = self._names.text(node)
        mentions = len(self._columns)
        rewritten = super().visit(node)
        if len(self._columns) > mentions:
            return rewritten
        try:
            value = eval(ast.unparse(rewritten), self._variables | OPERANDS)
        except Exception as error:
            raise DataError(f"Cannot evaluate {text}: {error}") from error
        return self._value(text, value)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        for scope in (self._names.scope, FUNCTIONS, _BUILTINS):
            if node.id in scope:
                return self._value(node.id, scope[node.id])
        if advice := r_habits.constant_advice(node.id):
            raise DataError(f"There is no column or variable {node.id!r}. {advice}")
        raise unknown_column(node.id, self._names.columns)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        for column, other in permutations([node.left, *node.comparators], 2):
            self._note_comparison(column, other)
        return self.generic_visit(node)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return ast.UnaryOp(node.op, self._operand(node.op, node.operand))

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        if isinstance(node.op, ast.BitXor):
            raise r_habits.refuse_caret(self._names.text(node))
        left = self._operand(node.op, node.left)
        right = self._operand(node.op, node.right)
        return ast.BinOp(left, node.op, right)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        key = self._names.text(node)
        mentions = len(self._columns)
        self._inspect_method(node, key)
        function = self._function(node)
        args = [self.visit(arg) for arg in node.args]
        keywords = [self.visit(keyword) for keyword in node.keywords]
        match function, args:
            case ast.Name(name), [ast.Call(ast.Name("_column"), [ast.Constant(str(column))]), *_]:
                if self._variables.get(name) is factor:
                    args[0] = _call("_labels", ast.Constant(column))
                    self._labelled.append(column)
        if len(self._columns) == mentions or self._local is not None:
            return ast.Call(function, args, keywords)
        return ast.Call(ast.Name("_call"), [ast.Constant(key), function, *args], keywords)

    def _inspect_method(self, call: ast.Call, text: str) -> None:
        match call:
            case ast.Call(ast.Attribute(subject, "isin" | "eq" | "ne"), [other]):
                self._note_comparison(subject, other)
            case ast.Call(ast.Attribute(_, "isin"), [subject, other]):
                self._note_comparison(subject, other)
            case ast.Call(ast.Attribute(subject, method), given) if _ON_MISSING.fullmatch(method):
                if any(map(self._names.column_of, [subject, *given[:1]])):
                    raise DataError(
                        f"{text} would never see a missing value, as those rows are left out "
                        "first. Make it a column of the data, and name that in the formula."
                    )

    def _note_comparison(self, column: ast.expr, other: ast.expr) -> None:
        if name := self._names.column_of(column):
            self._compared += [(name, constant) for constant in self._constants(other)]

    def _constants(self, node: ast.expr) -> list[Any]:
        """Those that are written, and the labels that a variable holds."""
        match node:
            case ast.Constant(value):
                return [value]
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [constant for item in items for constant in self._constants(item)]
            case ast.Name(name) if not (self._is_local(name) or self._names.column_of(node)):
                return labels_in(self._names.scope.get(name))
        return []

    def _operand(self, operator: ast.AST, node: ast.expr) -> ast.expr:
        cast = _CASTS.get(type(operator))
        return _call(cast, self.visit(node)) if cast else self.visit(node)

    def _function(self, call: ast.Call) -> ast.expr:
        """A called name is a function, even where a column has that name too."""
        match call.func:
            case ast.Name(name) if not self._is_local(name):
                return self._variable(self._find_function(name, call))
            # A column may be named pd, as for Parkinson's disease, and pd.cut() is still meant.
            case ast.Attribute(ast.Name("np" | "pd") as module, name):
                return self._member(self.visit_Name(module), name)
            case ast.Attribute(owner, name):
                return self._member(self.visit(owner), name)
        return self.visit(call.func)

    def _member(self, owner: ast.expr, name: str) -> ast.expr:
        module = self._variables.get(owner.id) if isinstance(owner, ast.Name) else None
        if isinstance(module, ModuleType) and hasattr(module, name):
            return self._variable(adapter.recognize(getattr(module, name)))
        return ast.Attribute(owner, name)

    def _find_function(self, name: str, call: ast.Call) -> Callable[..., Any]:
        for scope in (RESERVED, self._names.scope, FUNCTIONS, vars(builtins)):
            function = scope.get(name)
            if callable(function) and not _hides_ours(name, function):
                return adapter.recognize(function)
        usual = f"{suggestion(name, FUNCTIONS)} Define or import it before the call.".strip()
        advice = r_habits.function_advice(name, call) or usual
        raise DataError(f"The formula calls {name}(), which is not defined. {advice}")

    def _value(self, text: str, value: Any) -> ast.expr:
        """An array with a value for each row becomes a column, and anything else a variable."""
        size = self._names.size
        if getattr(value, "shape", None) == (size,) and not isinstance(value, type):
            self._names.vectors[text] = value
            return self._read("_column", text)
        if isinstance(value, np.ndarray) and value.ndim == 2 and len(value) == size:
            parts = {f"{text}[{index}]": part for index, part in enumerate(value.T)}
            self._names.vectors.update(parts)
            return self._read("_matrix", *parts)
        return self._variable(value)

    def _variable(self, value: object) -> ast.expr:
        name = f"_value_{len(self._variables)}"
        self._variables[name] = value
        return ast.Name(name)

    def _read(self, reader: str, *columns: str) -> ast.expr:
        self._columns += columns
        return _call(reader, *map(ast.Constant, columns))


def _call(function: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(function), list(args), [])


def _hides_ours(name: str, function: object) -> bool:
    """Whether it is a namesake from Python's own library, such as math.log or logging.log."""
    is_namesake = name in FUNCTIONS and getattr(function, "__name__", None) == name
    return is_namesake and package_of(function) in sys.stdlib_module_names


def _bound_names(node: ast.AST) -> set[str]:
    names = set()
    for each in ast.walk(node):
        match each:
            case ast.arg(name) | ast.Name(name, ast.Store()):
                names.add(name)
    return names
