"""Readable labels for coefficients, and the name of what they measure."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from gee.families.multinomial import Ordinal
from gee.formula.coding import Coding
from gee.formula.design import Design
from gee.formula.expressions import Expression
from gee.formula.outcome_scale import outcome_scale
from gee.formula.parsing import Formula
from gee.inference.response import Response
from gee.report.estimates import Measure, Row
from gee.results.wording import Wording, joined, level_of, name_of, phrase

CONTRAST = "contrast"
CATEGORY = "category"

ESTIMATE = Measure("Estimate")
EXPONENTIATED = Measure("exp(estimate)", null=1.0)
ODDS_RATIO = Measure("OR", "odds ratio", 1.0)
GEOMETRIC = Measure("Ratio", "ratio of geometric means", 1.0)
_RATE_RATIO = Measure("RR", "rate ratio, or risk ratio for a binary outcome", 1.0)
_RATIOS = {
    ("binomial", "logit"): ODDS_RATIO,
    ("nominal", "logit"): ODDS_RATIO,
    ("ordinal", "logit"): Measure("OR", "odds ratio for a higher category", 1.0),
    ("binomial", "cloglog"): Measure("HR", "hazard ratio", 1.0),
    ("binomial", "log"): Measure("RR", "risk ratio", 1.0),
    ("poisson", "log"): _RATE_RATIO,
    ("negative_binomial", "log"): _RATE_RATIO,
}


def ratio_measure(response: Response) -> Measure | None:
    """What exponentiated coefficients are, if they are ratios of anything."""
    link = response.link.name
    if link == "identity" and outcome_scale(response.design.formula).log_base == 1:
        return GEOMETRIC
    general = {"log": Measure("Ratio", "ratio of means", 1.0), "logit": ODDS_RATIO}
    return _RATIOS.get((response.outcome.family.name, link), general.get(link))


def outcome_label(response: Response) -> str:
    """The outcome; for two labels, with the one that is the event."""
    name = name_of(response.outcome.text)
    if len(response.design.formula.outcome) == 2:
        return phrase("proportion of ", name)
    return event_label(response) or name


def event_label(response: Response) -> str:
    """Such as "status = case" for an outcome of two labels, and otherwise nothing."""
    outcome = response.outcome
    if outcome.levels is None or outcome.numbers is None or response.mean.categories:
        return ""
    events = [level_of(outcome.text, level) for level in outcome.levels[outcome.numbers == 1]]
    return phrase(name_of(outcome.text), " = ", joined(" or ", events)) if events else ""


def term_label(formula: Formula, texts: Iterable[str]) -> str:
    """The product of these factors, with `C(visit, Sum)` as `visit`."""
    names = [name_of(_variable(formula.factors[text])) for text in texts]
    return joined(" × ", names or [name_of("Intercept")])


def only_rows(rows: Sequence[Row], positions: Collection[int]) -> list[Row]:
    """The rows at these positions, each factor with its reference row."""
    sections = {row.trail[:-1] for row in rows if row.position in positions}
    return [
        row
        for row in rows
        if row.position in positions or (row.position is None and row.trail[:-1] in sections)
    ]


def coefficient_rows(
    names: Sequence[str], response: Response | None, wording: Wording
) -> list[Row]:
    """A row for each coefficient, and for each factor's reference level."""
    rows = [] if response is None else _model_rows(response, wording)
    covered = {row.position for row in rows}
    rows += [Row((n,), at, n == "Intercept") for at, n in enumerate(names) if at not in covered]

    def renamed(row: Row) -> Row:
        if row.position is None or (name := names[row.position]) not in wording.given:
            return row
        return replace(row, trail=(*row.trail[:-1], wording.name(name)))

    return distinct([renamed(row) for row in rows])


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


def _model_rows(response: Response, wording: Wording) -> list[Row]:
    design = response.design
    rows = list(_design_rows(design, wording))

    def moved(row: Row, by: int, *section: str) -> Row:
        position = None if row.position is None else row.position + by
        return Row((*section, *row.trail), position, row.baseline)

    levels = [wording.level(response.outcome.text, level) for level in response.mean.categories]
    if not levels:
        return rows
    if isinstance(response.outcome.family, Ordinal):
        cuts = range(len(levels) - 1)
        thresholds = [Row(("Threshold", f"{levels[j]} | {levels[j + 1]}"), j, True) for j in cuts]
        return [moved(row, len(cuts) - 1) for row in rows[1:]] + thresholds
    return [
        moved(row, number * len(design.names), f"{level} vs {levels[0]}")
        for number, level in enumerate(levels[1:])
        for row in rows
    ]


def _design_rows(design: Design, wording: Wording) -> Iterator[Row]:
    start = 0
    for _, factors, names in design.products:
        variables = [_variable(design.formula.factors[text]) for text, _ in factors]
        heading = wording.say(term_label(design.formula, dict(factors)))
        parts = [
            _column_labels(design.codings[text], reduced, variable, wording)
            for (text, reduced), variable in zip(factors, variables, strict=True)
        ]
        if len(parts) == 1:
            cells = parts[0]
        else:  # The first factor varies fastest.
            columns = [[label for label, at in part if at is not None] for part in reversed(parts)]
            crossed = (" × ".join(filter(None, reversed(each))) for each in product(*columns))
            cells = [(label, at) for at, label in enumerate(crossed)]
        for label, at in cells:
            trail = (heading, label) if label else (heading,)
            yield Row(trail, None if at is None else start + at, not factors)
        start += len(names)


def _column_labels(
    coding: Coding, reduced: bool, variable: str, wording: Wording
) -> list[tuple[str, int | None]]:
    """One factor's labels, each with its column, or with None for the reference level."""
    if coding.levels is not None:
        matrix = coding.matrix(reduced)
        owners = matrix.argmax(axis=1)
        if (np.diff(owners) > 0).all() and np.array_equal(matrix, np.eye(coding.size)[owners]):
            column = {owner: at for at, owner in enumerate(owners)}
            return [
                (wording.level(variable, level), column.get(number))
                for number, level in enumerate(coding.levels.tolist())
            ]
    fields = [name.removeprefix(coding.text)[1:-1] for name in coding.names(reduced)]
    return [(field, at) for at, field in enumerate(fields)]


def _variable(factor: Expression) -> str:
    if len(factor.columns) == 1 and (factor.labelled or not factor.source):
        return factor.columns[0]
    return factor.text.replace("`", "")
