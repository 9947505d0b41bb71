"""Missing waits that depend on which register an unknown index selects."""

from collections.abc import Callable

from wavefence.checkers.finding import ERROR, WARNING, Finding
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.ir.operand import INDEXED, REGISTER, Operand
from wavefence.isa import kinds
from wavefence.isa.registers import registers_in


def _widened(instruction: Instruction) -> Instruction:
    """The instruction as if it named every register that it may."""
    operands = [each for each in instruction.operands if each.kind != INDEXED]
    for each in instruction.operands:
        if each.kind == INDEXED:
            operands += [
                Operand(REGISTER, register, each.flags, 0, "") for register in registers_in(each.value)
            ]
    return instruction.with_operands(operands)


def index_doubts(
    function: Function, sure: list[Finding], check: Callable[[Function], list[Finding]]
) -> list[Finding]:
    """Warnings for what `check` finds only once the indexed instructions are widened."""
    narrow: dict[Site, Instruction] = {site: site.instruction for site in function.indexed_sites}
    for site, instruction in narrow.items():
        site.instruction = _widened(instruction)
    found = check(function)
    for site, instruction in narrow.items():
        site.instruction = instruction
    sure_at = {finding.site for finding in sure if finding.severity == ERROR}
    doubts = [
        each for each in found if each.site in narrow and each.site not in sure_at and each.severity == ERROR
    ]
    for finding in doubts:
        finding.severity = WARNING
        is_image = finding.site.instruction.kind & kinds.MIMG != 0
        finding.message += f", if the {'image address' if is_image else 'index in m0'} reaches that far"
    return doubts
