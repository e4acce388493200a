"""A fit in words, for its summary and its footnotes."""

from gee.correlation.layout import Outline
from gee.data.selection import Selection
from gee.results.record import Record
from gee.results.specification import Specification
from gee.sandwich.estimators import ESTIMATORS

_IN_PRINT = {"ar1": "AR(1)", "car1": "continuous-time AR(1)", "toeplitz": "Toeplitz"}


def covariance_fact(record: Record) -> str:
    covariance = record.quantities.covariance
    name = covariance.method.name
    described = ESTIMATORS[name].description if name in ESTIMATORS else name
    short = "" if name in described.split() or name == described else f" ({name})"
    return f"{described}{short}, {covariance.dof.label}"


def method_text(record: Record) -> str:
    """The model and its covariance, as sentences for a footnote."""
    about = [f"{name}: {fact}." for name, fact in record.about.items()]
    event = record.response.outcome.event if record.response else ""
    model = f"{record.model or record.title}; {covariance_fact(record)}."
    return " ".join([*about, model, *([f"Event: {event}."] if event else [])])


def footnote(record: Record) -> str:
    counts = record.counts
    sizes = f" {counts['n_obs']:,} rows in {counts['n_groups']:,} clusters." if counts else ""
    return method_text(record) + sizes


def specification_facts(specification: Specification) -> dict[str, str]:
    """The choices that the data do not change."""
    facts = {}
    if specification.family and specification.link:
        facts["Family"] = f"{specification.family.label}, {specification.link.name} link"
    if specification.event:
        facts["Event"] = specification.event
    for role in ("weights", "strata", "offset", "exposure"):
        if name := getattr(specification, role):
            facts[role.capitalize()] = "an array" if name == f"({role})" else name
    if specification.weight_kind:
        facts["Weights"] += f" ({specification.weight_kind})"
    if specification.penalty:
        facts["Penalty"] = specification.penalty
    if corr := specification.corr:
        facts["Correlation"] = corr.name
        if corr.axis in ("visit", "time") and not specification.time:
            facts["Visits"] = "the order of each cluster's rows, as no `time` was given"
    if specification.convention:
        facts["Convention"] = specification.convention
    return facts


def dropped_causes(selection: Selection) -> str:
    causes = ", ".join(f"{cause}: {count:,}" for cause, count in selection.dropped.most_common())
    return f" ({causes})" if causes else ""


def cluster_fact(n_groups: int, groups: tuple[str, ...], outline: Outline) -> str:
    if not groups:
        return "none: the rows are independent"
    sizes = f"{outline.mean_size:,.1f} rows on average and {outline.largest:,} at most"
    if outline.mean_size == outline.largest:
        sizes = f"{outline.largest:,} rows each" if outline.largest > 1 else "one row each"
    return f"{n_groups:,} ({', '.join(groups).strip('()')}), with {sizes}"


def gee_text(specification: Specification) -> str:
    assert specification.family and specification.link and specification.corr
    family = specification.family.name.replace("_", " ")
    penalty = f", {specification.penalty}'s penalty" if specification.penalty else ""
    working = _IN_PRINT.get(specification.corr.name, specification.corr.name)
    text = f"GEE ({family}, {specification.link.name} link{penalty}), {working} working correlation"
    if specification.weight_kind in ("probability", "frequency"):
        text += f", {specification.weight_kind} weights"
    if specification.strata:
        text += ", stratified design"
    if specification.crossed:
        text += f", clustered by {' and by '.join(specification.groups)}"
    return text
