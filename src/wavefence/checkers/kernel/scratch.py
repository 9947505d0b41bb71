"""Scratch accesses against the private segment.

An access is a scratch instruction, or a buffer instruction with the resource that the descriptor sets up.
Its extent is known only where its address is a constant. A flat access may go anywhere, and is not judged.
"""

from typing import Final

from wavefence.checkers.finding import ERROR, Finding, Waivers
from wavefence.checkers.kernel.arguments import access_bytes
from wavefence.checkers.kernel.findings import DeclarationFinding, one_for_all
from wavefence.checkers.kernel.launch import has_known_layout, may_enable_scratch
from wavefence.checkers.kernel.pointers import Access, accesses_through, constant_before
from wavefence.checkers.kernel.rules import SCRATCH
from wavefence.checkers.kernel.usage import Usage
from wavefence.ir.function import Function
from wavefence.ir.kernel import KernelDescriptor
from wavefence.isa import kinds, registers

_FORMAT_WORD: Final = 3  # of a buffer resource; a kernel adds its wave's offset to the first two
_APERTURE: Final = registers.named("src_private_base").units | registers.named("src_flat_scratch_base").units
_SIZE: Final = "private_segment_fixed_size"


def _end_of(access: Access) -> int:
    """The offset after its last byte, or 0 if that is not known."""
    instruction = access.site.instruction
    # A buffer instruction's `soffset` counts for the whole wave, and not for each work-item.
    slots = ("vaddr", "saddr", "soffset")
    parts = [constant_before(access.block, access.position, instruction.operand(slot)) for slot in slots]
    if None in parts or (instruction.kind & kinds.MUBUF and parts[2]) or "BLOCK" in instruction.opcode.name:
        return 0
    data = max(instruction.operand("vdata").register.count, instruction.operand("vdst").register.count)
    start = sum([part or 0 for part in parts]) + instruction.operand("offset").value
    return max(start + access_bytes(instruction, max(data // 2, 1)), 0)


def tests_for_scratch(function: Function, usage: Usage) -> bool:
    """Whether it may ask if a flat address is in scratch, as compilers do before some atomics.

    The arm for scratch is then compiled even where there is none. Before gfx9 no register shows the test.
    """
    if function.target.generation >= 9:
        return usage.units & _APERTURE != 0
    sites = [site for block in function.blocks for site in block.sites] if usage.kind & kinds.ATOMIC else []
    return any(site.instruction.opcode.name.startswith("FLAT_ATOMIC") for site in sites)


def _accesses(
    function: Function, descriptor: KernelDescriptor, usage: Usage, edges: list[list[int]], order: list[int]
) -> list[Access]:
    found: list[Access] = []
    for block in function.blocks if usage.kind & kinds.FLAT_SCRATCH else []:
        for position, site in enumerate(block.sites):
            if site.instruction.kind & kinds.FLAT_SCRATCH:
                found.append(Access(block, position, 0))
    resource = descriptor.first_sgpr("private_segment_buffer")
    if resource is not None and usage.kind & kinds.MUBUF:
        found += [
            each
            for each in accesses_through(function, edges, order, resource, _FORMAT_WORD)
            if not each.offset
        ]
    return found


def check_scratch(
    function: Function,
    descriptor: KernelDescriptor,
    usage: Usage,
    edges: list[list[int]],
    order: list[int],
    waivers: Waivers,
) -> list[Finding]:
    if not has_known_layout(descriptor):
        return []
    kernel = function.kernel
    declared = descriptor.private_segment_fixed_size
    in_metadata = None if kernel.metadata is None else kernel.metadata.private_segment_fixed_size
    is_enabled = may_enable_scratch(descriptor)
    is_dynamic = descriptor.uses_dynamic_stack or "uses_dynamic_stack" in descriptor.unevaluated
    if is_enabled and (declared is None or is_dynamic):
        return []
    size = max(declared or 0, in_metadata or 0)
    found: list[Finding] = []
    ends: list[int] = []
    is_guarded = not size and tests_for_scratch(function, usage)
    for access in _accesses(function, descriptor, usage, edges, order):
        end = _end_of(access)
        if is_guarded and not end:
            continue
        if not size and not is_dynamic and declared is not None:
            message = "this accesses scratch, but the kernel declares none"
        elif not is_enabled:
            message = "this accesses scratch, but the descriptor does not enable the private segment"
        elif end > size:
            message = f"this accesses scratch up to byte {end}, but the kernel declares {size} bytes"
        else:
            continue
        found.append(DeclarationFinding(SCRATCH, ERROR, access.site, message, kernel))
        ends.append(end)
    found = one_for_all(found, waivers)
    for finding in found:
        if not isinstance(finding, DeclarationFinding):
            continue
        if is_enabled and all(ends):
            finding.require(_SIZE, declared, max(ends))
            finding.require("." + _SIZE, in_metadata, max(ends))
        elif declared is not None:
            finding.show(_SIZE, declared)
    return found
