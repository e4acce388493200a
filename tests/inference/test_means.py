"""Predictions, means, slopes, contrasts and diagnostics, against plain computations."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from dense import Dense
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel
from scipy import special, stats
from statsmodels.stats.multitest import multipletests

import gee

DATA = panel(0, 50, 3, family="poisson")
FORMULA = "y ~ arm * C(t) + bs(x, df=4) + I(x * (arm == 'drug')) + site + log(w):arm"


@pytest.fixture(scope="module")
def result():
    return gee.fit(FORMULA, DATA, groups="id", time="t", family="poisson", corr="ar1", exposure="w")


@pytest.fixture(scope="module")
def risks():
    data = panel(1, 80, 3, family="binomial")
    result = gee.fit("y ~ site * C(t) + x", data, groups="id", time="t", family="binomial")
    return result.means("site", by="t")


def design(result, data):
    spec = formulaic.model_matrix(FORMULA, DATA).rhs.model_spec
    return spec.get_model_matrix(data)[result.params["term"].values].to_numpy(float)


def average(result, data, weights=None):
    x = design(result, data)
    mu = np.exp(x @ result.params.values) * data["w"].to_numpy()
    return np.average(np.c_[x * mu[:, None], mu], axis=0, weights=weights)


def assert_estimates(derived, result, rows, rtol=1e-9):
    gradient, values = np.array(rows)[:, :-1], np.array(rows)[:, -1]
    assert_allclose(derived.params, values, rtol=rtol)
    assert_allclose(derived.cov, gradient @ result.cov.values @ gradient.T, rtol=rtol, atol=1e-10)


def test_predict_is_fitted_with_an_interval_from_the_link_scale(result):
    link, response = (result.predict(DATA, scale) for scale in ("link", "response"))
    x = design(result, DATA)
    assert_allclose(link["estimate"], x @ result.params.values + np.log(DATA["w"]))
    assert_allclose(link["std_error"] ** 2, np.diag(x @ result.cov.values @ x.T))
    assert_array_equal(response["estimate"], result.fitted)
    assert_allclose(response[["conf_low", "conf_high"]], np.exp(link[["conf_low", "conf_high"]]))
    pd.testing.assert_frame_equal(result.predict(), response)


def test_an_exposure_given_as_an_array_is_asked_for_again():
    result = gee.fit("y ~ x", DATA, groups="id", family="poisson", exposure=DATA["w"].to_numpy())
    with pytest.raises(gee.DataError, match="Pass exposure="):
        result.predict(DATA)
    rates = result.predict(DATA, exposure=1)["estimate"]
    assert_allclose(rates * DATA["w"], result.fitted)
    assert_allclose(result.means(at={"exposure": 1}).params, np.average(rates, weights=DATA["w"]))


def test_standardised_means_set_every_row(result):
    means = result.means("arm", by="t", covariates="fixed")
    per_subject = 1 / DATA.groupby("id")["t"].transform("size")
    cells = means.tidy()[["arm", "t"]].to_dict("records")
    assert cells[:3] == [
        {"arm": "control", "t": 1},
        {"arm": "drug", "t": 1},
        {"arm": "control", "t": 2},
    ]
    assert_estimates(means, result, [average(result, DATA.assign(**c), per_subject) for c in cells])
    fixed = result.means(at={"x": [-1, 1], "site": "b"}, covariates="fixed")
    assert_estimates(fixed, result, [average(result, DATA.assign(x=x, site="b")) for x in (-1, 1)])


def test_a_grid_crosses_factors_and_holds_covariates_at_their_means(result):
    grid = pd.MultiIndex.from_product([["control", "drug"], [1, 2, 3], list("abc")])
    grid = grid.to_frame(name=["arm", "t", "site"]).assign(x=DATA["x"].mean(), w=DATA["w"].mean())
    x = design(result, grid).reshape(2, 9, -1).mean(axis=1)
    rows = np.c_[x, x @ result.params.values + np.log(DATA["w"].mean())]
    assert_estimates(result.means("arm", average="grid", scale="link"), result, rows)


def test_a_grid_over_many_binary_covariates_stays_small():
    rng = np.random.default_rng(0)
    data = (
        pd.DataFrame(rng.integers(2, size=(400, 40))).add_prefix("b").assign(y=rng.normal(size=400))
    )
    result = gee.fit("y ~ .", data, groups=None)
    expected = result.params[0] + result.params[1:].sum() / 2
    assert_allclose(result.means(average="grid").params, expected)


def test_slopes_follow_interactions_splines_and_the_ends_of_the_range(result):
    inward = np.where(DATA["x"] > 0, -1e-5, 1e-5)
    rows = []
    for arm in ("control", "drug"):
        x = [design(result, DATA.assign(arm=arm, x=DATA["x"] + k * inward)) for k in range(3)]
        mu = [np.exp(each @ result.params.values) * DATA["w"].to_numpy() for each in x]
        terms = [np.c_[each * m[:, None], m] for each, m in zip(x, mu, strict=True)]
        rows.append(((4 * terms[1] - 3 * terms[0] - terms[2]) / (2 * inward[:, None])).mean(axis=0))
    slopes = result.slopes("x", at={"arm": ["control", "drug"]}, covariates="fixed")
    assert_estimates(slopes, result, rows, rtol=1e-5)


def test_a_mean_has_its_own_satterthwaite_df():
    result = gee.fit("y ~ arm + x", DATA, groups="id", time="t", corr="ar1")
    dense = Dense("y ~ arm + x", DATA, result.params, "gaussian", "identity", "ar1")
    expected = [dense.satterthwaite(np.array([1, arm, DATA["x"].mean()])) for arm in (0, 1)]
    assert_allclose(result.means("arm", covariates="fixed").df, expected, rtol=1e-7)


@pytest.mark.parametrize("link", ["logit", "identity", "log"])
def test_intervals_for_probabilities_stay_in_range(link):
    data = pd.DataFrame({"arm": np.repeat(["a", "b"], 12), "y": [1, *[0] * 12, *[1] * 11]})
    result = gee.fit("y ~ arm", data, groups=None, family="binomial", link=link)
    for table in (result.means("arm").tidy(), result.predict()):
        assert (table["conf_low"] > 0).all() and (table["conf_high"] < 1).all()


@pytest.mark.parametrize(
    ("arguments", "names", "weights"),
    [
        ({"method": "pairwise"}, ["a - b", "a - c", "b - c"], [[1, -1, 0], [1, 0, -1], [0, 1, -1]]),
        ({}, ["b - a", "c - a"], [[-1, 1, 0], [-1, 0, 1]]),
        ({"method": "reference", "reference": "b"}, ["a - b", "c - b"], [[1, -1, 0], [0, -1, 1]]),
        ({"method": "consecutive"}, ["b - a", "c - b"], [[-1, 1, 0], [0, -1, 1]]),
        ({"method": {"trend": [-1, 0, 1]}}, ["trend"], [[-1, 0, 1]]),
        ({"method": {"c": 1, "a": -0.5, "b": -0.5}}, ["contrast 1"], [[-0.5, -0.5, 1]]),
    ],
)
def test_contrasts_within_each_cell(risks, arguments, names, weights):
    contrasts, matrix = risks.contrast(**arguments), np.kron(np.eye(3), weights)
    assert contrasts.tidy()["contrast"].tolist() == names * 3
    assert_array_equal(contrasts.tidy()["t"], np.repeat([1, 2, 3], len(names)))
    assert_estimates(contrasts, risks, np.c_[matrix, matrix @ risks.params.values])


@pytest.mark.parametrize(("effect", "link"), [("ratio", np.log), ("odds_ratio", special.logit)])
def test_ratios_are_tested_on_the_log_scale(risks, effect, link):
    table = risks.contrast("reference", effect).tidy().iloc[0]
    logged = risks.transform(lambda p: link(p.values[1]) - link(p.values[0])).tidy().iloc[0]
    columns = ["estimate", "conf_low", "conf_high"]
    assert_allclose(table[columns].astype(float), np.exp(logged[columns].astype(float)), rtol=1e-7)
    assert_allclose(table["p_value"], logged["p_value"], rtol=1e-7)


def test_change_from_baseline_between_arms_is_the_interaction():
    result = gee.fit("y ~ arm * C(t)", DATA, groups="id", time="t", family="poisson")
    first = result.means("arm", by="t").contrast("reference", effect="ratio")
    table, expected = first.contrast("reference").tidy(), result.tidy(exponentiate=True)[-2:]
    assert table["term"].tolist() == [f"(drug / control) by ({t} / 1)" for t in (2, 3)]
    columns = ["estimate", "df", "p_value", "conf_low"]
    assert_allclose(table[columns], expected[columns], rtol=1e-9)


def test_a_contrast_that_the_model_fixes_at_zero_is_not_tested():
    result = gee.fit("y ~ arm + C(t) + x", DATA, groups="id", time="t", family="poisson")
    means = result.means("arm", by="t")
    table = means.contrast(effect="ratio").contrast().tidy()
    assert (table["estimate"] == 1).all() and table["p_value"].isna().all()


def test_adjustments(risks):
    raw = risks.contrast().tidy()
    for name in ("holm", "bonferroni"):
        adjusted = risks.contrast(adjust=name).tidy()
        assert_allclose(adjusted["p_value"], multipletests(raw["p_value"], method=name)[1])
    contrasts = risks.contrast(adjust="max-t")
    table, cov = contrasts.tidy(), contrasts.cov.values
    row = table.loc[table["p_value"].idxmin()]
    correlation = cov / np.outer(contrasts.se, contrasts.se)
    law = stats.multivariate_t(shape=correlation, df=row["df"], allow_singular=True, seed=0)
    largest = np.abs(law.rvs(400_000)).max(axis=1)
    assert_allclose(row["p_value"], np.mean(largest > abs(row["statistic"])), atol=0.003)
    critical = (row["conf_high"] - row["estimate"]) / row["std_error"]
    assert_allclose(np.mean(largest > critical), 0.05, atol=0.002)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda r: r.means("arms"), "Did you mean 'arm'"),
        (lambda r: r.means("x"), "numeric with more than 50 values"),
        (lambda r: r.means("arm", at={"site": "z"}), "level 'z'"),
        (lambda r: r.means("arm", by="arm"), "named twice"),
        (lambda r: r.slopes("t"), "no slope"),
        (lambda r: r.means().contrast(), "nothing to compare"),
        (lambda r: r.means("arm").contrast(effect="odds_ratio"), "compares the probabilities"),
        (lambda r: r.means("arm").contrast([1, 0, -1]), "needs 2 weights"),
        (lambda r: r.means("arm").tidy(exponentiate=True), "rates or ratios already"),
    ],
)
def test_bad_requests_say_why(result, ask, message):
    with pytest.raises(gee.DataError, match=message):
        ask(result)


def test_dfbeta_is_real_deletion_in_a_linear_model():
    data = panel(2, 15)
    options = {
        "groups": "id",
        "time": "t",
        "corr": gee.AR1(0.5),
        "weights": "w",
        "weight_kind": "precision",
    }
    result = gee.fit("y ~ arm + x", data, **options)
    influence = result.influence()
    for cluster in influence["cluster"].values:
        shift = (
            result.params - gee.fit("y ~ arm + x", data[data["id"] != cluster], **options).params
        )
        own = influence.sel(cluster=cluster)
        assert_allclose(own["dfbeta"], shift, atol=1e-10)
        assert_allclose(
            own["cooks_distance"], shift.values @ result.bread.values @ shift.values / 3
        )
    assert_allclose(influence["leverage"].sum(), 3)


def test_whitened_residuals_and_observed_correlations():
    data = panel(3, 200)
    result = gee.fit("y ~ arm + x", data, groups="id", time="t", corr="ar1")
    dense = Dense("y ~ arm + x", data, result.params, "gaussian", "identity", "ar1")
    whitened = result.residuals("whitened").to_numpy()[np.concatenate(dense.clusters)]
    assert_allclose(whitened, np.concatenate(dense.residuals) * np.sqrt(dense.phi), atol=1e-7)
    wide = data.assign(r=result.residuals()).pivot(index="id", columns="t", values="r")
    both, cell = wide[[1, 4]].dropna(), result.correlations().sel(visit=1, visit_2=4)
    assert cell["pairs"] == len(both)
    assert_allclose(cell["observed"], both[1] @ both[4] / np.sqrt((both**2).sum().prod()))
    assert_allclose(cell["working"], result.alpha**3)


def test_slopes_with_values_near_zero_and_thresholds():
    data = DATA.assign(dose=np.random.default_rng(1).gamma(0.1, 10, len(DATA)))
    result = gee.fit("y ~ dose + t + I(t > 2)", data, groups="id", family="poisson")
    for name in ("dose", "t"):
        expected = result.params.sel(term=name) * result.fitted.mean()
        assert_allclose(result.slopes(name).params, expected, rtol=1e-6)
    assert np.isfinite(result.slopes("dose", at={"dose": 0}).se).all()
    with pytest.raises(gee.DataError, match="jumps"):
        gee.fit("y ~ t + np.floor(t / 2)", data, groups="id").slopes("t")


def test_a_value_is_tested_on_the_scale_of_its_interval(risks):
    ratios = risks.contrast(effect="ratio", reference="a")
    row = ratios.tidy().iloc[0]
    assert_allclose(ratios.wald_test(f"{row['term']} = 1").p_value, row["p_value"])
    assert_allclose(ratios.wald_test(f"2 * {row['term']} = {2 * row['conf_low']}").p_value, 0.05)
    equal = risks.wald_test("site=b, t=1 = site=a, t=1")
    assert_allclose(equal.p_value, risks.contrast(effect="odds_ratio").tidy()["p_value"][0])
    with pytest.raises(gee.DataError, match="cannot equal 0"):
        ratios.wald_test(np.eye(1, 6))


def test_a_risk_difference_cannot_be_exponentiated(risks):
    with pytest.raises(gee.DataError, match="gives no ratio"):
        risks.contrast().tidy(exponentiate=True)
