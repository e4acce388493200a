"""Progress bars for work that turns out to be slow."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")
DELAY_SECONDS = 2.0


def track(
    steps: Iterable[T], label: str, progress: bool | None = None, total: int | None = None
) -> Iterator[T]:
    """Yield `steps`, with a bar from the moment that they have taken two seconds.

    `progress=None` shows it only on a terminal or in a notebook.
    """
    remaining = iter(steps)
    started = monotonic()
    for done, step in enumerate(remaining, 1):
        yield step
        if progress is not False and monotonic() - started > DELAY_SECONDS:
            yield from _with_bar(remaining, label, progress, total, done)


def _with_bar(
    steps: Iterator[T], label: str, progress: bool | None, total: int | None, done: int
) -> Iterable[T]:
    from tqdm import tqdm  # Quick fits do not pay for the import or the bar.

    in_notebook = "ipykernel" in sys.modules
    hidden = False if progress or in_notebook else None  # With None, tqdm shows it on a terminal.
    return tqdm(steps, label, total, leave=False, initial=done, disable=hidden, ascii=" #")
