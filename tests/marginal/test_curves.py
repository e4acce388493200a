"""gee.nonlinear, against other software, linear fits and derivatives by differences."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from outside import assert_matches, peers, read
from panels import panel
from scipy import special

import gee
from gee.formula import duals

LOGISTIC = "trunk ~ a / (1 + exp((b - days) / c))"
START = {"a": 200, "b": 700, "c": 350}
TREES = read("orange.csv").assign(kind=lambda d: np.where(d["cluster"] % 2, "odd", "even"))
TRUTH = [192.6876, 728.7564, 353.5337]  # The least-squares estimates.


def trees(formula=LOGISTIC, data=TREES, start=START, **options):
    return gee.nonlinear(formula, data, start=start, groups="cluster", **options)


@pytest.mark.parametrize("case", peers("nonlinear"), ids=lambda case: case["id"])
def test_it_matches_glmtoolbox(case):
    expect = case["expect"]
    corr = "ar1" if "AR-M" in case["id"] else case["id"].split("_")[-1].lower()
    start = {"b1": 200, "b2": 760, "b3": 375}
    result = trees(case["formula"], start=start, family="gamma", corr=corr, time="wave")
    assert_matches(result.params, expect["params"])
    for cov in ("robust", "naive", "md"):
        assert_matches(result.with_cov(cov).se, expect[f"se_{cov}"])
    assert_allclose(
        [result.dispersion, result.alpha.sum()], [expect["dispersion"], expect["alpha"]]
    )


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("gaussian", {"link": "log", "corr": "unstructured"}),
        ("gaussian", {"link": "log", "corr": "car1", "dispersion": "~ t"}),
        ("poisson", {"corr": "ar1", "cov": "jackknife"}),
        ("poisson", {"weights": "w", "strata": "site", "cov": "kc"}),
        ("negative_binomial", {"corr": gee.Nested("room"), "cov": "fg"}),
        ("gamma", {"corr": "toeplitz", "weights": "w", "weight_kind": "precision"}),
        ("gamma", {"weights": gee.Propensity("arm ~ site")}),
        ("gamma", {"groups": gee.Crossed("id", "t"), "time": None}),
        ("binomial", {"corr": gee.OddsRatios("unstructured")}),
        ("binomial", {"corr": "exchangeable", "dropout": "~ lag(y)"}),
    ],
)
def test_an_inverse_link_as_the_curve_gives_the_linear_fit(family, options):
    data = panel(2, 60, 4, 0, family).astype({"y": float})
    data.loc[data["t"] > 1 + data["id"] * 7 % 5, "y"] = np.nan
    options = {"groups": "id", "time": "t", "family": family, **options}
    linear = gee.fit("y ~ arm + x", data, **options)
    options.pop("link", None)
    inverse = "special.expit" if family == "binomial" else "exp"
    formula = f"y ~ {inverse}(a + b * (arm == 'drug') + c * x)"
    curve = gee.nonlinear(formula, data, start=dict.fromkeys("abc", 0), **options)
    questions = [
        lambda fit: fit.tidy(),
        lambda fit: fit.predict(data)[["estimate", "std_error"]],
        lambda fit: fit.means("arm").contrast().tidy(),
        lambda fit: fit.slopes("x").tidy(),
        lambda fit: fit.residuals("pearson").to_frame(),
    ]
    for ask in questions:
        assert_allclose(
            *(ask(fit).select_dtypes("number") for fit in (curve, linear)), rtol=1e-5, atol=1e-7
        )
    assert_allclose(curve.score_test("c").p_value, linear.score_test("x").p_value, rtol=1e-5)


def test_the_default_corrects_a_curve_sooner_than_a_linear_model():
    for clusters, expected in [(60, "kc"), (400, "robust")]:
        data = panel(0, clusters, 4, 0)
        assert gee.fit("y ~ t", data, groups="id").cov_type == "robust"
        curve = gee.nonlinear("y ~ a * t**b", data, start={"a": 8, "b": 0}, groups="id")
        assert curve.cov_type == expected


def test_means_slopes_and_grids_follow_the_curve():
    def logistic(days, top, middle, width):
        return top * special.expit((days - middle) / width)

    data = TREES[3:]
    formula = "trunk ~ logistic(days, a, b + d * (kind == 'odd'), c)"
    result = gee.nonlinear(formula, data, start=START | {"d": 0}, groups="cluster", time="days")
    result = pickle.loads(pickle.dumps(result))
    beta = result.params.to_numpy()

    def mean(beta, days, odd):
        return np.mean(logistic(days, beta[0], beta[1] + beta[3] * np.asarray(odd), beta[2]))

    def check(found, function):
        gradient = np.array([function(beta + h) - function(beta - h) for h in 1e-3 * np.eye(4)])
        se = np.sqrt(gradient @ result.cov.to_numpy() @ gradient) / 2e-3
        assert_allclose([found.params.item(), found.se.item()], [function(beta), se], rtol=1e-5)

    days, odd = data["days"], data["kind"] == "odd"
    contrast = result.means("kind", covariates="fixed").contrast()
    check(contrast, lambda b: mean(b, days, 1) - mean(b, days, 0))
    slope = result.slopes("days", covariates="fixed")
    check(slope, lambda b: (mean(b, days + 0.1, odd) - mean(b, days - 0.1, odd)) / 0.2)
    check(result.means(average="grid"), lambda b: mean(b, days.mean(), [0, 1]))

    draws = result.draws(8, seed=0)
    drawn = result.means(at={"days": [100, 900]}, average="grid", draws=draws)["params"][0, 0]
    assert_allclose(drawn, [mean(draws["params"][0, 0].to_numpy(), t, [0, 1]) for t in (100, 900)])
    grid = np.linspace(0, 1500, 12)
    axes = result.means(at={"days": grid}, average="grid").plot(ax=Figure().subplots())
    expected = [mean(beta, t, [0, 1]) for t in grid]
    assert any(len(y := line.get_ydata()) == 12 and np.allclose(y, expected) for line in axes.lines)
    assert result.plot("trajectories", ax=Figure().subplots()).lines
    assert "non-linear Gaussian GEE with the mean logistic(days" in str(gee.table(result))


@pytest.mark.parametrize("function", [*duals._PARTIALS, special.gammainc, np.arctan])
def test_each_derivative_is_the_difference_quotient(function):
    values = np.random.default_rng(0).uniform(0.2, 2, (function.nin, 9))
    result = function(*(duals.Dual(each, {place: 1}) for place, each in enumerate(values)))
    for place, step in enumerate(1e-6 * np.eye(function.nin)[..., None]):
        quotient = (function(*values + step) - function(*values - step)) / 2e-6
        assert_allclose(result.slopes[place], quotient, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("start", [(1, 1, 1), (0, 0, 0), (1e4, 5, 1e5), (-200, 700, -350)])
def test_rough_starts(start):
    assert_allclose(trees(start=dict(zip("abc", start, strict=True))).params, TRUTH, rtol=1e-6)


def test_units_names_and_rows_beyond_the_sample():
    copies = pd.concat([TREES.assign(cluster=TREES["cluster"] + 5 * n) for n in range(70)])
    data = copies.assign(**{"the day": copies["days"] * 1e6, "trunk": copies["trunk"] * 1e-9})
    formula = "trunk ~ a / (1 + np.exp((b - `the day`) / `lambda`))"
    result = trees(formula, data, {"a": 1e-6, "b": 1e8, "lambda": 1e9})
    assert_allclose(result.params / [1e-9, 1e6, 1e6], TRUTH, rtol=1e-6)


def test_phases_keep_the_names_of_the_start_over_nine_orders_of_magnitude():
    data = pd.DataFrame(
        {"cluster": np.arange(200) // 8, "t": np.tile([0, 1, 2, 4, 7, 14, 21, 40], 25)}
    )
    noise = np.random.default_rng(0).gamma(25, 1 / 25, 200)
    data["y"] = (1e9 * np.exp(-2 * data["t"]) + 50 * np.exp(-0.1 * data["t"])) * noise
    start = {"a": 1e6, "k": 1, "b": 1e3, "m": 0.01}
    result = trees("y ~ a * exp(-k * t) + b * exp(-m * t)", data, start, family="gamma")
    assert_allclose(result.params, [1e9, 2, 50, 0.1], rtol=0.15)


def doses():
    data = pd.DataFrame({"cluster": np.arange(300) // 6, "dose": np.tile([0, 1, 3, 9, 30, 90], 50)})
    return data.assign(
        y=1 * (np.random.default_rng(0).random(300) < data["dose"] / (data["dose"] + 8))
    )


@pytest.mark.parametrize(
    "curve",
    [
        "1 / (1 + (e / dose) ** h)",
        "1 / (1 + exp(h * (log(e) - log(dose))))",
        "dose**h / (dose**h + e**h)",
    ],
)
def test_a_dose_of_zero_with_no_risk_adds_nothing(curve):
    data = doses()
    result = trees(f"y ~ {curve}", data, {"h": 1, "e": 1}, family="binomial", cov="robust")
    linear = gee.fit(
        "y ~ log(dose)", data[data["dose"] > 0], groups="cluster", family="binomial", cov="robust"
    )
    assert_allclose([result.params[0], result.se[0]], [linear.params[1], linear.se[1]], rtol=1e-6)
    assert_allclose(result.predict({"dose": [0]}), 0, atol=1e-50)


def test_a_boundary_and_a_corner_are_named():
    with pytest.raises(gee.ConvergenceError, match="boundary of their range"):
        trees("y ~ c + (1 - c) * dose / (dose + e)", doses(), {"c": 0.1, "e": 5}, family="binomial")
    peak = TREES.assign(trunk=TREES["wave"].clip(upper=4) + (TREES["wave"] == 4) + TREES["cluster"])
    with pytest.raises(gee.ConvergenceError, match=r"corner of the curve in .*'k'"):
        trees("trunk ~ a + b * np.minimum(wave, k)", peak, {"a": 1, "b": 1, "k": 3.5})


@pytest.mark.parametrize(
    ("curve", "start", "names"),
    [
        ("a * d * days / (b + days)", {"a": 9, "d": 9, "b": 900}, "'a', 'd':"),
        ("a + d * (kind == 'rare')", {"a": 9, "d": 0}, "'d':"),
        ("c + a * wave**0.2 / (b + wave**0.2)", {"c": 0, "a": 300, "b": 2}, "'a', 'b':"),
    ],
)
def test_parameters_that_the_data_do_not_determine_are_named(curve, start, names):
    with pytest.raises(gee.GEEError, match=f"determine {names}"):
        trees(f"trunk ~ {curve}", start=start)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("trunk ~ a * days^b", {}, r"Write \*\*"),
        ("trunk ~ a * days", {}, "'b', which the formula does not use"),
        ("trunk ~ a * days / (b + k)", {}, "add it to `start`"),
        ("trunk ~ a * days / (b + scale)", {}, "add it to `start`"),
        ("trunk ~ a * days", {"start": {"a": 1, "days": 1}}, "both a parameter"),
        ("trunk ~ a + b * kind", {}, "holds labels"),
        ("trunk ~ a[kind] + b", {}, "one number"),
        ("trunk ~ a + b * poly(days, 2)", {}, "2 columns"),
        ("trunk ~ a * np.cumsum(b * days)", {}, "each row alone"),
        ("trunk ~ a * max(b, days)", {}, "each row alone"),
        ("trunk ~ a * (b + ", {}, "Cannot read"),
        ("a * days + b", {}, "needs an outcome"),
        ("trunk ~ a + b * days", {"start": [1, 2]}, "must name each"),
        ("trunk ~ a + b * days", {"start": {"a": 1, "b": math.nan}}, "finite number for b"),
        ("wave ~ a + b * days", {"family": "ordinal"}, "cannot fit categories"),
        ("trunk ~ a + b * log(days - 200)", {}, "Where days = 118"),
    ],
)
def test_what_is_refused(formula, options, message):
    with pytest.raises(gee.GEEError, match=message):
        trees(formula, **{"start": {"a": 1, "b": 1}} | options)


def test_what_a_curve_cannot_be_asked():
    result = trees(
        "trunk ~ a * days / (b + days) + d * (kind == 'odd')", start={"a": 600, "b": 3000, "d": 0}
    )
    with pytest.raises(gee.DataError, match="a curve has none"):
        result.anova()
    with pytest.raises(gee.DataError, match="a curve does not list"):
        result.subgroups("days", "kind")
    with pytest.raises(gee.ConvergenceError, match="another parameter undetermined"):
        result.score_test("a")
    other = trees("trunk ~ a * days / (b + days) - d * (kind == 'odd')", start=result.params)
    with pytest.raises(gee.DataError, match="curve ="):
        gee.pool([result, other])


def responses():
    rng = np.random.default_rng(0)
    cluster, visit = np.divmod(np.arange(240), 6)
    dose = np.array([0, 1, 3, 10, 30, 100])[visit]
    y = rng.normal(2 + 5 * dose / (10 + dose), 0.5)
    columns = {"cluster": cluster, "dose": dose, "arm": cluster % 2, "age": 40 + cluster, "y": y}
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("curve", "start", "bounds"),
    [
        ("a + b * dose / (c + dose)", [2, 5, 10], {"c": -1}),
        ("a + b * c / (c + dose)", [7, -5, 10], {"c": -1}),
        ("a + b * dose / (dose - c)", [2, 5, -10], {"c": 1}),
        ("exp(a + b * dose / (c + dose))", [1, 1, 5], {"c": -1}),
        ("exp(a + b * c / (c + dose))", [2, -1, 5], {"c": -1}),
        ("10 / (1 + exp(-(a + b * dose / (c + dose))))", [-1, 2, 10], {"c": -1}),
        ("a + b * dose / (c + d * age + dose)", [2, 5, 10, 0], {}),
        ("a + b * dose / (exp(c) + dose)", [2, 5, 2], {}),
        ("a + b / (1 + (dose / c) ** d)", [7, -5, 10, 1], {"c": 0, "d": 0}),
        ("a + b * np.log(c + dose)", [2, 1, 1], {"c": 0}),
        ("a + b * exp(-dose / c)", [7, -5, 10], {"c": 0}),
        ("a + b * exp(-c * dose)", [7, -5, 0.1], {}),
        ("a + b * dose**c", [2, 1, 0.5], {}),
    ],
)
def test_a_bounded_parameter_has_its_interval_on_the_log_of_its_distance(curve, start, bounds):
    table = trees(f"y ~ {curve}", responses(), dict(zip("abcd", start, strict=False))).tidy()
    estimate = table["estimate"]
    half = special.stdtrit(table["df"], 0.975) * table["std_error"]
    bound = table["term"].map(bounds).astype(float)
    high = bound + (estimate - bound) * np.exp(half / (estimate - bound))
    assert_allclose(table["conf_high"], high.fillna(estimate + half))
    assert table["p_value"].isna().equals(bound == 0)


def test_a_difference_between_ed50s_keeps_its_symmetric_interval():
    start = {"a": 2, "b": 5, "c": 10, "d": 0}
    result = trees("y ~ a + b * dose / (c + d * arm + dose)", responses(), start)
    is_symmetric = np.isclose(result.conf_int().values.mean(axis=1), result.params)
    assert is_symmetric.tolist() == [True, True, False, True]


def test_a_small_ed50_whose_estimate_is_negative_by_chance():
    data = responses().query("dose > 0")
    noise = np.random.default_rng(2).normal(size=len(data))
    data = data.assign(y=5 * data["dose"] / (0.01 + data["dose"]) + noise)
    result = trees("y ~ b * dose / (c + dose)", data, {"b": 5, "c": 0.5})
    assert result.params[1] < 0 < 0.01 < result.conf_int()[1, 1]


def test_an_ed50_and_its_logarithm_have_the_same_interval_and_tests():
    plain = trees("y ~ a + b * dose / (c + dose)", responses(), {"a": 2, "b": 5, "c": 10})
    logged = trees("y ~ a + b * dose / (exp(c) - 1 + dose)", responses(), {"a": 2, "b": 5, "c": 2})
    assert_allclose(plain.conf_int()[2], np.expm1(logged.conf_int()[2]), rtol=1e-6)
    p_value = logged.wald_test(f"c = {math.log(9)}").p_value
    assert_allclose(plain.wald_test("c = 8").p_value, p_value, rtol=1e-5)
    pooled = [gee.pool([each, each]).conf_int()[2] for each in (plain, logged)]
    assert_allclose(pooled[0], np.expm1(pooled[1]), rtol=1e-6)
