"""What users of R write, and would get something else for."""

import ast
import re
from collections.abc import Sequence

from gee.base.errors import DataError
from gee.formula.adapter import Token

_FUNCTIONS = {
    "as.factor": "C(x)",
    "as.numeric": "the column itself, after pd.to_numeric",
    "c": "a list, as in [1, 2]",
    "cut": "pd.cut(x, [0, 10, 20])",
    "ifelse": "np.where(test, a, b)",
    "relevel": "C(x, Treatment('reference'))",
}
_CONSTANTS = {
    "TRUE": "True",
    "T": "True",
    "FALSE": "False",
    "F": "False",
    "NULL": "None",
    "NA": "np.nan, and set values to missing in the data, as a term cannot leave rows out",
    "NaN": "np.nan",
    "Inf": "np.inf",
    "pi": "np.pi",
}
_NAMED = ("name", "python")


def constant_advice(name: str) -> str:
    return f"For R's {name}, write {_CONSTANTS[name]}." if name in _CONSTANTS else ""


def function_advice(name: str, call: ast.Call | None = None) -> str:
    if name == "ns":
        return _natural_spline_advice(call)
    return f"For R's {name}(), write {_FUNCTIONS[name]}." if name in _FUNCTIONS else ""


def _natural_spline_advice(call: ast.Call | None) -> str:
    columns = 3
    match call:
        case (
            ast.Call(args=[_, ast.Constant(int(df))])
            | ast.Call(keywords=[ast.keyword("df", ast.Constant(int(df)))])
        ):
            columns = df
    return (
        f"For R's ns(x, df={columns}), write cr(x, df={columns + 1}), which loses one column to "
        "the intercept. Its knots are quantiles of the distinct values, unless you give knots=."
    )


def syntax_advice(text: str) -> str:
    """For a formula that cannot be parsed."""
    habit = re.search(r"\bas\.(factor|numeric)\b|(?<=splines::)ns\b", text)
    return function_advice(habit[0]) if habit else ""


def refuse_caret(code: str) -> DataError:
    return DataError(
        f"In Python, ^ is not a power, so {code} would not mean what it does in R. "
        f"Write I({code.replace('^', '**')})."
    )


def check_left_side(outcome: str, tokens: Sequence[Token]) -> None:
    if all(token.kind != "operator" for token in tokens):
        return
    advice = f"For arithmetic, write I({outcome}) ~ ..."
    if proportion := re.fullmatch(r"(.+?)\s*/\s*(.+)", outcome):
        events, trials = proportion.groups()
        counts = f"cbind({events}, {trials} - {events})"
        advice = f"For events out of trials, write {counts} ~ ... {advice}"
    raise DataError(f"{outcome} on the left of ~ would be read as formula terms. {advice}")


def check_right_side(tokens: Sequence[Token]) -> None:
    for position, token in enumerate(tokens):
        if token.kind != "operator":
            continue
        before = tokens[:position]
        after = tokens[position + 1].text if position + 1 < len(tokens) else "2"
        if is_minus(token) and after.startswith("offset("):
            raise DataError(f"A minus removes the term {after}. To subtract x, write offset(-x).")
        if "|" in token.text:
            raise DataError(
                "A GEE has no random effects such as (1 | id). Remove that term, and pass "
                "groups='id' with corr='exchangeable'."
            )
        if token.text.startswith(("^", "**")) and not _closes_a_sum(before):
            base = next((each.text for each in reversed(before) if each.kind in _NAMED), "x")
            raise DataError(
                f"In a formula, {base}{token.text}{after} crosses {base} with itself and means "
                f"just {base}. For a power, write I({base}**{after}) or poly({base}, {after})."
            )


def is_minus(token: Token) -> bool:
    return token.kind == "operator" and "-" in token.text


def _closes_a_sum(tokens: Sequence[Token]) -> bool:
    """Whether they end in `.` or in brackets around several terms, as before (a + b)^2."""
    depth = 0
    terms = 0
    for token in reversed(tokens):
        if token.text == ".":
            return True
        if token.kind in _NAMED:
            terms += 1
        elif token.text == ")":
            depth += 1
        elif token.text == "(":
            depth -= 1
        if depth <= 0:
            break
    return terms > 1
