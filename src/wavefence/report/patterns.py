"""The pattern of a finding: what stays the same across kernels, template instances, files and runs."""

import zlib

from wavefence.checkers.finding import Finding


def group_id(finding: Finding) -> str:
    producer = finding.producer.instruction.opcode.name if finding.producer else ""
    pattern = f"{finding.rule.name} {producer} {finding.site.instruction.opcode.name}"
    return f"{zlib.crc32(pattern.encode()):08x}"
