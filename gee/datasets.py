"""Classic studies, for examples and tests."""

import tomllib
from pathlib import Path
from typing import NotRequired, TypedDict

import pandas as pd

from gee.base.options import choose

__all__ = ["describe", "load", "names"]

_PACKAGE = Path(__file__).parent
# A wheel carries the files inside the package; a checkout keeps them beside it.
_IN_WHEEL = _PACKAGE / "_datasets"
_FOLDER = _IN_WHEEL if _IN_WHEEL.is_dir() else _PACKAGE.parent / "datasets"


class _Entry(TypedDict):
    about: str
    columns: dict[str, str]
    levels: NotRequired[dict[str, list[str]]]
    citation: str
    source: str
    licence: str


def names() -> list[str]:
    """The studies that `load` knows."""
    return list(_catalogue())


def load(name: str) -> pd.DataFrame:
    """A study, in long form if it has visits. Factors are Categoricals."""
    name = choose("name", name, names())
    levels = _catalogue()[name].get("levels", {})
    dtypes = {column: pd.CategoricalDtype(order) for column, order in levels.items()}
    return pd.read_csv(_FOLDER / f"{name}.csv", dtype=dtypes)


def describe(name: str) -> str:
    """A study's design, columns, citation and licence."""
    entry = _catalogue()[choose("name", name, names())]
    columns = [f"  {column}: {meaning}" for column, meaning in entry["columns"].items()]
    credit = [
        f"Citation: {entry['citation']}",
        f"Source: {entry['source']}",
        f"Licence: {entry['licence']}",
    ]
    return "\n".join([entry["about"], *columns, *credit])


def _catalogue() -> dict[str, _Entry]:
    return tomllib.loads((_FOLDER / "catalogue.toml").read_text(encoding="utf-8"))
