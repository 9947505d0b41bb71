"""Backward slicing: the instructions that feed some branches, or other slicing criteria.

It is a liveness problem over register units, in which only a live result makes its sources live.
"""

from wavefence.graph.dataflow import solve_bits
from wavefence.graph.flow import predecessor_indexes
from wavefence.ir import operand
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.arithmetic import NOT_FOLLOWED, Formula, keys_in, units_of
from wavefence.isa.registers import EXEC, MODE, VECTOR_UNITS, whole_registers
from wavefence.values.formulas import SemanticsCache, branch_condition, written_by


class Branch:
    """The two ways out of a block, and what decides between them."""

    def __init__(self, condition: Formula, taken: Block, other: Block) -> None:
        self.condition = condition
        self.taken = taken
        self.other = other


def branches_of(function: Function) -> dict[Block, Branch]:
    """Of assembly or a binary, where a conditional branch ends its block and its target comes first."""
    branches: dict[Block, Branch] = {}
    for block in function.blocks:
        if len(block.successors) == 2 and block.sites and block.successors[0] is not block.successors[1]:
            condition = branch_condition(block.sites[-1].instruction, function.target.wave32)
            if condition.is_known:
                branches[block] = Branch(condition, block.successors[0], block.successors[1])
    return branches


class SliceStep:
    """An instruction of the slice, and what it puts in registers."""

    def __init__(self, position: int, keys: list[int], formulas: list[Formula]) -> None:
        self.position = position
        self.keys = keys
        self.formulas = formulas


class Writes:
    """For each block, the units that each of its instructions may change."""

    def __init__(self, function: Function, exec_spoils_vectors: bool) -> None:
        indexed: dict[Instruction, int] = {}
        for site in function.indexed_sites:
            for each in site.instruction.operands:
                if each.kind == operand.INDEXED and each.is_def:
                    indexed[site.instruction] = each.value | written_by(site.instruction)
        self.function = function
        self.of_block = [[written_by(site.instruction) for site in block.sites] for block in function.blocks]
        for block in function.blocks if indexed or exec_spoils_vectors else []:
            written = self.of_block[block.index]
            for position, site in enumerate(block.sites):
                units = indexed.get(site.instruction, written[position])
                spoils = exec_spoils_vectors and units & EXEC.units != 0
                written[position] = units | VECTOR_UNITS if spoils else units


class Slice:
    def __init__(
        self,
        writes: Writes,
        branches: dict[Block, Branch],
        through_unknown: bool = False,
    ) -> None:
        """`through_unknown` also follows the sources of arithmetic that has no formula."""
        function = writes.function
        self.steps: list[list[SliceStep]] = [[] for _ in function.blocks]
        self._keys: dict[int, frozenset[int]] = {}  # by their units; many blocks have the same
        self._writes = writes
        self._through_unknown = through_unknown
        self._semantics = function.context.get_for(SemanticsCache, function.target)
        self._branches = branches
        # For each block, the registers whose values matter on entry.
        self.live_in = solve_bits(
            predecessor_indexes(function), list(range(len(function.blocks) - 1, -1, -1)), self._live_before
        )

    def live_keys(self, block: Block) -> frozenset[int]:
        units = self.live_in[block.index]
        keys = self._keys.get(units)
        if keys is None:
            keys = self._keys[units] = frozenset(keys_in(units))
        return keys

    def _live_before(self, index: int, live: int) -> int:
        """It also records the block's steps, which are final after its last visit."""
        block = self._writes.function.blocks[index]
        if block in self._branches:
            live |= self._branches[block].condition.reads
        if not live:
            return 0
        steps: list[SliceStep] = []
        written = self._writes.of_block[block.index]
        for position in range(len(written) - 1, -1, -1):
            if written[position] & live:
                instruction = block.sites[position].instruction
                results = self._semantics.of(instruction).results
                keys = keys_in(written[position] & live)
                steps.append(SliceStep(position, keys, [results.get(key, NOT_FOLLOWED) for key in keys]))
                for key in keys:
                    live ^= units_of(key)
                for formula in steps[-1].formulas:
                    follows = self._through_unknown and not formula.is_known
                    live |= sources_of(instruction) if follows else formula.reads
        steps.reverse()
        self.steps[block.index] = steps
        return live


def registers_tested(function: Function, block: Block, branch: Branch) -> int:
    """The registers, as they are at the start of its block, from which a branch's condition is computed."""
    semantics = function.context.get_for(SemanticsCache, function.target)
    live = branch.condition.reads
    for site in reversed(block.sites):
        keys = keys_in(written_by(site.instruction) & live)
        for key in keys:
            live &= ~units_of(key)
        for key in keys:
            live |= semantics.of(site.instruction).results.get(key, NOT_FOLLOWED).reads
    return live & ~EXEC.units


def sources_of(instruction: Instruction) -> int:
    """The registers from which a result is computed. What is loaded is new."""
    if instruction.kind & (kinds.LOADS | kinds.CALL):
        return 0
    return whole_registers(instruction.reads & ~(EXEC.units | MODE.units))
