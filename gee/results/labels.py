"""Readable labels for coefficients, and the name of what they measure."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import numpy as np

from gee.families.multinomial import Ordinal
from gee.formula.coding import Coding
from gee.formula.design import Design
from gee.formula.expressions import Expression
from gee.formula.outcome_scale import outcome_scale
from gee.formula.parsing import Formula
from gee.inference.response import Response
from gee.report.estimates import Measure, Row
from gee.results.wording import Wording, joined, level_of, listed, name_of, phrase

CONTRAST = "contrast"
CATEGORY = "category"

ESTIMATE = Measure("Estimate", title="Regression coefficients for ")
EXPONENTIATED = Measure("exp(estimate)", null=1.0, title="Exponentiated coefficients for ")
MEAN = Measure("Mean", null=None)
GEOMETRIC_MEAN = Measure("Geometric mean", null=None)
DIFFERENCE = Measure("Difference", title="Differences in ")
ODDS_RATIO = Measure("OR", "odds ratio", 1.0, "Odds ratios for ")
GEOMETRIC = Measure("Ratio", "ratio of geometric means", 1.0, "Ratios of geometric means for ")
_MEAN_RATIO = Measure("Ratio", "ratio of means", 1.0, "Ratios of means for ")
_RISK_RATIO = Measure("RR", "risk ratio", 1.0, "Risk ratios for ")
_RATE_RATIO = Measure("RR", "rate ratio, or risk ratio for a binary outcome", 1.0, "Ratios for ")
_LOGGED = re.compile(r"(?:np\.)?log(?:2|10)?\((.*)\)")
_RATIOS = {
    ("binomial", "logit"): ODDS_RATIO,
    ("nominal", "logit"): ODDS_RATIO,
    ("ordinal", "logit"): replace(ODDS_RATIO, meaning="odds ratio for a higher category"),
    ("binomial", "cloglog"): Measure("HR", "hazard ratio", 1.0, "Hazard ratios for "),
    ("binomial", "log"): _RISK_RATIO,
    ("poisson", "log"): _RATE_RATIO,
    ("negative_binomial", "log"): _RATE_RATIO,
}


def ratio_measure(response: Response) -> Measure | None:
    """What exponentiated coefficients are, if they are ratios of anything."""
    if response.design.formula.curve:
        return None
    link = response.link.name
    if link == "identity" and outcome_scale(response.design.formula).log_base == 1:
        return GEOMETRIC
    general = {"log": _MEAN_RATIO, "logit": ODDS_RATIO}
    return _RATIOS.get((response.outcome.family.name, link), general.get(link))


def shared_ratio(measures: Sequence[Measure | None]) -> Measure | None:
    """What the estimates are, if all are ratios already, for which no effect is 1."""
    if not all(each and each.is_ratio for each in measures):
        return None
    return measures[0] if len(set(measures)) == 1 else Measure("Ratio", null=1.0)


def label_for(measure: Measure, response: Response) -> str:
    """What the measure is of. A geometric mean is of the amount, and not of its logarithm."""
    inner = _LOGGED.fullmatch(response.outcome.text)
    if measure not in (GEOMETRIC, GEOMETRIC_MEAN) or not inner:
        return outcome_label(response)
    formula = response.design.formula
    return name_of(inner[1], formula.sources(formula.outcome[0].columns))


def outcome_name(response: Response) -> str:
    formula = response.design.formula
    return name_of(response.outcome.text, formula.sources(formula.outcome[0].columns))


def outcome_label(response: Response) -> str:
    """The outcome; for two labels, with the one that is the event."""
    if response.design.formula.has_trials:
        return phrase("proportion of ", outcome_name(response))
    return event_label(response) or outcome_name(response)


def event_label(response: Response) -> str:
    """Such as "status = case" for an outcome of two labels, and otherwise nothing."""
    outcome = response.outcome
    if outcome.levels is None or outcome.numbers is None or response.mean.categories:
        return ""
    events = [level_of(outcome.text, level) for level in outcome.levels[outcome.numbers == 1]]
    return phrase(outcome_name(response), " = ", joined(" or ", events)) if events else ""


def expression_label(formula: Formula, expression: Expression) -> str:
    """`C(visit, Sum)` as `visit`, and other code with the labels of its columns."""
    if _is_variable(expression) and _variable(expression) not in formula.lags:
        return name_of(_variable(expression))
    return name_of(expression.text, formula.sources(expression.columns))


def term_label(formula: Formula, texts: Iterable[str]) -> str:
    """The product of these factors."""
    names = [expression_label(formula, formula.factors[text]) for text in texts]
    return joined(" × ", names or [name_of("Intercept")])


def model_terms(formula: Formula) -> list[str]:
    return [term_label(formula, term) for term in formula.terms if term]


def by_text(keys: Iterable[str]) -> str:
    """The end of a title: " by treat and visit", or nothing."""
    names = [name_of(name) for name in keys if name not in (CONTRAST, CATEGORY)]
    return phrase(" by ", listed(names)) if names else ""


def keyed_rows(keys: Mapping[str, Any], named: bool) -> list[Row]:
    """Rows that are labelled by these columns. `named` levels say what they are levels of."""
    columns = [[level_of(name, each, named) for each in values] for name, values in keys.items()]
    trails = list(zip(*columns, strict=True)) or [(name_of("Overall"),)]
    return [Row(trail, at) for at, trail in enumerate(trails)]


def only_rows(rows: Sequence[Row], positions: Collection[int]) -> list[Row]:
    """The rows at these positions, each factor with its reference row."""
    sections = {row.trail[:-1] for row in rows if row.position in positions}
    return [
        row
        for row in rows
        if row.position in positions or (row.position is None and row.trail[:-1] in sections)
    ]


def coefficient_rows(names: Sequence[str], response: Response | None) -> list[Row]:
    """A row for each coefficient, and for each factor's reference level."""
    rows = [] if response is None or response.design.formula.curve else _model_rows(response)
    covered = {row.position for row in rows}
    others = [(at, name) for at, name in enumerate(names) if at not in covered]
    return rows + [Row((name_of(name),), at, name == "Intercept") for at, name in others]


def moved(rows: Sequence[Row], positions: Mapping[int, int], *section: str) -> list[Row]:
    """The rows that have a new position, with their references, and under a section."""
    return [
        Row(
            (*section, *row.trail),
            None if row.position is None else positions[row.position],
            row.baseline,
        )
        for row in only_rows(rows, positions)
    ]


def worded(rows: Sequence[Row], names: Sequence[str], wording: Wording) -> list[Row]:
    """The rows with the user's labels. One for a term's whole name replaces its last part."""

    def said(row: Row) -> Row:
        *outer, last = map(wording.say, row.trail)
        if row.position is not None:
            last = wording.given.get(names[row.position], last)
        return replace(row, trail=(*outer, last))

    return distinct([said(row) for row in rows])


def distinct(rows: Sequence[Row]) -> list[Row]:
    """The rows, numbered where their labels repeat, so that none can hide another."""
    seen: Counter[tuple[str, ...]] = Counter()
    result = []
    for row in rows:
        seen[row.trail] += 1
        *outer, last = row.trail
        count = seen[row.trail]
        result.append(row if count == 1 else replace(row, trail=(*outer, f"{last} ({count})")))
    return result


def _model_rows(response: Response) -> list[Row]:
    design = response.design
    rows = list(_design_rows(design))
    levels = [level_of(response.outcome.text, level) for level in response.mean.categories]
    if not levels:
        return rows
    width = len(design.names)
    if isinstance(response.outcome.family, Ordinal):
        cuts = [joined(" | ", pair) for pair in pairwise(levels)]
        thresholds = [Row((name_of("Threshold"), cut), at, True) for at, cut in enumerate(cuts)]
        return moved(rows, {at: at + len(cuts) - 1 for at in range(1, width)}) + thresholds
    sections = []
    for number, level in enumerate(levels[1:]):
        positions = {at: at + number * width for at in range(width)}
        sections += moved(rows, positions, phrase(level, " vs ", levels[0]))
    return sections


def _design_rows(design: Design) -> Iterator[Row]:
    formula = design.formula
    start = 0
    for _, factors, names in design.products:
        heading = term_label(formula, dict(factors))
        parts = [
            _column_labels(design.codings[text], reduced, _variable(formula.factors[text]))
            for text, reduced in factors
        ]
        if len(parts) == 1:
            cells = parts[0]
        else:  # The first factor varies fastest.
            columns = [[label for label, at in part if at is not None] for part in reversed(parts)]
            crossed = (joined(" × ", filter(None, reversed(each))) for each in product(*columns))
            cells = [(label, at) for at, label in enumerate(crossed)]
        for label, at in cells:
            trail = (heading, label) if label else (heading,)
            yield Row(trail, None if at is None else start + at, not factors)
        start += len(names)


def _column_labels(coding: Coding, reduced: bool, variable: str) -> list[tuple[str, int | None]]:
    """One factor's labels, each with its column, or with None for the reference level."""
    if coding.levels is None:
        fields = coding.fields[int(reduced) :] or [""]
        return [(str(field), at) for at, field in enumerate(fields)]
    matrix = coding.matrix(reduced)
    owners = matrix.argmax(axis=1)
    if (np.diff(owners) > 0).all() and np.array_equal(matrix, np.eye(coding.size)[owners]):
        column = {owner: at for at, owner in enumerate(owners)}
        levels = coding.levels.tolist()
        return [(level_of(variable, level), column.get(n)) for n, level in enumerate(levels)]
    brackets = replace(coding, text="").names(reduced)  # Such as [S.1], in formulaic's notation.
    return [(name[1:-1], at) for at, name in enumerate(brackets)]


def _is_variable(factor: Expression) -> bool:
    """Whether it is one column, bare or in C()."""
    return len(factor.columns) == 1 and bool(factor.labelled or not factor.source)


def _variable(factor: Expression) -> str:
    return factor.columns[0] if _is_variable(factor) else factor.text
