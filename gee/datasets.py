"""Classic longitudinal studies, for examples and tests."""

import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

from gee.base.options import choose

__all__ = ["describe", "load", "names"]

_PACKAGE = Path(__file__).parent
# A wheel carries the files inside the package; a checkout keeps them beside it.
_FOLDER = (
    _PACKAGE / "_datasets" if (_PACKAGE / "_datasets").is_dir() else _PACKAGE.parent / "datasets"
)


def names() -> list[str]:
    """The studies that `load` knows."""
    return list(_catalogue())


def load(name: str) -> pd.DataFrame:
    """A study in long form, with one row a subject and visit. Factors are Categoricals."""
    name = choose("name", name, names())
    levels = _catalogue()[name].get("levels", {})
    dtypes = {column: pd.CategoricalDtype(order) for column, order in levels.items()}
    return pd.read_csv(_FOLDER / f"{name}.csv", dtype=dtypes)


def describe(name: str) -> str:
    """A study's design, columns, citation and licence."""
    entry = _catalogue()[choose("name", name, names())]
    columns = [f"  {column}: {meaning}" for column, meaning in entry["columns"].items()]
    credit = [f"{key.capitalize()}: {entry[key]}" for key in ("citation", "source", "licence")]
    return "\n".join([entry["about"], *columns, *credit])


def _catalogue() -> dict[str, Any]:
    return tomllib.loads((_FOLDER / "catalogue.toml").read_text(encoding="utf-8"))
