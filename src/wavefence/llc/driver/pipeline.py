"""llc 22's late pipeline, and the part of it that a command line asks for.

Source: LLVM's TargetPassConfig.cpp and AMDGPUTargetMachine.cpp.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Final

from wavefence.errors import UsageError
from wavefence.ir.function import Function
from wavefence.llc.driver.arguments import LlcArguments
from wavefence.llc.passes.registry import PASS_NAMES


def _always(function: Function) -> bool:
    return True


def _since(generation: int) -> Callable[[Function], bool]:
    return lambda function: function.target.generation >= generation


def _with_attribute(*names: str) -> Callable[[Function], bool]:
    return lambda function: any(name in function.mir.attributes for name in names)


def _has_high_vgprs(function: Function) -> bool:
    return function.target.has("1024-addressable-vgprs")


def _leaves_default_rounding(function: Function) -> bool:
    names = {site.instruction.opcode.name for block in function.blocks for site in block.sites}
    return any(name.startswith(("FPTRUNC_ROUND_", "V_INTERP_P", "S_SETREG_")) for name in names)


@dataclass(frozen=True)
class Step:
    name: str
    level: int = 0  # the lowest -O at which it runs
    switch: str = ""  # a flag that overrides the level, either way
    veto: str = ""  # a flag that leaves it out
    # False where it has nothing to do. Leaving it out there saves a hand-off.
    matters: Callable[[Function], bool] = _always

    @property
    def is_ours(self) -> bool:
        return self.name in PASS_NAMES

    def is_enabled(self, arguments: LlcArguments) -> bool:
        if self.switch in arguments.options:
            return arguments.is_on(self.switch)
        return arguments.level >= self.level and not arguments.is_on(self.veto)


_NEVER: Final = 4
_STEPS: Final = (
    Step("si-post-ra-bundler"),
    Step("implicit-null-checks", _NEVER, switch="enable-implicit-null-checks"),
    Step("postmisched", 1, veto="disable-post-ra"),
    Step("block-placement", 1, veto="disable-block-placement"),
    Step("fentry-insert", matters=_with_attribute("fentry-call")),
    Step(
        "xray-instrumentation", matters=_with_attribute("function-instrument", "xray-instruction-threshold")
    ),
    Step("gcn-create-vopd", 1, switch="amdgpu-enable-vopd"),
    Step("si-memory-legalizer"),
    Step("si-insert-waitcnts"),
    Step("si-mode-register", matters=_leaves_default_rounding),
    Step("si-insert-hard-clauses", 1, matters=_since(10)),
    Step("si-late-branch-lowering"),
    Step("amdgpu-set-wave-priority", _NEVER, switch="amdgpu-set-wave-priority"),
    Step("si-pre-emit-peephole", 1),
    Step("post-RA-hazard-rec"),
    Step("amdgpu-wait-sgpr-hazards"),
    Step("amdgpu-lower-vgpr-encoding", matters=_has_high_vgprs),
    Step("amdgpu-insert-delay-alu", 1, switch="amdgpu-enable-delay-alu", matters=_since(11)),
)
FIRST_STEP: Final = _STEPS[0].name
# The passes after the last step. llc runs these and prints in one go.
_TAIL: Final = (
    "branch-relaxation", "RegUsageInfoCollector", "remove-loads-into-fake-uses", "livedebugvalues",
    "machine-sanmd", "machine-outliner", "gc-empty-basic-blocks", "machine-function-splitter",
    "bbsections-prepare", "amdgpu-preload-kern-arg-prolog",
)  # fmt: skip
_START_OF_TAIL: Final = f"-start-before={_TAIL[0]}"


@dataclass(frozen=True)
class Plan:
    """The head and the tail are the flags for one llc run each, or None if there is no such run."""

    head: list[str] | None
    steps: list[Step]
    tail: list[str] | None
    ends_in_mir: bool


@dataclass(frozen=True)
class _Cut:
    """A place in the pipeline: how many steps lie before it; -1 in the head, and one too many in the tail."""

    position: int
    flags: list[str]


def _cut(side: str, steps: list[Step], arguments: LlcArguments) -> _Cut | None:
    given = [name for name in (f"{side}-before", f"{side}-after") if name in arguments.options]
    if not given:
        return None
    if len(given) > 1:
        raise UsageError(f"give either -{given[0]} or -{given[1]}")
    flag = f"-{given[0]}={arguments.get(given[0])}"
    name, _, instance = arguments.get(given[0]).partition(",")
    is_after = given[0].endswith("after")
    if name not in _TAIL and all(step.name != name for step in _STEPS):
        return _Cut(-1, [flag])
    if instance.strip("0"):
        raise UsageError(f"{flag}: llc runs {name} once, as instance 0")
    names = [step.name for step in steps] + [_TAIL[0]]
    if name in names:
        return _Cut(names.index(name) + is_after, [flag])
    if name in _TAIL:
        return _Cut(len(names), [flag])
    raise UsageError(f"{flag}: that pass does not run at -O{arguments.level} with these flags")


def make_plan(arguments: LlcArguments) -> Plan:
    if arguments.is_on("enable-new-pm"):
        raise UsageError("-enable-new-pm is not supported: wavefence splits llc's legacy pipeline")
    steps = [step for step in _STEPS if step.is_enabled(arguments)]
    start = _cut("start", steps, arguments) or _Cut(-1, [])
    stop = _cut("stop", steps, arguments) or _Cut(len(steps) + 1, [])
    ends_in_mir = bool(stop.flags)
    if stop.position < start.position:
        raise UsageError(f"{stop.flags[0]} comes before {start.flags[0]}")
    if stop.position < 0:
        return Plan(start.flags + stop.flags, [], None, ends_in_mir)
    head = start.flags + [f"-stop-before={FIRST_STEP}"] if start.position < 0 else None
    tail = None
    if stop.position > len(steps):
        tail = (start.flags if start.position > len(steps) else [_START_OF_TAIL]) + stop.flags
    return Plan(head, steps[max(start.position, 0) : stop.position], tail, ends_in_mir)


def alias_analyses(arguments: LlcArguments) -> list[str]:
    """What the scheduler consults. llc sets these up with its IR passes, so a later run must name them."""
    if arguments.level == 0:
        return []
    own = [] if arguments.is_off("enable-amdgpu-aa") else ["amdgpu-aa", "amdgpu-aa-wrapper"]
    return own + ["tbaa", "scoped-noalias-aa"]
