"""`wavefence rules`."""

import json
import sys
from types import SimpleNamespace

from wavefence.api.reading import make_options
from wavefence.api.selection import Selection
from wavefence.checkers.catalog import rules_by_kind
from wavefence.checkers.rule import Rule
from wavefence.cli import options
from wavefence.cli.parser import Parser
from wavefence.isa.compat import VERSIONS
from wavefence.report import rules as listing
from wavefence.report.json_report import VERSION
from wavefence.report.terminal import style_for


def _wanted(arguments: SimpleNamespace) -> dict[str, list[Rule]]:
    selection = Selection(arguments.operands)
    given = make_options(arguments.mcpu, arguments.mattr, compat=arguments.compat)

    def is_wanted(rule: Rule) -> bool:
        if given.mcpu:
            return selection.has(rule.name) and listing.applies_to(
                rule, given.mcpu, given.mattr, given.llvm_version
            )
        return selection.has(rule.name) and not (
            given.llvm_version and not listing.gpus_of(rule, llvm_version=given.llvm_version)
        )

    kinds = {kind: list(filter(is_wanted, rules)) for kind, rules in rules_by_kind().items()}
    return {kind: rules for kind, rules in kinds.items() if rules}


def _as_json(wanted: dict[str, list[Rule]], llvm_version: int) -> str:
    entries = [
        {
            "rule": rule.name,
            "kind": kind,
            "summary": rule.summary,
            "gpus": listing.gpus_of(rule, llvm_version),
            "source": rule.source,
        }
        for kind, rules in wanted.items()
        for rule in rules
    ]
    return json.dumps({"version": VERSION, "rules": entries})


def _as_text(wanted: dict[str, list[Rule]], arguments: SimpleNamespace) -> str:
    style, llvm_version = style_for(sys.stdout, arguments.color), VERSIONS.get(arguments.compat, 0)
    lines = []
    for kind, rules in wanted.items():
        lines += [] if arguments.operands else [style(f"# {kind}", "note"), ""]
        for rule in rules:
            every_gpu = (
                ", ".join(listing.gpus_of(rule, llvm_version)) if rule.name in arguments.operands else ""
            )
            lines += [
                *listing.rule_lines(rule, every_gpu or listing.gpu_ranges(rule, llvm_version), style),
                "",
            ]
    return "\n".join(lines).rstrip() or f"no such rule applies to {arguments.mcpu or 'LLVM 22'}"


def main(words: list[str]) -> int:
    description = "List the rules, with their GPUs and their sources."
    parser = Parser("rules", description, "RULE", "a name, or a pattern such as wait-*", nargs="?")
    options.add_target_options(parser, "only the rules for this GPU")
    parser.add_argument("--format", choices=["text", "json", "markdown"], default="text", help="of the list")
    options.add_colour_option(parser)
    arguments = parser.parse_args(words)
    wanted = _wanted(arguments)
    if arguments.format == "markdown":
        print(listing.as_markdown(wanted))
    elif arguments.format == "json":
        print(_as_json(wanted, VERSIONS.get(arguments.compat, 0)))
    else:
        print(_as_text(wanted, arguments))
    return 0
