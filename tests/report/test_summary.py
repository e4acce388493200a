"""The summary, as text and as HTML."""

import lxml.html
import numpy as np
import pandas as pd

import gee
from gee.report.summary import summarize

DATA = gee.datasets.load("respiratory")


def test_numbers_of_any_size_line_up_on_the_point():
    values = [0.0, -0.5, 0.00123, 123456.7, 1e-9, -2.5e12, 12.3]
    table = pd.DataFrame({"": list("abcdefg"), "estimate": values})
    summary = summarize("Title", {}, table, [])
    lines = summary.splitlines()[-len(values) :]
    assert len({line.index(".") for line in lines}) == 1
    np.testing.assert_allclose([float(line.split()[1]) for line in lines], values, rtol=1e-6)
    cells = [row[1].text for row in lxml.html.fromstring(summary.html).find(".//tbody")]
    assert len({len(cell) - cell.index(".") for cell in cells}) == 1


def test_undefined_numbers():
    table = pd.DataFrame({"": ["a", "b"], "df": [np.nan, np.inf], "p": [np.nan, 1e-9]})
    lines = summarize("Title", {}, table, []).splitlines()[-2:]
    assert [line.split() for line in lines] == [["a", "NaN", "NaN"], ["b", "inf", "<0.0001"]]


def test_text_and_html_say_the_same():
    data = DATA.assign(treat=DATA["treat"].cat.rename_categories(["a & b", "<b>"]))
    result = gee.fit("outcome ~ treat", data, groups="subject", corr="exchangeable", cov="kc")
    page = lxml.html.fromstring(result._repr_html_())
    words = [word for word in repr(result).split() if set(word) != {"-"}]
    assert " ".join(page.itertext()).split() == words
    assert "treat[T.<b>]" in words and page.find(".//b") is None


def test_headings_follow_the_scale_and_the_distribution():
    result = gee.fit("outcome ~ treat", DATA, groups="subject", family="binomial", cov="robust")
    assert "exp(estimate) SE (log) z p 90% low" in " ".join(result.summary(0.9, True).split())
    assert "SE t df p" in " ".join(result.with_cov("kc").summary().split())
    assert "SE 95% low" in " ".join(result.means("treat").summary().split())
