"""The unit of distance between periods, for a correlation that decays."""

import numpy as np
import pandas as pd

TICKS = 60  # Positions are whole numbers, with so many to the shortest step between two periods.


def periods_in_a_step(periods: pd.Index) -> float:
    """The shortest step is one period, unless the periods are numbered from 1, as in 1, 3, 5."""
    if len(periods) < 2 or periods.dtype.kind not in "iuf":
        return 1.0
    numbers = periods.to_numpy(float)
    is_numbered = numbers[0] == 1 and (numbers == numbers.round()).all()
    return max(float(np.diff(numbers).min()), 1.0) if is_numbered else 1.0
