"""gee.OddsRatios, against other software and a plain implementation."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside import peers, read
from panels import panel
from scipy import optimize, special

import gee
from gee.marginal import pair_whitening

BY_VISIT = gee.OddsRatios("unstructured")
TRIAL = {"groups": "cluster", "time": "wave", "family": "binomial"}
PANEL = {"groups": "id", "time": "t", "family": "binomial"}


def values(named):
    return np.array(list(named.values()))


@pytest.mark.parametrize("case", peers("odds_ratios"), ids=lambda case: case["id"])
def test_binary_outcomes_match_orth_and_geer(case):
    expect = case["expect"]
    structure = "unstructured" if "fullclust" in case["id"] else "exchangeable"
    corr = gee.OddsRatios(structure, expect.get("odds_ratio"))
    result = gee.fit(case["formula"], read(case["data"]), corr=corr, cov="robust", **TRIAL)
    assert_allclose(result.params, values(expect["params"]), rtol=1e-6)
    assert_allclose(result.se, values(expect["se_robust"]), rtol=1e-6)
    assert_allclose(result.with_cov("naive").se, values(expect["se_naive"]), rtol=1e-6)
    if "alpha" in expect:
        ratios = result.alpha_estimates()
        assert_allclose(np.log(result.alpha), values(expect["alpha"]), rtol=1e-6)
        assert_allclose(ratios.se / ratios.params, values(expect["alpha_se_robust"]), rtol=1e-6)
        assert (result.with_cov("auto").alpha_estimates().se > ratios.se).all()
    if sas := expect.get("sas_genmod_published"):
        found = [result.params, result.se, np.log(result.alpha)]
        assert_allclose(found, [sas["params"], sas["se"], sas["alpha"]], atol=6e-5)


@pytest.mark.parametrize("case", peers("ordinal"), ids=lambda case: case["id"])
def test_categories_match_multgee(case):
    expect = case["expect"]
    nominal = case["id"].startswith("nom")
    structure = "exchangeable" if "time.exch" in case["id"] else "unstructured"
    result = gee.fit(
        case["formula"],
        read(case["data"]),
        groups="cluster",
        time="wave",
        family=gee.Nominal([3, 1, 2]) if nominal else "ordinal",
        corr=gee.OddsRatios(structure, scores=None if "category" in case["id"] else "estimated"),
        cov="robust",
    )
    signs = 1 if nominal else [1, 1, -1, -1]
    assert_allclose(result.params * signs, values(expect["params"]), rtol=1e-5)
    assert_allclose(result.se, values(expect["se_robust"]), rtol=1e-5)
    assert_allclose(result.with_cov("naive").se, values(expect["se_naive"]), rtol=1e-5)
    if not nominal and structure == "unstructured":
        label = "1, 3" if "category" in case["id"] else "1, 3: 1|2 by 2|3"
        ratio = expect["local_odds_ratios"][0][5]
        assert_allclose(result.alpha.sel(parameter=label), ratio, rtol=1e-4)


def test_exchangeable_categories_are_the_same_by_either_name():
    data = panel(family="ordinal")
    options = PANEL | {"family": "ordinal"}
    named, given = (
        gee.fit("y ~ x", data, corr=c, **options) for c in ("exchangeable", gee.OddsRatios())
    )
    pd.testing.assert_frame_equal(named.tidy(), given.tidy())


def both(first, second, log_ratio):
    def gap(p):
        return p * (1 - first - second + p) - np.exp(log_ratio) * (first - p) * (second - p)

    return optimize.brentq(gap, max(0, first + second - 1), min(first, second), xtol=1e-15)


def dense_scores(data, beta, alpha):
    """The score for β, and the log-likelihood of the pairs."""
    classes = list(combinations(range(1, 5), 2))
    score = likelihood = 0
    for _, rows in data.sort_values("t").groupby("id"):
        x = np.column_stack([np.ones(len(rows)), rows["x"]])
        y, t = rows["y"].to_numpy(), rows["t"].to_numpy()
        mu = special.expit(x @ beta)
        variance = np.diag(mu * (1 - mu))
        for j, k in combinations(range(len(rows)), 2):
            p = both(mu[j], mu[k], alpha[classes.index((t[j], t[k]))])
            variance[j, k] = variance[k, j] = p - mu[j] * mu[k]
            table = [[1 - mu[j] - mu[k] + p, mu[k] - p], [mu[j] - p, p]]
            likelihood += np.log(table[y[j]][y[k]])
        score += x.T * np.diag(variance) @ np.linalg.solve(variance, y - mu)
    return np.append(score, likelihood)


def test_skipped_visits_solve_the_dense_equations():
    data = panel(3, 70, 4, family="binomial")
    result = gee.fit("y ~ x", data, corr=BY_VISIT, **PANEL)
    beta, alpha = result.params.to_numpy(), np.log(result.alpha.to_numpy())
    assert_allclose(dense_scores(data, beta, alpha)[:2], 0, atol=1e-6)
    steps = 1e-4 * np.eye(6)
    slopes = [
        dense_scores(data, beta, alpha + h) - dense_scores(data, beta, alpha - h) for h in steps
    ]
    slopes = np.transpose(slopes) / 2e-4
    assert_allclose(slopes[2], 0, atol=1e-5)

    # The default covariance adds each cluster's effect through the odds ratios.
    solution = result.record.solution
    (noise,) = solution.working_inputs(0)
    sensitivity = solution.inverse_information @ slopes[:2]
    ratios = result.with_cov("robust").alpha_estimates()
    of_logs = ratios.cov.to_numpy() / np.outer(ratios.params, ratios.params)
    assert result.cov_type == "kcw"
    assert_allclose(noise.influence.squares(), sensitivity @ of_logs @ sensitivity.T, rtol=1e-5)

    # The odds ratios follow the coefficients in turn, by the pairs' mixed derivative.
    def mixed(along, h):
        corners = [(a * b, beta + a * along, alpha + b * h) for a in (1, -1) for b in (1, -1)]
        return sum(sign * dense_scores(data, *at)[2] for sign, *at in corners) / 4e-8

    changes = np.array([[mixed(1e-4 * along, h) for along in solution.basis.T] for h in steps])
    _, information, *_ = solution.moments.pairs
    assert_allclose(noise.feedback, sensitivity @ (changes / information[:, None]), atol=1e-6)
    assert np.abs(noise.feedback).max() > 1e-3


def test_the_other_event_and_copies_of_clusters_change_nothing():
    data = panel(1, 60, 3, family="binomial").assign(n=lambda d: 1 + d["id"] % 2)
    copied = pd.concat([data, data[data["n"] == 2].assign(id=lambda d: d["id"] + 100)])
    counted = gee.fit("y ~ x", data, corr=BY_VISIT, weights="n", weight_kind="frequency", **PANEL)
    flipped = gee.fit("I(1 - y) ~ x", copied, corr=BY_VISIT, **PANEL)
    assert_allclose([counted.params, counted.se], [-flipped.params, flipped.se], rtol=1e-6)
    assert_allclose(*(each.alpha_estimates().conf_int() for each in (counted, flipped)), rtol=1e-6)


@pytest.mark.parametrize("family", ["binomial", "ordinal", "nominal"])
@pytest.mark.parametrize("formula", ["y ~ x + w", "y ~ C(t % 3)"])
def test_large_clusters_give_the_dense_fit(family, formula, monkeypatch):
    data = panel(0, 5, 150, family=family, shared=0.15)
    options = {"groups": "id", "family": family, "corr": gee.OddsRatios()}
    quick = gee.fit(formula, data, **options)
    monkeypatch.setattr(pair_whitening, "LARGE_CLUSTER", 1000)
    pd.testing.assert_frame_equal(quick.tidy(), gee.fit(formula, data, **options).tidy(), rtol=1e-6)


def test_an_infinite_odds_ratio_is_shown_but_weights_no_rows():
    data = read("respiratory.csv")
    data.loc[data["wave"] == 2, "outcome"] = data.loc[data["wave"] == 1, "outcome"].to_numpy()
    with pytest.warns(gee.GEEWarning, match="odds ratios, inf, 6"):
        result = gee.fit("outcome ~ active", data, corr=BY_VISIT, **TRIAL)
    held = gee.OddsRatios(alpha=np.exp(np.median(np.log(result.alpha))))
    assert_allclose(result.params, gee.fit("outcome ~ active", data, corr=held, **TRIAL).params)
    assert result.alpha_estimates().se.isnull().to_numpy().tolist() == [True] + [False] * 5


def test_visits_that_never_meet_have_no_interval():
    data = read("respiratory.csv")
    data = data[data["wave"] != np.where(data["cluster"] % 2, 1, 4)]
    table = gee.fit("outcome ~ active", data, corr=BY_VISIT, **TRIAL).alpha_estimates().tidy()
    assert table.loc[table["estimate"].isna(), "term"].tolist() == ["1, 4"]


def test_a_negative_association_does_not_let_one_cluster_take_over():
    pairs = pd.DataFrame(
        {"id": np.arange(400) // 2, "y": np.resize([0, 1, 1, 0, 0, 0, 1, 1, 0, 1], 400)}
    )
    data = pd.concat([pairs, pd.DataFrame({"id": -1, "y": [1, 1, 1, 1, 0, 0]})])
    with pytest.warns(gee.GEEWarning, match="rows are weighted by"):
        result = gee.fit("y ~ 1", data, groups="id", family="binomial", corr=gee.OddsRatios())
    assert result.alpha < 1 and result.influence()["leverage"].max() < 0.06


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"family": "poisson"}, "is for family='binomial'"),
        ("I(y / 2) ~ x", {}, "0 or 1 in each row"),
        ("cbind(2 * y, 2 - 2 * y) ~ x", {}, "0 or 1 in each row"),
        ("y ~ x", {"penalty": "firth"}, "`penalty` is not defined"),
        ("y ~ x", {"convention": "geepack"}, "`convention` is not defined"),
        ("y ~ x", {"dispersion": "~ x"}, "dispersion is not defined"),
        ("y ~ x", {"corr": gee.OddsRatios(scores="even")}, "`scores` is not defined"),
        ("y ~ x", {"corr": gee.OddsRatios(alpha=-1)}, "1 positive odds ratio"),
        ("y ~ x", {"corr": gee.OddsRatios(alpha=2), "family": "ordinal"}, "given `alpha`"),
        ("y ~ x", {"corr": gee.OddsRatios(scores="even"), "family": "nominal"}, "in order"),
        ("y ~ x", {"time": "room"}, "duplicate rows"),
        ("y ~ x", {"groups": "site", "time": None}, "up to 20 visits"),
    ],
)
def test_what_is_refused(formula, options, message):
    with pytest.raises(gee.DataError, match=message):
        gee.fit(formula, panel(family="binomial"), **PANEL | {"corr": BY_VISIT} | options)


@pytest.mark.parametrize(
    ("family", "rows"), [("binomial", 2_001), ("nominal", 1_501), ("ordinal", 15_001)]
)
def test_clusters_past_the_limit_are_refused(family, rows):
    data = pd.DataFrame({"id": np.arange(2 * rows) // rows})
    data["y"] = data.index % (2 if family == "binomial" else 3)
    with pytest.raises(gee.DataError, match=f"clusters of up to {rows - 1:,}"):
        gee.fit("y ~ 1", data, groups="id", family=family, corr=gee.OddsRatios())


@pytest.mark.parametrize("family", ["ordinal", "nominal"])
def test_the_default_allows_for_the_unstructured_odds_ratios_of_categories(family):
    data = panel(3, 150, 4, family="ordinal")
    result = gee.fit("y ~ x", data, groups="id", time="t", family=family, corr=BY_VISIT)
    plain = result.with_cov("kc")
    noise = 2 * 6 / result.n_obs  # Four visits make six pairs.
    assert result.cov_type == "kcw"
    assert_allclose(result.cov, (1 + 2 * noise) * plain.cov)
    assert_allclose(result.tidy()["df"], plain.tidy()["df"] / (1 + noise))


def test_pairs_of_visits_that_nobody_has_add_no_noise():
    data = panel(3, 1000, 3, family="ordinal")
    data["t"] += data["id"] % 8
    result = gee.fit("y ~ x", data, groups="id", time="t", family="ordinal", corr=BY_VISIT)
    noise = 2 * (9 + 8) / result.n_obs  # Of ten waves, those one and two apart.
    assert_allclose(result.cov, (1 + 2 * noise) * result.with_cov("kc").cov)


def test_a_feedback_near_one_does_not_inflate_the_default():
    rng = np.random.default_rng(186)
    data = pd.DataFrame({"id": np.repeat(np.arange(30), 5), "t": np.tile(np.arange(5), 30)})
    data = data.assign(arm=data["id"] % 2, x=rng.normal(size=150))
    noise = 0.4**0.5 * rng.normal(size=30)[data["id"]] + 0.6**0.5 * rng.normal(size=150)
    data["y"] = noise + 0.4 * data["arm"] + 0.3 * data["x"] - 0.1 * data["t"] > 0
    data = data[rng.random(150) >= 0.2]
    result = gee.fit("y ~ arm + x + t", data, link="probit", corr=BY_VISIT, **PANEL)
    (noise,) = result.record.solution.working_inputs(0)
    assert_allclose(np.abs(np.linalg.eigvals(noise.feedback)).max(), 0.5)
    assert (result.se < 3 * result.with_cov("jackknife").se).all()


def test_the_warning_gives_the_odds_ratios_that_were_replaced():
    data = panel(3, 300, 4, family="ordinal").sort_values(["id", "t"])
    data["y"] = data["y"].mask(data["t"] == 4, data["y"].shift())
    with pytest.warns(gee.GEEWarning, match=r"alpha = [\d.e+]+ in 1 of its 6 values"):
        gee.fit("y ~ 1", data, groups="id", time="t", family="ordinal", corr=BY_VISIT)
