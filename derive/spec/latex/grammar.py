"""Tokens of LaTeX to a plain formula, by recursive descent. Each method reads one level of precedence."""

import re
from collections.abc import Callable
from itertools import takewhile

from derive.errors import SpecError
from derive.spec import limits
from derive.spec.latex.letters import NameReader
from derive.spec.latex.names import (
    ACCENTS,
    BESSEL_LETTERS,
    CALLED_LETTERS,
    INCOMPLETE_GAMMAS,
    INDICATOR_LETTERS,
    Vocabulary,
    function_of,
    letter_of,
)
from derive.spec.latex.parts import Binding, Part, call, over, raised, times
from derive.spec.latex.refusals import meaningless, refuse_surroundings, two_readings
from derive.spec.latex.tokens import BRACKETS, RELATIONS, Token, tokenize, with_depths

_NO_FACTORS = (
    *("", "+", "-", "*", "/", ",", "&", "}", r"\\", r"\end", r"\rvert", r"\over", r"\choose"),
    *("if", "otherwise", "and", "or", *BRACKETS.values(), *RELATIONS),
)
_OPENINGS = (*BRACKETS, "{", "|", r"\lvert", r"\begin")
_CLOSINGS = (*BRACKETS.values(), "}", r"\rvert")
_NORMS = ("1", "2", r"\infty")  # of one number, each is its absolute value
_SUBSCRIPTS = r"a name takes one of letters and digits, (x)_+ is \max(0, x), and any norm of a number is |x|"
_NAME = re.compile(r"\b[^\W\d]\w*\b(?!\()")


class _Reader(NameReader):
    """Reads one formula."""

    def __init__(self, tokens: list[Token], words: Vocabulary) -> None:
        super().__init__(tokens, words)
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
        while self.peek().text in RELATIONS:
            text += f" {self.take().text} {self.sum().at(Binding.SUM)}"
            part = Part(text, Binding.COMPARISON)
        return part

    def sum(self) -> Part:
        part = self.signed(self.product)
        while self.peek().text in ("+", "-"):
            sign = self.take()
            term = self.signed(self.product)
            self.refuse_stock_letter(part, sign, term)
            part = Part(f"{part.at(Binding.SUM)} {sign.text} {term.at(Binding.PRODUCT)}", Binding.SUM)
        return part

    def refuse_stock_letter(self, left: Part, sign: Token, right: Part) -> None:
        """Refuse a last term that papers use for something else than it would be here."""
        if (left.text, sign.text, right.text) == ("1", "-", "pi"):
            remedy = r"give a probability another letter, or a subscript, as in \pi_0"
            raise two_readings(sign.column, "1 less a probability", "1 - 3.14...", remedy)
        is_new = self.words.is_open and not self.words.known(right.text)
        if is_new and right.text in ("epsilon", "epsilon_i") and not self.peek().text:
            remedy = "leave the noise out, since the `family` states it, or declare the coefficient"
            raise two_readings(sign.column, "the noise", "a coefficient", remedy)

    def signed(self, read: Callable[[], Part]) -> Part:
        if self.skip("-"):
            return Part(f"-{read().at(Binding.PRODUCT)}", Binding.SUM)
        self.skip("+")
        return read()

    def has_factor(self) -> bool:
        """Tell whether a factor follows with no operator."""
        token = self.peek()
        if token.text == ".":  # a full stop, unless it begins a number
            return self.peek(1).is_digit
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
                    raise two_readings(column, *readings, r"use \frac, or brackets")
                part = over(part, bottom)
            elif self.skip("*"):
                part = times(part, self.signed(self.factor))
            elif self.has_factor():
                is_bracketed = self.peek().text == "("
                after = self.factor()
                if is_bracketed and re.fullmatch(r"[\d.]+", after.text) and not self.peek().text:
                    raise two_readings(
                        column, "a factor", "the equation's number", r"leave it out, or write \cdot"
                    )
                if re.fullmatch(r"\d+", part.text) and re.fullmatch(r"\d+/\d+", after.text):
                    mixed = Part(f"{part.text} + {after.text}")
                    raise two_readings(column, times(part, after), mixed, r"write \cdot or +")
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
            elif sign := self.sign_script():
                part = self.positive_part(part, sign, first)
            elif self.skip("^"):
                part = raised(part, self.exponent(part))
            elif not (self.peek(-1).text in ("|", r"\rvert") and any(map(self.skip_script, _NORMS))):
                raise SpecError("this subscript has no meaning", column=self.peek().column, hint=_SUBSCRIPTS)
        self.depth -= 1
        return part

    def sign_script(self) -> str | None:
        """Pass a subscript or a superscript that is just + or -, and return it. That of x^-1 is not."""
        is_exponent = self.peek().text == "^" and self.peek(2).is_digit
        return None if is_exponent else next(filter(self.skip_script, "+-"), None)

    def positive_part(self, part: Part, sign: str, first: Token) -> Part:
        """Return the value of x_+. Refuse x_-, and a parameter's k_+, which is more likely a name."""
        if letter_of(first) and part.text.isidentifier() and part.text not in self.words.by_row:
            remedy = rf"give the name a subscript of letters, as in k_{{on}}, or write \max(0, {part.text})"
            raise two_readings(first.column, "a name", f"a part of {part.text} by its sign", remedy)
        if sign == "-":
            readings = f"max(0, -{part.at(Binding.ATOM)})", call("min", Part("0"), part)
            raise two_readings(first.column, *readings, r"write it with \max or \min")
        return call("max", Part("0"), part)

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
        if token.is_digit and (self.peek().is_digit or self.peek().text == "."):
            rest = self.number()
            readings = raised(base, Part(token.text + rest.text)), times(raised(base, exponent), rest)
            raise two_readings(token.column, *readings, "put the exponent in braces")
        if self.peek().text == "^":
            raise SpecError("a second exponent needs braces", column=self.peek().column)
        return exponent

    def after_e(self, token: Token) -> Part:
        """Read `e` with its exponent: Euler's number, or the error of a loss or a noise."""
        e = Part("e")
        is_error = "e" in self.words.by_row
        is_raised = self.peek().text == "^" and not {"+", "-"} & {self.peek(1).text}
        if token.is_word or not self.words.known("e"):
            return call("exp", self.exponent(e)) if self.skip("^") else self.lone_e(token)
        if not is_error or not is_raised:
            self.uses_error |= is_error
            return e
        self.take()
        exponent = self.exponent(e)
        names = set(_NAME.findall(exponent.text)) - {"pi"}
        if not names and not exponent.text.startswith("-"):
            self.uses_error = True
            return raised(e, exponent)
        error_power = f"the error to the power {exponent.text}"
        remedy = r"write \exp(x) for Euler's number, and (e)^{x} for a power of the error"
        self.euler_power = two_readings(token.column, call("exp", exponent), error_power, remedy)
        if not names & {*self.words.by_row}:
            raise self.euler_power
        return call("exp", exponent)

    def lone_e(self, token: Token) -> Part:
        """Read an `e` that is not declared and has no exponent. Curves name their fifth coefficient so."""
        if self.words.is_open and not token.is_word:
            remedy = r"write \mathrm{e} for the number, or declare `e` under [parameters]"
            raise two_readings(token.column, "Euler's number", "a coefficient", remedy)
        return call("exp", Part("1"))

    def argument(self) -> Part:
        """Read what TeX takes as one argument: a group in braces, or one token."""
        token = self.peek()
        if token.is_digit:
            return Part(self.take().text)
        if letter := letter_of(token):
            self.take()
            name = self.words.name(letter)
            self.uses_error |= name == "e"
            return Part(name) if name != "e" or self.words.known("e") else self.lone_e(token)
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
            hint = "write 1.5, not 1,5; write a function of your own out, and a range as a comparison"
            raise SpecError(
                "a comma only separates the arguments of a known function", column=column, hint=hint
            )
        return parts[0]

    def number(self) -> Part:
        column = self.peek().column
        text = ""
        while self.peek().is_digit or (self.peek().text == "." and self.peek(1).is_digit):
            if self.peek().column != column + len(text):
                raise SpecError("an operator is missing between two numbers", column=self.peek().column)
            text += self.take().text
        following = [self.peek(k) for k in range(3)]
        touching = "".join(t.text for k, t in enumerate(following) if t.column == column + len(text) + k)
        if match := re.match(r"e[-+]?\d", touching):
            readings = f"the number {text}{match[0]}", f"{text} times {match[0]}"
            raise two_readings(column, *readings, r"write \cdot 10^{k}, or space the terms")
        return Part(text)

    def is_indicator(self) -> bool:
        """Tell whether an indicator comes next: a bold 1, or a 1, I or chi with a condition below it."""
        token = self.peek()
        is_set = self.peek(1).text == "_" and any(each.text in RELATIONS for each in self.group_at(2))
        return token.text == r"\indicator" or (is_set and token.text in INDICATOR_LETTERS)

    def atom(self) -> Part:
        token = self.peek()
        if self.is_indicator():
            self.take()
            self.skip("_")
            closing = {**BRACKETS, "{": "}"}.get(self.take().text)
            if closing is None:
                raise SpecError("an indicator needs its condition, in brackets", column=token.column)
            return self.condition(lambda: self.group(closing))
        if token.is_digit or (token.text == "." and self.peek(1).is_digit):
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
        raise meaningless(token)

    def construction(self, token: Token) -> Part | None:
        """Read what a bracket, a fraction, a root or an environment opens, if the token is one."""
        match token.text:
            case "{":
                return self.braced(token)
            case "(" | "[" | r"\{":
                return self.group(BRACKETS[token.text])
            case "|":
                return self.between_bars()
            case r"\lvert":
                return call("abs", self.group(r"\rvert"))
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

    def between_bars(self) -> Part:
        """Read an absolute value in plain bars. Refuse a second bar that could open one too: |a|b|c|."""
        part = call("abs", self.group("|"))
        level = takewhile(lambda each: each[1] >= 0, with_depths(self.tokens[self.place :]))
        rest = [token.text for token, depth in level if depth == 0]
        between = rest[: rest.index("|")] if "|" in rest else []
        is_value = (
            between
            and not {*between} & {*RELATIONS, "&", ",", r"\\"}
            and between[-1] not in ("+", "-", "*", "/")
        )
        if self.has_factor() and is_value and not function_of(self.peek()):
            remedy = r"write \left| and \right|"
            raise two_readings(self.peek(-1).column, "a bar that closes", "one that opens", remedy)
        return part

    def braced(self, opening: Token) -> Part:
        """Read a group in bare braces. They do not print, so they must not do the work of brackets."""
        before = self.peek(-2).text if self.place > 1 else ""
        part = self.group("}")
        is_factor = (
            before in ("-", "*", "/") or before not in (*_NO_FACTORS, *_OPENINGS) or before in _CLOSINGS
        )
        is_factor |= self.has_factor() or self.peek().text in ("*", "/")
        if is_factor and part.binding == Binding.SUM and re.search(" [-+] ", part.text):
            readings = f"({part.text}) as one factor", "its terms apart, as it prints"
            raise two_readings(opening.column, *readings, "use brackets")
        return part

    def named(self, letter: str, token: Token) -> Part:
        """Read a name, or the call of a function that is written as one letter."""
        if not letter.isidentifier():
            raise SpecError("only a letter takes an accent", column=token.column)
        if letter in BESSEL_LETTERS and not self.words.is_open and (bessel := self.bessel(letter)):
            return bessel
        if letter in INCOMPLETE_GAMMAS and self.has_two_arguments():
            arguments = self.inside(BRACKETS[self.take().text])
            return times(call(INCOMPLETE_GAMMAS[letter], *arguments), call("gamma", arguments[0]))
        ahead = 1 + len(self.group_at(1)) if self.peek().text == "^" else 0
        ahead += self.peek(ahead).text == "{"
        if letter in CALLED_LETTERS and not self.words.known(letter) and self.peek(ahead).text in BRACKETS:
            return self.called_letter(letter, token)
        is_new_word = token.is_word and self.words.is_open and not self.words.known(letter)
        is_called = is_new_word and self.peek(ahead).text == "("
        name = self.name(letter, token)
        ahead = 1 + len(self.group_at(1)) if self.peek().text == "^" else 0
        opening, inner, closing, after = (self.peek(ahead + k) for k in range(4))
        if opening.text == "(" and letter_of(inner) and closing.text == ")":
            is_called = after.text not in ("^", "_", "!")  # nothing else needs brackets round a letter
        if is_called:
            remedy = r"write the function out, or \cdot for the product"
            raise two_readings(token.column, f"a function `{name}`", f"`{name}` times the bracket", remedy)
        return Part(name)

    def has_two_arguments(self) -> bool:
        """Tell whether a bracket follows that has a comma of its own."""
        marks = ((token.text, depth) for token, depth in with_depths(self.group_at(0)))
        return self.peek().text in BRACKETS and (",", 1) in marks

    def called_letter(self, letter: str, token: Token) -> Part:
        """Read one of CALLED_LETTERS that is not declared, before a bracket."""
        if letter == "I" and any(each.text in RELATIONS for each in self.group_at(0)):
            return self.condition(self.atom)
        if letter == "I" or (letter == "B" and not self.has_two_arguments()):
            return Part(letter)
        function = CALLED_LETTERS[letter]
        value = self.application(function, token)
        if self.words.is_open:
            self.note_spelling(letter, "as a function", token)
        if self.words.is_open and letter.islower():
            remedy = rf"write \operatorname{{{function}}} for the function, or \cdot for the product"
            raise two_readings(token.column, value, f"`{letter}` times the bracket", remedy)
        return value

    def bessel(self, letter: str) -> Part | None:
        """Read a Bessel function's order and argument, if these follow and spell no declared name."""
        start = self.place
        if self.skip("_") and (self.peek().text == "{" or self.peek().is_digit or letter_of(self.peek())):
            if self.peek(1).text in BRACKETS and self.peek().text == "{":
                remedy = "write an indicator with its condition, as in I(y = 0)"
                raise two_readings(self.peek().column, "a set", "a Bessel function's order", remedy)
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
            remedy = r"write the inverse by its name, as \arctan, or as a formula; or use \frac"
            raise two_readings(token.column, f"the inverse of {function}", f"1/{function}", remedy)
        if self.peek().text in (*BRACKETS, "{"):
            return self.enclosed_arguments(applied, function, token)
        argument = self.factor()
        if self.skip("/"):
            after = self.factor()
            readings = applied(over(argument, after)), over(applied(argument), after)
            raise two_readings(token.column, *readings, "put the argument in brackets")
        following = function_of(self.peek())  # sin x cos x is a product, but log c exp(x) is seldom one
        if self.has_factor() and (not following or (function, following) == ("log", "exp")):
            after = self.factor()
            readings = applied(times(argument, after)), times(applied(argument), after)
            raise two_readings(token.column, *readings, "put the argument in brackets")
        return applied(argument)

    def enclosed_arguments(self, applied: Callable[..., Part], function: str, token: Token) -> Part:
        """Read a function's arguments in brackets or braces, and refuse a script that may be theirs."""
        is_wrapped = self.peek().text == "{" and len(self.group_at(0)) == len(self.group_at(1)) + 2
        is_wrapped &= self.peek(1).text in BRACKETS  # SymPy prints \log{\left(x \right)}^{2}
        self.place += is_wrapped
        closing = BRACKETS.get(self.take().text, "}")
        arguments = self.inside(closing)
        if is_wrapped:
            self.expect("}")
        elif self.peek().text in ("^", "!") and (function == "log" or closing == "}"):
            whole = applied(*arguments)
            first = arguments[0]
            if self.take().text == "!":
                readings = call("factorial", whole), applied(call("factorial", first))
            else:
                exponent = self.argument()
                readings = raised(whole, exponent), applied(raised(first, exponent))
            raise two_readings(token.column, *readings, "add brackets")
        return applied(*arguments)

    def condition(self, read: Callable[[], Part]) -> Part:
        column = self.peek().column
        part = read()
        if part.binding not in (Binding.COMPARISON, Binding.CONNECTIVE):
            raise SpecError(
                "a comparison is needed here", column=column, hint=r"as in y = 1, or y = 1 \lor y = 2"
            )
        return part

    def conditions(self) -> Part:
        """Read those of one case. A comma is an `and` between conditions on different names."""
        part = self.formula()
        while self.peek().text == "," and self.peek(1).text not in (r"\\", r"\end"):
            comma = self.take()
            sides = [part.at(Binding.COMPARISON), self.condition(self.formula).at(Binding.COMPARISON)]
            if set(_NAME.findall(sides[0])) & set(_NAME.findall(sides[1])) - {"and"}:
                raise two_readings(
                    comma.column, " and ".join(sides), " or ".join(sides), r"use \land or \lor"
                )
            part = Part(" and ".join(sides), Binding.CONNECTIVE)
        return part

    def cases(self, opening: Token) -> Part:
        """Read rows of a value and its condition. The last may have one only if no other case is left."""
        outer = self.in_bars
        self.in_bars = False
        rows: list[tuple[Part, Part | None]] = []
        while not rows or (rows[-1][1] and self.peek().text != r"\end"):
            self.skip("&")
            value = self.sum()
            self.skip(",")
            self.expect("&", "each case is a value, then & and its condition")
            while self.skip("&", ",", ":", "if"):
                pass
            rows.append((value, None if self.skip("otherwise") else self.conditions()))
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
    tokens = tokenize(text)
    refuse_surroundings(tokens)
    reader = _Reader(tokens, words)
    whole = reader.formula()
    reader.expect("")
    if reader.euler_power and reader.uses_error:
        raise reader.euler_power
    return whole.text
