"""Firth's penalty."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from outside import COMPUTED, read
from panels import panel
from scipy import special

import gee

PATIENTS = read("respiratory.csv").eval("outcome = outcome * (1 - active * male)")
COUNTS = read("epil.csv").eval("y = y * (1 - progabide * V4)")


@pytest.mark.parametrize(
    ("formula", "data", "family", "link"),
    [
        ("outcome ~ age + active * male", PATIENTS, "binomial", "logit"),
        ("outcome ~ age + active * male", PATIENTS, "binomial", "probit"),
        ("y ~ lbase + progabide * V4", COUNTS, "poisson", "log"),
    ],
)
def test_independence_matches_brglm2(formula, data, family, link):
    options = {"groups": "cluster", "family": family, "link": link}
    with pytest.raises(gee.SeparationError, match="penalty='firth'"):
        gee.fit(formula, data, **options)
    result = gee.fit(formula, data, penalty="firth", **options)
    assert_allclose(result.params, COMPUTED["firth"][link], rtol=1e-6)
    assert result.cov_type == "floored"
    unit = gee.fit(formula, data, penalty="firth", dispersion=1, cov="naive", **options)
    assert (result.se > (1 - 1e-12) * np.maximum(unit.se, result.with_cov("kc").se)).all()


@pytest.mark.parametrize("corr", ["exchangeable", "ar1", "unstructured"])
def test_the_penalty_is_half_the_log_determinant(corr):
    data = panel(1, 80, 4, family="binomial").sort_values(["id", "t"])
    data["y"] *= data["site"] != "c"
    result = gee.fit(
        "y ~ site + x", data, groups="id", time="t", family="binomial", corr=corr, penalty="firth"
    )
    x = np.c_[np.ones(len(data)), data["site"] == "b", data["site"] == "c", data["x"]]
    ids, t = data["id"].to_numpy(), data["t"].to_numpy() - 1
    inverse = np.linalg.inv((ids[:, None] == ids) * result.working_correlation.values[np.ix_(t, t)])

    def parts(beta):
        mu = special.expit(x @ beta)
        sd = np.sqrt(mu * (1 - mu))
        z = x.T * sd
        return z @ inverse @ ((data["y"] - mu) / sd), np.linalg.slogdet(z @ inverse @ z.T)[1] / 2

    beta = result.params.values
    penalty = [(parts(beta + h)[1] - parts(beta - h)[1]) / 2e-5 for h in 1e-5 * np.eye(4)]
    assert_allclose(parts(beta)[0], np.negative(penalty), atol=1e-6)


def test_no_events_at_all():
    result = gee.fit("y ~ 1", {"y": np.zeros(20)}, groups=None, family="binomial", penalty="firth")
    assert_allclose(result.fitted, 0.5 / 21)
    with pytest.raises(gee.DataError, match="not defined with Firth"):
        result.score_test("Intercept")


@pytest.mark.parametrize("seed", range(5))
def test_a_site_of_one_patient_gets_half_an_event(seed):
    rng, site = np.random.default_rng(seed), np.repeat(range(32), [20] * 30 + [1, 1])
    data = {"site": site, "x": rng.integers(0, 2, 602), "y": 1 * (rng.random(602) < 0.3)}
    result = gee.fit("y ~ x + C(site)", data, groups=None, family="binomial", penalty="firth")
    assert_allclose(result.fitted[-2:], (data["y"][-2:] + 0.5) / 2, rtol=1e-7)
    assert result.se.notnull().all() and result.df.notnull().all()
