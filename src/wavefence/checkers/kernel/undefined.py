"""Values that no path defines, and that reach an address, a store or a branch.

The lattice is the set of registers that are defined on *some* path, joined by union and solved from the
empty set up. A result is undefined if a source that it needs is, so an accumulator that is never zeroed stays
undefined round its loop.

A vector write leaves idle lanes alone. So a second set has the vector registers that idle lanes may hold a
defined value in, and those are defined again once EXEC may have grown.

Both sets only grow, so a single sweep that leaves back edges out can only find too much. Most kernels need no
more than that sweep, at two tests for each instruction.

Limits: a register is defined as a whole, so a value in some of its bits or lanes counts for all. Memory is
taken as defined, and so is every register after a call, and every one that an unknown index may write.
"""

from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, Finding, Waivers
from wavefence.checkers.kernel.dependences import STORE, DependenceCache, Dependences, Sink, undefined_in
from wavefence.checkers.kernel.findings import names_of, one_for_all
from wavefence.checkers.kernel.launch import hint_for, may_enable_scratch, undefined_at_launch
from wavefence.checkers.kernel.rules import UNDEFINED
from wavefence.graph.dataflow import GraphProblem, solve_graph
from wavefence.graph.summaries import summaries_of
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.kernel import KernelDescriptor
from wavefence.ir.operand import INDEXED
from wavefence.isa import kinds
from wavefence.isa.arithmetic import keys_in, units_of
from wavefence.isa.registers import EXEC, VECTOR_UNITS, registers_in, whole_registers, without

_EXEC: Final = EXEC.units


class _State:
    """The complements of the two sets, so that the common test is for a few bits."""

    def __init__(self, undefined: int, undefined_when_idle: int) -> None:
        self.undefined = undefined
        self.undefined_when_idle = undefined_when_idle  # has every scalar register


class _Origin:
    """The read of registers that nothing has written, from which an undefined value comes."""

    def __init__(self, site: Site, units: int, is_computed: bool) -> None:
        self.site = site
        self.units = units
        self.is_computed = is_computed  # and not just copied since


class _Use:
    def __init__(self, origin: _Origin, site: Site, what: str, is_padding: bool) -> None:
        self.origin = origin
        self.site = site
        self.what = what
        self.is_padding = is_padding


class _Definedness(GraphProblem[_State]):
    def __init__(self, function: Function, descriptor: KernelDescriptor) -> None:
        self._blocks = function.blocks
        self._summaries = summaries_of(function)
        self._cache = function.context.get_for(DependenceCache, function.target)
        self._at_launch = undefined_at_launch(descriptor, function.target)
        for site in function.indexed_sites:
            for each in site.instruction.operands:
                if each.kind == INDEXED and each.is_def:
                    self._at_launch &= ~each.value
        has_scratch = may_enable_scratch(descriptor) and descriptor.private_segment_fixed_size != 0
        self._spills_by_buffer = has_scratch and descriptor.first_sgpr("private_segment_buffer") is not None
        self.has_use = False
        self.uses: list[_Use] = []

    def initial(self, node: int) -> _State:
        return _State(self._at_launch, -1)

    def copy(self, state: _State) -> _State:
        return _State(state.undefined, state.undefined_when_idle)

    def join(self, state: _State, other: _State) -> bool:
        undefined = state.undefined & other.undefined
        when_idle = state.undefined_when_idle & other.undefined_when_idle
        has_changed = undefined != state.undefined or when_idle != state.undefined_when_idle
        state.undefined, state.undefined_when_idle = undefined, when_idle
        return has_changed

    def transfer(self, node: int, state: _State) -> _State | None:
        self.run(self._blocks[node], state, None)
        return state

    def run(self, block: Block, state: _State, origins: dict[int, _Origin] | None) -> None:
        """With `origins`, which is by register key, it keeps that up to date and records `uses`."""
        undefined = state.undefined
        watched = undefined | _EXEC
        whole = self._summaries[block.index]
        for site in block.sites if whole.reads & undefined or whole.writes & watched else []:
            instruction = site.instruction
            if instruction.reads & undefined:
                dependences = self._cache.of(instruction)
                for sink in dependences.sinks:
                    if undefined_in(sink.groups, undefined) and not self._is_spill(instruction, sink):
                        self.has_use = True
                        if origins is not None:
                            self._record(site, sink, undefined, origins)
                if origins is not None:
                    _hand_on(site, dependences, undefined, origins)
                undefined = without(undefined, dependences.writes) | dependences.undefined_results(undefined)
            elif instruction.writes & watched:
                undefined = without(undefined, whole_registers(instruction.writes))
            else:
                continue
            if instruction.writes & _EXEC:
                state.undefined_when_idle &= undefined | ~VECTOR_UNITS
                if self._cache.of(instruction).may_enable_lanes:
                    undefined &= state.undefined_when_idle
            watched = undefined | _EXEC
        calls = len(block.sites) > 0 and block.sites[-1].instruction.kind & kinds.CALL != 0
        state.undefined = 0 if calls else undefined

    def _is_spill(self, instruction: Instruction, sink: Sink) -> bool:
        """Compilers save registers to scratch whether or not those hold anything."""
        if sink.what != STORE:
            return False
        if instruction.kind & kinds.MUBUF:
            return self._spills_by_buffer and not instruction.operand("vaddr").units
        return instruction.kind & kinds.FLAT_SCRATCH != 0

    def _record(self, site: Site, sink: Sink, undefined: int, origins: dict[int, _Origin]) -> None:
        units = undefined_in(sink.groups, undefined)
        is_partial = sink.what == STORE and any(not each & undefined for each in sink.groups)
        seen: set[Site] = set()
        for origin in _origins_of(site, units, origins):
            if origin.site not in seen:
                seen.add(origin.site)
                self.uses.append(_Use(origin, site, sink.what, is_partial and not origin.is_computed))


def _origins_of(site: Site, units: int, origins: dict[int, _Origin]) -> list[_Origin]:
    """Those of computed values come first."""
    found: list[_Origin] = []
    unwritten = 0
    for key in reversed(keys_in(units)):
        if key in origins:
            found.append(origins[key])
        else:
            unwritten |= units_of(key)
    found += [_Origin(site, unwritten, False)] if unwritten else []
    return sorted(found, key=lambda each: not each.is_computed)


def _hand_on(site: Site, dependences: Dependences, undefined: int, origins: dict[int, _Origin]) -> None:
    new: dict[int, _Origin] = {}
    for flow in dependences.flows:
        units = undefined_in(flow.groups, undefined)
        if units:
            origin = _origins_of(site, units, origins)[0]
            if not origin.is_computed and not dependences.is_copy:
                origin = _Origin(origin.site, origin.units, True)
            for key in keys_in(flow.results):
                new[key] = origin
    origins.update(new)


def _may_have_use(problem: _Definedness, blocks: list[Block], order: list[int]) -> bool:
    states: list[_State | None] = [None] * len(blocks)
    for index in order:
        state = states[index] or problem.initial(index)
        problem.run(blocks[index], state, None)
        if problem.has_use:
            return True
        for successor in blocks[index].successors:
            known = states[successor.index]
            if known is None:
                states[successor.index] = problem.copy(state)
            elif known is not state:
                problem.join(known, state)
    return False


def _uses(
    function: Function, descriptor: KernelDescriptor, edges: list[list[int]], order: list[int]
) -> list[_Use]:
    problem = _Definedness(function, descriptor)
    if not _may_have_use(problem, function.blocks, order):
        return []
    states = solve_graph(edges, order, [0], problem)
    # A value that is undefined is so on every path, so any one predecessor can say where it comes from.
    inherited: dict[int, dict[int, _Origin]] = {}
    for index in order:
        state = states[index]
        if state is not None:
            origins = inherited.pop(index, {}).copy()
            problem.run(function.blocks[index], state, origins)
            for successor in edges[index]:
                if len(origins) >= len(inherited.get(successor, {})):
                    inherited[successor] = origins
    return problem.uses


def _finding(use: _Use, function: Function, descriptor: KernelDescriptor) -> Finding:
    origin = use.origin
    message = f"nothing has written {names_of(origin.units)}, and the value reaches {use.what}"
    hint = hint_for(origin.units, descriptor, function.target)
    if use.is_padding:
        hint = "that may be padding, since the rest of the data is defined"
    severity = NOTE if use.is_padding else ERROR
    finding = Finding(UNDEFINED, severity, origin.site, f"{message}; {hint}" if hint else message)
    if use.site is not origin.site:
        finding.steps.append((use.site, f"later, the value reaches {use.what} here"))
    return finding


def check_undefined(
    function: Function,
    descriptor: KernelDescriptor,
    edges: list[list[int]],
    order: list[int],
    waivers: Waivers,
) -> list[Finding]:
    """One finding stands for the reads of one register, and for those of one kind, as of accumulators."""
    worst: dict[Site, _Use] = {}
    for use in _uses(function, descriptor, edges, order):
        known = worst.get(use.origin.site)
        if known is None or (known.is_padding and not use.is_padding):
            worst[use.origin.site] = use
    groups: list[list[Finding]] = []
    numbers: dict[object, int] = {}
    for site, use in worst.items():
        register = registers_in(use.origin.units)[0]
        kind = (site.instruction.opcode, register.file) if register.is_vector else register.first
        number = numbers.get(register.first, numbers.get(kind, len(groups)))
        numbers[register.first] = numbers[kind] = number
        if number == len(groups):
            groups.append([])
        groups[number].append(_finding(use, function, descriptor))
    return [finding for group in groups for finding in one_for_all(group, waivers)]
