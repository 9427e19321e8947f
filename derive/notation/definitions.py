"""The author's definitions in displays: each is shown by its name, and spelled out where it first appears."""

from dataclasses import replace

from derive.notation.lines import Line
from derive.notation.symbols import Glyphs
from derive.notation.tree import Term, of_class, row, symbol

_BINDING = ("integral", "series", "limit")  # below these, a letter is not the one that a definition means


class DefinedNames:
    """Puts names in place of the "defined" terms of one derivation.

    One definition may be met in several forms, as in mu and then in each sample's prediction. Each form has
    its own symbol, so that it can be checked, and all of them have the author's glyph.
    """

    def __init__(self, glyphs: Glyphs) -> None:
        self.glyphs = glyphs
        self._symbols: dict[Term, Term] = {}  # of each form, which has no sample's index
        self._current: dict[str, Term] = {}  # the form that the reader last saw of each definition

    def named(self, lines: tuple[Line, ...]) -> tuple[tuple[Line, ...], tuple[Line, ...]]:
        """Return the lines of one display with names in them, and the definitions that are new to it."""
        new: list[Line] = []
        in_use: dict[str, Term] = {}

        def with_names(term: Term) -> Term:
            if term.kind in _BINDING:
                return term.written_out()
            if term.kind != "defined":
                return term.with_args(map(with_names, term.args))
            form = term.without_rows()
            if in_use.setdefault(term.name, form) != form:  # a name has one meaning in a display
                return with_names(term.args[0])
            name = self._name(term)
            is_new = self._current.get(term.name) != form
            self._current[term.name] = form
            place = len(new)
            body = with_names(term.args[0])
            if is_new:
                new.insert(place, Line((name, body), "define"))
            return name

        shown = tuple(replace(written_out(line), terms=tuple(map(with_names, line.terms))) for line in lines)
        return shown, tuple(new)

    def in_text(self, term: Term) -> Term:
        """Return a term for a sentence, which has names only as the reader knows them."""
        if term.kind in _BINDING:
            return term.written_out()
        if term.kind != "defined":
            return term.with_args(map(self.in_text, term.args))
        is_known = self._current.get(term.name) == term.without_rows()
        return self._name(term) if is_known else self.in_text(term.args[0])

    def _name(self, defined: Term) -> Term:
        """Return a definition's symbol, with the indices of its sample and its class if it has those."""
        form = defined.without_rows()
        if form not in self._symbols:
            self._symbols[form] = symbol(f"{defined.name} {len(self._symbols)}")
            self.glyphs[self._symbols[form].name] = self.glyphs[defined.name]
        name = self._symbols[form]
        if indices := {part.args[1:] for part in form.walk() if part.kind == "of_class"}:
            name = of_class(name, *min(indices, key=str))
        return name if form == defined else row(name)


def written_out(line: Line) -> Line:
    """Return a line with no names of definitions, in its terms or in its evidence."""
    terms, evidence = (tuple(map(Term.written_out, group)) for group in (line.terms, line.evidence))
    return Line(terms, line.relation, evidence)
