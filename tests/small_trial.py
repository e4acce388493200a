"""A clean study of 60 subjects at 5 visits, and checks that the data tests share."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gee


def trial(subjects=60, seed=0):
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(1, subjects + 1), 5)
    size, treat = len(ids), ids % 2
    x = rng.normal(size=size).round(3)
    eta = 0.4 * treat + 0.5 * x + rng.normal(size=subjects)[ids - 1]
    return pd.DataFrame(
        {
            "id": ids,
            "visit": np.tile(np.arange(1, 6), subjects),
            "treat": treat,
            "x": x,
            "dose": rng.uniform(1, 9, size).round(2),
            "site": rng.choice(["east", "north", "west"], size),
            "sex": np.where(ids % 3, "f", "m"),
            "y": (eta + rng.normal(size=size)).round(3),
            "event": (eta + rng.logistic(size=size) > 0).astype(int),
            "count": rng.poisson(np.exp(eta / 2)),
        }
    )


def fit(data, formula="y ~ treat + x", **options):
    defaults = {"groups": "id", "corr": "exchangeable", "cov": "robust"}
    return gee.fit(formula, data, **defaults | options)


def fit_ar1(data, formula="y ~ treat + x", **options):
    return fit(data, formula, **{"corr": "ar1", "time": "visit"} | options)


def terms(result):
    return result.params["term"].values.tolist()


def assert_same(result, expected):
    assert (result.n_obs, result.n_groups) == (expected.n_obs, expected.n_groups)
    assert_allclose(result.params, expected.params, rtol=1e-7, atol=1e-9)
    assert_allclose(result.se, expected.se, rtol=1e-7)
    assert_allclose(result.alpha, expected.alpha, rtol=1e-7, atol=1e-9)


def assert_refused(pattern, *arguments, **options):
    with pytest.raises(gee.DataError, match=pattern):
        fit(*arguments, **options)


def with_value(data, column, rows, value):
    """A copy in which the column has `value` at those positions."""
    is_text = isinstance(value, str) or pd.api.types.is_string_dtype(data[column].dtype)
    kind = object if is_text else float
    values = data[column].to_numpy(kind, copy=True)
    values[rows] = value
    return data.assign(**{column: values})


def dense_step(result, data, correlation):
    """The Fisher step of y ~ treat + x at the estimate, one cluster at a time: zero at a root."""
    score, information = np.zeros(3), np.zeros((3, 3))
    for _, rows in data.dropna().groupby("id"):
        x = np.column_stack([np.ones(len(rows)), rows["treat"], rows["x"]])
        weighted = np.linalg.solve(correlation(rows["visit"].to_numpy()), x).T
        score += weighted @ (rows["y"].to_numpy() - x @ result.params.values)
        information += weighted @ x
    return np.linalg.solve(information, score)
