"""Models side by side."""

import maketables
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gee

DATA = gee.datasets.load("respiratory")


def fit(formula="outcome ~ treat + baseline", data=DATA, family="binomial", **options):
    return gee.fit(formula, data, groups="subject", time="visit", family=family, **options)


def cell(result, term, exponentiate=True):
    row = result.tidy(exponentiate=exponentiate).set_index("term").loc[term]
    return f"{row.estimate:.2f} ({row.conf_low:.2f} to {row.conf_high:.2f})"


def terms(result, **options):
    return gee.table(result, **options).tidy().set_index("label")["term"].to_dict()


def test_models_side_by_side():
    crude, adjusted = fit("outcome ~ treat", cov="robust"), fit(corr="ar1", cov="kc")
    table = gee.table({"Crude": crude, "Adjusted": adjusted}, exponentiate=True)
    frame = table.to_frame()
    assert list(frame) == ["Crude OR (95% CI)", "Adjusted OR (95% CI)"]
    assert frame.T.to_dict("list") == {
        "treat: placebo": ["1 (reference)"] * 2,
        "treat: active": [cell(crude, "treat[T.active]"), cell(adjusted, "treat[T.active]")],
        "baseline": ["", cell(adjusted, "baseline")],
        "Subjects": ["111"] * 2,
        "Observations": ["444"] * 2,
    }
    first, second = table.footnote.split("Adjusted:")
    assert all(word in first for word in ["odds ratio", "independence", "classic", "normal"])
    assert all(word in second for word in ["AR(1)", "Kauermann-Carroll", "Satterthwaite"])
    assert cell(adjusted, "baseline") in repr(table)
    assert cell(adjusted, "baseline") in table._repr_html_()


@pytest.mark.parametrize(
    ("outcome", "family", "link", "measure"),
    [
        ("outcome", "binomial", "log", "RR"),
        ("outcome", "binomial", "cloglog", "HR"),
        ("outcome", "binomial", "probit", "Estimate"),
        ("outcome", "poisson", None, "RR"),
        ("age", "gamma", None, "Ratio"),
        ("age", "gaussian", None, "Estimate"),
        ("log(age)", "gaussian", None, "Ratio"),
    ],
)
def test_the_link_names_the_measure(outcome, family, link, measure):
    result = fit(f"{outcome} ~ baseline", family=family, link=link)
    frame = gee.table(result, exponentiate=True, digits=2).to_frame()
    expected = cell(result, "baseline", measure != "Estimate")
    assert frame.loc["baseline", f"{measure} (95% CI)"] == expected
    assert ("Intercept" in frame.index) == (measure == "Estimate")
    assert list(gee.table(result, exponentiate=False).to_frame()) == ["Estimate (95% CI)"]


def test_labels_follow_the_coding():
    result = fit(
        "outcome ~ C(treat, contr.treatment('active')) + C(visit, contr.sum) + poly(age, 2)"
    )
    frame = gee.table(result).to_frame().iloc[:, 0]
    assert frame["treat: active"] == "1 (reference)"
    assert frame.str.contains("reference").sum() == 1
    assert {"treat: placebo", "visit: S.1", "poly(age, 2): 2"} <= set(terms(result))


def test_interactions_match_their_terms():
    data = DATA.assign(band=pd.cut(DATA["age"], [0, 25, 40, 99], labels=["lo", "mid", "hi"]))
    labelled = terms(fit("outcome ~ band * C(visit) + age:treat", data, "gaussian"))
    for band in ("mid", "hi"):
        for visit in (2, 3, 4):
            term = f"band[T.{band}]:C(visit)[T.{visit}]"
            assert labelled[f"band × visit: {band} × {visit}"] == term
    assert labelled["age × treat: placebo"] == "age:treat[placebo]"


def test_labels_override_variables_levels_and_terms():
    labels = {"treat": "Arm", "active": "Drug", ("visit", 2): "Week 4", "C(visit)[T.3]": "Week 6"}
    labels |= {"age": "Same", "baseline": "Same", "Subjects": "Patients"}
    table = gee.table(fit("outcome ~ treat + C(visit) + age + baseline"), labels=labels)
    assert list(table.to_frame().index) == [
        *["Arm: placebo", "Arm: Drug", "visit: 1", "visit: Week 4", "visit: Week 6", "visit: 4"],
        *["Same", "Same (2)", "Patients", "Observations"],
    ]


def test_ordinal_and_nominal():
    koch = gee.datasets.load("koch").rename(columns={"day": "visit"})
    ordinal, nominal = (fit("outcome ~ C(treat)", koch, name) for name in ("ordinal", "nominal"))
    assert terms(ordinal) == {"treat: 1": "C(treat)[T.1]"}
    assert terms(ordinal, intercept=True)["Threshold: 2 | 3"] == "Threshold[2|3]"
    assert terms(nominal) == {f"{n} vs 1: treat: 1": f"{n}:C(treat)[T.1]" for n in (2, 3)}


def test_pooled_and_weighted_fits_say_so():
    pooled = gee.pool([fit(data=DATA.assign(outcome=np.roll(DATA["outcome"], n))) for n in (0, 1)])
    stays = DATA["visit"] <= 2 + DATA["subject"] % 4
    weighted = fit(data=DATA[stays], dropout="~ lag(outcome)")
    table = gee.table([pooled, weighted], p_values=True, digits=2)
    frame = table.to_frame()
    assert frame.loc["baseline", "Model 1 OR (95% CI)"] == cell(pooled, "baseline")
    assert frame.loc["baseline", "Model 2 p"] == "<0.001"
    assert frame.loc["Imputations"].tolist() == ["2", "", "", ""]
    assert "Barnard-Rubin" in table.footnote and "weighted for dropout" in table.footnote


def test_estimates_without_a_link_are_exponentiated_on_request():
    derived = fit().transform(lambda b: {"twice": 2 * b["baseline"]})
    assert gee.table(derived).to_frame().iloc[0, 0] == cell(derived, "twice", False)
    assert list(gee.table(derived, exponentiate=True).to_frame()) == ["exp(estimate) (95% CI)"]


def test_other_estimators_share_the_table():
    ages, clusters = DATA["age"].to_numpy(float), DATA["subject"]
    moment = gee.mestimate(lambda theta, y: y - theta["loc"], ages, {"loc": 30.0}, clusters)
    table = gee.table([moment, gee.mle(stats.norm, ages, groups=clusters)], digits=2)
    assert table.to_frame().loc["loc"].iloc[0] == cell(moment, "loc", False)
    assert list(table.to_frame().index) == ["loc", "scale", "Clusters", "Observations"]


@pytest.mark.parametrize("unit", [1e-12, 1e-4, 1, 1e4, 1e12])
def test_digits_suit_any_unit(unit):
    result = fit("y ~ baseline", DATA.assign(y=DATA["outcome"] * unit), "gaussian")
    text = gee.table(result).to_frame().loc["baseline"].item()
    printed = [float(part.strip("()")) for part in text.replace(" to", "").split()]
    exact = result.tidy().iloc[1][["estimate", "conf_low", "conf_high"]].to_numpy(float)
    np.testing.assert_allclose(printed, exact, atol=(exact[2] - exact[1]) / 8)


def test_a_limit_is_not_rounded_onto_the_null():
    result = fit()
    shift = result.tidy().iloc[2]["conf_low"] - 0.003
    frame = gee.table(result.transform(lambda b: b["baseline"] - shift)).to_frame()
    assert "(0.003 to " in frame.iloc[0, 0]


def test_data_formats_keep_full_precision(tmp_path):
    result = fit()
    gee.table({"A": result}).export(tmp_path / "a.parquet")
    saved, expected = pd.read_parquet(tmp_path / "a.parquet"), result.tidy(exponentiate=True)[1:]
    pd.testing.assert_frame_equal(saved[list(expected)], expected.reset_index(drop=True))
    assert saved[["model", "measure"]].drop_duplicates().to_numpy().tolist() == [["A", "OR"]]


def test_bad_arguments():
    for fits in ([], {}, [1], DATA, None):
        with pytest.raises(gee.DataError, match="list or a dict of fits"):
            gee.table(fits)
    with pytest.raises(gee.DataError, match="labels must be a dict"):
        gee.table(fit(), labels=["Arm"])
    with pytest.raises(gee.DataError, match="digits"):
        gee.table(fit(), digits=-1)


def test_maketables_reads_results():
    result = fit(corr="exchangeable")
    frame = maketables.ETable([result], coef_fmt="b:.4f (se:.4f)").df
    column, row = frame.iloc[:, 0].droplevel(0), result.tidy().iloc[2]
    assert frame.columns[0][0] == "outcome"
    assert column["baseline"] == f"{row.estimate:.4f} ({row.std_error:.4f})"
    assert (column["Clusters"], column["Working correlation"]) == ("111", "exchangeable")


def test_terms_shorten_a_table_and_contrasts_name_their_visits():
    data = gee.datasets.load("respiratory")
    fit = gee.fit(
        "outcome ~ treat + sex + C(visit)", data, groups="subject", time="visit", family="binomial"
    )
    rows = gee.table(fit, terms="treat").to_frame().index.tolist()
    assert rows == ["treat: placebo", "treat: active", "Subjects", "Observations"]
    contrasts = fit.means("treat", by="visit").contrast("reference")
    frame = gee.table(contrasts, labels={"visit": "Month"}).to_frame()
    assert frame.index[0] == "active - placebo: Month 1" and frame.loc["Subjects"].item() == "111"
    with pytest.raises(gee.DataError, match="Did you mean 'treat'"):
        gee.table(fit, terms=["treats"])
