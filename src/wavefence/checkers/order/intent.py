"""The comments that state a hand-over: `; wavefence: release agent` and `; wavefence: acquire agent`."""

from typing import Final

from wavefence.checkers.order.access import AGENT, CLUSTER, SCOPE_NAMES, WORKGROUP
from wavefence.errors import InputError, did_you_mean
from wavefence.ir.directive import Directive
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, Site
from wavefence.isa import kinds

_SCOPES: Final = SCOPE_NAMES[WORKGROUP:]


class Intent(Directive):
    def __init__(self, releases: bool, scope: int) -> None:
        self.releases = releases  # or else it acquires
        self.scope = scope

    def place(self) -> str:
        if self.releases:
            return "'release' belongs on the line of the store or atomic that writes a flag in global memory"
        return (
            "'acquire' belongs on the line of the load or returning atomic that reads a flag in global memory"
        )

    def misfit(self, instruction: Instruction) -> str:
        kind = instruction.kind
        is_global = kind & (kinds.BUFFER | kinds.FLAT | kinds.SMEM) and not kind & (
            kinds.FLAT_SCRATCH | kinds.VALU | kinds.ASYNC_CNT
        )
        fits = kind & kinds.STORES if self.releases else kind & kinds.LOADS and instruction.opcode.results
        return "" if is_global and fits and instruction.operand("cpol").kind else self.place()


def read_intent(name: str, text: str, is_alone: bool) -> Intent:
    """A reason may follow the scope."""
    word = (text.split() or [""])[0].rstrip(",:.")
    if word not in _SCOPES:
        wanted = f"'{name}' takes a scope: {', '.join(_SCOPES[:-1])} or {_SCOPES[-1]}"
        raise InputError(f"{wanted}, not '{word}'{did_you_mean(word, _SCOPES)}" if word else wanted)
    intent = Intent(name == "release", SCOPE_NAMES.index(word))
    if is_alone:  # a repair would come between the comment and the flag
        raise InputError(intent.place())
    return intent


def stated_scope(function: Function, site: Site, releases: bool) -> int:
    """0 if no comment states one."""
    scope = 0
    for each in function.directives.get(site, []):
        if isinstance(each, Intent) and each.releases == releases:
            scope = max(scope, each.scope)
    return AGENT if scope == CLUSTER and not function.target.has("clusters") else scope
