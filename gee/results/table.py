"""`gee.table`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gee.base.errors import DataError
from gee.base.options import suggestion
from gee.report.estimates import Presented
from gee.report.table import ModelColumn, Table, side_by_side
from gee.results.estimates import Estimates
from gee.results.labels import Labels, Wording, ratio_measure
from gee.results.means import Means

_COUNTS = {"n_groups": "Subjects", "n_obs": "Rows", "n_imputations": "Imputations"}


def table(
    fits: Estimates | Iterable[Estimates] | Mapping[str, Estimates],
    exponentiate: bool | None = None,
    *,
    terms: str | Sequence[str] | None = None,
    labels: Labels = None,
    level: float = 0.95,
    digits: int | None = None,
    p_values: bool = False,
    intercept: bool | None = None,
    title: str = "",
) -> Table:
    """Models side by side, as "OR (95% CI)".

    Args:
        fits: A fit, a list of fits, or a dict of them by column name.
        exponentiate: By default, each model whose link gives ratios shows them, and the others
            show estimates. `True` also exponentiates fits that have no link, as from `gee.mle`.
            `False` shows estimates for all.
        terms: The terms or coefficients to show, such as `"treat"`. By default all.
        labels: Text to show for a variable, a level, a (variable, level) pair, a term, or the
            counts `"Subjects"` and `"Rows"`.
        level: The confidence level.
        digits: The decimals. By default two, or what a row's interval calls for.
        p_values: Whether each model has a column of p-values.
        intercept: Whether to show intercepts and thresholds. By default, not among ratios.
        title: The caption.
    """
    if not isinstance(fits, Mapping):
        listed = list(fits) if isinstance(fits, Iterable) else [fits]
        fits = {f"Model {n}" * (len(listed) > 1): fit for n, fit in enumerate(listed, 1)}
    if not fits or not all(isinstance(fit, Estimates) for fit in fits.values()):
        raise DataError("table() needs a list or a dict of fits, as from gee.fit or gee.pool.")
    terms = [terms] if isinstance(terms, str) else terms
    known = {name for fit in fits.values() for name in (*fit._names, *fit._term_columns())}
    if unknown := next((name for name in terms or () if name not in known), None):
        raise DataError(f"No fit has the term {unknown!r}.{suggestion(unknown, known)}")
    wording, models = Wording.of(labels), []
    for name, fit in fits.items():
        if response := fit._response:
            as_ratios = exponentiate in (None, True) and ratio_measure(response) is not None
        else:
            as_ratios = bool(exponentiate) and not isinstance(fit, Means)
        own = replace(wording, names_numbers=isinstance(fit, Means))
        shown = fit._presented(level, as_ratios, own)
        if terms is not None:
            shown = _only(shown, fit, terms)
        if not intercept and (as_ratios or intercept is not None):
            shown = shown.without_baseline()
        facts = fit._glance()
        counts = {wording.name(text): facts[key] for key, text in _COUNTS.items() if key in facts}
        models.append(ModelColumn(str(name), shown, counts, fit._method()))
    return side_by_side(models, title, p_values, digits)


def _only(shown: Presented, fit: Estimates, terms: Sequence[str]) -> Presented:
    """The rows of these terms, each factor with its reference row."""
    columns = {**{name: [at] for at, name in enumerate(fit._names)}, **fit._term_columns()}
    kept = {at for name in terms for at in columns.get(name, ())}
    sections = {row.trail[:-1] for row in shown.rows if row.position in kept}
    references = [row for row in shown.rows if row.position is None and row.trail[:-1] in sections]
    return replace(shown, rows=[r for r in shown.rows if r.position in kept or r in references])
