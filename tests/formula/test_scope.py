"""Names from the caller's scope, and that later changes to them reach no result."""

import math
import pickle
import threading
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from small_trial import assert_same, fit, trial, with_value

import gee

DATA = trial()
NEW = DATA.iloc[[8, 2, 5]]


def squared(values):
    return values**2


def test_scope_of_functions_and_comprehensions():
    def shifted(values):
        return values + shift

    def inner():
        return gee.fit(formula, DATA, groups="id")

    shift, power, formula = 1, 3, "y ~ squared(shifted(x)) + I(dose**power)"
    expected = gee.fit(f"y ~ I((x + 1)**2) + I(dose**{power})", DATA, groups="id")
    results = [
        gee.fit(formula, DATA, groups="id"),
        inner(),
        *[gee.fit(formula, DATA, groups="id") for _ in range(1)],
        *(gee.fit(formula, DATA, groups="id") for power in [3]),
        *{n: [gee.fit(formula, DATA, groups="id") for _ in [n]][0] for n in [0]}.values(),  # noqa: RUF015
    ]
    for result in results:
        assert_same(result, expected)
        assert_allclose(pickle.loads(pickle.dumps(result)).predict(NEW), expected.predict(NEW))


def test_scope_of_a_notebook_cell_survives_pickling():
    cell = {"__name__": "__main__", "gee": gee, "data": DATA}
    exec(
        "import numpy, threading\n"
        "lock, cut = threading.Lock(), 4\n"
        "above = lambda v: numpy.maximum(v, cut)\n"
        "result = gee.fit('y ~ above(dose) + numpy.sin(x)', data, groups='id')",
        cell,
    )
    stored = pickle.dumps(cell["result"])
    cell.clear()
    expected = gee.fit("y ~ dose.clip(4) + np.sin(x)", DATA, groups="id")
    assert_allclose(pickle.loads(stored).predict(NEW), expected.predict(NEW))


def test_variables_are_fixed_at_the_fit():
    cuts, settings = [0, 4, 10], SimpleNamespace(power=2)
    result = gee.fit("y ~ pd.cut(dose, cuts) + I(x**settings.power)", DATA, groups="id")
    cuts[1], settings.power = 8, 3
    assert_allclose(result.predict(NEW)["estimate"], result.fitted[NEW.index])


@pytest.mark.parametrize("gap", [[], [3]])
@pytest.mark.parametrize(
    "term",
    [
        "I(x * series)",
        "I(x * array)",
        "x:series",
        "x:listed",
        "I(x * other.dose)",
        "x:I(other['dose'])",
    ],
)
def test_vectors_in_scope_follow_the_rows(term, gap):
    other = with_value(DATA, "y", gap, np.nan).sample(frac=1, random_state=0)
    series = other["dose"]
    array, listed = series.to_numpy(), series.tolist()  # noqa: F841
    result = gee.fit(f"y ~ {term}", other.drop(columns="dose"), groups="id")
    assert_same(result, gee.fit("y ~ x:dose", other, groups="id"))
    with pytest.raises(gee.DataError, match="no column"):
        result.predict(other)


def test_a_matrix_in_scope():
    data = with_value(DATA, "y", 3, np.nan)
    block = data[["x", "dose"]].to_numpy()  # noqa: F841
    assert_same(gee.fit("y ~ block", data, groups="id"), gee.fit("y ~ x + dose", data, groups="id"))


def test_columns_come_before_variables_and_the_librarys_own_are_hidden():
    x, short = np.zeros(300), np.ones(7)  # noqa: F841
    assert_same(
        gee.fit("y ~ x", DATA, groups="id", cov="robust"), fit(DATA, "y ~ x", corr="independence")
    )
    with pytest.raises(gee.DataError, match=r"short has the shape \(7,\)"):
        gee.fit("y ~ short", DATA, groups="id")
    with pytest.raises(gee.DataError, match="no column 'tol'"):
        gee.fit("y ~ I(x * tol)", DATA, groups="id")


def test_a_function_cannot_pair_rows_by_a_shuffled_index():
    shuffled = DATA.sample(frac=1, random_state=0)

    def per_dose(x):
        return x / shuffled["dose"]

    def ratio(x, dose):
        return x / dose

    with pytest.raises(gee.DataError, match=r"per_dose\(x\) matches its argument to another"):
        gee.fit("y ~ per_dose(x)", shuffled, groups="id")
    result = gee.fit("y ~ ratio(x, dose)", shuffled, groups="id")
    assert_allclose(result.params, gee.fit("y ~ I(x / dose)", DATA, groups="id").params)


CUT = 0.0


def above_global(values):
    return values > CUT


def assert_unchanged(result, expected="y ~ I(x > 0)"):
    expected = gee.fit(expected, DATA, groups="id")
    for each in (result, pickle.loads(pickle.dumps(result))):
        assert_allclose(each.fitted, expected.fitted)
        assert_allclose(each.predict(NEW), expected.predict(NEW))
        assert_allclose(each.means().params, expected.means().params)


@pytest.mark.parametrize(
    "term",
    [
        "in_closure(x)",
        "above_global(x)",
        "through_another(x)",
        "with_default(x)",
        "bound(x)",
        "vectorized(x)",
        "holder(x)",
        "holder.__call__(x)",
        "x.map(in_closure)",
        "I(x.map(lambda v: v > cuts[0]))",
        "from_table(x)",
        "functions['high'](x)",
    ],
)
def test_functions_are_fixed_at_the_fit(term, monkeypatch):
    cut = 0
    cuts = [0]
    table = pd.DataFrame({"cut": [0]})

    def in_closure(values):
        return values > cut

    def through_another(values, again=True):
        return through_another(values, False) if again else above_global(values)

    def with_default(values, cuts=cuts):
        return values > cuts[0]

    def from_table(values):
        return values > table["cut"][0]

    class Holder:
        def __call__(self, values):
            return values > self.cut

    holder = Holder()
    holder.cut = 0
    bound = partial(with_default, cuts=cuts)  # noqa: F841
    vectorized = np.vectorize(in_closure)  # noqa: F841
    functions = {"high": in_closure}  # noqa: F841
    result = gee.fit(f"y ~ {term}", DATA, groups="id")
    cut = cuts[0] = holder.cut = table.loc[0, "cut"] = 1
    monkeypatch.setitem(globals(), "CUT", 1)
    assert_unchanged(result)


def test_a_function_of_the_users_module_is_fixed_at_the_fit():
    helpers = ModuleType("helpers")
    exec("CUT = 0\ndef high(values): return values > CUT", vars(helpers))
    result = gee.fit("y ~ helpers.high(x)", DATA, groups="id")
    helpers.CUT = 1
    assert_unchanged(result)


@pytest.mark.parametrize("term", ["from_file(x)", "from_class(x)", "beside_a_lock(x)"])
def test_a_change_that_no_copy_can_prevent_is_refused(term, tmp_path):
    path = tmp_path / "cut"
    path.write_text("0")
    lock = threading.Lock()

    class Settings:
        cut = 0

    def from_file(values):
        return values > float(path.read_text())

    def from_class(values):
        return values > Settings.cut

    def beside_a_lock(values):
        with lock:
            return values > cut

    cut = 0
    result = gee.fit(f"y ~ {term}", DATA, groups="id")
    assert_allclose(
        result.predict(NEW)["estimate"],
        fit(DATA, "y ~ I(x > 0)", corr="independence").fitted[NEW.index],
    )
    cut = Settings.cut = 1
    path.write_text("1")
    for ask in (result.means, lambda: result.predict(NEW), lambda: result.residuals()):
        with pytest.raises(gee.DataError, match="no longer gives the values"):
            ask()


def test_a_global_whose_name_is_built_at_run_time():
    def high(values):
        return values > eval("CUT")

    assert_allclose(
        gee.fit("y ~ high(x)", DATA, groups="id").params,
        gee.fit("y ~ I(x > 0)", DATA, groups="id").params,
    )


@pytest.mark.parametrize(
    ("definition", "term", "same"),
    [
        (
            "from math import *",
            "log(dose) + exp(x) + sqrt(dose)",
            "log(dose) + exp(x) + I(dose**0.5)",
        ),
        ("from cmath import log", "log(dose)", "log(dose)"),
        ("from logging import log", "log(dose)", "log(dose)"),
        ("from math import log10 as log", "log(dose)", "log10(dose)"),
        ("from math import sin", "sin(visit)", "np.sin(visit)"),
        ("import math", "math.log(dose, 2)", "log2(dose)"),
        ("import math\ndef log(v): return math.log(v + 1)", "log(count)", "log1p(count)"),
        ("def high(v): return 1 if v > 0 else 0", "high(x)", "I(x > 0)"),
        ("from formulaic.transforms import natural_cubic_spline as ns", "ns(x, 4)", "cr(x, 4)"),
    ],
)
def test_functions_of_single_values_and_namesakes_of_ours(definition, term, same):
    cell = {"__name__": "__main__", "gee": gee, "data": DATA}
    exec(f"{definition}\nresult = gee.fit('y ~ {term}', data, groups='id')", cell)
    assert_unchanged(cell["result"], f"y ~ {same}")


def test_a_function_that_fails_either_way_shows_its_first_error():
    def broken(values):
        return math.log(values.max() * values)

    with pytest.raises(gee.DataError, match=r"Cannot evaluate broken\(dose\).*[Ss]eries"):
        gee.fit("y ~ broken(dose)", DATA, groups="id")
