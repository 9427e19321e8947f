"""Pieces of a plain formula, which are put together with only the brackets that they need."""

from dataclasses import dataclass
from enum import IntEnum


class Binding(IntEnum):
    """How tightly the outermost operation of a plain formula binds."""

    CASES = 0
    CONNECTIVE = 1
    COMPARISON = 2
    SUM = 3
    PRODUCT = 4
    POWER = 5
    ATOM = 6


@dataclass(frozen=True)
class Part:
    """A piece of the plain formula."""

    text: str
    binding: Binding = Binding.ATOM

    def at(self, binding: Binding) -> str:
        """Return the text, in brackets unless it binds at least so tightly."""
        return self.text if self.binding >= binding else f"({self.text})"


def call(name: str, *arguments: Part) -> Part:
    """Return a function of some arguments."""
    return Part(f"{name}({', '.join(argument.text for argument in arguments)})")


def times(left: Part, right: Part) -> Part:
    """Return a product."""
    return Part(f"{left.at(Binding.PRODUCT)}*{right.at(Binding.PRODUCT)}", Binding.PRODUCT)


def over(top: Part, bottom: Part) -> Part:
    """Return a quotient."""
    return Part(f"{top.at(Binding.PRODUCT)}/{bottom.at(Binding.POWER)}", Binding.PRODUCT)


def raised(base: Part, exponent: Part) -> Part:
    """Return a power."""
    return Part(f"{base.at(Binding.ATOM)}^{exponent.at(Binding.ATOM)}", Binding.POWER)
