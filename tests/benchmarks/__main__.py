"""Run derive beside its peers: python -m tests.benchmarks [JOB ...]. A miss gives exit status 1."""

import argparse
import sys

from tests.benchmarks import (
    builds,
    jobs,
    large_files,
    normalizers,
    paths,
    scaling,
    small_curves,
    small_fits,
    survival,
    tables,
    transforms,
)
from tests.benchmarks.race import race

JOBS = jobs.JOBS | small_fits.JOBS | transforms.JOBS | tables.JOBS | small_curves.JOBS | survival.JOBS
JOBS |= normalizers.JOBS
CHECKS = scaling.CHECKS | large_files.CHECKS | builds.CHECKS | paths.CHECKS | tables.CHECKS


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
