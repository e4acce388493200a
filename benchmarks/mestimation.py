"""Time `gee.mestimate` and delicatessen on the same equations, both with default settings.

    python benchmarks/mestimation.py [rows ...]

Each gets ψ in its own layout, (row, equation) or (equation, row), over the same memory.
"""

import sys
from time import perf_counter

import numpy as np
import pandas as pd
from delicatessen import MEstimator
from delicatessen.estimating_equations import ee_regression
from scipy.special import expit

import gee


def logistic(rng, rows, width):
    x = np.asfortranarray(np.column_stack([np.ones(rows), rng.normal(size=(rows, width - 1))]))
    y = rng.binomial(1, expit(x @ np.linspace(-0.5, 0.5, width))).astype(float)

    def psi(theta, data):
        return data["x"].T * (data["y"] - expit(data["x"] @ theta))

    return psi, {"x": x, "y": y}, np.zeros(width)


def weighted_effect(rng, rows):
    """A propensity model, two weighted means and their difference."""
    x = np.asfortranarray(np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))]))
    treated = rng.binomial(1, expit(x @ [-0.3, 0.5, -0.4])).astype(float)
    y = 1 + treated + x[:, 1] + rng.normal(size=rows)

    def psi(theta, data):
        x, treated, y = data["x"], data["treated"], data["y"]
        chance = expit(x @ theta[:3])
        return np.vstack(
            [
                x.T * (treated - chance),
                treated / chance * (y - theta[3]),
                (1 - treated) / (1 - chance) * (y - theta[4]),
                np.full(len(y), theta[3] - theta[4] - theta[5]),
            ]
        )

    return psi, {"x": x, "treated": treated, "y": y}, np.zeros(6)


def on_frame(rng, rows):
    """The same logistic score, reading a DataFrame in each call."""
    _, data, start = logistic(rng, rows, 5)
    columns = list("abcde")

    def psi(theta, frame):
        x = frame[columns].to_numpy()
        return x.T * (frame["y"].to_numpy() - expit(x @ theta))

    return psi, pd.DataFrame(data["x"], columns=columns).assign(y=data["y"]), start


def built_in(rng, rows):
    """The same again, as delicatessen's own estimating function."""
    _, data, start = logistic(rng, rows, 5)
    return lambda theta, d: ee_regression(theta, d["x"], d["y"], "logistic"), data, start


CASES = {
    "Logistic, 5 coefficients": lambda rng, rows: logistic(rng, rows, 5),
    "Logistic, 10 coefficients": lambda rng, rows: logistic(rng, rows, 10),
    "Logistic, 5, `ee_regression`": built_in,
    "Logistic, 5, on a DataFrame": on_frame,
    "Stacked weighting, 6 parameters": weighted_effect,
}


def ours(psi, data, start):
    result = gee.mestimate(lambda theta, data: psi(theta, data).T, data, {"theta": start})
    return lambda: (result.params.values, result.with_cov("robust").se.values)


def theirs(psi, data, start):
    result = MEstimator(lambda theta: psi(theta, data), init=start.tolist())
    result.estimate()
    return lambda: (result.theta, np.sqrt(np.diag(result.variance)))


def timed(fit, problem, repeats):
    times = []
    for _ in range(repeats):
        started = perf_counter()
        answer = fit(*problem)
        times.append(perf_counter() - started)
    return min(times), answer()


def main(sizes):
    print("| Equations | Rows | gee (ms) | delicatessen (ms) | Ratio |\n|---|--:|--:|--:|--:|")
    for name, make in CASES.items():
        for rows in sizes:
            problem, repeats = make(np.random.default_rng(1), rows), 100 if rows < 50_000 else 2
            (own, ours_found), (other, theirs_found) = (
                timed(fit, problem, repeats) for fit in (ours, theirs)
            )
            np.testing.assert_allclose(ours_found, theirs_found, rtol=1e-4, atol=1e-8)
            print(
                f"| {name} | {rows:,} | {1e3 * own:,.1f} | {1e3 * other:,.1f} | {other / own:.1f} |"
            )


if __name__ == "__main__":
    main([int(rows) for rows in sys.argv[1:]] or [1_000, 1_000_000])
