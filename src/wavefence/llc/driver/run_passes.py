"""`-run-pass` and `-passes`: our passes on MIR, with no LLVM."""

import re
import sys
from typing import Final

from wavefence.context import Context
from wavefence.errors import InputError, InputErrors, UsageError, did_you_mean
from wavefence.formats.mir.reader import MirFile, MirFunction, MirOptions, read_mir
from wavefence.formats.mir.writer import write_mir
from wavefence.isa.target import get_target, is_feature
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.passes.base import PASS_NAMES, Pass, configured, flags_of, pass_class

_NO_OPS: Final = ("", "none", "no-op-machine-function")


def listed_passes(arguments: LlcArguments) -> list[str]:
    """Ours and LLVM's."""
    listed = arguments.get("run-pass") or arguments.get("passes")
    # The new pass manager's spelling may wrap passes, as in `function(machine-function(...))`.
    names = re.sub(r"[\w-]+\(|\)|require<[^>]*>", "", listed).split(",")
    return [name for name in names if name not in _NO_OPS]


def requested_passes(arguments: LlcArguments) -> list[str]:
    """Raises UsageError unless all of them are ours."""
    names = listed_passes(arguments)
    for name in names:
        if name not in PASS_NAMES:
            raise UsageError(f"wavefence has no pass '{name}'{did_you_mean(name, PASS_NAMES)}")
    return names


def _flags_of_passes(names: list[str]) -> list[str]:
    return [flag for name in names for flag in flags_of(pass_class(name))]


def check_options(arguments: LlcArguments, pass_names: list[str]) -> None:
    """Where no llc runs to reject an unknown option, warn about those that look meant for a pass."""
    runs_llc = any(name not in PASS_NAMES for name in pass_names)
    for name in arguments.options:
        if name.startswith(("start-", "stop-")):
            raise UsageError(f"-{name} does not go with -run-pass or -passes")
        if runs_llc:
            continue
        if not name.startswith(("amdgpu-", "amdgcn-")) or name in _flags_of_passes(pass_names):
            continue
        known = _flags_of_passes(PASS_NAMES)
        if name not in known:
            print(
                f"wavefence: warning: ignoring -{name}, which no pass here has{did_you_mean(name, known)}",
                file=sys.stderr,
            )


def mir_options(arguments: LlcArguments) -> MirOptions:
    if arguments.get("mcpu"):
        get_target(arguments.get("mcpu")).require_known()  # even if no function needs it
    for request in arguments.get("mattr").split(","):
        if request and not is_feature(request.lstrip("+-").lower()):
            print(f"wavefence: warning: ignoring the unknown feature '{request}'", file=sys.stderr)
    optimized = arguments.level > 0
    return MirOptions(
        arguments.get("mcpu"), arguments.get("mattr"), arguments.triple, arguments.llvm_version, optimized
    )


def apply_passes(file: MirFile, name: str, pass_names: list[str], arguments: LlcArguments) -> None:
    """`name` is what errors call the input. As in llc, one function's error does not hide the next's."""
    passes = [(each, configured(pass_class(each), arguments.options)) for each in pass_names]
    prints = any(flag.startswith("print-") for flag in arguments.options)
    errors: list[InputError] = []
    for function in file.functions:
        try:
            function.code.target.require_known()
            if arguments.is_on("verify-machineinstrs") or prints:
                _run_and_inspect(function, passes, arguments)
            else:
                for _, each in passes:
                    each.run(function.code)
        except InputError as error:
            placed = error.at(name, function.line)
            errors += placed.errors if isinstance(placed, InputErrors) else [placed]
        while function.code.mir.warnings:
            print(f"{name}: warning: {function.code.mir.warnings.pop(0)}", file=sys.stderr)
        while function.code.mir.notes:
            print(f"{name}: note: {function.code.mir.notes.pop(0)}", file=sys.stderr)
    if errors:
        raise InputErrors(errors)


def _run_and_inspect(function: MirFunction, passes: list[tuple[str, Pass]], arguments: LlcArguments) -> None:
    """Prints and verifies around each pass, as far as the flags ask for that."""
    from wavefence.llc.driver.dumps import dump
    from wavefence.llc.verifier import Verifier

    verifier = Verifier(function) if arguments.is_on("verify-machineinstrs") else None
    if verifier:
        verifier.verify(f"before {passes[0][0]}" if passes else "as read")
    for name, each in passes:
        dump("before", name, function, arguments)
        each.run(function.code)
        dump("after", name, function, arguments)
        if verifier:
            verifier.verify(f"after {name}")


def after_passes(text: str, name: str, pass_names: list[str], arguments: LlcArguments) -> MirFile:
    file = read_mir(text, name, mir_options(arguments), Context())
    apply_passes(file, name, pass_names, arguments)
    return file


def run_passes(text: str, name: str, pass_names: list[str], arguments: LlcArguments) -> str:
    return write_mir(after_passes(text, name, pass_names, arguments))
