"""What an instruction of the slice computes, and from which registers."""

import re
from typing import Final

from wavefence.checkers.lds import steps
from wavefence.checkers.lds.arguments import load_address
from wavefence.checkers.lds.launch import EXEC_KEY
from wavefence.checkers.lds.loaded_data import LoadedData
from wavefence.checkers.lds.reconvergence import Reconvergence
from wavefence.checkers.lds.steps import Assignment
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import NOT_FOLLOWED, Formula, keys_in
from wavefence.isa.registers import EXEC, EXEC_LO, MODE, TTMP, VECTOR_UNITS, numbered, whole_registers
from wavefence.isa.target import Target
from wavefence.values.formulas import SemanticsCache, word_of

_NOT_TRACED: Final = kinds.MAI | kinds.WMMA | kinds.SWMMAC | kinds.DPP | kinds.CALL | kinds.VINTRP
_ACROSS_LANES: Final = re.compile(
    "PERMLANE|PERMUTE|SWIZZLE|MOVREL|S_GETREG|S_MEMTIME|S_SENDMSG|S_BARRIER|S_GET_"
)
# hwreg(HW_REG_IB_STS2, 6, 4). On gfx1250, compilers test it wherever the code reads its group's id.
_CLUSTER_ID: Final = 28 | 6 << 6 | 3 << 11
_GROUP_ID: Final = numbered(TTMP, 9).units
_LARGEST_INDEX: Final = 0xFFF
_NARROW_LOAD: Final = re.compile(r"_(?:(UBYTE|U8)|USHORT|U16)(?!_D16)")


class Assignments:
    """Those of one function. Without `loaded`, it only notes whether that would be of use."""

    def __init__(self, function: Function, loaded: LoadedData | None, is_coarse: bool) -> None:
        self._is_coarse = is_coarse
        self.loaded = loaded
        self.needs_loaded_data = False
        self._function = function
        self._semantics = function.context.get_for(SemanticsCache, function.target)
        self._exec = (EXEC_LO if function.target.wave32 else EXEC).units
        self._halves = 1 if function.target.wave32 else 2
        self._latest: list[dict[int, Assignment]] = [{} for _ in function.blocks]

    def at(
        self,
        block: Block,
        position: int,
        needed: int,
        feeds_address: bool,
        is_exposed: bool,
        is_free_test: bool,
    ) -> Assignment:
        """`is_exposed` says that lanes which it leaves alone may be read, and `is_free_test` that it is a
        comparison whose operands are not followed.
        """
        step = self._latest[block.index].get(position)
        if (
            step
            and step.writes == needed
            and step.feeds_address == feeds_address
            and step.is_exposed == is_exposed
            and step.is_free_test == is_free_test
        ):
            return step
        keys = keys_in(needed)
        step = self._latest[block.index][position] = Assignment(
            block, position, keys, [NOT_FOLLOWED] * len(keys)
        )
        step.writes, step.feeds_address, step.is_exposed = needed, feeds_address, is_exposed
        instruction = step.site.instruction
        is_loaded = self.loaded is not None and step.site in self.loaded.results
        step.is_free_test = step.is_coarse = is_free_test
        if is_free_test:
            step.origin, step.upper_bound = steps.GATHERED, int(instruction.kind & kinds.SALU != 0)
        elif is_loaded and (instruction.kind & kinds.LOADS or not feeds_address):
            step.origin = steps.GATHERED
            step.upper_bound = _largest_loaded(instruction.opcode.name)
        else:
            self._find_formulas(step, instruction)
            if is_loaded and self._is_coarse:
                self._keep_only_bound(step)
        if needed & EXEC.units:
            self._find_exec(step)
        self._find_reads(step, instruction)
        return step

    def of_shadow(self, block: Block, position: int, shadow: int, source: int) -> Assignment:
        """The copy of a lane mask into a shadow register. Both are given by their first keys."""
        halves = range(self._halves)
        formulas = [Formula(op.REGISTER, source + half, []) for half in halves]
        step = Assignment(block, position, [shadow + half for half in halves], formulas)
        step.origin = steps.RESTORED
        for half in halves:
            step.writes |= op.units_of(shadow + half)
            step.reads |= op.units_of(source + half)
        return step

    def _find_formulas(self, step: Assignment, instruction: Instruction) -> None:
        results = self._semantics.of(instruction).results
        step.formulas = [results.get(key, NOT_FOLLOWED) for key in step.keys]
        if NOT_FOLLOWED in step.formulas:
            _find_origin(step, instruction, self._function.target)
            self.needs_loaded_data |= step.origin in (steps.LOADED, steps.EXCHANGED) and self.loaded is None

    def _keep_only_bound(self, step: Assignment) -> None:
        """Of a few bits of loaded data, such as the index into a table, nothing else is worth knowing."""
        bits = 0
        for formula in step.formulas:
            bits |= _possible_bits(formula)
        if 0 < bits <= _LARGEST_INDEX:
            step.origin, step.upper_bound = steps.GATHERED, bits
            step.is_coarse = True
            step.formulas, step.sources = [NOT_FOLLOWED] * len(step.keys), []

    def _find_exec(self, step: Assignment) -> None:
        known = self._function.context.get_for(Reconvergence, self._function)
        step.sets_exec, step.covered = True, known.covered[step.block.index].get(step.position, 0)
        saved = known.restores[step.block.index].get(step.position, -1)
        for at, key in enumerate(step.keys):
            if saved >= 0 and 0 <= key - EXEC_KEY < self._halves:
                step.origin = steps.RESTORED
                step.formulas[at] = Formula(op.REGISTER, saved + key - EXEC_KEY, [])

    def _find_reads(self, step: Assignment, instruction: Instruction) -> None:
        reads = 0
        for formula in step.formulas:
            reads = reads | formula.reads if reads else formula.reads
        step.address_reads = reads
        for formula in step.sources:
            reads |= formula.reads
        if step.origin == steps.ONE_LANE:
            step.address_reads = reads
        if not instruction.kind & (kinds.SALU | kinds.SMEM) or step.writes & VECTOR_UNITS:
            reads |= self._exec
            step.reads_idle_lanes = "LANE_B" in instruction.opcode.name
            step.reads_first_lane = instruction.opcode.name.startswith("V_READFIRSTLANE")
        step.reads = reads


def _largest_loaded(name: str) -> int:
    """0 for a whole word."""
    narrow = _NARROW_LOAD.search(name) if "LOAD" in name or "READ" in name else None
    return 0 if narrow is None else 0xFF if narrow[1] else 0xFFFF


def _possible_bits(formula: Formula) -> int:
    if formula.operation == op.CONSTANT:
        return formula.value
    if formula.operation == op.AND:
        return _possible_bits(formula.operands[0]) & _possible_bits(formula.operands[1])
    if formula.operation == op.SHIFT_RIGHT and formula.operands[1].operation == op.CONSTANT:
        return _possible_bits(formula.operands[0]) >> (formula.operands[1].value & 31)
    return op.WORD


def _register_words(units: int) -> list[Formula]:
    return [Formula(op.REGISTER, key, []) for key in keys_in(whole_registers(units))]


def _reads_cluster_id(instruction: Instruction, target: Target) -> bool:
    is_read = instruction.opcode.name.startswith("S_GETREG") and target.has("gfx1250-insts")
    return is_read and instruction.operand("simm16").value & 0xFFFF == _CLUSTER_ID


def _find_origin(step: Assignment, instruction: Instruction, target: Target) -> None:
    kind, name = instruction.kind, instruction.opcode.name
    reads = instruction.reads & ~(EXEC.units | MODE.units)
    if name.startswith("V_WRITELANE"):
        step.origin = steps.ONE_LANE
        step.sources = _register_words(instruction.writes)
        step.sources += [word_of(instruction.operand("src1")), word_of(instruction.operand("src0"))]
    elif _reads_cluster_id(instruction, target):
        step.sources = _register_words(_GROUP_ID)  # it is the same in all waves of the group
    elif kind & _NOT_TRACED or _ACROSS_LANES.search(name) or not instruction.writes:
        step.origin = steps.UNTRACED
    elif kind & kinds.LOADS and kind & kinds.STORES:
        step.origin = steps.EXCHANGED
    elif kind & kinds.LOADS:
        step.origin = steps.LOADED_ONCE if kind & kinds.SMEM else steps.LOADED
        step.upper_bound = _largest_loaded(name)
        step.sources = _register_words(reads)
        step.address = load_address(instruction, target)
        if (
            kind & kinds.FLAT_SCRATCH
            or "ADDTID" in name
            or (kind & kinds.BUFFER and not reads & VECTOR_UNITS)
        ):
            step.sources.append(Formula(op.LANE, 0, []))  # each lane may have memory of its own
    else:
        step.sources = _register_words(
            reads | (instruction.reads & EXEC_LO.units if kind & kinds.SALU else 0)
        )
        if instruction.writes != whole_registers(instruction.writes):
            step.sources += _register_words(instruction.writes)
