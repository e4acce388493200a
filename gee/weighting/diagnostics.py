"""What a reviewer asks of treatment weights: their spread, the balance, and the arms' overlap."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import SeparationError, show
from gee.results.labels import term_label
from gee.results.wording import level_of, name_of, phrase
from gee.weighting.treatment import TreatmentWeights

# A chance of an arm, as a share of its mean chance, and how much of the population may be below.
NO_CHANCE = 1e-3, 0.1
SLIM_CHANCE = 1e-2, 0.05
THIN = 0.1  # An effective size, as a share of the arm's.
NO_SPREAD = 1e-9  # A standard deviation, as a share of the largest value.
MEANS = ["mean_before", "reference_before", "mean_after", "reference_after"]


def spread_table(weights: TreatmentWeights) -> pd.DataFrame:
    """Each arm's weights, with Kish's effective size (Σw)²/Σw²."""
    rows = []
    for own in _by_arm(weights):
        low, median, high = np.quantile(own, [0, 0.5, 1]) if len(own) else [np.nan] * 3
        each = pd.Series(own)
        rows.append([len(own), effective_size(own), each.mean(), each.std(), low, median, high])
    table = pd.DataFrame(rows, columns=["n", "effective_n", "mean", "sd", "min", "median", "max"])
    table.insert(0, "arm", weights.arms.levels)
    return table


def effective_size(weights: Array) -> float:
    return float(weights.sum() ** 2 / (weights @ weights)) if weights.any() else 0.0


def balance_table(weights: TreatmentWeights, rows: Array | None = None) -> pd.DataFrame:
    """Standardised differences in means between each two arms, over these decisions or all.

    A numerator is divided out again, as it leaves its own terms unbalanced on purpose.
    """
    arms = weights.arms
    before = weights.sampling * weights.unsettled * (1 if rows is None else rows)
    after = before * weights.capped
    for each in weights.assignments[1:]:
        after /= weights.of_own_arm(each.chances(each.solution.estimate))
    count = len(arms.levels)
    before, after = (_shares(each, arms.codes, count) for each in (before, after))
    found = []
    for name, _, x in _covariates(weights):
        means = before @ x
        variances = np.einsum("an,an->a", before, np.square(x - means[:, None]))
        sd = np.sqrt(variances.mean())
        if arms.treated is not None and variances[arms.treated] > (NO_SPREAD * sd) ** 2:
            sd = np.sqrt(variances[arms.treated])
        if not sd > NO_SPREAD * np.abs(x).max():
            continue
        weighted = after @ x
        for contrast, (first, second) in arm_pairs(weights).items():
            gaps = [(each[second] - each[first]) / sd for each in (means, weighted)]
            found.append(
                [name, contrast, *gaps, *means[[second, first]], *weighted[[second, first]]]
            )
    return pd.DataFrame(found, columns=["term", "contrast", "before", "after", *MEANS])


def arm_pairs(weights: TreatmentWeights) -> dict[str, tuple[int, int]]:
    levels = weights.arms.levels
    pairs = combinations(range(len(levels)), 2)
    return {f"{levels[second]} - {levels[first]}": (first, second) for first, second in pairs}


def covariate_labels(weights: TreatmentWeights) -> dict[str, str]:
    """For each term of the balance, a phrase that takes the user's labels."""
    return {name: label for name, label, _ in _covariates(weights)}


def indicators(weights: TreatmentWeights) -> frozenset[str]:
    """The terms of the balance that are 0 or 1."""
    return frozenset(name for name, _, x in _covariates(weights) if np.isin(x, (0, 1)).all())


def check_overlap(weights: TreatmentWeights) -> list[str]:
    """Refuse arms that cannot stand for much of the population, and warn where they barely do."""
    arms = weights.arms
    chances = weights.chances
    target = weights.tilt(chances) * weights.sampling * weights.unsettled
    target /= target.sum()
    remedy = "Leave out those rows, or a term that only decides the treatment"
    if not weights.options.cumulative:
        remedy += ", or use estimand='overlap'"

    def scarcity(arm: int, least: float, allowed: float) -> str:
        limit = least * (chances[arm] @ target)
        share = target @ (chances[arm] < limit)
        found = f"{share:.0%} of the population has a chance under {limit:.2g} of {arms.label(arm)}"
        return found if share > allowed else ""

    warnings = []
    for arm, own in enumerate(_by_arm(weights)):
        if slim := scarcity(arm, *SLIM_CHANCE):
            if none := scarcity(arm, *NO_CHANCE):
                raise SeparationError(
                    f"The arms of {arms.name} do not overlap: {none}, so nobody can stand for "
                    f"them. {remedy}."
                )
            warnings.append(f"The arms barely overlap: {slim}, so a few rows decide. {remedy}.")
        elif (size := effective_size(own)) < THIN * len(own):
            warnings.append(
                f"The treatment weights are extreme: the {len(own):,} with {arms.label(arm)} count "
                f"as {size:.3g}, and the largest weight is {show(float(f'{own.max():.3g}'))}. See "
                "result.weight_summary(), and `numerator` and `estimand` in gee.Propensity."
            )
    return warnings[:1]


def _by_arm(weights: TreatmentWeights) -> Iterator[Array]:
    capped = weights.capped
    for arm in range(len(weights.arms.levels)):
        yield capped.compress(weights.in_use & (weights.arms.codes == arm))


def _shares(weights: Array, codes: Array, count: int) -> Array:
    """(arm, decision), summing to one in each arm; NaN in one with no rows."""
    by_arm = weights * (np.arange(count)[:, None] == codes)
    totals = by_arm.sum(axis=1, keepdims=True)
    return by_arm / np.where(totals > 0, totals, np.nan)


def _covariates(weights: TreatmentWeights) -> Iterator[tuple[str, str, Array]]:
    """The treatment model's columns, with every level of a factor that has more than two.

    Each has its name, its label and its values.
    """
    study = weights.assignments[0].study
    design = study.design
    (sample,) = study.selection.samples.items
    encoded = design.evaluate(design.formula.factors, sample.table, sample.size)
    for term, factors, names in design.products:
        if len(term) == 1 and (levels := design.codings[term[0]].levels) is not None:
            variable = next(iter(design.formula.factors[term[0]].labelled), term[0])
            for code in range(int(len(levels) == 2), len(levels)):
                level = level_of(variable, levels[code])
                label = phrase(term_label(design.formula, term), ": ", level)
                yield f"{term[0]}[{levels[code]}]", label, 1.0 * (encoded[term[0]] == code)
        elif term:
            columns = 1.0 * design.multiply(factors, encoded, slice(None))
            for name, x in zip(names, columns, strict=True):
                label = name_of(name, design.formula.covariates)
                yield name, term_label(design.formula, term) if len(names) == 1 else label, x
