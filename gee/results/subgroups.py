"""An effect within subgroups, with their sizes and the tests of its interactions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError, UntestableError, warn
from gee.columns.guesses.numbers import quoted
from gee.inference.means.question import Question, as_list
from gee.inference.means.seen import subgroup_sizes
from gee.inference.means.variables import find_variable, is_factor, is_two_valued, variable
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression
from gee.inference.wald import wald_test
from gee.report.digits import p_text
from gee.report.estimates import Column, Presented, Row, estimates_sheet
from gee.report.summary import Summary, display
from gee.results.combined import joint_quantities
from gee.results.estimand import Estimand
from gee.results.estimates import Estimates
from gee.results.labels import CONTRAST, label_for
from gee.results.margins import margins
from gee.results.presentation import present
from gee.results.record import Record
from gee.results.summaries import summary_notes
from gee.results.wording import Wording, joined, level_of, name_of, phrase

OVERALL = "overall"
_COLUMNS = ("n_groups", "n_obs", "p_interaction")


@dataclass(frozen=True, eq=False, kw_only=True)
class SubgroupsRecord(Record):
    """`estimand` is that of the overall effect."""

    estimand: Estimand

    def statement(self) -> str:
        assert self.measure is not None
        scale = "ratio" if self.measure.is_ratio else "difference"
        return phrase(
            f"Effects compare {self.estimand.noun} ",
            self.estimand.text(self.groups.are_subjects),
            ". Each subgroup is averaged over its own members, and not adjusted for the others; "
            f"p for interaction is from a Wald test that the {scale} is the same in each.",
        )

    def take(self, rows: Array) -> Self:
        return replace(self, **self.members_at(rows), layout=self.layout_at(rows))

    def arranged(self, shown: Presented, wording: Wording) -> Presented:
        rows = sorted(shown.rows, key=lambda row: row.position or 0)

        def sizes(count: str) -> dict[tuple[str, ...], str]:
            return {row.trail: f"{n:,}" for row, n in zip(rows, self.columns[count], strict=True)}

        names = self.groups.count_names(wording)
        if self.groups.are_subjects:
            del names["n_obs"]
        tests = zip(rows, self.keys["variable"], self.columns["p_interaction"], strict=True)
        interactions = {row.trail[:-1]: p_text(p) for row, name, p in tests if name != OVERALL}
        return replace(
            shown,
            stub=wording.name("Subgroup"),
            tested=bool(self.nulls),
            before=[Column(name, sizes(count)) for count, name in names.items()],
            after=[Column("p for interaction", interactions)],
        )


class Subgroups(Estimates):
    """An effect overall and in each subgroup.

    `tidy()` has the subgroup's `variable` and `level`, its size as `n_groups` and `n_obs`, and
    its variable's `p_interaction`.
    """

    record: SubgroupsRecord

    def summary(self, level: float = 0.95, exponentiate: bool = False) -> Summary:
        """The facts and the table, as text that is HTML in a notebook."""
        shown = present(self.record, level, exponentiate, Wording({}))
        sheet = estimates_sheet(shown, "", summary_notes(self.record, shows_se=False), None)
        return display(self.record.title, self._summary_facts(exponentiate), [sheet])

    def _facts(self) -> dict[str, str]:
        record = self.record
        facts = record.estimand.facts()
        if event := record.estimand.response.outcome.event:
            facts["Event"] = event
        facts["Subgroups"] = "each over its own rows, and not adjusted for each other"
        return facts | super()._facts()


def subgroups(
    record: Record, question: Question, by: Any, scale: str, covariates: str, **comparison: Any
) -> Subgroups:
    """`question` asks for the overall means, and `comparison` holds the arguments of `contrast`."""
    model = record.regressions()[0]
    if not isinstance(question.factor, str):
        raise DataError("subgroups() compares one variable, as in subgroups('treat', by=['sex']).")
    factor = variable(model, question.factor)
    names = list(dict.fromkeys(find_variable(model, name) or name for name in as_list(by)))
    _require_interactions(model, factor, names)

    effects = []
    tables = []
    for name in [None, *names]:
        means = margins(record, replace(question, over=name), scale, covariates, None)
        effects.append(means.contrast(**comparison).record)
        tables.append(_rows(record, question, effects[-1], name))
    table = pd.concat(tables, ignore_index=True)
    overall = effects[0]
    sections = [name for name in overall.keys if table[name].nunique() > 1]
    order = np.arange(len(table))
    if sections:
        order = np.argsort(table.groupby(sections, sort=False).ngroup().to_numpy(), kind="stable")
    table = table.iloc[order]

    with borrow_cores():
        each_data_set = zip(*(each.parts for each in effects), strict=True)
        parts = [joint_quantities("The fit", parts).take(order) for parts in each_data_set]
    contrast = name_of(factor) if CONTRAST in sections else level_of(CONTRAST, table[CONTRAST][0])
    measure = overall.measure
    assert measure is not None
    subject = phrase(label_for(measure, model.response), " by subgroup: ", contrast)
    trails = [_trail(row, sections) for row in table.to_dict("records")]
    return Subgroups(
        SubgroupsRecord(
            names=tuple(table["term"]),
            quantities=record.pooling.pool(parts) if record.pooling else parts[0],
            title=phrase(measure.title, subject),
            subject=subject,
            model=overall.model,
            about=overall.about,
            estimand=overall.estimand,
            keys={name: table[name].array for name in (*overall.keys, "variable", "level")},
            columns={name: table[name].to_numpy() for name in _COLUMNS},
            statistics=overall.statistics,
            warnings=overall.warnings,
            response=overall.response,
            measure=measure,
            exponentiable=overall.exponentiable,
            groups=overall.groups,
            layout=[Row(trail, at) for at, trail in enumerate(trails)],
        )
    )


def _require_interactions(model: Regression, factor: str, names: Sequence[str]) -> None:
    """Without one, the model itself would fix how the subgroups' effects differ."""
    if not names or factor in names:
        raise DataError(f"`by` must name one or more variables other than {factor}.")
    formula = model.response.design.formula
    if formula.curve:
        raise DataError(
            "subgroups() tests interactions, which a curve does not list. For the effect in each "
            f"subgroup, use means({factor!r}, over={names[0]!r}).contrast()."
        )
    terms = [set(formula.columns_in(term)) for term in formula.terms]
    absent = [name for name in names if not any({factor, name} <= term for term in terms)]
    if absent:
        added = " + ".join(quoted(str(name)) for name in absent)
        added = f"({added})" if len(absent) > 1 else added
        raise DataError(
            f"The model does not let the effect of {factor} differ by "
            f"{' or '.join(map(str, absent))}, so there is no interaction to estimate. Fit it "
            f"with + {quoted(factor)} * {added}."
        )
    for name in names:
        if not is_factor(model, name) and not is_two_valued(model, name):
            raise DataError(
                f"{name} is a number with many values, so it makes no subgroups. Write it as "
                f"C({quoted(name)}), or fit a column of bands from pd.cut. For the effect along "
                f"it, use means({factor!r}, at={{{name!r}: [...]}}).contrast()."
            )


def _rows(fit: Record, question: Question, effects: Record, name: str | None) -> pd.DataFrame:
    """The effects in one variable's subgroups, or else overall."""
    table = pd.DataFrame(effects.keys)
    levels = np.full(len(table), None)
    subgroup = np.zeros(len(table), int)
    splits = {}
    p_values = np.full(len(table), np.nan)
    if name:
        levels = table[name].to_numpy(object)
        subgroup, splits[name] = pd.factorize(table.pop(name))
        for rows in table.groupby(list(table), sort=False).indices.values():
            p_values[rows] = _interaction(effects.quantities.take(rows), name)
    sizes = subgroup_sizes(question, fit.regressions(), splits)
    return table.assign(
        term=effects.names,
        variable=name or OVERALL,
        level=pd.Series(levels, dtype=object),
        n_groups=sizes.clusters[subgroup],
        n_obs=sizes.rows[subgroup],
        p_interaction=p_values,
    )


def _interaction(effects: Quantities, name: str) -> float:
    """The p-value that the effects are equal, on the scale of their intervals."""
    differences = np.diff(np.eye(len(effects.values)), axis=0)
    if not len(differences):
        return np.nan
    try:
        return wald_test(effects.linear(), differences, np.zeros(len(differences))).p_value
    except UntestableError as error:
        warn(f"The interaction with {name} has no test. {error}")
        return np.nan


def _trail(row: dict[str, Any], sections: Sequence[str]) -> tuple[str, ...]:
    labels = [level_of(name, row[name], named=True) for name in sections]
    section = (joined(", ", labels),) if labels else ()
    if row["level"] is None:
        return (*section, name_of("Overall"))
    return (*section, name_of(row["variable"]), level_of(row["variable"], row["level"]))
