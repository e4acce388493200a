"""Titles, labels and footnotes read as a statistician would write them."""

import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from panels import panel
from specimens import RESULTS, specimen

import gee
from gee.results.wording import name_of, phrase

DATA = panel(clusters=60, visits=3, skipped=0).assign(
    treat=lambda rows: rows["id"] % 2,
    status=lambda rows: np.where(rows["y"] > 8, "yes", "no"),
    grade=lambda rows: np.digitize(rows["y"], [7.5, 8.5]),
    k=lambda rows: rows["id"] % 4,
    n=5,
)
LABELS = {"y": "pain", "arm": "Arm", "t": "Visit", "x": "Age", "w": "size", "site": "Region"}


def fit(formula="y ~ arm + x", data=DATA, **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t"} | options)


def notes(*results, **options):
    return gee.table(*results, **{"labels": LABELS} | options).footnote


def rows(result, **options):
    return gee.table(result, **options).to_frame().index.tolist()


@pytest.fixture
def exported(tmp_path):
    def text(result, **options):
        result.export(tmp_path / "a.md", **{"labels": LABELS} | options)
        return (tmp_path / "a.md").read_text("utf-8").replace("\\", "")

    return text


def test_the_whole_footnote_of_a_contrast(exported):
    result = fit("y ~ arm * C(t) + log(w)", corr="ar1", cov="kc")
    title, _, *sentences = exported(result.means("arm", by="t").contrast()).strip().split("\n\n")
    assert title == "**Differences in pain by Arm and Visit**"
    assert sentences == [
        "CI, confidence interval; SE, standard error.",
        "Contrasts are of means averaged over all subjects analysed.",
        "The outcome pain was modelled on Arm, Visit, log(size) and Arm × Visit in 60 subjects "
        "(180 observations), by a linear GEE with an AR(1) working correlation; inference uses "
        "Kauermann-Carroll sandwich standard errors and Satterthwaite df.",
    ]


@pytest.mark.parametrize("name", RESULTS)
def test_no_footnote_has_code_or_fields(name, exported):
    text = exported(specimen(name)).split("|\n\n")[1]
    assert not re.search(r"~|\(kc\)|\b[A-Z][a-z]+( \w+)?: |None|_", text), text


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("log(y) ~ arm", {}, "The outcome log(pain) was"),
        ("status ~ arm", {"family": "binomial"}, "The probability that status = yes was"),
        ("I(y > 8) ~ arm", {"family": "binomial"}, "The probability that pain > 8 was"),
        ("treat ~ x", {"family": "binomial"}, "The probability that treat = 1 was"),
        ("cbind(k, n - k) ~ x", {"family": "binomial"}, "The proportion of k (against n - k) was"),
        ("grade ~ x", {"family": "ordinal"}, "a higher grade (0 < 1 < 2) was"),
        ("grade ~ x", {"family": "nominal"}, "each grade against 0 was"),
        ("k ~ x", {"family": "poisson", "exposure": "w"}, "and size as the exposure."),
        ("k ~ x + offset(o)", {"family": "poisson"}, "and the offset o."),
        ("y ~ x", {"weights": "w"}, "working correlation, weighted by size."),
        ("y ~ x", {"corr": gee.AR1(0.3)}, "an AR(1) working correlation that is held fixed"),
        ("y ~ x", {"groups": None, "time": None}, "by a linear regression."),
        ("y ~ x", {"cov": "naive", "df": 9}, "model-based standard errors and t with 9 df."),
    ],
)
def test_the_model_in_words(formula, options, expected):
    assert expected in notes(fit(formula, **options))


@pytest.mark.parametrize(
    ("formula", "options", "expected"),
    [
        ("y ~ arm", {}, "Means are averaged over the observations analysed."),
        ("y ~ arm + x", {"population": "x > 0"}, "analysed where Age > 0."),
        ("y ~ arm", {"population": DATA[:9]}, "over another population (taken as fixed)."),
        ("y ~ arm", {"covariates": "fixed", "weights": "w"}, "(taken as fixed), weighted by size."),
        (
            "y ~ arm + site",
            {"by": "site"},
            "subgroups of Region that are not adjusted for each other",
        ),
        ("y ~ arm + x", {"at": {"x": 1.5}}, ", at Age = 1.5."),
        ("y ~ arm", {"average": "grid"}, "over an equal-weight grid"),
        ("sqrt(y) ~ arm", {}, ", on the scale of sqrt(pain)."),
    ],
)
def test_a_mean_says_whom_it_is_over(formula, options, expected):
    means = pickle.loads(pickle.dumps(fit(formula).means("arm", **options)))
    assert expected in notes(means) and expected.removeprefix("Means are") in notes(
        means.contrast()
    )


def test_a_feature_adds_its_clause():
    record = fit().record
    model = phrase(record.model, ", within strata of ", name_of("site"))
    result = gee.GEEResult(replace(record, model=model, about={"Trimmed": "at 10"}))
    means = result.means("arm")
    for each in (result, means, result.select("x"), gee.pool([result] * 2), result.transform(sum)):
        assert "within strata of Region" in notes(each) and "Trimmed: at 10." in notes(each)
    assert "within strata of site" in notes(result, labels=None)


@pytest.mark.parametrize(
    ("name", "unit"), [("Hospital_ID", "Clusters (Hospital_ID)"), ("site_patient", "Subjects")]
)
def test_places_with_one_total_a_period_are_not_subjects(name, unit):
    totals = gee.trial_layout("stepped_wedge", 8, 1, 5).rename(columns={"cluster": name})
    totals["y"] = gee.simulate(1, totals[name], family="poisson", alpha=0.1, seed=0)
    result = gee.fit("y ~ treat", totals, groups=name, time="period", family="poisson")
    assert rows(result)[-2] == unit


def test_schools_are_not_subjects():
    schools = fit(groups="site")
    assert rows(schools, labels=LABELS)[-2:] == ["Clusters (Region)", "Observations"]
    renamed = {"Subjects": "Schools", "Rows": "Pupils"}
    assert rows(schools, labels=renamed)[-2:] == ["Schools", "Pupils"]
    assert rows([fit(time=None), fit()])[-2:] == ["Subjects", "Observations"]
    assert rows(fit(groups=None, time=None))[-2:] == ["x", "Observations"]


def test_decimals_are_the_same_down_a_column():
    def decimals(formula):
        cells = gee.table(fit(formula)).to_frame().iloc[:-2, 0]
        return [len(re.match(r"-?\d+\.(\d+)", cell)[1]) for cell in cells]

    assert decimals("y ~ treat + I(30 * x)") == [3, 3, 3]
    assert decimals("y ~ treat + I(3000 * x)") == [2, 2, 5]


def test_levels_keep_their_variables():
    result = fit("y ~ treat * site + I(x > 0)")
    contrasts = result.means("treat", by="site").contrast()
    assert rows(contrasts, labels=LABELS)[0] == "treat 1 - treat 0: Region: a"
    labels = {("treat", 0): "Usual - care", ("treat", 1): "New"}
    assert rows(contrasts, labels=labels)[0] == "New - Usual - care: site: a"
    assert rows(contrasts, labels={"1 - 0": "Effect"})[0] == "Effect: site: a"
    assert rows(contrasts.contrast(), labels={"b": "B"})[0] == "(treat 1 - treat 0) by (B - a)"
    assert "I(Age > 0)" in gee.table(result, labels=LABELS).tidy()["label"].str.cat()


def test_a_level_is_never_taken_for_part_of_a_contrast():
    data = DATA.assign(arm=DATA["arm"].replace({"control": "a - b", "drug": "c"}))
    contrast = fit(data=data).means("arm").contrast()
    assert rows(contrast, labels={"a - b": "Usual", "a": "Wrong"})[0] == "c - Usual"


def test_chosen_and_combined_terms_keep_their_labels(exported):
    one = fit("status ~ arm + x", family="binomial")
    both = gee.combine({"first": one, "second": fit("treat ~ x", family="binomial")})
    assert rows(one.select("arm"), labels=LABELS)[:2] == ["Arm: control", "Arm: drug"]
    assert rows(both.select("x"), labels=LABELS | {"first": "A"}) == ["A: Age", "second: Age"]
    text = exported(both.select("x"), exponentiate=True)
    assert "OR, odds ratio" in text and "first: The probability that status = yes" in text
    assert exported(one.select("x"), exponentiate=True).startswith("**Odds ratios for status = yes")


def test_exponentiated_differences_are_shown_as_ratios(exported):
    contrast = fit("status ~ arm", family="binomial").means("arm", scale="link").contrast()
    text = exported(contrast, exponentiate=True)
    assert text.startswith("**Odds ratios") and "drug / control" in text
    assert "on the logit scale" in text
    pd.testing.assert_series_equal(contrast.tidy()["term"], contrast.tidy(0.9, True)["term"])
