"""Weights for dropout."""

import numpy as np
import pandas as pd
import pytest
from cohorts import Logit, stacked_fit, treated_once
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel
from scipy import special

import gee

STAY = "~ lag(y) + arm"


def with_dropout(clusters=60, seed=0, family="gaussian", pull=0.6):
    """Every scheduled row, with NaN from the visit at which a subject leaves."""
    data = panel(seed, clusters, 4, 0, family).sort_values(["id", "t"], ignore_index=True)
    y = data["y"].to_numpy(float).reshape(-1, 4)
    stays = np.random.default_rng(seed + 1).random(y.shape) < special.expit(
        1.6 - pull * (y - y.mean())
    )
    seen = np.cumprod(np.c_[np.ones(clusters), stays[:, :-1]], axis=1).ravel() > 0
    return data.assign(y=data["y"].where(seen))


def fit(data, formula="y ~ arm + t", **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t", "dropout": STAY, **options})


def test_the_equation_spans_all_scheduled_visits():
    data = with_dropout()
    result = fit(
        data, "y ~ arm + x", corr="ar1", weights="w", weight_kind="precision", cov="robust"
    )
    at_risk = data.assign(last=data.groupby("id")["y"].shift(), seen=data["y"].notna())
    stay = gee.fit("seen ~ last + arm", at_risk, groups="id", family="binomial")
    weights = 1 / stay.fitted.fillna(1).groupby(data["id"]).cumprod().where(at_risk["seen"])
    assert_allclose(result.dropout_weights, weights, rtol=1e-7)
    x = np.c_[np.ones(len(data)), data["arm"] == "drug", data["x"]] * np.sqrt(data[["w"]].values)
    residuals = (result.residuals("pearson") * weights).fillna(0).to_numpy().reshape(-1, 4)
    inverse = np.linalg.inv(result.dispersion * result.working_correlation.values)
    scores = np.einsum("kmp,mn,kn->kp", x.reshape(-1, 4, 3), inverse, residuals)
    assert_allclose(scores.sum(axis=0), 0, atol=1e-6)
    adjusted = scores - stay.scores.values @ np.linalg.lstsq(stay.scores.values, scores)[0]
    assert_allclose(result.scores, adjusted, atol=1e-6)
    assert (result.n_obs, result.n_dropped) == (data["y"].count(), data["y"].isna().sum())


@pytest.mark.parametrize("level", ["observation", "subject"])
def test_absent_rows_blank_rows_and_any_order_agree(level):
    data, options = with_dropout(), {"corr": "exchangeable", "cov": "robust"}
    options["dropout"] = gee.Dropout(STAY, level=level)
    data["period"] = pd.Categorical(np.where(data["t"] > 2, "late", "early"))
    expected = fit(data, "y ~ arm + period", **options)
    absent = (
        data.dropna().sample(frac=1, random_state=0).assign(id=lambda d: "s" + d["id"].astype(str))
    )
    blank = data.assign(**{name: data[name].where(data["y"].notna()) for name in ("arm", "period")})
    for other in (absent, blank):
        before = other.copy()
        result = fit(other, "y ~ arm + period", **options)
        pd.testing.assert_frame_equal(other, before)
        pd.testing.assert_frame_equal(result.tidy(), expected.tidy(), rtol=1e-7)
        assert_allclose(result.fitted, expected.fitted[other.index], rtol=1e-7)
        assert_allclose(result.dropout_weights, expected.dropout_weights[other.index], rtol=1e-7)
        everyone = expected.predict(data.assign(arm="drug"))["estimate"].mean()
        assert_allclose(result.means("arm").params[1], everyone, rtol=1e-7)


@pytest.mark.parametrize("level", ["observation", "subject"])
def test_the_jackknife_refits_the_weights_and_kc_lies_below_it(level):
    data, options = with_dropout(24), {"corr": "ar1", "dropout": gee.Dropout(STAY, level)}
    result = fit(data, **options)
    refits = [fit(data[data["id"] != i], cov="robust", **options).params for i in range(24)]
    shifts = np.array(refits) - result.params.values
    jackknife = result.with_cov("jackknife")
    assert_allclose(jackknife.cov, shifts.T @ shifts * 23 / 24, rtol=1e-5)
    assert result.cov_type == "kc" and (result.df < 23).all()
    assert ((result.with_cov("robust").se < result.se) & (result.se < jackknife.se)).all()


def test_weights_remove_the_bias_of_dropout():
    data = with_dropout(20_000, pull=0.7)
    plain, weighted = (fit(data, dropout=each).tidy().iloc[2] for each in (None, STAY))
    assert plain["statistic"] < -10 and abs(weighted["statistic"]) < 2.5


@pytest.mark.filterwarnings("ignore:`truncate` caps the weights")
def test_truncation_caps_the_weights_and_the_sandwich_follows_the_jackknife():
    data = with_dropout(200)
    result = fit(data, dropout=gee.Dropout(STAY, truncate=1.6), cov="robust")
    assert result.dropout_weights.max() == 1.6
    assert_allclose(result.se, result.with_cov("jackknife").se, rtol=0.04)
    capped = fit(data, dropout=gee.Dropout(STAY, truncate=0.9), cov="robust").dropout_weights
    assert_allclose(capped.max(), fit(data).dropout_weights.quantile(0.9))


def test_gaps_are_refused_or_cut_but_never_silently():
    data = with_dropout()
    returning = data.loc[data["y"].notna() & (data["t"] == 4), "id"].to_numpy()[:3]
    gappy = data.assign(y=data["y"].mask(data["id"].isin(returning) & (data["t"] == 2)))
    with pytest.raises(gee.DataError, match=r"3 of 60 subjects come back.*gaps='cut'"):
        fit(gappy)
    with pytest.warns(gee.GEEWarning, match="leaves out 6 observed rows"):
        result = fit(gappy, dropout=gee.Dropout(STAY, gaps="cut"), cov="robust")
    cut = data.assign(y=data["y"].mask(data["id"].isin(returning) & (data["t"] >= 2)))
    assert_allclose(result.cov, fit(cut, cov="robust").cov)
    assert_array_equal(result.fitted.isna(), cut["y"].isna())


def test_a_subject_with_no_baseline_covariate_is_left_out():
    data = with_dropout()
    result = fit(data.assign(arm=data["arm"].mask(data["id"] == 7)), cov="robust")
    assert_allclose(result.cov, fit(data[data["id"] != 7], cov="robust").cov)
    assert result.n_groups == 59


def test_extreme_weights_warn():
    with pytest.warns(gee.GEEWarning, match="weights are extreme"):
        fit(with_dropout(3000, seed=1, pull=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": "y ~ x"}, "need the column 'x' at every scheduled visit"),
        ({"formula": "y ~ lag(y)"}, "Keep lag"),
        ({"dropout": "~ y"}, r"as in lag\(y\)"),
        ({"dropout": "~ x"}, "needs x on every row at risk"),
        ({"dropout": "y ~ arm"}, "no left side"),
        ({"time": None}, "needs `groups` and `time`|needs `time`"),
        ({"time": None, "dropout": "~ arm"}, "needs `time` for the visit, or one row a subject"),
        ({"groups": None}, "needs `groups`"),
        ({"cov": "naive"}, "'naive' is not defined here"),
    ],
)
def test_what_cannot_be_weighted_says_why(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(with_dropout().dropna(), **options)


def test_complete_data_need_no_weights():
    with pytest.raises(gee.DataError, match="No subject drops out"):
        fit(panel(skipped=0))


@pytest.mark.parametrize(
    ("formula", "plain", "options"),
    [
        ("I(k / n) ~ t", "share ~ t", {"weights": "n", "family": "binomial"}),
        ("I(y - n) ~ t + n", "change ~ t + n", {}),
        ("I(y - n) ~ t", "change ~ t", {"dropout": "~ lag(y) + n"}),
    ],
)
def test_a_column_of_the_outcome_can_have_another_use(formula, plain, options):
    data = with_dropout().dropna().eval("n = 14 + id % 5").assign(k=lambda d: d["y"].round())
    data = data.assign(share=data["k"] / data["n"], change=data["y"] - data["n"])
    first, second = (fit(data, f, corr="ar1", cov="robust", **options) for f in (formula, plain))
    pd.testing.assert_frame_equal(first.tidy(), second.tidy())


def test_separation_is_named_and_a_single_event_is_enough():
    data = with_dropout(family="binomial")
    data["y"] *= data["t"] < 4
    with pytest.raises(gee.SeparationError, match=r"C\(t\)\[T.4\].* Merge sparse"):
        fit(data, "y ~ C(t)", family="binomial")
    data.loc[data[data["t"] == 4].dropna().index[0], "y"] = 1
    result = fit(data, "y ~ C(t)", family="binomial")
    assert result.se.notnull().all()


def test_md_is_the_one_step_jackknife_of_both_equations():
    data = with_dropout(150)
    result = fit(data, corr=gee.AR1(0.4), cov="md")
    assert_allclose(result.se * np.sqrt(149 / 150), result.with_cov("jackknife").se, rtol=0.01)


@pytest.mark.parametrize("level", ["observation", "subject"])
@pytest.mark.parametrize("cov", ["auto", "md"])
def test_a_visit_or_an_arm_that_nobody_leaves_has_the_weight_one(level, cov):
    data = panel(0, 40, 4, 0)
    leaves = (data["t"] > 2 + data["id"] // 2 % 4) & (data["arm"] == "drug")
    result = fit(
        data[~leaves], "y ~ arm * C(t)", dropout=gee.Dropout("~ arm * C(t)", level), cov=cov
    )
    assert_allclose(result.dropout_weights[data["arm"] == "control"], 1, atol=1e-6)
    assert result.se.notnull().all()
    if level == "observation":
        plain = gee.fit("y ~ arm * C(t)", data[~leaves], groups="id", cov=cov)
        assert_allclose(result.params, plain.params, atol=1e-6)
        assert_allclose(result.se, plain.se, rtol=0.02)


def test_a_group_that_everyone_leaves_is_refused():
    data = panel(0, 40, 4, 0)
    leaves = (data["t"] > 3 - (data["id"] % 4 == 0)) & (data["arm"] == "drug") | (data["id"] == 0)
    with pytest.raises(gee.SeparationError, match="no chance of staying"):
        fit(data[~leaves | (data["t"] == 1)], dropout="~ arm * C(t)")


@pytest.mark.filterwarnings("ignore:The dropout weights are extreme")
def test_weights_that_cannot_stand_for_those_who_left_are_refused():
    data = with_dropout(3000, pull=2)
    with pytest.raises(gee.DataError, match=r"out of balance.*gee\.mmrm.*cov='robust'"):
        fit(data)
    with pytest.warns(gee.GEEWarning, match="out of balance"):
        fit(data, cov="robust")


@pytest.mark.parametrize("treated", [False, True])
def test_with_one_row_a_subject_the_weights_are_for_having_an_outcome(treated):
    data = treated_once(subjects=400, visits=1)
    chance = special.expit(1.2 + 0.6 * data["age"] - 0.5 * data["a"])
    data["seen"] = 1 * (np.random.default_rng(0).random(len(data)) < chance)
    data["y"] = data["y"].where(data["seen"] == 1)
    models = [Logit("age + a", data, outcome="seen"), Logit("age + sex", data)][: 1 + treated]

    def weigh(*gammas):
        chances = [model.own(gamma) for model, gamma in zip(models, gammas, strict=True)]
        return data["seen"] / np.prod(chances, axis=0)

    root, shifts = stacked_fit(data, "a", models, weigh)
    weights = gee.Propensity("a ~ age + sex") if treated else None
    result = gee.fit("y ~ a", data, groups=None, dropout="~ age + a", weights=weights, cov="robust")
    assert_allclose(result.params, root, rtol=1e-6)
    # Alone, these weights take the expected derivatives, which differ by chance.
    assert_allclose(result.se, np.linalg.norm(shifts, axis=0), rtol=1e-5 if treated else 0.05)
    assert_allclose(result.means("a").params, np.cumsum(root), rtol=1e-6)
    assert result.n_obs == data["seen"].sum()
    whole = gee.Dropout("~ age + a", level="subject")
    same = gee.fit("y ~ a", data, groups=None, dropout=whole, weights=weights, cov="robust")
    assert_allclose(same.cov, result.cov)
    with pytest.raises(gee.DataError, match="has the outcome, which is unknown"):
        gee.fit("y ~ a", data, groups=None, dropout="~ y")
