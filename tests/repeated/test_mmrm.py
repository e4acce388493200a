"""An MMRM through every method of a result, on awkward data, and where it has no estimate."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from panels import panel
from scipy import optimize, stats

import gee

FORMULA = "y ~ arm * C(t) + x"
DATA = panel(0, 60, 4, 0.2)


def mmrm(data=DATA, formula=FORMULA, **options):
    return gee.mmrm(formula, data, **{"groups": "id", "time": "t", **options})


def assert_same(left, right):
    pd.testing.assert_frame_equal(left.tidy(), right.tidy(), rtol=1e-6)


def test_the_likelihood_is_the_normal_density_at_its_maximum():
    options = {"weights": "w", "weight_kind": "precision", "offset": "o", "cov": "naive"}
    fit = mmrm(corr=gee.Toeplitz(lags=1), by="site", reml=False, **options)
    rows = DATA.assign(r=fit.residuals()).sort_values("t")
    subjects = [each for _, each in rows.groupby("id")]
    own = [(s["site"].iloc[0], s["t"].values - 1, s["r"].values, s["w"].values) for s in subjects]
    matrices = {site: fit.residual_covariance.sel(site=site).values for site in "abc"}

    def log_likelihood(stretch):
        scale = np.exp(stretch * np.arange(4))
        return sum(
            stats.multivariate_normal.logpdf(
                r, cov=matrices[site][np.ix_(t, t)] * np.outer(*[scale[t] / np.sqrt(w)] * 2)
            )
            for site, t, r, w in own
        )

    assert_allclose(fit.log_likelihood, log_likelihood(0))
    assert_allclose(optimize.approx_fprime([0], log_likelihood), 0, atol=1e-3)
    assert_allclose(fit.aic, 2 * (9 + 3 * 5 - fit.log_likelihood))
    assert matrices["a"][0, 2] == 0
    assert_allclose(np.square(fit.residuals("whitened")).sum(), len(DATA), rtol=1e-6)
    spread = [np.sqrt(matrices[site][t - 1, t - 1]) for site, t in DATA[["site", "t"]].values]
    assert_allclose(fit.residuals("pearson"), fit.residuals() * np.sqrt(DATA["w"]) / spread)


def test_it_is_the_gee_with_its_covariance_held():
    fit = mmrm()
    variances = np.diag(fit.residual_covariance)[DATA["t"] - 1]
    options = {"weights": 1 / variances, "weight_kind": "precision", "dispersion": 1}
    corr = gee.Fixed(fit.working_correlation)
    held = gee.fit(FORMULA, DATA, groups="id", time="t", corr=corr, **options)
    for cov in ["robust", "kc", "md", "fg", "mbn", "df", "floored"]:
        assert_same(fit.with_cov(cov), held.with_cov(cov))
    assert_same(fit.with_cov("naive", "normal"), held.with_cov("naive"))
    assert_allclose(fit.influence()["dfbeta"], held.influence()["dfbeta"], atol=1e-8)
    assert_allclose(fit.score_test("x").chi2, held.score_test("x").chi2)
    assert_allclose(fit.correlations()["observed"], held.correlations()["observed"])
    assert_allclose(fit.alpha, fit.working_correlation.values[np.triu_indices(4, 1)])
    for kind in ("trajectories", "residuals", "correlation", "influence"):
        assert fit.plot(kind, ax=Figure().subplots()).has_data()


def test_resampling_estimates_the_covariance_again():
    data = panel(0, 24, 3, 0.1)
    fit = mmrm(data, "y ~ arm + t", cov="jackknife", by="arm")
    without = [mmrm(data[data["id"] != each], "y ~ arm + t", by="arm") for each in range(24)]
    shifts = np.array([each.params - fit.params for each in without])
    assert_allclose(fit.cov, shifts.T @ shifts * 23 / 24, rtol=1e-5)

    weights = np.ones(24)
    weights[0] = 2
    twice = pd.concat([data, data[data["id"] == 0].assign(id=99)])
    refit = fit.record.solution.refit(weights)
    assert_allclose(refit, mmrm(twice, "y ~ arm + t", by="arm").params, rtol=1e-6)


@pytest.mark.parametrize("reml", [True, False])
def test_the_allowance_in_the_sandwich_is_the_derivative_of_a_refit(reml):
    solution = mmrm(panel(0, 200, 4), "y ~ arm + t", by="arm", reml=reml, cov="kcw").record.solution
    direction = np.random.default_rng(0).normal(size=200)
    moved = [solution.refit(1 + step * direction) for step in (1e-2, -1e-2)]
    expected = (moved[0] - moved[1]) / 2e-2 - direction @ solution.scores.frame()
    (allowance,) = solution.working_inputs(0)
    # REML's own correction moves with the weights too, which is of smaller order.
    tolerance = (0.05 if reml else 1e-3) * np.abs(expected).max()
    assert_allclose(direction @ allowance.influence.frame(), expected, atol=tolerance)


def test_order_units_absent_rows_and_blocks_change_nothing(monkeypatch):
    fit = mmrm(by="arm")
    grid = pd.MultiIndex.from_product([range(60), range(5)], names=["id", "t"])
    assert_same(mmrm(DATA.set_index(["id", "t"]).reindex(grid), by="arm"), fit)
    for y in (DATA["y"] * 1e-12, DATA["y"] * 1e12, DATA["y"] + 1e6):
        moved = mmrm(DATA.assign(y=y, x=DATA["x"] + 1e6), by="arm")
        assert_allclose(moved.tidy().iloc[1:, 3:6], fit.tidy().iloc[1:, 3:6], rtol=1e-6)
    assert_allclose(mmrm(DATA.assign(x=DATA["x"] + 1e6), by="arm").aic, fit.aic)
    assert_allclose(mmrm(DATA.assign(t="v" + DATA["t"].astype(str)), by="arm").se, fit.se)
    monkeypatch.setattr("gee.data.blocks.block_cells", lambda width: 64)
    monkeypatch.setattr("gee.repeated.subjects.CHUNK_VALUES", 200)
    assert_same(mmrm(DATA[::-1], by="arm"), fit)


def test_a_visit_without_outcomes_leaves_a_gap():
    fit = mmrm(DATA.assign(y=DATA["y"].where(DATA["t"] != 2)), corr="ar1")
    assert fit.working_correlation["visit"].values.tolist() == [1, 3, 4]
    assert_allclose(fit.working_correlation[0], fit.alpha.item() ** np.array([0, 2, 3]))


def test_car1_is_the_same_in_any_unit():
    weeks = mmrm(corr="ar1").alpha_estimates()
    days = mmrm(DATA.assign(day=7 * DATA["t"]), time="day", corr="car1").alpha_estimates()
    assert_allclose(days.conf_int() ** 7, weeks.conf_int(), rtol=1e-6)


def test_variances_and_correlations_have_their_textbook_errors():
    fit = mmrm(panel(0, 50, 2, 0), "y ~ C(t)")
    assert_allclose(fit.dispersion_estimates().se, np.sqrt(2 / 49), rtol=1e-6)
    assert_allclose(np.exp(fit.dispersion_estimates().params), np.diag(fit.residual_covariance))
    assert_allclose(fit.alpha_estimates().se, (1 - fit.alpha**2) / 7, rtol=1e-6)
    assert_allclose([*fit.dispersion_estimates().df, *fit.alpha_estimates().df], 49)


@pytest.mark.parametrize("cov", ["kr", "naive"])
def test_its_own_df_reach_whatever_is_derived(cov):
    fit = mmrm(cov=cov)
    joint = fit.wald_test("arm:C(t)")
    both = gee.combine({"a": fit, "b": mmrm(formula="w ~ arm", cov=cov)})
    assert_allclose(both.df[:9], fit.df)
    assert_allclose(both.wald_test("a:arm:C(t)").tidy(), joint.tidy())
    assert_allclose(fit.transform(lambda b: 2 * b).df, fit.df)
    assert_allclose(fit.slopes("x").df, fit.df.sel(term=["x"]), rtol=1e-6)

    pooled = gee.pool([fit, fit])
    assert_allclose(pooled.se, fit.se)
    assert_allclose(pooled.wald_test("arm:C(t)").statistic, joint.statistic)
    assert_allclose(pooled.df[1], fit.df[1] * (fit.df[1] + 1) / (fit.df[1] + 3))
    assert ("Kenward-Roger" in gee.table(pooled).footnote) == (cov == "kr")
    assert pooled.with_cov("kr").cov_type == "kr"

    small = mmrm(panel(0, 8, 2, 0), "y ~ arm * C(t)", cov=cov)
    limits = small.draws(20_000, seed=0)["params"].quantile([0.025, 0.975], ["chain", "draw"])
    assert_allclose(limits.T, small.conf_int(), atol=0.08 * small.se.max())
    assert_allclose(fit.with_cov(cov, df=7).means("arm", by="t").df, 7)


def test_the_questions_in_a_plan_keep_kenward_and_rogers_inference():
    data = gee.datasets.load("antidepressant").assign(severe=lambda d: d["baseline"] >= 20)
    formula = "change ~ treat * severe * C(week)"
    fit = pickle.loads(pickle.dumps(gee.mmrm(formula, data, groups="subject", time="week")))
    subgroups = fit.subgroups("treat", by="severe", at={"week": 1})
    coefficients = fit.tidy().set_index("term")
    mild = subgroups.tidy().iloc[1]
    columns = ["estimate", "std_error", "df"]
    assert_allclose(list(mild[columns]), list(coefficients.loc["treat[T.drug]", columns]))
    interaction = coefficients.loc["treat[T.drug]:severe", "p_value"]
    assert_allclose(mild["p_interaction"], interaction)
    assert "Kenward-Roger (kr)" in str(subgroups)

    means = fit.means("treat", by="week", average="grid")
    differences = means.contrast()
    one_sided = differences.test(0, "less")
    assert_allclose(
        one_sided.tidy()["p_value"].iloc[-1], differences.tidy()["p_value"].iloc[-1] / 2
    )
    assert "Kenward-Roger standard errors" in gee.table(means, one_sided).footnote


def test_means_by_visit_count_each_subject_once_and_the_grid_each_visit():
    data = DATA.assign(base=DATA["id"] % 7)
    data = data[(data["t"] < 3) | (data["base"] < 4)]
    fit = mmrm(data, "y ~ (arm + base) * C(t)")
    at_mean = {"base": data.groupby("id")["base"].first().mean()}
    by_visit = fit.means("arm", by="t")
    assert_allclose(by_visit.params, fit.means("arm", by="t", at=at_mean).params)
    overall = fit.means("arm", average="grid").contrast().tidy()
    by_hand = by_visit.contrast().contrast([0.25] * 4).tidy()
    assert_allclose(overall.iloc[:, -7:], by_hand.iloc[:, -7:], rtol=1e-6)


def test_pickles_and_dask():
    fit = mmrm(DATA.assign(secret="no"), by="arm")
    stored = pickle.dumps(fit)
    assert b"secret" not in stored
    assert_same(pickle.loads(stored).with_cov("kcw"), fit.with_cov("kcw"))
    with dask.config.set(scheduler="synchronous"):
        lazy = mmrm(dd.from_pandas(DATA, 2), by="arm")
        assert_same(lazy, fit)
        assert_same(lazy.with_cov("kcw").means("arm"), fit.with_cov("kcw").means("arm"))


def test_compare_gives_aic_where_it_is_defined():
    fits = {corr: mmrm(corr=corr) for corr in ("unstructured", "exchangeable")}
    table = gee.compare(fits)
    assert table["n_params"].tolist() == [10, 5]
    assert table["bic"].tolist() == [each.glance()["bic"][0] for each in fits.values()]
    by_ml = [mmrm(formula=each, reml=False, cov="naive") for each in ("y ~ x", "y ~ 1")]
    assert gee.compare(by_ml)["n_params"].tolist() == [12, 11]
    others = {
        "REML cannot compare": mmrm(formula="y ~ x"),
        "other rows": mmrm(DATA[1:]),
        "the same `reml`": gee.fit(FORMULA, DATA, groups="id"),
    }
    for message, other in others.items():
        with pytest.raises(gee.DataError, match=message):
            gee.compare([fits["unstructured"], other])


FULL = panel(0, 30, 4, 0)
UNDETERMINED = {
    "the correlation .1, 4.*corr='toeplitz'": FULL[FULL["t"] != np.where(FULL["id"] < 15, 1, 4)],
    "edge of the valid.*corr='toeplitz'": FULL[FULL["id"] < 4],
    "follow from the others": pd.concat([FULL, FULL[FULL["t"] == 4].assign(t=5)]),
    "variance at the visit 1": FULL.assign(y=FULL["y"] * (FULL["t"] > 1)),
    "variance at the visit 5": pd.concat([FULL, FULL[:1].assign(t=5)]),
}


@pytest.mark.parametrize("message", UNDETERMINED)
def test_a_matrix_that_the_data_cannot_determine(message):
    with pytest.raises(gee.ConvergenceError, match=message):
        mmrm(UNDETERMINED[message], "y ~ C(t)")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": None}, "`time` for the visit"),
        ({"time": "x"}, "visits that all subjects share"),
        ({"time": "room", "corr": "exchangeable"}, "duplicate rows at room"),
        ({"by": "t"}, "changes within subjects"),
        ({"by": ["arm"]}, "one column"),
        ({"reml": False}, "needs REML"),
        ({"reml": "no"}, "True or False"),
        ({"weights": "w"}, "weight_kind='precision'"),
        ({"corr": gee.AR1(0.5)}, "to hold"),
        ({"corr": gee.Nested("room")}, "An MMRM estimates one of"),
        ({"corr": "antedependence"}, "Choose from 'unstructured'"),
        ({"corr": "CS"}, "corr='exchangeable', equal_variances=True"),
        ({"formula": "y ~ lag(y)"}, "earlier outcome"),
        ({"formula": "I(2 * x) ~ x"}, "fits the outcome exactly"),
        ({"data": panel(0, 3, 50, 0), "formula": "y ~ x"}, "up to 45 visits"),
    ],
)
def test_unusable_arguments_say_why(options, message):
    with pytest.raises(gee.DataError, match=message):
        mmrm(**options)
