import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside import peers, read
from wedges import STRUCTURES, classes, columns, estimated, fit, from_means, matrix, wedge

import gee

DATA = wedge(1)
COUNTS = "cbind(events, n - events) ~ C(period) + treat"


def dense(name, data, result):
    """The root at the result's α, and the plain and the corrected moments at its β."""
    parts = []
    for _, rows in data.groupby("cluster"):
        x = columns(rows)
        inverse = np.linalg.inv(matrix(name, rows, np.ravel(result.alpha)))
        parts.append((x, x.T @ inverse, rows["y"].to_numpy(), np.array(classes(name, rows))))
    bread = np.linalg.inv(sum(left @ x for x, left, *_ in parts))
    beta = bread @ sum(left @ y for _, left, y, _ in parts)
    plain = corrected = counts = 0
    for x, left, y, pairs in parts:
        pairs = np.array([*pairs / 2, np.eye(len(y))])
        residuals = y - x @ beta
        adjusted = np.linalg.solve(np.eye(len(y)) - x @ bread @ left, residuals)
        plain += pairs @ residuals @ residuals
        corrected += pairs @ residuals @ adjusted
        counts += pairs.sum(axis=(1, 2))
    means = plain / (counts - len(beta)), corrected / counts
    return beta, bread, *(from_means(name, each[:-1] / each[-1]) for each in means)


@pytest.mark.parametrize("name", STRUCTURES)
def test_the_fit_and_the_corrected_alpha_match_dense_matrices(name):
    data = wedge(3, corr=STRUCTURES[name])
    result = fit(data, estimated(name), cov="naive")
    beta, bread, working, corrected = dense(name, data, result)
    assert_allclose(result.params, beta, rtol=1e-6)
    assert_allclose(result.cov, bread * result.dispersion, rtol=1e-6)
    assert_allclose(np.ravel(result.alpha), working, rtol=1e-6)
    assert_allclose(result.alpha_estimates().params[: len(working)], corrected, rtol=1e-6)

    adjusted = fit(data, estimated(name), convention="maee")
    beta, *_, corrected = dense(name, data, adjusted)
    assert_allclose(adjusted.params, beta, rtol=1e-6)
    assert_allclose(np.ravel(adjusted.alpha), corrected, rtol=1e-6)


def test_a_negative_component_is_used_while_the_matrix_stays_valid():
    for name, alpha in [("cohort", (0.02, -0.01, 0.3)), ("nested", (0.2, 0.25, -0.01))]:
        result = fit(DATA, STRUCTURES[name].replace(alpha=alpha))
        assert_allclose(result.params, dense(name, DATA, result)[0], rtol=1e-6)


def test_the_reported_icc_is_the_analysis_of_variance_estimate_in_a_balanced_trial():
    data = gee.trial_layout("parallel", 12, 50)
    data["y"] = gee.simulate(0, data["cluster"], alpha=0.05, seed=1)
    means = data.groupby("cluster")["y"].transform("mean")
    between = ((means - data.groupby("treat")["y"].transform("mean")) ** 2).sum() / 10
    within = ((data["y"] - means) ** 2).sum() / (600 - 12)
    icc = (between - within) / (between + 49 * within)
    result = fit(data, "exchangeable", "y ~ treat")
    assert_allclose(result.alpha_estimates().params, icc)
    assert f"working alpha = {result.alpha.item():.4g}" in str(result)
    assert f"ICC          alpha = {icc:.4g} (95% CI" in str(result)


@pytest.mark.parametrize(
    "case", [c for c in peers("maee") if "_maee_" in c["id"]], ids=lambda case: case["id"]
)
def test_maee_is_near_geecrt(case):
    """geeCRT weights each pair by its variance, and corrects only the earlier residual."""
    result = fit(
        read(case["data"]),
        gee.Periods("period", "person" if "block" in case["id"] else None),
        case["formula"],
        family="binomial" if "binomial" in case["id"] else "gaussian",
        convention="maee",
        cov="md",
    )
    expect = case["expect"]
    assert_allclose(result.alpha, list(expect["alpha"].values()), atol=0.007)
    assert_allclose(result.params, list(expect["params"].values()), atol=0.004)
    assert_allclose(result.se, list(expect["se"]["bc2"].values()), rtol=0.01)


@pytest.mark.parametrize("case", [c for c in peers("period_counts") if c["id"].endswith("maee")])
def test_counts_give_nearly_the_effect_of_geecrt(case):
    """Its α are least squares on proportions, which weights the people otherwise."""
    corr = {"exchangeable": "exchangeable", "nest_exch": "periods", "exp_decay": "decay"}
    (name,) = (name for key, name in corr.items() if key in case["id"])
    formula = "cbind(events, size - events)" + case["formula"]
    result = fit(read(case["data"]), estimated(name), formula, family="binomial", convention="maee")
    assert_allclose(result.params[-1], case["expect"]["params"]["treatment"], atol=0.02)
    assert_allclose(
        np.ravel(result.alpha)[0], next(iter(case["expect"]["alpha"].values())), atol=0.03
    )


@pytest.mark.parametrize(
    ("corr", "options"),
    [
        ("exchangeable", {"convention": "maee"}),
        (gee.Nested(["room", "period"]), {"convention": "maee"}),
        (estimated("periods"), {"cov": "kcw"}),
        (estimated("periods"), {"convention": "maee", "cov": "jackknife"}),
        (estimated("decay"), {"convention": "maee"}),
        (estimated("periods"), {"weights": "w", "weight_kind": "precision", "cov": "naive"}),
        (estimated("periods"), {"weights": "w", "weight_kind": "probability"}),
        (estimated("decay"), {"weights": "w", "weight_kind": "frequency"}),
        (estimated("periods"), {"penalty": "firth", "offset": "room"}),
    ],
)
def test_counts_give_the_fit_of_one_row_a_person(corr, options):
    people = wedge(2, 9, "binomial", STRUCTURES["periods"]).eval("w = 1 + cluster % 2")
    people["room"] %= 2
    keys = ["cluster", "period", "room", "treat", "w"]
    counts = people.groupby(keys)["y"].agg(events="sum", n="size").reset_index()
    expected = fit(people, corr, family="binomial", **options)
    result = fit(counts, corr, COUNTS, family="binomial", **options)
    for view in (lambda r: r, gee.GEEResult.alpha_estimates, lambda r: r.means("treat")):
        pd.testing.assert_frame_equal(view(result).tidy(), view(expected).tidy(), rtol=1e-6)
    assert_allclose(result.alpha, expected.alpha, rtol=1e-6)
    assert_allclose(result.dispersion, expected.dispersion, rtol=1e-6)
    assert result.n_dropped == 0


def test_counts_go_with_a_model_for_the_dispersion():
    people = wedge(2, 9, "binomial", STRUCTURES["periods"])
    counts = people.groupby(["cluster", "period", "treat"])["y"].agg(events="sum", n="size")
    options = {"family": "binomial", "dispersion": "~ treat"}
    result = fit(counts.reset_index(), estimated("periods"), COUNTS, **options)
    expected = fit(people, estimated("periods"), **options)
    pd.testing.assert_frame_equal(result.tidy(), expected.tidy(), rtol=1e-6)
    assert_allclose(result.alpha_estimates().params, expected.alpha_estimates().params, rtol=1e-6)


def test_counts_need_no_row_for_each_of_their_people():
    rng = np.random.default_rng(0)
    counts = gee.trial_layout("stepped_wedge", 300, periods=4).assign(n=10**7)
    counts["events"] = rng.binomial(10**7, rng.beta(2.7, 6.3, len(counts)))  # An ICC of 0.1.
    result = fit(counts, estimated("periods"), COUNTS, family="binomial")
    assert_allclose(result.alpha, [0.1, 0], atol=0.01)
    assert result.n_obs == 1200 and "40,000,000 trials each" in str(result)
    assert_allclose(result.residuals("whitened").std(), 1, atol=0.02)
    shares = "I(events / n) ~ C(period) + treat"
    same = fit(counts, estimated("periods"), shares, family="binomial", weights="n")
    assert_allclose(same.alpha, result.alpha)
    of_rows = fit(counts, "independence", COUNTS, family="binomial")
    assert len(gee.compare([result, of_rows])) == 2


@pytest.mark.filterwarnings("ignore:.*nearly singular")
@pytest.mark.parametrize("name", ["periods", "decay", "decaying cohort"])
def test_the_cluster_autocorrelation_stays_in_range(name):
    seen = []
    for seed in range(8):
        result = fit(wedge(seed, corr=gee.Exchangeable(0.04)), estimated(name))
        row = result.alpha_estimates().tidy().iloc[-1 if name == "periods" else 1]
        seen.append(row[["conf_low", "estimate", "conf_high"]].to_numpy(float))
        assert np.linalg.eigvalsh(result.working_correlation)[0] > 0
    seen = np.array(seen)[~np.isnan(seen).any(axis=1)]
    assert len(seen) > 3 and (np.diff(seen, prepend=0, append=1) >= 0).all()


def test_the_ratios_follow_from_the_correlations():
    """With two periods, a decay is another way to write the same structure."""
    data = wedge(0, 30, corr=estimated("cohort").replace(alpha=(0.4, 0.2, 0.5)))
    data = data[data["period"].isin([2, 3])]
    plain = fit(data, estimated("cohort")).alpha_estimates()
    ratios = plain.transform(lambda a: np.array(from_means("decay", a.values[:3])))
    result = fit(data, estimated("decaying cohort")).alpha_estimates()
    assert_allclose([result.params, result.se], [ratios.params, ratios.se], rtol=1e-5)
    assert_allclose(plain.se[-1], ratios.se[1], rtol=1e-5)


def test_a_class_with_no_pairs_has_no_estimate():
    with pytest.warns(gee.GEEWarning, match="Too few pairs"):
        result = fit(DATA[DATA["period"] == 2], estimated("periods"), "y ~ treat")
    assert result.alpha_estimates().params.isnull().values.tolist() == [False, True, True]


@pytest.mark.parametrize("name", ["nested", "decaying cohort"])
def test_partitions_labels_arrays_and_pickles_change_nothing(name):
    corr = estimated(name)
    expected = fit(DATA, corr, convention="maee").alpha_estimates().tidy()
    text = DATA.assign(person="p" + (DATA["person"] + 100 * DATA["cluster"]).astype(str))
    arrays = gee.Periods(DATA["period"].to_numpy(), DATA["person"], True)
    arrays = gee.Nested(DATA[["room", "person"]]) if name == "nested" else arrays
    for data, given in [(text, corr), (DATA, arrays), (dd.from_pandas(DATA, npartitions=2), corr)]:
        result = fit(data, given, convention="maee")
        result = pickle.loads(pickle.dumps(result)) if data is text else result
        assert_allclose(
            result.alpha_estimates().tidy().iloc[:, 1:], expected.iloc[:, 1:], rtol=1e-5
        )


def test_a_cohort_may_be_too_large_for_a_matrix():
    rng = np.random.default_rng(0)
    data = gee.trial_layout("crossover", 4, 20_000, cohort=True)
    data["y"] = rng.normal(size=len(data)) + rng.normal(size=20_001)[data["person"]]
    data["y"] += 2 * (data["cluster"] > 2) + data["period"] * 2
    result = fit(data, estimated("cohort"), "y ~ treat")
    assert_allclose(result.alpha, np.array([2, 0, 1]) / 4, atol=0.02)


@pytest.mark.parametrize(
    ("corr", "options", "message"),
    [
        ("ar1", {"time": "period"}, r"duplicate rows.*gee.Periods\('period'\)"),
        ("periods", {}, r"gee.Periods\(column\)"),
        (gee.Periods("period"), {"time": "x"}, "Leave out `time`"),
        (gee.Periods("period", "room"), {}, "tells the people of a cluster apart"),
        (gee.Periods("period", "person", alpha=(0.1, 0.05)), {}, "3 number.*within person"),
        (gee.Periods("period", "person", alpha=(0.5, 0.1, 0.8)), {}, "does not give a valid"),
        (gee.Periods("period", alpha=(0.05, 0.8)), {}, "does not give a valid"),
        (gee.Periods("season", decay=True), {}, "needs the order"),
    ],
)
def test_unusable_structures_say_why(corr, options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(DATA.assign(season=DATA["period"].map(dict(enumerate("-abcd")))), corr, **options)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
@pytest.mark.parametrize("name", ["nested", "decaying cohort"])
def test_simulate_gives_the_structure(name, family):
    data = gee.trial_layout("parallel", 4000, 3, 3, cohort=True).eval("room = person // 2")
    corr = STRUCTURES[name]
    y = gee.simulate(0.4, data["cluster"], family, corr, data=data, seed=0)
    found = np.corrcoef(y.to_numpy().reshape(4000, -1).T)
    assert_allclose(found, matrix(name, data[:9], corr.alpha), atol=0.055)


@pytest.mark.parametrize(
    ("corr", "alpha", "expected"),
    [
        ("toeplitz", [0.5, 0.2], [0.5, 0.2, 0.5]),
        (gee.Unstructured([0.5, 0.1, 0.3]), None, [0.5, 0.1, 0.3]),
        ("car1", 0.6, [0.6, 0.36, 0.6]),
        (gee.Fixed(0.3 + 0.7 * np.eye(3)), None, [0.3, 0.3, 0.3]),
    ],
)
def test_simulate_takes_the_structures_over_time(corr, alpha, expected):
    ids, time = np.divmod(np.arange(12_000), 3)
    y = gee.simulate(0, ids, corr=corr, alpha=alpha, time=time, seed=0)
    assert_allclose(np.corrcoef(y.reshape(-1, 3).T)[np.triu_indices(3, 1)], expected, atol=0.05)


@pytest.mark.parametrize("outcome", ["cbind(y, n - y)", "I(y / n)"])
@pytest.mark.parametrize("by", [["subject", "late"], ["subject"]])
def test_counts_report_the_icc_of_their_people(outcome, by):
    people = gee.datasets.load("respiratory").assign(late=lambda d: d["visit"] > 1)
    counts = people.groupby(by)["outcome"].agg(y="sum", n="size").reset_index()
    options = {"groups": "subject", "family": "binomial", "corr": "exchangeable"}
    weights = None if outcome.startswith("cbind") else "n"
    result = gee.fit(f"{outcome} ~ 1", counts, weights=weights, **options)
    expected = gee.fit("outcome ~ 1", people, **options).alpha_estimates().conf_int()
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert_allclose(each.alpha_estimates().conf_int(), expected, rtol=1e-6)
    assert "between people" in str(result)


def test_a_correlation_of_counts_is_never_passed_off_as_an_icc():
    counts = gee.trial_layout("parallel", 20, periods=3).assign(n=20)
    risk = np.random.default_rng(0).uniform(0.2, 0.6, 20).repeat(3)
    counts["ill"] = np.random.default_rng(1).binomial(20, risk)
    counts["share"] = (counts["ill"] / 20).mask((counts["cluster"] < 6) & (counts["period"] == 3))
    options = {"formula": "share ~ treat", "family": "binomial", "weights": "n", "time": "period"}
    weighted = fit(counts, "exchangeable", dropout="~ 1", **options)
    assert "not estimated from rows of counts" in str(weighted.summary())
    with pytest.raises(gee.DataError, match="convention='maee'"):
        weighted.alpha_estimates()
    for between, choices in [
        ("people", {}),
        ("people", {"dropout": "~ 1", "convention": "maee"}),
        ("rows of counts", {"convention": "geepack"}),
    ]:
        estimates = fit(counts, "exchangeable", **options, **choices).alpha_estimates()
        assert f"Between     {between}" in str(estimates.summary())
        assert (estimates.params.item() < 0.15) == (between == "people")


def test_a_correlation_between_totals_over_an_exposure_is_not_called_an_icc():
    data = gee.datasets.load("epilepsy").assign(weeks=2)
    options = {"groups": "subject", "family": "poisson", "corr": "exchangeable"}
    summary = str(gee.fit("seizures ~ treat", data, exposure="weeks", **options))
    assert "\nICC " not in summary
