"""Transforms such as center(x), learned from all the partitions of a Dask frame together."""

import ast
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, GEEError
from gee.base.parts import Extremes, Parts
from gee.columns.guesses.numbers import refuse_numbers_as_text
from gee.columns.labels import Labels
from gee.data.quantiles import distinct_quantiles, quantiles
from gee.data.sample import Sample
from gee.formula import adapter
from gee.formula.adapter import Learned, Transform
from gee.formula.calls import OPERANDS
from gee.formula.expressions import Expression
from gee.formula.parsing import Formula
from gee.formula.rowwise import require_rowwise
from gee.formula.values import State, Values

Options = dict[str, Any]


class _Use(NamedTuple):
    """One call of a transform in a formula."""

    key: str
    transform: Transform
    argument: Expression
    options: Options


def learn_across(samples: Parts[Sample], formula: Formula) -> State:
    """The state that one pass over all rows would give. In memory, that pass itself learns it."""
    state: State = {}
    expressions = [each for each in (*formula.outcome, *formula.right_side) if each.source]
    has_code = expressions or any(lag.inner.source for lag in formula.lags.values())
    if not samples.distributed or not has_code:
        return state
    for expression in expressions:
        for use in _uses(expression):
            if use.key not in state:
                state[use.key] = _learn(use, samples.map(partial(_argument, use, dict(state))))

    def check(sample: Sample) -> None:
        for expression in expressions:
            _evaluate(expression, state, sample)
        require_rowwise(expressions, sample.table, sample.size, state, "on a Dask frame")
        _require_rowwise_lags(sample, "on a Dask frame")

    samples.collect(check)
    return state


def learn_all(samples: Parts[Sample], formula: Formula, learners: list[Expression]) -> State:
    """The state of these pieces of the formula, from rows that no other pass will read."""
    if samples.distributed:
        factors = {each.text: each for each in learners}
        return learn_across(samples, replace(formula, outcome=(), factors=factors, offsets=()))
    state: State = {}
    (whole,) = samples.keep().items
    for each in learners:
        is_outcome = each in formula.outcome
        rows = whole.with_outcome(each.columns) if is_outcome else (whole.table, whole.size)
        each.evaluate(*rows, state, learn=True)
    return state


def require_rowwise_code(
    samples: Parts[Sample], expressions: list[Expression], state: State, purpose: str
) -> None:
    """Refuse code that depends on other rows. A Dask fit has done so already."""
    if expressions and not samples.distributed:
        samples.collect(
            lambda sample: require_rowwise(expressions, sample.table, sample.size, state, purpose)
        )


def require_rowwise_lags(samples: Parts[Sample], purpose: str) -> None:
    """The same for code inside lag()."""
    if not samples.distributed:
        _require_rowwise_lags(samples.items[0], purpose)


def _require_rowwise_lags(sample: Sample, purpose: str) -> None:
    for expression, table, size in sample.lagged_code:
        require_rowwise([expression], table, size, {}, purpose)


def _learn(use: _Use, values: Parts[Array]) -> Learned:
    try:
        return _LEARNERS[use.transform.name](values, use.transform, use.options)
    except GEEError:
        raise
    except (TypeError, ValueError) as error:
        raise DataError(f"Cannot evaluate {use.key}: {error}") from error


def _uses(expression: Expression) -> Iterator[_Use]:
    """Its calls of transforms, each after those inside it."""
    variables = expression.captured.variables
    outermost_first = list(ast.walk(ast.parse(expression.source, mode="eval")))
    for node in reversed(outermost_first):
        match node:
            case ast.Call(ast.Name("_call"), [ast.Constant(str(key)), ast.Name(name), *args]):
                if not adapter.is_stateful(variables[name]):
                    continue
                if not isinstance(variables[name], Transform) or not args:
                    raise _refusal(key)
                options = _options(key, variables, variables[name], args[1:], node.keywords)
                argument = replace(expression, text=key, source=ast.unparse(args[0]), examples=[])
                yield _Use(key, variables[name], argument, options)


def _options(
    key: str,
    variables: dict[str, Any],
    transform: Transform,
    args: list[ast.expr],
    keywords: list[ast.keyword],
) -> Options:
    code = ast.unparse(ast.Call(ast.Name("_options"), args, keywords))
    try:
        return eval(code, {**variables, **OPERANDS, "_options": transform.options})
    except NameError as error:  # They read a column.
        raise _refusal(key) from error
    except Exception as error:
        raise DataError(f"Cannot evaluate {key}: {error}") from error


def _evaluate(expression: Expression, state: State, sample: Sample) -> Values:
    """Its values, if it learns nothing from this partition alone, as x.mean() would."""
    own = dict(state)
    values = expression.evaluate(sample.table, sample.size, own, learn=True)
    if learned := [key for key in own if key not in state]:
        raise _refusal(learned[0])
    return values


def _argument(use: _Use, state: State, sample: Sample) -> Array:
    values = _evaluate(use.argument, state, sample)
    if isinstance(values, Labels):
        refuse_numbers_as_text(use.argument.columns[0], values.levels, can_be_factor=False)
        raise DataError(f"{use.key} needs numbers, but is given labels.")
    if len(values.columns) > 1:
        raise _refusal(use.key)
    return values.columns[0].astype(float, copy=False)


def _refusal(text: str) -> DataError:
    return DataError(
        f"{text} cannot be learned from all the partitions of a Dask frame. Compute what it needs "
        "first, and write the numbers (such as knots=) in the formula."
    )


def _scaling(values: Parts[Array], transform: Transform, options: Options) -> Learned:
    count, total = values.total(lambda x: (len(x), x.sum()))
    centre = options.get("center", True)
    if centre is True:
        centre = total / count
    spread: Any = options.get("scale", options.get("rescale", transform.name != "center"))
    if spread is True:
        ddof = options.get("ddof", 0 if transform.name == "standardize" else 1)
        squares = values.total(lambda x: np.square(x - centre).sum())
        spread = np.sqrt(squares / (count - ddof))
    return adapter.scaling_state(centre, spread)


def _polynomial(values: Parts[Array], transform: Transform, options: Options) -> Learned:
    """The three-term recurrence of orthogonal polynomials, one pass a degree."""
    centres: list[float] = []
    norms: list[float] = []

    def sums(x: Array) -> tuple[float, float]:
        previous = np.zeros_like(x)
        current = np.ones_like(x)
        for degree, centre in enumerate(centres):
            ratio = norms[degree] / norms[degree - 1] if degree else 0
            following = (x - centre) * current - ratio * previous
            previous = current
            current = following
        return float(current @ current), float((x * current) @ current)

    for _ in range(options.get("degree", 1) + 1):
        norm, moment = values.total(sums)
        norms.append(norm)
        centres.append(moment / norm if norm else np.nan)
    return adapter.polynomial_state(centres, norms)


def _spline(values: Parts[Array], spline: Transform, options: Options) -> Learned:
    extremes = values.total(lambda x: Extremes(x.min(), x.max()))
    low = extremes.low if options.get("lower_bound") is None else options["lower_bound"]
    high = extremes.high if options.get("upper_bound") is None else options["upper_bound"]
    if options.get("df") and options.get("knots") is None:
        options = options | {"df": None, "knots": _knots(values, spline, options, low, high)}
    if isinstance(options.get("constraints"), str) and options["constraints"] == "center":
        free = adapter.spline_state(spline, low, high, **options | {"constraints": None})
        basis = partial(adapter.basis_to_centre, spline, free, options)
        count, totals = values.total(lambda x: (len(x), basis(x).sum(axis=1)))
        options = options | {"constraints": (totals / count)[None]}
    return adapter.spline_state(spline, low, high, **options)


def _knots(
    values: Parts[Array], spline: Transform, options: Options, low: float, high: float
) -> list[float]:
    def within_bounds(x: Array) -> list[Array]:
        inside = x[(x >= low) & (x <= high)]
        return [inside] if len(inside) else []

    n_knots = adapter.inner_knots(spline, options)
    if n_knots < 0:
        raise ValueError(f"df={options['df']} is too small")
    if not adapter.knots_ignore_bounds(spline, options):
        values = values.flat_map(within_bounds)
    find = distinct_quantiles if adapter.knots_ignore_ties(spline) else quantiles
    return find(values, np.linspace(0, 1, n_knots + 2)[1:-1])


_LEARNERS: dict[str, Callable[[Parts[Array], Transform, Options], Learned]] = {
    **dict.fromkeys(["center", "scale", "standardize"], _scaling),
    "poly": _polynomial,
    **dict.fromkeys(["bs", "cr", "cc"], _spline),
}
