"""Printing MIR. Bodies come out as llc prints them; the IR and the headers as they came in."""

from collections.abc import Iterator
from typing import Final

from wavefence.formats.mir.body import BlockHead, implied_successors, number_after
from wavefence.formats.mir.named_waits import NAMED_WAITS, spell_wait
from wavefence.formats.mir.operands import spell_delay
from wavefence.formats.mir.reader import MirFile
from wavefence.ir import operand as op
from wavefence.ir.function import Block
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import Operand
from wavefence.isa.target import Target

_FLAG_WORDS: Final = [
    (op.INTERNAL, "internal "),
    (op.DEAD, "dead "),
    (op.KILLED, "killed "),
    (op.UNDEF, "undef "),
    (op.EARLY_CLOBBER, "early-clobber "),
    (op.RENAMABLE, "renamable "),
]


def _spell_flags(flags: int) -> str:
    if flags & op.IMPLICIT:
        role = "implicit-def " if flags & op.DEF else "implicit "
    else:
        role = "def " if flags & op.DEF else ""
    return role + "".join([word for flag, word in _FLAG_WORDS if flags & flag])


_FLAG_SPELLINGS: Final = [_spell_flags(flags) for flags in range(2 * op.RENAMABLE)]


def spell_operand(operand: Operand, is_result: bool = False) -> str:
    if operand.kind != op.REGISTER:
        return operand.text or str(operand.value)
    flags = _FLAG_SPELLINGS[operand.flags & ~op.DEF if is_result else operand.flags]
    return f"{flags}{'' if operand.register.is_virtual else '$'}{operand.register.name}{operand.text}"


def spell(instruction: Instruction, named_for: Target | None = None) -> str:
    """Given a target, a wait's counts are named, as from LLVM 23 on."""
    if instruction.text:
        return instruction.text
    operands = instruction.operands
    results = 0
    while results < len(operands) and operands[results].flags & (op.DEF | op.IMPLICIT) == op.DEF:
        results += 1
    rest = [spell_operand(operand) for operand in operands[results:]] + instruction.notes
    if instruction.opcode.name == "S_DELAY_ALU":
        rest[0] = spell_delay(operands[0].value)
    elif named_for is not None and instruction.opcode.name in NAMED_WAITS:
        rest[0] = spell_wait(instruction.opcode.name, operands[0].value, named_for)
    text = " ".join([*instruction.flags, instruction.opcode.name])
    if results:
        text = f"{', '.join([spell_operand(operand, True) for operand in operands[:results]])} = {text}"
    if rest:
        text = f"{text} {', '.join(rest)}"
    if instruction.memory:
        text = f"{text} :: {', '.join([access.text for access in instruction.memory])}"
    return text


class _Writer:
    def __init__(self) -> None:
        self.parts: list[str] = []
        self._named_for: Target | None = None
        self._spellings: dict[Instruction, str] = {}

    def name_waits_for(self, target: Target) -> None:
        if target is not self._named_for:
            self._named_for = target
            self._spellings.clear()

    def write_head(self, block: Block, head: BlockHead, next_number: int) -> None:
        lines = []
        # An empty list is spelled out only where reading the instructions would suggest another.
        if head.successors or implied_successors(block, next_number):
            edges = zip(head.successors, head.probabilities, strict=True)
            listed = ", ".join([f"%bb.{number}(0x{probability:08x})" for number, probability in edges])
            lines.append(f"    successors: {listed}".rstrip() + "\n")
        if head.live_ins:
            lines.append(f"    liveins: {', '.join(head.live_ins)}\n")
        if lines and block.sites:
            lines.append("  \n")
        self.parts.append(f"  {head.label}:\n")
        self.parts += lines

    def write_instructions(self, block: Block) -> None:
        parts = self.parts
        in_bundle = False
        for site in block.sites:
            if site.bundled != in_bundle:
                in_bundle = site.bundled
                parts[-1] = " {\n" if in_bundle else "\n    }\n"
            instruction = site.instruction
            text = instruction.text or self._spellings.get(instruction)
            if not text:
                text = self._spellings[instruction] = spell(instruction, self._named_for)
            parts.append("      " if in_bundle else "    ")
            parts.append(text)
            parts.append("\n")
        if in_bundle:
            parts.append("    }\n")


def mir_documents(file: MirFile) -> Iterator[str]:
    writer = _Writer()
    if file.ir_lines:
        yield "--- |\n" + "\n".join(file.ir_lines) + "\n...\n"
    for function in file.functions:
        if file.names_waits:
            writer.name_waits_for(function.code.target)
        writer.parts = ["---\n", function.code.mir.header, "body:             |\n"]
        for head, block in zip(function.heads, function.code.blocks, strict=True):
            if block.index:
                writer.parts.append("  \n")
            writer.write_head(block, head, number_after(function.heads, block))
            writer.write_instructions(block)
        writer.parts.append("...\n")
        yield "".join(writer.parts)


def write_mir(file: MirFile) -> str:
    return "".join(mir_documents(file))
