"""A kernel together with the functions that it calls."""

import subprocess

import pytest
from binary_files import function, kernel

from wavefence.checkers import repeats
from wavefence.formats.load import Unit, open_unit, units_of
from wavefence.formats.program import ReadOptions
from wavefence.isa import kinds

SOURCE = """
#define APART __attribute__((noinline))
#define SHARED __attribute__((address_space(3)))
static APART void put(SHARED int *p, int x) { *p = x; __builtin_amdgcn_s_barrier(); }
__attribute__((visibility("default"))) APART int twice(SHARED int *p, int x) {
  put(p, x); put(p + 1, x); return p[64];
}
static APART int relay(SHARED int *p, int x) { return twice(p + 2, x); }
APART void unused(SHARED int *p) { *p = 1; }
__attribute__((amdgpu_kernel)) void k(SHARED int *p, int *out, int n) {
  for (int i = 0; i < n; i++) out[i] = twice(p, i) + twice(p, n) + relay(p, i);
}
"""


def sites(code):
    return [site for block in code.blocks for site in block.sites]


def calls(code):
    return sum(site.instruction.kind & kinds.CALL != 0 for site in sites(code))


def count(code, prefix):
    return sum(site.instruction.opcode.name.startswith(prefix) for site in sites(code))


def address(name, pair=4):
    low, high = f"s{pair}", f"s{pair + 1}"
    sums = f"s_add_u32 {low}, {low}, {name}@rel32@lo+4\ns_addc_u32 {high}, {high}, {name}@rel32@hi+12\n"
    return f"s_getpc_b64 s[{pair}:{pair + 1}]\n{sums}"


def call(name):
    return address(name) + "s_swappc_b64 s[30:31], s[4:5]\n"


RETURN = "s_setpc_b64 s[30:31]\n"
RESTORE = "v_readlane_b32 s30, v40, 0\nv_readlane_b32 s31, v40, 1\n"


@pytest.mark.parametrize("gpu", ["gfx900", "gfx942", "gfx1100", "gfx1250"])
@pytest.mark.parametrize("form", ["source", "relocatable", "linked"])
def test_compiled_calls_are_followed(llvm, tmp_path, gpu, form):
    path = tmp_path / ("k.s" if form == "source" else "k.o")
    command = [llvm / "clang", "-x", "c", "-target", "amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-nogpulib", "-O2"]
    command += ["-fno-unroll-loops", "-fPIC", "-S" if form == "source" else "-c", "-o", path, "-"]
    subprocess.run(command, input=SOURCE.encode(), check=True)
    if form == "linked":
        subprocess.run([llvm / "ld.lld", "-shared", path, "-o", path], check=True)
    content = path.read_bytes()
    assert {"source": b"twice@gotpcrel", "relocatable": b".rela.text", "linked": b".got"}[
        form
    ] in content.lower()
    (unit,) = [Unit("k.s", content)] if form == "source" else units_of("k.o", content)
    found = {each.name: each for each in open_unit(unit, ReadOptions()).functions()}
    whole = found["k"].with_callees()
    assert (calls(found["k"]), calls(whole), whole.gaps, whole.is_entry) == (3, 0, [], True)
    stores = [site for site in sites(whole) if site.instruction.opcode.name.startswith("DS_WRITE")]
    (store,) = [site for site in sites(found["put"]) if site.instruction.kind & kinds.DS]
    assert [(site.line, site.address) for site in stores] == [(store.line, store.address)] * 6
    assert [count(whole, "S_ENDPGM")] == [1 for block in whole.blocks if not block.successors]
    assert {name for name in found if found[name].is_called} == {"put", "twice", "relay"}
    assert found["k"].with_callees() is whole
    assert found["twice"].with_callees() is found["twice"]


def test_calls_that_leave_the_file_stay(read):
    k, f = read(kernel("k", call("elsewhere") + "s_endpgm") + function("f", RETURN))
    assert k.with_callees() is k
    assert not f.is_called


def test_a_tail_call_out_of_the_file_comes_back_to_the_caller(read):
    leaves = "s_barrier\n" + address("elsewhere") + "s_setpc_b64 s[4:5]"
    k, _ = read(kernel("k", call("f") + "s_sleep 1\ns_endpgm") + function("f", leaves))
    whole = k.with_callees()
    assert (calls(whole), count(whole, "S_BARRIER"), count(whole, "S_SLEEP"), whole.gaps) == (1, 1, 1, [])


def test_a_recursive_call_stays(read):
    body = f"s_barrier\ns_cbranch_scc1 .Lout\n{call('f')}{RESTORE}.Lout:\n{RETURN}"
    k, _ = read(kernel("k", call("f") + "s_endpgm") + function("f", body))
    whole = k.with_callees()
    assert (calls(whole), count(whole, "S_BARRIER"), whole.gaps) == (1, 1, [])


def test_a_pointer_in_a_preserved_register_outlives_a_call(read):
    twice = address("f", 34) + "s_swappc_b64 s[30:31], s[34:35]\n" * 2 + "s_endpgm"
    body = "v_writelane_b32 v40, s34, 0\ns_mov_b32 s34, 0\ns_barrier\nv_readlane_b32 s34, v40, 0\n" + RETURN
    whole = read(kernel("k", twice) + function("f", body))[0].with_callees()
    assert (calls(whole), count(whole, "S_BARRIER")) == (0, 2)


def test_a_call_stays_if_a_later_trip_may_go_elsewhere(read):
    loop = ".Lloop:\ns_swappc_b64 s[30:31], s[34:35]\n"
    loop += "s_load_dwordx2 s[34:35], s[0:1], 0\ns_cbranch_scc1 .Lloop\n"
    k, f = read(kernel("k", address("f", 34) + loop + "s_endpgm") + function("f", RETURN))
    assert k.with_callees() is k
    assert not f.is_called


def test_growth_is_bounded(read):
    text = kernel("k", call("f0") + "s_endpgm") + function("f12", RETURN)
    for level in range(12):
        text += function(
            f"f{level}", "s_nop 0\n" * 2000 * (level == 11) + call(f"f{level + 1}") * 4 + RESTORE + RETURN
        )
    k = read(text)[0]
    assert k.with_callees() is k


def test_the_verdict_on_a_kernel_with_callees_is_not_kept_for_its_like(read):
    k, _ = read(kernel("k", call("f") + "s_endpgm") + function("f", RETURN))
    checked = k.context.get(repeats._Checked)
    before = len(checked.clean) + len(checked.faulty)
    repeats.check_binary_function(k, frozenset())
    assert len(checked.clean) + len(checked.faulty) == before
