"""LaTeX tables, which pdflatex compiles with booktabs alone."""

import re
from pathlib import Path

from gee.base.options import import_extra
from gee.report.sheet import INDENT, Sheet, one_line

LINE_CHARACTERS = 85  # In \footnotesize, on an article's 345 pt.
PAGE_ROWS = 45
# Signs that the default font draws as others, or that the \\ before a row would swallow.
_SIGNS = {
    "|": r"\textbar",
    '"': r"\texttt{\char34}",
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "~": r"$\sim$",
}


def write_latex(sheet: Sheet, path: Path) -> None:
    library = import_extra("pylatexenc.latexencode", "tables")
    own = {ord(sign): code for sign, code in _SIGNS.items()}
    encoder = library.UnicodeToLatexEncoder(
        conversion_rules=[library.UnicodeToLatexConversionRule(library.RULE_DICT, own), "defaults"],
        unknown_char_warning=False,
    )

    def escape(text: str) -> str:
        code = encoder.unicode_to_latex(one_line(text))
        return re.sub("-(?=-)", "-{}", code)

    widths = sheet.widths(LINE_CHARACTERS - 2 * (len(sheet.align) - 1))

    def cell(text: str, column: int, depth: int = 0) -> str:
        width, code = widths[column] - INDENT * depth, escape(text)
        if len(text) > width:
            ragged = r"\raggedright" if sheet.align[column] == "l" else r"\centering"
            code = rf"\parbox[t]{{{0.48 * width:.1f}em}}{{{ragged}\strut {code}\strut}}"
        return r"\quad " * depth + code

    head = [r"\toprule"]
    for texts in sheet.heading_rows():
        head.append(" & ".join(cell(text, at) for at, text in enumerate(texts)) + r" \\")
    body = []
    for line, row in zip(sheet.lines, sheet.typeset(), strict=True):
        cells = [cell(text, at, 0 if at else line.depth) for at, text in enumerate(row)]
        body += [r"\midrule"] * line.ruled + [" & ".join(cells) + r" \\"]
    frame = _floating if len(sheet.lines) <= PAGE_ROWS else _long
    lines = frame(
        f"@{{}}{sheet.align}@{{}}",
        [rf"\caption{{{escape(sheet.title)}}}"] if sheet.title else [],
        [*head, r"\midrule"],
        [*body, r"\bottomrule"],
        escape(" ".join(sheet.notes)),
    )
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _floating(
    columns: str, caption: list[str], head: list[str], body: list[str], notes: str
) -> list[str]:
    return [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}[htbp]",
        r"\centering",
        *caption,
        r"\footnotesize\setlength{\tabcolsep}{4pt}\medskip",
        rf"\sbox0{{\begin{{tabular}}{{{columns}}}",
        *head,
        *body,
        r"\end{tabular}}",
        r"\begin{minipage}{\wd0}",
        r"\usebox0\par\smallskip",
        rf"\scriptsize\raggedright {notes}",
        r"\end{minipage}",
        r"\end{table}",
    ]


def _long(
    columns: str, caption: list[str], head: list[str], body: list[str], notes: str
) -> list[str]:
    return [
        r"% Needs \usepackage{booktabs,longtable}",
        r"{\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\begin{{longtable}}{{{columns}}}",
        *(rf"{each} \\" for each in caption),
        *head,
        r"\endfirsthead",
        *head,
        r"\endhead",
        *body,
        r"\end{longtable}",
        rf"\noindent\scriptsize {notes}\par}}",
    ]
