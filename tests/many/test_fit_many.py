"""Each outcome of `gee.fit_many` against its single fit."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import gee
from gee.many import fitting

FORMULA = "~ arm * t + x"
NUMBERS = ["estimate", "std_error", "statistic", "df", "p_value", "conf_low", "conf_high"]
FACTS = ["n_obs", "n_groups", "n_dropped", "dispersion", "alpha"]


def study(family="gaussian", subjects=40, visits=4, count=4, missing=0.15, seed=0):
    """Shuffled rows with skipped visits. The first outcome is complete."""
    rng = np.random.default_rng(seed)
    ids = np.repeat(np.arange(subjects), visits)
    data = pd.DataFrame({"id": ids, "t": np.tile(np.arange(visits), subjects)})
    data["arm"] = np.array(["a", "b"])[ids % 2]
    data["x"] = rng.normal(size=len(ids))
    data["o"] = rng.normal(0, 0.2, len(ids))
    data["w"] = rng.uniform(1, 3, subjects)[ids]
    latent = 0.7 * rng.normal(size=(subjects, count))[ids] + rng.normal(size=(len(ids), count))
    values = {
        "gaussian": latent + 3,
        "binomial": latent > 0,
        "gamma": np.exp(latent / 2),
        "ordinal": np.digitize(latent, [-0.5, 0.5]),
    }.get(family, rng.poisson(np.exp(1 + latent / 2)))
    gaps = (rng.random(latent.shape) < missing) & (np.arange(count) > 0)
    outcomes = pd.DataFrame(np.where(gaps, np.nan, values)).add_prefix("y")
    data.loc[3, "x"] = np.nan
    return data.join(outcomes).sample(frac=0.93, random_state=0), list(outcomes)


@pytest.fixture
def alone(monkeypatch):
    """The positions of the outcomes that were handed to a single fit."""
    numbers = []
    fit_alone = fitting._Study._fit_alone

    def recorded(self, number, fits):
        numbers.append(number)
        fit_alone(self, number, fits)

    monkeypatch.setattr(fitting._Study, "_fit_alone", recorded)
    return numbers


def check_against_single_fits(data, names, formula=FORMULA, **options):
    options = {"groups": "id", "time": "t"} | options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", gee.GEEWarning)
        result = gee.fit_many(formula, data, outcomes=names, **options)
        table = result.tidy().set_index(["outcome", "term"])
        facts = result.glance().set_index("outcome")
        for name in names:
            try:
                single = gee.fit(f"{name} {formula}", data, **options)
            except gee.GEEError as error:
                assert set(table.loc[name, "error"]) == {facts.loc[name, "error"]} == {str(error)}
                assert table.loc[name, NUMBERS].isna().all(axis=None)
                continue
            expected = single.tidy().set_index("term")
            found = table.loc[name].loc[expected.index]
            assert_allclose(found[NUMBERS], expected[NUMBERS], rtol=2e-6, atol=2e-7)
            glance = single.glance().iloc[0]
            assert_allclose(facts[FACTS].astype(float).loc[name], list(glance[FACTS]), 1e-6, 1e-7)
            assert facts.loc[name, "cov_type"] == single.cov_type
            said = " ".join([*result.warnings, str(facts.loc[name, "warning"])])
            assert all(warning in said for warning in single.warnings)
    return result


@pytest.mark.parametrize("corr", ["independence", "exchangeable", "ar1", gee.AR1(-0.3)])
@pytest.mark.parametrize("family", ["gaussian", "binomial", "negative_binomial", "gamma"])
def test_a_batch_equals_single_fits(family, corr, alone):
    check_against_single_fits(*study(family), family=family, corr=corr, offset="o")
    assert not alone


@pytest.mark.parametrize(
    "options",
    [
        {"cov": "robust", "df": "satterthwaite"},
        {"cov": "naive", "dispersion": 2},
        {"cov": "naive", "df": 7},
        {"cov": "md"},
        {"cov": "kc", "df": "normal", "link": "log"},
        {"df": "clusters", "exposure": "w"},
        {"groups": None, "corr": "independence"},
    ],
)
@pytest.mark.parametrize("shape", [(40, 4), (9, 30)])
def test_covariances_in_a_batch(options, shape, alone):
    data, names = study("gaussian", *shape, count=2)
    check_against_single_fits(data, names, "~ C(arm) * t + I(x**2)", **{"corr": "ar1"} | options)
    assert not alone


def test_auto_chooses_for_each_outcome_over_several_blocks(alone):
    data, names = study(subjects=400, visits=12, count=3)
    data = data[(data["id"] < 200) | (data["t"] < 2)]
    data = data.assign(y2=data["y2"].where(data["id"] % 13 == 0))
    result = check_against_single_fits(data, names, "~ arm", corr="exchangeable")
    assert result.glance()["cov_type"].tolist() == ["robust", "robust", "kc"]
    assert not alone


@pytest.mark.parametrize(
    "options",
    [
        {"corr": "unstructured"},
        {"corr": "car1", "cov": "fg"},
        {"corr": "exchangeable", "convention": "geepack"},
        {"family": "poisson", "link": "sqrt"},
        {"corr": "exchangeable", "convention": "maee"},
        {"family": "ordinal"},
        {"family": "binomial", "corr": gee.OddsRatios()},
        {"family": "binomial", "penalty": "firth"},
        {"weights": "w"},
        {"weights": "w", "strata": "arm"},
        {"weights": gee.Propensity("arm ~ w")},
        {"groups": gee.Crossed("id", "t")},
        {"dispersion": "~ t"},
        {"dropout": gee.Dropout("~ t", gaps="cut")},
        {"cov": "jackknife"},
        {"cov": "bootstrap", "replicates": 20, "seed": 1},
        {"missing": "raise"},
    ],
)
def test_every_option_of_fit_crosses_with_it(options):
    data, names = study(options.get("family", "gaussian"), count=2)
    result = check_against_single_fits(data, names, "~ arm * t", **options)
    assert result.se.notnull().any()


@pytest.mark.parametrize("formula", ["~ center(x)", "~ bs(x, df=4)", "~ I(x - x.mean())"])
def test_columns_learn_from_each_outcomes_own_rows(formula):
    check_against_single_fits(*study(count=2), formula)


def test_an_outcome_that_is_also_a_covariate():
    result = check_against_single_fits(*study(count=2), "~ lag(y0)", corr="exchangeable")
    assert result.glance()["error"].notna().tolist() == [True, False]


def test_awkward_outcomes_are_rows_that_say_why():
    data, names = study("binomial", count=2)
    awkward = {
        "separated": data["arm"] == "a",
        "sparse": data["y0"] * (data["arm"] == "a"),
        "constant": 0.0,
        "empty": np.nan,
        "coded": data["y0"] + 1,
        "infinite": data["y0"].replace(1, np.inf),
        "one_cluster": data["y0"].where(data["id"] == 0),
        "words": data["y0"].map({0: "no", 1: "yes"}),
        "nullable": data["y1"].astype("Int64"),
        "infeasible_alpha": data["id"] % 3 == 0,
        "one_pair": data["y0"].where((data["t"] == data["id"] // 2 % 4) | (data["id"] == 1)),
    }
    options = {"family": "binomial", "corr": "exchangeable"}
    result = check_against_single_fits(data.assign(**awkward), [*awkward, *names], **options)
    assert result.glance()["error"].notna().tolist() == [True] * 7 + [False] * 6
    assert result.warnings[0].startswith("7 of 13 outcomes could not be fitted")
    assert result.warnings[1].startswith("2 of 13 outcomes had a warning")


def test_exact_fits_blind_terms_and_extreme_units():
    data, names = study(count=2)
    more = {
        "exact": 2 * data["x"],
        "blind": data["y0"].where((data["arm"] == "a") | (data["id"] == 1)),
        "distant": data["y1"] + 1e5,
        "tiny": data["y1"] * 1e-12,
    }
    result = check_against_single_fits(data.assign(**more), [*more, *names], corr="ar1")
    assert_allclose(result.se.sel(outcome="tiny") * 1e12, result.se.sel(outcome="y1"), 1e-6)


def test_a_term_never_changes_its_meaning_between_outcomes():
    data, _ = study()
    data["no_first"] = data["y0"].where(data["t"] != 0)
    data["no_last"] = data["y0"].where(data["t"] != 3)
    with pytest.warns(gee.GEEWarning):
        result = gee.fit_many("~ C(t)", data, outcomes=["y0", "no_first", "no_last"], groups="id")
    assert "missing wherever C(t) is 0" in result.glance()["error"][1]
    assert_allclose(result.params[2], [*result.params[0, :3], np.nan])


def test_adjustment_is_over_the_outcomes_within_each_term():
    data, names = study(count=300, missing=0)
    data[names[:40]] += data[["x"]].fillna(0).to_numpy() / 2
    data["y7"] = np.nan
    with pytest.warns(gee.GEEWarning, match="1 of 300 outcomes could not be fitted"):
        result = gee.fit_many(FORMULA, data, outcomes=names, groups="id")
    raw = result.tidy().dropna(subset="p_value")
    expected = raw.groupby("term")["p_value"].transform(stats.false_discovery_control)
    table = result.tidy(adjust="fdr").loc[raw.index]
    assert_allclose(table["p_value"], expected)
    assert_array_equal(table["conf_low"] * table["conf_high"] > 0, expected <= 0.05)
    strict = result.tidy(adjust="bonferroni").loc[raw.index]
    assert_allclose(strict["p_value"], (299 * raw["p_value"]).clip(upper=1))
    assert_allclose(result.tidy(exponentiate=True)["conf_low"], np.exp(result.tidy()["conf_low"]))
    found = ((expected <= 0.05) & (raw["term"] == "x")).sum()
    assert ["x", "299", str(found)] in [line.split() for line in str(result).splitlines()]
    assert_frame_equal(pickle.loads(pickle.dumps(result)).tidy(), result.tidy())
    with pytest.raises(gee.DataError, match="covariance between outcomes"):
        result.tidy(adjust="max-t")


def test_every_form_of_outcomes_gives_the_same():
    data, names = study()
    before = data.copy()
    expected = gee.fit_many(FORMULA, data, outcomes=names, groups="id").params
    assert expected.dims == ("outcome", "term")
    design = data.drop(columns=names)
    for table, outcomes in [
        (design, data[names]),
        (design, data[names].to_numpy()),
        (design, data[names].set_axis(["x", "a b", "`", "if"], axis=1).astype(object)),
        (design, data[names].astype("Float64")),
        (design, xr.DataArray(data[names])),
        (design, {name: data[name] for name in names}),
        (design, pl.from_pandas(data[names])),
        (pl.from_pandas(data), np.array(names)),
        (data.set_index(["id", "t"]).to_xarray(), names),
    ]:
        result = gee.fit_many(FORMULA, table, outcomes=outcomes, groups="id")
        assert_allclose(result.params, expected, atol=1e-10)
    dotted = gee.fit_many("~ .", data[["id", "x", *names]], outcomes=names, groups="id")
    assert dotted.params["term"].values.tolist() == ["Intercept", "x"]
    assert_frame_equal(data, before)


def test_faults_that_no_outcome_causes_are_raised():
    data, names = study(count=2)
    for message, changed in [
        ("no left side", {"formula": "y0 ~ x"}),
        ("collinear", {"formula": "~ x + I(2 * x)"}),
        ("'y9'", {"outcomes": ["y9"]}),
        ("more than once", {"outcomes": ["y0", "y0"]}),
        ("is empty", {"outcomes": []}),
        ("must be a list of column names", {"outcomes": 3}),
        ("sparse matrix", {"outcomes": sparse.csr_array(data[names])}),
        ("Transpose it", {"outcomes": data[names].to_numpy().T}),
        ("in another order", {"outcomes": data[names].sort_index()}),
        ("family='normalish' is not known", {"family": "normalish"}),
        ("cov='kcp' is not defined", {"cov": "kcp"}),
    ]:
        with pytest.raises(gee.DataError, match=message):
            gee.fit_many(
                **{"formula": FORMULA, "outcomes": names} | changed, data=data, groups="id"
            )


@pytest.mark.parametrize("formula", ["~ x | t", "~ x | id"])
def test_absorbed_factors(formula):
    result = check_against_single_fits(*study("poisson", count=2), formula, family="poisson")
    assert result.se.notnull().all()
