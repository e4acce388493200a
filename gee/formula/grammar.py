"""A formula's text, split into its outcome and its terms."""

import re
from functools import lru_cache
from itertools import dropwhile, pairwise
from typing import NamedTuple

from gee.base.errors import DataError
from gee.formula import adapter, r_habits
from gee.formula.adapter import Token

_QUOTED = re.compile(r"`[^`]*`")
_HIDDEN = re.compile(r"_hidden([0-9a-f]+)_")
_NUMBER = re.compile(r"[\d.]+")


class Piece(NamedTuple):
    """One factor of a term."""

    text: str
    is_code: bool


class Sides(NamedTuple):
    outcome: Piece | None
    right: str
    has_dot: bool
    removed: tuple[str, ...]  # The names that follow a minus.


def split_bar(text: str) -> tuple[str, str | None]:
    """The formula, and what follows a | on its right side. (1 | id) is left as it is."""
    tokens = _tokens(text) if "|" in text else []
    depth = 0
    on_right = False
    for before, token in pairwise(tokens):
        if before.kind == "context":
            depth += 1 if before.text in "([" else -1
        on_right |= before.kind == "operator" and "~" in before.text
        is_bar = token.kind == "operator" and token.text == "|"
        if is_bar and on_right and not depth and before.text != "1":
            at = text.index("|", token.start)
            return text[:at], text[at + 1 :]
    return text, None


def absorbed_terms(text: str) -> tuple[tuple[Piece, ...], ...]:
    """The factors that follow the bar."""
    signs = {token.text for token in _tokens(text) if token.kind in ("operator", "value")}
    terms = () if signs - {"+", ":"} else tuple(filter(None, expand_terms(text, ())))
    if not terms:
        raise DataError(
            f"Cannot read {text.strip()!r} after the | in the formula. It takes the factors to "
            "absorb, as in 'y ~ x | site + year', or site:year for each pair of their levels."
        )
    return terms


@lru_cache(maxsize=256)
def split_sides(text: str) -> Sides:
    tokens = _tokens(text)
    tildes = [token for token in tokens if token.kind == "operator" and "~" in token.text]
    if len(tildes) != 1:
        raise DataError(f"The formula {text!r} needs one ~, as in 'outcome ~ treat + visit'.")
    middle = tokens.index(tildes[0])
    left = tokens[:middle]
    right = tokens[middle:]
    at = text.index("~", tildes[0].start)
    r_habits.check_left_side(text[:at].strip(), left)
    r_habits.check_right_side(right)
    outcome = None
    if left:
        terms = expand_terms(f"0 + {text[:at]}", ())
        if len(terms) != 1 or len(terms[0]) != 1:
            raise DataError(f"The left side of {text!r} must be one outcome.")
        outcome = terms[0][0]
    after_minus = dropwhile(lambda token: not r_habits.is_minus(token), right)
    removed = [token.text for token in after_minus if token.kind == "name" and token.text != "."]
    has_dot = any(token.text == "." for token in right)
    return Sides(outcome, text[at + 1 :], has_dot, tuple(removed))


@lru_cache(maxsize=256)
def expand_terms(right: str, available: tuple[str, ...]) -> tuple[tuple[Piece, ...], ...]:
    """Each term's factors. The `.` stands for the names in `available`."""
    names = [_hide(name) if _NUMBER.fullmatch(name) else name for name in available]
    try:
        terms = adapter.expand(_hide_names(right), names)
    except SyntaxError as error:
        raise _unreadable(right.removeprefix("0 + ").strip(), error) from error
    return tuple(map(_pieces, terms))


def _pieces(term: list[adapter.Factor]) -> tuple[Piece, ...]:
    if term == [("1", "literal")]:
        return ()
    pieces = tuple(Piece(_reveal(factor.text), factor.kind == "python") for factor in term)
    if any(factor.kind == "literal" for factor in term):
        text = ":".join(piece.text for piece in pieces)
        raise DataError(f"Cannot read the term {text}. For arithmetic, write I(...).")
    return pieces


def _hide_names(text: str) -> str:
    """formulaic garbles exp(`x`) and log(`class`), and takes the column `1` for the intercept."""
    tokens = _tokens(text)
    for token in tokens:
        if token.kind == "python":
            plain = _QUOTED.sub(lambda quoted: _hide(quoted[0]), token.text)
            text = text.replace(token.text, plain)
    for token in tokens:
        if token.kind == "name" and _NUMBER.fullmatch(token.text):
            text = text.replace(f"`{token.text}`", f" {_hide(token.text)} ")
    return text


def _hide(name: str) -> str:
    return f"_hidden{name.encode().hex()}_"


def _reveal(text: str) -> str:
    return _HIDDEN.sub(lambda hidden: bytes.fromhex(hidden[1]).decode(), text)


def _tokens(text: str) -> list[Token]:
    try:
        return adapter.tokens(text)
    except SyntaxError as error:
        raise _unreadable(text, error) from error


def _unreadable(text: str, error: SyntaxError) -> DataError:
    usual = "Put a column name with spaces or signs in `backticks`, and other code in I(...)."
    advice = r_habits.syntax_advice(text) or usual
    cause = _reveal(error.msg).rstrip(".")
    return DataError(f"Cannot read {text!r} in the formula: {cause}. {advice}")
