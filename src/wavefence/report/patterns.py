"""The pattern of a finding: what stays the same across kernels, template instances, GPUs and runs.

A pattern is the rule, and what the producer and the instruction do. Registers, widths, number types and
encodings are no part of it. Users store the ids, so a change here is a change of the interface.
"""

import re
from typing import Final

from wavefence.checkers.finding import Finding
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds

# Which of these counters an operation uses depends on the GPU, so the producer stands for the counter.
_RESULT_WAITS: Final = frozenset(
    f"wait-{counter}cnt" for counter in ("vm", "lgkm", "load", "sample", "bvh", "ds", "km")
)
_OPERATION: Final = r"([A-Z]+)_(?:PK_|DUAL_)?([A-Z]+)"
# The choice among these depends on the GPU and on the operands.
_SYNONYMS: Final = {
    "fmac": "fma", "fmaak": "fma", "fmamk": "fma", "mac": "fma", "mad": "fma", "madak": "fma", "madmk": "fma",
    "subrev": "sub", "lshlrev": "lshl", "lshrrev": "lshr", "ashrrev": "ashr", "movk": "mov", "addk": "add",
    "read": "load", "write": "store",
}  # fmt: skip


def rule_family(rule: str) -> str:
    """One name for a rule that has several, by GPU."""
    return "wait" if rule in _RESULT_WAITS else rule


def _memory_operation(kind: int) -> str:
    unit = "s_" if kind & kinds.SMEM else ""
    if kind & kinds.ATOMIC:
        return unit + "atomic"
    if kind & kinds.LOADS and kind & kinds.STORES:
        return "dma"
    return unit + ("load" if kind & kinds.LOADS else "store")


def _operation(instruction: Instruction) -> str:
    kind, name = instruction.kind, instruction.opcode.name
    if kind & (kinds.TENSOR_CNT | kinds.ASYNC_CNT) and not kind & kinds.DS:
        return "dma"
    if kind & (kinds.VMEM | kinds.SMEM) and kind & kinds.ACCESSES_MEMORY:
        return _memory_operation(kind)
    if kind & (kinds.MAI | kinds.WMMA | kinds.SWMMAC) and "ACCVGPR" not in name:
        return "matrix"
    match = re.match(_OPERATION, name)
    if match is None:
        return name.lower()
    verb = match[2].lower()
    return f"{match[1].lower()}_{_SYNONYMS.get(verb, verb)}{'_dpp' if kind & kinds.DPP else ''}"


def group_id(finding: Finding) -> str:
    """Such as `wait/load/v_add`. Without a producer, the rule says all there is to the pattern."""
    rule = finding.rule.name
    if finding.producer is None or rule.endswith("-undecided"):
        return rule
    operations = _operation(finding.producer.instruction), _operation(finding.site.instruction)
    return "/".join([rule_family(rule), *operations])
