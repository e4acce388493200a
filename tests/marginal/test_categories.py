"""Ordinal and nominal outcomes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside import COMPUTED, read
from panels import panel
from scipy import special

import gee

KOCH = read("koch.csv")


def fit(data, family, formula="y ~ arm + x", **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t", "family": family, **options})


def test_independence_matches_maximum_likelihood_in_r():
    result = gee.fit("y ~ trt + day", KOCH, groups="cluster", family="nominal", cov="naive")
    assert_allclose(result.params, COMPUTED["nominal"]["params"], rtol=1e-6)
    assert_allclose(result.se, COMPUTED["nominal"]["se"], rtol=1e-6)
    for link in ("probit", "cloglog"):
        result = gee.fit("y ~ trt + day", KOCH, groups="cluster", family="ordinal", link=link)
        assert_allclose(result.params, COMPUTED["ordinal"][link], rtol=1e-6)


@pytest.mark.parametrize(("family", "signs"), [("ordinal", [-1, 1, 1]), ("nominal", [1, 1, 1])])
def test_two_categories_are_logistic_regression(family, signs):
    data, offset = panel(family="binomial"), "o" if family == "ordinal" else None
    ours, plain = (
        fit(data, each, weights="w", weight_kind="precision", offset=offset)
        for each in (family, "binomial")
    )
    assert_allclose(
        [ours.params * signs, ours.se, ours.df], [plain.params, plain.se, plain.df], 1e-6
    )


def probabilities(family, x, beta):
    if family == "ordinal":
        return np.diff(
            special.expit(beta[:2] - (x[:, 1:] @ beta[2:])[:, None]), prepend=0, append=1
        )
    return special.softmax(np.c_[np.zeros(len(x)), x @ beta.reshape(2, -1).T], axis=1)


@pytest.mark.parametrize("family", ["ordinal", "nominal"])
def test_exchangeable_solves_the_dense_equation(family):
    data = panel(1, 50, 4, 0.25, family)
    result = fit(data, family, corr="exchangeable", cov="robust")
    local = np.resize(result.alpha, 3)[[[0, 1], [1, 2]]]
    odds = np.pad(np.log(local).cumsum(axis=0).cumsum(axis=1), (1, 0))
    beta, bread, scores = result.params.values, 0, []
    for _, rows in data.groupby("id"):
        x = np.c_[np.ones(len(rows)), rows["arm"] == "drug", rows["x"]]
        pi = probabilities(family, x, beta)
        v = np.diag(pi.ravel()) - np.kron(np.eye(len(x)), np.ones((3, 3))) * np.outer(pi, pi)
        for s, t in combinations(range(len(x)), 2):
            table = np.exp(odds)
            for _ in range(200):
                table *= (pi[s] / table.sum(axis=1))[:, None]
                table *= pi[t] / table.sum(axis=0)
            v[3 * s : 3 * s + 3, 3 * t : 3 * t + 3] = table - np.outer(pi[s], pi[t])
        inverse = np.linalg.pinv(np.triu(v) + np.triu(v, 1).T, rcond=1e-10)
        steps = 1e-6 * np.eye(len(beta))
        d = [probabilities(family, x, beta + h) - probabilities(family, x, beta - h) for h in steps]
        d = np.reshape(d, (len(beta), -1)) / 2e-6
        bread = bread + d @ inverse @ d.T
        scores.append(d @ inverse @ (np.eye(3)[rows["y"] - 1] - pi).ravel())
    shifts = np.linalg.solve(bread, np.transpose(scores))
    assert_allclose(shifts.sum(axis=1), 0, atol=1e-6)
    assert_allclose(result.cov, shifts @ shifts.T, rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "scores"), [("ordinal", [-1, 0, 1]), ("nominal", [0.2, 1, -0.6])]
)
def test_odds_ratios_are_recovered(family, scores):
    table = np.exp(np.outer(scores, scores))
    cells = np.random.default_rng(0).choice(9, 20_000, p=table.ravel() / table.sum())
    data = pd.DataFrame({"y": np.c_[cells // 3, cells % 3].ravel(), "id": np.arange(40_000) // 2})
    result = fit(data, family, "y ~ 1", time=None, corr="exchangeable")
    expected = np.outer(np.diff(scores), np.diff(scores))[np.triu_indices(2)]
    assert_allclose(np.log(np.resize(result.alpha, 3)), expected, atol=0.12)


@pytest.mark.parametrize("corr", ["independence", "exchangeable"])
@pytest.mark.parametrize("seed", range(3))
def test_relabelling_nominal_categories_changes_no_probability(corr, seed):
    data, names = panel(seed, 60, family="nominal"), {1: "pear", 2: "apple", 3: "fig"}
    first, second = (
        fit(d, "nominal", corr=corr) for d in (data, data.assign(y=data["y"].map(names)))
    )
    assert_allclose(second.fitted[list(names.values())], first.fitted, atol=1e-7)
    assert_allclose(second.anova()["chi2"], first.anova()["chi2"], rtol=1e-5)


def test_outputs_refer_to_the_users_rows_and_labels():
    order, data = ["low", "mid", "high"], panel(family="ordinal")
    data["y"] = np.array(order)[data["y"] - 1]
    data.loc[2, "x"] = np.nan
    with pytest.raises(gee.DataError, match="no stated order"):
        fit(data, "ordinal")
    result = fit(data, gee.Ordinal(order))
    ordered = data.assign(y=pd.Categorical(data["y"], order, ordered=True))
    assert_allclose(fit(ordered, "ordinal").params, result.params)
    assert (result.n_obs, result.n_dropped) == (len(data) - 1, 1)
    assert result.fitted.columns.tolist() == order and result.fitted.loc[2].isna().all()
    assert_allclose(result.residuals().drop(2).sum(axis=1), 0, atol=1e-12)
    predicted = result.predict(data.assign(arm="drug")).drop(2)
    means = result.means("arm").tidy().query("arm == 'drug'").set_index("category")
    assert_allclose(means["estimate"], predicted.groupby("category")["estimate"].mean()[order])
    assert_allclose(result.means("arm").contrast().params.sum(), 0, atol=1e-12)


@pytest.mark.parametrize("family", ["ordinal", "nominal"])
def test_raw_years_give_the_centred_fit(family):
    data = panel(family=family).assign(year=lambda d: d["t"] + 2018)
    raw, centred = (fit(data, family, f"y ~ {t} + I({t}**2)") for t in ("year", "t"))
    pd.testing.assert_frame_equal(raw.predict(), centred.predict(), rtol=1e-6)


def test_proportional_odds_test_holds_its_level_and_has_power():
    p_values = [
        fit(panel(seed, 100, 3, family="ordinal"), "ordinal").proportional_odds_test().p_value
        for seed in range(100)
    ]
    assert 0.35 < np.mean(p_values) < 0.65 and np.mean(np.less(p_values, 0.05)) <= 0.1
    data = panel(0, 100, 3, family="ordinal")
    data.loc[(data["arm"] == "drug") & (data["x"] > 0), "y"] = 2
    test = fit(data, "ordinal").proportional_odds_test()
    assert test.df_num == 2 and test.p_value < 1e-3


@pytest.mark.parametrize(("family", "kept"), [("ordinal", [3]), ("nominal", [1, 3])])
def test_separation_names_the_term(family, kept):
    data = panel(family=family)
    data = data[(data["arm"] == "control") | data["y"].isin(kept)]
    with pytest.raises(gee.SeparationError, match=r"arm\[T.drug\]"):
        fit(data, family, corr="exchangeable")


@pytest.mark.parametrize("family", ["ordinal", "nominal"])
def test_outcomes_that_never_change_get_a_valid_association(family):
    data = panel(family=family)
    data["y"] = data.groupby("id")["y"].transform("first")
    with pytest.warns(gee.GEEWarning, match="nearly singular"):
        assert fit(data, family, "y ~ x", corr="exchangeable").se.notnull().all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corr": "ar1"}, "'ar1' is not defined"),
        ({"link": "probit"}, "takes the links 'logit'"),
        ({"penalty": "firth"}, "binary and count"),
        ({"offset": "o"}, "no meaning"),
    ],
)
def test_undefined_pairs_say_so(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(panel(family="nominal"), "nominal", **options)
