"""Saved files and random mess end in the clean result or in a GEEError that names the cause."""

import contextlib
import io
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_refused, assert_same, fit_ar1, terms, trial, with_value

import gee

DATA = trial(30)
FORMULA = "y ~ treat + x + site + log(dose)"
GAPPY = with_value(DATA, "x", [4, 17], np.nan)
CLEAN = fit_ar1(GAPPY, FORMULA)
CSV = GAPPY.to_csv(index=False)


def read(text, **options):
    return pd.read_csv(io.BytesIO(text.encode()), **options)


def workbook(data, **options):
    file = io.BytesIO()
    data.to_excel(file, **{"index": False} | options)
    return pd.read_excel(file)


READABLE = {
    "Windows": lambda: read("\ufeff" + CSV.replace("\n", "\r\n")),
    "row numbers": lambda: read(GAPPY.to_csv()),
    "quoted": lambda: read(GAPPY.to_csv(index=False, quoting=1)),
    "empty rows and columns": lambda: read(CSV.replace("\n", ",,\n") + ",,,,,,,,,,,\n" * 3),
    "NA": lambda: read(GAPPY.to_csv(index=False, na_rep="NA")),
    "note below": lambda: read(CSV + "\nExported on Monday\n"),
    "blank lines kept": lambda: read(CSV + "\n\n", skip_blank_lines=False),
    "European": lambda: read(GAPPY.to_csv(sep=";", decimal=","), sep=";", decimal=","),
    "workbook": lambda: workbook(GAPPY, na_rep="#N/A"),
}
UNREADABLE = {
    "separated by ';'": lambda: read(GAPPY.to_csv(index=False, sep=";")),
    "separated by ';'.*sep=": lambda: read(GAPPY.to_csv(index=False, sep=";", quoting=1)),
    r"separated by '\\t'": lambda: read(GAPPY.to_csv(index=False, sep="\t")),
    "numbers as text.*decimal=": lambda: read(GAPPY.to_csv(sep=";", decimal=","), sep=";"),
    r"'x' holds numbers as text.*'\.'": lambda: read(GAPPY.to_csv(na_rep=".")),
    "'x' holds numbers as text.*'n.a.'": lambda: workbook(GAPPY, na_rep="n.a."),
    "numbers as text.*'visit'": lambda: read(CSV + CSV),
    "'Trial 7'.*header=": lambda: read("Trial 7,,,,,,,,,\n" + CSV),
    "Unnamed: 1.*header=": lambda: workbook(GAPPY, startrow=2),
    "no column 'id'.*'1.1'.*header=": lambda: read(CSV.partition("\n")[2]),
    "spaces around the names": lambda: read(CSV.replace(",", ", ")),
    "id = 'Total'.*Drop it": lambda: read(CSV + "Total,450,75,3.1,750,,,41,80,190\n,,,,,,,,,\n"),
    "Did you mean 'ID'": lambda: read(CSV.upper()),
}


@pytest.mark.parametrize("load", READABLE.values(), ids=READABLE)
def test_saved_files_give_the_clean_result(load):
    assert_same(fit_ar1(load(), FORMULA), CLEAN)


@pytest.mark.parametrize("message", UNREADABLE)
def test_misread_files_explain_themselves(message):
    assert_refused(message, UNREADABLE[message](), FORMULA, corr="ar1", time="visit")


def test_merged_cells_do_not_silently_lose_visits():
    data = workbook(GAPPY.set_index(["id", "visit"]), index=True)
    assert_refused("id.*first row of each.*ffill", data, FORMULA, corr="ar1", time="visit")
    assert_same(fit_ar1(data.assign(id=data["id"].ffill()), FORMULA), CLEAN)


USED = ["id", "visit", "treat", "x", "site", "dose", "y"]


def retype(column, rng):
    """The same values in another dtype."""
    choices = [column, column.astype(object), column.convert_dtypes()]
    choices.append(column.convert_dtypes(dtype_backend="pyarrow"))
    if column.name in ("id", "visit", "site"):
        choices.append(column.astype("category"))
    return choices[rng.integers(len(choices))]


def disguise(data, rng):
    """The same study, shuffled, padded with empty rows, reindexed and retyped."""
    data = data.reindex(rng.permutation(len(data) + rng.integers(3)))
    data = pd.DataFrame({name: retype(data[name], rng) for name in USED})
    return data.set_axis(rng.integers(0, 9, len(data))) if rng.random() < 0.5 else data


@pytest.mark.parametrize("seed", range(40))
def test_harmless_mess_gives_the_clean_result(seed):
    rng, data = np.random.default_rng(seed), DATA
    for name in rng.choice(USED, 3):
        data = with_value(data, name, rng.choice(len(data), 3), np.nan)
    formula = rng.choice(
        [FORMULA, "y ~ site * center(x) + treat:dose", "y ~ C(visit) + poly(x, 2)"]
    )
    corr = str(rng.choice(["independence", "exchangeable", "ar1", "car1", "toeplitz"]))
    used = [name for name in USED if name in f"{formula} id visit"]
    expected = fit_ar1(data.dropna(subset=used), formula, corr=corr)
    messy = disguise(data, rng)
    messy = pl.from_pandas(messy) if seed % 4 == 0 else messy
    result = fit_ar1(messy, formula, corr=corr)
    assert_same(result, expected)
    assert terms(result) == terms(expected)
    assert_allclose(result.predict(messy), expected.predict(messy), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("seed", range(40))
def test_a_spoiled_number_is_dropped_or_refused(seed):
    rng = np.random.default_rng(seed)
    name, rows = str(rng.choice(USED[1:4] + USED[5:])), rng.choice(len(DATA), 2)
    spoiled = [".", "", " ", "1,5", "<5", "n/a", "?", "12 ", "high", np.inf, -np.inf, None, pd.NA]
    value = spoiled[seed % len(spoiled)]
    data = DATA.astype({name: object})
    data.loc[rows, name] = value
    try:
        result = fit_ar1(data, FORMULA)
    except gee.DataError as error:
        assert name in str(error)
    else:
        assert_same(result, fit_ar1(DATA.drop(rows), FORMULA))


JUNK = [
    [0], [1, 2], [np.nan], [None, "a"], ["a", "b", "A"], [True, None, False], [np.inf, 1.0],
    [1e300, -1e300, 1], [1e-300, 0], ["", " "], ["1", 2, 3.5], [2**63, 1], [-1, 0, 1], [b"a", b"b"],
    [pd.Timestamp("2024-01-01"), pd.NaT, pd.Timestamp("2024-02-01")], [pd.Timedelta(1), None],
    [pd.Timestamp("2024-01-01", tz="UTC"), pd.Timestamp("2024-01-01")], [(1, 2), (3,)], [{}, []],
    pd.Categorical([None], ["a"]), pd.Categorical([1, "a"]), pd.Categorical([0.5, 2, None]),
    pd.cut([1, 5, 9], 3), pd.array([1, None], "UInt8"), np.float16([1, 2, 3]),
]  # fmt: skip
FORMULAS = [
    "y ~ x * site", "event ~ C(x) + treat", "count ~ lag(x) + offset(dose)", "y ~ bs(x, df=4)",
    "cbind(count, event) ~ I(x > 0)", "site ~ scale(x)", "y ~ 0 + treat:x", "event ~ lag(site)",
]  # fmt: skip


def spoil(data, rng):
    data = data[: rng.choice([1, 2, 7, 150, 150, 150])].copy()
    for name in rng.choice(data.columns, rng.integers(1, 3)):
        junk = pd.Series(JUNK[rng.integers(len(JUNK))])
        data[name] = junk.array.take(rng.integers(len(junk), size=len(data)))
    return data


@pytest.mark.parametrize("seed", range(20))
def test_junk_ends_in_finite_estimates_or_a_gee_error(seed):
    rng, fitted = np.random.default_rng(seed), 0
    families = {"y": "gaussian", "count": "poisson", "site": "nominal"}
    for formula in FORMULAS * 3:
        options = {
            "family": families.get(formula.split()[0], "binomial"),
            "corr": str(rng.choice(["independence", "exchangeable", "ar1", "car1"])),
            "weights": rng.choice([None, "dose"]),
        }
        with warnings.catch_warnings(), contextlib.suppress(gee.GEEError):
            warnings.simplefilter("ignore", gee.GEEWarning)
            result = fit_ar1(spoil(DATA, rng), formula, **options)
            fitted += 1
            assert np.isfinite(result.params).all()
            result.predict()
            result.predict(spoil(DATA, rng))
    assert fitted
