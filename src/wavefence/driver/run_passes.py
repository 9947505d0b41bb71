"""`-run-pass` and `-passes`: our passes on MIR, with no LLVM."""

import re
import sys

from wavefence.driver.arguments import LlcArguments
from wavefence.errors import InputError, InputErrors, UsageError, did_you_mean
from wavefence.formats.mir.reader import MirOptions, read_mir
from wavefence.formats.mir.writer import write_mir
from wavefence.isa.target import get_target, is_feature
from wavefence.passes.base import configured
from wavefence.passes.registry import PASS_NAMES, pass_class


def requested_passes(arguments: LlcArguments) -> list[str]:
    listed = arguments.get("run-pass") or arguments.get("passes")
    # The new pass manager's spelling may wrap passes, as in `function(machine-function(...))`.
    names = re.sub(r"[\w-]+\(|\)|require<[^>]*>", "", listed).split(",")
    names = [name for name in names if name not in ("", "none", "no-op-machine-function")]
    for name in names:
        if name not in PASS_NAMES:
            raise UsageError(f"wavefence has no pass '{name}'{did_you_mean(name, PASS_NAMES)}")
    return names


def mir_options(arguments: LlcArguments) -> MirOptions:
    if arguments.get("mcpu"):
        get_target(arguments.get("mcpu"))  # a wrong name is an error even if no function needs it
    for request in arguments.get("mattr").split(","):
        if request and not is_feature(request.lstrip("+-").lower()):
            print(f"wavefence: warning: ignoring the unknown feature '{request}'", file=sys.stderr)
    optimized = arguments.level > 0
    return MirOptions(
        arguments.get("mcpu"), arguments.get("mattr"), arguments.triple, arguments.llvm22, optimized
    )


def run_passes(text: str, name: str, pass_names: list[str], arguments: LlcArguments) -> str:
    """Return the MIR after these passes. `name` is what errors call the input."""
    passes = [configured(pass_class(each), arguments.options) for each in pass_names]
    file = read_mir(text, name, mir_options(arguments))
    errors: list[InputError] = []  # as llc does, go on to the other functions
    for function in file.functions:
        try:
            for each in passes:
                each.run(function.code)
        except InputErrors as several:
            errors += several.at(name, function.line).errors
        except InputError as error:
            raise InputErrors([*errors, error.at(name, function.line)]) from None
        for warning in function.code.warnings:
            print(f"{name}: warning: {warning}", file=sys.stderr)
    if errors:
        raise InputErrors(errors)
    return write_mir(file)
