"""Reads the text after `wavefence: assume`."""

import re
from typing import Final

from wavefence.errors import InputError
from wavefence.ir.assumption import Assumption
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import SIGN, WORD, Formula
from wavefence.isa.registers import SGPR, file_size, numbered
from wavefence.values.formulas import parse

_FORMS: Final = "'assume' takes comparisons such as s4 > 1, 0 < s4 <= 64, s4 < s5 or s4 % 16 == 0"
_NUMBER: Final = r"-?(?:0[xX][0-9a-fA-F]{1,16}|0|[1-9][0-9]{0,19})"
_REGISTER: Final = rf"s(?:([0-9]{{1,9}})|\[([0-9]{{1,9}})\])(?:\s*([%&])\s*({_NUMBER}))?"
_RELATION: Final = r"\s*(<=|>=|==|!=|<|>)\s*"
_REASON: Final = r"\s*(?::|\s--\s|\s\(|,?\s(?:because|since|as)\s).*"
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


def _operand(text: str) -> Formula:
    if re.fullmatch(_NUMBER, text):
        return _constant(_number(text))
    found = re.fullmatch(_REGISTER, text)
    if found is None or int(found[1] or found[2]) >= file_size(SGPR):
        raise InputError(f"{_FORMS}; '{text}' is neither a number nor a scalar register given by its number")
    word = Formula(op.REGISTER, numbered(SGPR, int(found[1] or found[2])).first >> 1, [])
    if not found[3]:
        return word
    mask = _number(found[4]) - (found[3] == "%")
    if found[3] == "%" and (mask < 0 or mask & mask + 1):
        raise InputError(f"the modulus in '{text}' must be a power of two")
    return Formula(op.AND, 0, [word, _constant(mask)])


def _comparisons(text: str) -> list[tuple[str, str, str]]:
    found: list[tuple[str, str, str]] = []
    for clause in re.split(r"\s*(?:&&|,|\band\b)\s*", text):
        parts = re.split(_RELATION, clause)
        if len(parts) < 3 or not all(parts):
            raise InputError(f"{_FORMS}, not '{text}'" if text else _FORMS)
        found += [(parts[at - 1], parts[at], parts[at + 1]) for at in range(1, len(parts), 2)]
    return found


def _speaks_of_negatives(left: str, relation: str, right: str) -> bool:
    numbers = [each for each in (left, right) if re.fullmatch(_NUMBER, each)]
    upper = right if relation[0] == "<" else left if relation[0] == ">" else ""
    return any(_number(each) < 0 or (each == upper and _number(each) == 0) for each in numbers)


def read_assumption(name: str, text: str, is_alone: bool) -> Assumption:
    """Code compares a size as signed or as unsigned, so an ordering holds both ways by default."""
    text = re.sub(_REASON, "", text).removesuffix(".")
    comparisons = _comparisons(text)
    is_signed = any(_speaks_of_negatives(*each) for each in comparisons)
    conditions: list[Formula] = []
    for left, relation, right in comparisons:
        names = {"a": _operand(left), "b": _operand(right)}
        if not names["a"].reads | names["b"].reads:
            raise InputError(f"'{left} {relation} {right}' names no register")
        is_large = any(each.operation == op.CONSTANT and each.value >= SIGN for each in names.values())
        signs = ["<s"] if is_signed else ["<"] if is_large or relation in ("==", "!=") else ["<", "<s"]
        conditions += [parse(_ROWS[relation].replace("<", sign), names) for sign in signs]
    return Assumption(" ".join(text.split()), conditions, not is_alone)
