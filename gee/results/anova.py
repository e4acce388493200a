"""The table of type III tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from typing import ClassVar

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, UntestableError, warn
from gee.inference.type3 import type3_hypotheses
from gee.inference.wald import JointTest
from gee.report.export import export_table
from gee.report.joint_tests import tests_sheet
from gee.results.footnotes import method_notes, warning_notes
from gee.results.labels import outcome_label, term_label
from gee.results.record import Record
from gee.results.wording import Labels, Wording, phrase


@dataclass(frozen=True)
class _Words:
    title: str
    terms: Mapping[str, str]
    notes: Sequence[str]


class Anova(pd.DataFrame):
    """Type III tests, one row a term: a DataFrame that also exports as a result does.

    A frame that is derived from it, as by `round`, is a plain one.
    """

    _metadata: ClassVar[list[str]] = ["_words"]
    _words: _Words

    def tidy(self) -> pd.DataFrame:
        """The same numbers as a plain DataFrame."""
        return pd.DataFrame(self, copy=True)

    def export(
        self,
        path: str | PathLike[str],
        *,
        labels: Labels = None,
        digits: int | None = None,
        title: str | None = None,
    ) -> None:
        """Write the tests in the format of the path's suffix, as `Estimates.export` does."""
        wording = Wording.of(labels)
        words = self._words
        terms = [wording.given.get(t, wording.say(words.terms.get(t, t))) for t in self["term"]]
        caption = wording.say(words.title) if title is None else title
        sheet = tests_sheet(self, terms, caption, [*map(wording.say, words.notes)], digits)
        export_table(self.tidy(), sheet, path)


def anova(record: Record, name: str, run: Callable[[Array], JointTest]) -> Anova:
    """`run` tests that a matrix times the coefficients is zero, by the test of this `name`."""
    response = record.regressions()[0].response
    if response.design.formula.curve:
        raise DataError(
            "anova() tests the terms of a linear predictor, and a curve has none. Test its "
            "parameters together with wald_test([...]) or score_test([...])."
        )
    rows = []
    untested = []
    for term, hypothesis in type3_hypotheses(response.design, response.mean).items():
        try:
            result = run(hypothesis)
        except UntestableError as error:
            untested.append(f"The term {term} has no test. {error}")
            result = JointTest.of(np.nan, len(hypothesis), df_den=np.nan)
        rows.append({"term": term, **asdict(result)})
    warn(*untested)

    formula = response.design.formula
    tests = "Wald" if name == "wald" else name
    inference = ""
    if name == "score":  # It takes no correction, whatever the fit's.
        is_naive = record.quantities.covariance.method.name == "naive"
        inference = f"the {'model-based' if is_naive else 'classic sandwich'} covariance"
    notes = method_notes(record, lists_terms=False, inference=inference)
    table = Anova(rows, columns=["term", *JointTest.__annotations__])
    table._words = _Words(
        phrase(f"Type III {tests} tests for ", outcome_label(response)),
        {":".join(term): term_label(formula, term) for term in formula.terms},
        [*notes, *warning_notes(record), *untested],
    )
    return table
