"""The cost of a gradient of the calibrated posterior, over that of the uncorrected model.

    python benchmarks/bayesian_speed.py [pymc] [numpyro]

Each model has five coefficients, and clusters of five rows, a fifth of which are missing. The
uncorrected model has the library's own likelihood for independent rows. The functions are those
that NUTS calls, and each CPU time is the best of 15 batches, taken in turn.
"""

import sys
from functools import partial
from time import process_time
from timeit import timeit

import numpy as np
from scipy import special

import gee
from gee.ppl.calibration.calibrate import correction_of, program_of
from gee.sandwich.estimators import Request

SIZES = (500, 100_000)
FAMILIES = ("gaussian", "binomial")
ROUTES = (None, "independence", "exchangeable", "ar1")  # None is the model's own likelihood.


def study(rows, family):
    rng = np.random.default_rng(0)
    subject, visit = np.divmod(np.sort(rng.permutation(rows * 5 // 4)[:rows]), 5)
    x = np.column_stack([np.ones(rows), subject % 2, rng.normal(size=(rows, 3))])
    eta = x @ np.full(5, 0.2) + 0.7 * rng.normal(size=subject.max() + 1)[subject]
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, special.expit(eta))
    return x, y, {"groups": subject, "time": visit, "family": family}


def adjusted(model, groups):
    program = program_of(model, (), {}, [])
    return program.adjusted(correction_of(program, groups, Request()).adjustment)


def with_pymc(x, y, about, corr, calibrated):
    import pymc as pm

    family = about["family"]
    with pm.Model() as model:
        eta = x @ pm.Normal("beta", 0, 2, shape=5)
        mu = eta if family == "gaussian" else pm.math.sigmoid(eta)
        if corr:
            gee.ppl.quasi_likelihood("y", mu, y, corr=corr, **about)
        elif family == "gaussian":
            pm.Normal("y", mu, pm.HalfNormal("sigma", 2), observed=y)
        else:
            pm.Bernoulli("y", mu, observed=y)
    model = adjusted(model, about["groups"]) if calibrated else model
    function = model.logp_dlogp_function(ravel_inputs=True)
    function.set_extra_values({})
    at = np.full(sum(np.size(each) for each in model.initial_point().values()), 0.2)
    return partial(function._pytensor_function, at), 1


def with_numpyro(x, y, about, corr, calibrated):
    import jax
    import numpyro
    import numpyro.distributions as dist

    family = about["family"]

    def model():
        eta = x @ numpyro.sample("beta", dist.Normal(0, 2).expand([5]))
        mu = eta if family == "gaussian" else jax.nn.sigmoid(eta)
        if corr:
            gee.ppl.quasi_likelihood("y", mu, y, corr=corr, **about)
        elif family == "gaussian":
            numpyro.sample("y", dist.Normal(mu, numpyro.sample("sigma", dist.HalfNormal(2))), obs=y)
        else:
            numpyro.sample("y", dist.Bernoulli(logits=eta), obs=y)

    sampled = adjusted(model, about["groups"]) if calibrated else model
    potential = partial(numpyro.infer.util.potential_energy, sampled, (), {})
    count = 2_000_000 // len(y)  # NUTS loops inside JAX, so the cost of a call must not count.
    at = {"beta": np.random.default_rng(0).normal(0.2, 0.01, (count, 5))}
    if family == "gaussian" and not corr:
        at["sigma"] = at["beta"][:, 0]
    loop = jax.jit(partial(jax.lax.map, jax.value_and_grad(potential)))
    return lambda: jax.block_until_ready(loop(at)), count


def best_times(functions, rows):
    best = np.full(len(functions), np.inf)
    for _ in range(15):
        for index, (function, count) in enumerate(functions):
            number = max(200_000 // rows // count, 1)
            seconds = timeit(function, timer=process_time, number=number)
            best[index] = min(best[index], seconds / number / count)
    return best


def main(libraries):
    print(
        "| Library | Rows | Outcome | Uncorrected | Own likelihood |", " | ".join(ROUTES[1:]), "|"
    )
    print("|---|--:|---" + "|--:" * (len(ROUTES) + 1) + "|")
    for library in libraries:
        build = {"pymc": with_pymc, "numpyro": with_numpyro}[library]
        for rows in SIZES:
            for family in FAMILIES:
                data = study(rows, family)
                functions = [build(*data, None, False), *(build(*data, r, True) for r in ROUTES)]
                plain, *others = best_times(functions, rows)
                ratios = " | ".join(f"{each / plain:.1f}" for each in others)
                print(
                    f"| {library} | {rows:,} | {family} | {plain * 1e6:,.0f} µs | {ratios} |",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1:] or ["pymc", "numpyro"])
