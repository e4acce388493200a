"""Users' text as LaTeX code that needs no package, wherever pdflatex's own fonts allow."""

import re
import unicodedata
from functools import cache

from gee.base.options import import_extra
from gee.report.sheet import one_line

_SIGNS = {
    # The default font draws these as others, or the \\ before a row would swallow them.
    "|": r"{\textbar}",
    '"': r"\texttt{\char34}",
    "`": r"{\textasciigrave}",
    "[": "{[}",
    "*": "{*}",
    "−": "$-$",
    "~": r"$\sim$",
    # pylatexenc lacks these, writes them with a package's commands, or draws another letter.
    "\N{ZERO WIDTH SPACE}": "",
    "\N{ZERO WIDTH NO-BREAK SPACE}": "",
    "\N{NON-BREAKING HYPHEN}": r"\mbox{-}",
    "⩽": r"$\leq$",
    "≦": r"$\leq$",
    "⩾": r"$\geq$",
    "≧": r"$\geq$",
    "≮": r"$\not<$",
    "≯": r"$\not>$",
    "≰": r"$\not\leq$",
    "≱": r"$\not\geq$",
    "∅": r"$\emptyset$",
    "ɛ": r"$\varepsilon$",
    "ɸ": r"$\phi$",
    "ϒ": r"$\Upsilon$",
    "ΐ": r"$\acute{\ddot{\iota}}$",
    "ħ": r"$\hbar$",
    "Ħ": r"\mbox{\rlap{\raisebox{.5ex}{---}}\kern.125em H\kern.125em}",
}
# The T1 encoding is always installed, but a document does not start in it.
_IN_T1 = "«»‹›‚„ÐðÞþĐđŊŋĄąĘęĮįŲų"
# Each accent's command in text, and in mathematics, which can stack one on another.
_ACCENTS_ABOVE = {
    "\N{COMBINING GRAVE ACCENT}": ("`", "grave"),
    "\N{COMBINING ACUTE ACCENT}": ("'", "acute"),
    "\N{COMBINING CIRCUMFLEX ACCENT}": ("^", "hat"),
    "\N{COMBINING TILDE}": ("~", "tilde"),
    "\N{COMBINING MACRON}": ("=", "bar"),
    "\N{COMBINING BREVE}": ("u", "breve"),
    "\N{COMBINING DOT ABOVE}": (".", "dot"),
    "\N{COMBINING DIAERESIS}": ('"', "ddot"),
    "\N{COMBINING RING ABOVE}": ("r", "mathring"),
    "\N{COMBINING DOUBLE ACUTE ACCENT}": ("H", "ddot"),
    "\N{COMBINING CARON}": ("v", "check"),
}
_ACCENTS_BELOW = {
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING COMMA BELOW}": "textcommabelow",
    "\N{COMBINING CEDILLA}": "c",
    "\N{COMBINING MACRON BELOW}": "b",
}
_LETTER_WITH_ACCENTS = re.compile(r".[\u0300-\u036f]*", re.DOTALL)
_CYRILLIC = re.compile(r"[\u0400-\u052f]")


def escape(text: str) -> str:
    """The code for this text. A script that those fonts lack stays as it is, in UTF-8."""
    letters = _LETTER_WITH_ACCENTS.findall(unicodedata.normalize("NFC", one_line(text)))
    code = "".join(map(_letter_code, letters))
    return re.sub("-(?=-)", "-{}", code)


def font_advice(code: str) -> list[str]:
    """A comment on what the characters that `escape` has left as they were need."""
    left = sorted({character for character in code if not character.isascii()})
    if not left:
        return []
    if all(map(_CYRILLIC.match, left)):
        return [r"% Cyrillic needs \usepackage[T2A]{fontenc}, or XeLaTeX or LuaLaTeX with fontspec"]
    return [f"% Needs XeLaTeX or LuaLaTeX with fontspec, and a font that has: {''.join(left)}"]


@cache
def _letter_code(letter: str) -> str:
    if letter in _SIGNS:
        return _SIGNS[letter]
    if _CYRILLIC.match(letter):  # pylatexenc's commands for it would fail in XeLaTeX.
        return letter
    library = import_extra("pylatexenc.latexencode", "tables")
    code = library.unicode_to_latex(letter, unknown_char_warning=False)
    if letter in _IN_T1:
        return rf"{{\fontencoding{{T1}}\selectfont{code}}}"
    base, *accents = list(unicodedata.normalize("NFD", letter))
    if accents and base.isascii() and base.isalpha():
        return _accented(base, accents) or letter
    compatible = unicodedata.normalize("NFKC", letter)
    if "\N{FRACTION SLASH}" in compatible and len(compatible) > 2:
        numerator, denominator = compatible.split("\N{FRACTION SLASH}")
        return rf"$\frac{{{numerator}}}{{{denominator}}}$"
    if not code.isascii() and compatible != letter:  # Such as Ⅲ, ㎎ or a full-width sign.
        return escape(compatible)
    return code


def _accented(base: str, accents: list[str]) -> str | None:
    """A Latin letter with its accents, or None if LaTeX lacks one of them."""
    above = [_ACCENTS_ABOVE[each] for each in accents if each in _ACCENTS_ABOVE]
    below = [_ACCENTS_BELOW[each] for each in accents if each in _ACCENTS_BELOW]
    if len(above) + len(below) < len(accents):
        return None
    code = base
    if above:
        dotless = rf"\{base}" if base in "ij" else base
        code = rf"\{above[0][0]}{{{dotless}}}"
    for _, in_mathematics in above[1:]:
        code = rf"$\{in_mathematics}{{\mbox{{{code}}}}}$"
    for command in below:
        code = rf"\{command}{{{code}}}"
    return code
