"""GEE weighted for dropout (Robins, Rotnitzky and Zhao 1995; Preisser et al. 2002)."""

from dataclasses import dataclass
from typing import Any

from gee.base.errors import DataError
from gee.base.options import choose, positive
from gee.correlation.structure import Association


@dataclass(frozen=True)
class Dropout:
    """How to weight for dropout.

    Attributes:
        formula: The right side of a logistic model for staying in, such as `"~ lag(y) + treat"`.
            With no `time`, each subject has one row, and it is a model for having an outcome.
        level: `"observation"` weights each row by one over the chance that it is seen, and
            `"subject"` each subject by one over the chance of their whole pattern.
        truncate: The largest weight allowed or, if below 1, the quantile at which to cap them.
        gaps: What to do with subjects who come back after a missed visit: `"raise"`, or `"cut"`
            to end their data at the first gap.
        subject: The column that tells the subjects of a cluster apart, where `groups` is a site or
            the like. By default the `person` of `gee.Periods`.
    """

    formula: str
    level: str = "observation"
    truncate: float | None = None
    gaps: str = "raise"
    subject: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", choose("level", self.level, ["observation", "subject"]))
        object.__setattr__(self, "gaps", choose("gaps", self.gaps, ["raise", "cut"]))
        if not isinstance(self.formula, str) or self.formula.rpartition("~")[0].strip():
            raise DataError(
                f"`dropout` takes a formula with no left side, such as '~ lag(y) + treat', "
                f"not {self.formula!r}."
            )
        if self.truncate is not None:
            positive("truncate", self.truncate)


def read_subject(corr: Association, dropout: str | Dropout | None) -> Any:
    """The column of subjects within clusters, if either argument names one."""
    subject = dropout.subject if isinstance(dropout, Dropout) else None
    if subject is None or corr.person is None:
        return corr.person if subject is None else subject
    if isinstance(corr.person, str) and subject == corr.person:
        return subject
    raise DataError(
        "The `person` of gee.Periods is the subject who drops out. Leave out `subject`."
    )
