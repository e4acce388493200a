"""LaTeX and Word tables keep every row and number on the page."""

import os
import re
import shutil
import subprocess
from io import BytesIO
from pathlib import Path

import docx
import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

import gee
from gee.report.latex import as_latex
from gee.report.latex_text import escape
from gee.report.sheet import Line, Sheet, Span
from gee.report.word import as_word

DATA = gee.datasets.load("respiratory")
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
WORDS = ["of", "Intensive", "care", "WOMAC", "mmHg", "≥", "creatinine_at_baseline_in_mg_per_dl"]
LETTERS = "Śląsk Þór «x» „y“ ⩾ ≧ Hồ Việt ǖ Ű ș Ħ ħ Ⅲ ㎎ 1⅓ e\u0301 q\u0307 a\u202fb\u200b µ € ε4"

HAS_LATEX = shutil.which("pdflatex") and shutil.which("pdftotext")
needs_latex = pytest.mark.skipif(
    not HAS_LATEX and "GEE_REQUIRE_LATEX" not in os.environ, reason="needs TeX and poppler"
)


def random_sheet(seed):
    """A table of any shape, whose nth number is 10000 + n."""
    rng = np.random.default_rng(seed)

    def words(most):
        return " ".join(rng.choice(WORDS, rng.integers(1, most + 1)))

    labels = rng.integers(1, 3)
    columns = rng.choice([1, 2, 4, 9])
    longest = rng.choice([1, 3, 10])
    lines = []
    for row in range(rng.integers(1, 45)):
        numbers = [f"{10_000 + row * columns + at} (-0.25 to 1.3e-07)" for at in range(columns)]
        cells = [words(longest) for _ in range(labels)] + numbers
        lines.append(Line(cells, depth=rng.integers(2), ruled=rng.random() < 0.1))
    headings = [[words(2), "OR (95% CI)"] for _ in range(labels + columns)]
    notes = [words(rng.choice([10, 100, 700])), "TheEnd"]
    size = 1 if columns % 2 else 2
    spans = [Span(size, words(longest)) for _ in range(columns // size)] * (rng.random() < 0.4)
    return Sheet(words(12), headings, lines, "l" * labels + "c" * columns, notes, spans)


def numbers_of(sheet):
    return {cell[:5] for line in sheet.lines for cell in line.cells[sheet.align.count("l") :]}


def compile_pdf(folder, code, options="10pt", packages="booktabs,longtable"):
    """The text on the pages, once pdflatex has found nothing too wide, too tall or missing."""
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}"
    source = preamble + "\\begin{document}\n" + code + r"\end{document}"
    (folder / "a.tex").write_text(source, encoding="utf-8")
    subprocess.run(["pdflatex", "-interaction=batchmode", "a.tex"], cwd=folder, capture_output=True)
    log = (folder / "a.log").read_text(errors="replace")
    assert not re.findall(r"^! .*|.*(?:Overfull|too large|Missing char).*", log, re.MULTILINE)
    return subprocess.check_output(["pdftotext", "-raw", "a.pdf", "-"], cwd=folder).decode()


@needs_latex
@pytest.mark.parametrize("size", [10, 11, 12])
def test_latex_of_any_shape_stays_on_the_page(tmp_path, size):
    sheets = [random_sheet([size, seed]) for seed in range(12)]
    text = compile_pdf(tmp_path, r"\clearpage ".join(map(as_latex, sheets)), f"{size}pt")
    tables = re.split(r"Table \d+:", text)[1:]
    for sheet, table in zip(sheets, tables, strict=True):
        assert set(re.findall(r"\b1\d{4}\b", table)) == numbers_of(sheet)
        assert "TheEnd" in table
    assert f"Table {len(sheets)}:" in text


@needs_latex
def test_a_float_shrinks_into_a_narrow_column(tmp_path):
    fit = gee.fit("outcome ~ treat + age", DATA, groups="subject")
    gee.table([fit] * 4).export(tmp_path / "t.tex")
    assert "Model 4" in compile_pdf(tmp_path, r"\input{t}", "twocolumn", "booktabs,graphicx")


@needs_latex
def test_awkward_labels_compile_wherever_they_stand(tmp_path):
    """As levels, variables and the outcome, they reach cells, headings, titles and notes."""
    levels = ["=1+1", "<b>", "a_b & 5%", "|", "*x*", "a\\b\\", "α ≥ 5", "$1 $2", "{x^2}", "[#~]"]
    site = pd.Categorical.from_codes(DATA["subject"] % len(levels), levels)
    data = DATA.assign(site=site)
    fit = gee.fit("outcome ~ treat * site + visit", data, groups="subject", time="visit")
    names = ["outcome", "treat", "site", "visit", "active", "placebo", "Subjects"]
    labels = {name: f"{' '.join(levels[at::3])} Mark{at}" for at, name in enumerate(names)}
    means = fit.means("treat", by="site", at={"visit": 4})
    missed = gee.missingness(data[1:], "outcome", groups="subject", time="visit", by="site")
    results = [fit, means.contrast().test(-1), fit.subgroups("treat", "site"), fit.anova(), missed]
    for number, result in enumerate(results):
        result.export(tmp_path / f"t{number}.tex", labels=labels)
    gee.table(means, means.contrast(), labels=labels, title="%").export(tmp_path / "t5.tex")
    code = "".join(rf"\input{{t{number}}}\clearpage" for number in range(6))
    tables = re.split(r"Table \d+:", compile_pdf(tmp_path, code))[1:]
    assert len(tables) == 6 and all("Mark0" in table for table in tables)
    assert all("& 5%" in table and "$1 $2" in table for table in tables[:3])


@needs_latex
def test_accents_and_signs_need_no_package(tmp_path):
    sheet = Sheet(LETTERS, [["a"], ["b"]], [Line([LETTERS, "inf"])], "lr", [LETTERS])
    assert "III mg" in compile_pdf(
        tmp_path, r"\listoftables" + as_latex(sheet), packages="booktabs"
    )


@pytest.mark.parametrize(
    ("text", "code"),
    {
        "Ű": r"\H{U}",
        "e\u0301": r"\'{e}",
        "ồ": r"$\grave{\mbox{\^{o}}}$",
        "Þ": r"{\fontencoding{T1}\selectfont{\TH}}",
        "⩾": r"$\geq$",
        "1⅓": r"1$\frac{1}{3}$",
        "％": r"\%",
    }.items(),
)
def test_latex_letters(text, code):
    assert escape(text) == code


@pytest.mark.parametrize(("label", "advice"), [("Москва", "[T2A]{fontenc}"), ("北京", "XeLaTeX")])
def test_latex_says_what_another_script_needs(label, advice):
    first, *rest = as_latex(Sheet("", [["a"], ["b"]], [Line([label, "1"])], "lr")).splitlines()
    assert first.startswith("%") and advice in first
    assert rf"{label} & 1 \\" in rest


@pytest.mark.parametrize(
    ("label", "note", "frame"),
    [
        ("short", "", "table"),
        ("a long label " * 6, "", "longtable"),
        ("a", "b " * 600, "longtable"),
    ],
)
def test_wrapped_lines_and_notes_count_towards_a_page(label, note, frame):
    sheet = Sheet("Title", [["a"], ["b"]], [Line([label, "0.25 to 0.75"])] * 30, "lr", [note])
    assert rf"\begin{{{frame}}}" in as_latex(sheet)


def test_what_no_page_can_hold_is_refused(tmp_path):
    fit = gee.fit("outcome ~ age", DATA, groups="subject")
    with pytest.raises(gee.DataError, match="taller than a page"):
        fit.export(tmp_path / "a.tex", labels={"age": "word " * 600})
    for suffix in ("tex", "docx"):
        with pytest.raises(gee.DataError, match="wider than a page"):
            fit.export(tmp_path / f"a.{suffix}", digits=80)


def test_panels_keep_each_model_with_its_p_values(tmp_path):
    fit = gee.fit("outcome ~ treat", DATA, groups="subject", family="binomial")
    gee.table([fit] * 7, p_values=True).export(tmp_path / "a.docx")
    tables = docx.Document(tmp_path / "a.docx").tables
    heads = [[cell.text.split("\n")[0] for cell in table.rows[0].cells] for table in tables]
    assert len(heads) > 1
    assert all(head[0] == "Term" and set(head[2::2]) == {"p"} for head in heads)
    assert [name for head in heads for name in head[1::2]] == [f"Model {n}" for n in range(1, 8)]


def points_in_dejavu(text, bold):
    font = FontProperties(fname=FONTS / f"DejaVuSerif{'-Bold' if bold else ''}.ttf", size=10)
    return TextToPath().get_text_width_height_descent(text, font, ismath=False)[0]


def word_documents(folder):
    fit = gee.fit("y ~ treat * sex", DATA.assign(y=DATA["age"] * -1234), groups="subject")
    years = pd.Categorical(DATA["visit"] + 2020)
    missed = gee.missingness(DATA[3:], "outcome", groups="subject", time=years[3:], by="center")
    for result in (fit, fit.means("treat", by="sex"), gee.table([fit] * 5, p_values=True), missed):
        result.export(folder / "a.docx")
        yield docx.Document(folder / "a.docx")
    yield docx.Document(BytesIO(as_word(random_sheet(2))))


def test_word_numbers_fit_their_cells_in_a_wide_fallback_font(tmp_path):
    for document in word_documents(tmp_path):
        page = document.sections[0]
        for table in document.tables:
            room = page.page_width - page.left_margin - page.right_margin
            assert sum(column.width for column in table.columns) <= room
            for number, row in enumerate(table.rows):
                for cell in row.cells:
                    for word in re.findall(r"[^ \n]*\d[^ \n]*", cell.text):
                        assert points_in_dejavu(word, number == 0) <= cell.width.pt - 10.8, word
