"""`gee.design`."""

from dataclasses import replace
from typing import Any

import numpy as np

from gee.base.cores import borrow_cores
from gee.base.errors import DataError, warn
from gee.base.habits import with_hints
from gee.base.options import choose, positive
from gee.correlation.names import as_correlation, read_time
from gee.correlation.structure import Correlation
from gee.data.recipe import read_recipe
from gee.families.links import Link
from gee.families.names import AnyFamily, family_and_link
from gee.families.scalar import Family, NegativeBinomial
from gee.formula.parsing import caller_scope
from gee.inference.quantities import Quantities
from gee.marginal.model import Model
from gee.results.design import Design, DesignRecord
from gee.results.footnotes import inference_text
from gee.results.formula_fit import formula_members
from gee.results.working.correlation import parameter_texts
from gee.sandwich.estimators import Request
from gee.trials.planned import Plan, plan

_OWN_SCALE = ("binomial", "poisson", "negative_binomial")


@with_hints(otherwise="For such an analysis, simulate the study with gee.power")
def design(
    formula: str,
    layout: Any,
    *,
    groups: Any,
    coefficients: Any,
    time: Any = None,
    family: str | AnyFamily = "gaussian",
    link: str | Link | None = None,
    corr: str | Correlation = "independence",
    dispersion: float | None = None,
    dropout: Any = None,
    dropout_unit: str | None = None,
    offset: Any = None,
    exposure: Any = None,
    cov: str = "auto",
    df: str | float | None = None,
) -> Design:
    """The result that a planned study would give, from its rows and no outcomes.

    The study is taken to be analysed with the true correlation. Arguments that are not listed are
    those of `gee.fit`.

    Args:
        formula: That of the analysis. Any outcome is ignored, and counts by `cbind` are refused.
        layout: A row for each planned measurement, as from `gee.trial_layout`.
        coefficients: The true ones on the link's scale, in order or as a dict by name. Those left
            out are zero.
        corr: A structure with its α, such as `gee.Exchangeable(0.05)`.
        dispersion: φ, which for a Gaussian outcome is its whole variance. It is 1 by default for
            binary outcomes and counts, and must be given for others.
        dropout: The share of people lost completely at random by the last visit, at a constant
            rate; or a list of the shares lost by each visit. It needs `time`. If each period has
            new people, one number is the share lost in every period.
        dropout_unit: `"cluster"` if all of a cluster's rows leave together, as a patient's teeth
            do, or `"person"`. By default, a cluster with one or two rows a visit leaves whole.
        cov: `"auto"`, `"kc"`, `"robust"` or `"naive"`. It sets only the df.
    """
    outcome, own_link = family_and_link(family, link)
    structure = as_correlation(corr)
    if not isinstance(structure, Correlation):
        raise DataError("design() takes a correlation, not odds ratios. Simulate with gee.power.")
    model = Model(outcome, own_link, structure, _dispersion(outcome, dispersion))
    model = model.checked(groups is not None, time is not None)
    request = Request(choose("cov", cov, ["auto", "kc", "robust", "naive"]), df)
    if dropout_unit is not None:
        dropout_unit = choose("dropout_unit", dropout_unit, ["cluster", "person"])
    recipe, frame = read_recipe(
        _right_side(formula),
        layout,
        caller_scope(),
        groups=groups,
        time=read_time(structure, time),
        offset=offset,
        exposure=exposure,
        subgroup=structure.subgroup,
        subject=structure.person,
    )
    with borrow_cores():
        planned = plan(
            model.reading(recipe), recipe, frame, coefficients, dropout, dropout_unit, request
        )
        quantities = planned.coefficients(planned.clusters)
    about = {"Formula": formula, "Family": f"{outcome.label}, {own_link.name} link"}
    about |= _assumptions(planned, dropout)
    members = formula_members(planned.study, planned.equation.mean)
    record = DesignRecord(
        **{name: members[name] for name in ("names", "terms", "response")},
        quantities=_without_reason(quantities),
        title="A planned study",
        about=about,
        warnings=planned.study.warnings,
        plan=planned,
    )
    origin = (
        "Estimates are the values assumed for a planned study, with the intervals it expects.",
        f"The analysis will be a GEE with {inference_text(record)}.",
        *(f"{name}: {fact}." for name, fact in about.items()),
    )
    warn(*record.warnings)
    return Design(replace(record, origin=origin))


def _right_side(formula: str) -> str:
    if not isinstance(formula, str) or "~" not in formula:
        return formula
    left, _, right = formula.partition("~")
    if "".join(left.split()).startswith("cbind("):
        raise DataError(
            "design() takes each row as one person, so it cannot plan for counts by cbind(). Give "
            f"a row for each person, as gee.trial_layout does, and the formula {'y ~' + right!r}."
        )
    return f"~{right}"


def _dispersion(family: AnyFamily, dispersion: float | None) -> float:
    if not isinstance(family, Family):
        raise DataError(
            f"design() is not defined for {family.name} categories. Simulate with gee.power, or "
            "plan on a binary cut of the outcome."
        )
    if isinstance(family, NegativeBinomial) and family.k is None:
        raise DataError("design() needs the variance's k, as in family=gee.NegativeBinomial(0.5).")
    if dispersion is None and family.name not in _OWN_SCALE:
        raise DataError(
            f"design() needs the `dispersion` of a {family.name} outcome. For a Gaussian one, that "
            "is its variance: the square of its standard deviation over all people and clusters."
        )
    return 1.0 if dispersion is None else positive("dispersion", dispersion)


def _assumptions(planned: Plan, dropout: Any) -> dict[str, str]:
    working = planned.equation.covariance
    assert planned.point.alpha is not None
    shown = parameter_texts(working.parameters(planned.point.alpha))
    facts = {
        "Correlation": ", ".join([working.structure.name, *shown]),
        "Dispersion": f"{working.fixed_dispersion:.4g}",
        "Layout": f"{planned.sample.size:,} rows in {planned.clusters:,} clusters",
    }
    if dropout is not None:
        unit = "whole clusters" if planned.loses_clusters else "people"
        facts["Dropout"] = f"{np.ravel(dropout)[-1]:.0%} of {unit} by the last visit"
    return facts


def _without_reason(quantities: Quantities) -> Quantities:
    """Why the analysis will choose its covariance is no part of a plan."""
    covariance = quantities.covariance
    method = replace(covariance.method, reason="")
    return replace(quantities, covariance=replace(covariance, method=method))
