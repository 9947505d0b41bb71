"""`wavefence llc`."""

import os
from collections.abc import Iterable

from wavefence.errors import UsageError
from wavefence.formats import files
from wavefence.formats.mir.writer import mir_documents
from wavefence.llc.driver.arguments import LlcArguments, LlcFailure
from wavefence.llc.driver.run_passes import after_passes, check_options, listed_passes
from wavefence.llc.passes.base import PASS_NAMES, flags_of, pass_class

_HELP = """usage: wavefence llc [llc's flags] [FILE]

Stand in for llc. LLVM IR, as text or bitcode, goes through llc 22's pipeline with the passes below
run by wavefence. With -run-pass or -passes they run on MIR, and need no LLVM.

  -mtriple=T -march=A -mcpu=GPU -mattr=+F,-G -O0..3    the target and the level, as for llc
  -o FILE  -filetype=asm|obj|null  -x ir|mir           the output, its kind, and the input's kind
  -run-pass=PASS,...  -passes=PASS,...                 run just these passes, ours or LLVM's
  -print-before=PASS  -print-after=PASS                print the code there; also -print-after-all
  -mcpu=help  -mattr=help                              list the GPUs and their features
  -start-before=PASS  -start-after=PASS                run part of the pipeline, from MIR
  -stop-before=PASS   -stop-after=PASS                 ... or to MIR
  -verify-machineinstrs                                verify liveness around each pass
  --compat=llvm22|llvm23                               apply just that LLVM's rules, bugs included

Other flags go through to llc.

passes and their options:"""
_ASKING_VERSION = "WAVEFENCE_ASKING_LLC_VERSION"


def _print_help() -> None:
    print(_HELP)
    for name in PASS_NAMES:
        print(f"  {name}")
        for flag, kind in flags_of(pass_class(name)).items():
            print(f"      -{flag}{'=N' if kind is int else ''}")


def _print_targets() -> None:
    from wavefence.isa.tables import Table
    from wavefence.isa.target import OTHER_FEATURES, STRICT_GPU

    print("Available CPUs for this target:\n", *Table("gpus").rows(), STRICT_GPU, sep="\n  ")
    features = sorted({*Table("features").rows(), *OTHER_FEATURES})
    print("\nAvailable features for this target:\n", *features, sep="\n  ")
    print("\nUse +feature to enable a feature, or -feature to disable it.")


def _print_version() -> None:
    """The search for LLVM asks each `llc` on PATH for its version, and one of them may be a link to us."""
    if _ASKING_VERSION in os.environ:
        print("wavefence llc")
        return
    from wavefence.llvm.tools import describe_llvm

    os.environ[_ASKING_VERSION] = "1"
    try:
        print(f"wavefence llc, with {describe_llvm()}")
    finally:
        del os.environ[_ASKING_VERSION]


def _run_named_passes(arguments: LlcArguments) -> Iterable[bytes]:
    name = files.display_name(arguments.input)
    pass_names = listed_passes(arguments)
    check_options(arguments, pass_names)
    if arguments.get("x") == "ir" or (not arguments.get("x") and arguments.input.endswith((".ll", ".bc"))):
        raise UsageError("-run-pass and -passes take MIR; to get it from IR, use -stop-before=PASS")
    if any(each not in PASS_NAMES for each in pass_names):
        from wavefence.llc.driver.compile import run_mixed_passes

        arguments.options["x"] = "mir"
        return [run_mixed_passes(arguments, pass_names)]
    text = files.decode_text(files.read_bytes(arguments.input), name).removeprefix("\ufeff")
    return map(files.encode_text, mir_documents(after_passes(text, name, pass_names, arguments)))


def _output(arguments: LlcArguments) -> Iterable[bytes]:
    if "run-pass" in arguments.options or "passes" in arguments.options:
        return _run_named_passes(arguments)
    from wavefence.llc.driver.compile import compile_input

    return [compile_input(arguments)]


def main(words: list[str]) -> int:
    arguments = LlcArguments(words)
    if any(name in arguments.options for name in ("h", "help", "help-hidden", "help-list")):
        _print_help()
        return 0
    if "version" in arguments.options:
        _print_version()
        return 0
    if arguments.get("mcpu") == "help" or {"help", "+help"}.intersection(arguments.get("mattr").split(",")):
        _print_targets()
        return 0
    try:
        output = _output(arguments)
    except LlcFailure as failure:
        return failure.status
    files.write_pieces(arguments.output, output)
    return 0
