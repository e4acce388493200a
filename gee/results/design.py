"""`gee.design`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError, listing, warn
from gee.base.habits import with_hints
from gee.base.options import choose, confidence_level, positive, whole_number
from gee.base.search import check_probability, fewest_clusters
from gee.correlation.names import as_correlation, read_time
from gee.correlation.structure import Correlation
from gee.data.recipe import read_recipe
from gee.families.links import Link
from gee.families.names import AnyFamily, family_and_link
from gee.families.scalar import Family, NegativeBinomial
from gee.formula.parsing import caller_scope, columns_of
from gee.inference.nulls import TWO_SIDED, Null
from gee.inference.quantities import Quantities
from gee.marginal.model import Model
from gee.report.power_curve import draw_power_curve
from gee.results.arguments import restrictions
from gee.results.estimates import Estimates
from gee.results.formula_fit import formula_members
from gee.results.nulls import NullValue, read_nulls
from gee.results.plots import Look, Plots
from gee.results.record import Record
from gee.sandwich.estimators import Request
from gee.trials.planned import Plan, plan
from gee.trials.power import rejection_chance

MAX_CLUSTERS = 1_000_000
CURVE_POINTS = 16
CURVE_REACHES = 0.95  # The power up to which the curve is drawn.
_OWN_SCALE = ("binomial", "poisson", "negative_binomial")


@dataclass(frozen=True, eq=False, kw_only=True)
class DesignRecord(Record):
    plan: Plan


@dataclass(frozen=True, eq=False)
class _Test:
    """One contrast of the coefficients, against its null."""

    record: DesignRecord
    contrast: Array
    null: Null
    level: float

    def power(self, clusters: int) -> float:
        """NaN if the analysis would have no standard error."""
        plan = self.record.plan
        with borrow_cores():
            own = clusters == plan.clusters
            return self.power_of(self.record.quantities if own else plan.coefficients(clusters))

    def power_of(self, coefficients: Quantities) -> float:
        tested = coefficients.derive(self.contrast @ coefficients.values, self.contrast)
        (effect,), (se,), (df,) = tested.values, tested.se, tested.df
        return rejection_chance(effect, se, df, self.null, 1 - confidence_level(self.level))

    def step(self) -> int:
        design = self.record.plan.study.design
        terms = [term for term, _, names in design.products for _ in names]
        texts = [text for at in np.flatnonzero(self.contrast[0]) for text in terms[at]]
        variables = columns_of([design.formula.factors[text] for text in texts])
        return self.record.plan.balanced_step(variables) if variables else 1

    def fewest(self, power: float, multiple: int) -> int:
        plan = self.record.plan
        least = len(self.record.names) + 1 if plan.request.df == "clusters" else 2
        return fewest_clusters(
            lambda clusters: np.nan_to_num(self.power(clusters)) if clusters >= least else 0.0,
            power,
            first=plan.clusters,
            multiple=multiple,
            limit=MAX_CLUSTERS,
            advice="Check that `coefficients` puts the effect on the right side of the null.",
        )


class Design(Estimates):
    """The estimates, standard errors and df that a planned study expects."""

    record: DesignRecord

    @property
    def n_groups(self) -> int:
        """The number of clusters in the layout."""
        return self.record.plan.clusters

    def power(
        self,
        term: str,
        level: float = 0.95,
        *,
        null: NullValue = None,
        alternative: str = TWO_SIDED,
        clusters: int | None = None,
    ) -> float:
        """The chance that the term's p-value is below 1 − `level`.

        Args:
            term: A coefficient's name, or one equation such as `"treat + 4 * treat:week = 0"`.
            level: For a one-sided test all of 1 − `level` is in one tail, so 0.975 matches a 95%
                interval.
            null: As for `test`: a margin, or a pair for equivalence. `test` may also set it first.
            alternative: `"two-sided"`, `"greater"` or `"less"`.
            clusters: Another number of clusters, in the same mix as the layout's.
        """
        count = self.n_groups if clusters is None else whole_number("clusters", clusters, least=2)
        found = _read_test(self.record, term, level, null, alternative).power(count)
        if np.isnan(found):
            raise DataError(
                f"With {count} clusters, one alone determines {term!r}, so the analysis would have "
                "no standard error. Plan at least two in each arm."
            )
        return found

    def clusters_for(
        self,
        term: str,
        power: float = 0.8,
        level: float = 0.95,
        *,
        null: NullValue = None,
        alternative: str = TWO_SIDED,
        multiple: int | None = None,
    ) -> int:
        """The fewest clusters in all, in the same mix as the layout's, that reach this power.

        It is a `multiple` of a number that by default keeps the ratio of the arms or sequences,
        if that is a simple one.
        The other arguments are those of `power`.
        """
        check_probability("power", power)
        test = _read_test(self.record, term, level, null, alternative)
        step = test.step() if multiple is None else whole_number("multiple", multiple)
        return test.fewest(power, step)

    def _plots(self) -> Plots:
        return {"power": _plot_power} | super()._plots()

    def _summary_table(self, level: float, exponentiate: bool) -> pd.DataFrame:
        table = super()._summary_table(level, exponentiate)
        record = self.record
        tests = [_read_test(record, name, level, None, TWO_SIDED) for name in record.names]
        powers = [test.power_of(record.quantities) for test in tests]
        return table.drop(columns=["t", "z", "p"], errors="ignore").assign(
            power=np.round(powers, 4)
        )


@with_hints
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
        cov: `"auto"`, `"kc"`, `"robust"` or `"naive"`. It sets only the df.
    """
    outcome, own_link = family_and_link(family, link)
    structure = as_correlation(corr)
    if not isinstance(structure, Correlation):
        raise DataError("design() takes a correlation, not odds ratios. Simulate with gee.power.")
    model = Model(outcome, own_link, structure, _dispersion(outcome, dispersion))
    model = model.checked(groups is not None, time is not None)
    request = Request(choose("cov", cov, ["auto", "kc", "robust", "naive"]), df)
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
        planned = plan(model.reading(recipe), recipe, frame, coefficients, dropout, request)
        quantities = planned.coefficients(planned.clusters)
    about = {"Formula": formula, "Family": f"{outcome.label}, {own_link.name} link"}
    about |= _assumptions(planned, dropout)
    members = formula_members(planned.study, planned.equation.mean)
    record = DesignRecord(
        **{name: members[name] for name in ("names", "terms", "response")},
        quantities=_without_reason(quantities),
        title="A planned study",
        model="a GEE, as planned",
        about=about,
        warnings=planned.study.warnings,
        plan=planned,
    )
    warn(*record.warnings)
    return Design(record)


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
    labels, values, *_ = working.parameters(planned.point.alpha)
    shown = [f"{label} = {value:.4g}" for label, value in zip(labels, values, strict=True)]
    facts = {
        "Correlation": ", ".join([working.structure.name, *shown]),
        "Dispersion": f"{working.fixed_dispersion:.4g}",
        "Layout": f"{planned.sample.size:,} rows in {planned.clusters:,} clusters",
    }
    if dropout is not None:
        facts["Dropout"] = f"{np.ravel(dropout)[-1]:.0%} by the last visit"
    return facts


def _without_reason(quantities: Quantities) -> Quantities:
    """Why the analysis will choose its covariance is no part of a plan."""
    covariance = quantities.covariance
    method = replace(covariance.method, reason="")
    return replace(quantities, covariance=replace(covariance, method=method))


def _read_test(
    record: DesignRecord, term: str, level: float, null: NullValue, alternative: str
) -> _Test:
    contrast, target = restrictions(term, None, record.names, record.terms)
    if len(contrast) > 1:
        raise DataError(
            f"Power is for one coefficient or one equation, and {term!r} makes {len(contrast)}. "
            f"Choose from {listing(record.names, 20)}."
        )
    is_chosen = null is not None or alternative != TWO_SIDED
    if target is not None and null is not None:
        raise DataError("An equation holds its own null value. Leave out `null`.")
    if target is not None:
        null = float(target[0])
    nulls = record.nulls if target is None and not is_chosen else ()
    row = int(np.flatnonzero(contrast[0])[0])
    chosen = (nulls and nulls[row]) or read_nulls(record, null, alternative, False)[row]
    assert chosen is not None
    return _Test(record, contrast, chosen, level)


def _plot_power(
    record: Any,
    look: Look,
    term: str | None = None,
    clusters: Any = None,
    null: NullValue = None,
    alternative: str = TWO_SIDED,
) -> Any:
    if term is None:
        raise DataError("Name the term whose power to draw, as in plot(term='treat').")
    test = _read_test(record, term, look.level, null, alternative)
    if clusters is None:
        step = test.step()
        most = max(test.fewest(CURVE_REACHES, step), record.plan.clusters)
        least = max(len(record.names) + 1 if record.plan.request.df == "clusters" else 4, step)
        multiples = np.linspace(least, max(most, least), CURVE_POINTS) / step
        clusters = step * np.unique(np.ceil(multiples).astype(int))
    counts = sorted(whole_number("clusters", each, least=2) for each in np.ravel(clusters).tolist())
    powers = [test.power(count) for count in counts]
    return draw_power_curve(look.ax, counts, powers, look.wording.name(term))
