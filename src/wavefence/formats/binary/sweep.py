"""Instructions decoded one after another, which take consecutive positions in a listing."""

from bisect import bisect_right

from wavefence.formats.binary.decoder import Decoder
from wavefence.formats.binary.layout import Region
from wavefence.formats.listing.linear import NOWHERE


class Sweep:
    """Offsets count from the region's start. After the last instruction comes a position for a stop."""

    def __init__(
        self, decoder: Decoder, region: Region, code: bytes, padded: bytes, span: range, first: int
    ) -> None:
        self.region = region
        self.code = code  # the whole region's
        self.padded = padded
        self.first = first
        self._offsets: list[int] = []  # of each stretch, and of the end
        self._positions: list[int] = []
        pieces: list[bytes] = []
        offset, end = span.start, span.stop
        while offset < end:
            following = decoder.lengths.stretch_end(padded, offset, end)
            self._offsets.append(offset)
            pieces.append(code[offset:following])
            offset = following
        self._offsets.append(min(offset, len(code)))
        self.stretches = decoder.decode(pieces)
        self.end = first
        for stretch in self.stretches:
            self._positions.append(self.end)
            self.end += len(stretch.sizes)
        self._positions.append(self.end)

    def offset_of(self, position: int) -> int:
        index = bisect_right(self._positions, position) - 1
        offset = self._offsets[index]
        for member in range(position - self._positions[index]):
            offset += self.stretches[index].sizes[member]
        return offset

    def position_at(self, offset: int) -> int:
        """NOWHERE if no instruction starts there."""
        index = bisect_right(self._offsets, offset) - 1
        reached, member = self._offsets[index], 0
        while reached < offset and index < len(self.stretches):
            reached += self.stretches[index].sizes[member]
            member += 1
        return self._positions[index] + member if reached == offset else NOWHERE

    def encoding_at(self, position: int) -> bytes:
        return self.code[self.offset_of(position) : self.offset_of(position + 1)]
