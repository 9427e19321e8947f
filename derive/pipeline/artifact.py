"""What one spec yields, and the running of the source that was emitted for it."""

import linecache
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from types import ModuleType

from derive.emit.autodiff.libraries import LIBRARIES
from derive.emit.built_files import keywords_of
from derive.emit.documents.explanation import Explanation
from derive.emit.pytest_file import pytest_source
from derive.emit.styles import Mathematics, Style, style_named
from derive.errors import AccuracyWarning, SpecError, require
from derive.lowering.kernel import ModelKernel
from derive.spec.types import Spec
from derive.steps.outline import Steps
from derive.verify.expected.models import model_expectations
from derive.verify.expected.networks import network_expectations
from derive.verify.expected.transforms import transform_expectations
from derive.verify.findings import Finding


@dataclass(frozen=True)
class Artifact:
    """All that one spec yields. The code is there at once; the derivation is written when it is asked for."""

    spec: Spec
    mathematics: Mathematics  # what the emitter of any style takes
    module: ModuleType  # in the linked style, or a network's textbook one; it cites no equations
    check_code: Callable[[bool], list[Finding]]  # quick or in full
    write_steps: Callable[[], Steps]

    @property
    def is_network(self) -> bool:
        """Whether the spec has hidden layers, and so the textbook style alone."""
        return isinstance(self.mathematics, ModelKernel) and bool(self.mathematics.layers)

    @cached_property
    def steps(self) -> Steps:
        return self.write_steps()

    @cached_property
    def source(self) -> str:
        """The module as it is written to a file: it imports derive.runtime, and cites the derivation."""
        return self.source_in("linked")

    def _style(self, name: str) -> Style:
        style = style_named(name)
        if self.is_network and name != "textbook":
            hint = "leave out the style; for PyTorch or JAX, build the loss without `hidden`"
            raise SpecError("a network has the textbook style alone", "hidden", hint=hint)
        return style

    def source_in(self, style: str) -> str:
        """Return the file of one style, which cites the derivation."""
        return self._style(style).source(self.mathematics, self.steps.equations)

    def module_in(self, style: str) -> ModuleType:
        """Return the module of one style. It cites no equations, so the derivation need not be written."""
        source = self._style(style).source(self.mathematics, {})
        if style in LIBRARIES:
            require(style, extra=style)
            return _importable(self.spec.name, source)
        return run_source(self.spec.name, source)

    @property
    def listed_source(self) -> str:
        """The code with which the derivation ends: the textbook's, unless it must call the quadrature."""
        is_numeric = isinstance(self.mathematics, ModelKernel) and self.mathematics.spec.has_numeric_mass
        return self.source_in("linked" if is_numeric else "textbook")

    @cached_property
    def explanation(self) -> Explanation:
        return Explanation(self.steps, self.listed_source)

    def files(self, style: str = "standalone") -> dict[str, str]:
        """Return what `derive build` writes by default, by file name."""
        name = self.spec.name
        return {
            f"{name}.py": self.source_in(style),
            f"{name}.tex": self.explanation.latex(),
            f"{name}.md": self.explanation.markdown(),
        }

    def tests_in(self, style: str) -> str:
        """Return the pytest file for the module of one style. It warns if it must leave `fit` untested."""
        source = self.source_in(style)
        functions = keywords_of(source)
        with_fit = "fit" in functions
        if isinstance(self.mathematics, ModelKernel) and self.is_network:
            expectations = network_expectations(self.mathematics)
        elif isinstance(self.mathematics, ModelKernel):
            expectations = model_expectations(self.mathematics, functions)
        else:
            expectations = transform_expectations(self.mathematics.spec, self.module, with_fit)
        if with_fit and expectations.optimum is None:
            problem = "its tests leave out `fit`, since the formula has no single optimum on the trial data"
            warnings.warn(f"{self.spec.name}: {problem}", AccuracyWarning, 2)
        return pytest_source(self.spec, style, source, expectations)

    def warn_of_inaccuracy(self) -> None:
        """Run the quick check."""
        for finding in self.check_code(True):
            if not finding.passed:
                warnings.warn(f"{self.spec.name}: {finding.check}: {finding.detail}", AccuracyWarning, 3)


def run_source(name: str, source: str) -> ModuleType:
    """Return the module for source that we emitted. It is not left in sys.modules, so builds cannot clash."""
    module = ModuleType(f"derive.built.{name}")
    filename = module.__file__ = f"<derive {name} {sha256(source.encode()).hexdigest()[:8]}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)  # for tracebacks
    sys.modules[module.__name__] = module  # while it runs: a dataclass looks up the module that defines it
    try:
        exec(compile(source, filename, "exec"), module.__dict__)
    finally:
        sys.modules.pop(module.__name__, None)
    return module


def _importable(name: str, source: str) -> ModuleType:
    """Return a module that stays in sys.modules, for torch.compile. Its name tells its source."""
    name = f"{name}_{sha256(source.encode()).hexdigest()[:16]}"
    qualified = f"derive.built.{name}"
    if qualified not in sys.modules:
        sys.modules[qualified] = run_source(name, source)
    return sys.modules[qualified]
