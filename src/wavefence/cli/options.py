"""The options that the commands on assembly share."""

import sys
from contextlib import suppress
from types import SimpleNamespace

from wavefence.api.reading import make_options
from wavefence.cli.parser import Parser
from wavefence.errors import UsageError
from wavefence.formats.program import ReadOptions
from wavefence.isa.compat import VERSIONS
from wavefence.isa.target import is_feature
from wavefence.report.terminal import printable


def add_target_options(parser: Parser, mcpu_help: str) -> None:
    parser.add_argument("--mcpu", "-mcpu", metavar="GPU", help=mcpu_help)
    parser.add_argument(
        "--mattr", "-mattr", action="append", default=[], metavar="+A,-B", help="features, as for llvm-mc"
    )
    parser.add_argument("--compat", choices=list(VERSIONS), help="apply just LLVM 22's rules, bugs included")


def add_reading_options(parser: Parser) -> None:
    add_target_options(parser, "the GPU, if the file names none")
    parser.add_argument("-I", dest="include", action="append", default=[], metavar="DIR", help="for .include")
    parser.add_argument(
        "--defsym", "-defsym", action="append", default=[], metavar="NAME=N", help="set a symbol"
    )
    parser.add_argument("--config", metavar="FILE", help="take the settings from this file")
    parser.add_argument("--no-config", action="store_true", help="take no settings from any file")
    parser.add_argument(
        "--jobs", "-j", type=int, metavar="N", help="processes (default: all cores); one file takes one"
    )


def add_selecting_options(parser: Parser) -> None:
    for name, summary in (("--select", "only these rules"), ("--ignore", "not these rules")):
        parser.add_argument(
            name, action="append", default=[], metavar="RULES", help=f"{summary}, as in wait-vmcnt,clause-*"
        )


def add_colour_option(parser: Parser) -> None:
    parser.add_argument(
        "--color", choices=["auto", "always", "never"], default="auto", help="auto honours NO_COLOR"
    )


def _symbol(definition: str) -> tuple[str, int]:
    name, _, value = definition.partition("=")
    with suppress(ValueError):
        if name:
            return name, int(value, 8 if value.isdigit() and value.startswith("0") else 0)
    raise UsageError(f"--defsym takes NAME=NUMBER, not '{definition}'")


def read_options(arguments: SimpleNamespace) -> ReadOptions:
    symbols = dict(_symbol(definition) for definition in arguments.defsym)
    options = make_options(arguments.mcpu, arguments.mattr, arguments.include, symbols, arguments.compat)
    for request in options.mattr.split(","):
        if request and not is_feature(request.strip(" +-").lower()):
            print(printable(f"wavefence: warning: ignoring the unknown feature '{request}'"), file=sys.stderr)
    return options
