"""However a binary is damaged, reading it gives functions or an InputError, and nothing else."""

import pytest
from binary_files import assemble, bundle, compressed, function, functions, host_object, kernel
from hypothesis import given, settings
from hypothesis import strategies as st

from wavefence.errors import InputError

CALLS = """
    s_getpc_b64 s[4:5]
    s_add_u32 s4, s4, f@rel32@lo+4
    s_addc_u32 s5, s5, f@rel32@hi+12
    again: s_swappc_b64 s[30:31], s[4:5]
    s_call_b64 s[8:9], local
    s_cbranch_scc0 again
    s_endpgm
    local: v_movrels_b32 v0, v1
    s_setpc_b64 s[8:9]
"""
WRAPPERS = {
    "code object": lambda content: content,
    "bundle": lambda content: bundle({"gfx1030": content}),
    "zlib": lambda content: compressed(bundle({"gfx1030": content}), 1, "zlib"),
    "zstd": lambda content: compressed(bundle({"gfx1030": content})),
    "library": lambda content: host_object(bundle({"gfx1030": content})),
}
PATCHES = st.lists(
    st.tuples(st.randoms(use_true_random=True), st.binary(min_size=1, max_size=8) | st.just(b"\xff" * 8)),
    min_size=1,
    max_size=6,
)


@pytest.fixture(scope="module", params=WRAPPERS)
def sound(request):
    return WRAPPERS[request.param](
        assemble(kernel("k", CALLS) + function("f", "s_setpc_b64 s[30:31]"), "gfx1030")
    )


def assert_well_formed(code):
    assert [block.index for block in code.blocks] == list(range(len(code.blocks)))
    assert all(block.predecessors for block in code.blocks[1:])
    assert all(block in each.predecessors for block in code.blocks for each in block.successors)


def test_a_file_cut_off_anywhere_is_refused(sound):
    assert [each.name for each in functions(sound)] == ["k", "f"]
    for size in range(4, len(sound), 23):
        with pytest.raises(InputError, match=r"^test\.bin"):
            functions(sound[:size])


@settings(max_examples=100)
@given(patches=PATCHES)
def test_changed_bytes_never_crash_the_reader(sound, patches):
    content = bytearray(sound)
    for chance, patch in patches:
        start = chance.randrange(len(content) - len(patch))
        content[start : start + len(patch)] = patch
    try:
        found = functions(bytes(content))
    except InputError as error:
        assert error.file.startswith("test.bin")
    else:
        for code in found:
            assert_well_formed(code)


FLOW = [
    "s_branch {near}",
    "s_cbranch_scc1 {near}",
    "s_call_b64 s[{pair}], {near}",
    "s_setpc_b64 s[{pair}]",
    "s_swappc_b64 s[{pair}], s[4:5]",
    "s_getpc_b64 s[{pair}]",
    "s_add_u32 s4, s4, 8",
    "s_mov_b64 s[4:5], s[{pair}]",
    "s_cselect_b64 s[4:5], s[4:5], s[{pair}]",
    "s_setvskip s4, 0",
    "s_set_gpr_idx_on s4, 9",
    "v_mov_b32 v0, 0x1234",
    "s_endpgm",
    ".long 0xffffffff",
]
STEPS = st.tuples(st.sampled_from(FLOW), st.integers(-6, 6), st.sampled_from(["4:5", "6:7", "30:31"]))


@settings(max_examples=25)
@given(bodies=st.lists(st.lists(STEPS, min_size=1, max_size=16), min_size=4, max_size=8))
def test_any_tangle_of_jumps_gives_well_formed_functions(bodies):
    source = "".join(
        function(f"f{number}", "\n".join(form.format(near=near, pair=pair) for form, near, pair in body))
        for number, body in enumerate(bodies)
    )
    found = functions(assemble(source, "gfx900"))
    assert sum(not code.is_unreached for code in found) == len(bodies)
    for code in found:
        assert_well_formed(code)
