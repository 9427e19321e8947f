"""Tokens of LaTeX to a plain formula, by recursive descent. Each method reads one level of precedence."""

import re
from collections.abc import Callable

from derive.errors import SpecError
from derive.spec import limits
from derive.spec.latex.names import (
    ACCENTS,
    BESSEL_LETTERS,
    CALLED_LETTERS,
    Vocabulary,
    function_of,
    letter_of,
)
from derive.spec.latex.parts import Binding, Part, call, over, raised, times
from derive.spec.latex.tokens import Cursor, Token, tokenize

_BRACKETS = {"(": ")", "[": "]", r"\{": r"\}"}
_RELATIONS = ("<", "<=", ">", ">=", "==", "!=")
_NO_FACTORS = (
    *("", "+", "-", "*", "/", ",", "&", "}", r"\\", r"\end", r"\rvert", r"\over", r"\choose"),
    *("if", "otherwise", "and", "or", *_BRACKETS.values(), *_RELATIONS),
)
_NAME = re.compile(r"\b[^\W\d]\w*\b(?!\()")


def _two_readings(column: int, first: Part, second: Part, remedy: str) -> SpecError:
    return SpecError(f"this has two readings, {first.text} and {second.text}", column=column, hint=remedy)


def _is_digit(token: Token) -> bool:
    return len(token.text) == 1 and token.text in "0123456789"


class _Reader(Cursor):
    """Reads one formula."""

    def __init__(self, tokens: list[Token], words: Vocabulary) -> None:
        super().__init__(tokens)
        self.words = words
        self.depth = 0
        self.in_bars = False  # where a bar after a value closes |x|
        self.uses_error = False
        self.euler_power: SpecError | None = None  # the refusal of an e^x, should `e` be the error too

    def formula(self) -> Part:
        whole = self.joined("or", lambda: self.joined("and", self.comparison))
        if self.skip(r"\over"):
            return over(whole, self.sum())
        return call("binomial", whole, self.sum()) if self.skip(r"\choose") else whole

    def joined(self, word: str, read: Callable[[], Part]) -> Part:
        parts = [read()]
        while self.skip(word):
            parts.append(read())
        text = f" {word} ".join(part.at(Binding.COMPARISON) for part in parts)
        return parts[0] if len(parts) == 1 else Part(text, Binding.CONNECTIVE)

    def comparison(self) -> Part:
        if self.skip("not"):
            return Part(f"not {self.sum().at(Binding.SUM)}", Binding.CONNECTIVE)
        part = self.sum()
        text = part.at(Binding.SUM)
        while self.peek().text in _RELATIONS:
            if self.peek().text == "==" and not self.depth:
                hint = "give only the right-hand side of the formula"
                raise SpecError("an equation is no formula", column=self.peek().column, hint=hint)
            text += f" {self.take().text} {self.sum().at(Binding.SUM)}"
            part = Part(text, Binding.COMPARISON)
        return part

    def sum(self) -> Part:
        part = self.signed(self.product)
        while self.peek().text in ("+", "-"):
            sign = self.take().text
            part = Part(
                f"{part.at(Binding.SUM)} {sign} {self.signed(self.product).at(Binding.PRODUCT)}", Binding.SUM
            )
        return part

    def signed(self, read: Callable[[], Part]) -> Part:
        if self.skip("-"):
            return Part(f"-{read().at(Binding.PRODUCT)}", Binding.SUM)
        self.skip("+")
        return read()

    def has_factor(self) -> bool:
        """Tell whether a factor follows with no operator."""
        token = self.peek()
        return token.text not in _NO_FACTORS and not (token.text == "|" and self.in_bars)

    def product(self) -> Part:
        part = self.factor()
        while True:
            column = self.peek().column
            if self.skip("/"):
                bottom = self.signed(self.factor)
                if self.has_factor():
                    after = self.factor()
                    readings = over(part, times(bottom, after)), times(over(part, bottom), after)
                    raise _two_readings(column, *readings, r"use \frac, or brackets")
                part = over(part, bottom)
            elif self.skip("*"):
                part = times(part, self.signed(self.factor))
            elif self.has_factor():
                after = self.factor()
                if re.fullmatch(r"\d+", part.text) and re.fullmatch(r"\d+/\d+", after.text):
                    mixed = Part(f"{part.text} + {after.text}")
                    raise _two_readings(column, times(part, after), mixed, r"write \cdot or +")
                part = times(part, after)
            else:
                return part

    def factor(self) -> Part:
        """Read a value with its powers, factorials and positive part."""
        self.depth += 1
        if self.depth > limits.MAX_DEPTH:
            raise SpecError(f"nested past the limit of {limits.MAX_DEPTH} levels", column=self.peek().column)
        first = self.peek()
        part = self.atom()
        if part.text == "e" and letter_of(first) == "e":
            part = self.after_e(first)
        while self.peek().text in ("^", "_", "!"):
            if self.skip("!"):
                if self.peek().text == "!":
                    raise SpecError("a double factorial is not supported", column=self.peek().column)
                part = call("factorial", part)
            elif self.skip_script("+"):
                part = call("max", Part("0"), part)
            elif self.skip("^"):
                part = raised(part, self.exponent(part))
            else:
                raise SpecError("only a letter takes a subscript", column=self.peek().column)
        self.depth -= 1
        return part

    def skip_script(self, text: str) -> bool:
        """Pass a subscript or a superscript that is just this token."""
        for script in ([text], ["{", text, "}"]):
            if [self.peek(k + 1).text for k in range(len(script))] == script:
                self.place += 1 + len(script)
                return True
        return False

    def exponent(self, base: Part) -> Part:
        """Read what follows ^. TeX raises one digit alone, which whoever types x^10 does not mean."""
        token = self.peek()
        exponent = self.argument()
        if _is_digit(token) and (_is_digit(self.peek()) or self.peek().text == "."):
            rest = self.number()
            readings = raised(base, Part(token.text + rest.text)), times(raised(base, exponent), rest)
            raise _two_readings(token.column, *readings, "put the exponent in braces")
        if self.peek().text == "^":
            raise SpecError("a second exponent needs braces", column=self.peek().column)
        return exponent

    def after_e(self, token: Token) -> Part:
        """Read `e` with its exponent: Euler's number, or the error of a loss or a noise."""
        e = Part("e")
        is_error = self.words.prediction is not None
        if token.is_word or not self.words.known("e"):
            return call("exp", self.exponent(e) if self.skip("^") else Part("1"))
        if not is_error or not self.skip("^"):
            self.uses_error |= is_error
            return e
        exponent = self.exponent(e)
        names = set(_NAME.findall(exponent.text)) - {"pi"}
        if not names:
            self.uses_error = True
            return raised(e, exponent)
        error_power = Part(f"the error to the power {exponent.text}")
        remedy = r"write \exp(x) for Euler's number, and (e)^{x} for a power of the error"
        self.euler_power = _two_readings(token.column, call("exp", exponent), error_power, remedy)
        if not names & {*self.words.by_row}:
            raise self.euler_power
        return call("exp", exponent)

    def argument(self) -> Part:
        """Read what TeX takes as one argument: a group in braces, or one token."""
        token = self.peek()
        if _is_digit(token):
            return Part(self.take().text)
        if letter := letter_of(token):
            self.take()
            name = self.words.name(letter)
            self.uses_error |= name == "e"
            return Part(name) if name != "e" or self.words.known("e") else call("exp", Part("1"))
        if token.text == r"\frac" and self.peek(-1).text == "^":
            return self.atom()
        if not self.skip("{"):
            raise SpecError("this needs braces around it", column=token.column)
        return self.group("}")

    def inside(self, closing: str) -> list[Part]:
        """Read formulas between commas, up to a closing bracket."""
        outer = self.in_bars
        self.in_bars = closing == "|"
        parts = [self.formula()]
        while self.skip(","):
            parts.append(self.formula())
        self.expect(closing)
        self.in_bars = outer
        return parts

    def group(self, closing: str) -> Part:
        column = self.peek().column
        parts = self.inside(closing)
        if len(parts) > 1:
            raise SpecError("a comma only separates arguments", column=column, hint="write 1.5, not 1,5")
        return parts[0]

    def number(self) -> Part:
        column = self.peek().column
        text = ""
        while _is_digit(self.peek()) or (self.peek().text == "." and _is_digit(self.peek(1))):
            if self.peek().column != column + len(text):
                raise SpecError("an operator is missing between two numbers", column=self.peek().column)
            text += self.take().text
        following = [self.peek(k) for k in range(3)]
        touching = "".join(t.text for k, t in enumerate(following) if t.column == column + len(text) + k)
        if match := re.match(r"e[-+]?\d", touching):
            readings = Part(f"the number {text}{match[0]}"), Part(f"{text} times {match[0]}")
            raise _two_readings(column, *readings, r"write \cdot 10^{k}, or space the terms")
        return Part(text)

    def atom(self) -> Part:
        token = self.peek()
        if token.text == r"\indicator" or (token.text == "1" and self.peek(1).text == "_"):
            self.take()
            self.skip("_")
            closing = {**_BRACKETS, "{": "}"}.get(self.take().text)
            if closing is None:
                raise SpecError("an indicator needs its condition, in brackets", column=token.column)
            return self.condition(lambda: self.group(closing))
        if _is_digit(token) or (token.text == "." and _is_digit(self.peek(1))):
            return self.number()
        self.join_letters()
        token = self.take()
        if built := self.construction(token):
            return built
        if (function := function_of(token)) and not self.words.known(token.text):
            return self.application(function, token)
        if token.text in ACCENTS:
            return self.named(f"{self.argument().text}_{token.text[1:]}", token)
        if letter := letter_of(token):
            return self.named(letter, token)
        hint = "give the formula of one row" if token.text in (r"\sum", r"\prod") else None
        problem = f"`{token.text}` has no meaning here" if token.text else "the formula ends too soon"
        raise SpecError(problem, column=token.column, hint=hint)

    def construction(self, token: Token) -> Part | None:
        """Read what a bracket, a fraction, a root or an environment opens, if the token is one."""
        match token.text:
            case "{":
                return self.group("}")
            case "(" | "[" | r"\{":
                return self.group(_BRACKETS[token.text])
            case "|" | r"\lvert":
                return call("abs", self.group("|" if token.text == "|" else r"\rvert"))
            case r"\frac":
                return over(self.argument(), self.argument())
            case r"\binom":
                return call("binomial", self.argument(), self.argument())
            case r"\sqrt":
                if self.skip("["):
                    degree = self.group("]")
                    return raised(self.argument(), over(Part("1"), degree))
                return call("sqrt", self.argument())
            case r"\begin":
                return self.cases(token)
        return None

    def join_letters(self) -> None:
        """Make one word of touching letters that spell a declared name, or a function with no backslash."""
        first = self.peek()
        run = ""
        while (token := self.peek(len(run))).column == first.column + len(run):
            if token.is_word or len(token.text) != 1 or not token.text.isalpha():
                break
            run += token.text
        word = Token(run, first.column, is_word=True)
        if len(run) < 2 or not (self.words.known(run) or function_of(word)):
            return
        if all(map(self.words.known, run)):
            remedy = rf"write \mathrm{{{run}}}, or space the letters"
            raise _two_readings(first.column, Part(run), Part("*".join(run)), remedy)
        self.tokens[self.place : self.place + len(run)] = [word]

    def subscript(self) -> str:
        """Read the letters and digits of a name's subscript, if it has one."""
        is_positive_part = "".join(self.peek(k).text for k in range(3)).startswith(("_+", "_{+"))
        if self.peek().text != "_" or is_positive_part:
            return ""
        self.take()
        is_group = self.skip("{")
        text = ""
        while not text or (is_group and not self.skip("}")):
            token = self.take()
            piece = letter_of(token) or token.text.removeprefix("\\")
            if not piece.replace("_", "").isalnum():
                raise SpecError("a subscript takes only letters and digits", column=token.column)
            text += piece
        return text

    def named(self, letter: str, token: Token) -> Part:
        """Read a name, or the call of a function that is written as one letter."""
        if not letter.isidentifier():
            raise SpecError("only a letter takes an accent", column=token.column)
        if letter in BESSEL_LETTERS and not self.words.is_open and (bessel := self.bessel(letter)):
            return bessel
        subscript = self.subscript()
        if [self.peek(k).text for k in range(6)] == list("^{(i)}"):  # the index of a row
            self.place += 6
        name = self.words.name(letter, subscript)
        if name not in CALLED_LETTERS or self.words.known(name) or self.peek().text not in _BRACKETS:
            return Part(name)
        arguments = self.inside(_BRACKETS[self.take().text])
        function = CALLED_LETTERS[name]
        is_condition = arguments[0].binding in (Binding.COMPARISON, Binding.CONNECTIVE)
        if len(arguments) == 1 and name in ("B", "I"):
            return arguments[0] if is_condition else times(Part(name), arguments[0])
        if self.words.is_open and len(arguments) == 1 and name.islower():
            remedy = rf"write \operatorname{{{function}}} for the function, or \cdot for the product"
            raise _two_readings(
                token.column, call(function, *arguments), times(Part(name), arguments[0]), remedy
            )
        return call(function or name, *arguments)

    def bessel(self, letter: str) -> Part | None:
        """Read a Bessel function's order and argument, if these follow and spell no declared name."""
        start = self.place
        if self.skip("_") and (self.peek().text == "{" or _is_digit(self.peek()) or letter_of(self.peek())):
            order = self.argument()
            if not self.words.known(f"{letter}_{order.text.replace('*', '')}") and self.skip("("):
                return call(BESSEL_LETTERS[letter], order, self.group(")"))
        self.place = start
        return None

    def application(self, function: str, token: Token) -> Part:
        """Read the base, the power and the arguments of a named function."""
        base = self.argument() if function == "log" and self.skip("_") else None
        power = self.argument() if self.skip("^") else None

        def applied(*arguments: Part) -> Part:
            value = call(function, *arguments)
            value = over(value, call("log", base)) if base else value
            return raised(value, power) if power else value

        if power and power.text == "-1":
            remedy = r"write the inverse by its name, as \arctan, or use \frac"
            raise _two_readings(
                token.column, Part(f"the inverse of {function}"), Part(f"1/{function}"), remedy
            )
        if self.peek().text == "{" and self.peek(1).text not in _BRACKETS:
            self.take()
            return applied(*self.inside("}"))
        start = self.place
        if self.skip("{"):  # SymPy prints \log{\left(x \right)}
            arguments = self.inside(_BRACKETS[self.take().text])
            if self.skip("}"):
                return applied(*arguments)
            self.place = start + 1
            return applied(*self.inside("}"))
        if self.peek().text in _BRACKETS:
            arguments = self.inside(_BRACKETS[self.take().text])
            if function == "log" and self.skip("^"):
                exponent = self.argument()
                readings = raised(applied(*arguments), exponent), applied(raised(arguments[0], exponent))
                raise _two_readings(token.column, *readings, "add brackets")
            return applied(*arguments)
        argument = self.factor()
        if self.skip("/"):
            after = self.factor()
            readings = applied(over(argument, after)), over(applied(argument), after)
            raise _two_readings(token.column, *readings, "put the argument in brackets")
        if self.has_factor() and not function_of(self.peek()):
            after = self.factor()
            readings = applied(times(argument, after)), times(applied(argument), after)
            raise _two_readings(token.column, *readings, "put the argument in brackets")
        return applied(argument)

    def condition(self, read: Callable[[], Part]) -> Part:
        column = self.peek().column
        part = read()
        if part.binding not in (Binding.COMPARISON, Binding.CONNECTIVE):
            raise SpecError("a comparison is needed here", column=column, hint="as in y = 1")
        return part

    def cases(self, opening: Token) -> Part:
        """Read rows of a value and its condition. The last may have one only if no other case is left."""
        outer = self.in_bars
        self.in_bars = False
        rows: list[tuple[Part, Part | None]] = []
        while not rows or (rows[-1][1] and self.peek().text != r"\end"):
            value = self.sum()
            self.skip(",")
            self.expect("&")
            self.skip("if")
            rows.append((value, None if self.skip("otherwise") else self.condition(self.formula)))
            self.skip(",", ".", ";")
            self.skip(r"\\")
        self.expect(r"\end")
        self.in_bars = outer
        conditions = [condition for _, condition in rows if condition]
        any_holds = " or ".join(f"({condition.text})" for condition in conditions)
        if len(conditions) == len(rows) and not self.words.is_always(any_holds):
            hint = r"end with a case for \text{otherwise}"
            raise SpecError("these cases leave some values out", column=opening.column, hint=hint)
        part = rows[-1][0]
        for (value, _), condition in reversed(list(zip(rows[:-1], conditions, strict=False))):
            part = Part(f"{value.at(Binding.SUM)} if {condition.text} else {part.text}", Binding.CASES)
        return part


def plain_formula(text: str, words: Vocabulary) -> str:
    """Return the plain formula for one in LaTeX, which is given with its dollar signs."""
    if len(text) > limits.MAX_CHARACTERS:
        raise SpecError(f"{len(text)} characters are past the limit of {limits.MAX_CHARACTERS}")
    if control := re.search(r"[\a\b\f\v]|\t(?=ext|au|an|imes|heta|frac)|\r(?=ight|ho)|\n(?=u\b|eq)", text):
        hint = "put LaTeX in single quotes in TOML, and in a raw string in Python"
        raise SpecError("a backslash was read as an escape", column=control.start() + 1, hint=hint)
    reader = _Reader(tokenize(text), words)
    whole = reader.formula()
    reader.expect("")
    if reader.euler_power and reader.uses_error:
        raise reader.euler_power
    return whole.text
