"""Splits the text after a mnemonic into operands and modifiers, before the opcode is known."""

from typing import Final

from wavefence.errors import InputError
from wavefence.formats.expressions import END, Scanner, Symbols, is_name, is_real
from wavefence.formats.syntax import bit_fields, modifiers
from wavefence.ir.operand import ABSENT, Operand, define, immediate, symbol, use
from wavefence.isa import registers
from wavefence.isa.registers import NO_REGISTER, Register
from wavefence.isa.target import Target

# What a token is.
REGISTER: Final = 0
INTEGER: Final = 1
REAL: Final = 2
SYMBOLIC: Final = 3  # an expression with no value yet, or a bare word
MODIFIER: Final = 4  # `name:value`
LIST: Final = 5  # of registers that are not consecutive, such as the addresses of an image instruction

_FILES: Final = {
    "v": registers.VGPR,
    "s": registers.SGPR,
    "a": registers.AGPR,
    "acc": registers.AGPR,
    "ttmp": registers.TTMP,
}
_ENCODABLE: Final = 256
_LONGEST_TUPLE: Final = 32
_PAIRS: Final = {
    "vcc": "vcc",
    "exec": "exec",
    "flat_scratch": "flat_scr",
    "xnack_mask": "xnack_mask",
    "tba": "tba",
    "tma": "tma",
}
_SOURCES: Final = (
    "shared_base", "shared_limit", "private_base", "private_limit", "pops_exiting_wave_id",
    "vccz", "execz", "scc", "flat_scratch_base_lo", "flat_scratch_base_hi",
)  # fmt: skip
# The special registers, with MIR's name for each.
_SPECIALS: Final = {
    **{name + part: own + part for name, own in _PAIRS.items() for part in ("", "_lo", "_hi")},
    **{prefix + name: "src_" + name for name in _SOURCES for prefix in ("", "src_")},
    "m0": "m0", "null": "sgpr_null", "lds_direct": "lds_direct", "src_lds_direct": "lds_direct",
}  # fmt: skip
_WRAPPERS: Final = {"neg": modifiers.NEG, "abs": modifiers.ABS, "sext": modifiers.SEXT, "lit": 0, "lit64": 0}
_NO_ITEMS: Final[list["Token"]] = []


class Token:
    def __init__(self, kind: int, operand: Operand) -> None:
        self.kind = kind
        self.operand = operand  # for a register, the operand that uses it
        self.result = operand  # and the operand that defines it
        self.real = 0.0
        self.source_bits = 0  # of `srcN_modifiers`
        self.word = ""  # a modifier's name, or a bare word that could be a modifier or `off`
        self.setting = operand  # what it would put into its slot as a modifier
        self.items = _NO_ITEMS  # what stood in square brackets
        self.shape = 0  # the same for all tokens that fit the same places

    def set_shape(self, word_numbers: dict[str, int]) -> None:
        """Packs all that matching depends on into one number, the key of the parser's trie."""
        register = self.operand.register
        if self.kind == REGISTER:
            # A special register stands for itself, and some encodings reach only the first 128 others.
            which = register.first if register.file == registers.SPECIAL else int(register.index < 128)
            detail = (which << 10 | register.count) << 3 | register.file
        elif self.kind == INTEGER:
            detail = int(0 <= self.operand.value < 256)
        else:
            detail = self.setting.value & 1 if self.word == "th" else 0  # whether an atomic returns
        word = word_numbers.setdefault(self.word, len(word_numbers))
        self.shape = ((word << 23 | detail) << 3 | self.kind) << 1 | int(self.source_bits != 0)


def _register_token(register: Register) -> Token:
    token = Token(REGISTER, use(register))
    token.result = define(register)
    return token


def _split_register(lexeme: str) -> tuple[str, str, str]:
    """`v12.h` as `v`, `12` and `.h`."""
    stem, half = (lexeme[:-2], lexeme[-2:]) if lexeme.endswith((".l", ".h")) else (lexeme, "")
    prefix = stem.rstrip("0123456789")
    return prefix, stem[len(prefix) :], half


class TokenReader:
    def __init__(self, target: Target, symbols: Symbols, word_numbers: dict[str, int]) -> None:
        self._word_numbers = word_numbers
        self._target = target
        self._symbols = symbols

    def read(self, text: str) -> list[Token]:
        scanner = Scanner(text, self._symbols)
        tokens: list[Token] = []
        while scanner.peek() != END:
            token = self._token(scanner)
            token.set_shape(self._word_numbers)
            tokens.append(token)
        return tokens

    def _token(self, scanner: Scanner) -> Token:
        first = scanner.peek()
        if scanner.peek(1) == ":" and is_name(first):
            scanner.at += 2
            token = Token(MODIFIER, modifiers.read_value(scanner, first, self._target))
            token.word = first
            return token
        if first in bit_fields.FUNCTIONS and scanner.peek(1) == "(":
            return Token(INTEGER, immediate(bit_fields.read_function(scanner, self._target)))
        if first == "{":
            return Token(INTEGER, immediate(bit_fields.read_record(scanner)))
        start = scanner.at
        token = self._source(scanner)
        if scanner.at == start + 1:
            value = modifiers.flag_value(first)
            if value >= 0 or first == "off":
                token.word = first
                token.setting = immediate(value) if value >= 0 else ABSENT
        return token

    def _source(self, scanner: Scanner) -> Token:
        """A register or a constant, inside any of `-`, `|...|`, `neg()`, `abs()`, `sext()` and `lit()`."""
        bits = 0
        closers: list[str] = []
        while True:
            first, second = scanner.peek(), scanner.peek(1)
            if first in _WRAPPERS and second == "(":
                bits |= _WRAPPERS[first]
                closers.append(")")
                scanner.at += 2
            elif first == "|":
                bits |= modifiers.ABS
                closers.append(scanner.take())
            elif first == "-" and (second in ("|", "abs") or self._starts_register(scanner, 1)):
                bits |= modifiers.NEG
                scanner.take()
            else:
                break
        if self._starts_register(scanner, 0):
            token = self._registers(scanner)
        else:
            token = self._constant(scanner, "|" in closers)
        for closer in reversed(closers):
            scanner.expect(closer)
        token.source_bits = bits
        return token

    def _constant(self, scanner: Scanner, is_between_bars: bool) -> Token:
        start = scanner.at
        is_negative = scanner.peek() == "-"
        digits = scanner.peek(int(is_negative))
        if is_real(digits):
            scanner.at += 1 + int(is_negative)
            token = Token(REAL, symbol(scanner.text_from(start)))
            try:
                token.real = (float.fromhex if digits[1:2] in ("x", "X") else float)(token.operand.text)
            except (ValueError, OverflowError):
                raise InputError(f"'{digits}' is not a number") from None
            return token
        scanner.is_known = True
        value = scanner.primary() if is_between_bars else scanner.expression()
        if scanner.is_known:
            return Token(INTEGER, immediate(value))
        return Token(SYMBOLIC, symbol(self._symbols.substituted(scanner.text_from(start))))

    def _starts_register(self, scanner: Scanner, ahead: int) -> bool:
        while scanner.peek(ahead) == "[":
            ahead += 1
        first = scanner.peek(ahead)
        if first in _SPECIALS or (first in _FILES and scanner.peek(ahead + 1) == "["):
            return True
        prefix, digits, _ = _split_register(first)
        return prefix in _FILES and digits != ""

    def _registers(self, scanner: Scanner, depth: int = 0) -> Token:
        if depth > 1 or not scanner.skip("["):  # an image's address may itself be a list
            return _register_token(self._register(scanner))
        items = [self._registers(scanner, depth + 1)]
        while scanner.skip(","):
            items.append(self._registers(scanner, depth + 1))
        scanner.expect("]")
        for item in items:
            item.set_shape(self._word_numbers)
        joined = _join([item.operand.register for item in items])
        token = Token(LIST, ABSENT) if joined is NO_REGISTER else _register_token(joined)
        token.items = items
        return token

    def _register(self, scanner: Scanner) -> Register:
        if scanner.peek() in _SPECIALS:
            return registers.named(_SPECIALS[scanner.take()])
        prefix, digits, half = _split_register(scanner.peek())
        if prefix not in _FILES:
            raise scanner.unexpected("a register")
        scanner.take()
        if digits:
            first = last = int(digits[:9])
        else:
            scanner.expect("[")
            first = scanner.integer()
            last = scanner.integer() if scanner.skip(":") else first
            scanner.expect("]")
            half = scanner.take() if scanner.peek() in (".l", ".h") else ""
        file = _FILES[prefix]
        self._check_range(prefix, first, last)
        if half and first == last:
            return registers.half(file, first, half == ".h")
        return registers.numbered(file, first, last - first + 1)

    def _check_range(self, prefix: str, first: int, last: int) -> None:
        file = _FILES[prefix]
        # Only the first number is encoded, so where there are more VGPRs, a tuple may reach into them.
        has_more = file == registers.VGPR and self._target.has("1024-addressable-vgprs")
        end = _ENCODABLE + _LONGEST_TUPLE if has_more else min(registers.file_size(file), _ENCODABLE)
        if not (0 <= first <= last < end and first < _ENCODABLE):
            problem = "is out of range"
        elif file < registers.SPECIAL and last > first and first % (2 if last == first + 1 else 4):
            problem = "is not aligned"
        else:
            return
        name = f"{prefix}{first}" if first == last and first >= 0 else f"{prefix}[{first}:{last}]"
        raise InputError(f"register {name} {problem}")


def _join(parts: list[Register]) -> Register:
    """The one register that consecutive ones make, or NO_REGISTER."""
    first = parts[0]
    for at, part in enumerate(parts):
        if part.count != 2 or part.file != first.file or part.first != first.first + 2 * at:
            return NO_REGISTER
    if len(parts) == 1:
        return first
    if first.file != registers.SPECIAL:
        return registers.numbered(first.file, first.index, len(parts))
    is_pair = len(parts) == 2 and first.name.endswith("_lo")
    return registers.named(first.name.removesuffix("_lo")) if is_pair else NO_REGISTER
