"""Readable labels for coefficients, and the name of what they measure."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.families.multinomial import Ordinal
from gee.formula.coding import Coding
from gee.formula.design import Design
from gee.formula.outcome_scale import outcome_scale
from gee.inference.means.contrasts import level_text
from gee.inference.response import Response
from gee.report.estimates import Measure, Row

Labels = Mapping[Any, str] | None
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


@dataclass(frozen=True)
class Wording:
    """The user's `labels`, looked up by variable, level, (variable, level) or term."""

    given: Mapping[Any, str]
    names_numbers: bool = False  # For rows with no heading to say what a bare 2 is.

    @classmethod
    def of(cls, labels: Labels) -> "Wording":
        if not isinstance(labels, Mapping | None):
            raise DataError(f"labels must be a dict such as {{'treat': 'Arm'}}, not {labels!r}.")
        return cls({_key(key): str(label) for key, label in (labels or {}).items()})

    def name(self, name: str) -> str:
        return self.given.get(name, name)

    def level(self, name: str, level: Any) -> str:
        text = self.name(_text(level))
        if self.names_numbers and not isinstance(level, str):
            text = f"{self.name(name)} {text}"
        return self.given.get(_key((name, level)), text)

    def contrast(self, name: str) -> str:
        """A name such as "(a - b) by (2 - 1)", with each level in it looked up."""
        parts = re.split(r"( [-/] |^\(|\) by \(|\)$)" if ") by (" in name else r"( [-/] )", name)
        return self.given.get(name, "".join(map(self.name, parts)))


def ratio_measure(response: Response) -> Measure | None:
    """What exponentiated coefficients are, if they are ratios of anything."""
    link = response.link.name
    if link == "identity" and outcome_scale(response.design.formula).log_base == 1:
        return GEOMETRIC
    general = {"log": Measure("Ratio", "ratio of means", 1.0), "logit": ODDS_RATIO}
    return _RATIOS.get((response.outcome.family.name, link), general.get(link))


def outcome_label(response: Response, wording: Wording | None = None) -> str:
    """The outcome; for two labels, with the one that is the event."""
    wording = wording or Wording({})
    name = wording.name(response.outcome.text)
    if len(response.design.formula.outcome) == 2:
        return f"proportion of {name}"
    return event_label(response, wording) or name


def event_label(response: Response, wording: Wording) -> str:
    """Such as "status = case" for an outcome of two labels, and otherwise nothing."""
    outcome = response.outcome
    if outcome.levels is None or outcome.numbers is None or response.mean.categories:
        return ""
    events = [wording.level(outcome.text, level) for level in outcome.levels[outcome.numbers == 1]]
    return f"{wording.name(outcome.text)} = {' or '.join(events)}" if events else ""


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
        variables = [_variable(text) for text, _ in factors]
        heading = " × ".join(map(wording.name, variables)) or wording.name("Intercept")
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


def _variable(text: str) -> str:
    """`C(visit, Sum)` as `visit`."""
    wrapped = re.fullmatch(r"(?:C|factor)\(\s*(`[^`]+`|[\w.]+)\s*(?:,.*)?\)", text)
    return (wrapped[1] if wrapped else text).replace("`", "")


def _text(level: Any) -> str:
    return level_text(level).removesuffix("" if isinstance(level, str) else " 00:00:00")


def _key(key: Any) -> Any:
    return tuple(map(_text, key)) if isinstance(key, tuple) else _text(key)
