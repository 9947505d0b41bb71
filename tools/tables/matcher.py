"""Run dump_syntax.cpp, which reads tables that LLVM's assembler keeps to itself."""

import re
import subprocess
import tempfile
from pathlib import Path

from dumper import HERE, Dump, run_dumper

PRIVATE_SYMBOL = re.compile(r"_ZL\d+(MatchTable\d|MnemonicTable|FeatureBitsets|applyMnemonicAliases)")


def dump_syntax(llvm: Path, isa: Dump) -> Dump:
    library = llvm / "lib" / "libLLVMAMDGPUAsmParser.a"
    listing = subprocess.check_output(["llvm-nm-22", "--print-size", library], text=True)
    renames, exports, sizes = [], [], []
    for fields in map(str.split, listing.splitlines()):
        if len(fields) == 4 and (found := PRIVATE_SYMBOL.match(fields[3])):
            renames.append(f"--redefine-sym={fields[3]}={found[1]}")
            exports.append(f"--globalize-symbol={found[1]}")
            sizes.append(f"-DBYTES_{found[1]}=0x{fields[1]}")
    with tempfile.TemporaryDirectory() as scratch:
        opened = Path(scratch, library.name)
        subprocess.run(["llvm-objcopy-22", *renames, library, opened], check=True)
        subprocess.run(["llvm-objcopy-22", *exports, opened], check=True)
        return run_dumper(llvm, "dump_syntax.cpp", [*sizes, str(opened)], "\n".join(guesses(isa)))


def guesses(isa: Dump) -> list[str]:
    """Names that the assembler may take though it never prints them."""
    found = {line for line in (HERE / "other_names.txt").read_text().splitlines() if not line.startswith("#")}
    for opcode in isa["opcodes"]:
        words = opcode["name"].lower().split("_")
        found.update("_".join(words[:count]) for count in range(1, len(words) + 1))
    return sorted(found)
