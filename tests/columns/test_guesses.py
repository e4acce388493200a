"""Text that is numbers, and text that is labels."""

import re

import numpy as np
import pytest
from small_trial import assert_refused, assert_same, fit, fit_ar1, terms, trial, with_value

import gee

DATA = trial()


def labelled(labels):
    return DATA.assign(g=np.resize(labels, len(DATA)))


@pytest.mark.parametrize(
    "labels",
    [
        ["<18", "18-64", "65+"],
        [f"{age}-{age + 4}" for age in range(0, 90, 5)] + ["90+"],
        ["0", "1", "2", "3+"],
        ["0", "1-5"],
        ["1", "2", "3 or more"],
        ["<5", ">=5"],
        ["placebo", "10 mg", "20 mg"],
        ["5mg", "10mg"],
        ["001", "002", "010", "120"],
        [f"{year}{stream}" for year in range(1, 8) for stream in "AB"],
        [f"S{number}" for number in range(20)],
        ["2019/20", "2020/21"],
        ["none", "some"],
        ["+", "-"],
    ],
    ids=lambda labels: labels[1],
)
def test_labels_are_a_factor(labels):
    result = fit(labelled(labels), "y ~ g")
    assert terms(result)[1:] == [f"g[T.{label}]" for label in sorted(labels)[1:]]


@pytest.mark.parametrize(
    "labels",
    [
        ["1", "2", "3"],
        ["0", "1", "."],
        ["01", "02", "."],
        ["1,5", "2,25"],
        ["1,200", "950"],
        ["1\u00a0200", "1\u00a0300"],
        ["$10", "$12.50"],
        ["12%", "7.5%"],
        ["−1", "−2"],
        ["'1", "'2"],
        ["1", "2", "refused"],
        ["<5", "<10", "12"],
        [f"{kilos} kg" for kilos in range(50, 80)],
    ],
    ids=lambda labels: labels[-1],
)
@pytest.mark.filterwarnings("ignore:.*has the label '.'")
def test_numbers_are_a_factor_only_on_request(labels):
    data = labelled(labels)
    assert_refused(r"'g' holds numbers as text.*C\(g\)", data, "y ~ g")
    asked = fit(data, "y ~ C(g)")
    assert len(asked.params) == len(labels)
    assert_same(fit(data.astype({"g": "category"}), "y ~ g"), asked)


@pytest.mark.parametrize(
    "term",
    ["log(g)", "I(g * 2)", "I(g > 1)", "I(g == 1)", "center(g)", "offset(g)", "lag(g)", "g:x"],
)
def test_numbers_as_text_inside_code(term):
    assert_refused("holds numbers as text", labelled(["1", "2", "3"]), f"y ~ {term}")


def test_dates_as_text():
    data = labelled([f"2024-01-{day:02}" for day in range(1, 29)])
    assert_refused("'g' holds dates as text.*to_datetime", data, "y ~ g")
    assert_refused("'g' holds text.*to_datetime", data, time="g", corr="ar1")


def test_remedies_quote_the_column():
    data = labelled(["1", "2"]).rename(columns={"g": "dose (mg)"})
    assert_refused(re.escape("C(`dose (mg)`)"), data, "y ~ `dose (mg)`")


def test_genotypes_are_kept_apart_with_a_warning():
    with pytest.warns(gee.GEEWarning, match="g has labels that differ.*'AA', 'Aa', 'aa'"):
        result = fit(labelled(["AA", "Aa", "aa"]), "y ~ g")
    assert terms(result) == ["Intercept", "g[T.Aa]", "g[T.aa]"]
    assert "'Aa'" in str(result)


@pytest.mark.parametrize("formula", ["y ~ C(g)", "y ~ I(g == 'case')", "I(g == 'case') ~ x"])
def test_stray_spaces_warn_wherever_the_labels_are_used(formula):
    with pytest.warns(gee.GEEWarning, match="'case', 'case '"):
        fit(labelled(["case", "control", "case "]), formula)


@pytest.mark.parametrize("subjects", [60, 150])
@pytest.mark.parametrize(("odd", "message"), [("S1", "'S1', 's1'"), (".", "label '.'.*missing")])
def test_odd_ids_warn(subjects, odd, message):
    data = trial(subjects)
    data = with_value(data.assign(id="s" + data["id"].astype(str)), "id", 0, odd)
    with pytest.warns(gee.GEEWarning, match=f"^id has .*{message}"):
        assert fit(data).n_groups == subjects + 1


@pytest.mark.parametrize("others", [0, 120])
def test_an_accent_stored_in_two_ways_warns(others):
    data = labelled(["Zo\u00e9", "Zoe\u0301", *(f"s{number}" for number in range(others))])
    with pytest.warns(gee.GEEWarning, match="g has labels that differ"):
        assert fit(data, "y ~ x", groups="g", corr="independence").n_groups == others + 2


def test_a_label_misspelt_in_the_formula_warns():
    with pytest.warns(gee.GEEWarning, match=r"site is never 'East'\. Did you mean 'east'"):
        fit(DATA, "y ~ site.isin(['East', 'west'])")


def test_odd_visit_labels_warn():
    data = with_value(DATA.assign(visit="v" + DATA["visit"].astype(str)), "visit", 0, "v1 ")
    with pytest.warns(gee.GEEWarning) as caught:
        fit_ar1(data, corr="unstructured")
    assert "'v1', 'v1 '" in str(caught[0].message)
