"""Blocks and functions."""

from typing import Final

from wavefence.context import Context
from wavefence.ir.check_options import NO_OPTIONS
from wavefence.ir.directive import Directive
from wavefence.ir.instruction import Site
from wavefence.ir.kernel import KernelInfo
from wavefence.ir.mir_info import MirInfo
from wavefence.isa.target import Target

_NO_MIR: Final = MirInfo()


class Block:
    """Straight code. Only its last instructions branch, but it may have several that do."""

    def __init__(self, index: int, label: str) -> None:
        self.index = index  # its position in `Function.blocks`
        self.label = label  # as the source names it, if it does
        self.sites: list[Site] = []
        self.successors: list[Block] = []
        self.predecessors: list[Block] = []
        self.live_in = 0  # register units; MIR only

    def link(self, successor: "Block") -> None:
        self.successors.append(successor)
        successor.predecessors.append(self)

    def __repr__(self) -> str:
        return f"<block {self.label or self.index}>"


class Gap:
    """Something that was not understood, so that the code around it cannot be called clean."""

    def __init__(self, reason: str, line: int = 0, address: int = -1, file: str = "") -> None:
        self.reason = reason
        self.line = line
        self.address = address
        self.file = file  # if not the file that was named


NO_INSTRUCTION: Final = "this file has no instruction in it"  # the reason of a gap


class Calls:
    """What ties a function to the others of its file. A reader works that out only when it is asked."""

    def __init__(self) -> None:
        self.has_callees = False  # it is an entry point that calls a function of the file
        self.was_asked = False  # for `is_called`

    def expanded(self) -> "Function | None":
        return None

    def is_called(self) -> bool:
        return False

    def release(self) -> None:
        """Free what `expanded` built."""


_NO_CALLS: Final = Calls()


class Function:
    def __init__(self, name: str, target: Target, context: Context) -> None:
        self.name = name
        self.target = target
        self.context = context
        self.blocks: list[Block] = []  # in layout order; the first is the entry
        self.is_entry = True  # a kernel or shader, not a function that is called
        self.is_unreached = False  # no symbol leads to it, so what is in flight at its start is a guess
        self.gaps: list[Gap] = []
        self.size = 0  # of assembly and binaries: its instructions, each once however often it is copied
        self.machine_code = b""  # the bytes that it was read from, if they alone decide its instructions
        self.indexed_sites: list[Site] = []  # those that have an INDEXED operand
        self.directives: dict[Site, list[Directive]] = {}  # what comments in its source state
        self.kernel = KernelInfo()
        self.options = NO_OPTIONS
        self.mir = _NO_MIR
        self.calls = _NO_CALLS

    @property
    def is_mir(self) -> bool:
        """MIR has not been through all passes, and has more facts."""
        return self.mir is not _NO_MIR

    @property
    def is_called(self) -> bool:
        """Whether some kernel calls it, or has it inlined. The first question walks the whole file."""
        return self.calls.is_called()

    def with_callees(self) -> "Function":
        """A kernel as it was read, with the code of the file's functions in place, once for each call.

        A call that is followed becomes a branch. Recursive calls, and those that may leave the file, stay
        calls. With nothing to follow, or too much, this is the function itself.
        """
        expanded = self.calls.expanded() or self
        expanded.options = self.options
        return expanded

    def without_blocks(self) -> "Function":
        """A copy that is yet to be given its code, and so has no `calls`."""
        copy = Function(self.name, self.target, self.context)
        copy.is_entry, copy.is_unreached = self.is_entry, self.is_unreached
        copy.indexed_sites, copy.kernel, copy.mir = self.indexed_sites, self.kernel, self.mir
        copy.directives, copy.options = self.directives, self.options
        return copy

    def add_block(self, label: str = "") -> Block:
        block = Block(len(self.blocks), label)
        self.blocks.append(block)
        return block

    def release(self) -> None:
        """Free its code now. Blocks refer to each other, so otherwise that takes the cycle collector."""
        for block in self.blocks:
            block.sites, block.successors, block.predecessors = [], [], []
        self.blocks = []
        self.calls.release()
        self.context.forget(self)

    def __repr__(self) -> str:
        return f"<function {self.name}>"
