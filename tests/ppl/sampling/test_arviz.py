"""ArviZ takes every Dataset of draws as it is."""

import arviz as az
import matplotlib.pyplot as plt
import pytest
from numpy.testing import assert_allclose
from panels import panel
from specimens import specimen

import gee

DRAWS = {
    "asymptotic": lambda result: result.draws(100, seed=0),
    "bootstrap": lambda result: result.draws(10, method="bayesian_bootstrap", seed=0),
    "sample": lambda result: gee.ppl.sample(result, n=100, seed=0),
    "means": lambda result: result.means("arm", draws=result.draws(100, seed=0)),
    "predict": lambda result: result.predict(panel()[:3], draws=result.draws(100, seed=0)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_summary_and_forest(name):
    plt.switch_backend("Agg")
    draws = DRAWS[name](specimen("logit"))
    means, table = (
        draws["params"].mean(["chain", "draw"]).to_series(),
        az.summary(draws, round_to=9),
    )
    assert list(table.index) == [f"params[{label}]" for label in means.index]
    assert_allclose(table["mean"], means, atol=1e-8)
    assert table["r_hat"].notna().all()
    az.plot_forest(draws, combined=True)
    texts = " ".join(text.get_text() for text in plt.gcf().findobj(plt.Text))
    assert all(str(label) in texts for label in means.index)
    plt.close("all")
