"""Regenerate src/wavefence/isa/data from LLVM's headers and static libraries.

    tools/llvm23/build FOLDER
    python tools/tables/generate.py FOLDER/llvm-23

Needs Debian's clang-22, lld-22 and llvm-22. older.py writes the tables whose names start with `llvm22_`.
"""

import sys
from pathlib import Path

import isa_tables
import syntax_tables
from dumper import run_dumper
from matcher import dump_syntax


def main() -> None:
    llvm = Path(sys.argv[1])
    isa = run_dumper(llvm, "dump_isa.cpp")
    isa_tables.write_all(isa)
    syntax_tables.write_all(isa, dump_syntax(llvm, isa))


if __name__ == "__main__":
    main()
