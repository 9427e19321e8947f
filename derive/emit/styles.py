"""The styles of code, each with an emitter for models and one for transforms."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.autodiff.module import model_source, transform_source
from derive.emit.code.bundle import standalone
from derive.emit.code.citations import Equations
from derive.emit.code.model import model_module
from derive.emit.code.transform import transform_module
from derive.emit.compact.model import compact_model
from derive.emit.compact.transform import compact_transform
from derive.emit.textbook.model import textbook_model
from derive.emit.textbook.transform import textbook_transform
from derive.errors import SpecError, did_you_mean
from derive.lowering.kernel import ModelKernel
from derive.symbolic.transform import TransformDerivation

Mathematics = ModelKernel | TransformDerivation


class Style(NamedTuple):
    """Each emitter returns a file's source, or raises a SpecError that says why the style does not apply."""

    model: Callable[[ModelKernel, Equations], str]
    transform: Callable[[TransformDerivation, Equations], str]
    finish: Callable[[str], str] = str  # turns that source into the file
    integrates: bool = False  # its files can find a model's mass by quadrature or summation

    def source(self, mathematics: Mathematics, equations: Equations) -> str:
        if isinstance(mathematics, ModelKernel):
            if mathematics.spec.has_numeric_mass and not self.integrates:
                problem = "found no closed form of the mass, so only the standalone and linked styles apply"
                raise SpecError(problem, "normalize", hint="use one of those")
            return self.finish(self.model(mathematics, equations))
        return self.finish(self.transform(mathematics, equations))


STYLES = {
    "standalone": Style(model_module, transform_module, standalone, integrates=True),
    "linked": Style(model_module, transform_module, integrates=True),
    "textbook": Style(textbook_model, textbook_transform),
    "compact": Style(compact_model, compact_transform),
    **{name: Style(partial(model_source, name), partial(transform_source, name)) for name in LIBRARIES},
}


def style_named(name: str) -> Style:
    if not isinstance(name, str) or name not in STYLES:
        hint = did_you_mean(str(name), STYLES) or f"choose from {', '.join(STYLES)}"
        raise ValueError(f"there is no style {name!r}; {hint}")
    return STYLES[name]
