"""Progress bars."""

import pytest

from gee.base import progress


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(progress, "DELAY_SECONDS", -1)


def test_the_bar_is_ascii_and_skips_no_step(capsys):
    assert list(progress.track(range(3), "Counting", True, 3)) == [0, 1, 2]
    shown = capsys.readouterr().err
    assert "Counting" in shown and "#" in shown
    assert shown.isascii()


@pytest.mark.parametrize("choice", [None, False])
def test_no_bar_in_a_log_unless_asked_for(capsys, choice):
    assert list(progress.track(range(3), "Counting", choice, 3)) == [0, 1, 2]
    assert not capsys.readouterr().err
