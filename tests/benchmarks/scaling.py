"""Jobs with no peer: memory, growth with the rows, wide and sparse data, building and importing."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
from scipy import sparse, special

from derive.generated import gaussian, logistic, ordered_logit, student_t
from tests.benchmarks.data import regression
from tests.benchmarks.timing import best_time
from tests.formulas import CATALOG_MODELS


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def memory():
    """Yield the extra memory of a fit, with its covariance, as a share of X."""
    for model, kind in ((gaussian, "normal"), (logistic, "binary"), (student_t, "heavy")):
        X, y = regression(kind, 1_000_000, 50)
        with tempfile.TemporaryDirectory() as folder:
            np.save(Path(folder, "X.npy"), X)
            layouts = {
                "C order": X,
                "Fortran order": np.asfortranarray(X),
                "float32": X.astype(np.float32),
                "memory-mapped": np.load(Path(folder, "X.npy"), mmap_mode="r"),
            }
            for layout, design in layouts.items():
                share = peak_bytes(lambda: model.fit(design, y)) / design.nbytes  # noqa: B023
                yield f"{model.MODEL.name}, {layout}: {share:.1%} of X (at most 25%)", share <= 0.25


def growth():
    """Yield the time on ten million rows over that on one million."""
    X, y = regression("binary", 10_000_000, 20)
    small, large = (best_time(lambda m=m: logistic.fit(X[:m], y[:m], cov=None))[0] for m in (10**6, 10**7))
    yield f"logistic, 20 columns: {small:.2f} s, then {large:.2f} s (at most 12 times)", large <= 12 * small


def wide():
    """Yield the time of fits with 5,000 dense columns and with 100,000 sparse ones."""
    rng = np.random.default_rng(0)
    X, y = regression("binary", 10_000, 5_000)
    S = sparse.random_array((200_000, 100_000), density=3e-4, format="csr", rng=rng)
    labels = rng.random(S.shape[0]) < special.expit(S @ rng.normal(0, 0.5, S.shape[1]))
    for label, model, design, target, penalty in (
        ("gaussian, 10,000 x 5,000", gaussian, X, y, {}),
        ("logistic, 10,000 x 5,000", logistic, X, y, {"l1": 0.01}),
        ("logistic, sparse 200,000 x 100,000", logistic, S, labels, {"l2": 1e-5}),
        ("logistic, sparse 200,000 x 100,000", logistic, S, labels, {"l1": 2e-5}),
    ):
        seconds, fit = best_time(lambda: model.fit(design, target, cov=None, **penalty))  # noqa: B023
        yield f"{label}, {penalty or 'no penalty'}: {seconds:.2f} s, {fit.n_iter} iterations", fit.converged


def ordered_classes():
    """Yield the time of an ordered fit with 60 classes over that with 5. A row touches only two cuts."""
    X, latent = regression("normal", 20_000, 10)
    times = []
    for count in (5, 60):
        y = np.digitize(latent, np.quantile(latent, np.arange(1, count) / count))
        times.append(best_time(lambda y=y: ordered_logit.fit(X, y))[0])
    few, many = times
    yield f"20,000 rows: {few:.3f} s with 5 classes, {many:.3f} s with 60 (at most 4 times)", many <= 4 * few


def in_new_process(*arguments):
    """Return what Python prints. It may cache bytecode, as an installed copy has it."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, check=True, env=environment
    ).stdout


def seconds_in_new_process(setup, statement):
    program = f"import time; {setup}; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    return float(in_new_process("-c", program))


def startup():
    """Yield the time to build the slowest catalog model, and to import an emitted one."""
    setup = "import derive.pipeline"
    times = {name: seconds_in_new_process(setup, f"derive.build({name!r})") for name in CATALOG_MODELS}
    slowest = max(times, key=times.get)
    median, most = np.median(list(times.values())), times[slowest]
    yield f"derive.build: median {median:.2f} s, slowest {slowest} {most:.2f} s (under 2 s)", most < 2
    with tempfile.TemporaryDirectory() as folder:
        seconds = best_time(lambda: in_new_process("-m", "derive", "build", slowest, "-o", folder))[0]
    yield f"derive build {slowest}, with Python's start and the derivation: {seconds:.2f} s", True
    setup = "import numpy, scipy.special, scipy.linalg"
    seconds = min(seconds_in_new_process(setup, "import derive.generated.student_t") for _ in range(3))
    yield f"import after NumPy and SciPy: {seconds * 1000:.0f} ms", seconds < 0.1


CHECKS = {"memory": memory, "growth": growth, "wide": wide, "ordered": ordered_classes, "startup": startup}
