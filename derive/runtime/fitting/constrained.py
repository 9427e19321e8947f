"""The solvers for a model in which a link lets a variable leave its domain."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from derive.runtime.fitting.solvers import LEAST_SQUARES, NEWTON, NONSMOOTH
from derive.runtime.solvers.constrained.method import prepare_constrained
from derive.runtime.solvers.nonsmooth.smoothing import softened

CONSTRAINED_LEAST_SQUARES = replace(
    LEAST_SQUARES, prepare=partial(prepare_constrained, LEAST_SQUARES.prepare)
)
CONSTRAINED_NONSMOOTH = replace(
    NONSMOOTH, prepare=partial(prepare_constrained, NONSMOOTH.prepare, soften=softened)
)
CONSTRAINED_NEWTON = replace(NEWTON, prepare=partial(prepare_constrained, NEWTON.prepare))
