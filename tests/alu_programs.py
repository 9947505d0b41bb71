"""Random MIR functions full of ALU dependencies, for gfx11 and later."""

import random

from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE
from wavefence.ir.instruction import Site

_EXEC = "implicit $exec"
_FLOAT = "implicit $mode, implicit $exec"
_SCC = "implicit-def $scc"
_WMMA = "V_WMMA_F32_16X16X128_F8F6F4_f8_f8_w32_twoaddr"


def _vgprs(first, count):
    return "$" + "_".join(f"vgpr{number}" for number in range(first, first + count))


# {s} and {v} are 32-bit registers, {ss} and {vv} pairs, and {m} is a lane mask.
_PLAIN = [
    (6, "{any} = S_MOV_B32 {any}"),
    (4, "{s} = S_MOV_B32 1"),
    (3, f"{{s}} = S_ADD_U32 {{s}}, {{s}}, {_SCC}"),
    (3, f"{{ss}} = S_AND_B64 {{ss}}, {{ss}}, {_SCC}"),
    (1, "{s} = S_MUL_F32 {s}, {s}, implicit $mode"),
    (1, f"S_CMP_EQ_U32 {{s}}, 0, {_SCC}, implicit $vcc"),
    (1, "{s} = S_SENDMSG_RTN_B32 128"),
    (8, f"{{v}} = V_ADD_U32_e32 {{any}}, {{v}}, {_EXEC}"),
    (4, f"{{v}} = V_MOV_B32_e32 {{v}}, {_EXEC}, implicit {{s}}"),
    (2, f"{{v}} = V_ADD3_U32_e64 {{s}}, {{s}}, {{v}}, {_EXEC}"),
    (4, f"{{s}} = V_READFIRSTLANE_B32 {{v}}, {_EXEC}"),
    (1, "$vgpr1 = V_WRITELANE_B32 {s}, 0, $vgpr1"),
    (3, f"V_CMP_EQ_U32_e32 {{s}}, {{v}}, implicit-def $vcc, {_EXEC}"),
    (3, f"{{m}} = V_CMP_EQ_U32_e64 {{s}}, {{v}}, {_EXEC}"),
    (3, f"{{v}} = V_CNDMASK_B32_e32 {{v}}, {{v}}, implicit $vcc, {_EXEC}"),
    (3, f"{{v}} = V_CNDMASK_B32_e64 0, {{v}}, 0, {{v}}, {{m}}, {_EXEC}"),
    (2, f"{{v}}, {{m}} = V_ADDC_U32_e64 {{v}}, {{v}}, {{m}}, 0, {_EXEC}"),
    (1, f"{{v}} = V_ADDC_U32_e32 {{v}}, {{v}}, implicit-def $vcc, implicit $vcc, {_EXEC}"),
    (4, f"{{v}} = V_RCP_F32_e32 {{v}}, {_FLOAT}"),
    (1, f"{{vv}} = V_RCP_F64_e32 {{vv}}, {_FLOAT}"),
    (2, f"{{vv}} = V_FMA_F64_e64 0, {{ss}}, 0, {{vv}}, 0, {{vv}}, 0, 0, {_FLOAT}"),
    (1, f"{{v}} = V_MUL_LO_U32_e64 {{v}}, {{v}}, {_EXEC}"),
    (1, f"$vgpr0_{{half}} = V_MOV_B16_t16_e32 $vgpr0_{{half}}, {_EXEC}"),
    (1, f"V_NOP_e32 {_EXEC}"),
    (1, "S_NOP {small}"),
    (2, "S_WAITCNT_DEPCTR {depctr}"),
    (2, "{wait} {bit}"),
    (1, "{s} = S_LOAD_DWORD_IMM {ss}, 0, 0"),
    (1, f"{{v}} = GLOBAL_LOAD_DWORD_SADDR $sgpr2_sgpr3, {{v}}, 0, 0, {_EXEC}"),
    (1, f"{{v}} = FLAT_LOAD_DWORD {{vv}}, 0, 0, {_EXEC}, implicit $flat_scr"),
    (1, f"{{v}} = BUFFER_LOAD_DWORD_OFFSET $sgpr0_sgpr1_sgpr2_sgpr3, {{s}}, 0, 0, 0, {_EXEC}"),
    (1, "{v} = IMPLICIT_DEF"),
    (1, "{v} = COPY {v}"),
    (1, 'INLINEASM &"", 1'),
    (1, "$sgpr30_sgpr31 = SI_CALL {ss}, 0, csr_amdgpu"),
]
_GFX12 = [(2, f"{{s}} = V_S_RCP_F32_e64 0, {{s}}, 0, 0, {_FLOAT}")]
_GFX1250 = [
    (
        2,
        f"{_vgprs(0, 8)} = {_WMMA} {_vgprs(16, 16)}, {_vgprs(32, 16)}, 8, {_vgprs(0, 8)}, "
        f"{{small}}, {{small}}, 0, 0, {_EXEC}",
    )
]
_ENDINGS = ["S_ENDPGM 0", "S_SETPC_B64_return {ss}", "S_SETPC_B64 {ss}", "SI_RETURN_TO_EPILOG {v}"]
_BRANCHES = ["S_CBRANCH_SCC1 %bb.{to}, implicit $scc", "S_CBRANCH_VCCZ %bb.{to}, implicit $vcc"]
_ATTRIBUTES = [
    "noinline optnone",
    '"amdgpu-sgpr-hazard-boundary-cull"',
    '"amdgpu-sgpr-hazard-mem-wait-cull" "amdgpu-sgpr-hazard-mem-wait-cull-threshold"="2"',
]
_WAITS = [0xFF9E, 0xFF9D, 0xF19F, 0xF39F, 0x0F9F, 0xFFE3, 0xFFFF, 0]


class _Function:
    def __init__(self, chance, gpu, wave32):
        self.chance = chance
        self.wave32 = wave32
        self.blocks = chance.randint(1, 7)
        rows = _PLAIN + (_GFX12 if gpu.startswith("gfx12") else []) + (_GFX1250 if "125" in gpu else [])
        self.weights, self.forms = zip(*rows, strict=True)

    def __getitem__(self, hole):
        pairs = ["$sgpr0_sgpr1", "$sgpr2_sgpr3", "$vcc"] * 3 + ["$ttmp8_ttmp9"]
        singles = ["$sgpr0", "$sgpr1", "$sgpr2", "$sgpr3", "$vcc_lo"] * 3
        singles += ["$vcc_hi", "$sgpr4", "$ttmp9", "$sgpr_null"]
        choices = {
            "s": singles,
            "any": [*singles, "$m0", "$exec_lo", "$exec_hi", "$flat_scr_lo", "$src_scc"],
            "ss": pairs,
            "m": singles if self.wave32 else pairs,
            "v": [f"$vgpr{number}" for number in range(4)],
            "vv": [_vgprs(0, 2), _vgprs(2, 2)],
            "half": ["lo16", "hi16"],
            "small": range(4),
            "bit": [0, 0, 1],
            "depctr": _WAITS,
            "wait": ["S_WAIT_LOADCNT", "S_WAIT_SAMPLECNT"],
            "to": range(self.blocks),
        }
        return self.chance.choice(choices[hole])

    def instructions(self, most):
        forms = self.chance.choices(self.forms, self.weights, k=self.chance.randint(0, most))
        return [form.format_map(self) for form in forms]

    def group(self):
        roll = self.chance.random()
        if roll < 0.04:
            return [f"DS_NOP implicit $m0, {_EXEC}"] * self.chance.choice([3, 4, 7, 8])
        if roll < 0.1:
            add = f"$sgpr0 = S_ADD_U32 $sgpr0, target-flags(amdgpu-rel32-lo) @f0{{}}, {_SCC}"
            add = add.format(self.chance.choice(["", " + 4", " - 4", " - 12"]))
            return ["BUNDLE {", "$sgpr0_sgpr1 = S_GETPC_B64", *self.instructions(1), add, "}"]
        if roll < 0.2:
            head = self.chance.choice(["BUNDLE", "$sgpr0 = S_MOV_B32 0"])
            return [head + " {", "S_NOP 0", *self.instructions(3), "}"]
        return self.instructions(5)

    def body(self):
        lines = []
        for block in range(self.blocks):
            lines.append(f"bb.{block}:")
            for _ in range(self.chance.randint(0, 3)):
                lines += self.group()
            roll = self.chance.random()
            if block == self.blocks - 1 or roll < 0.08:
                lines.append(self.chance.choice(_ENDINGS).format_map(self))
            elif roll < 0.7:
                lines.append(self.chance.choice(_BRANCHES).format_map(self))
            elif roll < 0.85:
                lines.append("S_BRANCH %bb.{to}".format_map(self))
        return "".join(f"  {line}\n" for line in lines)


def random_mir(seed, functions, gpu, wave32):
    chance = random.Random(seed)
    ir = documents = ""
    for number in range(functions):
        attribute = chance.choice(_ATTRIBUTES) if chance.random() < 0.3 else ""
        convention = chance.choice(["amdgpu_cs", "amdgpu_cs", ""])
        ir += f"  define {convention} void @f{number}() {attribute} {{ ret void }}\n"
        documents += f"---\nname: f{number}\nbody: |\n{_Function(chance, gpu, wave32).body()}...\n"
    return f"--- |\n{ir}...\n{documents}"


def apply_edits(function, edits):
    """Make the edits in place. Sites that are not replaced stay the same objects."""

    def new(site, action):
        own = [edit for edit in edits if edit.site is site and edit.action == action]
        return [Site(each, 0, site.bundled) for edit in own for each in edit.instructions]

    replaced = {edit.site for edit in edits if edit.action == REPLACE}
    for block in function.blocks:
        old, block.sites = block.sites, []
        for site in old:
            kept = new(site, REPLACE) if site in replaced else [site]
            block.sites += new(site, INSERT_BEFORE) + kept + new(site, INSERT_AFTER)
