"""Names in emitted Python: those of users' parameters, and those of intermediate values."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import permutations

import sympy as sp

from derive.lowering import functions as fn
from derive.lowering.incomplete import TailResults
from derive.spec.types import Column, ParameterSpec
from derive.symbolic.definitions import Defined

PerRow = Callable[[sp.Basic], bool]  # whether an expression differs by row
PART = "A"  # with a number, the name of a part of a long formula, as in the derivation
_MARK = "_user_"
_LONGEST_NAME = 24  # of one that is made of two others
_LONGEST_STEM = 12  # of a name that takes a prefix or a suffix
_WORDS = {
    TailResults: "tail",
    sp.exp: "exponential",
    sp.log: "logarithm",
    sp.Abs: "size",
    sp.sign: "direction",
    sp.Piecewise: "by_case",
    sp.Max: "largest",
    sp.Min: "smallest",
    sp.logic.boolalg.Boolean: "case",
    fn.Error: "e",
    fn.Label: "sign",
    fn.Side: "side",
    fn.Expit: "sigmoid",
    fn.LogAddExp: "log_sum",
    fn.Mills: "mills_ratio",
}


def placeholder(parameter: ParameterSpec | Column) -> str:
    """Return what stands for a parameter until `settle_names`, so that it cannot capture another name."""
    return _MARK + parameter.keyword


def defined_names(marks: Mapping[Defined, str], arguments: Collection[str] = ()) -> dict[sp.Expr, str]:
    """Return the placeholder of each definition. z keeps its name, unless it is among the `arguments`."""
    return {
        mark: _MARK + name if name == "z" and name not in arguments else placeholder(ParameterSpec(name))
        for mark, name in marks.items()
    }


def as_settled(text: str) -> str:
    """Return code as it will read once its placeholders are gone."""
    return text.replace(_MARK, "")


def _word(expr: sp.Basic) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(expr).__name__).lower()


def _spoken(expr: sp.Expr, names: Mapping[sp.Basic, str]) -> str | None:
    """Return a_plus_b, a_minus_b, a_times_b or a_over_b, if the operands have names and that is short."""
    if len(expr.args) != 2:
        return None
    plain, inverted = ("plus", "minus") if expr.is_Add else ("times", "over")
    for a, b in permutations(sp.ordered(expr.args)):
        for word, operand in ((plain, b), (inverted, -b if expr.is_Add else 1 / b)):
            if a in names and (operand in names or operand == 1):
                spoken = as_settled(f"{names[a]}_{word}_{names.get(operand, 1)}")
                return spoken if len(spoken) <= _LONGEST_NAME else None
    return None


def _power_name(expr: sp.Expr, stem: str | None) -> str:
    kind = {2: "squared", 3: "cubed", -1: "inverse", sp.S.Half: "root"}.get(expr.exp, "power")
    return f"{stem}_{kind}" if stem else {"squared": "square", "cubed": "cube"}.get(kind, kind)


def _product_name(expr: sp.Expr, known: Collection[str | None]) -> str | None:
    """`known` has the names of those of its factors that have any."""
    if "sign" in known and "eta" in known:
        return "margin"
    if "e" in known and not any(f.has(fn.Error) for f in expr.args if not isinstance(f, fn.Error)):
        return "scaled_e"
    return None


def _affine_name(expr: sp.Expr, names: Mapping[sp.Basic, str], per_row: PerRow) -> str | None:
    """Name a multiple or a shift of one value of each row after that value."""
    varying = [argument for argument in expr.args if per_row(argument)]
    stem = as_settled(names.get(varying[0], "")).strip("_") if len(varying) == 1 else ""
    if not 0 < len(stem) <= _LONGEST_STEM or stem.startswith((f"{PART}_", "scaled_", "shifted_")):
        return None
    return f"{'scaled' if expr.is_Mul else 'shifted'}_{stem}"


def _call_name(expr: sp.Basic, names: Mapping[sp.Basic, str], stem: str | None) -> str:
    """Name a function after its one argument or the opposite of that, and else after its kind."""
    if len(expr.args) == 1 and isinstance(expr.args[0], sp.Expr) and -expr.args[0] in names:
        if isinstance(expr, fn.Expit) and fn.Expit(-expr.args[0]) in names:
            return "complement"
        opposite = as_settled(names[-expr.args[0]])
        stem = None if "_" in opposite else f"minus_{opposite}"
    if stem and len(expr.args) == 1 and not isinstance(expr, fn.Label):
        return f"{_word(expr)}_{stem}"
    return next((word for kind, word in _WORDS.items() if isinstance(expr, kind)), f"{_word(expr)}_value")


def suggest_name(expr: sp.Basic, names: Mapping[sp.Basic, str], per_row: PerRow) -> str:
    """Return a name that says what an intermediate value is, or else PART."""
    known = [as_settled(names[a]).strip("_") if a in names else None for a in expr.args]
    stem = known[0] if known and known[0] and len(known[0]) <= _LONGEST_STEM else None
    if expr.is_Pow:
        return _power_name(expr, stem)
    if not (expr.is_Add or expr.is_Mul):
        return _call_name(expr, names, stem)
    if "sign" not in known and (spoken := _spoken(expr, names)):
        return spoken
    if expr.is_Mul and (name := _product_name(expr, known)):
        return name
    if expr.is_Add and any(term.could_extract_minus_sign() for term in expr.args):
        return "gap"
    return _affine_name(expr, names, per_row) or PART


def _spelling(node: ast.AST) -> str | None:
    return (
        node.id
        if isinstance(node, ast.Name)
        else node.arg
        if isinstance(node, ast.arg | ast.keyword)
        else None
    )


def _inside(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield a function's arguments and body. Its decorators and annotations are looked up outside it."""
    if isinstance(statement, ast.FunctionDef):
        yield from (node for node in ast.walk(statement.args) if isinstance(node, ast.arg))
        yield from (node for part in statement.body for node in ast.walk(part))
    else:
        yield from ast.walk(statement)


def settle_names(source: str) -> str:
    """Give each placeholder its typed name. In that function, whatever else had the name steps aside."""
    tree = ast.parse(source)
    taken = {as_settled(name) for node in ast.walk(tree) if (name := _spelling(node))}
    edits = []
    aliases = {}
    for statement in tree.body:
        nodes = [(node, name) for node in _inside(statement) if (name := _spelling(node))]
        typed = {name.removeprefix(_MARK) for _, name in nodes if name.startswith(_MARK)}
        local = {
            name
            for node, name in nodes
            if isinstance(node, ast.arg) or isinstance(getattr(node, "ctx", None), ast.Store)
        }
        for node, name in nodes:
            new = name.removeprefix(_MARK)
            if name in typed and not isinstance(node, ast.keyword):
                while new in taken:
                    new += "_"
                if name not in local:
                    aliases[new] = name
            if new != name:
                assert isinstance(node, ast.Name | ast.arg | ast.keyword)
                edits.append((node.lineno - 1, node.col_offset, name.encode(), new.encode()))
    lines = source.encode().split(b"\n")  # ast counts columns in bytes
    for row, column, old, replacement in sorted(edits, reverse=True):
        lines[row] = lines[row][:column] + replacement + lines[row][column + len(old) :]
    notes = [f"{new} = {old}  # a parameter hides the name {old}\n" for new, old in sorted(aliases.items())]
    return b"\n".join(lines).decode() + ("\n" if notes else "") + "".join(notes)
