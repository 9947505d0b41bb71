"""Finds all code that a function can run, and where each branch, jump and call goes.

A call to a local subroutine opens a context, in which the subroutine is walked anew. With
`enters_functions`, so does a call to a function of the same file. This is abstract interpretation
over `value_sets`, on a graph that grows as the values reveal its edges.
"""

from heapq import heappop, heappush
from typing import Final

from wavefence.formats.listing import roles
from wavefence.formats.listing.call_contexts import CallContext, Exit, Frame, JumpLiveness, Node
from wavefence.formats.listing.coverage import Coverage
from wavefence.formats.listing.linear import (
    FIRST_EXTERNAL_ADDRESS,
    NOWHERE,
    FunctionSymbol,
    Listing,
    encoded_size,
    gap_at,
)
from wavefence.formats.listing.value_sets import (
    ADDRESS,
    ANYTHING,
    FROM_TABLE,
    UNKNOWN,
    Effects,
    Value,
    ValueSets,
    nothing_known,
    register_bit,
)
from wavefence.ir.function import Gap
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE
from wavefence.isa import registers
from wavefence.isa.arithmetic import WORD
from wavefence.isa.constants import signed

RETURN_ADDRESS: Final = registers.numbered(registers.SGPR, 30, 2)
# Copies may add this many instructions to a function, and so many more for each in the listing.
_MOST_COPIED: Final = 1_000_000
_MOST_COPIED_EACH: Final = 16
_DEEPEST_CALL: Final = 16
_COST_OF_A_BLOCK: Final = 20  # in instructions
_MOST_VARIANTS: Final = 512
_MOST_REFINEMENTS: Final = 4
_LONGEST_ARM: Final = 32  # instructions from a branch to the jump whose target it selects


def _preserved(link: registers.Register) -> int:
    """The units that a function of the calling convention leaves as they were."""
    return (registers.preserved_by("csr_amdgpu") or 0) & ~link.units


class Walk:
    """The walk of one function. Outside its subroutines, it stops at code that is in `boundary`."""

    def __init__(
        self, listing: Listing, symbol: FunctionSymbol, entries: list[int], boundary: Coverage | None = None
    ) -> None:
        self._boundary = boundary
        self.listing = listing
        self.symbol = symbol
        self.entries = entries
        self.entry = entries[0]
        self.runs = roles.Runs(listing)
        self.contexts: list[CallContext] = []
        self.called: set[FunctionSymbol] = set()
        self.enters_functions = False
        self.entered: set[FunctionSymbol] = set()  # the functions that it walked in place
        self.gaps: dict[int, Gap] = {}
        self._kept_calls: set[int] = set()  # those that may also go to a function that cannot be entered
        self._no_values = nothing_known(listing.context)
        self._queue: list[int] = []
        self._follows_values = False
        self._follows_calls = True
        self._keeps_variants = True
        self._jump_registers: dict[int, int] = {}
        self._copied = 0
        self._must_restart = False

    def run(self) -> None:
        """Most code has only direct branches, so values are followed only once a jump needs them."""
        self._walk()
        if self._follows_values:
            liveness = JumpLiveness(self.listing, self.runs)
            for _ in range(_MOST_REFINEMENTS):
                if not self._keeps_variants or not liveness.learn(self.contexts):
                    break
                self._jump_registers = liveness.live
                self._walk()

    def release(self) -> None:
        """Free its graph, which has cycles."""
        for context in self.contexts:
            context.nodes, context.exits, context.callees, context.variants, context.frame = (
                {},
                {},
                {},
                {},
                None,
            )

    def spans(self) -> list[tuple[int, int]]:
        """The ranges of places that it runs, or stops at with a gap."""
        listing = self.listing
        starts: dict[int, int] = {}  # by the end of each run
        for context in self.contexts:
            for start in context.nodes:
                end = self.runs.end_of(start)
                starts[end] = min(start, starts.get(end, start))
        return [
            (listing.place_of(start), listing.place_of(end if self._is_plain_stop(end) else end + 1))
            for end, start in starts.items()
        ]

    def _is_plain_stop(self, position: int) -> bool:
        stop = self.listing.stops.get(position)
        return stop is not None and stop.gap is None

    def _walk(self) -> None:
        self._must_restart = True
        while self._must_restart:
            self._must_restart = False
            self.contexts, self.gaps, self._queue, self._copied = [], {}, [], 0
            self.entered, kept = set(), len(self._kept_calls)
            root = self._new_context(None, NOWHERE)
            for entry in self.entries:
                self._reach(root, entry, self._no_values)
            while self._queue and not self._must_restart:
                key = -heappop(self._queue)
                node = self.contexts[key >> 32].nodes[WORD - (key & WORD)]
                node.is_queued = False
                self._visit(node)
            self._must_restart |= len(self._kept_calls) > kept

    def _new_context(self, parent: CallContext | None, call: int) -> CallContext:
        self.contexts.append(CallContext(parent, call, len(self.contexts)))
        return self.contexts[-1]

    def _variant(self, context: CallContext, position: int, values: ValueSets) -> CallContext:
        key = values.in_registers(self._jump_registers.get(position, 0))
        variant = context.variants.get(key)
        if variant is None:
            variant = context.variants[key] = self._new_context(context.parent, context.call)
            variant.variants, variant.frame = context.variants, context.frame
        return variant

    def _reach(self, context: CallContext, position: int, values: ValueSets) -> Node:
        if self._jump_registers:
            context = self._variant(context, position, values)
        node = context.nodes.get(position)
        if node is None:
            own = values.copy() if self._follows_values else values
            node = context.nodes[position] = Node(context, position, own)
            if context.number:
                self._count_copy(context, position)
        elif not (self._follows_values and node.values.join(values)):
            return node
        self._enqueue(node)
        return node

    def _enqueue(self, node: Node) -> None:
        if not node.is_queued:  # the newest context goes first, and in it the lowest position
            node.is_queued = True
            heappush(self._queue, -(node.context.number << 32 | WORD - node.start))

    def _count_copy(self, context: CallContext, position: int) -> None:
        """Past a limit, start again without variants, or failing that without calling contexts."""
        self._copied += self.runs.end_of(position) - position + _COST_OF_A_BLOCK
        is_too_large = self._copied > _MOST_COPIED + _MOST_COPIED_EACH * len(self.listing.sites)
        if is_too_large or context.depth > _DEEPEST_CALL or len(context.variants) > _MOST_VARIANTS:
            if not self._must_restart and not self._jump_registers:
                self._follows_calls = False
            self._jump_registers = {}
            self._keeps_variants = False
            self._must_restart = True

    def _link(self, way_out: Exit, context: CallContext, position: int, values: ValueSets) -> None:
        boundary = self._boundary if context.parent is None else None
        if boundary is not None and boundary.has(self.listing.place_of(position)):
            return
        node = self._reach(context, position, values)
        if node not in way_out.successors:
            way_out.successors.append(node)

    def _cut_at_boundary(self, start: int, boundary: Coverage) -> None:
        for position in range(start + 1, self.runs.end_of(start) + 1):
            if boundary.has(self.listing.place_of(position)):
                self.runs.cut_before(position)
                if len(self.contexts) > 1:  # a subroutine may have been through it as one run
                    self._must_restart = True
                return

    def _visit(self, node: Node) -> None:
        context = node.context
        if self._boundary is not None and context.parent is None:
            self._cut_at_boundary(node.start, self._boundary)
        sites = self.listing.sites
        end = self.runs.end_of(node.start)
        values = node.values
        if self._follows_values:
            values = values.copy()
            for position in range(node.start, end):
                values.step(sites[position].instruction, self.listing, position)
                if position + 1 in context.nodes:
                    self._reach(context, position + 1, values)
                    return
        way_out = context.exits.get(end)
        if way_out is None:
            way_out = context.exits[end] = Exit()
        role = roles.role_of(sites[end].instruction.opcode)
        if role < roles.END:
            values.step(sites[end].instruction, self.listing, end)
            self._link(way_out, context, end + 1, values)
        elif role == roles.END:
            self._stop(way_out, context, end, values)
        elif role in (roles.BRANCH, roles.CONDITIONAL):
            self._branch(way_out, context, end, values, role == roles.CONDITIONAL)
        elif role == roles.FORK:
            way_out.is_lost = True
            self._link(way_out, context, end + 1, values)
        elif not self._follows_values:
            self._follows_values = self._must_restart = True
        elif role in (roles.CALL, roles.INDIRECT_CALL):
            self._call(way_out, context, end, values, role)
        else:
            self._jump(way_out, node, end, values, role)

    def _stop(self, way_out: Exit, context: CallContext, end: int, values: ValueSets) -> None:
        stop = self.listing.stops.get(end)
        if stop is not None:
            if stop.gap is not None:
                self.gaps[end] = stop.gap
            if stop.next_function != NOWHERE:
                stop.resume = self.listing.position_at(stop.next_function)
            if stop.resume != NOWHERE:
                self._link(way_out, context, stop.resume, values)

    def _direct_address(self, position: int) -> int:
        operand = self.listing.sites[position].instruction.operand("simm16")
        if operand.kind == IMMEDIATE:
            return self.listing.address_of(position) + 4 + 4 * signed(operand.value, 16)
        if self.listing.position_of(operand.text) != NOWHERE:
            return self.listing.label_address(operand.text)
        distance = min(self._no_values.of(operand, self.listing, position))  # an expression, such as `loop+8`
        return NOWHERE if distance < 0 else self.listing.address_of(position) + 4 + signed(distance, 32)

    def _branch(
        self, way_out: Exit, context: CallContext, end: int, values: ValueSets, is_conditional: bool
    ) -> None:
        target = self._direct_target(end)
        outcome = values.outcome(self.listing.sites[end].instruction) if is_conditional else 1
        # Other constant branches keep both edges: whether a path is feasible is for the checkers to say.
        is_constant = is_conditional and outcome != UNKNOWN
        if is_constant and not self._computes_jump_target(end + 1 if outcome else target, values):
            outcome = UNKNOWN
        if outcome == 0:
            way_out.skips_target = way_out.skips_target or not way_out.successors
        elif target == NOWHERE:
            way_out.is_lost = True
        else:
            self._link(way_out, context, target, values)
            if way_out.skips_target:  # the target must come first
                way_out.successors.reverse()
                way_out.skips_target = False
        if outcome != 1:
            self._link(way_out, context, end + 1, values)

    def _direct_target(self, position: int) -> int:
        target = self.listing.position_of(self.listing.sites[position].instruction.operand("simm16").text)
        return self.listing.position_at(self._direct_address(position)) if target == NOWHERE else target

    def _computes_jump_target(self, position: int, values: ValueSets) -> bool:
        """Whether the straight code from here computes a jump's target from an address in these values.

        A long branch may add or subtract its offset, by the offset's sign. The arm that is not taken
        would then jump to an address where no instruction is.
        """
        arm: list[Instruction] = []
        role = roles.PLAIN
        while role < roles.END or role == roles.BRANCH:
            if position == NOWHERE or len(arm) == _LONGEST_ARM:
                return False
            arm.append(self.listing.sites[position].instruction)
            role = roles.role_of(arm[-1].opcode)
            position = self._direct_target(position) if role == roles.BRANCH else position + 1
        if role not in (roles.JUMP, roles.INDIRECT_CALL):
            return False
        effects = self.listing.context.get(Effects)
        live = register_bit(arm.pop().operand("src0"))
        computes = False
        for instruction in reversed(arm):
            computes = computes or effects.computes(instruction, live)
            live = effects.live_before(instruction, live)
        return computes and values.has_address_in(live)

    def _destinations(self, position: int, values: ValueSets, role: int) -> Value:
        instruction = self.listing.sites[position].instruction
        if role == roles.CALL:
            address = self._direct_address(position)
            return frozenset([ADDRESS + address if address >= 0 else 0])
        if role != roles.RELATIVE_JUMP:
            return values.destinations(instruction.operand("src0"))
        after = self.listing.address_of(position + 1)
        if position + 1 in self.listing.stops:
            after = self.listing.address_of(position) + encoded_size(instruction, self.symbol.target)
        offsets = values.of(instruction.operand("src0"), self.listing, position)
        return frozenset([ADDRESS + (after + each & WORD) if 0 <= each < ADDRESS else 0 for each in offsets])

    def _local_targets(self, way_out: Exit, destinations: Value, is_call: bool) -> list[int]:
        """The positions among these destinations. The others are noted in the exit."""
        positions: list[int] = []
        for destination in sorted(destinations):
            address = destination - ADDRESS
            if destination == UNKNOWN:
                way_out.to_unknown = True
                continue
            symbol = self.listing.symbol_at_address(address) if address >= 0 else None
            if symbol is not None and not symbol.is_kernel and (is_call or self._may_tail_call(symbol)):
                way_out.to_function = True
                self.called.add(symbol)
            elif destination == FROM_TABLE or FIRST_EXTERNAL_ADDRESS <= address < 1 << 31:
                way_out.to_function = True
            else:
                position = self.listing.position_at(address) if address >= 0 else NOWHERE
                if position == NOWHERE:
                    way_out.is_lost = True
                else:
                    positions.append(position)
                    if symbol is not None and self.enters_functions:  # a tail call
                        self.entered.add(symbol)
        return positions

    def _may_tail_call(self, callee: FunctionSymbol) -> bool:
        return not self.enters_functions and not self.symbol.is_kernel and callee is not self.symbol

    def _returns_by_convention(self, context: CallContext, end: int) -> bool:
        """A compiled function with no symbol may save its return address where it is not followed."""
        sites = self.listing.sites
        return (
            context.parent is not None
            and sites[context.call].instruction.operand("sdst").register is RETURN_ADDRESS
            and sites[end].instruction.operand("src0").register is RETURN_ADDRESS
        )

    def _return(self, way_out: Exit, node: Node, callee: CallContext, values: ValueSets) -> None:
        frame = callee.frame
        if frame is not None:
            frame.returns.add(node)
            if self.listing.sites[callee.call].instruction.operand("sdst").register is RETURN_ADDRESS:
                values = values.copy()
                values.restore(frame.values, _preserved(RETURN_ADDRESS))
        if callee.parent is not None:
            self._link(way_out, callee.parent, callee.call + 1, values)

    def _jump(self, way_out: Exit, node: Node, end: int, values: ValueSets, role: int) -> None:
        context = node.context
        destinations = self._destinations(end, values, role)
        if UNKNOWN in destinations and self._returns_by_convention(context, end):
            destinations = destinations - ANYTHING | {ADDRESS + self.listing.address_of(context.call) + 4}
        for position in self._local_targets(way_out, destinations, False):
            returned_from = context.opened_by(position - 1)
            if returned_from is not None:
                self._return(way_out, node, returned_from, values)
            else:
                self._link(way_out, context, position, values)
        if context.frame is not None and (way_out.to_function or way_out.to_unknown):
            way_out.is_tail_call = True
            values.keep_only(0)
            self._return(way_out, node, context, values)

    def _functions_to_enter(
        self, context: CallContext, end: int, destinations: Value
    ) -> list[FunctionSymbol]:
        """All that a call may go to, or none."""
        callees: list[FunctionSymbol] = []
        if end in self._kept_calls or context.depth >= _DEEPEST_CALL or not self._follows_calls:
            return callees
        for destination in sorted(destinations):
            symbol = self.listing.symbol_at_address(destination - ADDRESS) if destination >= ADDRESS else None
            if symbol is None or symbol.is_kernel or context.is_inside(symbol):
                callee = context.callees.get(end)
                if callee is not None and callee.frame is not None:
                    self._kept_calls.add(end)
                return []
            callees.append(symbol)
        return callees

    def _enter(
        self, way_out: Exit, context: CallContext, end: int, values: ValueSets, callees: list[FunctionSymbol]
    ) -> None:
        callee = context.callees.get(end)
        if callee is None:
            callee = context.callees[end] = self._new_context(context, end)
        if callee.frame is None:
            callee.frame = Frame(callees, values.copy())
        elif callee.frame.values.join(values):
            for node in callee.frame.returns:
                self._enqueue(node)
        callee.frame.callees = callees
        self.entered.update(callees)
        for symbol in callees:
            self._link(way_out, callee, self.listing.position_at(self.listing.start_address(symbol)), values)

    def _call(self, way_out: Exit, context: CallContext, end: int, values: ValueSets, role: int) -> None:
        destinations = self._destinations(end, values, role)
        link = self.listing.sites[end].instruction.operand("sdst").register
        values.set_address(link, self.listing.address_of(end) + 4)
        callees = self._functions_to_enter(context, end, destinations) if self.enters_functions else []
        if callees:
            self._enter(way_out, context, end, values, callees)
            return
        targets = self._local_targets(way_out, destinations, True)
        if targets and not self._follows_calls:
            self.gaps[end] = gap_at(self.listing.sites[end], "too many subroutine calls to follow each apart")
            return
        for position in targets:
            # Recursion, or a call that never returned and is made again, goes back to its context.
            callee = context.opened_by(end) or context.callees.get(end)
            if callee is None:
                callee = context.callees[end] = self._new_context(context, end)
            self._link(way_out, callee, position, values)
        if way_out.to_function or way_out.to_unknown:
            values.keep_only(_preserved(link))
            self._link(way_out, context, end + 1, values)
