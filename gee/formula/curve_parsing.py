"""A non-linear formula, split into the curve and the columns that it reads."""

import ast
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

from gee.base.errors import DataError, listing
from gee.formula.binding import Binder
from gee.formula.captured import Captured
from gee.formula.curve import Curve
from gee.formula.expressions import Expression
from gee.formula.outcome_scale import LOGARITHMS
from gee.formula.parsing import Formula, read_formula
from gee.formula.rewriting import Rewriter

EXAMPLE = "'y ~ a * exp(-k * t)'"
_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow)


class CurveText(str):
    """A formula whose right side is arithmetic in the parameters of `start`."""

    start: Mapping[str, float]


def read_curve(text: CurveText, binder: Binder) -> Formula:
    """Each piece without parameters becomes a term, so it is read as in any other formula."""
    left, tilde, right = text.partition("~")
    if not tilde or not left.strip():
        raise DataError(f"The formula {text!r} needs an outcome and a ~, as in {EXAMPLE}.")
    outcome = read_formula(f"{left} ~ 1", binder).outcome
    try:
        tree = binder.parse(f"({right}\n)")
    except SyntaxError as error:
        raise DataError(
            f"Cannot read {right.strip()!r} in the formula: {error.msg}. Write Python's "
            f"arithmetic, as in {EXAMPLE}, with any unusual name in `backticks`."
        ) from error
    curve_text = binder.text(tree)
    splitter = _Splitter(binder, list(text.start))
    splitter.check(tree)
    source = ast.unparse(splitter.visit(tree))
    curve = Curve(curve_text, source, Captured(splitter.functions), text.start)
    terms = tuple((name,) for name in splitter.columns) or ((),)
    return Formula(str(text), outcome, terms, splitter.columns, (), binder.lags, curve)


class _Splitter(ast.NodeTransformer):
    def __init__(self, binder: Binder, parameters: list[str]) -> None:
        self.binder = binder
        self.parameters = parameters
        self.columns: dict[str, Expression] = {}
        self.functions: dict[str, Any] = {}

    def check(self, tree: ast.expr) -> None:
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise DataError("In Python, ^ is not a power. Write ** in its place.")
        for node in ast.walk(tree):
            if isinstance(node, ast.Subscript) and self._parameter(node.value) is not None:
                raise DataError(
                    f"Cannot read {self.binder.text(node)}, as a parameter is one number. To let "
                    "it differ between groups, write (a + a_drug * (arm == 'drug'))."
                )
        used = self._used(tree)
        if unused := [name for at, name in enumerate(self.parameters) if at not in used]:
            raise DataError(f"`start` has {listing(unused)}, which the formula does not use.")
        if taken := [name for name in self.parameters if self.binder.column(name)]:
            raise DataError(
                f"{taken[0]} is both a parameter in `start` and a column of the data. Give the "
                "parameter another name."
            )

    def visit(self, node: Any) -> Any:
        if not isinstance(node, ast.expr) or isinstance(node, ast.Constant):
            return self.generic_visit(node)
        if (number := self._parameter(node)) is not None:
            return _item("_beta", number)
        if not self._used(node) and not self._is_arithmetic(node):
            return self._column(node)
        if not isinstance(node, ast.Call) or (_is_method(node) and self._used(node.func)):
            return self.generic_visit(node)
        name = f"_function_{len(self.functions)}"
        self.functions[name] = Rewriter(self.binder).called(node)
        keywords = [self.visit(each) for each in node.keywords]
        return ast.Call(ast.Name(name), [self.visit(each) for each in node.args], keywords)

    def _parameter(self, node: ast.AST) -> int | None:
        if not isinstance(node, ast.Name | ast.Attribute):
            return None
        name = self.binder.text(node).strip("`")
        return self.parameters.index(name) if name in self.parameters else None

    def _used(self, node: ast.AST) -> set[int]:
        """The parameters in this code. A name that is called is a function, as in gamma(x)."""
        if (number := self._parameter(node)) is not None:
            return {number}
        called = node.func if isinstance(node, ast.Call) and not _is_method(node) else None
        children = [each for each in ast.iter_child_nodes(node) if each is not called]
        return set().union(*map(self._used, children))

    def _is_arithmetic(self, node: ast.expr) -> bool:
        """Whether it stays in the curve, where the log of a zero dose may be infinite."""
        match node:
            case ast.BinOp(_, operator, _):
                return isinstance(operator, _ARITHMETIC)
            case ast.UnaryOp(ast.USub(), _):
                return True
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [_]):
                return name in LOGARITHMS
        return False

    def _column(self, node: ast.expr) -> ast.expr:
        text = self.binder.column_of(node) or self.binder.text(node)
        if text not in self.columns:
            self._refuse_unknown(node)
            self.columns[text] = self.binder.bind(deepcopy(node), text)
        return _item("_x", list(self.columns).index(text))

    def _refuse_unknown(self, node: ast.expr) -> None:
        if not isinstance(node, ast.Name) or self.binder.column_of(node):
            return
        advice = "If it is a parameter, add it to `start`."
        try:
            values = self.binder.bind(ast.Name(node.id)).captured.variables.values()
        except DataError as error:
            raise DataError(f"{error} {advice}") from error
        if any(map(callable, values)):
            raise DataError(f"{node.id} is a function, and no column or number. {advice}")


def _is_method(call: ast.Call) -> bool:
    return not isinstance(call.func, ast.Name)


def _item(name: str, index: int) -> ast.expr:
    return ast.Subscript(ast.Name(name), ast.Constant(index))
