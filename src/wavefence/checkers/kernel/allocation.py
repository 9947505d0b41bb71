"""The registers that a kernel names, against those that its descriptor allocates.

This needs no paths: like a compiler's own count, it takes every instruction of the kernel and its callees.
It does not see a callee that is in another file, or the registers that an unknown index selects.
"""

from typing import Final

from wavefence.checkers.finding import ERROR, NOTE, WARNING, Finding, Rule, Waivers
from wavefence.checkers.kernel import rules
from wavefence.checkers.kernel.findings import DeclarationFinding, names_of, one_for_all
from wavefence.checkers.kernel.usage import Usage, units_from
from wavefence.ir.function import Function
from wavefence.ir.instruction import Site
from wavefence.ir.kernel import KernelDescriptor
from wavefence.isa import kinds, registers
from wavefence.isa.registers import AGPR, SGPR, VGPR

_ACCUM_GRANULE: Final = 4
_MOST_RESERVED: Final = 6  # SGPRs
_FLAT_SCRATCH: Final = registers.named("flat_scr").units
_XNACK_MASK: Final = registers.named("xnack_mask").units


def _sites_naming(function: Function, units: int) -> list[Site]:
    sites = [site for block in function.blocks for site in block.sites]
    return [site for site in sites if (site.instruction.reads | site.instruction.writes) & units]


def _named(site: Site, units: int) -> str:
    return names_of(registers.whole_registers(site.instruction.reads | site.instruction.writes) & units)


def _has_opcode(function: Function, prefix: str) -> bool:
    names = [site.instruction.opcode.name for block in function.blocks for site in block.sites]
    return any(name.startswith(prefix) for name in names)


def vgprs_needed(descriptor: KernelDescriptor, usage: Usage) -> int:
    """gfx908 has a file of each kind and one count for both. Later GPUs put the AGPRs after the VGPRs."""
    if descriptor.accum_offset is None or not usage.agprs:
        return max(usage.vgprs, usage.agprs)
    return _accum_offset_needed(descriptor.accum_offset, usage) + usage.agprs


def _accum_offset_needed(declared: int, usage: Usage) -> int:
    return max(declared, usage.vgprs + -usage.vgprs % _ACCUM_GRANULE)


class Allocation:
    def __init__(
        self, function: Function, descriptor: KernelDescriptor, usage: Usage, waivers: Waivers
    ) -> None:
        self._function = function
        self._descriptor = descriptor
        self._usage = usage
        self._waivers = waivers

    def _vectors_from(self, count: int) -> int:
        """The VGPRs and AGPRs that a count leaves out."""
        return units_from(VGPR, count) | units_from(
            AGPR, max(count - (self._descriptor.accum_offset or 0), 0)
        )

    def _findings(self, rule: Rule, severity: str, units: int, problem: str) -> list[Finding]:
        if not self._usage.units & units:
            return []
        findings: list[Finding] = []
        # The one warning is about the descriptor as a whole: no instruction is known to go wrong.
        for site in _sites_naming(self._function, units)[: 1 if severity == WARNING else None]:
            message = f"this uses {_named(site, units)}, {problem}"
            findings.append(DeclarationFinding(rule, severity, site, message, self._function.kernel))
        findings = one_for_all(findings, self._waivers)
        for finding in findings:
            if isinstance(finding, DeclarationFinding):
                if rule is rules.SGPR_COUNT:
                    self._raise_sgprs(finding)
                else:
                    self._raise_vgprs(finding)
        return findings

    def _raise_vgprs(self, finding: DeclarationFinding) -> None:
        descriptor, usage, metadata = self._descriptor, self._usage, self._function.kernel.metadata
        needed = vgprs_needed(descriptor, usage)
        declared = descriptor.next_free_vgpr or descriptor.vgprs or 0
        offset = descriptor.accum_offset
        if offset is not None and usage.kind & kinds.CALL and declared > offset:
            # The AGPRs of callees that are not seen move up too.
            needed = max(needed, declared + _accum_offset_needed(offset, usage) - offset)
        stated = descriptor.vgprs if descriptor.next_free_vgpr is None else descriptor.next_free_vgpr
        finding.require("next_free_vgpr", stated, needed)
        if offset is not None:
            finding.require("accum_offset", offset, _accum_offset_needed(offset, usage))
        if metadata is not None:
            finding.require(".vgpr_count", metadata.vgpr_count, needed)
            finding.require(".agpr_count", metadata.agpr_count, usage.agprs)

    def vector_findings(self) -> list[Finding]:
        allocated, declared = self._descriptor.vgprs, self._descriptor.next_free_vgpr
        offset = self._descriptor.accum_offset
        needed = vgprs_needed(self._descriptor, self._usage)
        findings: list[Finding] = []
        if allocated is not None and needed > allocated:
            if _has_opcode(self._function, "S_ALLOC_VGPR"):
                return []  # it allocates its own as it runs
            problem = (
                f"but the descriptor allocates {allocated} vector registers and the kernel needs {needed}"
            )
            findings = self._findings(rules.VGPR_COUNT, ERROR, self._vectors_from(allocated), problem)
        if offset is not None and self._usage.vgprs > offset and (not findings or self._waivers.lists_all):
            problem = f"but accum_offset leaves {offset} VGPRs and the kernel needs {self._usage.vgprs}"
            # Shipping kernels with no AGPRs name VGPRs up there, though no document says that they may.
            collides = self._usage.units & units_from(AGPR, 0) & ~units_from(AGPR, self._usage.vgprs - offset)
            problem += "; those beyond it are its AGPRs" if collides else ""
            severity = ERROR if collides else WARNING
            findings += self._findings(rules.ACCUM_OFFSET, severity, units_from(VGPR, offset), problem)
        if not findings and allocated is not None and declared is not None and declared < needed <= allocated:
            problem = (
                f"which is allocated only because next_free_vgpr {declared} is rounded up to {allocated}"
            )
            findings = self._findings(rules.VGPR_COUNT, NOTE, self._vectors_from(declared), problem)
        return findings

    def _reserved_sgprs(self) -> int:
        """VCC, the XNACK mask and flat scratch end the allocation; each in use reserves those before it.

        Every flat access may read flat scratch, so it is in use only if the kernel sets it.
        """
        target, usage = self._function.target, self._usage
        sites = _sites_naming(self._function, _FLAT_SCRATCH) if usage.units & _FLAT_SCRATCH else []
        if any(site.instruction.writes & _FLAT_SCRATCH for site in sites):
            return 6 if target.generation >= 8 else 4
        if usage.units & _XNACK_MASK or (target.may_replay and "+xnack" in target.mattr):
            return 4
        return 2 if usage.units & registers.VCC.units else 0

    def _raise_sgprs(self, finding: DeclarationFinding) -> None:
        declared, metadata = self._descriptor.next_free_sgpr, self._function.kernel.metadata
        if declared is not None and declared >= self._usage.sgprs:
            finding.show("next_free_sgpr", declared)
            finding.message += "; a .amdhsa_reserve_* directive leaves out one that is in use"
            return
        finding.require("next_free_sgpr", declared, self._usage.sgprs)
        if metadata is not None and declared is not None:
            finding.require(".sgpr_count", metadata.sgpr_count, self._usage.sgprs + self._reserved_sgprs())

    def scalar_findings(self) -> list[Finding]:
        allocated, declared = self._descriptor.sgprs, self._descriptor.next_free_sgpr
        stated = self._usage.sgprs if declared is None else declared
        if allocated is None or self._usage.sgprs <= min(allocated - _MOST_RESERVED, stated):
            return []
        reserved = self._reserved_sgprs()
        if self._usage.sgprs + reserved > allocated:
            problem = (
                f"but the descriptor allocates {allocated} SGPRs and the kernel needs {self._usage.sgprs}"
            )
            problem += f" and {reserved} reserved ones" if reserved else ""
            return self._findings(rules.SGPR_COUNT, ERROR, units_from(SGPR, allocated - reserved), problem)
        if declared is None or self._usage.sgprs <= declared:
            return []
        problem = f"which is allocated only because next_free_sgpr {declared} is rounded up to {allocated}"
        return self._findings(rules.SGPR_COUNT, NOTE, units_from(SGPR, declared), problem)
