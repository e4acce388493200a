"""`gee.tipping_point`, against imputing, fitting and pooling for each delta."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import gee

TRIAL = gee.datasets.load("antidepressant")
NUMBERS = ["estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high"]
mmrm = partial(gee.mmrm, groups="subject", time="week")
FIT = mmrm("change ~ (treat + baseline) * C(week)", TRIAL)
COMMON = {"arm": "treat", "reference": "placebo", "seed": 3}


def tipping(fit=FIT, m=4, **options):
    return gee.tipping_point(fit, m, **{"deltas": range(9), **COMMON, **options})


def test_each_row_is_the_pooled_ancova_of_those_imputations():
    options = {"strategy": "copy_reference", **COMMON}
    table = tipping(
        deltas={"placebo": [1, -2], "drug": [0, 3]}, visit=4, level=0.9, **options
    ).tidy()
    assert table[["delta", "reference_delta"]].values.tolist() == [[0, -2], [3, -2], [0, 1], [3, 1]]
    frames = gee.impute(FIT, 4, delta={"drug": 3, "placebo": -2}, **options)
    pooled = gee.pool(mmrm("change ~ treat + baseline", f[f["week"] == 4]) for f in frames)
    assert_allclose(table[NUMBERS].iloc[1], pooled.tidy(0.9)[NUMBERS].iloc[1], rtol=1e-6)


def test_a_matrix_for_each_arm_gives_each_its_variance():
    fit = mmrm("change ~ treat * C(week)", TRIAL, by="treat")
    frames = gee.impute(fit, 4, delta={"drug": 5}, **COMMON)
    pooled = gee.pool(mmrm("change ~ treat", f[f["week"] == 6], by="treat") for f in frames)
    found = tipping(fit, deltas=[5]).tidy()
    assert_allclose(found[NUMBERS].iloc[0], pooled.tidy()[NUMBERS].iloc[1], rtol=1e-6)


def test_columns_that_the_solver_rotates_change_nothing():
    far = mmrm("change ~ (treat + baseline) * C(week)", TRIAL.eval("baseline = baseline + 1e5"))
    ours, usual = (tipping(fit, m=300, deltas=[0, 6], visit=1).tidy() for fit in (far, FIT))
    assert_allclose(ours, usual, rtol=1e-6)


def test_an_analysis_of_ones_own_is_pooled_on_its_scale():
    def responders(frame):
        last = frame[frame["week"] == 6]
        return gee.fit("I(change < -7) ~ treat", last, groups="subject", family="binomial")

    def ratio(fit):
        return fit.means("treat").contrast(effect="ratio")

    found = tipping(deltas=[0, 4], analysis=lambda frame: ratio(responders(frame)))
    pooled = gee.pool(map(responders, gee.impute(FIT, 4, delta={"drug": 4}, **COMMON)))
    assert_allclose(found.tidy()[NUMBERS].iloc[1], ratio(pooled).tidy()[NUMBERS].iloc[0], 1e-6)
    assert "against 1" in " ".join(str(found).split())


@pytest.mark.parametrize("null", [None, 0.5])
def test_the_tipping_delta_puts_the_limit_on_the_null(null):
    found = tipping(m=30, null=null)
    there = tipping(m=30, null=null, deltas=found.delta).tidy()
    assert_allclose(there[["conf_high", "p_value"]], [[null or 0, 0.05]], atol=2e-3)
    assert f"about {found.delta:.3g}." in " ".join(str(found).split())
    both = tipping(m=30, null=null, deltas={"drug": range(9), "placebo": [0, 30]})
    assert_allclose(both.delta, [found.delta, np.nan])
    unchanged = tipping(m=30, null=null, deltas=[-1, 0])
    assert "the same at every delta" in " ".join(str(unchanged).split())


def test_tables_and_plots(tmp_path):
    with pytest.warns(gee.GEEWarning, match="unevenly spaced"):
        found = tipping(mmrm("change ~ treat * C(week)", TRIAL, corr="ar1"))
    labels = {"drug": "<b>$5</b>", "change": "HAMD"}
    found.export(tmp_path / "t.html", labels=labels)
    page = (tmp_path / "t.html").read_text(encoding="utf-8")
    assert "Delta in &lt;b&gt;$5" in page
    assert "unevenly spaced" in page
    found.export(tmp_path / "t.csv")
    assert_allclose(pd.read_csv(tmp_path / "t.csv"), found.tidy())

    curve = found.plot(ax=Figure().subplots(), labels=labels)
    assert_allclose(curve.lines[0].get_ydata(), found.tidy()["estimate"])
    assert curve.get_ylabel().startswith("HAMD at week 6")
    both = tipping(deltas={"drug": [0, 4, 40], "placebo": [0, 2]})
    cells = both.plot(ax=Figure().subplots())
    assert cells.collections[0].get_array().tolist() == [[0, 1, 2], [0, 0, 2]]
    assert [each.get_text() for each in cells.texts][1] == f"{both.tidy()['p_value'][1]:.3f}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "at least 2"),
        ({"deltas": []}, "finite numbers"),
        ({"deltas": ["1"]}, "finite numbers"),
        ({"deltas": {"placebo": [1]}}, "names one of 'drug'"),
        ({"deltas": {"drug": range(100), "placebo": range(100)}}, "the limit is 2,500"),
        ({"deltas": range(10**10)}, "the limit is 2,500"),
        ({"visit": 5}, "not a visit"),
        ({"null": "0"}, "must be a number"),
        ({"analysis": lambda frame: FIT}, "one estimate"),
        ({"analysis": lambda frame: FIT.select("treat").test(1)}, "as `null`"),
        ({"analysis": len, "visit": 6}, "its own visit"),
    ],
)
def test_unusable_arguments_say_why(options, message):
    with pytest.raises(gee.DataError, match=message):
        tipping(**options)
