"""A model for the dispersion, and the allowance for an estimated working covariance."""

import pickle
from dataclasses import replace

import dask
import dask.dataframe as dd
import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from outside import assert_matches, peers, read
from panels import panel

import gee
from gee.sandwich.corrections import influence_on
from gee.sandwich.solution import Input
from gee.sandwich.stack import with_inputs

FORMULA = "y ~ arm * t + x"
SCALAR = ["gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial"]
TRIAL = gee.datasets.load("antidepressant")


def fit(data, formula=FORMULA, **options):
    return gee.fit(formula, data, **{"groups": "id", "time": "t", **options})


def fanning(seed=0, clusters=60, skipped=0.1):
    data = panel(seed, clusters, 4, skipped)
    return data.assign(y=(data["y"] - 8) * data["t"])


def in_our_names(values):
    return {name.strip("()"): value for name, value in values.items()}


@pytest.mark.parametrize("case", peers("dispersion"), ids=lambda case: case["id"])
def test_geese(case):
    expect = case["expect"]
    result = gee.fit(
        case["formula"],
        read(case["data"]),
        groups="cluster",
        family=case["family"],
        corr="exchangeable" if expect["alpha"] else "independence",
        dispersion=case["scale_formula"],
        convention="geepack",
        cov="robust",
    )
    assert_matches(result.params, in_our_names(expect["params"]))
    assert_matches(result.se, in_our_names(expect["se_robust"]))
    assert_matches(result.with_cov("naive").se, in_our_names(expect["se_naive"]))
    assert_matches(result.dispersion_estimates().params, in_our_names(expect["gamma"]), 1e-5)
    assert_allclose(np.ravel(result.alpha), expect["alpha"] or [], rtol=1e-6)

    # Ours is a one-step jackknife. Without that correction, it is geese's sandwich, except that
    # geese has another slope in the coefficients where the variance depends on the mean.
    if case["family"] == "gaussian":
        assert_allclose(plain_errors(result), list(expect["gamma_se"].values()), rtol=1e-5)


def plain_errors(result):
    solution = result.record.solution
    nuisance = solution.nuisance
    held = nuisance.dispersion(0).through(nuisance.working.dispersion_model.to_user)
    influence = with_inputs(held.influence, [Input(influence_on(solution, 0), held.slopes)])
    return np.sqrt(np.diag(influence.squares()))


@pytest.mark.parametrize(("convention", "power"), [("liang-zeger", 0), ("geepack", 1)])
def test_the_errors_are_those_of_the_stacked_equations(convention, power):
    data = read("epil.csv")
    options = {"family": "poisson", "dispersion": "~ lbase", "convention": convention}
    result = gee.fit("y ~ progabide", data, groups="cluster", **options)
    x = np.column_stack([np.ones(len(data)), data["progabide"]])
    z = np.column_stack([np.ones(len(data)), data["lbase"]])
    gamma = result.dispersion_estimates().params.values
    held = np.exp(z @ gamma)
    share = 1 if power else 1 - 2 / len(data)

    def psi(theta, data):
        mu = np.exp(x @ [theta["a"], theta["b"]])
        phi = np.exp(z @ [theta["c"], theta["d"]])
        residuals = data["y"].to_numpy() - mu
        of_squares = phi**power * (residuals**2 / (mu * phi) - share)
        return np.hstack([x * (residuals / held)[:, None], z * of_squares[:, None]])

    start = [*result.params.values, *gamma]
    stacked = gee.mestimate(
        psi, data, dict(zip("abcd", start, strict=True)), groups="cluster", cov="robust"
    )
    assert_allclose(stacked.params, start, rtol=1e-6)
    assert_allclose(plain_errors(result), stacked.se[2:], rtol=1e-5)


@pytest.mark.parametrize("family", SCALAR)
def test_each_family_solves_both_equations(family):
    data = panel(1, 80, 4, 0.1, family)
    options = {"family": family, "corr": "ar1", "offset": "o", "weight_kind": "precision"}
    result = fit(data, dispersion="~ C(t) + x", weights="w", **options)
    z = formulaic.model_matrix("~ C(t) + x", data).to_numpy(float)
    phi = np.exp(z @ result.dispersion_estimates().params.values)
    squares = result.residuals() ** 2 * data["w"] / result.family.variance(result.fitted.values)
    assert_allclose(z.T @ (squares / phi - (len(data) - 5) / len(data)), 0, atol=1e-5)
    assert_allclose(result.dispersion, np.exp(np.log(phi).mean()))
    assert_allclose(result.residuals("pearson") ** 2, squares * result.dispersion / phi)

    options |= {"family": result.family, "corr": gee.AR1(result.alpha.item()), "dispersion": 1}
    known = fit(data, weights=data["w"] / phi, **options)
    assert_allclose(result.params, known.params, rtol=1e-6)
    assert_allclose(
        result.residuals("whitened"),
        known.residuals("whitened") * result.dispersion**0.5,
        atol=1e-6,
    )
    for cov in ("naive", "kc"):
        assert_allclose(result.with_cov(cov).se, known.with_cov(cov).se, rtol=1e-6)


@pytest.mark.parametrize("corr", ["exchangeable", "unstructured"])
def test_a_constant_is_the_plain_fit(corr):
    plain = fit(panel(clusters=90), corr=corr)
    constant = fit(panel(clusters=90), corr=corr, dispersion="~ 1")
    pd.testing.assert_frame_equal(constant.tidy(), plain.tidy())
    pd.testing.assert_frame_equal(*(r.dispersion_estimates().tidy() for r in (constant, plain)))
    assert_allclose(np.exp(plain.dispersion_estimates().params), plain.dispersion)


def test_coding_units_and_order_change_nothing():
    data = fanning()
    usual = fit(data, corr="ar1", dispersion="~ t + I(t**2)")
    other = data.assign(year=data["t"] + 2020.0, y=data["y"] * 1e-9)[::-1]
    moved = fit(other, corr="ar1", dispersion="~ year + I(year**2)")
    assert_allclose(moved.se, usual.se * 1e-9, rtol=1e-6)
    last = [each.dispersion_estimates().tidy().iloc[-1, 1:3] for each in (usual, moved)]
    assert_allclose(*np.array(last, float), rtol=1e-6)
    cells = fit(data, dispersion="~ 0 + C(t)")
    assert_allclose(cells.params, fit(data, dispersion="~ C(t)").params, rtol=1e-7)
    assert cells.dispersion_estimates().wald_test("C(t)").df_num == 4


def test_variances_a_million_times_apart():
    data = panel(clusters=200, visits=4)
    data["y"] = (data["y"] - 8) * 10.0 ** data["t"]
    result = fit(data, "y ~ C(t)", corr="exchangeable", dispersion="~ t")
    assert_allclose(result.dispersion_estimates().params[1], np.log(100), atol=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"corr": "unstructured"},
        {"corr": "unstructured", "dispersion": "~ C(t)"},
        {"corr": "toeplitz", "dispersion": "~ t + x", "convention": "geepack"},
        {"corr": "ar1", "dispersion": "~ t + x", "family": "poisson"},
        {"corr": "car1"},
    ],
    ids=str,
)
def test_the_allowance_is_the_derivative_of_a_refit(options):
    """What it adds to a cluster's influence is the effect of its weight through α and φ alone."""
    data = panel(2, 400, 4, 0.1, options.get("family", "gaussian"))
    solution = fit(data, **options).record.solution
    (allowance,) = solution.working_inputs(0)
    steps = solution.scores.frame().to_numpy()
    added = with_inputs(solution.scores, [allowance]).frame().to_numpy() - steps

    def held(point, weights):
        def weigh(block):
            return replace(block, frequency=weights[block.labels[block.clusters]])

        equation = replace(solution.equation, blocks=solution.equation.blocks.map(weigh))
        return equation.score_and_jacobian(point)

    direction = np.random.default_rng(0).normal(size=400)
    direction -= direction.mean()
    moved = [solution.refit(1 + step * direction) for step in (1e-3, -1e-3)]
    score, jacobian = held(solution.point, 1 + 1e-6 * direction)
    at_root, _ = held(solution.point, np.ones(400))
    own = -np.linalg.solve(jacobian, score - at_root) / 1e-6
    expected = (moved[0] - moved[1]) / 2e-3 - own
    # The pairs that are given up for the coefficients count as a constant factor.
    assert_allclose(direction @ added, expected, atol=0.05 * np.abs(expected).max())


def test_the_default_allows_for_many_parameters_until_they_are_negligible():
    assert fit(panel(clusters=90), corr="unstructured").cov_type == "kcw"
    assert fit(panel(clusters=90), dispersion="~ C(t)").cov_type == "kcw"
    assert fit(panel(clusters=90), corr="toeplitz").cov_type == "kc"
    assert fit(panel(clusters=1500), corr="unstructured").cov_type == "robust"
    held = fit(panel(), corr=gee.Unstructured(np.full(10, 0.3)))
    assert held.cov_type == "kc"
    pd.testing.assert_frame_equal(held.with_cov("kcw").tidy(), held.tidy())
    with pytest.raises(gee.DataError, match="not defined for categories"):
        fit(panel(family="ordinal"), family="ordinal", cov="kcw")


def test_kcw_has_the_variance_of_a_growth_curve_on_average():
    """With K subjects, T visits and one mean, it is (K − 2)/(K − T − 1) times that at a known Σ."""
    subjects, visits = 20, 5
    rng = np.random.default_rng(0)
    rows = {"id": np.repeat(np.arange(subjects), visits), "t": np.tile(range(visits), subjects)}
    variances = []
    for y in rng.normal(size=(100, subjects * visits)):
        result = gee.mmrm("y ~ 1", rows | {"y": y}, groups="id", time="t", cov="kcw")
        variances.append(result.cov.item())
    exact = (subjects - 2) / (subjects - visits - 1) / (subjects * visits)
    assert_allclose(np.mean(variances), exact, rtol=0.12)


def test_the_interval_allows_for_the_squares_that_many_coefficients_take():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 80))
    y = rng.normal(size=400)
    data = pd.DataFrame(x).add_prefix("x")
    formula = "y ~ 0 + " + " + ".join(data.columns)
    result = gee.fit(formula, data.assign(y=y, id=np.arange(400)), groups="id")
    hat = x @ np.linalg.pinv(x)
    squares = np.square(y - hat @ y)
    without = np.log(squares.sum() - squares / (1 - np.diag(hat)))
    assert_allclose(result.dispersion_estimates().se, np.std(without) * np.sqrt(399), rtol=0.03)


def test_the_intervals_follow_the_jackknife():
    data = fanning(clusters=50)
    options = {"corr": "exchangeable", "dispersion": "~ t + arm", "cov": "robust"}
    result = fit(data, "y ~ t", **options)
    without = [fit(data[data["id"] != each], "y ~ t", **options) for each in range(50)]
    logs = [each.dispersion_estimates().params for each in without]
    assert_allclose(result.dispersion_estimates().se, np.std(logs, axis=0) * 7, rtol=0.1)
    alphas = [each.alpha for each in without]
    assert_allclose(result.alpha_estimates().se, np.std(alphas) * 7, rtol=0.1)
    shifts = np.array([each.params - result.params for each in without])
    assert_allclose(result.with_cov("jackknife").cov, shifts.T @ shifts * 49 / 50, rtol=1e-5)


def test_an_invalid_unstructured_estimate_is_standardised_by_visit(tmp_path):
    options = {"groups": "subject", "time": "week", "corr": "unstructured"}
    with pytest.warns(gee.GEEWarning, match="differ up to 2.2-fold.*can be biased") as caught:
        result = gee.fit("change ~ (treat + baseline) * C(week)", TRIAL, **options)
    assert len(caught) == 1
    wide = TRIAL.assign(r=result.residuals()).pivot(index="subject", columns="week", values="r")
    wide = wide / np.sqrt((wide**2).mean())
    expected = [[(wide[first] * wide[second]).mean() for first in wide] for second in wide]
    assert_allclose(result.working_correlation, expected, rtol=1e-6)
    assert result.alpha["pairs"].values.tolist() == [158, 149, 129, 148, 128, 129]
    assert_allclose(result.alpha_estimates().params, result.alpha, atol=1e-3)  # Its correction.
    assert "standardised by visit" in str(result)
    means = result.means("treat", by="week")
    assert result.warnings[0] in gee.table(means, means.contrast()).footnote
    assert result.warnings[0] in gee.table(result).footnote
    for derived in (result, means.contrast(), result.anova(), result.dispersion_estimates()):
        derived.export(tmp_path / "table.html")
        assert "differ up to 2.2-fold" in (tmp_path / "table.html").read_text(encoding="utf-8")


def test_equal_variances_are_not_blamed_for_an_invalid_estimate():
    """Giving up 16 of 30 pairs doubles each moment, whatever the variances."""
    data = panel(0, 30, 8, 0, shared=0.8)
    result = fit(data, "y ~ arm * C(t)", corr="unstructured")
    assert_allclose(result.alpha, 0.8, atol=0.15)
    assert not result.warnings


def test_it_goes_with_dropout_firth_pickles_pooling_and_dask():
    data = fanning(skipped=0).assign(secret="no")
    options = {"corr": "unstructured", "dispersion": "~ center(w) + C(t)"}
    data.loc[3, "w"] = np.nan
    result = fit(data, **options)
    assert result.n_dropped == 1
    assert "dispersion in center(w) + C(t)" in gee.table(result).footnote
    stored = pickle.dumps(result)
    assert b"secret" not in stored
    assert_allclose(pickle.loads(stored).residuals("pearson"), result.residuals("pearson"))
    with dask.config.set(scheduler="synchronous"):
        lazy = fit(dd.from_pandas(data, 2), **options)
        assert_allclose(lazy.se, result.se, rtol=1e-7)
        assert_allclose(lazy.dispersion_estimates().se, result.dispersion_estimates().se, 1e-7)
    with pytest.raises(gee.DataError, match="has dispersion = "):
        gee.pool([result, fit(data.dropna(), corr="unstructured", dispersion="~ C(t)")])

    left = data[data["t"] <= 2 + data["id"] % 5]
    weighted = fit(left, "y ~ arm * t", corr="ar1", dispersion="~ C(t)", dropout="~ lag(y)")
    assert_allclose(weighted.se, weighted.with_cov("jackknife").se, rtol=0.1)
    assert_allclose(weighted.dispersion_estimates().params[-1], np.log(16), atol=0.6)
    counts = panel(clusters=200, family="poisson")
    both = [fit(counts, family="poisson", dispersion="~ arm", penalty=p) for p in (None, "firth")]
    assert_allclose(both[0].params, both[1].params, atol=2e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dispersion": "t"}, "a formula with no left side"),
        ({"dispersion": "y ~ t"}, "a formula with no left side"),
        ({"dispersion": "~ abs(y)"}, "part of the outcome"),
        ({"dispersion": "~ lag(y)"}, "part of the outcome"),
        ({"dispersion": "~ 0 + x"}, "no intercept"),
        ({"dispersion": "~ t + I(2 * t)"}, "collinear"),
        ({"dispersion": "~ tt"}, "no column 'tt'"),
        ({"dispersion": "~ t", "family": "ordinal"}, "no meaning for ordinal"),
    ],
)
def test_unusable_formulas_say_why(options, message):
    with pytest.raises(gee.DataError, match=message):
        fit(panel(family=options.get("family", "gaussian")), **options)


def test_other_refusals():
    data = fanning()
    with pytest.raises(gee.ConvergenceError, match="gives some rows no variance"):
        fit(data.assign(y=data["y"] * (data["t"] > 1)), "y ~ C(t)", dispersion="~ C(t)")
    with pytest.raises(gee.DataError, match="held fixed"):
        fit(data, dispersion=2).dispersion_estimates()
    with pytest.raises(gee.DataError, match="QIC is not defined"):
        gee.compare([fit(data), fit(data, dispersion="~ t")])
