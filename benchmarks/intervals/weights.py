"""Weights for dropout, treatment and sampling, a survey's strata, and crossed clusters."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import gee

from .outcomes import NODE_WEIGHTS, NODES, clustered
from .runner import Study, limits

TITLE = "Weights and sampling designs"


def _seen(stays, visits):
    """The rows of those who have stayed after every earlier visit."""
    earlier = stays.reshape(-1, visits)[:, :-1]
    return np.cumprod(np.c_[np.ones(len(earlier)), earlier], axis=1).ravel() > 0


def dropout(rng, subjects):
    """Four visits, subjects who fan out, and no mean slope. Those with high outcomes leave."""
    ids, t = np.divmod(np.arange(4 * subjects), 4)
    y = rng.normal(size=subjects)[ids] * (0.5 + 0.3 * t) + 0.7 * rng.normal(size=len(t))
    stays = rng.random(len(y)) < special.expit(1.8 - 0.6 * y)
    data = pd.DataFrame({"id": ids, "t": t, "y": y})[_seen(stays, 4)]
    result = gee.fit("y ~ t", data, groups="id", time="t", corr="exchangeable", dropout="~ lag(y)")
    return {"Coefficients": limits(result, 0)}


def leaving_clusters(rng, clusters):
    """Twelve people in each, at three visits. Treated ones with high outcomes leave."""
    person, t = np.divmod(np.arange(36 * clusters), 3)
    ids = person // 12
    y = rng.normal(0, 0.3, clusters)[ids] + rng.normal(0, 0.65, 12 * clusters)[person]
    y = rng.normal(y, 0.7)
    stays = rng.random(len(y)) < special.expit(1.5 - 0.7 * y * (ids % 2))
    data = pd.DataFrame({"id": ids, "person": person, "t": t, "treat": ids % 2, "y": y})
    leaving = gee.Dropout("~ lag(y) * treat", subject="person")
    result = gee.fit("y ~ treat * t", data[_seen(stays, 3)], groups="id", time="t", dropout=leaving)
    return {"Coefficients": limits(result, 0)}


def treated_once(rng, subjects, estimand):
    """A confounder that also modifies the effect, and three visits."""
    z = rng.normal(size=subjects)
    a = rng.binomial(1, special.expit(0.8 * z - 0.3))
    own = z + a * (1 + z / 2) + 0.7 * rng.normal(size=subjects)
    ids = np.repeat(np.arange(subjects), 3)
    data = pd.DataFrame({"id": ids, "z": z[ids], "a": a[ids], "y": rng.normal(own[ids])})
    result = gee.fit("y ~ a", data, groups="id", weights=gee.Propensity("a ~ z", estimand))
    chance = special.expit(0.8 * NODES - 0.3)
    tilt = {"ate": 1, "att": chance, "overlap": chance * (1 - chance)}[estimand]
    mean_z = np.average(NODES, weights=NODE_WEIGHTS * tilt)
    return {
        "The effect": limits(result, 1 + mean_z / 2, 1),
        "Means": limits(result.means("a"), [mean_z, 1 + 1.5 * mean_z]),
    }


def treated_over_time(rng, subjects):
    """Treatment lowers `sick`, which brings on treatment. Those with low outcomes leave."""
    frailty = rng.normal(size=subjects)
    a, dose = np.zeros((2, subjects))
    here = np.ones(subjects, bool)
    visits = []
    for t in range(4):
        sick = 0.7 * frailty - 0.6 * a + 0.7 * rng.normal(size=subjects)
        a = rng.binomial(1, special.expit(0.6 * sick + 0.6 * a - 0.3))
        dose = dose + a
        y = 0.5 * dose - frailty + rng.normal(size=subjects)
        visits.append(np.c_[np.arange(subjects), np.full(subjects, t), sick, a, dose, y][here])
        here &= rng.random(subjects) < special.expit(1.8 + 0.4 * y)
    data = pd.DataFrame(np.vstack(visits), columns=["id", "t", "sick", "a", "dose", "y"])
    weights = gee.Propensity("a ~ sick + lag(a)", numerator="~ lag(a)", cumulative=True)
    options = {"groups": "id", "time": "t", "weights": weights, "dropout": "~ lag(y)"}
    return {"The effect": limits(gee.fit("y ~ t + dose", data, **options), 0.5, -1)}


def strongly_confounded(rng, subjects):
    """No effect. The treatment's log odds have a standard deviation of 2."""
    z = rng.normal(size=subjects)
    a = rng.binomial(1, special.expit(2 * z - 0.5))
    data = pd.DataFrame({"z": z, "a": a, "y": rng.normal(z)})
    result = gee.fit("y ~ a", data, groups=None, weights=gee.Propensity("a ~ z"))
    return {"The effect": limits(result, 0, 1)}


def strong_dropout(rng, subjects):
    """No trend. The log odds of staying have a standard deviation of 2."""
    ids, noise = clustered(rng, np.full(subjects, 4), 0.64)
    stays = rng.random(len(ids)) < special.expit(1.5 + 2 * noise)
    data = pd.DataFrame({"id": ids, "t": np.tile(np.arange(4), subjects), "y": noise})
    result = gee.fit("y ~ t", data[_seen(stays, 4)], groups="id", time="t", dropout="~ lag(y)")
    return {"The slope": limits(result, 0, 1)}


def sampled(rng, clusters):
    """Half the clusters are exposed, and their sampling weights are lognormal."""
    ids = np.repeat(np.arange(clusters), rng.integers(5, 16, clusters))
    weight = rng.lognormal(0, 0.8, clusters)[ids]
    y = 0.4 * rng.normal(size=clusters)[ids] + rng.normal(size=len(ids))
    data = pd.DataFrame({"id": ids, "w": weight, "x": ids % 2, "y": y})
    return {"Coefficients": limits(gee.fit("y ~ x", data, groups="id", weights="w"), 0)}


def survey(rng, units):
    """Five strata, with weights that differ by stratum, unit and person, and follow the outcome."""
    unit = np.repeat(np.arange(units), rng.integers(15, 46, units))
    stratum = unit % 5
    levels = np.linspace(-1, 1, 5)
    noise = rng.normal(size=len(unit))
    weight = np.exp(0.5 * levels[stratum] + 0.3 * rng.normal(size=units)[unit] + 0.3 * noise)
    of_unit = rng.normal(size=units)[unit]
    of_person = rng.normal(size=len(unit))
    # In the population, the noise has the mean 0.3.
    y = levels[stratum] + of_unit + of_person + 0.3 * rng.normal(size=units)[unit] + noise - 0.3
    group = rng.random(len(unit)) < rng.choice([0.05, 0.05, 0.5], units)[unit]
    design = {"stratum": stratum, "unit": unit, "w": weight}
    data = pd.DataFrame({**design, "u": of_unit, "p": of_person, "group": group, "y": y})
    result = gee.fit("y ~ u + p + group", data, groups="unit", strata="stratum", weights="w")
    mean = np.average(levels, weights=np.exp(levels / 2))
    return {
        "Slopes of units and people": limits(result, 1, slice(1, 3)),
        "A subgroup's mean": limits(result.means(population="group"), mean),
    }


def crossed(rng, doctors, patients=None):
    """Both kinds of cluster move the outcome, and the doctors' loads differ threefold."""
    rows = max(400, 20 * doctors)
    patients = patients or doctors
    patient = rng.integers(patients, size=rows)
    busy = np.linspace(1, 3, doctors)
    doctor = rng.choice(doctors, rows, p=busy / busy.sum())

    def column(shared):
        both = rng.normal(size=patients)[patient] + rng.normal(size=doctors)[doctor]
        return rng.normal(shared * both)

    exposures = {"a": patient % 2, "b": doctor % 2, "x": column(1)}
    data = pd.DataFrame({"patient": patient, "doctor": doctor, **exposures, "y": column(0.7)})
    result = gee.fit("y ~ a + b + x", data, groups=gee.Crossed("patient", "doctor"))
    return {"Coefficients": limits(result, 0)}


def propensity(estimand):
    run = partial(treated_once, estimand=estimand)
    return Study(estimand, "propensity weights", run, (40, 500), 1000)


STUDIES = [
    Study("dropout", "high outcomes leave", dropout, (40, 500), 1000),
    Study("dropout-clusters", "people leave their clusters", leaving_clusters, (12, 60), 1000),
    *map(propensity, ["ate", "att", "overlap"]),
    Study("msm", "treatment over four visits, and dropout", treated_over_time, (100, 1000), 1000),
    Study("extreme-ate", "little overlap", strongly_confounded, (100, 500), 1000),
    Study("extreme-dropout", "low outcomes nearly always leave", strong_dropout, (100, 500), 1000),
    Study("sampling", "lognormal weights", sampled, (12, 100)),
    Study("survey", "five strata", survey, (15, 100)),
    Study("crossed", "as many patients as doctors", crossed, (6, 60)),
    Study("crossed-doctors", "100 patients", partial(crossed, patients=100), (6, 60)),
]
