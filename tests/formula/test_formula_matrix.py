"""Column names and values against formulaic's own matrix, and the traps in its grammar."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from small_trial import assert_refused, assert_same, fit, terms, trial, with_value

DATA = trial().assign(flag=lambda d: d["dose"] > 4)
ODD_NAMES = ["a b", "a b c", "a.b", "dose (mg)", "âge", "it's", "class", "C", "scale", "e"]
DATA[ODD_NAMES] = np.random.default_rng(1).uniform(1, 2, (300, len(ODD_NAMES)))
DATA["rank"] = pd.Categorical(DATA["site"], ["west", "east", "north"], ordered=True)
PLAIN = DATA.drop(columns=["C", "scale"])

RIGHT_SIDES = """
1; x; x - 1; 0 + site; 0 + site + sex; 0 + site:sex; 0 + x:site; 0 + x + x:site; site:sex; sex:site
site*sex; site*sex*x; x:site; site:x; x + site:x; sex + site:sex; site + site:sex; x:site + sex
site/sex; site/x; sex/(x + dose); x %in% site; (x + site + sex)^2; (x + dose)**2; x:dose:treat
site*sex - sex; x:site:sex; 0 + site*sex; C(visit):sex:site; C(visit)*treat; site:sex + x:sex
flag; flag*site; C(flag); rank; rank:x; C(rank); C(site, Sum); C(site, contr.sum)*x
0 + C(site, Sum); C(site, Sum)*C(sex, Sum); C(site, Sum):sex; C(visit, contr.poly)
C(visit, Helmert); C(visit, Diff); C(site, contr.SAS); C(visit, contr.helmert(reverse=False))
C(visit, Poly(scores=[0, 1, 2, 6, 12])); C(site, Treatment('north')); C(visit, Treatment(3))*x
C(site, contr.treatment(base='west')); 0 + C(site, Treatment('north'))
C(site, levels=['west', 'north', 'east']); C(site, [[1, 0], [-1, 1], [0, -1]])
C(site, {'trend': [-1, 0, 1]}); C(x > 0); C(visit // 2); poly(x, 3); poly(x, 2)*sex; poly(x, 1)
poly(x, 2, raw=True); poly(x, 2):poly(dose, 2); 0 + poly(x, 2):site; bs(x, df=4); bs(x, df=4)*sex
bs(x, knots=[0], degree=1); bs(x, df=5, include_intercept=True); 0 + cr(x, df=4)
0 + bs(x, df=5, include_intercept=True); cr(x, df=3, constraints='center')
cc(x, df=3, constraints='center'); center(x)*scale(dose); standardize(x); scale(log(dose))
center(bs(x, df=4)); log(dose) + exp(x) + np.sin(x); I(x**2) + {x*dose}; I(x > 0):site
np.where(x > 0, x, 0); site.str.upper(); `a b`*site; log(`a b`) + log(`a.b`); a.b; `dose (mg)`
I(`dose (mg)` / `a b`); âge + log(âge); `it's`; class; Q('a b'); I(site == 'east')
"""


@pytest.mark.parametrize("right", RIGHT_SIDES.strip().replace("\n", "; ").split("; "))
def test_matches_formulaic_in_the_fit_and_on_new_rows(right):
    matrix = formulaic.model_matrix(right, PLAIN)
    result = fit(PLAIN, f"y ~ {right}", corr="independence")
    beta = np.linalg.lstsq(matrix.to_numpy(float), PLAIN["y"])[0]
    assert terms(result) == list(matrix.columns)
    assert_allclose(result.params, beta, rtol=1e-7, atol=1e-10)
    new = PLAIN.iloc[[40, 3, 3, 171]]
    expected = matrix.to_numpy(float)[new.index] @ beta
    assert_allclose(result.predict(new)["estimate"], expected, rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("log(`class`)", np.log(DATA["class"])),
        ("exp(`e`)", np.exp(DATA["e"])),
        ("I(`a b c` / `a b`)", DATA["a b c"] / DATA["a b"]),
        ("log(a.b)", np.log(DATA["a.b"])),
        ("scale(scale)", (DATA["scale"] - DATA["scale"].mean()) / DATA["scale"].std()),
        ("I(2 * C)", 2 * DATA["C"]),
        ("exp10(x)", 10 ** DATA["x"]),
        ("I(flag + flag)", 2 * DATA["flag"]),
        ("I(-flag)", -1 * DATA["flag"]),
        ("I(treat & ~event)", DATA["treat"] > DATA["event"]),
        ("I(~flag)", ~DATA["flag"]),
        ("exp(flag)", np.exp(1.0 * DATA["flag"])),
        ("I(x - x.mean())", DATA["x"] - DATA["x"].mean()),
        ("I([max(v, 0) for v in x])", DATA["x"].clip(0)),
        ("{site.map({'east': 1}).fillna(0)}", DATA["site"] == "east"),
        ("site.map(dose.groupby(site).mean())", DATA.groupby("site")["dose"].transform("mean")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_code_equals_the_column_that_it_describes(code, values):
    data = DATA.assign(made=values)
    result, expected = fit(data, f"y ~ {code}"), fit(data, "y ~ made")
    assert_same(result, expected)
    assert_allclose(result.predict(data[:3]), expected.predict(data[:3]), rtol=1e-7)


def test_reordered_results_return_to_their_rows():
    data = DATA.assign(made=DATA["x"] - DATA.groupby("site")["x"].transform("min"))
    result = fit(data, "y ~ I(x.groupby(site).apply(lambda v: v - v.min()))")
    assert_same(result, fit(data, "y ~ made"))


def test_a_column_does_not_hide_a_function():
    assert terms(fit(DATA, "y ~ C + C(sex)")) == ["Intercept", "C", "C(sex)[T.m]"]
    assert_same(fit(DATA.assign(np=DATA["dose"]), "y ~ np.log(np)"), fit(DATA, "y ~ log(dose)"))


def test_a_column_cannot_replace_the_intercept():
    assert_refused("named 'Intercept'", DATA.assign(Intercept=DATA["x"]), "y ~ Intercept")


def test_an_accent_matches_however_it_is_stored():
    data = DATA.rename(columns={"âge": "a\u0302ge"})
    assert_same(fit(data, "y ~ âge + log(âge)"), fit(DATA, "y ~ âge + log(âge)"))


@pytest.mark.parametrize("spline", ["cr", "cc"])
def test_cubic_splines_are_not_collinear_with_the_intercept(spline):
    full = fit(DATA, f"y ~ 0 + {spline}(x, df=4)")
    assert_allclose(fit(DATA, f"y ~ {spline}(x, df=4)").fitted, full.fitted, atol=1e-7)


@pytest.mark.parametrize("groups", ["id", ["id"], DATA["id"], DATA[["id"]]], ids=type)
def test_the_dot_leaves_out_columns_with_another_use(groups):
    data = DATA[["id", "y", "x", "a b", "dose", "visit"]]
    result = fit(
        data, "y ~ . + offset(log(visit))", groups=groups, weights="dose", weight_kind="precision"
    )
    assert terms(result) == ["Intercept", "x", "a b"]


def test_a_minus_removes_terms_from_the_dot():
    data = DATA[["id", "y", "x", "a b"]]
    assert terms(fit(data, "y ~ . - `a b`")) == ["Intercept", "x"]
    assert_refused("no column 'ab'. Did you mean 'a b'", data, "y ~ . - ab")


def test_factor_is_c():
    result = fit(DATA, "y ~ factor(visit)")
    assert_same(result, fit(DATA, "y ~ C(visit)"))
    assert terms(result)[1] == "factor(visit)[T.2]"


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float32", "float32[pyarrow]"])
def test_levels_are_named_alike_in_every_dtype(dtype):
    data = DATA.assign(tenth=(DATA["visit"] / 10).astype(dtype), visit=DATA["visit"].astype(dtype))
    assert terms(fit(data, "y ~ C(visit)"))[1] == "C(visit)[T.2]"
    assert terms(fit(data, "y ~ C(tenth)"))[1] == "C(tenth)[T.0.2]"


def test_every_form_of_offset_gives_the_rate():
    rate = DATA["count"].sum() / DATA["dose"].sum()
    for formula, options in [
        ("count ~ offset(log(dose))", {}),
        ("count ~ 1", {"exposure": "dose"}),
        ("count ~ 1", {"offset": np.log(DATA["dose"])}),
        ("count ~ offset(log(dose) / 2)", {"exposure": np.sqrt(DATA["dose"].to_numpy())}),
    ]:
        result = fit(DATA, formula, family="poisson", corr="independence", **options)
        assert_allclose(np.exp(result.params), [rate], rtol=1e-7)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"write I\(x\*\*2\)"),
        ("y ~ x + x**3", r"write I\(x\*\*3\)"),
        ("y ~ (x)^2", r"write I\(x\*\*2\)"),
        ("y ~ log(dose)^2", r"write I\(log\(dose\)\*\*2\)"),
        ("y ~ I(visit^2)", r"Write I\(visit \*\* 2\)"),
        ("y ~ I(x^2)", r"Write I\(x \*\* 2\)"),
        ("count/visit ~ x", r"cbind\(count, visit - count\)"),
        ("y - x ~ treat", r"write I\(y - x\)"),
        ("y ~ x + (1 | id)", "no random effects.*groups="),
        ("y ~ x + 1 | id", "no random effects"),
        ("y ~ as.factor(visit)", r"write C\(x\)"),
        ("y ~ ifelse(x > 0, 1, 0)", "np.where"),
        ("y ~ factor(visit, [5, 4, 3, 2, 1])", "use levels="),
        ("y ~ C(site, levels=['east', 'west'])", "'east', 'north', 'west' once"),
        ("y ~ C(site, Treatment('south'))", "'south'.*not among"),
        ("y ~ x - offset(dose)", r"offset\(-x\)"),
        ("y ~ x:offset(dose)", "term of its own"),
        ("y ~ log(dose, visit)", r"log\(\) takes 1 argument"),
        ("y ~ x/10", r"I\(\.\.\.\)"),
        ("y ~ 2:x", r"I\(\.\.\.\)"),
        ("y ~ a b", "backticks"),
        ("y ~ log(x", "Cannot read"),
        ("y ~ logg(dose)", r"logg\(\).*Did you mean 'log'"),
        ("y ~ dos", "no column 'dos'. Did you mean 'dose'.*The columns are 'id', 'visit'"),
        ("y ~ C(type)", "no column 'type'"),
        ("y ~ log(x)", r"log\(x\) is not a number in \d+ row.*x = -"),
        ("y ~ log(count)", r"log\(count\) is infinite.*count = 0"),
        ("y ~ pd.cut(x, [-1, 0, 1])", "has no label"),
        ("y ~ x.fillna(0)", "never see a missing value"),
        ("y ~ np.isnan(x)", "never see a missing value"),
        ("y ~ I((treat == '1') | flag)", "compares treat with '1', but it holds numbers"),
        ("y ~ site.isin([1, 2])", "compares site with 1, but it holds text"),
        ("y ~ I(np.ones((300, 2, 2)))", "neither numbers nor labels"),
        ("y ~ 0", "no terms"),
        ("~ x", "needs an outcome"),
        ("y", "needs one ~"),
        (None, "must be text"),
    ],
)
def test_refusals(formula, message):
    assert_refused(message, DATA, formula)


@pytest.mark.parametrize(
    "term",
    ["center(x)", "scale(x)", "poly(x, 2)", "bs(x, df=4)", "cr(x, df=3)", "I(x > 0)", "C(site)"],
)
def test_rows_are_dropped_before_anything_is_learned(term):
    top = DATA["x"].nlargest(10).index
    data = with_value(with_value(DATA, "y", top, np.nan), "x", 0, np.nan)
    data = with_value(data, "site", [0, top[0]], [None, "abroad"])
    assert_same(
        fit(data, f"y ~ x:sex:dose + {term}"), fit(data.dropna(), f"y ~ x:sex:dose + {term}")
    )


def test_one_level_does_not_vanish():
    assert_refused("sex has only the level 'f'", DATA[DATA["sex"] == "f"], "y ~ sex + x")


def test_levels_that_never_meet_are_named():
    data = DATA[(DATA["sex"] == "f") | (DATA["site"] != "west")]
    assert_refused(r"'sex\[T.m\]:site\[T.west\]' is zero", data, "y ~ sex * site")


@pytest.mark.parametrize("right", [".", "`0` + `1` + `2.5`", ". - `1` + `1`"])
def test_columns_named_as_numbers_are_not_the_intercept(right):
    data = DATA[["id", "y", "x", "dose", "treat"]].set_axis(["id", "y", 0, 1, 2.5], axis=1)
    result = fit(data, f"y ~ {right}", corr="independence")
    assert sorted(terms(result)) == ["0", "1", "2.5", "Intercept"]
    expected = fit(DATA, "y ~ x + dose + treat", corr="independence")
    assert_allclose(result.predict(data), expected.predict(DATA))
    assert terms(fit(data, "y ~ . - `1`")) == ["Intercept", "0", "2.5"]
    assert terms(fit(data, "`1` ~ `0` - 1")) == ["0"]


def test_the_dot_does_not_choose_between_two_columns_of_one_name():
    data = DATA[["id", "y", "x", "dose"]].set_axis(["id", "y", 1, "1"], axis=1)
    assert_refused("2 columns named '1'", data, "y ~ .")


@pytest.mark.parametrize(
    "term", ["cr(x, df=4, constraints=None)", "I(cr(x, df=4))", "cs(x, 4)", "cr(constraints, 4)"]
)
def test_a_spline_is_known_by_its_function(term):
    result = fit(DATA.assign(constraints=DATA["x"]), f"y ~ {term}")
    assert_same(result, fit(DATA, "y ~ cr(x, df=4)"))


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("poly(x, 2, raw=TRUE)", "For R's TRUE, write True"),
        ("bs(x, 4, include_intercept=F)", "write False"),
        ("cr(x, 4, constraints=NULL)", "write None"),
        ("np.where(x > 0, x, NA)", "write np.nan.*missing in the data"),
        ("ns(x, 3)", r"ns\(x, df=3\), write cr\(x, df=4\)"),
        ("ns(x, df=5)", r"write cr\(x, df=6\)"),
        ("splines::ns(x, 3)", r"write cr\(x, df=4\)"),
        ("I((grade == '1') | flag)", "compares grade with '1', but it holds numbers"),
    ],
)
def test_hints(term, message):
    assert_refused(message, DATA.assign(grade=pd.Categorical(DATA["visit"])), f"y ~ {term}")


def test_the_hint_for_ns_gives_a_natural_spline_with_its_three_columns():
    x = np.random.default_rng(0).normal(size=300)
    knots = np.quantile(x, [0, 1 / 3, 2 / 3, 1])
    natural = CubicSpline(knots, np.eye(4), bc_type="natural")(x)
    result = fit(DATA.assign(x=x), "y ~ cr(x, df=4)", corr="independence")
    assert len(result.params) == 1 + 3
    assert_allclose(result.fitted, natural @ np.linalg.lstsq(natural, DATA["y"])[0], atol=1e-9)
