"""`gee.table`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np

from gee.base.errors import DataError
from gee.base.options import suggestion
from gee.families.links import Identity
from gee.report.estimates import model_names
from gee.report.table import ModelColumn, Table, side_by_side
from gee.results.by_visit import means_table
from gee.results.estimates import Estimates
from gee.results.footnotes import attributed, footnotes
from gee.results.labels import DIFFERENCE, only_rows, ratio_measure
from gee.results.presentation import present
from gee.results.record import Record
from gee.results.wording import Labels, Wording

_UNITS = ("Subjects", "Clusters")


def table(
    fits: Estimates | Iterable[Estimates] | Mapping[str, Estimates],
    *contrasts: Estimates | bool | None,
    exponentiate: bool | None = None,
    terms: str | Sequence[str] | None = None,
    labels: Labels = None,
    level: float = 0.95,
    digits: int | None = None,
    p_values: bool | None = None,
    intercept: bool | None = None,
    title: str = "",
) -> Table:
    """Models side by side, as "OR (95% CI)"; or means and their contrasts, a row a visit.

    Args:
        fits: A fit, a list of fits, or a dict of them by column name; or else means.
        contrasts: One or more results of those means' `contrast`. Each arm then has its n and
            mean, and each contrast its interval and p. After fits, this is `exponentiate`.
        exponentiate: By default, each model whose link gives ratios shows them, and the others
            show estimates. `True` also exponentiates fits that have no link, as from `gee.mle`.
            `False` shows estimates for all.
        terms: The terms or coefficients to show, such as `"treat"`. By default all.
        labels: Text to show for a variable, a level, a (variable, level) pair, a term, or the
            counts `"Subjects"`, `"Clusters"`, `"Observations"` and binomial `"Trials"`.
        level: The confidence level.
        digits: The decimals. By default two, or what the intervals call for.
        p_values: Whether to show p-values. By default, beside means and after `test`.
        intercept: Whether to show intercepts and thresholds. By default, not among ratios.
        title: The caption.
    """
    wording = Wording.of(labels)
    if len(contrasts) == 1 and isinstance(contrasts[0], Integral | np.bool_ | None):
        exponentiate = None if contrasts[0] is None else bool(contrasts[0])
    elif contrasts:
        if terms is not None:
            raise DataError(
                "A table of means has no `terms`. Choose its rows with `at` in means()."
            )
        options = (wording, level, digits, p_values is not False, title)
        return means_table(fits, contrasts, exponentiate, *options)
    if not isinstance(fits, Mapping):
        listed = list(fits) if isinstance(fits, Iterable) else [fits]
        fits = dict(zip(model_names(len(listed)), listed, strict=True))
    if not fits or not all(isinstance(fit, Estimates) for fit in fits.values()):
        raise DataError("table() needs a list or a dict of fits, as from gee.fit or gee.pool.")
    records = {name: fit.record for name, fit in fits.items()}
    terms = [terms] if isinstance(terms, str) else terms
    known = {name for record in records.values() for name in record.positions}
    if unknown := next((name for name in terms or () if name not in known), None):
        raise DataError(f"No fit has the term {unknown!r}.{suggestion(unknown, known)}")
    if p_values is None:
        p_values = any(record.nulls for record in records.values())
    count_names = _count_names(records.values(), wording)
    models = []
    notes = {}
    for name, record in records.items():
        as_ratios = _as_ratios(record, exponentiate)
        shown = present(record, level, as_ratios, wording, headed=False)
        if terms is not None:
            shown = replace(shown, rows=only_rows(shown.rows, _positions(record, terms)))
        if not intercept and (as_ratios or intercept is not None):
            shown = shown.without_baseline()
        shown = replace(shown, tested=p_values)
        names = count_names[record.groups.columns]
        counts = {names[key]: count for key, count in record.counts.items() if key in names}
        notes[str(name)] = footnotes(record, shown, wording, sizes=False)
        models.append(ModelColumn(str(name), shown, counts))
    return side_by_side(models, title, attributed(notes), p_values, digits)


def _count_names(
    records: Iterable[Record], wording: Wording
) -> dict[tuple[str, ...], dict[str, str]]:
    """Models of the same clusters share their counts' names, though not all have a time."""
    names: dict[tuple[str, ...], dict[str, str]] = {}
    for record in sorted(records, key=lambda each: each.groups.are_subjects):
        groups = record.groups
        own = groups.count_names(wording) | {"n_imputations": wording.name("Imputations")}
        is_named = groups.columns and "n_groups" in own
        if is_named and not groups.are_subjects and wording.given.keys().isdisjoint(_UNITS):
            own["n_groups"] += f" ({', '.join(map(wording.name, groups.columns))})"
        names[groups.columns] = names.get(groups.columns, {}) | own
    return names


def _as_ratios(record: Record, exponentiate: bool | None) -> bool:
    if record.measure is not None:  # Of these, only differences in logs or logits give ratios.
        is_linear = isinstance(record.quantities.scale, Identity) and record.exponentiable
        is_difference = record.measure == DIFFERENCE and is_linear
        has_ratio = record.response and ratio_measure(record.response)
        return bool(exponentiate and is_difference and has_ratio)
    if record.response is None:
        return bool(exponentiate)
    return exponentiate in (None, True) and record.ratio_measure is not None


def _positions(record: Record, terms: Sequence[str]) -> set[int]:
    known = record.positions
    return {at for name in terms for at in known.get(name, ())}
