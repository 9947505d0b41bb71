"""Kernel arguments that are loaded or preloaded from beyond their segment.

Compilers widen loads, so only a word that is then used is a fault. For that, the lattice is the set of
registers that hold such a word on some path. A copy hands a word on, and so does an instruction with
other results that do not depend on it. An address, a store, a branch or any other result is a use.

Limits: `pointers` says which loads are found. An offset in a register that is not known counts as 0.
"""

from typing import Final

from wavefence.checkers.finding import ERROR, Finding, Waivers
from wavefence.checkers.kernel.dependences import DependenceCache, undefined_in
from wavefence.checkers.kernel.findings import DeclarationFinding, names_of, one_for_all
from wavefence.checkers.kernel.launch import first_preloaded, has_known_layout
from wavefence.checkers.kernel.pointers import Access, accesses_through, constant_before
from wavefence.checkers.kernel.rules import KERNARG_SIZE
from wavefence.graph.dataflow import solve_bits
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.kernel import KernelDescriptor
from wavefence.ir.operand import IMMEDIATE
from wavefence.isa import kinds, registers
from wavefence.isa.arithmetic import keys_in, units_of
from wavefence.isa.target import Target

_MOST_COUNTED: Final = 16


def access_bytes(instruction: Instruction, words: int) -> int:
    """Of a scalar, global or scratch access whose data has so many words."""
    name = instruction.opcode.name
    if any(part in name for part in ("BYTE", "_U8", "_I8")):
        return 1
    return 2 if any(part in name for part in ("SHORT", "_U16", "_I16")) else 4 * words


class _Load:
    """`beyond` has the registers that it fills from beyond the segment."""

    def __init__(self, block: Block, position: int, data: registers.Register, start: int, size: int) -> None:
        self.block = block
        self.position = position  # -1 for the preload
        self.data = data
        self.start = start
        inside = max(-(-(size - start) // 4), 0)
        first = data.first + 2 * inside
        self.beyond = registers.whole_registers(
            data.units >> first << first if 2 * inside < data.count else 0
        )

    def end_of(self, units: int) -> int:
        """The offset after the last of these registers."""
        words = keys_in(units)[0] - self.data.key + 1
        if self.position < 0:
            return self.start + 4 * words
        return self.start + access_bytes(self.block.sites[self.position].instruction, words)


def immediate_offset(access: Access, target: Target) -> int:
    """In bytes from the start of the segment, without what a register adds."""
    offset = access.site.instruction.operand("offset")
    return access.offset + (offset.value if offset.kind == IMMEDIATE else 0) * target.scalar_offset_unit


def _load_of(access: Access, size: int, target: Target) -> _Load | None:
    instruction = access.site.instruction
    is_scalar = instruction.opcode.name.startswith("S_LOAD")
    if not is_scalar and (
        not instruction.opcode.name.startswith("GLOBAL_LOAD") or instruction.kind & kinds.STORES
    ):
        return None
    start = immediate_offset(access, target)
    added = constant_before(
        access.block, access.position, instruction.operand("soffset" if is_scalar else "vaddr")
    )
    if added is None and target.has("gfx1250-insts"):
        return None  # there it may be negative
    return _Load(access.block, access.position, instruction.operands[0].register, start + (added or 0), size)


class _Uses:
    """Follows the registers in `loads`, and finds a use of them."""

    def __init__(self, function: Function, loads: list[tuple[_Load, int]]) -> None:
        self._blocks = function.blocks
        self._cache = function.context.get_for(DependenceCache, function.target)
        self._loaded: dict[int, dict[int, int]] = {}  # by block and position
        for load, units in loads:
            self._loaded.setdefault(load.block.index, {})[load.position] = units
        self.first: Site | None = None

    def transfer(self, index: int, held: int) -> int:
        loaded = self._loaded.get(index)
        if self.first is not None or (not held and loaded is None):
            return 0
        held |= 0 if loaded is None else loaded.get(-1, 0)
        for position, site in enumerate(self._blocks[index].sites):
            instruction = site.instruction
            if instruction.reads & held:
                dependences = self._cache.of(instruction)
                results = dependences.undefined_results(held)
                is_needed = any(undefined_in(sink.groups, held) for sink in dependences.sinks)
                if is_needed or (results and results == dependences.writes and not dependences.is_copy):
                    self.first = site
                    return 0
                held = held & ~dependences.writes | results
            elif instruction.writes & held:
                held &= ~registers.whole_registers(instruction.writes)
            if loaded is not None:
                held |= loaded.get(position, 0)
        return held


class Arguments:
    def __init__(
        self, function: Function, descriptor: KernelDescriptor, edges: list[list[int]], order: list[int]
    ) -> None:
        self._function = function
        self._descriptor = descriptor
        self._edges = edges
        self._order = order
        metadata = function.kernel.metadata
        self._in_metadata = None if metadata is None else metadata.kernarg_segment_size

    def _loads_beyond(self, size: int) -> list[_Load]:
        function, descriptor = self._function, self._descriptor
        pointer = descriptor.first_sgpr("kernarg_segment_ptr")
        accesses = [] if pointer is None else accesses_through(function, self._edges, self._order, pointer)
        loads = [_load_of(access, size, function.target) for access in accesses]
        first, count = first_preloaded(descriptor), descriptor.kernarg_preload_length
        if 0 < count <= registers.file_size(registers.SGPR) - first:
            data = registers.numbered(registers.SGPR, first, count)
            loads.append(_Load(function.blocks[0], -1, data, 4 * descriptor.kernarg_preload_offset, size))
        return [load for load in loads if load is not None and load.beyond]

    def _first_use(self, loads: list[tuple[_Load, int]]) -> Site | None:
        uses = _Uses(self._function, loads)
        solve_bits(self._edges, self._order, uses.transfer)
        return uses.first

    def _finding(self, load: _Load, size: int) -> tuple[DeclarationFinding, int] | None:
        """With the size that the load needs."""
        for key in keys_in(load.beyond):
            use = self._first_use([(load, units_of(key))])
            if use is not None:
                end = load.end_of(units_of(key))
                site = use if load.position < 0 else load.block.sites[load.position]
                what = "uses arguments that are preloaded" if load.position < 0 else "loads arguments"
                message = f"this {what} up to byte {end}, but their segment has {size} bytes"
                finding = DeclarationFinding(KERNARG_SIZE, ERROR, site, message, self._function.kernel)
                if use is not site:
                    finding.steps.append((use, f"later, {names_of(units_of(key))} is used here"))
                return finding, end
        return None

    def findings(self, waivers: Waivers) -> list[Finding]:
        in_descriptor = self._descriptor.kernarg_size or None
        if (in_descriptor is None and self._in_metadata is None) or not has_known_layout(self._descriptor):
            return []
        size = max(in_descriptor or 0, self._in_metadata or 0)  # that they differ is another finding
        loads = self._loads_beyond(size)
        if not loads or self._first_use([(load, load.beyond) for load in loads]) is None:
            return []
        found: list[Finding] = []
        needed = size
        for load in sorted(loads, key=lambda each: -each.end_of(each.beyond)):
            # Each costs a search, and one that does not raise the size would only be counted.
            if waivers.lists_all or len(found) < _MOST_COUNTED or load.end_of(load.beyond) > needed:
                fault = self._finding(load, size)
                if fault is not None and waivers.reports(KERNARG_SIZE, fault[0].site):
                    found.append(fault[0])
                    needed = max(needed, fault[1])
        found = one_for_all(found, waivers)
        for finding in found:
            if isinstance(finding, DeclarationFinding):
                finding.require("kernarg_size", in_descriptor, needed)
                finding.require(".kernarg_segment_size", self._in_metadata, needed)
        return found
