"""Soft clauses under XNACK.

Memory instructions of one sort that follow each other form a clause, which a page fault replays from
its start. So no member may overwrite what a member reads. Any other instruction ends the clause.
"""

from typing import Final

from wavefence.checkers.finding import Rule
from wavefence.checkers.hazards.model import (
    FAILED,
    MATCHED,
    NO_CODE,
    Hazard,
    Matcher,
    MatchState,
    Pattern,
    disputed,
    harmless,
    undecided,
)
from wavefence.checkers.hazards.rules.common import lacks_interlocks
from wavefence.ir.instruction import Instruction
from wavefence.isa import kinds
from wavefence.isa.target import Target

_SUMMARY: Final = (
    "With XNACK, a run of {} memory instructions must not overwrite a register that it reads, nor store "
    "after a load."
)
_SOURCE: Final = "LLVM's GCNHazardRecognizer.cpp"
_LONGEST_CLAUSE: Final = 64  # no counter lets more be in flight

_SCALAR: Final = Rule(
    "hazard-replay-smem", lambda target: target.may_replay, _SUMMARY.format("scalar"), _SOURCE
)
_VECTOR: Final = Rule(
    "hazard-replay-vmem",
    lambda target: target.may_replay and target.generation >= 8 and lacks_interlocks(target),
    _SUMMARY.format("vector"),
    _SOURCE,
)


def _start(consumer: Instruction) -> MatchState:
    return (consumer.reads, consumer.writes, 0)


def _step(match: MatchState, instruction: Instruction, ends_clause: bool) -> MatchState:
    if ends_clause:
        return FAILED
    if instruction.kind & NO_CODE:
        return match
    reads, writes = match[0] | instruction.reads, match[1] | instruction.writes
    has_loaded = 1 if instruction.writes else match[2]
    return MATCHED if has_loaded and reads & writes else (reads, writes, has_loaded)


def _xnack_is_unspecified(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return not target.has("xnack")


def _loads_to_lds(producer: Instruction, consumer: Instruction, shared: int, target: Target) -> bool:
    return consumer.kind & kinds.VALU != 0 and "_LOAD_" in consumer.opcode.name


def _rows(rule: Rule, group: int) -> list[Hazard]:
    def ends_clause(instruction: Instruction, target: Target) -> bool:
        return not instruction.kind & (group | NO_CODE)

    loads = Matcher(group, when=lambda instruction, target: instruction.writes != 0)
    return [
        Hazard(
            rule,
            loads,
            Matcher(group),
            _LONGEST_CLAUSE,
            cleared_by=ends_clause,
            pattern=Pattern(_start, _step),
            ended_by_nops=1,
            overrides=[undecided("it matters only if the code runs with XNACK on", _xnack_is_unspecified)],
        ),
        Hazard(
            rule,
            loads,
            Matcher(lambda code: code.kind & group != 0 and code.kind & kinds.STORES != 0),
            _LONGEST_CLAUSE,
            cleared_by=ends_clause,
            ended_by_nops=1,
            overrides=[
                harmless("a load straight to LDS stores nothing in memory", _loads_to_lds),
                disputed("it matters only with XNACK on, and if both use one address", _xnack_is_unspecified),
                undecided("it matters only if both use one address"),
            ],
        ),
    ]


ROWS: Final = _rows(_SCALAR, kinds.SMEM) + _rows(_VECTOR, kinds.VMEM)
