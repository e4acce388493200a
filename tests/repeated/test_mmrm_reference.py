"""Against R's mmrm and emmeans, and the cases with exact answers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from outside import peers, read
from panels import panel
from scipy import stats

import gee

STRUCTURES = {"us": "unstructured", "ar1h": "ar1", "csh": "exchangeable"}
COVARIANCES = {
    "model_satterthwaite": "naive",
    "kenward_roger_linear": "kr",
    "cr0": "robust",
    "cr2": "kc",
    "cr3": "md",
}
TRIAL = gee.datasets.load("antidepressant").eval("w = 1 + (subject + week) % 3")


def assert_close(found, expected):
    assert_allclose(found, list(expected.values()), rtol=1e-6)


@pytest.mark.parametrize("case", peers("mmrm"), ids=lambda case: case["id"])
def test_mmrm(case):
    data = read(case["data"])
    data["visit"] = data["wave"].astype("category")
    options = {"corr": STRUCTURES[case["structure"]], "reml": case["reml"], "cov": "auto"}
    fit = gee.mmrm(case["formula"], data, groups="cluster", time="visit", **options)
    expect = case["expect"]
    arm = "active" if "active" in data else "progabide"
    assert fit.cov_type == ("kr" if case["reml"] else "naive")
    assert_close(fit.params, expect["params"])
    assert_allclose(fit.residual_covariance, expect["covariance"], rtol=1e-6)
    assert_allclose(-2 * fit.log_likelihood, expect["minus_2_loglik"], rtol=1e-10)
    for theirs in COVARIANCES.keys() & expect.keys():
        result = fit.with_cov(COVARIANCES[theirs])
        own = expect[theirs]
        last = result.means(arm, by="visit").contrast().tidy().iloc[-1]
        joint = result.wald_test(f"{arm}:visit")
        difference = own["last_visit_difference"]
        assert_close(result.se, own["se"])
        assert_allclose(last["estimate"], difference["est"], rtol=1e-6)
        assert_allclose(last["std_error"], difference["se"], rtol=1e-6)
        # Our `robust` and `md` have other df, and a joint test under `kc` is Hotelling's.
        if theirs not in ("cr0", "cr3"):
            assert_close(result.df, own["df"])
            assert_allclose(last["df"], difference["df"], rtol=1e-6)
        if theirs.startswith("cr"):
            assert_allclose(joint.chi2 / 3, own["interaction_test"]["f_stat"], rtol=1e-6)
        else:
            assert_close([joint.df_num, joint.df_den, joint.statistic], own["interaction_test"])
            in_table = result.anova().set_index("term").loc[f"{arm}:visit"]
            assert_allclose(in_table["p_value"], joint.p_value)


@pytest.mark.parametrize("case", peers("mmrm_options"), ids=lambda case: str(case["options"]))
@pytest.mark.filterwarnings("ignore:.*unevenly spaced:gee.GEEWarning")
def test_options_and_ls_means(case):
    formula = "change ~ (treat + baseline) * C(week)"
    fit = gee.mmrm(formula, TRIAL, groups="subject", time="week", **case["options"])
    means = fit.means("treat", by="week", average="grid")
    for ours, theirs in [(means, "means"), (means.contrast(), "differences")]:
        assert_allclose([ours.params, ours.se, ours.df], case[theirs], rtol=1e-6)
    assert_allclose([fit.aic, fit.bic], [case["aic"], case["bic"]], rtol=1e-9)
    joint = fit.wald_test("treat:C(week)")
    assert_close([joint.df_num, joint.df_den, joint.statistic, joint.p_value], case["interaction"])


@pytest.mark.parametrize("subjects", [9, 10, 30])
def test_complete_data_give_t_tests_and_hotellings(subjects):
    data = panel(0, subjects, 4, 0)
    wide = data.pivot(index="id", columns="t", values="y").to_numpy()
    control, drug = wide[::2], wide[1::2]
    fit = gee.mmrm("y ~ arm * C(t)", data, groups="id", time="t")
    differences = fit.means("arm", by="t").contrast()
    assert_allclose(differences.tidy()["p_value"], stats.ttest_ind(drug, control).pvalue, 1e-6)

    gap = drug.mean(axis=0) - control.mean(axis=0)
    pooled = sum((len(each) - 1) * np.cov(each.T) for each in (control, drug)) / (subjects - 2)
    squared = gap @ np.linalg.solve(pooled, gap) * len(drug) * len(control) / subjects
    joint = differences.wald_test(np.eye(4))
    expected = [squared * (subjects - 5) / (4 * (subjects - 2)), subjects - 5]
    assert_allclose([joint.statistic, joint.df_den], expected, rtol=1e-5)


def test_one_visit_with_a_variance_for_each_arm_is_welchs_test():
    data = TRIAL[TRIAL["week"] == 6]
    fit = gee.mmrm("change ~ treat", data, groups="subject", time="week", by="treat")
    arms = [data["change"][data["treat"] == arm] for arm in ("drug", "placebo")]
    welch = stats.ttest_ind(*arms, equal_var=False)
    row = fit.tidy().iloc[1]
    assert_allclose([row["df"], row["p_value"]], [welch.df, welch.pvalue], rtol=1e-6)
