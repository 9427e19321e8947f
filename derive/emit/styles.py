"""The styles of code, each with its emitters."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from derive.emit.autodiff.module import model_source, transform_source
from derive.emit.code.bundle import standalone
from derive.emit.code.model import model_module
from derive.emit.code.transform import transform_module
from derive.emit.textbook.model import textbook_model
from derive.emit.textbook.transform import textbook_transform
from derive.errors import did_you_mean
from derive.lowering.model import ModelKernel
from derive.symbolic.transform import TransformDerivation

Equations = Mapping[str, int]  # the number of each labelled equation of the derivation
Mathematics = ModelKernel | TransformDerivation


@dataclass(frozen=True)
class Style:
    """Each emitter returns a file's source, or raises a SpecError that says why the style does not apply."""

    model: Callable[[ModelKernel, Equations], str]
    transform: Callable[[TransformDerivation, Equations], str]

    def source(self, mathematics: Mathematics, equations: Equations) -> str:
        if isinstance(mathematics, ModelKernel):
            return self.model(mathematics, equations)
        return self.transform(mathematics, equations)


STYLES = {
    "standalone": Style(
        model=lambda kernel, equations: standalone(model_module(kernel, equations)),
        transform=lambda derivation, equations: standalone(transform_module(derivation, equations)),
    ),
    "linked": Style(model_module, transform_module),
    "textbook": Style(textbook_model, textbook_transform),
    "torch": Style(partial(model_source, "torch"), partial(transform_source, "torch")),
    "jax": Style(partial(model_source, "jax"), partial(transform_source, "jax")),
}


def style_named(name: str) -> Style:
    if not isinstance(name, str) or name not in STYLES:
        hint = did_you_mean(str(name), STYLES) or f"choose from {', '.join(STYLES)}"
        raise ValueError(f"there is no style {name!r}; {hint}")
    return STYLES[name]
