"""`wavefence rules`: the rules as text, as JSON, and as the page of the manual."""

import json
import sys
import textwrap
from argparse import Namespace
from functools import cache
from itertools import groupby
from typing import Final

from wavefence.api.checking import make_options
from wavefence.api.selection import rules_matching
from wavefence.checkers.catalog import rules_by_kind
from wavefence.checkers.finding import Rule
from wavefence.cli import options
from wavefence.isa.compat import VERSIONS
from wavefence.isa.target import get_target, gpu_names
from wavefence.report.terminal import Style, style_for
from wavefence.report.writer import JSON_VERSION

# A rule may hold only in a mode that is not a GPU's default.
_MODES: Final = ("", "+wavefrontsize64")
_WIDTH: Final = 100


def _is_generic(gpu: str) -> bool:
    return gpu.endswith("generic")


@cache
def _gpus_in_order() -> list[str]:
    return sorted(gpu_names(), key=lambda gpu: (_is_generic(gpu), get_target(gpu).version))


def _applies_to(rule: Rule, gpu: str, mattr: str = "", llvm_version: int = 0) -> bool:
    modes = [mattr] if mattr else _MODES
    return any(rule.applies(get_target(gpu, mode, llvm_version=llvm_version)) for mode in modes)


def _gpus_of(rule: Rule, llvm_version: int = 0) -> list[str]:
    return [gpu for gpu in _gpus_in_order() if _applies_to(rule, gpu, llvm_version=llvm_version)]


def _gpu_ranges(rule: Rule, llvm_version: int = 0) -> str:
    """Such as `gfx908, gfx1010 to gfx1036`. A generic target has the rules of the GPUs that it runs on."""
    real = [gpu for gpu in _gpus_in_order() if not _is_generic(gpu)]
    runs = [list(run) for has, run in groupby(real, set(_gpus_of(rule, llvm_version)).__contains__) if has]
    if runs == [real]:
        return "all"
    spelled = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs]
    return ", ".join(spelled) or "none by default"


def _rule_lines(rule: Rule, gpus: str, style: Style) -> list[str]:
    lines = [style(rule.name, "bold")]
    for text in (rule.summary, f"GPUs: {gpus}", f"source: {rule.source}"):
        lines += textwrap.wrap(
            text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )
    return lines


def _as_markdown(rules_by_kind: dict[str, list[Rule]]) -> str:
    lines = [
        "# Rules",
        "",
        "`wavefence rules --format=markdown > docs/rules.md` writes this page. GPU ranges go by ISA",
        "version, and `wavefence rules RULE` names each one, with the generic targets. `llvm#N` is an",
        "issue or pull request of llvm/llvm-project.",
    ]
    for kind, rules in rules_by_kind.items():
        lines += ["", f"## {kind[0].upper()}{kind[1:]}", "", "| rule | what must hold | GPUs | source |"]
        lines.append("|---|---|---|---|")
        for rule in rules:
            cells = [f"`{rule.name}`", rule.summary, _gpu_ranges(rule), rule.source]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)


def _wanted(arguments: Namespace) -> dict[str, list[Rule]]:
    named = rules_matching(arguments.operands or ["*"])
    given = make_options(arguments.mcpu, arguments.mattr, compat=arguments.compat)

    def is_wanted(rule: Rule) -> bool:
        if given.mcpu:
            return rule.name in named and _applies_to(rule, given.mcpu, given.mattr, given.llvm_version)
        return rule.name in named and not (
            given.llvm_version and not _gpus_of(rule, llvm_version=given.llvm_version)
        )

    kinds = {kind: list(filter(is_wanted, rules)) for kind, rules in rules_by_kind().items()}
    return {kind: rules for kind, rules in kinds.items() if rules}


def _as_json(wanted: dict[str, list[Rule]], llvm_version: int) -> str:
    entries = [
        {
            "rule": rule.name,
            "kind": kind,
            "summary": rule.summary,
            "gpus": _gpus_of(rule, llvm_version),
            "source": rule.source,
        }
        for kind, rules in wanted.items()
        for rule in rules
    ]
    return json.dumps({"version": JSON_VERSION, "rules": entries})


def _as_text(wanted: dict[str, list[Rule]], arguments: Namespace) -> str:
    style, llvm_version = style_for(sys.stdout, arguments.color), VERSIONS.get(arguments.compat, 0)
    lines = []
    for kind, rules in wanted.items():
        lines += [] if arguments.operands else [style(f"# {kind}", "note"), ""]
        for rule in rules:
            every_gpu = ", ".join(_gpus_of(rule, llvm_version)) if rule.name in arguments.operands else ""
            lines += [
                *_rule_lines(rule, every_gpu or _gpu_ranges(rule, llvm_version), style),
                "",
            ]
    return "\n".join(lines).rstrip() or f"no such rule applies to {arguments.mcpu or f'LLVM {llvm_version}'}"


def main(words: list[str]) -> int:
    description = "List the rules, with their GPUs and their sources."
    parser = options.Parser("rules", description, "RULE", "a name, or a pattern such as wait-*", nargs="?")
    options.add_target_options(parser, "only the rules for this GPU")
    parser.add_choice("--format", ["text", "json", "markdown"], "of the list", default="text")
    options.add_colour_option(parser)
    arguments = parser.parse(words)
    wanted = _wanted(arguments)
    if arguments.format == "markdown":
        print(_as_markdown(wanted))
    elif arguments.format == "json":
        print(_as_json(wanted, VERSIONS.get(arguments.compat, 0)))
    else:
        print(_as_text(wanted, arguments))
    return 0
