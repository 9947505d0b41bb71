"""Each row of the table against the manuals' pseudocode, written out again over Python's integers."""

import operator
import random

import pytest

from wavefence.formats.load import Unit, open_unit
from wavefence.formats.program import ReadOptions
from wavefence.isa import arithmetic as op
from wavefence.isa.registers import named
from wavefence.values.formulas import Semantics

EDGES = [0, 1, 2, 5, 15, 16, 31, 32, 33, 63, 0x7FFF, 0x8000, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]


def key(name):
    return named(name).first >> 1


def u(value, bits=32):
    return value % 2**bits


def i(value, bits=32):
    return u(value + 2 ** (bits - 1), bits) - 2 ** (bits - 1)


def i16(value):
    return i(value, 16)


def lo(value):
    return u(value, 16)


def hi(value):
    return u(value >> 16, 16)


def pack(low, high):
    return lo(low) | lo(high) << 16


def clamp(value, least, most):
    return min(max(value, least), most)


def first_one(bits):
    return next((at for at, bit in enumerate(bits) if bit == "1"), -1)


def permute(r):
    data = (r.a << 32 | r.b).to_bytes(8, "little")
    choices = [*data, *[255 * (data[at] >> 7) for at in (1, 3, 5, 7)], 0, 255]
    return int.from_bytes([choices[min(each, 13)] for each in r.c.to_bytes(4, "little")], "little")


def field(value, control, bits, is_signed):
    width = min(control >> 16 & 127, bits)
    value = (i(value, bits) if is_signed else value) >> control % bits
    return i(value, width) if is_signed and width else u(value, width)


class Registers:
    """Lane 0 of a wave. The pairs at 0, 2, 4 and 6 of both files are D, A, B and C, with low words d to c."""

    def __init__(self, rng):
        def word():
            small = rng.randrange(66) << 16 | rng.randrange(66)
            selectors = rng.getrandbits(32) & 0x0F0F0F0F
            return rng.choice([rng.choice(EDGES), rng.choice(EDGES), rng.getrandbits(32), small, selectors])

        words = [word() for _ in range(8)]
        for at in (4, 5):
            words[at] = rng.choice([words[at]] * 4 + [words[at - 2], u(~words[at - 2])])
        self.d, self.a, self.b, self.c = words[::2]
        self.D, self.A, self.B, self.C = [words[at] | words[at + 1] << 32 for at in range(0, 8, 2)]
        self.scc, self.vcc, self.exec = rng.getrandbits(1), rng.getrandbits(1), rng.getrandbits(64) | 1
        self.held = {key(f"{file}gpr{at}"): words[at] for file in "sv" for at in range(8)}
        self.held |= {key("scc"): self.scc, key("vcc_lo"): self.vcc, key("vcc_hi"): 0}
        self.held |= {key("exec_lo"): u(self.exec), key("exec_hi"): self.exec >> 32}

    def evaluate(self, formula):
        if formula.operation in (op.CONSTANT, op.REGISTER):
            return formula.value if formula.operation == op.CONSTANT else self.held[formula.value]
        values = [self.evaluate(each) for each in formula.operands]
        if formula.operation == op.SELECT:
            return values[1] if values[0] else values[2]
        across = {
            op.BALLOT: int(values[0] != 0),
            op.ACTIVE: values[0] & values[1],
            op.LANE_BIT: values[0] & 1,
        }
        return (
            across[formula.operation] if formula.operation in across else op.fold(formula.operation, *values)
        )


def results_of(gpu, line):
    function = next(
        open_unit(Unit("test.s", f"{line}\ns_endpgm\n".encode()), ReadOptions(mcpu=gpu)).functions()
    )
    return Semantics(function.blocks[0].sites[0].instruction, function.target).results


def assert_computes(gpu, line, **expected):
    results, rng = results_of(gpu, line), random.Random(line)
    for _ in range(60):
        r = Registers(rng)
        for name, function in expected.items():
            for half in range(named(name).count // 2 or 1):
                wanted = u(int(function(r)) >> 32 * half)
                assert r.evaluate(results[key(name) + half]) == wanted, (line, name, vars(r))


def nonzero(result, bits=32):
    return result, lambda r: u(result(r), bits) != 0


# The result in s0 or s[0:1], and SCC.
SCALAR = {
    "s_addc_u32 s0, s2, s4": (lambda r: r.a + r.b + r.scc, lambda r: r.a + r.b + r.scc >= 2**32),
    "s_subb_u32 s0, s2, s4": (lambda r: r.a - r.b - r.scc, lambda r: r.b + r.scc > r.a),
    "s_add_i32 s0, s2, s4": (lambda r: r.a + r.b, lambda r: i(r.a) + i(r.b) != i(r.a + r.b)),
    "s_sub_i32 s0, s2, s4": (lambda r: r.a - r.b, lambda r: i(r.a) - i(r.b) != i(r.a - r.b)),
    "s_addk_i32 s0, 0xfffe": (lambda r: r.d - 2, lambda r: i(r.d) - 2 != i(r.d - 2)),
    "s_lshl2_add_u32 s0, s2, s4": (lambda r: 4 * r.a + r.b, lambda r: 4 * r.a + r.b >= 2**32),
    "s_max_i32 s0, s2, s4": (lambda r: max(i(r.a), i(r.b)), lambda r: i(r.a) >= i(r.b)),
    "s_max_u32 s0, s2, s4": (lambda r: max(r.a, r.b), lambda r: r.a >= r.b),
    "s_absdiff_i32 s0, s2, s4": nonzero(lambda r: abs(i(r.a - r.b))),
    "s_abs_i32 s0, s2": nonzero(lambda r: abs(i(r.a))),
    "s_bfe_u32 s0, s2, s4": nonzero(lambda r: field(r.a, r.b, 32, False)),
    "s_bfe_i32 s0, s2, s4": nonzero(lambda r: field(r.a, r.b, 32, True)),
    "s_bfe_u64 s[0:1], s[2:3], s4": nonzero(lambda r: field(r.A, r.b, 64, False), 64),
    "s_bfe_i64 s[0:1], s[2:3], s4": nonzero(lambda r: field(r.A, r.b, 64, True), 64),
    "s_lshl_b64 s[0:1], s[2:3], s4": nonzero(lambda r: r.A << r.b % 64, 64),
    "s_lshr_b64 s[0:1], s[2:3], s4": nonzero(lambda r: r.A >> r.b % 64, 64),
    "s_ashr_i64 s[0:1], s[2:3], s4": nonzero(lambda r: i(r.A, 64) >> r.b % 64, 64),
    "s_and_b64 s[0:1], s[2:3], 0xffff0000": nonzero(lambda r: r.A & 0xFFFF0000, 64),
    "s_bcnt1_i32_b32 s0, s2": nonzero(lambda r: f"{r.a:b}".count("1")),
    "s_bcnt1_i32_b64 s0, s[2:3]": nonzero(lambda r: f"{r.A:b}".count("1")),
    "s_bcnt0_i32_b32 s0, s2": nonzero(lambda r: f"{r.a:032b}".count("0")),
    "s_bcnt0_i32_b64 s0, s[2:3]": nonzero(lambda r: f"{r.A:064b}".count("0")),
    "s_bitcmp0_b64 s[2:3], s4": (None, lambda r: not r.A >> r.b % 64 & 1),
    "s_bitcmp1_b64 s[2:3], s4": (None, lambda r: r.A >> r.b % 64 & 1),
    "s_cmp_lg_u64 s[2:3], s[4:5]": (None, lambda r: r.A != r.B),
    "s_cmpk_ge_i32 s0, 0x8000": (None, lambda r: i(r.d) >= -0x8000),
    "s_cmpk_gt_u32 s0, 0x8000": (None, lambda r: r.d > 0x8000),
}


@pytest.mark.parametrize("line", SCALAR)
def test_scalar_results_and_scc(line):
    result, scc = SCALAR[line]
    results = {} if result is None else {"sgpr0_sgpr1" if "s[0:1]" in line else "sgpr0": result}
    assert_computes("gfx942", line, scc=scc, **results)


PAD = "dst_unused:UNUSED_PAD"
RESULTS = {
    "gfx600": {"v_lshl_b64 v[0:1], v[2:3], v4": lambda r: r.A << r.b % 64},
    "gfx803": {
        "v_mad_u16 v0, v2, v4, v6": lambda r: lo(r.a * r.b + r.c),
        "v_add_u32 v0, s[0:1], v2, v4 clamp": lambda r: min(r.a + r.b, 2**32 - 1),
    },
    "gfx950": {
        "s_mul_hi_i32 s0, s2, s4": lambda r: i(r.a) * i(r.b) >> 32,
        "s_sext_i32_i8 s0, s2": lambda r: i(r.a, 8),
        "s_sext_i32_i16 s0, s2": lambda r: i16(r.a),
        "s_pack_ll_b32_b16 s0, s2, s4": lambda r: pack(r.a, r.b),
        "s_pack_lh_b32_b16 s0, s2, s4": lambda r: pack(r.a, hi(r.b)),
        "s_pack_hh_b32_b16 s0, s2, s4": lambda r: pack(hi(r.a), hi(r.b)),
        "s_bfm_b64 s[0:1], s2, s4": lambda r: 2 ** (r.a % 64) - 1 << r.b % 64,
        "s_brev_b64 s[0:1], s[2:3]": lambda r: int(f"{r.A:064b}"[::-1], 2),
        "s_bitset0_b64 s[0:1], s2": lambda r: r.D & ~(1 << r.a % 64),
        "s_bitset1_b64 s[0:1], s2": lambda r: r.D | 1 << r.a % 64,
        "s_ff1_i32_b32 s0, s2": lambda r: first_one(f"{r.a:b}"[::-1]),
        "s_ff1_i32_b64 s0, s[2:3]": lambda r: first_one(f"{r.A:b}"[::-1]),
        "s_ff0_i32_b32 s0, s2": lambda r: first_one(f"{u(~r.a):b}"[::-1]),
        "s_ff0_i32_b64 s0, s[2:3]": lambda r: first_one(f"{u(~r.A, 64):b}"[::-1]),
        "s_flbit_i32_b32 s0, s2": lambda r: first_one(f"{r.a:032b}"),
        "s_flbit_i32_b64 s0, s[2:3]": lambda r: first_one(f"{r.A:064b}"),
        "s_mov_b64 s[0:1], 0xffffffff": lambda r: 2**32 - 1,
        "s_mov_b64 s[0:1], -1": lambda r: -1,
        "v_ffbl_b32 v0, v2": lambda r: first_one(f"{r.a:b}"[::-1]),
        "v_ffbh_u32 v0, v2": lambda r: first_one(f"{r.a:032b}"),
        "v_bcnt_u32_b32 v0, v2, v4": lambda r: f"{r.a:b}".count("1") + r.b,
        "v_bfe_i32 v0, v2, v4, v6": lambda r: field(r.a, r.c % 32 << 16 | r.b % 32, 32, True),
        "v_mul_hi_i32 v0, v2, v4": lambda r: i(r.a) * i(r.b) >> 32,
        "v_mul_hi_i32_i24 v0, v2, v4": lambda r: i(r.a, 24) * i(r.b, 24) >> 32,
        "v_mul_hi_u32_u24 v0, v2, v4": lambda r: u(r.a, 24) * u(r.b, 24) >> 32,
        "v_sad_u32 v0, v2, v4, v6": lambda r: abs(r.a - r.b) + r.c,
        "v_med3_i32 v0, v2, v4, v6": lambda r: sorted([i(r.a), i(r.b), i(r.c)])[1],
        "v_med3_u32 v0, v2, v4, v6": lambda r: sorted([r.a, r.b, r.c])[1],
        "v_min3_i32 v0, v2, v4, v6": lambda r: min(i(r.a), i(r.b), i(r.c)),
        "v_max3_u32 v0, v2, v4, v6": lambda r: max(r.a, r.b, r.c),
        "v_perm_b32 v0, v2, v4, v6": permute,
        "v_alignbit_b32 v0, v2, v4, v6": lambda r: (r.a << 32 | r.b) >> r.c % 32,
        "v_alignbyte_b32 v0, v2, v4, v6": lambda r: (r.a << 32 | r.b) >> 8 * (r.c % 4),
        "v_sub_u32 v0, v2, v4 clamp": lambda r: max(r.a - r.b, 0),
        "v_subrev_u32 v0, v2, v4 clamp": lambda r: max(r.b - r.a, 0),
        "v_add_i32 v0, v2, v4 clamp": lambda r: clamp(i(r.a) + i(r.b), -(2**31), 2**31 - 1),
        "v_sub_i32 v0, v2, v4 clamp": lambda r: clamp(i(r.a) - i(r.b), -(2**31), 2**31 - 1),
        "v_mov_b64 v[0:1], v[2:3]": lambda r: r.A,
        "v_pk_mov_b32 v[0:1], v[2:3], v[4:5] op_sel:[1,0]": lambda r: r.A >> 32 | r.b << 32,
        "v_lshlrev_b64 v[0:1], v2, v[4:5]": lambda r: r.B << r.a % 64,
        "v_lshrrev_b64 v[0:1], v2, v[4:5]": lambda r: r.B >> r.a % 64,
        "v_ashrrev_i64 v[0:1], v2, v[4:5]": lambda r: i(r.B, 64) >> r.a % 64,
        "v_lshl_add_u64 v[0:1], v[2:3], v4, v[6:7]": lambda r: (r.A << r.b % 8 * (r.b % 8 < 5)) + r.C,
        "v_mad_u64_u32 v[0:1], vcc, v2, v4, v[6:7]": lambda r: r.a * r.b + r.C,
        "v_mad_i64_i32 v[0:1], vcc, v2, v4, v[6:7]": lambda r: i(r.a) * i(r.b) + r.C,
        "v_add_u16 v0, -3, v4": lambda r: lo(r.b - 3),
        "v_add_u16 v0, v2, v4 clamp": lambda r: min(lo(r.a) + lo(r.b), 0xFFFF),
        "v_subrev_u16 v0, v2, v4 clamp": lambda r: max(lo(r.b) - lo(r.a), 0),
        "v_lshlrev_b16 v0, v2, v4": lambda r: lo(r.b << r.a % 16),
        "v_lshrrev_b16 v0, v2, v4": lambda r: lo(r.b) >> r.a % 16,
        "v_ashrrev_i16 v0, v2, v4": lambda r: lo(i16(r.b) >> r.a % 16),
        "v_min_i16 v0, v2, v4": lambda r: lo(min(i16(r.a), i16(r.b))),
        "v_mad_legacy_u16 v0, v2, v4, v6": lambda r: lo(r.a * r.b + r.c),
        "v_mad_u16 v0, v2, v4, v6": lambda r: pack(r.a * r.b + r.c, hi(r.d)),
        "v_mad_i16 v0, v2, v4, v6 op_sel:[1,0,1,1]": lambda r: pack(r.d, hi(r.a) * r.b + hi(r.c)),
        "v_mad_u32_u16 v0, v2, v4, v6 op_sel:[1,0,0,0]": lambda r: hi(r.a) * lo(r.b) + r.c,
        "v_mad_i32_i16 v0, v2, v4, v6": lambda r: i16(r.a) * i16(r.b) + r.c,
        "v_bitop3_b16 v0, v2, v4, v6 bitop3:0x6c": lambda r: pack(r.a & r.c ^ r.b, hi(r.d)),
        "v_pk_add_u16 v0, v2, -1 op_sel_hi:[1,0]": lambda r: pack(r.a - 1, hi(r.a) - 1),
        "v_pk_add_u16 v0, v2, 1": lambda r: pack(r.a + 1, hi(r.a)),
        "v_pk_sub_u16 v0, v2, v4 clamp": lambda r: pack(max(lo(r.a) - lo(r.b), 0), max(hi(r.a) - hi(r.b), 0)),
        "v_pk_lshrrev_b16 v0, v2, v4": lambda r: pack(lo(r.b) >> r.a % 16, hi(r.b) >> hi(r.a) % 16),
        "v_pk_mad_u16 v0, v2, v4, v6 op_sel:[1,0,0] op_sel_hi:[0,1,1]": lambda r: pack(
            hi(r.a) * r.b + r.c, r.a * hi(r.b) + hi(r.c)
        ),
        f"v_add_u32_sdwa v0, v2, sext(v4) {PAD} src0_sel:BYTE_2 src1_sel:WORD_1": lambda r: (
            u(r.a >> 16, 8) + i16(hi(r.b))
        ),
        f"v_lshlrev_b32_sdwa v0, 2, v4 dst_sel:WORD_1 {PAD} src1_sel:BYTE_3": lambda r: r.b >> 24 << 18,
        "v_mov_b32_sdwa v0, v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT": lambda r: i(r.a, 8) << 8,
        "v_mov_b32_sdwa v0, v2 dst_sel:BYTE_1": lambda r: r.d & ~0xFF00 | u(r.a, 8) << 8,
        f"v_max_u16_sdwa v0, sext(v2), v4 {PAD} src0_sel:BYTE_0": lambda r: max(lo(i(r.a, 8)), lo(r.b)),
        f"v_max_i16_sdwa v0, v2, v4 {PAD} src0_sel:WORD_1": lambda r: lo(max(i16(hi(r.a)), i16(r.b))),
        "v_cndmask_b32_sdwa v0, v2, v4, vcc src1_sel:WORD_1": lambda r: hi(r.b) if r.vcc else r.a,
    },
    "gfx1030": {
        "v_lshlrev_b16 v0, v2, v4": lambda r: pack(r.b << r.a % 16, hi(r.d)),
        "v_add_nc_u16 v0, v2, v4 op_sel:[1,0,1]": lambda r: pack(r.d, hi(r.a) + r.b),
        "v_sub_nc_i16 v0, v2, v4 clamp": lambda r: pack(clamp(i16(r.a) - i16(r.b), -32768, 32767), hi(r.d)),
        "v_add_nc_i16 v0, v2, v4 clamp": lambda r: pack(clamp(i16(r.a) + i16(r.b), -32768, 32767), hi(r.d)),
        "v_sub_nc_i32 v0, v2, v4": lambda r: r.a - r.b,
        "v_pk_mul_lo_u16 v0, 0x30005, v4": lambda r: pack(5 * r.b, 3 * hi(r.b)),
        "v_add_co_ci_u32 v0, null, v2, v4, s6": lambda r: r.a + r.b + r.c % 2,
    },
    "gfx1100": {
        "s_pack_hl_b32_b16 s0, s2, s4": lambda r: pack(hi(r.a), r.b),
        "v_mov_b16 v0.h, s2": lambda r: pack(r.d, r.a),
        "v_sub_nc_u16 v0.h, v2.l, v4.h": lambda r: pack(r.d, r.a - hi(r.b)),
        "v_sub_nc_u16 v0.l, v2.h, v4.l op_sel:[1,0,0]": lambda r: pack(hi(r.a) - r.b, hi(r.d)),
        "v_and_b16 v0, 0xff00, v4": lambda r: pack(r.b & 0xFF00, hi(r.d)),
        "v_cndmask_b16 v0.l, v2.h, 3, s6": lambda r: pack(3 if r.c % 2 else hi(r.a), hi(r.d)),
        "v_swap_b16 v0.l, v0.h": lambda r: pack(hi(r.d), r.d),
        "v_cvt_i32_i16 v0, v2.h": lambda r: i16(hi(r.a)),
        "v_alignbit_b32 v0, v2, v4, v6.h": lambda r: (r.a << 32 | r.b) >> hi(r.c) % 32,
        "v_maxmin_u32 v0, v2, v4, v6": lambda r: min(max(r.a, r.b), r.c),
        "v_minmax_i32 v0, v2, v4, v6": lambda r: max(min(i(r.a), i(r.b)), i(r.c)),
    },
    "gfx1250": {
        "s_add_nc_u64 s[0:1], s[2:3], 0x123456789": lambda r: r.A + 0x123456789,
        "s_sub_nc_u64 s[0:1], s[2:3], s[4:5]": lambda r: r.A - r.B,
        "v_add_nc_u64 v[0:1], v[2:3], v[4:5]": lambda r: r.A + r.B,
        "v_mul_u64 v[0:1], v[2:3], v[4:5]": lambda r: r.A * r.B,
        "v_mad_u32 v0, v2, v4, v6": lambda r: r.a * r.b + r.c,
        "v_mad_nc_u64_u32 v[0:1], v2, v4, v[6:7]": lambda r: r.a * r.b + r.C,
        "v_mad_nc_i64_i32 v[0:1], v2, v4, v[6:7]": lambda r: i(r.a) * i(r.b) + r.C,
        "v_lshlrev_b64 v[0:1], 3, v[4:5]": lambda r: 8 * r.B,
        "v_min_u64 v[0:1], v[2:3], v[4:5]": lambda r: min(r.A, r.B),
        "v_max_i64 v[0:1], v[2:3], v[4:5]": lambda r: max(i(r.A, 64), i(r.B, 64)),
        "v_add_min_u32 v0, v2, v4, v6": lambda r: min(r.a + r.b, r.c),
        "v_add_max_i32 v0, v2, v4, v6": lambda r: clamp(i(r.a) + i(r.b), i(r.c), 2**31 - 1),
        "v_dual_mov_b32 v1, v3 :: v_dual_bitop2_b32 v0, v2, v4 bitop3:0x14": lambda r: r.a ^ r.b,
        "v_dual_mov_b32 v1, v3 :: v_dual_bitop2_b32 v0, v2, v4 bitop3:0x54": lambda r: r.a | r.b,
        "v_dual_sub_nc_u32 v0, v2, v4 :: v_dual_bitop2_b32 v1, v3, v5 bitop3:0x54": lambda r: r.a - r.b,
        "v_dual_mov_b32 v1, v3 :: v_dual_max_i32 v0, v2, v4": lambda r: max(i(r.a), i(r.b)),
    },
}


@pytest.mark.parametrize(("gpu", "line"), [(gpu, line) for gpu in RESULTS for line in RESULTS[gpu]])
def test_results(gpu, line):
    file = line[0] + "gpr"
    result = f"{file}0_{file}1" if "[" in line.split()[1] else f"{file}0"
    assert_computes(gpu, line, **{result: RESULTS[gpu][line]})


@pytest.mark.parametrize(
    ("line", "total"),
    [
        ("v_add_co_u32 v0, vcc, v2, v4", lambda r: r.a + r.b),
        ("v_sub_co_u32 v0, vcc, v2, v4", lambda r: r.a - r.b),
        ("v_subrev_co_u32 v0, vcc, v2, v4", lambda r: r.b - r.a),
        ("v_addc_co_u32 v0, vcc, v2, v4, vcc", lambda r: r.a + r.b + r.vcc),
        ("v_subb_co_u32 v0, vcc, v2, v4, s[6:7]", lambda r: r.a - r.b - r.c % 2),
        ("v_subbrev_co_u32 v0, vcc, v2, v4, vcc", lambda r: r.b - r.a - r.vcc),
    ],
)
def test_carries(line, total):
    assert_computes("gfx900", line, vgpr0=total, vcc_lo=lambda r: total(r) != u(total(r)))


@pytest.mark.parametrize("relation", ["lt", "le", "eq", "ne", "ge", "gt"])
@pytest.mark.parametrize("number_type", ["u16", "i16", "u32", "i32", "u64", "i64"])
def test_comparisons(relation, number_type):
    bits, read = int(number_type[1:]), u if number_type[0] == "u" else i
    line = f"v_cmp_{relation}_{number_type} vcc, " + ("v[2:3], v[4:5]" if bits == 64 else "v2, v4")
    compare = getattr(operator, relation)
    assert_computes("gfx900", line, vcc_lo=lambda r: compare(read(r.A, bits), read(r.B, bits)))


@pytest.mark.parametrize(
    ("name", "new"),
    [
        ("nand_saveexec", lambda r: ~(r.A & r.exec)),
        ("nor_saveexec", lambda r: ~(r.A | r.exec)),
        ("xnor_saveexec", lambda r: ~(r.A ^ r.exec)),
        ("andn1_wrexec", lambda r: ~r.A & r.exec),
        ("andn2_wrexec", lambda r: r.A & ~r.exec),
    ],
)
def test_changes_of_exec(name, new):
    saved = new if "wrexec" in name else lambda r: r.exec
    assert_computes(
        "gfx900", f"s_{name}_b64 s[0:1], s[2:3]", exec=new, sgpr0_sgpr1=saved, scc=nonzero(new, 64)[1]
    )


def test_every_truth_table():
    r = Registers(random.Random(0))
    r.held |= {key("vgpr2"): 0xF0, key("vgpr4"): 0xCC, key("vgpr6"): 0xAA}
    for table in range(256):
        results = results_of("gfx950", f"v_bitop3_b32 v0, v2, v4, v6 bitop3:{table}")
        assert u(r.evaluate(results[key("vgpr0")]), 8) == table


def test_a_swap_reads_both_registers_first():
    assert_computes("gfx900", "v_swap_b32 v0, v2", vgpr0=lambda r: r.a, vgpr2=lambda r: r.d)


def test_both_words_of_the_lds_aperture_are_registers():
    results = results_of("gfx942", "s_mov_b64 s[0:1], src_shared_base")
    words = [(results[half].operation, results[half].value - key("src_shared_base")) for half in range(2)]
    assert words == [(op.REGISTER, 0), (op.REGISTER, 1)]


@pytest.mark.parametrize(
    ("line", "register"),
    [
        ("s_max_u32 s0, s2, s4", "scc"),
        ("s_ashr_i64 s[0:1], 0x80000000, s4", "sgpr1"),
        ("s_mov_b64 s[0:1], src_shared_limit", "sgpr0"),
        ("v_pk_add_u16 v0, v2, -1", "vgpr0"),
        ("v_add_u16 v0, 1.0, v2", "vgpr0"),
        ("v_mad_u32_u24 v0, v2, v4, v6 clamp", "vgpr0"),
        ("v_cndmask_b32 v0, -v2, v4, vcc", "vgpr0"),
        ("v_mov_b32 v0, v2 row_shr:1", "vgpr0"),
    ],
)
def test_what_is_in_doubt_has_no_formula(line, register):
    assert key(register) not in results_of("gfx900", line)
