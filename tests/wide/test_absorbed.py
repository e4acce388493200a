"""Factors after a bar, against fixest and against the same model with dummies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside import assert_matches, peers, read
from records import fit, records, with_dummies
from scipy import special

import gee

pytestmark = pytest.mark.filterwarnings("ignore:One cluster alone", "ignore:.*no intervals")


@pytest.mark.parametrize("case", peers("absorbed"), ids=lambda case: case["id"])
def test_fixest(case):
    data = read(case["data"])
    if case["family"] == "binomial":
        data["positive"] = 1 * (data["y"] > 0)
    formula = f"{case['outcome']} ~ {case['terms']} | {case['absorb']}"
    result = fit(formula, data, groups=case["groups"], family=case["family"], cov="robust")
    expect = case["expect"]
    assert (result.n_obs, result.n_obs + result.n_dropped) == (expect["rows_used"], len(data))
    if case["family"] == "binomial":  # fixest's has the bias of ten rows a level.
        uncorrected = result.record.regressions()[0].coefficients
        assert_allclose(uncorrected.values, expect["params"]["x"], rtol=1e-6)
        assert_allclose(uncorrected.se, expect["se"]["x"], rtol=1e-6)
        assert 0.84 < result.params.item() / expect["params"]["x"] < 0.9
    else:
        assert_matches(result.params, expect["params"])
        assert_matches(result.se, expect["se"])


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + arm | site", {}),
        ("y ~ x + z | id", {"corr": gee.AR1(0.4), "time": "t"}),
        ("y ~ x + z | provider + year", {"corr": "exchangeable"}),
        ("y ~ x + z | year", {"corr": "unstructured", "time": "t", "cov": "kc"}),
        ("count ~ x + z + arm | site + year", {"family": "poisson", "corr": "exchangeable"}),
        ("count ~ x + z | id + year + provider", {"family": "poisson", "exposure": "w"}),
        ("count ~ x + z | year", {"family": "negative_binomial", "corr": "ar1", "time": "t"}),
        ("count ~ x + z | site", {"family": "poisson", "link": "sqrt"}),
        ("cost ~ x * z | site", {"family": "gamma", "weights": "w", "weight_kind": "precision"}),
    ],
)
@pytest.mark.filterwarnings("ignore:Too few pairs", "ignore:.*nearly singular")
def test_it_is_the_model_with_dummies(formula, options):
    data = records(visits=3 if options.get("corr") == "unstructured" else 4)
    if "sqrt" in options.values():  # The link has a bias, which larger levels make negligible.
        data = records(visits=30, sites=3)
    ours = fit(formula, data, **options)
    theirs = with_dummies(formula, data, **options)
    terms = list(ours.params["term"].values)
    assert_allclose(ours.dispersion, theirs.dispersion, rtol=1e-6)
    assert_allclose(ours.alpha, theirs.alpha, atol=1e-6)
    assert_allclose(ours.fitted, theirs.fitted, rtol=1e-5, atol=1e-7)
    for cov, df in [("robust", None), ("naive", None), ("md", 30), ("kc", None)]:
        one, other = ours.with_cov(cov, df), theirs.with_cov(cov, df)
        pd.testing.assert_frame_equal(one.tidy(), other.select(terms).tidy(), rtol=1e-5)
    assert_allclose(one.wald_test(terms).p_value, other.wald_test(terms).p_value, rtol=1e-4)
    for ask in (lambda r: r.means("z"), lambda r: r.means("z").contrast(), lambda r: r.slopes("x")):
        pd.testing.assert_frame_equal(ask(one).tidy(), ask(other).tidy(), rtol=1e-4)
    dfbeta = theirs.influence()["dfbeta"].sel(term=terms)
    assert_allclose(ours.influence()["dfbeta"], dfbeta, atol=1e-6)


@pytest.mark.parametrize(
    ("factors", "corr", "tolerance"),
    [
        ("site", "exchangeable", 1e-3),
        ("provider", "independence", 1e-3),
        ("provider + year", "independence", 1e-3),
        ("provider", "exchangeable", 0.03),
        ("site + provider", "independence", 0.03),
    ],
)
def test_wide_factors_keep_the_correction_and_its_df(factors, corr, tolerance, monkeypatch):
    monkeypatch.setattr("gee.sandwich.satterthwaite.MAX_EXACT_WORK", np.inf)
    data = records(patients=260, visits=3, sites=125)
    formula = f"y ~ x + arm | {factors}"
    ours = fit(formula, data, corr=corr)
    theirs = with_dummies(formula, data, corr=corr).select(["x", "arm"])
    assert ours.cov_type == "kc"
    assert_allclose(ours.se, theirs.se, rtol=tolerance)
    assert_allclose(ours.df, theirs.df, rtol=10 * tolerance)


def test_the_df_are_the_same_by_clusters_and_by_columns(monkeypatch):
    result = fit("y ~ x + z + arm | provider", records(patients=260, visits=3, sites=125))
    expected = result.wald_test(["x", "arm"]).df_den
    monkeypatch.setattr("gee.wide.df.MANY_CLUSTERS", 0)
    assert_allclose(result.wald_test(["x", "arm"]).df_den, expected)


def test_auto_counts_the_levels_leverage_among_many_clusters():
    ids = np.repeat(np.arange(3_000), 2)
    data = pd.DataFrame({"id": ids, "pair": ids // 2, "large": ids // 200, "treat": ids % 2})
    data["y"] = np.random.default_rng(0).normal(size=len(ids))
    assert fit("y ~ treat | large", data).cov_type == "robust"
    paired = fit("y ~ treat | pair", data)
    differences = np.diff(data.groupby("id")["y"].mean().to_numpy().reshape(-1, 2))
    assert_allclose(paired.se, differences.std(ddof=1) / np.sqrt(1_500), rtol=1e-5)
    assert_allclose(paired.df, 1_499, rtol=1e-3)


def test_resampling_frees_the_effects():
    data = records(patients=16, sites=4)
    ours, theirs = (
        each("count ~ x + arm | site + year", data, family="poisson", cov="jackknife")
        for each in (fit, with_dummies)
    )
    assert_allclose(ours.se, theirs.select(["x", "arm"]).se, rtol=1e-5)


def test_perfect_levels_leave_the_fit_and_stay_in_means():
    data = records()
    data.loc[data["site"].isin([2, 5]), "count"] = 0
    result = fit("count ~ x + z | site + year", data, family="poisson")
    empty = data["site"].isin([2, 5])
    without = fit("count ~ x + z | site + year", data[~empty], family="poisson")
    pd.testing.assert_frame_equal(result.tidy(), without.tidy())
    assert result.perfect_levels.to_dict("list") == {
        "factor": ["site", "site"],
        "level": [2, 5],
        "rows": data["site"].value_counts()[[2, 5]].tolist(),
        "mean": [0, 0],
    }
    assert result.n_dropped == empty.sum()
    assert "2 fit perfectly" in " ".join(str(result).split())
    assert_allclose(result.fitted[empty], 0, atol=1e-12)
    assert_allclose(result.means().params, data["count"].mean())
    assert_allclose(result.means("z").params, without.means("z").params * (~empty).mean())
    with pytest.raises(gee.DataError, match="link scale is infinite"):
        result.means("z", scale="link")


def test_a_level_can_become_perfect_once_another_has_left():
    data = records(patients=60, visits=20, sites=3)
    data.loc[data["site"] == 0, "event"] = 0
    data.loc[(data["site"] != 0) & (data["year"] == 2003), "event"] = 1
    result = fit("event ~ x | year + site", data, family="binomial")
    assert result.perfect_levels[["level", "mean"]].to_numpy().tolist() == [[2003, 1], [0, 0]]
    gone = (data["site"] == 0) | (data["year"] == 2003)
    assert_allclose(result.fitted[gone], data["event"][gone], atol=1e-12)


def test_levels_that_separate_only_together_leave_the_slope_alone():
    data = records(patients=80, sites=4).assign(year=lambda d: d["year"] % 2 + 2 * (d["site"] > 1))
    bridge = data[data["site"] == 0].head(3).assign(year=2, count=0)
    joined = fit("count ~ x | site + year", pd.concat([data, bridge]), family="poisson")
    apart = fit("count ~ x | site + year", data, family="poisson")
    assert_allclose(joined.params, apart.params, rtol=1e-5)
    assert_allclose(joined.se, apart.se, rtol=1e-3)


def test_a_separated_term_is_named():
    data = records().assign(rare=lambda d: 1 * (d["x"] > 1.3))
    data.loc[data["rare"] == 1, "count"] = 0
    with pytest.raises(gee.SeparationError, match="'rare' is infinite"):
        fit("count ~ x + rare | site + year", data, family="poisson")


def small_levels(count, size, seed=0):
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(count), size)
    x = rng.normal(size=len(ids))
    eta = x + rng.normal(size=count)[ids]
    return pd.DataFrame({"id": ids, "x": x, "y": 1 * (rng.random(len(ids)) < special.expit(eta))})


def test_the_bias_of_small_binary_levels_is_corrected_or_refused():
    data = small_levels(1_500, 8)
    result = fit("y ~ x | id", data, family="binomial")
    uncorrected = result.record.regressions()[0].coefficients.values[0]
    assert abs(result.params.item() - 1) < 2 * result.se.item() < (uncorrected - 1) / 2
    assert "corrected for a bias" in " ".join(str(result).split())
    assert_allclose(result.means().params, data["y"].mean())
    with pytest.raises(gee.DataError, match="only the slopes are corrected"):
        result.predict(scale="link")
    with pytest.raises(gee.DataError, match=r"2\.0 rows for each effect of id.*too much"):
        fit("y ~ x | id", small_levels(300, 2), family="binomial")


def test_probit_levels_converge_where_scoring_overshoots():
    data = small_levels(60, 12).assign(y=lambda d: 1 * (d["x"] + d["y"] > 0.5))
    odd = pd.DataFrame({"id": -1, "x": [-2.0, 2.0], "y": [1, 0]})
    result = fit("y ~ x | id", pd.concat([data, odd]), family="binomial", link="probit")
    assert_allclose(result.fitted.iloc[-2:].sum(), 1, rtol=1e-5)


def test_small_gamma_levels_take_the_observed_information():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(9_000) // 3, "x": rng.normal(size=9_000)})
    result = fit("y ~ x | id", data.assign(y=rng.gamma(2, size=9_000)), family="gamma")
    assert result.cov_type == "kc"
    assert_allclose(result.se / result.with_cov("robust").se, 7 / 6, rtol=0.02)


def test_disconnected_nested_and_singleton_levels():
    data = records(patients=60, sites=6)
    data["year"] += 10 * (data["site"] > 2)
    data["region"] = data["site"] // 2
    lone = data.head(3).assign(site=[20, 21, 22], region=7)
    data = pd.concat([data, lone], ignore_index=True)
    result = fit("y ~ x | region + site + year", data)
    dummies = pd.get_dummies(data[["site", "year"]].astype(str)).to_numpy(float)
    design = np.column_stack([data["x"], dummies])
    beta, _, rank, _ = np.linalg.lstsq(design, data["y"])
    assert_allclose(result.params, beta[0])
    assert_allclose(
        result.dispersion, np.sum((data["y"] - design @ beta) ** 2) / (len(data) - rank)
    )
    assert_allclose(result.predict(data)["estimate"], design @ beta, atol=1e-8)
    assert result.means().se.notnull().all()
    with pytest.raises(gee.DataError, match=r"do not connect.*site = 0 and year = 2011"):
        result.predict(data.head(1).assign(region=0, site=0, year=2011))
    with pytest.raises(gee.DataError, match="level 99, which the fit has not seen"):
        result.predict(data.head(1).assign(site=99))


def test_labels_of_any_type_and_their_combinations():
    data = records(patients=80, sites=4)
    expected = fit("y ~ x | cell", data.assign(cell=data["site"] * 10_000 + data["year"]))
    messy = data.assign(
        site=data["site"].map("s{}".format).astype("category"), year=1.0 * data["year"]
    )
    messy = pd.concat([messy, messy.head(2).assign(year=np.nan)]).rename(
        columns={"year": "the year"}
    )
    result = fit("y ~ x | site:`the year`", messy)
    pd.testing.assert_frame_equal(result.tidy(), expected.tidy())
    assert result.n_dropped == 2
    assert_allclose(result.predict(messy)["estimate"].iloc[:-2], expected.fitted)
    pd.testing.assert_frame_equal(
        fit("y ~ . | site", data[["id", "site", "x", "y"]]).tidy(),
        fit("y ~ x | C(site)", data).tidy(),
    )


def test_columns_far_from_zero_keep_their_digits():
    data = records()
    result = fit("y ~ stamp + z | site + year", data.assign(stamp=1.7e9 + 1e5 * data["x"]))
    expected = fit("y ~ x + z | site + year", data)
    assert_allclose(result.params * [1e5, 1], expected.params, rtol=1e-6)
    assert_allclose(result.means("z").se, expected.means("z").se, rtol=1e-5)


def test_the_absorbed_margins_of_an_interaction_get_no_columns():
    data = records(patients=60).query("t < 3")
    result = fit("y ~ arm * C(t) | id", data, time="t")
    drug = data["arm"] == "drug"
    by_hand = data.assign(a=drug & (data["t"] == 1), b=drug & (data["t"] == 2))
    expected = fit("y ~ C(t) + a + b | id", by_hand)
    assert_allclose(result.params, expected.params)
    assert result.anova()["term"].tolist() == ["C(t)", "arm:C(t)"]
    assert_allclose(result.anova()["p_value"].iloc[1], expected.wald_test(["a", "b"]).p_value)
    assert result.means("t", by="arm").se.notnull().all()
    with pytest.raises(gee.DataError, match="effect of arm is absorbed"):
        result.means("arm")


def test_a_mean_that_holds_a_clusters_effect_fixed_has_no_error():
    result = fit("y ~ x + z | id", records())
    fixed = result.means("z", covariates="fixed")
    assert fixed.se.isnull().all() and "no standard error" in fixed.warnings[0]
    assert_allclose(fixed.contrast().se, result.se.sel(term="z"))
    assert result.means(over="id").se.isnull().all()


def test_means_over_another_population():
    data = records()
    ours, theirs = (
        each("count ~ x + z | site", data, family="poisson") for each in (fit, with_dummies)
    )
    other = data.query("site < 3").assign(x=1.0)
    one, another = (each.means("z", population=other) for each in (ours, theirs))
    assert_allclose([one.params, one.se], [another.params, another.se], rtol=1e-6)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x + arm | id", {}, r"effects of id already account for 'arm\[T.drug\]'"),
        ("y ~ x + I(year - id) | id + year", {}, r"already account for 'I\(year - id\)'"),
        ("y ~ x + I(site - x) | site", {}, "already account for a sum of 'x'"),
        ("y ~ x | id", {"corr": "exchangeable"}, "levels of id lie within clusters"),
        ("y ~ lag(y) | id", {"time": "t"}, "effects of id are fitted to later outcomes"),
        ("site ~ x | site", {}, "fits the outcome exactly"),
        ("y ~ 0 | site", {}, "no terms"),
        ("y ~ offset(x) | site", {}, "no term to report"),
        ("y ~ x | site^year", {}, "site:year for each pair"),
        ("y ~ x | site | year", {}, "after the |"),
        ("y ~ x |", {}, "takes the factors to absorb"),
        ("y ~ x | sight", {}, "site"),
        ("y ~ z | x", {}, "already account for 'z'"),
        ("y ~ x | site", {"weights": "w"}, "only as inverse variances"),
        ("y ~ x | site", {"weights": "w", "weight_kind": "probability"}, "probability weights"),
        ("y ~ x | site", {"strata": "arm"}, "not defined with `strata`"),
        ("y ~ x | site", {"groups": gee.Crossed("id", "year")}, "gee.Crossed"),
        ("y ~ x | site", {"dropout": "~ x", "time": "t"}, "`dropout`"),
        ("y ~ x | site", {"dispersion": "~ z"}, "`dispersion`"),
        ("y ~ x", {"dispersion": "~ z | site"}, "Only the main formula"),
        ("y ~ x | site", {"cov": "fg"}, "absorbed effects as coefficients"),
        ("event ~ x | site", {"family": "binomial", "penalty": "firth"}, "`penalty`"),
        ("z ~ x | site", {"family": "binomial", "corr": gee.OddsRatios()}, "gee.OddsRatios"),
        ("z ~ x | site", {"family": "ordinal"}, "ordinal outcomes"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(formula, records(), **options)


def test_an_outcome_that_never_changes_within_a_level():
    with pytest.raises(gee.SeparationError, match="predict every outcome perfectly"):
        fit("I(arm == 'drug') ~ x | id", records(), family="binomial")


@pytest.mark.parametrize(
    "formula", ["y ~ x + z | provider + site + year", "y ~ x + z + C(site)", "y ~ z + C(provider)"]
)
def test_results_do_not_depend_on_the_blocks(formula, monkeypatch):
    data = records(patients=300, visits=3, sites=125)
    corr = "exchangeable" if "site" in formula else "independence"
    whole = fit(formula, data, corr=corr)
    monkeypatch.setattr("gee.data.blocks.MAX_PADDING", 0)
    split = fit(formula, data, corr=corr)
    assert len(split.record.solution.hat.blocks) == 4
    for ask in (lambda r: r.tidy(), lambda r: r.means("z").tidy()):
        pd.testing.assert_frame_equal(ask(split), ask(whole), rtol=1e-5)
    assert_allclose(split.influence()["dfbeta"], whole.influence()["dfbeta"], atol=1e-6)
