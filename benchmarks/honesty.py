"""Coverage of 95% intervals under dropout and separation, and for means and combined fits.

python benchmarks/honesty.py dropout|firth|means|combine|plan [runs]
"""

import sys
import warnings
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import special, stats
from studies import header, row

import gee


def clustered(rng, sizes, shared):
    ids = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.sqrt(shared) * rng.normal(size=len(sizes))[ids]
    return ids, noise + np.sqrt(1 - shared) * rng.normal(size=len(ids))


def tally(runs, seed, simulate, estimators, truth):
    """Each estimator's bias and coverage for its last term, and the number of failed runs."""
    rng, rows, failed = np.random.default_rng(seed), [], 0
    for _ in range(runs):
        try:
            tables = [each.tidy().iloc[-1] for each in estimators(simulate(rng))]
        except gee.GEEError:
            failed += 1
            continue
        rows.append(
            [(t["estimate"] - truth, t["conf_low"] <= truth <= t["conf_high"]) for t in tables]
        )
    return np.mean(rows, axis=0) * [1, 100], failed


def dropout(runs):
    """Four visits, subjects who fan out, and no mean slope. Those with high outcomes leave."""
    header(
        "Subjects",
        "Correlation",
        "Plain bias",
        "Plain, %",
        "Weighted bias",
        "Weighted, %",
        "Failed",
    )
    for subjects, corr in product([40, 500], ["independence", "exchangeable", "ar1"]):

        def simulate(rng, subjects=subjects):
            ids, t = np.divmod(np.arange(4 * subjects), 4)
            y = rng.normal(size=subjects)[ids] * (0.5 + 0.3 * t) + 0.7 * rng.normal(size=len(t))
            stays = rng.random(len(y)) < special.expit(1.8 - 0.6 * y)
            seen = np.cumprod(np.c_[np.ones(subjects), stays.reshape(-1, 4)[:, :-1]], axis=1)
            return pd.DataFrame({"id": ids, "t": t, "y": y})[seen.ravel() > 0]

        def estimators(data, corr=corr):
            options = {"groups": "id", "time": "t", "corr": corr}
            return [gee.fit("y ~ t", data, dropout=each, **options) for each in (None, "~ lag(y)")]

        (plain, weighted), failed = tally(runs, subjects, simulate, estimators, 0)
        cells = [f"{each[0]:.4f} | {each[1]:.1f}" for each in (plain, weighted)]
        row(subjects, corr, *cells, failed)


def firth(runs):
    """Rare events in clusters of 5, half of them treated, so that an arm often has none."""
    covariances = ["auto", "robust", "kc", "mbn"]
    header(
        "Family",
        "Clusters",
        "Control mean",
        "Effect",
        *(f"`{c}`, %" for c in covariances),
        "Failed",
    )
    designs = product(["binomial", "poisson"], [10, 30, 100], [(0.2, -2), (0.03, -1), (0.03, 0)])
    for family, clusters, (control, effect) in designs:

        def simulate(rng, family=family, clusters=clusters, control=control, effect=effect):
            ids, noise = clustered(rng, np.full(clusters, 5), 0.3)
            shift, uniform = effect * (ids % 2), special.ndtr(noise)
            if family == "binomial":
                y = 1 * (uniform < special.expit(special.logit(control) + shift))
            else:
                y = stats.poisson.ppf(uniform, control * np.exp(shift))
            return pd.DataFrame({"id": ids, "treat": ids % 2, "y": y})

        def estimators(data, family=family):
            options = {"groups": "id", "family": family, "corr": "exchangeable", "penalty": "firth"}
            return map(gee.fit("y ~ treat", data, **options).with_cov, covariances)

        results, failed = tally(runs, clusters, simulate, estimators, effect)
        row(family, clusters, control, effect, *(f"{each:.1f}" for each in results[:, 1]), failed)


def covered(runs, seed, simulate, ask):
    """The coverage of each (result, row, truth) that `ask` gives, in percent."""
    rng = np.random.default_rng(seed)
    hits = []
    for _ in range(runs):
        with suppress(gee.SeparationError):
            limits = [
                (*each.conf_int().values[at], truth) for each, at, truth in ask(simulate(rng))
            ]
            hits.append([low <= truth <= high for low, high, truth in limits])
    return [f"{each:.1f}" for each in 100 * np.mean(hits, axis=0)]


def means(runs):
    """A baseline value that is prognostic and modifies the effect, in clusters of 2 to 8 rows."""
    header("Outcome", "Clusters", "An arm's mean", "Effect", "Slope", "Mean in 3 clusters")
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    weights = weights / weights.sum()
    for family, clusters in product(["gaussian", "binomial"], [12, 30, 200]):
        steep = 2 if family == "gaussian" else 0.6
        inverse = (lambda eta: eta) if family == "gaussian" else special.expit

        def mean(arm, base, steep=steep, inverse=inverse):
            return inverse(steep * base + arm * (1 + base) * steep / 2)

        def simulate(rng, family=family, clusters=clusters, mean=mean):
            ids, noise = clustered(rng, rng.integers(2, 9, clusters), 0.3)
            base = np.sqrt(0.7) * rng.normal(size=clusters)[ids]
            base += np.sqrt(0.3) * rng.normal(size=len(ids))
            mu = mean(ids % 2, base)
            y = mu + noise if family == "gaussian" else 1 * (special.ndtr(noise) < mu)
            return pd.DataFrame({"id": ids, "arm": ids % 2, "base": base, "y": y})

        control, treated = (weights @ mean(arm, nodes) for arm in (0, 1))
        slope = weights @ (nodes * mean(1, nodes))  # By Stein's lemma.

        def ask(data, family=family, control=control, treated=treated, slope=slope):
            result = gee.fit("y ~ arm * base", data, groups="id", family=family)
            arms = result.means("arm")
            return [
                (arms, 1, treated),
                (arms.contrast(), 0, treated - control),
                (result.slopes("base", at={"arm": 1}), 0, slope),
                (result.means("arm", population="id < 3"), 0, control),
            ]

        row(family, clusters, *covered(runs, clusters, simulate, ask))


def combine(runs):
    """Two outcomes of a cluster trial with no effect, in clusters of 5 to 30 rows."""
    header("Clusters", "Max-t, both", "Joint test", "Two models' effects", "Two-part cost")
    for clusters in [12, 100]:
        rng = np.random.default_rng(clusters)
        hits = []
        for _ in range(runs):
            ids, pain = clustered(rng, rng.integers(5, 31, clusters), 0.2)
            sleep = 0.7 * pain + 0.7 * clustered(rng, np.bincount(ids), 0.2)[1]
            data = pd.DataFrame({"id": ids, "arm": ids % 2, "pain": pain, "sleep": sleep})
            data["cost"] = (pain > -0.5) * np.exp(sleep / 2)
            fit = partial(gee.fit, groups="id", corr="exchangeable")
            both = gee.combine({name: fit(f"{name} ~ arm", data) for name in ("pain", "sleep")})
            parts = {
                "any": fit("I(cost > 0) ~ arm", data, family="binomial", corr="independence"),
                "size": fit(
                    "cost ~ arm", data[data["cost"] > 0], family="gamma", corr="independence"
                ),
            }
            costs = gee.combine({name: each.means("arm") for name, each in parts.items()})
            gap = costs.transform(lambda b: np.diff(b.values[:2] * b.values[2:]))
            p_values = [
                both.select("arm", "max-t").tidy()["p_value"].min(),
                both.wald_test("arm").p_value,
                both.wald_test("pain:arm = sleep:arm").p_value,
                gap.tidy()["p_value"].item(),
            ]
            hits.append(np.array(p_values) > 0.05)
        row(clusters, *(f"{each:.1f}" for each in 100 * np.mean(hits, axis=0)))


def plan(runs):
    """Three visits of a trial whose treatment is worse by 0.3 in everyone: every null holds."""
    header(
        "Subjects",
        "One-sided, 2.5",
        "One-sided max-t, 2.5",
        "Equivalence, 5",
        "Interaction, 5",
        "Subgroup's interval, 5",
    )
    for subjects in [40, 200]:
        rng = np.random.default_rng(subjects)
        errors = []
        for _ in range(runs):
            ids, noise = clustered(rng, [3] * subjects, 0.5)
            data = pd.DataFrame({"id": ids, "visit": np.tile([1, 2, 3], subjects), "arm": ids % 2})
            data["sex"] = ids // 2 % 2
            data["region"] = ids // 4 % 3
            data["baseline"] = rng.normal(size=subjects)[ids]
            data["y"] = data["baseline"] + data["sex"] - 0.3 * data["arm"] + noise
            formula = "y ~ arm * (C(visit) + sex + C(region)) + baseline"
            result = gee.fit(formula, data, groups="id", time="visit", corr="exchangeable")
            overall = result.means("arm").contrast()
            by_visit = result.means("arm", by="visit").contrast(adjust="max-t")
            last = result.subgroups("arm", by=["sex", "region"]).tidy().iloc[-1]
            errors.append(
                [
                    overall.test(-0.3, "greater").tidy()["p_value"].item() < 0.025,
                    by_visit.test(-0.3, "greater").tidy()["p_value"].min() < 0.025,
                    overall.test((-0.3, 1)).tidy()["p_value"].item() < 0.05,
                    last["p_interaction"] < 0.05,
                    not last["conf_low"] < -0.3 < last["conf_high"],
                ]
            )
        row(subjects, *(f"{each:.1f}" for each in 100 * np.mean(errors, axis=0)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", gee.GEEWarning)
    studies = (dropout, firth, means, combine, plan)
    study = {each.__name__: each for each in studies}[sys.argv[1]]
    study(int(sys.argv[2]) if sys.argv[2:] else 1000)
