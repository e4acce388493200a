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
    remaining, started = iter(steps), monotonic()
    for done, step in enumerate(remaining, 1):
        yield step
        if progress is not False and monotonic() - started > DELAY_SECONDS:
            from tqdm import tqdm  # Quick fits do not pay for the import or the bar.

            hidden = False if progress or "ipykernel" in sys.modules else None
            yield from tqdm(remaining, label, total, leave=False, initial=done, disable=hidden)
