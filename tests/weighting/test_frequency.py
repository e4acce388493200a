"""Frequency weights give the result of the expanded data."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel

import gee

FORMULA = "y ~ arm + x + t"


def counted(family="gaussian", clusters=16, **options):
    data = panel(3, clusters, 4, family=family, **options)
    data["f"] = np.random.default_rng(0).integers(1, 4, clusters)[data["id"]]
    return data


def expand(data):
    rows = data.loc[data.index.repeat(data["f"].fillna(1).astype(int))]
    return rows.assign(id=rows["id"] * 10 + rows.groupby(level=0).cumcount()).reset_index(drop=True)


def both(data, formula=FORMULA, **options):
    options = {"groups": "id", "time": "t"} | options
    brief = gee.fit(formula, data, weights="f", weight_kind="frequency", **options)
    return brief, gee.fit(formula, expand(data), **options)


def assert_same(first, second, ask=lambda result: result):
    pd.testing.assert_frame_equal(ask(first).tidy(), ask(second).tidy(), rtol=2e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"corr": "exchangeable"},
        {"corr": "ar1", "family": "binomial", "convention": "geepack"},
        {"corr": "car1", "family": "negative_binomial", "offset": "o"},
        {"corr": gee.Nested("room"), "family": "gamma"},
        {"corr": "exchangeable", "family": "ordinal"},
        {"family": "binomial", "penalty": "firth"},
        {"groups": None, "time": None, "family": "poisson"},
    ],
    ids=str,
)
def test_the_fit_and_what_follows_from_it(options):
    data = counted(options.get("family", "gaussian"))
    data.loc[::9, "x"] = np.nan
    brief, long = both(data, **options)
    assert_same(brief, long)
    counts = [each.glance().drop(columns="iterations") for each in (brief, long)]
    pd.testing.assert_frame_equal(*counts, rtol=1e-6)
    assert_allclose(brief.alpha, long.alpha, rtol=1e-6)
    assert_same(brief, long, lambda r: r.means("arm", population="x > 0").contrast())
    assert_same(brief, long, lambda r: r.means("arm", average="grid"))
    assert_same(brief, long, lambda r: r.slopes("x", weights="w"))
    pd.testing.assert_frame_equal(gee.compare([brief]), gee.compare([long]), rtol=1e-6)
    pd.testing.assert_frame_equal(brief.anova(), long.anova(), rtol=1e-6)


@pytest.fixture(scope="module")
def pair():
    return both(counted(), corr="exchangeable")


@pytest.mark.parametrize(
    "cov", ["robust", "naive", "kc", "md", "fg", "mbn", "df", "floored", "jackknife"]
)
def test_every_covariance(pair, cov):
    brief, long = (each.with_cov(cov) for each in pair)
    assert_same(brief, long)
    assert_same(brief, long, lambda r: r.means("arm", by="t"))
    tests = [each.wald_test(["x", "t"]).tidy() for each in (brief, long)]
    pd.testing.assert_frame_equal(*tests, rtol=1e-6)


def test_alpha_diagnostics_pooling_and_combining(pair):
    brief, long = pickle.loads(pickle.dumps(pair))
    assert_same(brief, long, lambda r: r.alpha_estimates())
    assert_same(brief, long, lambda r: gee.pool([r, r]))
    assert_allclose(brief.predict()["conf_low"], long.predict(counted())["conf_low"], rtol=1e-6)
    assert_allclose(brief.score_test("x").chi2, long.score_test("x").chi2, rtol=1e-6)
    assert_allclose(
        brief.correlations().to_dataarray(), long.correlations().to_dataarray(), rtol=1e-6
    )
    first = 10 * brief.scores["cluster"].values
    assert_allclose(brief.scores, long.scores.sel(cluster=first), atol=1e-6)
    assert_allclose(
        brief.influence()["dfbeta"], long.influence()["dfbeta"].sel(cluster=first), 1e-5
    )
    for kind in ("pearson", "whitened"):
        repeated = brief.residuals(kind).repeat(counted()["f"])
        assert_allclose(repeated, long.residuals(kind), rtol=1e-5)
    joint = [gee.combine({"b": r, "m": r.means("arm")}) for r in (brief, long)]
    assert_allclose(joint[0].cov, joint[1].cov, rtol=1e-5)
    assert joint[0].record.model == joint[1].record.model
    with pytest.raises(gee.DataError, match="different frequency weights"):
        gee.combine({"a": brief, "b": gee.fit(FORMULA, counted(), groups="id")})


def test_resamples_are_of_the_copies():
    data = counted(clusters=10).assign(f=lambda d: d["f"] * 10**6)
    result = gee.fit("y ~ x", data, groups="id", weights="f", weight_kind="frequency")
    assert result.n_groups == data.groupby("id")["f"].first().sum()
    assert_allclose(result.with_cov("bootstrap", replicates=300).se, result.se, rtol=0.15)
    assert_allclose(result.with_cov("jackknife").se, result.se, rtol=1e-3)
    draws = result.draws(200, 1, "bayesian_bootstrap", seed=0)["params"]
    assert (np.abs(draws.mean(["chain", "draw"]) - result.params) < 0.3 * result.se).all()


def test_a_table_of_counts_gives_woolfs_standard_error():
    table = {"a": [0, 0, 1, 1, 1], "y": [0, 1, 0, 1, 1], "n": [400, 100, 300, 200, 0]}
    options = {"groups": None, "family": "binomial", "weight_kind": "frequency"}
    result = gee.fit("y ~ a", table, weights="n", **options)
    assert_allclose(result.params[1], np.log(8 / 3))
    assert_allclose(result.se[1] ** 2, 1 / 400 + 1 / 100 + 1 / 300 + 1 / 200)
    assert (result.n_obs, result.n_dropped) == (1000, 0)


def test_transforms_learn_from_every_copy():
    formula = "scale(y) ~ bs(x, df=4) + poly(w, 2) + I(o - o.median())"
    assert_same(*both(counted(), formula))
    with pytest.raises(gee.DataError, match=r"rank.*with frequency weights"):
        both(counted(), "y ~ I(x.rank())")
    many = counted().assign(f=10**7)
    with pytest.raises(gee.DataError, match=r"center\(x\) is computed from the rows"):
        gee.fit("y ~ center(x)", many, groups="id", weights="f", weight_kind="frequency")


@pytest.mark.parametrize(
    "dropout", [gee.Dropout("~ lag(y)"), gee.Dropout("~ lag(y)", "subject", truncate=0.8)]
)
def test_with_dropout(dropout):
    data = counted(clusters=24, skipped=0)
    brief, long = both(
        data[data["t"] < 2 + data["id"] % 6], "y ~ arm + t", corr="ar1", dropout=dropout
    )
    for cov in ("robust", "kc"):
        assert_same(brief, long, lambda r, cov=cov: r.with_cov(cov).means("arm"))
    assert_same(brief.dropout_model, long.dropout_model)
    assert (brief.n_obs, brief.n_dropped) == (long.n_obs, long.n_dropped)


def test_on_dask():
    data = counted()
    options = {"groups": "id", "corr": "exchangeable", "weights": "f", "weight_kind": "frequency"}
    lazy, held = (
        gee.fit("y ~ arm + center(x)", d, **options) for d in (dd.from_pandas(data, 3), data)
    )
    assert_same(lazy, held)
    assert_same(lazy, held, lambda r: r.means("arm"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "w"}, "whole numbers, but w has"),
        ({"weights": "t"}, "t changes within one, such as"),
        ({"weights": "arm"}, "must hold numbers"),
        ({"strata": "site"}, "not defined with `strata`"),
        ({"groups": gee.Crossed("id", "t")}, "not defined with gee.Crossed"),
    ],
)
def test_what_is_no_count_of_clusters_is_refused(options, message):
    options = {"groups": "id", "weights": "f", "weight_kind": "frequency"} | options
    with pytest.raises(gee.DataError, match=message):
        gee.fit(FORMULA, counted(), **options)


def test_tables_count_the_copies():
    data = counted().eval("odd = id // 2 % 2")
    brief, long = both(data, "y ~ arm * (odd + t)")
    assert_same(brief, long, lambda result: result.subgroups("arm", by="odd"))
    means = (result.means("arm", by="t") for result in (brief, long))
    assert_same(*means, lambda each: gee.table(each, each.contrast()))


@pytest.mark.parametrize("family", ["binomial", "ordinal"])
def test_what_may_be_a_table_of_counts_must_say_so(family):
    table = pd.DataFrame({"x": [0, 0, 0, 1, 1, 1], "y": [0, 1, 2] * 2, "n": [80, 20, 9, 60, 40, 7]})
    table["y"] = table["y"].clip(upper=1 if family == "binomial" else 2)
    options = {"groups": None, "family": family, "weights": "n"}
    with pytest.raises(gee.DataError, match="For a table of counts, pass weight_kind='frequency'"):
        gee.fit("y ~ x", table, **options)
    assert gee.fit("y ~ x", table.eval("n = n / 7"), **options).n_obs == 6
