"""Some sections of a derivation, with the equations that they need from the others."""

from collections.abc import Iterable
from dataclasses import replace

from derive.steps.outline import Section, Step, Steps
from derive.steps.wording import Reference, prose, worded


def section_names(sections: str | Iterable[str]) -> list[str]:
    """Return the keys that a user names, in a list or between commas."""
    given = [sections] if isinstance(sections, str) or not isinstance(sections, Iterable) else sections
    return [name.strip().lower() for text in given for name in str(text).split(",") if name.strip()]


def _names(steps: Steps, sections: str | Iterable[str]) -> set[str]:
    known = list(dict.fromkeys(section.key for section in steps.sections))
    names = section_names(sections)
    unknown = [name for name in names if name not in known]
    if unknown or not names:
        problem = f"this derivation has no section `{unknown[0]}`" if unknown else "no section is named"
        raise ValueError(f"{problem}; choose from {', '.join(known)}")
    return set(names)


def _part_names(step: Step) -> set[str]:
    lines = (*step.lines, *step.parts)
    return {part.name for line in lines for term in line.terms for part in term.walk() if part.name}


def _needed(kept: list[Step], omitted: list[Step]) -> list[Step]:
    """Return the omitted displays that are cited, or that define a part which is used."""
    cited = {piece.label for step in kept for piece in worded(step.reason) if isinstance(piece, Reference)}
    used = {name for step in kept for name in _part_names(step)}
    needed = []
    for step in reversed(omitted):  # a part is defined before it is used
        defined = {part.name for line in step.parts for part in line.terms[0].walk()}
        if cited & set(step.labels) or used & defined:
            needed.append(step)
            used |= _part_names(step)
    return needed[::-1]


def excerpt(steps: Steps, sections: str | Iterable[str] | None) -> Steps:
    """Return the named sections in their own order, numbered afresh. None keeps them all."""
    if sections is None:
        return steps
    names = _names(steps, sections)
    kept = [section for section in steps.sections if section.key in names]
    omitted = [step for section in steps.sections if section.key not in names for step in section.steps]
    needed = _needed([step for section in kept for step in section.steps], omitted)
    if needed:
        first, later = prose("excerpt.given"), prose("excerpt.also-given")
        given = tuple(replace(step, reason=later if place else first) for place, step in enumerate(needed))
        kept.insert(0, Section("heading.starting-point", given, "given"))
    return replace(steps, sections=tuple(kept))
