"""A partition's items on a worker's disk, mapped into memory only while a task reads them.

Dask's own spilling reads all of a partition for each pass, and writes it out again afterwards.
Here it is written once, and a pass touches only the arrays that it needs.
"""

import mmap
import pickle
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from gee.base.options import import_extra

ALIGNMENT = 64  # In bytes, as numpy is slow on arrays that start between words.


class OnDisk:
    """Items that can be read any number of times. The file lasts as long as this object."""

    def __init__(self, items: Iterable[Any]) -> None:
        listed = list(items)
        self._count = len(listed)
        folder = tempfile.mkdtemp(prefix="gee-", dir=_local_directory())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._path = Path(folder, "items")

        arrays: list[pickle.PickleBuffer] = []
        rest = cloudpickle.dumps(listed, protocol=5, buffer_callback=arrays.append)
        self._spans: list[slice] = []
        with self._path.open("wb") as file:
            for piece in [rest, *(array.raw() for array in arrays)]:
                file.write(bytes(-file.tell() % ALIGNMENT))
                start = file.tell()
                file.write(piece)
                self._spans.append(slice(start, file.tell()))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Any]:
        with self._path.open("rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        rest, *arrays = (mapped[span] for span in self._spans)
        return iter(pickle.loads(rest, buffers=arrays))

    def __reduce__(self) -> tuple[Any, ...]:
        # Another worker may have another disk.
        return OnDisk, (list(self),)


def _local_directory() -> str | None:
    """The worker's own, which Dask clears even if it is killed."""
    try:
        return import_extra("distributed", "dask").get_worker().local_directory
    except ValueError:  # A local scheduler has no workers.
        return import_extra("dask", "dask").config.get("temporary_directory", None)
