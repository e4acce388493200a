"""A formula's outcome, terms and offsets. formulaic supplies the grammar."""

import ast
import inspect
import re
from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import dropwhile
from typing import Any

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize

from gee.base.errors import DataError
from gee.formula.binding import Binder
from gee.formula.expressions import Expression
from gee.formula.transforms import R_FUNCTIONS

Term = tuple[str, ...]  # Its factors; the intercept has none.
_Piece = tuple[str, bool]  # A factor's text, and whether it is code.
_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
_QUOTED = re.compile(r"`[^`]*`")
_ENCODED = re.compile(r"_quoted([0-9a-f]+)_")


@dataclass(frozen=True, eq=False)
class Formula:
    text: str
    outcome: tuple[Expression, ...]  # Two for cbind(successes, failures).
    terms: tuple[Term, ...]
    factors: Mapping[str, Expression]
    offsets: tuple[Expression, ...]
    lags: Mapping[str, tuple[Expression, int]]

    @property
    def covariates(self) -> list[str]:
        """The columns on the right side."""
        return columns_of([*self.factors.values(), *self.offsets])


def columns_of(expressions: Collection[Expression]) -> list[str]:
    return list(dict.fromkeys(name for each in expressions for name in each.columns))


def caller_scope() -> Mapping[str, Any]:
    """The variables of the nearest frame outside this library, and of the code around it."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("gee."):
        frame = frame.f_back
    if not frame:
        return {}
    code, module, scopes = frame.f_code, frame.f_globals, [frame.f_locals]
    # A comprehension or an inner function holds only the outer variables that its own code names.
    while "<" in code.co_qualname and code.co_name != "<module>" and (frame := frame.f_back):
        if any(code is constant for constant in frame.f_code.co_consts):
            code = frame.f_code
            scopes.append(frame.f_locals)
    return ChainMap(*(dict(scope) for scope in scopes if scope is not module), module)


def read_formula(text: str, binder: Binder, not_in_dot: Collection[str] = ()) -> Formula:
    """Parse `text`. The `.` stands for every column that has no other use."""
    if not isinstance(text, str):
        raise DataError(f"The formula must be text such as 'y ~ x', not a {type(text).__name__}.")
    left, right, has_dot, names = _split(text)
    for name in names:  # A misspelt name after a minus would remove nothing.
        binder.lookup(name)
    outcome = _outcome(left, binder)
    available: tuple[str, ...] = ()
    if has_dot:
        _, offsets = _right_side(_terms(right, ("_",)), binder, only_offsets=True)
        taken = {*not_in_dot, *columns_of([*outcome, *offsets])}
        available = tuple(name for name in binder.columns if name not in taken)
    terms = _terms(right, available)
    factors, offsets = _right_side(terms, binder)
    kept = tuple(
        tuple(name for name, _ in term) for term in terms if all(n in factors for n, _ in term)
    )
    if not kept:
        raise DataError(f"The formula {text!r} has no terms. For a mean alone, write 'y ~ 1'.")
    return Formula(text, outcome, kept, factors, offsets, binder.lags)


def _outcome(left: _Piece | None, binder: Binder) -> tuple[Expression, ...]:
    if left is None:
        return ()
    text, is_code = left
    if not is_code:
        return (binder.lookup(text),)
    match binder.parse(text):
        case ast.Call(func=ast.Name(id="cbind"), args=[successes, failures]):
            return binder.bind(successes), binder.bind(failures)
        case node:
            return (binder.bind(node, text),)


def _right_side(
    terms: Sequence[Sequence[_Piece]], binder: Binder, only_offsets: bool = False
) -> tuple[dict[str, Expression], tuple[Expression, ...]]:
    factors, offsets = {}, []
    for term in terms:
        for text, is_code in term:
            match binder.parse(text) if is_code else None:
                case ast.Call(func=ast.Name(id="offset"), args=[inner]) if len(term) == 1:
                    offsets.append(binder.bind(inner))
                case _ if only_offsets or text in factors:
                    pass
                case node:
                    factors[text] = binder.bind(node, text) if node else binder.lookup(text)
    return factors, tuple(offsets)


@lru_cache(maxsize=256)
def _split(text: str) -> tuple[_Piece | None, str, bool, list[str]]:
    """The outcome, the right side's text, whether that has a `.`, and its names after a minus."""
    try:
        tokens = list(tokenize(text))
    except FormulaicError as error:
        raise _unreadable(text, error) from error
    tildes = [t for t in tokens if t.kind.value == "operator" and "~" in t.token]
    if len(tildes) != 1:
        raise DataError(f"The formula {text!r} needs one ~, as in 'outcome ~ treat + visit'.")
    at = text.index("~", tildes[0].source_start)
    left = [token for token in tokens if token.source_start < tildes[0].source_start]
    right = tokens[len(left) :]
    _refuse_r_habits(text[:at].strip(), left, right)
    pieces = _terms(f"0 + {text[:at]}", ()) if left else ()
    if left and [len(term) for term in pieces] != [1]:
        raise DataError(f"The left side of {text!r} must be one outcome.")
    after_minus = dropwhile(lambda t: not _is_minus(t), right)
    names = [t.token for t in after_minus if t.kind.value == "name" and t.token != "."]
    has_dot = any(token.token == "." for token in right)
    return pieces[0][0] if left else None, text[at + 1 :], has_dot, names


def _is_minus(token: Any) -> bool:
    return token.kind.value == "operator" and "-" in token.token


def _refuse_r_habits(outcome: str, left: Sequence[Any], right: Sequence[Any]) -> None:
    if any(token.kind.value == "operator" for token in left):
        advice = f"For arithmetic, write I({outcome}) ~ ..."
        if proportion := re.fullmatch(r"(.+?)\s*/\s*(.+)", outcome):
            events, trials = proportion.groups()
            counts = f"cbind({events}, {trials} - {events})"
            advice = f"For events out of trials, write {counts} ~ ... {advice}"
        raise DataError(f"{outcome} on the left of ~ would be read as formula terms. {advice}")
    for position, token in enumerate(right):
        if position and token.token.startswith("offset(") and _is_minus(right[position - 1]):
            raise DataError(
                f"A minus removes the term {token.token}. To subtract x, write offset(-x)."
            )
        if token.kind.value != "operator":
            continue
        if "|" in token.token:
            raise DataError(
                "A GEE has no random effects such as (1 | id). Remove that term, and pass "
                "groups='id' with corr='exchangeable'."
            )
        if token.token.startswith(("^", "**")) and not _closes_a_sum(right[:position]):
            base = next((t.token for t in right[position::-1] if t.kind.value in _NAMED), "x")
            power = right[position + 1].token if position + 1 < len(right) else "2"
            raise DataError(
                f"In a formula, {base}{token.token}{power} crosses {base} with itself and means "
                f"just {base}. For a power, write I({base}**{power}) or poly({base}, {power})."
            )


_NAMED = ("name", "python")


def _closes_a_sum(tokens: Sequence[Any]) -> bool:
    """Whether they end in `.` or in brackets around several terms, as before (a + b)^2."""
    depth = terms = 0
    for token in reversed(tokens):
        depth += (token.token == ")") - (token.token == "(")
        terms += 2 if token.token == "." else token.kind.value in _NAMED
        if depth <= 0:
            break
    return terms > 1


@lru_cache(maxsize=256)
def _terms(right: str, available: tuple[str, ...]) -> tuple[tuple[_Piece, ...], ...]:
    try:
        parsed = formulaic.Formula(
            _encode(right),
            _parser=_PARSER,
            _context={"__formulaic_variables_available__": available},
        )
    except (FormulaicError, SyntaxError) as error:
        raise _unreadable(right.removeprefix("0 + ").strip(), error) from error
    terms = []
    for term in parsed:
        named = [factor for factor in term.factors if factor.eval_method.value != "literal"]
        if len(named) < len(term.factors) and str(term) != "1":
            raise DataError(f"Cannot read the term {term}. For arithmetic, write I(...).")
        terms.append(
            tuple((_decode(factor.expr), factor.eval_method.value == "python") for factor in named)
        )
    return tuple(terms)


def _encode(text: str) -> str:
    """Hide quoted names in code from formulaic, which garbles exp(`x`) and log(`class`)."""
    for token in tokenize(text):
        if token.kind.value == "python":
            plain = _QUOTED.sub(lambda name: f"_quoted{name[0].encode().hex()}_", token.token)
            text = text.replace(token.token, plain)
    return text


def _decode(text: str) -> str:
    return _ENCODED.sub(lambda name: bytes.fromhex(name[1]).decode(), text)


def _unreadable(text: str, error: Exception) -> DataError:
    advice = "Put a column name with spaces or signs in `backticks`, and other code in I(...)."
    if habit := re.search(r"\bas\.(factor|numeric)\b", text):
        advice = f"For R's {habit[0]}(), write {R_FUNCTIONS[habit[0]]}."
    cause = error.msg if isinstance(error, SyntaxError) else str(error).splitlines()[0]
    return DataError(f"Cannot read {text!r} in the formula: {cause.rstrip('.')}. {advice}")
