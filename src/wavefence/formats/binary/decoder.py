"""Decodes machine words, each distinct encoding once: from a template, or by parsing LLVM's disassembly."""

import re
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError
from wavefence.formats.binary.lengths import Lengths
from wavefence.formats.binary.templates import Templates
from wavefence.formats.listing.linear import STOP
from wavefence.formats.syntax.parser import InstructionParser
from wavefence.ir.instruction import Instruction
from wavefence.isa.target import Target, get_target, is_in_llvm22
from wavefence.llvm.disassembler import Disassembler, find_disassembler

_REFILL_ATTEMPTS: Final = 2

OLDEST_DISASSEMBLED: Final = 8  # generation
_VOP3_COMPARE: Final = 0xD4  # the top byte of the first word
_EXEC_LO: Final = b"\x7e"
_WAIT_BVHCNT: Final = b"\xc3\xbf"  # the high half of a wait that llc emits for gfx13, but LLVM cannot decode


_OPCODE: Final = 0xFFFF_0000  # with the format's own bits, in VOP3P
_SCALE_SOURCE: Final = 0x1FF << 50
_FP4_WMMA: Final = 0xCC88_0000
_FP4_SELECT: Final = 1 << 14
_SCALED: Final = 64  # the bit at which a WMMA starts after its scale prefix

# Bits that the hardware ignores. Assemblers fill them differently, and LLVM decodes only its own filling.
# A row has a mask and the value under it that identify an instruction, the ignored bits, and their filling
# in LLVM 22 and in later versions. All are over the whole encoding, as one little-endian number.
_IGNORED_ON_GFX1250: Final[list[tuple[int, int, int, list[int]]]] = [
    # The third source of a WMMA's scale prefix (llvm#178404).
    (_OPCODE, 0xCC35_0000, _SCALE_SOURCE, [0x100 << 50, 0x80 << 50]),
    (_OPCODE, 0xCC3A_0000, _SCALE_SOURCE, [0x100 << 50, 0x80 << 50]),
    # The rest are as AMD's own assembler leaves them in AITER's kernels. An FP4 WMMA selects no halves.
    (_OPCODE, _FP4_WMMA, _FP4_SELECT, [_FP4_SELECT] * 2),
    (_OPCODE << _SCALED, _FP4_WMMA << _SCALED, _FP4_SELECT << _SCALED, [_FP4_SELECT << _SCALED] * 2),
    # A tensor transfer has the form of an image access, but no dim, dmask or fifth address.
    (0xFC3F_8000, 0xD031_0000, 0xFF << 56 | 0xF << 22 | 7, [0x7C << 56 | 1 << 22 | 1] * 2),
]


def _refilled(encoding: bytes, attempt: int) -> bytes:
    """An equivalent gfx1250 encoding, whose ignored bits are filled as one version of LLVM expects."""
    bits = int.from_bytes(encoding, "little")
    for mask, value, ignored, fillings in _IGNORED_ON_GFX1250:
        if bits & mask == value and ignored >> 8 * len(encoding) == 0:
            bits = bits & ~ignored | fillings[attempt]
    return bits.to_bytes(len(encoding), "little")


class Chunk:
    """A few consecutive instructions. Kernels have many chunks in common, and each takes one look-up."""

    def __init__(self, instructions: list[Instruction], sizes: bytes) -> None:
        self.instructions = instructions  # STOP stands for what is not understood
        self.sizes = sizes


class _Blank:
    """A place in a new chunk whose instruction is still to come from LLVM."""

    def __init__(self, encoding: bytes, instructions: list[Instruction], at: int) -> None:
        self.encoding = encoding
        self.instructions = instructions
        self.at = at


class Decoder:
    def __init__(self, target: Target, disassembler: Disassembler, context: Context) -> None:
        self.lengths = Lengths(target)
        self.wants_batches = disassembler.starts_a_process_each_time()
        self._disassembler = disassembler
        # Learning takes a request of its own, which is not worth a process.
        learns = not self.wants_batches and target.generation >= OLDEST_DISASSEMBLED
        self._templates = Templates(target) if learns else None
        self._instructions: dict[bytes, Instruction] = {}
        self._chunks: dict[bytes, Chunk] = {}
        self._unknown_texts: dict[bytes, str] = {}
        self._gpu = target.assembler_gpu
        self._is_gfx13 = target.generation == 13
        self._has_ignored_fields = target.has("gfx125x")
        self._parser = InstructionParser(target, context)
        self._cmpx_bit = 0 if target.generation < 10 else 0x10 if target.generation == 10 else 0x80
        wave = f"+wavefrontsize{32 if target.wave32 else 64}"
        # The hardware names halves of registers. A few encodings decode only as whole ones in LLVM.
        has_halves = target.has("true16")
        self._features = [f"{wave},+real-true16", f"{wave},-real-true16"] if has_halves else [wave]

    def decode(self, pieces: list[bytes]) -> list[Chunk]:
        chunks: list[Chunk] = []
        new: dict[bytes, Chunk] = {}
        blanks: list[_Blank] = []
        for piece in pieces:
            chunk = self._chunks.get(piece) or new.get(piece)
            if chunk is None:
                chunk = new[piece] = self._new_chunk(piece, blanks)
            chunks.append(chunk)
        if blanks:
            self._fill(blanks)
        self._chunks.update(new)  # only now, since LLVM may fail
        return chunks

    def _new_chunk(self, piece: bytes, blanks: list[_Blank]) -> Chunk:
        encodings = self.lengths.split(piece)
        instructions = [STOP] * len(encodings)
        for at, encoding in enumerate(encodings):
            instruction = self._instructions.get(encoding) or self._from_template(encoding)
            if instruction is None:
                blanks.append(_Blank(encoding, instructions, at))
            else:
                instructions[at] = instruction
        return Chunk(instructions, bytes([len(each) for each in encodings]))

    def _from_template(self, encoding: bytes) -> Instruction | None:
        instruction = None if self._templates is None else self._templates.decode(encoding)
        if instruction is not None:
            self._instructions[encoding] = instruction
        return instruction

    def _fill(self, blanks: list[_Blank]) -> None:
        encodings = list({blank.encoding: 0 for blank in blanks})
        if self._templates is not None and self._templates.learn(self._through_llvm):
            encodings = [
                each for each in encodings if not (each in self._instructions or self._from_template(each))
            ]
        self._decode_new(encodings)
        for blank in blanks:
            blank.instructions[blank.at] = self._instructions[blank.encoding]

    def _through_llvm(self, encodings: list[bytes]) -> list[Instruction]:
        self._decode_new([each for each in encodings if each not in self._instructions])
        return [self._instructions[each] for each in encodings]

    def _decode_new(self, new: list[bytes]) -> None:
        new = self._decode_as(new, [self._canonical(each) for each in new])
        for attempt in range(_REFILL_ATTEMPTS if self._has_ignored_fields else 0):
            new = self._decode_as(new, [_refilled(each, attempt) for each in new])
        for encoding in new:
            count, word = int.from_bytes(encoding[:2], "little"), encoding[2:]
            if not (
                self._is_gfx13 and word == _WAIT_BVHCNT and self._parse(encoding, f"s_wait_bvhcnt {count}")
            ):
                self._instructions[encoding] = STOP

    def _decode_as(self, encodings: list[bytes], spellings: list[bytes]) -> list[bytes]:
        """Decodes each encoding through its equivalent in `spellings`, and returns those that still fail."""
        for features in self._features:
            if encodings:
                texts = self._disassembler.disassemble(self._gpu, features, spellings)
                left = [at for at, text in enumerate(texts) if not self._parse(encodings[at], text)]
                encodings, spellings = [encodings[at] for at in left], [spellings[at] for at in left]
        return encodings

    def _canonical(self, encoding: bytes) -> bytes:
        """From gfx10 on, v_cmpx_e64 ignores its result field. LLVM once left it 0; now it wants EXEC."""
        if encoding[3] != _VOP3_COMPARE or not encoding[2] & self._cmpx_bit:
            return encoding
        return _EXEC_LO + encoding[1:]

    def _parse(self, encoding: bytes, text: str) -> bool:
        if not text:
            return False
        try:
            # LLVM remarks on registers that it would not have chosen, such as an unaligned pair.
            plain = re.sub(r"\s*/\*Invalid register.*?\*/", "", text) if "/*" in text else text
            self._instructions[encoding] = self._parser.parse(plain)
        except InputError:
            self._unknown_texts[encoding] = text
            return False
        return True

    def problem(self, encoding: bytes) -> str:
        """Why an encoding was not understood."""
        text = self._unknown_texts.get(encoding)
        if text is not None:
            return f"unknown instruction '{text}'"
        words = [encoding[start : start + 4][::-1].hex() for start in range(0, len(encoding), 4)]
        return f"LLVM cannot decode 0x{' 0x'.join(words)} for {self._gpu}"


class _Decoders:
    """The decoders that use one disassembler, and the GPUs that it is known to support."""

    def __init__(self, disassembler: Disassembler) -> None:
        self.by_target: dict[Target, Decoder] = {}
        self.known_gpus: set[str] = set()


def decoder_for(target: Target, context: Context) -> Decoder:
    """The context's decoder for this GPU and wave size. No other feature changes what an encoding means."""
    plain = get_target(target.gpu, "" if target.wave32 else "+wavefrontsize64")
    disassembler = find_disassembler(context)
    decoders = context.get_for(_Decoders, disassembler).by_target
    if plain not in decoders:
        decoders[plain] = Decoder(plain, disassembler, context)
    return decoders[plain]


def why_undecodable(target: Target, context: Context) -> str:
    """Empty if this GPU's code can be decoded. Raises LlvmError if there is no LLVM."""
    if target.generation < OLDEST_DISASSEMBLED:
        return f"LLVM has no disassembler for {target.gpu}; check the assembly instead"
    disassembler = find_disassembler(context)
    known = context.get_for(_Decoders, disassembler).known_gpus
    gpu = target.assembler_gpu
    if gpu not in known and not disassembler.knows(gpu):
        needed = "a newer one" if is_in_llvm22(gpu) else "LLVM 23 or later"
        return f"this LLVM cannot decode {target.gpu}; {needed} is needed"
    known.add(gpu)
    return ""
