"""A module that imports the runtime to one standalone file: the mathematics, then the parts that it needs."""

import ast
from functools import cache
from graphlib import TopologicalSorter

from derive.emit.code.imports import (
    RUNTIME,
    Definition,
    Import,
    assemble,
    first_line,
    global_names,
    runtime_index,
    runtime_modules,
)

_RULE = "# " + "-" * 100


def _imports(tree: ast.Module) -> dict[str, Import]:
    """Return a module's top-level imports, by the name that each binds."""
    found: dict[str, Import] = {}
    for statement in tree.body:
        if isinstance(statement, ast.Import):
            found |= {a.asname or a.name.split(".")[0]: (ast.unparse(a), None) for a in statement.names}
        elif isinstance(statement, ast.ImportFrom) and statement.module not in (None, "__future__"):
            found |= {a.asname or a.name: (str(statement.module), ast.unparse(a)) for a in statement.names}
    return found


@cache
def _needs(definition: Definition) -> set[str]:
    return global_names(definition.source)


def _reachable(names: set[str]) -> set[Definition]:
    index, found, waiting = runtime_index(), set(), list(names)
    while waiting:
        definition = index.get(waiting.pop())
        if definition and definition not in found:
            found.add(definition)
            waiting += _needs(definition)
    return found


def standalone(source: str) -> str:
    """Return the module with the runtime's definitions in place of its imports from derive."""
    lines, tree = source.split("\n"), ast.parse(source)
    imports = set(_imports(tree).values())
    definitions = _reachable({name for module, name in imports if name and module.startswith(RUNTIME)})
    imports_of = {module: _imports(parsed) for module, (_, parsed) in runtime_modules().items()}
    graph = {module: sorted({m for m, _ in found.values()}) for module, found in imports_of.items()}

    sections = [f"{_RULE}\n# The rest is derive's runtime, which is the same for every formula.\n{_RULE}"]
    for module in TopologicalSorter(graph).static_order():
        own = sorted((d for d in definitions if d.module == module), key=lambda d: d.node.lineno)
        if own:
            summary = (ast.get_docstring(runtime_modules()[module][1]) or module).split("\n\n")[0]
            sections.append("\n".join(f"# {line}" for line in summary.split("\n")))
            sections += [definition.source for definition in own]
            imports |= {imports_of[module][n] for d in own for n in _needs(d) if n in imports_of[module]}

    statements = [s for s in tree.body[1:] if not isinstance(s, ast.Import | ast.ImportFrom)]
    last_function = max(i for i, s in enumerate(statements) if isinstance(s, ast.FunctionDef))
    start, end = first_line(statements[0], lines), statements[last_function].end_lineno
    parts = ["\n".join(lines[start:end]), *sections, "\n".join(lines[end:]).strip("\n")]
    header = "\n".join(lines[: tree.body[1].lineno - 1]).rstrip("\n")
    header += '\n\n# mypy: disable-error-code="import-untyped"'  # SciPy's stubs are a separate package
    return assemble(header, (i for i in imports if not i[0].startswith(RUNTIME)), "\n\n\n".join(parts))
