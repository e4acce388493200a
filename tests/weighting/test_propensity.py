"""Weights for a treatment that is given once, against WeightIt and plain stacked equations."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cohorts import Logit, assert_refits_agree, assert_stacked, stacked_fit, treated_once
from numpy.testing import assert_allclose
from outside import peers, read

import gee

MODEL = "a ~ age + sex"


def fit(data, formula="y ~ a", model=MODEL, weights=None, **options):
    weights = gee.Propensity(model, **weights or {})
    return gee.fit(formula, data, weights=weights, **{"groups": "id", "cov": "robust"} | options)


def once(data):
    return 1.0 * ~data["id"].duplicated()


def tilt(estimand, chances):
    return {"ate": 1, "att": chances[:, -1], "overlap": 1 / (1 / chances).sum(axis=1)}[estimand]


@pytest.mark.parametrize("case", peers("propensity"), ids=lambda case: case["id"])
def test_weightit(case):
    estimand = case["estimand"].replace("ATO", "overlap")
    data, expect = read(case["data"]), case["expect"]
    options = {"groups": case["groups"], "family": case["family"]}
    result = fit(data, case["formula"], case["propensity"], {"estimand": estimand}, **options)
    factor = np.sqrt(1 + 1 / (result.n_groups - 1)) if case["groups"] else 1
    assert_allclose(result.params, list(expect["params"].values()), rtol=1e-7)
    assert_allclose(result.se * factor, list(expect["se"].values()), rtol=1e-6)
    assert_allclose(
        result.propensity_model.params, list(expect["propensity_params"].values()), 1e-6
    )
    options |= {"weights": result.propensity_weights, "weight_kind": "probability", "cov": "robust"}
    known = gee.fit(case["formula"], data, **options)
    assert_allclose(known.se * factor, list(expect["se_weights_known"].values()), rtol=1e-6)


@pytest.mark.parametrize("arms", [2, 3])
@pytest.mark.parametrize("estimand", ["ate", "att", "overlap"])
def test_the_fit_and_its_means_are_stacked_on_a_model_of_the_subjects(estimand, arms):
    data = treated_once(arms=arms).assign(older=lambda d: 1 * (d["age"] > 0))
    options = {"estimand": estimand} | ({"treated": arms - 1} if estimand == "att" else {})
    result = fit(data, "y ~ a * age", weights=options)
    model = Logit("age + sex", data, once(data))

    def weigh(gamma):
        return tilt(estimand, model.chances(gamma)) / model.own(gamma)

    def averaged(b, means, gamma):
        target = (
            data["a"] == arms - 1 if estimand == "att" else tilt(estimand, model.chances(gamma))
        )
        return [
            target * (data["older"] == older) * (b[1] + b[3] * data["age"] - means[older])
            for older in (0, 1)
        ]

    assert_stacked(result, *stacked_fit(data, "a * age", [model], weigh))
    effects = stacked_fit(data, "a * age", [model], weigh, averaged, 2)
    assert_stacked(result.means("a", by="older", at={"a": [0, 1]}).contrast(), *effects)
    assert_stacked(result.slopes("a", by="older"), *effects)
    assert result.propensity_model.n_obs == 120


@pytest.mark.filterwarnings("ignore:`truncate` caps the weights")
def test_stabilised_truncated_and_sampled():
    data = treated_once()
    options = {"numerator": "~ sex", "truncate": 1.5, "sampling_weights": "s"}
    result = fit(data, "y ~ a + sex", weights=options)
    models = [Logit(terms, data, once(data) * data["s"]) for terms in ("age + sex", "sex")]

    def weigh(below, above):
        return data["s"] * np.minimum(models[1].own(above) / models[0].own(below), 1.5)

    def averaged(b, means, *_):
        return [data["s"] * (b[0] + b[2] * data["sex"] - means[0])]

    assert_stacked(result, *stacked_fit(data, "a + sex", models, weigh))
    assert_stacked(
        result.means(at={"a": 0}), *stacked_fit(data, "a + sex", models, weigh, averaged, 1)
    )
    assert result.propensity_weights.max() == 1.5
    whole = fit(data).propensity_weights[once(data) > 0]
    assert_allclose(
        fit(data, weights={"truncate": 0.9}).propensity_weights.max(), whole.quantile(0.9)
    )


def test_a_confounder_that_changes_gives_each_row_its_own_weight():
    data = treated_once()
    model = Logit("age + x", data)
    expected = stacked_fit(data, "a", [model], lambda gamma: 1 / model.own(gamma))
    assert_stacked(fit(data, model="a ~ age + x"), *expected)
    with pytest.raises(gee.DataError, match="Use corr='independence'"):
        fit(data, model="a ~ age + x", corr="exchangeable")


@pytest.mark.parametrize(
    "options",
    [
        {"corr": gee.Exchangeable(0.4)},
        {"family": "nominal", "formula": "I(1 * (y > 0) + (y > 1)) ~ a"},
        {"family": "poisson", "formula": "I(abs(y)) ~ a", "offset": "sex", "strata": "sex"},
    ],
    ids=str,
)
def test_the_scores_are_the_slopes_of_refitting_both_models(options):
    assert_refits_agree(fit(treated_once(), **options))


def test_md_takes_a_subject_out_of_its_own_weight_too():
    data = treated_once(subjects=50, visits=1).sort_values("id")
    result = fit(data, cov="md")
    x, z = (np.c_[np.ones(50), data[names]] for names in (["a"], ["age", "sex"]))
    chance, w = result.propensity_scores[1].to_numpy(), result.propensity_weights.to_numpy()
    scores = x * (w * result.residuals().to_numpy())[:, None]
    treating = z * (data["a"].to_numpy() - chance)[:, None]
    bread = x.T * w @ x
    shifts = []
    for i, others in enumerate(~np.eye(50, dtype=bool)):
        move = np.linalg.solve(z.T * (others * chance * (1 - chance)) @ z, treating[i])
        through_weights = np.linalg.solve(bread, -scores[others].T @ treating[others] @ move)
        shifts.append(np.linalg.solve(x.T * (others * w) @ x, scores[i]) + through_weights)
    assert_allclose(result.cov, np.transpose(shifts) @ shifts, rtol=1e-6)
    assert (result.with_cov("robust").se < result.with_cov("kc").se).all()
    assert (result.with_cov("kc").se < result.se).all()


def test_with_crossed_clusters():
    data = treated_once(visits=8).eval("y = y + t")
    result = fit(data, "y ~ 1", groups=gee.Crossed("id", "t"))
    model = Logit("age + sex", data)
    variances = []
    for ids in ("id", "t", "id * 10 + t"):
        rows = data.assign(id=data.eval(ids))
        variances.append(
            np.sum(stacked_fit(rows, "1", [model], lambda g: 1 / model.own(g))[1] ** 2)
        )
    assert_allclose(result.se**2, np.dot(variances, [1, 1, -1]), rtol=1e-6)
    assert result.with_cov("auto").se > result.se


def test_any_coding_of_the_treatment_and_order_of_rows():
    data = treated_once()
    expected = fit(data, weights={"estimand": "att"}).tidy()
    for labels, treated in [
        (["no", "yes"], None),
        ([False, True], None),
        (["b", "a"], "a"),
        ([2, 1], 1),
    ]:
        coded = data.assign(arm=np.array(labels)[data["a"]])[::-1]
        before = coded.copy()
        result = fit(
            coded, model="arm ~ age + sex", weights={"estimand": "att", "treated": treated}
        )
        pd.testing.assert_frame_equal(result.tidy(), expected)
        pd.testing.assert_frame_equal(coded, before)
        assert (result.propensity_weights[data["a"] == 1] == 1).all()
    with pytest.raises(gee.DataError, match="not clear which of 1, 2 marks them"):
        fit(coded, model="arm ~ age", weights={"estimand": "att"})


def test_both_models_use_the_same_subjects():
    data = treated_once()
    data.loc[data["id"] < 5, "sex"] = np.nan
    data.loc[data["id"].between(5, 9) | (data.index % 7 == 0), "y"] = np.nan
    result = fit(data)
    pd.testing.assert_frame_equal(result.tidy(), fit(data.dropna()).tidy())
    assert result.n_dropped == data.isna().any(axis=1).sum() and "sex missing" in str(result)
    for each in (result.propensity_weights, result.propensity_scores[1], result.fitted):
        assert (each.isna() == data.isna().any(axis=1)).all()
    with pytest.raises(gee.DataError, match=r"needs sex, which is missing.*missing='drop'"):
        fit(data.dropna(subset="y"), missing="raise")


@pytest.mark.parametrize("corr", ["independence", gee.AR1(0.5)])
def test_with_dropout(corr):
    data = treated_once(subjects=90).sort_values(["id", "t"])
    data = data[data.groupby("id").cumcount() == data["t"]]
    options = {"time": "t", "dropout": "~ lag(y) + a", "corr": corr, "cov": "md"}
    result = fit(data, "y ~ a + t", **options)
    alone = gee.fit("y ~ a + t", data, groups="id", weights=result.propensity_weights, **options)
    assert_allclose(result.params, alone.params, rtol=1e-6)
    assert_allclose(result.dropout_weights, alone.dropout_weights)
    assert_refits_agree(result)
    assert_allclose(result.means("a").params[0], result.params.values @ [1, 0, 1])
    assert "weighted for treatment and dropout" in str(result)


def test_it_reaches_pooling_combining_draws_tests_and_pickles():
    data = treated_once().assign(secret="Patient 17")
    live = fit(
        data, "y ~ a * age", weights={"estimand": "overlap"}, cov="auto", corr="exchangeable"
    )
    stored = pickle.dumps(live)
    assert b"Patient 17" not in stored
    result = pickle.loads(stored)
    assert "sex" in result.augment() and "x" not in result.augment()
    pd.testing.assert_frame_equal(result.balance(), live.balance())
    means = result.means("a")
    assert_allclose(gee.pool([result, live]).means("a").se, means.se)
    with pytest.raises(gee.DataError, match="has propensity = "):
        gee.pool([result, fit(data, "y ~ a * age", corr="exchangeable")])
    joint = gee.combine({"m": means, "c": means.contrast()})
    assert joint.transform(lambda b: b[1] - b[0] - b[2]).se < 1e-7
    draws = result.means("a", draws=result.draws(200, 1, "bayesian_bootstrap", seed=0))
    assert_allclose(draws["params"].std(["chain", "draw"]), means.se, rtol=0.2)
    assert result.score_test("a").p_value < 0.01 and result.alpha_estimates().se > 0
    assert "in the overlap of the arms" in gee.table(result).footnote
    with pytest.raises(gee.DataError, match="QIC is not defined"):
        gee.compare([result])
    with pytest.raises(gee.DataError, match="no model for dropout"):
        _ = result.dropout_model


def test_weights_of_the_means_replace_the_estimands():
    data = treated_once()
    result = fit(data, "y ~ a * age", weights={"estimand": "att"})
    everyone = result.means("a", weights=np.ones(len(data))).params[0]
    assert_allclose(everyone, result.predict(data.assign(a=0))["estimate"].mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"numerator": "~ sex"}}, "numerator has 'sex'.*Add it to the outcome"),
        ({"weights": {"numerator": True}}, "`numerator` takes a formula"),
        ({"weights": {"cumulative": True}, "time": "t"}, "never changes within a cluster"),
        ({"weights": {"cumulative": True}}, "`time` for the visit"),
        ({"weights": {"cumulative": True, "estimand": "att"}}, "not defined with cumulative"),
        ({"weights": {"truncate": 0.01}}, "truncate=0.99"),
        ({"weights": {"estimand": "att", "treated": "1"}}, "not a level of a"),
        ({"weights": {"treated": 1}}, "goes with estimand='att'"),
        ({"model": "~ age"}, "treatment on the left"),
        ({"model": "age ~ sex"}, "up to 20 levels"),
        ({"model": "I(a > 5) ~ age"}, "no arms to compare"),
        ({"model": "a ~ age + y"}, "has the outcome y"),
        ({"model": "a ~ age + I(2 * age)"}, "In the treatment model.*collinear"),
        ({"weight_kind": "frequency"}, "gives probability weights"),
        ({"cov": "naive"}, "'naive' is not defined here"),
        ({"data": dd.from_pandas(treated_once(), 2)}, "gee.Propensity needs data in memory"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(**{"data": treated_once()} | options)


def test_a_baseline_confounder_may_be_written_in_one_of_a_subjects_rows():
    data = treated_once().astype({"sex": "category"})
    data["y"] = data["y"].where((data["t"] > 0) | (data["id"] % 2 == 0))
    brief = data.assign(**{name: data[name].where(data["t"] == 0) for name in ("age", "sex")})
    first, second = (fit(each, "y ~ a", "a ~ age + sex", time="t") for each in (brief, data))
    pd.testing.assert_frame_equal(first.tidy(), second.tidy())
    assert first.n_obs == data["y"].count()


def test_values_from_after_a_single_treatment_are_not_taken_for_confounders():
    data = treated_once()
    with pytest.raises(gee.DataError, match=r"'x', which changes over t.*value at baseline"):
        fit(data, "y ~ a", "a ~ age + x", time="t")
    stated = fit(data, "y ~ a", "a ~ age + x", {"cumulative": False}, time="t")
    assert_allclose(stated.params, fit(data, "y ~ a", "a ~ age + x").params)


def test_a_cap_on_most_weights_is_refused():
    with pytest.raises(gee.DataError, match="truncate=1 would cap 100% of the weights"):
        fit(treated_once(), "y ~ a", "a ~ age", {"truncate": 1})


@pytest.mark.parametrize(
    ("estimand", "words"), [("att", "where a = 1"), ("overlap", "weighted by the overlap")]
)
def test_means_say_whom_they_are_over(estimand, words):
    means = fit(treated_once(), "y ~ a", "a ~ age", {"estimand": estimand}).means("a")
    assert f"analysed {words}" in " ".join(str(gee.table(means)).replace(",", "").split())
