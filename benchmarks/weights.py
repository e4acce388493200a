"""The cost of each kind of weight and design: `python benchmarks/weights.py`."""

import time
import warnings

import numpy as np
from scipy import special
from studies import duration, header, panel, row

import gee


def speed():
    """A million rows, and a binary outcome. The plain fit adjusts for the same nine confounders."""
    data, terms = panel(np.full(200_000, 5), 10)
    rng = np.random.default_rng(1)
    ids = data["id"].to_numpy()
    data["a"] = 1 * (rng.random(len(data)) < special.expit(data["x1"] / 2))
    data = data.assign(w=rng.lognormal(0, 0.5, 200_000)[ids], f=1 + ids % 3, stratum=ids % 100)
    data["doctor"] = rng.integers(2_000, size=len(data))
    data["doses"] = data.groupby("id")["a"].cumsum() - data["a"]
    baseline = data.copy()
    columns = ["a", *terms.split(" + ")]
    baseline[columns] = data.groupby("id")[columns].transform("first")
    staying = (data["t"] == 1) | (rng.random(len(data)) < 0.9)
    leaving = data.assign(y=data["y"].where(staying.groupby(ids).cummin()))
    model = f"a ~ {terms}"
    adjusted = f"y ~ a + {terms}"
    history = "y ~ a + doses"
    cumulative = gee.Propensity(f"{model} + lag(a)", numerator="~ lag(a)", cumulative=True)
    cases = {
        "Plain": (adjusted, data, {}),
        "Plain, with no confounders": ("y ~ a", data, {}),
        "Treatment once to a subject": ("y ~ a", baseline, {"weights": gee.Propensity(model)}),
        "Treatment to each row": (
            "y ~ a",
            data,
            {"weights": gee.Propensity(model, cumulative=False)},
        ),
        "Cumulative": ("y ~ a", data, {"weights": gee.Propensity(model, cumulative=True)}),
        "Cumulative, with lags and a numerator": (history, data, {"weights": cumulative}),
        "The same, with dropout": (
            history,
            leaving,
            {"weights": cumulative, "dropout": "~ lag(y)"},
        ),
        "Frequency weights": (adjusted, data, {"weights": "f", "weight_kind": "frequency"}),
        "Probability weights": (adjusted, data, {"weights": "w", "weight_kind": "probability"}),
        "The same, in 100 strata": (adjusted, data, {"weights": "w", "strata": "stratum"}),
        "Crossed with 2,000 doctors": (adjusted, data, {"groups": gee.Crossed("id", "doctor")}),
    }

    def cpu_seconds(formula, frame, options):
        defaults = {"groups": "id", "time": "t", "family": "binomial"}
        started = time.process_time()
        gee.fit(formula, frame, **defaults | options).tidy()
        return time.process_time() - started

    times = dict.fromkeys(cases, np.inf)
    for _ in range(5):
        for name, case in cases.items():
            times[name] = min(times[name], cpu_seconds(*case))
    header("Fit", "CPU time", "Plain fits")
    for name, seconds in times.items():
        row(name, duration(seconds), f"{seconds / times['Plain']:.1f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    speed()
