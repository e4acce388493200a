"""Text for print: its signs, where its lines may break, and how wide it is."""

import re
import unicodedata
from dataclasses import replace
from functools import cache

from gee.report.sheet import MINUS, Line, Sheet, one_line

NO_BREAK_SPACE = "\xa0"

# The widths of Computer Modern in ems, rounded up. Times is a little narrower.
_CHARACTERS_BY_WIDTH = {
    0.28: "il.,:;!'[]|",
    0.34: "fj- " + NO_BREAK_SPACE,
    0.40: "()rstI",
    0.45: "cez",
    0.50: "0123456789ago/*$?{}\\",
    0.56: 'bdhknpquvxyJS"',
    0.70: "EFLPZ",
    0.79: "wABCDGHKNOQRTUVXY&@_+=<>~×±≤≥\N{MINUS SIGN}",
    0.84: "m%#",
}
_WIDTHS = {each: ems for ems, characters in _CHARACTERS_BY_WIDTH.items() for each in characters}
_WIDEST = 1.03  # W, and any character that is not listed.
_SHORT_PARENTHESIS = re.compile(r"\([^()]{1,10}\)")
_AFTER_PUNCTUATION = re.compile(r"(?<=[_/:+(\[])")


def typeset(sheet: Sheet) -> Sheet:
    """The sheet with true signs in its numbers, and no line break in an interval or "(95% CI)"."""

    def typeset_line(line: Line) -> Line:
        pairs = zip(line.cells, sheet.align, strict=True)
        cells = [one_line(cell) if side == "l" else typeset_numbers(cell) for cell, side in pairs]
        return replace(line, cells=cells)

    headings = [[_typeset_heading(text) for text in heading] for heading in sheet.headings]
    return replace(sheet, headings=headings, lines=[typeset_line(line) for line in sheet.lines])


def typeset_numbers(cell: str) -> str:
    cell = cell.replace("-", MINUS).replace("inf", "∞")
    return cell.replace(" to ", f"{NO_BREAK_SPACE}to{NO_BREAK_SPACE}")


def _typeset_heading(text: str) -> str:
    return _SHORT_PARENTHESIS.sub(
        lambda found: found[0].replace(" ", NO_BREAK_SPACE), one_line(text)
    )


def text_width(text: str) -> float:
    """The width on one line, in ems."""
    return sum(map(_character_width, text))


@cache
def _character_width(character: str) -> float:
    if unicodedata.combining(character):
        return 0.0
    without_accents = unicodedata.normalize("NFD", character)[0]
    return _WIDTHS.get(without_accents, _WIDEST)


def word_width(text: str) -> float:
    """The width of the widest word."""
    return max(map(text_width, text.split(" ")))


def pieces(word: str, width: float) -> list[str]:
    """The word in pieces that fit: whole, or split after punctuation, or else letter by letter."""
    if text_width(word) <= width:
        return [word]
    result = []
    for part in _AFTER_PUNCTUATION.split(unicodedata.normalize("NFC", word)):
        result += [part] if text_width(part) <= width else list(part)
    return [piece for piece in result if piece]


def count_lines(text: str, width: float) -> int:
    """The lines that the text takes when it wraps to this width."""
    if text_width(text) <= width:
        return 1
    lines = 1
    used = 0.0
    for word in text.split(" "):
        for piece in pieces(word, width):
            used += text_width(piece)
            if used > width:
                lines += 1
                used = text_width(piece)
        used += text_width(" ")
    return lines
