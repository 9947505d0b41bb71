"""The rules as `wavefence rules` and the manual list them."""

import textwrap
from functools import cache
from itertools import groupby
from typing import Final

from wavefence.checkers.rule import Rule
from wavefence.isa.target import get_target, gpu_names
from wavefence.report.terminal import Style

# A rule may hold only in a mode that is not a GPU's default.
_MODES: Final = ("", "+wavefrontsize64")
_WIDTH: Final = 100


def _is_generic(gpu: str) -> bool:
    return gpu.endswith("generic")


@cache
def _gpus_in_order() -> list[str]:
    return sorted(gpu_names(), key=lambda gpu: (_is_generic(gpu), get_target(gpu).version))


def applies_to(rule: Rule, gpu: str, mattr: str = "", llvm_version: int = 0) -> bool:
    modes = [mattr] if mattr else _MODES
    return any(rule.applies(get_target(gpu, mode, llvm_version=llvm_version)) for mode in modes)


def gpus_of(rule: Rule, llvm_version: int = 0) -> list[str]:
    return [gpu for gpu in _gpus_in_order() if applies_to(rule, gpu, llvm_version=llvm_version)]


def gpu_ranges(rule: Rule, llvm_version: int = 0) -> str:
    """Such as `gfx908, gfx1010 to gfx1036`. A generic target has the rules of the GPUs that it runs on."""
    real = [gpu for gpu in _gpus_in_order() if not _is_generic(gpu)]
    runs = [list(run) for has, run in groupby(real, set(gpus_of(rule, llvm_version)).__contains__) if has]
    if runs == [real]:
        return "all"
    spelled = [f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(run) for run in runs]
    return ", ".join(spelled) or "none by default"


def rule_lines(rule: Rule, gpus: str, style: Style) -> list[str]:
    lines = [style(rule.name, "bold")]
    for text in (rule.summary, f"GPUs: {gpus}", f"source: {rule.source}"):
        lines += textwrap.wrap(
            text, _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
        )
    return lines


def as_markdown(rules_by_kind: dict[str, list[Rule]]) -> str:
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
            cells = [f"`{rule.name}`", rule.summary, gpu_ranges(rule), rule.source]
            lines.append("| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |")
    return "\n".join(lines)
