"""A formula's outcome, terms and offsets, bound to the data and the caller's variables."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

from gee.base.errors import DataError
from gee.formula.adapter import Term
from gee.formula.binding import Binder, Lag
from gee.formula.curve import Curve
from gee.formula.expressions import Expression
from gee.formula.grammar import Piece, absorbed_terms, expand_terms, split_bar, split_sides


@dataclass(frozen=True, eq=False)
class Formula:
    """`absorbed` are the terms after a bar. `hidden` ones shape the coding, but get no columns."""

    text: str
    outcome: tuple[Expression, ...]  # Two for cbind(successes, failures).
    terms: tuple[Term, ...]
    factors: Mapping[str, Expression]
    offsets: tuple[Expression, ...]
    lags: Mapping[str, Lag]
    curve: Curve | None = None  # The mean, if it is not linear in the terms.
    absorbed: tuple[Term, ...] = ()
    hidden: tuple[Term, ...] = ()

    @property
    def has_trials(self) -> bool:
        """Whether the outcome is cbind(successes, failures)."""
        return len(self.outcome) == 2

    @property
    def right_side(self) -> list[Expression]:
        return [*self.factors.values(), *self.offsets]

    @property
    def covariates(self) -> list[str]:
        """The columns on the right side."""
        return columns_of(self.right_side)

    def columns_in(self, factors: Iterable[str]) -> list[str]:
        """The columns that these factors read, such as those of one term."""
        return columns_of([self.factors[text] for text in factors])

    def sources(self, names: Iterable[str]) -> list[str]:
        """The data's own columns behind these, which may be lags."""
        found: list[str] = []
        for name in names:
            if name in self.lags:
                found += self.sources(self.lags[name].inner.columns)
            else:
                found.append(name)
        return list(dict.fromkeys(found))

    @property
    def outcome_lags(self) -> list[str]:
        """The lags on the right side that look back at a column of the outcome."""
        lags = [name for name in self.covariates if name in self.lags]
        outcome = set(self.sources(columns_of(self.outcome)))
        return [name for name in lags if outcome.intersection(self.sources([name]))]


def columns_of(expressions: Collection[Expression]) -> list[str]:
    return list(dict.fromkeys(name for each in expressions for name in each.columns))


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest frame outside this library, and of the code around it."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("gee."):
        frame = frame.f_back
    if not frame:
        return {}
    code = frame.f_code
    module = frame.f_globals
    scopes = [frame.f_locals]
    # A comprehension or an inner function holds only the outer variables that its own code names.
    while _is_nested(code) and (frame := frame.f_back):
        if any(code is constant for constant in frame.f_code.co_consts):
            code = frame.f_code
            scopes.append(frame.f_locals)
    return ChainMap(*(dict(scope) for scope in scopes if scope is not module), module)


def _is_nested(code: CodeType) -> bool:
    return "<" in code.co_qualname and code.co_name != "<module>"


def read_formula(
    text: str, binder: Binder, not_in_dot: Collection[str] = (), absorbs: bool = False
) -> Formula:
    """Parse `text`. The `.` stands for every column that has no other use."""
    if not isinstance(text, str):
        raise DataError(f"The formula must be text such as 'y ~ x', not a {type(text).__name__}.")
    before, after = split_bar(text)
    if after is not None and not absorbs:
        raise DataError(
            f"Only the main formula of gee.fit absorbs factors, so {text!r} cannot have a |. Write "
            "each as a term, such as C(site)."
        )
    if after is not None:
        return _absorbing(text, before, after, binder, not_in_dot)
    sides = split_sides(text)
    for name in sides.removed:  # A misspelt name after a minus would remove nothing.
        binder.lookup(name)
    outcome = _outcome(sides.outcome, binder)
    available: tuple[str, ...] = ()
    if sides.has_dot:
        offsets, _ = _take_offsets(expand_terms(sides.right, ("_",)), binder)
        available = _dot(binder.columns, {*not_in_dot, *columns_of([*outcome, *offsets])})
    offsets, terms = _take_offsets(expand_terms(sides.right, available), binder)
    if not terms:
        raise DataError(f"The formula {text!r} has no terms. For a mean alone, write 'y ~ 1'.")
    pieces = dict.fromkeys(piece for term in terms for piece in term)
    factors = {piece.text: _bind(piece, binder) for piece in pieces}
    texts = tuple(tuple(piece.text for piece in term) for term in terms)
    return Formula(text, outcome, texts, factors, offsets, binder.lags)


def _absorbing(
    text: str, before: str, after: str, binder: Binder, not_in_dot: Collection[str]
) -> Formula:
    """The absorbed factors hold the intercept, so the other terms are coded as beside one."""
    terms = [[_as_factor(piece, binder) for piece in term] for term in absorbed_terms(after)]
    factors = {each.text: each for term in terms for each in term}
    formula = read_formula(before, binder, [*not_in_dot, *columns_of(factors.values())])
    return replace(
        formula,
        text=text,
        terms=((), *filter(None, formula.terms)),
        factors={**formula.factors, **factors},
        absorbed=tuple(tuple(each.text for each in term) for term in terms),
        hidden=((),),
    )


def _as_factor(piece: Piece, binder: Binder) -> Expression:
    if piece.is_code and piece.text.startswith("C("):
        return _bind(piece, binder)
    code = piece.text if piece.is_code else f"`{piece.text}`"
    return binder.bind(binder.parse(f"C({code})"), f"C({piece.text})")


def _dot(columns: Sequence[str], taken: Collection[str]) -> tuple[str, ...]:
    available = tuple(name for name in columns if name not in taken)
    if len(set(available)) < len(available):
        twice = next(name for name in available if available.count(name) > 1)
        raise DataError(
            f"The data have {available.count(twice)} columns named {twice!r}. Keep one."
        )
    return available


def _bind(piece: Piece, binder: Binder) -> Expression:
    if piece.is_code:
        return binder.bind(binder.parse(piece.text), piece.text)
    return binder.lookup(piece.text)


def _outcome(left: Piece | None, binder: Binder) -> tuple[Expression, ...]:
    if left is None:
        return ()
    if not left.is_code:
        return (binder.lookup(left.text),)
    match binder.parse(left.text):
        case ast.Call(func=ast.Name(id="cbind"), args=[successes, failures]):
            return binder.bind(successes), binder.bind(failures)
        case node:
            test = _condition(node)
            condition = binder.text(test) if test else ""
            return (replace(binder.bind(node, left.text), condition=condition),)


def _condition(node: ast.expr) -> ast.expr | None:
    """The test in code such as I(y > 0) or 1 * (y > 0)."""
    match node:
        case ast.Compare() | ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return node
        case (
            ast.Call(ast.Name("I"), [inner])
            | ast.Call(ast.Attribute(inner, "astype"))
            | ast.BinOp(ast.Constant(1), ast.Mult(), inner)
            | ast.BinOp(inner, ast.Mult(), ast.Constant(1))
        ):
            return _condition(inner)
    return None


def _take_offsets(
    terms: Iterable[Sequence[Piece]], binder: Binder
) -> tuple[tuple[Expression, ...], list[Sequence[Piece]]]:
    """The offsets, and the other terms."""
    offsets = []
    others = []
    for term in terms:
        may_be_offset = len(term) == 1 and term[0].is_code and "offset" in term[0].text
        match binder.parse(term[0].text) if may_be_offset else None:
            case ast.Call(func=ast.Name(id="offset"), args=[inner]):
                offsets.append(binder.bind(inner))
            case _:
                others.append(term)
    return tuple(offsets), others
