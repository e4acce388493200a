"""Each row of the table of refusals is true of all the fits that it names."""

from itertools import product

import pytest

import gee
from composition.calls import FEATURES, call_for
from composition.cases import completed
from composition.refusals import DEFAULTS, PAIRS, TRIPLES, refusal


@pytest.mark.parametrize("row", PAIRS + TRIPLES, ids=lambda row: row[-1])
def test_features_that_do_not_combine(row):
    *sets, _ = row
    for features in product(*map(sorted, sets)):
        case = completed(set(features) & set(FEATURES), plain=set(features) & {*DEFAULTS.values()})
        # A function that lacks an argument refuses it as Python does.
        with pytest.raises((gee.DataError, TypeError), match=refusal(case)):
            call_for(case | {"mmrm"} if "kr" in case else case).fit()
