"""`fit_many` gives each outcome's own fit, under every feature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gee
from composition.calls import LEAVING, call_for
from composition.cases import CASES, SMALL_DATA, label, spanning

pytestmark = SMALL_DATA

SLOW = {"jackknife", "bootstrap"}
# Plain fits are solved together, and so take another path.
TOGETHER = [{"poisson", "ar1", "exposure", "md"}, {"binomial", "exchangeable", "held", "naive"}]
ALONE = spanning([case for case in CASES if case.isdisjoint({"curve", "cbind", *SLOW})])


def fit_both(call):
    """Beside y, an outcome that lacks the last visit in some clusters."""
    data = call.data
    lost = (data["t"] == 4) & (data["id"] % 7 == 0)
    data = data.assign(other=data["y"].mask(lost))
    if call.has(*LEAVING):
        data["signal"] = data["signal"].mask(lost)
    right = call.formula.removeprefix("y ")
    many = gee.fit_many(right, data, outcomes=["y", "other"], **call.options)
    return many, gee.fit(f"other {right}", data, **call.options)


@pytest.mark.parametrize("case", [*TOGETHER, *ALONE, *({each} for each in sorted(SLOW))], ids=label)
def test_an_outcome_has_its_own_fit(case):
    many, single = fit_both(call_for(case))
    assert many.glance()["error"].isna().all()
    for name in ("params", "se", "df"):
        own = getattr(many, name).sel(outcome="other", term=single.params["term"])
        assert_allclose(own, getattr(single, name), rtol=1e-6)
    facts = ["n_obs", "n_groups", "n_dropped", "cov_type"]
    assert many.glance()[facts].iloc[1].tolist() == single.glance()[facts].iloc[0].tolist()


def test_a_formula_for_the_dispersion_with_no_terms():
    call = call_for({"ar1"})
    many, _ = fit_both(call.without(dispersion="~ 1"))
    assert_allclose(many.se.sel(outcome="y"), call.fit().se, rtol=1e-6)


def test_the_table_is_that_of_the_single_fits():
    many, single = fit_both(call_for({"poisson", "precision", "modelled"}))
    table = many.tidy(level=0.8, exponentiate=True).query("outcome == 'other'")
    expected = single.tidy(0.8, exponentiate=True)
    pd.testing.assert_frame_equal(table[list(expected)].reset_index(drop=True), expected, False)
    raw = many.tidy()["p_value"].to_numpy().reshape(2, -1)
    adjusted = stats.false_discovery_control(raw, axis=0)
    assert_allclose(many.tidy(adjust="fdr")["p_value"], adjusted.ravel())
    found = str(many.summary(level=0.8)).splitlines()
    row = next(line for line in found if line.startswith("x "))
    assert row.split()[1:] == ["2", str(np.sum(adjusted[:, 4] <= 0.2))]
    assert (many.formula, many.warnings) == (single.formula.removeprefix("other "), ())
    with pytest.raises(gee.DataError, match="needs the covariance between outcomes"):
        many.tidy(adjust="max-t")
