"""The warning filters belong to the whole process, and `catch_warnings` is not safe among threads."""

import re
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from derive.generated import empirical, gamma_to_normal
from derive.integrations.choosing import choose

TIED = np.r_[np.full(20, 2.0), np.random.default_rng(0).gamma(3, size=60)]  # every fit warns of the ties


def test_no_source_touches_the_filters(root):
    touches = re.compile(
        r"catch_warnings|simplefilter|(?<!pytest\.mark\.)filterwarnings|resetwarnings|warnings\.filters"
    )
    sources = [*root.glob("derive/**/*.py"), *root.glob("generated/*.py"), *root.glob("templates/**/*.jinja")]
    assert len(sources) > 100
    assert not [path for path in sources if touches.search(path.read_text(encoding="utf-8"))]


def test_fits_on_threads_leave_the_filters_and_give_every_warning():
    with warnings.catch_warnings(record=True, action="always") as given:
        before = list(warnings.filters)
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(gamma_to_normal.fit, [TIED] * 6))
        assert warnings.filters == before
    assert sum("point mass" in str(warning.message) for warning in given) == 6


def test_trials_are_silent_and_do_not_depend_on_the_filters():
    candidates = {"gamma": gamma_to_normal, "empirical": empirical}
    with warnings.catch_warnings(action="ignore"):
        expected = choose(TIED, candidates).trials
    with warnings.catch_warnings(record=True, action="always") as given:
        assert choose(TIED, candidates).trials == expected
    assert len(given) == 1  # of the last fit, to all rows
