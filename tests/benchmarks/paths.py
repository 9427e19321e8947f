"""Cross-validated lasso paths beside R's `cv.glmnet`, on the same penalties and folds."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import derive
from tests.benchmarks.data import FEATURES, regression
from tests.benchmarks.timing import best_time

# R times itself, so that neither its start nor the reading of the data counts against it.
GLMNET = """
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); X <- matrix(read("X"), length(y)); l1 <- read("l1")
run <- function() cv.glmnet(
    X, y, family = commandArgs(TRUE)[1], lambda = l1, foldid = (seq_along(y) - 1) %% 5 + 1, thresh = 1e-10
)
seconds <- min(replicate(2, sum(system.time(fit <<- run())[1:2])))
writeBin(c(seconds, as.vector(fit$glmnet.fit$beta)), "answer")
"""
FAMILIES = {"logistic": ("binary", "binomial"), "gaussian": ("normal", "gaussian")}
AGREEMENT = 1e-2  # in standardized coefficients; glmnet's threshold leaves this much in a wide fit


def has_glmnet():
    command = ["Rscript", "-e", "library(glmnet)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(command, capture_output=True).returncode


def glmnet(family, X, y, l1):
    """Return the CPU seconds of `cv.glmnet`, and its coefficients, (penalties, columns)."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for label, values in {"X": X.T, "y": y, "l1": l1}.items():
            values.tofile(folder / label)
        (folder / "path.R").write_text(GLMNET)
        subprocess.run(["Rscript", "path.R", family], cwd=folder, check=True, capture_output=True)
        answer = np.fromfile(folder / "answer")
    return answer[0], answer[1:].reshape(-1, X.shape[1])


def against_glmnet(models, rows, columns, target):
    if not has_glmnet():
        yield "skipped: it needs R with glmnet", True
        return
    for model in models:
        for features in FEATURES:
            kind, family = FAMILIES[model]
            X, y = regression(kind, rows, columns, features)
            seconds, path = best_time(partial(derive.fit_path, model, X, y, folds=np.arange(rows) % 5))
            theirs, coef = glmnet(family, X, y, path.l1)
            difference = np.abs((path.coef[: len(coef)] - coef) * X.std(axis=0)).max()
            line = f"{model}, {features}: {seconds * 1000:.4g} ms, cv.glmnet {theirs * 1000:.4g} ms: "
            line += f"{theirs / seconds:.1f}x (target {target}); answers differ by {difference:.0e}"
            yield line, theirs >= target * seconds and difference <= AGREEMENT


CHECKS = {
    "tall-path": partial(against_glmnet, ["logistic"], 20_000, 100, 2),
    "wide-path": partial(against_glmnet, ["logistic", "gaussian"], 200, 5_000, 1),
}
