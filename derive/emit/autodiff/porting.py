"""The stable functions in another library: their NumPy source, with each name replaced from a table."""

import ast
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from derive.emit.autodiff.libraries import Library
from derive.emit.code.runtime_source import RUNTIME, Definition, Module, installed_runtime

# The float32 value of each threshold that depends on the precision. The reasons stand by the float64 values.
SINGLE_PRECISION = {
    "_EXP_NEGLIGIBLE": 18.0,
    "_EXP_SQUARED_NEGLIGIBLE": 9.0,
    "LARGEST_EXPONENT": 80.0,
    "_NEARLY_INFINITE": 1e30,
    "_NORMAL_CDF_IS_ONE": 8.0,
    "_MILLS_FRACTION_BELOW": -2.5,
    "_TAYLOR_BELOW": 0.2,
    "_EXPREL_TAYLOR_BELOW": 2.0,
    "_STIRLING_FROM": 3.0,
    "_TRIGAMMA_IS_RECIPROCAL": 1e8,
    "_RISE_IS_LEADING_TERM": 1e15,
    "_ERFC_UNDERFLOWS": 7.0,
    "_LARGEST_FLOAT": 3.4e38,
    "_STIRLING_SHIFT": 3,
}
_PORTABLE_MODULES = ("numerics.special", "numerics.gamma_functions")
_BRANCHING = {"expm1_over"}  # on the value of a parameter, for the speed of NumPy's maps
_NAME = re.compile(r"(?<![\w.])(?:(?:np|special)\.)?[A-Za-z_]\w*")
_DOCSTRING_OR_COMMENT = re.compile(r'(""".*?"""|#[^\n]*)', re.DOTALL)


@cache
def _definitions() -> dict[str, Definition]:
    """Return all that can be ported, by name. A substitute replaces the runtime's function of that name."""
    text = files(__package__).joinpath("substitutes.py").read_text(encoding="utf-8")
    modules = [installed_runtime().modules[f"{RUNTIME}.{name}"] for name in _PORTABLE_MODULES]
    modules.append(Module("substitutes", text))
    return {name: found[0] for module in modules for name, found in module.definitions.items()}


def _calls(definition: Definition) -> set[str]:
    """Return the names of NumPy, of SciPy and of other definitions that a definition uses."""
    nodes = (node for node in ast.walk(definition.node) if isinstance(node, ast.Attribute))
    dotted = {name for node in nodes if (name := ast.unparse(node)).startswith(("np.", "special."))}
    return dotted | (definition.needs & _definitions().keys())


def translated(name: str, library: Library) -> str | None:
    """Return what a name in NumPy code becomes, or None if the library lacks it or something it needs."""
    if name in library.names:
        return library.names[name]
    bare = name.rpartition(".")[2]
    definition = _definitions().get(bare)
    if definition is None or bare in _BRANCHING:
        return None
    if not all(translated(call, library) for call in _calls(definition)):
        return None
    return bare


def _ported_threshold(name: str, definition: Definition) -> str:
    """Return a threshold as a pair: for float32, and for float64."""
    assert isinstance(definition.node, ast.Assign)
    scope: dict[str, float] = {}
    for needed in definition.needs:
        exec(_definitions()[needed].source, scope)
    exec(definition.source, scope)
    return f"{name} = ({SINGLE_PRECISION[name]!r}, {scope[name]!r})"


def _ported(name: str, library: Library) -> str:
    definition = _definitions()[name]
    if name in SINGLE_PRECISION:
        return _ported_threshold(name, definition)
    calls = _calls(definition)
    node = definition.node

    def replaced(match: re.Match[str]) -> str:
        word = match[0]
        if word in SINGLE_PRECISION and isinstance(node, ast.FunctionDef):
            return f"_for_precision({node.args.args[0].arg}, {word})"
        if word in calls:
            return translated(word, library) or word
        return library.array if word == "Values" else word

    parts = _DOCSTRING_OR_COMMENT.split(definition.source)  # code and prose, in turn
    parts[::2] = [_NAME.sub(replaced, code) for code in parts[::2]]
    source = "".join(parts)
    if isinstance(node, ast.FunctionDef):  # an argument after the first may be a plain number
        for argument in node.args.args[1:]:
            source = source.replace(f" {argument.arg}: {library.array}", f" {argument.arg}: Any", 1)
    return source


def ported_definitions(names: Iterable[str], library: Library) -> str:
    """Return the source of those names that are stable functions, with all that they need."""
    needed: set[str] = set()
    waiting = list(names)
    while waiting:
        name = waiting.pop()
        if name not in needed:
            needed.add(name)
            if name in _definitions() and name not in SINGLE_PRECISION:
                waiting += [translated(call, library) or call for call in _calls(_definitions()[name])]
    ordered = [name for name in _definitions() if name in needed]
    functions = [name for name in ordered if isinstance(_definitions()[name].node, ast.FunctionDef)]
    constants = "\n".join(_ported(name, library) for name in ordered if name not in functions)
    repairs = [source for name, source in library.repairs.items() if name in needed]
    return "\n\n\n".join(filter(None, [constants, *repairs, *(_ported(name, library) for name in functions)]))
