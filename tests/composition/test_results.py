"""Every kind of result, through every member that they share."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import gee
from composition.calls import call_for
from composition.cases import SMALL_DATA

pytestmark = SMALL_DATA

DATA = call_for({}).data


@cache
def fit(*features):
    return call_for(features).fit()


@cache
def imputed_fits():
    call = call_for({"poisson", "exchangeable"})
    tables = [
        call.data.assign(y=call.data["y"].mask(call.data.index % 9 == 0, y)) for y in (4, 5, 6)
    ]
    return [replace(call, data=each).fit() for each in tables]


def median_regression(theta, data):
    x = np.column_stack([np.ones(len(data)), data["x"]])
    return x * (0.5 - (data["y"].to_numpy() <= x @ theta))[:, None]


def with_steps(groups, cov):
    start = {"level": 0, "slope": 0}
    return gee.mestimate(median_regression, DATA, start, groups, cov=cov, replicates=12)


def planned():
    layout = gee.trial_layout("parallel", 20, 5)
    options = {"groups": "cluster", "corr": gee.Exchangeable(0.1), "dispersion": 1}
    return gee.design("~ treat", layout, coefficients=[1, 0.5], **options)


KINDS = {
    "ordinal": lambda: fit("ordinal", "odds ratios", "probability"),
    "absorbed": lambda: fit("poisson", "absorbed", "ar1"),
    "dropout": lambda: fit("dropout", "frequency", "exchangeable"),
    "treatment in a survey": lambda: fit("binomial", "att", "strata"),
    "crossed curve": lambda: fit("gamma", "crossed", "curve"),
    "mmrm": lambda: fit("mmrm", "by arm"),
    "huber": lambda: gee.huber("y ~ arm + x", DATA, groups="id"),
    "steps": lambda: with_steps("id", "auto"),
    "steps, no groups": lambda: with_steps(None, "bootstrap"),
    "likelihood": lambda: gee.mle(stats.norm, DATA["y"], groups=DATA["id"]),
    "means": lambda: fit("binomial", "att", "strata").means("arm", by="old"),
    "ratios": lambda: (
        fit("poisson", "absorbed", "ar1").means("arm", by="t").contrast(effect="ratio")
    ),
    "slopes": lambda: fit("gamma", "crossed", "curve").slopes("x", by="old", scale="response"),
    "subgroups": lambda: fit("dropout", "frequency", "exchangeable").subgroups("arm", by="old"),
    "alpha": lambda: fit("toeplitz", "maee", "modelled").alpha_estimates(),
    "dispersion": lambda: fit("toeplitz", "maee", "modelled").dispersion_estimates(),
    "combined": lambda: gee.combine({"a": fit("mmrm", "by arm"), "b": fit("poisson").means("arm")}),
    "pooled": lambda: gee.pool(imputed_fits()),
    "planned": planned,
}
# Those that cannot be combined, as they have no clusters of their own.
NOT_FROM_CLUSTERS = {"pooled", "planned"}
# Those that cannot be pooled. Means come from the pooled fit.
NOT_POOLED = {"means", "ratios", "slopes", "subgroups", *NOT_FROM_CLUSTERS}


@cache
def result_of(kind):
    return pickle.loads(pickle.dumps(KINDS[kind]()))


def test_every_class_of_result_is_here():
    classes = {each for each in map(vars(gee).get, gee.__all__) if isinstance(each, type)}
    estimates = {each for each in classes if issubclass(each, gee.Estimates)}
    # A projection is a population's own value, and has no sampling error to test.
    assert estimates - {type(result_of(kind)) for kind in KINDS} == {gee.Projection}


@pytest.mark.parametrize("kind", KINDS)
def test_tests_agree_with_intervals(kind):
    result = result_of(kind)
    table = result.tidy(level=0.8)
    assert_allclose(np.diag(result.cov), table["std_error"] ** 2)
    assert_allclose(result.df, table["df"])
    assert_allclose(result.conf_int(0.8), table[["conf_low", "conf_high"]])
    term, low, high = table[["term", "conf_low", "conf_high"]].iloc[-1]
    for null, alternative in [(low, "greater"), (high, "less"), ((low, high), "two-sided")]:
        tested = result.test({term: null}, alternative)
        assert_allclose(tested.tidy()["p_value"].iloc[-1], 0.1, rtol=1e-6)

    terms = table["term"].iloc[-2:].tolist()
    adjusted = result.select(terms, adjust="bonferroni")
    assert_allclose(adjusted.conf_int(0.6), result.conf_int(0.8)[-2:])
    if (raw := table["p_value"].dropna()).size:
        found = result.tidy(adjust="fdr")["p_value"][raw.index]
        assert_allclose(found, stats.false_discovery_control(raw))
        assert_allclose(result.wald_test(table["term"][raw.index[-1]]).p_value, raw.iloc[-1])


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_derived(kind):
    result = result_of(kind)
    assert_allclose(result.transform(lambda b: 2 * b).se, 2 * result.se, rtol=1e-6)
    draws = result.draws(2000, chains=1, method="asymptotic", seed=0)
    low, high = result.conf_int(0.8).values.T
    inside = (low < draws["params"].values) & (draws["params"].values < high)
    assert_allclose(inside.mean(axis=(0, 1)), 0.8, atol=0.04)
    few = draws.isel(draw=slice(3))
    assert_allclose(result.transform(lambda b: 2 * b, draws=few)["params"], 2 * few["params"])

    summary = result.transform(np.log) if kind == "ratios" else result
    last = summary.params["term"].values[-1]
    whole, half = (gee.ppl.log_density(summary, terms=[last], weight=each) for each in (1, 0.5))
    assert_allclose(half(whole.estimate * 1.01)[1], whole(whole.estimate * 1.01)[1] / 2)

    if kind in NOT_FROM_CLUSTERS:
        with pytest.raises(gee.DataError, match="no clusters of its own"):
            gee.combine({"first": result, "second": result})
    else:
        twice = gee.combine({"first": result, "second": result})
        assert_allclose(twice.cov[: len(low), : len(low)], result.cov, atol=1e-12)
        assert_allclose(np.diag(twice.cov, len(low)), result.se**2, rtol=1e-6)
    if kind in NOT_POOLED:
        with pytest.raises(gee.DataError, match="one for each imputed data set"):
            gee.pool([result, result])
    else:
        assert_allclose(gee.pool([result, result]).se, result.se)


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_shown(kind, tmp_path):
    result = result_of(kind)
    assert_allclose(result.to_xarray()["se"], result.se)
    result.export(tmp_path / "result.csv")
    assert_allclose(pd.read_csv(tmp_path / "result.csv")["estimate"], result.params)
    last = result.params.values[-1]
    result.export(tmp_path / "result.md", digits=3)
    assert f"{abs(last):.3f}" in (tmp_path / "result.md").read_text("utf-8")
    assert f"{abs(last):.1f}"[:-1] in str(result.summary())
    axes = result.plot("forest", ax=Figure().subplots())
    drawn = [np.ravel(line.get_xdata()) for line in axes.lines]
    drawn += [points.get_offsets()[:, 0] for points in axes.collections]
    assert np.isclose(np.concatenate(drawn), last).any()


def test_a_null_on_the_scale_of_ratios():
    for kind in ("absorbed", "treatment in a survey", "pooled", "dispersion"):
        result = result_of(kind)
        low = result.tidy(0.8, exponentiate=True)["conf_low"].iloc[-1]
        tested = result.test(null=low, alternative="greater", exponentiate=True)
        assert_allclose(tested.tidy()["p_value"].iloc[-1], 0.1)


@pytest.mark.parametrize("kind", ["ordinal", "dropout", "treatment in a survey", "mmrm", "huber"])
def test_the_sandwich_is_that_of_the_scores(kind):
    result = result_of(kind)
    shifts = pd.DataFrame(np.linalg.solve(result.bread, result.scores.values.T).T)
    ids = result.scores["cluster"].values
    if kind == "treatment in a survey":
        shifts = (shifts - shifts.groupby(ids % 5).transform("mean")) * np.sqrt(12 / 11)
    copies = 1 + ids % 3 if kind == "dropout" else 1
    assert_allclose(result.with_cov("robust").cov, shifts.T * copies @ shifts, atol=1e-10)


def test_pooled_correlations():
    fits = imputed_fits()
    pooled = result_of("pooled").alpha_estimates()
    assert_allclose(
        pooled.conf_int(), gee.pool([each.alpha_estimates() for each in fits]).conf_int()
    )


def test_joint_tests_are_exported(tmp_path):
    table = result_of("treatment in a survey").anova()
    table.export(tmp_path / "anova.csv")
    assert_allclose(pd.read_csv(tmp_path / "anova.csv")["p_value"], table.tidy()["p_value"])
