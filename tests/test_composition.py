"""Families, structures, covariances, weights, offsets and dropped rows, through every method.

The cases are a seeded sample of the full cross, in which every pair of options occurs.
"""

import pickle
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel

import gee

OPTIONS = {
    "family": [
        *["gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial"],
        *["ordinal", "nominal"],
    ],
    "corr": [
        "independence",
        "exchangeable",
        "ar1",
        "car1",
        "toeplitz",
        "unstructured",
        "nested",
        "periods",
        "fixed",
        "odds ratios",
    ],
    "cov": ["auto", "robust", "naive", "kc", "md", "fg", "mbn", "df", "jackknife", "bootstrap"],
    "weights": [None, "w"],
    "offset": [None, "o"],
    "dropped": [False, True],
    "extra": [None, "geepack", "maee", "firth", "dropout", "curve"],
}
OBJECTS = {
    "nested": gee.Nested("room"),
    "periods": gee.Periods("t", person="site"),
    "fixed": gee.Fixed(0.3 + 0.7 * np.eye(4)),
}
OBJECTS["odds ratios"] = gee.OddsRatios("unstructured")
CATEGORICAL = ("ordinal", "nominal")
FORMULA = "y ~ arm * t + x"
CURVE = "y ~ a * (1 + b * (arm == 'drug')) * t**c * exp(d * np.tanh(x) / 2)"


def undefined(case):
    """The message for a pair of options that has no meaning, or None."""
    family, extra = case["family"], case["extra"]
    if extra == "curve" and (family in CATEGORICAL or case["offset"]):
        return "cannot fit categories|unexpected keyword argument 'offset'"
    if extra == "firth" and family not in ("binomial", "poisson", "negative_binomial"):
        return "binary and count outcomes"
    if family in CATEGORICAL and case["corr"] != "independence" and extra == "maee":
        return "corrects correlations"
    if family in CATEGORICAL and case["corr"] not in (
        "independence",
        "exchangeable",
        "odds ratios",
    ):
        return "is not defined for it"
    if case["corr"] == "odds ratios" and family not in CATEGORICAL:
        if family != "binomial":
            return "is for family='binomial'"
        if extra in ("firth", "geepack", "maee"):
            return "not defined for a binary outcome"
    if family == "nominal" and case["offset"]:
        return "no meaning"
    if extra == "dropout" and case["cov"] in ("naive", "mbn"):
        return "is not defined here"
    return None


def covering_cases():
    cases = [dict(zip(OPTIONS, each, strict=True)) for each in product(*OPTIONS.values())]
    np.random.default_rng(0).shuffle(cases)
    covered, chosen = set(), []
    for wanted in (8, 4, 2, 1):  # Cases that bring many new pairs go first.
        for case in cases:
            message = undefined(case)
            pairs = {message} if message else set(combinations(case.items(), 2))
            if len(pairs - covered) >= wanted:
                covered |= pairs
                chosen.append(case)
    return chosen


def prepare(case):
    data = panel(1, 60, 4, 0, case["family"]).astype({"y": float})
    if case["extra"] == "dropout":
        data.loc[data["t"] > 1 + data["id"] * 7 % 5, "y"] = np.nan
    if case["dropped"]:
        data.loc[data["id"] == 5 if case["extra"] == "dropout" else data.index % 11 == 0, "x"] = (
            np.nan
        )
    options = {key: case[key] for key in ("family", "cov", "weights", "offset")}
    options |= {"corr": OBJECTS.get(case["corr"], case["corr"]), "replicates": 12}
    options["weight_kind"] = case["weights"] and "precision"
    options |= {
        "geepack": {"convention": "geepack"},
        "maee": {"convention": "maee"},
        "firth": {"penalty": "firth"},
        "dropout": {"dropout": "~ lag(y)"},
    }.get(case["extra"], {})
    return data.set_axis(data.index // 2), {"groups": "id", "time": "t", **options}


def fit(case, data, options):
    if case["extra"] != "curve":
        return gee.fit(FORMULA, data, **options)
    given = {name: value for name, value in options.items() if value is not None}
    return gee.nonlinear(
        CURVE, data, start={"a": data["y"].mean(), "b": 0, "c": 0, "d": 0}, **given
    )


def refusals(case):
    """The methods that must decline, with a word of the reason."""
    declined = {}
    if case["family"] in CATEGORICAL:
        declined |= dict.fromkeys(["whitened", "correlations"], "one number a row")
        declined["alpha"] = "no standard error"
    elif case["corr"] == "odds ratios":
        declined["correlations"] = "one matrix for all"
    if case["extra"] == "curve":
        declined["score"] = "a curve has none"
    if case["corr"] in ("independence", "fixed"):
        declined["alpha"] = "no parameters"
    if case["corr"] == "nested":
        declined["correlations"] = "does not follow visits"
    if case["corr"] == "periods":
        declined["correlations"] = "not visits"
    if case["extra"] == "dropout":
        declined = {"whitened": "not defined", "compare": "not defined"} | declined
    if case["extra"] == "firth":
        declined["score"] = "not defined"
    return declined


@pytest.mark.parametrize("case", covering_cases(), ids=lambda c: "-".join(map(str, c.values())))
@pytest.mark.filterwarnings("ignore:.*(nearly singular|resamples|Too few pairs):gee.GEEWarning")
def test_every_method_agrees_or_declines(case, tmp_path):
    data, options = prepare(case)
    if message := undefined(case):
        with pytest.raises(
            TypeError if case["extra"] == "curve" and case["offset"] else gee.DataError,
            match=message,
        ):
            fit(case, data, options)
        return
    result = pickle.loads(pickle.dumps(fit(case, data, options)))
    check_coefficients(result, tmp_path)
    check_rows(result, data)
    check_margins(result, data, case["extra"] == "dropout")
    if case["dropped"] and case["extra"] != "dropout":
        complete = fit(case, data.dropna()[::-1], options)
        pd.testing.assert_frame_equal(complete.tidy(), result.tidy(), rtol=1e-6)
    with_pairs = slice(2, 3) if case["corr"] == "periods" else slice(None)  # It has one person.
    optional = {
        "whitened": lambda: result.residuals("whitened").dropna(),
        "correlations": lambda: result.correlations()["observed"],
        "alpha": lambda: result.alpha_estimates().se[with_pairs],
        "score": lambda: result.anova("score")["p_value"],
        "compare": lambda: gee.compare([result])["qic"],
    }
    declined = refusals(case)
    is_icc = case["corr"] in ("exchangeable", "nested", "periods")
    if "correlation invalid" in str(result.warnings) and not is_icc:
        declined["alpha"] = "mended"
    for name, ask in optional.items():
        if name in declined:
            with pytest.raises(gee.DataError, match=declined[name]):
                ask()
        else:
            assert np.isfinite(ask()).all(), name


TREATMENT = gee.Propensity("arm ~ z")
DESIGNS = {
    "frequency": {"weights": "copies", "weight_kind": "frequency", "corr": "ar1"},
    "probability": {"weights": "w", "weight_kind": "probability", "family": "poisson"},
    "strata": {"weights": "w", "strata": "stratum", "family": "ordinal"},
    "crossed": {"groups": gee.Crossed("id", "doctor"), "family": "binomial"},
    "treatment": {"weights": TREATMENT, "corr": "exchangeable", "family": "binomial"},
    "treatment, crossed": {"weights": TREATMENT, "groups": gee.Crossed("id", "doctor")},
    "treatment, strata, dropout": {
        "weights": gee.Propensity("arm ~ z", "overlap", sampling_weights="copies"),
        "strata": "stratum",
        "dropout": "~ lag(y)",
    },
}


@pytest.mark.parametrize("name", DESIGNS)
def test_weights_and_designs_reach_every_method(name):
    options = {"groups": "id", "time": "t", "family": "gaussian"} | DESIGNS[name]
    data = panel(1, 60, 4, 0, options["family"]).astype({"y": float})
    data = data.eval("z = id % 7").eval("old = id // 2 % 2").eval("copies = 1 + id % 3")
    data = data.assign(stratum=data["id"] % 5, doctor=data.index % 13)
    if "dropout" in options:
        data.loc[data["t"] > 1 + data["id"] * 7 % 5, "y"] = np.nan
    result = pickle.loads(pickle.dumps(gee.fit("y ~ arm * old + t", data, **options)))
    means = result.means("arm")
    effect = means.contrast()

    tested = effect.test(0.01, "less")
    assert_allclose(tested.tidy()["statistic"], (effect.params - 0.01) / effect.se)
    assert_allclose(gee.pool([result, result]).means("arm").contrast().se, effect.se)
    twice = gee.combine({"first": effect, "second": effect})
    assert_allclose(twice.cov, np.tile(effect.cov, (2, 2)), atol=1e-12)
    draws = result.draws(2000, seed=0)["params"]
    assert_allclose(draws.std(["chain", "draw"]), result.se, rtol=0.3)
    assert np.isfinite(result.anova("score")["p_value"]).all()

    overall = result.subgroups("arm", by="old").tidy().query("variable == 'overall'")
    assert_allclose(overall["std_error"], effect.se)
    assert set(overall["n_groups"]) == {result.n_groups}
    assert set(overall["n_obs"]) == {result.n_obs}
    crossed = isinstance(options["groups"], gee.Crossed)
    seen = gee.table(means, effect).tidy()["n"].dropna()
    assert seen.sum() == len(overall) * (result.n_obs if crossed else result.n_groups)
    assert ("60 (id) crossed with 13 (doctor)" in str(gee.table(result))) == crossed

    if name != "frequency":
        with pytest.raises(gee.DataError, match="QIC is not defined"):
            gee.compare([result])
    if "weights" in options:
        given = {key: options[key] for key in ("weights", "weight_kind") if key in options}
        with pytest.raises(gee.DataError, match="only inverse variances"):
            gee.mmrm("z ~ t", data, groups="id", time="t", **{"weight_kind": "probability"} | given)


def median_regression(theta, data):
    x = np.column_stack([np.ones(len(data)), data["x"]])
    return x * (0.5 - (data["y"].to_numpy() <= x @ theta))[:, None]


@pytest.mark.parametrize("groups", ["id", None])
@pytest.mark.parametrize("cov", ["auto", "robust", "md", "bootstrap"])
def test_equations_with_steps_reach_every_method(groups, cov):
    data = panel(1, 60, 4)
    start = {"level": 0, "slope": 0}
    result = gee.mestimate(median_regression, data, start, groups, cov=cov, replicates=12)
    result = pickle.loads(pickle.dumps(result))
    table = result.tidy()
    assert_allclose(result.wald_test("slope").p_value, table["p_value"].iloc[-1])
    assert_allclose(result.transform(lambda b: 2 * b).se, 2 * result.se, rtol=1e-6)
    assert_allclose(result.test(0.1).tidy()["statistic"], (result.params - 0.1) / result.se)
    assert_allclose(gee.pool([result, result]).se, result.se)
    twice = gee.combine({"first": result, "second": result})
    assert_allclose(twice.cov, np.tile(result.cov, (2, 2)), atol=1e-12)
    draws = result.draws(2000, seed=0)["params"]
    assert_allclose(draws.std(["chain", "draw"]), result.se, rtol=0.3)
    assert "There are steps in 2 of 2 equations" in gee.table(result).footnote
    with pytest.raises(gee.DataError, match="jackknife"):
        result.with_cov("jackknife")


def check_coefficients(result, folder):
    table = result.tidy()
    assert table.drop(columns="df").map(pd.notna).all(axis=None)
    assert_allclose(result.conf_int(), table[["conf_low", "conf_high"]])
    assert_allclose(np.diag(result.cov), table["std_error"] ** 2)
    assert_allclose(result.wald_test(table["term"].iloc[-1]).p_value, table["p_value"].iloc[-1])
    assert_allclose(result.transform(lambda b: 2 * b).df, result.df, rtol=1e-6)
    shifts = np.linalg.solve(result.bread, result.scores.values.T)
    assert_allclose(result.with_cov("robust").cov, shifts @ shifts.T, rtol=1e-7, atol=1e-12)
    assert_allclose(result.influence()["leverage"].sum(), len(table))
    assert_allclose(
        result.draws(500, seed=0)["params"].median(["chain", "draw"]),
        result.params,
        atol=0.15 * table["std_error"].max(),
    )
    density = gee.ppl.log_density(result, "moment")
    assert_allclose(density(density.estimate)[1] @ density.root, 0, atol=1e-6)
    assert (np.diag(density.cov) > 0.98 * table["std_error"] ** 2).all()
    assert_allclose(gee.pool([result, result]).se, result.se)
    if result.formula == FORMULA:
        assert result.anova()["term"].tolist() == ["arm", "t", "x", "arm:t"]
    assert result.cov_type in str(result) and result.cov_type == result.glance()["cov_type"][0]
    assert_array_equal(result.to_xarray()["se"], result.se)
    result.export(folder / "fit.csv")
    assert_allclose(pd.read_csv(folder / "fit.csv")["estimate"], result.params)
    assert result.plot(ax=Figure().subplots()).get_yticklabels()


def check_rows(result, data):
    used = data[["x", "y"]].notna().all(axis=1).to_numpy()
    fitted = pd.DataFrame(result.fitted)
    assert (result.n_obs, result.n_dropped) == (used.sum(), (~used).sum())
    for each in (fitted, pd.DataFrame(result.residuals("pearson")), result.augment().iloc[:, -1:]):
        assert each.index.equals(data.index)
        assert_array_equal(each.notna().all(axis=1), used)
    predicted = result.predict(data)["estimate"].to_numpy().reshape(fitted.shape)
    assert_allclose(predicted[used], fitted[used])


def check_margins(result, data, over_scheduled):
    rows = data.dropna(subset=["x"] if over_scheduled else ["x", "y"])

    def average(**settings):
        predicted = result.predict(rows.assign(**settings))["estimate"].to_numpy()
        return predicted.reshape(len(rows), -1).mean(axis=0)

    control, drug = average(arm="control"), average(arm="drug")
    assert_allclose(result.means("arm").params, np.append(control, drug))
    assert_allclose(result.means("arm").contrast("reference", "ratio").params, drug / control)
    slope = (average(x=rows["x"] + 1e-5) - average(x=rows["x"] - 1e-5)) / 2e-5
    assert_allclose(result.slopes("x").params, slope, rtol=1e-5, atol=1e-8)
    means = result.means("arm")
    tested = means.contrast().test(0.01, "less")
    assert_allclose(tested.tidy()["statistic"], (tested.params - 0.01) / tested.se)
    seen = gee.table(means, tested).tidy()["n"].dropna()
    assert set(seen) == set(data.dropna(subset=["x", "y"]).groupby("arm")["id"].nunique())
    assert result.means("arm", by="t", average="grid").se.notnull().all()


@pytest.mark.parametrize("extra", [None, "geepack", "maee", "firth", "dropout"])
@pytest.mark.parametrize(("family", "corr"), [("gamma", "ar1"), ("poisson", "unstructured")])
def test_the_randomization_test_agrees_or_declines(family, corr, extra):
    case = dict.fromkeys(OPTIONS) | {"cov": "auto", "weights": "w", "offset": "o", "dropped": True}
    case |= {"family": "poisson" if extra == "firth" else family, "corr": corr, "extra": extra}
    data, options = prepare(case)
    result = gee.fit("y ~ arm + t + x", data, **options)
    if extra in ("firth", "dropout"):
        with pytest.raises(gee.DataError, match="not defined with"):
            result.randomization_test("arm")
        return
    low = result.conf_int(0.8).values[1, 0]
    test = result.randomization_test("arm", null=low, alternative="greater", permutations=2000)
    assert test.p_value == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    ("family", "corr", "cov", "extra"),
    [
        ("gaussian", "unstructured", "auto", {"weights": "w", "weight_kind": "precision"}),
        ("gaussian", "fixed", "bootstrap", {"offset": "o"}),
        ("binomial", "independence", "jackknife", {}),
        ("binomial", "nested", "md", {"convention": "geepack"}),
        ("poisson", "toeplitz", "df", {"exposure": "w"}),
        ("gamma", "car1", "naive", {"dispersion": 0.1}),
        ("inverse_gaussian", "exchangeable", "kc", {}),
        ("negative_binomial", "ar1", "robust", {"start": {"x": 0.2}}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(nearly singular|no intervals):gee.GEEWarning")
def test_absorbed_factors_agree_or_decline(family, corr, cov, extra, tmp_path):
    data = panel(1, 60, 4, 0, family).astype({"y": float})
    data.loc[data.index % 11 == 0, "x"] = np.nan
    data["year"] = data.index % 3
    options = {"groups": "id", "time": "t", "family": family, "corr": OBJECTS.get(corr, corr)}
    options |= {"cov": cov, "replicates": 12, **extra}
    result = pickle.loads(pickle.dumps(gee.fit(f"{FORMULA} | site + year", data, **options)))
    check_coefficients(result, tmp_path)
    check_rows(result, data)
    assert np.isfinite(result.residuals("whitened").dropna()).all()
    means = result.means("arm")
    rows = data.dropna().assign(arm="drug")
    assert_allclose(means.params[1], result.predict(rows)["estimate"].mean())
    assert_allclose(gee.pool([result, result]).means("arm").se, means.se)
    assert_allclose(gee.combine({"a": result, "b": means}).se, [*result.se, *means.se])
    assert gee.table(means, means.contrast()).tidy()["n"].max() == 30
    assert result.means("arm", over="site").se.notnull().all()
    gee.table(result).export(tmp_path / "table.md")
    assert "an effect for each level of site and year" in (tmp_path / "table.md").read_text("utf-8")
    draws = result.draws(5, 1, seed=0)
    declined = {
        "score test": lambda: result.score_test("x"),
        "QIC": lambda: gee.compare([result]),
        "no standard error": result.alpha_estimates,
        "dispersion has no": result.dispersion_estimates,
        "grid": lambda: result.means("arm", average="grid"),
        "draws=": lambda: result.means("arm", draws=draws),
        "draws= is": lambda: result.predict(draws=draws),
        "site is absorbed": lambda: result.means("site"),
    }
    for message, ask in declined.items():
        with pytest.raises(gee.DataError, match=message):
            ask()
