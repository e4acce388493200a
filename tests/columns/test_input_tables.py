"""Tables, dtypes and arrays of every kind."""

import io
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit, fit_ar1, terms, trial, with_value

DATA = trial().assign(flag=lambda d: d["dose"] > 4)
FORMULA = "y ~ treat * x + site + flag + log(dose) + I(sex == 'm')"
CLEAN = fit_ar1(DATA, FORMULA)
TABLES = {
    "polars": pl.from_pandas,
    "polars categorical": lambda d: pl.from_pandas(d).cast({"site": pl.Categorical}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"site": pl.Enum(["east", "north", "west"])}),
    "arrow": pa.Table.from_pandas,
    "arrow dictionary": lambda d: pa.table(d).set_column(
        5, "site", pa.array(d["site"]).dictionary_encode()
    ),
    "arrays": lambda d: {name: column.to_numpy() for name, column in d.items()},
    "lists": lambda d: d.to_dict("list"),
    "series": dict,
    "dicts": lambda d: d.to_dict(),
    "polars series": lambda d: pl.from_pandas(d).to_dict(),
    "records": lambda d: d.to_records(index=False),
    "xarray rows": lambda d: d.to_xarray(),
    "xarray grid": lambda d: d.set_index(["id", "visit"]).to_xarray().assign(other=("k", [1, 2])),
    "index levels": lambda d: d.set_index(["id", "visit"]),
    "text index": lambda d: d.set_axis(d["sex"].to_numpy()),
    "objects": lambda d: d.astype(object),
    "nullable": lambda d: d.convert_dtypes(),
    "arrow dtypes": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "python strings": lambda d: d.astype({"site": "string[python]"}),
    "categories": lambda d: d.astype(dict.fromkeys(["id", "visit", "site", "sex"], "category")),
    "small integers": lambda d: d.astype({"id": "uint8", "visit": "int8", "treat": "uint16"}),
    "sparse": lambda d: d.astype({"treat": pd.SparseDtype(int, 0), "x": pd.SparseDtype(float)}),
    "polars 128-bit": lambda d: pl.from_pandas(d).with_columns(
        pl.col("treat").cast(pl.Int128),
        pl.col("id").cast(pl.Int128) * 10**20,
        unused=pl.col("count").cast(pl.Int128),
    ),
    "arrow arrays": lambda d: {name: pa.array(column) for name, column in d.items()},
    "decimals": lambda d: d.assign(dose=d["dose"].astype(str).map(Decimal)),
    "arrow decimals": lambda d: pl.from_pandas(d).cast({"dose": pl.Decimal(9, 2)}),
}


@pytest.mark.parametrize("convert", TABLES.values(), ids=TABLES)
def test_any_table_fits_and_predicts(convert):
    result = fit_ar1(convert(DATA), FORMULA)
    assert_same(result, CLEAN)
    assert terms(result) == terms(CLEAN)
    assert_allclose(CLEAN.predict(convert(DATA[:10])), CLEAN.predict(DATA[:10]))
    assert_allclose(result.predict(DATA[:10]), CLEAN.predict(DATA[:10]))


@pytest.mark.parametrize("name", ["polars", "polars enum", "arrow", "lists", "objects", "nullable"])
def test_wholly_empty_rows(name):
    result = fit_ar1(TABLES[name](DATA.reindex([-1, *range(150), -2, *range(150, 302)])), FORMULA)
    assert_same(result, CLEAN)
    assert (terms(result), result.n_dropped) == (terms(CLEAN), 4)


def test_nan_in_polars_and_blank_text_are_missing():
    data = pl.from_pandas(with_value(DATA, "site", [1, 2], " "))
    data = data.with_columns(x=pl.Series(np.where(DATA.index == 9, np.nan, DATA["x"])))
    assert_same(fit(data, FORMULA), fit(DATA.drop([1, 2, 9]), FORMULA))


@pytest.mark.parametrize("dtype", ["int16", "Int16", "int16[pyarrow]"])
def test_small_integers_do_not_wrap(dtype):
    data = DATA.assign(year=2015 + DATA["visit"], age=20 + DATA["id"])
    formula = "y ~ I(year**2) + year:age"
    assert_same(fit(data.astype({"year": dtype, "age": "int8"}), formula), fit(data, formula))


WEEKS = pd.Timestamp("2024-03-11") + pd.to_timedelta(7 * DATA["visit"], "D")
TIMES = {
    "dates": WEEKS,
    "across a clock change": WEEKS.dt.tz_localize("Europe/Paris"),
    "date objects": WEEKS.dt.date,
    "arrow dates": WEEKS.astype("date32[pyarrow]"),
    "categorical dates": WEEKS.astype("category"),
    "durations": WEEKS - WEEKS[0],
    "months": pd.Series(pd.period_range("2024-01", periods=5, freq="M")[DATA["visit"] - 1]),
    "rounded tenths": np.where(DATA["treat"], DATA["visit"] * 0.1, DATA["visit"] / 10),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_times_of_any_type(times):
    data = DATA.assign(visit=pd.Series(times).mask(DATA.index == 7))
    assert_same(fit_ar1(data[::-1]), fit_ar1(DATA.drop(7)))


def test_a_polars_enum_beside_the_data_keeps_its_order():
    times = pl.Series(np.tile(list("cabed"), 60), dtype=pl.Enum(list("cabed")))
    assert_same(fit_ar1(DATA, time=times), fit_ar1(DATA))


def test_unusable_columns():
    assert_refused("x holds lists", pl.from_pandas(DATA).with_columns(x=pl.concat_list("site")))
    assert_refused("holds dates.*days or years", DATA.assign(x=WEEKS))
    assert_refused("holds dates or durations", DATA.assign(x=WEEKS - WEEKS[0]))
    assert_refused("x holds complex", DATA.assign(x=1j))
    assert_refused(r"x holds lists.*\[1\]", DATA.assign(x=[[1]] * 300))
    assert_refused("2 columns named 'x'", pd.concat([DATA, DATA["x"]], axis=1))
    assert_refused("'visit' holds inf", with_value(DATA, "visit", 0, np.inf), time="visit")
    assert_refused("too large to square", DATA.assign(x=1e200 * DATA["x"]))


def test_unusable_tables():
    assert_refused("is a Series, but must be", pl.Series([1]))
    assert_refused(r"LazyFrame.*\.collect\(\)", pl.from_pandas(DATA).lazy())
    assert_refused("is a ndarray, but must be", DATA.to_numpy())
    assert_refused("'y' has 2, 'x' has 1", {"y": [1, 2], "x": [1]})
    assert_refused("No rows are left", DATA[:0])
    assert_refused("No rows are left of the 300 given: x missing in 300", DATA.assign(x=None))
    assert_refused("zero weight in 300", DATA, weights=np.zeros(300))
    assert_refused(
        "x is missing in 1 row.*index 4", with_value(DATA, "x", 4, np.nan), missing="raise"
    )


PARTS = DATA.assign(ward=DATA["id"] // 7, bed=(DATA["id"] % 7).astype(str))
PARTS = with_value(PARTS, "ward", 0, np.nan)
TEXT_IDS = [np.nan, *DATA["id"].map("{:04}".format)[1:]]
GROUPS = {
    "names": ["ward", "bed"],
    "frame": PARTS[["ward", "bed"]],
    "arrays": [PARTS["ward"], PARTS["bed"].to_numpy()],
    "list with leading zeros": TEXT_IDS,
    "polars": pl.Series([None, *TEXT_IDS[1:]]),
    "masked": np.ma.masked_array(DATA["id"], DATA.index == 0),
    "beyond 2**53": pd.array([None, *(2**60 + DATA["id"][1:])], "Int64"),
    "list beyond 2**53": [None, *(2**60 + each for each in DATA["id"].tolist()[1:])],
    "objects beyond 2**53": pd.Series([None, *(2**60 + DATA["id"][1:])], dtype=object),
    "beyond 2**64": [None, *(10**20 + each for each in DATA["id"].tolist()[1:])],
}


@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
def test_groups_in_any_form(groups):
    assert_same(fit(PARTS, groups=groups), fit(DATA[1:]))


@pytest.mark.parametrize("ids", [1e17 + DATA["id"], np.float32(1e8 + DATA["id"])], ids=["64", "32"])
def test_ids_that_floats_have_merged(ids):
    assert_refused("ids in 'id'.*clusters may have merged.*dtype=str", DATA.assign(id=ids))


@pytest.mark.parametrize("role", ["groups", "time", "weights", "offset", "exposure"])
def test_arrays_must_match_the_rows(role):
    assert_refused(rf"{role} has the shape \(299,\).*300 rows", DATA, **{role: np.ones(299)})
    assert_refused("index in another order", DATA, **{role: DATA["dose"][::-1]})
    assert_refused("no column 'dos'. Did you mean 'dose'", DATA, **{role: "dos"})


def test_exposure_and_weights_must_be_usable():
    assert_refused("exposure count is infinite.*count = 0", DATA, exposure="count")
    assert_refused("site must hold numbers", DATA, weights="site")
    assert_refused("dose is infinite", with_value(DATA, "dose", 0, np.inf), weights="dose")


@pytest.mark.parametrize("role", ["weights", "offset", "exposure"])
def test_a_missing_value_in_any_role_drops_the_row(role):
    result = fit(with_value(DATA, "dose", 3, np.nan), **{role: "dose"})
    assert_same(result, fit(DATA.drop(3), **{role: "dose"}))
    assert "dose missing" in str(result)


@pytest.mark.parametrize(
    ("levels", "formula", "message"),
    [
        (100_000, "y ~ C(id)", r"C\(id\) makes 99,999 columns.*5,000.*groups"),
        (100, "y ~ C(id):C(other)", "9,999 columns"),
        (4_500, "y ~ C(id)", r"500,000 rows by 4,500 columns is past the limit.*C\(id\)"),
    ],
)
def test_size_limits_refuse_before_allocating(levels, formula, message):
    rows = np.arange(500_000)
    data = pd.DataFrame({"id": rows % levels, "other": rows // 5_000, "y": np.sin(rows)})
    tracemalloc.start()
    try:
        assert_refused(message, data, formula)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60e6


def saved(data):
    file = io.BytesIO()
    data.to_parquet(file)
    return file


@pytest.mark.parametrize(
    "load",
    [
        pa.Table.from_pandas,
        lambda data: pq.read_table(saved(data)),
        lambda data: pd.read_parquet(saved(data), dtype_backend="pyarrow"),
    ],
    ids=["table", "parquet", "pyarrow backend"],
)
def test_arrow_keeps_the_order_that_pandas_saved(load):
    status = pd.Categorical.from_codes(DATA["event"], ["well", "ill"])
    data = DATA.assign(site=pd.Categorical(DATA["site"], ["west", "east", "north"]), status=status)
    result = fit(load(data), "status ~ site", family="binomial")
    assert terms(result) == ["Intercept", "site[T.east]", "site[T.north]"]
    assert_same(result, fit(data, "event ~ site", family="binomial"))


def test_the_order_of_appearance_does_not_pick_the_event():
    status = pl.Series(np.where(DATA["event"] == DATA["event"][0], "well", "ill"))
    data = pl.from_pandas(DATA).with_columns(status=status.cast(pl.Categorical))
    assert_refused("'ill', 'well', and it is not clear", data, "status ~ x", family="binomial")


def joined(first, second, column="id"):
    """As from two files, which were read with different types."""
    early = DATA["visit"] < 3
    values = DATA[column].map(first).astype(object).where(early, DATA[column].map(second))
    return DATA.assign(**{column: values})


@pytest.mark.parametrize(("first", "second"), [(float, str), (int, str), (int, "{}.0".format)])
def test_a_number_and_its_text_are_one_label(first, second):
    assert_same(fit(joined(first, second)), fit(DATA))
    result = fit(joined(first, second, "treat"), "y ~ C(treat) + x")
    assert terms(result) == ["Intercept", "C(treat)[T.1]", "x"]
    assert_same(result, fit(DATA))


def test_other_spellings_of_an_id_are_refused():
    assert_refused("id holds both the number 1 and the text '001'", joined(int, "{:03}".format))
    assert_refused("id has both '1' and '1.0'.*split", joined(str, "{}.0".format))
    assert_same(fit(joined("1.{}".format, "1.{}".format)), fit(DATA))  # 1.1 is not 1.10.
