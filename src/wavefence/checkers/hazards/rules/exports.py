"""gfx11.5: a wave runs at a raised priority, and drops it for a moment after each run of exports."""

from collections.abc import Callable
from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    CHECK,
    NO_CODE,
    PASS,
    PIPELINE,
    Between,
    Clock,
    Editor,
    Hazard,
    HazardViolation,
    Matcher,
    Remedy,
    all_known_rules,
    only_llvm_rules,
    wait_states,
)
from wavefence.checkers.hazards.rules.common import having
from wavefence.ir.function import Function
from wavefence.ir.instruction import Instruction, build
from wavefence.ir.operand import use
from wavefence.isa import kinds
from wavefence.isa.opcodes import Opcode
from wavefence.isa.registers import NULL
from wavefence.isa.target import Target

_RULE: Final = Rule(
    "hazard-export-priority",
    having("required-export-priority"),
    "After its last export in a row, a wave must drop to priority 0 and idle for 2 wait states.",
    "LLVM's GCNHazardRecognizer.cpp",
)
_DROPPED: Final = 0
_RAISED: Final = 2
_HIGHEST: Final = 3
_EXPORTS: Final = Matcher(kinds.EXPORT)


def _may_export(function: Function) -> int:
    return 0 if function.mir.calling_convention.startswith(("amdgpu_cs", "amdgpu_kernel")) else PIPELINE


def _priority(instruction: Instruction) -> int:
    return instruction.operands[0].value if instruction.opcode.name == "S_SETPRIO" else -1


def _raise_at_entry(editor: Editor) -> None:
    first = editor.function.blocks[0].sites
    if not first or _priority(first[0].instruction) < _RAISED:
        editor.at_entry(build("S_SETPRIO", _RAISED))


def _raise_for_callees(editor: Editor, violation: HazardViolation) -> None:
    if editor.function.mir.setting("hasCalls") == "true":
        _raise_at_entry(editor)


def _raise_own_priority(editor: Editor, violation: HazardViolation) -> None:
    priority = _priority(editor.consumer)
    follows_export = editor.position > 0 and editor.sites[editor.position - 1].instruction.kind & kinds.EXPORT
    if priority < _RAISED and not (priority == _DROPPED and follows_export):
        raised = editor.consumer.with_value("simm16", min(priority + _RAISED, _HIGHEST))
        editor.replace(editor.position, raised)


def _pause(following: Instruction | None) -> list[Instruction]:
    drop, idle = build("S_SETPRIO", _DROPPED), [build("S_NOP", 0)] * 2
    if following is not None and following.opcode.name == "S_ENDPGM":
        return [drop, *idle]
    return [drop, build("S_WAITCNT_EXPCNT", use(NULL), 0), *idle, build("S_SETPRIO", _RAISED)]


def _pause_after(editor: Editor, violation: HazardViolation) -> None:
    if not editor.function.mir.calling_convention.startswith("amdgpu_gfx"):  # its caller has done so
        _raise_at_entry(editor)
    is_last = editor.position + 1 == len(editor.sites)
    following = None if is_last else editor.sites[editor.position + 1].instruction
    if following is None or not (following.kind & kinds.EXPORT or _priority(following) == _DROPPED):
        editor.after(_pause(following))


def _is_other_work(code: Opcode) -> bool:
    return not code.kind & (kinds.EXPORT | NO_CODE) and not code.name.startswith(("S_NOP", "S_WAITCNT"))


def _drops(instruction: Instruction, target: Target) -> bool:
    return _priority(instruction) == _DROPPED


def _idles(instruction: Instruction, target: Target) -> int:
    return wait_states(instruction, target) if instruction.opcode.name == "S_NOP" else 0


_IDLE: Final = Clock("idle wait state", _idles)
_OTHER_WORK: Final = Matcher(_is_other_work, when=lambda instruction, target: not _drops(instruction, target))


def _idle_row(only: Callable[[Target], bool], used_by: int) -> Hazard:
    return Hazard(
        _RULE,
        _EXPORTS,
        _OTHER_WORK,
        2,
        clock=_IDLE,
        between=Between(_drops, at_least=1),
        at_risk_in=_may_export,
        only=only,
        used_by=used_by,
    )


def _pass_row(instructions: Matcher, remedy: Remedy) -> Hazard:
    """The pass rewrites these whatever came before."""
    return Hazard(_RULE, None, instructions, at_risk_in=_may_export, remedy=remedy, used_by=PASS)


ROWS: Final = [
    _pass_row(_EXPORTS, _pause_after),
    _pass_row(Matcher(lambda code: code.name == "S_SETPRIO"), _raise_own_priority),
    _pass_row(Matcher("S_ENDPGM SI_RETURN_TO_EPILOG"), _raise_for_callees),
    Hazard(
        _RULE,
        _EXPORTS,
        _OTHER_WORK,
        cleared_by=_drops,
        at_risk_in=_may_export,
        remedy=lambda editor, violation: editor.before(_pause(editor.consumer)),
        used_by=CHECK,
    ),
    _idle_row(only_llvm_rules, CHECK),  # LLVM takes any drop after an export for the whole pause
    _idle_row(all_known_rules, PASS | CHECK),
]
