"""A kernel's metadata against its descriptor.

The hardware goes by the descriptor, and a runtime may take a size from either. So a size that differs is a
warning. Register counts in the metadata serve only to estimate occupancy, which SGPRs hardly limit.
"""

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding
from wavefence.checkers.kernel.allocation import vgprs_needed
from wavefence.checkers.kernel.findings import DeclarationFinding
from wavefence.checkers.kernel.rules import METADATA
from wavefence.checkers.kernel.usage import Usage
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.ir.kernel import KernelDescriptor, KernelMetadata


class Agreement:
    """Its findings concern no one instruction, so they stand at the first."""

    def __init__(
        self, function: Function, descriptor: KernelDescriptor, metadata: KernelMetadata, at: Site
    ) -> None:
        self._descriptor = descriptor
        self._metadata = metadata
        self._problems: list[str] = []
        self._finding = DeclarationFinding(METADATA, NOTE, at, "", function.kernel)

    def _add(self, severity: str, problem: str) -> None:
        self._problems.append(problem)
        if severity == ERROR or self._finding.severity == NOTE:
            self._finding.severity = severity

    def _compare_size(
        self, what: str, directive: str, first: int | None, key: str, second: int | None
    ) -> None:
        if first is None or second is None or first == second:
            return
        self._add(WARNING, f"the descriptor has {first} bytes of {what} and the metadata {second}")
        if first < second:
            self._finding.require(directive, first, second)
            self._finding.show(key, second)
        else:
            self._finding.show(directive, first)
            self._finding.require(key, second, first)

    def _compare_count(self, key: str, stated: int | None, used: int, allocated: int | None) -> None:
        """One that is too low in the descriptor as well is left to the rules on the allocation."""
        if stated is None:
            return
        if stated < used and (allocated is None or used <= allocated):
            severity = NOTE if key == ".sgpr_count" else WARNING
            self._add(severity, f"the metadata has {key} {stated} and the code needs {used}")
            self._finding.require(key, stated, used)

    def findings(self, usage: Usage) -> list[Finding]:
        descriptor, metadata = self._descriptor, self._metadata
        size = metadata.wavefront_size
        if size and size != descriptor.wave_size and "wavefront_size32" not in descriptor.unevaluated:
            self._add(ERROR, f"the descriptor has waves of {descriptor.wave_size} and the metadata of {size}")
            self._finding.show("wavefront_size32", int(descriptor.wave_size == 32))
            self._finding.show(".wavefront_size", size)
        key = "group_segment_fixed_size"
        self._compare_size(
            "LDS", key, descriptor.group_segment_fixed_size, "." + key, metadata.group_segment_fixed_size
        )
        key = "private_segment_fixed_size"
        self._compare_size(
            "scratch",
            key,
            descriptor.private_segment_fixed_size,
            "." + key,
            metadata.private_segment_fixed_size,
        )
        key = ".kernarg_segment_size"
        self._compare_size(
            "arguments", "kernarg_size", descriptor.kernarg_size or None, key, metadata.kernarg_segment_size
        )
        vgprs = descriptor.vgprs if descriptor.next_free_vgpr is None else descriptor.next_free_vgpr
        sgprs = descriptor.sgprs if descriptor.next_free_sgpr is None else descriptor.next_free_sgpr
        self._compare_count(".vgpr_count", metadata.vgpr_count, usage.vgprs, vgprs)
        self._compare_count(".agpr_count", metadata.agpr_count, usage.agprs, vgprs)
        self._compare_count(".sgpr_count", metadata.sgpr_count, usage.sgprs, sgprs)
        stated, allocated = metadata.vgpr_count, descriptor.vgprs
        if (
            stated is not None
            and allocated is not None
            and vgprs_needed(descriptor, usage) <= allocated < stated
        ):
            self._add(NOTE, f"the metadata has .vgpr_count {stated} and the descriptor allocates {allocated}")
            self._finding.show(".vgpr_count", stated)
        self._finding.message = "; ".join(self._problems)
        return [self._finding] if self._problems else []
