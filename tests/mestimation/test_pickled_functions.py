import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gee

SECRET = 123456.789
FRAME = pd.DataFrame(
    {
        "name": [f"Patient {each}" for each in range(24)],
        "y": np.random.default_rng(0).gamma(2, 3, 24),
        "income": SECRET,
        "site": np.arange(24) // 3,
    }
)
TABLES = {
    "pandas": FRAME,
    "named index": FRAME.set_index("name"),
    "dict": {name: column.to_numpy() for name, column in FRAME.items()},
    "dict of lists": FRAME.to_dict("list"),
    "records": FRAME.to_records(index=False, column_dtypes={"name": "S12"}),
    "polars": pl.DataFrame(FRAME.to_dict("list")),
    "arrow": pa.table(FRAME.to_dict("list")),
    "xarray": xr.Dataset({name: ("row", column.to_numpy()) for name, column in FRAME.items()}),
}


def mean(theta, data):
    return np.asarray(data["y"]) - theta[0]


def leaks(result):
    saved = pickle.dumps(result)
    secrets = [b"Patient 17", np.float64(SECRET).tobytes(), np.array(SECRET, ">f8").tobytes()]
    return any(secret in saved for secret in secrets)


def assert_private_and_working(result, cov="jackknife"):
    assert not leaks(result)
    assert not leaks(result.transform(np.exp))
    twice = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(result))))
    assert_allclose(twice.with_cov(cov, replicates=9).se, result.with_cov(cov, replicates=9).se)


@pytest.mark.parametrize("kind", TABLES)
def test_unused_columns_are_left_out(kind):
    assert leaks(TABLES[kind])
    assert_private_and_working(gee.mestimate(mean, TABLES[kind], {"m": 0}, "site"))


def test_likelihood_steps_jacobian_and_pool():
    fits = [gee.mle(lambda t, d: -(mean(t, d) ** 2), FRAME, {"m": 0}, "site") for _ in range(2)]
    assert_private_and_working(fits[0])
    assert not leaks(gee.pool(fits))
    median = gee.mestimate(lambda t, d: np.sign(mean(t, d)), FRAME, {"m": 0})
    assert_private_and_working(median, "bootstrap")
    assert_private_and_working(gee.mestimate(mean, FRAME, {"m": 0}, jacobian=lambda t, d: len(d)))


@pytest.mark.parametrize(
    ("psi", "data"),
    [
        (lambda t, d: d.iloc[:, 1] - t[0], FRAME),
        (lambda t, d: d.dropna().y - t[0], FRAME),
        (lambda t, d: d.y - t[0], TABLES["records"]),
        (lambda t, d: d[1]["table"].y - t[0] * d[0], (2.0, {"table": FRAME})),
        (lambda t, _: FRAME.y - t[0], None),
        (lambda t, _, table=FRAME: table.y - t[0], FRAME),
    ],
)
def test_however_the_function_reaches_its_columns(psi, data):
    assert_private_and_working(gee.mestimate(psi, data, {"m": 0}))


def test_a_column_that_is_idle_at_the_estimate_is_kept():
    def psi(theta, data):
        return data.iloc[:, 1] - theta[0] + (data.iloc[:, 3] > 10 * theta[0])

    result = gee.mestimate(psi, FRAME, {"m": 6})
    far = np.array([0.3])
    densities = [
        gee.ppl.log_density(r, "moment") for r in (result, pickle.loads(pickle.dumps(result)))
    ]
    assert densities[0](far)[0] == densities[1](far)[0]


def test_pickling_leaves_the_live_result_whole():
    result = gee.mle(lambda t, d: -((d.y - t[0]) ** 2) / 2, FRAME, {"m": 0})
    pickle.dumps(result)

    def simulate(theta, data, rng):
        return data.assign(y=rng.normal(theta[0], size=len(data["income"])))

    assert result.information_test(19, simulate=simulate).p_value == 0.05


def test_a_result_pickles_although_its_function_cannot():
    lock = threading.Lock()

    def psi(theta, data):
        with lock:
            return mean(theta, data)

    result = gee.mestimate(psi, FRAME, {"m": 0}, "site")
    assert not leaks(result)
    loaded = pickle.loads(pickle.dumps(result))
    assert str(loaded) == str(result)
    with pytest.raises(gee.GEEError, match="left out when the result was pickled"):
        loaded.with_cov("jackknife")
