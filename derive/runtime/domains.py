"""Predictions that a link lets out of their parameter's domain."""

from __future__ import annotations

import tomllib

import numpy as np

from derive.runtime.alerts import FitWarning, warn
from derive.runtime.arrays import Vector
from derive.runtime.links import DOMAIN_ENDS


def declared_domain(spec: str, name: str) -> str:
    """Return the domain that a spec gives a parameter; "real" if it leaves that to the link."""
    parameters = tomllib.loads(spec).get("parameters")
    entry = parameters.get(name) if isinstance(parameters, dict) else None
    domain = entry.get("domain") if isinstance(entry, dict) else entry
    return domain if isinstance(domain, str) and domain in DOMAIN_ENDS else "real"


def warn_outside_domain(values: Vector, domain: str) -> None:
    """Warn of predictions that the model cannot have."""
    low, high = DOMAIN_ENDS[domain]
    outside = np.flatnonzero((values < low) | (values > high))
    if len(outside):
        text = (
            f"{len(outside)} of {len(values)} predictions lie outside the parameter's domain, from {low:g} "
            f"to {high:g}: row {outside[0]} has {values[outside[0]]:.6g}. The link allows this beyond the "
            "rows that were fitted, and the model does not hold there"
        )
        warn(FitWarning(text))
