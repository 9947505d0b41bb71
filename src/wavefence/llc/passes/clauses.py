"""`si-insert-hard-clauses`: put an `s_clause` before each run of accesses of one class to one object.

Sources: LLVM's SIInsertHardClauses.cpp, and shouldClusterMemOps in SIInstrInfo.cpp.
"""

from dataclasses import dataclass
from typing import Final

from wavefence.checkers.clauses.rules import FORBIDDEN, longest_clause, scope_suffix, unscoped_class
from wavefence.errors import InputError
from wavefence.ir import operand as op
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site, build
from wavefence.ir.operand import ABSENT, Operand
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.target import Target
from wavefence.llc.passes.base import option
from wavefence.llc.passes.bundles import finalize_bundle

_LIMIT: Final = "amdgpu-hard-clause-length-limit"
_CANDIDATES: Final = kinds.VMEM | kinds.SMEM  # LLVM sees no gain in LDS and VALU clauses
_NO_OBJECT: Final = (" undef`", " poison`")


@dataclass(frozen=True)
class InsertHardClauses:
    length_limit: int | None = option(_LIMIT, int, None)

    def run(self, function: Function) -> None:
        limit = longest_clause(function.target)
        if not limit or "optnone" in function.mir.attributes:
            return
        limit = min(limit, _limit_of(function, limit) if self.length_limit is None else self.length_limit)
        if limit > 1:
            former = _ClauseFormer(function, limit)
            for block in function.blocks:
                former.form(block)


def _limit_of(function: Function, default: int) -> int:
    text = function.mir.attributes.get(_LIMIT)
    if text is None:
        return default
    try:
        return int(text, 8 if text.startswith("0") and text.isdigit() else 0) & 0xFFFFFFFF
    except ValueError:
        raise InputError(f"cannot parse integer attribute {_LIMIT}") from None


def _base(instruction: Instruction) -> Operand:
    """The operand that holds the base address or descriptor; ABSENT if an offset is the whole address."""
    for name in ("srsrc", "rsrc", "sbase", "vaddr", "saddr"):
        operand = instruction.operand(name)
        if operand is not ABSENT:
            return operand
    return ABSENT


def _is_same_operand(this: Operand, other: Operand) -> bool:
    if this.kind == op.REGISTER:  # `text` has a virtual register's subregister index
        return this.register is other.register and this.text.partition(":")[0] == other.text.partition(":")[0]
    return this.kind == other.kind and this.value == other.value and this.text == other.text


def _class_to_form(instruction: Instruction, target: Target) -> str:
    """Its class, if LLVM would put it in a clause."""
    kind, slots = instruction.kind, instruction.opcode.positions
    if not kind & (kinds.ACCESSES_MEMORY if target.generation >= 11 else kinds.LOADS):
        return FORBIDDEN
    has_data = "sdst" in slots if kind & kinds.SMEM else "vdst" in slots or "vdata" in slots
    has_address = kind & kinds.FLAT != 0 or _base(instruction) is not ABSENT
    return unscoped_class(instruction, target) if has_data and has_address else FORBIDDEN


def _class_cache(target: Target) -> dict[Opcode, str]:
    return {}


class _ClauseFormer:
    def __init__(self, function: Function, limit: int) -> None:
        self._function = function
        self._ir = function.mir.ir
        self._target = function.target
        self._limit = limit
        self._classes = function.context.get_for(_class_cache, function.target)
        self._may_cluster = function.mir.setting("maxMemoryClusterDWords") not in ("0", "1")
        self._may_overshoot = function.target.has("llvm22-clause-overshoot")

    def form(self, block: Block) -> None:
        old = block.sites
        sites: list[Site] = []
        position = 0
        while position < len(old):
            site = old[position]
            if site.instruction.kind & _CANDIDATES and not site.bundled:
                position = self._add_run(old, position, sites)
            else:
                sites.append(site)
                position += 1
        block.sites = sites

    def _add_run(self, old: list[Site], start: int, sites: list[Site]) -> int:
        """Add the access at `start`, in a clause if others can join it. Return the position after them."""
        last = old[start].instruction
        wanted = self._class(last)
        end, length, nops = start + 1, 1, 0
        for position in range(start + 1, len(old) if wanted != FORBIDDEN else 0):
            instruction = old[position].instruction
            if old[position].bundled or instruction.kind & kinds.META:
                continue
            if instruction.opcode.name == "S_NOP":
                nops += 1
                continue
            # LLVM 22 stops only at exactly the limit, and nops can carry a clause past that.
            is_full = length == self._limit if self._may_overshoot else length + nops >= self._limit
            if is_full or self._class(instruction) != wanted or not self._should_cluster(last, instruction):
                break
            last, end, length, nops = instruction, position + 1, length + nops + 1, 0
        members = old[start:end]
        if length > 1:
            members.insert(0, Site(build("S_CLAUSE", length - 1)))
            sites.append(finalize_bundle(members, self._function))
        sites += members
        return end

    def _class(self, instruction: Instruction) -> str:
        if not instruction.kind & _CANDIDATES:
            return FORBIDDEN
        found = self._classes.get(instruction.opcode)
        if found is None:
            found = self._classes[instruction.opcode] = _class_to_form(instruction, self._target)
        return found if found == FORBIDDEN else found + scope_suffix(instruction, self._target)

    def _should_cluster(self, this: Instruction, other: Instruction) -> bool:
        """Whether the two probably touch nearby addresses: they share a base register or an IR object."""
        base, other_base = _base(this), _base(other)
        if base is ABSENT or other_base is ABSENT:
            return base is other_base
        if not self._may_cluster:
            return False
        if _is_same_operand(base, other_base):
            return True
        if len(this.memory) != 1 or len(other.memory) != 1:
            return False
        access, other_access = this.memory[0], other.memory[0]
        if access.address_space != other_access.address_space or not (access.value and other_access.value):
            return False
        found = self._ir.underlying_object(access.value)
        return found == self._ir.underlying_object(other_access.value) and not found.endswith(_NO_OBJECT)
