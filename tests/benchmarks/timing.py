"""Timing for the benchmarks."""

import time


def best_time(run, patience=3.0):
    """Return the least time of repeated runs, at least two and for `patience` seconds, and the result."""
    times = []
    while len(times) < 2 or sum(times) < patience:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result
