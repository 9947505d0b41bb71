"""Kernels whose lines say what `check` should find there, as in `s_barrier ; error lds-barrier`."""

import re

import wavefence

# These set s0 to s13, which the kernels take for their arguments.
USER_SGPRS = ["private_segment_buffer", "dispatch_ptr", "queue_ptr", "kernarg_segment_ptr", "dispatch_id"]
USER_SGPRS += ["flat_scratch_init"]


def kernel(body, work_items=0):
    """`|` separates instructions too. With `work_items`, the metadata gives the group's size."""
    lines = [each.strip() for line in body.strip().splitlines() for each in line.split("|")]
    text = ".type k,@function\nk:\n" + "\n".join(lines) + "\ns_endpgm\n"
    if work_items:
        text += ".rodata\n.amdhsa_kernel k\n.amdhsa_next_free_vgpr 32\n.amdhsa_next_free_sgpr 32\n"
        text += "".join(f".amdhsa_user_sgpr_{name} 1\n" for name in USER_SGPRS)
        text += ".amdhsa_accum_offset 32\n.end_amdhsa_kernel\n.amdgpu_metadata\namdhsa.kernels:\n"
        text += f"  - .max_flat_workgroup_size: {work_items}\n    .symbol: k.kd\n.end_amdgpu_metadata\n"
    return text


def faults(text, gpu, **options):
    report = wavefence.check(text, gpu, **options)
    assert not report.unchecked
    return [finding for finding in report.findings if finding.severity != "note"]


def assert_as_marked(text, gpu, **options):
    """The findings are the marked ones, and `fix` leaves none."""
    marks = [
        (number, re.search(r"; (error|warning) (\S+)", line))
        for number, line in enumerate(text.split("\n"), 1)
    ]
    expected = [(number, *mark.groups()) for number, mark in marks if mark]
    assert sorted((each.line, each.severity, each.rule) for each in faults(text, gpu, **options)) == expected
    fixed = wavefence.fix(text, gpu, strict=True, **options).text
    assert (fixed != text) == bool(expected)
    assert faults(fixed, gpu, **options) == []
