"""S_DELAY_ALU's immediate, which MIR spells out: `.id0_VALU_DEP_1_skip_NEXT_id1_SALU_CYCLE_1`."""

from typing import Final

from wavefence.errors import InputError
from wavefence.isa.delay_fields import pack_delay, unpack_delay

_DEPENDENCIES: Final = [
    "NONE",
    *[f"VALU_DEP_{number}" for number in range(1, 5)],
    *[f"TRANS32_DEP_{number}" for number in range(1, 4)],
    *[f"SALU_CYCLE_{number}" for number in range(8)],
]
_SKIPS: Final = ["SAME", "NEXT", *[f"SKIP_{number}" for number in range(1, 7)]]


def spell_delay(immediate: int) -> str:
    first, skip, second = unpack_delay(immediate)
    text = ".id0_" + _DEPENDENCIES[first]
    return f"{text}_skip_{_SKIPS[skip]}_id1_{_DEPENDENCIES[second]}" if skip or second else text


def read_delay(text: str) -> int:
    first, _, rest = text.removeprefix(".id0_").partition("_skip_")
    skip, _, second = (rest or "SAME_id1_NONE").partition("_id1_")
    if first not in _DEPENDENCIES or skip not in _SKIPS or second not in _DEPENDENCIES:
        raise InputError(f"cannot read the delay {text}")
    return pack_delay(_DEPENDENCIES.index(first), _SKIPS.index(skip), _DEPENDENCIES.index(second))
