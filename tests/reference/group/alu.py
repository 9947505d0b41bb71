"""What integer instructions compute, from the pseudo-code in AMD's ISA manuals.

A scalar is an int. A vector is the `bytes` of 64 dwords, so that results can be cached: most waves of most
programs compute the same few.
"""

import operator
from functools import lru_cache

import numpy as np

DWORD = 0xFFFFFFFF
LANES = np.arange(64, dtype=np.int64)
ZEROS = bytes(256)


def signed(value):
    return (value ^ 0x80000000) - 0x80000000


def _with_carry(value):
    return value & DWORD, not 0 <= value <= DWORD


def _with_overflow(value):
    return value & DWORD, not -0x80000000 <= value <= 0x7FFFFFFF


def _with_nonzero(value):
    return value, value != 0


# (a, b, SCC) -> (result, SCC)
SCALAR = {
    "s_add_u32": lambda a, b, _: _with_carry(a + b),
    "s_sub_u32": lambda a, b, _: _with_carry(a - b),
    "s_add_i32": lambda a, b, _: _with_overflow(signed(a) + signed(b)),
    "s_sub_i32": lambda a, b, _: _with_overflow(signed(a) - signed(b)),
    "s_mul_i32": lambda a, b, scc: (a * b & DWORD, scc),
    "s_min_u32": lambda a, b, _: (min(a, b), a < b),
    "s_lshl_b32": lambda a, b, _: _with_nonzero(a << (b & 31) & DWORD),
    "s_lshr_b32": lambda a, b, _: _with_nonzero(a >> (b & 31)),
    "s_bfe_u32": lambda a, b, _: _with_nonzero(a >> (b & 31) & (1 << (b >> 16 & 127)) - 1),
    "s_cselect_b32": lambda a, b, scc: (a if scc else b, scc),
}
for _bits in ("b32", "b64"):
    SCALAR[f"s_and_{_bits}"] = lambda a, b, _: _with_nonzero(a & b)
    SCALAR[f"s_or_{_bits}"] = lambda a, b, _: _with_nonzero(a | b)
    SCALAR[f"s_xor_{_bits}"] = lambda a, b, _: _with_nonzero(a ^ b)
    SCALAR[f"s_andn2_{_bits}"] = lambda a, b, _: _with_nonzero(a & ~b)

RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
RELATIONS["lg"] = operator.ne


def holds(relation, kind, a, b):
    """For scalars and for arrays of lanes."""
    return RELATIONS[relation](signed(a), signed(b)) if kind == "i32" else RELATIONS[relation](a, b)


def _bits_below_lane(mask, first_lane):
    return np.array([(int(mask[n]) << first_lane & (1 << n) - 1).bit_count() for n in range(64)])


VECTOR = {
    "v_mov_b32": lambda a: a,
    "v_add_u32": operator.add,
    "v_add_nc_u32": operator.add,
    "v_sub_u32": operator.sub,
    "v_sub_nc_u32": operator.sub,
    "v_and_b32": operator.and_,
    "v_or_b32": operator.or_,
    "v_xor_b32": operator.xor,
    "v_min_u32": np.minimum,
    "v_lshlrev_b32": lambda a, b: b << (a & 31),
    "v_lshrrev_b32": lambda a, b: b >> (a & 31),
    "v_mul_u32_u24": lambda a, b: (a & 0xFFFFFF) * (b & 0xFFFFFF),
    "v_mad_u32_u24": lambda a, b, c: (a & 0xFFFFFF) * (b & 0xFFFFFF) + c,
    "v_lshl_add_u32": lambda a, b, c: (a << (b & 31)) + c,
    "v_bfe_u32": lambda a, b, c: a >> (b & 31) & (1 << (c & 31)) - 1,
    "v_mbcnt_lo_u32_b32": lambda a, b: _bits_below_lane(a, 0) + b,
    "v_mbcnt_hi_u32_b32": lambda a, b: _bits_below_lane(a, 32) + b,
}


def lanes_of(value):
    if isinstance(value, int):
        return np.full(64, value, dtype=np.int64)
    return np.frombuffer(value, dtype="<u4").astype(np.int64)


def vector_of(lanes):
    return (lanes & DWORD).astype("<u4").tobytes()


def flags_of(mask):
    return np.unpackbits(np.frombuffer(mask.to_bytes(8, "little"), np.uint8), bitorder="little").view(bool)


def mask_of(flags):
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


@lru_cache(maxsize=1 << 16)
def compute(mnemonic, *sources):
    return vector_of(VECTOR[mnemonic](*map(lanes_of, sources)))


@lru_cache(maxsize=1 << 14)
def compare(relation, kind, a, b):
    return mask_of(holds(relation, kind, lanes_of(a), lanes_of(b)))


@lru_cache(maxsize=1 << 15)
def select(mask, where_set, where_clear):
    return vector_of(np.where(flags_of(mask), lanes_of(where_set), lanes_of(where_clear)))
