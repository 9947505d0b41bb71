"""Regenerate src/wavefence/isa/data from an installed LLVM.

    python tools/tables/generate.py [/usr/lib/llvm-22]

Needs LLVM's headers and static libraries, and clang (Debian: llvm-22-dev, clang-22, lld-22).
"""

import sys
from pathlib import Path

import isa_tables
import syntax_tables
from dumper import run_dumper
from matcher import dump_syntax


def main() -> None:
    llvm = Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/lib/llvm-22")
    isa = run_dumper(llvm, "dump_isa.cpp")
    isa_tables.write_all(isa)
    syntax_tables.write_all(isa, dump_syntax(llvm, isa))


if __name__ == "__main__":
    main()
