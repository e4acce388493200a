"""Weights for a treatment that changes over time."""

import numpy as np
import pandas as pd
import pytest
from cohorts import Logit, assert_refits_agree, assert_stacked, stacked_fit, treated_over_time
from numpy.testing import assert_allclose

import gee


def fit(data, formula="y ~ dose + t", model="a ~ sick + prev", weights=None, **options):
    weights = gee.Propensity(model, **{"cumulative": True} | (weights or {}))
    options = {"groups": "id", "time": "t", "cov": "robust"} | options
    return gee.fit(formula, data, weights=weights, **options)


def so_far(data, factors):
    return pd.Series(factors, data.index).groupby(data["id"]).cumprod().to_numpy()


def test_the_user_says_whether_weights_multiply():
    data = treated_over_time()
    with pytest.raises(gee.DataError, match=r"a changes over t.*cumulative=True.*cumulative=False"):
        fit(data, weights={"cumulative": None})
    model = Logit("sick + prev", data)
    by_row = stacked_fit(data, "dose + t", [model], lambda gamma: 1 / model.own(gamma))
    assert_stacked(fit(data, weights={"cumulative": False}), *by_row)
    assert_stacked(fit(data, weights={"cumulative": None}, time=None), *by_row)
    with pytest.raises(gee.DataError, match="Use corr='independence'"):
        fit(data, corr="ar1")


@pytest.mark.filterwarnings("ignore:`truncate` caps the weights")
@pytest.mark.parametrize("cap", [None, 2.0])
def test_stabilised_weights_multiply_in_the_order_of_time(cap):
    data = treated_over_time()
    models = [Logit("sick + prev", data), Logit("prev", data)]

    def weigh(below, above):
        return np.minimum(so_far(data, models[1].own(above) / models[0].own(below)), cap or np.inf)

    result = fit(
        data.sample(frac=1, random_state=0), weights={"numerator": "~ prev", "truncate": cap}
    )
    assert_stacked(result, *stacked_fit(data, "dose + t", models, weigh))


def test_they_remove_the_bias_that_adjusting_cannot():
    data = treated_over_time(subjects=20_000, leaving=True)
    weighted = fit(data, weights={"numerator": "~ lag(a)"}, dropout="~ lag(y)")
    adjusted = gee.fit("y ~ dose + t + sick", data, groups="id")
    errors = [((each.params - 1) / each.se).sel(term="dose") for each in (weighted, adjusted)]
    assert abs(errors[0]) < 2.5 and abs(errors[1]) > 10


def test_a_lag_is_untreated_before_the_first_visit_which_has_its_own_intercept():
    data = treated_over_time()
    data["last"] = data.groupby("id")["y"].shift(fill_value=0)
    pairs = {"lag(a) * sick": "prev * sick + I(t == 0)", "lag(y) + C(t)": "last + C(t)"}
    for lagged, plain in pairs.items():
        results = [fit(data, model=f"a ~ {each}") for each in (lagged, plain)]
        pd.testing.assert_frame_equal(results[0].tidy(), results[1].tidy())
    assert results[0].propensity_model.n_obs == len(data)


def test_visits_without_an_outcome_still_count_in_the_history():
    data = treated_over_time()
    final = fit(data.assign(y=data["y"].where(data["t"] == 2)), "y ~ dose")
    assert_allclose(final.propensity_weights.dropna(), fit(data).propensity_weights[data["t"] == 2])
    lagged = fit(data, "y ~ a + lag(a)").propensity_weights
    assert_allclose(lagged.dropna(), fit(data).propensity_weights[data["t"] > 0])


@pytest.mark.parametrize("column", ["sick", "a"])
def test_a_gap_ends_a_subjects_history(column):
    data = treated_over_time()
    gappy = data.assign(**{column: data[column].mask((data["id"] < 9) & (data["t"] == 1))})
    result = fit(gappy, "y ~ a")
    cut = fit(data[(data["id"] >= 9) | (data["t"] == 0)], "y ~ a")
    pd.testing.assert_frame_equal(result.tidy(), cut.tidy())
    assert "an earlier treatment or confounder missing: 9" in " ".join(str(result).split())


def test_a_treatment_that_is_never_stopped_and_a_visit_at_which_nobody_has_it():
    data = treated_over_time(subjects=300, visits=4)
    data["a"] = (data["a"] * (data["t"] > 0)).groupby(data["id"]).cummax()
    data["prev"] = data.groupby("id")["a"].shift(fill_value=0)
    result = fit(data, model="a ~ sick + lag(a)", cov="auto")
    at_risk = data[(data["prev"] == 0) & (data["t"] > 0)]
    chance = gee.fit("a ~ sick", at_risk, groups=None, family="binomial").fitted
    factors = (1 / chance.where(at_risk["a"] == 1, 1 - chance)).reindex(data.index, fill_value=1)
    assert_allclose(result.propensity_weights, so_far(data, factors), rtol=1e-5)
    model = Logit("sick", data, data.index.isin(at_risk.index))
    expected = stacked_fit(
        data, "dose + t", [model], lambda g: so_far(data, model.own(g) ** -(1.0 * model.rows))
    )
    assert_allclose(result.with_cov("robust").cov, expected[1].T @ expected[1], rtol=1e-4)
    assert_allclose(result.se, result.with_cov("robust").se, rtol=0.1)
    assert result.balance()["term"].tolist() == ["sick"]


def test_the_numerator_may_hold_the_history_but_no_confounder():
    data = treated_over_time()
    for allowed in ("~ prev + C(t)", "~ lag(a) + lag(a, 2)", "a ~ 1"):
        assert fit(data, "y ~ dose", weights={"numerator": allowed}).n_obs == len(data)
    for confounder in ("sick", "lag(y)", "id"):
        with pytest.raises(gee.DataError, match="The numerator has"):
            fit(data, weights={"numerator": f"~ prev + {confounder}"})


def completed(data):
    """Every scheduled row, with `seen` and whether the subject was `at_risk` of leaving."""
    grid = pd.MultiIndex.from_product([data["id"].unique(), range(3)], names=["id", "t"])
    full = data.set_index(["id", "t"]).reindex(grid).reset_index()
    last = full.groupby("id")["y"].shift()
    return full.assign(seen=full["y"].notna(), at_risk=last.notna(), last=last.fillna(0))


def test_with_dropout_all_three_models_are_stacked():
    data = treated_over_time(leaving=True)
    full = completed(data).fillna(0)
    models = [
        Logit("sick + prev", full, full["seen"]),
        Logit("last", full, full["at_risk"], "seen"),
    ]

    def staying(gamma):
        return full["seen"] / so_far(full, np.where(full["at_risk"], models[1].own(gamma), 1))

    def weigh(treating, stay):
        return staying(stay) / so_far(full, models[0].own(treating))

    def averaged(b, means, _, stay):
        return [staying(stay) * (b[0] + b[2] * full["t"] - means[0])]

    result = fit(data, dropout="~ lag(y)")
    assert_stacked(result, *stacked_fit(full, "dose + t", models, weigh))
    over_visits = stacked_fit(full, "dose + t", models, weigh, averaged, 1)
    assert_stacked(result.means(at={"dose": 0}), *over_visits)
    assert_allclose(result.means(at={"dose": 1, "t": 2}).params, result.params.values @ [1, 1, 2])
    blank = fit(completed(data).ffill().assign(y=completed(data)["y"]), dropout="~ lag(y)")
    pd.testing.assert_frame_equal(blank.tidy(), result.tidy())
    assert result.propensity_weights.index.equals(data.index)


def test_a_treatment_that_decides_who_stays_is_modelled_on_all_at_risk():
    data = treated_over_time()
    leaves = np.random.default_rng(1).random(len(data)) < 0.1 + 0.3 * data["a"]
    data["y"] = data["y"].mask((leaves & (data["t"] > 0)).groupby(data["id"]).cummax())
    result = fit(data, dropout="~ a")
    assert result.propensity_model.n_obs == 150 + result.dropout_model.n_obs > result.n_obs


@pytest.mark.parametrize("level", ["observation", "subject"])
def test_dropout_goes_with_the_users_own_changing_weights(level):
    data = treated_over_time(leaving=True)
    both = fit(data, dropout=gee.Dropout("~ lag(y)", level))
    options = {"groups": "id", "time": "t", "weights": both.propensity_weights, "cov": "md"}
    own = gee.fit("y ~ dose + t", data, dropout=gee.Dropout("~ lag(y)", level), **options)
    assert_allclose(own.params, both.params, rtol=1e-6)
    assert_refits_agree(own)


def test_with_dropout_nothing_is_left_out_silently():
    data = treated_over_time(leaving=True)
    gappy = data.assign(
        sick=data["sick"].mask(data.index == 1), dose=data["dose"].mask(data.index == 1)
    )
    with pytest.raises(gee.DataError, match="treatment model needs sick"):
        fit(gappy, "y ~ t", dropout="~ lag(y)")
    with pytest.raises(gee.DataError, match="'dose' at every visit with an outcome"):
        fit(gappy, dropout="~ lag(y)")
    with pytest.raises(gee.DataError, match=r"shift\(fill_value=0\)"):
        fit(data, "y ~ a + lag(a)", dropout="~ lag(y)")


def test_a_confounder_that_changes_belongs_in_neither_the_numerator_nor_the_outcome_model():
    data = treated_over_time()
    with pytest.raises(gee.DataError, match="numerator has 'sick', which changes over time"):
        fit(data, "y ~ dose + sick", weights={"numerator": "~ sick + prev"})
    with pytest.raises(gee.DataError, match="adjusts for 'sick', which changes over time"):
        fit(data, "y ~ dose + sick")
    aging = data.assign(age=40 + data["id"] % 30 + 0.1 * data["t"] ** 2)
    assert not fit(aging, "y ~ dose + age", "a ~ sick + prev + age").warnings
    with pytest.raises(gee.DataError, match=r"has the outcome y.*write lag\(y\)"):
        fit(data, model="a ~ sick + y")


def test_a_history_in_the_numerator_needs_one_in_the_outcome_model():
    data = treated_over_time()
    with pytest.raises(gee.DataError, match="'prev', but the outcome model has no earlier"):
        fit(data, "y ~ a + t", weights={"numerator": "~ prev"})
    for formula, numerator in [("y ~ a + prev", "~ prev"), ("y ~ a + t", "~ t")]:
        assert not fit(data, formula, weights={"numerator": numerator}).warnings


def test_the_footnote_says_how_the_weights_were_made():
    weights = {"numerator": "~ lag(a)", "truncate": 3}
    result = fit(treated_over_time(), model="a ~ sick + lag(a)", weights=weights)
    notes = " ".join(str(gee.table(result)).split())
    assert "weighted for a given sick and lag(a), for the effect in everyone" in notes
    assert "multiplied over visits, stabilised and capped at 3." in notes
