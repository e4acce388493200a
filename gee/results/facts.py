"""A fit in words, for its summary."""

import math

from gee.correlation.layout import Outline
from gee.data.recipe import array_name
from gee.data.selection import Selection
from gee.families.links import Link
from gee.families.names import AnyFamily
from gee.results.record import Record
from gee.results.specification import Specification
from gee.sandwich.estimators import description_of

_ADJUSTED = {
    "holm": "Holm p-values, with Bonferroni intervals",
    "bonferroni": "Bonferroni p-values and intervals",
    "max-t": "max-t p-values and intervals",
    "fdr": "Benjamini-Hochberg p-values, with false coverage rate intervals",
}


def covariance_fact(record: Record) -> str:
    covariance = record.quantities.covariance
    name = covariance.method.name
    described = description_of(covariance.method)
    short = "" if name in described.split() or name == described else f" ({name})"
    return f"{described}{short}, {record.quantities.df_label}"


def adjustment_fact(record: Record) -> dict[str, str]:
    adjust = record.quantities.adjust
    return {"Adjustment": _ADJUSTED[adjust]} if adjust else {}


def specification_facts(specification: Specification) -> dict[str, str]:
    """The choices that the data do not change."""
    facts = {}
    if specification.family and specification.link:
        facts["Family"] = family_fact(specification.family, specification.link, specification)
    if specification.event:
        facts["Event"] = specification.event
    for role in ("weights", "strata", "offset", "exposure"):
        if name := getattr(specification, role):
            facts[role.capitalize()] = "an array" if name == array_name(role) else name
    if specification.weight_kind:
        facts["Weights"] += f" ({specification.weight_kind})"
    if specification.penalty:
        facts["Penalty"] = specification.penalty
    if corr := specification.corr:
        facts["Correlation"] = corr.name
        if corr.in_time and not specification.time:
            facts["Visits"] = "the order of each cluster's rows, as no `time` was given"
    if isinstance(specification.dispersion, str):
        facts["Dispersion"] = specification.dispersion
    if specification.convention:
        facts["Convention"] = specification.convention
    return facts


def family_fact(family: AnyFamily, link: Link, specification: Specification) -> str:
    mean = "non-linear mean" if specification.curve else f"{link.name} link"
    return f"{family.label}, {mean}"


def dropped_causes(selection: Selection) -> str:
    causes = ", ".join(f"{cause}: {count:,}" for cause, count in selection.dropped.most_common())
    return f" ({causes})" if causes else ""


def cluster_fact(n_groups: int, groups: tuple[str, ...], outline: Outline, of_counts: bool) -> str:
    if not groups:
        return "none: the rows are independent"
    unit = "trials" if of_counts else "rows"
    sizes = f"{outline.mean_size:,.1f} {unit} on average and {outline.largest:,} at most"
    if math.isclose(outline.mean_size, outline.largest):
        sizes = f"{outline.largest:,} {unit} each" if outline.largest > 1 else "one row each"
    return f"{n_groups:,} ({', '.join(groups).strip('()')}), with {sizes}"
