"""A trial's analysis from its data as exported: baseline rows, overall means and ratios."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from panels import panel

import gee

DATA = gee.datasets.load("antidepressant").assign(severe=lambda d: d["baseline"] >= 20)
VISITS = {"groups": "subject", "time": "week"}
FORMULA = "change ~ (treat * severe + baseline) * C(week)"
FIT = gee.mmrm(FORMULA, DATA, **VISITS)


def with_baseline_rows(change):
    return pd.concat([DATA.query("week == 1").assign(week=0, change=change), DATA])


def test_a_visit_with_no_outcomes_is_not_missed():
    data = with_baseline_rows(np.nan)
    found, clean = (gee.missingness(each, "change", **VISITS) for each in (data, DATA))
    assert str(found) == str(clean)
    with pytest.raises(gee.DataError, match="Nobody has an outcome at week = 0"):
        gee.fit(FORMULA, data, dropout=gee.Dropout("~ treat", gaps="cut"), **VISITS)


@pytest.mark.parametrize("equal_variances", [False, True])
def test_a_change_of_zero_at_baseline_is_refused(equal_variances):
    options = {"corr": "exchangeable", "equal_variances": equal_variances, **VISITS}
    with pytest.raises(gee.ConvergenceError, match="visit 0: every outcome is 0"):
        gee.mmrm("change ~ baseline + treat * C(week)", with_baseline_rows(0), **options)


@pytest.mark.parametrize(
    ("options", "subjects"),
    [({}, "week > 0"), ({"population": "week >= 4"}, "week >= 4"), ({"over": "severe"}, "severe")],
)
def test_one_mean_counts_the_visits_alike(options, subjects):
    rows = DATA.query(subjects)
    everyone = rows.drop_duplicates("subject").drop(columns="week")
    planned = everyone.merge(rows[["week"]].drop_duplicates(), how="cross")
    expected = FIT.means("treat", population=planned)
    found = FIT.means("treat", covariates="fixed", **options)
    for column in ("estimate", "std_error", "df"):
        assert_allclose(found.tidy()[column][-2:], expected.tidy()[column])
    assert "equally over the visits" in " ".join(str(gee.table(found)).split())


def test_it_is_the_mean_of_the_visits_wherever_it_is_used():
    overall = FIT.means("treat").contrast()
    expected = FIT.means("treat", by="week").contrast().contrast([0.25] * 4)
    for column in ("estimate", "std_error", "df"):
        assert_allclose(overall.tidy()[column], expected.tidy()[column])
    assert_allclose(FIT.subgroups("treat", by="severe").params[0], overall.params)
    assert_allclose(pickle.loads(pickle.dumps(FIT)).means("treat").contrast().se, overall.se)
    spread = gee.mmrm(FORMULA, dd.from_pandas(DATA.query("subject > 0"), 1), **VISITS)
    assert_allclose(spread.means("treat").contrast().se, overall.se, rtol=1e-6)

    by_week = FIT.slopes("baseline", by="week").params
    assert_allclose(FIT.slopes("baseline").params, by_week.mean())
    draws = FIT.params.expand_dims(chain=1, draw=3).to_dataset(name="beta")
    drawn = FIT.means("treat", covariates="fixed", draws=draws).to_dataarray().squeeze()
    assert_allclose(drawn[0], FIT.means("treat").params)


def test_a_ratio_stands_beside_geometric_means_of_the_amount():
    data = DATA.assign(score=DATA["baseline"] + DATA["change"] + 1)
    means = gee.mmrm("log(score) ~ treat * C(week)", data, **VISITS).means("treat", by="week")
    ratios = means.contrast(effect="ratio")
    assert str(gee.table(means, ratios)) == str(gee.table(means, ratios, exponentiate=True))
    assert "Geometric mean" not in str(gee.table(means, ratios, exponentiate=False))
    assert str(ratios).startswith("Ratios of geometric means for score by")
    axes = means.plot(ax=Figure().subplots(), exponentiate=True, labels={"score": "HAMD"})
    assert axes.get_ylabel().startswith("Geometric mean of HAMD")


def test_an_ordinal_outcome_has_one_odds_ratio_at_each_visit():
    formula = "outcome ~ C(day) + C(day):treat"
    fit = gee.fit(
        formula, gee.datasets.load("koch"), groups="subject", time="day", family="ordinal"
    )
    logits = fit.means("treat", by="day", scale="link", covariates="fixed")
    ratios = logits.contrast(effect="odds_ratio")
    columns = ["estimate", "conf_low", "conf_high", "p_value"]
    assert_allclose(ratios.tidy()[columns], fit.tidy(exponentiate=True)[columns][-4:])
    assert "odds ratio for a higher category" in str(gee.table(ratios))
    assert ratios.contrast().tidy()["term"].size == 3
    shown = gee.table(logits.contrast(), exponentiate=True).tidy()
    assert_allclose(shown["estimate"][::2], ratios.params)


def test_ratios_and_differences_do_not_share_a_null_line():
    fit = gee.fit("I(change < -5) ~ treat", DATA, family="binomial", **VISITS)
    risks = fit.means("treat")
    both = gee.combine({"RD": risks.contrast(), "OR": risks.contrast(effect="odds_ratio")})
    with pytest.raises(gee.DataError, match="cannot share an axis"):
        both.plot(ax=Figure().subplots())
    for name, null in {"RD": 0, "OR": 1}.items():
        for result, terms in [(both, name), (both.select(name), None)]:
            axes = result.plot(ax=Figure().subplots(), terms=terms)
            assert axes.lines[0].get_xdata()[0] == null


def test_welch_df_are_named_only_where_there_are_any():
    data = panel(0, 1_000, 3, 0, "gaussian")
    means = gee.fit("y ~ arm + x", data, groups="id").means(
        "arm", population="x > x.quantile(0.99)"
    )
    assert np.isfinite(means.df).all()
    assert "Welch df" in str(means)
    assert np.isinf(means.contrast().df).all()
    for text in (str(means.contrast()), " ".join(str(gee.table(means.contrast())).split())):
        assert "normal quantiles" in text
        assert "Welch" not in text
