"""Surveys, against R's survey package and plain implementations."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dense import Weighted, stacked_influence, sums_by
from numpy.testing import assert_allclose
from outside import peers, read
from panels import panel

import gee

FORMULA = "y ~ arm + x"
SURVEYS = [case for case in peers("survey") if "psu" in case]


def survey(**options):
    """Strata of 2, 3, 4 and 9 units, two of which have no outcome."""
    data = panel(4, 18, **options)
    data["h"] = np.array(list("abcd")).repeat([2, 3, 4, 9])[data["id"]]
    return data.assign(y=data["y"].where(~data["id"].isin([3, 12])) + (data["h"] == "c"))


def fit(data, formula=FORMULA, **options):
    return gee.fit(formula, data, **{"groups": "id", "strata": "h", "weights": "w"} | options)


def within_strata(data, shifts):
    """From a row for each unit. One that is alone in its stratum is not centred."""
    strata = data.groupby("id")["h"].first().to_numpy()
    total = 0
    for name in set(strata):
        own = shifts[strata == name]
        total = total + (len(own) * np.cov(own.T) if len(own) > 1 else own.T @ own)
    return total


def unit_shifts(data, by_row):
    used = data["y"].notna().to_numpy()
    shifts = np.zeros((len(data), by_row.shape[1]))
    shifts[used] = by_row
    return sums_by(data["id"], shifts)


@pytest.mark.parametrize("case", SURVEYS, ids=lambda case: case["id"])
def test_svyglm(case):
    data = read(case["data"]).assign(whole=1)
    if case["subset"]:
        data["api00"] = data["api00"].where(data.eval(case["subset"]))
    options = {"groups": case["psu"], "weights": case["weights"], "cov": "robust"}
    options |= {"family": case["family"].removeprefix("quasi"), "strata": case["strata"] or "whole"}
    result, expect = gee.fit(case["formula"], data, **options), case["expect"]
    assert_allclose(result.params, list(expect["params"].values()), rtol=1e-7)
    assert_allclose(result.cov, expect["vcov"], rtol=1e-6)
    assert (result.df == expect["design_df"]).all()


def test_the_default_is_the_surveys_own_until_that_falls_short():
    options = {"groups": "cluster", "strata": "center", "weights": "w_obs", "family": "binomial"}
    even = gee.fit("outcome ~ active + baseline + age", read("respiratory.csv"), **options)
    assert even.cov_type == "robust" and (even.df == 109).all()
    assert even.means("active").df.max() <= 109
    few = fit(survey())
    assert few.cov_type == "kc" and (few.df < 12).all()


def test_the_correction_is_for_the_leverage_that_centring_leaves():
    data = survey()
    used = data.dropna()
    dense = Weighted(FORMULA, used, "w")
    units = data.groupby("id")["h"].first()
    shifts = [
        dense.corrected(
            ((used["id"] == unit) - (used["h"] == name) / sum(units == name)).to_numpy()
        )
        for unit, name in units.items()
    ]
    assert_allclose(fit(data).cov, within_strata(data, np.array(shifts)), rtol=1e-6)


def test_the_df_are_near_satterthwaites_exact_ones():
    data = survey().dropna().assign(z=lambda d: np.sin(d["id"]), v=lambda d: np.cos(3 * d["id"]))
    data = data[data["h"] != "b"]
    formula = "y ~ arm + x + z + v"
    dense = Weighted(formula, data, "w")
    units = data.groupby("id")["h"].first()
    forms = []
    for unit, name in units.items():
        size = sum(units == name)
        part = ((data["id"] == unit) - (data["h"] == name) / size).to_numpy()
        forms.append(np.sqrt(size / (size - 1)) * dense.corrected(part, dense.residual_maker))
    omegas = np.einsum("ipn,jpn->pij", forms, forms)
    exact = np.einsum("pii->p", omegas) ** 2 / np.sum(omegas**2, axis=(1, 2))
    assert_allclose(fit(data, formula).df, exact, rtol=0.07)


def test_a_balanced_design_needs_no_correction():
    data = panel(0, 12, skipped=0).assign(h=lambda d: d["id"] // 2)
    result = gee.fit("y ~ C(h) + t", data, groups="id", strata="h", cov="kc")
    assert_allclose(result.cov, result.with_cov("robust").cov, atol=1e-12)
    assert_allclose(result.df.sel(term=["Intercept", "C(h)[T.1]", "t"])[1:], [2, 6])
    assert_allclose(result.wald_test(["t"]).df_den, 6)


def test_the_jackknife_and_its_one_step():
    data = survey()
    result = fit(data)
    units = data.groupby("id")["h"].first()
    shifts = []
    for unit, name in units.items():
        factor = 1 / (1 - 1 / sum(units == name))
        weights = data["w"] * np.where(data["h"] == name, factor, 1) * (data["id"] != unit)
        refit = gee.fit(FORMULA, data, groups="id", weights=weights, cov="robust")
        shifts.append(refit.params / factor)
    for cov in ("jackknife", "md"):
        assert_allclose(result.with_cov(cov).cov, within_strata(data, np.array(shifts)), rtol=1e-6)
        assert (result.with_cov(cov).df == 12).all()


def test_the_bootstrap_draws_within_strata():
    data = panel(0, 60, 1, 0).assign(
        h=lambda d: d["id"] // 3, y=lambda d: d["y"] + d["id"] // 3 * 5
    )
    result = gee.fit("y ~ 1", data, groups="id", strata="h")
    assert_allclose(result.with_cov("bootstrap", replicates=300).se, result.se, rtol=0.12)


def test_subgroups_keep_the_whole_design():
    data = survey()
    data["band"] = np.digitize(data["x"], [-0.3, 0.3])
    means = fit(data, cov="robust").means("arm", over="band", population="x < 1")
    used = data.dropna()
    x = np.c_[np.ones(len(used)), used["arm"] == "drug", used["x"]]
    y, w = used["y"].to_numpy(), used["w"].to_numpy()

    def psi(theta):
        beta, rest = theta[:3], iter(theta[3:])
        columns = [
            (used["band"] == band)
            * (used["x"] < 1)
            * (x[:, ::2] @ beta[::2] + arm * beta[1] - next(rest))
            for band in range(3)
            for arm in (0, 1)
        ]
        return w[:, None] * np.c_[x * (y - x @ beta)[:, None], np.transpose(columns)]

    root, shifts = stacked_influence(psi, np.zeros(9))
    assert_allclose(means.params, root[3:])
    assert_allclose(means.cov, within_strata(data, unit_shifts(data, shifts))[3:, 3:], rtol=1e-5)
    assert (means.df == 12).all()


@pytest.mark.parametrize("cov", ["kc", "md"])
def test_an_average_is_corrected_as_a_regression_on_nothing_is(cov):
    data = survey()
    data["y"] += 1e6 * data["x"]  # The error of the mean is then all in the covariate.
    average = fit(data, "y ~ x", weights=None, cov=cov).means()
    alone = fit(data, "y ~ 1", weights=None, cov=cov)
    assert_allclose([average.se, average.df], [alone.se, alone.df], rtol=1e-5)


def test_a_stratum_of_one_is_compared_with_the_whole():
    data = survey()
    data.loc[data["id"] == 17, "h"] = "e"
    with pytest.warns(gee.GEEWarning, match=r"1 of the 5 strata have one sampling unit \('e'\)"):
        result = fit(data, cov="robust")
    dense = Weighted(FORMULA, data.dropna(), "w")
    shifts = unit_shifts(data, (dense.root @ dense.rows * dense.residuals).T)
    assert_allclose(result.cov, within_strata(data, shifts), rtol=1e-7)
    assert (result.df == 11).all()
    assert_allclose(result.with_cov("md").cov, result.with_cov("jackknife").cov, rtol=1e-6)


def test_units_that_are_numbered_afresh_in_each_stratum():
    data = survey()
    data["psu"] = data["id"] - data.groupby("h")["id"].transform("min")
    with pytest.raises(gee.DataError, match=r"more than one stratum.*groups=\['h', 'psu'\]"):
        fit(data, groups="psu")
    pd.testing.assert_frame_equal(fit(data, groups=["h", "psu"]).tidy(), fit(data).tidy())


def test_any_way_of_leaving_rows_out_keeps_the_design():
    data = survey()
    expected = fit(data).tidy()
    outside = data["y"].isna()
    weightless = data.assign(y=data["y"].fillna(0), w=data["w"].mask(outside, 0))
    labelled = data.assign(id=pd.Categorical(data["id"], range(25)))[::-1]
    for other in (weightless, labelled):
        pd.testing.assert_frame_equal(fit(other).tidy(), expected)
    assert not np.allclose(fit(data[~outside]).se, expected["std_error"], rtol=1e-3)


def test_many_units_are_corrected_only_where_it_matters():
    data = panel(0, 30_000, 1, 0).assign(
        h=lambda d: d["id"] // 2, arm=lambda d: d["id"] % 4001 == 0
    )
    result = fit(data, weights=None)
    assert result.cov_type == "kc"
    assert_allclose(result.se / result.with_cov("robust").se, [1, np.sqrt(8 / 7), 1], rtol=2e-3)
    assert_allclose(result.df[1], 7, rtol=0.03)


def test_it_reaches_tests_alpha_pooling_combining_draws_and_pickles():
    data = survey().assign(secret="x")
    result = pickle.loads(pickle.dumps(fit(data, weights=None, corr="exchangeable", cov="robust")))
    assert "secret" not in result.augment() and "h" in result.augment()
    for test in (result.wald_test(["arm", "x"]), result.score_test(["arm", "x"])):
        assert_allclose([test.df_den, test.statistic], [11, test.chi2 * 11 / 24])
    assert result.alpha_estimates().df <= 12
    assert_allclose(gee.pool([result, result]).se, result.se)
    draws = result.draws(2000, seed=0)["params"].quantile(0.975, ["chain", "draw"])
    assert_allclose((draws - result.params) / result.se, 2.179, rtol=0.06)
    assert "stratified" in gee.table(result).footnote
    other = fit(data.assign(y=data["x"].where(data["id"] > 0)), "y ~ arm", cov="robust")
    joint = gee.combine({"a": result, "b": other})
    shifts = [
        (each.scores.to_pandas() @ np.linalg.inv(each.bread).T).reindex(range(18), fill_value=0)
        for each in (result, other)
    ]
    assert_allclose(joint.cov, within_strata(data, np.hstack(shifts)), rtol=1e-7)
    for unlike in (fit(data, strata=None), fit(data[data["id"] < 17])):
        with pytest.raises(gee.DataError, match=r"cannot be matched.*`strata`"):
            gee.combine({"a": result, "b": unlike})
    with pytest.raises(gee.DataError, match="has strata = None"):
        gee.pool([result, fit(data, weights=None, corr="exchangeable", strata=None)])


def test_with_dropout_a_subject_who_never_came_is_still_in_the_design():
    data = panel(0, 60, 4, 0).assign(h=lambda d: d["id"] // 3)
    data["y"] = data["y"].where((data["t"] < 2 + data["id"] % 5) & (data["id"] > 0))
    result = fit(data, "y ~ arm", weights=None, time="t", dropout="~ lag(y)", cov="md")
    assert "60 sampling units" in str(result) and (result.df == 39).all()
    assert_allclose(result.se, result.with_cov("jackknife").se, rtol=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": "id"}, "Each stratum of id has one sampling unit"),
        ({"strata": "stratum"}, "stratum"),
        ({"cov": "fg"}, "no form for `strata`"),
        ({"cov": "naive"}, "model-based"),
        ({"corr": "exchangeable"}, "use corr='independence'"),
        ({"groups": gee.Crossed("id", "t")}, "not defined with gee.Crossed"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(survey(), **options)


def test_dask_and_qic_are_refused_by_name():
    with pytest.raises(gee.DataError, match="`strata` needs data in memory"):
        fit(dd.from_pandas(survey(), 2))
    with pytest.raises(gee.DataError, match="QIC is not defined"):
        gee.compare([fit(survey(), weights=None)])


def test_a_national_survey_against_survey():
    people = gee.datasets.load("nhanes")
    options = {"groups": ["stratum", "unit"], "strata": "stratum", "weights": "weight"}
    options["family"] = "binomial"
    result = gee.fit("high_cholesterol ~ sex + age + race", people, **options)
    sex = result.tidy().iloc[1][["estimate", "std_error", "df", "p_value"]].astype(float)
    assert_allclose(sex, [0.2127604952, 0.0846125716, 16, 0.0229918904], rtol=1e-5)
    by_race = result.with_cov("robust").means(over="race")
    assert_allclose(by_race.params, [0.121649205, 0.07864006, 0.101491665, 0.099678609], rtol=1e-5)
    assert_allclose(by_race.se, [0.006604134, 0.010384645, 0.006245843, 0.024666227], rtol=1e-5)
    assert "a design of 31 sampling units in 15 strata (stratum)" in gee.table(result).footnote

    lonely = people.query("stratum != 75 or unit != 1")
    with pytest.warns(gee.GEEWarning, match="one sampling unit"):
        result = gee.fit("high_cholesterol ~ sex", lonely, cov="robust", **options)
    assert_allclose(result.se, [0.07743372468, 0.0787125705], rtol=1e-5)
