"""The caller's data are never changed, and changing them later changes no result."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from small_trial import assert_same, fit, trial, with_value

import gee
from gee.columns import copies

DATA = trial()
NAMES = ["id", "visit", "treat", "x", "dose", "y"]


@pytest.mark.parametrize("gap", [[], [3]])
def test_code_cannot_change_the_data_or_other_terms(gap):
    def floored(values):
        values[values < 0] = 0
        return values

    data = with_value(DATA, "y", gap, np.nan)
    before = data.copy()
    result = gee.fit("y ~ floored(x) + x", data, groups="id")
    pd.testing.assert_frame_equal(data, before)
    assert_same(result, gee.fit("y ~ x.clip(0) + x", data, groups="id"))


def over(matrix):
    return dict(zip(NAMES, matrix, strict=True))


def over_arrow(matrix):
    return pa.table(over(matrix)).to_pandas(types_mapper=pd.ArrowDtype)


def with_index(matrix):
    arrays = over(matrix)
    index = pd.Index(arrays.pop("x"), name="x", copy=False)
    return pd.DataFrame(arrays, index, copy=False)


SHARING = {
    "dict": over,
    "pandas columns": lambda matrix: pd.DataFrame(over(matrix), copy=False),
    "pandas matrix": lambda matrix: pd.DataFrame(matrix.T, columns=NAMES, copy=False),
    "pandas index": with_index,
    "pandas on arrow": over_arrow,
    "polars": lambda matrix: pl.DataFrame(over(matrix)),
    "arrow": lambda matrix: pa.table(over(matrix)),
    "xarray": lambda matrix: xr.Dataset({name: ("row", v) for name, v in over(matrix).items()}),
}


def answers(result):
    return [
        result.predict()["estimate"],
        result.residuals("pearson"),
        result.means("treat").params,
        result.augment()["y"].astype(float),
    ]


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(copies, "SMALL_FRAME", 0)


@pytest.mark.parametrize("share", SHARING.values(), ids=SHARING)
def test_changes_to_shared_memory_reach_no_result(any_size, share):
    matrix = DATA[NAMES].to_numpy(float).T.copy()
    weights = pd.Series(matrix[4], copy=False)
    options = {"weights": weights, "corr": "independence"}
    result = fit(share(matrix), **options)
    matrix[:] = 1
    expected = fit(DATA, weights="dose", corr="independence")
    for found, wanted in zip(answers(result), answers(expected), strict=True):
        assert_allclose(found, wanted)


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:], lambda x: x.reshape(1, -1)[0]])
def test_one_array_is_seen_to_be_shared_however_it_is_held(any_size, view):
    x = view(DATA["x"].to_numpy(copy=True))
    result = fit(pd.DataFrame({**DATA.to_dict("list"), "x": x}, copy=False))
    x += 10
    assert_allclose(result.fitted, fit(DATA).fitted)


def test_changes_through_pandas_or_to_records_reach_no_result(any_size):
    frame = DATA.copy()
    records = DATA.to_records(index=False)
    results = [fit(frame), fit(records)]
    frame.loc[:, "x"] = 0.0
    records["x"][:] = 0
    for result in results:
        assert_allclose(result.predict(), fit(DATA).predict())


def test_a_large_frame_is_copied_only_where_it_could_be_written_to():
    frame = pd.DataFrame({"x": np.ones(copies.SMALL_FRAME), "y": 2.0})
    is_guarded = not frame["x"].to_numpy().flags.writeable
    owns = [copies.with_own_columns(frame, ["x"]) for _ in range(2)]
    for own in owns:
        assert np.shares_memory(own["y"].to_numpy(), frame["y"].to_numpy())
        assert np.shares_memory(own["x"].to_numpy(), frame["x"].to_numpy()) == is_guarded
    frame.loc[0, "x"] = 5
    assert owns[0].loc[0, "x"] == 1


def test_a_column_of_the_dropout_model_alone(any_size):
    x = DATA["x"].to_numpy(copy=True)
    y = DATA["y"].where(DATA["visit"] <= 2 + DATA["id"] % 4)
    data = pd.DataFrame({**DATA.assign(y=y).to_dict("list"), "x": x}, copy=False)
    options = {"formula": "y ~ treat", "time": "visit", "dropout": "~ x"}
    expected = fit(data.copy(), **options)
    result = fit(data, **options)
    x += 10
    assert_allclose(result.dropout_model.fitted, expected.dropout_model.fitted)
