"""`-print-before` and `-print-after` for our passes."""

import sys
import textwrap
from typing import Final

from wavefence.formats.mir.reader import MirFile, MirFunction
from wavefence.formats.mir.writer import write_mir
from wavefence.llc.driver.arguments import LlcArguments

BANNER: Final = "*** IR Dump "
# As llc names them, so that scripts find its banners and ours alike.
_TITLES: Final = {
    "si-post-ra-bundler": "SI post-RA bundler",
    "si-memory-legalizer": "SI Memory Legalizer",
    "si-insert-waitcnts": "SI insert wait instructions",
    "si-insert-hard-clauses": "SI Insert Hard Clauses",
    "post-RA-hazard-rec": "Post RA hazard recognizer",
    "amdgpu-wait-sgpr-hazards": "AMDGPU Insert waits for SGPR read hazards",
    "amdgpu-insert-delay-alu": "AMDGPU Insert Delay ALU",
}


def _is_wanted(side: str, name: str, arguments: LlcArguments) -> bool:
    return arguments.is_on(f"print-{side}-all") or name in arguments.get(f"print-{side}").split(",")


def is_printed(name: str, arguments: LlcArguments) -> bool:
    return _is_wanted("before", name, arguments) or _is_wanted("after", name, arguments)


def _body(function: MirFunction) -> str:
    file = MirFile()
    file.functions = [function]
    blocks = write_mir(file).rpartition("\nbody:")[2].partition("\n")[2]
    return textwrap.dedent(blocks.removesuffix("...\n"))


def dump(side: str, name: str, function: MirFunction, arguments: LlcArguments) -> None:
    """Prints the function if the flags ask for it on this side of this pass."""
    if not _is_wanted(side, name, arguments):
        return
    only = arguments.get("filter-print-funcs")
    if only and function.code.name not in only.split(","):
        return
    sys.stderr.write(
        f"# {BANNER}{side.title()} {_TITLES[name]} ({name}) ***:\n"
        f"# Machine code for function {function.code.name}:\n\n{_body(function)}\n"
        f"# End machine code for function {function.code.name}.\n\n"
    )
