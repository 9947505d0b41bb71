"""Which branches have to do with each other, and with reaching a block."""

from wavefence.graph.dataflow import Problem, solve
from wavefence.graph.flow import Loop, dominators, innermost_loops, post_dominators
from wavefence.ir.function import Block, Function
from wavefence.isa import arithmetic as op
from wavefence.isa import kinds
from wavefence.isa.arithmetic import keys_in
from wavefence.isa.registers import EXEC
from wavefence.values.slices import Branch, Slice, Step, Writes, sources_of

_Held = dict[int, int]  # for each register key, a bit for each value that went into it


class _OriginFlow(Problem[_Held]):
    """A constant has no origin, and EXEC hands on none: they would relate everything."""

    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        self.of_branch: dict[Block, int] = dict.fromkeys(branches, 0)
        self._branches = branches
        self._code = Slice(writes, {}, branches, through_unknown=True)
        self._bits: dict[tuple[int, int, int], int] = {}

    def _bit(self, name: tuple[int, int, int]) -> int:
        return 1 << self._bits.setdefault(name, len(self._bits))

    def initial(self, block: Block) -> _Held:
        return {key: self._bit((-1, 0, key)) for key in keys_in(self._code.live_in[block.index])}

    def copy(self, state: _Held) -> _Held:
        return state.copy()

    def join(self, state: _Held, other: _Held) -> bool:
        grew = False
        for key, origins in other.items():
            if origins & ~state.get(key, 0):
                state[key] = state.get(key, 0) | origins
                grew = True
        return grew

    def transfer(self, block: Block, state: _Held) -> _Held | None:
        for step in self._code.steps[block.index]:
            state.update({key: self._result(block, step, at, state) for at, key in enumerate(step.keys)})
        if block in self._branches:
            reads = self._branches[block].condition.reads
            self.of_branch[block] = _origins_in(reads & ~EXEC.units or reads, state)
        live = 0
        for successor in block.successors:
            live |= self._code.live_in[successor.index]
        return {key: origins for key, origins in state.items() if live >> 2 * key & 1}

    def _result(self, block: Block, step: Step, at: int, state: _Held) -> int:
        instruction = block.sites[step.position].instruction
        key, formula = step.keys[at], step.formulas[at]
        if instruction.kind & kinds.SMEM and instruction.operand("sbase").units:  # it may be loaded twice
            word = key - (instruction.operands[0].register.first >> 1)
            address = instruction.operand("offset").value + 4 * word
            return self._bit((-2, instruction.operand("sbase").register.first, address))
        origins = _origins_in(
            formula.reads & ~EXEC.units if formula.is_known else sources_of(instruction), state
        )
        if formula.operation in (op.CONSTANT, op.REGISTER) or (origins and formula.is_known):
            return origins
        is_new = not formula.is_known or formula.operation in (op.ADD, op.SUBTRACT)  # a load or a counter
        return origins | self._bit((block.index, step.position, key)) if is_new else origins


def _origins_in(units: int, state: _Held) -> int:
    origins = 0
    for key in keys_in(units):
        origins |= state.get(key, 0)
    return origins


class Origins:
    def __init__(self, writes: Writes, branches: dict[Block, Branch]) -> None:
        flow = _OriginFlow(writes, branches)
        solve(writes.function, flow)
        self._origins = flow.of_branch

    def are_related(self, first: Block, second: Block) -> bool:
        """Whether some value goes into the branches of both."""
        return self._origins[first] & self._origins[second] != 0


class Shape:
    def __init__(self, function: Function) -> None:
        self._above = dominators(function)
        self._below = post_dominators(function)
        self._loops = innermost_loops(function)
        self._deciders: dict[Block, list[Block]] = {}

    def must_take(self, source: Block, target: Block, end: Block) -> bool:
        """Whether all paths to `end` go over this edge."""
        others = [each for each in target.predecessors if each is not source]
        return all(self._above.dominates(target, each) for each in [end] + others)

    def rejoins(self, block: Block, path: list[Block], start: int) -> bool:
        """Whether all ways out of the block come to another that is on the path from `start` on."""
        for at in range(start, len(path)):
            if path[at] is not block and self._below.dominates(path[at], block):
                return True
        return False

    def leaves_loop(self, block: Block) -> bool:
        return self._loop_left_by(block) is not None

    def _direct_deciders(self, block: Block) -> list[Block]:
        deciders = self._deciders.get(block)
        if deciders is None:
            deciders = self._deciders[block] = []
            seen = {block}
            bound_for_it = [block]
            for later in bound_for_it:
                known = None if later is block else self._deciders.get(later)  # all before it was read then
                for earlier in later.predecessors if known is None else known:
                    if earlier not in seen:
                        seen.add(earlier)
                        (bound_for_it if self._below.dominates(block, earlier) else deciders).append(earlier)
        return deciders

    def deciders(self, block: Block) -> set[Block]:
        """The blocks whose branches decide whether this one runs."""
        found: set[Block] = set()
        pending = [block]
        while pending:
            new = [each for each in self._direct_deciders(pending.pop()) if each not in found]
            found.update(new)
            pending += new
        return found

    def _is_in(self, block: Block, loop: Loop) -> bool:
        around = self._loops[block.index]
        while around is not None and around is not loop:
            around = around.parent
        return around is not None

    def _loop_left_by(self, block: Block) -> Loop | None:
        loop = self._loops[block.index]
        return None if loop is None or all(self._is_in(each, loop) for each in block.successors) else loop

    def only_counts_trips(self, block: Block, other: Block) -> bool:
        """Whether, next to the other's, this block's branch says no more than how long a loop runs."""
        loop = self._loop_left_by(block)
        return loop is not None and (not self._is_in(other, loop) or self._loop_left_by(other) is loop)
