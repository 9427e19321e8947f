"""The letters of a formula in LaTeX to its names: which of them make one word, and what a subscript adds."""

from itertools import pairwise

from derive.errors import SpecError
from derive.spec.latex.names import Vocabulary, function_of, letter_of
from derive.spec.latex.refusals import two_readings
from derive.spec.latex.tokens import Cursor, Token


def _is_latin(token: Token) -> bool:
    return not token.is_word and letter_of(token) == token.text


def _is_prefix(token: Token) -> bool:
    """Tell whether a letter may belong to the next however it is spaced, as in ΔH and the upright p of pK."""
    return letter_of(token) == "Delta" or (token.is_word and len(token.text) == 1 and token.text != "e")


class NameReader(Cursor):
    """Reads the names among the tokens of one formula."""

    def __init__(self, tokens: list[Token], words: Vocabulary) -> None:
        super().__init__(tokens)
        self.words = words
        self.spellings: dict[str, object] = {}  # how each name was first written

    def subscript_at(self, ahead: int) -> str:
        """Return the letters and digits of a subscript, or nothing if there is none, or it has more."""
        if self.peek(ahead).text != "_":
            return ""
        inner = [token for token in self.group_at(ahead + 1) if token.text not in ("{", "}", ",")]
        text = "".join(letter_of(token) or token.text.removeprefix("\\") for token in inner)
        return text if text.replace("_", "").isalnum() else ""

    def touching(self) -> list[Token]:
        """Return the next letter, with the letters and digits that could be of one word with it."""
        run = [self.peek()]
        if _is_prefix(run[0]) and letter_of(self.peek(1)):
            return [*run, self.peek(1)]
        while letter_of(run[0]) and not run[0].is_word and run[-1].touches(following := self.peek(len(run))):
            if not (following.is_digit or (_is_latin(following) and _is_latin(run[0]))):
                break
            run.append(following)
        return run

    def join_letters(self) -> None:
        """Make one word of touching letters that spell a declared name, or a function with no backslash.

        Refuse those that may spell a name that is not declared.
        """
        run = self.touching()
        if len(run) < 2:
            return
        pieces = [letter_of(token) or token.text for token in run]
        word = Token("".join(pieces), run[0].column, is_word=True)
        subscript = self.subscript_at(len(run))
        whole = self.words.name(word.text, subscript)
        factors = [*pieces[:-1], self.words.name(pieces[-1], subscript)]
        is_new = [not self.words.known(factor) for factor in factors]
        if pieces[-1] == "e" and self.peek(len(run)).text == "^":  # as in Ae^{-kt}
            is_new[-1] = False
        if self.words.known(whole) or function_of(word):
            if any(is_new):
                self.tokens[self.place : self.place + len(run)] = [word]
                return
        elif not any(token.is_digit for token in run):
            has_new_word = any(map(all, pairwise(is_new))) or (_is_prefix(run[0]) and is_new[0])
            if not (self.words.is_open and has_new_word):
                return
        upright = rf"\mathrm{{{word.text}}}" + (f"_{{{subscript}}}" if subscript else "")
        remedy = rf"write {upright} for one name, or \cdot between the factors"
        raise two_readings(word.column, f"the name {whole}", "*".join(factors), remedy)

    def name(self, letter: str, token: Token) -> str:
        """Read the subscript and the index of a row after a letter, and return the name that they make."""
        subscript = self.subscript_at(0)
        if subscript:
            self.place += 1 + len(self.group_at(1))
            if self.peek(-1).is_digit and self.peek().is_digit and self.peek(-1).touches(self.peek()):
                digit = self.peek().text
                readings = f"{letter}_{subscript}{digit}", f"{letter}_{subscript}*{digit}"
                raise two_readings(token.column, *readings, "put the subscript in braces")
        if [self.peek(k).text for k in range(6)] == list("^{(i)}"):
            self.place += 6
        name = self.words.name(letter, subscript)
        # Beside T, a curve's T_i is more likely an initial value than the same column.
        is_indexed = self.words.is_open and name == self.words.known(letter)
        self.note_spelling(name, (token.text.startswith(r"\var"), subscript if is_indexed else ""), token)
        return name

    def note_spelling(self, name: str, spelling: object, token: Token) -> None:
        """Refuse a name that was written otherwise before, as \\phi is beside \\varphi."""
        if self.spellings.setdefault(name, spelling) != spelling:
            problem = f"`{name}` is written in two ways, which may be two things"
            hint = "write it in one way, give one of the two another letter, or declare a coefficient"
            raise SpecError(problem, column=token.column, hint=hint)
