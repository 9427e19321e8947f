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
    hits: np.ndarray  # (samples with intervals and no warning, estimates)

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
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FitWarning)
            fit, truth = scenario.fit(rng)
        if fit.cov is not None and not fit.warnings:
            intervals = dict(zip(fit.names, fit.conf_int(), strict=True))
            hits.append([intervals[name][0] <= value <= intervals[name][1] for name, value in truth.items()])
    return Coverage(samples, np.array(hits))
