"""What a study is, how it is run, and its rows of the table."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import gee

HEADER = """\
| Study | Interval | Clusters | Few, % | Many, % | Runs | Refused, % |
|---|---|--:|--:|--:|--:|--:|"""


class Limits(NamedTuple):
    """Some intervals of one run. The table shows the one that covers least often.

    With `together`, such as `np.all` or `np.mean`, they count as one.
    """

    low: np.ndarray
    high: np.ndarray
    truth: np.ndarray
    together: Callable | None = None

    def hits(self):
        """1 for each that covers, and NaN where there is no interval."""
        covers = (self.low < self.truth) & (self.truth <= self.high)
        missing = np.isnan(self.low)
        if self.together:
            covers, missing = self.together(covers), missing.any()
        return np.atleast_1d(np.where(missing, np.nan, covers))


class Study(NamedTuple):
    """`run(rng, size)` draws and analyses one data set, and gives its `Limits` by label.

    If `batched`, it takes a list of generators instead, and gives a list of those.
    """

    name: str
    design: str
    run: Callable
    sizes: tuple[int, int]
    runs: int = 2000
    batched: bool = False


def limits(result, truth, rows=slice(None), together=None):
    """Those of a result, or of the table that `predict` and `tidy` give."""
    is_table = hasattr(result, "columns")
    both = result[["conf_low", "conf_high"]] if is_table else result.conf_int()
    low, high = both.to_numpy()[rows].T
    return Limits(low, high, np.asarray(truth), together)


def kept(test):
    """A test of the true value. The region that inverts it covers if it does not reject."""
    return Limits(np.array(0.05), np.array(1.0), np.array(test.p_value))


def simulate(study, size, runs):
    """The limits in each of those runs, with none where the fit is refused or fails."""
    rngs = [np.random.default_rng([*study.name.encode(), size, run]) for run in runs]
    if study.batched:
        return study.run(rngs, size)
    found = []
    for rng in rngs:
        try:
            found.append(study.run(rng, size))
        except gee.GEEError:
            found.append({})
    return found


def coverage(found, label):
    """In percent, the lowest coverage under a label, and the most runs without an interval."""
    hits = np.array([run[label].hits() for run in found if label in run])
    given = np.isfinite(hits).sum(axis=0).min()
    return 100 * np.nanmean(hits, axis=0).min(), 100 * (1 - given / len(found))


def lines(study, found):
    """The rows of a study, from its runs at each size."""
    title = f"`{study.name}`: {study.design}"
    sizes = " / ".join(f"{size:,}" for size in study.sizes)
    runs = f"{len(found[0]):,}"
    for label in max(found[0], key=len):
        covered, missing = zip(*(coverage(each, label) for each in found), strict=True)
        without = " / ".join(f"{each:.2g}" for each in missing) if any(missing) else ""
        cells = [title, label, sizes, *(f"{each:.1f}" for each in covered), runs, without]
        yield "| " + " | ".join(cells) + " |"
        title = sizes = runs = ""
