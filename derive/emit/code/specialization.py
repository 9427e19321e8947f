"""The runtime as one model runs it: without the branches that its `MODEL` rules out.

The runtime serves every model, and asks at run time what a model has: `if model.curve is not None`. A
standalone file has one model, so those answers are known when it is built. An `if` that they decide gives way
to the branch that is taken, and the bundler then leaves out whatever only the other branch named.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import chain

from derive.emit.code.facts import Facts
from derive.emit.code.scopes import first_line, global_names

INDENT = "    "
LINE_LENGTH = 110  # as in the runtime itself


# A function or a method: its `def`, and each further line that is indented more or closes its signature.
_FUNCTION = re.compile(r"(?m)^( {4}|)def .*(?:\n+\1[ )].*)*")
_YIELD = re.compile(r"(?m)^ +yield\b")
_RECORD_OF_PARTS = re.compile(r"\nclass (?:Model|Structure|Penalty):")


@cache
def specialized(source: str, facts: Facts) -> str:
    """Return a definition of the runtime without the branches and the loops that the facts rule out."""
    if source.startswith("class Rows(") and "isinstance.MemoryRows" in facts.true:
        return 'Rows: TypeAlias = "MemoryRows"'  # the one kind that is left
    if _RECORD_OF_PARTS.search(source):
        source = _without_absent_types(source, facts)
    return _FUNCTION.sub(lambda found: _specialized_function(found[0], facts), source)


def _specialized_function(text: str, facts: Facts) -> str:
    """Return a function or a method, from its `def` on, with every test decided that can be."""
    if not _mentions(facts).search(text):  # which saves parsing most of them
        return text
    heading = "class _:\n" if text.startswith(INDENT) else ""
    source = heading + text
    while shorter := next(_simplifications(source, facts), None):
        source = shorter
    source = _with_unread_parts_blank(source)
    source = re.sub(r"= \(\n +([\w.]+)\n +\)", r"= \1", source)  # brackets that a long expression had
    source = re.sub(r"(?m)^( +)(\w+) = (.*)\n\1return \2$", r"\1return \3", source)
    return source.removeprefix(heading)


def _with_unread_parts_blank(source: str) -> str:
    """Put _ for each name that is unpacked from a tuple, and that only a decided test read."""
    mentions = Counter(re.findall(r"\w+", source))
    for unpacking in re.findall(r"(?m)^ +(\w+(?:, \w+)+) = ", source):
        names = [name if mentions[name] > 1 else "_" for name in unpacking.split(", ")]
        source = source.replace(f" {unpacking} = ", f" {', '.join(names)} = ")
    return source


@cache
def _mentions(facts: Facts) -> re.Pattern[str]:
    ends = (end.removeprefix("isinstance.").removesuffix("()") for end in facts.false | facts.true)
    return re.compile(rf"\b({'|'.join(map(re.escape, ends))})\b" if facts.false else "(?!)")


def _without_absent_types(source: str, facts: Facts) -> str:
    """Declare each part that the model lacks as empty, so that the file need not define its type."""
    names = "|".join(end.partition(".")[2] for end in facts.false if end.startswith(("model.", "structure.")))
    declaration = rf"(?m)(?:^ +#.*\n)*^( +(?:{names})): .* = (None|\(\)).*$"
    return re.sub(declaration, r"\1: Any = \2", source)


def _simplifications(source: str, facts: Facts) -> Iterator[str]:
    """Yield the source with one decided test gone, or one assignment that only such a test read."""
    lines = source.split("\n")
    nodes = list(ast.walk(ast.parse(source)))
    function = next(node for node in nodes if isinstance(node, ast.FunctionDef))
    read = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    read.add(function.name)
    for node in nodes:
        options = chain(_with_branch(lines, node, read, facts), _with_expression(lines, node, facts))
        yield from (option for option in options if _is_same_function(option, source))


def _is_same_function(shorter: str, source: str) -> bool:
    """Tell that dead code did not bind a name which another line mentions, or make a function a generator."""
    is_generator = bool(_YIELD.search(source))
    return global_names(shorter) <= global_names(source) and bool(_YIELD.search(shorter)) == is_generator


def _with_expression(lines: list[str], parent: ast.AST, facts: Facts) -> Iterator[str]:
    """Yield the source with each expression of `parent` in turn made simpler, if it fits on a line."""
    for old, new in _simpler_expressions(parent, facts):
        text = ast.unparse(new).replace("'", '"') if '"' not in ast.unparse(new) else ast.unparse(new)
        is_loose = isinstance(new, ast.BoolOp | ast.IfExp) and isinstance(parent, ast.BoolOp | ast.UnaryOp)
        if is_loose or any(isinstance(part, ast.NamedExpr | ast.GeneratorExp) for part in ast.walk(new)):
            continue  # it would need brackets of its own, or be given a second pair
        assert old.end_lineno is not None
        before = lines[old.lineno - 1].encode()[: old.col_offset].decode()  # ast counts columns in bytes
        after = lines[old.end_lineno - 1].encode()[old.end_col_offset :].decode()
        if len(line := before + text + after) <= LINE_LENGTH:
            yield "\n".join([*lines[: old.lineno - 1], line, *lines[old.end_lineno :]])


def _simpler_expressions(parent: ast.AST, facts: Facts) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield each of a node's own expressions that the facts make simpler, with what it comes to."""
    for node in ast.iter_child_nodes(parent):
        match node:
            case ast.IfExp(test, body, orelse) if facts.truth(test) is not None:
                yield node, body if facts.truth(test) else orelse
            case ast.BoolOp() if facts.truth(node) is False or _is_flag_of(parent) and facts.truth(node):
                yield node, ast.Constant(facts.truth(node))
            case ast.BoolOp(operator, values):
                left = [value for value in values if facts.truth(value) is not isinstance(operator, ast.And)]
                if 0 < len(left) < len(values):
                    yield node, ast.BoolOp(operator, left) if left[1:] else left[0]
            case ast.Assign([ast.Name(name)], value) if _is_flag_of(node) and facts.truth(value) is not None:
                uses = [each for each in ast.walk(parent) if isinstance(each, ast.Name) and each.id == name]
                if sum(isinstance(each.ctx, ast.Store) for each in uses) == 1 and isinstance(
                    parent, ast.FunctionDef
                ):
                    reads = (each for each in uses if isinstance(each.ctx, ast.Load))
                    yield from ((each, ast.Constant(facts.truth(value))) for each in reads)


def _is_flag_of(node: ast.AST) -> bool:
    """Tell an assignment to a name such as `is_safe`, of which only the truth matters."""
    return isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).startswith(("is_", "has_", "may_"))


def _with_branch(lines: list[str], parent: ast.AST, read: set[str], facts: Facts) -> Iterator[str]:
    """Yield the source with each decided statement of `parent` in turn replaced by the branch it takes."""
    blocks = [getattr(parent, "body", None), getattr(parent, "orelse", None)]
    for block in (each for each in blocks if isinstance(each, list)):
        for statement in block:
            taken = [] if _is_unread(statement, read) else _branch_taken(statement, facts)
            if taken is None:
                continue
            is_elif = lines[statement.lineno - 1].lstrip().startswith("elif ")
            if taken if is_elif else not taken and len(block) == 1:  # the `if` around it needs it as it is
                continue
            leaves = bool(taken) and isinstance(taken[-1], ast.Return | ast.Raise | ast.Continue)
            last = block[-1] if leaves else statement
            before, after = lines[: first_line(statement, lines)], lines[last.end_lineno :]
            yield "\n".join([*before, *_lines_of_branch(taken, lines), *after]).rstrip("\n")


def _is_unread(statement: ast.stmt, read: set[str]) -> bool:
    """Tell an assignment to one name, or an inner function, that is not among the names `read`."""
    match statement:
        case ast.Assign([ast.Name(name)]) | ast.FunctionDef(name):
            return name not in read
    return False


def _branch_taken(statement: ast.stmt, facts: Facts) -> list[ast.stmt] | None:
    """Return the statements that an `if` or a `for` comes to, or None if it is not decided."""
    if isinstance(statement, ast.For):
        does_nothing = all(_branch_taken(each, facts) == [] for each in statement.body)
        return statement.orelse if does_nothing or facts.truth(statement.iter) is False else None
    if isinstance(statement, ast.If) and (truth := facts.truth(statement.test)) is not None:
        return statement.body if truth else statement.orelse
    return None


def _lines_of_branch(branch: list[ast.stmt], lines: list[str]) -> list[str]:
    """Return a branch's lines as they read in the place of its `if`."""
    own = lines[first_line(branch[0], lines) : branch[-1].end_lineno] if branch else []
    if own and own[0].lstrip().startswith("elif "):
        return [own[0].replace("elif ", "if ", 1), *own[1:]]
    return [line.removeprefix(INDENT) for line in own]
