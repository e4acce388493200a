"""A record as a table of numbers, and as one that is labelled for a reader."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gee.base.errors import DataError, listing
from gee.base.options import choose
from gee.families.links import Identity
from gee.inference.multiplicity import ADJUSTMENTS
from gee.inference.quantities import Quantities
from gee.inference.scales import Range, links_of, without_null
from gee.report.estimates import Measure, Presented, Row
from gee.results.labels import (
    CONTRAST,
    ESTIMATE,
    EXPONENTIATED,
    Wording,
    coefficient_rows,
    distinct,
    event_label,
    ratio_measure,
)
from gee.results.record import Record

ADJUSTED = {
    "holm": "Holm p-values, with Bonferroni intervals",
    "bonferroni": "Bonferroni p-values and intervals",
    "max-t": "max-t p-values and intervals",
}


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
        _require_exponentiable(record)
        with np.errstate(over="ignore"):
            shown = np.exp(shown)
    columns = {
        "estimate": shown[0],
        "std_error": quantities.se,
        "statistic": quantities.statistic,
        "df": quantities.df,
        "p_value": quantities.p_values,
        "conf_low": shown[1],
        "conf_high": shown[2],
    }
    keys = {
        f"{name}_" if name == "term" or name in columns else name: values
        for name, values in record.keys.items()
    }
    return pd.DataFrame({"term": record.names, **keys, **columns})


def is_tested(record: Record) -> bool:
    """No one asks if a mean is zero."""
    return record.measure is None or record.measure.null is not None


def scale_notes(record: Record) -> list[str]:
    """Which intervals are not symmetric."""
    links = links_of(record.quantities.scale, len(record.names))
    notes = []
    for link in dict.fromkeys(each for each in links if not isinstance(each, Identity)):
        names = [name for name, own in zip(record.names, links, strict=True) if own is link]
        which = "" if len(names) == len(links) else f" for {listing(names)}"
        notes.append(f"Intervals and tests use the {link.name} scale{which}; SE is not on it.")
    if without_null(record.quantities.scale, len(links)).any():
        notes.append("A parameter that cannot be zero has no p-value. wald_test() tests any value.")
    return notes


def present(record: Record, level: float, exponentiate: bool, wording: Wording) -> Presented:
    tidy = tidy_table(record, level, exponentiate)
    response = record.response
    if record.measure is not None:
        shown = _by_keys(record, record.measure, tidy, level, exponentiate, wording)
    else:
        measure = ESTIMATE
        if exponentiate:
            measure = (response and ratio_measure(response)) or EXPONENTIATED
        shown = Presented(tidy, coefficient_rows(record.names, response, wording), measure, level)
    return replace(shown, event=event_label(response, wording)) if response else shown


def _by_keys(
    record: Record,
    measure: Measure,
    tidy: pd.DataFrame,
    level: float,
    exponentiate: bool,
    wording: Wording,
) -> Presented:
    tested = is_tested(record)
    if exponentiate:
        measure = Measure(f"exp({measure.name.lower()})", null=1.0 if tested else None)

    def label(name: str, value: object) -> str:
        return wording.contrast(str(value)) if name == CONTRAST else wording.level(name, value)

    columns = [[label(name, value) for value in values] for name, values in record.keys.items()]
    trails = list(zip(*columns, strict=True)) or [("Overall",)]
    rows = distinct([Row(trail, at) for at, trail in enumerate(trails)])
    factors = tuple(wording.name("Contrast" if name == CONTRAST else name) for name in record.keys)
    return Presented(tidy, rows, measure, level, factors or ("",), tested)


def _require_exponentiable(record: Record) -> None:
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
