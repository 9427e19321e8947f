"""The emitted mean, variance and quantiles against the density that they were derived from."""

from dataclasses import replace
from types import ModuleType
from typing import Any

import numpy as np

from derive.runtime.arrays import Vector
from derive.runtime.distribution.law import RowLaw, score_of_tails
from derive.runtime.distribution.moments import numeric_means, numeric_variances
from derive.runtime.distribution.numeric_law import NumericLaw
from derive.runtime.distribution.quantiles import closed_quantiles
from derive.runtime.stages.numeric_mass import RowKernels
from derive.symbolic.model import ModelDerivation
from derive.symbolic.probes import trial_points
from derive.verify.findings import Finding
from derive.verify.mass import trial_etas
from derive.verify.model import probe_at

_TOLERANCE = 1e-8  # relative; a wrong formula is off by far more, and quadrature by far less
_SCORES = np.array([0.3, 1.1, 2.3, 0.7])  # one for each trial


def _trial_law(derivation: ModelDerivation, module: ModuleType) -> RowLaw:
    spec = derivation.spec
    rows = []
    for point, eta in zip(trial_points(spec, "near"), trial_etas(spec), strict=True):
        probe = probe_at(spec, point, eta)
        rows.append([eta, *probe.others, *(probe.row[column.name] for column in spec.columns)])
    return NumericLaw(RowKernels(module.MODEL, list(np.array(rows).T)), module.CLOSED_FORMS, len(rows))


def _compared(name: str, law: RowLaw) -> tuple[Vector, Vector, str]:
    """Return what a closed form gives, what it should, and where that comes from."""
    if name.endswith("quantile"):
        z = -_SCORES if name == "quantile" else _SCORES
        return score_of_tails(*law.log_tails(closed_quantiles(law, z))), z, "the CDF that it inverts"
    numeric = numeric_means if name == "mean" else numeric_variances
    source = "summation" if law.kernels.model.support.whole else "quadrature"
    return law.closed_form(getattr(law.closed_forms, name)), numeric(law), source


def _finding(name: str, law: RowLaw) -> Finding:
    found, truths, source = _compared(name, law)
    claimed = ~np.isnan(found)  # elsewhere, numerics take over
    wrong = claimed & ~np.isclose(found, truths, rtol=_TOLERANCE, atol=_TOLERANCE**2)
    check = f"closed form of the {name.replace('_', ' ')}"
    if wrong.any():
        return Finding(check, False, f"it gives {found[wrong][0]!r}, and {source} {truths[wrong][0]!r}")
    detail = f"within {_TOLERANCE:g} of {source}, at {np.count_nonzero(claimed)} sets of parameter values"
    return Finding(check, bool(claimed.any()), detail)


@np.errstate(all="ignore")
def check_summaries(derivation: ModelDerivation, module: ModuleType) -> dict[str, Finding]:
    """Return a finding for each closed form that the module has, by name."""
    if not hasattr(module, "CLOSED_FORMS"):
        return {}
    law = _trial_law(derivation, module)
    return {name: _finding(name, law) for name, function in vars(law.closed_forms).items() if function}


def without_wrong_summaries(derivation: ModelDerivation, module: ModuleType) -> ModelDerivation:
    """Return the derivation less the closed forms that fail their check."""
    findings = check_summaries(derivation, module)
    wrong: dict[str, Any] = {name: None for name, finding in findings.items() if not finding.passed}
    return replace(derivation, summaries=replace(derivation.summaries, **wrong)) if wrong else derivation
