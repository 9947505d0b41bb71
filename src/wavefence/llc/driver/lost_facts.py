"""Restoring what llc knows of a function but leaves out of MIR, for the llc run that prints the assembly.

Where some MIR field has the same effect, a fact is put into that field. Otherwise it becomes a correction
to the assembly, which raises LlvmError if the text is not as expected, so that no figure stays wrong
unnoticed.

Sources: LLVM's SIMachineFunctionInfo.h, compared with what AMDGPUAsmPrinter.cpp,
AMDGPUHSAMetadataStreamer.cpp and AMDGPUResourceUsageAnalysis.cpp read of it; for spills, the calls of
addToSpilledSGPRs and addToSpilledVGPRs in SIRegisterInfo.cpp.
"""

import math
import re
from collections.abc import Callable
from typing import Final

from wavefence.errors import LlvmError
from wavefence.ir.function import Function
from wavefence.llc.driver.mir_text import NAME, FunctionText, MirText

Pairs = list[tuple[FunctionText, Function]]  # each function as text and as parsed
Correction = Callable[[str], str]  # an edit to the printed assembly

_KERNELS: Final = ("amdgpu_kernel", "spir_kernel")
_USER_SGPRS_READ_BACK: Final = {
    "privateSegmentBuffer": 4, "dispatchPtr": 2, "queuePtr": 2, "kernargSegmentPtr": 2, "dispatchID": 2,
    "flatScratchInit": 2, "implicitBufferPtr": 2,
}  # fmt: skip
_SYSTEM_SGPRS: Final = ("workGroupIDX", "workGroupIDY", "workGroupIDZ", "workGroupInfo")
_GLOBAL: Final = "@" + NAME
_BARRIER_TYPE: Final = 'target("amdgcn.named.barrier"'
_SPILL: Final = re.compile(r"\bSI_SPILL_(S|V|A|AV|WWM_V|WWM_AV)(\d+)_(SAVE|TO_VGPR)\b")
_SGPR_SLOT: Final = re.compile(r"\bSI_SPILL_S\d+_SAVE .*?%stack\.(\d+)")
_CALLEE_SAVED: Final = re.compile(r"callee-saved-register: '\$([va]gpr\w+)'")
_BLOCK_SAVE: Final = re.compile(r"\$m0 = S_MOV_B32 (-?\d+)\n\s*SCRATCH_STORE_BLOCK")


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
    """llc's parser derives the number of user SGPRs from `argumentInfo`, which is wrong in two cases."""
    if not code.is_entry:
        text.drop("argumentInfo")
    if not (_is_kernel(code) and code.target.wave32 and code.target.has("user-sgpr-init16-bug")):
        return
    # To work around that hardware bug, llc pads the user SGPRs until 16 SGPRs are initialised.
    read_back = sum([size for name, size in _USER_SGPRS_READ_BACK.items() if text.get(name)])
    padding = 16 - read_back - len([name for name in _SYSTEM_SGPRS if text.get(name)])
    if padding <= 0 or not text.get("workGroupIDX"):
        return
    if code.target.has("kernarg-preload"):
        raise _cannot_restore("the number of user SGPRs")
    # The parser adds this field to the count, and on a GPU without preloading it has no other effect.
    text.set("numKernargPreloadSGPRs", padding)
    text.set("argumentInfo", "\n    firstKernArgPreloadReg: { reg: '$sgpr0' }")


def _realigned_stacks(pairs: Pairs) -> list[Correction]:
    """A function that realigns its frame pointer needs up to `maxAlignment` more bytes of stack."""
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
    """SelectionDAG flags a kernel that uses an unsized LDS array. A `.dynlds` global sets the same flag."""
    external = rf"^  ({_GLOBAL}) = (?!internal|private|weak|linkonce).*addrspace\(3\).* global "
    unsized = external + r"(?:\[\d+ x )*(?:\[0 x |<?\{\})"
    arrays = set(re.findall(unsized, mir.ir, re.MULTILINE))
    if not arrays or pairs[0][1].target.os != "amdhsa":
        return
    used = _users_of(arrays, mir)
    for text, code in pairs:
        marker = f"llvm.amdgcn.{text.name}.dynlds"
        by_global_isel = text.get("selected") == "true"  # GlobalISel does not set the flag
        if _is_kernel(code) and used.get(text.name) and not by_global_isel and marker not in mir.ir:
            mir.declare(marker, "external addrspace(3) global [0 x i8]")


def _barriers_in(value_type: str, types: dict[str, str]) -> int:
    """Count the barriers in an IR type, through arrays and structures. `types` defines the named types."""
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
    return [_set_named_barriers(counts, max(in_callees, default=0))] if any(counts) else []


def _dynamic_vgprs(pairs: Pairs) -> list[Correction]:
    what = "the scratch that is reserved for dynamic VGPRs"
    return [
        _add_pal_key(
            what, "cs", ".dynamic_vgpr_saved_count", text.number("scratchReservedForDynamicVGPRs") // 4
        )
        for text, code in pairs
        if text.number("scratchReservedForDynamicVGPRs") and code.target.os == "amdpal"
    ]


def unnamed_corrections(pairs: Pairs, symbols: list[str]) -> list[Correction]:
    """`symbols` are the names that functions without one were given."""
    unnamed = [code for text, code in pairs if text.name in symbols]
    if any(code.target.os == "amdpal" for code in unnamed):
        raise _cannot_restore("the PAL metadata of a function without a name")
    return [_forget_kernel_names(symbols)] if any(_is_kernel(code) for code in unnamed) else []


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


def may_spill(late: FunctionText) -> bool:
    return "true" in (late.get("hasSpilledSGPRs"), late.get("hasSpilledVGPRs")) or "into %stack." in late.body


def count_spills(early: FunctionText, late: FunctionText) -> tuple[int, int]:
    """The spilled SGPRs and VGPRs. `early` is the function before frame layout, and `late` after it."""
    sgprs = vgprs = 0
    for file, bits, _ in _SPILL.findall(early.body):
        if file == "S":
            sgprs += int(bits) // 32
        else:
            vgprs += (int(bits) + 31) // 32
    return sgprs, vgprs + _callee_saved_spills(early, late) + _frame_layout_spills(early, late)


def _entry_live_ins(function: FunctionText) -> set[str]:
    listed = re.search(r"liveins: (.*)", function.body.partition("\n  \n")[0])
    return set(re.findall(r"[va]gpr\d+", listed[1])) if listed else set()


def _is_spilled_to_register(register: str, late: FunctionText) -> bool:
    """Whether its first use is a copy between VGPRs and AGPRs."""
    first_use = re.search(rf"^ +(?!liveins| ).*[$_]{register}(?!\d).*", late.body, re.MULTILINE)
    return (
        first_use is not None and re.search(rf"V_ACCVGPR_\w+ killed \${register},", first_use[0]) is not None
    )


def _callee_saved_spills(early: FunctionText, late: FunctionText) -> int:
    singles = {name for name in _CALLEE_SAVED.findall(late.header) if "_" not in name}
    # A callee-saved register that is spilled to the other vector file has no stack slot, but is a live-in.
    singles.update(
        [
            name
            for name in _entry_live_ins(late) - _entry_live_ins(early)
            if _is_spilled_to_register(name, late)
        ]
    )
    return len(singles) + sum(
        [(int(mask) & 0xFFFFFFFF).bit_count() for mask in _BLOCK_SAVE.findall(late.body)]
    )


def _frame_layout_spills(early: FunctionText, late: FunctionText) -> int:
    """The VGPR stores that frame layout adds: to spill SGPRs to memory, or to scavenge a register."""
    slots = set(_SGPR_SLOT.findall(early.body))
    slots.update(re.findall(r"%stack\.(\d+)", late.get("scavengeFI")))
    return len(
        [slot for slot in re.findall(r"\(store \(s32\) into %stack\.(\d+)", late.body) if slot in slots]
    )


def _cannot_restore(what: str) -> LlvmError:
    return LlvmError(f"llc loses {what} when its pipeline is split, and here wavefence cannot put that back")


def add_to_each(what: str, before: str, amounts: list[int], optional: bool = False) -> Correction:
    """Add the n-th amount to the n-th number after the pattern `before`. `optional` allows no match."""

    def correct(assembly: str) -> str:
        pattern = re.compile(rf"^({before})(0x[0-9a-f]+|\d+)$", re.MULTILINE)
        found = len(pattern.findall(assembly))
        if found != len(amounts) and (found or not optional):
            raise _cannot_restore(what)
        remaining = iter(amounts)
        return pattern.sub(lambda match: match[1] + _plus(match[2], next(remaining)), assembly)

    return correct


def _plus(number: str, amount: int) -> str:
    total = int(number, 0) + amount
    return hex(total) if number.startswith("0x") and total else str(total)


def _add_pal_key(what: str, stage: str, key: str, value: int) -> Correction:
    """Add a key to a hardware stage of the PAL metadata, whose keys are sorted."""

    def correct(assembly: str) -> str:
        match = re.search(
            rf"^  . \.hardware_stages:\n(?:      .*\n)*?      \.{stage}:\n((?: {{8}}.*\n)+)", assembly, re.M
        )
        if match is None:
            raise _cannot_restore(what)
        entries = re.findall(r"^ {8}\..*\n(?: {9}.*\n)*", match[1], re.MULTILINE)
        lines = [entry for entry in entries if not entry.lstrip().startswith(key + ":")]
        lines.append(f"        {key}: {value:#x}\n")
        return assembly[: match.start(1)] + "".join(sorted(lines)) + assembly[match.end(1) :]

    return correct


def _forget_kernel_names(symbols: list[str]) -> Correction:
    """HSA metadata gives a kernel's IR name, which is empty for the kernels that we had to name."""

    def correct(assembly: str) -> str:
        for symbol in symbols:
            assembly = re.sub(rf"(?m)^(    \.name: +){symbol}$", r"\1!str ''", assembly)
            assembly = re.sub(rf"(?m)^(    \.symbol: +){symbol}\.kd$", r"\1.kd", assembly)
        return assembly

    return correct


def _set_named_barriers(own_counts: list[int], most_in_a_callee: int) -> Correction:
    """Set each function's count, and recompute the totals that llc constant-folded into descriptors."""
    what = "the number of named barriers"

    def correct(assembly: str) -> str:
        pattern = re.compile(r'^(\t\.set (\S+\.num_named_barrier"?), (?:max\()?)0', re.MULTILINE)
        if len(pattern.findall(assembly)) != len(own_counts):
            raise _cannot_restore(what)
        remaining = iter(own_counts)
        assembly = pattern.sub(lambda match: f"{match[1]}{next(remaining)}", assembly)
        assembly = add_to_each(what, r"\t\.set amdgpu\.max_num_named_barrier, ", [most_in_a_callee])(assembly)
        terms = dict(
            re.findall(r'^\t\.set (\S+num_named_barrier"?), (?:max\()?([^)\n]*)', assembly, re.MULTILINE)
        )

        def blocks_of_four(match: re.Match[str]) -> str:
            return f"{match[1]}{(_largest(match[3], terms) + 3) // 4}"

        # A kernel's descriptor comes just before its symbols.
        folded = r'(\.amdhsa_named_barrier_count )(0)(?=\n(?:.*\n)*?\t\.set (\S+\.num_named_barrier"?),)'
        return re.sub(folded, blocks_of_four, assembly)

    return correct


def _largest(symbol: str, terms: dict[str, str]) -> int:
    """Evaluate a symbol. `terms` has the arguments of the `max(...)` that defines each one."""
    seen = {symbol}
    pending = [symbol]
    while pending:
        fresh = set(terms.get(pending.pop(), "0").split(", ")) - seen
        seen |= fresh
        pending += fresh
    return max([int(term) for term in seen if term.isdigit()], default=0)
