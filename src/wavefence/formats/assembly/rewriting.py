"""Rewrites single statements of a source, keeping their labels, comments and style, and all other bytes."""

import re
from typing import Final

from wavefence.formats.assembly.source import Source, Statement
from wavefence.formats.syntax.bit_fields import FIELDED_OPCODES, Fields
from wavefence.formats.syntax.spelling import spell
from wavefence.ir.edit import INSERT_AFTER, INSERT_BEFORE, REPLACE
from wavefence.ir.instruction import Instruction
from wavefence.ir.operand import IMMEDIATE
from wavefence.isa.target import Target

# Where a line of the new text came from, if not from a line of the old.
ADDED_BEFORE: Final = -1
ADDED_AFTER: Final = -2

_POLICY: Final = (
    r"[\s,]+((?:no)?(?:glc|slc|dlc|scc|sc0|sc1|nt|nv)|scale_offset|(?:th|scope)\s*:\s*\w+)(?=[\s,]|$)"
)


class Rewrite:
    """The new text of one statement, and the lines to add before and after it."""

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.before: list[str] = []
        self.text = statement.text  # empty to delete it
        self.after: list[str] = []
        self.old_mnemonic = ""  # of a raw word that is replaced, whose comment may be its disassembly

    def apply(self, action: int, old: Instruction, new: list[Instruction], target: Target) -> None:
        texts = [spell(instruction, target) for instruction in new]
        if action == REPLACE and self.statement.text.startswith("."):
            self.old_mnemonic = old.text.partition(" ")[0]
        if action == INSERT_BEFORE:
            self.before += texts
        elif action == INSERT_AFTER:
            self.after += texts
        elif new:  # the statement, with its comment, stays with the instruction that is most like it
            kept = [*[at for at, each in enumerate(new) if each.opcode is old.opcode], 0][0]
            self.before += texts[:kept]
            self.text = _restated(self.statement.text, old, new[kept], target)
            self.after[:0] = texts[kept + 1 :]
        else:
            self.text = ""


class Rewriter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.rewrites: dict[int, Rewrite] = {}
        self.statements = source.by_line()
        self.old_lines: list[int] = []  # after `content`: for each new line, the old line that it is

    def at(self, line: int) -> Rewrite:
        if line not in self.rewrites:
            self.rewrites[line] = Rewrite(self.statements[line])
        return self.rewrites[line]

    def content(self) -> bytes:
        lines: list[str] = []
        self.old_lines = [0]
        copied = 0
        for line in sorted(self.rewrites):
            statement = self.rewrites[line].statement
            self._add(lines, self.source.lines[copied : statement.first - 1], copied + 1)
            self._add_rewritten(lines, self.rewrites[line])
            copied = statement.last
        self._add(lines, self.source.lines[copied:], copied + 1)
        return self.source.encode(lines)

    def _add(self, lines: list[str], more: list[str], origin: int) -> None:
        lines += more
        self.old_lines += range(origin, origin + len(more)) if origin > 0 else [origin] * len(more)

    def _add_rewritten(self, lines: list[str], rewrite: Rewrite) -> None:
        statement = rewrite.statement
        raw = self.source.raw(statement)
        head, tail = raw[: statement.start], raw[statement.end :]
        if rewrite.old_mnemonic and "wavefence:" not in tail:
            tail = re.sub(rf"^\s*(?:;|//)\s*{rewrite.old_mnemonic}\b[^\r;/]*", "", tail)
        is_last = statement.last == len(self.source.lines)  # so it has no line end of its own
        ending = "\r" if (self.source.lines[0] if is_last else raw).endswith("\r") else ""
        indent = re.sub(r"[^\t]", " ", head.rpartition("\n")[2])
        first = statement.first
        if rewrite.before and statement.labels:  # every path to the label must run what is added
            self._add(lines, (head.rstrip(" \t") + ending).split("\n"), ADDED_BEFORE)
            head, first = indent, statement.line
        self._add(lines, [indent + text + ending for text in rewrite.before], ADDED_BEFORE)
        written = raw[statement.start : statement.end]
        text = written if rewrite.text == statement.text else _with_comments(rewrite.text, written)
        if text:
            kept = head + text + tail
        else:  # its label and its comment stay
            kept = head + tail.lstrip(" \t") if tail.strip() else head.rstrip() + ending
        if kept.strip():
            self._add(lines, (kept.removesuffix("\r") + ending).split("\n"), first)
        self._add(lines, [indent + text + ending for text in rewrite.after], ADDED_AFTER)
        if is_last and lines:
            lines[-1] = lines[-1].removesuffix("\r")


def _with_comments(text: str, written: str) -> str:
    """Puts back the comments inside a statement, which its text has as blanks."""
    for comment in re.findall(r"(?s)/\*.*?\*/", written):
        blank = " " * len(comment)
        if " " + blank in text:
            text = text.replace(" " + blank, " " + comment, 1)
        else:
            text = text.replace(blank, comment, 1) if blank in text else f"{text} {comment}"
    return text


def _closing(text: str, opening: int) -> int:
    """The position after the bracket that closes the one at `opening`."""
    depth = 0
    for at in range(opening, len(text)):
        depth += int(text[at] in "([") - int(text[at] in ")]")
        if not depth:
            return at + 1
    return len(text)


def _with_fields(text: str, fields: Fields, old: int, new: int) -> str:
    """Rewrites only the fields that change, so that the others keep their symbols. Empty if it cannot."""
    spans: dict[str, list[int]] = {}
    for found in re.finditer(rf"\b({'|'.join(fields.by_name)})(?:_sat)?\s*\(", text):
        if found[1] in spans:
            return ""
        spans[found[1]] = [found.start(), _closing(text, found.end() - 1)]
    if not spans or new == fields.idle:
        return ""
    bounds = list(spans.values())
    parts: list[str] = []
    for name in [*spans, *[name for name in fields.by_name if name not in spans]]:
        mask = fields.by_name[name].mask
        if not (old ^ new) & mask and name in spans:
            parts.append(text[spans[name][0] : spans[name][1]])
        elif (new ^ fields.idle) & mask:
            parts.append(fields.spell_field(name, new))
    separator = text[bounds[0][1] : bounds[1][0]] if len(bounds) > 1 else " | " if fields.is_delay else " "
    return text[: bounds[0][0]] + separator.join(parts) + text[bounds[-1][1] :]


def _differs_only_in_policy(old: Instruction, new: Instruction) -> bool:
    position = old.opcode.positions.get("cpol", -1)
    changed = [at for at, each in enumerate(old.operands) if new.operands[at : at + 1] != [each]]
    return old.opcode is new.opcode and changed == [position]


def _restated(text: str, old: Instruction, new: Instruction, target: Target) -> str:
    """The text for `new`, which keeps as much of the spelling of `old` as it can."""
    spelled = spell(new, target)
    before, after = old.operand("simm16"), new.operand("simm16")
    if text.startswith("."):
        return spelled
    if _differs_only_in_policy(old, new):  # its operands keep their symbols
        return " ".join([re.sub(_POLICY, "", text), *re.findall(_POLICY, spelled)]).rstrip()
    if old.opcode is not new.opcode or len(new.opcode.slots) != 1 or after.kind != IMMEDIATE:
        return spelled
    if new.opcode.name in FIELDED_OPCODES:
        restating = _with_fields(text, Fields(new.opcode.name, target), before.value, after.value)
        if restating:
            return restating
    written = re.match(r"(\S+\s+)(0[xX])?", text)
    if written is None:
        return spelled
    operand = spelled.partition(" ")[2]
    return written[1] + (hex(after.value) if written[2] and operand.isdigit() else operand)


def _shifted_words(text: str, instruction: Instruction, position: int, by: int) -> str:
    """`shifted` for a `.long`. A 16-bit operand is in its only word, and a literal in its second."""
    is_short = instruction.opcode.slots[position].name == "simm16"
    mask, words_before = (0xFFFF, "") if is_short else (0xFFFF_FFFF, r"\w+\s*,\s*")
    found = re.fullmatch(rf"(?i)(\.(?:long|int|4byte)\s+{words_before}0x)([0-9a-f]{{1,8}})", text)
    if found is None or (int(found[2], 16) - instruction.operands[position].value) & mask:
        return ""
    word = int(found[2], 16)
    digits = f"{word & ~mask | word + by & mask:0{len(found[2])}x}"
    return found[1] + (digits.upper() if found[2].isupper() else digits)


def shifted(text: str, instruction: Instruction, position: int, by: int) -> str:
    """The statement of a scalar instruction with `by` added to an operand. Empty if it cannot be found."""
    if text.startswith("."):
        return _shifted_words(text, instruction, position, by)
    operand_number = len([slot for slot in instruction.opcode.slots[:position] if slot.tied_to < 0])
    head = re.match(r"[sS]_\w+\s+", text)
    if head is None:
        return ""
    operands = text[head.end() :].split(",")
    if operand_number >= len(operands):
        return ""
    written = operands[operand_number].strip()
    found = re.fullmatch(r"(.*?)([-+]?)\s*(?<![\w.$@\\])(0[xX][0-9a-fA-F]+|[1-9][0-9]*|0)", written)
    is_sum = re.search(r"[|&^<>=!~]", written) is None
    if found and is_sum and (not found[1] or (found[2] and found[1].rstrip()[-1:] not in "*/%+-")):
        value = int(found[2] + found[3], 0) + by
        digits = hex(abs(value)) if found[3][1:2] in ("x", "X") else str(abs(value))
        changed = found[1] + ("-" if value < 0 else "+" if found[1] else "") + digits
    else:
        changed = f"{written}{by:+}" if is_sum else f"({written}){by:+}"
    operands[operand_number] = operands[operand_number].replace(written, changed)
    return head[0] + ",".join(operands)
