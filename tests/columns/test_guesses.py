"""Text that is numbers, and text that is labels."""

import re

import numpy as np
import pytest
from small_trial import assert_refused, assert_same, fit, terms, trial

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
def test_numbers_are_a_factor_only_on_request(labels):
    data = labelled(labels)
    assert_refused(r"'g' holds numbers as text.*C\(g\)", data, "y ~ g")
    asked = fit(data, "y ~ C(g)")
    assert len(asked.params) == len(labels)
    assert_same(fit(data.astype({"g": "category"}), "y ~ g"), asked)


@pytest.mark.parametrize("labels", [["0", "1", "."], ["01", "02", "."]])
def test_a_dot_among_numbers(labels):
    assert_refused("'g' holds numbers as text", labelled(labels), "y ~ g")
    assert_refused("has the label '.'", labelled(labels), "y ~ C(g)")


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
