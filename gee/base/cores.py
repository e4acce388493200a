"""The threads that blocks run on, borrowed from BLAS.

OpenBLAS has one limit for the process, and MKL one for each thread. One rule serves both: a thread
lowers only the limits that it finds above one, and itself puts those back. So of several fits at
once, one has OpenBLAS's cores, and the others run on their own threads until it gives them back.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import RLock, get_ident
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

T = TypeVar("T")
U = TypeVar("U")

MAX_THREADS = 8  # Beyond this, numpy calls on one block queue for the interpreter lock.
THREADS_WITHOUT_BLAS = 2  # threadpoolctl cannot see Apple's Accelerate.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class Cores:
    """As many threads as BLAS was allowed, so `threadpoolctl` and OMP_NUM_THREADS limit both."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._original_limits: dict[LibController, int] = {}

    def map(self, function: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
        """Each item's result, in order. Read them before the `with` block ends."""
        if self._pool is None:
            return map(function, items)
        return self._pool.map(function, items)

    def take(self) -> bool:
        """Put BLAS on one thread, and say whether it had any more to give."""
        with _lock:
            limits = {library: library.num_threads for library in _blas().lib_controllers}
            for library, limit in limits.items():
                if limit > 1:
                    self._lower(library, limit)
        allowed = min(limits.values(), default=THREADS_WITHOUT_BLAS)
        threads = min(allowed, MAX_THREADS)
        if threads > 1:
            self._pool = ThreadPoolExecutor(threads, initializer=self._limit_worker)
        return threads > 1 or bool(self._original_limits)

    def stop(self) -> None:
        """Drop the work that has not begun, and wait for the rest."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)

    def give_back(self) -> None:
        """Restore BLAS's limits. A second call does nothing."""
        if not self._original_limits:
            return
        # The thread that sets OpenBLAS's limit shuts out all others until it leaves a `with` block
        # of threadpoolctl's. This one selects no library, so it does only that.
        with _lock, _blas().select(user_api=[]).limit():
            for library, limit in self._original_limits.items():
                if library.num_threads == 1:  # Any other limit was set since, and stands.
                    library.set_num_threads(limit)
        self._original_limits = {}

    def _lower(self, library: LibController, limit: int) -> None:
        self._original_limits[library] = limit
        library.set_num_threads(1)
        if library.num_threads > 1:  # Another thread's `threadpool_limits` holds it.
            del self._original_limits[library]

    def _limit_worker(self) -> None:
        for library in self._original_limits:
            library.set_num_threads(1)


_lock = RLock()  # Held while a limit changes.
_borrowed: dict[int, Cores] = {}  # By the borrowing thread.


@contextmanager
def borrow_cores() -> Iterator[Cores]:
    """Run BLAS on one thread, and yield its other threads for `map`. Blocks may nest."""
    thread = get_ident()
    if thread in _borrowed:
        yield _borrowed[thread]
        return
    cores = Cores()
    try:
        try:
            _borrowed[thread] = cores
            if not cores.take():
                del _borrowed[thread]  # They may be free when a nested block asks.
            yield cores
        finally:
            _end_loan(thread, cores)
    except BaseException:
        _end_loan(thread, cores)  # An interrupt may have cut the first call short.
        raise


def _end_loan(thread: int, cores: Cores) -> None:
    try:
        cores.stop()
    finally:
        cores.give_back()
        _borrowed.pop(thread, None)


def _reset_in_child() -> None:
    """A forked child has none of the threads that would do the work or end the loans."""
    _lock.release()
    while _borrowed:
        _, cores = _borrowed.popitem()
        cores.give_back()


if sys.platform != "win32":
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_reset_in_child
    )
