"""Borrowing BLAS's threads leaves them as they were."""

import contextlib
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController

import gee
from gee.base import cores
from gee.base.cores import borrow_cores

BLAS = ThreadpoolController().select(user_api="blas")
PATIENCE = 20  # Seconds, after which a thread or a process has hung.
WATCHED = ("shutdown", "join", "get_num_threads", "set_num_threads")


def limits():
    return {library.num_threads for library in BLAS.lib_controllers}


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result(PATIENCE)


def limits_under(limit):
    with BLAS.limit(limits=limit):
        return limits()


def runs_on_two_threads(borrowed):
    both = threading.Barrier(2, timeout=PATIENCE)
    return sorted(borrowed.map(lambda _: both.wait(), range(2))) == [0, 1]


@contextlib.contextmanager
def borrowed_elsewhere():
    entered = threading.Event()
    leave = threading.Event()

    def hold():
        with borrow_cores() as borrowed:
            list(borrowed.map(abs, range(4)))
            entered.set()
            leave.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(hold)
        assert entered.wait(PATIENCE)
        try:
            yield
        finally:
            leave.set()


@pytest.fixture
def three_threads():
    """OpenBLAS on three threads, with no thread in control of its limit."""
    if {library.threading_layer for library in BLAS.lib_controllers} != {"pthreads"}:
        pytest.skip("needs a BLAS with one limit for the process")
    limiter = on_another_thread(lambda: BLAS.limit(limits=3))
    yield
    on_another_thread(limiter.restore_original_limits)


def test_blocks_nest_and_map_keeps_the_order(three_threads):
    with borrow_cores() as outer:
        with borrow_cores() as inner:
            assert list(inner.map(abs, range(0, -50, -1))) == list(range(50))
        assert limits() == {1}
        assert runs_on_two_threads(outer)
    assert limits() == {3}


def test_a_worker_may_borrow_too(three_threads):
    def nested(item):
        with borrow_cores() as inner:
            return sum(inner.map(abs, [item, -1]))

    with borrow_cores() as borrowed:
        assert list(borrowed.map(nested, range(8))) == list(range(1, 9))
    assert limits() == {3}


def test_the_first_to_borrow_may_be_the_first_to_leave(three_threads):
    with contextlib.ExitStack() as second:
        with borrowed_elsewhere():
            second.enter_context(borrow_cores())
        with borrow_cores() as borrowed:
            assert limits() == {1}
            assert runs_on_two_threads(borrowed)
    assert limits() == {3}


def test_overlapping_fits(three_threads):
    data = gee.datasets.load("respiratory")

    def fit(_):
        return gee.fit("outcome ~ treat", data, groups="subject").se.values.tolist()

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(fit, range(30))) == [fit(0)] * 30
        assert limits() == {3}
        assert limits_under(2) == {2}


def test_another_thread_can_set_limits_afterwards(three_threads):
    with borrow_cores() as borrowed:
        assert runs_on_two_threads(borrowed)
    assert on_another_thread(lambda: limits_under(2)) == {2}


def test_the_callers_limit_holds(three_threads):
    with BLAS.limit(limits=1), borrow_cores() as borrowed:
        assert set(borrowed.map(lambda _: threading.get_ident(), range(9))) == {
            threading.get_ident()
        }
    with BLAS.limit(limits=2):
        with borrow_cores():
            assert limits() == {1}
        assert limits() == {2}
    assert limits() == {3}


def test_a_limit_that_ends_during_another_threads_fit_stays_ended(three_threads):
    with contextlib.ExitStack() as fit, BLAS.limit(limits=2):
        fit.enter_context(borrowed_elsewhere())
    assert limits() == {3}


def interrupt_at(moment):
    """A profiler that raises where Python handles signals: as calls begin, and as C returns."""
    moments = count()

    def profile(frame, event, _):
        code = frame.f_code
        watched = code.co_filename == cores.__file__ or code.co_name in WATCHED
        # The generator resumes inside a `try`, which a profiler's exception would bypass.
        if code.co_name == "borrow_cores" and event == "call":
            return
        if watched and event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    return profile


def test_an_interrupt_at_any_moment(three_threads):
    for moment in count():
        sys.setprofile(interrupt_at(moment))
        try:
            with borrow_cores() as borrowed:
                list(borrowed.map(abs, range(4)))
            break
        except KeyboardInterrupt:
            assert limits() == {3}, moment
        finally:
            sys.setprofile(None)
        assert on_another_thread(lambda: limits_under(2)) == {2}, moment
        with borrow_cores() as borrowed:
            assert runs_on_two_threads(borrowed), moment
    assert moment > 20


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("borrower", [borrow_cores, borrowed_elsewhere])
def test_a_forked_child_starts_afresh(three_threads, borrower):
    def work():
        assert limits() == {3}
        with borrow_cores() as borrowed:
            assert runs_on_two_threads(borrowed)

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    with borrower() as borrowed:
        assert borrowed is None or runs_on_two_threads(borrowed)
        child.start()
    child.join(PATIENCE)
    child.kill()
    assert child.exitcode == 0


class PerThreadLibrary:
    """As threadpoolctl presents MKL: a limit binds only the thread that set it."""

    def __init__(self):
        self.limits = threading.local()

    @property
    def num_threads(self):
        return getattr(self.limits, "value", 2)

    def set_num_threads(self, limit):
        self.limits.value = limit


def test_a_limit_for_each_thread(monkeypatch):
    library = PerThreadLibrary()
    blas = SimpleNamespace(lib_controllers=[library], select=BLAS.select)
    monkeypatch.setattr(cores, "_blas", lambda: blas)
    with borrowed_elsewhere():
        with borrow_cores() as borrowed:
            assert library.num_threads == 1
            assert runs_on_two_threads(borrowed)
            assert set(borrowed.map(lambda _: library.num_threads, range(9))) == {1}
        assert library.num_threads == 2
