"""Reads the text of an assumption: after `wavefence: assume`, or in a setting."""

import re
from collections.abc import Callable
from itertools import pairwise
from typing import Final

from wavefence.errors import InputError
from wavefence.ir.assumption import Assumption
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import SIGN, WORD, Formula
from wavefence.isa.registers import SGPR, file_size, numbered
from wavefence.values.formulas import parse

_NUMBER: Final = r"-?(?:0[xX][0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19})"
_MASKED: Final = rf"(.+?)(?:\s*([%&])\s*({_NUMBER}))?"
_INDEX: Final = r"[0-9]{1,9}"
_REGISTER: Final = rf"s(?:{_INDEX}|\[[^\[\]:]+\])"
_ARGUMENT: Final = r"arg\[\s*(0[xX][0-9a-fA-F]{1,8}|0|[1-9][0-9]{0,8})\s*\]|[A-Za-z_][\w.$ ]*"
_RELATION: Final = r"\s*(<=|>=|==|!=|<|>)\s*(?![^\[]*\])"
_REASON: Final = r"\s*(?::(?![^\[]*\])|\s--\s|\s\((?![^\[]*\])|,?\s(?:because|since|as)\s).*"
# In postfix. `<` stands for the signed or the unsigned comparison.
_ROWS: Final = {
    "==": "a b ==",
    "!=": "a b == !",
    "<": "a b <",
    ">": "b a <",
    "<=": "b a < !",
    ">=": "a b < !",
}


def _number(text: str) -> int:
    value = int(text, 0)
    if not -SIGN <= value <= WORD:
        raise InputError(f"{text} does not fit a 32-bit register")
    return value


def _constant(value: int) -> Formula:
    return Formula(op.CONSTANT, value & WORD, [])


class Comparand:
    """One side of a comparison: a number, or the bits `mask` of what `name` stands for."""

    def __init__(self, text: str) -> None:
        self.name = ""
        self.number = 0
        self.mask = WORD
        parts = re.fullmatch(_MASKED, text, re.DOTALL)
        if parts is None or re.fullmatch(_NUMBER, text):
            self.number = _number(text)
            return
        self.name = parts[1]
        if parts[2]:
            mask = _number(parts[3]) - (parts[2] == "%")
            if parts[2] == "%" and (mask < 0 or mask & mask + 1):
                raise InputError(f"the modulus in '{text}' must be a power of two")
            self.mask = mask & WORD

    def formula(self, value_of: Callable[[str], Formula]) -> Formula:
        if not self.name:
            return _constant(self.number)
        value = value_of(self.name)
        return value if self.mask == WORD else Formula(op.AND, 0, [value, _constant(self.mask)])


class Comparison:
    """A comparison, or a chain such as `0 < s4 <= 64`."""

    def __init__(self, text: str, parts: list[str]) -> None:
        self.text = text
        self.comparands = [Comparand(each) for each in parts[::2]]
        self.relations = parts[1::2]
        self.names = [each.name for each in self.comparands if each.name]
        self.is_signed = any(each.number < 0 for each in self.comparands)
        for at, relation in enumerate(self.relations):  # an upper bound of 0 speaks of negative numbers too
            upper = self.comparands[at + (relation[0] == "<")]
            self.is_signed |= relation[0] in "<>" and not upper.name and not upper.number

    def conditions(self, value_of: Callable[[str], Formula]) -> list[Formula]:
        """Code compares a size as signed or as unsigned, so an ordering holds both ways by default."""
        conditions: list[Formula] = []
        for at, relation in enumerate(self.relations):
            pair = self.comparands[at : at + 2]
            names = {"a": pair[0].formula(value_of), "b": pair[1].formula(value_of)}
            is_unsigned = relation in ("==", "!=") or any(each.number >= SIGN for each in pair)
            signs = ["<s"] if self.is_signed else ["<"] if is_unsigned else ["<", "<s"]
            conditions += [parse(_ROWS[relation].replace("<", sign), names) for sign in signs]
        return conditions


def _without_reason(text: str) -> str:
    return " ".join(re.sub(_REASON, "", text).removesuffix(".").split())


def _comparisons(text: str, name_pattern: str, noun: str, forms: str) -> list[Comparison]:
    """`name_pattern` fits what may be compared, `noun` says what that is, and `forms` are examples."""
    if re.search(r"\|\||\sor\s", text):
        raise InputError(f"'assume' takes no alternatives; state a range or a mask that covers '{text}'")
    forms = f"'assume' takes comparisons such as {forms}"
    comparisons: list[Comparison] = []
    for written in re.split(r"\s*(?:&&|,|\band\b)\s*", text):
        parts = re.split(_RELATION, written)
        if len(parts) < 3 or not all(parts):
            raise InputError(f"{forms}, not '{text}'" if text else forms)
        comparison = Comparison(written, parts)
        for each in comparison.names:
            if not re.fullmatch(name_pattern, each):
                raise InputError(f"{forms}; '{each}' is neither a number nor one {noun}")
        if any(not (one.name or other.name) for one, other in pairwise(comparison.comparands)):
            raise InputError(f"'{written}' names no {noun}")
        comparisons.append(comparison)
    is_signed = any(each.is_signed for each in comparisons)  # as in `s4 > -4 and s4 < 8`
    for comparison in comparisons:
        comparison.is_signed = is_signed
    return comparisons


def argument_comparisons(text: str) -> list[Comparison]:
    forms = "K > 1, 0 < K <= 64, M < N or arg[0x40] % 16 == 0"
    return _comparisons(_without_reason(text), _ARGUMENT, "argument", forms)


def offset_named(argument: str) -> int | None:
    """The number in `arg[0x40]`."""
    found = re.fullmatch(_ARGUMENT, argument)
    return int(found[1], 0) if found and found[1] else None


def register_expressions(text: str) -> list[str]:
    """Those that only the assembler can work out, such as `sgprK+1` in `s[sgprK+1]`."""
    inside: list[str] = re.findall(r"\bs\[([^\[\]:]+)\]", _without_reason(text))
    return [each for each in inside if not re.fullmatch(_INDEX, each)]


def read_assumption(text: str, is_alone: bool, values: dict[str, int]) -> Assumption:
    """`values` has each of the text's `register_expressions`."""

    def register(name: str) -> Formula:
        inside = name[1:].strip("[]")
        number = int(inside) if re.fullmatch(_INDEX, inside) else values.get(inside, -1)
        if not 0 <= number < file_size(SGPR):
            raise InputError(f"'{name}' is neither a number nor one scalar register")
        return Formula(op.REGISTER, numbered(SGPR, number).key, [])

    text = _without_reason(text)
    comparisons = _comparisons(
        text, _REGISTER, "scalar register", "s4 > 1, 0 < s[K] <= 64, s4 < s5 or s4 % 16 == 0"
    )
    return Assumption(
        text, [each for comparison in comparisons for each in comparison.conditions(register)], not is_alone
    )
