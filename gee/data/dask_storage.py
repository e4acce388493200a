"""A partition's items on a worker's disk, mapped into memory only while a task reads them.

Dask's own spilling reads all of a partition for each pass, and writes it out again afterwards.
Here it is written once, and a pass touches only the arrays that it needs.
"""

import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

import cloudpickle

from gee.base.errors import DataError
from gee.base.options import import_extra

T = TypeVar("T")
ALIGNMENT = 64  # In bytes, as numpy is slow on arrays that start between words.


class OnDisk:
    """Items that can be read any number of times.

    The file lasts as long as this object, or any array that was read from it.
    """

    def __init__(self, items: Iterable[Any], folder: str | None = None) -> None:
        listed = list(items)
        self._count = len(listed)
        arrays: list[pickle.PickleBuffer] = []
        rest = cloudpickle.dumps(listed, protocol=5, buffer_callback=arrays.append)
        folder = folder or _local_directory()
        try:
            os.makedirs(folder, exist_ok=True)
            descriptor, self._path = tempfile.mkstemp(prefix="gee-", dir=folder)
            remove = weakref.finalize(self, _remove, self._path, os.getpid())
            try:
                self._spans = _write(descriptor, [rest, *(array.raw() for array in arrays)])
            except BaseException:
                remove()  # Now, as a traceback would keep the disk full.
                raise
        except OSError as error:
            raise DataError(
                f"A Dask fit keeps its data in {folder}, and cannot write there: {error.strerror}. "
                "Make room, or name another folder with dask.config.set(temporary_directory=...) "
                "before you start any workers."
            ) from error

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        try:
            with open(self._path, "rb") as file:
                mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        except FileNotFoundError as error:
            raise DataError(
                f"This Dask fit kept its data in {self._path}, which has been deleted. Fit again."
            ) from error
        # Windows cannot delete a mapped file, so the mapping keeps this object alive.
        weakref.finalize(mapping, lambda owner: None, self)
        mapped = memoryview(mapping)
        rest, *arrays = (mapped[span] for span in self._spans)
        return iter(pickle.loads(rest, buffers=arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        # Another worker may have another disk.
        return _received, (list(self),)


def unmapped(result: T) -> T:
    """A copy that shares no memory with a file. Even an empty view would hold the file open."""
    return pickle.loads(cloudpickle.dumps(result, protocol=5))


def _write(descriptor: int, pieces: Iterable[bytes | memoryview]) -> list[slice]:
    spans = []
    with open(descriptor, "wb") as file:
        for piece in pieces:
            file.write(bytes(-file.tell() % ALIGNMENT))
            start = file.tell()
            file.write(piece)
            spans.append(slice(start, file.tell()))
    return spans


def _remove(path: str, writer: int) -> None:
    if os.getpid() == writer:  # A forked child inherits this call, and its parent needs the file.
        with suppress(OSError):
            os.remove(path)


def _received(items: list[Any]) -> OnDisk | list[Any]:
    """Items arrive outside any task, where `get_worker` does not know the process's worker."""
    known = getattr(import_extra("distributed", "dask").Worker, "_instances", ())
    workers = [worker for worker in known if worker.status.name != "closed"]
    try:
        return OnDisk(items, workers[0].local_directory if len(workers) == 1 else None)
    except DataError:  # Dask would wait for ever on a transfer that failed.
        return items


def _local_directory() -> str:
    """The worker's own, which Dask clears even if it is killed."""
    try:
        return import_extra("distributed", "dask").get_worker().local_directory
    except ValueError:  # A local scheduler has no workers.
        chosen = import_extra("dask", "dask").config.get("temporary_directory", None)
        return chosen or tempfile.gettempdir()
