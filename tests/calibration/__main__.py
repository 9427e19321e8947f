"""Print the table of docs/standard-errors.md, and fail if any intervals fall short.

python -m tests.calibration [SAMPLES [WORD]] keeps to the scenarios whose model or condition has the word.
"""

import sys
from collections import defaultdict

from tests.calibration.coverage import LEAST_COVERAGE, measure
from tests.calibration.scenarios import SCENARIOS

FEWEST_SHOWN = 20  # samples with no warning, for a rate to mean anything
CLOSER_LOOK = 4  # times as many samples, where an estimate seems to fall short


def cell(found):
    if len(found.hits) < FEWEST_SHOWN:
        return f"{found.warned:.0%} warn"
    rates = f"{100 * found.hits.mean():.0f} ({100 * found.hits.mean(axis=0).min():.0f})"
    return rates + (f", {found.warned:.0%} warn" if found.warned else "")


def main(samples="100", word=""):
    cells, short = defaultdict(dict), []
    for seed, scenario in enumerate(SCENARIOS):
        if word in f"{scenario.model} {scenario.condition}":
            found = measure(scenario, int(samples), seed)
            if len(found.hits) and found.hits.mean(axis=0).min() < LEAST_COVERAGE:
                found = measure(scenario, CLOSER_LOOK * int(samples), seed)
            cells[scenario.label][scenario.condition] = cell(found)
            print(f"{scenario.model}, {scenario.condition}: {cell(found)}", file=sys.stderr)
            if found.falls_short():
                short.append(f"{scenario.model}, {scenario.condition}")
    print("| Model | 25 rows | 200 rows | Other conditions |\n| --- | --- | --- | --- |")
    for label, row in cells.items():
        sizes = [row.pop(condition, "") for condition in ("25 rows", "200 rows")]
        others = "; ".join(f"{condition}: {text}" for condition, text in row.items())
        print("|", " | ".join([label, *sizes, others]), "|")
    return f"These fall short: {'; '.join(short)}" if short else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
