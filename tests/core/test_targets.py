"""The GPU tables against LLVM's tools."""

import re
import subprocess

import pytest

from wavefence.errors import InputError
from wavefence.isa import delay_fields, wait_fields
from wavefence.isa.target import get_target, gpu_names, is_feature, is_in_llvm22

LLVM22_GPUS = [gpu for gpu in gpu_names() if is_in_llvm22(gpu)]

# An instruction for each feature, which llvm-mc takes just where the feature is on.
PROBES = {
    "16-bit-insts": "v_add_f16 v0, v1, v2",
    "add-no-carry-insts": "v_sub_i32 v0, v1, v2 clamp | v_sub_nc_i32 v0, v1, v2",
    "dl-insts": "v_xnor_b32 v0, v1, v2",
    "dot10-insts": "v_dot2_f32_f16 v0, v1, v2, v3",
    "dpp8": "v_mov_b32_dpp v0, v1 dpp8:[0,1,2,3,4,5,6,7]",
    "flat-global-insts": "global_load_dword v0, v[2:3], off",
    "gfx11-insts": "s_delay_alu 0",
    "gfx12-insts": "s_wait_kmcnt 0",
    "gfx1250-insts": "s_set_vgpr_msb 0",
    "gfx950-insts": "v_mfma_f32_16x16x32_f16 a[0:3], v[0:3], v[4:7], a[0:3]",
    "mai-insts": "v_accvgpr_read_b32 v0, a0",
    "permlane16-swap": "v_permlane16_swap_b32 v0, v1",
    "salu-float": "s_add_f32 s0, s1, s2",
    "scalar-stores": "s_dcache_wb",
    "sdwa": "v_mov_b32_sdwa v0, v1 dst_sel:BYTE_0",
    "wait-xcnt": "s_wait_xcnt 0",
}


def assemble(llvm, gpu, lines):
    """The first word of each line's encoding, or None where the GPU does not have it."""
    command = [llvm / "llvm-mc", "-triple=amdgcn", f"-mcpu={gpu}", "-show-encoding"]
    result = subprocess.run(command, input="\n".join(lines) + "\n", text=True, capture_output=True)
    refused = {int(number) - 1 for number in re.findall(r"<stdin>:(\d+):\d+: error", result.stderr)}
    encodings = iter(re.findall(r"encoding: \[(0x..),(0x..)", result.stdout))
    words = [None if number in refused else next(encodings) for number in range(len(lines))]
    return [word and int(word[1], 16) << 8 | int(word[0], 16) for word in words]


@pytest.fixture(scope="module")
def llc_help(llvm):
    command = [llvm / "llc", "-mtriple=amdgcn", "-mcpu=help"]
    cpus, _, features = subprocess.run(command, text=True, capture_output=True).stderr.partition(
        "features for"
    )
    return [re.findall(r"^  (\S+) +- ", part, re.MULTILINE) for part in (cpus, features)]


def test_every_gpu_and_feature_of_llc_is_known(llc_help):
    cpus, features = llc_help
    assert set(LLVM22_GPUS) == {name for name in cpus if name.startswith("gfx")}
    assert len(features) > 200
    assert [name for name in features if not is_feature(name)] == []
    assert all(get_target(name).generation >= 6 for name in cpus)


def waits(target):
    """Wait instructions, and the immediates that our fields give them."""
    found = {}
    if target.generation < 12:
        fields = wait_fields.waitcnt_fields(target)
        idle = sum(field.mask for field in fields.values())
        for counter, field in fields.items():
            name = wait_fields.counter_name(counter, target)
            assert wait_fields.counter_limits(target)[counter] == field.limit
            for count in (0, 5, field.limit - 1):
                assert field.get(field.put(idle, count)) == count
                found[f"s_waitcnt {name}({count})"] = field.put(idle, count)
            found[f"s_waitcnt {name}({field.limit + 1})"] = None
    if target.generation >= 10:
        for name, field in wait_fields.DEPCTR_FIELDS.items():
            exists = name != "hold_cnt" or target.has("gfx10_b-encoding")
            immediate = field.put(wait_fields.idle_depctr(target), 0)
            found[f"s_waitcnt_depctr depctr_{name}(0)"] = immediate if exists else None
    return found


@pytest.mark.parametrize("gpu", LLVM22_GPUS)
def test_features_and_wait_fields_agree_with_the_assembler(llvm, gpu):
    target = get_target(gpu)
    probes = [(feature, line) for feature, lines in PROBES.items() for line in lines.split("|")]
    expected = waits(target)
    words = assemble(llvm, gpu, [*expected, "v_cmp_eq_u32_e64 s0, v0, v1", *[line for _, line in probes]])
    assert dict(zip(expected, words, strict=False)) == expected
    assert (words[len(expected)] is not None) == target.wave32
    taken = {row[0] for row, word in zip(probes, words[len(expected) + 1 :], strict=True) if word is not None}
    assert taken == {feature for feature in PROBES if target.has(feature)}


def test_delay_fields_agree_with_the_assembler(llvm):
    cases = [(first, first % 6, 11 - first) for first in range(len(delay_fields.DEPENDENCIES))]
    names, skips = delay_fields.DEPENDENCIES, delay_fields.SKIPS
    lines = [
        f"s_delay_alu instid0({names[a]}) | instskip({skips[b]}) | instid1({names[c]})" for a, b, c in cases
    ]
    words = assemble(llvm, "gfx1100", lines)
    assert words == [delay_fields.pack_delay(*case) for case in cases]
    assert [delay_fields.unpack_delay(word) for word in words] == cases


def test_mattr_applies_in_order():
    assert not get_target("gfx1100", "+wavefrontsize64").wave32
    assert get_target("gfx1100", "+cumode,-cumode,+CuMode").has("cumode")
    assert not get_target("gfx1100", "+cumode,-cumode").has("cumode")
    assert get_target("gfx900").may_replay
    assert not get_target("gfx900", "-xnack").may_replay
    assert not get_target("gfx1100", "+xnack").may_replay


def test_compat_swaps_newer_features_for_quirks():
    default, compatible = get_target("gfx1250"), get_target("gfx1250", llvm_version=22)
    assert default.has("requires-initial-unclause-vmem") and not default.has("llvm22-early-release")
    assert compatible.has("llvm22-early-release") and not compatible.has("requires-initial-unclause-vmem")


def test_old_names_and_wrong_names():
    assert get_target("fiji").gpu == "gfx803"
    with pytest.raises(InputError, match="did you mean 'gfx942'"):
        get_target("gfx942x")
    with pytest.raises(KeyError):
        get_target("gfx942").has("no-such-feature")
