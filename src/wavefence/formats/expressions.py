"""Symbols, and integer expressions with GNU as's precedence, as llvm-mc evaluates them."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.isa.constants import signed

_LEXEME: Final = re.compile(
    r"""[A-Za-z_$][\w.$@]*|0[xX][\w.]*(?:(?<=[pP])[-+]\d+)?|\.?\d[\w.]*(?:(?<=[eE])[-+]\d+)?|\.[\w.$@]*"""
    r"""|"(?:[^"\\]|\\.)*"[\w@]*|'(?:[^\\]|\\.)'|<<|>>|<>|[<>=!]=|&&|\|\||::|\S""",
    re.ASCII,
)
_PRECEDENCE: Final = {
    "||": 1, "&&": 2,
    "==": 3, "!=": 3, "<>": 3, "<": 3, "<=": 3, ">": 3, ">=": 3,
    "+": 4, "-": 4,
    "|": 5, "&": 5, "^": 5, "!": 5,
    "*": 6, "/": 6, "%": 6, "<<": 6, ">>": 6,
}  # fmt: skip
_ESCAPES: Final = {"n": 10, "t": 9, "r": 13, "b": 8, "f": 12}
_DEEPEST: Final = 100
_DEEPEST_ALIAS: Final = 3
_LONGEST_ALIAS: Final = 100
_ALL_BITS: Final = (1 << 64) - 1
END: Final = ""


def is_name(lexeme: str) -> bool:
    first = lexeme[:1]
    if first == ".":
        return not lexeme[1:2].isdigit()
    return (first.isalpha() and first.isascii()) or first == "_" or first == "$" or lexeme.count('"') > 1


def is_real(lexeme: str) -> bool:
    if not lexeme[:1].isdigit():
        return lexeme[:1] == "." and lexeme[1:2].isdigit()
    return "." in lexeme or ("p" if lexeme[1:2] in ("x", "X") else "e") in lexeme.lower()


def read_integer(lexeme: str) -> int:
    digits = lexeme.rstrip("uUlL").replace("_", "?")  # which Python would let through
    try:
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
    except ValueError:
        raise InputError(f"'{lexeme}' is not an integer") from None
    if value >> 62:
        if value >> 64:
            raise InputError(f"{lexeme} does not fit in 64 bits")
        return signed(value, 64)
    return value


def symbol_names(text: str) -> list[str]:
    """The symbols that an expression uses, each with its `@rel32` or the like."""
    lexemes: list[str] = [*_LEXEME.findall(text), END]
    return [
        each for at, each in enumerate(lexemes) if is_name(each) and each != "." and lexemes[at + 1] != "("
    ]


class Symbols:
    """What `.set`, `.equ`, `=` and `--defsym` have defined so far."""

    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        self.deferred: dict[str, str] = {}  # expressions over labels, or over symbols yet to come
        self.version = 0  # grows whenever an answer given earlier may have become wrong
        self.lookups = 0  # how often a value has been asked for
        self._looked_up: set[str] = set()
        self._resolved: dict[str, int | None] = {}  # values of deferred symbols, cached until one changes

    def set_value(self, name: str, value: int) -> None:
        if self.values.get(name) != value:
            self._invalidate(name)
            self.values[name] = value

    def define(self, name: str, expression: str) -> None:
        scanner = Scanner(expression, self)
        value = scanner.expression()
        scanner.expect(END)
        if scanner.is_known:
            self.set_value(name, value)
        else:
            self.forget(name)
            self.deferred[name] = expression

    def forget(self, name: str) -> None:
        self._invalidate(name)
        self.values.pop(name, None)
        self.deferred.pop(name, None)

    def _invalidate(self, name: str) -> None:
        self._resolved.clear()
        if name in self._looked_up:
            self._looked_up.clear()
            self.version += 1

    def substituted(self, expression: str, depth: int = 0) -> str:
        """The expression with each symbol replaced by its definition, so that only labels are left."""
        parts: list[str] = []
        for lexeme in _LEXEME.findall(expression):
            if lexeme in self.values:
                parts.append(str(self.values[lexeme]))
            elif lexeme in self.deferred and depth < _DEEPEST_ALIAS and len(expression) < _LONGEST_ALIAS:
                parts.append(f"({self.substituted(self.deferred[lexeme], depth + 1)})")
            else:
                parts.append(lexeme)
        return "".join(parts)

    def value_of(self, name: str, depth: int = 0) -> int | None:
        self.lookups += 1
        self._looked_up.add(name)
        value = self.values.get(name)
        if value is not None or name not in self.deferred or depth > _DEEPEST // 2:
            return value
        if name not in self._resolved:
            self._resolved[name] = None  # so that one defined by itself is unknown
            scanner = Scanner(self.deferred[name], self, depth + 1)
            value = scanner.expression()
            self._resolved[name] = value if scanner.is_known else None
        return self._resolved[name]


def _compare(operator: str, left: int, right: int) -> bool:
    if operator in ("!=", "<>"):
        return left != right
    return ("=" if left == right else "<" if left < right else ">") in operator


def _divide(operator: str, left: int, right: int) -> int:
    if not right:
        raise InputError("division by zero")
    quotient = abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return quotient if operator == "/" else left - quotient * right


def _apply(operator: str, left: int, right: int) -> int:
    if operator == "+":
        return left + right
    if operator == "-":
        return left - right
    if operator == "*":
        return left * right
    if operator == "<<":
        return left << (right & 63)
    if operator == ">>":
        return (left & _ALL_BITS) >> (right & 63)
    if operator in ("/", "%"):
        return _divide(operator, left, right)
    if operator in ("|", "!"):
        return left | (right if operator == "|" else ~right)
    if operator in ("&", "^"):
        return left & right if operator == "&" else left ^ right
    if operator in ("&&", "||"):
        return int(bool(left and right) if operator == "&&" else bool(left or right))
    return -int(_compare(operator, left, right))  # true is -1


class Scanner:
    """A cursor over the lexemes of a text, which evaluates expressions by precedence climbing."""

    def __init__(self, text: str, symbols: Symbols, depth: int = 0) -> None:
        self.lexemes: list[str] = _LEXEME.findall(text)
        self.lexemes.append(END)
        self.at = 0
        self.is_known = True  # false once an expression has used something that has no value
        self._symbols = symbols
        self._depth = depth

    def peek(self, ahead: int = 0) -> str:
        at = self.at + ahead
        return self.lexemes[at] if at < len(self.lexemes) else END

    def take(self) -> str:
        lexeme = self.lexemes[self.at]
        if lexeme:
            self.at += 1
        return lexeme

    def skip(self, lexeme: str) -> bool:
        if self.lexemes[self.at] != lexeme:
            return False
        self.take()
        return True

    def expect(self, lexeme: str) -> None:
        if not self.skip(lexeme):
            raise self.unexpected(f"'{lexeme}'" if lexeme else "nothing more")

    def unexpected(self, wanted: str) -> InputError:
        found = self.peek()
        return InputError(f"expected {wanted}, not '{found[:40]}'" if found else f"expected {wanted}")

    def text_from(self, start: int) -> str:
        return "".join(self.lexemes[start : self.at])

    def integer(self) -> int:
        """An expression that must have a value here."""
        start = self.at
        self.is_known = True
        value = self.expression()
        if not self.is_known:
            names = symbol_names(self.text_from(start))
            unknown = [name for name in names if self._symbols.value_of(name) is None]
            if unknown and unknown[0] not in self._symbols.deferred:
                raise InputError(f"undefined symbol '{unknown[0]}'")
            raise InputError(f"'{self.text_from(start)}' has no constant value here")
        return value

    def integer_in(self, lowest: int, highest: int, what: str) -> int:
        value = self.integer()
        if not lowest <= value <= highest:
            raise InputError(f"{what} must be from {lowest} to {highest}, not {value}")
        return value

    def expression(self, min_precedence: int = 1) -> int:
        """Evaluates operators of at least this precedence. The value is valid only if `is_known` holds."""
        left = self.primary()
        while True:
            operator = self.lexemes[self.at]
            precedence = _PRECEDENCE.get(operator, 0)
            if precedence < min_precedence:
                return left
            self.at += 1
            right = self.expression(precedence + 1)
            left = _apply(operator, left, right) if self.is_known else 0
            if not -0x4000_0000 < left < 0x4000_0000:
                left = signed(left, 64)

    def primary(self) -> int:
        lexeme = self.lexemes[self.at]
        if lexeme[:1].isdigit() and lexeme.isascii():
            self.at += 1
            return read_integer(lexeme)
        if is_name(lexeme) and self.peek(1) != "(":
            self.at += 1
            value = self._symbols.value_of(lexeme, self._depth)
            if value is None:
                self.is_known = False
                return 0
            return value
        self._depth += 1
        if self._depth > _DEEPEST:
            raise InputError(f"this expression nests more than {_DEEPEST} deep")
        value = self._nested(lexeme)
        self._depth -= 1
        return value

    def _nested(self, lexeme: str) -> int:
        if lexeme in ("(", "["):
            self.at += 1
            value = self.expression()
            self.expect(")" if lexeme == "(" else "]")
            return value
        if lexeme in ("-", "+", "~", "!"):
            self.at += 1
            value = self.primary()
            return {"-": -value, "+": value, "~": ~value, "!": int(not value)}[lexeme]
        if len(lexeme) > 2 and lexeme[0] == "'":
            self.at += 1
            return _ESCAPES.get(lexeme[2], ord(lexeme[2])) if lexeme[1] == "\\" else ord(lexeme[1])
        if is_name(lexeme):
            self.at += 2
            return self._call(lexeme)
        raise self.unexpected("a number or a symbol")

    def _call(self, function: str) -> int:
        """Evaluates `max` and `or`. Others, such as `alignto`, only size resources and stay unknown."""
        values = [self.expression()]
        while self.skip(","):
            values.append(self.expression())
        self.expect(")")
        if function == "max":
            return max(values)
        self.is_known &= function == "or"
        result = 0
        for value in values:
            result |= value
        return result
