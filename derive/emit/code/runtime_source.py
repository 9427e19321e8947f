"""The runtime as text: its modules, their definitions, and where each name in them comes from."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from graphlib import TopologicalSorter
from importlib.resources import files
from importlib.resources.abc import Traversable

from derive.emit.code.header import Import, imported_names
from derive.emit.code.scopes import defined_names, first_line, global_names

RUNTIME = "derive.runtime"
BUILTINS = "builtins"
# For each module that needs more than NumPy and SciPy, the one that a built file has in its place.
_STAND_INS = {f"{RUNTIME}.blas_threads": f"{RUNTIME}.one_thread"}
_DEFINING = re.compile(r"\n(?:def \w+|class \w+|\w[\w, ]*[:=])")  # the start of a top-level statement


class BundleError(Exception):
    """The runtime, or a template, is written in a way that one flat file cannot hold."""


def in_runtime(module: str) -> bool:
    return module == RUNTIME or module.startswith(f"{RUNTIME}.")


@dataclass(frozen=True)
class Definition:
    """One top-level statement of the runtime."""

    module: str
    node: ast.stmt
    source: str  # with its decorators, and the comment above it

    @cached_property
    def needs(self) -> set[str]:
        return global_names(self.source)


class Module:
    """One file of the runtime."""

    def __init__(self, name: str, text: str) -> None:
        tree, lines = ast.parse(text), text.split("\n")
        self.summary = (ast.get_docstring(tree) or name).split("\n\n")[0]
        self.imports = imported_names(tree.body)
        # Imports under `if TYPE_CHECKING` may form a cycle, so they have no say in the order of modules.
        self.runs_after = sorted({module for module, _ in self.imports.values() if in_runtime(module)})
        self.definitions: dict[str, list[Definition]] = {}  # an overloaded function has several
        for statement in tree.body:
            if isinstance(statement, ast.If) and ast.unparse(statement.test) == "TYPE_CHECKING":
                self.imports |= imported_names(statement.body)
            source = "\n".join(lines[first_line(statement, lines) : statement.end_lineno])
            definition = Definition(name, statement, source)
            for defined in defined_names(statement):
                self.definitions.setdefault(defined, []).append(definition)


class Runtime:
    """Modules by their dotted names, each after those that it imports."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self._texts = texts
        self._module = cache(lambda name: Module(name, texts[name]))

    @cached_property
    def modules(self) -> dict[str, Module]:
        modules = {name: self._module(name) for name in self._texts}
        order = TopologicalSorter({name: module.runs_after for name, module in modules.items()})
        return {name: modules[name] for name in order.static_order() if name in modules}

    @cached_property
    def _likely_names(self) -> dict[str, set[str]]:
        """The names that each module seems to define. Parsing them all would be a third of a small build."""
        return {
            module: set(re.findall(r"\w+", " ".join(_DEFINING.findall(f"\n{text}"))))
            for module, text in self._texts.items()
        }

    def origin(self, module: str, name: str) -> Import:
        """Return where a global of a module is defined: in the runtime, in a library, or as a builtin."""
        if module not in self.modules:
            raise BundleError(f"the runtime has no module {module}")
        found = self.modules[module]
        if name in found.definitions:
            return module, name
        if name in found.imports:
            source, imported = found.imports[name]
            if not in_runtime(source):
                return source, imported
            if imported is not None:
                return self.origin(source, imported.split(" as ")[0])
        if hasattr(builtins, name):
            return BUILTINS, name
        raise BundleError(f"{module} neither defines {name} nor imports that definition by name")

    def home(self, name: str) -> str | None:
        """Return the module that defines a public name, if there is one."""
        if name.startswith("_"):
            return None
        likely = [module for module, names in self._likely_names.items() if name in names]
        homes = [module for module in likely if name in self._module(module).definitions]
        if len(homes) > 1:
            raise BundleError(f"the public name {name} is defined in both {homes[0]} and {homes[1]}")
        return homes[0] if homes else None

    def reachable(self, roots: Iterable[Import]) -> list[Definition]:
        """Return the definitions that some names need, directly or not, in an order that runs."""
        found: set[Definition] = set()
        waiting = list(roots)
        while waiting:
            module, name = waiting.pop()
            if name is None or not in_runtime(module):
                continue
            for definition in set(self.modules[module].definitions[name]) - found:
                found.add(definition)
                waiting += [self.origin(module, needed) for needed in definition.needs]
        order = list(self.modules)
        return sorted(found, key=lambda definition: (order.index(definition.module), definition.node.lineno))


def _texts(folder: Traversable, package: str) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.is_dir():
            yield from _texts(path, f"{package}.{path.name}")
        elif path.name.endswith(".py"):
            module = f"{package}.{path.name.removesuffix('.py')}".removesuffix(".__init__")
            yield module, path.read_text(encoding="utf-8")


@cache
def installed_runtime() -> Runtime:
    """Return derive's own runtime, as built files have it."""
    texts = dict(_texts(files(RUNTIME), RUNTIME))
    for module, stand_in in _STAND_INS.items():
        texts[module] = texts.pop(stand_in)
    return Runtime(texts)
