"""The threads that blocks run on, taken from BLAS."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from threading import Lock

from threadpoolctl import ThreadpoolController

MAX_THREADS = 8  # Beyond this, numpy calls on one block queue for the interpreter lock.


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _Cores:
    """Takes the cores from BLAS while any caller, on any thread, is at work.

    It has as many threads as BLAS was allowed, so `threadpoolctl` and OMP_NUM_THREADS limit both.
    """

    def __init__(self) -> None:
        self._lock = Lock()
        self._callers = 0

    @contextmanager
    def __call__(self) -> Iterator[ThreadPoolExecutor]:
        with self._lock:
            if not self._callers:
                allowed = [library.num_threads for library in _blas().lib_controllers] or [2]
                self._pool = ThreadPoolExecutor(min(MAX_THREADS, *allowed))
                self._limit = _blas().limit(limits=1)
            self._callers += 1
        try:
            yield self._pool
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._pool.shutdown(cancel_futures=True)
                    self._limit.restore_original_limits()


borrow_cores = _Cores()
