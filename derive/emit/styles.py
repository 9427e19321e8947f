"""The styles of code, each with its emitters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from derive.emit.autodiff.module import classes_source, curve_source, model_source, transform_source
from derive.emit.code.bundle import standalone
from derive.emit.code.classes import class_module, textbook_classes
from derive.emit.code.curve import curve_module
from derive.emit.code.model import model_module
from derive.emit.code.ordered import ordered_module, refuse_ordered_style, textbook_ordered
from derive.emit.code.transform import transform_module
from derive.emit.textbook.curve import textbook_curve
from derive.emit.textbook.model import textbook_model
from derive.emit.textbook.transform import textbook_transform
from derive.errors import did_you_mean
from derive.lowering.classes import ClassKernel
from derive.lowering.curve import CurveKernel
from derive.lowering.model import ModelKernel
from derive.lowering.ordered import OrderedKernel
from derive.symbolic.transform import TransformDerivation

Equations = Mapping[str, int]  # the number of each labelled equation of the derivation
Mathematics = ModelKernel | OrderedKernel | ClassKernel | CurveKernel | TransformDerivation


@dataclass(frozen=True)
class Style:
    """Each emitter returns a file's source, or raises a SpecError that says why the style does not apply."""

    model: Callable[[ModelKernel, Equations], str]
    transform: Callable[[TransformDerivation, Equations], str]
    curve: Callable[[CurveKernel, Equations], str]
    classes: Callable[[ClassKernel, Equations], str]
    ordered: Callable[[OrderedKernel, Equations], str] = field(kw_only=True)

    def source(self, mathematics: Mathematics, equations: Equations) -> str:
        if isinstance(mathematics, ModelKernel):
            return self.model(mathematics, equations)
        if isinstance(mathematics, CurveKernel):
            return self.curve(mathematics, equations)
        if isinstance(mathematics, ClassKernel):
            return self.classes(mathematics, equations)
        if isinstance(mathematics, OrderedKernel):
            return self.ordered(mathematics, equations)
        return self.transform(mathematics, equations)


STYLES = {
    "standalone": Style(
        model=lambda kernel, equations: standalone(model_module(kernel, equations)),
        transform=lambda derivation, equations: standalone(transform_module(derivation, equations)),
        curve=lambda kernel, equations: standalone(curve_module(kernel, equations)),
        classes=lambda kernel, equations: standalone(class_module(kernel, equations)),
        ordered=lambda kernel, equations: standalone(ordered_module(kernel, equations)),
    ),
    "linked": Style(model_module, transform_module, curve_module, class_module, ordered=ordered_module),
    "textbook": Style(
        textbook_model, textbook_transform, textbook_curve, textbook_classes, ordered=textbook_ordered
    ),
    "torch": Style(
        partial(model_source, "torch"),
        partial(transform_source, "torch"),
        partial(curve_source, "torch"),
        partial(classes_source, "torch"),
        ordered=partial(refuse_ordered_style, "torch"),
    ),
    "jax": Style(
        partial(model_source, "jax"),
        partial(transform_source, "jax"),
        partial(curve_source, "jax"),
        partial(classes_source, "jax"),
        ordered=partial(refuse_ordered_style, "jax"),
    ),
}


def style_named(name: str) -> Style:
    if not isinstance(name, str) or name not in STYLES:
        hint = did_you_mean(str(name), STYLES) or f"choose from {', '.join(STYLES)}"
        raise ValueError(f"there is no style {name!r}; {hint}")
    return STYLES[name]
