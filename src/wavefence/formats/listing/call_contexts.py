"""The graph that a walk builds, in which code occurs once for each calling context.

Contexts only keep callers apart. Where a return goes is decided by the value of its registers, as
for any jump, so the graph is complete however few contexts there are.

Some routines are entered by plain branches: MIOpen's loops note their place with `s_getpc` and branch
to shared code, which jumps back. If all who enter were merged, one's loads would seem to be in flight
at another's place. So a context has a variant for each value of the registers that decide such a
jump, as long as they are live.
"""

from wavefence.formats.listing import roles
from wavefence.formats.listing.linear import FunctionSymbol, Listing
from wavefence.formats.listing.value_sets import Effects, Value, ValueSets, register_bit
from wavefence.graph.dataflow import solve_bits


class Node:
    """A position that is branched to, in one context."""

    def __init__(self, context: "CallContext", start: int, values: ValueSets) -> None:
        self.context = context
        self.start = start
        self.values = values
        self.is_queued = False


class Exit:
    """Where the instruction that ends a run may go, in one context."""

    def __init__(self) -> None:
        self.successors: list[Node] = []  # of a conditional branch: taken, then not taken
        self.to_function = False
        self.to_unknown = False  # an address that came from outside the function
        self.skips_target = False  # so far, the branch is known not to be taken
        self.is_lost = False  # an address that may be in the function, but was not worked out
        self.is_tail_call = False  # from a function that is walked in place, to one that is not


class Frame:
    """One call of a function that is walked in place."""

    def __init__(self, callees: list[FunctionSymbol], values: ValueSets) -> None:
        self.callees = callees
        self.values = values  # at the call; the callee preserves some of them, in ways that are not followed
        self.returns: set[Node] = set()


class CallContext:
    """The function itself, or one call of a subroutine or a function; or a variant of those."""

    def __init__(self, parent: "CallContext | None", call: int, number: int) -> None:
        self.parent = parent
        self.call = call  # its position
        self.number = number
        self.depth: int = parent.depth + 1 if parent else 0
        self.nodes: dict[int, Node] = {}  # by start
        self.exits: dict[int, Exit] = {}  # by the position of the instruction
        self.callees: dict[int, CallContext] = {}  # by the position of the call
        self.frame: Frame | None = None
        self.variants: dict[tuple[Value, ...], CallContext] = {(): self}  # shared by them all

    def is_inside(self, function: FunctionSymbol) -> bool:
        context = self
        while context.parent is not None:
            if context.frame is not None and function in context.frame.callees:
                return True
            context = context.parent
        return False

    def opened_by(self, call: int) -> "CallContext | None":
        context = self
        while context.parent is not None:
            if context.call == call:
                return context
            context = context.parent
        return None


def _choosing_jumps(listing: Listing, contexts: list[CallContext]) -> set[int]:
    return {
        position
        for context in contexts
        for position, way_out in context.exits.items()
        if len(way_out.successors) + int(way_out.is_lost) > 1
        and roles.role_of(listing.sites[position].instruction.opcode) == roles.JUMP
    }


class JumpLiveness:
    """The registers that decide where the jumps with several targets go."""

    def __init__(self, listing: Listing, runs: roles.Runs) -> None:
        self.live: dict[int, int] = {}  # a bit for each register, at the start of each block
        self._listing = listing
        self._runs = runs
        self._effects = listing.context.get(Effects)
        self._starts: list[int] = []  # of the blocks, which are the nodes of the dataflow problem
        self._jumps: set[int] = set()
        self._successors: dict[int, set[int]] = {}  # by the position that ends a run

    def learn(self, contexts: list[CallContext]) -> bool:
        """Take in what a walk found, and say whether it must be made again."""
        self._jumps |= _choosing_jumps(self._listing, contexts)
        if not self._jumps:
            return False
        before = self.live.copy()
        for context in contexts:
            for start in context.nodes:
                self.live.setdefault(start, 0)
            for end, way_out in context.exits.items():
                self._successors.setdefault(end, set()).update([node.start for node in way_out.successors])
        for start in sorted(self.live):
            self._runs.cut_before(start)
        self._solve()
        return self.live != before

    def _solve(self) -> None:
        self._starts = sorted(self.live, reverse=True)
        nodes = {start: node for node, start in enumerate(self._starts)}
        predecessors: list[list[int]] = [[] for _ in nodes]
        for start, node in nodes.items():
            for successor in self._successors_of(self._runs.end_of(start)):
                predecessors[nodes[successor]].append(node)
        live = solve_bits(predecessors, list(range(len(nodes))), self._live_before)
        self.live = {start: live[node] for start, node in nodes.items()}

    def _successors_of(self, end: int) -> set[int]:
        if roles.role_of(self._listing.sites[end].instruction.opcode) < roles.END:
            return {end + 1}
        return self._successors.get(end, set())

    def _live_before(self, node: int, live: int) -> int:
        sites, start = self._listing.sites, self._starts[node]
        position = self._runs.end_of(start)
        if position in self._jumps:
            live |= register_bit(sites[position].instruction.operand("src0"))
        while live and position >= start:
            live = self._effects.live_before(sites[position].instruction, live)
            position -= 1
        return live
