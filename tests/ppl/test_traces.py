"""`draws=` takes a trace in the forms that samplers return."""

from types import SimpleNamespace

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from panels import panel
from specimens import specimen

import gee

SAMPLES = ("chain", "draw")
TERMS = ["Intercept", "arm[T.drug]", "x"]
BETA = np.random.default_rng(0).normal(size=(2, 6, 3))
UNLABELLED = xr.Dataset({"b": ((*SAMPLES, "b_dim_0"), BETA)}, {"b_dim_0": range(3)})
AS_BAMBI = xr.Dataset(
    {
        "x": (SAMPLES, BETA[..., 2]),
        "arm": ((*SAMPLES, "arm_dim"), BETA[..., 1:2]),
        "Intercept": (SAMPLES, BETA[..., 0]),
    },
    {"arm_dim": ["drug"]},
)
TRACES = {
    "tree": xr.DataTree.from_dict({"posterior": UNLABELLED.assign(sd=(SAMPLES, BETA[..., 0]))}),
    "variable": UNLABELLED["b"].T,
    "labelled": xr.Dataset({"b": ((*SAMPLES, "k"), BETA[..., ::-1])}, {"k": TERMS[::-1]}),
    "bambi": AS_BAMBI,
    "mcmc": SimpleNamespace(get_samples=lambda group_by_chain: {"b": BETA}),
    "samples": {"b": BETA.reshape(12, 3)},
    "samples by chain": {"b": BETA},
}


@pytest.mark.parametrize("name", TRACES)
def test_each_form_gives_the_same_draws(name):
    result = specimen("gaussian")
    ratio = result.transform(lambda b: {"ratio": b["x"] / b["arm[T.drug]"]}, draws=TRACES[name])
    assert list(ratio["term"].values) == ["ratio"]
    assert_allclose(ratio["params"].values.ravel(), (BETA[..., 2] / BETA[..., 1]).ravel())
    row = panel()[:1].assign(arm="drug", x=1.0)
    predicted = result.predict(row, draws=TRACES[name])["params"]
    assert_allclose(predicted.values.ravel(), BETA.sum(axis=-1).ravel())


@pytest.mark.parametrize(
    ("trace", "message"),
    [
        (UNLABELLED.assign(z=UNLABELLED["b"]), "could be any of"),
        (UNLABELLED.isel(b_dim_0=[0, 1]), "must hold a variable"),
        (AS_BAMBI.assign_coords(arm_dim=["control"]), "must hold a variable"),
        (UNLABELLED.assign_coords(b_dim_0=["start", "drug", "x"]), "labels of your own"),
        (BETA, "must hold a variable"),
    ],
)
def test_unclear_traces_are_refused(trace, message):
    with pytest.raises(gee.DataError, match=message):
        specimen("gaussian").means("arm", draws=trace)
