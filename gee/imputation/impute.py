"""`gee.impute`."""

from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Seed
from gee.base.cores import borrow_cores
from gee.base.errors import DataError, warn
from gee.base.options import whole_number
from gee.imputation.assumptions import read_delta
from gee.imputation.imputer import Imputer
from gee.imputation.trial import Trial, left_out_warnings, read_trial
from gee.repeated.result import MMRMResult

MAX_IMPUTATIONS = 10_000
MAX_OUTCOMES = 500_000_000  # 4 GB


def impute(
    fit: MMRMResult,
    m: int,
    *,
    arm: str | None = None,
    strategy: Any = "mar",
    reference: Any = None,
    delta: Any = None,
    seed: Seed = None,
) -> list[pd.DataFrame]:
    """Complete the outcome `m` times from an MMRM, with the uncertainty of its parameters.

    Fit any model to each frame, and pass the fits to `gee.pool`. A strategy and a delta start after
    a subject's last visit seen; gaps before it are missing at random.

    Args:
        fit: A result of `gee.mmrm`.
        m: The number of imputations.
        arm: The column of the arms, which a `reference` or a `delta` by arm refers to.
        strategy: `"mar"`, `"jump_to_reference"`, `"copy_reference"` or `"copy_increments"`. To
            choose by subject, name a column or give a dict by id; any not given are `"mar"`.
        reference: The arm that subjects follow after dropout. It too can be a column or a dict.
        delta: What to add to the imputed values: a number for all arms, or a dict by arm of a
            number, a list over the visits or a dict by visit, as in `{"drug": {4: 1, 6: 2}}`.
        seed: Anything that `numpy.random.default_rng` takes.

    Returns:
        Frames with the data's columns, sorted by subject and visit. In a row that was absent, a
        column has a value if it is constant in the subject or fixed by the visit.
    """
    trial, rng = prepare(fit, whole_number("m", m), seed)
    with borrow_cores():
        imputer = Imputer(trial, arm, strategy, reference)
        shift = read_delta(trial, arm, delta)
        warn(*left_out_warnings(trial))
        return [trial.completed(y + shift) for y in imputer.outcomes(m, rng)]


def prepare(fit: MMRMResult, m: int, seed: Seed) -> tuple[Trial, np.random.Generator]:
    if not isinstance(fit, MMRMResult):
        raise DataError(f"Imputation draws from a result of gee.mmrm, not a {type(fit).__name__}.")
    if isinstance(seed, int | float | str):
        whole_number("seed", seed, least=0)
    trial = read_trial(fit.record)
    most = min(MAX_IMPUTATIONS, MAX_OUTCOMES // len(trial.frame))
    if m > most:
        raise DataError(f"m={m:,} is past the limit of {most:,} imputations of these data.")
    return trial, np.random.default_rng(seed)
