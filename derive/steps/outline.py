"""A derivation as data: sections of steps, each a reason and the lines that it justifies."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from derive.notation.lines import Line
from derive.notation.symbols import Glyphs
from derive.notation.tree import Term
from derive.spec.types import Spec
from derive.steps.wording import Prose, worded
from derive.symbolic.model import ModelDerivation
from derive.symbolic.transform import TransformDerivation

RECAP, CODE = "recap", "code"  # the keys of the last two sections; the second introduces the listing


def _distinct(terms: tuple[Term, ...]) -> tuple[Term, ...]:
    return (terms[0], *dict.fromkeys(terms[1:]))


def equal(*terms: Term) -> Line:
    """Return a chain of equalities, less any link that says nothing new."""
    return Line(_distinct(terms))


def define(*terms: Term, evidence: tuple[Term, ...] = ()) -> Line:
    return Line(_distinct(terms), "define", evidence)


@dataclass(frozen=True)
class Step:
    """A reason and one numbered display; with no lines, a remark. The first label is the display's own."""

    reason: Prose
    lines: tuple[Line, ...] = ()
    labels: tuple[str, ...] = ()
    parts: tuple[Line, ...] = ()  # the definitions of the names that shorten the lines
    legend: Prose = ()  # says what the functions are that the lines bring in

    def claims(self) -> list[Line]:
        """Return every line, those within the sentence too."""
        return [
            *(piece for piece in worded(self.reason) if isinstance(piece, Line)),
            *self.lines,
            *self.parts,
        ]


@dataclass(frozen=True)
class Section:
    heading: str  # a key of the language files
    steps: tuple[Step, ...]
    key: str = ""  # the name by which an author asks for it


@dataclass(frozen=True)
class Steps:
    """A whole derivation."""

    glyphs: Glyphs
    sections: tuple[Section, ...]
    code_names: Mapping[str, str]  # what the code calls each symbol, whatever letter shows it
    derivation: ModelDerivation | TransformDerivation  # tells the checker where the formula changes case
    matrices: Mapping[str, tuple[Term, Term]]  # the rows and columns of each symbol that is not a number
    absorbed: bool  # the first weight is the intercept
    of_row: tuple[tuple[str, Line], ...] = ()  # by label: one row's term of J, and its derivatives in eta

    @property
    def spec(self) -> Spec:
        return self.derivation.spec

    def __iter__(self) -> Iterator[Step]:
        return (step for section in self.sections for step in section.steps)

    def with_section_of(self, added: "Steps") -> "Steps":
        """Return this derivation with the first section of another, and its glyphs, before the recap."""
        sections = list(self.sections)
        sections.insert([section.key for section in sections].index(RECAP), added.sections[0])
        return replace(self, glyphs=added.glyphs, sections=tuple(sections))

    @property
    def equations(self) -> dict[str, int]:
        """The number of the equation with each label."""
        displays = [step for step in self if step.lines]
        return {label: number for number, step in enumerate(displays, 1) for label in step.labels}
