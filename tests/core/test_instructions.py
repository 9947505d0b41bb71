"""Opcodes, and the instructions and functions that are made of them."""

import pytest

from wavefence.ir.instruction import Site, build, bundle_kind
from wavefence.ir.operand import ABSENT, define, use
from wavefence.isa import kinds
from wavefence.isa.opcodes import find_opcode, opcode
from wavefence.isa.registers import EXEC, VCC, named
from wavefence.isa.tables import Table
from wavefence.isa.target import get_target


@pytest.mark.parametrize("name", ["gpus", "features", "special_registers", "register_masks", "schedules"])
def test_a_table_finds_each_of_its_rows_and_no_other(name):
    table = Table(name)
    rows = table.rows()
    for key, fields in rows.items():
        assert table.find(key) == fields.split("\t")
        assert (table.find(key[:-1]) is not None) == (key[:-1] in rows)
    assert table.find("~") is None


def test_the_opcode_table_is_in_the_order_that_the_search_needs():
    names = list(Table("opcodes").rows())
    assert names == sorted(names)
    assert all(opcode(name).name == name for name in [names[0], *names[::500], names[-1]])
    assert find_opcode("V_NO_SUCH") is None


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("V_RCP_F32_e32", kinds.VALU | kinds.TRANS | kinds.VOP1, kinds.SALU),
        ("S_LOAD_DWORD_IMM", kinds.SMEM | kinds.LOADS | kinds.LGKM_CNT, kinds.STORES | kinds.SALU),
        ("GLOBAL_STORE_DWORD", kinds.FLAT | kinds.FLAT_GLOBAL | kinds.STORES, kinds.LOADS),
        ("GLOBAL_ATOMIC_ADD_RTN", kinds.ATOMIC_RETURN | kinds.ACCESSES_MEMORY, kinds.ATOMIC_NO_RETURN),
        ("GLOBAL_LOAD_LDS_DWORD", kinds.VALU | kinds.FLAT, kinds.DS),
        ("S_CBRANCH_SCC1", kinds.BRANCH | kinds.TERMINATOR, kinds.NO_FALLTHROUGH),
        ("S_ENDPGM", kinds.RETURN | kinds.NO_FALLTHROUGH, kinds.CALL),
        ("IMPLICIT_DEF", kinds.META, kinds.VALU),
        ("INLINEASM", kinds.INLINE_ASM, kinds.META),
    ],
)
def test_kinds(name, has, lacks):
    assert opcode(name).kind & (has | lacks) == has


def test_slots():
    code = opcode("V_FMAC_F32_e32")
    assert [(slot.name, slot.tied_to) for slot in code.slots] == [
        ("vdst", -1), ("src0", -1), ("src1", -1), ("src2", 0),
    ]  # fmt: skip
    assert (code.results, code.size) == (1, 4)
    assert opcode("S_LOAD_DWORDX4_IMM").slots[0].bits == 128
    assert opcode("S_LOAD_DWORDX4_IMM_ec").slots[0].early_clobber


def test_latencies_go_by_gpu():
    targets = [get_target("gfx1100"), get_target("gfx1250"), get_target("gfx1250", llvm_version=22)]
    assert [target.latencies(opcode("V_RCP_F32_e32")) for target in targets] == [[10], [8], [7]]


def test_a_built_instruction_has_its_implicit_operands():
    add = build("V_ADDC_U32_e32", define(named("vgpr0")), 1, use(named("vgpr1")))
    assert add.writes == named("vgpr0").units | VCC.units
    assert add.reads == named("vgpr1").units | VCC.units | EXEC.units
    assert add.operand("src0").value == 1
    assert add.operand("offset") is ABSENT


def test_a_changed_copy_leaves_the_original_and_forgets_its_spelling():
    nop = build("S_NOP", 1)
    nop.text, nop.notes = "S_NOP 1", ["mmra !1", "debug-location !7"]
    longer = nop.with_value("simm16", 4)
    assert (nop.operands[0].value, longer.operands[0].value, longer.text) == (1, 4, "")
    assert longer.note("mmra") == "!1"
    assert build("S_NOP", 0).located_like(nop).notes == ["debug-location !7"]


def test_a_bundle_has_the_kinds_of_its_members():
    sites = [Site(build("BUNDLE")), Site(build("V_NOP_e32"), bundled=True), Site(build("S_NOP", 0))]
    assert bundle_kind(sites, 0) & (kinds.BUNDLE | kinds.VALU | kinds.SALU) == kinds.BUNDLE | kinds.VALU
