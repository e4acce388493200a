"""The user's `labels`, and text that remembers which variables and levels it names."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from gee.base.errors import DataError
from gee.inference.means.contrasts import Cell, Comparison, Contrast, chained, level_text

Labels = Mapping[Any, str] | None


@dataclass(frozen=True)
class _Name:
    name: str


@dataclass(frozen=True)
class _Level:
    name: str
    level: Any


class Phrase(str):
    """Text without labels, which `Wording.say` can give again with them.

    It may stand wherever a record has text. Build one with `phrase`, `name_of` and `level_of`.
    """

    parts: tuple[str | _Name | _Level, ...]


@dataclass(frozen=True)
class Wording:
    """The user's `labels`, looked up by variable, level, (variable, level) or term."""

    given: Mapping[Any, str]
    names_numbers: bool = False  # For rows with no heading to say what a bare 2 is.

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
        text = self.name(_text(level))
        if self.names_numbers and not isinstance(level, str):
            text = f"{self.name(name)} {text}"
        return self.given.get(_key((name, level)), text)

    def say(self, text: str) -> str:
        """A phrase with the labels in it. Other text stays as it is."""
        return "".join(map(self._part, text.parts)) if isinstance(text, Phrase) else text

    def _part(self, part: str | _Name | _Level) -> str:
        match part:
            case _Name(name):
                return self.name(name)
            case _Level(name, level):
                return self.level(name, level)
        return part

    def _comparison(self, step: Comparison) -> str:
        if step.name:
            return self.name(step.name)
        sign = "/" if step.is_ratio else "-"
        return f"{self._cell(step.over, step.first)} {sign} {self._cell(step.over, step.second)}"

    def _cell(self, names: tuple[str, ...], cell: Cell) -> str:
        plain = Wording(self.given)
        return ", ".join(map(plain.level, names, cell))


def phrase(*texts: str) -> Phrase:
    """Texts and phrases, end to end."""
    parts = [each.parts if isinstance(each, Phrase) else (each,) for each in texts]
    return _of_parts(*(part for own in parts for part in own))


def joined(separator: str, texts: Iterable[str]) -> Phrase:
    """As `str.join`."""
    return phrase(*[each for text in texts for each in (separator, text)][1:])


def name_of(variable: str) -> Phrase:
    return _of_parts(_Name(variable))


def level_of(variable: str, level: Any) -> Phrase:
    return _of_parts(_Level(variable, level))


def _of_parts(*parts: str | _Name | _Level) -> Phrase:
    bare = Phrase()
    bare.parts = parts
    worded = Phrase(Wording({}).say(bare))
    worded.parts = parts
    return worded


def _text(level: Any) -> str:
    return level_text(level).removesuffix("" if isinstance(level, str) else " 00:00:00")


def _key(key: Any) -> Any:
    return tuple(map(_text, key)) if isinstance(key, tuple) else _text(key)
