"""A summary of very many clusters leaves the interval of α until it is asked for."""

import pandas as pd
import pytest
from panels import panel

import gee


@pytest.mark.parametrize(
    ("formula", "family"), [("y ~ x", "gaussian"), ("cbind(y, 3 - y) ~ x", "binomial")]
)
def test_the_summary_points_to_the_same_interval(monkeypatch, formula, family):
    data = panel(family=family)
    options = {"groups": "id", "family": family, "corr": "exchangeable"}
    few = gee.fit(formula, data, **options)
    assert "95% CI" in str(few)
    for module in ("correlation", "counts"):
        monkeypatch.setattr(f"gee.results.working.{module}.MANY_CLUSTERS", 10)
    many = gee.fit(formula, data, **options)
    assert "see alpha_estimates()" in str(many)
    pd.testing.assert_frame_equal(many.alpha_estimates().tidy(), few.alpha_estimates().tidy())
