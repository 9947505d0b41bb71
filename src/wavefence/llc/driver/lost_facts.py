"""What llc knows of a function but leaves out of MIR, worked out again for the run that prints.

A fact goes back in through the MIR where some field has the same effect, and else as a correction
to the assembly. Source: LLVM's SIMachineFunctionInfo.h, held against what AMDGPUAsmPrinter.cpp,
AMDGPUHSAMetadataStreamer.cpp and AMDGPUResourceUsageAnalysis.cpp read of it.
"""

import math
import re
from typing import Final

from wavefence.ir.function import Function
from wavefence.llc.driver.corrections import (
    Correction,
    add_pal_key,
    add_to_each,
    cannot_restore,
    forget_kernel_names,
    set_named_barriers,
)
from wavefence.llc.driver.mir_text import NAME, FunctionText, MirText

Pairs = list[tuple[FunctionText, Function]]

_KERNELS: Final = ("amdgpu_kernel", "spir_kernel")
_USER_SGPRS_READ_BACK: Final = {
    "privateSegmentBuffer": 4, "dispatchPtr": 2, "queuePtr": 2, "kernargSegmentPtr": 2, "dispatchID": 2,
    "flatScratchInit": 2, "implicitBufferPtr": 2,
}  # fmt: skip
_SYSTEM_SGPRS: Final = ("workGroupIDX", "workGroupIDY", "workGroupIDZ", "workGroupInfo")
_GLOBAL: Final = "@" + NAME
_BARRIER_TYPE: Final = 'target("amdgcn.named.barrier"'


def restore(mir: MirText, pairs: Pairs) -> list[Correction]:
    """Edit the MIR, and return what is left to do to the assembly."""
    if not pairs:
        return []
    _mark_dynamic_lds(mir, pairs)
    for text, code in pairs:
        _restore_user_sgprs(text, code)
    return _realigned_stacks(pairs) + _named_barriers(mir, pairs) + _dynamic_vgprs(pairs)


def _is_kernel(code: Function) -> bool:
    return code.mir.calling_convention in _KERNELS


def _restore_user_sgprs(text: FunctionText, code: Function) -> None:
    """The parser works the count out from the arguments, which is right for most kernels and shaders."""
    if not code.is_entry:
        text.drop("argumentInfo")
    if not (_is_kernel(code) and code.target.wave32 and code.target.has("user-sgpr-init16-bug")):
        return
    # To get round that bug, llc pads the user SGPRs until 16 SGPRs are initialised.
    read_back = sum([size for name, size in _USER_SGPRS_READ_BACK.items() if text.get(name)])
    padding = 16 - read_back - len([name for name in _SYSTEM_SGPRS if text.get(name)])
    if padding <= 0 or not text.get("workGroupIDX"):
        return
    if code.target.has("kernarg-preload"):
        raise cannot_restore("the number of user SGPRs")
    # The number of preloaded arguments is added as it is given, and means nothing else on this GPU.
    text.set("numKernargPreloadSGPRs", padding)
    text.set("argumentInfo", "\n    firstKernArgPreloadReg: { reg: '$sgpr0' }")


def _realigned_stacks(pairs: Pairs) -> list[Correction]:
    """A function that aligns its frame pointer may need that much more stack."""
    slack: dict[str, int] = {}
    for text, _ in pairs:
        if "$sgpr33 = frame-setup S_AND" in text.body:
            slack[text.name] = text.number("maxAlignment")
            text.set("stackSize", text.number("stackSize") + slack[text.name])
    if not slack or pairs[0][1].target.os != "amdpal":
        return []
    # PAL's list of functions gives the frame without the slack.
    return [
        add_to_each(
            "the size of a stack frame",
            rf"      {re.escape(name)}:\n(?: {{8}}.*\n)*? {{8}}\.{key}: +",
            [-size],
            True,
        )
        for name, size in slack.items()
        for key in ("backend_stack_size", "stack_frame_size_in_bytes")
    ]


def _users_of(globals_: set[str], mir: MirText) -> dict[str, set[str]]:
    """Which of these globals each function's IR names."""
    return {name: globals_.intersection(re.findall(_GLOBAL, ir)) for name, ir in mir.definitions().items()}


def _mark_dynamic_lds(mir: MirText, pairs: Pairs) -> None:
    """Selection notes a kernel's own use of an unsized LDS array. A global named after it says the same."""
    external = rf"^  ({_GLOBAL}) = (?!internal|private|weak|linkonce).*addrspace\(3\).* global "
    unsized = external + r"(?:\[\d+ x )*(?:\[0 x |<?\{\})"
    arrays = set(re.findall(unsized, mir.ir, re.MULTILINE))
    if not arrays or pairs[0][1].target.os != "amdhsa":
        return
    used = _users_of(arrays, mir)
    for text, code in pairs:
        marker = f"llvm.amdgcn.{text.name}.dynlds"
        by_global_isel = text.get("selected") == "true"  # which makes no such note
        if _is_kernel(code) and used.get(text.name) and not by_global_isel and marker not in mir.ir:
            mir.declare(marker, "external addrspace(3) global [0 x i8]")


def _barriers_in(value_type: str, types: dict[str, str]) -> int:
    """The type is a barrier, or arrays and structures of them. `types` defines the named ones."""
    inner = [_barriers_in(types.get(name, ""), types) for name in re.findall(f"%{NAME}", value_type)]
    lengths = [int(length) for length in re.findall(r"\[(\d+) x", value_type)]
    return (value_type.count(_BARRIER_TYPE) + sum(inner)) * math.prod(lengths)


def _named_barriers(mir: MirText, pairs: Pairs) -> list[Correction]:
    if _BARRIER_TYPE not in mir.ir:
        return []
    highest: dict[str, int] = {}
    types = dict(re.findall(rf"^  (%{NAME}) = type (.*)", mir.ir, re.MULTILINE))
    placed = rf"^  ({_GLOBAL}) = .*addrspace\(3\) global (.*), !absolute_symbol (!\d+)"
    for name, value_type, node in re.findall(placed, mir.ir, re.MULTILINE):
        count = _barriers_in(value_type, types)
        if count:
            address = int(pairs[0][1].mir.ir.metadata(node)[0].split()[1])
            highest[name] = ((address & 0x1FF) >> 4) + count - 1
    used = _users_of(set(highest), mir)
    counts = [max([highest[each] for each in used.get(text.name, ())], default=0) for text, _ in pairs]
    in_callees = [count for count, (_, code) in zip(counts, pairs, strict=True) if not code.is_entry]
    return [set_named_barriers(counts, max(in_callees, default=0))] if any(counts) else []


def _dynamic_vgprs(pairs: Pairs) -> list[Correction]:
    what = "the scratch that is reserved for dynamic VGPRs"
    return [
        add_pal_key(
            what, "cs", ".dynamic_vgpr_saved_count", text.number("scratchReservedForDynamicVGPRs") // 4
        )
        for text, code in pairs
        if text.number("scratchReservedForDynamicVGPRs") and code.target.os == "amdpal"
    ]


def unnamed_corrections(pairs: Pairs, symbols: list[str]) -> list[Correction]:
    """`symbols` are the names that functions without one were given."""
    unnamed = [code for text, code in pairs if text.name in symbols]
    if any(code.target.os == "amdpal" for code in unnamed):
        raise cannot_restore("the PAL metadata of a function without a name")
    return [forget_kernel_names(symbols)] if any(_is_kernel(code) for code in unnamed) else []


def reports_spills(code: Function) -> bool:
    """Whether the assembly says how much this function spills."""
    return _is_kernel(code) if code.target.os == "amdhsa" else code.target.os != "amdpal"


def spill_corrections(system: str, counts: list[tuple[int, int]]) -> list[Correction]:
    """`counts` has the spilled SGPRs and VGPRs of each function that reports them."""
    if system == "amdhsa":
        places = [r"    \.sgpr_spill_count: +", r"    \.vgpr_spill_count: +"]
    else:
        places = [
            r"\t\.long\t4\n\t\.long\t(?=\d+\n\t\.long\t8\n\t\.long\t\d+\n\t\.(?!long))",
            r"\t\.long\t4\n\t\.long\t\d+\n\t\.long\t8\n\t\.long\t(?=\d+\n\t\.(?!long))",
        ]
    amounts = [[count[0] for count in counts], [count[1] for count in counts]]
    return [
        add_to_each("the number of spills", place, each)
        for place, each in zip(places, amounts, strict=True)
        if any(each)
    ]
