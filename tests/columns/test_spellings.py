"""Labels that are spelt in two ways, or that stand for no value."""

import string

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from panels import panel

import gee

DATA = panel(0, 40, 4, 0, "gaussian").sort_values(["id", "t"], ignore_index=True)
DATA["g"] = np.where(DATA["id"] % 2, "active", "placebo")
VISITS = {"groups": "id", "time": "t"}
STRAYS = {"Active ": "'Active '", "n/a": "label 'n/a'.*missing"}


def fit(formula, data, **options):
    return gee.fit(formula, data, **VISITS | options)


def with_stray(label):
    return DATA.assign(g=DATA["g"].mask(DATA["id"].isin([1, 3, 5]), label))


def labelled(labels):
    return DATA.assign(g=np.resize(labels, len(DATA)))


USES = {
    "factor": lambda d: fit("y ~ g", d),
    "category": lambda d: fit("y ~ C(g)", d.astype({"g": "category"})),
    "comparison": lambda d: fit("y ~ I(g == 'active')", d),
    "method": lambda d: fit("y ~ g.str.startswith('a')", d),
    "variable": lambda d, wanted="active": gee.fit("y ~ I(g == wanted)", d, **VISITS),
    "lag": lambda d: fit("y ~ lag(g == 'active')", d),
    "event": lambda d: fit("I(g == 'active') ~ x", d, family="binomial"),
    "nominal": lambda d: fit("g ~ x", d, family="nominal"),
    "absorbed": lambda d: fit("y ~ x | g", d),
    "dispersion": lambda d: fit("y ~ x", d, dispersion="~ g"),
    "strata": lambda d: fit("y ~ x", d, strata="g"),
    "crossed": lambda d: fit("y ~ x", d, groups=gee.Crossed("id", "g")),
    "nested": lambda d: fit("y ~ x", d, corr=gee.Nested("g")),
    "treatment": lambda d: fit("y ~ x", d, weights=gee.Propensity("g ~ id")),
    "mmrm": lambda d: gee.mmrm("y ~ C(t)", d, by="g", **VISITS),
    "missingness": lambda d: gee.missingness(d, "y", by="g", **VISITS),
    "over": lambda d: fit("y ~ x", d).means(over="g"),
    "population": lambda d: fit("y ~ x", d).means(population="g == 'active'"),
    "plot": lambda d: fit("y ~ x", d).plot("trajectories", by="g", ax=Figure().subplots()),
    "new data": lambda d: fit("y ~ I(g == 'active')", DATA).predict(d),
    "dask": lambda d: fit("y ~ I(g == 'active')", dd.from_pandas(d.iloc[::-1], 2, sort=False)),
}


@pytest.mark.parametrize("label", STRAYS)
@pytest.mark.parametrize("use", USES)
def test_a_stray_label_is_refused_wherever_it_is_used(use, label):
    with pytest.raises(gee.DataError, match=STRAYS[label]):
        USES[use](with_stray(label))


@pytest.mark.parametrize("formula", ["y ~ g", "y ~ I(g == 'active')"])
def test_spellings_in_different_partitions(formula):
    data = DATA.assign(g=DATA["g"].mask(DATA.index >= 80, DATA["g"].str.title()))
    with pytest.raises(gee.DataError, match="'Active'"):
        fit(formula, dd.from_pandas(data, 2))


@pytest.mark.parametrize("width", [1, 4])
@pytest.mark.parametrize("odd", ["S2", "s2 ", ".", "n/a", "NA", "?", "-", "Unknown", "nan"])
def test_odd_ids_are_refused(width, odd):
    ids = "s" + (DATA.index * width // 4).astype(str)
    data = DATA.assign(id=ids.where(DATA.index >= 2, odd))
    for ask in (lambda: fit("y ~ x", data), lambda: gee.missingness(data, "y", **VISITS)):
        with pytest.raises(gee.DataError, match=r"^id has") as caught:
            ask()
        assert repr(odd) in str(caught.value)


@pytest.mark.parametrize("odd", ["v1 ", "n/a"])
def test_odd_visits_are_refused(odd):
    data = DATA.assign(t=("v" + DATA["t"].astype(str)).mask(DATA.index == 0, odd))
    with pytest.raises(gee.DataError, match=f"^t has .*{odd!r}"):
        fit("y ~ x", data, corr="unstructured")


@pytest.mark.parametrize("others", [0, 120])
def test_an_accent_stored_in_two_ways(others):
    data = labelled(["Zo\u00e9", "Zoe\u0301", *(f"s{number}" for number in range(others))])
    with pytest.raises(gee.DataError, match="g has labels that differ"):
        gee.fit("y ~ x", data, groups="g")


def test_a_factor_with_many_levels():
    sites = [f"s{number}" for number in np.arange(3_000) // 10]
    data = pd.DataFrame({"site": ["S1", *sites[1:]], "y": np.arange(3_000) % 7})
    with pytest.raises(gee.DataError, match="'S1', 's1'"):
        gee.fit("y ~ site", data, groups=np.arange(3_000) // 2)


@pytest.mark.parametrize("dtype", [object, "string", "category", pd.ArrowDtype(pa.string())])
def test_a_label_misspelt_in_a_population(dtype):
    result = fit("y ~ g", DATA.astype({"g": dtype}))
    with pytest.raises(gee.DataError, match="g is tested for 'Active', but it holds 'active'"):
        result.means(population="g != 'Active'")


@pytest.mark.parametrize("holder", [list, tuple, set, np.array, pd.Series])
def test_a_population_of_the_labels_in_a_variable(holder):
    result = fit("y ~ g", DATA)
    left_out = holder(["active"])
    placebo = DATA.query("g == 'placebo'")["y"].mean()
    assert_allclose(result.means(population="g not in @left_out").params, placebo)
    left_out = holder(["Active"])  # noqa: F841
    with pytest.raises(gee.DataError, match="g is tested for 'Active', but it holds 'active'"):
        result.means(population="g not in @left_out")


@pytest.mark.parametrize(
    "term",
    [
        "g.isin(['Active', 'other'])",
        "g.isin({'Active', 'other'})",
        "g.isin(labels)",
        "g.isin([label, 'other'])",
        "np.isin(g, labels)",
        "g.ne('Active')",
        "I((g == label) | (t == 0))",
    ],
)
def test_a_label_misspelt_in_the_formula(term):
    label = "Active"
    labels = [label, "other"]  # noqa: F841
    with pytest.raises(gee.DataError, match="g is tested for 'Active', but it holds 'active'"):
        gee.fit(f"y ~ {term}", DATA, **VISITS)


@pytest.mark.parametrize(
    ("label", "term"),
    [
        ("Active ", "I(g.str.strip().str.lower() == 'active')"),
        ("Active ", "g.isin(['active', 'Active '])"),
        ("Active ", "I(g != 'placebo')"),
        ("n/a", "g.isin(['active', 'n/a'])"),
    ],
)
def test_code_that_allows_for_them_gives_the_clean_result(label, term):
    expected = fit("y ~ I(g == 'active')", DATA)
    assert_allclose(fit(f"y ~ {term}", with_stray(label)).params, expected.params)


@pytest.mark.parametrize("label", STRAYS)
def test_a_category_whose_rows_were_dropped_does_no_harm(label):
    data = with_stray(label).astype({"g": "category"}).query("g != @label")
    assert_allclose(fit("y ~ g", data).params[1], -fit("y ~ I(g == 'active')", data).params[1])


@pytest.mark.parametrize(
    "labels",
    [
        ["AA", "Aa", "aa"],
        ["AABB", "AaBb", "aabb"],
        ["+", "++", "-"],
        ["-", "1+", "2+"],
        ["AS", "EU", "NA"],
        ["APAC", "EMEA", "NA"],
        ["null", "present"],
        ["Ca", "K", "Na"],
        ["missing", "none", "unknown"],
    ],
)
def test_labels_that_only_look_stray(labels):
    data = labelled(labels)
    means = data.groupby("g")["y"].mean()
    assert_allclose(fit("y ~ 0 + g", data).params, means)
    assert_allclose(fit(f"y ~ 0 + I(g == {labels[0]!r})", data).params, means.iloc[0])


@pytest.mark.parametrize(
    "labels", [["18-64", "65+", "-"], ["Asia", "Europe", "NA"], ["absent", "present", "NULL"]]
)
def test_codes_among_labels_that_do_not_explain_them(labels):
    with pytest.raises(gee.DataError, match=f"has the label {labels[-1]!r}"):
        fit("y ~ C(g)", labelled(labels))


@pytest.mark.parametrize("serial", ["0q", "qQ"])
def test_case_sensitive_ids(serial):
    ends = [first + last for first in serial for last in string.ascii_letters]
    ids = "001D000000IQH" + pd.Series(np.resize(ends, len(DATA)))
    expected = gee.fit("y ~ x", DATA, groups=DATA.index % len(ends))
    assert_allclose(gee.fit("y ~ x", DATA, groups=ids).se, expected.se)
    for slip in (ids.str.lower(), ids + " "):
        with pytest.raises(gee.DataError, match="differ only in case"):
            gee.fit("y ~ x", DATA, groups=ids.mask(DATA.index >= len(ends), slip))


def test_listed_levels_are_taken_as_meant():
    data = labelled(["B", "b", "n/a"])
    result = fit("y ~ 0 + C(g, levels=['B', 'b', 'n/a'])", data)
    assert_allclose(result.means("g").params, data.groupby("g")["y"].mean())
    absorbed = fit("y ~ x | C(g, levels=['B', 'b', 'n/a'])", data)
    assert_allclose(absorbed.params, fit("y ~ x | g", labelled(["A", "B", "C"])).params)
    with pytest.raises(gee.DataError, match="'GG', 'gg'"):
        fit("y ~ g", labelled(["AA", "AG", "GG", "gg"]))


def test_a_stratum_may_be_unknown():
    renamed = DATA.assign(g=DATA["g"].replace("placebo", "unknown"))
    pd.testing.assert_frame_equal(*(fit("y ~ x", d, strata="g").tidy() for d in (DATA, renamed)))
