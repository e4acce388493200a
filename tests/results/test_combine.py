"""Several results as one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel
from scipy.special import expit

import gee


def trial(clusters=20):
    data = panel(0, clusters)
    noise = np.random.default_rng(1).normal(size=len(data))
    return data.assign(ill=1 * (data["y"] + noise > 8.2), sleep=data["y"] + noise)


def fits(data, **options):
    return {
        "pain": gee.fit("y ~ arm + x", data, groups="id", **options),
        "ill": gee.fit("ill ~ arm", data, groups="id", family="binomial", **options),
    }


@pytest.mark.parametrize("cov", ["robust", "kc", "md", "jackknife"])
def test_is_one_stacked_m_estimate_on_overlapping_clusters(cov):
    data = trial()
    first, second = data["id"] < 16, data["id"] > 2
    x = np.c_[np.ones(len(data)), data["arm"] == "drug", data["x"]]

    def psi(theta, rows):
        pain = first * (rows["y"] - x @ theta["a"])
        ill = second * (rows["ill"] - expit(x[:, :2] @ theta["b"]))
        return np.c_[x * pain.values[:, None], x[:, :2] * ill.values[:, None]]

    stacked = gee.mestimate(psi, data, {"a": np.zeros(3), "b": np.zeros(2)}, "id", cov=cov)
    parts = {"pain": fits(data[first], cov=cov)["pain"], "ill": fits(data[second], cov=cov)["ill"]}
    both = gee.combine(parts)
    assert both.params["term"].values[[1, 4]].tolist() == ["pain:arm[T.drug]", "ill:arm[T.drug]"]
    assert_allclose(both.params, stacked.params, rtol=1e-6)
    # Each jackknife has the factor (K - 1)/K of its own clusters.
    assert_allclose(both.cov, stacked.cov, rtol=0.02 if cov == "jackknife" else 1e-5)


@pytest.mark.parametrize("cov", ["auto", "naive", "fg", "mbn", "df", "bootstrap", "floored"])
def test_each_result_keeps_its_own_table_in_a_valid_matrix(cov):
    parts = fits(trial(), cov=cov, replicates=50)
    both = pickle.loads(pickle.dumps(gee.combine(parts)))
    own = pd.concat(each.tidy() for each in parts.values())
    assert_allclose(both.tidy().drop(columns="term"), own.drop(columns="term"))
    assert np.linalg.eigvalsh(both.cov)[0] > 0
    assert both.cov.values[1, 4] > 0.3 * both.se[1] * both.se[4]


def test_two_models_that_agree_exactly_differ_by_nothing():
    data = trial()
    scaled = {
        name: gee.fit(f"I({k} * y) ~ arm", data, groups="id") for name, k in [("a", 1), ("b", 3)]
    }
    gap = gee.combine(scaled).transform(lambda b: b["b:arm[T.drug]"] - b["a:arm[T.drug]"])
    assert_allclose(gap.se, 2 * scaled["a"].se[1], rtol=1e-7)
    assert_allclose(gap.df, scaled["a"].df[1], rtol=1e-7)


def test_a_joint_test_of_one_design_is_hotellings():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(12, 2)), columns=["a", "b"])
    both = gee.combine({name: gee.fit(f"{name} ~ 1", data, groups=None) for name in data})
    t2 = 12 * data.mean() @ np.linalg.solve(data.cov(), data.mean())
    test = both.wald_test("Intercept")
    assert_allclose([test.statistic, test.df_num, test.df_den], [t2 * 10 / 22, 2, 10])


def test_max_t_over_endpoints_gains_from_their_correlation():
    both = gee.combine(fits(trial(60)))
    raw, max_t, bonferroni = (
        both.select("arm", each).tidy() for each in (None, "max-t", "bonferroni")
    )
    assert raw["term"].tolist() == ["pain:arm[T.drug]", "ill:arm[T.drug]"]
    assert (
        (raw["conf_high"] < max_t["conf_high"]) & (max_t["conf_high"] < bonferroni["conf_high"])
    ).all()
    pd.testing.assert_frame_equal(both.select("arm").tidy(adjust="max-t"), max_t)


def test_means_keep_their_scales_and_the_sampling_of_their_covariates():
    data = trial(40)
    cost = data.assign(cost=data["ill"] * np.exp(data["y"] - 8))
    any_cost = gee.fit("I(cost > 0) ~ arm", cost, groups="id", family="binomial", cov="robust")
    amount = gee.fit(
        "cost ~ arm", cost[cost["cost"] > 0], groups="id", family="gamma", cov="robust"
    )
    parts = {"any": any_cost.means("arm"), "amount": amount.means("arm")}
    both = gee.combine(parts)
    assert_allclose(both.conf_int(), np.vstack([each.conf_int() for each in parts.values()]))
    two_part = both.transform(lambda b: b["any:arm=drug"] * b["amount:arm=drug"])
    direct = gee.fit("cost ~ arm", cost, groups="id", cov="robust").means(at={"arm": "drug"})
    assert_allclose([two_part.params, two_part.se], [direct.params, direct.se], rtol=1e-6)


def test_other_estimators_and_shuffled_rows_combine():
    data = trial()
    shuffled = data.sample(frac=1, random_state=0)
    parts = {
        "fit": gee.fit("y ~ 1", data, groups="id"),
        "huber": gee.huber("y ~ 1", shuffled, "id", k=1e6),
        "psi": gee.mestimate(lambda t, d: d["y"] - t[0], shuffled, {"mean": 0}, "id"),
    }
    assert_allclose(gee.combine(parts).cov, parts["fit"].cov.item(), rtol=1e-6)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: gee.fit("y ~ x", d, groups="site"), "one has groups 'id'"),
        (lambda d: gee.fit("y ~ x", d, groups=None), "takes each row for a cluster"),
        (lambda d: gee.fit("y ~ x", d.astype({"id": str}), groups="id"), "another type"),
        (lambda d: gee.pool([gee.fit("y ~ x", d, groups="id")] * 2), "pooled"),
        (lambda d: d, "dict of two or more results"),
    ],
)
def test_clusters_that_cannot_be_matched_are_refused(other, message):
    data = trial()
    with pytest.raises(gee.DataError, match=message):
        gee.combine({"a": gee.fit("y ~ x", data, groups="id"), "b": other(data)})


@pytest.mark.parametrize("part", [lambda d: d[d["x"] > 0], lambda d: d.sort_values("y")])
def test_rows_without_groups_are_matched_by_their_index(part):
    data = trial().assign(row=lambda d: d.index)
    tables = {"all": data, "part": part(data)}

    by_id = {k: gee.fit("y ~ x", each, groups="row", cov="kc") for k, each in tables.items()}
    fits = {k: gee.fit("y ~ x", each, groups=None, cov="kc") for k, each in tables.items()}
    assert_allclose(gee.combine(fits).cov, gee.combine(by_id).cov)
    fits["part"] = gee.fit("y ~ x", part(data).reset_index(drop=True), groups=None)
    with pytest.raises(gee.DataError, match="same index differ in x"):
        gee.combine(fits)


def test_other_rows_with_nothing_to_show_that_they_match_are_refused():
    data = trial()
    with pytest.raises(gee.DataError, match="other rows"):
        gee.combine({k: gee.fit("y ~ 1", data[k:], groups=None) for k in (0, 5)})
