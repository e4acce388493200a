"""What the user chose in a fit, in a form that can be compared and described."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from gee.correlation.structure import Association
from gee.families.links import Link
from gee.families.names import AnyFamily


@dataclass(frozen=True, eq=False, kw_only=True)
class Specification:
    """Arguments by their names in `gee.fit`. `options` are those of other estimators and features.

    The terms are left to the parameters' names, so that two spellings of a formula are the same.
    """

    estimator: str
    outcome: tuple[str, ...] = ()
    event: str = ""
    curve: str | None = None
    offsets: tuple[str, ...] = ()
    family: AnyFamily | None = None
    link: Link | None = None
    corr: Association | None = None
    dispersion: float | str | None = None
    convention: str | None = None
    penalty: str | None = None
    groups: tuple[str, ...] = ()
    crossed: bool = False
    strata: str | None = None
    time: str | None = None
    weights: str | None = None
    weight_kind: str | None = None
    offset: str | None = None
    exposure: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def first_difference(self, other: "Specification") -> tuple[str, Any, Any] | None:
        """An argument in which the two differ, with this value and the other."""
        ours = self.comparable()
        theirs = other.comparable()
        for name in ours | theirs:
            if ours.get(name) != theirs.get(name):
                return name, ours.get(name), theirs.get(name)
        return None

    def comparable(self) -> dict[str, Any]:
        """Each argument as a plain value."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        options = values.pop("options")
        return {name: _plain(value) for name, value in {**values, **options}.items()}


def _plain(value: Any) -> Any:
    """A family, link or structure as its name and settings."""
    if not isinstance(value, AnyFamily | Link | Association):
        return value
    given = {
        name: each for name, each in vars(value).items() if each is not None and name != "name"
    }
    settings = ", ".join(f"{name}={np.asarray(each).tolist()}" for name, each in given.items())
    name = type(value).__name__ if value.name == "custom" else value.name
    return f"{name} ({settings})" if settings else name
