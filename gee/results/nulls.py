"""The arguments of `test`, and what it tested as columns and in words."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.inference.nulls import EQUIVALENCE, GREATER, LESS, TWO_SIDED, Null
from gee.inference.scales import links_of
from gee.report.estimates import Measure
from gee.report.sheet import MINUS
from gee.results.arguments import positions_of
from gee.results.record import Record

NullValue = float | tuple[float, float] | None


def read_nulls(
    record: Record, null: Any, alternative: str, are_ratios: bool
) -> tuple[Null | None, ...]:
    """The record's null hypotheses once `null` is set on the terms that it is for."""
    alternative = choose("alternative", alternative, [TWO_SIDED, GREATER, LESS, EQUIVALENCE])
    size = len(record.names)
    given = dict.fromkeys(range(size), null)
    if isinstance(null, xr.DataArray) and null.dims == ("term",):
        null = null.to_series()
    if isinstance(null, Mapping | pd.Series):
        given = {row: value for term, value in null.items() for row in positions_of(term, record)}
    nulls = list(record.nulls or [None] * size)
    links = links_of(record.quantities.scale, size)
    no_effect = _no_effect(record)
    for row, value in given.items():
        if value is None and not record.has_no_effect_value:
            raise DataError("A mean has no value of no effect. Give `null`, as in test(0.5).")
        values = (float(no_effect[row]),) if value is None else _values(value, are_ratios)
        _require_inside(values, *links[row].limits, record.names[row])
        nulls[row] = Null(_alternative(alternative, values), values)
    return tuple(nulls)


def null_columns(record: Record, exponentiate: bool) -> dict[str, Any]:
    """`alternative`, with `null`, or with `null_low` and `null_high` for equivalence."""
    if not record.nulls:
        return {}
    pairs = zip(record.nulls, _no_effect(record), strict=True)
    nulls = [null or Null(TWO_SIDED, (usual,)) for null, usual in pairs]
    rows = []
    for null in nulls:
        names = ("null_low", "null_high") if null.alternative == EQUIVALENCE else ("null",)
        values = dict(zip(names, shown_values(null, exponentiate), strict=True))
        rows.append({"alternative": null.alternative, **values})
    return {name: column.array for name, column in pd.DataFrame(rows).items()}


def shown_values(null: Null, exponentiate: bool) -> list[float]:
    with np.errstate(over="ignore"):
        return (np.exp(null.values) if exponentiate else np.array(null.values)).tolist()


def _describe(null: Null, exponentiate: bool, subject: str) -> str:
    """What follows "p-values are"."""
    values = shown_values(null, exponentiate)
    low, *high = (f"{MINUS * (value < 0)}{abs(value):.6g}" for value in values)
    if null.alternative == EQUIVALENCE:
        return (
            f"for equivalence, from two one-sided tests that {subject} lies between {low} and "
            f"{high[0]}"
        )
    if null.alternative == TWO_SIDED:
        return f"two-sided, for the null hypothesis that {subject} is {low}"
    side = "above" if null.alternative == GREATER else "below"
    return f"one-sided, for the alternative that {subject} is {side} {low}"


def tests_text(
    record: Record, exponentiate: bool, measure: Measure, labels: Mapping[int, str]
) -> str:
    """What the p-values of the rows in `labels` test, if `test` chose that."""
    rows_by_null: dict[Null | None, list[str]] = {}
    if record.nulls:
        for row, label in labels.items():
            rows_by_null.setdefault(record.nulls[row], []).append(label)
    chosen = {null: rows for null, rows in rows_by_null.items() if null}
    if not chosen:
        return ""
    subject = measure.subject
    if len(rows_by_null) == 1:
        sentences = [f"P-values are {_describe(null, exponentiate, subject)}." for null in chosen]
    else:
        sentences = [
            f"For {listing(rows)}, p is {_describe(null, exponentiate, subject)}."
            for null, rows in chosen.items()
        ]
    if any(null.alternative != TWO_SIDED for null in chosen):
        sentences.append("Intervals are two-sided.")
    return " ".join(sentences)


def _no_effect(record: Record) -> Array:
    with np.errstate(divide="ignore"):
        return record.quantities.scale.inverse(np.zeros(len(record.names)))


def _values(null: Any, are_ratios: bool) -> tuple[float, ...]:
    values = np.atleast_1d(np.asarray(null, dtype=object)).tolist()
    numbers = all(isinstance(each, Real) and not isinstance(each, bool) for each in values)
    if len(values) not in (1, 2) or not numbers or not np.isfinite(np.array(values, float)).all():
        raise DataError(
            "null must be a finite number, a pair (low, high) for equivalence, or a dict of those "
            f"by term, not {null!r}."
        )
    if len(values) == 2 and values[0] >= values[1]:
        raise DataError(f"The margins of equivalence must rise, as (low, high), not {null!r}.")
    if not are_ratios:
        return tuple(map(float, values))
    if values[0] <= 0:
        raise DataError(f"With exponentiate=True, null is a ratio and must be positive: {null!r}.")
    return tuple(float(np.log(float(each))) for each in values)


def _alternative(asked: str, values: tuple[float, ...]) -> str:
    if len(values) == 2 and asked in (GREATER, LESS):
        raise DataError(
            f"A pair of margins tests equivalence, so it takes no alternative={asked!r}. For a "
            "one-sided test, give one number."
        )
    if len(values) == 1 and asked == EQUIVALENCE:
        raise DataError("Equivalence needs both margins, as in null=(-2, 2).")
    return EQUIVALENCE if len(values) == 2 else asked


def _require_inside(values: tuple[float, ...], low: float, high: float, term: str) -> None:
    for value in values:
        if not low < value < high:
            span = f"above {low:g}" if np.isinf(high) else f"between {low:g} and {high:g}"
            raise DataError(
                f"{term!r} is always {span}, so it cannot be tested against {value:g}. Give `null` "
                "on the scale of the estimate: for a ratio, no effect is 1."
            )
