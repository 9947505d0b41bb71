"""One batch as assembly, as MIR without memory operands and as a binary must get the same findings."""

from wavefence.formats.load import open_unit, required_units
from wavefence.formats.mir.writer import spell
from wavefence.formats.program import ReadOptions
from wavefence.ir.operand import symbol
from wavefence.isa import kinds
from wavefence.isa.target import get_target
from wavefence.llvm.tools import find_tool


def _mir_block(block):
    lines = [f"  bb.{block.index}:"]
    if block.successors:
        numbers = dict.fromkeys(successor.index for successor in block.successors)
        lines.append("    successors: " + ", ".join(f"%bb.{number}" for number in numbers))
    for site in block.sites:
        operands = site.instruction.operands.copy()
        if site.instruction.kind & kinds.BRANCH:
            operands[0] = symbol(f"%bb.{block.successors[0].index}")
        lines.append("    " + spell(site.instruction.with_operands(operands)))
    return lines


def as_mir(functions):
    lines = []
    for function in functions:
        lines += ["---", f"name: {function.name}", "machineFunctionInfo:"]
        lines += [f"  isEntryFunction: {str(function.is_entry).lower()}", "body: |"]
        lines += [line for block in function.blocks for line in _mir_block(block)] + ["..."]
    return "\n".join(lines) + "\n"


def as_binary(text, gpu):
    halves = ["-mattr=+real-true16"] if get_target(gpu).generation >= 11 else []
    arguments = ["-triple=amdgcn-amd-amdhsa", f"-mcpu={gpu}", "-filetype=obj", *halves]
    return find_tool("llvm-mc").output(arguments, text.encode())


def _summaries(batch, content):
    """For each program, its findings with instructions counted from the start of the function."""
    (unit,) = required_units("batch", content)
    numbers = {}
    for function in open_unit(unit, ReadOptions(batch.gpu)).functions():
        sites = [site for block in function.blocks for site in block.sites]
        numbers |= {site.line or site.address: number for number, site in enumerate(sites)}

    def number_of(place):
        return numbers[place.line or place.address] if place else -1

    findings = batch.findings_in(content)
    # In MIR, a buffer store without memory operands may be to scratch, so release-scratch differs.
    return [
        sorted(
            (number_of(each), each.rule, each.severity, number_of(each.producer))
            for each in findings[index]
            if each.rule.startswith("wait-")
        )
        for index in batch.indexes
    ]


def _hides_image_addresses(program):
    """Before gfx10, the encoding does not say how many VGPRs an address has, so a binary gets warnings."""
    return get_target(program.gpu).generation < 10 and any(
        line.startswith("image_") for line in program.lines
    )


def formats_agree(batch):
    """MIR has no local subroutines, and LLVM cannot disassemble gfx6 or gfx7. Those have two formats."""
    expected = _summaries(batch, batch.original.text.encode())
    flat = [
        function
        for function, program in zip(batch.original.functions, batch.programs, strict=True)
        if not program.has_subroutine
    ]
    is_decodable = get_target(batch.gpu).generation >= 8
    in_binary = _summaries(batch, as_binary(batch.original.text, batch.gpu)) if is_decodable else expected
    in_mir = _summaries(batch, as_mir(flat).encode()) if flat else expected
    for index, program in enumerate(batch.programs):
        if _hides_image_addresses(program):
            in_binary[index] = [
                each for each in in_binary[index] if each in expected[index] or "warning" not in each
            ]
        if in_binary[index] != expected[index]:
            yield index, f"assembly has {expected[index]}, the binary {in_binary[index]}"
        if in_mir[index] != expected[index] and not program.has_subroutine:
            yield index, f"assembly has {expected[index]}, MIR {in_mir[index]}"
