"""Random accesses to LDS, and the registers that they are made from.

LDS is a row of buffers. A buffer has two planes, and a plane has a slot for each work-item.
"""

import struct
from functools import cache
from math import prod
from typing import NamedTuple

from .tree import ACCESS, Statement

POINTER, TRIPS, FIRST, SECOND, RESOURCE = "s[4:5]", "s6", "s7", "s8", "s[12:15]"
WAVE, SCRATCH, WAVE_START = "s16", "s17", "s18"
ITEM, ADDRESS, TEMPORARY, RECORD, FLAG, INDEX, LANE = "v1", "v2", "v3", "v4", "v5", "v6", "v7"
X, Y, Z = "v25", "v26", "v27"
LOADED, ITEMS, CONSTANT, WAVES, RESULT, UNUSED = 8, 12, 16, 28, 20, 24  # the first of four VGPRs each
ALL_WAVES = 0xFF


class Place(NamedTuple):
    """Where a buffer starts: a constant, plus a register that `setup` may have to compute."""

    offset: int
    register: str | None = None
    setup: tuple = ()


@cache
def memory(wave_size, flagged_waves):
    """A record of 32 bytes for each work-item: a flag, an index and some data."""
    return b"".join(
        struct.pack(
            "<2I8x4I", flagged_waves >> item // wave_size & 1, item * 5 + item // 32, *[item + 99] * 4
        )
        for item in range(512)
    )


def _vgprs(first, width):
    return f"v{first}" if width <= 4 else f"v[{first}:{first + width // 4 - 1}]"


def _offset(value):
    return f" offset:{value}" if value else ""


class Accesses:
    def __init__(self, dialect, size, choices):
        self.dialect, self.size, self.choices = dialect, size, choices
        self.items, self.lanes = prod(size), dialect.wave_size
        self.slots = max(64, 1 << (self.items - 1).bit_length())
        self.slot = choices.choice([slot for slot in (4, 4, 8, 16) if slot * self.slots <= 4096])
        self.plane = self.slot * self.slots
        self.buffer = 2 * self.plane
        self.uses_dma = dialect.has_dma and choices.random() < 0.55
        self.uses_loaded_indexes = choices.random() < 0.08

    def definitions(self):
        dialect, shift = self.dialect, self.lanes.bit_length() - 1
        wave = [
            "s_nop 0",
            f"v_readfirstlane_b32 {WAVE}, {ITEM}",
            "s_nop 4",
            f"s_lshr_b32 {WAVE}, {WAVE}, {shift}",
        ]
        if dialect.generation >= 12 and self.choices.random() < 0.6:
            wave = [f"s_bfe_u32 {WAVE}, ttmp8, 0x50019"]
        lane = [f"v_and_b32 {LANE}, {self.lanes - 1}, {ITEM}"]
        if self.choices.random() < 0.5:
            lane = [f"v_mbcnt_lo_u32_b32 {LANE}, -1, 0", f"v_mbcnt_hi_u32_b32 {LANE}, -1, {LANE}"][
                : shift - 4
            ]
        resource = zip(range(12, 16), ("s4", "s5", "-1", "0x20000"), strict=True)

        def load(first, dwords, offset):
            line = f"{dialect.load('global', dwords)} {_vgprs(first, 4 * dwords)}, {RECORD}, {POINTER}"
            return [line + _offset(offset), dialect.wait("load", 0)]

        def four(first, source):
            moves = [f"v_mov_b32 v{first + n}, {source}" for n in range(4)]
            return rf"v\[?{first}", moves

        return [
            *self._ids(),
            (WAVE, wave),
            (WAVE_START, [f"s_mul_i32 {WAVE_START}, {WAVE}, {self.lanes * self.slot}"]),
            (LANE, lane),
            (r"s\[12", [*(f"s_mov_b32 s{n}, {source}" for n, source in resource)]),
            (RECORD, [f"v_lshlrev_b32 {RECORD}, 5, {ITEM}"]),
            (FLAG, load(5, 1, 0)),
            (INDEX, load(6, 1, 4)),
            (rf"v\[?{LOADED}", load(LOADED, 4, 16)),
            four(ITEMS, ITEM),
            four(CONSTANT, self.choices.choice((0, 1, -1))),
            four(WAVES, WAVE),
        ]

    def _ids(self):
        (x, y, z), packs = self.size, self.dialect.packs_ids
        if y == z == 1:
            first = (
                f"v_and_b32 {X}, 0x3ff, v0" if packs and self.choices.random() < 0.5 else f"v_mov_b32 {X}, v0"
            )
            return [(f"{X}|{ITEM}", [first, f"v_mov_b32 {ITEM}, {X}"])]
        names = [X, Y, Z][: 2 + (z > 1)]
        lines = [
            f"v_bfe_u32 {name}, v0, {10 * n}, 10" if packs else f"v_mov_b32 {name}, v{n}"
            for n, name in enumerate(names)
        ]
        row = Y
        if z > 1:
            lines += [f"v_mad_u32_u24 {ITEM}, {Z}, {y}, {Y}"]
            row = ITEM
        lines += [f"v_mul_u32_u24 {ITEM}, {x}, {row}", f"{self.dialect.add} {ITEM}, {X}, {ITEM}"]
        return [(f"{X}|{Y}|{ITEM}", lines)]

    # Each of the next four gives the lines that choose a slot, and the register that holds its number.

    def wave_slot(self):
        """A slot for each work-item, among those of its wave."""
        return self.choices.choice(
            [
                ([], ITEM),
                ([], ITEM),
                ([f"v_xor_b32 {ADDRESS}, {self.choices.randrange(1, self.lanes)}, {ITEM}"], ADDRESS),
                ([f"v_mad_u32_u24 {ADDRESS}, {WAVE}, {self.lanes}, {LANE}"], ADDRESS),
            ]
        )

    def distinct_slot(self):
        """A slot for each work-item, anywhere."""
        choose, add, (_, y, z) = self.choices.choice, self.dialect.add, self.size
        wrap = f"v_and_b32 {ADDRESS}, {self.slots - 1}, {ADDRESS}"
        ways = [
            [f"{self.dialect.sub} {ADDRESS}, {self.items - 1}, {ITEM}"],
            [f"v_xor_b32 {ADDRESS}, {choose((self.lanes, self.slots // 2, -1)) % self.slots}, {ITEM}"],
            [f"{add} {ADDRESS}, {choose((1, 2, 16, self.lanes, self.slots - 1))}, {ITEM}", wrap],
            [f"v_mul_u32_u24 {ADDRESS}, {choose((3, 5, 17, 33))}, {ITEM}", wrap],
        ]
        if y > 1 and z == 1:
            ways += [[f"v_mad_u32_u24 {ADDRESS}, {X}, {y}, {Y}"]] * 2
        return choose(ways), ADDRESS

    def shared_slot(self):
        """Slots that several work-items have in common."""
        choose = self.choices.choice
        ways = [
            ([], LANE),
            ([f"v_mov_b32 {ADDRESS}, {choose((0, self.lanes - 1, self.lanes, self.items - 1))}"], ADDRESS),
            ([f"v_mov_b32 {ADDRESS}, {WAVE}"], ADDRESS),
            ([f"v_lshrrev_b32 {ADDRESS}, {choose((1, 2, 6, 7))}, {ITEM}"], ADDRESS),
            ([f"v_and_b32 {ADDRESS}, {choose((7, 31, 63, 127))}, {ITEM}"], ADDRESS),
        ]
        if self.size[1] > 1:
            ways += [([], X), ([], Y)]
        if self.uses_loaded_indexes:
            ways += [([f"v_and_b32 {ADDRESS}, {choose((15, 31))}, {INDEX}"], ADDRESS)] * 5
        return choose(ways)

    def any_slot(self):
        return self.choices.choices((self.wave_slot, self.distinct_slot, self.shared_slot), (1, 6, 3))[0]()

    def _address(self, place, slot, plane, room):
        """The lines that compute ADDRESS, and what is left for an offset field that can take `room`."""
        (lines, index), shift = slot, self.slot.bit_length() - 1
        lines, offset = [*lines, *place.setup], place.offset + plane * self.plane
        if place.register:
            lines += [f"v_lshl_add_u32 {ADDRESS}, {index}, {shift}, {place.register}"]
        else:
            lines += [f"v_lshlrev_b32 {ADDRESS}, {shift}, {index}"]
        if offset and (offset > room or self.choices.random() < 0.25):
            lines, offset = [*lines, f"{self.dialect.add} {ADDRESS}, {offset}, {ADDRESS}"], 0
        return lines, offset

    def _switch_lanes_off(self):
        """As compilers do, by an address beyond LDS."""
        vcc, bound = self.dialect.vcc, self.choices.choice((1, self.lanes, self.lanes + 1, self.items // 2))
        return [
            f"v_cmp_gt_u32 {vcc}, {bound}, {ITEM}",
            f"v_mov_b32 {TEMPORARY}, {self.choices.choice(('0x80000000', '0x40000000'))}",
            "s_nop 1",
            f"v_cndmask_b32 {ADDRESS}, {TEMPORARY}, {ADDRESS}, {vcc}",
        ]

    def ds(self, writes, place, slot, plane=0, values=None):
        """A `ds` access within the given slots. The stride64 forms take them in both planes."""
        choices = self.choices
        values = values or choices.choice((LOADED, LOADED, LOADED, ITEMS, CONSTANT))
        form = choices.choices(("", "2", "2st64"), (6, self.slot > 4, plane == 0))[0]
        if form:
            width = choices.choice([each for each in (4, 8) if each * (1 + (form == "2")) <= self.slot])
            lines, _ = self._address(place, slot, plane, 0)
            second = self.slot // width - 1 if form == "2" else self.plane // (64 * width)
            data, fields = f"{_vgprs(values, width)}, {_vgprs(values + 2, width)}", f" offset1:{second}"
            if form == "2" and second > 1 and choices.random() < 0.5:
                fields = f" offset0:1{fields}"
            result = _vgprs(RESULT, 2 * width)
        else:
            width = choices.choice([self.slot] * 8 + [each for each in (1, 2, 4, 8, 12) if each < self.slot])
            values = LOADED if width == 1 else values  # the low bytes of different ids can be equal
            lines, offset = self._address(place, slot, plane, 0xFFE0)
            fields = _offset(offset + width * choices.randrange(self.slot // width))
            data, result = _vgprs(values, width), _vgprs(RESULT, width)
        if choices.random() < 0.05:
            lines += self._switch_lanes_off()
        operands = f"{ADDRESS}, {data}" if writes else f"{result}, {ADDRESS}"
        return Statement(ACCESS, [*lines, f"{self.dialect.ds(writes, width, form)} {operands}{fields}"])

    def atomic(self, place, slot):
        lines, offset = self._address(place, slot, 0, 0xFFE0)
        name, kind = self.choices.choice((("add", "u32"), ("max", "i32"), ("or", "b32")))
        start = f"ds_{name}_rtn_{kind} v{RESULT}," if self.choices.random() < 0.3 else f"ds_{name}_{kind}"
        return Statement(ACCESS, [*lines, f"{start} {ADDRESS}, v{LOADED}{_offset(offset)}"])

    def _set_m0(self, place, plane):
        """To the wave's own slots. Also gives the offset field."""
        offset = self.choices.choice((0, 0, 128)) if place.offset or plane else 0
        lines = [*place.setup, f"s_add_u32 m0, {WAVE_START}, {place.offset + plane * self.plane - offset}"]
        if place.register:
            lines += [f"s_add_u32 m0, m0, {place.register}"]
        return [*lines, "s_nop 0"], _offset(offset)

    def addtid(self, writes, place, plane=0):
        lines, offset = self._set_m0(place, plane)
        register = LOADED if writes else RESULT
        return Statement(ACCESS, [*lines, f"{self.dialect.ds(writes, 4, '_addtid')} v{register}{offset}"])

    def asynchronous(self, writes, place, slot, plane=0):
        lines, offset = self._address(place, slot, plane, 2047)
        bits = 8 * self.choices.choice((self.slot, self.slot, 4))
        copy = f"global_store_async_from_lds_b{bits} {RECORD}, {ADDRESS}"
        if writes:
            copy = f"global_load_async_to_lds_b{bits} {ADDRESS}, {RECORD}"
        return Statement(ACCESS, [*lines, f"{copy}, {POINTER}{_offset(offset)}", "s_wait_xcnt 0"])

    def dma(self, place, plane=0):
        """Fills the wave's own slots."""
        gpu = self.dialect.gpu
        if self.dialect.has_async:
            return self.asynchronous(True, place, self.wave_slot(), plane)
        lines, offset = self._set_m0(place, plane)
        width = "dwordx4" if gpu == "gfx950" and self.slot == 16 else "dword"
        load = f"buffer_load_{width} {RECORD}, {RESOURCE}, 0 offen{offset} lds"
        if gpu in ("gfx942", "gfx950") and self.choices.random() < 0.5:
            load = f"global_load_lds_{width} {RECORD}, {POINTER}{offset}"
        return Statement(ACCESS, [*lines, load])

    def plain_load(self):
        lines = [f"{self.dialect.load('global', 1)} v{UNUSED}, {RECORD}, {POINTER}"]
        return Statement(ACCESS, lines + ["s_wait_xcnt 0"] * self.dialect.has_async)

    def write(self, place, plane=0, is_private=False):
        """A `ds` write in which no two waves meet."""
        if self.choices.random() < 0.1 and not (place.register or "").startswith("v"):
            return self.addtid(True, place, plane)
        is_private = is_private or self.choices.random() < 0.65
        return self.ds(True, place, self.wave_slot() if is_private else self.distinct_slot(), plane)

    def read(self, place, is_private=False):
        choices, plane = self.choices, int(self.choices.random() < 0.1)
        if choices.random() < 0.05 and not (place.register or "").startswith("v"):
            return self.addtid(False, place, plane)
        slot = self.wave_slot() if is_private else self.any_slot()
        if self.uses_dma and self.dialect.has_async and choices.random() < 0.15:
            return self.asynchronous(False, place, slot, plane)
        return self.ds(False, place, slot, plane)
