"""The checks of a model's module: one for its family, and one for each stage of its kernel."""

from types import ModuleType

from derive.lowering.kernel import ModelKernel
from derive.symbolic.distribution.mass import maps_catalog_noise
from derive.symbolic.transform import TransformDerivation
from derive.verify.autodiff import check_autodiff, with_truths
from derive.verify.classes import check_class_accuracy, check_class_autodiff, check_class_mass
from derive.verify.curve import check_curve
from derive.verify.findings import Finding
from derive.verify.mass import check_mass
from derive.verify.model import check_accuracy
from derive.verify.ordered import check_ordered, check_ordered_autodiff
from derive.verify.prior import check_prior
from derive.verify.statements import check_statement
from derive.verify.summaries import check_summaries


def check_density(kernel: ModelKernel, module: ModuleType) -> list[Finding]:
    """Raise SpecError unless a likelihood has a mass of 1. A plain loss has no finding."""
    if not kernel.derivation.likelihood:
        return []
    if kernel.spec.may_lack_mass or maps_catalog_noise(kernel.spec):
        return [check_statement(kernel.spec)]
    return [check_class_mass(kernel.spec) if kernel.softmax else check_mass(kernel.derivation, module)]


def check_family(kernel: ModelKernel, module: ModuleType, quick: bool) -> list[Finding]:
    """Compare the loss of a row and its derivatives: in eta, or through a softmax in the scores."""
    if kernel.softmax:
        return [check_class_accuracy(kernel.spec, module, quick)]
    return check_accuracy(kernel.derivation, module, quick)


def check_stages(kernel: ModelKernel, module: ModuleType, quick: bool) -> list[Finding]:
    """Compare what a model adds to its family. `quick` leaves out all that needs quadrature."""
    findings = [check_curve(kernel.curve.typed, module, quick)] if kernel.curve else []
    if kernel.interval and not quick:
        findings.append(check_ordered(kernel.derivation, module))
    findings += check_prior(kernel.derivation, module, quick)
    return findings if quick else [*findings, *check_summaries(kernel.derivation, module).values()]


def check_library(
    mathematics: ModelKernel | TransformDerivation, style: str, module: ModuleType
) -> list[Finding]:
    """Compare the functions of a file for PyTorch or JAX, and the derivatives that the library returns."""
    if isinstance(mathematics, ModelKernel) and mathematics.softmax:
        return check_class_autodiff(mathematics.spec, style, module)
    if isinstance(mathematics, ModelKernel) and mathematics.interval:
        return check_ordered_autodiff(mathematics.derivation, style, module)
    return check_autodiff(with_truths(mathematics), style, module)
