"""NIST's nonlinear problems, with no start and from both of NIST's: python -m tests.runtime.curves.nist"""

import json
import sys
import time
from pathlib import Path

import numpy as np

import derive

CERTIFIED_DIGITS = 11
SAME_SUM = 1e-8  # relative
ROUNDING_OF_SUM = 1e-20  # Lanczos1's certified sum of squares is below what doubles reproduce


def load(reference, name):
    problem = json.loads((reference / "nist_nonlinear" / f"{name}.json").read_text())
    return problem, derive.build({"curve": problem["mean"], "data": list(problem["columns"])})


def is_at_minimum(problem, fit):
    squares = np.sum((fit.predict(problem["columns"]) - problem["y"]) ** 2)
    return fit.converged and abs(squares - problem["rss"]) <= SAME_SUM * problem["rss"] + ROUNDING_OF_SUM


def digits(found, certified):
    """Return the fewest correct digits of any coefficient."""
    worst = max(abs(found[name] / value - 1) for name, value in certified.items())
    return -np.log10(max(worst, 10.0**-CERTIFIED_DIGITS))


def main(reference):
    reached, correct, seconds = [], [], 0.0
    for path in sorted((reference / "nist_nonlinear").glob("*.json")):
        began = time.process_time()
        problem, module = load(reference, path.stem)
        reached.append(is_at_minimum(problem, module.fit(problem["columns"], problem["y"])))
        seconds += time.process_time() - began
        fits = [
            module.fit(problem["columns"], problem["y"], problem[start]) for start in ("start1", "start2")
        ]
        correct += [digits(fit.estimates, problem["certified"]) for fit in fits]
        print(
            f"{path.stem:9} {'reached' if reached[-1] else 'MISSED '} {correct[-2]:5.1f} {correct[-1]:5.1f}"
        )
    print(f"With no start: {sum(reached)} of {len(reached)}, in {seconds:.0f} s of CPU with the builds")
    print(f"From NIST's starts: at least {min(correct):.1f} digits, and {np.mean(correct):.1f} on average")
    return 0 if all(reached) and min(correct) >= 7 and np.mean(correct) >= 9 else 1


if __name__ == "__main__":
    folder = Path(__file__).resolve().parents[4] / "shared" / "reference"
    sys.exit(main(folder) if folder.is_dir() else "the reference data (../shared/reference) is absent")
