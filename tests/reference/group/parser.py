"""Reads the plain assembly that the generator writes: one kernel, no macros and no expressions."""

import re
from functools import lru_cache
from typing import NamedTuple

_ALIASES = {"vcc_lo": "vcc", "exec_lo": "exec"}
_TOKEN = re.compile(r"(\w+)[:(](\w+)\)?|([^\s,]+)")
_RANGE = re.compile(r"([sv])\[(\d+):(\d+)\]")
_UNPACKED_IDS = ("gfx900", "gfx1030")


class Instruction(NamedTuple):
    mnemonic: str
    operands: tuple  # registers, numbers, labels and flags, as text
    modifiers: dict  # `offset:4` and `vmcnt(4)` alike


class Kernel(NamedTuple):
    code: list  # (line number, Instruction)
    labels: dict  # name -> index in `code`
    constants: dict  # the text of each numeric operand -> its value
    size: tuple  # of the work-group, in x, y and z
    wave_size: int
    packs_ids: bool
    lds_bytes: int


@lru_cache(maxsize=1 << 14)
def _instruction(line):
    mnemonic, _, rest = line.partition(" ")
    tokens = _TOKEN.findall(rest)
    operands = tuple(_ALIASES.get(word, word) for _, _, word in tokens if word)
    return Instruction(mnemonic, operands, {name: int(value, 0) for name, value, _ in tokens if name})


@lru_cache(maxsize=1 << 10)
def registers_in(operand):
    """`v[2:3]` is v2 and v3."""
    match = _RANGE.fullmatch(operand)
    if not match:
        return (operand,)
    return tuple(f"{match[1]}{number}" for number in range(int(match[2]), int(match[3]) + 1))


def parse(text):
    code, labels, constants = [], {}, {}
    body, _, descriptor = text.partition(".amdhsa_kernel")
    for number, whole in enumerate(body.split("\n"), 1):
        line = whole.partition(";")[0].strip()
        if line.endswith(":"):
            labels[line[:-1]] = len(code)
        elif line and line[0] != ".":
            instruction = _instruction(line)
            code.append((number, instruction))
            for operand in instruction.operands:
                if operand[0] in "-0123456789":
                    constants[operand] = int(operand, 0) & 0xFFFFFFFF
    size = re.search(r"\.reqd_workgroup_size: \[(.*)\]", descriptor)[1]
    return Kernel(
        code,
        labels,
        constants,
        size=tuple(map(int, size.split(","))),
        wave_size=int(re.search(r"\.wavefront_size: (\d+)", descriptor)[1]),
        packs_ids=re.search(r"--(gfx\w+)", body)[1] not in _UNPACKED_IDS,
        lds_bytes=int(re.search(r"\.amdhsa_group_segment_fixed_size (\d+)", descriptor)[1]),
    )
