"""The features of a fit, and the call and data that a choice of them makes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import special, stats

import gee

VISITS = 4
SUBJECTS = 60
SUBJECTS_TO_REFIT = 36
CATEGORIES = {"ordinal", "nominal"}
TRIALS = {"periods", "decay"}
TERMS = "arm * old + t + x + leaflet"
# The same model as a curve, with the term that each parameter stands for.
CURVE = "a + (b + g * old) * (arm == 'drug') + c * old + d * t + h * x + k * leaflet"
CURVE_TERMS = {
    "a": "Intercept",
    "b": "arm[T.drug]",
    "c": "old",
    "d": "t",
    "h": "x",
    "k": "leaflet",
    "g": "arm[T.drug]:old",
}
HISTORY = gee.Propensity("dose ~ z + lag(dose)", numerator="~ 1", cumulative=True, truncate=1.2)


def each(argument, *values, prefix=""):
    return {prefix + value: {argument: value} for value in values}


# A fit takes at most one feature from each group. Each feature is a set of arguments.
GROUPS = {
    "family": {
        **each("family", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial"),
        **each("family", "ordinal", "nominal"),
        "probit": {"family": "binomial", "link": "probit"},
        "cbind": {"family": "binomial"},
    },
    "corr": {
        **each("corr", "exchangeable", "ar1", "car1", "toeplitz", "unstructured"),
        "nested": {"corr": gee.Nested(["wing", "room"])},
        "periods": {"corr": gee.Periods("t", person="person")},
        "decay": {"corr": gee.Periods("t", decay=True)},
        "fixed": {"corr": gee.Fixed(0.3 + 0.7 * np.eye(VISITS))},
        "odds ratios": {"corr": gee.OddsRatios("unstructured")},
    },
    "cov": {
        **each("cov", "robust", "naive", "kc", "kcp", "kcw", "md", "fg", "mbn", "floored"),
        "cov=df": {"cov": "df"},
        "jackknife": {"cov": "jackknife"},
        "bootstrap": {"cov": "bootstrap", "replicates": 12, "seed": 1},
    },
    "df": each("df", "satterthwaite", "clusters", prefix="df="),
    "weights": {
        "unstated": {"weights": "u"},
        "precision": {"weights": "w", "weight_kind": "precision"},
        "probability": {"weights": "u", "weight_kind": "probability"},
        "frequency": {"weights": "copies", "weight_kind": "frequency"},
        "propensity": {"weights": gee.Propensity("arm ~ z")},
        "att": {"weights": gee.Propensity("arm ~ z", "att", treated="drug", sampling_weights="u")},
        "overlap": {"weights": gee.Propensity("arm ~ z", "overlap")},
        "history": {"weights": HISTORY},
    },
    "sample": {
        "strata": {"strata": "stratum"},
        "crossed": {"groups": gee.Crossed("id", "doctor")},
        "no groups": {"groups": None, "time": None},
    },
    "offset": {"offset": {"offset": "o"}, "exposure": {"exposure": "days"}},
    "dispersion": {"held": {"dispersion": 1.5}, "modelled": {"dispersion": "~ t"}},
    "convention": each("convention", "geepack", "maee"),
    "penalty": each("penalty", "firth"),
    "dropout": {
        "dropout": {"dropout": "~ lag(signal)"},
        "by subject": {"dropout": gee.Dropout("~ lag(signal)", level="subject")},
        "capped": {"dropout": gee.Dropout("~ lag(signal)", truncate=2.2, subject="person")},
    },
    "mean": {"curve": {}, "absorbed": {}},
}
MMRM_GROUPS = {
    "corr": each("corr", "unstructured", "toeplitz", "ar1", "car1", "exchangeable", "independence"),
    "cov": {**each("cov", "kr", "naive", "robust", "kc"), "bootstrap": GROUPS["cov"]["bootstrap"]},
    "df": GROUPS["df"],
    "by": {"by arm": {"by": "arm"}},
    "variances": {"equal variances": {"equal_variances": True}},
    "likelihood": {"ml": {"reml": False}},
    "weights": {"precision": GROUPS["weights"]["precision"]},
    "offset": {"offset": GROUPS["offset"]["offset"]},
}
FEATURES = {
    name: options
    for group in (*GROUPS.values(), *MMRM_GROUPS.values())
    for name, options in group.items()
}
# Each row is a subject, who may be lost. It stands apart from the groups, as it needs "no groups".
FEATURES["lost"] = {"dropout": "~ z"}
LEAVING = set(GROUPS["dropout"])
BY_VISIT = {"dropout", "capped"}
ESTIMATED = {"propensity", "att", "overlap", "history"}


@dataclass(frozen=True)
class Call:
    """One fit. The last two fields lead from its answers back to the study's own units and ids."""

    features: frozenset
    function: Callable
    formula: str
    data: pd.DataFrame
    options: dict
    unit: float = 1.0
    ids: dict = field(default_factory=dict)

    def fit(self):
        return self.function(self.formula, self.data, **self.options)

    def has(self, *features):
        return not self.features.isdisjoint(features)

    def without(self, *arguments, **options):
        """The call with some arguments left out, and others put in."""
        kept = {name: value for name, value in self.options.items() if name not in arguments}
        return replace(self, options=kept | options)


def call_for(features):
    features = frozenset(features)
    subjects = SUBJECTS_TO_REFIT if "jackknife" in features else SUBJECTS
    options = {"groups": "id", "time": "t"}
    for name in sorted(features):
        options |= {} if name == "mmrm" else FEATURES[name]
    data = study(features, options.get("family", "gaussian"), subjects)
    left = "cbind(y, trials - y)" if "cbind" in features else "y"
    if "curve" in features:
        mean, level = inverse_link(options.pop("link", None), options.get("family"))
        options["start"] = dict.fromkeys(CURVE_TERMS, 0.0) | {"a": level}
        return Call(features, gee.nonlinear, f"{left} ~ {mean.format(CURVE)}", data, options)
    bar = " | site + year" if "absorbed" in features else ""
    function = gee.mmrm if "mmrm" in features else gee.fit
    return Call(features, function, f"{left} ~ {TERMS}{bar}", data, options)


def inverse_link(link, family):
    """The mean as formula code, and a rough intercept."""
    if family == "binomial":
        return "special.ndtr({})" if link else "1 / (1 + exp(-({})))", 0.0
    if family == "inverse_gaussian":
        return "({}) ** -0.5", 1.0
    return ("exp({})", 1.0) if family else ("{}", 8.0)


def study(features, family, subjects):
    """Four visits a subject, with a confounder z. Under gee.Periods a cluster has two subjects."""
    rng = np.random.default_rng(0)
    person, t = np.divmod(np.arange(subjects * VISITS), VISITS)
    ids = person // 2 if features & TRIALS else person
    n = len(t)

    def by_cluster(values):
        return values[ids]

    arm = ids % 2
    z = by_cluster(rng.normal(size=subjects)) + 0.5 * arm
    data = pd.DataFrame(
        {
            "id": ids,
            "person": person,
            "t": t + 1,
            "wing": t // 3,
            "room": np.maximum(t, 1),
            "arm": np.array(["control", "drug"])[arm],
            "old": ids // 2 % 2,
            "leaflet": by_cluster(rng.permutation(subjects) % 2),
            "z": z,
            "x": rng.normal(size=n),
            "dose": rng.integers(2, size=n),
            "site": np.array(["a", "b", "c"])[ids // 4 % 3],
            "year": rng.integers(3, size=n),
            "stratum": ids % 5,
            "doctor": rng.integers(20, size=n),
            "w": rng.uniform(0.5, 2, n),
            "u": by_cluster(rng.uniform(0.5, 2, subjects)),
            "copies": 1 + ids % 3,
            "o": rng.uniform(-0.05, 0.05, n),
            "days": rng.uniform(0.9, 1.1, n),
            "trials": rng.integers(2, 6, n),
        }
    )
    noise = 0.45 * by_cluster(rng.normal(size=subjects)) + 0.3 * rng.normal(size=subjects)[person]
    noise += 0.84 * rng.normal(size=n)
    eta = 0.25 * data["x"] + 0.3 * arm + 0.15 * z
    data["signal"] = noise
    data["y"] = outcome("cbind" if "cbind" in features else family, eta, noise, data["trials"])
    data["y"] = data["y"].astype(float)
    if "lost" in features:
        return data.assign(y=data["y"].where(rng.random(n) < special.expit(1.5 + 0.5 * z)))
    if not features & LEAVING:
        return data[rng.random(n) > (0 if "history" in features else 0.1)]
    stays = rng.random(n) < special.expit(1.8 + 0.5 * np.roll(noise, 1))
    here = pd.Series(stays | (t == 0)).groupby(person).cummin()
    data.loc[~here, ["y", "signal"]] = np.nan
    return data


def outcome(family, eta, noise, trials):
    u = special.ndtr(noise)
    if family in CATEGORIES:
        return np.digitize(eta + special.logit(u), [-0.7, 0.8]) + 1
    return {
        "gaussian": lambda: 8 + eta + noise,
        "binomial": lambda: u < special.expit(eta - 0.3),
        "cbind": lambda: stats.binom.ppf(u, trials, special.expit(eta - 0.3)),
        "poisson": lambda: stats.poisson.ppf(u, np.exp(1.5 + eta)),
        "negative_binomial": lambda: stats.nbinom.ppf(u, 2, 2 / (2 + np.exp(1.5 + eta))),
    }.get(family, lambda: stats.gamma.ppf(u, 9) * np.exp(eta / 2) / 9)()
