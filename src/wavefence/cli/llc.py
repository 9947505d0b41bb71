"""`wavefence llc`."""

import os

from wavefence.driver.arguments import LlcArguments
from wavefence.driver.run_passes import requested_passes, run_passes
from wavefence.errors import UsageError
from wavefence.formats import files
from wavefence.passes.base import flags_of
from wavefence.passes.registry import PASS_NAMES, pass_class

_HELP = """usage: wavefence llc [llc's flags] [FILE]

Stand in for llc. With -run-pass or -passes, run wavefence's passes on MIR; no LLVM is needed.

  -run-pass=PASS,...  -passes=PASS,...  -mtriple  -march  -mcpu  -mattr  -O0..3  -x  -o
  --compat=llvm22     apply just LLVM 22's rules, bugs included

passes and their options:"""


def _print_help() -> None:
    print(_HELP)
    for name in PASS_NAMES:
        print(f"  {name}")
        for flag, kind in flags_of(pass_class(name)).items():
            print(f"      -{flag}{'=N' if kind is int else ''}")


def _default_output(path: str) -> str:
    return path if path == files.STANDARD_STREAM else os.path.splitext(path)[0] + ".s"


def main(words: list[str]) -> int:
    arguments = LlcArguments(words)
    if "help" in arguments.options or "h" in arguments.options:
        _print_help()
        return 0
    if "run-pass" not in arguments.options and "passes" not in arguments.options:
        raise UsageError("name the passes to run with -run-pass")
    name = files.display_name(arguments.input)
    pass_names = requested_passes(arguments)
    text = files.decode_text(files.read_bytes(arguments.input), name).removeprefix("\ufeff")
    output = run_passes(text, name, pass_names, arguments)
    files.write_bytes(arguments.get("o") or _default_output(arguments.input), files.encode_text(output))
    return 0
