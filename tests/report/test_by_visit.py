"""Means beside their contrasts, the table of tests, and warnings in tables."""

import pickle

import docx
import lxml.html
import numpy as np
import pandas as pd
import pytest
from panels import panel
from specimens import one_cluster_alone

import gee

DATA = panel(clusters=60, visits=3).assign(secret="unused")


def fit(formula="y ~ arm * C(t) + x", data=DATA, **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t"} | options)


def counts(means):
    table = gee.table(means, means.contrast()).tidy()
    return table["n"].dropna().tolist() if "n" in table else None


def test_a_row_for_each_visit():
    means = fit().means("arm", by="t")
    differences = means.contrast(adjust="holm").test(-0.2, "greater")
    ratios = means.contrast(effect="ratio")
    labels = {"t": "Visit", ("t", 3): "Week 12", "drug": "Drug"}
    table = gee.table(means, differences, ratios, labels=labels, digits=3)
    last = table.to_frame().loc["Week 12"]
    seen = DATA[DATA["t"] == 3]["arm"].value_counts()
    control, drug = means.tidy()[-2:].itertuples()
    gap = differences.tidy().iloc[-1]
    assert last[:6].to_dict() == {
        "control: n": str(seen["control"]),
        "control: Mean (SE)": f"{control.estimate:.3f} ({control.std_error:.3f})",
        "Drug: n": str(seen["drug"]),
        "Drug: Mean (SE)": f"{drug.estimate:.3f} ({drug.std_error:.3f})",
        "Drug - control: Difference (95% CI)": (
            f"{gap.estimate:.3f} ({gap.conf_low:.3f} to {gap.conf_high:.3f})"
        ),
        "Drug - control: p": f"{gap.p_value:.3f}",
    }
    assert list(last.index[6:]) == ["Drug / control: Ratio (95% CI)", "Drug / control: p"]
    assert all(word in table.footnote for word in ["subjects seen", "Holm", "above -0.2"])
    assert table.tidy()["measure"].tolist() == ["Mean"] * 6 + ["Difference"] * 3 + ["Ratio"] * 3
    assert len(gee.table(means, ratios, p_values=False).to_frame().columns) == 5


def test_arms_span_their_columns(tmp_path):
    means = fit().means("arm", by="t")
    table = gee.table(means, means.contrast(), labels={"drug": "<b>"})
    for suffix in ("docx", "html", "tex"):
        table.export(tmp_path / f"a.{suffix}")
    top, below = docx.Document(tmp_path / "a.docx").tables[0].rows[:2]
    assert [cell.text for cell in top.cells][:5] == ["", "control", "control", "<b>", "<b>"]
    assert [cell.text for cell in below.cells][:2] == ["t", "n"]
    for html in ((tmp_path / "a.html").read_text("utf-8"), table._repr_html_()):
        spanning = lxml.html.fromstring(html).xpath("//th[@colspan=2]")
        assert [cell.text_content().strip() for cell in spanning][:2] == ["control", "<b>"]
    assert r"\multicolumn{2}{c}{control}" in (tmp_path / "a.tex").read_text("utf-8")


def test_who_is_counted():
    by_visit = DATA.groupby(["t", "arm"]).size().tolist()
    result = fit()
    assert counts(result.means("arm", by="t")) == by_visit
    assert counts(result.means("arm", by="t", average="grid")) == by_visit
    assert counts(result.means("arm", by="t", population=DATA[:5])) == by_visit
    assert counts(result.means("arm", at={"t": [3, 1], "x": 0})) == by_visit[4:] + by_visit[:2]
    assert counts(result.means("arm", at={"t": 3})) == by_visit[4:]
    assert counts(result.means("arm")) == DATA.groupby("arm")["id"].nunique().tolist()
    chosen = DATA[DATA["x"] > -1].groupby(["site", "t", "arm"]).size()
    means = fit("y ~ arm * C(t) + x + site").means("arm", by=["site", "t"], population="x > -1")
    assert counts(pickle.loads(pickle.dumps(means))) == chosen.tolist()
    assert b"unused" not in pickle.dumps(means)

    weeks = fit("y ~ arm * C(week)", DATA.assign(week=2 * DATA["t"]))
    assert counts(weeks.means("arm", by="week")) == by_visit
    assert counts(weeks.means("arm", at={"week": 6})) == by_visit[4:]
    pupils = fit("y ~ arm * C(t)", groups="site").means("arm")
    assert counts(pupils) == DATA.groupby("arm").size().tolist()
    assert counts(fit("y ~ arm * t").means("arm", at={"t": [1, 1.5]})) is None
    assert counts(result.means("x", at={"x": [0, 1]})) is None


def test_pooled_categories_and_geometric_means():
    pooled = gee.pool([fit(data=DATA.assign(y=DATA["y"] + n * DATA["w"])) for n in (0, 1)])
    means = pooled.means("arm", by="t")
    assert "seen or imputed" in gee.table(means, means.contrast()).footnote

    grades = panel(clusters=60, visits=3, family="ordinal")
    means = fit(data=grades, family="ordinal").means("arm", by="t")
    frame = gee.table(means, means.contrast()).to_frame()
    assert frame.index[:2].tolist() == ["1, 1", "1, 2"] and frame["drug: n"][:3].nunique() == 1

    means = fit("log(y) ~ arm").means("arm")
    cells = gee.table(means, means.contrast(effect="ratio"), exponentiate=True).tidy()["estimate"]
    geometric = np.exp(np.log(DATA["y"]).groupby(DATA["arm"]).mean())
    np.testing.assert_allclose(cells, [*geometric, geometric["drug"] / geometric["control"]])


def test_the_second_argument_may_still_be_exponentiate():
    result = fit("I(y > 8) ~ arm", family="binomial")
    assert list(gee.table([result], True).to_frame()) == ["OR (95% CI)"]
    assert list(gee.table([result], False).to_frame()) == ["Estimate (95% CI)"]


def test_what_does_not_belong_together_is_refused():
    result = fit()
    means = result.means("arm", by="t")
    for arguments, message in [
        ((result, result), "as one list"),
        ((means.contrast(), means), "means and then their contrasts"),
        ((means, result.with_cov("naive").means("arm", by="t").contrast()), "of other means"),
        ((means, means.contrast().contrast()), "its own table"),
        ((means, means.contrast(), means.contrast(over="t")), "the same variable"),
    ]:
        with pytest.raises(gee.DataError, match=message):
            gee.table(*arguments)


def test_anova_is_a_frame_that_exports(tmp_path):
    tests = pickle.loads(pickle.dumps(fit().anova()))
    assert isinstance(tests, pd.DataFrame) and type(tests.round(3)) is pd.DataFrame
    tests.export(tmp_path / "a.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), tests.tidy())
    tests.export(tmp_path / "a.docx", labels={"t": "Visit", "arm": "Arm", "y": "Pain"})
    document = docx.Document(tmp_path / "a.docx")
    last = tests.iloc[-1]
    assert document.paragraphs[0].text == "Type III Wald tests for Pain"
    assert [cell.text for cell in document.tables[0].rows[-1].cells] == [
        "Arm × Visit",
        f"{last.statistic:.2f}",
        "2",
        f"{last.df_den:.1f}",
        f"{last.p_value:.3f}",
    ]
    fit().anova("score").export(tmp_path / "a.md")
    text = (tmp_path / "a.md").read_text("utf-8")
    assert "Chi-square" in text and "Kauermann" not in text


def test_a_fits_warnings_reach_all_that_comes_from_it(tmp_path):
    with pytest.warns(gee.GEEWarning, match="unevenly spaced"):
        uneven = fit("y ~ arm * site", DATA.assign(t=DATA["t"] ** 2), corr="ar1")
    with pytest.warns(gee.GEEWarning, match="One cluster alone"):
        lone = one_cluster_alone()
    means = uneven.means("arm")
    derived = [means, means.contrast(), uneven.subgroups("arm", "site"), uneven.select("arm")]
    derived += [uneven.transform(np.exp), uneven.alpha_estimates(), gee.pool([uneven] * 2)]
    derived += [gee.combine({"a": uneven, "b": means})]
    for each in [uneven, *derived, uneven.anova(), gee.table(means, means.contrast())]:
        each.export(tmp_path / "a.md")
        assert "unevenly spaced" in (tmp_path / "a.md").read_text("utf-8")
    assert all("unevenly spaced" in each.warnings[0] for each in derived)
    assert "Warning: The visits" in gee.table({"A": fit(), "B": uneven}).footnote.split("B: ")[1]
    assert lone.slopes("x").warnings == lone.warnings
