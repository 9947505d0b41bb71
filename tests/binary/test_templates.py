"""Encodings that are decoded from a template come out as LLVM decodes them."""

import random

import pytest
from binary_files import assemble, functions

from wavefence.context import Context
from wavefence.formats.binary.decoder import Decoder
from wavefence.formats.binary.lengths import PADDING
from wavefence.formats.binary.templates import Templates
from wavefence.isa.target import get_target
from wavefence.llvm.disassembler import find_disassembler

GPUS = ["gfx803", "gfx908", "gfx950", "gfx1030", "gfx1100", "gfx1201", "gfx1250"]
# Where the formats have vector registers, and a few places where they have none.
FIELDS = [0, 9, 17, 32, 40, 41, 48, 50, 55, 56, 64]


@pytest.fixture(scope="module")
def llvm_decoder(llvm):
    context = Context()
    yield lambda gpu: Decoder(get_target(gpu), find_disassembler(context), context)
    context.close()


def described(instruction):
    operands = [(each.kind, each.register, each.flags, each.value) for each in instruction.operands]
    return instruction.opcode, instruction.text, operands, instruction.reads, instruction.writes


def decoded(decoder, encodings):
    return [chunk.instructions[0] for chunk in decoder.decode(encodings)]


def whole(decoder, bits):
    code = bits.to_bytes(20, "little")
    return code[: decoder.lengths.at(code + PADDING, 0)]


def with_other_fields(draw, bits):
    for low in draw.sample(FIELDS, 2):
        bits = bits & ~(255 << low) | draw.choice([0, 1, 127, 128, 254, 255, draw.randrange(256)]) << low
    return bits


@pytest.mark.parametrize("gpu", GPUS)
def test_random_encodings_come_out_as_from_llvm(llvm_decoder, gpu):
    draw, decoder, templates = random.Random(0), llvm_decoder(gpu), Templates(get_target(gpu))
    sparse = [draw.getrandbits(96) & draw.getrandbits(96) & draw.getrandbits(96) for _ in range(900)]
    prefixes = [0b110100, 0b110101, 0b110011, 0b110110, 0b111000, 0b110111, 0b111011, 0b011111, 0b000010]
    drawn = [bits & ~(63 << 26) | draw.choice(prefixes) << 26 for bits in sparse]
    texts = decoder._through_llvm([whole(decoder, bits) for bits in drawn])
    valid = [bits for bits, instruction in zip(drawn, texts, strict=True) if instruction.text][:150]
    encodings = [whole(decoder, with_other_fields(draw, bits)) for bits in valid for _ in range(12)]
    for encoding in encodings * 5:
        templates.decode(encoding)
    templates.learn(decoder._through_llvm)
    filled = {each: instruction for each in encodings if (instruction := templates.decode(each))}
    assert len(filled) > 200
    assert [described(each) for each in filled.values()] == [
        described(each) for each in decoder._through_llvm(list(filled))
    ]


def test_llvm_sees_few_of_many_that_differ_only_in_registers(llvm_decoder):
    decoder = llvm_decoder("gfx942")
    encodings = [(0x0200_0100 | number << 17 | 3 << 9 | 5).to_bytes(4, "little") for number in range(1, 256)]
    assert [each.text for each in decoded(decoder, encodings)] == [
        f"v_add_f32_e32 v{number}, v5, v3" for number in range(1, 256)
    ]
    assert len(decoder._parser.known) == 2


def test_a_tuple_past_the_last_register_is_still_not_understood(llvm):
    loads = "".join(f"ds_read_b128 v[{first}:{first + 3}], v1\n" for first in range(4, 60, 4))
    (code,) = functions(assemble(loads + ".long 0xd9fe0000, 0xfe000001", "gfx900"))
    assert [gap.reason for gap in code.gaps] == ["unknown instruction 'ds_read_b128 v[254:257], v1'"]


def test_a_field_whose_top_bit_picks_a_half_is_left_to_llvm(llvm):
    lines = [f"v_add_f16_e32 v{number}.{half}, v1.l, v2.h" for number in range(1, 9) for half in "lh"]
    (code,) = functions(assemble("\n".join(lines), "gfx1201", "-mattr=+real-true16"))
    assert [site.instruction.text for site in code.blocks[0].sites] == lines
