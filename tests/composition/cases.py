"""Few fits, among which every pair of features that can go together does."""

from itertools import combinations, product

import numpy as np
import pytest

from composition.calls import GROUPS, MMRM_GROUPS
from composition.refusals import DEFAULTS, refusal

SMALL_DATA = pytest.mark.filterwarnings(
    "ignore:.*(nearly singular|resamples|no intervals|caps the weights):gee.GEEWarning"
)
# The features that some others need before they mean anything.
NEEDS = {"firth": ["binomial"], "odds ratios": ["binomial"], "kcp": ["unstated"], "ml": ["naive"]}
GROUP_OF = {
    name: group for group, names in [*MMRM_GROUPS.items(), *GROUPS.items()] for name in names
}


def completed(features, plain=()):
    """The features, and what they need from groups that neither they nor `plain` settle."""
    taken = {GROUP_OF[name] for name in features}
    taken |= {group for group, name in DEFAULTS.items() if name in plain}
    needed = {each for name in features for each in NEEDS.get(name, [])}
    return frozenset(features) | {each for each in needed if GROUP_OF[each] not in taken}


def pairs(groups):
    return [pair for a, b in combinations(groups, 2) for pair in product(groups[a], groups[b])]


def covering(groups, seed=0):
    """Each case starts from a pair that is not yet covered, and adds what covers most."""
    rng = np.random.default_rng(seed)
    wanted = [frozenset(pair) for pair in pairs(groups) if not refusal(completed(pair))]
    rng.shuffle(wanted)
    left = set(wanted)
    cases = []
    for pair in wanted:
        if pair not in left:
            continue
        case = completed(pair)
        for group in rng.permutation(list(groups)):
            if case.isdisjoint(groups[group]):
                names = rng.permutation([*groups[group]]).tolist()
                options = [completed(case | {name}) for name in names]
                allowed = [case, *(each for each in options if not refusal(each))]
                case = max(allowed, key=lambda each: len(left & pairs_in(each)))
        left -= pairs_in(case)
        cases.append(case)
    return cases


def pairs_in(case):
    return set(map(frozenset, combinations(case, 2)))


def label(case):
    return "+".join(sorted(case)) or "plain"


def spanning(cases):
    """Few of these cases, which between them have every feature that any has."""
    left = set().union(*cases)
    chosen = []
    while left:
        chosen.append(max(cases, key=lambda case: len(case & left)))
        left -= chosen[-1]
    return chosen


CASES = covering(GROUPS)
MMRM_CASES = [case | {"mmrm"} for case in covering(MMRM_GROUPS)]
