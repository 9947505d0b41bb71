"""llc 22's late pipeline, and the part of it that a command line asks for.

Source: LLVM's TargetPassConfig.cpp and AMDGPUTargetMachine.cpp.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from wavefence.errors import UsageError
from wavefence.ir.function import Function
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.driver.late_changes import may_apply_peepholes, may_lower_branches, opcode_names
from wavefence.llc.passes.base import PASS_NAMES


def _always(function: Function) -> bool:
    return True


def _since(generation: int) -> Callable[[Function], bool]:
    return lambda function: function.target.generation >= generation


def _with_attribute(*names: str) -> Callable[[Function], bool]:
    return lambda function: any(name in function.mir.attributes for name in names)


def _has_high_vgprs(function: Function) -> bool:
    return function.target.has("1024-addressable-vgprs")


def _leaves_default_rounding(function: Function) -> bool:
    names = opcode_names(function)
    return any(name.startswith(("FPTRUNC_ROUND_", "V_INTERP_P", "S_SETREG_")) for name in names)


@dataclass(frozen=True)
class PipelinePass:
    name: str
    level: int = 0  # the lowest -O at which it runs
    switch: str = ""  # a flag that overrides the level, either way
    veto: str = ""  # a flag that leaves it out
    # False for a function that the pass cannot change. Skipping it can save a run of llc.
    is_needed: Callable[[Function], bool] = _always
    # The same, but known only from the code as the passes before it leave it.
    may_change: Callable[[Function], bool] = _always

    @property
    def is_ours(self) -> bool:
        return self.name in PASS_NAMES

    def is_enabled(self, arguments: LlcArguments) -> bool:
        if self.switch in arguments.options:
            return arguments.is_on(self.switch)
        return arguments.level >= self.level and not arguments.is_on(self.veto)


_NEVER: Final = 4  # above every -O, so only the switch turns the pass on
_LATE_PASSES: Final = (
    PipelinePass("si-post-ra-bundler"),
    PipelinePass("implicit-null-checks", _NEVER, switch="enable-implicit-null-checks"),
    PipelinePass("postmisched", 1, veto="disable-post-ra"),
    PipelinePass("block-placement", 1, veto="disable-block-placement"),
    PipelinePass("fentry-insert", is_needed=_with_attribute("fentry-call")),
    PipelinePass(
        "xray-instrumentation", is_needed=_with_attribute("function-instrument", "xray-instruction-threshold")
    ),
    PipelinePass("gcn-create-vopd", 1, switch="amdgpu-enable-vopd"),
    PipelinePass("si-memory-legalizer"),
    PipelinePass("si-insert-waitcnts"),
    PipelinePass("si-mode-register", is_needed=_leaves_default_rounding),
    PipelinePass("si-insert-hard-clauses", 1, is_needed=_since(10)),
    PipelinePass("si-late-branch-lowering", may_change=may_lower_branches),
    PipelinePass("amdgpu-set-wave-priority", _NEVER, switch="amdgpu-set-wave-priority"),
    PipelinePass("si-pre-emit-peephole", 1, may_change=may_apply_peepholes),
    PipelinePass("post-RA-hazard-rec"),
    PipelinePass("amdgpu-wait-sgpr-hazards"),
    PipelinePass("amdgpu-lower-vgpr-encoding", is_needed=_has_high_vgprs),
    PipelinePass("amdgpu-insert-delay-alu", 1, switch="amdgpu-enable-delay-alu", is_needed=_since(11)),
)
# The passes after the last step. llc runs these and prints in one go.
_TAIL: Final = (
    "branch-relaxation", "RegUsageInfoCollector", "remove-loads-into-fake-uses", "livedebugvalues",
    "machine-sanmd", "machine-outliner", "gc-empty-basic-blocks", "machine-function-splitter",
    "bbsections-prepare", "amdgpu-preload-kern-arg-prolog",
)  # fmt: skip


@dataclass(frozen=True)
class PipelineSplit:
    """`head` and `tail` are the flags of the llc runs before and after `steps`; None if there is no run."""

    head: list[str] | None
    steps: list[PipelinePass]
    tail: list[str] | None
    ends_in_mir: bool


@dataclass(frozen=True)
class _Position:
    """Where a -start or -stop flag points."""

    index: int  # the number of steps before it; -1 in the head, and `len(steps) + 1` in the tail
    flags: list[str]


def _position(side: str, steps: list[PipelinePass], arguments: LlcArguments) -> _Position | None:
    given = [name for name in (f"{side}-before", f"{side}-after") if name in arguments.options]
    if not given:
        return None
    if len(given) > 1:
        raise UsageError(f"give either -{given[0]} or -{given[1]}")
    flag = f"-{given[0]}={arguments.get(given[0])}"
    name, _, instance = arguments.get(given[0]).partition(",")
    is_after = given[0].endswith("after")
    if name not in _TAIL and all(step.name != name for step in _LATE_PASSES):
        return _Position(-1, [flag])
    if instance.strip("0"):
        raise UsageError(f"{flag}: llc runs {name} once, as instance 0")
    names = [step.name for step in steps] + [_TAIL[0]]
    if name in names:
        return _Position(names.index(name) + is_after, [flag])
    if name in _TAIL:
        return _Position(len(names), [flag])
    raise UsageError(f"{flag}: that pass does not run at -O{arguments.level} with these flags")


def make_plan(arguments: LlcArguments) -> PipelineSplit:
    if arguments.is_on("enable-new-pm"):
        raise UsageError("-enable-new-pm is not supported: wavefence splits llc's legacy pipeline")
    steps = [step for step in _LATE_PASSES if step.is_enabled(arguments)]
    start = _position("start", steps, arguments) or _Position(-1, [])
    stop = _position("stop", steps, arguments) or _Position(len(steps) + 1, [])
    ends_in_mir = bool(stop.flags)
    if stop.index < start.index:
        raise UsageError(f"{stop.flags[0]} comes before {start.flags[0]}")
    if stop.index < 0:
        return PipelineSplit(start.flags + stop.flags, [], None, ends_in_mir)
    head = start.flags + [f"-stop-before={_LATE_PASSES[0].name}"] if start.index < 0 else None
    tail = None
    if stop.index > len(steps):
        tail = (start.flags if start.index > len(steps) else [f"-start-before={_TAIL[0]}"]) + stop.flags
    return PipelineSplit(head, steps[max(start.index, 0) : stop.index], tail, ends_in_mir)


def alias_analyses(arguments: LlcArguments) -> list[str]:
    """Those that the scheduler uses. llc adds them with its IR passes, so a run on MIR must name them."""
    if arguments.level == 0:
        return []
    own = [] if arguments.is_off("enable-amdgpu-aa") else ["amdgpu-aa", "amdgpu-aa-wrapper"]
    return own + ["tbaa", "scoped-noalias-aa"]
