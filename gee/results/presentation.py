"""A record as a table of numbers, and as one that is labelled for a reader."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose
from gee.families.links import Identity
from gee.inference.multiplicity import ADJUSTMENTS
from gee.inference.nulls import tests_against
from gee.inference.quantities import Quantities
from gee.report.estimates import Measure, Presented, Row
from gee.results.labels import (
    CONTRAST,
    ESTIMATE,
    EXPONENTIATED,
    coefficient_rows,
    distinct,
    event_label,
    ratio_measure,
)
from gee.results.nulls import null_columns, shown_values, tests_text
from gee.results.record import Record
from gee.results.wording import Wording


def adjusted(quantities: Quantities, adjust: str | None) -> Quantities:
    if adjust is None:
        return quantities
    return quantities.adjusted(choose("adjust", adjust, ADJUSTMENTS))


def tidy_table(
    record: Record, level: float, exponentiate: bool, adjust: str | None = None
) -> pd.DataFrame:
    quantities = adjusted(record.quantities, adjust)
    shown = np.array([quantities.values, *quantities.interval(level)])
    if exponentiate:
        require_exponentiable(record)
        with np.errstate(over="ignore"):
            shown = np.exp(shown)
    statistic, p_values = tests_against(quantities, record.nulls)
    columns = {
        "estimate": shown[0],
        "std_error": quantities.se,
        "statistic": statistic,
        "df": quantities.df,
        "p_value": p_values,
        "conf_low": shown[1],
        "conf_high": shown[2],
        **null_columns(record, exponentiate),
        **record.columns,
    }
    labels = {**record.keys, **compared_numbers(record)}
    if CONTRAST in labels:
        labels[CONTRAST] = [str(contrast) for contrast in labels[CONTRAST]]
    keys = {
        f"{name}_" if name == "term" or name in columns else name: values
        for name, values in labels.items()
    }
    return pd.DataFrame({"term": record.names, **keys, **columns})


def compared_numbers(record: Record) -> dict[str, Array]:
    """The numeric variables that the contrasts compare, with each row's value."""
    rows = [contrast.numbers for contrast in record.keys.get(CONTRAST, ())]
    shared = [name for name in rows[0] if all(name in row for row in rows)] if rows else []
    return {name: np.array([row[name] for row in rows]) for name in shared}


def is_tested(record: Record) -> bool:
    return record.has_no_effect_value or any(record.nulls)


def present(record: Record, level: float, exponentiate: bool, wording: Wording) -> Presented:
    tidy = tidy_table(record, level, exponentiate)
    response = record.response
    measure = measure_of(record, exponentiate)
    if record.measure is not None:
        shown = _by_keys(record, measure, tidy, level, wording)
    else:
        shown = Presented(tidy, coefficient_rows(record.names, response, wording), measure, level)
    nulls = filter(None, dict.fromkeys(record.nulls))
    shown = replace(
        shown,
        event=wording.say(event_label(response)) if response else "",
        exponentiated=exponentiate,
        margins=[value for null in nulls for value in shown_values(null, exponentiate)],
    )
    return record.arranged(shown, wording)


def measure_of(record: Record, exponentiate: bool) -> Measure:
    if not exponentiate:
        return record.measure or ESTIMATE
    if record.measure is None:
        return (record.response and ratio_measure(record.response)) or EXPONENTIATED
    null = 1.0 if record.has_no_effect_value else None
    return Measure(f"exp({record.measure.name.lower()})", null=null)


def tests_note(record: Record, shown: Presented) -> str:
    """What the p-values that a table shows test, if `test` chose that."""
    labels = {row.position: row.label for row in shown.rows if row.position is not None}
    return tests_text(record, shown.exponentiated, shown.measure, labels) if shown.tested else ""


def _by_keys(
    record: Record, measure: Measure, tidy: pd.DataFrame, level: float, wording: Wording
) -> Presented:
    names = list(record.keys)
    columns = [[wording.level(name, value) for value in record.keys[name]] for name in names]
    trails = list(zip(*columns, strict=True)) or [("Overall",)]
    rows = distinct([Row(trail, at) for at, trail in enumerate(trails)])
    factors = tuple(wording.name("Contrast" if name == CONTRAST else name) for name in names)
    return Presented(
        tidy,
        rows,
        measure,
        level,
        factors or ("",),
        is_tested(record),
        contrast_position=names.index(CONTRAST) if CONTRAST in names else None,
        same_units=True,
    )


def require_exponentiable(record: Record) -> None:
    if not isinstance(record.quantities.scale, Identity):
        raise DataError(
            "These estimates are probabilities, rates or ratios already. "
            "Leave out exponentiate=True."
        )
    if not record.exponentiable:
        raise DataError(
            "Exponentiating a difference or slope on the response scale gives no ratio. Use "
            "contrast(effect='ratio') or 'odds_ratio', or scale='link'."
        )
