"""Each instruction is analysed, is padding or is reported, in a source and in its object."""

import random

import pytest
from binary_files import assemble, bundle, function

import wavefence

LOAD = "global_load_dword v2, v[0:1], off\n"
USE = "v_add_u32 v3, v2, v2\n"
FAULTY = f"{LOAD}{USE}s_endpgm\n"
TARGET = '.amdgcn_target "amdgcn-amd-amdhsa--gfx942"\n'


@pytest.fixture(params=["flat", "expanded", "object"])
def check(request, llvm):
    def checked(source):
        if request.param == "object":
            report = wavefence.check(assemble(source))
        else:
            report = wavefence.check(
                (TARGET + source + ".if 1\n.endif\n" * (request.param == "expanded")).encode()
            )
        return [(each.rule, each.function or "") for each in report.findings], reasons(report)

    return checked


def reasons(report):
    return [each.reason for each in report.unchecked]


@pytest.mark.parametrize(
    "first",
    [
        "a: s_endpgm",
        "a: s_cbranch_scc0 .Lcold\n.Lback: s_endpgm\n.Lcold: s_branch .Lback",
        "a: s_endpgm\n.fill 16, 4, 0xbf800000",
        "a: s_endpgm\n.fill 3, 4, 0\n.Lend:",
        "a: s_endpgm\n.p2align 8",
        "a: s_endpgm\n.long 0xffffffff, 0x7e0002ff",
        function("a", "s_endpgm"),
    ],
)
def test_a_label_that_nothing_reaches_is_an_entry(check, first):
    assert check(f"{first}\nb: {FAULTY}") == ([("wait-vmcnt", "b")], [])


@pytest.mark.parametrize("label", ["", ".Lb:", "1:"])
def test_unreached_code_with_no_name_is_checked(check, label):
    assert check(f"a: s_endpgm\n{label}\n{FAULTY}") == ([("wait-vmcnt", "")], [])


def test_an_entry_brings_its_loads_to_shared_code(check):
    assert check(f"a: s_nop 0\n.Ltail: {USE}s_endpgm\nb: {LOAD}s_branch .Ltail\n") == (
        [("wait-vmcnt", "b")],
        [],
    )


@pytest.mark.parametrize("dead", ["s_branch .Ltail", "v_mov_b32 v9, 0"])
def test_dead_code_does_not_repeat_the_findings_of_the_code_that_it_joins(check, dead):
    assert check(f"a: s_branch .Ltail\n{dead}\n.Ltail: {FAULTY}") == ([("wait-vmcnt", "a")], [])


def test_a_subroutine_belongs_to_the_entry_below_it(check):
    source = f"a: s_endpgm\nsub: {USE}s_setpc_b64 s[30:31]\nb: {LOAD}s_call_b64 s[30:31], sub\ns_endpgm\n"
    assert check(source) == ([("wait-vmcnt", "b")], [])


def test_an_entry_that_jumps_to_a_loaded_address_is_reported(check):
    jump = "s_load_dwordx2 s[4:5], s[0:1], 0\ns_waitcnt lgkmcnt(0)\ns_setpc_b64 s[4:5]\n"
    assert check(f"a: s_branch a\nb: {jump}") == ([], ["cannot tell where this jump goes"])


@pytest.mark.parametrize(
    "data",
    [".long 0xffffffff, 1, 2", ".fill 9, 4, 0", ".type t,@object\nt: .long 0xffffffff\n.size t, 4"],
)
def test_data_that_nothing_reaches_is_no_code(check, data):
    assert check(f"a: s_endpgm\n{data}\n") == ([], [])


def test_code_runs_on_into_a_function_symbol_with_its_loads(check):
    assert check(f"k: {LOAD}.type m,@function\nm: {USE}s_endpgm\n") == ([("wait-vmcnt", "k")], [])


def test_a_function_ends_where_its_size_says(check):
    assert check(function("k", LOAD) + function("m", f"{USE}s_endpgm")) == ([], [])


def random_program(chance):
    """Each `v_mov_b32` has a number of its own."""
    labels = [chance.choice(["l", ".Ll"]) + str(number) for number in range(6)]
    lines = [f"v_mov_b32 v0, {1000 + number}" for number in range(14)]
    lines += [f"{chance.choice(['s_branch', 's_cbranch_scc0'])} {chance.choice(labels)}" for _ in range(4)]
    lines += chance.choices(["s_endpgm", "s_endpgm", "s_nop 0", ".p2align 4", "s_setpc_b64 s[8:9]"], k=7)
    lines += [f"s_call_b64 s[8:9], {chance.choice(labels)}"]
    for label in labels:
        declarations = ["", "", f".globl {label}", f".type {label},@function"] if label[0] == "l" else [""]
        lines.append(f"{chance.choice(declarations)}\n{label}:")
    chance.shuffle(lines)
    return "\n".join([*lines, "s_endpgm"])


def test_every_instruction_of_a_random_program_is_in_some_function(read):
    for seed in range(40):
        found = read(random_program(random.Random(seed)), unreached=True)
        instructions = [site.instruction for each in found for block in each.blocks for site in block.sites]
        moved = {each.operand("src0").value for each in instructions if each.opcode.name.startswith("V_MOV")}
        assert moved == set(range(1000, 1014)), seed


@pytest.mark.parametrize(
    "source", ["", ".rodata\n.long 1\n", ".fill 4, 4, 0xbf800000\n", f".macro m\n{FAULTY}.endm\n"]
)
def test_a_file_with_no_instruction_is_not_clean(check, source):
    assert check(source) == ([], ["this file has no instruction in it"])


@pytest.mark.parametrize("text", ["", "; nothing\nlabel:\n", "---\nname: f\nbody: |\n  bb.0:\n...\n"])
def test_neither_is_an_empty_source_or_empty_mir(text):
    assert reasons(wavefence.check(text.encode(), mcpu="gfx942")) == ["this file has no instruction in it"]


def test_a_library_may_have_a_code_object_with_only_data(llvm):
    library = bundle({"gfx942": assemble("s_endpgm"), "gfx906": assemble(".rodata\n.long 1", "gfx906")})
    assert reasons(wavefence.check(library)) == []
