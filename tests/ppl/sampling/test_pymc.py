"""The potential in PyMC models."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from specimens import dated
from trial import DRUG, assert_draws, assert_recovers, conjugate, trial

import gee
from gee.ppl import log_density, pymc_potential
from gee.ppl.density import MomentDensity

pytestmark = pytest.mark.filterwarnings("ignore:Numba will use object mode")


def nuts(name, **options):
    options = {"chains": 1, "cores": 1, "draws": 3000, "tune": 400} | options
    quiet = {"progressbar": False, "compute_convergence_checks": False}
    return pm.sample(init="adapt_diag", random_seed=0, **quiet, **options)["posterior"][name]


# Fresh processes get the model by pickling, as they do on macOS and Windows.
IN_PROCESSES = {"chains": 2, "cores": 2, "draws": 1500, "mp_ctx": "spawn"}


@pytest.mark.parametrize(("kind", "options"), [("gaussian", {}), ("moment", IN_PROCESSES)])
def test_wide_priors_recover_the_fit(kind, options):
    result = trial()
    with pm.Model():
        beta = pm.Normal("beta", 0, 10, initval=result.params.values, shape=2)
        pymc_potential(result, beta, kind)
        assert_recovers(nuts("beta", **options), result)


def test_a_prior_and_two_fits_give_the_conjugate_answer():
    results = [trial(0), trial(1)]
    with pm.Model():
        effect = pm.Normal("effect", -0.2, 0.1)
        for result in results:
            pymc_potential(result, {DRUG: effect})
        assert_draws(nuts("effect"), *conjugate(results, -0.2, 0.1))


def test_values_and_gradients_are_the_densities():
    uses = [(trial(0), "moment"), (trial(1), "moment"), (trial(2), "gaussian")]
    with pm.Model() as model:
        beta = pm.Flat("beta", shape=2)
        pymc_potential(trial(0), beta, "moment")
        pymc_potential(trial(1), {DRUG: beta[1], "Intercept": beta[0]}, "moment")
        pymc_potential(trial(2), [beta[0], beta[1]])
    at = np.array([1.4, 0.2])
    expected = sum(np.hstack(log_density(*use)(at)) for use in uses)
    both = model.compile_fn([model.logp(), model.dlogp()], mode="FAST_COMPILE")
    assert_allclose(np.hstack(both({"beta": at})), expected)


def test_a_weight_is_that_of_the_density():
    with pm.Model() as model:
        pymc_potential(trial(), pm.Flat("beta", shape=2), weight=0.25)
    at = np.array([1.4, 0.2])
    gradient = model.compile_fn(model.dlogp(), mode="FAST_COMPILE")({"beta": at})
    assert_allclose(gradient, log_density(trial())(at)[1] / 4)


def test_value_and_gradient_share_one_evaluation(monkeypatch):
    with pm.Model() as model:
        pymc_potential(trial(), pm.Flat("beta", shape=2), "moment")
    both = model.compile_fn([model.logp(), model.dlogp()], mode="FAST_COMPILE")
    calls, evaluate = [], MomentDensity._evaluate
    monkeypatch.setattr(MomentDensity, "_evaluate", lambda *at: calls.append(1) or evaluate(*at))
    both({"beta": np.ones(2)})
    assert len(calls) == 1


def test_a_second_derivative_of_the_moment_kind_is_refused():
    beta = pt.dvector()
    with pm.Model():
        gradient = pytensor.grad(pymc_potential(trial(), beta, "moment"), beta)
    with pytest.raises(pytensor.gradient.NullTypeGradError, match="kind='gaussian'"):
        pytensor.grad(gradient[0], beta)


def test_names_are_unique():
    with pm.Model() as model:
        for seed, name in enumerate([None, None, "own"]):
            pymc_potential(trial(seed), [1, 0], name=name)
        with pm.Model("site"):
            pymc_potential(trial(3), [1, 0])
            pymc_potential(trial(4), [1, 0])
    assert list(model.named_vars) == ["gee_1", "gee_2", "own", "site::gee_1", "site::gee_2"]


def test_a_fit_counts_once_in_whatever_form():
    with pm.Model():
        pymc_potential(trial(), {"arm": 0.0})
        for again in (trial(), trial().with_cov("md"), trial().means("arm", scale="link")):
            with pytest.raises(gee.DataError, match="already in the model, as 'gee_1'"):
                pymc_potential(again, [1, 0])


def test_bad_arguments():
    with pytest.raises(gee.DataError, match=r"with pymc\.Model"):
        pymc_potential(trial(), [1, 0])
    years = gee.fit("y ~ year + I(year**2) + I(year**3)", dated(), groups="id")
    with pm.Model():
        three = pm.Normal("three", shape=3)
        for arguments, message in [
            ((trial(), three), r"2 terms.*shape is \(3,\)"),
            ((trial(), three[0]), r"shape is \(\)"),
            ((trial(), {DRUG: three}), "must be one number"),
            ((trial(), {"dose": three[0]}), "no term 'dose'"),
            ((trial(), {DRUG: three[0]}, "moment"), "needs every term"),
            ((years, pt.fvector()), "float32 has too few digits"),
        ]:
            with pytest.raises(gee.DataError, match=message):
                pymc_potential(*arguments)
