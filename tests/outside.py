"""Values from other software, and the data behind them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent / "reference"
CASES = json.loads((FOLDER / "cases.json").read_text("utf-8"))
COMPUTED = json.loads((FOLDER / "computed.json").read_text("utf-8"))


def extras(kind):
    return [c for c in json.loads((FOLDER / "extra.json").read_text("utf-8")) if c["kind"] == kind]


def read(name):
    return pd.read_csv(FOLDER / "data" / name)


def assert_matches(array, expected, rtol=1e-6):
    """A DataArray over `term` against a dict by name."""
    np.testing.assert_allclose(array.sel(term=list(expected)), list(expected.values()), rtol=rtol)


def peers(name):
    return json.loads((FOLDER / f"{name}.json").read_text("utf-8"))
