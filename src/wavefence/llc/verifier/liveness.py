"""Whether each physical register that MIR reads holds a value, by the standard of llc's verifier.

Each block is judged alone, from its live-ins, whose lane masks do not count. A read needs only
some part of its register to be live. A bundle reads all that it reads before it writes anything.
Source: LLVM's MachineVerifier.cpp.
"""

from typing import Final

from wavefence.ir import operand as op
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.memo import memo
from wavefence.isa.registers import SCC, Register
from wavefence.llc.verifier.reserved import pristine_units, reserved_units


class UndefinedRead:
    def __init__(self, block: Block, site: Site, position: int, ended_by: Site | None) -> None:
        self.block = block
        self.site = site
        self.position = position  # among the instruction's operands
        self.ended_by = ended_by  # what killed or clobbered it last in this block, if anything did


class MissingLiveOut:
    """SCC is live into a block, but not out of one of its predecessors."""

    def __init__(self, block: Block, predecessor: Block) -> None:
        self.block = block
        self.predecessor = predecessor


class _Effect:
    def __init__(self, instruction: Instruction) -> None:
        self.reads: list[int] = []  # the positions of the operands that need a value
        self.ends = 0  # the units that are killed, dead or clobbered
        self.defines = 0
        if instruction.opcode.name.startswith("DBG_"):
            return
        for position, operand in enumerate(instruction.operands):
            if operand.kind == op.MASK:
                self.ends |= operand.value
            elif not operand.units or operand.register.is_virtual:
                continue
            elif _ends_a_value(operand):
                self.ends |= operand.units
            elif operand.flags & op.DEF:
                self.defines |= operand.units
            if _needs_a_value(operand, instruction):
                self.reads.append(position)


_effects: Final[dict[Instruction, _Effect]] = memo({})


def _ends_a_value(operand: op.Operand) -> bool:
    if operand.flags & op.DEF:
        return operand.flags & op.DEAD != 0
    return operand.flags & (op.KILLED | op.UNDEF | op.INTERNAL) == op.KILLED


def _needs_a_value(operand: op.Operand, instruction: Instruction) -> bool:
    if operand.kind != op.REGISTER or operand.flags & (op.DEF | op.UNDEF | op.INTERNAL):
        return False
    # An implicit operand that contains this one answers for it.
    for other in instruction.operands:
        if other.flags & op.IMPLICIT and other.units != operand.units and not operand.units & ~other.units:
            return False
    return True


def _outlives_its_parts(units: int, sites: list[Site], at_entry: list[int]) -> bool:
    """Whether a tuple counts as live after these sites, though each of its units has been killed.

    A kill ends a register and its parts, but no register that only contains or overlaps it.
    """
    ended: list[int] = []
    clobbered = 0
    end = len(sites)
    while end > 0:
        start = end - 1
        while sites[start].bundled:
            start -= 1
        operands = [operand for site in sites[start:end] for operand in site.instruction.operands]
        for operand in operands:
            is_live_def = operand.flags & (op.DEF | op.DEAD) == op.DEF
            if is_live_def and _survives(units & operand.units, ended, clobbered):
                return True
        for operand in operands:
            if operand.kind == op.MASK:
                clobbered |= operand.value
            elif operand.units & units and _ends_a_value(operand):
                ended.append(operand.units)
        if not _survives(units, ended, 0):
            return False
        end = start
    return any(_survives(units & each, ended, clobbered) for each in at_entry)


def _survives(units: int, ended: list[int], clobbered: int) -> bool:
    return units != 0 and not units & clobbered and all(units & ~each for each in ended)


class LivenessVerifier:
    """`live_ins` has the registers that each block lists."""

    def __init__(self, function: Function, live_ins: list[list[Register]]) -> None:
        self._function = function
        self._live_ins = live_ins
        self._reserved = reserved_units(function)
        self._pristine = pristine_units(function)

    def first_fault(self) -> UndefinedRead | MissingLiveOut | None:
        function = self._function
        if (
            function.mir.setting("tracksRegLiveness") != "true"
            or function.mir.setting("failedISel") == "true"
        ):
            return None
        for block in function.blocks:
            fault = self._check_block(block)
            if fault is not None:
                return fault
        return None

    def _check_block(self, block: Block) -> UndefinedRead | MissingLiveOut | None:
        reserved = self._reserved
        listed = [register.units for register in self._live_ins[block.index]]
        live = reserved | self._pristine
        for units in listed:
            live |= units
        ends = defines = bundle_start = 0
        for index, site in enumerate(block.sites):
            if not site.bundled:
                live = (live & ~ends | reserved if ends else live) | defines
                ends = defines = 0
                bundle_start = index
            instruction = site.instruction
            effect = _effects.get(instruction)
            if effect is None:
                effect = _effects[instruction] = _Effect(instruction)
            for position in effect.reads:
                units = instruction.operands[position].units
                if not units & live and not _outlives_its_parts(units, block.sites[:bundle_start], listed):
                    return UndefinedRead(
                        block, site, position, _last_to_end(units, block.sites[:bundle_start])
                    )
            ends |= effect.ends
            defines |= effect.defines
        if not (live & ~ends | defines) & SCC.units:
            for successor in block.successors:
                if SCC in self._live_ins[successor.index]:
                    return MissingLiveOut(successor, block)
        return None


def _last_to_end(units: int, sites: list[Site]) -> Site | None:
    for site in reversed(sites):
        if _effects[site.instruction].ends & units:
            return site
    return None
