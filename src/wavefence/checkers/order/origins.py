"""A taint analysis: what each address, stored value and branch condition is computed from."""

import re
from typing import Final

from wavefence.checkers.order.effects import FunctionEffects
from wavefence.graph.dataflow import Problem, solve, solve_bits
from wavefence.graph.flow import control_dependences
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import IMMEDIATE
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import keys_in
from wavefence.isa.registers import EXEC, MODE, SGPR, TTMP, VGPR

# The bits of a set of origins. The empty set is the constant 0.
LANE: Final = 1  # it may differ between the work-items of a group
WORK_ITEM: Final = 2  # from the work-item's id
_WHOLE_ID: Final = 4  # and 0 in the first wave only
FIRST_WAVE: Final = 8  # a test of that for 0
_GROUP: Final = 16  # from the work-group's id
_OTHER: Final = 32
_PAIRS: Final = 16  # of SGPRs, and of VGPRs, that may hold a pointer on entry
_FIRST_PAIR: Final = 6
_FIRST_ARGUMENT: Final = _FIRST_PAIR + 2 * _PAIRS  # then one for each 8 bytes of kernel arguments
_ARGUMENT_COUNT: Final = 128
_FIRST_RESULT: Final = _FIRST_ARGUMENT + _ARGUMENT_COUNT  # then one for each read that is followed
_ARGUMENTS: Final = (1 << _FIRST_RESULT) - (1 << _FIRST_ARGUMENT)
POINTERS: Final = (1 << _FIRST_RESULT) - (1 << _FIRST_PAIR)

_KEEPS_ID: Final = r"[SV]_(MOV_B32|READFIRSTLANE|OR3?_B32|LSH[LR](REV)?_B32)"
_ID_MASK: Final = 0x3FF

_State = dict[int, int]  # by 32-bit register; negative keys are LDS words at constant addresses


def _words(units: int) -> list[int]:
    return keys_in(units)[::-1]


def _word(file: int, index: int) -> int:
    return registers.numbered(file, index).key


_EXEC_WORDS: Final = _words(EXEC.units)


def _union(state: _State, words: list[int]) -> int:
    origins = 0
    for word in words:
        origins |= state.get(word, 0)
    return origins


class _Transfer:
    """How one instruction passes origins on."""

    def __init__(self, instruction: Instruction, half: str = "") -> None:
        """`half` is X or Y, for one operation of a dual-issue instruction."""
        name, kind = instruction.opcode.name, instruction.kind
        reads, writes = instruction.reads, instruction.writes
        given = [instruction.operand(each + half) for each in ("src0", "src1", "src2", "vsrc1", "vsrc2")]
        self.halves: list[_Transfer] = []
        if half:
            name = "V_" + name.removeprefix("V_DUAL_").split("_X_")[int(half == "Y")]
            reads, writes = 0, instruction.operand("vdst" + half).units
            for each in given:
                reads |= each.units
            reads |= registers.VCC_LO.units if "CNDMASK" in name else 0
        elif kind & kinds.VOPD:
            self.halves = [_Transfer(instruction, "X"), _Transfer(instruction, "Y")]
        writes_exec = writes & EXEC.units != 0
        ignored = MODE.units if kind & kinds.SALU or writes_exec else MODE.units | EXEC.units
        self.sources = _words(reads & ~ignored)
        self.results = _words(writes)
        self.saved_exec = _words(instruction.operands[0].units) if "SAVEEXEC" in name else []
        numbers = [each.value for each in given if each.kind == IMMEDIATE]
        is_move = "_MOV_" in name
        self.added = 0 if is_move and not any(numbers) else _OTHER
        if kind & kinds.DS or "MBCNT" in name or kind & kinds.FLAT_SCRATCH:
            self.added |= LANE
        keeps_id = re.match(_KEEPS_ID, name) is not None or ("_AND_B32" in name and _ID_MASK in numbers)
        keeps_id |= name.startswith("V_BFE_U32") and numbers == [0, 10]
        self.tests_for_zero = re.search("_CMPX?_(EQ|NE|LG)_[IU]", name) is not None and numbers == [0]
        self.kept = -1 if keeps_id else ~_WHOLE_ID
        if not kind & kinds.SALU and not writes_exec:
            self.kept &= ~FIRST_WAVE
        # Where lanes rejoin, the conditions around them are left to control dependence.
        if (writes_exec and name.startswith("S_OR_B")) or name.startswith("S_BCNT"):
            self.kept = 0
        self.lds_word = -1 - instruction.operand("offset").value if kind & kinds.DS else 0
        self.lds_address = _words(instruction.operand("addr").units)


def _run_both(halves: list[_Transfer], state: _State) -> None:
    origins = [_union(state, half.sources) & half.kept | half.added for half in halves]
    for number, half in enumerate(halves):
        for word in half.results:
            state[word] = origins[number]


class _Transfers:
    def __init__(self) -> None:
        self.known: dict[Instruction, _Transfer] = {}


class AccessOrigins:
    def __init__(self, address: int, base: int, value: int, lanes: int) -> None:
        self.address = address
        self.pointer = base & POINTERS  # equal for accesses that are taken to be to one buffer
        self.value = value
        self.guard = lanes  # of the conditions under which it runs


class Origins(Problem[_State]):
    def __init__(self, function: Function, known: FunctionEffects, followed: list[Site]) -> None:
        """The results of the `followed` reads are origins of their own."""
        self._function = function
        self._known = known
        self._transfers = function.context.get(_Transfers).known
        self.result_bits = {site: 1 << _FIRST_RESULT + number for number, site in enumerate(followed)}
        self.accesses: dict[Site, AccessOrigins] = {}
        self.in_addresses = 0  # all origins of global addresses, and likewise of the values that are stored
        self.in_values = 0
        self.in_values_of: dict[int, int] = {}  # those again, by pointer
        self._conditions = [0] * len(function.blocks)
        solve(function, self)
        self._add_control_dependences()
        self.uses_group_id = any(each & _GROUP for each in [self.in_addresses, *self._conditions])

    def _add_control_dependences(self) -> None:
        blocks = self._function.blocks
        edges: list[list[int]] = [[] for _ in blocks]
        dependences = control_dependences(self._function)[1]
        for index, deciders in enumerate(dependences):
            for decider in deciders:
                edges[decider.index].append(index)
        decided = solve_bits(edges, list(range(len(blocks))), lambda at, bits: bits | self._conditions[at])
        for block in blocks:
            guard = 0
            for decider in dependences[block.index]:
                guard |= decided[decider.index]
            for site in block.sites if guard else []:
                if site in self.accesses:
                    self.accesses[site].guard |= guard

    def initial(self, block: Block) -> _State:
        state: _State = {}
        if block.index:
            return state
        descriptor = self._function.kernel.descriptor
        for index in range(2 * _PAIRS):
            if descriptor is None or index < descriptor.user_sgpr_count:
                state[_word(SGPR, index)] = 1 << _FIRST_PAIR + index // 2
            if descriptor is None:
                state[_word(VGPR, index)] = LANE | 1 << _FIRST_PAIR + _PAIRS + index // 2
        if descriptor is not None:
            for index in range(descriptor.workitem_id_dimensions):
                state[_word(VGPR, index)] = LANE | WORK_ITEM
            for index in range(len(descriptor.system_sgprs)):
                state[_word(SGPR, descriptor.user_sgpr_count + index)] = _GROUP
            state[_word(TTMP, 7)] = state[_word(TTMP, 9)] = _GROUP
        if self._function.is_entry:
            state[_word(VGPR, 0)] = state.get(_word(VGPR, 0), 0) | LANE | WORK_ITEM | _WHOLE_ID
        return state

    def copy(self, state: _State) -> _State:
        return state.copy()

    def join(self, state: _State, other: _State) -> bool:
        if state == other:
            return False
        changed = False
        for word, origins in other.items():
            old = state.get(word, 0)
            if origins != old and origins | old != old:
                state[word] = origins | old
                changed = True
        return changed

    def transfer(self, block: Block, state: _State) -> _State:
        for site in block.sites:
            instruction = site.instruction
            step = self._transfers.get(instruction)
            if step is None:
                step = self._transfers[instruction] = _Transfer(instruction)
            if step.halves:
                _run_both(step.halves, state)
                continue
            sources = _union(state, step.sources)
            origins = sources & step.kept | step.added
            if instruction.kind & kinds.BRANCH:
                self._conditions[block.index] |= sources
            elif instruction.kind & (kinds.VMEM | kinds.SMEM):
                if self._access(site, state, step):
                    continue
                origins = origins & ~_WHOLE_ID | self.result_bits.get(site, 0)
            elif step.lds_word and not _union(state, step.lds_address) & LANE:
                # One lane draws a ticket, and passes it to its group through LDS.
                origins |= state.get(step.lds_word, 0)
                if instruction.kind & kinds.STORES:
                    state[step.lds_word] = origins >> _FIRST_RESULT << _FIRST_RESULT
            elif step.tests_for_zero and sources & _WHOLE_ID:
                origins |= FIRST_WAVE
            lanes = _union(state, _EXEC_WORDS) if step.saved_exec else 0
            for word in step.results:
                state[word] = lanes if word in step.saved_exec else origins
        return state

    def _access(self, site: Site, state: _State, step: _Transfer) -> bool:
        """Record a global access. If it loads kernel arguments, also set its results and return True."""
        instruction = site.instruction
        effect = self._known.of(instruction)
        if not effect.operation:
            return False
        address, value = _union(state, _words(effect.address)), _union(state, _words(effect.value))
        base = _union(state, _words(effect.base)[:2])
        found = AccessOrigins(address, base, value, _union(state, _EXEC_WORDS))
        old = self.accesses.setdefault(site, found)  # a subroutine's site is in several blocks
        old.address, old.pointer = old.address | address, old.pointer | found.pointer
        old.value, old.guard = old.value | value, old.guard | found.guard
        self.in_addresses |= address
        self.in_values |= value
        self.in_values_of[found.pointer] = self.in_values_of.get(found.pointer, 0) | value
        if not instruction.kind & kinds.SMEM or address & _ARGUMENTS or site in self.result_bits:
            return False
        first = instruction.operand("offset").value // 4
        for number, word in enumerate(step.results):
            state[word] = 1 << _FIRST_ARGUMENT + (first + number) // 2 % _ARGUMENT_COUNT
        return True
