"""How often the 95% intervals that come with no warning hold the truth."""

import warnings
from dataclasses import dataclass

import numpy as np

from derive.runtime.alerts import FitWarning

LEAST_COVERAGE = 0.88
ALWAYS_WARNS = 20  # after so many samples that all warn, more would show nothing


@dataclass(frozen=True)
class Coverage:
    samples: int
    hits: np.ndarray  # (samples with intervals and no warning, kinds of interval): the share that held

    @property
    def warned(self):
        """The share of the samples that gave a warning, or no intervals."""
        return 1 - len(self.hits) / self.samples

    def falls_short(self):
        """Tell whether the intervals, or those of one estimate, miss too often for it to be chance."""
        count = len(self.hits)
        if not count:
            return False
        error = np.sqrt(LEAST_COVERAGE * (1 - LEAST_COVERAGE) / count)
        return min(self.hits.mean() + error, self.hits.mean(axis=0).min() + 2 * error) < LEAST_COVERAGE


def measure(scenario, samples, seed=0):
    rng, hits = np.random.default_rng(seed), []
    for done in range(samples):
        if done == ALWAYS_WARNS and not hits:
            return Coverage(done, np.array(hits))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", FitWarning)
            held = scenario.hits(rng)
        if held is not None and not any(issubclass(each.category, FitWarning) for each in caught):
            hits.append(held)
    return Coverage(samples, np.array(hits))
