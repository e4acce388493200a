"""Writing a file so that a failure leaves the earlier one whole."""

import errno
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from uuid import uuid4


def replace_file(path: Path, content: bytes) -> None:
    """Write `content` beside the file, and then move it into the file's place."""
    target = Path(os.path.realpath(path))  # A symbolic link stays, and its target changes.
    try:
        if target.exists() and not target.is_file():
            target.write_bytes(content)  # A pipe or a device has no contents to lose.
        else:
            _write_and_rename(target, content)
    except OSError as error:
        # The temporary file's name would mean nothing to the caller.
        raise OSError(error.errno, error.strerror, str(path)) from error


def _write_and_rename(target: Path, content: bytes) -> None:
    replacing = target.exists()
    if replacing and not os.access(target, os.W_OK):  # A rename would ignore that.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    temporary = target.with_name(f".gee-{uuid4().hex}.tmp")
    try:
        temporary.touch(0o600 if replacing else 0o666, exist_ok=False)
        with temporary.open("wb") as file:
            if replacing:
                _copy_permissions(target, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # A full network drive may say so only now.
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _copy_permissions(source: Path, copy: Path) -> None:
    """The group, owner, mode and access lists, as far as the user and the drive allow."""
    if sys.platform != "win32":
        status = source.stat()
        with suppress(OSError):
            os.chown(copy, -1, status.st_gid)
            os.chown(copy, status.st_uid, -1)
    with suppress(OSError):
        shutil.copystat(source, copy)
