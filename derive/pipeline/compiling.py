"""The two drivers, for models and for transforms. Each takes a spec through the stages to its artifact."""

from collections.abc import Mapping
from dataclasses import replace
from types import ModuleType

from derive.emit.code.model import model_module
from derive.emit.code.transform import transform_module
from derive.emit.textbook.model import textbook_model
from derive.lowering.kernel import ModelKernel
from derive.lowering.stages import family_spec, lower_stages
from derive.notation.conventions import Notation, notation_named
from derive.pipeline.artifact import Artifact, run_source
from derive.spec.loading import Source, faults_of, load
from derive.spec.types import ModelSpec, TransformSpec
from derive.steps.model.stages import model_steps
from derive.steps.model.statements import with_statement
from derive.steps.transform.density import transform_steps
from derive.symbolic.closed_forms import with_summaries
from derive.symbolic.model import derive_model
from derive.symbolic.statements import with_density
from derive.symbolic.transform import derive_transform
from derive.verify.closed_forms import settle
from derive.verify.findings import Finding
from derive.verify.network import check_activations, check_backpropagation
from derive.verify.stages import check_density, check_family, check_stages
from derive.verify.summaries import without_wrong_summaries
from derive.verify.transform import check_transform

Symbols = Mapping[str, str] | None


def _module_of(kernel: ModelKernel) -> ModuleType:
    return run_source(kernel.spec.name, model_module(kernel, {}))


def _seen_family(kernel: ModelKernel, module: ModuleType) -> tuple[ModelKernel, ModuleType]:
    """Return the kernel and the module through which a family is checked.

    Cut points hide the value of the noise, so it is checked as the model that it would be if that were seen.
    """
    if kernel.interval is None:
        return kernel, module
    spec = replace(kernel.spec, ordered=False)
    seen = replace(kernel, spec=spec, derivation=replace(kernel.derivation, spec=spec), interval=None)
    return seen, _module_of(seen)


def _compile_model(spec: ModelSpec, symbols: Symbols, notation: Notation) -> Artifact:
    """Derive the family, lower it with its stages, emit the module, and confirm what was assumed.

    The mass and the closed forms are checked through the code, so a wrong form means emitting once more.
    """
    spec = with_density(spec)
    derivation = with_summaries(derive_model(family_spec(spec)))
    kernel = lower_stages(spec, derivation)
    module = _module_of(kernel)
    family = _seen_family(kernel, module)
    mass = check_density(*family)
    confirmed = without_wrong_summaries(kernel.derivation, module)
    if confirmed is not kernel.derivation:
        kernel = replace(kernel, derivation=confirmed)
        module = _module_of(kernel)
    artifact = Artifact(
        spec,
        kernel,
        module,
        check_code=lambda quick: [*mass, *check_family(*family, quick), *check_stages(kernel, module, quick)],
        write_steps=lambda: with_statement(model_steps(kernel, symbols, notation)),
    )
    return _as_network(artifact, kernel) if kernel.layers else artifact


def _as_network(output_layer: Artifact, kernel: ModelKernel) -> Artifact:
    """Put the textbook module in the place of the output layer's, which served to check the family."""
    module = run_source(kernel.spec.name, textbook_model(kernel, {}))
    vars(module)["SPEC"] = kernel.spec.toml  # for `explain`

    def check_code(quick: bool) -> list[Finding]:
        findings = [*output_layer.check_code(quick), check_activations(kernel.spec, module)]
        return findings if quick else [*findings, check_backpropagation(output_layer.steps, module)]

    return replace(output_layer, module=module, check_code=check_code)


def _compile_transform(spec: TransformSpec, symbols: Symbols, notation: Notation) -> Artifact:
    """Derive the map, keep the closed forms that numbers confirm, and emit the module."""
    derivation = settle(derive_transform(spec))
    module = run_source(spec.name, transform_module(derivation, {}))
    return Artifact(
        spec,
        derivation,
        module,
        check_code=lambda quick: check_transform(derivation, module, quick),
        write_steps=lambda: transform_steps(derivation, symbols, notation),
    )


def compile_spec(source: Source, symbols: Symbols = None, notation: str | None = None) -> Artifact:
    """Run the stages that lead to code. The steps and the accuracy check wait until they are asked for."""
    spec = load(source)
    lettering = (symbols, notation_named(notation))
    with faults_of(source):
        if isinstance(spec, ModelSpec):
            artifact = _compile_model(spec, *lettering)
        else:
            artifact = _compile_transform(spec, *lettering)
    return replace(artifact, write_steps=faults_of(source)(artifact.write_steps))
