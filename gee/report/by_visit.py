"""A trial's standard table: each arm's n and mean, then their contrasts, a row a visit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from gee.base.arrays import Array
from gee.report.estimates import Presented, Row, Trail
from gee.report.sheet import Line, Sheet, Span, plain
from gee.report.table import Table


@dataclass(frozen=True, eq=False)
class Part:
    """Means or contrasts. Each row's trail is its arm or contrast, and then its line's labels."""

    shown: Presented
    counts: Array | None = None
    has_errors: bool = False  # Whether a standard error stands in for the interval.


def by_visit(
    stub: Trail, parts: Sequence[Part], title: str, notes: Sequence[str], digits: int | None
) -> Table:
    lines = list(dict.fromkeys(row.trail[1:] for part in parts for row in part.shown.rows))
    spans = []
    headings: list[str] = []
    columns: list[Mapping[Trail, str]] = []
    for part in parts:
        for name, own in _groups(part, digits):
            spans.append(Span(len(own), name))
            headings += own
            columns += own.values()
    cells = [[column.get(line, "") for column in columns] for line in lines]
    labels = [line or ("Overall",) for line in lines]
    stub = stub or ("",)
    sheet = Sheet(
        title,
        [[heading] for heading in (*stub, *headings)],
        [Line([*label, *texts]) for label, texts in zip(labels, cells, strict=True)],
        "l" * len(stub) + "".join("r" if heading in ("n", "p") else "c" for heading in headings),
        notes,
        spans,
    )
    index = pd.Index([plain(", ".join(label)) for label in labels], name=", ".join(stub))
    frame = pd.DataFrame(cells, index, sheet.flat_headings()[len(stub) :])
    return Table(sheet, frame, pd.concat(map(_numbers, parts), ignore_index=True))


def _groups(part: Part, digits: int | None) -> Iterator[tuple[str, dict[str, Mapping[Trail, str]]]]:
    """Each arm or contrast, with its columns by heading."""
    shown = part.shown
    printed = shown.printed(digits)
    spread, heading = ("se", "SE") if part.has_errors else ("interval", shown.interval)
    groups: dict[str, list[Row]] = {}
    for row in shown.rows:
        groups.setdefault(row.trail[0], []).append(row)
    for name, rows in groups.items():
        texts = {row.trail[1:]: printed[row.trail] for row in rows}
        columns: dict[str, Mapping[Trail, str]] = {}
        if part.counts is not None:
            columns["n"] = {row.trail[1:]: f"{part.counts[row.position]:,}" for row in rows}
        columns[f"{shown.measure.name} ({heading})"] = {
            line: f"{cell['estimate']} ({cell[spread]})" for line, cell in texts.items()
        }
        if shown.tested:
            columns["p"] = {line: cell["p"] for line, cell in texts.items()}
        yield name, columns


def _numbers(part: Part) -> pd.DataFrame:
    table = part.shown.tidy.copy()
    if not part.shown.tested:
        table = table.drop(columns=["statistic", "p_value"])
    ours = {"measure": part.shown.measure.name}
    if part.counts is not None:
        ours["n"] = pd.array(part.counts, "Int64")
    table = table.rename(columns={name: f"{name}_" for name in ("measure", "n")})
    for position, (name, values) in enumerate(ours.items(), 1):
        table.insert(position, name, values)
    return table
