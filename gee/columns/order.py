"""The order that text labels spell out, as "Week 2" and "Week 12" do."""

import math
import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_LABELS = 200  # More are ids, whose order means nothing.
_NUMBERED = re.compile(r"(\D*?)((?:(?<!\S)-)?\d+(?:\.\d+)?)(\D*)")
_DIGITS = re.compile(r"\d+")
_DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30.44, "year": 365.25}
_TIMES = "|".join([*_DAYS, "visit", "period", "wave", "cycle", "wk", "hr"])
_NAMES_A_TIME = re.compile(rf"\b({_TIMES})s?[ _-]*\d|\d[ _-]*({_TIMES})s?\b", re.IGNORECASE)
_NUMBERED_TIME = re.compile(rf"({_TIMES})s?[ _]*-?[\d.]+|-?[\d.]+[ _]*({_TIMES})s?", re.IGNORECASE)
_ELAPSED = ("days", "# wk", "# hr")  # The series that start from a baseline at zero.
_JUST_BEFORE = -1e-9  # A baseline comes before "Day 0", and after "Day -7".
_ENDS = {
    "screening": -math.inf,
    **dict.fromkeys(["baseline", "randomisation", "randomization", "pre", "before"], _JUST_BEFORE),
    **dict.fromkeys(["end of study", "end of trial", "eos", "final visit"], math.inf),
}
_NEVER_FIRST = re.compile(  # Such a visit may fall anywhere among the others, but not before all.
    r"follow.?up|end.of.(treatment|therapy|study)|\beot\b|final|terminat|discontin|withdraw"
    r"|endpoint|unscheduled",
    re.IGNORECASE,
)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:cut]: at for at, name in enumerate(_MONTHS.split(), 1) for cut in (3, 4, None)
}
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = [  # Only spellings that are read alike everywhere, unlike 01/02/2024.
    re.compile(rf"{_YEAR}-(?P<month>0[1-9]|1[0-2])(?:-(?P<day>\d\d))?"),
    re.compile(rf"(?P<name>{'|'.join(_MONTH_NUMBERS)})[ _-]?{_YEAR}"),
    re.compile(rf"{_YEAR}[ _-]?q(?P<quarter>[1-4])"),
    re.compile(rf"q(?P<quarter>[1-4])[ _-]?{_YEAR}"),
]
_LATER = {"post": 1, "after": 1, "follow-up": 2, "follow up": 2, "followup": 2}


class _Place(NamedTuple):
    """Places can be compared within a `series`. The first and the last go with any."""

    series: str | None
    value: float


def is_alphabetical(levels: pd.Index) -> bool:
    """Whether text is sorted as Python would sort it, or without regard to case as R would."""
    if levels.inferred_type != "string":
        return False
    labels = levels.tolist()
    return labels in (sorted(labels), sorted(labels, key=str.casefold))


def by_time(levels: pd.Index) -> pd.Index:
    """Sorted text, rearranged if it names times, such as "Baseline", "Week 2" and "Week 12"."""
    if len(levels) > MAX_LABELS or levels.inferred_type != "string":
        return levels
    labels = levels.tolist()
    if not names_times(levels):
        return levels
    order = spelt_order(labels) or _as_far_as_known(labels)
    return levels if order == labels else levels[[labels.index(label) for label in order]]


def names_times(levels: pd.Index) -> bool:
    """Whether any of these labels is a time, such as "Week 2", or all but the ends are dates."""
    if levels.inferred_type != "string":
        return False
    if _NAMES_A_TIME.search(" ".join(levels)):
        return True
    are_dates = all(_date(label) or label.strip().casefold() in _ENDS for label in levels)
    return are_dates and any(map(_date, levels))


def spelt_times(levels: pd.Index) -> pd.Index | None:
    """The time since the first of labels such as "Period 1" and "Period 3", if they tell.

    One with no time of its own, such as "End of study", is the shortest step from its neighbour.
    """
    if not are_visits_in_order(levels):
        return None
    places = [place for label in levels if (place := _place(label))]
    times = np.array([place.value if place.series else np.nan for place in places], float)
    is_baseline = np.array([place.value == _JUST_BEFORE for place in places])
    if any(place.series in _ELAPSED for place in places) and 0 not in times:
        times[is_baseline] = 0
    known = np.flatnonzero(~np.isnan(times))
    if len(known) < 2 or (np.diff(known) > 1).any():
        return None
    rows = np.arange(len(times))
    nearest = rows.clip(known[0], known[-1])
    times = times[nearest] + (rows - nearest) * np.diff(times[known]).min()
    return pd.Index(times - times[0])


def are_visits_in_order(levels: pd.Index) -> bool:
    """Whether every label is a plain time or visit, such as "Baseline" or "Week 2", in order."""
    if len(levels) > MAX_LABELS or levels.inferred_type != "string":
        return False
    labels = levels.tolist()
    return all(map(_is_visit, labels)) and spelt_order(labels) == labels


def _is_visit(label: str) -> bool:
    text = label.strip().casefold()
    date = _date(text)
    is_calendar_period = date is not None and date.series != "dates"  # A day may be a person's own.
    return text in _ENDS or is_calendar_period or bool(_NUMBERED_TIME.fullmatch(text))


def _as_far_as_known(labels: list[str]) -> list[str]:
    """The times in their order, and then late visits with no known place, such as "Follow-up"."""
    last = [label for label in labels if _ENDS.get(label.strip().casefold()) == math.inf]
    late = [label for label in labels if _NEVER_FIRST.search(label) and label not in last]
    rest = [label for label in labels if label not in late + last]
    return (spelt_order(rest) or sorted(rest, key=_padded)) + sorted(late, key=_padded) + last


def spelt_order(labels: list[str]) -> list[str] | None:
    """The labels in order, if they leave no doubt of it."""
    places = {label: place for label in labels if (place := _place(label))}
    series = {place.series for place in places.values()} - {None}
    values = {place.value for place in places.values()}
    if len(series) > 1 or len(values) < len(labels):
        return None
    return sorted(labels, key=lambda label: places[label].value)


def misplaced(labels: list[str]) -> tuple[str, str] | None:
    """Two labels of which the first should come after the second, if there are such."""
    places = {label: place for label in labels if (place := _place(label))}
    for series in dict.fromkeys(place.series for place in places.values()):
        own = [label for label, place in places.items() if place.series in (series, None)]
        for first, second in pairwise(own):
            if places[first].value > places[second].value:
                return first, second
    numbered = [label for label in labels if _NUMBERED_TIME.fullmatch(label.strip())]
    before_all = labels[: labels.index(numbered[0])] if numbered else []
    return next(((label, numbered[0]) for label in before_all if _NEVER_FIRST.search(label)), None)


def _place(label: str) -> _Place | None:
    text = label.strip().casefold()
    if text in _ENDS:
        return _Place(None, _ENDS[text])
    if text in _LATER:
        return _Place("words", _LATER[text])
    if date := _date(text):
        return date
    if len(text) == 1 and text.isalpha():
        return _Place("letters", ord(text))
    if not (match := _NUMBERED.fullmatch(text)):
        return None
    words = (match[1] + match[3]).strip(" _").removesuffix("s")
    if words in _DAYS:
        return _Place("days", float(match[2]) * _DAYS[words])
    if match[1].endswith("-") and words.rstrip("-") in _DAYS:  # A hyphen, or a minus?
        return None
    return _Place(f"# {words}", float(match[2]))


def _date(label: str) -> _Place | None:
    """That of "2024-01-15", "2024-01", "Jan 2024" or "Q1 2024"."""
    for spelling in _DATES:
        if match := spelling.fullmatch(label.strip().casefold()):
            parts = match.groupdict()
            year = int(parts["year"])
            if "quarter" in parts:
                return _Place("quarters", 4 * year + int(parts["quarter"]))
            month = 12 * year + int(parts.get("month") or _MONTH_NUMBERS[parts["name"]])
            if parts.get("day"):
                return _Place("dates", 100 * month + int(parts["day"]))
            return _Place("months", month)
    return None


def _padded(label: str) -> str:
    return _DIGITS.sub(lambda digits: digits[0].zfill(20), label)
