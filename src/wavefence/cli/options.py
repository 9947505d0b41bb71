"""Parsing a command line, and the options that several commands share."""

import argparse
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from wavefence.api.checking import make_options
from wavefence.api.inputs import checked_macros
from wavefence.checkers.finding import RISKS
from wavefence.errors import UsageError, did_you_mean
from wavefence.formats.program import ReadOptions
from wavefence.isa.compat import VERSIONS
from wavefence.isa.target import get_target, is_feature
from wavefence.report.terminal import counted, printable


class WholeNumber(argparse.Action):
    """An action, since unlike a `type` it is told how the option was spelled."""

    def __call__(self, parser: object, arguments: Namespace, text: Any, name: str | None = None) -> None:
        if not (text.isdecimal() and len(text) < 10):
            raise UsageError(f"{name} takes a whole number, not '{text}'")
        setattr(arguments, self.dest, int(text))


def _choice(name: str, choices: list[str], text: str) -> str:
    if text not in choices:
        listed = " or ".join(", ".join(choices).rsplit(", ", 1))
        raise UsageError(f"{name} takes {listed}, not '{text}'{did_you_mean(text, choices)}")
    return text


class Parser(argparse.ArgumentParser):
    """argparse with one-line errors, and with values and operands that may start with a dash.

    A command has one kind of operand. `nargs` is "?" if it is optional, and "+" if there may be many.
    """

    def __init__(self, command: str, description: str, operand: str, help: str, nargs: str = "") -> None:
        self._takes_value: dict[str, bool] = {}
        self._operand, self._operand_help, self._nargs = operand, help, nargs
        # `add_argument` makes a formatter, which imports shutil unless it is given a width.
        formatter = partial(argparse.HelpFormatter, width=80)
        super().__init__(f"wavefence {command}", description=description, formatter_class=formatter)

    def add_argument(self, *names: str, **details: Any) -> argparse.Action:
        action = super().add_argument(*names, **details)
        self._takes_value.update(dict.fromkeys(action.option_strings, action.nargs != 0))
        return action

    def add_choice(self, name: str, choices: list[str], help: str, default: str | None = None) -> None:
        self.add_argument(
            name, choices=choices, type=partial(_choice, name, choices), default=default, help=help
        )

    def format_help(self) -> str:
        """Only the help needs the operand declared, and the terminal's real width."""
        self.formatter_class = argparse.HelpFormatter
        self.add_argument(self._operand, nargs=self._nargs or None, help=self._operand_help)
        return super().format_help()

    def parse(self, words: list[str]) -> Namespace:
        """The options under their names, and the other words as `operands`."""
        options, operands = self._separate(words)
        arguments = self.parse_args(options, Namespace(operands=operands))
        if not operands and self._nargs != "?":
            raise UsageError(f"{self._operand} is missing (see {self.prog} --help)")
        if len(operands) > 1 and self._nargs != "+":
            raise UsageError(f"{self.prog} takes one {self._operand}, but '{operands[1]}' is a second")
        return arguments

    def _separate(self, words: list[str]) -> tuple[list[str], list[str]]:
        """Options and operands. argparse would misread `--mattr -xnack`, `-:3` and a file named `-j2.s`."""
        options: list[str] = []
        operands: list[str] = []
        remaining = iter(words)
        for word in remaining:
            if word == "--":
                operands += remaining
            elif word in ("-h", "--help"):
                return [*options, word], operands
            elif self._is_operand(word):
                operands.append(word)
            else:
                options.append(self._as_one_word(word, remaining))
        return options, operands

    def _is_operand(self, word: str) -> bool:
        if not word.startswith("-") or word.partition(":")[0] == "-":
            return True
        return word.partition("=")[0] not in self._takes_value and "." in word and os.path.isfile(word)

    def _as_one_word(self, word: str, remaining: Iterator[str]) -> str:
        """A flag's name, or `NAME=VALUE`, whose value may be the next word."""
        name, equals, value = word.partition("=")
        if name not in self._takes_value and self._takes_value.get(word[:2]):  # as in -j2
            name, equals, value = word[:2], "=", word[2:]
        if name not in self._takes_value:
            known = [each for each in self._takes_value if each.startswith("--") and each != "--help"]
            raise UsageError(
                f"unknown option '{name}'{did_you_mean(name, known) or f' (see {self.prog} --help)'}"
            )
        if not self._takes_value[name]:
            if equals:
                raise UsageError(f"{name} takes no value")
            return name
        value = value if equals else next(remaining, "--")
        if value == "--" or (value.startswith("--") and not equals):
            raise UsageError(f"{name} needs a value")
        return f"{name}={value}"


def add_target_options(parser: Parser, mcpu_help: str) -> None:
    parser.add_argument("--mcpu", "-mcpu", metavar="GPU", help=mcpu_help)
    parser.add_argument(
        "--mattr", "-mattr", action="append", default=[], metavar="+A,-B", help="features, as for llvm-mc"
    )
    parser.add_choice("--compat", list(VERSIONS), "apply just that LLVM's rules, bugs included")


def add_reading_options(parser: Parser) -> None:
    add_target_options(parser, "the GPU, if the file names none")
    parser.add_argument(
        "-I", dest="include", action="append", default=[], metavar="DIR", help="for .include and #include"
    )
    parser.add_argument(
        "-D", dest="define", action="append", default=[], metavar="NAME[=VALUE]", help="a macro for .S files"
    )
    parser.add_argument(
        "--defsym", "-defsym", action="append", default=[], metavar="NAME=N", help="set a symbol"
    )
    parser.add_argument(
        "--workgroup-size", metavar="X[,Y[,Z]]", help="the launch size, where the code does not state it"
    )
    parser.add_argument(
        "--assume", action="append", default=[], metavar="KERNEL:FACT", help="as in 'gemm_*: K > 1'"
    )
    parser.add_argument("--config", metavar="FILE", help="take the settings from this file")
    parser.add_argument("--no-config", action="store_true", help="take no settings from any file")
    parser.add_argument("--no-cache", action="store_true", help="neither read nor write the result cache")
    parser.add_argument(
        "--jobs",
        "-j",
        action=WholeNumber,
        metavar="N",
        help="processes (default: all cores); one file takes one",
    )


def add_selecting_options(parser: Parser) -> None:
    for name, summary in (("--select", "only these rules"), ("--ignore", "not these rules")):
        parser.add_argument(
            name, action="append", default=[], metavar="RULES", help=f"{summary}, as in wait-vmcnt,clause-*"
        )


def add_filtering_options(parser: Parser) -> None:
    parser.add_choice("--risk", list(RISKS), "leave out the findings below this risk")
    parser.add_argument("--baseline", metavar="FILE", help="leave out the findings that FILE lists")


def add_colour_option(parser: Parser) -> None:
    parser.add_choice("--color", ["auto", "always", "never"], "auto honours NO_COLOR", default="auto")


def _symbol(definition: str) -> tuple[str, int]:
    name, _, value = definition.partition("=")
    with suppress(ValueError):
        if name:
            return name, int(value, 8 if value.isdigit() and value.startswith("0") else 0)
    raise UsageError(f"--defsym takes NAME=NUMBER, not '{definition}'")


def warn(message: str) -> None:
    if message:
        print(printable(f"wavefence: warning: {message}"), file=sys.stderr)


def read_options(arguments: Namespace) -> ReadOptions:
    symbols = dict(_symbol(definition) for definition in arguments.defsym)
    options = make_options(
        arguments.mcpu,
        arguments.mattr,
        arguments.include,
        symbols,
        arguments.compat,
        arguments.workgroup_size,
        arguments.assume,
    )
    options.macros = checked_macros(arguments.define)
    for request in options.mattr.split(","):
        if request and not is_feature(request.strip(" +-").lower()):
            warn(f"ignoring the unknown feature '{request}'")
    return options


class McpuConflicts:
    """Files that name another GPU than `--mcpu`, and so overrule it. Each pair of GPUs gets one warning."""

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], list[str]] = {}

    def add(self, name: str, used: str | None, asked: str) -> None:
        if used and asked and used not in (asked, get_target(asked).gpu):
            self._files.setdefault((used, asked), []).append(name)

    def warn(self) -> None:
        for (used, asked), (first, *others) in self._files.items():
            message = f"{first}: warning: it is for {used}, which overrules mcpu={asked}"
            more = f" (likewise {counted(len(others), 'more file')})" if others else ""
            print(printable(message + more), file=sys.stderr)


def warn_of_mcpu_conflict(name: str, used: str | None, asked: str) -> None:
    conflicts = McpuConflicts()
    conflicts.add(name, used, asked)
    conflicts.warn()
