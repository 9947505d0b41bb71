"""`-verify-machineinstrs`: each physical register that MIR reads must hold a value, by llc's standard.

Each block is verified alone, from its live-ins, whose lane masks are ignored. A read needs only some part
of its register to be live. A bundle does all its reads before any of its writes.
Source: LLVM's MachineVerifier.cpp.
"""

from wavefence.errors import InputError
from wavefence.formats.mir.operands import read_register
from wavefence.formats.mir.reader import MirFunction
from wavefence.formats.mir.writer import spell, spell_operand
from wavefence.ir import operand as op
from wavefence.ir.function import Block
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa.registers import SCC
from wavefence.llc.reserved_registers import pristine_units, reserved_units


class _LivenessEffect:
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


def _effect_cache() -> dict[Instruction, _LivenessEffect]:
    return {}


def _ends_a_value(operand: op.Operand) -> bool:
    if operand.flags & op.DEF:
        return operand.flags & op.DEAD != 0
    return operand.flags & (op.KILLED | op.UNDEF | op.INTERNAL) == op.KILLED


def _needs_a_value(operand: op.Operand, instruction: Instruction) -> bool:
    if operand.kind != op.REGISTER or operand.flags & (op.DEF | op.UNDEF | op.INTERNAL):
        return False
    # If an implicit operand is a super-register of this one, only that is checked.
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


class Verifier:
    def __init__(self, function: MirFunction) -> None:
        self._function = function.code
        self._heads = function.heads
        self._live_ins = [
            [read_register(each.partition(":")[0]) for each in head.live_ins] for head in function.heads
        ]
        self._reserved = reserved_units(function.code)
        self._pristine = pristine_units(function.code)
        self._effects = function.code.context.get(_effect_cache)

    def verify(self, when: str) -> None:
        """Raise InputError for the first fault. `when` is such as "after si-insert-waitcnts"."""
        mir = self._function.mir
        if mir.setting("tracksRegLiveness") == "true" and mir.setting("failedISel") != "true":
            for block in self._function.blocks:
                self._verify_block(block, when)

    def _verify_block(self, block: Block, when: str) -> None:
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
            effect = self._effects.get(instruction)
            if effect is None:
                effect = self._effects[instruction] = _LivenessEffect(instruction)
            for position in effect.reads:
                units = instruction.operands[position].units
                if not units & live and not _outlives_its_parts(units, block.sites[:bundle_start], listed):
                    problem = self._describe_read(instruction, position, block.sites[:bundle_start])
                    raise self._error(when, block, problem, site.line)
            ends |= effect.ends
            defines |= effect.defines
        if not (live & ~ends | defines) & SCC.units:
            for successor in block.successors:
                if SCC in self._live_ins[successor.index]:
                    raise self._error(
                        when, successor, f"$scc is live in, but not live out of {block.label}", 0
                    )

    def _describe_read(self, instruction: Instruction, position: int, earlier: list[Site]) -> str:
        operand = instruction.operands[position]
        reason = "is neither live in nor written before it"
        for site in reversed(earlier):
            if self._effects[site.instruction].ends & operand.units:
                reason = f"ended at the {site.instruction.opcode.name} before it"
                break
        return (
            f"operand {position} of '{spell(instruction)}' uses an undefined physical register: "
            f"'{spell_operand(operand)}' {reason}"
        )

    def _error(self, when: str, block: Block, problem: str, line: int) -> InputError:
        place = f"bad machine code {when}, in function {self._function.name}, {block.label}"
        return InputError(f"{place}: {problem}", "", line or self._heads[block.index].line)
