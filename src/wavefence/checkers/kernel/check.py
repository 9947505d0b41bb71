"""Checks a kernel that has a descriptor. A function that is called has none, and nor has MIR."""

from wavefence.checkers.finding import NO_WAIVERS, Finding, Waivers
from wavefence.checkers.kernel.agreement import Agreement
from wavefence.checkers.kernel.allocation import Allocation
from wavefence.checkers.kernel.arguments import Arguments
from wavefence.checkers.kernel.ending import check_ending
from wavefence.checkers.kernel.rules import is_checked
from wavefence.checkers.kernel.scratch import check_scratch, tests_for_scratch
from wavefence.checkers.kernel.undefined import check_undefined
from wavefence.checkers.kernel.usage import Usage
from wavefence.checkers.lds.relevance import may_use_lds
from wavefence.graph.flow import post_order, successor_indexes
from wavefence.ir.function import Function


def check_kernel(function: Function, waivers: Waivers = NO_WAIVERS) -> list[Finding]:
    descriptor, metadata = function.kernel.descriptor, function.kernel.metadata
    if descriptor is None or not is_checked(function.target):
        return []
    first = next((block.sites[0] for block in function.blocks if block.sites), None)
    if first is None:
        return []
    usage = Usage(function)
    whole = function.with_callees()
    whole_usage = usage if whole is function else Usage(whole)
    allocation = Allocation(whole, descriptor, whole_usage, waivers)
    findings = allocation.vector_findings() + allocation.scalar_findings()
    if metadata is not None:
        findings += Agreement(function, descriptor, metadata, first).findings(whole_usage)
    if function.gaps:  # the rest needs every path, and every write on it
        return findings
    edges = successor_indexes(function)
    order = post_order(0, edges)[::-1]
    if may_use_lds(function):
        from wavefence.checkers.kernel.lds_size import check_lds_size

        findings += check_lds_size(function, descriptor, waivers)
    findings += Arguments(function, descriptor, edges, order).findings(waivers)
    scratch = check_scratch(function, descriptor, usage, edges, order, waivers)
    findings += scratch
    if scratch or (not descriptor.enables_private_segment and tests_for_scratch(function, usage)):
        # The SGPR with the wave's offset in scratch is missing for that same reason.
        descriptor = descriptor._replace(enables_private_segment=True)
    findings += check_undefined(function, descriptor, edges, order, waivers)
    return findings + check_ending(function, waivers)
