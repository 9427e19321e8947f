"""Cases that stand inside a fraction, a power, a function or another case, moved to the outside."""

from derive.notation.tree import OTHERWISE, ZERO, Term, add, branches, cases, negation

_ARITHMETIC = ("sum", "negative", "product", "fraction", "power", "call")
_ENCLOSING = ("fraction", "power", "call", "cases")
_MOST_CASES = 6  # more rows would be harder to read than the nesting


def _inner_cases(term: Term) -> list[Term]:
    """Return the outermost cases on which a term's value depends through arithmetic alone."""
    if term.kind == "cases":
        return [term]
    return [found for part in term.args for found in _inner_cases(part)] if term.kind in _ARITHMETIC else []


def _is_nested(term: Term) -> bool:
    if term.kind in _ENCLOSING:
        return any(map(_inner_cases, term.args))
    return term.kind in _ARITHMETIC and any(map(_is_nested, term.args))


def _chosen(term: Term, conditions: tuple[Term, ...], place: int) -> Term:
    """Return a term in which all the cases with these conditions have become their case at `place`."""
    if term.kind == "cases" and term.args[1::2] == conditions:
        return term.args[2 * place]
    if term.kind not in _ARITHMETIC:
        return term
    args = [_chosen(part, conditions, place) for part in term.args]
    if tuple(args) == term.args:
        return term
    if term.kind == "negative":
        return -args[0]
    if ZERO in (args if term.kind == "product" else args[:1] if term.kind == "fraction" else ()):
        return ZERO
    if term.kind in ("fraction", "power"):
        return args[0] / args[1] if term.kind == "fraction" else args[0] ** args[1]
    return term.with_args(args)


def _both(outer: Term, inner: Term) -> Term:
    if OTHERWISE in (outer, inner):
        return inner if outer == OTHERWISE else outer
    parts = (part for each in (outer, inner) for part in (each.args if each.kind == "and" else (each,)))
    return Term("and", tuple(dict.fromkeys(parts)))


def _flat(term: Term, room: int) -> list[tuple[Term, Term]] | None:
    """Return values with no cases and their conditions, of which the first that holds counts.

    Return None if there would be more than `room`.
    """
    found = _inner_cases(term)
    if not found:
        return [(term, OTHERWISE)] if room > 0 else None
    conditions = tuple(when for _, when in branches(found[0]))
    if conditions[-1] != OTHERWISE:  # a row with no value there would fall into a later case
        return None
    pairs: list[tuple[Term, Term]] = []
    for place, outer in enumerate(conditions):
        inner = _flat(_chosen(term, conditions, place), room - len(pairs))
        if inner is None:
            return None
        if len(inner) == 2 and outer != OTHERWISE:  # the second of two says when it holds, too
            inner[1] = inner[1][0], negation(inner[0][1])
        pairs += [(value, _both(outer, when)) for value, when in inner]
    return pairs


def lifted(term: Term) -> Term:
    """Return a term with no nested cases, unless that takes too many. The terms of a sum stay apart."""
    if not _is_nested(term):
        return term.with_args(map(lifted, term.args))
    if term.kind in ("sum", "negative"):
        return add(*map(lifted, term.args)) if term.kind == "sum" else -lifted(term.args[0])
    pairs = _flat(term, _MOST_CASES)
    return term if pairs is None else cases(*pairs)
