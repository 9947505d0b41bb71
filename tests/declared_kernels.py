"""Small kernels with a descriptor and metadata, for the `kernel-*` rules."""

import subprocess

import wavefence
from wavefence.isa.target import get_target

GPUS = [
    "gfx700", "gfx803", "gfx900", "gfx908", "gfx90a", "gfx942", "gfx950",
    "gfx1010", "gfx1030", "gfx1100", "gfx1201", "gfx1250",
]  # fmt: skip
FIRST_LINE = 4  # of the body
OTHER_RULES = ["wait-*", "hazard-*", "lds-*", "clause-*", "order-*", "race-*", "barrier-*"]


def kernel(gpu, body, metadata=None, end="s_endpgm", **settings):
    """`|` separates instructions. A setting of None is left out, and so is metadata unless it is given."""
    target = get_target(gpu)
    usual = {"next_free_vgpr": 32, "next_free_sgpr": 32, "user_sgpr_kernarg_segment_ptr": 1}
    usual |= {"accum_offset": 32} if target.has("gfx90a-insts") else {}
    usual |= {"wavefront_size32": 1} if target.has_two_wave_sizes else {}
    lines = [f'.amdgcn_target "amdgcn-amd-amdhsa--{gpu}"', ".type k,@function", "k:"]
    lines += [each.strip() for each in body.split("|")] + [end, ".rodata", ".p2align 6", ".amdhsa_kernel k"]
    lines += [f"  .amdhsa_{name} {value}" for name, value in (usual | settings).items() if value is not None]
    lines.append(".end_amdhsa_kernel")
    if metadata is not None:
        keys = {
            "name": "k", "symbol": "k.kd", "kernarg_segment_size": 64, "kernarg_segment_align": 8,
            "group_segment_fixed_size": 0, "private_segment_fixed_size": 0, "sgpr_count": 32,
            "vgpr_count": 32, "wavefront_size": 32 if target.wave32 else 64, "max_flat_workgroup_size": 256,
        }  # fmt: skip
        lines += [".amdgpu_metadata", "---", "amdhsa.version: [1, 2]", "amdhsa.kernels:", "  -"]
        lines += [f"    .{name}: {value}" for name, value in (keys | metadata).items()]
        lines += ["...", ".end_amdgpu_metadata"]
    return "\n".join(lines) + "\n"


def findings(source, **options):
    report = wavefence.check(source, **options)
    assert not report.unchecked
    return [each for each in report.findings if each.rule.startswith("kernel-")]


def verdicts(source, **options):
    return [(each.severity, each.rule.removeprefix("kernel-")) for each in findings(source, **options)]


def fixed(text, **options):
    return wavefence.fix(text, ignore=OTHER_RULES, **options).text


def assembled(llvm, text, gpu):
    command = [llvm / "llvm-mc", "-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-filetype=obj", "-o", "-"]
    return subprocess.run(command, input=text.encode(), capture_output=True, check=True).stdout
