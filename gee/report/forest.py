"""The forest plot."""

from typing import Any

import pandas as pd


def forest(table: pd.DataFrame, ax: Any, level: float, null: float) -> Any:
    raise NotImplementedError
