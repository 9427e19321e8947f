"""The stages in order, each of which takes the frozen result of the one before.

load         path, catalog name or dict  ->  spec
derive       spec                        ->  derivation: loss, objective and facts, or CDF and inverse
lower        derivation                  ->  kernel: stable expressions and their derivatives, for each stage
steps        kernel                      ->  numbered equations, each with its reason; only on demand
emit         kernel                      ->  Python source in one of the styles, which may cite the equations
             steps                       ->  LaTeX, Markdown and text
verify       source and spec             ->  findings
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from types import ModuleType
from typing import Any

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.documents.explanation import Explanation
from derive.languages import ENGLISH, language
from derive.pipeline.artifact import Artifact
from derive.pipeline.compiling import Symbols, compile_spec
from derive.spec.loading import Source, faults_of, parse_toml
from derive.spec.types import Spec
from derive.steps.excerpt import excerpt, section_names
from derive.steps.model.boosting import BOOSTING, why_no_boosting, with_boosting
from derive.steps.model.censoring import can_show_censoring, with_censoring
from derive.steps.outline import Steps
from derive.verify.findings import Finding, Report
from derive.verify.own_work.claims import check_claim
from derive.verify.own_work.trials import as_function
from derive.verify.stages import check_library
from derive.verify.steps.claims import check_boosting_steps, check_censored_steps, check_steps

__all__ = ["build", "check", "compile_spec", "explain"]


def build(spec: Source, style: str | None = None) -> ModuleType:
    """Return the module for a path, a catalog name, or a dict with a spec's keys.

    `style` chooses the form of the code, as `derive build --style` does; the default is "linked".
    Raises SpecError for a faulty spec, and gives an AccuracyWarning where the code loses accuracy.
    """
    artifact = compile_spec(spec)
    with faults_of(spec):
        module = artifact.module if style is None else artifact.module_in(style)
    artifact.warn_of_inaccuracy()
    return module


def _spec_of(module: ModuleType) -> Spec:
    text = getattr(module, "SPEC", None)
    if not isinstance(text, str):
        raise ValueError(
            f"the module {module.__name__} has no SPEC; give its spec, or a module in the default style"
        )
    return parse_toml(text)


def with_sections(artifact: Artifact, sections: str | Iterable[str] | None, censoring: bool) -> Artifact:
    """Return an artifact whose derivation has these sections, and whose code cites their numbers."""
    steps = with_censoring(artifact.steps) if censoring else artifact.steps
    if sections is not None:
        names = section_names(sections)
        steps = excerpt(with_boosting(steps) if BOOSTING in names else steps, names)
    return replace(artifact, write_steps=lambda: steps)


def explanation_of(artifact: Artifact, lang: str) -> Explanation:
    """Return an artifact's derivation as a document in one language."""
    return Explanation(artifact.steps, artifact.listed_source, language(lang))


def explain(
    spec: Source | ModuleType,
    symbols: Symbols = None,
    *,
    lang: str = ENGLISH,
    notation: str | None = None,
    sections: str | Iterable[str] | None = None,
    censoring: bool = False,
) -> Explanation:
    """Return the worked derivation of a spec, or of the module that was built from one.

    `symbols` renames its letters, as in {"W": "theta", "m": "n"}. `notation` is "default", "absorbed" or
    "bishop", and `sections` names those to keep. `censoring` adds the terms of censored and truncated rows.
    The section "boosting" is written only if it is named. `lang` is "en" or "zh".
    """
    language(lang)  # refuses a wrong one before any work
    artifact = compile_spec(_spec_of(spec) if isinstance(spec, ModuleType) else spec, symbols, notation)
    return explanation_of(with_sections(artifact, sections, censoring), lang)


def _check_derivation(steps: Steps) -> list[Finding]:
    censored = check_censored_steps(with_censoring(steps)) if can_show_censoring(steps) else []
    boosted = [] if why_no_boosting(steps) else check_boosting_steps(with_boosting(steps))
    return check_steps(steps) + censored + boosted


def _check_own(spec: Source, style: str | None) -> list[Finding]:
    """Hold the emitted code and every step of the derivation against the typed formula.

    With the `style` "torch" or "jax", that library's file is checked too, in float32 and in float64.
    """
    if style not in (None, "standalone", "linked", *LIBRARIES):
        raise ValueError(f"the style {style!r} has no check; choose from standalone, linked, torch, jax")
    artifact = compile_spec(spec)
    in_style = []
    if style in LIBRARIES:
        with faults_of(spec):
            module = artifact.module_in(style)
        in_style = check_library(artifact.mathematics, style, module)
    return artifact.check_code(False) + _check_derivation(artifact.steps) + in_style


def check(
    spec: Source | ModuleType,
    *,
    slope: object = None,
    curvature: object = None,
    style: str | None = None,
    **functions: Callable[..., Any],
) -> Report:
    """Hold your own formulas and functions against those that are derived from a spec.

    `slope` and `curvature` are formulas for `loss_gradient` and `loss_hessian`, in y, eta, e and the spec's
    names. `functions` have the names and arguments of a module's. With none of these, derive's own code and
    derivation are checked against the typed formula, and so is the file of the `style` "torch" or "jax".
    """
    source = _spec_of(spec) if isinstance(spec, ModuleType) else spec
    formulas = {key: text for key, text in (("slope", slope), ("curvature", curvature)) if text is not None}
    if not formulas and not functions:
        return Report(tuple(_check_own(source, style)))
    if style is not None:
        raise ValueError("a style checks derive's own file, so it takes no formula or function of yours")
    artifact = compile_spec(source)
    claims = {key: as_function(artifact.spec, key, text) for key, text in formulas.items()} | functions
    return Report(tuple(check_claim(artifact.spec, artifact.module, *claim) for claim in claims.items()))
