"""LDS accesses against the size that the kernel declares.

Only bytes that the model of the work-group finds to be certainly accessed count. A launch may add LDS that
no declaration shows, as HIP's does for `extern __shared__`, so a finding is a warning.
"""

from typing import Final

from wavefence.checkers.finding import WARNING, Finding, Waivers
from wavefence.checkers.kernel.findings import DeclarationFinding, one_for_all
from wavefence.checkers.kernel.rules import LDS_SIZE
from wavefence.checkers.lds.extents import declared_lds, lds_extents
from wavefence.ir.function import Function
from wavefence.ir.kernel import KernelDescriptor

_SIZE: Final = "group_segment_fixed_size"


def check_lds_size(function: Function, descriptor: KernelDescriptor, waivers: Waivers) -> list[Finding]:
    declared, metadata = descriptor.group_segment_fixed_size, function.kernel.metadata
    in_metadata = None if metadata is None else metadata.group_segment_fixed_size
    size = declared_lds(function)  # that the two may differ is another finding
    if not size:
        return []
    found: list[Finding] = []
    needed = size
    for site, highest in lds_extents(function, size).items():
        if highest >= size and waivers.reports(LDS_SIZE, site):
            message = f"this accesses LDS up to byte {highest + 1}, but the kernel declares {size} bytes"
            found.append(DeclarationFinding(LDS_SIZE, WARNING, site, message, function.kernel))
            needed = max(needed, highest + 1)
    found = one_for_all(found, waivers)
    for finding in found:
        if isinstance(finding, DeclarationFinding):
            finding.require(_SIZE, declared, needed)
            finding.require("." + _SIZE, in_metadata, needed)
    return found
