"""`test`: one-sided tests, margins and equivalence."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from specimens import RESULTS, specimen
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.weightstats import ttost_ind

import gee

rng = np.random.default_rng(3)
ARMS = pd.DataFrame({"arm": np.repeat(list("abcd"), [14, 9, 12, 10])})
ARMS["y"] = rng.normal(size=len(ARMS)) + ARMS["arm"].map({"a": 0, "b": 0.9, "c": 0.2, "d": -0.5})
SAMPLES = [rows["y"].to_numpy() for _, rows in ARMS.groupby("arm")]


def classical(rows=ARMS, **options):
    """Contrasts with the first arm, as in a one-way analysis of variance."""
    result = gee.fit("y ~ arm", rows, groups=None, cov="naive", df="clusters")
    return result.means("arm").contrast(**options)


def p_values(result, **options):
    return result.tidy(**options)["p_value"].to_numpy()


def flat(text):
    return " ".join(str(text).split())


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_a_margin_gives_students_test(alternative):
    ours = classical(ARMS[:23]).test(0.4, alternative).tidy().iloc[0]
    theirs = stats.ttest_ind(SAMPLES[1] - 0.4, SAMPLES[0], alternative=alternative)
    assert_allclose([ours.statistic, ours.p_value], [theirs.statistic, theirs.pvalue])
    assert (ours.alternative, ours.null) == (alternative, 0.4)


@pytest.mark.parametrize("margins", [(-1, 2.5), (0.3, 4), (-3, -2)])
def test_equivalence_is_two_one_sided_tests(margins):
    ours = classical(ARMS[:23]).test(margins).tidy().iloc[0]
    assert_allclose(ours.p_value, ttost_ind(SAMPLES[1], SAMPLES[0], *margins)[0])
    assert (ours.alternative, ours.null_low, ours.null_high) == ("equivalence", *margins)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_max_t_is_dunnetts_test(alternative):
    ours = p_values(classical(adjust="max-t").test(alternative=alternative))
    theirs = stats.dunnett(*SAMPLES[1:], control=SAMPLES[0], alternative=alternative)
    assert_allclose(ours, theirs.pvalue, atol=2e-3)


@pytest.mark.parametrize("adjust", ["holm", "bonferroni"])
@pytest.mark.parametrize(("null", "alternative"), [(-0.5, "greater"), ((-1.2, 1.5), "two-sided")])
def test_adjustment_follows_the_test_in_any_order(adjust, null, alternative):
    tested = classical().test(null, alternative)
    expected = multipletests(p_values(tested), method=adjust)[1]
    assert_allclose(p_values(tested, adjust=adjust), expected)
    assert_allclose(p_values(tested.select(tested.record.names, adjust)), expected)
    assert_allclose(p_values(classical(adjust=adjust).test(null, alternative)), expected)


def test_max_t_for_equivalence_allows_for_either_margin():
    """At opposite margins, positively correlated estimates err as negatively correlated ones."""
    contrasts = classical(adjust="max-t")
    table = contrasts.test((-1.2, 1.5)).tidy()
    spread = np.linalg.cholesky(contrasts.cov.values) / contrasts.se.values[:, None]
    draws = np.random.default_rng(0)
    errors = draws.normal(size=(200_000, 3)) @ spread.T
    errors /= np.sqrt(draws.chisquare(41, (len(errors), 1)) / 41)
    row = table.loc[table["p_value"].idxmin()]
    worst = ((errors * [1, -1, 1]).max(axis=1) > abs(row.statistic)).mean()
    assert worst - 1e-3 <= row.p_value <= 3 * p_values(classical().test((-1.2, 1.5))).min() + 1e-12


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_agrees_with_its_interval(name):
    result = specimen(name)
    table = result.tidy(0.9)
    low, high = (dict(zip(table["term"], table[end], strict=True)) for end in table.columns[-2:])
    tested = pickle.loads(pickle.dumps(result.test(low, "greater")))
    assert type(tested) is type(result) and "one-sided" in str(tested)
    assert_allclose(tested.conf_int(), result.conf_int())
    assert_allclose(p_values(tested), 0.05, rtol=1e-6)
    assert_allclose(p_values(result.test(high, "less")), 0.05, rtol=1e-6)
    assert_allclose(p_values(result.test(high)), 0.1, rtol=1e-6)
    assert_allclose(p_values(result.test({t: (low[t], high[t]) for t in low})), 0.05, rtol=1e-6)


def test_two_labelled_values_are_not_a_pair_of_margins():
    means = specimen("means")
    for own in (means.params, means.params.to_series()):
        assert_allclose(p_values(means.test(own)), 1)


def test_a_falling_link_keeps_the_direction():
    means = specimen("gamma").means("arm")
    assert (p_values(means.test(0.5 * means.params.values.min(), "greater")) < 1e-6).all()


def test_no_effect_is_the_default_on_any_scale():
    ratio = specimen("ratio")
    assert_allclose(p_values(ratio.test()), p_values(ratio))
    assert ratio.test(alternative="greater").tidy()["null"].item() == 1


def test_exponentiated_tables_show_the_null_as_a_ratio(tmp_path):
    result = specimen("logit")
    tested = result.test({"arm": 0.8}, "greater", exponentiate=True)
    same = result.test({"arm[T.drug]": np.log(0.8)}, "greater")
    pd.testing.assert_frame_equal(tested.tidy(), same.tidy())
    assert_allclose(tested.tidy(exponentiate=True)["null"], [1, 0.8, 1])
    assert_allclose(p_values(tested)[[0, 2]], p_values(result)[[0, 2]])
    tested.export(tmp_path / "a.md", exponentiate=True)
    table = gee.table(tested)
    for text in (tested.summary(exponentiate=True), table, (tmp_path / "a.md").read_text("utf-8")):
        assert "one-sided, for the alternative that the OR is above 0.8" in flat(text)
    assert "the estimate is above -0.223144" in tested.to_xarray().attrs["test"]
    assert "p" in table.to_frame() and "one-sided" not in gee.table(tested, p_values=False).footnote


def test_it_follows_a_result_but_not_what_is_derived_from_it():
    tested = specimen("gaussian").test(0.1, "less")
    means = tested.means("arm")
    for kept in (tested.with_cov("md"), tested.select("x"), gee.pool([tested, tested])):
        assert set(kept.tidy()["alternative"]) == {"less"}
    for derived in (means, means.test(8).contrast(), tested.transform(np.exp)):
        assert "null" not in derived.tidy()
    assert " p " in str(means.test(8)) and " p " not in str(means)


def test_combined_endpoints_keep_their_own_tests():
    a = specimen("gaussian").select("x").test(0.5, "less")
    b = specimen("gaussian").means("arm").contrast().test((-2, 2))
    both = gee.combine({"a": a, "b": b})
    assert_allclose(p_values(both), [*p_values(a), *p_values(b)])
    assert "below 0.5" in flat(both) and "between -2 and 2" in flat(both)
    assert (p_values(both) < p_values(both, adjust="max-t")).all()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ratio", {"null": 0}, "no effect is 1"),
        ("ratio", {"null": 0.8, "exponentiate": True}, "ratios already"),
        ("means", {"null": 1.2}, "between 0 and 1"),
        ("means", {"alternative": "less"}, "no value of no effect"),
        ("logit", {"null": -1, "exponentiate": True}, "must be positive"),
        ("logit", {"null": (1, -1)}, "must rise"),
        ("logit", {"null": (-1, 1), "alternative": "less"}, "give one number"),
        ("logit", {"null": 1, "alternative": "equivalence"}, "both margins"),
        ("logit", {"alternative": "larger"}, "'greater'"),
        ("logit", {"null": {"amr": 1}}, "no term 'amr'"),
        *[("logit", {"null": bad}, "finite number") for bad in ("x", np.nan, (1, 2, 3), True, ())],
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(gee.DataError, match=message):
        specimen(name).test(**arguments)


def test_power_has_a_direction():
    def trial(effect):
        def generate(rng, clusters):
            treat = np.arange(clusters) % 2
            return {"treat": treat, "y": effect * treat + rng.normal(size=clusters)}

        return generate

    def analyse(data):
        return gee.fit("y ~ treat", data, groups=None, cov="naive", df="clusters")

    def power(effect, estimator=analyse, hypothesis="treat", runs=20, **test):
        found = gee.power(trial(effect), estimator, hypothesis, 40, runs=runs, **test)
        return found["power"].item()

    margin = {"null": -0.7, "alternative": "greater"}
    assert power(-3, hypothesis="treat = -0.7") == 1
    assert power(-3, **margin) == power(-3, lambda data: analyse(data).test(**margin)) == 0
    assert power(0, null=(-2, 2)) == 1 and power(3, null=(-2, 2)) == 0
    exact = stats.nct.sf(stats.t.ppf(0.95, 38), 38, 0.7 / np.sqrt(4 / 40))
    assert abs(power(0, runs=200, **margin) - exact) < 3 * np.sqrt(exact * (1 - exact) / 200)
    for hypothesis in ("treat = 1", ["treat", "Intercept"]):
        with pytest.raises(gee.DataError, match="name of one term"):
            power(0, hypothesis=hypothesis, **margin)
