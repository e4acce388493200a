"""All that we assume of formulaic. No other module imports it, and each assumption has a test."""

import inspect
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.materializers.types import FactorValues
from formulaic.parser import DefaultFormulaParser, types
from formulaic.parser.algos.tokenize import tokenize
from formulaic.transforms import TRANSFORMS, contrasts
from formulaic.utils.cast import as_columns

from gee.base.arrays import Array

Term = tuple[str, ...]  # Its factors; the intercept has none.
Product = tuple[tuple[str, bool], ...]  # Factors, each with whether its first column is left out.
Learned = dict[str, Any]  # What one transform has learned. Only this file reads its keys.

_PARSER = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
_STATEFUL = ("center", "scale", "standardize", "poly", "bs", "cr", "cc")
_CONTRASTS = ("contr", "Treatment", "Sum", "Helmert", "Diff", "Poly")


class Token(NamedTuple):
    text: str
    kind: str  # "name", "python", "operator", "value" or "context", which is a bracket.
    start: int


class Factor(NamedTuple):
    text: str
    kind: str  # "lookup", "python" or "literal".


def tokens(text: str) -> list[Token]:
    """Raises SyntaxError. A name has lost its backticks, and starts at the first of them."""
    try:
        found: list[Any] = list(tokenize(text))
    except FormulaicError as error:
        raise SyntaxError(str(error).splitlines()[0]) from error
    return [Token(each.token, each.kind.value, each.source_start) for each in found]


def expand(right: str, available: Sequence[str]) -> list[list[Factor]]:
    """The terms of a right side, in which `.` stands for `available`. Raises SyntaxError."""
    context = {"__formulaic_variables_available__": available}
    try:
        terms = formulaic.Formula(right, _parser=_PARSER, _context=context)
    except FormulaicError as error:
        raise SyntaxError(str(error).splitlines()[0]) from error
    return [[Factor(each.expr, each.eval_method.value) for each in term.factors] for term in terms]


@lru_cache(maxsize=256)
def choose_columns(terms: tuple[Term, ...], spanning: Collection[str]) -> list[tuple[Product, ...]]:
    """Each term's products, where the factors in `spanning` lose a column if they have to.

    formulaic decides this while it builds a matrix, so it is shown a frame of two rows.
    """
    if not spanning:
        return [(tuple((text, False) for text in term),) for term in terms]
    texts = dict.fromkeys(text for term in terms for text in term)
    alias = {text: f"f{position}" for position, text in enumerate(texts)}
    original = {short: text for text, short in alias.items()}
    frame = pd.DataFrame({alias[t]: ["a", "b"] if t in spanning else [0.0, 1.0] for t in texts})

    def stand_in(term: Term) -> types.Term:
        factors = [types.Factor(alias[text], eval_method="lookup") for text in term]
        return types.Term(factors or [types.Factor("1", eval_method="literal")])

    def product(scoped: Any) -> Product:
        return tuple((original[each.factor.expr], each.reduced) for each in scoped.factors)

    formula = formulaic.Formula(list(map(stand_in, terms)), _ordering="none")
    structure = formula.get_model_matrix(frame, output="numpy").model_spec.structure
    return [tuple(map(product, term.scoped_terms)) for term in structure]


@dataclass(frozen=True)
class Contrasts:
    """How the levels of a factor become columns. Misuse raises ValueError or TypeError."""

    coding: contrasts.Contrasts

    @classmethod
    def of(cls, given: Any) -> "Contrasts | None":
        """From a class such as Sum, an instance, a dict of columns or a matrix; otherwise None."""
        if isinstance(given, type):
            given = given()
        if isinstance(given, contrasts.Contrasts):
            return cls(given)
        if isinstance(given, dict) or np.ndim(given) == 2:
            return cls(contrasts.CustomContrasts(given))
        return None

    @property
    def needs_order(self) -> bool:
        return isinstance(self.coding, contrasts.PolyContrasts | contrasts.DiffContrasts)

    def names(self, factor: str, levels: list[Hashable], reduced: bool) -> list[str]:
        form = self.coding.get_factor_format(levels, reduced_rank=reduced)
        fields = self.coding.get_coding_column_names(levels, reduced_rank=reduced)
        return [form.format(name=factor, field=field) for field in fields]

    def matrix(self, levels: list[Hashable], reduced: bool) -> Array:
        """As (column, level)."""
        coded: Any = self.coding.get_coding_matrix(levels, reduced_rank=reduced)
        return np.ascontiguousarray(coded.to_numpy(float).T)


@dataclass(frozen=True)
class Transform:
    """One of formulaic's transforms that learn from data. Unlike its splines, this pickles."""

    name: str

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return apply_stateful(self, {}, *args, **kwargs)

    def options(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """By name, the arguments that follow the data."""
        bound = inspect.signature(TRANSFORMS[self.name]).bind(None, *args, **kwargs)
        _, *options = bound.arguments.items()
        return dict(options)


FUNCTIONS: Mapping[str, Any] = {
    **{name: Transform(name) for name in _STATEFUL},
    "cs": Transform("cr"),
    **{name: TRANSFORMS[name] for name in _CONTRASTS},
}


def recognize(function: Callable[..., Any]) -> Callable[..., Any]:
    """Our `Transform`, where the user has imported the same from formulaic."""
    for name in _STATEFUL:
        if function is TRANSFORMS[name]:
            return Transform(name)
    return function


def is_stateful(function: object) -> bool:
    """Whether it is a `Transform`, or a user's function under formulaic's `stateful_transform`."""
    return isinstance(function, Transform) or hasattr(function, "__is_stateful_transform__")


def apply_stateful(function: Any, learned: Learned, /, *args: Any, **kwargs: Any) -> Any:
    """Call it with what it has learned. If that is nothing yet, it learns from these data."""
    if not isinstance(function, Transform):
        return function(*args, _state=learned, **kwargs)
    result = TRANSFORMS[function.name](*args, _state=learned, **kwargs)
    if function.name in ("cr", "cc") and learned["constraints"] is None:
        # These columns sum to one, but formulaic does not say so.
        return FactorValues(result, spans_intercept=True)
    return result


def several_columns(result: Any) -> dict[Hashable, Any] | None:
    """The named columns of a matrix, a frame or a spline basis. None for anything else."""
    if not isinstance(result, dict) and np.ndim(result) != 2:
        return None
    return {name: each for name, each in as_columns(result).items() if str(name)[:2] != "__"}


def spans_intercept(result: object) -> bool:
    return isinstance(result, FactorValues) and result.__formulaic_metadata__.spans_intercept


def unwrap(result: Any) -> Any:
    return result.__wrapped__ if isinstance(result, FactorValues) else result


def scaling_state(centre: float | bool, spread: float | bool) -> Learned:
    """For center, scale and standardize. False leaves out that step."""
    learned: Learned = {}
    TRANSFORMS["scale"](np.zeros(1), center=centre, scale=spread, _state=learned)
    return learned


def polynomial_state(centres: Sequence[float], norms: Sequence[float]) -> Learned:
    """For poly: Σxp²/Σp² and Σp² for the monic orthogonal polynomial p of each degree from 0."""
    return {"alpha": dict(enumerate(centres)), "norms2": dict(enumerate(norms))}


def spline_state(spline: Transform, low: float, high: float, **options: Any) -> Learned:
    """For a spline over this range, whose `options` leave nothing else to learn."""
    learned: Learned = {}
    apply_stateful(spline, learned, np.array([low, high]), **options)
    return learned


def basis_to_centre(spline: Transform, free: Learned, options: dict[str, Any], x: Array) -> Array:
    """The basis, as (column, row), whose means make the constraint of constraints="center"."""
    if options.get("extrapolation") == "zero":  # The means are taken before it sets zeros.
        options = options | {"extrapolation": "extend"}
    return np.array(list(apply_stateful(spline, free, x, **options).values()))


def inner_knots(spline: Transform, options: Mapping[str, Any]) -> int:
    """How many knots `df` asks for. They are evenly spaced quantiles."""
    if spline.name == "bs":
        return options["df"] - options.get("degree", 3) - bool(options.get("include_intercept"))
    constraints = options.get("constraints")
    n_constraints = 0 if constraints is None else len(np.atleast_2d(constraints))
    return options["df"] + n_constraints - (1 if spline.name == "cc" else 2)


def knots_ignore_ties(spline: Transform) -> bool:
    """Whether those are quantiles of the distinct values."""
    return spline.name != "bs"


def knots_ignore_bounds(spline: Transform, options: Mapping[str, Any]) -> bool:
    """Whether values beyond the bounds count towards those quantiles."""
    return spline.name == "bs" and options.get("extrapolation") == "extend"
