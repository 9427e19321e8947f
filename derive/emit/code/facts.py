"""What the one model of a standalone file settles of the questions that the runtime asks."""

from __future__ import annotations

import ast
from dataclasses import fields
from typing import NamedTuple

from derive.runtime.model import Model, Structure

_OTHER_ESTIMATES = "parameters curve target"
# Expressions of the runtime, by how they end, that are None, empty or false if a model lacks all these parts.
# A part is a keyword within `MODEL`. Each field of `Model` and `Structure` needs itself, and is not listed.
_FALSE_WITHOUT = {
    "likelihood": "likelihood",
    "has_others": _OTHER_ESTIMATES,
    "placed_others()": _OTHER_ESTIMATES,
    "_has_one_matrix": _OTHER_ESTIMATES,
    "block.is_linked": _OTHER_ESTIMATES,
    "has_remainder": f"{_OTHER_ESTIMATES} prior",
    "_remainders": f"{_OTHER_ESTIMATES} prior",
    "prior": "prior",
    "rows_are_alike()": "location",
    "has_codes()": "target",
    "is_quadratic": "least_squares",
    "is_reweighted": "location breakpoints",
    "_reweighting": "location breakpoints",
    "can_reweight": "location breakpoints",
    "block.censoring": "censoring target",
    "params_note": "scale_settings",
    "other_places": "parameters",
    "_model.parameters": "parameters",
    "each.parameter": _OTHER_ESTIMATES,
    "support.signed": "signed",
    "solver.precision": "least_squares",
    "separable": "least_squares",
    "has_stages": "curve target",
    "without_intercept": _OTHER_ESTIMATES,
    "has_curve": "curve",
    "fit.predictors": _OTHER_ESTIMATES,
    "named.items()": "parameters curve",
    "has_keywords": "parameters data",
    "has_several_scores": "outputs target",
    "has_classes": "target",
    "has_class_scores": "target",
    "_has_cuts()": "target",  # a saved fit of another model is refused before these are asked
    "_has_linear_scores()": "target",
    "_has_parameters()": _OTHER_ESTIMATES,
    "expansion.products": "target",
    "centred_by": "target",
    "self.levels": "target",
    "variable.levels": "target",
    "atoms()": "atoms",
    "isinstance.Factored": "target",
    "isinstance.Design": "target",  # a table's categories are fitted by the library, from the spec
    "is_threaded": "",  # a standalone file starts no threads
}
# And those that are then true. Only the library, and a curve's tangent, have rows that are not in memory.
_TRUE_WITHOUT = {"has_eta": "curve target", "isinstance.MemoryRows": "curve"}


class Facts(NamedTuple):
    """The ends of the runtime's expressions that are always false for a model, and of those always true."""

    false: frozenset[str] = frozenset()
    true: frozenset[str] = frozenset()

    def truth(self, test: ast.expr) -> bool | None:
        """Return whether a test always holds or always fails, or None if that depends on the fit."""
        match test:
            case ast.BoolOp(operator, values):
                deciding = isinstance(operator, ast.Or)
                truths = set(map(self.truth, values))
                if deciding in truths:
                    return deciding
                return None if None in truths else not deciding
            case ast.UnaryOp(ast.Not(), operand):
                truth = self.truth(operand)
                return None if truth is None else not truth
            case ast.Constant(bool(value)):
                return value
            case ast.NamedExpr(value=named):
                return self.truth(named)
            case ast.Compare(left, [ast.Is() | ast.IsNot() as operator], [ast.Constant(None)]):
                return isinstance(operator, ast.Is) if self.truth(left) is False else None
            case ast.Call(ast.Name("isinstance"), [_, ast.Name(kind)]):
                return self._known(f"isinstance.{kind}")
            case ast.Call(ast.Name("any"), [ast.GeneratorExp(element)]):
                return False if self.truth(element) is False else None
            case ast.Call(ast.Name("enumerate"), [items, *_]):
                return False if self.truth(items) is False else None
            case ast.Attribute():
                return self._known(ast.unparse(test))
            case ast.Call(function):
                return self._known(f"{ast.unparse(function)}()")
        return None

    def _known(self, dotted: str) -> bool | None:
        names = dotted.split(".")
        ends = {".".join(names[first:]) for first in range(len(names))}
        if ends & self.false:
            return False
        return True if ends & self.true else None


NO_FACTS = Facts()


def facts_of(module: ast.Module) -> Facts:
    """Read the facts from the `MODEL = Model(...)` of a model's module. Of a transform, none are known."""
    assigned = {ast.unparse(s.targets[0]): s.value for s in module.body if isinstance(s, ast.Assign)}
    if "MODEL" not in assigned or "TRANSFORM" in assigned:
        return NO_FACTS
    given = [node for node in ast.walk(assigned["MODEL"]) if isinstance(node, ast.keyword)]
    parts = {keyword.arg for keyword in given if ast.unparse(keyword.value) not in ("()", "False", "None")}
    if "outputs" in parts:  # a solver may put another output, with kinks of its own, in eta's place
        parts |= {"breakpoints", "kinked"}

    def lacking(needs: dict[str, str]) -> set[str]:
        return {end for end, needed in needs.items() if parts.isdisjoint(needed.split())}

    own = {f"{kind.__name__.lower()}.{f.name}": f.name for kind in (Model, Structure) for f in fields(kind)}
    true = lacking(_TRUE_WITHOUT) | ({"likelihood"} & parts)
    if "convex" in parts and parts.isdisjoint(
        ["curve", "target", "censoring", "outputs"]
    ):  # each of which may undo it
        true.add("structure.convex")
    if "whole=True" in next(ast.unparse(keyword) for keyword in given if keyword.arg == "support"):
        true |= {"model.support.whole", "_model.support.whole"}
    return Facts(frozenset(lacking(own | _FALSE_WITHOUT)), frozenset(true))
