"""A GEE in words, for its summary and its footnotes."""

from gee.data.study import Selection, Study
from gee.families.multinomial import Multinomial
from gee.families.names import AnyFamily
from gee.marginal.solution import SolvedFirth, SolvedGEE

_IN_PRINT = {"ar1": "AR(1)", "car1": "continuous-time AR(1)", "toeplitz": "Toeplitz"}


def model_facts(
    solved: SolvedGEE, study: Study, family: AnyFamily, correlation: str
) -> dict[str, str]:
    recipe, equation = study.selection.recipe, solved.equation
    facts = {"Formula": recipe.formula.text, "Family": f"{family.label}, {equation.link.name} link"}
    if study.outcome.event:
        facts["Event"] = study.outcome.event
    for role in ("weights", "offset", "exposure"):
        if name := getattr(recipe, role):
            facts[role.capitalize()] = "an array" if name == f"({role})" else name
    if isinstance(solved, SolvedFirth):
        facts["Penalty"] = "Firth"
    fixed = solved.fixed_dispersion or isinstance(family, Multinomial)
    facts["Correlation"] = correlation
    if equation.corr.axis in ("visit", "time") and not recipe.time:
        facts["Visits"] = "the order of each cluster's rows, as no `time` was given"
    facts["Dispersion"] = f"{solved.dispersion:.4g}" + (" (fixed)" if fixed else "")
    return facts | ({"Convention": "geepack"} if equation.geepack else {})


def with_counts(facts: dict[str, str], solved: SolvedGEE, selection: Selection) -> dict[str, str]:
    """The facts, with why rows were dropped and how large the clusters are."""
    causes = ", ".join(f"{cause}: {count:,}" for cause, count in selection.dropped.most_common())
    survey, groups = solved.equation.corr.survey, ", ".join(selection.recipe.groups).strip("()")
    sizes = f"{survey.mean_size:,.1f} rows on average and {survey.largest:,} at most"
    if survey.mean_size == survey.largest:
        sizes = f"{survey.largest:,} rows each" if survey.largest > 1 else "one row each"
    clusters = f"{facts['Clusters']} ({groups}), with {sizes}"
    return facts | {
        "Rows": facts["Rows"] + (f" ({causes})" if causes else ""),
        "Clusters": clusters if groups else "none: the rows are independent",
    }


def model_text(solved: SolvedGEE, family: AnyFamily) -> str:
    link, working = solved.equation.link.name, solved.equation.corr.name
    firth = ", Firth's penalty" if isinstance(solved, SolvedFirth) else ""
    return (
        f"GEE ({family.name.replace('_', ' ')}, {link} link{firth}), "
        f"{_IN_PRINT.get(working, working)} working correlation"
    )
