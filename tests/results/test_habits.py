"""Habits from statsmodels and other tools are told what to write, and what they are told works."""

import inspect
import pickle
import re

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import xarray as xr
from numpy.testing import assert_allclose

import gee
from gee.results.habits import MEMBERS

DATA = gee.datasets.load("respiratory")
FORMULA = "outcome ~ treat + age"


def fit(**options):
    return gee.fit(FORMULA, DATA, **{"groups": "subject", "time": "visit"} | options)


@pytest.fixture(scope="module")
def result():
    return fit(family="binomial", corr="exchangeable", cov="robust", dispersion=1)


def advised(result, name):
    with pytest.raises(AttributeError, match="Write") as error:
        getattr(result, name)
    code = re.search(r"Write (.*)\.$", str(error.value))[1]
    return eval(code, {"result": result, "newdata": DATA[:2], "gee": gee})


def test_the_advice_gives_statsmodels_numbers(result):
    options = {"family": sm.families.Binomial(), "cov_struct": sm.cov_struct.Exchangeable()}
    theirs = smf.gee(FORMULA, "subject", DATA, **options).fit(ctol=1e-10)
    names = ["bse", "tvalues", "pvalues", "cov_robust", "cov_naive", "fittedvalues", "resid"]
    for name in [*names, "resid_response", "resid_pearson", "nobs", "scale"]:
        assert_allclose(advised(result, name), getattr(theirs, name), rtol=1e-6, err_msg=name)
    assert_allclose(advised(result, "cov_params"), theirs.cov_params(), rtol=1e-6)
    assert_allclose(advised(result, "cov_struct"), theirs.cov_struct.dep_params, rtol=1e-6)


def test_all_advice_runs_and_none_is_an_alias(result):
    for name in [*MEMBERS, "qic"]:
        assert advised(result, name) is not None and not hasattr(result, name)
    with pytest.raises(AttributeError, match=r"leave out \.fit"):
        result.fit()
    with pytest.raises(AttributeError, match="no likelihood"):
        _ = result.aic


def test_a_result_is_not_sent_to_a_member_that_it_lacks(result):
    means = result.means("treat")
    assert_allclose(advised(means, "bse"), means.se)
    with pytest.raises(AttributeError, match=r"no attribute 'fittedvalues'$"):
        _ = means.fittedvalues


def test_brackets_on_estimates(result):
    for array in (result.params, pickle.loads(pickle.dumps(result.se)), result.conf_int()):
        with pytest.raises(KeyError, match=r"Write \.sel\(term='age'\)"):
            array["age"]
    with pytest.raises(KeyError, match=r"sel\(term=\['age'\]\)"):
        result.params[["age"]]
    with pytest.raises(KeyError, match=r"Did you mean 'treat\[T.active\]'"):
        result.params["treat[T.activ]"]
    with pytest.raises(AttributeError, match=r"to_pandas\(\)\.index"):
        _ = result.params.index
    params = result.params
    assert isinstance(params, xr.DataArray) and repr(params).startswith("<xarray.DataArray")
    assert params["term"][2] == "age" and params[2] == params.loc["age"] == params.sel(term="age")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"family": sm.families.Binomial()}, "family='binomial', with link='logit'."),
        ({"family": sm.families.Poisson}, "family='poisson'."),
        ({"family": sm.families.Binomial(sm.families.links.Probit())}, "link='probit'"),
        ({"family": sm.families.InverseGaussian()}, "'inverse_gaussian', with link='inverse_sq"),
        ({"family": sm.families.NegativeBinomial(alpha=2)}, "gee.NegativeBinomial(k)"),
        ({"link": sm.families.links.InversePower()}, "link='inverse'"),
        ({"corr": sm.cov_struct.Exchangeable()}, "corr='exchangeable'"),
        ({"corr": sm.cov_struct.Autoregressive(grid=True)}, "corr='ar1'"),
        ({"corr": "CS"}, "corr='exchangeable'"),
        ({"cov": "bias_reduced"}, "cov='md'"),
    ],
)
def test_other_tools_values(options, advice):
    with pytest.raises(gee.DataError, match=re.escape(advice)):
        fit(**options)


def test_other_tools_arguments(result):
    for call, advice in [
        (lambda: fit(cov_struct=sm.cov_struct.Exchangeable()), "Write corr='exchangeable'"),
        (lambda: fit(cov_type="robust"), "Write cov='robust'"),
        (lambda: gee.fit(FORMULA, DATA, id="subject"), "Write groups='subject'"),
        (lambda: gee.fit(FORMULA, "subject", DATA), "Write fit(formula, data, groups="),
        (lambda: gee.fit(FORMULA, "subject", data=DATA), "Write fit(formula, data, groups="),
        (lambda: fit(colour="red"), "unexpected keyword argument 'colour'"),
        (lambda: result.conf_int(alpha=0.1), "Write level=0.95 for alpha=0.05"),
        (lambda: result.summary(alpha=0.1), "Write level="),
        (lambda: result.predict(exog=DATA), "Write newdata="),
    ]:
        with pytest.raises(TypeError, match=re.escape(advice)):
            call()
    assert "groups" in inspect.signature(gee.fit).parameters
