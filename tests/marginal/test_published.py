"""Against output that others have published from SAS and Stata."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gee

STATA_STOPS = {"rtol": 1e-6, "atol": 1e-6}  # Its iterations end at a change of 1e-6 (|b| + 1).
DATA = gee.datasets.load("respiratory")
OPTIONS = {"groups": "subject", "time": "visit", "family": "binomial", "cov": "robust"}


def test_sas_proc_gee():
    """From the PHUSE CAMIS project's comparison of SAS and R."""
    table = gee.fit("outcome ~ treat * C(visit)", DATA, **OPTIONS).tidy()[:2]
    published = [[-0.0351, 0.2649], [0.8128, 0.3950]]
    assert_allclose(table[["estimate", "std_error"]], published, atol=5e-5, rtol=0)


def test_sas_genmod_qic():
    """From the SAS/STAT 13.2 User's Guide, GENMOD examples 43.5 and 43.6."""
    formula = "outcome ~ treat + C(center) + sex + age + baseline"
    result = gee.fit(formula, DATA, corr="unstructured", **OPTIONS)
    assert gee.compare([result], dispersion=1)["qic"].item() == pytest.approx(512.34, abs=5e-3)


def as_stata(data, **options):
    result = gee.fit("y ~ x", data, groups="id", convention="geepack", cov="robust", **options)
    return result.params, result.se * np.sqrt(result.n_groups / (result.n_groups - 1))


def test_stata_xtgee_with_weights():
    """Data and output as recorded in statsmodels 0.15: `test_weighted`, in its test_gee.py."""
    data = {
        "y": [1, 2, 3, 2, 3, 4, 3, 4, 5, 4, 5, 6, 5, 6, 7, 6, 7, 8, 7, 8],
        "x": np.repeat([1, 2, 3, 4, 3], 4),
        "id": np.repeat(np.arange(8), [2, 4, 2, 2, 4, 2, 2, 2]),
        "w": np.repeat([1, 2], 10),
    }
    params, se = as_stata(data, weights="w")
    assert_allclose(params, [1.247573, 1.436893], **STATA_STOPS)
    assert_allclose(se, [0.895366, 0.3425498], **STATA_STOPS)


def test_stata_xtgee_stationary():
    """`corr(stationary 2) vce(robust)`, from `test_stationary_grid` in the same file."""
    data = {
        "y": [4, 2, 3, 1, 4, 5, 6, 7, 8, 3, 2, 4],
        "x": [2, 3, 1, 4, 3, 2, 5, 4, 5, 6, 3, 2],
        "id": np.repeat(np.arange(4), 3),
    }
    params, se = as_stata(data, corr="toeplitz")
    assert_allclose(params, [4.463968, -0.0386674], **STATA_STOPS)
    assert_allclose(se, [0.5217202, 0.2800333], **STATA_STOPS)
