"""Wald and score tests, type III tables and QIC."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from panels import panel
from statsmodels.stats.anova import anova_lm

import gee

DATA = panel(0, 60, family="binomial")


def fit(formula, data=DATA, **options):
    defaults = {"groups": "id", "time": "t", "family": "binomial", "corr": "exchangeable"}
    return gee.fit(formula, data, **defaults | options)


@pytest.mark.parametrize(
    ("text", "matrix", "value"),
    [
        ("x = -1", [[0, 0, 1, 0]], [-1]),
        ("x = 1e-3", [[0, 0, 1, 0]], [0.001]),
        ("arm[T.drug]:x = 0, x = -1", [[0, 0, 0, 1], [0, 0, 1, 0]], [0, -1]),
        ("`arm[T.drug]:x` + x == 2*arm[T.drug]", [[0, -2, 1, 1]], [0]),
        ("(x - Intercept) / 2 = .5", [[-1, 0, 1, 0]], [1]),
        ("x = arm[T.drug] = 0", [[0, 1, 0, 0], [0, 0, 1, 0]], [0, 0]),
        ("x = 0, 2 * x = 0", [[0, 0, 1, 0]], [0]),
        (["arm", "x:arm"], [[0, 1, 0, 0], [0, 0, 0, 1]], [0, 0]),
        (pd.Series({"x": 1, "Intercept": -1}), [[-1, 0, 1, 0]], [0]),
    ],
)
def test_hypotheses_in_any_form(text, matrix, value):
    result, matrix = fit("y ~ arm * x", cov="robust"), np.array(matrix)
    gap = matrix @ result.params.values - value
    chi2 = gap @ np.linalg.solve(matrix @ result.cov.values @ matrix.T, gap)
    for test in (result.wald_test(text), result.wald_test(matrix, value)):
        assert_allclose([test.chi2, test.statistic], [chi2, chi2 / len(gap)], rtol=1e-10)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("xx = 0", "Did you mean 'x'"),
        ("x * x = 0", "Write linear"),
        ("x = 0, x = 1", "contradict"),
        ("x - x = 0", "involves no term"),
        ([[1, 0]], "needs 4 columns"),
        ([], "empty"),
    ],
)
def test_bad_hypotheses_say_why(hypothesis, message):
    with pytest.raises(gee.DataError, match=message):
        fit("y ~ arm * x").wald_test(hypothesis)


@pytest.mark.parametrize("test", ["wald", "score"])
@pytest.mark.parametrize("family", ["binomial", "nominal"])
def test_anova_ignores_coding_reference_and_order(test, family):
    data, tables = panel(0, 60, family=family), []
    for formula in (
        "y ~ arm * site + site * x",
        "y ~ x * C(site, contr.sum) + C(site, contr.sum) * C(arm, contr.treatment('drug'))",
        "y ~ 0 + C(site, contr.helmert) * (arm + x)",
    ):
        table = fit(formula, data, family=family).anova(test)
        names = table.pop("term").str.findall(r"\b(arm|site|x)\b").map(sorted).map(":".join)
        tables.append(table.set_axis(names).sort_index())
    for table in tables[1:]:
        pd.testing.assert_frame_equal(table, tables[0], rtol=1e-6)


def test_anova_is_the_type_three_table_of_a_linear_model():
    data = panel(1, 90)
    ours = gee.fit("y ~ arm * site * C(room) + x:site + x", data, groups=None, cov="naive").anova()
    coded = "y ~ C(arm, Sum) * C(site, Sum) * C(room, Sum) + x + x:C(site, Sum)"
    theirs = anova_lm(smf.ols(coded, data).fit(), typ=3).iloc[1:-1]
    assert_allclose(np.sort(ours["statistic"]), np.sort(theirs["F"]), rtol=1e-8)


def test_a_nested_term_tests_all_its_columns():
    result = fit("y ~ site + site:x")
    assert_allclose(result.anova().loc[1, "chi2"], result.wald_test("site:x").chi2)


def test_a_score_test_can_drop_every_term():
    data = panel(2)
    test = gee.fit("I(y - 8) ~ 1", data, groups="id").score_test("Intercept")
    sums = (data["y"] - 8).groupby(data["id"]).sum()
    assert_allclose(test.chi2, sums.sum() ** 2 / (sums**2).sum())


def test_tests_keep_their_digits_on_raw_years():
    data = DATA.assign(year=DATA["t"] + 2015)
    raw, centred = (fit(f"y ~ {t} + I({t}**2) + arm", data) for t in ("year", "t"))
    for test in ("wald_test", "score_test"):
        expected = getattr(centred, test)(["t", "I(t ** 2)"]).chi2
        assert_allclose(getattr(raw, test)(["year", "I(year ** 2)"]).chi2, expected, rtol=1e-6)


def test_compare_uses_the_largest_models_dispersion():
    data = panel(3)
    fits = {f: fit(f, data, family="gaussian") for f in ("y ~ 1", "y ~ x + arm", "y ~ x")}
    table = gee.compare(fits).set_index("model")
    common = fits["y ~ x + arm"].dispersion
    squares = np.array([(each.residuals() ** 2).sum() for each in fits.values()])
    assert_allclose(table["qicu"], squares / common + 2 * np.array([1, 3, 2]))
    assert_allclose(gee.compare(fits, dispersion=2 * common)["cic"], table["cic"] / 2)
    assert not any("aic" in column for column in table)


def test_compare_refuses_different_rows_but_not_their_order():
    full = fit("y ~ x")
    assert len(gee.compare([full, fit("y ~ x", DATA[::-1], corr="ar1")])) == 2
    for other in (DATA[1:], DATA.assign(y=1 - DATA["y"])):
        with pytest.raises(gee.DataError, match="different rows"):
            gee.compare([full, fit("y ~ x", other)])
    with pytest.raises(gee.DataError, match="different rows"):
        gee.compare([fit("y ~ x", DATA[1:]), fit("y ~ x", DATA[:-1])])
    with pytest.raises(gee.DataError, match="one family"):
        gee.compare([full, fit("y ~ x", family="poisson")])


def test_a_tiny_p_is_not_printed_as_zero():
    result = gee.fit("weight ~ week", gee.datasets.load("dietox"), groups="subject", cov="robust")
    assert str(result.wald_test("week")).endswith("p < 1e-300")
