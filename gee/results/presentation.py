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
from gee.inference.scales import Range, links_of
from gee.report.estimates import Measure, Presented
from gee.results.labels import (
    CONTRAST,
    DIFFERENCE,
    ESTIMATE,
    EXPONENTIATED,
    GEOMETRIC,
    GEOMETRIC_MEAN,
    MEAN,
    event_label,
    label_for,
    ratio_measure,
    worded,
)
from gee.results.nulls import null_columns, shown_values
from gee.results.record import Record
from gee.results.wording import Wording, phrase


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


def present(
    record: Record, level: float, exponentiate: bool, wording: Wording, headed: bool = True
) -> Presented:
    """`headed` is False for a table or a plot that has no column for each key."""
    tidy = tidy_table(record, level, exponentiate)
    wording = replace(wording, exponentiated=exponentiate)
    response = record.response
    factors: tuple[str, ...] = ()
    if record.measure is not None and not record.layout:
        names = ["Contrast" if name == CONTRAST else name for name in record.keys]
        factors = tuple(map(wording.name, names)) or ("",)
    nulls = filter(None, dict.fromkeys(record.nulls))
    shown = Presented(
        tidy,
        worded(record.labelled_rows(named=not headed), record.names, wording),
        measure_of(record, exponentiate),
        level,
        factors,
        is_tested(record),
        event=wording.say(event_label(response)) if response else "",
        exponentiated=exponentiate,
        same_units=record.measure is not None,
        margins=[value for null in nulls for value in shown_values(null, exponentiate)],
    )
    return record.arranged(shown, wording)


def measure_of(record: Record, exponentiate: bool) -> Measure:
    measure = record.measure
    if not exponentiate:
        return measure or ESTIMATE
    if measure is None:
        return record.ratio_measure or EXPONENTIATED
    response = record.response
    ratio = ratio_measure(response) if response else None
    if ratio == GEOMETRIC and measure == MEAN:
        return GEOMETRIC_MEAN
    if ratio and measure == DIFFERENCE:
        return ratio
    return Measure(f"exp({measure.name.lower()})", null=None if measure.null is None else 1.0)


def caption(record: Record, shown: Presented) -> str:
    """Effects are named by what the table shows and by their outcome, and all else by its title."""
    subject = record.subject
    if record.measure is None and record.response:
        subject = label_for(shown.measure, record.response)
    return phrase(shown.measure.title, subject) if subject else record.title


def require_exponentiable(record: Record) -> None:
    links = links_of(record.quantities.scale, len(record.names))
    if not all(isinstance(link, Identity | Range) for link in links):
        raise DataError(
            "These estimates are probabilities, rates or ratios already. "
            "Leave out exponentiate=True."
        )
    if not record.exponentiable:
        raise DataError(
            "Exponentiating a difference or slope on the response scale gives no ratio. Use "
            "contrast(effect='ratio') or 'odds_ratio', or scale='link'."
        )
