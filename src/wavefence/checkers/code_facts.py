"""What rules may assume about a function's code. Only this module ties those facts to a format."""

from typing import Final

from wavefence.ir.function import Function


class CodeFacts:
    def __init__(self, is_mir: bool) -> None:
        # Accesses can carry address spaces and alias scopes, so one without them may reach anything.
        self.has_memory_operands = is_mir
        # The memory legalizer has run, so a wait that it would add is really missing.
        self.is_legalized = not is_mir
        # An image atomic that returns a value has an opcode of its own. If not, its cache policy tells.
        self.has_returning_opcodes = is_mir
        # `null` counts as a register, as it does in LLVM's passes. In hardware it holds nothing.
        self.tracks_null = is_mir
        # Each store of a spilled tuple names the whole tuple as an implicit operand.
        self.has_spill_operands = is_mir
        # Waits must hold on every path of the graph, feasible or not, as LLVM's own do.
        self.takes_all_paths = is_mir
        # Only terminators may follow a branch in its block.
        self.ends_blocks_with_terminators = is_mir


_MIR: Final = CodeFacts(True)
_MACHINE_CODE: Final = CodeFacts(False)


def facts_of(function: Function) -> CodeFacts:
    return _MIR if function.is_mir else _MACHINE_CODE
