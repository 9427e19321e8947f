"""The stages in order, each of which takes the frozen result of the one before.

load         path, catalog name or dict  ->  spec
derive       spec                        ->  derivation: loss, objective and facts, or CDF and inverse
lower        derivation                  ->  kernel: stable expressions and their derivatives
steps        kernel                      ->  numbered equations, each with its reason; only on demand
emit         kernel                      ->  Python source in one of the styles, which may cite the equations
             steps                       ->  LaTeX, Markdown and text
verify       source and spec             ->  findings
"""

import copyreg
import linecache
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from types import ModuleType
from typing import Any

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.code.classes import class_module
from derive.emit.code.curve import curve_module
from derive.emit.code.model import model_module
from derive.emit.code.ordered import ordered_module
from derive.emit.code.transform import transform_module
from derive.emit.documents.explanation import Explanation
from derive.emit.styles import Mathematics, style_named
from derive.errors import AccuracyWarning, require
from derive.languages import ENGLISH, language
from derive.lowering.classes import ClassKernel, lower_classes
from derive.lowering.curve import CurveKernel, lower_curve
from derive.lowering.model import ModelKernel, lower_model
from derive.lowering.ordered import OrderedKernel, lower_ordered
from derive.notation.conventions import Notation, notation_named
from derive.runtime.curves.result import CurveFit
from derive.runtime.model import Curve, Model
from derive.runtime.ordered.fit import OrderedFit
from derive.runtime.result import Fit
from derive.spec.loading import Source, faults_of, load, parse_toml
from derive.spec.types import ModelSpec, Spec, TransformSpec
from derive.steps.excerpt import excerpt
from derive.steps.model.censoring import can_show_censoring, with_censoring
from derive.steps.model.classes import class_steps
from derive.steps.model.curve import curve_steps
from derive.steps.model.linear import model_steps
from derive.steps.model.ordered import ordered_steps
from derive.steps.outline import Steps
from derive.steps.transform.density import transform_steps
from derive.symbolic.closed_forms import with_summaries
from derive.symbolic.model import derive_model
from derive.symbolic.transform import derive_transform
from derive.verify.autodiff import check_autodiff, with_truths
from derive.verify.classes import check_class_accuracy, check_class_autodiff, check_class_mass
from derive.verify.closed_forms import settle
from derive.verify.curve import check_curve
from derive.verify.findings import Finding
from derive.verify.mass import check_mass
from derive.verify.model import check_accuracy
from derive.verify.ordered import check_ordered
from derive.verify.prior import check_prior
from derive.verify.steps.claims import check_censored_steps, check_steps
from derive.verify.summaries import check_summaries, without_wrong_summaries
from derive.verify.transform import check_transform

Symbols = Mapping[str, str] | None
Lettering = tuple[Symbols, Notation]


@dataclass(frozen=True)
class Artifact:
    """All that one spec yields. The code is there at once; the derivation is written when it is asked for."""

    spec: Spec
    mathematics: Mathematics  # what the emitter of any style takes
    uncited_source: str  # of `module`; its docstrings cite no equations
    module: ModuleType
    check_code: Callable[[bool], list[Finding]]  # quick or in full
    write_steps: Callable[[], Steps]

    @cached_property
    def steps(self) -> Steps:
        return self.write_steps()

    @cached_property
    def source(self) -> str:
        """The module as it is written to a file: it imports derive.runtime, and cites the derivation."""
        return self.source_in("linked")

    def source_in(self, style: str) -> str:
        """Return the file of one style, which cites the derivation."""
        return style_named(style).source(self.mathematics, self.steps.equations)

    def module_in(self, style: str) -> ModuleType:
        """Return the module of one style. It cites no equations, so the derivation need not be written."""
        source = style_named(style).source(self.mathematics, {})
        if style in LIBRARIES:
            require(style, extra=style)
            return _importable(self.spec.name, source)
        return _run(self.spec.name, source)

    @property
    def explanation(self) -> Explanation:
        return Explanation(self.steps, self.source_in("textbook"))

    def files(self, style: str = "standalone") -> dict[str, str]:
        """Return what `derive build` writes, by file name."""
        name, explanation = self.spec.name, self.explanation
        return {
            f"{name}.py": self.source_in(style),
            f"{name}.tex": explanation.latex(),
            f"{name}.md": explanation.markdown(),
        }

    def warn_of_inaccuracy(self) -> None:
        """Run the quick check."""
        for finding in self.check_code(True):
            if not finding.passed:
                warnings.warn(f"{self.spec.name}: {finding.check}: {finding.detail}", AccuracyWarning, 3)


def _run(name: str, source: str) -> ModuleType:
    """Return the module for source that we emitted. It is not left in sys.modules, so builds cannot clash."""
    module = ModuleType(f"derive.built.{name}")
    filename = module.__file__ = f"<derive {name} {sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)  # for tracebacks
    sys.modules[module.__name__] = module  # while it runs: a dataclass looks up the module that defines it
    try:
        exec(compile(source, filename, "exec"), module.__dict__)
    finally:
        sys.modules.pop(module.__name__, None)
    return module


def _importable(name: str, source: str) -> ModuleType:
    """Return a module that stays in sys.modules, for torch.compile. Its name tells its source."""
    name = f"{name}_{sha256(source.encode()).hexdigest()[:16]}"
    qualified = f"derive.built.{name}"
    if qualified not in sys.modules:
        sys.modules[qualified] = _run(name, source)
    return sys.modules[qualified]


def _compile_model(spec: ModelSpec, lettering: Lettering) -> Artifact:
    """Closed forms are checked through their code, so a wrong one means emitting once more without it."""
    kernel = lower_model(with_summaries(derive_model(spec)))
    artifact = _compile_kernel(kernel, lettering)
    confirmed = without_wrong_summaries(kernel.derivation, artifact.module)
    if confirmed is not kernel.derivation:
        artifact = _compile_kernel(replace(kernel, derivation=confirmed), lettering)

    def check_code(quick: bool) -> list[Finding]:
        closed_forms = {} if quick else check_summaries(confirmed, artifact.module)
        return [*artifact.check_code(quick), *closed_forms.values()]

    return replace(artifact, check_code=check_code)


def _compile_kernel(kernel: ModelKernel, lettering: Lettering) -> Artifact:
    derivation, spec = kernel.derivation, kernel.derivation.spec
    if spec.ordered:
        return _compile_ordered(kernel, lettering)
    if spec.curve is not None:
        return _compile_curve(lower_curve(kernel), lettering)
    source = model_module(kernel, {})
    module = _run(spec.name, source)
    mass = [check_mass(derivation, module)] if derivation.likelihood else []
    return Artifact(
        spec,
        kernel,
        source,
        module,
        check_code=lambda quick: [
            *mass,
            *check_accuracy(derivation, module, quick),
            *check_prior(derivation, module, quick),
        ],
        write_steps=lambda: model_steps(kernel, *lettering),
    )


def _compile_curve(kernel: CurveKernel, lettering: Lettering) -> Artifact:
    derivation, source = kernel.family.derivation, curve_module(kernel, {})
    module = _run(derivation.spec.name, source)
    mass = [check_mass(derivation, module)] if derivation.likelihood else []

    def check_code(quick: bool) -> list[Finding]:
        return [*mass, *check_accuracy(derivation, module, quick), check_curve(kernel.curve, module, quick)]

    return Artifact(
        derivation.spec, kernel, source, module, check_code, lambda: curve_steps(kernel, *lettering)
    )


def _compile_ordered(latent: ModelKernel, lettering: Lettering) -> Artifact:
    kernel, spec = lower_ordered(latent), latent.derivation.spec
    source = ordered_module(kernel, {})
    module = _run(spec.name, source)

    def check_code(quick: bool) -> list[Finding]:
        """The noise is checked as the model that it would be if its value were seen."""
        seen = replace(latent.derivation, spec=replace(spec, ordered=False))
        noise = _run(spec.name, model_module(replace(latent, derivation=seen), {}))
        classes = [] if quick else [check_ordered(seen, module)]
        return [
            check_mass(seen, noise),
            *check_accuracy(seen, noise, quick),
            *classes,
            *check_prior(latent.derivation, module, quick),
        ]

    return Artifact(spec, kernel, source, module, check_code, lambda: ordered_steps(kernel, *lettering))


def _compile_classes(spec: ModelSpec, lettering: Lettering) -> Artifact:
    kernel = lower_classes(spec)
    mass = [check_class_mass(spec)] if spec.form == "density" else []
    source = class_module(kernel, {})
    module = _run(spec.name, source)
    return Artifact(
        spec,
        kernel,
        source,
        module,
        check_code=lambda quick: [
            *mass,
            check_class_accuracy(spec, module, quick),
            *check_prior(kernel.term.derivation, module, quick),
        ],
        write_steps=lambda: class_steps(kernel, *lettering),
    )


def _compile_transform(spec: TransformSpec, lettering: Lettering) -> Artifact:
    derivation = settle(derive_transform(spec))
    source = transform_module(derivation, {})
    module = _run(spec.name, source)
    return Artifact(
        spec,
        derivation,
        source,
        module,
        check_code=lambda quick: check_transform(derivation, module, quick),
        write_steps=lambda: transform_steps(derivation, *lettering),
    )


def compile_spec(source: Source, symbols: Symbols = None, notation: str | None = None) -> Artifact:
    """Run the stages that lead to code. The steps and the accuracy check wait until they are asked for."""
    spec, lettering = load(source), (symbols, notation_named(notation))
    with faults_of(source):
        if isinstance(spec, ModelSpec) and spec.support.kind == "classes":
            artifact = _compile_classes(spec, lettering)
        elif isinstance(spec, ModelSpec):
            artifact = _compile_model(spec, lettering)
        else:
            artifact = _compile_transform(spec, lettering)

    def write_steps() -> Steps:
        with faults_of(source):
            return artifact.write_steps()

    return replace(artifact, write_steps=write_steps)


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


@lru_cache
def _curve_of(spec: str) -> Curve:
    return compile_spec(parse_toml(spec)).module.MODEL.curve


def _restored_fit(record: Fit) -> CurveFit:
    return CurveFit.of(record, _curve_of(record.spec))


def _reduce_fit(fit: CurveFit) -> tuple[Any, ...]:
    """A built curve's functions cannot be imported, so its fit is pickled without them, and built again."""
    return _restored_fit, (Fit(**{part.name: getattr(fit, part.name) for part in fields(Fit)}),)


copyreg.pickle(CurveFit, _reduce_fit)


@lru_cache
def _latent_of(spec: str) -> Model:
    return compile_spec(parse_toml(spec)).module.MODEL


def _restored_ordered_fit(record: Fit) -> OrderedFit:
    return OrderedFit.of(record, _latent_of(record.spec))


def _reduce_ordered_fit(fit: OrderedFit) -> tuple[Any, ...]:
    """The same holds for the functions of a built noise."""
    return _restored_ordered_fit, (Fit(**{part.name: getattr(fit, part.name) for part in fields(Fit)}),)


copyreg.pickle(OrderedFit, _reduce_ordered_fit)


def _spec_of(module: ModuleType) -> Spec:
    text = getattr(module, "SPEC", None)
    if not isinstance(text, str):
        raise ValueError(
            f"the module {module.__name__} has no SPEC; give its spec, or a module in the default style"
        )
    return parse_toml(text)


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
    `lang` is "en" or "zh".
    """
    words = language(lang)
    artifact = compile_spec(_spec_of(spec) if isinstance(spec, ModuleType) else spec, symbols, notation)
    steps = excerpt(with_censoring(artifact.steps) if censoring else artifact.steps, sections)
    return Explanation(steps, style_named("textbook").source(artifact.mathematics, steps.equations), words)


def _check_derivation(steps: Steps) -> list[Finding]:
    censored = check_censored_steps(with_censoring(steps)) if can_show_censoring(steps) else []
    return check_steps(steps) + censored


def check(spec: Source, style: str | None = None) -> list[Finding]:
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
        if isinstance(artifact.mathematics, ClassKernel):
            in_style = check_class_autodiff(artifact.mathematics.spec, style, module)
        else:
            assert not isinstance(artifact.mathematics, OrderedKernel)  # which has no such style
            in_style = check_autodiff(with_truths(artifact.mathematics), style, module)
    return artifact.check_code(False) + _check_derivation(artifact.steps) + in_style
