import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from wedges import FORMULA, STRUCTURES, columns, fit, matrix, wedge

import gee

WHOLE = wedge(4, 12, lost=0).sort_index()
WHOLE["id"] = 100 * WHOLE["cluster"] + WHOLE["person"]
LAST = WHOLE["id"] * 7 % 5 + 1 + 4 * (WHOLE["person"] == 1)
SEEN = WHOLE[WHOLE["period"] <= LAST]


def test_missingness_counts_subjects():
    result = gee.missingness(SEEN, "y", groups="cluster", subject="person", time="period")
    assert str(result) == str(gee.missingness(SEEN, "y", groups="id", time="period"))
    with pytest.raises(gee.DataError, match="name them in `subject`"):
        gee.missingness(SEEN, "y", groups="cluster", time="period")


def test_weights_follow_the_subject_and_the_sandwich_the_cluster():
    options = {"time": "period", "cov": "robust"}
    alone = gee.fit(
        FORMULA, SEEN.assign(treat=SEEN["id"] % 2), groups="id", dropout="~ lag(y)", **options
    )
    leaving = gee.Dropout("~ lag(y)", subject="person")
    result = fit(SEEN.assign(treat=SEEN["id"] % 2), "independence", dropout=leaving, **options)
    assert_allclose(result.params, alone.params)
    assert result.n_groups == 12
    assert f"{len(SEEN)} seen of {len(WHOLE)} scheduled" in str(result)
    with pytest.raises(gee.DataError, match="subject="):
        fit(SEEN, "independence", dropout="~ lag(y)", **options)


def test_a_cohort_solves_the_weighted_equation_over_its_whole_schedule():
    """A missed visit takes the treatment of its cluster and period."""
    corr = STRUCTURES["cohort"]
    result = fit(SEEN, corr, dropout="~ lag(y)")
    before = WHOLE.groupby("id")["y"].shift()
    intercept, slope = result.dropout_model.params.values
    chance = (
        (1 / (1 + np.exp(-intercept - slope * before))).fillna(1).groupby(WHOLE["id"]).cumprod()
    )
    weights = (WHOLE["period"] <= LAST) / chance
    score = 0
    for _, rows in WHOLE.groupby("cluster"):
        x = columns(rows)
        residuals = (rows["y"] - x @ result.params.values) * weights[rows.index]
        score += x.T @ np.linalg.solve(matrix("cohort", rows, corr.alpha), residuals)
    assert_allclose(score, 0, atol=1e-6)


def test_lag_follows_the_person():
    data = WHOLE.assign(before=WHOLE.groupby("id")["x"].shift())
    corr = STRUCTURES["cohort"]
    result = fit(data, corr, "y ~ lag(x)")
    assert_allclose(result.params, fit(data, corr, "y ~ before").params)
    predicted = result.predict(data)["estimate"]
    pd.testing.assert_series_equal(predicted, result.fitted, check_names=False)
