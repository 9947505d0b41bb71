"""Blocks and functions."""

from typing import Final

from wavefence.code.instruction import Site
from wavefence.code.ir import IrView
from wavefence.code.metadata import KernelMetadata
from wavefence.isa.target import Target

_NO_IR: Final = IrView()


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


class Function:
    def __init__(self, name: str, target: Target) -> None:
        self.name = name
        self.target = target
        self.blocks: list[Block] = []  # in layout order; the first is the entry
        self.is_entry = True  # a kernel or shader, not a function that is called
        self.is_unreached = False  # no symbol leads to it, so what is in flight at its start is a guess
        self.gaps: list[Gap] = []
        self.size = 0  # of assembly and binaries: its instructions, each once however often it is copied
        self.metadata: KernelMetadata | None = None  # of a kernel in assembly or a binary
        self.most_work_items = 0  # in a work-group, if the file says
        self.reserved_vgprs = 0  # by a kernel's descriptor, if any; exact on gfx90a to gfx950 and gfx1250
        self.indexed_sites: list[Site] = []  # those that have an INDEXED operand
        # MIR has not been through all passes and has more facts. The rest is about MIR only.
        self.is_mir = False
        self.calling_convention = ""  # as IR spells it, such as `amdgpu_kernel`
        self.attributes: dict[str, str] = {}  # of the IR function; a bare one has an empty value
        self.header = ""  # the YAML before the body; see `setting`
        self.ir = _NO_IR
        self.optimized = True  # false at -O0 and under `optnone`
        self.warnings: list[str] = []  # what passes have to say about it
        self.notes: list[str] = []

    def without_blocks(self) -> "Function":
        """A copy that is yet to be given its code."""
        copy = Function(self.name, self.target)
        copy.is_entry = self.is_entry
        copy.is_unreached = self.is_unreached
        copy.indexed_sites = self.indexed_sites
        copy.metadata = self.metadata
        copy.most_work_items = self.most_work_items
        copy.reserved_vgprs = self.reserved_vgprs
        copy.is_mir = self.is_mir
        copy.calling_convention = self.calling_convention
        copy.attributes = self.attributes
        copy.header = self.header
        copy.ir = self.ir
        copy.optimized = self.optimized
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

    def setting(self, key: str) -> str:
        """A plain value from the function, frame or machine info, such as `hasCalls`."""
        start = self.header.find(key + ":")
        while start > 0 and self.header[start - 1].isalnum():
            start = self.header.find(key + ":", start + 1)
        if start < 0:
            return ""
        line = self.header[start + len(key) + 1 : self.header.find("\n", start)]
        return line.partition(" #")[0].partition(",")[0].partition("}")[0].strip().strip("'\"")

    def __repr__(self) -> str:
        return f"<function {self.name}>"
