"""Effects within subgroups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from panels import panel

import gee

NUMBERS = ["estimate", "std_error", "df", "p_value", "conf_low", "conf_high"]


def trial(family="gaussian", seed=0):
    data = panel(seed, 96, 3, 0.1, family)
    return data.assign(older=data["id"] // 6 % 2, secret="unused")


def fit(formula="y ~ arm * (site + older) + x", data=None, family="gaussian", **options):
    data = trial(family) if data is None else data
    return gee.fit(formula, data, groups="id", time="t", family=family, **options)


def pooled():
    return gee.pool([fit(data=trial().assign(y=trial()["y"] + trial()["x"] ** n)) for n in (0, 2)])


def with_dropout():
    data = panel(0, 96, 3, 0).assign(older=lambda rows: rows["id"] // 6 % 2)
    seen = data[data["t"] <= 1 + data["id"] % 5]
    return fit("y ~ arm * (site + older)", seen, dropout="~ lag(y)")


@pytest.mark.parametrize(
    ("make", "effect"),
    [
        (lambda: fit(corr="exchangeable"), None),
        (lambda: fit(family="binomial", cov="robust"), "odds_ratio"),
        (lambda: fit(family="poisson", offset="o", weights="w", cov="naive"), "ratio"),
        (lambda: gee.huber("y ~ arm * (site + older)", trial(), groups="id"), None),
        (pooled, None),
        (with_dropout, None),
    ],
)
def test_each_row_is_a_contrast_of_means(make, effect):
    result = make()
    found = pickle.loads(pickle.dumps(result.subgroups("arm", ["site", "older"], effect)))
    table = found.tidy()
    assert table["variable"].tolist() == ["overall", *["site"] * 3, *["older"] * 2]
    assert table["level"].tolist() == [None, "a", "b", "c", 0, 1]
    for name, rows in table.groupby("variable"):
        own = result.means("arm", over=None if name == "overall" else name).contrast(effect=effect)
        assert_allclose(rows[NUMBERS], own.tidy()[NUMBERS], rtol=1e-8)
        if name != "overall":
            equal = own.wald_test(np.diff(np.eye(len(rows)), axis=0))
            assert_allclose(rows["p_interaction"], equal.p_value, rtol=1e-8)
    assert table["n_obs"][1:4].sum() == table["n_obs"][0] == result.n_obs
    assert table["n_groups"][4:].sum() == table["n_groups"][0] == result.n_groups
    assert b"unused" not in pickle.dumps(found)


def test_a_saturated_model_gives_the_raw_differences_and_the_terms_test():
    data = trial()
    result = fit("y ~ arm * site", data)
    table = result.subgroups("arm", "site").tidy()[1:]
    raw = data.pivot_table("y", "site", "arm")
    assert_allclose(table["estimate"], raw["drug"] - raw["control"])
    assert_allclose(table["p_interaction"], result.wald_test("arm:site").p_value)
    assert table["n_groups"].tolist() == data.groupby("site")["id"].nunique().tolist()


def test_overlapping_subgroups_have_their_joint_covariance():
    data = trial()
    result = fit(data=data)
    found = result.subgroups("arm", ["site", "older"], covariates="fixed")
    gap = result.subgroups("arm", "site", covariates="fixed").cov
    assert_allclose(found.cov[:4, :4], gap)

    def design(rows):
        sites = [(rows["site"] == site).mean() for site in "bc"]
        shares = dict(zip(["site[T.b]", "site[T.c]"], sites, strict=True))
        shares["older"] = rows["older"].mean()
        weights = {"arm[T.drug]": 1, **{f"arm[T.drug]:{n}": share for n, share in shares.items()}}
        return [weights.get(name, 0) for name in result.params["term"].values]

    subsets = [data, *(rows for name in ("site", "older") for _, rows in data.groupby(name))]
    matrix = np.array([design(rows) for rows in subsets])
    assert_allclose(found.cov, matrix @ result.cov.values @ matrix.T, rtol=1e-8)


def test_sizes_are_of_the_population_whatever_visit_is_set():
    data = trial()
    result = fit("y ~ arm * (C(t) + site) + older", data)
    table = result.subgroups("arm", "site", at={"t": 3}, population="older == 1").tidy()
    sizes = data[data["older"] == 1].groupby("site")["id"].nunique()
    assert table["n_groups"].tolist() == [sizes.sum(), *sizes]


def test_the_printed_table(tmp_path):
    found = fit().subgroups("arm", ["site", "older"])
    labels = {"site": "Region", ("older", 1): "Over 65", "y": "Pain", "drug": "Drug"}
    found.export(tmp_path / "a.md", labels=labels, digits=2)
    title, table, *_ = (tmp_path / "a.md").read_text("utf-8").replace("&ensp;", "").split("\n\n")
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
    last = found.tidy().iloc[-1]
    assert "Pain" in title and "Drug - control" in title
    assert rows[0] == ["Subgroup", "Subjects", "Difference", "95% CI", "p for interaction"]
    assert [row[0] for row in rows[2:]] == ["Overall", "Region", *"abc", "older", "0", "Over 65"]
    assert rows[-3][1:] == ["", "", "", f"{last.p_interaction:.3f}"]
    assert rows[-1][1:3] == [str(last.n_groups), f"{last.estimate:.2f}"]
    assert "not adjusted for each other" in " ".join(str(found).split())
    found.export(tmp_path / "a.parquet")
    assert_allclose(pd.read_parquet(tmp_path / "a.parquet")[NUMBERS], found.tidy()[NUMBERS])

    chosen = found.test(1, "less").select(found.record.names[4:], "holm")
    assert isinstance(chosen, gee.Subgroups) and "site" not in str(chosen).split("Subgroup ")[1]
    assert "one-sided" in str(chosen) and "Holm" in str(chosen)


def test_several_arms_and_categories_make_sections():
    found = fit("y ~ site * arm").subgroups("site", "arm", reference="c")
    assert found.tidy()["contrast"].tolist() == ["a - c"] * 3 + ["b - c"] * 3
    assert found.tidy()["p_interaction"].nunique() == 2
    assert list(gee.table(found).to_frame().index[:2]) == [
        "a - c: Overall",
        "a - c: arm: control",
    ]
    ordinal = fit("y ~ arm * older", family="ordinal").subgroups("arm", "older").tidy()
    assert ordinal["category"].tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert_allclose(ordinal.groupby("level")["estimate"].sum(), 0, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "factor", "by", "message"),
    [
        ("y ~ arm + site", "arm", ["site", "older"], r"Fit it with \+ arm \* \(site \+ older\)"),
        ("y ~ arm * x", "arm", "x", "makes no subgroups"),
        ("y ~ arm * site", "arm", [], "one or more variables"),
        ("y ~ arm * site", "arm", "arm", "other than arm"),
        ("y ~ arm * site", ["arm", "site"], "older", "compares one variable"),
    ],
)
def test_what_the_model_cannot_answer_is_refused(formula, factor, by, message):
    with pytest.raises(gee.DataError, match=message):
        fit(formula).subgroups(factor, by)
