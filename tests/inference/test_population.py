"""Whom a mean describes, and the uncertainty of having sampled them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cohorts import treated_once
from numpy.testing import assert_allclose
from outside import peers, read
from panels import panel
from scipy.special import expit

import gee
from gee.inference.means import standardize

FORMULA = "y ~ arm * x + C(t) + age"


def cohort(family="binomial", clusters=60):
    data = panel(0, clusters, 4, family=family)
    age = np.random.default_rng(3).uniform(25, 75, clusters)[data["id"]]
    data = data.assign(age=age, older=age >= 50, smokes=data["x"] > 0.3)
    return data.assign(band=(age // 20).astype(int), years=(age / 3).round())


def fit(data, formula=FORMULA, **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t", "family": "binomial"} | options)


def average(result, rows, weights=None, **settings):
    return np.average(result.predict(rows.assign(**settings))["estimate"], weights=weights)


DATA = cohort()
ARMS = ["control", "drug"]


@pytest.fixture(scope="module")
def result():
    return fit(DATA, corr="exchangeable")


@pytest.mark.parametrize("case", peers("standardise"), ids=lambda case: case["id"])
def test_matches_stdreg_marginaleffects_and_stata(case):
    data, expect = read(case["data"]), case["expect"]
    data = data.query(case["subset"]) if case.get("subset") else data
    result = gee.fit(
        case["formula"], data, groups=case.get("groups"), family="binomial", cov="robust"
    )
    means = result.means(case["treatment"])
    has_factor = case.get("groups") or not case["id"].startswith("marginaleffects")
    factor = result.n_groups / (result.n_groups - 1) if has_factor else 1
    assert_allclose(means.contrast().params, expect["risk_difference"], rtol=1e-7)
    assert_allclose(means.contrast().se * factor**0.5, expect["se"], rtol=1e-6)
    if "means" in expect:
        assert_allclose(means.cov * factor, expect["vcov_means"], rtol=1e-6)
        fixed = result.means(case["treatment"], covariates="fixed")
        assert_allclose(fixed.se, expect["se_means_fixed_covariates_own"], rtol=1e-6)


def test_a_by_that_is_constant_in_clusters_describes_subgroups(result):
    means = result.means("arm", by="older")
    expected = [average(result, rows, arm=a) for _, rows in DATA.groupby("older") for a in ARMS]
    assert_allclose(means.params, expected)
    assert "not adjusted for each other" in " ".join(str(means).split())
    slopes = result.slopes("age", by="older").params
    assert_allclose(slopes[1], result.slopes("age", population="age >= 50").params[0])


def test_over_splits_by_any_column_and_population_chooses_rows(result):
    split = result.means("arm", over="smokes").tidy()[2:]
    least = 0.3  # noqa: F841
    for population in ("smokes", "x > @least", "smokes == True and age > 0", DATA["smokes"]):
        chosen = result.means("arm", population=population).tidy()
        assert_allclose(
            chosen[["estimate", "std_error", "df"]], split[["estimate", "std_error", "df"]]
        )
    assert_allclose(split["estimate"], [average(result, DATA[DATA["smokes"]], arm=a) for a in ARMS])


def test_another_table_is_a_fixed_population_with_its_own_weights(result):
    census = pd.DataFrame({"x": [0, 1, 2], "age": [30, 50, 70], "t": 2, "people": [5, 3, 1]})
    means = result.means("arm", population=census, weights="people")
    assert_allclose(means.params, [average(result, census, census["people"], arm=a) for a in ARMS])
    own = result.means("arm", by="t", covariates="fixed").tidy()
    pd.testing.assert_frame_equal(result.means("arm", by="t", population=DATA).tidy(), own)


def test_a_subgroup_without_rows_has_no_mean_and_no_contrast():
    result = fit(DATA, "y ~ arm + site")
    means = result.means(over=["arm", "site"], population="arm == 'drug' or site != 'a'")
    assert len(means.params) == 5
    assert means.contrast(over="arm").tidy()["site"].tolist() == ["b", "c"]


def test_subjects_count_once_where_time_is_set(result):
    per_subject = 1 / DATA.groupby("id")["t"].transform("nunique")
    expected = [average(result, DATA, per_subject, t=t) for t in (1, 2, 3, 4)]
    assert_allclose(result.means("t").params, expected)
    assert_allclose(result.means(at={"t": 3}).params, expected[2])
    first = DATA[DATA["t"] == 1]
    assert_allclose(
        result.means(at={"t": 3}, population="t == 1").params, average(result, first, t=3)
    )


@pytest.mark.parametrize("ask", [lambda r: r.means("arm", by="site"), lambda r: r.slopes("dose")])
def test_counts_proportions_and_people_give_the_same_means(ask):
    rng = np.random.default_rng(0)
    counts = panel(0, 30, 3).assign(dose=lambda d: d["x"].round())
    counts["n"] = rng.choice([2, 40], len(counts))
    counts["k"] = rng.binomial(counts["n"], expit(counts["dose"]))
    people = counts.loc[counts.index.repeat(counts["n"])]
    people["ill"] = people.groupby(level=0).cumcount() < people["k"]
    right = "~ arm * dose + site"
    expected = ask(fit(people, f"ill {right}", time=None)).tidy()
    for outcome, weights in [("cbind(k, n - k)", None), ("I(k / n)", "n")]:
        table = ask(fit(counts, f"{outcome} {right}", time=None, weights=weights)).tidy()
        pd.testing.assert_frame_equal(table, expected, rtol=1e-6)


@pytest.mark.parametrize(
    "exposure", [{"exposure": "w"}, {"formula": "y ~ arm * x + offset(log(w))"}]
)
def test_a_rate_is_over_person_time(exposure):
    data = cohort("poisson")
    cut = data["x"] > 0
    halves = data[cut].assign(y=data["y"] / 2, w=data["w"] / 2)
    options = {"formula": "y ~ arm * x", "family": "poisson", "time": None} | exposure
    whole, split = (
        fit(each, **options).means("arm", at={"w": 1}).tidy()
        for each in (data, pd.concat([data[~cut], halves, halves]))
    )
    pd.testing.assert_frame_equal(whole, split, rtol=1e-6)


def test_weights_count_unless_they_are_precisions():
    for kind, weights in [(None, DATA["w"]), ("probability", DATA["w"]), ("precision", None)]:
        result = fit(DATA, weights="w", weight_kind=kind)
        assert_allclose(result.means().params, average(result, DATA, weights))
        assert_allclose(
            result.means(weights=DATA["age"].values).params, average(result, DATA, DATA["age"])
        )


def test_dropout_weights_do_not_count_and_other_columns_are_completed():
    full = panel(0, 60, 4, 0).assign(base=lambda d: d["id"] % 7, high=lambda d: d["base"] > 4)
    seen = full[full["t"] <= 2 + full["id"] % 5]
    result = fit(seen, "y ~ arm * base + t", family="gaussian", dropout="~ lag(y)")
    expected = [average(result, rows, arm="drug") for _, rows in full.groupby("high")]
    assert_allclose(result.means(by="high", at={"arm": "drug"}).params, expected)
    with pytest.raises(gee.DataError, match="'x' is unknown at some missed"):
        result.means(population="x > 0")


@pytest.mark.parametrize("cov", ["robust", "md"])
def test_the_covariance_is_that_of_the_stacked_equations(cov):
    data = cohort("gaussian", 200)
    x = np.c_[np.ones(len(data)), data["arm"] == "drug", data["x"]]

    def psi(theta, rows):
        b = theta["b"]
        return np.c_[
            x * (rows["y"].values - x @ b)[:, None], b[0] + b[1] + b[2] * x[:, 2] - theta["m"]
        ]

    stacked = gee.mestimate(psi, data, {"b": np.zeros(3), "m": 0}, "id", cov=cov)
    means = gee.fit("y ~ arm + x", data, groups="id", cov=cov).means(at={"arm": "drug"})
    assert_allclose(means.se, stacked.se[-1], rtol=1e-7 if cov == "robust" else 2e-3)


def test_the_df_follow_welchs_rule():
    result = fit(cohort("gaussian", 20), "I(y + age / 20) ~ arm + age", family="gaussian")
    rows = cohort("gaussian", 20).query("id < 3")
    share = rows.groupby("id").size() / len(rows)
    predicted = result.predict(rows)["estimate"]
    deviations = predicted.groupby(rows["id"]).mean() - predicted.mean()
    own = np.sum((share * deviations) ** 2 / (1 - share))
    own_df = 1 / np.sum(share**2) - 1
    fixed = result.means(population="id < 3", covariates="fixed")
    model = fixed.se.item() ** 2
    expected = (model + own) ** 2 / (model**2 / fixed.df.item() + own**2 / own_df)
    means = result.means(population="id < 3")
    assert_allclose(means.df, expected)
    assert_allclose(means.wald_test("overall").p_value, means.tidy()["p_value"])


def test_an_effect_that_no_covariate_modifies_is_the_coefficient():
    result = fit(cohort("gaussian", 15), "I(y + age) ~ arm + age", family="gaussian")
    columns = ["estimate", "std_error", "df", "p_value"]
    assert_allclose(result.means("arm").contrast().tidy()[columns], result.tidy()[columns][1:2])
    interaction = result.means("arm", by="older").contrast().contrast().tidy()
    assert interaction["estimate"].item() == 0 and interaction["p_value"].isna().all()


def test_intervals_cover_the_populations_mean_and_effect():
    rng = np.random.default_rng(0)
    ids = np.repeat(range(40), 3)
    hits = []
    for _ in range(400):
        base = rng.normal(size=40)[ids]
        y = 2 * base + ids % 2 * (1 + base) + (rng.normal(size=40)[ids] + rng.normal(size=120)) / 2
        data = {"y": y, "arm": ids % 2, "base": base, "id": ids}
        means = gee.fit("y ~ arm * base", data, groups="id").means("arm")
        limits = np.vstack([means.conf_int()[0], means.contrast().conf_int()])
        hits.append((limits[:, 0] < [0, 1]) & (limits[:, 1] > [0, 1]))
    assert (np.mean(hits, axis=0) > 0.92).all()


def test_small_runs_and_no_kept_totals_change_nothing(result, monkeypatch):
    expected = result.means("arm", by="t", over="smokes").tidy()
    monkeypatch.setattr(standardize, "RUN_VALUES", 100)
    monkeypatch.setattr(standardize, "DRAWN_VALUES", 100)
    monkeypatch.setattr(standardize, "KEPT_VALUES", 0)
    monkeypatch.setattr(standardize, "block_cells", lambda width: 3)
    means = pickle.loads(pickle.dumps(result.means("arm", by="t", over="smokes")))
    pd.testing.assert_frame_equal(means.tidy(), expected)


@pytest.mark.parametrize(
    ("formula", "ask", "message"),
    [
        ("y ~ arm + smokes", lambda r: r.means("arm", by="smokes"), "over='smokes'.* at=.* time="),
        ("y ~ older + age", lambda r: r.means("older"), "do not overlap in age.* by='older'"),
        ("y ~ older + age", lambda r: r.means(at={"age": 40}), "setting age on everyone"),
        ("y ~ t + C(room)", lambda r: r.means("t"), "do not overlap"),
        (
            FORMULA,
            lambda r: r.means("t", by="arm").contrast().contrast(),
            r"means\('arm', by='t'\)",
        ),
        (FORMULA, lambda r: r.means("t", by="arm").contrast(over="arm"), "lose the adjustment"),
        (FORMULA, lambda r: r.means(population="arm == 'other'"), "no row meets"),
        (FORMULA, lambda r: r.means(population="age"), "true or false"),
        (FORMULA, lambda r: r.means(population="aeg > 3"), "aeg"),
        (FORMULA, lambda r: r.means(over="olde"), "Did you mean 'older'"),
        (FORMULA, lambda r: r.means(over="age"), "more than 50 values"),
        (FORMULA, lambda r: r.means(weights="x"), "negative"),
        (FORMULA, lambda r: r.means(over="older", average="grid"), "takes no `over`"),
        (FORMULA, lambda r: r.means(population=DATA.assign(x=np.nan)), "lack a value"),
        (FORMULA, lambda r: r.means(population=DATA[:0]), "no rows"),
        (FORMULA, lambda r: r.means(population="index < 9"), "no column 'index'"),
        (FORMULA, lambda r: r.means(population=len), "a condition such as"),
        (FORMULA, lambda r: r.means(by=DATA["age"] > 50), "names of columns"),
        (FORMULA, lambda r: pickle.loads(pickle.dumps(r)).means(population="older"), "pickled"),
        (FORMULA, lambda r: r.means(by=["arm", "t"]).contrast(over="t").contrast(), "lose the adj"),
        ("y ~ arm * t + age", lambda r: r.slopes("t", by="arm").contrast(), r"slopes\('t', at="),
        ("y ~ band + age", lambda r: r.means("band"), "do not overlap"),
        ("y ~ older + years", lambda r: r.means("older"), "do not overlap"),
        (FORMULA, lambda r: r.means(covariates="known"), "'random', 'fixed'"),
    ],
)
def test_what_is_ambiguous_or_impossible_is_refused(formula, ask, message):
    with pytest.raises(gee.DataError, match=message):
        ask(fit(DATA, formula))


@pytest.mark.parametrize("outcome", ["log(y)", "log10(1000 * y)", "np.log2(y)"])
def test_a_ratio_of_a_logged_outcome_is_of_geometric_means(outcome):
    data = cohort("gamma")
    ratio = gee.fit(f"{outcome} ~ arm + x", data, groups="id").means("arm").contrast(effect="ratio")
    expected = gee.fit("log(y) ~ arm + x", data, groups="id").tidy(exponentiate=True)[1:2]
    columns = ["estimate", "conf_low", "conf_high", "p_value"]
    assert_allclose(ratio.tidy()[columns], expected[columns])
    assert "geometric means" in str(ratio)


@pytest.mark.parametrize("outcome", ["sqrt(y)", "log(y + 1)", "log1p(y)", "I(1 / y)", "I(y**2)"])
def test_other_transforms_are_named_and_have_no_ratio(outcome):
    means = gee.fit(f"{outcome} ~ arm", cohort("gamma"), groups="id").means("arm")
    assert "which is that of" in str(means)
    with pytest.raises(gee.DataError, match="effect='difference'"):
        means.contrast(effect="ratio")


def test_a_change_of_units_keeps_its_ratio():
    fits = [gee.fit(f"{y} ~ arm", cohort("gamma"), groups="id") for y in ("y", "I(y / 1000)")]
    assert_allclose(*(each.means("arm").contrast(effect="ratio").params for each in fits))


def test_the_ordinal_link_scale_runs_the_way_of_the_coefficients():
    data = cohort("ordinal")
    result = fit(data, "y ~ arm + x", family="ordinal")
    *thresholds, drug, slope = result.params.values
    assert_allclose(result.means("arm", scale="link").contrast().params, drug)
    assert_allclose(result.slopes("x", scale="link").params, slope)
    row = pd.DataFrame({"arm": ["control"], "x": 0.0})
    assert_allclose(result.predict(row, "link")["estimate"], -np.array(thresholds))


def test_a_label_of_the_time_is_time_too():
    data = DATA.assign(week=np.array(["", "w0", "w2", "w6", "w9"])[DATA["t"]])
    expected = fit(data, "y ~ arm * C(t) + age").means("arm", by="t")
    for result, by in [
        (fit(data, "y ~ arm * week + age"), "week"),
        (fit(data, "y ~ arm * C(t) + age", time=data["t"].to_numpy()), "t"),
    ]:
        assert_allclose(result.means("arm", by=by).cov, expected.cov)
    with pytest.raises(gee.DataError, match="of a fit with `time`"):
        fit(data, time=None).means("t", by="arm").contrast().contrast()


def test_slopes_over_time_compare_where_no_other_covariate_matters():
    result = fit(cohort("gaussian"), "y ~ arm * t + age", family="gaussian")
    for slopes in (result.slopes("t", by="arm"), result.slopes("t", at={"arm": ARMS})):
        assert_allclose(slopes.contrast().params, result.params[-1])


def test_a_baseline_column_counts_for_all_of_a_subjects_rows():
    first = DATA["t"] == DATA.groupby("id")["t"].transform("min")
    data = DATA.assign(once=DATA["site"].where(first), y=DATA["y"].mask(first & (DATA["id"] < 9)))
    result = fit(data, f"{FORMULA} + site")
    assert_allclose(result.means("arm", by="once").cov, result.means("arm", by="site").cov)


def test_trials_count_once_and_names_do_not_collide():
    data = DATA.assign(n=1 + 9 * (DATA["id"] % 3), population=DATA["w"])
    data["k"] = np.random.default_rng(0).binomial(data["n"], expit(data["x"]))
    counts = fit(data, "cbind(k, n - k) ~ x")
    shares = fit(data, "I(k / n) ~ x", weights="n", weight_kind="precision")
    for means in (counts.means(weights="n"), shares.means(), shares.means(weights="n")):
        assert_allclose(means.params, counts.means().params)
    chosen = counts.means(weights="population", population=data["smokes"])
    assert_allclose(chosen.params, counts.means(weights="w", population="smokes").params)


def test_few_clusters_that_lie_apart_by_chance_are_adjusted():
    data = cohort("gaussian", 6)
    data["size"] = data["id"] + 10 * (data["id"] % 2)
    result = fit(data, "y ~ arm + size", family="gaussian")
    assert_allclose(result.means("arm").contrast().params, result.params[1])


def test_only_the_combinations_that_occur_are_cells():
    data = cohort("gaussian", 200).assign(clinic=lambda d: d["id"] // 2, doctor=lambda d: d["id"])
    result = fit(data, "y ~ x + clinic + doctor", family="gaussian")
    means = result.means(over=["clinic", "doctor"], covariates="fixed")
    assert_allclose(means.params, result.fitted.groupby(data["id"]).mean())


def test_an_exposure_is_person_time_also_where_it_is_a_covariate():
    data = cohort("poisson")
    rates = [
        fit(data, formula, family="poisson", exposure=exposure).means(at={"w": 1}).params
        for formula, exposure in [("y ~ w + x", "w"), ("y ~ w + x + offset(log(w))", None)]
    ]
    assert_allclose(*rates)


def test_contrasts_keep_the_order_of_the_levels_when_the_first_subgroup_lacks_one():
    rng = np.random.default_rng(0)
    doses = pd.Categorical(rng.choice(["low", "mid", "high"], 300), ["low", "mid", "high"])
    data = pd.DataFrame({"site": rng.choice(["a", "b"], 300), "dose": doses})
    data["y"] = doses.codes + rng.normal(size=300)
    data = data.query("site == 'b' or dose != 'low'")
    means = gee.fit("y ~ site + dose", data, groups=None).means(over=["site", "dose"])
    low, mid, high = means.params.to_numpy()[2:]
    assert_allclose(means.contrast([-1, 0, 1], over="dose").params, [high - low])
    assert_allclose(means.contrast(over="dose").params, [mid - low, high - low])


@pytest.mark.parametrize(
    "question",
    [
        {"over": "site"},
        {"by": "site"},
        {"population": "site == 'a'"},
        {"population": "older and site == 'a'"},
        {"population": "y == 1"},
        {"population": "w > 1"},
        {"population": DATA["site"] == "a"},
    ],
    ids=lambda question: str(question)[:40],
)
def test_rows_that_the_model_cannot_tell_apart_have_no_mean(result, question):
    with pytest.raises(gee.DataError, match=r"with \+ arm \* (site|y|w)\.|as text"):
        result.means("arm", **question)


def test_bands_and_sets_of_levels_of_a_models_variable_are_subgroups():
    data = DATA.assign(north=DATA["site"] != "b", months=12 * DATA["age"])
    result = fit(data, "y ~ arm + site + age")
    for condition in ("north", "band == 2", "months > 500", "older and north"):
        expected = average(result, data.query(condition), arm="drug")
        assert_allclose(result.means("arm", population=condition).params[1], expected)


def test_treatment_weights_do_not_make_a_model_describe_the_treated_or_another_population():
    data = treated_once(visits=1)
    result = gee.fit("y ~ a", data, groups=None, weights=gee.Propensity("a ~ age"))
    with pytest.raises(gee.DataError, match="estimand='att'"):
        result.means("a", population="a == 1")
    with pytest.raises(gee.DataError, match=r"only the treatment model uses that.*treat \* age"):
        result.means("a", population=data[data["age"] > 0])
