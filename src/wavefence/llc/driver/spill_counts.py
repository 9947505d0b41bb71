"""How many registers a function spills, counted as llc counts them for its metadata.

Source: the calls of addToSpilledSGPRs and addToSpilledVGPRs in LLVM's SIRegisterInfo.cpp.
"""

import re
from typing import Final

from wavefence.llc.driver.mir_text import FunctionText

_SPILL: Final = re.compile(r"\bSI_SPILL_(S|V|A|AV|WWM_V|WWM_AV)(\d+)_(SAVE|TO_VGPR)\b")
_SGPR_SLOT: Final = re.compile(r"\bSI_SPILL_S\d+_SAVE .*?%stack\.(\d+)")
_SAVED_FOR_CALLER: Final = re.compile(r"callee-saved-register: '\$([va]gpr\w+)'")
_BLOCK_SAVE: Final = re.compile(r"\$m0 = S_MOV_B32 (-?\d+)\n\s*SCRATCH_STORE_BLOCK")


def may_spill(late: FunctionText) -> bool:
    return "true" in (late.get("hasSpilledSGPRs"), late.get("hasSpilledVGPRs")) or "into %stack." in late.body


def count_spills(early: FunctionText, late: FunctionText) -> tuple[int, int]:
    """Spilled SGPRs and VGPRs, from the function just before its frame is laid out and after that."""
    sgprs = vgprs = 0
    for file, bits, _ in _SPILL.findall(early.body):
        if file == "S":
            sgprs += int(bits) // 32
        else:
            vgprs += (int(bits) + 31) // 32
    return sgprs, vgprs + _saved_for_caller(early, late) + _borrowed(early, late)


def _entry_live_ins(function: FunctionText) -> set[str]:
    listed = re.search(r"liveins: (.*)", function.body.partition("\n  \n")[0])
    return set(re.findall(r"[va]gpr\d+", listed[1])) if listed else set()


def _is_parked(register: str, late: FunctionText) -> bool:
    """Whether the first thing done with it is a copy to the other vector file."""
    first_use = re.search(rf"^ +(?!liveins| ).*[$_]{register}(?!\d).*", late.body, re.MULTILINE)
    return (
        first_use is not None and re.search(rf"V_ACCVGPR_\w+ killed \${register},", first_use[0]) is not None
    )


def _saved_for_caller(early: FunctionText, late: FunctionText) -> int:
    singles = {name for name in _SAVED_FOR_CALLER.findall(late.header) if "_" not in name}
    # One that fits in the other vector file has no stack slot left, but has become a live-in.
    singles.update(
        [name for name in _entry_live_ins(late) - _entry_live_ins(early) if _is_parked(name, late)]
    )
    return len(singles) + sum(
        [(int(mask) & 0xFFFFFFFF).bit_count() for mask in _BLOCK_SAVE.findall(late.body)]
    )


def _borrowed(early: FunctionText, late: FunctionText) -> int:
    """The stores of VGPRs that carry SGPRs to memory, or that make way while the frame is laid out."""
    slots = set(_SGPR_SLOT.findall(early.body))
    slots.update(re.findall(r"%stack\.(\d+)", late.get("scavengeFI")))
    return len(
        [slot for slot in re.findall(r"\(store \(s32\) into %stack\.(\d+)", late.body) if slot in slots]
    )
