"""For one instruction: which results are undefined if some sources are, and which sources must be defined.

Sets are of whole 32-bit registers. A *group* is a set that counts as undefined only if all of it is. That is
how an instruction that selects or merges gives a defined result as long as one of its sources is defined,
which compilers rely on. Where the dependence is not known, the result counts as defined.
"""

import re
from typing import Final

from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE, INDEXED, REGISTER, Operand
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import keys_in, units_of
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import EXEC, M0, SCC, VCC, whole_registers
from wavefence.isa.target import Target

# What a value reaches, as a message says it.
ADDRESS: Final = "an address"
STORE: Final = "a store"
BRANCH: Final = "a branch"
EXEC_MASK: Final = "the EXEC mask"

# How an opcode's results depend on its sources.
_ARITHMETIC: Final = 0  # on each source, unless some of that source's words are defined
_EVERY_WORD: Final = 1  # on each word of each source
_BY_WORD: Final = 2  # each word on the same word of each source
_CARRIES: Final = 3  # each word on the same and lower words
_PACKED: Final = 4  # each word on the words that op_sel picks
_SELECTS: Final = 5  # on the condition, or on both choices together
_MERGES: Final = 6  # on all sources together
_SWAPS: Final = 7
_SHIFTS_PAIR: Final = 8  # on the word whose bits move into the other
_SHAPES: Final = (
    (r"V_PK_(MOV_B32|\w+_F32)", _PACKED),
    (r"V_CNDMASK|S_CSELECT|S_CMOV", _SELECTS),
    (r"V_(PERM_B32|BFI|PACK|ALIGNB|CVT_PK|CVT_SCALE\w*_PK|ASHR_PK|PERMLANE\d+_SWAP)|S_PACK", _MERGES),
    (r"V_SWAP_B32", _SWAPS),
    (r"[SV]_(LSHL|LSHR|ASHR)(REV)?_[BI]64", _SHIFTS_PAIR),
    (r"[SV]_(MOV|NOT|AND|OR|XOR|NAND|NOR|XNOR|ANDN2|ORN2)_B64", _BY_WORD),
    (r"V_MAD_(NC_)?[IU]64|[SV]_(ADD|SUB|MUL|LSHL_ADD)_U64", _CARRIES),
    (r"V_\w*F64|V_S?MFMA|V_S?WMMA", _EVERY_WORD),
)
_COPIES: Final = r"[SV]_MOV_B|V_PK_MOV|V_ACCVGPR|V_READ(FIRST)?LANE|V_WRITELANE|V_SWAP_B32"
_CANCELS: Final = r"[SV]_(XOR|XNOR|ANDN2|ORN2|SUB(REV|B)?(_CO)?|CMPX?_\w+)_[BIU]\d"  # given one source twice
_ZERO_ABSORBS: Final = r"[SV]_(AND|MUL\w*)_[BIU]\d"
_MASKS_LANES: Final = r"S_(AND|ANDN2|OR|ORN2|NAND|NOR)_B(32|64)"
_NARROWS: Final = r"V_CMPX|S_AND(N1)?_(SAVE|WR)EXEC"

_KEPT_SLOTS: Final = ("vdst_in", "old")  # the part of a result that is left as it was
_DATA_SLOTS: Final = ("vdata", "vdata_in", "sdata", "data0", "data1")
_MEMORY: Final = kinds.VMEM | kinds.SMEM | kinds.DS | kinds.TENSOR_CNT
_NO_DATA: Final = EXEC.units | registers.MODE.units
_FLAT_SCRATCH: Final = registers.named("flat_scr").units
_NULL: Final = registers.named("sgpr_null64").units
_OP_SEL_LOW: Final = 4
_OP_SEL_HIGH: Final = 8


class Flow:
    """These results are undefined if any of the groups is."""

    def __init__(self, results: int, groups: list[int]) -> None:
        self.results = results
        self.groups = groups


class Sink:
    """A use that needs each of its groups to be defined."""

    def __init__(self, what: str, groups: list[int]) -> None:
        self.what = what
        self.groups = groups


def undefined_in(groups: list[int], undefined: int) -> int:
    """The union of the groups that are undefined."""
    found = 0
    for group in groups:
        if group & undefined == group:
            found |= group
    return found


def _words(units: int) -> list[int]:
    return [units_of(key) for key in reversed(keys_in(units))]


class _Traits:
    """What an opcode's name says."""

    def __init__(self, name: str) -> None:
        self.shape = next((shape for pattern, shape in _SHAPES if re.match(pattern, name)), _ARITHMETIC)
        self.copies = re.match(_COPIES, name) is not None
        self.cancels = re.match(_CANCELS, name) is not None
        self.zero_absorbs = re.match(_ZERO_ABSORBS, name) is not None
        self.masks_lanes = re.match(_MASKS_LANES, name) is not None
        self.narrows = re.match(_NARROWS, name) is not None


class Dependences:
    """A result that is in no flow is always defined."""

    def __init__(self, instruction: Instruction, cache: "DependenceCache") -> None:
        self.flows: list[Flow] = []
        self.sinks: list[Sink] = []
        self.is_copy = False
        self.writes = whole_registers(instruction.writes) & ~_NULL
        self.may_enable_lanes = instruction.writes & EXEC.units != 0
        code = instruction.opcode
        if instruction.kind & _MEMORY and instruction.kind & kinds.ACCESSES_MEMORY:
            self._add_access(instruction, cache.target)
        elif instruction.kind & (kinds.BRANCH | kinds.CALL):
            self.sinks.append(Sink(BRANCH, _sources(instruction, cache.target)))
        elif any(each.kind == INDEXED for each in instruction.operands):
            self.sinks.append(Sink(ADDRESS, [M0.units] if instruction.reads & M0.units else []))
        elif instruction.kind & kinds.VOPD:
            self._add_half(instruction, "X")
            self._add_half(instruction, "Y")
        elif self.writes and not code.name.startswith(("S_SENDMSG", "S_SET_GPR_IDX")):
            self._add_results(instruction, cache.traits(code.name), cache.target)

    def undefined_results(self, undefined: int) -> int:
        found = 0
        for flow in self.flows:
            if undefined_in(flow.groups, undefined):
                found |= flow.results
        return found

    def _add_access(self, instruction: Instruction, target: Target) -> None:
        kind, code = instruction.kind, instruction.opcode
        if "PREFETCH" in code.name or code.name.startswith("S_ATC_PROBE"):
            return
        addresses: list[int] = []
        data: list[int] = []
        for position, slot in enumerate(code.slots[: len(instruction.operands)]):
            operand = instruction.operands[position]
            if not operand.units or operand.is_def or slot.name in _KEPT_SLOTS:
                continue
            units = whole_registers(operand.units)
            if slot.name in _DATA_SLOTS:
                data += _words(units) if kind & kinds.STORES else []
            elif kind & (kinds.IMAGE | kinds.TENSOR_CNT) and slot.name.startswith("vaddr"):
                # These are padded, and a tensor's later descriptors may be ignored.
                addresses += [units] if kind & kinds.IMAGE or position < 2 else []
            elif slot.tied_to < 0:
                addresses += _words(units)
        if instruction.reads & M0.units and _addresses_by_m0(instruction, target):
            addresses.append(M0.units)
        if kind & kinds.FLAT_SCRATCH:
            addresses += _words(instruction.reads & _FLAT_SCRATCH)
        self.sinks = [Sink(ADDRESS, addresses), Sink(STORE, data)]

    def _add_half(self, instruction: Instruction, side: str) -> None:
        name = instruction.opcode.traits.get(side.lower(), "")
        first, second, third = [instruction.operand(slot + side).units for slot in ("src0", "vsrc1", "vsrc2")]
        result = instruction.operand("vdst" + side).units
        if "CNDMASK" in name:
            groups = [first | second if first and second else 0, third or registers.VCC_LO.units]
        elif first == second and re.match(_CANCELS, name):
            groups = []
        else:
            groups = [first, second, third, instruction.operand("src2" + side).units]
        self.flows.append(Flow(result, [each for each in groups if each]))
        self.is_copy = name.startswith("V_MOV") and (side == "X" or self.is_copy)

    def _add_results(self, instruction: Instruction, traits: _Traits, target: Target) -> None:
        first, second = instruction.operand("src0"), instruction.operand("src1")
        sets_exec = self.may_enable_lanes
        if traits.narrows or (sets_exec and _ands_exec(instruction.opcode, first, second)):
            self.may_enable_lanes = False
        self.is_copy = traits.copies
        if _is_constant(instruction, traits, first, second):
            return
        sources = _sources(instruction, target)
        if sets_exec:
            self.sinks.append(Sink(EXEC_MASK, sources))
            return
        if traits.masks_lanes and first.register.count == second.register.count == (
            2 if target.wave32 else 4
        ):
            # Compilers build a lane mask from an undefined one, by replacing the bits of the active lanes.
            self.flows.append(Flow(self.writes, [first.units | second.units]))
            return
        self.flows = _flows(instruction, traits.shape, sources, self.writes)
        kept = _kept(instruction)
        for flow in self.flows:
            flow.results &= self.writes
            flow.groups = [each | kept & flow.results for each in flow.groups]


def _ands_exec(code: Opcode, first: Operand, second: Operand) -> bool:
    if code.name.startswith("S_AND_B"):
        return (first.units | second.units) & EXEC.units != 0
    return code.name.startswith("S_ANDN2_B") and first.units & EXEC.units != 0


def _is_constant(instruction: Instruction, traits: _Traits, first: Operand, second: Operand) -> bool:
    """Such as `v_xor v1, v1, v1`."""
    if traits.cancels and first.units and first.units == second.units:
        return not instruction.kind & (kinds.DPP | kinds.SDWA)
    return traits.zero_absorbs and any(each.kind == IMMEDIATE and each.value == 0 for each in (first, second))


def _addresses_by_m0(instruction: Instruction, target: Target) -> bool:
    """Before gfx9, m0 is the limit of every LDS address."""
    if not instruction.kind & kinds.DS or target.generation < 9 or instruction.operand("gds").value:
        return True
    return any(word in instruction.opcode.name for word in ("ADDTID", "APPEND", "CONSUME"))


def _sources(instruction: Instruction, target: Target) -> list[int]:
    """Each operand that goes into a result."""
    slots = instruction.opcode.slots
    found: list[int] = []
    for position, operand in enumerate(instruction.operands):
        if operand.kind != REGISTER or operand.is_def or not operand.units & ~_NO_DATA:
            continue
        if position < len(slots):
            found += [] if slots[position].name in _KEPT_SLOTS else [whole_registers(operand.units)]
        elif not operand.register.is_vector:
            found.append(target.vcc.units if operand.register is VCC else whole_registers(operand.units))
    return found


def _kept(instruction: Instruction) -> int:
    """The results that are written only in part: in some lanes, or in some bits."""
    kept = instruction.operand("vdst_in").units | instruction.operand("old").units
    for position, operand in enumerate(instruction.operands):
        is_preserved = position >= len(instruction.opcode.slots) and not operand.is_def  # by SDWA
        if operand.register.is_vector and (is_preserved or (operand.is_def and operand.register.count == 1)):
            kept |= operand.units
    return whole_registers(kept)


def _packed_flows(instruction: Instruction, results: list[int]) -> list[Flow]:
    flows = [Flow(each, []) for each in results]
    is_move = instruction.opcode.name.startswith("V_PK_MOV")
    for number in range(3):
        words = _words(instruction.operand(f"src{number}").units)
        modifiers = instruction.operand(f"src{number}_modifiers").value
        for half in range(len(flows) if words else 0):
            if not is_move or half == number:
                bit = _OP_SEL_HIGH if half and not is_move else _OP_SEL_LOW
                flows[half].groups.append(words[-1] if modifiers & bit else words[0])
    return flows


def _shift_flows(name: str, results: list[int], first: int, second: int, writes: int) -> list[Flow]:
    """Compilers shift a pair with an undefined high word if they want only the low word of the result."""
    value, amount = (second, first) if "REV" in name else (first, second)
    flows = [Flow(writes, [each for each in (value, amount) if each])]
    if value and results:
        words = _words(value)
        flows.append(Flow(writes, words[:1]) if "LSHL" in name else Flow(results[-1], words[-1:]))
    return flows


def _flows(instruction: Instruction, shape: int, sources: list[int], writes: int) -> list[Flow]:
    if shape == _ARITHMETIC:
        return [Flow(writes, sources)]
    if shape == _EVERY_WORD:
        return [Flow(writes, [word for each in sources for word in _words(each)])]
    result = whole_registers(instruction.operands[0].units)
    results = _words(result)
    name = instruction.opcode.name
    first, second, third = [whole_registers(instruction.operand(f"src{n}").units) for n in range(3)]
    if shape == _PACKED:
        return _packed_flows(instruction, results)
    if shape == _SHIFTS_PAIR:
        return _shift_flows(name, results, first, second, writes)
    if shape == _SWAPS:
        return [Flow(result, [first]), Flow(first, [result])]
    if shape == _SELECTS:
        second = result if name.startswith("S_CMOV") else second
        condition = SCC.units if name.startswith("S_") else sources[-1] if sources else 0
        groups = [condition if third or not condition & (first | second) else 0]
        groups.append(first | second if first and second else 0)
        return [Flow(writes, [each for each in groups if each])]
    if shape == _MERGES:
        if name.startswith("V_BFI"):
            first, second = second, third
        is_mixed = not first or (not second and "src1" in instruction.opcode.positions)  # with a constant
        return [] if is_mixed else [Flow(writes, [first | second])]
    flows: list[Flow] = []
    for index, word in enumerate(results):
        lowest = 0 if shape == _CARRIES else index
        flows.append(Flow(word, [each for units in sources for each in _words(units)[lowest : index + 1]]))
    return flows + [Flow(writes & ~result, sources)]


class DependenceCache:
    """Get it with `context.get_for(DependenceCache, target)`."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self._known: dict[Instruction, Dependences] = {}
        self._traits: dict[str, _Traits] = {}

    def traits(self, name: str) -> _Traits:
        traits = self._traits.get(name)
        if traits is None:
            traits = self._traits[name] = _Traits(name)
        return traits

    def of(self, instruction: Instruction) -> Dependences:
        dependences = self._known.get(instruction)
        if dependences is None:
            dependences = self._known[instruction] = Dependences(instruction, self)
        return dependences
