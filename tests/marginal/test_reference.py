"""Against glmtoolbox, geepack, gee, statsmodels, geessbin, clubSandwich, emmeans and multgee."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from outside import CASES, assert_matches, extras, read

import gee

HOLDERS = {"exchangeable": gee.Exchangeable, "ar1": gee.AR1, "unstructured": gee.Unstructured}


def fit_case(case):
    """Tools with moments of their own are checked with their α and φ held."""
    options = {key: case[key] for key in ("groups", "time", "family", "link", "offset", "weights")}
    if case["weights"] == "w_obs":
        options["weight_kind"] = "precision"
    if case["convention"] in ("liang-zeger", "geepack"):
        options |= {"corr": case["corr"], "convention": case["convention"]}
    else:
        corr = HOLDERS[case["corr"]](case["expect"]["alpha"])
        options |= {"corr": corr, "dispersion": case["expect"]["scale"]}
    return gee.fit(case["formula"], read(case["data"]), cov="robust", **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case):
    result, expect = fit_case(case), case["expect"]
    assert_matches(result.params, expect["params"])
    assert_allclose(result.dispersion, expect["scale"], rtol=1e-6)
    assert_allclose(result.alpha, expect["alpha"] or [], rtol=1e-6)
    for name, se in expect["se"].items():
        if name == "jackknife":  # geepack's factor is (K − p − q − 1)/K.
            k, p = result.n_groups, len(se)
            assert_matches(result.with_cov(name).se * np.sqrt((k - p - 2) / (k - 1)), se)
        elif name != "jackknife_1step":
            assert_matches(result.with_cov(name).se, se)
    if "df_satterthwaite" in expect:
        assert_matches(result.with_cov("kc").df, expect["df_satterthwaite"])
    if "qic" in expect and case["convention"] == "liang-zeger":
        criteria = gee.compare([result]).iloc[0]
        for name in ("qic", "qicu", "cic"):
            assert_allclose(criteria[name], expect[name], rtol=1e-6)


def fit_extra(case, **options):
    keys = ("groups", "time", "family", "link", "corr", "convention")
    given = {key: case[key] for key in keys if key in case}
    return gee.fit(case["formula"], read(case["data"]), cov="robust", **given | options)


@pytest.mark.parametrize("case", extras("wald_test") + extras("score_test"))
def test_joint_tests(case):
    test = getattr(fit_extra(case), case["kind"])(["center2", "male", "age"])
    expect = case["expect"]
    assert_allclose([test.chi2, test.df_num, test.p_value], list(expect.values()), rtol=1e-6)
    assert test.df_den == np.inf
    assert_allclose(test.statistic, expect["chi2"] / 3, rtol=1e-6)


@pytest.mark.parametrize("case", extras("marginal_means"))
@pytest.mark.parametrize("scale", ["link", "response"])
def test_emmeans(case, scale):
    at = {"Time": 12} if "Time" in case["formula"] else None
    means = fit_extra(case).means(case["by"], at=at, average="grid", scale=scale)
    table, rows = means.tidy(), [list(row.values()) for row in case["expect"][f"{scale}_scale"]]
    assert table[case["by"]].tolist() == [row[0] for row in rows]
    columns = ["estimate", "std_error", "conf_low", "conf_high"]
    assert_allclose(table[columns], [row[1:] for row in rows], rtol=1e-6)
    table = means.contrast("pairwise").tidy()
    rows = [list(row.values()) for row in case["expect"][f"pairwise_{scale}_scale"]]
    assert table["contrast"].tolist() == [row[0] for row in rows]
    columns = ["estimate", "std_error", "statistic", "p_value"]
    assert_allclose(table[columns], [row[1:] for row in rows], rtol=1e-6)


@pytest.mark.parametrize("case", extras("ordinal"))
def test_multgee(case):
    corr = {"uniform": "exchangeable"}.get(case["association"], "independence")
    result, expect = fit_extra(case, family="ordinal", corr=corr), case["expect"]
    assert_allclose(result.params * [1, 1, -1, -1], list(expect["params"].values()), rtol=1e-5)
    assert_allclose(result.se, list(expect["se_robust"].values()), rtol=1e-5)
    assert_allclose(result.with_cov("naive").se, list(expect["se_naive"].values()), rtol=1e-5)
    assert_allclose(result.alpha, expect.get("local_odds_ratio", []), rtol=1e-5)


@pytest.mark.parametrize("case", extras("dropout_weighted"))
@pytest.mark.filterwarnings("ignore:The dropout weights are extreme")
def test_dropout_weights(case):
    level = {"observations": "observation", "clusters": "subject"}[case["level"]]
    result = fit_extra(case, dropout=gee.Dropout("~ log_y_prev + progabide", level=level))
    expect = case["expect"]
    assert_matches(result.dropout_model.params, expect["stay_params"], rtol=1e-5)
    assert_matches(result.params, expect["params"], rtol=1e-5)
    assert_matches(result.se, expect["se_peer"], rtol=0.02)
    assert_allclose(result.dispersion, expect["scale"], rtol=1e-5)
    assert_allclose(result.alpha, expect["alpha"] or [], rtol=1e-5)
