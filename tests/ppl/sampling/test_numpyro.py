"""The factor in NumPyro models."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import handlers, infer
from specimens import dated, fit
from trial import DRUG, KINDS, assert_draws, assert_recovers, conjugate, trial

import gee
from gee.ppl import log_density, numpyro_factor


def nuts(model, start):
    kernel = infer.NUTS(model, init_strategy=infer.init_to_value(values=start))
    mcmc = infer.MCMC(kernel, num_warmup=400, num_samples=3000, progress_bar=False)
    mcmc.run(jax.random.key(0))
    return mcmc.get_samples()


def value_and_gradient(result, kind):
    def value(beta):
        return infer.util.log_density(numpyro_factor, (result, beta, kind), {}, {})[0]

    return jax.jit(jax.value_and_grad(value))


@pytest.mark.parametrize("kind", KINDS)
def test_wide_priors_recover_the_fit(kind):
    def model():
        numpyro_factor(trial(), numpyro.sample("beta", dist.Normal(np.zeros(2), 10)), kind)

    assert_recovers(nuts(model, {"beta": trial().params.values})["beta"], trial())


def test_a_prior_and_two_fits_give_the_conjugate_answer():
    results = [trial(0), trial(1)]

    def model():
        effect = numpyro.sample("effect", dist.Normal(-0.2, 0.1))
        for result in results:
            numpyro_factor(result, {DRUG: effect})

    assert_draws(nuts(model, {"effect": 0.0})["effect"], *conjugate(results, -0.2, 0.1))


@pytest.mark.parametrize("kind", KINDS)
def test_vectorised_values_and_gradients_are_the_densities(kind):
    points, density = np.array([[1.4, 0.2], [1.7, 0.6]]), log_density(trial(), kind)
    found = np.column_stack(jax.vmap(value_and_gradient(trial(), kind))(points))
    assert_allclose(found, [np.hstack(density(point)) for point in points], rtol=1e-5)


def test_a_weight_is_that_of_the_density():
    def model(beta):
        numpyro_factor(trial(), beta, weight=0.25)

    at = np.array([1.4, 0.2])
    gradient = jax.grad(lambda beta: infer.util.log_density(model, (beta,), {}, {})[0])(at)
    assert_allclose(gradient, log_density(trial())(at)[1] / 4, rtol=1e-5)


def test_impossible_means_and_overflow_keep_a_finite_gradient():
    risk = fit("binomial", 60, link="identity")
    value, gradient = value_and_gradient(risk, "moment")(np.array([0.5, 0.9, 0]))
    assert value == -np.inf
    assert_array_equal(gradient, 0)
    value, gradient = value_and_gradient(trial(), "moment")(np.array([100.0, 0]))
    assert value == -np.inf
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("kind", KINDS)
def test_ill_conditioned_designs_need_double_precision(kind):
    result = gee.fit("y ~ year + I(year**2) + I(year**3)", dated(), groups="id")
    density = log_density(result, kind)
    beta = density.estimate + density.root @ np.ones(4)
    with pytest.raises(gee.DataError, match="enable_x64"):
        numpyro_factor(result, beta, kind)
    numpyro.enable_x64()
    try:
        assert_allclose(value_and_gradient(result, kind)(beta)[0], density(beta)[0], atol=1e-4)
    finally:
        numpyro.enable_x64(False)


def test_names_are_unique_and_the_same_in_every_run():
    def model():
        for seed, name in enumerate([None, None, "own"]):
            numpyro_factor(trial(seed), [1, 0], name=name)
        with handlers.scope(prefix="site"):
            numpyro_factor(trial(3), [1, 0])

    for _ in range(2):
        assert list(handlers.trace(model).get_trace()) == ["gee_1", "gee_2", "own", "site/gee_3"]


def test_a_fit_counts_once():
    def model():
        numpyro_factor(trial(), {DRUG: 0.0})
        numpyro_factor(trial().with_cov("md"), {"Intercept": 1.0})

    with pytest.raises(gee.DataError, match="already in the model, as 'gee_1'"):
        handlers.trace(model).get_trace()


def test_bad_arguments():
    with pytest.raises(gee.DataError, match=r"2 terms.*shape is \(3,\)"):
        numpyro_factor(trial(), np.zeros(3))
    with pytest.raises(gee.DataError, match="must be one number"):
        numpyro_factor(trial(), {DRUG: np.zeros(3)})
    with numpyro.plate("site", 3), pytest.raises(gee.DataError, match="Inside a plate"):
        numpyro_factor(trial(), np.zeros(2))
