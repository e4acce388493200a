"""`gee.table(means, contrasts)`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gee.base.errors import DataError
from gee.families.links import Identity
from gee.report.by_visit import Part, by_visit
from gee.report.estimates import Presented, Row, abbreviations
from gee.report.table import Table
from gee.results.estimates import Estimates
from gee.results.footnotes import method_notes, size_text, tests_note, warning_notes
from gee.results.labels import CONTRAST, GEOMETRIC, ratio_measure
from gee.results.means_record import MeansRecord
from gee.results.presentation import present
from gee.results.wording import Wording


def means_table(
    means: object,
    contrasts: Sequence[object],
    exponentiate: bool | None,
    wording: Wording,
    level: float,
    digits: int | None,
    p_values: bool,
    title: str,
) -> Table:
    first, *others = _records(means, contrasts)
    if exponentiate is None:  # Ratios of geometric means stand beside those means.
        are_geometric = all(each.measure == GEOMETRIC for each in others)
        exponentiate = are_geometric and ratio_measure(first.response) == GEOMETRIC
    over = others[0].keys[CONTRAST][0].steps[0].over
    stub = [name for name in first.keys if name not in over]

    def part(record: MeansRecord, names: Sequence[str]) -> Presented:
        as_ratios = exponentiate and isinstance(record.quantities.scale, Identity)
        shown = present(record, level, as_ratios, wording)
        words = replace(wording, exponentiated=as_ratios)
        rows = []
        for row in shown.rows:
            labels = dict(zip(record.keys, row.trail, strict=True))
            own = [words.clear_level(name, record.keys[name][row.position]) for name in names]
            group = ", ".join(own)
            rows.append(Row((group, *(labels[name] for name in stub)), row.position))
        return replace(shown, rows=rows)

    arms = replace(part(first, over), tested=bool(first.nulls))
    compared = [replace(part(each, [CONTRAST]), tested=p_values) for each in others]
    counts = first.numbers_seen
    parts = [Part(arms, counts, has_errors=not exponentiate), *map(Part, compared)]

    tests = [tests_note(*each) for each in zip((first, *others), (arms, *compared), strict=True)]
    if len(set(tests[1:])) > 1 or tests[0]:
        pairs = zip(tests, (arms, *compared), strict=True)
        tests = [f"{shown.measure.name}: {note}" for note, shown in pairs if note]
    methods = map(wording.say, method_notes(first, size=size_text(first, wording)))
    meanings = [] if counts is None else [f"n, {first.seen_text(wording)}"]
    if not exponentiate:
        meanings.append("SE, standard error")
    notes = [*abbreviations([arms, *compared], meanings), *methods, *tests, *warning_notes(first)]
    unique = list(filter(None, dict.fromkeys(notes)))
    return by_visit(tuple(map(wording.name, stub)), parts, title, unique, digits)


def _records(means: object, contrasts: Sequence[object]) -> list[MeansRecord]:
    records = [each.record for each in (means, *contrasts) if isinstance(each, Estimates)]
    found = [each for each in records if isinstance(each, MeansRecord)]
    if len(found) <= len(contrasts) or found[0].compared or not all(c.compared for c in found[1:]):
        raise DataError(
            "table() takes several fits as one list or dict, as in table([a, b]); or else means "
            "and then their contrasts, as in table(means, means.contrast())."
        )
    first, *others = found
    for other in others:
        if not np.array_equal(other.source, first.source, equal_nan=True):
            raise DataError("These contrasts are of other means. Take them from means.contrast().")
        if len(other.compared) > 1 or other.compared != others[0].compared:
            raise DataError(
                "Each contrast must compare the same variable, once. Give a contrast of "
                "contrasts its own table."
            )
    return found
