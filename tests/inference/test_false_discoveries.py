"""adjust="fdr", against scipy's Benjamini-Hochberg."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gee


@pytest.fixture(scope="module")
def result():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.repeat(np.arange(60), 8), "dose": np.tile(np.arange(8), 60)})
    data["y"] = 0.1 * data["dose"] + rng.normal(size=480)
    return gee.fit("y ~ C(dose)", data, groups="id", cov="kc")


def test_p_values_are_benjamini_and_hochbergs(result):
    means = result.means("dose")
    against = result.test(0.2, "greater")
    for raw, adjusted in [
        (result.tidy(), result.tidy(adjust="fdr")),
        (against.tidy(), against.tidy(adjust="fdr")),
        (result.select("C(dose)").tidy(), result.select("C(dose)", adjust="fdr").tidy()),
        (means.contrast("pairwise").tidy(), means.contrast("pairwise", adjust="fdr").tidy()),
    ]:
        assert_allclose(adjusted["p_value"], stats.false_discovery_control(raw["p_value"]))


@pytest.mark.parametrize("level", [0.8, 0.95, 1 - 1e-12])
def test_just_the_discoveries_have_intervals_without_zero(result, level):
    table = result.means("dose").contrast("pairwise", adjust="fdr").tidy(level)
    found = table["p_value"] <= 1 - level
    assert found.any() == (level < 0.99)
    assert_array_equal(table["conf_low"] * table["conf_high"] > 0, found)
    critical = stats.t.isf((1 - level) * max(found.sum(), 1) / 28 / 2, table["df"])
    assert_allclose(table["conf_high"], table["estimate"] + critical * table["std_error"])


def test_summaries_and_footnotes_name_the_method(result, tmp_path):
    chosen = result.select("C(dose)", adjust="fdr")
    chosen.export(tmp_path / "table.md")
    assert "Benjamini-Hochberg" in str(chosen)
    assert "false discovery rate" in (tmp_path / "table.md").read_text()
