"""The shape of the work-group, and what the hardware puts in its registers.

Source: LLVM's AMDGPUUsage, "Initial Kernel Execution State". Waves take consecutive flat ids, x fastest.
"""

from collections.abc import Iterator
from typing import Final

from wavefence.checkers.lds.arguments import Arguments, Field
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import WORD
from wavefence.isa.registers import EXEC, VECTOR_UNITS
from wavefence.values.lanes import LaneTerms
from wavefence.values.terms import Term

LARGEST_GROUP: Final = 1024  # also what compilers declare when they were told nothing
EXEC_KEY: Final = EXEC.key
_FIRST_VGPR: Final = registers.numbered(registers.VGPR, 0).key
_TTMP8: Final = registers.numbered(registers.TTMP, 8).key
_WAVE_ID_SHIFT: Final = 25  # in ttmp8, from gfx12 on
_ID_BITS: Final = 10
_APERTURE_KEY: Final = registers.named("src_shared_base").key


def _dimensions(function: Function) -> int:
    """How many of the ids in x, y and z the descriptor asks for; 0 if there is none."""
    descriptor = function.kernel.descriptor
    return 0 if descriptor is None else descriptor.workitem_id_dimensions


def _first_readers(function: Function, units: int, block: Block, start: int) -> Iterator[tuple[Block, int]]:
    """The instructions that read what these registers hold at a place."""
    pending = [(block, start)]
    seen: set[Block] = set()
    for block, start in pending:
        for position in range(start, len(block.sites)):
            instruction = block.sites[position].instruction
            if instruction.reads & units:
                yield block, position
            if instruction.writes & units:
                break
        else:
            pending += [(each, 0) for each in block.successors if each not in seen]
            seen.update(block.successors)


def _is_used(function: Function, block: Block, position: int, depth: int = 4) -> bool:
    instruction = block.sites[position].instruction
    results = instruction.writes & VECTOR_UNITS
    if not depth or not results or not instruction.kind & kinds.VALU:
        return True
    return any(
        _is_used(function, *each, depth - 1)
        for each in _first_readers(function, results, block, position + 1)
    )


def _extracts_rows(instruction: Instruction) -> bool:
    name = instruction.opcode.name
    shift = instruction.operand("src0" if name.startswith("V_LSHRREV_B32") else "src1")
    return name.startswith(("V_LSHRREV_B32", "V_BFE_U32")) and shift.value in (_ID_BITS, 2 * _ID_BITS)


def _reads_rows(function: Function) -> bool:
    """Whether the code uses its id in y or z. Hand-written kernels often unpack them and then do not."""
    is_packed = function.target.has("packed-tid")
    if _dimensions(function) == 1 or not (is_packed or _dimensions(function)):
        return False
    for number in [0] if is_packed else range(1, _dimensions(function)):
        for block, position in _first_readers(
            function, op.units_of(_FIRST_VGPR + number), function.blocks[0], 0
        ):
            is_row = not is_packed or _extracts_rows(block.sites[position].instruction)
            if is_row and _is_used(function, block, position):
                return True
    return False


class Launch:
    def __init__(self, function: Function, given: tuple[int, int, int] | None) -> None:
        metadata = function.kernel.metadata
        required = metadata.reqd_workgroup_size if metadata else None
        largest = function.kernel.most_work_items
        self.function = function
        self.arguments = Arguments(function.kernel)
        self.wave_size = 32 if function.target.wave32 else 64
        self.has_ids = function.is_entry
        if given and 0 < largest < given[0] * given[1] * given[2]:
            given = None  # the runtime would refuse it, so it is meant for other kernels
        stated = required if required and 0 not in required else given
        self.is_sized = self.has_ids and (stated is not None or 0 < largest < LARGEST_GROUP)
        self.has_rows = (
            stated is None and self.has_ids and _reads_rows(function)
        )  # of a length that is not known
        self.shape = stated or (largest if self.is_sized else LARGEST_GROUP, 1, 1)
        self.items = min(self.shape[0] * self.shape[1] * self.shape[2], LARGEST_GROUP)
        self.waves = -(-self.items // self.wave_size) if self.has_ids else 2
        self.all_waves = (1 << self.waves) - 1

    @property
    def sure_waves(self) -> int:
        """A bit for each wave that every launch has."""
        return self.all_waves if self.is_sized else 1

    def keep_two_waves(self) -> None:
        self.items, self.waves, self.all_waves = 2 * self.wave_size, 2, 0b11
        self.shape = (self.items, 1, 1)

    def key(self) -> object:
        """Equal for two launches whose waves start alike."""
        function = self.function
        group = (self.shape, self.is_sized, self.has_rows, self.has_ids)
        return function.target, _dimensions(function), group, self.arguments.key()


class InitialValues:
    def __init__(self, launch: Launch, terms: LaneTerms) -> None:
        self._launch = launch
        self._terms = terms
        self.group_ids: list[Term] = []  # and the other scalar registers that the hardware sets
        self._keys: dict[Term, int] = {}  # of the registers that hold those
        self.buffers = 0  # the symbols for the addresses of LDS that the launch allocates
        self._pointers: dict[Field, Term] = {}  # one of those for each argument, however it is loaded
        self.reads_size = False  # whether something depends on a size of the group that is not known
        self.aperture = terms.new_symbol(True)
        self._unknown_ids = [terms.approximation(False) for _ in range(3 * launch.has_rows)]

    def given_symbols(self) -> int:
        """The unknowns that the scalar registers hold at the start."""
        return sum([each.symbols for each in self.group_ids])

    def argument(self, address: Term, word: Term) -> Term:
        """A loaded word, with what the launch says of it."""
        launch, terms = self._launch, self._terms
        if address.base is None or address.base not in self._keys or address.pattern is not None:
            return word
        key = self._keys[address.base]
        field = key, address.offset
        if field in launch.arguments.buffers:
            if field not in self._pointers:
                self._pointers[field] = terms.new_symbol(True)
                self.buffers |= self._pointers[field].symbols
            return self._pointers[field]
        known, unknown = 0, WORD
        for half in range(2):
            dimension = launch.arguments.sizes.get((key, address.offset + 2 * half))
            if dimension is not None:
                known |= launch.shape[dimension] << 16 * half
                unknown ^= 0xFFFF << 16 * half
        if not launch.is_sized or launch.has_rows:
            self.reads_size |= known != 0
            return word
        return terms.apply(op.ADD, terms.apply(op.AND, word, terms.constant(unknown)), terms.constant(known))

    def _ids(self, wave: int, dimension: int) -> Term:
        launch = self._launch
        if launch.has_rows:
            mask = (1 << (launch.items - 1).bit_length()) - 1
            return self._terms.apply(op.AND, self._unknown_ids[dimension], self._terms.constant(mask))
        stride = (1, launch.shape[0], launch.shape[0] * launch.shape[1])[dimension]
        flat_ids = range(wave * launch.wave_size, (wave + 1) * launch.wave_size)
        return self._terms.known([each // stride % launch.shape[dimension] for each in flat_ids])

    def _packed_ids(self, wave: int) -> Term:
        terms = self._terms
        if self._launch.has_rows:
            return self._unknown_ids[0]
        packed = self._ids(wave, 0)
        for dimension in range(1, _dimensions(self._launch.function) or 3):
            shifted = terms.apply(
                op.SHIFT_LEFT, self._ids(wave, dimension), terms.constant(_ID_BITS * dimension)
            )
            packed = terms.apply(op.ADD, packed, shifted)
        return packed

    def _lanes_on(self, wave: int, half: int) -> Term:
        launch = self._launch
        lanes = min(launch.items - wave * launch.wave_size, launch.wave_size)
        return self._terms.constant((1 << lanes) - 1 >> 32 * half & WORD)

    def of(self, key: int) -> list[Term]:
        """For each wave."""
        launch, terms = self._launch, self._terms
        target, waves = launch.function.target, range(launch.waves)
        if key - _APERTURE_KEY in (0, 1):
            return [self.aperture if key - _APERTURE_KEY else terms.zero]
        if not launch.has_ids:
            return [terms.ones if key - EXEC_KEY in (0, 1) else terms.new_symbol(False)]
        if key - EXEC_KEY in (0, 1):
            return [self._lanes_on(wave, key - EXEC_KEY) for wave in waves]
        if key == _FIRST_VGPR and target.has("packed-tid"):
            return [self._packed_ids(wave) for wave in waves]
        if 0 <= key - _FIRST_VGPR < (_dimensions(launch.function) or 3) and not target.has("packed-tid"):
            is_known = key == _FIRST_VGPR or launch.is_sized or launch.has_rows
            return (
                [self._ids(wave, key - _FIRST_VGPR) for wave in waves]
                if is_known
                else [terms.new_symbol(False)]
            )
        if key == _TTMP8 and target.generation >= 12:
            return [terms.constant(wave << _WAVE_ID_SHIFT) for wave in waves]
        if op.units_of(key) & VECTOR_UNITS:
            return [terms.new_symbol(False)]
        self.group_ids.append(terms.new_symbol(True))
        self._keys[self.group_ids[-1]] = key
        return self.group_ids[-1:]
