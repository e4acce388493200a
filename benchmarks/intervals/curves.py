"""Growth, decay and dose-response curves."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import gee

from . import outcomes
from .runner import Study, limits

TITLE = "Curves"


class Design(NamedTuple):
    curve: str
    truth: dict
    times: list
    family: str
    noise: float = 0.0

    def mean(self, t):
        return eval(self.curve, {"exp": np.exp, "t": t, **self.truth})

    def simulate(self, rng, subjects):
        ids, z = outcomes.clustered(rng, np.full(subjects, len(self.times)), 0.4)
        t = np.tile(np.array(self.times, float), subjects)
        mu = self.mean(t)
        y = {
            "gaussian": lambda: mu + self.noise * z,
            "gamma": lambda: outcomes.gamma(mu, z, self.noise**-2),
            "poisson": lambda: outcomes.poisson(mu, z),
            "binomial": lambda: outcomes.binary(mu, z),
        }[self.family]()
        return pd.DataFrame({"id": ids, "t": t, "y": y})

    def fit(self, data, start=None):
        options = {"groups": "id", "family": self.family, "corr": "exchangeable"}
        return gee.nonlinear(f"y ~ {self.curve}", data, start=start or self.truth, **options)


DOSES = [0, 1, 3, 10, 30, 100, 300]
DESIGNS = {
    "logistic": Design(
        "a / (1 + exp((b - t) / c))", {"a": 200, "b": 750, "c": 350},
        [100, 400, 650, 1000, 1250, 1600, 2000], "gamma", 0.15,
    ),
    "decay": Design(
        "c + a * exp(-k * t)", {"c": 2, "a": 20, "k": 0.3}, [0, 1, 2, 4, 8, 16], "poisson"
    ),
    "hill": Design(
        "low + (top - low) / (1 + (t / ic50) ** h)", {"low": 10, "top": 100, "ic50": 15, "h": 1.3},
        DOSES, "gaussian", 8,
    ),
    "emax": Design(
        "e0 + top * t / (ed50 + t)", {"e0": 0.15, "top": 0.6, "ed50": 10}, DOSES, "binomial"
    ),
    "emax-logit": Design(
        "1 / (1 + exp(-(e0 + top * t / (ed50 + t))))", {"e0": -2, "top": 7, "ed50": 25},
        [0, 5, 10, 25, 50, 100], "binomial",
    ),
}  # fmt: skip


def curve(rng, subjects, name):
    design = DESIGNS[name]
    result = design.fit(design.simulate(rng, subjects))
    time = design.times[2]
    return {
        "Parameters": limits(result, list(design.truth.values())),
        "A prediction": limits(result.predict(pd.DataFrame({"t": [time]})), design.mean(time)),
    }


STUDIES = [
    Study("growth", "logistic, gamma", partial(curve, name="logistic"), (10, 50), 1000),
    Study("decay", "counts", partial(curve, name="decay"), (10, 50), 1000),
    Study("hill", "four parameters", partial(curve, name="hill"), (10, 50), 1000),
    Study("emax", "binary, seven doses", partial(curve, name="emax"), (10, 50), 2000),
    Study("emax-logit", "on the logit", partial(curve, name="emax-logit"), (50, 200), 1000),
]
