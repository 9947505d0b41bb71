"""`s_setvskip` turns vector instructions off until the next one (the Vega manual, S_SETVSKIP).

A skipped access moves no counter, so a wait that counts on it is too loose. Code that may be
skipped therefore gets a second copy, in which an `s_nop` stands for each vector instruction.
"""

from typing import Final

from wavefence.formats.listing.linear import site_with
from wavefence.formats.listing.roles import SKIPS_VECTORS, role_of
from wavefence.formats.listing.values import UNKNOWN, Values
from wavefence.ir.function import Block, Function
from wavefence.ir.instruction import Site, build
from wavefence.isa import kinds

_VECTOR: Final = kinds.VALU | kinds.VMEM | kinds.DS | kinds.EXPORT | kinds.VINTRP
_NOP: Final = build("S_NOP", 0)


class _Piece:
    """A block, or its part up to an `s_setvskip`."""

    def __init__(self, label: str, sites: list[Site], settings: list[bool]) -> None:
        self.label = label
        self.sites = sites
        self.settings = settings  # what its last instruction may set VSKIP to; empty if it does not
        self.successors: list[_Piece] = []


def _cut(block: Block) -> list[_Piece]:
    pieces: list[_Piece] = []
    values = Values({})
    start = 0
    for position, site in enumerate(block.sites):
        instruction = site.instruction
        if role_of(instruction.opcode) == SKIPS_VECTORS:
            bits = values.constant(instruction.operand("src0"))
            bit = values.constant(instruction.operand("src1"))
            is_known = bits == 0 or UNKNOWN not in (bits, bit)
            settings = [bits >> (bit & 31) & 1 == 1] if is_known else [False, True]
            pieces.append(_Piece("" if start else block.label, block.sites[start : position + 1], settings))
            start = position + 1
        values.step(instruction)
    if start < len(block.sites) or not pieces:
        pieces.append(_Piece("" if start else block.label, block.sites[start:], []))
    for index in range(1, len(pieces)):
        pieces[index - 1].successors.append(pieces[index])
    return pieces


def _ways_on(piece: _Piece, skips: bool) -> list[tuple[_Piece, bool]]:
    return [(successor, setting) for successor in piece.successors for setting in piece.settings or [skips]]


def split_skipped_code(function: Function) -> None:
    cuts = [_cut(block) for block in function.blocks]
    for block in function.blocks:
        cuts[block.index][-1].successors = [cuts[successor.index][0] for successor in block.successors]
    pending = [(cuts[0][0], False)]
    reached = set(pending)
    while pending:
        piece, skips = pending.pop()
        for way in _ways_on(piece, skips):
            if way not in reached:
                reached.add(way)
                pending.append(way)
    function.release()
    order = [(piece, skips) for skips in (False, True) for pieces in cuts for piece in pieces]
    blocks = {way: function.add_block(way[0].label) for way in order if way in reached}
    for (piece, skips), block in blocks.items():
        block.sites = piece.sites
        if skips:
            block.sites = [
                site_with(site, _NOP) if site.instruction.kind & _VECTOR else site for site in piece.sites
            ]
        for way in _ways_on(piece, skips):
            block.link(blocks[way])
    for piece, _ in blocks:
        piece.successors = []  # so that it needs no cycle collector
