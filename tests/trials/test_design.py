import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from wedges import FORMULA, STRUCTURES, fit, wedge

import gee


def parallel(clusters=12, **options):
    given = {"coefficients": {"treat": 1.0}, "dispersion": 4, "corr": gee.Exchangeable(0.05)}
    layout = gee.trial_layout("parallel", clusters, 30)
    return gee.design("y ~ treat", layout, groups="cluster", **given | options)


def test_the_layouts():
    def treatments(*arguments):
        layout = gee.trial_layout(*arguments)
        return layout.pivot_table("treat", "cluster", "period").to_numpy()

    assert_array_equal(treatments("stepped wedge", 3, 2, 3), [[0, 1, 1], [0, 0, 1], [0, 1, 1]])
    assert_array_equal(treatments("crossover", 2), [[0, 1], [1, 0]])
    assert_array_equal(treatments([[0, np.nan], [0, 1]], 2), [[0, np.nan], [0, 1]])
    assert gee.trial_layout("crossover", 2, [2, 1])["person"].tolist() == [1, 2, 3, 4, 1, 2]
    cohort = gee.trial_layout("crossover", 2, [2, 1], cohort=True)
    assert cohort["person"].tolist() == [1, 2, 1, 2, 1, 1]
    for arguments in [
        ("wedge", 4),
        ("stepped_wedge", 4),
        ("parallel", 4, 2.5),
        ("parallel", 9, 1e9),
    ]:
        with pytest.raises(gee.DataError):
            gee.trial_layout(*arguments)


def test_a_wedge_has_the_variance_and_power_of_hussey_and_hughes():
    clusters, periods, size, between, within = 24, 5, 100, 0.015**2, 0.0475
    layout = gee.trial_layout("stepped_wedge", clusters, size, periods)
    x = layout.pivot_table("treat", "cluster", "period").to_numpy()
    u, w, v = x.sum(), np.sum(x.sum(axis=0) ** 2), np.sum(x.sum(axis=1) ** 2)
    error = within / size
    variance = clusters * error * (error + periods * between)
    variance /= (clusters * u - w) * error + (
        u**2 + clusters * periods * u - periods * w - clusters * v
    ) * between
    planned = gee.design(
        FORMULA,
        layout,
        groups="cluster",
        coefficients={"treat": -0.015},
        corr=gee.Exchangeable(between / (between + within)),
        dispersion=between + within,
        df="normal",
    )
    assert_allclose(planned.se.sel(term="treat") ** 2, variance)
    expected = stats.norm.cdf(0.015 / variance**0.5 - stats.norm.ppf(0.975))
    assert planned.power("treat", 0.975, alternative="less") == pytest.approx(expected)


def test_a_parallel_trial_has_the_power_of_the_t_test_on_cluster_means():
    def exact(clusters, distance=1.0, tail=0.025):
        shift = distance / np.sqrt(4 * 4 * (1 + 29 * 0.05) / 30 / clusters)
        return stats.nct.sf(stats.t.isf(tail, clusters - 2), clusters - 2, shift)

    planned = pickle.loads(pickle.dumps(parallel()))
    assert planned.df.sel(term="treat") == pytest.approx(10)
    assert planned.power("treat") == pytest.approx(exact(12), abs=1e-5)
    assert planned.power("treat = 0.5", clusters=30) == pytest.approx(exact(30, 0.5), abs=1e-4)
    with_margin = planned.power("treat", null=-0.2, alternative="greater")
    assert with_margin == pytest.approx(exact(12, 1.2, 0.05))
    assert planned.test(-0.2, "greater").power("treat") == with_margin
    needed = planned.clusters_for("treat", power=0.9)
    assert needed % 2 == 0 and exact(needed - 2) < 0.9 <= exact(needed)
    assert parallel(40).clusters_for("treat", 0.9) == needed
    assert f"{exact(12):.4f}" in str(planned)
    curve = planned.plot(term="treat", ax=Figure().subplots()).lines[-1]
    assert_allclose(curve.get_ydata()[1:], exact(np.array(curve.get_xdata()[1:])), atol=1e-3)


def test_equivalence_takes_both_tests_with_one_standard_error():
    planned = parallel(coefficients={"treat": 0.1})
    rng = np.random.default_rng(0)
    se = planned.se[1].item()
    reach = stats.t.isf(0.05, 10) * se * np.sqrt(rng.chisquare(10, 200_000) / 10)
    inside = abs(rng.normal(0.1, se, 200_000)) + reach < 0.8
    assert planned.power("treat", null=(-0.8, 0.8)) == pytest.approx(inside.mean(), abs=0.004)


@pytest.mark.parametrize("name", ["nested", "decaying cohort"])
@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_it_has_the_model_based_errors_and_the_df_of_the_analysis(name, family):
    data = wedge(0, family=family)
    options = {"family": family, "dispersion": 1}
    result = fit(data, STRUCTURES[name], **options)
    options |= {"corr": STRUCTURES[name], "coefficients": result.params}
    planned = gee.design(FORMULA, data.drop(columns="y"), groups="cluster", **options)
    assert_allclose(planned.se, result.with_cov("naive").se, rtol=1e-6)
    assert_allclose(planned.df, result.df, rtol=1e-6)


@pytest.mark.parametrize(("size", "corr"), [(1, gee.AR1(0.6)), (10, STRUCTURES["cohort"])])
def test_expected_dropout_is_that_of_a_layout_without_those_rows(size, corr):
    layout = gee.trial_layout("parallel", 20, size, 3, cohort=True)
    rank = layout["person"] if size > 1 else (layout["cluster"] + 1) // 2
    options = {"groups": "cluster", "time": "period", "corr": corr, "dispersion": 1}
    options["coefficients"] = {"treat:period": 0.2}
    planned = gee.design("~ treat * period", layout, dropout=[0, 0.1, 0.3], **options)
    kept = rank > np.array([0, 1, 3])[layout["period"] - 1]
    expected = gee.design("~ treat * period", layout[kept], **options)
    assert_allclose(planned.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:], rtol=1e-6)
    assert planned.clusters_for("treat:period") == expected.clusters_for("treat:period")


@pytest.mark.parametrize("corr", [gee.Exchangeable(0.1), STRUCTURES["decay"]])
def test_new_people_in_each_period_all_have_the_chance_to_drop_out(corr):
    options = {"groups": "cluster", "time": "period", "corr": corr, "dispersion": 1}
    options["coefficients"] = {"treat": 0.3}
    full, kept = (gee.trial_layout("stepped_wedge", 8, size, 5) for size in (10, 8))
    planned = gee.design(FORMULA, full, dropout=0.2, **options)
    assert_allclose(planned.se, gee.design(FORMULA, kept, **options).se)


@pytest.mark.parametrize("shuffled", [False, True])
def test_dropout_takes_the_same_people_at_each_visit_and_spares_no_room(shuffled):
    layout = gee.trial_layout("parallel", 10, 20, 3, cohort=True)
    layout["room"] = (layout["person"] - 1) // 10
    options = {"groups": "cluster", "time": "period", "corr": STRUCTURES["nested"], "dispersion": 1}
    options["coefficients"] = {"treat:period": 0.2}
    rows = layout.sample(frac=1, random_state=0) if shuffled else layout
    planned = gee.design("~ treat * period", rows, dropout=[0, 0.2, 0.4], **options)
    kept = (layout["person"] - 1) % 10 >= np.array([0, 2, 4])[layout["period"] - 1]
    assert_allclose(planned.se, gee.design("~ treat * period", layout[kept], **options).se)


@pytest.mark.parametrize(("size", "unit"), [(2, None), (5, "cluster")])
def test_a_patient_who_leaves_takes_both_eyes_or_all_teeth(size, unit):
    layout = gee.trial_layout("parallel", 20, size, 3, cohort=True)
    options = {"groups": "cluster", "corr": STRUCTURES["cohort"], "dispersion": 1}
    options["coefficients"] = {"treat:period": 0.2}
    lost = {"dropout": [0, 0.1, 0.3], "dropout_unit": unit}
    planned = gee.design("~ treat * period", layout, **lost, **options)
    kept = (layout["cluster"] + 1) // 2 > np.array([0, 1, 3])[layout["period"] - 1]
    expected = gee.design("~ treat * period", layout[kept], **options)
    assert_allclose(planned.tidy().iloc[:, 1:], expected.tidy().iloc[:, 1:], rtol=1e-6)
    assert "30% of whole clusters" in str(planned)


def test_the_two_people_of_a_cluster_can_leave_singly():
    layout = gee.trial_layout("parallel", 20, 2, 2, cohort=True)
    options = {"groups": "cluster", "corr": STRUCTURES["cohort"], "dispersion": 1}
    options["coefficients"] = {"treat:period": 0.2}
    planned = gee.design("~ treat * period", layout, dropout=0.5, dropout_unit="person", **options)
    kept = layout.query("period == 1 or person == 1")
    assert_allclose(planned.se, gee.design("~ treat * period", kept, **options).se)


def test_the_table_of_a_plan_says_what_was_assumed():
    text = " ".join(str(gee.table(parallel())).split())
    assert "assumed for a planned study" in text and "alpha = 0.05" in text
    assert "(outcome)" not in text


def test_rows_of_counts_are_not_planned_as_one_person_each():
    counts = gee.trial_layout("parallel", 12).assign(n=30)
    options = {"family": "binomial", "coefficients": [0, 1]}
    with pytest.raises(gee.DataError, match="a row for each person"):
        gee.design("cbind(y, n - y) ~ treat", counts, groups="cluster", **options)


def test_an_odd_layout_does_not_make_the_need_a_multiple_of_itself():
    odd = parallel(21, coefficients={"treat": 0.6})
    needed = odd.clusters_for("treat")
    assert odd.power("treat", clusters=needed - 1) < 0.8 <= odd.power("treat", clusters=needed)


def test_a_covariate_of_people_makes_no_sequences():
    layout = gee.trial_layout("stepped_wedge", 12, 10, 5)
    layout["age"] = np.random.default_rng(0).normal(size=len(layout))
    options = {"coefficients": {"treat": 0.5}, "dispersion": 1, "corr": STRUCTURES["periods"]}
    planned = gee.design(f"{FORMULA} + age", layout, groups="cluster", **options)
    assert planned.clusters_for("treat") == planned.clusters_for("treat", multiple=4) == 16


def test_the_curve_takes_a_margin():
    planned = parallel()
    test = {"null": -0.5, "alternative": "greater"}
    axes = planned.plot(ax=Figure().subplots(), level=0.975, term="treat", clusters=[8], **test)
    assert_allclose(axes.lines[-1].get_ydata(), planned.power("treat", 0.975, clusters=8, **test))


def test_more_clusters_keep_the_sequences_in_balance():
    layout = gee.trial_layout("stepped_wedge", 8, np.arange(5, 13), 5)
    options = {"coefficients": {"treat": 0.3}, "dispersion": 1, "corr": gee.Exchangeable(0.05)}
    planned = gee.design(FORMULA, layout, groups="cluster", **options)
    needed = planned.clusters_for("treat")
    assert needed % 4 == 0 and needed - 4 < planned.clusters_for("treat", multiple=1) <= needed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corr": "exchangeable"}, "needs the value"),
        ({"dispersion": None}, "needs the `dispersion`"),
        ({"coefficients": {"treated": 1}}, "Did you mean 'treat'"),
        ({"coefficients": [1]}, "2 finite numbers"),
        ({"family": "binomial"}, "needs the 'Intercept'"),
        ({"family": "binomial", "link": "log", "coefficients": [-0.5, 1]}, "must lie between"),
        ({"family": "ordinal"}, "gee.power"),
        ({"family": "negative_binomial"}, "NegativeBinomial"),
        ({"dropout": 20, "time": "period"}, "share of people"),
        ({"coefficients": {"treat": 0}}, "only 0.050"),
    ],
)
def test_a_plan_that_cannot_be_judged_says_why(options, message):
    with pytest.raises(gee.DataError, match=message):
        parallel(**options).clusters_for("treat")
