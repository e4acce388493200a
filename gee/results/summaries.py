"""The parts of a summary that every result shares."""

import numpy as np
import pandas as pd

from gee.base.errors import listing
from gee.families.links import Identity
from gee.inference.scales import links_of, without_null
from gee.results.footnotes import warning_notes
from gee.results.nulls import tests_text
from gee.results.presentation import is_tested, measure_of, tidy_table
from gee.results.record import Record

FEW_DF = 4


def summary_table(record: Record, level: float, exponentiate: bool) -> pd.DataFrame:
    table = tidy_table(record, level, exponentiate)
    normal = not np.isfinite(table["df"]).any()
    headings = {
        "term": "",
        "estimate": "exp(estimate)" if exponentiate else "estimate",
        "std_error": "SE (log)" if exponentiate else "SE",
        "statistic": "z" if normal else "t",
        "df": "df",
        "p_value": "p",
        "conf_low": f"{100 * level:g}% low",
        "conf_high": f"{100 * level:g}% high",
    }
    hidden = ["df"] if normal else []
    if not is_tested(record):
        hidden += ["statistic", "p_value"]
    return table[list(headings)].drop(columns=hidden).rename(columns=headings)


def tests_fact(record: Record, exponentiate: bool) -> dict[str, str]:
    measure = measure_of(record, exponentiate)
    text = tests_text(record, exponentiate, measure, dict(enumerate(record.names)))
    return {"Test": text} if text else {}


def summary_notes(record: Record, shows_se: bool = True) -> list[str]:
    quantities = record.quantities
    reason = quantities.covariance.method.reason
    notes = [reason] if reason else []
    if shows_se:
        notes += _scale_notes(record)
    thin = [record.names[row] for row in np.flatnonzero(quantities.df < FEW_DF)]
    if thin:
        notes.append(f"Very few clusters inform the terms with under {FEW_DF} df: {listing(thin)}.")
    return notes + warning_notes(record)


def _scale_notes(record: Record) -> list[str]:
    """Which intervals are not symmetric."""
    links = links_of(record.quantities.scale, len(record.names))
    notes = []
    for scale in dict.fromkeys(each.name for each in links if not isinstance(each, Identity)):
        names = [name for name, own in zip(record.names, links, strict=True) if own.name == scale]
        which = "" if len(names) == len(links) else f" for {listing(names)}"
        notes.append(
            f"Intervals and tests use the {scale} scale{which}, and the SE the original scale."
        )
    if without_null(record.quantities.scale, len(links)).any():
        notes.append("A parameter that cannot be zero has no p-value. wald_test() tests any value.")
    return notes
