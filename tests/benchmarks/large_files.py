"""`derive gaussianize` on a large CSV: its speed against pandas' reading and writing, and its memory."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tests.benchmarks.data import correlated_features

FILE_BYTES = 100_000_000
LEAST_SPEED, MOST_MEMORY = 0.8, 5  # times pandas' speed; times the file's size
BLOCK_ROWS = 20_000
PANDAS = "import sys, pandas; pandas.read_csv(sys.argv[1]).to_csv(sys.argv[2], index=False)"
# A child's peak memory starts from its parent's, so a small parent stands between.
MEASURE = (
    "import os, subprocess, sys; child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL); "
    "_, status, used = os.wait4(child.pid, 0); print(used.ru_maxrss); sys.exit(bool(status))"
)


def with_labels(Z):
    """Return measures with gaps, beside an identifier, a label and a note that needs quotes."""
    frame = pd.DataFrame(np.exp(Z[:, :6]).round(5)).mask(Z[:, 4:] > 2).add_prefix("x")
    frame["id"] = [f"{number:08d}" for number in (1e7 * np.abs(Z[:, 6])).astype(int)]
    frame["city"] = np.where(Z[:, 7] > 0, "Zürich", "Lyon")
    frame["note"] = np.where(Z[:, 8] > 1, 'late, "again"', "on time")
    return frame


KINDS = {  # each as a function of ten standard normal features
    "17 digits": lambda Z: pd.DataFrame(np.exp(Z)).add_prefix("x"),
    "prices in cents": lambda Z: pd.DataFrame(np.exp(4 + Z).round(2)).add_prefix("x"),
    "labels and gaps": with_labels,
}


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def write_csv(path, kind, size=FILE_BYTES):
    with path.open("w", encoding="utf-8", newline="") as file:
        seed = 0
        while file.tell() < size:
            KINDS[kind](correlated_features(BLOCK_ROWS, 10, seed)).to_csv(file, index=False, header=seed == 0)
            seed += 1


def cost(*arguments):
    """Run Python in a new process, whose start counts too."""
    command, start = [sys.executable, "-c", MEASURE, sys.executable, *arguments], time.perf_counter()
    peak = int(subprocess.run(command, capture_output=True, check=True).stdout)
    return Cost(time.perf_counter() - start, peak * (1 if sys.platform == "darwin" else 1024))


def large_files():
    """Yield the speed of `empirical`, and the peak memory of it and of `auto`, on each kind of file."""
    for kind in KINDS:
        with tempfile.TemporaryDirectory() as folder:
            source, output = Path(folder, "data.csv"), Path(folder, "scores.csv")
            write_csv(source, kind)
            peer = cost("-c", PANDAS, source, Path(folder, "copy.csv"))
            for method in ("empirical", "auto"):
                ours = cost("-m", "derive", "gaussianize", source, "-o", output, "--method", method)
                times = f"{kind}, {method}: {ours.seconds:.1f} s, pandas {peer.seconds:.1f} s"
                if method == "empirical":
                    speed = peer.seconds / ours.seconds
                    yield f"{times}: {speed:.1f}x (target {LEAST_SPEED})", speed >= LEAST_SPEED
                share = ours.peak_bytes / source.stat().st_size
                line = f"{kind}, {method}: peaks at {share:.1f} times the file (at most {MOST_MEMORY})"
                yield f"{line}, in {ours.seconds:.1f} s", share <= MOST_MEMORY


CHECKS = {"large_files": large_files}
