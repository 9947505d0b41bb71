"""Random MIR that mixes every kind of counted operation, to hold wait insertion against llc."""

from wavefence.isa.target import get_target

SETTINGS = [
    ("gfx600", []),
    ("gfx700", ["-O0"]),
    ("gfx803", []),
    ("gfx900", ["-amdgpu-waitcnt-load-forcezero"]),
    ("gfx908", []),
    ("gfx90a", ["-mattr=+tgsplit"]),
    ("gfx950", []),
    ("gfx1010", ["-mattr=+precise-memory"]),
    ("gfx1030", []),
    ("gfx1100", []),
    ("gfx1151", ["-mattr=+wavefrontsize64"]),
    ("gfx1200", ["-amdgpu-waitcnt-forcezero"]),
    ("gfx1201", []),
    ("gfx1201", ["-amdgpu-expert-scheduling-mode"]),
    ("gfx1250", []),
    ("gfx1251", ["-amdgpu-expert-scheduling-mode", "-O0"]),
]

RESOURCE = "$sgpr8_sgpr9_sgpr10_sgpr11"
IMAGE = "$sgpr8_sgpr9_sgpr10_sgpr11_sgpr12_sgpr13_sgpr14_sgpr15"
FLAT = "0, 0, implicit $exec, implicit $flat_scr"
LDS = "implicit $m0, implicit $exec"
DMA_MEMORY = "(load (s32), addrspace 1), (store (s32), addrspace 3)"
SAMPLED = f"{IMAGE}, {RESOURCE}, 1, 0, 0, 0, 0, 0, 0, 0, 0, implicit $exec :: (load (s32), addrspace 8)"

# The generations that have it, a feature that it needs, and the line. <v> is a VGPR, <vv> a pair,
# <s> and <ss> likewise, and <n> a small number.
LINES = [
    (6, 12, "", "<v> = V_MOV_B32_e32 <v>, implicit $exec"),
    (6, 12, "", "<v> = V_XOR_B32_e32 <s>, <v>, implicit $exec"),
    (6, 12, "", "<v> = V_RCP_F32_e32 <v>, implicit $mode, implicit $exec"),
    (6, 12, "", "<s> = S_MOV_B32 <s>"),
    (6, 12, "", "$exec = S_MOV_B64 <ss>"),
    (6, 9, "", "$vcc = S_MOV_B64 <ss>"),
    (6, 9, "", "$vcc_lo = S_MOV_B32 <s>"),
    (6, 12, "", "<v> = IMPLICIT_DEF"),
    (6, 12, "", "<s> = S_LOAD_DWORD_IMM <ss>, 0, 0"),
    (6, 12, "", "<s> = S_LOAD_DWORD_IMM <ss>, 0, 0 :: (load (s32), addrspace 1)"),
    (8, 9, "", "S_STORE_DWORD_IMM $sgpr0, <ss>, 0, 0"),
    (6, 12, "", f"<v> = BUFFER_LOAD_DWORD_OFFEN <v>, {RESOURCE}, <s>, 0, 0, 0, implicit $exec"),
    (6, 12, "", f"<v> = BUFFER_LOAD_DWORD_OFFSET {RESOURCE}, <s>, 0, 0, 0, implicit $exec"),
    (6, 12, "", f"BUFFER_STORE_DWORD_OFFEN <v>, <v>, {RESOURCE}, <s>, 0, 0, 0, implicit $exec"),
    (6, 12, "", f"BUFFER_ATOMIC_ADD_OFFSET <v>, {RESOURCE}, <s>, 0, 0, implicit $exec"),
    (9, 10, "", f"BUFFER_LOAD_DWORD_LDS_OFFSET {RESOURCE}, <s>, 0, 0, 0, implicit $exec, implicit $m0"),
    (9, 10, "", f"GLOBAL_LOAD_LDS_DWORD <vv>, 0, 0, {LDS} :: {DMA_MEMORY}"),
    (9, 10, "", "S_WAITCNT_lds_direct"),
    (7, 12, "", f"<v> = FLAT_LOAD_DWORD <vv>, {FLAT}"),
    (7, 12, "", f"<v> = FLAT_LOAD_DWORD <vv>, {FLAT} :: (load (s32), addrspace 1)"),
    (7, 12, "", f"FLAT_STORE_DWORD <vv>, <v>, {FLAT} :: (store (s32))"),
    (9, 12, "", "<vv> = GLOBAL_LOAD_DWORDX2_SADDR <ss>, <v>, 0, 0, implicit $exec"),
    (9, 12, "", "GLOBAL_STORE_DWORD <vv>, <v>, 0, 0, implicit $exec :: (store (s32), addrspace 1)"),
    (9, 12, "", "$vgpr1 = GLOBAL_LOAD_SHORT_D16_HI <vv>, 0, 0, $vgpr1, implicit $exec"),
    (9, 12, "", f"SCRATCH_STORE_DWORD <v>, <v>, {FLAT}"),
    (6, 12, "", f"<v> = DS_READ_B32 <v>, 0, 0, {LDS} :: (load (s32), addrspace 3)"),
    (6, 12, "", f"<v> = DS_READ_B32 <v>, 0, 0, {LDS}"),
    (6, 12, "", f"DS_WRITE_B32 <v>, <v>, 0, 0, {LDS} :: (store (s32), addrspace 3)"),
    (6, 11, "gds", f"<v> = DS_ADD_RTN_U32 <v>, <v>, 0, 1, {LDS}"),
    (6, 11, "gds", f"<v> = DS_ORDERED_COUNT <v>, 0, {LDS}"),
    (6, 12, "image-insts", "EXP <n>, <v>, <v>, <v>, <v>, 0, 0, 15, implicit $exec"),
    (6, 12, "image-insts", "EXP 12, <v>, <v>, <v>, <v>, 0, 0, 15, implicit $exec"),
    (10, 11, "", f"<v> = IMAGE_SAMPLE_V1_V1_gfx10 <v>, {SAMPLED}"),
    (12, 12, "image-insts", f"<v> = IMAGE_SAMPLE_V1_V1_gfx12 <v>, {SAMPLED}"),
    (11, 11, "", f"<v> = LDS_PARAM_LOAD 0, 0, 0, {LDS}"),
    (11, 12, "image-insts", f"<v> = V_INTERP_P10_F32_inreg {'0, <v>, ' * 3}0, 7, {LDS}, implicit $mode"),
    (11, 12, "true16", "$vgpr1_lo16 = V_MOV_B16_t16_e64 0, $vgpr2_hi16, 0, implicit $exec"),
    (6, 12, "", "S_SENDMSG 3, implicit $exec, implicit $m0"),
    (6, 11, "", "S_BARRIER"),
    (6, 9, "", "BUFFER_WBINVL1 implicit $exec"),
    (12, 12, "", "GLOBAL_INV 16, implicit $exec"),
    (12, 12, "", "GLOBAL_WB 16, implicit $exec"),
    (6, 12, "", "$sgpr30_sgpr31 = SI_CALL <ss>, 0, csr_amdgpu"),
    (6, 11, "", "S_WAITCNT <wait>"),
    (6, 11, "", "S_WAITCNT_soft <wait>"),
    (10, 11, "", "S_WAITCNT_VSCNT<soft> undef $sgpr_null, <n>"),
    (12, 12, "", "S_WAIT_LOADCNT<soft> <n>"),
    (12, 12, "", "S_WAIT_STORECNT<soft> <n>"),
    (12, 12, "", "S_WAIT_DSCNT<soft> <n>"),
    (12, 12, "", "S_WAIT_KMCNT<soft> <n>"),
    (12, 12, "", "S_WAIT_STORECNT_DSCNT <n>"),
    (12, 12, "", "S_WAITCNT_DEPCTR <depctr>"),
    (12, 12, "wait-xcnt", "S_WAIT_XCNT<soft> <n>"),
]  # fmt: skip


def _filled(line, draw):
    makers = {
        "<vv>": lambda: draw.choice(["$vgpr0_vgpr1", "$vgpr2_vgpr3", "$vgpr6_vgpr7"]),
        "<v>": lambda: f"$vgpr{draw.choice([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 130])}",
        "<ss>": lambda: draw.choice(["$sgpr0_sgpr1", "$sgpr2_sgpr3", "$sgpr16_sgpr17"]),
        "<s>": lambda: f"$sgpr{draw.randrange(8)}",
        "<n>": lambda: str(draw.randrange(3)),
        "<soft>": lambda: draw.choice(["", "_soft"]),
        "<wait>": lambda: str(draw.choice([0, 0x0F70, 0x0F71, 0x007F, 0x017F, 0x07F7, 0xFC07, 0xFC17])),
        "<depctr>": lambda: str(draw.choice([0x0F9F, 0x1F9F, 0xFF83, 0xFF9E])),
    }
    for hole, make in makers.items():
        while hole in line:
            line = line.replace(hole, make(), 1)
    return line


def _function(name, draw, target):
    fitting = [
        line
        for first, last, feature, line in LINES
        if first <= target.generation <= last and (not feature or target.has(feature))
    ]
    # A few kinds at a time, so that queues grow long enough to matter.
    lines = draw.sample(fitting, draw.randint(3, 12)) + fitting[:2]
    is_entry = draw.random() < 0.7
    count = draw.randint(1, 6)
    body = []
    for block in range(count):
        body.append(f"bb.{block}:")
        body += ["  " + _filled(draw.choice(lines), draw) for _ in range(draw.choice([0, 2, 5, 9, 25]))]
        target_block = f"%bb.{draw.randrange(1, count)}" if count > 1 else ""
        if block == count - 1:
            body.append("  S_ENDPGM 0" if is_entry else "  SI_RETURN")
        elif draw.random() < 0.6:
            condition = draw.choice(["SCC1 {}, implicit $scc", "VCCZ {}, implicit $vcc"])
            body.append("  S_CBRANCH_" + condition.format(target_block))
    text = "".join(f"  {line}\n" for line in body)
    info = f"machineFunctionInfo:\n  isEntryFunction: {str(is_entry).lower()}"
    return f"---\nname: {name}\n{info}\nbody: |\n{text}...\n"


def random_file(draw, gpu, functions):
    return "".join(_function(f"f{number}", draw, get_target(gpu)) for number in range(functions))
