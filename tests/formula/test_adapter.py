"""Each thing that we assume of formulaic. These say whether its pin can be raised."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_transform
from numpy.testing import assert_allclose

import gee
from gee.formula import adapter
from gee.formula.adapter import FUNCTIONS, Contrasts, Transform

X = np.random.default_rng(0).gamma(3, size=200).round(1)  # With ties.


def test_no_other_module_imports_formulaic():
    importing = re.compile(r"^\s*(from|import) formulaic", re.M)
    files = Path(gee.__file__).parent.rglob("*.py")
    assert [file.name for file in files if importing.search(file.read_text("utf-8"))] == [
        "adapter.py"
    ]


def test_tokens():
    assert adapter.tokens("`a b` ~ (log(x) + 1)") == [
        ("a b", "name", 0),
        ("~", "operator", 6),
        ("(", "context", 8),
        ("log(x)", "python", 9),
        ("+", "operator", 16),
        ("1", "value", 18),
        (")", "context", 19),
    ]


def test_terms_are_sorted_by_degree_and_the_dot_is_expanded():
    a, b, code = ("a", "lookup"), ("b", "lookup"), ("f(a, 2)", "python")
    assert adapter.expand("a:f(a,2) + .", ["a", "b"]) == [[("1", "literal")], [a], [b], [a, code]]


@pytest.mark.parametrize("text", ["log(x", "a b", "a | b", "a +* b", "f(a b)"])
def test_what_cannot_be_read_is_a_syntax_error(text):
    with pytest.raises(SyntaxError):
        adapter.expand(text, [])


def test_a_factor_loses_a_column_only_where_it_must():
    terms = ((), ("g",), ("x", "g"), ("g", "h"))
    assert adapter.choose_columns(terms, ("g", "h")) == [
        ((),),
        ((("g", True),),),
        ((("x", False), ("g", False)),),
        ((("g", False), ("h", True)),),
    ]


def test_contrasts():
    levels = ["a", "b", "c"]
    summed = Contrasts.of(FUNCTIONS["Sum"])
    assert summed.names("g", levels, True) == ["g[S.a]", "g[S.b]"]
    assert summed.matrix(levels, True).tolist() == [[1, 0, -1], [0, 1, -1]]
    assert summed.matrix(levels, False).tolist() == np.eye(3).tolist()
    assert Contrasts.of({"trend": [-1, 0, 1]}).names("g", levels, True) == ["g[trend]"]
    assert Contrasts.of([3, 2, 1]) is None
    with pytest.raises(ValueError, match="not among"):
        Contrasts.of(FUNCTIONS["Treatment"]("z")).names("g", levels, True)


def matrix(function, learned, x, **options):
    result = adapter.apply_stateful(function, learned, x, **options)
    columns = adapter.several_columns(result)
    return np.array([adapter.unwrap(result)] if columns is None else list(columns.values()))


@pytest.mark.parametrize(
    ("name", "options", "spans"),
    [
        ("center", {}, False),
        ("scale", {}, False),
        ("standardize", {}, False),
        ("poly", {"degree": 2}, False),
        ("bs", {"df": 4}, False),
        ("bs", {"df": 5, "include_intercept": True}, True),
        ("cr", {"df": 4}, True),
        ("cr", {"df": 4, "constraints": None}, True),
        ("cr", {"df": 4, "constraints": "center"}, False),
        ("cc", {"df": 4}, True),
    ],
)
def test_transforms_keep_their_state_and_say_if_they_sum_to_one(name, options, spans):
    learned = {}
    whole = matrix(FUNCTIONS[name], learned, X, **options)
    transform, learned = pickle.loads(pickle.dumps((FUNCTIONS[name], learned)))
    assert_allclose(matrix(transform, learned, X[:3], **options), whole[:, :3])
    assert adapter.spans_intercept(transform(X, **options)) == spans
    assert np.allclose(whole.sum(axis=0), 1) == spans
    assert adapter.recognize(TRANSFORMS[name]) == transform


def test_a_users_stateful_transform():
    @stateful_transform
    def from_first(x, _state=None):
        return x - _state.setdefault("first", x[0])

    learned = {}
    matrix(from_first, learned, X)
    assert adapter.is_stateful(from_first) and not adapter.is_stateful(np.log)
    assert_allclose(matrix(from_first, learned, X[5:]), [X[5:] - X[0]])


def test_options_by_name():
    assert Transform("cr").options(4, lower_bound=0) == {"df": 4, "lower_bound": 0}
    assert Transform("poly").options(3) == {"degree": 3}
    assert Transform("standardize").options(False, False) == {"center": False, "rescale": False}


@pytest.mark.parametrize("name", ["center", "scale", "standardize"])
def test_state_of_scaling(name):
    assert_allclose(matrix(Transform(name), adapter.scaling_state(2.0, 4.0), X), [(X - 2) / 4])
    assert_allclose(matrix(Transform(name), adapter.scaling_state(False, False), X), [X])


def test_state_of_poly():
    learned = adapter.polynomial_state([2.0, 0.0], [10.0, 16.0])
    assert_allclose(matrix(Transform("poly"), learned, X), [(X - 2) / 4])


@pytest.mark.parametrize("name", ["bs", "cr", "cc"])
@pytest.mark.parametrize("extrapolation", ["extend", "clip"])
def test_where_df_puts_the_knots(name, extrapolation):
    spline = Transform(name)
    bounds = {"lower_bound": 1, "upper_bound": 6, "extrapolation": extrapolation}
    x = X if adapter.knots_ignore_bounds(spline, bounds) else X[(X >= 1) & (X <= 6)]
    x = np.unique(x) if adapter.knots_ignore_ties(spline) else x
    shares = np.linspace(0, 1, adapter.inner_knots(spline, {"df": 6}) + 2)[1:-1]
    options = bounds | {"knots": np.quantile(x, shares)}
    ours = matrix(spline, adapter.spline_state(spline, 1, 6, **options), X, **options)
    assert_allclose(ours, matrix(spline, {}, X, df=6, **bounds), atol=1e-12)
