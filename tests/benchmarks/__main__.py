"""Run derive beside its peers: python -m tests.benchmarks [JOB ...]. A miss gives exit status 1."""

import argparse
import sys

import numpy as np

from tests.benchmarks.jobs import JOBS
from tests.benchmarks.scaling import CHECKS
from tests.benchmarks.timing import best_time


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


def main():
    known = [*JOBS, *CHECKS]
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(known)}; all by default")
    names = parser.parse_args().jobs or known
    if unknown := set(names) - set(known):
        parser.error(f"unknown job {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    failures = 0
    for name in names:
        races = (race(kind, job()) for kind, job in JOBS.get(name, {}).items())
        for line, is_met in races if name in JOBS else CHECKS[name]():
            print(f"{'ok  ' if is_met else 'MISS'} {name:<17}{line}", flush=True)
            failures += not is_met
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
