"""derive beside its peers, on the same data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.benchmarks.timing import best_time


@dataclass(frozen=True)
class Race:
    """Runners that return the same array, to within `agreement`, and the speed-up aimed for, if any."""

    X: np.ndarray
    ours: Callable
    peers: dict[str, Callable]
    target: float
    agreement: float = 1e-6


def race(kind, entry):
    """Return a line on our time against the fastest peer's, and whether the job met its target."""
    seconds, answer = best_time(entry.ours)
    peers = {name: best_time(run) for name, run in entry.peers.items()}
    fastest = min(peers, key=lambda name: peers[name][0])
    difference = max(np.abs(answer - theirs).max() for _, theirs in peers.values())
    ratio = peers[fastest][0] / seconds
    line = f"{kind}: {seconds * 1000:.4g} ms, {fastest} {peers[fastest][0] * 1000:.4g} ms: "
    line += f"{ratio:.1f}x (target {entry.target or 'none'}); answers differ by {difference:.0e}"
    if entry.X.ndim == 2:
        w = np.ones(entry.X.shape[1])
        line += f"; costs {seconds / best_time(lambda: entry.X @ w, 0.3)[0]:.0f} X @ w"
    return line, ratio >= entry.target and difference <= entry.agreement
