"""A pickled result holds the columns that the model used, and no others."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from small_trial import fit, trial

import gee
from gee.correlation.independence import Independence
from gee.data.recipe import read_recipe
from gee.data.selection import select_rows

DATA = trial().assign(name=lambda data: "Patient " + data["id"].astype(str))
LEAVING = DATA[DATA["visit"] <= 2 + DATA["id"] % 4]
SECRET = b"Patient 17"


def reloaded(value):
    stored = pickle.dumps(value)
    assert SECRET not in stored
    return pickle.loads(stored)


def with_notes(data):
    data = data.copy()
    data.attrs["notes"] = SECRET.decode()
    return data


FITS = {
    "pandas": lambda: fit(with_notes(DATA), "y ~ lag(log(dose)) + cr(x, df=4) + cc(dose, df=3)"),
    "polars": lambda: fit(pl.from_pandas(DATA)),
    "xarray": lambda: fit(DATA.to_xarray()),
    "arrays beside": lambda: fit(DATA, groups=DATA["id"], offset=DATA["dose"]),
    "dropout": lambda: fit(LEAVING, "y ~ treat", time="visit", dropout="~ lag(y) + sex"),
    "huber": lambda: gee.huber("y ~ x", DATA, "id"),
}


@pytest.mark.parametrize("make", FITS.values(), ids=FITS)
def test_a_pickle_has_no_unused_column_and_answers_as_before(make):
    result = make()
    copy = reloaded(reloaded(result))
    assert_allclose(copy.predict(), result.predict())
    assert_allclose(copy.means().params, result.means().params)
    reloaded(result.means())


def test_pooled_fits():
    pooled = gee.pool([fit(DATA), fit(DATA.assign(y=DATA["y"] + DATA["x"] / 9))])
    assert_allclose(reloaded(pooled).means("treat").params, pooled.means("treat").params)


def test_a_dask_fit():
    with dask.config.set(scheduler="synchronous"):
        result = fit(dd.from_pandas(DATA, npartitions=3), "y ~ cr(x, df=4)")
        assert_allclose(reloaded(result).params, result.params)


def test_augment_is_whole_until_it_is_pickled():
    result = fit(DATA)
    added = ["fitted", "residual", "pearson_residual"]
    assert list(reloaded(result).augment()) == ["id", "treat", "x", "y", *added]
    assert list(result.augment()) == [*DATA, *added]


def test_a_removed_column_is_named():
    data = DATA.set_index("visit")
    recipe, frame = read_recipe("y ~ x", data, {}, groups="id", weights=data["dose"].to_numpy())
    selection = select_rows(frame, recipe, Independence())
    assert selection.column("sex").equals(data["sex"])
    with pytest.raises(gee.DataError, match=r"no column 'sax'\. Did you mean 'sex'"):
        selection.column("sax")
    copy = reloaded(selection)
    assert copy.column("x").equals(data["x"])
    assert copy.column("(weights)").equals(data["dose"])
    assert copy.column("visit").tolist() == DATA["visit"].tolist()
    with pytest.raises(gee.DataError, match=r"no column 'sex'.*pickle keeps only.*'id', 'x', 'y'"):
        copy.column("sex")


TABLES = {
    "pandas": lambda data: data,
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "xarray": lambda data: data.to_xarray(),
    "dict": lambda data: {name: column.to_numpy() for name, column in data.items()},
}


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
@pytest.mark.parametrize(
    "formula", ["y ~ shifted(x)", "y ~ shifted(x, table)", "y ~ lag(shifted(x))", "shifted(y) ~ x"]
)
def test_a_table_that_a_function_reads(convert, formula):
    table = convert(DATA)

    def shifted(values, source=None):
        return values - np.mean(np.asarray((table if source is None else source)["dose"]))

    result = gee.fit(formula, DATA, groups="id")
    assert_allclose(reloaded(result).predict(DATA), result.predict(DATA))


@pytest.mark.parametrize(
    "term", ["I(people.loc[id, 'dose'].to_numpy())", "by_position(id)", "id.map(people['dose'])"]
)
def test_a_table_that_code_looks_up(term):
    people = DATA.groupby("id").first()

    def by_position(ids):
        return ids.map(people.iloc[:, 3])

    result = gee.fit(f"y ~ {term}", DATA, groups="id")
    expected = gee.fit("y ~ dose", DATA.assign(dose=DATA["id"].map(people["dose"])), groups="id")
    pd.testing.assert_frame_equal(
        reloaded(result).predict(DATA),
        expected.predict(DATA.assign(dose=DATA["id"].map(people["dose"]))),
    )
