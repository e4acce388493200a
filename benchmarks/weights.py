"""Bias and coverage of 95% intervals under each kind of weight and design, and the cost.

python benchmarks/weights.py sampling|point|varying|extreme|survey|crossed [runs]
python benchmarks/weights.py speed
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import special
from studies import duration, header, panel, row

import gee

NODES, NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(80)
NODE_WEIGHTS /= NODE_WEIGHTS.sum()


def study(label, runs, simulate, estimators, truth):
    """A row with the first estimator's bias over its SD, each one's coverage, and the refusals.

    Each estimator's last term is the one that counts.
    """
    rng = np.random.default_rng(list(label.encode()))
    errors = []
    hits = []
    for _ in range(runs):
        try:
            results = list(estimators(simulate(rng)))
        except gee.GEEError:
            continue
        errors.append(results[0].params.values[-1] - truth)
        limits = [each.conf_int().values[-1] for each in results]
        hits.append([low <= truth <= high for low, high in limits])
    coverage = (f"{each:.1f}" for each in 100 * np.mean(hits, axis=0))
    row(label, f"{np.mean(errors) / np.std(errors):.2f}", *coverage, runs - len(hits))


def sampled_clusters(rng, clusters, precise):
    """Half the clusters are exposed. Their weights are lognormal, and `precise` or not."""
    ids = np.repeat(np.arange(clusters), rng.integers(5, 16, clusters))
    weight = rng.lognormal(0, 0.8, clusters)[ids]
    y = 0.4 * rng.normal(size=clusters)[ids] + rng.normal(size=len(ids))
    y /= np.sqrt(weight) if precise else 1
    return pd.DataFrame({"id": ids, "w": weight, "x": ids % 2, "y": y})


def sampling(runs):
    header("The weights are", "Bias / SD", "No kind", '`"probability"`', '`"precision"`', "Refused")

    def estimators(data):
        for kind in (None, "probability", "precision"):
            yield gee.fit("y ~ x", data, groups="id", weights="w", weight_kind=kind)

    for precise, kind in enumerate(["Sampling weights", "Inverse variances"]):
        for clusters in (16, 60):
            simulate = partial(sampled_clusters, clusters=clusters, precise=precise)
            study(f"{kind}, {clusters} clusters", runs, simulate, estimators, 0)


def treated_once(rng, subjects, arms=2):
    """A confounder that also modifies the effect, and three visits."""
    z = rng.normal(size=subjects)
    utilities = np.outer(0.8 * z - 0.3, np.linspace(0, 1, arms))
    a = (utilities + rng.gumbel(size=utilities.shape)).argmax(axis=1)
    own = z + (a == arms - 1) * (1 + z / 2) + 0.7 * rng.normal(size=subjects)
    ids = np.repeat(np.arange(subjects), 3)
    y = own[ids] + rng.normal(size=len(ids))
    return pd.DataFrame({"id": ids, "z": z[ids], "a": a[ids], "y": y})


def point(runs):
    header("Estimand", "Bias / SD", "Coefficient", "Contrast of means", "`robust`", "Refused")
    chance = special.expit(0.8 * NODES - 0.3)
    tilts = {"ate": np.ones_like(chance), "att": chance, "overlap": chance * (1 - chance)}
    designs = [(estimand, 100, 2) for estimand in tilts]
    designs += [("ate", 1000, 2), ("att", 1000, 2), ("ate", 300, 3)]
    for estimand, subjects, arms in designs:

        def estimators(data, estimand=estimand):
            fit = partial(
                gee.fit, data=data, groups="id", weights=gee.Propensity("a ~ z", estimand)
            )
            result = fit("y ~ C(a)")
            return result, fit("y ~ C(a) * z").means("a").contrast(), result.with_cov("robust")

        truth = 1 + np.average(NODES, weights=NODE_WEIGHTS * tilts[estimand]) / 2
        label = f"{estimand}, {subjects:,} subjects" + ", three arms" * (arms == 3)
        study(label, runs, partial(treated_once, subjects=subjects, arms=arms), estimators, truth)


def treated_over_time(rng, subjects, strength=0.6):
    """Treatment lowers `sick`, which brings on treatment. Those with low outcomes leave."""
    frailty = rng.normal(size=subjects)
    prev, dose = np.zeros((2, subjects))
    here = np.ones(subjects, bool)
    visits = []
    for t in range(4):
        sick = 0.7 * frailty - 0.6 * prev + 0.7 * rng.normal(size=subjects)
        a = 1.0 * (rng.random(subjects) < special.expit(strength * sick + 0.6 * prev - 0.3))
        dose = dose + a
        y = 0.5 * dose - frailty + rng.normal(size=subjects)
        columns = {"id": np.arange(subjects), "t": t, "sick": sick, "a": a, "dose": dose, "y": y}
        visits.append(pd.DataFrame(columns)[here])
        here &= rng.random(subjects) < special.expit(1.8 + 0.4 * y)
        prev = a
    return pd.concat(visits)


def varying(runs):
    header("Subjects", "Bias / SD", "Coefficient", "Contrast of means", "Unweighted", "Refused")
    weights = gee.Propensity("a ~ sick + lag(a)", numerator="~ lag(a)", cumulative=True)

    def estimators(data):
        fit = partial(gee.fit, "y ~ t + dose", data, groups="id", time="t")
        result = fit(weights=weights, dropout="~ lag(y)")
        return result, result.means("dose", at={"dose": [0, 1]}).contrast(), fit()

    for subjects in (150, 1000):
        study(f"{subjects:,}", runs, partial(treated_over_time, subjects=subjects), estimators, 0.5)


def strongly_confounded(rng, subjects, strength):
    """No effect. `strength` is the standard deviation of the treatment's log odds."""
    z = rng.normal(size=subjects)
    a = rng.random(subjects) < special.expit(strength * z - 0.5)
    return pd.DataFrame({"z": z, "a": 1 * a, "y": z + rng.normal(size=subjects)})


def leaving(rng, subjects, strength):
    """No trend over four visits, and those with low outcomes leave."""
    y = 0.8 * rng.normal(size=(subjects, 1)) + 0.6 * rng.normal(size=(subjects, 4))
    stays = rng.random((subjects, 3)) < special.expit(1.5 + strength * y[:, :3])
    seen = np.c_[np.ones(subjects), stays].cumprod(axis=1).ravel() > 0
    ids, t = np.divmod(np.arange(y.size), 4)
    return pd.DataFrame({"id": ids, "t": t, "y": y.ravel()})[seen]


def extreme(runs):
    header("Weights", "Bias / SD", "Coverage", "Refused")

    def fitting(formula, **options):
        return lambda data: [gee.fit(formula, data, **options)]

    once = partial(fitting, groups=None)
    visits = partial(fitting, groups="id", time="t")
    propensity = partial(gee.Propensity, "a ~ z")
    history = gee.Propensity("a ~ sick + lag(a)", numerator="~ lag(a)", cumulative=True)
    by_subject = gee.Dropout("~ lag(y)", level="subject")
    designs = {
        "ate": (strongly_confounded, once("y ~ a", weights=propensity()), 0),
        "att": (strongly_confounded, once("y ~ a", weights=propensity("att")), 0),
        "ate, capped": (strongly_confounded, once("y ~ a", weights=propensity(truncate=0.99)), 0),
        "ate, adjusted": (strongly_confounded, once("y ~ z + a", weights=propensity()), 0),
        "cumulative": (
            treated_over_time,
            visits("y ~ t + dose", weights=history, dropout="~ lag(y)"),
            0.5,
        ),
        "dropout": (leaving, visits("y ~ t", dropout="~ lag(y)"), 0),
        "dropout by subject": (leaving, visits("y ~ t", dropout=by_subject), 0),
    }
    for label, (simulate, estimators, truth) in designs.items():
        for strength in (1, 1.5, 2):
            sample = partial(simulate, subjects=500, strength=strength)
            study(f"{label}, strength {strength}", runs, sample, estimators, truth)


def surveyed(rng, strata, units, exposed):
    """Weights that differ by stratum, unit and person, and are higher where the outcome is."""
    sizes = rng.integers(15, 46, strata * units)
    unit = np.repeat(np.arange(len(sizes)), sizes)
    level = np.linspace(-1, 1, strata)[unit // units]
    noise = rng.normal(size=len(unit))
    weight = np.exp(0.5 * level + 0.3 * rng.normal(size=len(sizes))[unit] + 0.3 * noise)
    x = rng.normal(size=len(sizes))[unit] if exposed == "unit" else rng.normal(size=len(unit))
    # In the population, the noise has the mean 0.3.
    y = level + x + 0.3 * rng.normal(size=len(sizes))[unit] + noise - 0.3
    group = rng.random(len(unit)) < np.where(unit % 3, 0.05, 0.5)
    columns = {"stratum": unit // units, "unit": unit, "w": weight, "x": x, "y": y}
    return pd.DataFrame(columns | {"group": group})


def survey(runs):
    header("Design", "Bias / SD", "Default", "`robust`", "Refused")

    def fit(data, formula="y ~ x"):
        return gee.fit(formula, data, groups="unit", strata="stratum", weights="w")

    def coefficient(data):
        result = fit(data)
        return result, result.with_cov("robust")

    def subgroup(data):
        result = fit(data, "y ~ x + group")
        return [each.means(population="group") for each in (result, result.with_cov("robust"))]

    for strata, units in [(15, 2), (5, 8)]:
        design = f"{strata} strata of {units}"
        for exposed in ("person", "unit"):
            simulate = partial(surveyed, strata=strata, units=units, exposed=exposed)
            study(f"{design}, a {exposed}'s exposure", runs, simulate, coefficient, 1)
        level = np.linspace(-1, 1, strata)
        truth = np.average(level, weights=np.exp(level / 2))
        study(f"{design}, a subgroup's mean", runs, simulate, subgroup, truth)


def crossed_rows(rng, first, second, exposed, shared):
    """Both kinds of cluster move the outcome by `shared`, and their sizes differ."""
    size = 4 * max(first, 100)
    a = rng.integers(first, size=size)
    busy = np.linspace(1, 3, second)
    b = rng.choice(second, size, p=busy / busy.sum())

    def column(by_a, by_b):
        return (
            by_a * rng.normal(size=first)[a]
            + by_b * rng.normal(size=second)[b]
            + rng.normal(size=size)
        )

    x = {"patient": a % 2, "doctor": b % 2, "visit": column(1, 1)}[exposed]
    return pd.DataFrame({"a": a, "b": b, "x": x, "y": column(shared, shared)})


def crossed(runs):
    header("Patients × doctors", "Bias / SD", "Default", "`robust`", "By patient alone", "Refused")

    def estimators(data):
        result = gee.fit("y ~ x", data, groups=gee.Crossed("a", "b"))
        return result, result.with_cov("robust"), gee.fit("y ~ x", data, groups="a")

    designs = [(100, 6, each, 0.7) for each in ("doctor", "patient", "visit")]
    designs += [(100, 30, "visit", 0.7), (10, 10, "visit", 0.7), (100, 6, "visit", 0)]
    for first, second, exposed, shared in designs:
        label = f"{first} × {second}, a {exposed}'s exposure" + ", no correlation" * (not shared)
        simulate = partial(crossed_rows, first=first, second=second, exposed=exposed, shared=shared)
        study(label, runs, simulate, estimators, 0)


def speed():
    """A million rows, and a binary outcome. The plain fit adjusts for the same nine confounders."""
    data, terms = panel(np.full(200_000, 5), 10)
    rng = np.random.default_rng(1)
    ids = data["id"].to_numpy()
    data["a"] = 1 * (rng.random(len(data)) < special.expit(data["x1"] / 2))
    data = data.assign(w=rng.lognormal(0, 0.5, 200_000)[ids], f=1 + ids % 3, stratum=ids % 100)
    data["doctor"] = rng.integers(2_000, size=len(data))
    baseline = data.copy()
    columns = ["a", *terms.split(" + ")]
    baseline[columns] = data.groupby("id")[columns].transform("first")
    staying = (data["t"] == 1) | (rng.random(len(data)) < 0.9)
    leaving = data.assign(y=data["y"].where(staying.groupby(ids).cummin()))
    model = f"a ~ {terms}"
    adjusted = f"y ~ a + {terms}"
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
        "Cumulative, with lags and a numerator": ("y ~ a", data, {"weights": cumulative}),
        "The same, with dropout": (
            "y ~ a",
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
    if sys.argv[1] == "speed":
        speed()
    else:
        kinds = sampling, point, varying, extreme, survey, crossed
        studies = {each.__name__: each for each in kinds}
        studies[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 1000)
