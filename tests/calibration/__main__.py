"""Print the tables that docs/calibration.md sums up, and fail if any intervals fall short.

python -m tests.calibration [SAMPLES [PATTERN]] keeps to the scenarios whose "table: model, condition" the
regular expression finds. The tables are called estimates, predictions, profiles and questions.
"""

import re
import sys
from collections import defaultdict

from tests.calibration.coverage import LEAST_COVERAGE, measure
from tests.calibration.from_fits import PREDICTIONS, PROFILES, QUESTIONS
from tests.calibration.scenarios import SCENARIOS

FEWEST_SHOWN = 20  # samples with no warning, for a rate to mean anything
CLOSER_LOOK = 4  # times as many samples, where an estimate seems to fall short
SIZES = ("25 rows", "200 rows")


def measure_table(table, scenarios, samples, pattern):
    """Return the coverage of each scenario that the pattern finds, by its label and condition."""
    results = {}
    for seed, scenario in enumerate(scenarios):
        title = f"{table}: {scenario.model}, {scenario.condition}"
        if re.search(pattern, title):
            found = measure(scenario, samples, seed)
            if len(found.hits) and found.hits.mean(axis=0).min() < LEAST_COVERAGE:
                found = measure(scenario, CLOSER_LOOK * samples, seed)
            print(title, *cells(found), file=sys.stderr)
            results[scenario.label, scenario.condition] = found
    return results


def cells(found, summary=lambda rates: (rates.mean(), rates.min())):
    """Return in percent two rates of coverage, and the share of samples that warned."""
    is_shown = len(found.hits) >= FEWEST_SHOWN
    rates = [f"{100 * rate:.0f}" for rate in summary(found.hits.mean(axis=0))] if is_shown else ["", ""]
    return [*rates, f"{100 * found.warned:.0f}" if found.warned else ""]


def print_table(header, rows):
    if rows:
        for row in (header, ["---"] * len(header), *rows):
            print("|", " | ".join(row), "|")
        print()


def main(samples="100", pattern=""):
    tables = {
        "estimates": SCENARIOS,
        "predictions": PREDICTIONS,
        "profiles": PROFILES,
        "questions": QUESTIONS,
    }
    results = [measure_table(*table, int(samples), pattern) for table in tables.items()]
    estimates, predictions, profiles, questions = results
    by_size = defaultdict(lambda: dict.fromkeys(SIZES, ("", "", "")))
    for (label, condition), found in estimates.items():
        if condition in SIZES:
            by_size[label][condition] = cells(found)
    print_table(
        ["Model", *(name for size in SIZES for name in (f"{size}: all", "worst", "warned"))],
        [[label, *row[SIZES[0]], *row[SIZES[1]]] for label, row in by_size.items()],
    )
    header = ["Model", "Condition", "All", "Worst", "Warned"]
    print_table(header, [[*key, *cells(found)] for key, found in estimates.items() if key[1] not in SIZES])
    print_table(
        ["Model", "Rows × columns", "Mean", "Prediction", "Warned"],
        [[*key, *cells(found, tuple)] for key, found in predictions.items()],
    )
    for table in (profiles, questions):
        print_table(header, [[*key, *cells(found)] for key, found in table.items()])
    short = [", ".join(key) for table in results for key, found in table.items() if found.falls_short()]
    return f"These fall short: {'; '.join(short)}" if short else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
