"""Two-way clustering, against R's sandwich package and plain implementations."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dense import Weighted, stacked_influence, sums_by
from numpy.testing import assert_allclose
from outside import peers, read
from scipy import linalg, special

import gee

FORMULA = "y ~ x + z"
PANELS = [case for case in peers("survey") if "groups" in case]


def crossed(seed=0, first=12, second=7, rows=150, shared=1.0):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(first, size=rows), rng.integers(second, size=rows)

    def column():
        return shared * (rng.normal(size=first)[a] + rng.normal(size=second)[b]) + rng.normal(
            size=rows
        )

    return pd.DataFrame(
        {"a": a, "b": b, "x": column(), "z": column(), "y": column(), "w": rng.uniform(1, 4, rows)}
    )


def fit(data, formula=FORMULA, **options):
    return gee.fit(formula, data, **{"groups": gee.Crossed("a", "b")} | options)


def larger(a, b):
    """The greater of two covariances along each of the axes that make both diagonal."""
    shares, axes = linalg.eigh(a, a + b)
    back = np.linalg.inv(axes)
    return back.T * np.maximum(shares, 1 - shares) @ back


def two_way(data, shifts_of, corrected=False):
    shifts = [
        shifts_of(each.to_numpy()) for each in (data["a"], data["b"], data.eval("a * 100 + b"))
    ]
    first, second, cells = (each.T @ each for each in shifts)
    if not corrected:
        return first + second - cells
    total = first + second + cells
    gaps, axes = linalg.eigh(larger(first, second) - (first + second - cells), total)
    return first + second - cells + total @ axes * gaps.clip(min=0) @ (total @ axes).T


@pytest.mark.parametrize("case", PANELS, ids=lambda case: case["id"])
def test_vcovcl(case):
    options = {"groups": gee.Crossed(*case["groups"]), "family": case["family"], "cov": "robust"}
    result = gee.fit(case["formula"], read(case["data"]), **options)
    assert_allclose(result.params, list(case["expect"]["params"].values()), rtol=1e-7)
    assert_allclose(result.cov, case["expect"]["vcov"], rtol=1e-6)
    assert (result.df == 9).all() and result.n_groups == 10
    assert "500 (firm) crossed with 10 (year)" in str(result)


@pytest.mark.parametrize("weights", [None, "w"])
def test_each_side_is_corrected_for_its_own_leverage(weights):
    data = crossed()
    dense = Weighted(FORMULA, data, weights)
    expected = two_way(
        data, lambda ids: np.array([dense.corrected(ids == i) for i in set(ids)]), corrected=True
    )
    assert_allclose(fit(data, weights=weights).cov, expected, rtol=1e-6)


def test_md_is_the_two_way_jackknife():
    data = crossed()

    def refits(ids):
        beta = [np.polyfit(data["x"][ids != i], data["y"][ids != i], 1) for i in set(ids)]
        return np.array(beta)[:, ::-1] - result.params.values

    result = fit(data, "y ~ x", cov="md")
    assert_allclose(result.cov, two_way(data, refits, corrected=True), rtol=1e-6)


def test_the_order_of_sides_and_rows_and_the_type_of_ids_do_not_matter():
    data = crossed()
    expected = fit(data).tidy()
    other = pd.concat([data, data.head(3).assign(a=99, y=np.nan)])[::-1]
    groups = gee.Crossed("b", "p" + other["a"].astype(str))
    pd.testing.assert_frame_equal(fit(other, groups=groups).tidy(), expected)


@pytest.mark.parametrize("cov", ["robust", "kc"])
def test_nested_ids_give_the_outer_clusters(cov):
    data = crossed().assign(b=lambda d: d["a"] // 2)
    for formula in ("y ~ x", "y ~ 1"):
        nested = fit(data.assign(y=data["y"] + data["b"]), formula, cov=cov)
        outer = fit(data.assign(y=data["y"] + data["b"]), formula, groups="b", cov=cov)
        assert_allclose(nested.cov, outer.cov, rtol=1e-7)
    assert_allclose(nested.df, outer.df if cov == "kc" else 5)


@pytest.mark.parametrize("cov", ["robust", "kc"])
def test_it_is_a_covariance_in_any_coding(cov):
    indefinite = 0
    for seed in range(6):
        data = crossed(seed, 5, 5, 60, shared=0)
        result = fit(data, cov=cov)
        joint = gee.combine({"b": result, "m": result.means(at={"x": [0, 1]})})
        assert np.linalg.eigvalsh(result.cov)[0] > 0 and np.linalg.eigvalsh(joint.cov)[0] > -1e-12
        recoded = fit(data, "y ~ I(1000 * x) + I(z - x + 5)", cov=cov)
        assert_allclose(recoded.se[2], result.se[2], rtol=1e-7)
        dense = Weighted(FORMULA, data, None)
        by_row = (dense.rows * dense.residuals).T
        raw = two_way(data, lambda ids, by_row=by_row: sums_by(ids, by_row))
        indefinite += np.linalg.eigvalsh(raw)[0] < 0
    assert indefinite > 1


def test_the_df_follow_the_side_that_holds_the_variance():
    data = crossed(1, 200, 6, 1500, shared=0)
    rng = np.random.default_rng(0)
    data["y"] += 2 * rng.normal(size=200)[data["a"]] + rng.normal(size=6)[data["b"]]
    result = fit(data, "y ~ I(b % 2) + I(a % 2)")
    assert 3.5 < result.df[1] < 4.5 and result.df[2] > 25
    assert_allclose(result.wald_test("I(b % 2)").p_value, result.tidy()["p_value"][1])
    assert result.wald_test(["I(b % 2)", "I(a % 2)"]).df_den < 10


def test_a_treatment_of_one_small_side_is_no_surer_than_by_that_side_alone():
    # In a full grid, the other side's sums hold nothing, and the cells' are pure loss.
    a, b = np.divmod(np.arange(36), 6)
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": a, "b": b, "y": rng.normal(size=6)[a] + 2 * rng.normal(size=6)[b]})
    both, alone = (fit(data, "y ~ I(a % 2)", groups=g) for g in (gee.Crossed("a", "b"), "a"))
    assert both.se[1] >= alone.se[1] * (1 - 1e-9)


def test_the_quantile_is_a_mean_of_the_sandwiches_own():
    data = crossed(0, 40, 4, 400)
    data["cell"] = data.eval("a * 100 + b")
    parts = [fit(data, "y ~ 1", groups=each, cov="kc") for each in ("a", "b", "cell")]
    first, second, cells = (np.diff(each.conf_int()).item() ** 2 for each in parts)
    result = fit(data, "y ~ 1")
    width = 2 * special.stdtrit(result.df, 0.975) * result.se
    assert_allclose(width**2, first + second - cells, rtol=1e-3)


def test_means_allow_for_both_sides():
    data = crossed()
    x, y = np.c_[np.ones(len(data)), data["x"]], data["y"].to_numpy()

    def psi(theta):
        return np.c_[x * (y - x @ theta[:2])[:, None], (data["x"] > 0) * (x @ theta[:2] - theta[2])]

    _, shifts = stacked_influence(psi, np.zeros(3))
    expected = two_way(data, lambda ids: sums_by(ids, shifts))
    assert np.linalg.eigvalsh(expected)[0] > 0
    means = fit(data, "y ~ x", cov="robust").means(population="x > 0")
    assert_allclose(means.se**2, expected[2, 2], rtol=1e-6)


def test_a_side_in_the_formula_leaves_only_its_own_terms_without_errors():
    with pytest.warns(gee.GEEWarning, match="One cluster alone determines"):
        result = fit(crossed(), "y ~ x + C(b)")
    assert result.se.notnull().values.tolist() == [name == "x" for name in result.record.names]


def test_it_reaches_pooling_draws_tables_and_pickles():
    result = pickle.loads(pickle.dumps(fit(crossed())))
    assert list(result.augment())[:5] == ["a", "b", "x", "z", "y"] and "w" not in result.augment()
    assert_allclose(gee.pool([result, result]).se, result.se)
    draws = result.draws(200, 1, "bayesian_bootstrap", seed=0)["params"]
    assert (draws.std(["chain", "draw"]) > 0.9 * result.se).all()
    assert "clustered by a and by b" in gee.table(result).footnote
    assert result.score_test("x").df_den == 6
    assert_allclose(result.slopes("x").se, result.se[1], rtol=1e-6)
    with pytest.raises(gee.DataError, match=r"only some have gee\.Crossed"):
        gee.combine({"a": result, "b": fit(crossed(), groups=["a", "b"])})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corr": "exchangeable"}, "Use corr='independence'"),
        ({"cov": "bootstrap"}, "no form for gee.Crossed"),
        ({"cov": "jackknife"}, "Choose from 'robust', 'naive', 'kc', 'kcw', 'md'"),
        ({"groups": gee.Crossed("a", "a")}, "on both sides"),
        ({"groups": gee.Crossed("a", np.ones(150))}, "at least two clusters on each side"),
        ({"formula": "y ~ lag(x)"}, "could follow either id"),
        ({"dropout": "~ x", "time": "b"}, "`dropout` is not defined with gee.Crossed"),
        ({"data": dd.from_pandas(crossed(), 2)}, "gee.Crossed needs data in memory"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(**{"data": crossed()} | options)


def test_other_estimators_refuse_it():
    data = crossed()
    groups = gee.Crossed("a", "b")
    with pytest.raises(gee.DataError, match="Crossed"):
        gee.huber("y ~ x", data, groups=groups)
    with pytest.raises(gee.DataError, match="groups"):
        gee.mestimate(lambda theta, d: d["y"] - theta["mean"], data, {"mean": 0.0}, groups=groups)
