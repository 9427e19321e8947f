"""A module that imports the runtime to one standalone file: the mathematics, then the parts that it needs."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from derive.emit.code.facts import facts_of
from derive.emit.code.header import RELEASE_GUARD, Import, assemble, imported_names
from derive.emit.code.runtime_source import (
    BUILTINS,
    RUNTIME,
    BundleError,
    Definition,
    Runtime,
    in_runtime,
    installed_runtime,
)
from derive.emit.code.scopes import (
    attribute_names,
    defined_names,
    first_line,
    global_names,
    local_names,
    rename_globals,
)

RUNTIME_HEADING = "# The rest is derive's runtime, which is the same for every formula."
_RULE = "# " + "-" * 100
_EMITTED = "the emitted module"
_RESULT_CLASSES = {"Fit", "FittedTransform"}
Globals = dict[str, Import]  # the origin of each global name in some code


def _globals_of_emitted(source: str, tree: ast.Module, runtime: Runtime) -> Globals:
    found: Globals = {name: (BUILTINS, name) for name in global_names(source)}
    for bound, (module, name) in imported_names(tree.body).items():
        found[bound] = runtime.origin(module, bound) if in_runtime(module) else (module, name)
    return found | {name: (_EMITTED, name) for statement in tree.body for name in defined_names(statement)}


def _globals_of(definition: Definition, runtime: Runtime) -> Globals:
    names = [*defined_names(definition.node), *sorted(definition.needs)]
    return {name: runtime.origin(definition.module, name) for name in names}


def _prefixed(module: str, name: str) -> str:
    """Return _solvers_newton_step for _step of derive.runtime.solvers.newton."""
    return module.removeprefix(RUNTIME).replace(".", "_") + name


def _flat_names(scopes: Sequence[Globals]) -> dict[Import, str]:
    """Return the name of each origin in one namespace. Private names that clash take their module's name."""
    claims: dict[str, set[Import]] = defaultdict(set)
    for scope in scopes:
        for bound, (module, name) in scope.items():
            claims[name if name and in_runtime(module) else bound].add((module, name))
    owners: dict[str, Import] = {}
    for wanted, origins in sorted(claims.items()):
        for origin in sorted(origins, key=str):
            steps_aside = len(origins) > 1 and wanted.startswith("_") and in_runtime(origin[0])
            flat = _prefixed(origin[0], wanted) if steps_aside else wanted
            if flat in owners:
                raise BundleError(f"the name {flat} is taken by both {owners[flat][0]} and {origin[0]}")
            owners[flat] = origin
    return {origin: flat for flat, origin in owners.items()}


def _flat_source(definition: Definition, scope: Globals, flat: Mapping[Import, str]) -> str:
    """Return a definition as it reads in the standalone file."""
    for node in ast.walk(definition.node):
        if isinstance(node, ast.ImportFrom) and (node.level or in_runtime(node.module or "")):
            raise BundleError(f"{definition.module} imports from {node.module} inside a definition")
    renamed = {name: flat[origin] for name, origin in scope.items() if flat[origin] != name}
    if not renamed:
        return definition.source
    if captured := local_names(definition.source) & {*renamed, *renamed.values()}:
        raise BundleError(f"{definition.module} uses {min(captured)} as both a local and a global name")
    return rename_globals(definition.source, renamed)


def _gap(last: Definition | None, following: Definition) -> str:
    """Return what parts two definitions, or a module's summary from its first. Constants stay grouped."""
    if last and any(isinstance(each.node, ast.FunctionDef | ast.ClassDef) for each in (last, following)):
        return "\n\n\n"
    first = (following.node.end_lineno or 0) - following.source.count("\n")
    return "\n" if last and last.node.end_lineno == first - 1 else "\n\n"


def _sections(
    scopes: Mapping[Definition, Globals], flat: Mapping[Import, str], runtime: Runtime
) -> Iterator[str]:
    yield f"{_RULE}\n{RUNTIME_HEADING}\n{_RULE}"
    for module, definitions in groupby(scopes, key=lambda definition: definition.module):
        text = "\n".join(f"# {line}" for line in runtime.modules[module].summary.split("\n"))
        last = None
        for definition in definitions:
            text += _gap(last, definition) + _flat_source(definition, scopes[definition], flat)
            last = definition
        yield text


def _own_classes(emitted: Globals, flat: Mapping[Import, str]) -> set[str]:
    """Return the classes that users of a standalone file cannot import from derive, being the file's own."""
    warnings = {name for (module, _), name in flat.items() if module == f"{RUNTIME}.alerts"}
    return {name for name in warnings if name.endswith("Warning")} | (_RESULT_CLASSES & emitted.keys())


def standalone(source: str, runtime: Runtime | None = None) -> str:
    """Return a module from `finish` with the runtime's definitions in place of its imports from derive."""
    runtime = runtime or installed_runtime()
    source = source.replace(RELEASE_GUARD, "")
    lines = source.split("\n")
    tree = ast.parse(source)
    emitted = _globals_of_emitted(source, tree, runtime)
    needed = runtime.reachable(emitted.values(), attribute_names(source), facts_of(tree))
    scopes = {each: _globals_of(each, runtime) for each in needed}
    flat = _flat_names([emitted, *scopes.values()])

    export_list, *statements = [s for s in tree.body[1:] if not isinstance(s, ast.Import | ast.ImportFrom)]
    assert isinstance(export_list, ast.Assign)
    exports = {*ast.literal_eval(export_list.value), *_own_classes(emitted, flat)}
    imports = [i for i in flat if not in_runtime(i[0]) and i[0] not in (BUILTINS, _EMITTED)]

    # What follows the last function, such as MODEL, calls the runtime as it is loaded, and so comes last.
    end = max(s.end_lineno or 0 for s in statements if isinstance(s, ast.FunctionDef))
    functions = "\n".join(lines[first_line(statements[0], lines) : end])
    parts = [functions, *_sections(scopes, flat, runtime), "\n".join(lines[end:]).strip("\n")]
    header = "\n".join(lines[: tree.body[1].lineno - 2]).rstrip("\n")  # without its waiver for mypy
    return assemble(header, imports, exports, "\n\n\n".join(parts))
