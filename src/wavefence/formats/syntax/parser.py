"""Parses one statement of assembly, or one line of LLVM's disassembler, into an `Instruction`.

It accepts what llvm-mc accepts, and picks the same encoding. It does not validate: it lets through some
operands that llvm-mc refuses, such as an offset out of range or one scalar source too many.
"""

import re
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, did_you_mean
from wavefence.formats.expressions import Scanner, Symbols
from wavefence.formats.flag_operands import with_flag_sources
from wavefence.formats.syntax import tokens
from wavefence.formats.syntax.bit_fields import FIELDED_OPCODES, Fields
from wavefence.formats.syntax.matching import InstructionBuilder, find_match
from wavefence.formats.syntax.tokens import Token, TokenReader
from wavefence.ir.instruction import Instruction, build
from wavefence.isa import syntax
from wavefence.isa.syntax import Form
from wavefence.isa.target import Target

_SUFFIXES: Final = ("_e64_dpp", "_e64", "_e32", "_dpp", "_sdwa")
_VOPD3: Final = "_e96"
_QUOTED_FIELD: Final = r"""(?:"(?:[^"\\]|\\.)*"|'\\?.'|[^,])+"""
_MAX_SPLIT_FIELD: Final = 200  # characters; this bounds the recursion


class _Node:
    """A node of a trie that leads from the shapes of a token list to its builder."""

    def __init__(self) -> None:
        self.children: dict[int, _Node] = {}
        self.builder: InstructionBuilder | None = None


class _Mnemonic:
    def __init__(self, name: str, forms: list[Form], target: Target) -> None:
        self.name = name
        self.forms = forms
        self.root = _Node()
        self.fields = Fields(forms[0].name, target) if forms[0].name in FIELDED_OPCODES else None
        self.scatters_addresses = target.generation >= 10 and forms[0].name.startswith("IMAGE_")


class _Tables:
    """What all parsers for one target share, within a context."""

    def __init__(self, target: Target) -> None:
        self.mnemonics: dict[str, _Mnemonic] = {}  # as written
        self.word_numbers: dict[str, int] = {}  # for `Token.shape`
        self._suggestions: dict[str, str] = {}

    def suggestion(self, stem: str) -> str:
        """Cached, since without LLVM each call of an included macro is an unknown instruction."""
        if stem not in self._suggestions:
            self._suggestions[stem] = did_you_mean(stem, syntax.all_mnemonics())
        return self._suggestions[stem]


def _open_brackets(text: str) -> int:
    opened = text.count("[") + text.count("(") + text.count("{")
    return opened - text.count("]") - text.count(")") - text.count("}")


def _look_up(written: str, target: Target, tables: _Tables) -> _Mnemonic:
    name = stem = written.lower()
    suffix = ""
    for each in _SUFFIXES:
        if not suffix and name.endswith(each):
            stem, suffix = name.removesuffix(each), each
    forms = syntax.syntax_of(target).forms(stem.removesuffix(_VOPD3) if "::" in stem else stem)
    if "::" in stem:
        forms = [form for form in forms if _VOPD3 in form.name or not stem.endswith(_VOPD3)]
    chosen = [form for form in forms if suffix in ("", syntax.SUFFIXES[form.variant])]
    if chosen:
        return _Mnemonic(name, chosen, target)
    if forms:
        raise InputError(f"{stem} has no {suffix[1:]} form on {target.gpu}")
    if syntax.is_mnemonic(stem):
        raise InputError(f"{target.gpu} has no instruction {stem.replace('::', ' :: ')}")
    if "::" in stem:
        raise InputError(f"{' and '.join(stem.split('::'))} cannot be issued as a pair")
    raise InputError(f"unknown instruction '{written[:60]}'{tables.suggestion(stem[:60])}")


class InstructionParser:
    """Equal statements give the same object, for as long as their symbols keep their values."""

    def __init__(self, target: Target, context: Context, symbols: Symbols | None = None) -> None:
        self.target = target
        self.wave_sizes: dict[Instruction, int] = {}  # of those whose operands imply one
        self.symbolic: list[Instruction] = []  # those with an operand that has no value
        self._symbols = symbols or Symbols()
        self._version = self._symbols.version
        self._tables = context.get_for(_Tables, target)
        self._reader = TokenReader(target, self._symbols, self._tables.word_numbers)
        self._mnemonics = self._tables.mnemonics
        self.known: dict[str, Instruction] = {}  # by statement; valid as of the last `drop_stale`
        self._fields: dict[str, list[Token]] = {}  # by the text between two commas
        self._symbolic_fields: list[str] = []  # those that a symbol's change may make wrong

    def drop_stale(self) -> None:
        """Forget what may depend on a symbol that has changed."""
        if self._version != self._symbols.version:
            self._version = self._symbols.version
            self.known.clear()
            for field in self._symbolic_fields:
                self._fields.pop(field, None)
            self._symbolic_fields.clear()

    def knows_mnemonic(self, mnemonic: str) -> bool:
        return mnemonic in self._mnemonics

    def parse(self, text: str) -> Instruction:
        """The statement has no label, comment or space around it. Raises InputError."""
        self.drop_stale()
        instruction = self.known.get(text)
        if instruction is None:
            instruction = self.known[text] = self._parse(text)
            instruction.text = text
        return instruction

    def _parse(self, text: str) -> Instruction:
        if "::" in text:
            return self._parse_pair(text)
        parts = text.split(None, 1)
        mnemonic = self._mnemonic(parts[0] if parts else "")
        rest = parts[1] if len(parts) > 1 else ""
        if mnemonic.fields is not None:
            return build(mnemonic.forms[0].name, mnemonic.fields.read(Scanner(rest, self._symbols)))
        given = self._tokens(rest)
        if mnemonic.scatters_addresses:
            given = [item for token in given for item in token.items or [token]]
        return self._build(mnemonic, given)

    def _parse_pair(self, text: str) -> Instruction:
        halves = [[*half.split(None, 1), "", ""] for half in text.split("::", 1)]
        name = f"{halves[0][0]}::{halves[1][0]}"
        given = self._tokens(halves[0][1]) + self._tokens(halves[1][1])
        instruction = self._build(self._mnemonic(name), given)
        # The short encoding needs one even result and one odd.
        first, second = instruction.operands[0].register, instruction.operands[1].register
        if (first.index - second.index) % 2 == 0 and self.target.has("gfx1250-insts"):
            return self._build(self._mnemonic(name + _VOPD3), given)
        return instruction

    def _mnemonic(self, name: str) -> _Mnemonic:
        mnemonic = self._mnemonics.get(name)
        if mnemonic is None:
            mnemonic = self._mnemonics[name] = _look_up(name, self.target, self._tables)
        return mnemonic

    def _tokens(self, text: str) -> list[Token]:
        found: list[Token] = []
        fields = re.findall(_QUOTED_FIELD, text) if '"' in text or "'" in text else text.split(",")
        at = 0
        while at < len(fields):
            field = fields[at]
            at += 1
            known = self._fields.get(field)
            if known is None:
                end, depth = at, _open_brackets(field)
                while depth > 0 and end < len(fields):  # that comma was inside brackets
                    depth += _open_brackets(fields[end])
                    end += 1
                if end > at:
                    field, at = ",".join(fields[at - 1 : end]), end
                    known = self._fields.get(field)
                if known is None:
                    known = self._read_field(field)
            for token in known:
                found.append(token)
        return found

    def _read_field(self, field: str) -> list[Token]:
        """Tokenizes and caches a field. The halves of `off offset:16` repeat more, so each is cached too."""
        lookups = self._symbols.lookups
        head, _, last = field.rpartition(" ")
        has_halves = last[:1].isalpha() and (head[-1:].isalnum() or head.endswith("]"))
        if has_halves and len(field) < _MAX_SPLIT_FIELD and not _open_brackets(head) and '"' not in head:
            found = self._fields.get(head) or self._read_field(head)
            found = found + (self._fields.get(last) or self._read_field(last))
        else:
            found = self._reader.read(field)
        if has_halves or self._symbols.lookups != lookups:
            self._symbolic_fields.append(field)
        self._fields[field] = found
        return found

    def _build(self, mnemonic: _Mnemonic, given: list[Token]) -> Instruction:
        node = mnemonic.root
        for token in given:
            child = node.children.get(token.shape)
            if child is None:
                child = node.children[token.shape] = _Node()
            node = child
        builder = node.builder
        if builder is None:
            match = find_match(mnemonic.forms, given)
            if match is None:
                raise self._mismatch(mnemonic, given)
            builder = node.builder = InstructionBuilder(match, given, self.target)
        instruction = with_flag_sources(builder.build(given), self.target)
        if builder.wave_size:
            self.wave_sizes[instruction] = builder.wave_size
        if builder.has_symbol:
            self.symbolic.append(instruction)
        return instruction

    def _mismatch(self, mnemonic: _Mnemonic, given: list[Token]) -> InputError:
        name = mnemonic.name.removesuffix(_VOPD3).replace("::", " :: ")
        for at, token in enumerate(given):
            others = given[:at] + given[at + 1 :]
            if (token.word or token.kind == tokens.SYMBOLIC) and find_match(mnemonic.forms, others):
                return InputError(
                    f"{name} takes no '{token.word or token.operand.text}' here on {self.target.gpu}"
                )
        return InputError(f"these operands do not fit {name} on {self.target.gpu}")
