"""Missing visits: imputed under each kind of MMRM, cut at gaps, and counted."""

from dataclasses import replace
from itertools import cycle

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gee
from composition.calls import call_for
from composition.cases import MMRM_CASES, spanning

STRATEGIES = ["mar", "jump_to_reference", "copy_reference", "copy_increments"]
CASES = spanning([case for case in MMRM_CASES if case.isdisjoint({"precision", "bootstrap"})])
DATA = call_for({"dropout"}).data
LOST = DATA["y"].isna()


def mmrm(case, data=DATA):
    return replace(call_for(case), formula="y ~ arm * C(t) + z", data=data).fit()


@pytest.mark.parametrize(("case", "strategy"), list(zip(CASES, cycle(STRATEGIES))))
def test_imputations_follow_the_outcome(case, strategy):
    options = {"m": 3, "arm": "arm", "strategy": strategy, "seed": 1}
    result = mmrm(case)
    reference = None if strategy == "mar" else "control"
    plain = gee.impute(result, reference=reference, **options)
    assert_allclose(plain[0]["y"][~LOST], DATA["y"][~LOST])

    scaled = DATA.eval("y = 10 * y + 5").eval("o = 10 * o").sample(frac=1, random_state=0)
    shifted = gee.impute(mmrm(case, scaled), reference=reference, delta={"drug": 2}, **options)
    expected = 10 * plain[-1]["y"] + 5 + 2 * (LOST & (DATA["arm"] == "drug"))
    assert_allclose(shifted[-1]["y"], expected, rtol=1e-4)


@pytest.mark.parametrize("strategy", ["mar", "copy_increments"])
def test_a_tipping_point_pools_the_imputations(strategy, tmp_path):
    result = mmrm({"mmrm", "toeplitz"})
    shared = {"m": 3, "arm": "arm", "reference": "control", "strategy": strategy, "seed": 1}

    def ancova(rows):
        third = gee.fit(
            "y ~ arm + z", rows.query("t == 3"), groups=None, cov="naive", df="clusters"
        )
        return third.select("arm")

    options = {"deltas": [0, -20], "null": -2, "level": 0.8, **shared}
    quick = gee.tipping_point(result, visit=3, **options)
    own = gee.tipping_point(result, analysis=ancova, **options)
    frames = gee.impute(result, delta={"drug": -20}, **shared)
    expected = gee.pool([ancova(each) for each in frames]).tidy(0.8)
    numbers = ["estimate", "std_error", "conf_low"]
    for found in (quick, own):
        row = found.tidy().query("delta == -20")
        assert_allclose(row[numbers], expected[numbers], rtol=1e-6)
    assert_allclose(quick.delta, own.delta)
    assert f"{abs(quick.delta):.3g}"[:-1] in str(quick.summary())
    assert quick.warnings == ()
    quick.export(tmp_path / "tipping.csv")
    assert_allclose(pd.read_csv(tmp_path / "tipping.csv")["estimate"], quick.tidy()["estimate"])


@pytest.mark.parametrize("features", ["periods", "att strata", "frequency ar1", "curve"])
def test_cutting_at_gaps_undoes_a_return(features):
    call = call_for({"dropout", *features.split()})
    data = call.data
    returns = data["y"].isna() & data.groupby("person")["y"].shift().isna() & (data["t"] > 1)
    cut = gee.Dropout(formula="~ lag(signal)", gaps="cut")
    with pytest.warns(gee.GEEWarning, match="cut at their first gap"):
        result = replace(
            call.without(dropout=cut), data=data.assign(y=data["y"].mask(returns, 8))
        ).fit()
    pd.testing.assert_frame_equal(result.tidy(), call.fit().tidy(), rtol=1e-6)


def test_subjects_within_clusters_are_counted():
    data = call_for({"dropout", "periods"}).data
    within = gee.missingness(data, "y", groups="id", subject="person", time="t", by="arm")
    alone = gee.missingness(data, "y", groups="person", time="t", by="arm")
    pd.testing.assert_frame_equal(within.by_visit, alone.by_visit)
    assert within.n_dropouts == data["y"].isna().groupby(data["person"]).any().sum()
