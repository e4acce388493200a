"""Each working correlation: recovery, labels, invalid estimates and limits."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from panels import panel
from scipy.linalg import toeplitz

import gee

LAG = np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
FREE = np.array([[1, 0.5, 0.1, -0.2], [0.5, 1, 0.3, 0.1], [0.1, 0.3, 1, 0.6], [-0.2, 0.1, 0.6, 1]])


def fit(data, corr, **options):
    return gee.fit("y ~ x", data, **{"groups": "id", "time": "t", "corr": corr, **options})


def correlated(matrix, clusters=6000, skipped=0.2, seed=0):
    rng, visits = np.random.default_rng(seed), len(matrix)
    ids, t = np.divmod(np.arange(clusters * visits), visits)
    noise = rng.multivariate_normal(np.zeros(visits), matrix, clusters).ravel()
    data = pd.DataFrame({"id": ids, "t": t, "room": t // 2, "x": rng.normal(size=len(t))})
    return data.assign(y=data["x"] + 2 * noise)[rng.random(len(t)) >= skipped]


@pytest.mark.parametrize(
    ("corr", "matrix"),
    [
        ("exchangeable", np.where(LAG, 0.3, 1)),
        ("ar1", (-0.6) ** LAG),
        ("toeplitz", toeplitz([1, 0.5, 0.1, 0.3])),
        (gee.Toeplitz(lags=2), toeplitz([1, 0.4, 0.2, 0])),
        ("unstructured", FREE),
        (gee.Nested("room"), np.kron([[1, 0], [0, 1]], np.full((2, 2), 0.3)) + 0.2 + np.eye(4) / 2),
    ],
)
def test_recovers_its_parameters(corr, matrix):
    result = fit(correlated(matrix), corr)
    assert_allclose(result.working_correlation, matrix, atol=0.04)
    assert_allclose(result.with_cov("naive").se, result.se, rtol=0.04)


def irregular(seed=0, clusters=3000):
    rng = np.random.default_rng(seed)
    gaps = rng.exponential(20, (clusters, 5)).round(2) + 0.01
    noise = rng.normal(size=gaps.shape)
    for j in range(1, 5):
        carried = 0.97 ** gaps[:, j]
        noise[:, j] = carried * noise[:, j - 1] + np.sqrt(1 - carried**2) * noise[:, j]
    columns = {"t": gaps.cumsum(axis=1), "y": noise, "x": rng.normal(size=gaps.shape)}
    return pd.DataFrame(
        {"id": np.arange(gaps.size) // 5, **{n: c.ravel() for n, c in columns.items()}}
    )


def test_car1_recovers_alpha_in_any_unit_of_time():
    data = irregular()
    days = fit(data, "car1")
    assert float(days.alpha) == pytest.approx(0.97, abs=0.002)
    dates = pd.Timestamp("2021-03-01") + pd.to_timedelta(data["t"], "D")
    for t, unit in [(dates, 1), (data["t"] * 86400 + 1.7e9, 86400), (data["t"] / 365, 1 / 365)]:
        other = fit(data.assign(t=t), "car1")
        assert_allclose([other.params, other.se], [days.params, days.se], rtol=1e-6)
        assert_allclose(other.alpha**unit, days.alpha, rtol=1e-6)
        assert_allclose(
            other.alpha_estimates().conf_int() ** unit, days.alpha_estimates().conf_int(), rtol=1e-5
        )


def test_car1_on_even_visits_is_ar1():
    data = panel(skipped=0)
    assert_allclose(fit(data, "car1").cov, fit(data, "ar1").cov, rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "holder"),
    [
        ("exchangeable", gee.Exchangeable),
        ("ar1", gee.AR1),
        ("car1", gee.CAR1),
        ("unstructured", gee.Unstructured),
        ("toeplitz", lambda alpha: gee.Toeplitz(alpha=alpha)),
    ],
)
def test_holding_the_estimate_or_its_matrix_gives_the_same_fit(name, holder):
    data = panel(clusters=90).assign(t=lambda d: 3 * d["t"])
    free = fit(data, name)
    matrix = free.working_correlation
    for corr in (
        holder(free.alpha.values),
        gee.Fixed(matrix.values),
        gee.Fixed(matrix[::-1, ::-1]),
    ):
        assert_allclose(fit(data, corr, cov="kc").cov, free.with_cov("kc").cov, rtol=1e-6)


def test_parameters_are_labelled_by_visit_with_their_pair_counts():
    data = panel(visits=3)
    result = fit(data.assign(t=data["t"] * 10), "unstructured")
    seen = pd.crosstab(data["id"], data["t"])
    assert result.alpha["parameter"].values.tolist() == ["10, 20", "10, 30", "20, 30"]
    assert_array_equal(result.alpha["pairs"], (seen.T @ seen).to_numpy()[np.triu_indices(3, 1)])
    assert result.working_correlation.sel(visit=10, visit_2=30) == result.alpha[1]


def test_ar1_above_one_is_mended_and_reported():
    data = correlated(0.999**LAG, 50, 0)
    data["y"] = (data["y"] - data["x"]) * (1 + data["t"].isin([1, 2]))
    with pytest.warns(gee.GEEWarning, match=r"alpha = 1\.0.*uses 0\.95"):
        result = fit(data, "ar1")
    assert result.alpha == 0.95
    assert "uses 0.95" in " ".join(str(result).split())


def test_a_negative_exchangeable_estimate_lets_no_cluster_take_over():
    data = correlated(np.array([[1, -0.9], [-0.9, 1]]), 200, 0)
    data.loc[data["id"] < 3, "id"] = 0
    with pytest.warns(gee.GEEWarning, match=r"alpha = -0\.[6-9].*uses -0\.1\."):
        result = fit(data, "exchangeable", time=None)
    assert result.influence()["leverage"].max() < 0.1
    assert fit(data[data["id"] > 0], "exchangeable").alpha < -0.85


@pytest.mark.parametrize("corr", ["unstructured", gee.Toeplitz(lags=1), gee.Nested("room")])
def test_an_indefinite_estimate_is_replaced(corr):
    data = correlated(np.where(LAG, 0.95, 1), 100, 0)
    data["y"] = (data["y"] - data["x"]) * (1 + 3 * data["room"])
    if corr == gee.Nested("room"):
        data = data[data["t"] > 0]
    with pytest.warns(gee.GEEWarning, match="not positive definite"):
        result = fit(data, corr)
    assert np.linalg.eigvalsh(result.working_correlation)[0] > 0.049


def test_nested_handles_clusters_too_large_for_a_matrix():
    rng = np.random.default_rng(0)
    rooms = np.arange(400_000) // 500
    data = pd.DataFrame({"id": rooms // 100, "room": rooms % 100, "x": rng.normal(size=len(rooms))})
    data["y"] = rng.normal(size=len(rooms)) + rng.normal(size=800)[rooms] + data["id"] % 2
    result = fit(data, gee.Nested("room"), time=None)
    assert_allclose(result.alpha, np.array([1.25, 0.25]) / 2.25, atol=0.04)


@pytest.mark.parametrize(
    ("corr", "message"),
    [
        (gee.Exchangeable(-0.3), "does not give a valid exchangeable correlation"),
        (gee.AR1(1), "does not give a valid ar1"),
        (gee.CAR1(-0.2), "does not give a valid car1"),
        (gee.Unstructured([0.1, 0.2]), "needs 10 number"),
        (gee.Fixed(np.eye(3)), "has 3 rows, but the data have the 5 visits"),
        (gee.Nested("class"), "no column 'class'"),
        ("nested", "gee.Nested"),
    ],
)
def test_unusable_structures_say_why(corr, message):
    with pytest.raises(gee.DataError, match=message):
        fit(panel(), corr)


def test_thousands_of_parameters_are_refused():
    with pytest.raises(gee.DataError, match="4,950 correlations"):
        fit(panel(clusters=3, visits=100, skipped=0), "unstructured")


def test_the_interval_for_alpha_follows_the_jackknife():
    data = panel(3, 60, family="poisson")
    for corr in ("exchangeable", "ar1", gee.Nested("room"), "car1"):
        result = fit(data, corr, family="poisson", weights="w", weight_kind="precision")
        left_out = [
            fit(data[data["id"] != i], corr, family="poisson", weights="w", weight_kind="precision")
            for i in range(60)
        ]
        spread = np.std([np.ravel(each.alpha) for each in left_out], axis=0) * np.sqrt(59)
        estimates = result.alpha_estimates()
        assert_allclose(estimates.params, np.ravel(result.alpha), atol=0.02)  # Its correction.
        assert_allclose(estimates.se, spread, rtol=0.1)  # One step against a full refit.
    with pytest.raises(gee.DataError, match="held fixed"):
        fit(data, gee.AR1(0.3)).alpha_estimates()


@pytest.mark.parametrize("corr", ["toeplitz", "unstructured"])
def test_a_rotating_panel_needs_only_its_own_visits_to_be_valid(corr):
    data = correlated(np.where(LAG, 0.8, 1), 3000, 0)
    result = fit(data.assign(t=data["t"] + data["id"] % 6), corr)
    assert_allclose(result.alpha[result.alpha["pairs"] > 0], 0.8, atol=0.15)
