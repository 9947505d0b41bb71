"""Reading one line of a MIR body into an instruction."""

import re
from typing import Final

from wavefence.errors import InputError, NewerInstruction
from wavefence.formats.mir.header import Numbering
from wavefence.formats.mir.ir_module import IrFunction
from wavefence.formats.mir.lexing import masked, split_list
from wavefence.formats.mir.memory_operands import AccessReader
from wavefence.formats.mir.named_waits import NAMED_WAITS, read_wait
from wavefence.formats.mir.operands import inline_asm_kind, inline_asm_operands, read_operand
from wavefence.ir import operand as op
from wavefence.ir.instruction import Instruction
from wavefence.ir.memory import MemoryAccess
from wavefence.ir.operand import Operand
from wavefence.isa import kinds
from wavefence.isa.newer import Vocabulary
from wavefence.isa.opcodes import Opcode, Slot, find_opcode, llvm22_opcode
from wavefence.isa.registers import Register
from wavefence.isa.target import Target

# Both in the order in which llc prints them.
_FLAGS: Final = [
    "frame-setup", "frame-destroy", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc", "nuw", "nsw",
    "exact", "nofpexcept", "nomerge", "unpredictable", "noconvergent", "nneg", "disjoint", "nusw", "samesign",
    "inbounds",
]  # fmt: skip
_NOTES: Final = (
    "pre-instr-symbol ", "post-instr-symbol ", "heap-alloc-marker ", "pcsections ", "mmra ", "cfi-type ",
    "deactivation-symbol ", "debug-instr-number ", "debug-location ",
)  # fmt: skip
_REGISTER_SLOTS: Final = ("addr", "data0", "data1", "saddr", "sbase", "srsrc", "ssamp", "vaddr", "vdata")
_NUMBER_SLOTS: Final = ("simm16", "offset", "cpol", "gds", "dmask", "tfe", "lwe", "clamp", "omod")

# With no string, comment, bracket or note, text can be cut at any comma.
_PLAIN: Final = re.compile(r"[-\w$%., ]*")
_NEEDS_LEXING: Final = "this line needs lexing"


class InstructionReader:
    """Parses instructions, and caches each distinct operand.

    Hand-written lines are normalized as llc would, which depends on their function. Lines that llc printed
    need no change, so one reader serves all such functions of a file that share a target.
    """

    def __init__(self, numbering: Numbering, printed_by_llc: bool, ir: IrFunction, target: Target) -> None:
        self.target = target
        self.saw_named_wait = False
        self.numbering = numbering
        self.printed_by_llc = printed_by_llc
        self._access_reader = AccessReader(printed_by_llc, ir)
        self._results: dict[str, Operand] = {}
        self._operands: dict[str, Operand] = {}
        self._accesses: dict[str, list[MemoryAccess]] = {}

    def read(self, line: str) -> Instruction:
        """Read a line that has no comments, braces or outer space."""
        plain = masked(line)
        end = plain.find("::")
        if end < 0:
            end = len(line)
        equals = plain.find("=", 0, end)
        operands: list[Operand] = []
        if equals >= 0:
            self.add_operands(line[:equals].split(","), True, operands)
        flags, opcode, rest = _split_opcode(line[equals + 1 : end])
        is_simple = "(" not in rest and '"' not in rest and opcode.name != "CFI_INSTRUCTION"
        pieces = (rest.split(",") if is_simple else split_list(rest)) if rest else []
        notes: list[str] = []
        while pieces and pieces[-1].lstrip().startswith(_NOTES):
            notes.insert(0, " ".join(pieces.pop().split()))
        if opcode.name == "CFI_INSTRUCTION":
            operands.append(op.symbol(", ".join(pieces)))
        else:
            self.add_operands(pieces, False, operands)
        instruction = self.assemble(opcode, operands)
        if flags:
            instruction.flags = flags
        if notes:
            instruction.notes = notes
        if end < len(line):
            instruction.memory = self.memory(line[end + 2 :])
        if self.printed_by_llc and not opcode.kind & kinds.INLINE_ASM:
            instruction.text = line
        return instruction

    def add_operands(self, pieces: list[str], are_results: bool, operands: list[Operand]) -> None:
        known = self._results if are_results else self._operands
        for piece in pieces:
            operand = known.get(piece)
            if operand is None:
                operand = known[piece] = read_operand(piece, are_results, self.numbering)
            operands.append(operand)

    def memory(self, text: str) -> list[MemoryAccess]:
        accesses = self._accesses.get(text)
        if accesses is None:
            accesses = self._accesses[text] = self._access_reader.read(self.numbering.stack_names(text))
        return accesses

    def assemble(self, opcode: Opcode, operands: list[Operand]) -> Instruction:
        if opcode.kind & kinds.INLINE_ASM:
            instruction = Instruction(opcode, inline_asm_operands(operands))
            instruction.kind |= inline_asm_kind(instruction.operands)
            return instruction
        if operands and operands[0].kind == op.SYMBOL and opcode.name in NAMED_WAITS:
            operands[0] = op.immediate(read_wait(opcode.name, operands[0].text, self.target))
            self.saw_named_wait = True
        opcode = self._version_of(opcode, operands)
        wanted = len(opcode.slots)
        if not self.printed_by_llc:
            operands = self._normalized(opcode, operands)
        if wanted and (len(operands) < wanted or operands[wanted - 1].flags & op.IMPLICIT):
            raise InputError(f"{opcode.name} has too few operands: it takes {wanted}")
        if opcode.results and not operands[opcode.results - 1].flags & op.DEF:
            raise InputError(f"{opcode.name} has too few results: it gives {opcode.results}")
        return Instruction(opcode, operands)

    def _version_of(self, opcode: Opcode, operands: list[Operand]) -> Opcode:
        """Where LLVM 22 and 23 differ, the number of operands tells which is meant, or else `--compat`."""
        older = llvm22_opcode(opcode.name)
        if older is None:
            return opcode
        if len(older.slots) == len(opcode.slots):
            return older if self.target.has("llvm22-opcodes") else opcode
        given = len([each for each in operands if not each.is_implicit])
        return older if given == len(older.slots) else opcode

    def _normalized(self, opcode: Opcode, operands: list[Operand]) -> list[Operand]:
        """Checks hand-written operands, and orders and flags them as llc's parser does."""
        explicit = [operand for operand in operands if not operand.is_implicit]
        implicit = [operand for operand in operands if operand.is_implicit]
        if (
            len(explicit) > len(opcode.slots)
            and "variadic" not in opcode.traits
            and not opcode.kind & kinds.CALL
        ):
            raise InputError(f"{opcode.name} has too many operands: it takes {len(opcode.slots)}")
        if len(explicit) >= len(opcode.slots) and not opcode.kind & kinds.CALL:
            _require_implicit(opcode.implicit_defs, op.DEF, operands)
            _require_implicit(opcode.implicit_uses, 0, operands)
        for position, slot in enumerate(opcode.slots[: len(explicit)]):
            operand = explicit[position]
            _require_fit(opcode, slot, operand)
            if slot.early_clobber:
                explicit[position] = operand.with_flags(operand.flags | op.EARLY_CLOBBER)
            elif operand.text == f"(tied-def {slot.tied_to})" and not any(each.text for each in implicit):
                explicit[position] = op.use(operand.register, operand.flags)
        return [_renamable_if_allowed(opcode, each) for each in explicit + implicit]


def _renamable_if_allowed(opcode: Opcode, operand: Operand) -> Operand:
    if (
        operand.flags & op.RENAMABLE
        and ("fixed-results" if operand.is_def else "fixed-sources") in opcode.traits
    ):
        return operand.with_flags(operand.flags & ~op.RENAMABLE)
    return operand


def _require_fit(opcode: Opcode, slot: Slot, operand: Operand) -> None:
    """Refuses a number in a register's slot and the reverse, which the passes would silently misread."""
    if slot.register_class:
        if operand.kind in (op.IMMEDIATE, op.BLOCK, op.MASK) and slot.name in _REGISTER_SLOTS:
            raise InputError(f"{opcode.name} takes a register as its {slot.name}, not {operand}")
    elif operand.kind == op.REGISTER and slot.name in _NUMBER_SLOTS:
        raise InputError(f"{opcode.name} takes no register as its {slot.name}")


def _require_implicit(wanted: list[Register], is_def: int, operands: list[Operand]) -> None:
    for register in wanted:
        if not any(each.units & register.units and each.flags & op.DEF == is_def for each in operands):
            spelling = "implicit-def" if is_def else "implicit"
            raise InputError(f"the operand '{spelling} ${register.name}' is missing")


def _split_opcode(text: str) -> tuple[list[str], Opcode, str]:
    """The flags, the opcode and the text of the operands."""
    flags: list[str] = []
    while True:
        words = text.split(None, 1)
        if not words:
            raise InputError("expected an opcode")
        text = words[1] if len(words) > 1 else ""
        if words[0][0].isupper() or words[0] not in _FLAGS:
            break
        flags.append(words[0])
    opcode = find_opcode(words[0]) or llvm22_opcode(words[0])
    if opcode is None:
        is_new = re.fullmatch(r"[A-Z]{2}\w+|[SV]_\w+", words[0]) and not Vocabulary().is_typo(words[0])
        raise (NewerInstruction if is_new else InputError)(f"unknown opcode '{words[0]}'")
    return [flag for flag in _FLAGS if flag in flags] if len(flags) > 1 else flags, opcode, text.rstrip()


class _OpcodePart:
    """A line from its `=` to its first comma: flags, opcode and first operand."""

    def __init__(self, text: str, reader: InstructionReader) -> None:
        self.flags, self.opcode, first = _split_opcode(text)
        if self.opcode.kind & kinds.INLINE_ASM or self.opcode.name == "CFI_INSTRUCTION":
            raise InputError(_NEEDS_LEXING)
        self.operands: list[Operand] = []
        reader.add_operands([first] if first else [], False, self.operands)


class LineReader:
    """The fast path, which caches the parts of lines: few lines repeat, but nearly all of their parts do."""

    def __init__(self, instructions: InstructionReader) -> None:
        self.instructions = instructions
        self.known: dict[str, Instruction] = {}  # by the whole line
        self.live_ins: dict[str, tuple[int, str]] = {}  # the units and the spelling of each
        self._opcode_parts: dict[str, _OpcodePart] = {}
        self._results: dict[str, list[Operand]] = {}
        self._sources: dict[str, list[Operand]] = {}

    def read_fast(self, text: str) -> Instruction | None:
        """Parses a plain line that llc printed. None if the general reader must parse or refuse it."""
        try:
            return self._read(text)
        except InputError:
            return None

    def _read(self, text: str) -> Instruction:
        colons = text.find("::")
        end = len(text) if colons < 0 else colons
        equals = text.find("=", 0, end)
        implicit = text.find(", implicit", equals + 1, end)
        pieces = text[equals + 1 : end if implicit < 0 else implicit].split(",")
        part = self._opcode_parts.get(pieces[0])
        if part is None:
            part = self._opcode_parts[pieces[0]] = _OpcodePart(_plain(pieces[0]), self.instructions)
        operands = part.operands.copy() if equals < 0 else self._operands(text[:equals], True) + part.operands
        for position in range(1, len(pieces)):
            operands.append(self._operands(pieces[position], False)[0])
        if implicit >= 0:
            operands.extend(self._operands(text[implicit + 1 : end], False))
        instruction = self.instructions.assemble(part.opcode, operands)
        instruction.flags = part.flags
        instruction.text = text
        if colons >= 0:
            if ";" in text:
                raise InputError(_NEEDS_LEXING)
            instruction.memory = self.instructions.memory(text[colons + 2 :])
        return instruction

    def _operands(self, text: str, are_results: bool) -> list[Operand]:
        known = self._results if are_results else self._sources
        operands = known.get(text)
        if operands is None:
            operands = []
            self.instructions.add_operands(_plain(text).split(","), are_results, operands)
            known[text] = operands
        return operands


def _plain(text: str) -> str:
    if _PLAIN.fullmatch(text) is None:
        raise InputError(_NEEDS_LEXING)
    return text
