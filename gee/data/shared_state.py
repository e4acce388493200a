"""Stateful transforms, such as center(x), learned from all partitions together."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS

from gee.base.arrays import Array
from gee.base.errors import DataError, GEEError
from gee.base.parts import Largest, Parts
from gee.data.sample import Sample
from gee.formula.expressions import Expression, State
from gee.formula.parsing import Formula
from gee.formula.rowwise import require_rowwise

Reduce = Callable[[Callable[[Array], Any]], Any]  # Sums a function of a transform's argument.
SKETCH = 1_000


class _Unlearned(GEEError):
    """Stops an evaluation at the first transform that has no state."""


def learn_across(samples: Parts[Sample], formula: Formula) -> State:
    """The state that one pass over all rows in memory would give."""
    state: State = {}
    filled = samples.flat_map(lambda sample: [sample] * bool(sample.size))
    coded = [e for e in (*formula.outcome, *formula.factors.values(), *formula.offsets) if e.source]
    for expression in coded:
        while _learn_next(filled, expression, state):
            pass
    if coded:
        purpose = "on a Dask frame"
        filled.collect(lambda s: require_rowwise(coded, s.table, s.size, state, purpose))
    return state


def _learn_next(samples: Parts[Sample], expression: Expression, state: State) -> bool:
    known = dict(state)

    def pending(sample: Sample) -> tuple[Any, ...]:
        def stop(*call: Any) -> None:
            raise _Unlearned(*call)

        summaries = dict(known)
        try:
            expression.run(sample.table, sample.size, summaries, True, stop)
        except _Unlearned as stopped:
            return stopped.args
        if summary := next((key for key in summaries if key not in known), None):
            raise _refusal(summary)
        return ()

    def describe(sample: Sample) -> Any:
        if not (call := pending(sample)):
            return None
        key, function, args, kwargs = call
        name = _name_of(function)
        if name is None or np.ndim(args[0]) != 1:
            raise _refusal(key)
        bound = inspect.signature(function).bind(*args, **kwargs)
        return key, name, dict(list(bound.arguments.items())[1:])

    if (call := samples.collect(describe)[0]) is None:
        return False
    key, name, options = call

    def total(function: Callable[[Array], Any]) -> Any:
        return samples.total(lambda sample: function(np.asarray(pending(sample)[2][0], float)))

    state[key] = _LEARNERS[name](total, name, key, options)
    return True


def _name_of(transform: Any) -> str | None:
    return next((name for name in _LEARNERS if TRANSFORMS[name] is transform), None)


def _refusal(text: str) -> DataError:
    return DataError(
        f"{text} cannot be learned from all the partitions of a Dask frame. Compute what it needs "
        "first, and write the numbers (such as knots=) in the formula."
    )


def _state_of(name: str, example: Any, **options: Any) -> dict[str, Any]:
    state: dict[str, Any] = {}
    TRANSFORMS[name](np.asarray(example, float), _state=state, **options)
    return state


def _moments(total: Reduce, name: str, key: str, options: dict[str, Any]) -> dict[str, Any]:
    count, summed = total(lambda x: (len(x), x.sum()))
    centre = options.get("center", True)
    centre = summed / count if centre is True else centre
    spread = name != "center" and options.get("scale", options.get("rescale", True))
    if spread is True:
        ddof = options.get("ddof", 0 if name == "standardize" else 1)
        spread = np.sqrt(total(lambda x: np.square(x - centre).sum()) / (count - ddof))
    return _state_of("scale", [0], center=centre, scale=spread)


def _polynomial(total: Reduce, name: str, key: str, options: dict[str, Any]) -> dict[str, Any]:
    """The three-term recurrence of orthogonal polynomials, one pass a degree."""
    centres: dict[int, float] = {}
    norms: dict[int, float] = {}

    def sums(x: Array) -> tuple[Any, Any]:
        before, current = 0 * x, np.ones_like(x)
        for k in centres:
            ratio = norms[k] / norms[k - 1] if k else 0
            before, current = current, (x - centres[k]) * current - ratio * before
        return current @ current, (x * current) @ current

    for degree in range(options.get("degree", 1) + 1):
        norm, moment = total(sums)
        norms[degree], centres[degree] = norm, moment / norm
    return {"alpha": centres, "norms2": norms}


def _spline(total: Reduce, name: str, key: str, options: dict[str, Any]) -> dict[str, Any]:
    negated, high = total(lambda x: Largest(np.array([-x.min(), x.max()]))).value
    bounded = "lower_bound" in options or "upper_bound" in options
    if options.get("constraints") is not None or (options.get("df") and (name != "bs" or bounded)):
        raise _refusal(key)
    if df := options.pop("df", None):
        inner = df - options.get("degree", 3) - bool(options.get("include_intercept"))
        options["knots"] = _quantiles(total, np.linspace(0, 1, inner + 2)[1:-1]).tolist()
    return _state_of(name, [-negated, high], **options)


def _quantiles(total: Reduce, shares: Array) -> Array:
    """Exact quantiles: sketches bracket each one, and only the values inside are fetched."""

    def sketch(x: Array) -> list[tuple[Array, int]]:
        return [(np.quantile(x, np.linspace(0, 1, SKETCH), method="lower"), len(x))]

    marks, sizes = zip(*total(sketch), strict=True)
    rough = {"weights": np.repeat(sizes, SKETCH), "method": "inverted_cdf"}
    margin = 4 / SKETCH + 2 * len(sizes) / sum(sizes)
    quantiles = []
    for share in shares:
        around = np.clip([share - margin, share + margin], 0, 1)
        low, high = np.quantile(np.concatenate(marks), around, **rough)  # type: ignore[call-overload]

        def inside(x: Array, low: float = low, high: float = high) -> tuple[int, list[Any]]:
            between = x[(x >= low) & (x <= high)]
            return int(np.count_nonzero(x < low)), [np.unique(between, return_counts=True)]

        below, found = total(inside)
        values, counts = (np.concatenate(each) for each in zip(*found, strict=True))
        order, rank = np.argsort(values), share * (sum(sizes) - 1)
        ends = below + np.cumsum(counts[order])
        pair = values[order][np.searchsorted(ends, [np.floor(rank), np.ceil(rank)], side="right")]
        quantiles.append(pair[0] + rank % 1 * (pair[1] - pair[0]))
    return np.array(quantiles)


_LEARNERS = {
    **dict.fromkeys(["center", "scale", "standardize"], _moments),
    "poly": _polynomial,
    **dict.fromkeys(["bs", "cr", "cc"], _spline),
}
