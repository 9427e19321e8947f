"""The numbered equations of a derivation, as SymPy objects."""

import sympy as sp

from derive.notation.to_sympy import Converter
from derive.steps.outline import Steps


def sympy_equations(steps: Steps) -> dict[str, sp.Basic]:
    """Return an Eq for each label, or a Tuple of them where one label covers several lines."""
    terms = (term for step in steps for line in step.claims() for term in line.terms)
    per_row = {part.args[0] for term in terms for part in term.walk() if part.kind == "row"}
    parts = [part for step in steps for part in step.parts]
    converter = Converter(steps.glyphs, parts, steps.matrices, per_row)
    found: dict[str, sp.Basic] = {}
    for step in steps:
        equations = [converter.equation(line) for line in step.lines]
        if len(equations) == len(step.labels):
            found |= zip(step.labels, equations, strict=True)
        else:
            found |= dict.fromkeys(step.labels, equations[0] if len(equations) == 1 else sp.Tuple(*equations))
    has_gradient = "gradient" in found
    return found | {
        label: converter.equation(line) for label, line in steps.of_row if has_gradient or label in found
    }
