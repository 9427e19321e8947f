"""Tokens to a syntax tree. Python's parser settles precedence, and an allow-list admits its nodes.

Python never sees the user's text: every name and number reaches it as a placeholder.
"""

import ast
import unicodedata
from bisect import bisect_right
from collections.abc import Collection
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import accumulate, islice, pairwise

from derive.errors import SpecError, did_you_mean
from derive.spec import limits
from derive.spec.functions import ALIASES, FUNCTIONS
from derive.spec.hints import unknown_name_hint
from derive.spec.syntax import Kind, Node
from derive.spec.tokens import Token, tokenize

_OPERATORS: dict[type, Kind] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^"}
_COMPARISONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}
_CHAINS = {"+": "+", "-": "+", "*": "*", "/": "*"}
_EXP_HINT = "write exp(x) for e^x"
_SHORTHANDS = {"where": 3, "clip": 3, "relu": 1}  # read as cases, max and min; with their arities
_ARITIES = {1: "one argument", 2: "two arguments", 3: "three arguments", None: "two or more arguments"}


def spelled_out(name: str) -> str:
    """Return a name with a leading Greek letter spelled out: σ and sigma are one parameter."""
    words = unicodedata.name(name[0], "").split()
    if len(words) != 4 or words[0] != "GREEK" or words[2] != "LETTER":
        return name
    letter = words[3].lower().replace("lamda", "lambda")
    return (letter.capitalize() if words[1] == "CAPITAL" else letter) + name[1:]


def exact_number(text: str) -> Fraction:
    """Return the rational that a decimal numeral spells."""
    try:
        decimal = Decimal(text)
        if abs(decimal.adjusted()) <= limits.MAX_DIGITS and len(text) <= limits.MAX_DIGITS:
            return Fraction(decimal)
    except InvalidOperation:  # an exponent past even Decimal's range
        pass
    raise SpecError(f"this number is past the limit of {limits.MAX_DIGITS} digits")


class _Reader:
    """Turns the allowed nodes of Python's tree into ours."""

    def __init__(self, tokens: list[Token], names: Collection[str], key: str) -> None:
        self.tokens = tokens
        self.names = names
        self.key = key
        pieces = ["v" if t.kind in ("name", "number") else t.text.replace("^", "**") for t in tokens]
        self.source = " ".join(pieces)
        self.starts = list(accumulate((len(piece) + 1 for piece in pieces), initial=0))[:-1]

    def token_at(self, offset: int) -> Token:
        return self.tokens[bisect_right(self.starts, offset) - 1]

    def read(self, node: ast.expr) -> Node:
        token = self.token_at(node.col_offset)
        column = token.column
        match node:
            case ast.Name():
                return self.leaf(token)
            case ast.BinOp() if type(node.op) in _OPERATORS:
                return Node(_OPERATORS[type(node.op)], column, (self.read(node.left), self.read(node.right)))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.read(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return Node("negative", column, (self.read(node.operand),))
            case ast.UnaryOp(op=ast.Not()):
                return Node("not", column, (self.read(node.operand),))
            case ast.BoolOp():
                kind: Kind = "and" if isinstance(node.op, ast.And) else "or"
                return Node(kind, column, tuple(map(self.read, node.values)))
            case ast.Compare():
                sides = pairwise(map(self.read, [node.left, *node.comparators]))
                links = [
                    Node("compare", column, pair, _COMPARISONS[type(op)])
                    for op, pair in zip(node.ops, sides, strict=True)
                ]
                return links[0] if len(links) == 1 else Node("and", column, tuple(links))
            case ast.IfExp():
                return Node("if", column, tuple(map(self.read, (node.test, node.body, node.orelse))))
            case ast.Call(func=ast.Name(), keywords=[]):
                return self.call(self.token_at(node.func.col_offset), node.args)
            case ast.Tuple(elts=[_, second, *_]):
                column = self.token_at(second.col_offset - 2).column
                raise SpecError("a comma only separates arguments", column=column, hint="write 1.5, not 1,5")
        raise SpecError("this is not part of a formula", column=column)

    def leaf(self, token: Token) -> Node:
        text, column = token.text, token.column
        if token.kind == "number":
            try:
                return Node("number", column, text=text, value=exact_number(text))
            except SpecError as error:
                error.column = column
                raise
        if text in self.names:
            return Node("name", column, text=text)
        if spelled_out(text) == "pi":
            return Node("pi", column)
        for name in self.names:
            if spelled_out(name) == spelled_out(text):
                return Node("name", column, text=name)
        raise SpecError(f"unknown name `{text}`", column=column, hint=self.name_hint(token))

    def name_hint(self, token: Token) -> str:
        following = self.tokens[self.tokens.index(token) + 1 :]
        if token.text in ("e", "E") and following and following[0].text in ("^", "**"):
            return _EXP_HINT
        return unknown_name_hint(token.text, self.key, self.names, {other.text for other in self.tokens})

    def call(self, token: Token, arguments: list[ast.expr]) -> Node:
        name = ALIASES.get(token.text, token.text)
        column = token.column
        arities = {known: function.arity for known, function in FUNCTIONS.items()} | _SHORTHANDS
        if name not in arities:
            hint = did_you_mean(name, arities) or f"the functions are {', '.join(arities)}"
            if name in self.names or spelled_out(name) == "pi":
                hint = f"write {name}*(...) to multiply"
            raise SpecError(f"unknown function `{name}`", column=column, hint=hint)
        arity = arities[name]
        optional = FUNCTIONS[name].optional if name in FUNCTIONS else 0
        if not arity - optional <= len(arguments) <= arity if arity else len(arguments) < 2:
            raise SpecError(f"`{token.text}` takes {_ARITIES[arity]}, not {len(arguments)}", column=column)
        values = tuple(map(self.read, arguments))
        if name == "where":
            return Node("if", column, values)
        if name == "relu":
            return Node("call", column, (Node("number", column, text="0"), *values), "max")
        if name == "clip":
            return Node("call", column, (Node("call", column, values[:2], "max"), values[2]), "min")
        return Node("call", column, values, name)


def _check_depth(node: Node, depth: int = 1) -> None:
    if depth > limits.MAX_DEPTH:
        raise SpecError(f"nested past the limit of {limits.MAX_DEPTH} levels", column=node.column)
    for argument in node.args:
        chained = node.kind in _CHAINS and _CHAINS[node.kind] == _CHAINS.get(argument.kind)
        _check_depth(argument, depth if chained else depth + 1)


def _check_cases(tree: Node) -> None:
    switches = [node for node in tree.walk() if node.text in ("abs", "sign", "min", "max") and node.args]
    cases = sum(max(1, len(node.args) - 1) for node in switches)
    cases += sum(1 for node in tree.walk() if node.kind == "compare")
    if cases > limits.MAX_CASES:
        raise SpecError(
            f"{cases} comparisons, abs, sign, min and max are past the limit of {limits.MAX_CASES}"
        )


def check_written_out(tree: Node) -> None:
    """Refuse a formula that is past a limit once its definitions stand in it."""
    try:
        if next(islice(tree.walk(), limits.MAX_OPERATIONS, None), None):
            raise SpecError(f"it is past the limit of {limits.MAX_OPERATIONS} numbers, names and operators")
        _check_depth(tree)
        _check_cases(tree)
    except SpecError as error:
        raise SpecError(f"with its definitions written out, {error.problem}") from None


def refuse_euler_power(tree: Node) -> None:
    """Where `e` is the error, refuse e^(... e ...), which can only have been meant as exp."""
    for node in tree.walk():
        if node.kind == "^" and node.args[0].text == "e" and node.args[1].names() & {"e", "y", "mu"}:
            raise SpecError("`e` is the error here, not Euler's number", column=node.column, hint=_EXP_HINT)


def parse(text: str, names: Collection[str], key: str = "") -> Node:
    """Return the syntax tree of a formula in the given names. Its key in the spec improves the hints."""
    if len(text) > limits.MAX_CHARACTERS:
        raise SpecError(f"{len(text)} characters are past the limit of {limits.MAX_CHARACTERS}")
    tokens = tokenize(text)
    if not tokens:
        raise SpecError("the formula is empty")
    size = sum(1 for token in tokens if token.text not in "(),")
    if size > limits.MAX_OPERATIONS:
        raise SpecError(f"{size} numbers, names and operators are past the limit of {limits.MAX_OPERATIONS}")
    steps = ({"(": 1, ")": -1}.get(token.text, 0) for token in tokens)
    for token, depth in zip(tokens, accumulate(steps), strict=True):
        if depth > limits.MAX_DEPTH:
            raise SpecError(f"nested past the limit of {limits.MAX_DEPTH} levels", column=token.column)
    reader = _Reader(tokens, names, key)
    try:
        body = ast.parse(reader.source, mode="eval").body
    except SyntaxError as error:
        token = reader.token_at(error.offset - 1) if error.offset else tokens[-1]
        words = {token.text for token in tokens}
        hint = "write `a if condition else b`" if words & {"if", "else"} else None
        raise SpecError(
            f"cannot read the formula at `{token.text}`", column=token.column, hint=hint
        ) from None
    tree = reader.read(body)
    _check_depth(tree)
    _check_cases(tree)
    return tree
