"""Linear hypotheses written as text, such as "a = 0, b - 2 * a:x = -1"."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import suggestion


def parse_hypothesis(text: str, names: Sequence[str]) -> tuple[Array, Array]:
    """The L and b of Lβ = b. An expression with no `=` is set to zero."""
    position = {name: index for index, name in enumerate(names)}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    marked = re.sub(
        rf"(?<![\w.:])(`?)({longest_first})\1(?![\w.:\[(])",
        lambda match: f" _term_{position[match[2]]} ",
        text,
    )
    rows = []
    for equation in re.split(r"[,;]", re.sub(r"\u2212", "-", marked)):
        try:
            sides = [
                _linear(ast.parse(side.strip(), mode="eval").body, len(names))
                for side in re.split(r"==?", equation)
            ]
        except (SyntaxError, ValueError) as error:
            left_over = re.sub(r"_term_\d+|=.*", "", equation).strip(" +-*/")
            raise DataError(
                f"Cannot read the hypothesis {text!r}.{suggestion(left_over, names)} Write linear "
                f"equations, as in 'a = 0, b - c = 1', in the terms {listing(names, 20)}."
            ) from error
        rows += [left - right for left, right in pairwise(sides)] or sides
    table = np.array(rows)
    return table[:, :-1], -table[:, -1]


def _linear(node: ast.expr, size: int) -> Array:
    """The coefficients of an expression, with its constant last."""
    match node:
        case ast.Name(id=name) if name.startswith("_term_"):
            return np.eye(1, size + 1, int(name.removeprefix("_term_")))[0]
        case ast.Constant(value=int(value) | float(value)):
            return value * np.eye(1, size + 1, size)[0]
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return (-1 if isinstance(sign, ast.USub) else 1) * _linear(node.operand, size)
        case ast.BinOp():
            left = _linear(node.left, size)
            right = _linear(node.right, size)
            match node.op:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not left[:-1].any():
                    return left[-1] * right
                case ast.Mult() if not right[:-1].any():
                    return left * right[-1]
                case ast.Div() if right[-1] and not right[:-1].any():
                    return left / right[-1]
    raise ValueError("not linear in the terms")
