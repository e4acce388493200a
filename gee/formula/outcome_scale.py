"""Whether the left side of a formula is an amount, its logarithm, or some other transform."""

import ast
import math
import re
from typing import NamedTuple

from gee.formula.parsing import Formula

LOGARITHMS = {"log": 1.0, "log2": math.log(2), "log10": math.log(10)}
_TRANSPARENT = ("I", "Q", "astype", "float", "int", "cbind")


class OutcomeScale(NamedTuple):
    """`log_base` is the natural log of the base, if the outcome is the logarithm of an amount."""

    transformed: bool = False
    log_base: float | None = None


def outcome_scale(formula: Formula) -> OutcomeScale:
    outcome = formula.outcome[0]
    if not outcome.source or formula.has_trials:
        return OutcomeScale()
    node = ast.parse(re.sub(r"`[^`]*`", "column", outcome.text).strip(), mode="eval").body
    while isinstance(node, ast.Call) and _called(node) == "I":
        node = node.args[0]
    if _is_amount(node):
        return OutcomeScale()
    if isinstance(node, ast.Call) and _called(node) in LOGARITHMS and _is_amount(node.args[0]):
        return OutcomeScale(True, LOGARITHMS[_called(node)])
    return OutcomeScale(True)


def _is_amount(node: ast.expr) -> bool:
    """Whether this is columns, an event, or arithmetic that keeps their zero and their ratios."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return _is_amount(left) and _is_amount(right)
        case ast.BinOp(left, ast.Div(), _):
            return _is_amount(left)
        case ast.BinOp(ast.Constant(), ast.Mult(), other) | ast.BinOp(other, ast.Mult(), _):
            return _is_amount(other)
        case ast.BinOp(_, ast.BitAnd() | ast.BitOr(), _) | ast.Compare():
            return True
        case ast.UnaryOp(_, operand):
            return _is_amount(operand)
        case ast.Call(ast.Attribute(subject, "astype")):
            return _is_amount(subject)
        case ast.Call(_, [argument, *_]) if _called(node) in _TRANSPARENT:
            return _called(node) == "Q" or _is_amount(argument)
        case ast.Call():
            return _called(node) in ("isin", "between", "eq", "ne", "gt", "ge", "lt", "le", "lag")
    return isinstance(node, ast.Name | ast.Attribute | ast.Subscript)


def _called(node: ast.expr) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""
