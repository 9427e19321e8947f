"""Fits of tables: many levels, a formula on few rows, and the command line on a small file."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import derive
from tests.benchmarks.large_files import cost
from tests.benchmarks.race import Race
from tests.benchmarks.scaling import in_new_process
from tests.benchmarks.timing import best_time

MOST_BYTES = 2**30
COMMAND_TARGET = 0.75


def claims(rows, levels, is_skewed=False):
    """Return two columns of numbers, a category for each count of `levels`, and Poisson counts `y`.

    With `is_skewed`, the shares of a category's levels fall as 1/rank.
    """
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.uniform(1, 3, rows)})
    eta = 1 + 0.2 * table.x - 0.1 * table.z
    for place, count in enumerate(levels):
        shares = 1 / np.arange(1, count + 1) if is_skewed else np.ones(count)
        codes = rng.choice(count, rows, p=shares / shares.sum())
        table[f"g{place}"] = pd.Categorical.from_codes(codes, [f"L{level:04}" for level in range(count)])
        eta += rng.normal(0, 0.2, count)[codes]
    return table.assign(y=rng.poisson(np.exp(eta)))


def categories(rows, levels, is_skewed):
    """Race glum on one DataFrame, without standard errors. Below its default tolerance, its search stalls."""
    from glum import GeneralizedLinearRegressor

    table = claims(rows, levels, is_skewed)
    features = table.drop(columns="y")
    peer = GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    return Race(
        table.y,
        lambda: derive.fit("poisson", table, target="y", cov=None).coef,
        {"glum": lambda: peer.fit(features, table.y).coef_},
        2,
        agreement=1e-4,
    )


def small_formula(model, formula):
    """Race statsmodels on 500 rows with categories as text. Both sides compute standard errors."""
    import statsmodels.formula.api as smf

    table = claims(500, (5, 3)).astype({"g0": str, "g1": str})
    peer = {"gaussian": smf.ols, "poisson": smf.poisson}[model]
    quiet = {"disp": False} if model == "poisson" else {}
    return Race(
        table.y,
        lambda: np.sort(derive.fit(model, table, formula).coef_se),
        {"statsmodels": lambda: np.sort(peer(formula, table).fit(**quiet).bse.drop("Intercept"))},
        1,
    )


def many_levels():
    """Yield the peak memory of a process that fits 100,000 rows with 5,000 levels, with standard errors."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "claims.csv")
        claims(100_000, (5_000,)).to_csv(path, index=False)
        for model in ("gaussian", "poisson"):
            fit = f"derive.fit({model!r}, {str(path)!r}, target='y')"
            peak = cost("-c", f"import derive; assert {fit}.cov is not None").peak_bytes
            yield f"{model}: {peak / 2**30:.2f} GiB (at most {MOST_BYTES / 2**30:g})", peak <= MOST_BYTES


def small_file():
    """Yield the time of importing pandas and SciPy over that of `derive fit poisson` on 500 rows."""
    imports = best_time(partial(in_new_process, "-c", "import pandas, scipy.special, scipy.linalg"))[0]
    with tempfile.TemporaryDirectory() as folder:
        for kind, levels in {"numbers": (), "categories": (5, 3)}.items():
            path = Path(folder, f"{kind}.csv")
            claims(500, levels).to_csv(path, index=False)
            command = partial(in_new_process, "-m", "derive", "fit", "poisson", path, "--target", "y")
            seconds = best_time(command)[0]
            line = f"{kind}: {seconds:.2f} s, the imports {imports:.2f} s: {imports / seconds:.2f}x"
            yield f"{line} (target {COMMAND_TARGET})", imports / seconds >= COMMAND_TARGET


_SHARES = {"even shares": False, "skewed shares": True}
JOBS = {
    "60_levels": {kind: partial(categories, 600_000, (30, 15, 10, 5), s) for kind, s in _SHARES.items()},
    "600_levels": {kind: partial(categories, 300_000, (500, 60, 30, 10), s) for kind, s in _SHARES.items()},
    "small_formula": {
        "gaussian, main effects": partial(small_formula, "gaussian", "y ~ x + np.log(z) + g0"),
        "poisson, an interaction": partial(small_formula, "poisson", "y ~ x*g0 + g1"),
    },
}
CHECKS = {"many_levels": many_levels, "small_file": small_file}
