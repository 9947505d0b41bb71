"""What a kernel's code uses anywhere. Most checks need look no further than this."""

from wavefence.graph.summaries import summaries_of
from wavefence.ir.function import Function
from wavefence.isa import registers


def units_from(file: int, index: int) -> int:
    """The registers of a numbered file from this one up."""
    size = registers.file_size(file)
    return registers.numbered(file, index, size - index).units if 0 <= index < size else 0


class Usage:
    def __init__(self, function: Function) -> None:
        units = 0
        kind = 0
        for block in summaries_of(function):
            units |= block.reads | block.writes
            kind |= block.kind
        self.units = units
        self.kind = kind
        self.vgprs = self._count(registers.VGPR)
        self.agprs = self._count(registers.AGPR)
        self.sgprs = self._count(registers.SGPR)

    def _count(self, file: int) -> int:
        """One more than the number of the highest that is named."""
        units = (self.units & units_from(file, 0)) >> registers.numbered(file, 0).first
        return (units.bit_length() + 1) // 2
