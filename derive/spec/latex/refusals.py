"""What papers print in and around a formula that is no part of one, each with what to type in its place."""

from derive.errors import SpecError
from derive.spec.latex.parts import Part
from derive.spec.latex.tokens import RELATIONS, Token, with_depths

_RIGHT_SIDE = "give only the right-hand side of the formula"
_EQUATIONS = {
    **dict.fromkeys(("==", r"\equiv", r"\triangleq", r"\coloneqq", r"\doteq", r"\approx"), _RIGHT_SIDE),
    r"\propto": f"{_RIGHT_SIDE}, and add normalize = true",
    r"\sim": "type the density itself, or name it as the `family`",
}
_REMEDIES = {
    **dict.fromkeys(
        (r"\sum", r"\prod"), "give the formula of one row, and for classes the term of one class"
    ),
    **dict.fromkeys(
        (r"\mathbf", r"\boldsymbol", r"\bm", r"\vec", r"\top", r"\intercal", r"\langle"),
        r"give the formula of one row in plain letters, with the predicted parameter in place of w^\top x",
    ),
    **dict.fromkeys(
        (r"\in", r"\notin", r"\ldots", r"\dots", r"\cdots", r"\infty"),
        "write a range as a comparison, as in y > 0; that of all y is the `support`",
    ),
    r"\mathcal": "write the function out, and each name as a plain letter",
    r"\int": "write the integral out; normalize = true divides a density by its own",
    "'": "write a derivative out, and give a name a subscript in place of a prime",
}
_ANY_OTHER = "write it in letters, numbers and the functions that the manual lists under Formulas"
_ASIDES = (",", ";", "if")


def two_readings(column: int, first: Part | str, second: Part | str, remedy: str) -> SpecError:
    """Return the refusal of what could mean either of two things."""
    readings = (reading if isinstance(reading, str) else reading.text for reading in (first, second))
    return SpecError(f"this has two readings, {' and '.join(readings)}", column=column, hint=remedy)


def meaningless(token: Token) -> SpecError:
    """Return the refusal of a token with which no value starts."""
    if not token.text:
        return SpecError("the formula ends too soon", column=token.column)
    hint = _REMEDIES.get(token.text, _ANY_OTHER)
    return SpecError(f"`{token.text}` has no meaning here", column=token.column, hint=hint)


def refuse_surroundings(tokens: list[Token]) -> None:
    """Refuse a left-hand side, a condition after the formula, and a command that has a remedy of its own."""
    outer = [token for token, depth in with_depths(tokens) if depth == 0]
    for token in outer:
        if token.text in _EQUATIONS:
            raise SpecError("an equation is no formula", column=token.column, hint=_EQUATIONS[token.text])
        if token.text in _ASIDES or token.follows_gap:
            break
    for place, (token, depth) in enumerate(with_depths(tokens)):
        is_bracketed = token.text == "(" and depth == 1
        if (token.text in _ASIDES and depth == 0) or (token.follows_gap and (token in outer or is_bracketed)):
            rest = with_depths(tokens[place:])
            if any(later.text in (*RELATIONS, r"\in") and level <= is_bracketed for later, level in rest):
                hint = (
                    "leave it out: y's range is the `support`, a parameter's its domain under [parameters], "
                )
                hint += r"and a definition goes under [define]. Cases go in \begin{cases}"
                raise SpecError("a condition follows the formula", column=token.column, hint=hint)
    for token in tokens:
        if token.text in _REMEDIES and token.text != r"\infty":  # which may be a subscript
            raise meaningless(token)
