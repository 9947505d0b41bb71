"""Turns what settings state about a kernel's arguments into assumptions about the registers that hold them.

A state maps each SGPR that certainly holds bytes of the kernarg segment to their range, and the join keeps
what all paths agree on. A comparison is stated where a scalar load or the preload unites its arguments.
"""

from typing import Final

from wavefence.checkers.assumptions.syntax import Comparison, argument_comparisons, offset_named
from wavefence.checkers.kernel.arguments import access_bytes, immediate_offset
from wavefence.checkers.kernel.launch import first_preloaded, has_known_layout
from wavefence.checkers.kernel.pointers import Access, accesses_through, constant_before
from wavefence.errors import InputError, did_you_mean
from wavefence.graph.dataflow import GraphProblem, solve_graph
from wavefence.graph.flow import post_order, successor_indexes
from wavefence.ir.assumption import Assumption
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site
from wavefence.ir.kernel import KernelDescriptor
from wavefence.isa import arithmetic as op
from wavefence.isa.arithmetic import Formula, keys_in, units_of
from wavefence.isa.registers import SGPR, file_size, numbered
from wavefence.values.formulas import bit_field
from wavefence.values.slices import Writes

_Bytes = tuple[int, int]  # of the kernarg segment: the offset and the size
_Held = dict[int, tuple[int, int, bool]]  # by register key: offset, size, and whether the sign is extended

_NOT_LOADED: Final = "no scalar load at a fixed offset, and no preloading, puts {} in registers"


def _loaded(access: Access, function: Function) -> _Held:
    instruction, target = access.site.instruction, function.target
    if not instruction.opcode.name.startswith("S_LOAD"):
        return {}
    added = constant_before(access.block, access.position, instruction.operand("soffset"))
    if added is None or (added and target.has("gfx1250-insts")):  # there it may be scaled
        return {}
    start, size = immediate_offset(access, target) + added, access_bytes(instruction, 1)
    keys = sorted(keys_in(instruction.operands[0].register.units))
    is_signed = "_I8" in instruction.opcode.name or "_I16" in instruction.opcode.name
    return {} if start % size else {key: (start + 4 * word, size, is_signed) for word, key in enumerate(keys)}


def _preloaded(descriptor: KernelDescriptor) -> _Held:
    first, offset = first_preloaded(descriptor), descriptor.kernarg_preload_offset
    words = range(min(descriptor.kernarg_preload_length, file_size(SGPR) - first))
    return {numbered(SGPR, first + word).key: (4 * (offset + word), 4, False) for word in words}


def _first_blocks(function: Function) -> list[Block]:
    """A kernel that preloads has two entries, after an empty block."""
    blocks = function.blocks[:1]
    for block in blocks:
        blocks += [each for each in block.successors if not block.sites and each not in blocks]
    return [each for each in blocks if each.sites]


class _Point:
    """Just after a load, or before the first instruction. `new` is what has arrived there."""

    def __init__(self, site: Site, is_after: bool, held: _Held, new: _Held) -> None:
        self.site = site
        self.is_after = is_after
        self.held = held
        self.new = new

    def key_of(self, wanted: _Bytes) -> int:
        """The register that holds these bytes, by preference a new one; or -1."""
        for key in [*self.new, *self.held]:
            start, size, _ = self.held.get(key, (0, 0, False))
            if start <= wanted[0] and wanted[0] + wanted[1] <= start + size:
                return key
        return -1

    def value_of(self, wanted: _Bytes, is_signed: bool) -> Formula:
        key = self.key_of(wanted)
        start, size, is_extended = self.held[key]
        word = Formula(op.REGISTER, key, [])
        if wanted[1] == 4 or (wanted[1] == size and is_extended == is_signed):
            return word
        return bit_field(word, 8 * (wanted[0] - start), 8 * wanted[1], is_signed)


class _Holders(GraphProblem[_Held]):
    def __init__(self, function: Function, descriptor: KernelDescriptor) -> None:
        edges = successor_indexes(function)
        order = post_order(0, edges)[::-1]
        pointer = descriptor.first_sgpr("kernarg_segment_ptr")
        accesses = [] if pointer is None else accesses_through(function, edges, order, pointer)
        self._blocks = function.blocks
        self._first = _first_blocks(function)
        self._writes = Writes(function, False).of_block
        self._preloaded = _preloaded(descriptor)
        self._loads = {(each.block.index, each.position): _loaded(each, function) for each in accesses}
        self._points: dict[int, list[_Point]] = {}  # by block, as of its latest visit
        solve_graph(edges, order, [0], self)

    def initial(self, node: int) -> _Held:
        return self._preloaded.copy() if node == 0 else {}

    def copy(self, state: _Held) -> _Held:
        return state.copy()

    def join(self, state: _Held, other: _Held) -> bool:
        lost = [key for key in state if key not in other or other[key] != state[key]]
        for key in lost:
            del state[key]
        return len(lost) > 0

    def transfer(self, node: int, state: _Held) -> _Held | None:
        block = self._blocks[node]
        points = self._points[node] = []
        if state and block in self._first:
            points.append(_Point(block.sites[0], False, state.copy(), self._preloaded))
        held = sum([units_of(key) for key in state])
        for position, written in enumerate(self._writes[node]):
            new = self._loads.get((node, position))
            if new or written & held:
                state = {key: state[key] for key in state if not units_of(key) & written}
                if new:
                    state.update(new)
                    points.append(_Point(block.sites[position], True, state.copy(), new))
                held = sum([units_of(key) for key in state])
        return state

    def points(self) -> list[_Point]:
        """Assumptions go by instruction, so one that is in several copies of a subroutine is left out."""
        copies: dict[Site, int] = {}
        for block in self._blocks:
            for site in block.sites:
                copies[site] = copies.get(site, 0) + 1
        return [
            each for node in sorted(self._points) for each in self._points[node] if copies[each.site] == 1
        ]


def _bytes_of(name: str, mask: int, function: Function) -> _Bytes:
    """Raises InputError."""
    metadata, offset = function.kernel.metadata, offset_named(name)
    arguments = [] if metadata is None else list(metadata.args)
    if offset is not None:
        sizes = [each.size for each in arguments if each.offset == offset]
        if offset % 4 and not sizes:
            raise InputError(f"no argument starts at byte {offset}; arg[...] takes an offset, not an index")
        return offset, min(sizes[0] or 4, 4) if sizes else 4
    named = [each for each in arguments if each.name == name]
    if not named:
        hint = did_you_mean(name, [each.name for each in arguments if each.name])
        raise InputError(
            f"this kernel has no argument '{name}'{hint or '; give its offset, as in arg[0x40]'}"
        )
    offset, size = named[0].offset, named[0].size
    if len(named) > 1 or offset is None or not size:
        raise InputError(
            f"this kernel's metadata gives '{name}' no one place; give its offset, as in arg[0x40]"
        )
    if size > 4 and mask >= op.SIGN:
        raise InputError(f"'{name}' has {size} bytes; state it of one word, such as arg[{offset:#x}]")
    return offset, min(size, 4)


def _at(point: _Point, comparison: Comparison, places: dict[str, _Bytes]) -> Assumption:
    conditions = comparison.conditions(lambda name: point.value_of(places[name], comparison.is_signed))
    return Assumption(comparison.text, conditions, point.is_after)


def _stated(
    comparison: Comparison, function: Function, points: list[_Point]
) -> list[tuple[Site, Assumption]]:
    """Raises InputError."""
    descriptor = function.kernel.descriptor
    if descriptor is None or not has_known_layout(descriptor):
        raise InputError("no descriptor says where this kernel finds its arguments")
    places = {
        each.name: _bytes_of(each.name, each.mask, function) for each in comparison.comparands if each.name
    }
    stated: list[tuple[Site, Assumption]] = []
    for point in points:
        keys = [point.key_of(each) for each in places.values()]
        if min(keys) >= 0 and any(key in point.new for key in keys):
            stated.append((point.site, _at(point, comparison, places)))
    if not stated:
        raise InputError(_NOT_LOADED.format(" together with ".join(places)))
    return stated


def attach_assumptions(function: Function) -> None:
    """Adds those of `function.options` to its directives."""
    first, descriptor = _first_blocks(function), function.kernel.descriptor
    if not first or not function.options.assumptions:
        return
    points = [] if descriptor is None else _Holders(function, descriptor).points()
    for comparison in [
        each for _, text in function.options.assumptions for each in argument_comparisons(text)
    ]:
        try:
            stated = _stated(comparison, function, points)
        except InputError as error:
            stated = [(first[0].sites[0], Assumption(comparison.text, [], False))]
            stated[0][1].problem = error.message
        for site, assumption in stated:
            function.directives.setdefault(site, []).append(assumption)
