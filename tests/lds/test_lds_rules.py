"""Each faulty kernel has a correct twin, which differs in the part between braces: {faulty/correct}."""

import re
from functools import partial

import marked_kernels
import pytest
from marked_kernels import kernel

import wavefence

# These fragments leave out the barriers that do not bear on a wait, so many of them race too.
faults = partial(marked_kernels.faults, ignore=["race"])
assert_as_marked = partial(marked_kernels.assert_as_marked, ignore=["race"])

START = "v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x100, v1 | s_nop 1 | v_readfirstlane_b32 s8, v1 | s_nop 4\n"
START_1250 = "global_wb | v_nop | v_lshlrev_b32 v1, 2, v0 | v_xor_b32 v2, 0x80, v1\n"
DMA = "s_nop 0 | buffer_load_dword v1, s[4:7], 0 offen lds"
GLOBAL_DMA = "s_nop 0 | global_load_lds_dword v1, s[4:5]"
AT_BARRIER = "; error lds-barrier"
AT_ACCESS = "; error lds-dma"
AT_REUSE = "; error lds-reuse"
AT_COPY = "; error lds-copy"
ASYNC_STORE = "global_store_async_from_lds_b32 v1, v1, s[4:5]"
DOUBT = "; warning lds-undecided"
NEXT_TRIP = "s_sub_u32 s12, s12, 1 | s_cmp_lg_u32 s12, 0 | s_cbranch_scc1 .Lloop"

TWINS = {
    "write, barrier, read": ("gfx942", f"""
        ds_write_b32 v1, v0 | {{/s_waitcnt lgkmcnt(0)}} | s_barrier {AT_BARRIER}
        ds_read_b32 v3, v2"""),
    "a count that leaves the write": ("gfx90a", f"""
        ds_write_b32 v1, v0 | ds_write_b32 v1, v0 offset:4096 | s_waitcnt lgkmcnt({{2/1}})
        s_barrier {AT_BARRIER}
        ds_read_b32 v3, v2"""),
    "a scalar load does not count as younger": ("gfx90a", f"""
        ds_write_b32 v1, v0 | s_load_dword s9, s[0:1], 0 | s_waitcnt lgkmcnt({{1/0}})
        s_barrier {AT_BARRIER}
        ds_read_b32 v3, v2"""),
    "the second half of a write2": ("gfx942", f"""
        ds_write2st64_b32 v1, v0, v0 offset0:16 offset1:{{0/32}}
        s_barrier {AT_BARRIER}
        ds_read_b32 v3, v2"""),
    "an atomic": ("gfx942", f"""
        v_mov_b32 v4, 0 | ds_add_u32 v4, v0 | s_barrier {AT_BARRIER}
        {{ds_read_b32 v3, v4/ds_add_u32 v4, v0}}"""),
    "over a loop's back edge": ("gfx1100", f"""
        .Lloop: | s_barrier {AT_BARRIER}
        v_xor_b32 v2, 0x80, v1 | ds_load_b32 v3, v2 | s_waitcnt lgkmcnt(0) | s_barrier
        ds_store_b32 v1, v3 | {{/s_waitcnt lgkmcnt(0)}} | {NEXT_TRIP}"""),
    "one lane writes for all": ("gfx942", f"""
        v_mov_b32 v4, 0 | v_cmp_eq_u32 vcc, 0, v0 | s_and_saveexec_b64 s[10:11], vcc
        s_cbranch_execz .La | ds_write_b32 v1, v0 | .La: | s_or_b64 exec, exec, s[10:11]
        s_barrier {AT_BARRIER}
        ds_read_b32 v3, v4 offset:{{0/4}}"""),
    "one wave writes and another reads": ("gfx942", f"""
        s_cmp_eq_u32 s8, 0 | s_cbranch_scc0 .La | ds_write_b32 v1, v0 | {{/s_waitcnt lgkmcnt(0)}}
        .La: | s_barrier {AT_BARRIER}
        s_cbranch_scc1 .Lb | ds_read_b32 v3, v2 | .Lb:"""),
    "a wait that is skipped with the write": ("gfx942", f"""
        s_cmp_eq_u32 s12, 0 | s_cbranch_scc1 .La | ds_write_b32 v1, v0
        .La: | s_cmp_eq_u32 s{{13/12}}, 0 | s_cbranch_scc1 .Lb | s_waitcnt lgkmcnt(0)
        .Lb: | s_barrier {AT_BARRIER}
        ds_read_b32 v3, v2"""),
    "a split barrier": ("gfx1201", f"""
        v_xor_b32 v2, 0x80, v1 | ds_store_b32 v1, v0 | {{/s_wait_dscnt 0}}
        s_barrier_signal -1 {AT_BARRIER}
        s_wait_dscnt 0 | s_barrier_wait -1 | ds_load_b32 v3, v2"""),
    "read, barrier, write": ("gfx942", f"""
        ds_read_b32 v3, v2 | {{/s_waitcnt lgkmcnt(0)}} | s_barrier {AT_REUSE}
        ds_write_b32 v1, v0"""),
    "a read of a wave's own bytes": ("gfx942", f"""
        ds_read_b32 v3, v{{2/1}} | s_barrier {AT_REUSE}
        ds_write_b32 v1, v0"""),
    "a read of the buffer that DMA fills next": ("gfx950", f"""
        s_mov_b32 s9, s8
        .Lloop: | s_waitcnt vmcnt(0) lgkmcnt({{2/1}}) | s_barrier {AT_REUSE}
        s_xor_b32 m0, s9, 0x1000 | {DMA} | ds_read_b32 v3, v2 | ds_read_b32 v4, v2 offset:16384
        s_xor_b32 s9, s9, 0x1000 | v_xor_b32 v2, 0x1000, v2 | {NEXT_TRIP}"""),
    "a read that an asynchronous copy overwrites": ("gfx1250", f"""
        ds_load_b32 v3, v2 | s_wait_{{asynccnt/dscnt}} 0 | s_barrier_signal -1 {AT_REUSE}
        s_barrier_wait -1 | global_load_async_to_lds_b32 v1, v1, s[4:5]"""),
    "a read that the wave's own copy overtakes": ("gfx1250", f"""
        ds_load_b32 v3, v1 | ds_load_b32 v4, v1 offset:4096 | s_wait_dscnt {{2/1}}
        global_load_async_to_lds_b32 v1, v1, s[4:5] {AT_COPY}"""),
    "a write that a copy overtakes": ("gfx1250", f"""
        ds_store_b32 v1, v0 offset:{{0/4096}} | global_load_async_to_lds_b32 v1, v1, s[4:5] {AT_COPY}"""),
    "a write that an asynchronous store overtakes": ("gfx1250", f"""
        {{ds_store_b32 v1, v0/ds_load_b32 v3, v1}} | {ASYNC_STORE} {AT_COPY}"""),
    "a write over what an asynchronous store reads": ("gfx1250", f"""
        {ASYNC_STORE} | {{ds_store_b32 v1, v0/ds_load_b32 v3, v1}} {AT_COPY}"""),
    "a copy over what an asynchronous store reads": ("gfx1250", f"""
        {ASYNC_STORE} | {ASYNC_STORE} offset:4096 | s_wait_asynccnt {{2/1}}
        global_load_async_to_lds_b32 v1, v1, s[6:7] {AT_COPY}"""),
    "an asynchronous store at a barrier": ("gfx1250", f"""
        {ASYNC_STORE} | s_wait_{{dscnt/asynccnt}} 0 | s_barrier_signal -1 {AT_REUSE}
        s_barrier_wait -1 | ds_store_b32 v2, v0"""),
    "a wait only after the barrier": ("gfx950", f"""
        s_mov_b32 m0, s8 | {DMA} | {{/s_waitcnt vmcnt(0)}} | s_barrier {AT_BARRIER}
        s_waitcnt vmcnt(0) | ds_read_b32 v3, v2"""),
    "DMA and its read": ("gfx942", f"""
        s_mov_b32 m0, s8 | {GLOBAL_DMA} | s_waitcnt {{lgkmcnt/vmcnt}}(0) | ds_read_b32 v3, v1 {AT_ACCESS}"""),
    "DMA and a write": ("gfx90a", f"""
        s_mov_b32 m0, s8 | {DMA} | ds_write_b32 v1, v0 offset:{{0/4096}} {AT_ACCESS}"""),
    "DMA to another buffer": ("gfx1030", f"""
        s_movk_i32 m0, {{0/0x400}} | {DMA} | ds_read_b32 v3, v1 {AT_ACCESS}"""),
    "the offset moves the DMA": ("gfx942", f"""
        s_mov_b32 m0, s8 | {GLOBAL_DMA} offset:2048 | ds_read_b32 v3, v1 offset:{{2048/0}} {AT_ACCESS}"""),
    "wide DMA": ("gfx950", f"""
        s_lshl_b32 m0, s8, 2 | s_nop 0 | global_load_lds_dwordx4 v1, s[4:5]
        v_lshlrev_b32 v4, 4, v0 | ds_read_b32 v3, v4 offset:{{12/8192}} {AT_ACCESS}"""),
    "the younger of two DMAs": ("gfx942", f"""
        s_mov_b32 m0, s8 | {DMA} | s_add_u32 m0, s8, 0x1000 | {DMA} | s_waitcnt vmcnt(1)
        ds_read_b32 v3, v1 offset:{{4096/0}} {AT_ACCESS}"""),
    "a store counts before gfx10 only": ("gfx1030", f"""
        s_mov_b32 m0, s8 | {DMA} | {{global_store_dword v1, v0/global_load_dword v5, v1}}, s[2:3]
        s_waitcnt vmcnt(1) | ds_read_b32 v3, v1 {AT_ACCESS}"""),
    "a base that is an argument": ("gfx942", f"""
        s_load_dword s9, s[0:1], 0 | s_waitcnt lgkmcnt(0) | s_add_u32 m0, s8, s9 | {DMA}
        v_add_u32 v4, s9, v1 | ds_read_b32 v3, v4 offset:{{0/4096}} {AT_ACCESS}"""),
    "an index of limited range": ("gfx942", f"""
        s_add_u32 m0, s8, 0x1000 | {DMA} | v_cvt_f32_u32 v9, v0 | v_and_b32 v4, {{0x1ffc/0xffc}}, v9
        ds_read_b32 v3, v4 {DOUBT}"""),
    "double buffering": ("gfx950", f"""
        s_add_u32 s9, s8, 0x1000
        .Lloop: | s_mov_b32 m0, s9 | {DMA} | s_waitcnt vmcnt({{2/1}}) | s_barrier {AT_BARRIER}
        ds_read_b32 v3, v2 | s_xor_b32 s9, s9, 0x1000 | v_xor_b32 v2, 0x1000, v2
        s_waitcnt lgkmcnt(0) | s_barrier | {NEXT_TRIP}"""),
    "a ring of three that a select wraps": ("gfx950", f"""
        s_mov_b32 s9, 0
        .Lloop: | v_lshl_add_u32 v4, s9, 12, v1 | s_add_u32 s9, s9, 1 | s_cmp_lt_u32 s9, 3
        s_cselect_b32 s9, s9, 0 | s_lshl_b32 s10, s9, 12 | s_add_u32 m0, s10, s8 | {DMA}
        s_waitcnt vmcnt({{2/1}}) | ds_read_b32 v3, v4 {AT_ACCESS}
        s_waitcnt lgkmcnt(0) | {NEXT_TRIP}"""),
    "buffers chosen by a counter's low bit": ("gfx950", f"""
        s_mov_b32 s9, 0
        .Lloop: | s_and_b32 s10, s9, 1 | v_lshl_add_u32 v4, s10, 12, v1 | s_add_u32 s9, s9, 1
        s_and_b32 s10, s9, 1 | s_lshl_b32 s10, s10, 12 | s_add_u32 m0, s10, s8 | {DMA}
        s_waitcnt vmcnt({{2/1}}) | ds_read_b32 v3, v4 {AT_ACCESS}
        s_waitcnt lgkmcnt(0) | s_cmp_lt_u32 s9, s12 | s_cbranch_scc1 .Lloop"""),
    "an asynchronous copy": ("gfx1250", f"""
        global_load_async_to_lds_b32 v1, v1, s[4:5] | s_wait_{{loadcnt/asynccnt}} 0
        ds_load_b32 v3, v1 {AT_ACCESS}"""),
    "an asynchronous store does not count as younger": ("gfx1250", f"""
        global_load_async_to_lds_b32 v1, v1, s[4:5]
        global_{{store_async_from/load_async_to}}_lds_b32 v1, v1, s[4:5] offset:4096
        s_wait_asynccnt 1 | ds_load_b32 v3, v1 {AT_ACCESS}"""),
    "a cache invalidate counts as younger": ("gfx942", f"""
        s_mov_b32 m0, s8 | {DMA} | s_nop 0 | buffer_inv | s_waitcnt vmcnt({{2/1}})
        ds_read_b32 v3, v1 {AT_ACCESS}"""),
    "an asynchronous copy at a barrier": ("gfx1250", f"""
        global_load_async_to_lds_b32 v1, v1, s[4:5] offset:{{0/2048}}
        s_barrier_signal -1 {AT_BARRIER}
        s_barrier_wait -1 | ds_load_b32 v3, v2"""),
    "a tile of unknown place": ("gfx1250", f"""
        tensor_load_to_lds s[8:11], s[12:19] | {{/s_wait_tensorcnt 0}} | ds_load_b32 v3, v1 {DOUBT}"""),
    "only a tensor store comes in order after a tensor load": ("gfx1250", f"""
        s_mov_b32 s9, 0 | s_mov_b32 s12, 0x20000 | s_mov_b32 s15, 0x100000 | s_mov_b32 s16, 8
        tensor_load_to_lds s[8:11], s[12:19]
        {{ds_load_b32 v3, v1/tensor_store_from_lds s[8:11], s[12:19]}} {AT_ACCESS}"""),
    "a tile of 16 by 8 words": ("gfx1250", f"""
        s_mov_b32 s9, 0 | s_mov_b32 s12, 0x20000 | s_mov_b32 s15, 0x100000 | s_mov_b32 s16, 8
        tensor_load_to_lds s[8:11], s[12:19] | ds_load_b32 v3, v1 offset:{{508/512}} {AT_ACCESS}"""),
}  # fmt: skip


def twin(name, is_faulty, work_items=0):
    gpu, body = TWINS[name]
    body = re.sub(r"\{(.*?)/(.*?)\}", r"\1" if is_faulty else r"\2", body)
    body = body if is_faulty else re.sub(r"; (error|warning) \S+", "", body)
    return kernel((START_1250 if gpu == "gfx1250" else START) + body, work_items), gpu


@pytest.mark.parametrize("is_faulty", [True, False], ids=["faulty", "correct"])
@pytest.mark.parametrize("work_items", [0, 256])
@pytest.mark.parametrize("name", TWINS)
def test_twins(name, work_items, is_faulty):
    assert_as_marked(*twin(name, is_faulty, work_items))


def test_a_read_of_unknown_bytes_at_a_barrier_is_undecided():
    body = "ds_read_b32 v4, v9 | s_barrier ; warning lds-undecided | ds_write_b32 v1, v0"
    assert_as_marked(kernel(START + body, 0), "gfx942")


def exchange(read, mark=""):
    return f"{START}ds_write_b32 v1, v0 | s_barrier {mark}\n{read}"


@pytest.mark.parametrize(
    ("read", "work_items", "mark"),
    [
        ("ds_read_b32 v3, v2", 64, ""),
        ("ds_read_b32 v3, v1", 256, ""),
        ("ds_read_b32 v3, v1", 0, DOUBT),
        ("ds_read_b32 v3, v1 offset:512", 128, ""),
        ("ds_read_b32 v3, v1 offset:512", 256, AT_BARRIER),
        ("ds_read_b32 v3, v1 offset:512", 0, DOUBT),
        ("ds_read_b32 v3, v1 offset:1024", 0, ""),
        ("ds_read_b32 v3, v1 offset:1024", 512, AT_BARRIER),
        ("v_bfe_u32 v4, v0, 10, 10 | ds_read_b32 v3, v4", 256, AT_BARRIER),
        ("s_waitcnt lgkmcnt(0) | s_barrier | ds_read_b32 v3, v2", 256, ""),
    ],
)
def test_the_size_of_the_group_decides_which_waves_there_are(read, work_items, mark):
    assert_as_marked(kernel(exchange(read, mark), work_items), "gfx942")


def test_all_that_is_undecided_is_one_warning():
    trip = f"s_mov_b32 m0, s20 | {DMA} | ds_read_b32 v3, v9 | ds_read_b32 v4, v9 offset:4"
    text = kernel(START + f"{trip} | s_waitcnt lgkmcnt(0)\n" * 5)
    (finding,) = faults(text, "gfx942")
    assert (finding.rule.startswith("lds"), finding.severity, finding.count) == (True, "warning", 5)
    assert wavefence.fix(text, "gfx942").text == text
    assert wavefence.fix(text, "gfx942", strict=True, ignore=["race"]).text.count("s_waitcnt vmcnt(0)") == 5


def test_a_doubt_hides_no_error():
    body = f"s_mov_b32 m0, s8 | {DMA} | ds_read_b32 v3, v9 {DOUBT}\nds_read_b32 v4, v1 {AT_ACCESS}"
    assert_as_marked(kernel(START + body), "gfx942")


def test_a_write_that_misses_two_barriers_is_one_finding():
    reads = "ds_read_b32 v3, v1 | ds_read_b32 v4, v2 | s_barrier | ds_read_b32 v5, v2"
    assert_as_marked(kernel(f"{START}s_mov_b32 m0, s8 | {DMA} | s_barrier {AT_BARRIER}\n{reads}"), "gfx942")


def test_a_run_of_accesses_to_what_dma_fills_is_one_finding():
    fills = "".join(f"s_add_u32 m0, s8, {1024 * n} | {DMA}\n" for n in range(3))
    reads = f"ds_read_b32 v3, v1 {AT_ACCESS}\nds_read_b32 v4, v1 offset:1024 | ds_read_b32 v5, v1 offset:2048"
    assert_as_marked(kernel(START + fills + reads), "gfx942")
    assert faults(kernel(START + fills + reads), "gfx942")[0].count == 3


def test_the_repair_leaves_younger_operations_in_flight():
    text, gpu = twin("double buffering", True)
    (finding,) = faults(text, gpu)
    assert finding.fix.endswith("to s_waitcnt vmcnt(1)")
    assert text.split("\n")[finding.producer.line - 1].endswith("lds")
    assert finding.path[0] == finding.producer and finding.path[-1].line == finding.line


def test_lanes_that_either_copy_or_fill_with_zeros_do_not_clash():
    body = f"""s_mov_b32 m0, s8 | v_cmp_lt_u32 vcc, s12, v0 | s_and_saveexec_b64 s[10:11], vcc | {DMA}
        s_andn2_b64 exec, s[10:11], vcc | ds_write_b32 v1, v0 | s_mov_b64 exec, s[10:11]"""
    assert_as_marked(kernel(START + body), "gfx942")


def test_llvm22_has_only_the_rule_for_a_waves_own_dma():
    assert faults(*twin("write, barrier, read", True), compat="llvm22") == []
    assert faults(*twin("read, barrier, write", True), compat="llvm22") == []
    assert [each.rule for each in faults(*twin("DMA and a write", True), compat="llvm22")] == ["lds-dma"]
