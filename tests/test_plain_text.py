"""What gee prints survives cp1252, which Windows uses when output goes to a file or a pipe."""

import ast
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gee
from gee.report.estimates import Measure, Presented, Row, estimates_sheet
from gee.report.summary import display
from gee.report.typography import typeset

PACKAGE = Path(gee.__file__).parent
# Their text goes only to HTML, Markdown, LaTeX, Word or a plot. Their errors are still checked.
NEVER_PLAIN = {
    "report/diagnostics.py",
    "report/latex_text.py",
    "report/markup.py",
    "report/typography.py",
}


def outside_cp1252(text):
    return sorted({each for each in text if not each.encode("cp1252", errors="ignore")})


def printable_literals(tree):
    """The strings, without docstrings."""
    skipped = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            skipped.add(node.value)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in skipped:
            yield node


def test_no_string_in_the_source_is_outside_cp1252():
    """A pattern that reads such a character can spell it as an escape in a raw string."""
    found = []
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        tree = ast.parse(path.read_text(encoding="utf-8"))
        roots = [tree]
        if name in NEVER_PLAIN:
            roots = [node for node in ast.walk(tree) if isinstance(node, ast.Raise)]
        for root in roots:
            for node in printable_literals(root):
                if characters := outside_cp1252(node.value):
                    found.append(f"{name}:{node.lineno} {''.join(characters)}")
    assert not found, "\n".join(found)


def test_the_walk_sees_f_strings_and_escapes_but_not_docstrings():
    tree = ast.parse('def f():\n "χ"\n return f"α = {1}", "\\N{MINUS SIGN}", "é × ±"')
    found = [each for node in printable_literals(tree) for each in outside_cp1252(node.value)]
    assert sorted(found) == ["α", "−"]


@pytest.mark.parametrize("name", gee.datasets.names())
def test_data_sets_are_described_in_cp1252(name):
    assert not outside_cp1252(gee.datasets.describe(name))
    assert not outside_cp1252(gee.datasets.load(name).to_csv())


def test_an_infinite_limit_and_a_tiny_p():
    numbers = {
        "estimate": 2,
        "std_error": 1,
        "p_value": 0,
        "conf_low": -np.inf,
        "conf_high": np.inf,
    }
    shown = Presented(pd.DataFrame([numbers]), [Row(("x",), 0)], Measure("Estimate"), 0.95)
    sheet = estimates_sheet(shown, "", [], None)
    assert "-inf to inf  1.00  <0.001" in display("", {}, [sheet])
    assert typeset(sheet).lines[0].cells[2].split() == ["−∞", "to", "∞"]
