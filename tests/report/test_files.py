"""An export replaces a file whole, or not at all."""

import errno
import os
import stat
import subprocess
import sys

import pytest

import gee

SUFFIXES = ["csv", "xlsx", "parquet", "md", "html", "tex", "docx"]
DATA = gee.datasets.load("respiratory")
FIT = gee.fit("outcome ~ treat", DATA, groups="subject")
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")

FULL_DISK = """
import errno, resource, signal, sys
import gee

data = gee.datasets.load("respiratory")
fit = gee.fit("outcome ~ treat", data, groups="subject")
missed = gee.missingness(data, "outcome", groups="subject", time="visit")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))
for result in (fit, gee.table(fit), missed):
    for name in sys.argv[1:]:
        try:
            result.export(name)
        except OSError as error:
            assert (error.errno, error.filename) == (errno.EFBIG, name)
        else:
            sys.exit(name + " was written")
"""


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.skipif(sys.platform != "linux", reason="limits the size of files")
def test_a_full_disk_leaves_every_format_whole(tmp_path):
    earlier = {f"a.{suffix}": "earlier" for suffix in SUFFIXES}
    for name, text in earlier.items():
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-B", "-c", FULL_DISK, *earlier, "new.csv"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert contents(tmp_path) == earlier


@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [KeyboardInterrupt(), PermissionError(errno.EACCES, "In use")])
def test_a_late_failure_leaves_no_trace(tmp_path, monkeypatch, step, error):
    def fail(*_):
        raise error

    (tmp_path / "a.csv").write_text("earlier")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        FIT.export(tmp_path / "a.csv")
    assert contents(tmp_path) == {"a.csv": "earlier"}


def test_a_label_that_cannot_be_encoded(tmp_path):
    (tmp_path / "a.md").write_text("earlier")
    with pytest.raises(UnicodeError):
        FIT.export(tmp_path / "a.md", title="\udce9")
    assert contents(tmp_path) == {"a.md": "earlier"}


@posix
def test_permissions_are_kept_or_follow_the_umask(tmp_path):
    path = tmp_path / "a.csv"
    (tmp_path / "plain").touch()
    FIT.export(path)
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    os.utime(path, (0, 0))
    FIT.export(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert path.stat().st_mtime > 0


@posix
def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    path = tmp_path / "a.csv"
    path.write_text("earlier")
    path.chmod(0o444)
    if os.geteuid() == 0:  # Root may write to anything.
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError, match=r"a\.csv"):
        FIT.export(path)
    assert contents(tmp_path) == {"a.csv": "earlier"}


@posix
def test_a_symbolic_link_is_written_through(tmp_path):
    link = tmp_path / "a.csv"
    link.symlink_to("target")
    for _ in ("absent", "present"):
        FIT.export(link)
        assert link.is_symlink()
        assert (tmp_path / "target").read_text().startswith("term,")


@posix
def test_a_named_pipe_stays_one(tmp_path):
    pipe = tmp_path / "a.csv"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        FIT.export(pipe)
        assert reader.read().startswith(b"term,")
    assert pipe.is_fifo()
