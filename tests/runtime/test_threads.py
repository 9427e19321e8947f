"""Passes over the rows on several threads."""

import ast
import contextlib
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from derive.emit.code.bundle import standalone
from derive.generated import logistic, michaelis_menten, softmax
from derive.runtime import threads as lending
from derive.runtime.data.blocks import Block
from derive.runtime.data.rows import MemoryRows
from derive.runtime.threads import borrowed_threads, parallel_map
from tests.runtime.fits import model, simulated


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


def threads_of_a_pass():
    rows = MemoryRows(Block((np.zeros((200_000, 1)),), {"y": np.zeros(200_000)}))
    return set(rows.reduce(lambda block: ([threading.current_thread().name],))[0])


def saved_fits(module, X, y):
    saved = set()
    for count in (1, 2, 3):
        with threadpool_limits(count):
            saved.add(module.fit(X, y).to_json())
    return saved


@pytest.fixture
def three_threads():
    with threadpool_limits(3):
        with borrowed_threads() as count:
            if count == 1:
                pytest.skip("this BLAS does not lend its threads")
        yield


@pytest.mark.parametrize("name", ["gaussian", "logistic", "student_t", "quantile"])
def test_a_fit_is_the_same_to_the_last_bit_on_any_number_of_threads(name):
    assert len(saved_fits(model(name), *simulated(name, rows=40_000, columns=30))) == 1


def test_a_fit_of_classes_is_the_same_to_the_last_bit_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40_000, 15))
    y = (X[:, :4] + rng.gumbel(size=(len(X), 4))).argmax(axis=1)
    assert len(saved_fits(softmax, X, y)) == 1


def test_a_fit_of_a_curve_is_the_same_to_the_last_bit_on_any_number_of_threads():
    rng = np.random.default_rng(0)
    x = rng.uniform(0.1, 10, 150_000)
    assert len(saved_fits(michaelis_menten, x, rng.normal(3 * x / (2 + x), 0.2))) == 1


def test_passes_use_threads_within_the_usual_limit_and_give_them_back(three_threads):
    before, names = blas_threads(), threads_of_a_pass()
    assert len(names) <= 3 and all(name.startswith("derive") for name in names)
    assert blas_threads() == before
    assert not any(thread.name in names for thread in threading.enumerate())
    with threadpool_limits(1):
        assert threads_of_a_pass() == {threading.current_thread().name}


def test_the_first_error_is_raised_and_the_threads_are_given_back(three_threads):
    def task(number):
        if number >= 5:
            raise ValueError(f"item {number}")

    before = blas_threads()
    with pytest.raises(ValueError, match="item 5"):
        parallel_map(task, range(40))
    assert blas_threads() == before


def test_workers_keep_the_callers_floating_point_settings(three_threads):
    with np.errstate(all="raise"), pytest.raises(FloatingPointError):
        parallel_map(np.exp, [1.0, 1000.0])


def test_fits_on_the_users_own_threads_agree(three_threads):
    X, y = simulated("logistic", rows=40_000, columns=10)
    before = blas_threads()
    with ThreadPoolExecutor(4) as pool:
        saved = set(pool.map(lambda _: logistic.fit(X, y).to_json(), range(4)))
    assert saved == {logistic.fit(X, y).to_json()} and blas_threads() == before


def saved_logistic_fit():
    return logistic.fit(*simulated("logistic", rows=40_000, columns=10)).to_json()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this system cannot fork")
def test_a_forked_child_can_fit(three_threads):
    expected = saved_logistic_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(saved_logistic_fit).get(timeout=120) == expected


class LimitOfEachThread(threading.local):
    """A BLAS whose limit belongs to the calling thread, as under MKL or OpenMP."""

    num_threads = 3

    @contextlib.contextmanager
    def limit(self, limits):
        before, self.num_threads = self.num_threads, limits
        yield
        self.num_threads = before


def test_a_limit_that_belongs_to_each_thread_is_set_in_the_workers_and_nowhere_else(monkeypatch):
    blas = LimitOfEachThread()
    monkeypatch.setattr(lending, "_blas", lambda: SimpleNamespace(lib_controllers=[blas], limit=blas.limit))
    seen = parallel_map(lambda _: (threading.current_thread().name[:6], blas.num_threads), range(6))
    assert set(seen) == {("derive", 1)} and blas.num_threads == 3
    with blas.limit(1):
        assert threads_of_a_pass() == {threading.current_thread().name}
        assert blas.num_threads == 1


LATE_FIT = """
import threading, numpy as np, scipy.linalg, threadpoolctl
from derive.generated import gaussian
x = np.arange(40_000.0)
threadpoolctl.threadpool_limits(2)
def late():
    threading.main_thread().join()
    print(round(gaussian.fit(x, 2 * x + np.cos(x)).coef[0], 3))
threading.Thread(target=late).start()
"""


def test_a_fit_in_a_thread_that_outlives_the_script():
    assert subprocess.check_output([sys.executable, "-c", LATE_FIT], text=True, timeout=120) == "2.0\n"


def test_a_standalone_file_leaves_threads_to_the_blas():
    nodes = list(ast.walk(ast.parse(standalone(Path(logistic.__file__).read_text(encoding="utf-8")))))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    packages = {name.split(".")[0] for name in names}
    assert packages - sys.stdlib_module_names == {"numpy", "scipy"}
    assert not packages & {"ctypes", "threading", "concurrent"}
