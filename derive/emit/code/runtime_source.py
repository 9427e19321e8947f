"""The runtime as text: its modules, their definitions, and where each name in them comes from."""

import ast
import builtins
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from graphlib import TopologicalSorter
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import pairwise

from derive.emit.code.facts import NO_FACTS, Facts
from derive.emit.code.header import Import, imported_names
from derive.emit.code.scopes import attribute_names, defined_names, first_line, global_names
from derive.emit.code.specialization import specialized

RUNTIME = "derive.runtime"
BUILTINS = "builtins"
# For each module that needs more than NumPy and SciPy, the one that a built file has in its place.
_STAND_INS = {f"{RUNTIME}.threads": f"{RUNTIME}.one_thread"}
# Users are handed objects of these modules. Of any other class, a file has only the members that it names.
_HANDED_OUT = re.compile(r"result|results\.blocks|distribution\.fitted|transforms\..*")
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

    @cached_property
    def attributes(self) -> set[str]:
        return attribute_names(self.source)

    @cached_property
    def _optional_members(self) -> dict[str, set[str]]:
        """The members of a class that a file needs only if it names them, with the ways to name each.

        Those are the methods that neither users nor Python itself may call, the class's constants, and the
        fields that have a default and are given by keyword alone.
        """
        if not isinstance(self.node, ast.ClassDef):
            return {}
        is_by_keyword = any("kw_only=True" in ast.unparse(each) for each in self.node.decorator_list)
        is_handed_out = _HANDED_OUT.fullmatch(self.module.removeprefix(f"{RUNTIME}."))
        found = dict[str, set[str]]()
        for member in self.node.body:
            for name in defined_names(member):
                if isinstance(member, ast.AnnAssign):
                    found |= {name: {name, f"{name}="}} if is_by_keyword and member.value else {}
                elif not name.endswith("_") and (name.startswith("_") or not is_handed_out):
                    found[name] = {name}
        return found

    def unnamed(self, named: set[str]) -> frozenset[str]:
        """Return the optional members of a class that are not among some `attribute_names`."""
        return frozenset(name for name, ways in self._optional_members.items() if ways.isdisjoint(named))


@cache
def _trimmed(definition: Definition, members: frozenset[str], facts: Facts) -> Definition:
    """Return a definition without some of its members, and without what the facts rule out."""
    source = specialized(definition.source, facts)
    if members and isinstance(node := ast.parse(source).body[0], ast.ClassDef):
        lines = source.split("\n")
        for before, member in reversed(list(pairwise(node.body))):
            if members.intersection(defined_names(member)):
                del lines[before.end_lineno : member.end_lineno]
        source = "\n".join(lines)
    return replace(definition, source=source)


class Module:
    """One file of the runtime."""

    def __init__(self, name: str, text: str) -> None:
        tree = ast.parse(text)
        lines = text.split("\n")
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

    def reachable(
        self, roots: Iterable[Import], attributes: Iterable[str] = (), facts: Facts = NO_FACTS
    ) -> list[Definition]:
        """Return the definitions that some code needs, directly or not, in an order that runs.

        `roots` are the code's globals, and `attributes` the names that it looks up on objects.
        `facts` are those of its model.
        """
        waiting = list(roots)
        named = set(attributes)
        found: dict[Definition, Definition] = {}  # what is kept of each
        while waiting:
            while waiting:
                module, name = waiting.pop()
                if name is not None and in_runtime(module):
                    for whole in set(self.modules[module].definitions[name]) - found.keys():
                        found[whole] = _trimmed(whole, whole.unnamed(named), facts)
                        waiting += self._needs(found[whole])
            waiting = self._restore_members(found, named, facts)
        order = list(self.modules)
        return sorted(found.values(), key=lambda kept: (order.index(kept.module), kept.node.lineno))

    def _needs(self, definition: Definition) -> list[Import]:
        return [self.origin(definition.module, needed) for needed in definition.needs]

    def _restore_members(
        self, found: dict[Definition, Definition], named: set[str], facts: Facts
    ) -> list[Import]:
        """Give classes back the members that the kept code names, and return the globals that those need."""
        needs: list[Import] = []
        while not (looked_up := set().union(*(kept.attributes for kept in found.values()))) <= named:
            named |= looked_up
            for whole, kept in found.items():
                found[whole] = _trimmed(whole, whole.unnamed(named), facts)
                if found[whole] != kept:
                    needs += self._needs(found[whole])
        return needs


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
