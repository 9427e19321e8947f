"""The stages from a spec to its artifact, for each kind of spec."""

from collections.abc import Mapping
from dataclasses import replace

from derive.emit.code.classes import class_module
from derive.emit.code.curve import curve_module
from derive.emit.code.model import model_module
from derive.emit.code.ordered import ordered_module
from derive.emit.code.transform import transform_module
from derive.lowering.classes import lower_classes
from derive.lowering.curve import CurveKernel, lower_curve
from derive.lowering.model import ModelKernel, lower_model
from derive.lowering.ordered import lower_ordered
from derive.notation.conventions import Notation, notation_named
from derive.pipeline.artifact import Artifact, run_source
from derive.spec.loading import Source, faults_of, load
from derive.spec.types import ModelSpec, TransformSpec
from derive.steps.model.classes import class_steps
from derive.steps.model.curve import curve_steps
from derive.steps.model.linear import model_steps
from derive.steps.model.ordered import ordered_steps
from derive.steps.outline import Steps
from derive.steps.transform.density import transform_steps
from derive.symbolic.closed_forms import with_summaries
from derive.symbolic.model import derive_model
from derive.symbolic.transform import derive_transform
from derive.verify.classes import check_class_accuracy, check_class_mass
from derive.verify.closed_forms import settle
from derive.verify.curve import check_curve
from derive.verify.findings import Finding
from derive.verify.mass import check_mass
from derive.verify.model import check_accuracy
from derive.verify.ordered import check_ordered
from derive.verify.prior import check_prior
from derive.verify.summaries import check_summaries, without_wrong_summaries
from derive.verify.transform import check_transform

Symbols = Mapping[str, str] | None
Lettering = tuple[Symbols, Notation]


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
    module = run_source(spec.name, source)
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
    module = run_source(derivation.spec.name, source)
    mass = [check_mass(derivation, module)] if derivation.likelihood else []

    def check_code(quick: bool) -> list[Finding]:
        return [*mass, *check_accuracy(derivation, module, quick), check_curve(kernel.curve, module, quick)]

    return Artifact(
        derivation.spec, kernel, source, module, check_code, lambda: curve_steps(kernel, *lettering)
    )


def _compile_ordered(latent: ModelKernel, lettering: Lettering) -> Artifact:
    kernel, spec = lower_ordered(latent), latent.derivation.spec
    source = ordered_module(kernel, {})
    module = run_source(spec.name, source)

    def check_code(quick: bool) -> list[Finding]:
        """The noise is checked as the model that it would be if its value were seen."""
        seen = replace(latent.derivation, spec=replace(spec, ordered=False))
        noise = run_source(spec.name, model_module(replace(latent, derivation=seen), {}))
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
    module = run_source(spec.name, source)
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
    module = run_source(spec.name, source)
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
