"""`wavefence llc`."""

from collections.abc import Iterable

from wavefence.errors import UsageError
from wavefence.formats import files
from wavefence.formats.mir.writer import mir_documents
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.run_passes import after_passes, check_options, requested_passes
from wavefence.llc.passes.base import PASS_NAMES, flags_of, pass_class

_HELP = """usage: wavefence llc [llc's flags] [FILE]

Stand in for llc. LLVM IR, as text or bitcode, goes through llc 22's pipeline with the passes below
run by wavefence. With -run-pass or -passes, they alone run on MIR, and no LLVM is needed.

  -mtriple=T -march=A -mcpu=GPU -mattr=+F,-G -O0..3    the target and the level, as for llc
  -o FILE  -filetype=asm|obj|null  -x ir|mir           the output, its kind, and the input's kind
  -run-pass=PASS,...  -passes=PASS,...                 run just these passes
  -start-before=PASS  -start-after=PASS                run part of the pipeline, from MIR
  -stop-before=PASS   -stop-after=PASS                 ... or to MIR
  -verify-machineinstrs                                verify liveness around each pass
  --compat=llvm22                                      apply just LLVM 22's rules, bugs included

Other flags go through to llc.

passes and their options:"""


def _print_help() -> None:
    print(_HELP)
    for name in PASS_NAMES:
        print(f"  {name}")
        for flag, kind in flags_of(pass_class(name)).items():
            print(f"      -{flag}{'=N' if kind is int else ''}")


def _run_named_passes(arguments: LlcArguments) -> Iterable[bytes]:
    name = files.display_name(arguments.input)
    pass_names = requested_passes(arguments)
    check_options(arguments, pass_names)
    if arguments.get("x") == "ir" or (not arguments.get("x") and arguments.input.endswith((".ll", ".bc"))):
        raise UsageError("-run-pass and -passes take MIR; to get it from IR, use -stop-before=PASS")
    text = files.decode_text(files.read_bytes(arguments.input), name).removeprefix("\ufeff")
    return map(files.encode_text, mir_documents(after_passes(text, name, pass_names, arguments)))


def main(words: list[str]) -> int:
    arguments = LlcArguments(words)
    if any(name in arguments.options for name in ("h", "help", "help-hidden", "help-list")):
        _print_help()
        return 0
    if "version" in arguments.options:
        from wavefence.llvm.tools import describe_llvm

        print(f"wavefence llc, with {describe_llvm()}")
        return 0
    if "run-pass" in arguments.options or "passes" in arguments.options:
        output = _run_named_passes(arguments)
    else:
        from wavefence.llc.driver.compile import LlcFailure, compile_input

        try:
            output = [compile_input(arguments)]
        except LlcFailure as failure:
            return failure.status
    files.write_pieces(arguments.output, output)
    return 0
