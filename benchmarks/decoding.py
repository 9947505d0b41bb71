"""Compare each instruction that wavefence decodes in some binaries with LLVM's own decoding of it."""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from wavefence.context import Context
from wavefence.formats.binary.containers import find_code_objects
from wavefence.formats.binary.decoder import Decoder, decoder_for
from wavefence.formats.binary.reader import CodeObject
from wavefence.formats.program import ReadOptions
from wavefence.ir.instruction import Instruction
from wavefence.isa.target import Target
from wavefence.llvm.disassembler import find_disassembler

_MOST_ENCODINGS = 200_000  # in one context


def _described(instruction: Instruction) -> object:
    operands = [(each.kind, each.register, each.flags, each.value) for each in instruction.operands]
    return instruction.opcode, instruction.text, operands


def _compare(decoders: dict[Decoder, Target], context: Context, counts: Counter[str]) -> None:
    for decoder, target in decoders.items():
        ours, parsed = decoder._instructions, set(decoder._parser.known.values())
        filled = [encoding for encoding, each in ours.items() if each.text and each not in parsed]
        theirs = Decoder(target, find_disassembler(context), context)._through_llvm(filled)
        counts.update(decoded=len(ours), templated=len(filled))
        for encoding, expected in zip(filled, theirs, strict=True):
            if _described(ours[encoding]) != _described(expected):
                counts["different"] += 1
                print(f"{target.gpu} {encoding.hex()}: {ours[encoding]}, but LLVM has {expected}")
    decoders.clear()
    context.close()


def _files(paths: list[Path]) -> Iterator[Path]:
    for path in paths:
        yield from sorted([*path.rglob("*.co"), *path.rglob("*.hsaco")]) if path.is_dir() else [path]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="binaries, or folders of code objects")
    context = Context()
    counts: Counter[str] = Counter()
    decoders: dict[Decoder, Target] = {}
    for path in _files(parser.parse_args().paths):
        for handle in find_code_objects(str(path)):
            for function in CodeObject(handle, ReadOptions(), context).functions():
                decoders[decoder_for(function.target, context)] = function.target
                function.release()
            if sum(len(each._instructions) for each in decoders) > _MOST_ENCODINGS:
                _compare(decoders, context, counts)
    _compare(decoders, context, counts)
    print("{decoded:,} encodings, {templated:,} from templates, {different:,} different".format_map(counts))
    raise SystemExit(counts["different"] > 0)


if __name__ == "__main__":
    main()
