"""Checking one source file or code object."""

from wavefence.api.describing import describe, describe_gap
from wavefence.api.results import FileReport
from wavefence.check.run import check_function
from wavefence.code.function import Function
from wavefence.formats.program import Program
from wavefence.isa import kinds


def _instruction_count(function: Function) -> int:
    if not function.is_mir:  # the copies of a subroutine share their sites
        return len({site for block in function.blocks for site in block.sites})
    sites = [site for block in function.blocks for site in block.sites]
    return sum(not site.instruction.kind & (kinds.META | kinds.BUNDLE) for site in sites)


def check_program(program: Program) -> FileReport:
    report = FileReport(program.name, program.gpu or None)
    for function in program.functions():
        report.instructions += _instruction_count(function)
        report.unchecked += [describe_gap(gap, function, program) for gap in function.gaps]
        found = sorted(check_function(function), key=lambda each: (each.site.address, each.site.line))
        report.findings += [describe(each, function, program) for each in found]
    report.unchecked += [describe_gap(gap, None, program) for gap in program.gaps]
    return report
