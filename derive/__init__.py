"""Type a density or a loss; get a worked derivation and a fast NumPy solver."""

from pkgutil import extend_path
from typing import TYPE_CHECKING, Any

from derive.errors import AccuracyWarning, SpecError
from derive.runtime.known_models import MODEL_BUILDERS
from derive.version import __version__ as __version__

if TYPE_CHECKING:
    from derive.groups.fit import fit_groups
    from derive.paths.path import fit_path
    from derive.pipeline import build, check, explain
    from derive.questions.comparisons import anova, compare
    from derive.questions.quantities import quantity
    from derive.runtime.model import Model
    from derive.tables.profiling import profile_intervals
    from derive.tables.table_fit import fit, load

# Python started in a checkout finds this folder first, and must still see the installed
# derive.generated and derive.templates, whose sources lie outside it.
__path__ = extend_path(__path__, __name__)
__all__ = [
    "AccuracyWarning",
    "SpecError",
    "anova",
    "build",
    "check",
    "compare",
    "explain",
    "fit",
    "fit_groups",
    "fit_path",
    "load",
    "profile_intervals",
    "quantity",
]


def _build_model(spec: str) -> "Model":
    from derive.integrations.modules import from_toml  # deferred, like the names below

    return from_toml(spec).MODEL


MODEL_BUILDERS.append(_build_model)


def __getattr__(name: str) -> Any:
    # Deferred, so that importing derive.generated loads neither SymPy nor pandas.
    if name in ("build", "check", "explain"):
        from derive import pipeline

        return getattr(pipeline, name)
    if name in ("fit", "load"):
        from derive.tables import table_fit

        return getattr(table_fit, name)
    if name == "fit_groups":
        from derive.groups.fit import fit_groups

        return fit_groups
    if name == "fit_path":
        from derive.paths import path

        return path.fit_path
    if name == "profile_intervals":
        from derive.tables import profiling

        return profiling.profile_intervals
    if name in ("anova", "compare"):
        from derive.questions import comparisons

        return getattr(comparisons, name)
    if name == "quantity":
        from derive.questions import quantities

        return quantities.quantity
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
