"""Every format keeps numbers as numbers and labels as text."""

import csv
import subprocess
import sys

import docx
import lxml.html
import numpy as np
import openpyxl
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.figure import Figure

import gee

LEVELS = ["=1+1", "<b>", "a_b & 5%", "|", "*x*", "a\\b\\", "α ≥ 5", "$1 $2", "{=1+1}", "{{x^2}}"]
LEVELS += ["_u_ `c` [l](x) ~~s~~ &amp;", "-1 - 2", "-1", "@a"]
READERS = {
    "csv": lambda path: pd.read_csv(path, engine="pyarrow"),  # It reads every digit.
    "xlsx": pd.read_excel,
    "parquet": pd.read_parquet,
}
DATA = gee.datasets.load("respiratory")


@pytest.fixture(scope="module")
def fit():
    formula = "outcome ~ treat * C(visit) + baseline"
    return gee.fit(formula, DATA, groups="subject", time="visit", family="binomial", corr="ar1")


@pytest.fixture(scope="module")
def awkward():
    labels = pd.Categorical.from_codes(DATA["subject"] % len(LEVELS), LEVELS)
    return gee.fit("outcome ~ `=g`", DATA.assign(**{"=g": labels}), groups="subject")


def read(path):
    """A document's rows, and all of its text, as a reader sees them."""
    if path.suffix == ".docx":
        document = docx.Document(path)
        rows = [[cell.text for cell in row.cells] for row in document.tables[0].rows]
        text = " ".join(paragraph.text for paragraph in document.paragraphs)
    else:
        source = path.read_text(encoding="utf-8")
        if path.suffix == ".md":
            source = MarkdownIt().enable(["table", "strikethrough"]).render(source)
        page = lxml.html.fromstring(source.replace("<br>", " "))
        rows = [[cell.text_content() for cell in row] for row in page.iter("tr")]
        rows, text = [row for row in rows if len(row) > 1], page.text_content()
    return [[" ".join(cell.replace("−", "-").split()) for cell in row] for row in rows], text


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_data_formats_hold_the_tidy_table(fit, tmp_path, suffix):
    means, path = fit.means("treat", by="visit"), tmp_path / f"a.{suffix.upper()}"
    for result, options in [(fit, {"exponentiate": True}), (means.contrast(), {"level": 0.9})]:
        result.export(path, **options)
        digits = {"rtol": 1e-15, "atol": 0} if suffix == "xlsx" else {"check_exact": True}
        pd.testing.assert_frame_equal(READERS[suffix](path), result.tidy(**options), **digits)


def test_csv_disarms_formulas_but_not_numbers(awkward, tmp_path):
    awkward.means("=g").export(tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    with open(tmp_path / "a.csv", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header[1] == "'=g"
    formulas = {"=1+1", "-1 - 2", "@a"}
    assert [row[1] for row in rows] == ["'" * (level in formulas) + level for level in LEVELS]


def test_xlsx_has_no_formulas(awkward, tmp_path):
    awkward.means("=g").export(tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert [cell.value for cell in book["data"]["B"]] == ["=g", *LEVELS]
    assert [cell.value for cell in book["table"]["A"]][1 : len(LEVELS) + 2] == ["=g", *LEVELS]
    assert all(cell.data_type != "f" for sheet in book for row in sheet for cell in row)


def test_xlsx_prints_the_table(tmp_path):
    data = gee.datasets.load("respiratory")
    result = gee.fit("outcome ~ treat * C(visit)", data, groups="subject", time="visit")
    means = result.means("treat", by="visit")
    gee.table(means, means.contrast(), title="=Table 2").export(tmp_path / "a.xlsx")
    printed = openpyxl.load_workbook(tmp_path / "a.xlsx")["table"]
    assert (printed["A1"].value, printed["A1"].data_type) == ("=Table 2", "s")
    assert [printed[at].value for at in ("B2", "B3", "B4")] == ["placebo", "n", "57"]
    assert {"A1:G1", "B2:C2", "A8:G8"} <= set(map(str, printed.merged_cells))
    assert printed["G4"].alignment.horizontal == "right"
    assert printed["A8"].alignment.wrap_text


def test_tables_of_odds_ratios_and_curves_take_the_labels():
    data = gee.datasets.load("respiratory")
    options = {"groups": "subject", "time": "visit", "family": "binomial"}
    labels = {"visit": "Visit", ("visit", 4): "the last", "top": "Plateau"}
    result = gee.fit("outcome ~ treat", data, corr=gee.OddsRatios("unstructured"), **options)
    table = gee.table(result.alpha_estimates(), labels=labels)
    assert table.to_frame().index[[0, -1]].tolist() == [
        "Visit 1 and Visit 2",
        "Visit 3 and the last",
    ]
    assert "Estimates are odds ratios between two rows of a cluster." in table.footnote
    effect = result.means("treat").contrast(effect="odds_ratio")
    for ratios in (result.alpha_estimates(), gee.combine({"a": effect, "b": effect})):
        assert gee.table(ratios).to_frame().columns.tolist() == ["OR (95% CI)"]
        assert ratios.plot(ax=Figure().subplots()).get_xscale() == "log"
    curve = gee.nonlinear("outcome ~ top - b / visit", data, start={"top": 0.5, "b": 0}, **options)
    assert "the mean Plateau - b / Visit and" in gee.table(curve, labels=labels).footnote


@pytest.mark.parametrize("suffix", ["md", "html", "docx"])
def test_labels_headings_and_notes_arrive_as_text(awkward, tmp_path, suffix):
    path, name = tmp_path / f"a.{suffix}", "# " + " ".join(LEVELS)
    other = awkward.with_cov("naive")
    gee.table({name: awkward, "1. x": other}, title=name + "!").export(path)
    (header, *rows), text = read(path)
    assert header[1] == f"{name} Estimate (95% CI)"
    assert [row[0] for row in rows[2:-2]] == LEVELS
    assert f"{name}!" in text and f"{name}: Inference" in text and "1. x: Inference" in text


def test_latex_escapes_everything(awkward, tmp_path):
    awkward.means("=g").export(tmp_path / "a.tex", title="β ± 1_000", labels={"=g": "[#]"})
    source = (tmp_path / "a.tex").read_text(encoding="ascii")
    for code in [r"a\_b \& 5\%", r"\ensuremath{<}b", r"{\textbar}", "{*}x{*}", r"\$1 \$2"]:
        assert code in source
    assert r"\caption{\ensuremath{\beta} \ensuremath{\pm} 1\_000}" in source
    assert "\n" + r"{[}\#] & Mean" in source
    assert r"a{\textbackslash}b{\textbackslash} &" in source


def test_long_latex_tables_break_across_pages(awkward, tmp_path):
    awkward.means("=g").contrast("pairwise").export(tmp_path / "a.tex")
    assert r"\begin{longtable}" in (tmp_path / "a.tex").read_text("utf-8")


@pytest.mark.parametrize("suffix", ["md", "html", "docx"])
def test_contrasts_are_ready_for_a_paper(fit, tmp_path, suffix):
    contrasts, path = fit.means("treat", by="visit").contrast("pairwise"), tmp_path / f"a.{suffix}"
    contrasts.export(path, digits=3, labels={"active": "Drug", ("visit", 1): "Week 2"})
    (header, first, *_), text = read(path)
    row = contrasts.tidy().iloc[0]
    assert header == ["Contrast", "visit", "Difference", "95% CI", "SE", "p"]
    assert first == [
        "placebo - Drug",
        "Week 2",
        f"{row.estimate:.3f}",
        f"{row.conf_low:.3f} to {row.conf_high:.3f}",
        f"{row.std_error:.3f}",
        f"{row.p_value:.3f}",
    ]
    assert "AR(1) working correlation" in text and "Satterthwaite" in text


def test_ratios_and_means_leave_out_what_would_mislead(fit, tmp_path):
    fit.export(path := tmp_path / "a.md", level=0.9, exponentiate=True)
    rows, text = read(path)
    assert rows[0] == ["Term", "OR", "90% CI", "p"]
    assert ["placebo", "1", "reference", ""] in rows
    assert "111 subjects (444 observations)" in text and "baseline, not a ratio" in text
    fit.means().export(path)
    assert read(path)[0][0] == ["", "Probability", "95% CI", "SE"]
    fit.means("treat", by="visit").contrast(adjust="holm").export(path)
    assert "4 comparisons by Holm's method, and intervals by Bonferroni's" in read(path)[1]


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet", "docx"])
def test_intervals_zoned_dates_and_control_characters_as_labels(tmp_path, suffix):
    data = DATA.assign(
        band=pd.cut(DATA["age"], 2),
        day=pd.Categorical(pd.to_datetime(DATA["visit"], unit="D", utc=True)),
        note=DATA["treat"].cat.rename_categories(["a\nb", "c\x0bd"]),
    )
    result = gee.fit("outcome ~ band + day + note", data, groups="subject")
    result.means(["band", "day", "note"]).export(path := tmp_path / f"a.{suffix}")
    assert len(READERS.get(suffix, lambda path: read(path)[0][1:])(path)) == 16


def test_bad_paths(fit, tmp_path):
    with pytest.raises(gee.DataError, match=r"'\.csv'.*'\.docx'"):
        fit.export(tmp_path / "a.pdf")
    with pytest.raises(gee.DataError, match="no folder"):
        fit.export(tmp_path / "absent" / "a.csv")
    with pytest.raises(gee.DataError, match="file name"):
        fit.export(None)


@pytest.mark.parametrize(
    ("suffix", "module"),
    {
        "xlsx": "xlsxwriter",
        "parquet": "pyarrow",
        "md": "tabulate",
        "html": "great_tables",
        "tex": "pylatexenc.latexencode",
        "docx": "docx",
    }.items(),
)
def test_a_missing_extra_is_named(fit, tmp_path, monkeypatch, suffix, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(gee.MissingExtraError, match=r"gee-stats\[tables\]"):
        fit.export(tmp_path / f"a.{suffix}")
    assert not list(tmp_path.iterdir())


def test_csv_and_the_screen_need_no_extra(tmp_path):
    script = """
import sys
extras = "matplotlib great_tables maketables docx tabulate xlsxwriter pylatexenc pyarrow jinja2"
sys.modules.update(dict.fromkeys(extras.split()))
import gee
fit = gee.fit("outcome ~ treat", gee.datasets.load("respiratory"), groups="subject")
fit.export("a.csv")
assert "reference" in gee.table(fit)._repr_html_()
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert np.isfinite(pd.read_csv(tmp_path / "a.csv")["estimate"]).all()
