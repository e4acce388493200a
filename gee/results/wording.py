"""The user's `labels`, and text that remembers which variables and levels it names."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.inference.means.contrasts import Cell, Comparison, Contrast, chained, level_text
from gee.report.sheet import MINUS

Labels = Mapping[Any, str] | None
MOST_LISTED = 12
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|`([^`]*)`|(?<![\w.])(\w+)(?![\w(])""")


@dataclass(frozen=True)
class _Code:
    """A variable, or a formula's code over these `columns`."""

    text: str
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Level:
    variable: str
    level: Any
    named: bool


_Part = str | _Code | _Level


class Phrase(str):
    """Text without labels, which `Wording.say` can give again with them.

    It may stand wherever a record has text. Build one with `phrase`, `name_of` and `level_of`.
    """

    parts: tuple[_Part, ...]


@dataclass(frozen=True)
class Wording:
    """The user's `labels`, looked up by variable, level, (variable, level) or term."""

    given: Mapping[Any, str]
    exponentiated: bool = False  # A difference is then shown as a ratio.

    @classmethod
    def of(cls, labels: Labels) -> "Wording":
        if not isinstance(labels, Mapping | None):
            raise DataError(f"labels must be a dict such as {{'treat': 'Arm'}}, not {labels!r}.")
        return cls({_key(key): str(label) for key, label in (labels or {}).items()})

    def name(self, name: str) -> str:
        return self.given.get(name, name)

    def level(self, name: str, level: Any) -> str:
        if isinstance(level, Contrast):
            return self.given.get(str(level), chained([*map(self._comparison, level.steps)]))
        if (label := self._label(name, level)) is not None:
            return label
        if isinstance(level, bool | np.bool_):
            return "Yes" if level else "No"
        return _text(level)

    def named_level(self, name: str, level: Any) -> str:
        """For a place with no heading to say what a bare 2 is: "visit 2", or "sex: male"."""
        text = self.level(name, level)
        if isinstance(level, str | bool | np.bool_):
            return f"{self.name(name)}: {text}"
        names_itself = isinstance(level, Contrast) or _key((name, level)) in self.given
        return text if names_itself else f"{self.name(name)} {text}"

    def clear_level(self, name: str, level: Any) -> str:
        """A word stands alone, and a number has its variable's name: "placebo", but "treat 0"."""
        speaks = isinstance(level, str) or _key((name, level)) in self.given
        return self.level(name, level) if speaks else self.named_level(name, level)

    def say(self, text: str) -> str:
        """A phrase with the labels in it. Other text stays as it is."""
        return "".join(map(self._part, text.parts)) if isinstance(text, Phrase) else text

    def _label(self, name: str, level: Any) -> str | None:
        return self.given.get(_key((name, level)), self.given.get(_text(level)))

    def _part(self, part: _Part) -> str:
        if isinstance(part, _Code):
            return self.given.get(part.text, self._code(part))
        if isinstance(part, _Level):
            return (self.named_level if part.named else self.level)(part.variable, part.level)
        return part

    def _code(self, code: _Code) -> str:
        def labelled(token: re.Match[str]) -> str:
            name = token[1] or token[2]
            return self.name(name) if name in code.columns else token[0]

        return _TOKEN.sub(labelled, code.text) if code.columns else code.text

    def _comparison(self, step: Comparison) -> str:
        if step.name:
            return self.name(step.name)
        sign = "/" if step.is_ratio or self.exponentiated else MINUS
        return f"{self._cell(step.over, step.first)} {sign} {self._cell(step.over, step.second)}"

    def _cell(self, names: tuple[str, ...], cell: Cell) -> str:
        return ", ".join(map(self.clear_level, names, cell))


def phrase(*texts: str) -> Phrase:
    """Texts and phrases, end to end."""
    parts = [each.parts if isinstance(each, Phrase) else (each,) for each in texts]
    return _of_parts(*(part for own in parts for part in own))


def joined(separator: str, texts: Iterable[str]) -> Phrase:
    """As `str.join`."""
    return phrase(*[each for text in texts for each in (separator, text)][1:])


def listed(texts: Sequence[str]) -> Phrase:
    """Such as "a, b and c"."""
    if len(texts) > MOST_LISTED:
        texts = [*texts[: MOST_LISTED - 1], f"{len(texts) - MOST_LISTED + 1:,} others"]
    return joined(" and ", [joined(", ", texts[:-1]), texts[-1]] if len(texts) > 1 else texts)


def name_of(text: str, columns: Iterable[str] = ()) -> Phrase:
    """A variable; or code such as `log(dose)`, in which the `columns` take their labels."""
    return _of_parts(_Code(text, tuple(columns)))


def level_of(variable: str, level: Any, named: bool = False) -> Phrase:
    return _of_parts(_Level(variable, level, named))


def in_sentence(label: str) -> str:
    """A heading such as "Patients" or "GPs", as it is written inside a sentence."""
    return label[:1].lower() + label[1:] if label[1:].islower() else label


def _of_parts(*parts: _Part) -> Phrase:
    bare = Phrase()
    bare.parts = parts
    worded = Phrase(Wording({}).say(bare))
    worded.parts = parts
    return worded


def _text(level: Any) -> str:
    return level_text(level).removesuffix("" if isinstance(level, str) else " 00:00:00")


def _key(key: Any) -> Any:
    return tuple(map(_text, key)) if isinstance(key, tuple) else _text(key)
